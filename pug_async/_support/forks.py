"""Starting afresh in a forked child, without touching what belongs to the parent."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

_T = TypeVar("_T")
_resets: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def reset_after_fork(owner: _T, reset: Callable[[_T], None]) -> None:
    """Call ``reset(owner)`` in each forked child, for as long as the owner lives."""
    _resets[owner] = reset


def abandon(thing: object) -> None:
    """Keep an object from ever being finalised, even at interpreter exit.

    A child shares its parent's sockets and epoll set, so the finaliser of an inherited connection
    would unhook it in the parent. Tasks of a loop that will never run again can only complain.
    """
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))


def _reset_all() -> None:
    for owner, reset in list(_resets.items()):
        reset(owner)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_all)
