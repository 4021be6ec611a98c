"""What every pipeline does when the process forks or exits. No signal handler is installed."""

import atexit
import os
import sys
import threading
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Protocol
from weakref import WeakSet


class Member(Protocol):
    """A pipeline, as seen from here."""

    def before_fork(self) -> None:
        """Hold still."""

    def after_fork(self, *, in_child: bool) -> None:
        """Carry on, or start afresh."""

    def close_at_exit(self) -> Future[None] | None:
        """Begin to deliver what there is time for, and to spool the rest."""


class Process:
    """The pipelines that exist in this process."""

    def __init__(self) -> None:
        self.exiting = False
        self._members: WeakSet[Member] = WeakSet()
        self._held: list[Member] = []
        self._lock = threading.RLock()
        self._hooked_multiprocessing = False

    def add(self, member: Member) -> None:
        """Look after a pipeline for as long as it lives."""
        with self._lock:
            self._members.add(member)

    def members(self) -> list[Member]:
        """Return the pipelines that exist now."""
        with self._lock:
            return list(self._members)

    def note_start(self) -> None:
        """A ``multiprocessing`` child skips ``atexit``, but runs finalisers that it registered."""
        util = sys.modules.get("multiprocessing.util")
        if util and not self._hooked_multiprocessing:
            self._hooked_multiprocessing = True
            self._hook_multiprocessing()
            # A child clears the finalisers as it begins, which can be after its module has tracked.
            util.register_after_fork(self, Process._hook_multiprocessing)

    def exit(self) -> None:
        """Close every pipeline at once. Calls made after this are spooled as they are made."""
        self.exiting = True
        with suppress(KeyboardInterrupt):
            wait([closing for each in self.members() if (closing := each.close_at_exit())])

    def _hook_multiprocessing(self) -> None:
        def exit_if_child() -> None:
            if sys.modules["multiprocessing.process"].parent_process() and not self.exiting:
                self.exit()

        sys.modules["multiprocessing.util"].Finalize(None, exit_if_child, exitpriority=0)

    def before_fork(self) -> None:
        """Bring every spool to rest."""
        self._lock.acquire()
        self._held = self.members()
        for member in self._held:
            member.before_fork()

    def after_fork(self, *, in_child: bool) -> None:
        """Undo ``before_fork``."""
        held, self._held = self._held, []
        for member in held:
            member.after_fork(in_child=in_child)
        if in_child:
            self._hooked_multiprocessing, self._lock = False, threading.RLock()
        else:
            self._lock.release()


# Registered on import, so that it runs after the application's own exit handlers, which may track.
process = Process()
atexit.register(process.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=process.before_fork,
        after_in_parent=lambda: process.after_fork(in_child=False),
        after_in_child=lambda: process.after_fork(in_child=True),
    )
