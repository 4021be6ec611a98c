"""Copying a caller's values as they are now, so that they can be encoded later.

This runs inside ``track``, so it does the least that it can and never raises: containers become
plain dicts and lists, and whatever cannot be copied becomes an ``Unsendable``.
"""

import dataclasses
from collections import deque
from collections.abc import Mapping, Set
from datetime import date, datetime, time, timedelta
from enum import Enum
from typing import Any
from uuid import UUID

MAX_DEPTH = 30
"""Protobuf parsers stop at 100 nested messages, and each level of a trait takes three."""
MAX_ELEMENTS = 300_000
"""More than fits in the largest identify."""

_IMMUTABLE = frozenset({str, int, float, bool, type(None), datetime, date, time, timedelta, UUID})
_all_immutable = _IMMUTABLE.issuperset


class Unsendable(Exception):  # noqa: N818 - it is passed around as a value, too
    """Stands in for a value that cannot be sent. The message says why, without the value."""


def snapshot(properties: object) -> dict[Any, Any] | Unsendable:
    """Copy a mapping, dataclass or pydantic model. ``None`` is an empty one."""
    if type(properties) is dict:
        copy = properties.copy()
    elif properties is None:
        return {}
    else:
        try:
            if (fields := _fields(properties)) is None:
                return Unsendable(f"must be a mapping, not {type(properties).__name__}")
        except Exception as error:
            return _unreadable(error)
        copy = fields
    if not _all_immutable(map(type, copy.values())):
        for key, value in copy.items():
            if type(value) not in _IMMUTABLE:
                try:
                    copy[key] = _copy(value, MAX_DEPTH, [MAX_ELEMENTS])
                except Exception as error:
                    copy[key] = _unreadable(error)
    return copy


def _unreadable(error: Exception) -> Unsendable:
    if isinstance(error, Unsendable):
        return error.with_traceback(None)
    return Unsendable(f"raised {type(error).__name__} when read")


def _fields(value: Any) -> dict[Any, Any] | None:
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, type):
        return None
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return dict(value.model_dump())
    return None


def _copy(value: Any, depth: int, budget: list[int]) -> Any:
    copy: Any
    if type(value) is dict or type(value) is list:
        copy = value.copy()
    elif isinstance(value, list | tuple | deque):
        copy = list(value)
    elif isinstance(value, Enum):
        return _copy(value.value, depth, budget)
    elif isinstance(value, Set):
        copy = sorted(value, key=_set_order)
    elif (copy := _fields(value)) is None:
        return value
    budget[0] -= len(copy)
    if not depth:
        raise Unsendable(f"holds a cycle, or is nested more than {MAX_DEPTH} deep")
    if budget[0] < 0:
        raise Unsendable(f"holds a cycle, or more than {MAX_ELEMENTS} values")
    for key, item in copy.items() if type(copy) is dict else enumerate(copy):
        if type(item) not in _IMMUTABLE:
            copy[key] = _copy(item, depth - 1, budget)
    return copy


def _set_order(item: object) -> tuple[bool, Any]:
    """Equal sets must give equal text, or a breakdown would count them apart."""
    return (False, item) if isinstance(item, int | float) else (True, str(item))
