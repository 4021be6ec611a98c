"""What every pipeline does when the process forks or exits. No signal handler is installed."""

import asyncio
import atexit
import os
import sys
import threading
from typing import Protocol
from weakref import WeakSet


class Member(Protocol):
    """A pipeline, as seen from here."""

    def before_fork(self) -> None:
        """Hold still."""

    def after_fork(self, *, in_child: bool) -> None:
        """Carry on, or start afresh."""

    async def close_at_exit(self) -> None:
        """Deliver what there is time for, and spool the rest."""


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

    def note_start(self) -> None:
        """A ``multiprocessing`` child skips ``atexit``, but runs finalisers that it registered."""
        util = sys.modules.get("multiprocessing.util")
        if util and not self._hooked_multiprocessing:
            self._hooked_multiprocessing = True
            if sys.modules["multiprocessing.process"].parent_process():
                util.Finalize(None, self.exit, exitpriority=0)

    def exit(self) -> None:
        """Close every pipeline at once. Calls made after this are spooled as they are made."""
        self.exiting = True
        with self._lock:
            members = list(self._members)
        if members:
            loop = asyncio.new_event_loop()  # Unlike asyncio.run, this leaves SIGINT alone.
            try:
                loop.run_until_complete(_close_all(members))
                loop.run_until_complete(loop.shutdown_asyncgens())
            except KeyboardInterrupt:
                pass
            finally:
                loop.close()

    def before_fork(self) -> None:
        """Bring every spool to rest."""
        self._lock.acquire()
        self._held = list(self._members)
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


async def _close_all(members: list[Member]) -> None:
    await asyncio.gather(*(member.close_at_exit() for member in members))


# Registered on import, so that it runs after the application's own exit handlers, which may track.
process = Process()
atexit.register(process.exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=process.before_fork,
        after_in_parent=lambda: process.after_fork(in_child=False),
        after_in_child=lambda: process.after_fork(in_child=True),
    )
