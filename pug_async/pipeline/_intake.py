"""Where calls wait in memory until the packer takes them."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anyio import EndOfStream, WouldBlock, create_memory_object_stream

_OVERDUE_NS = 50_000_000
_LEND_EVERY_NS = 2_000_000
_LEND_FOR = 0.0002


class _Round:
    """The calls made between two visits of the packer."""

    __slots__ = ("armed", "attend_at", "count", "overflow", "receive", "send")

    def __init__(self, capacity: int) -> None:
        self.count = 0
        self.overflow: list[Any] = []
        self.armed = False
        """Whether the packer has been asked to come."""
        self.attend_at = 0
        """When a caller next has more to do than to leave its call."""
        self.send, self.receive = create_memory_object_stream[Any](capacity)


class Intake:
    """A bounded memory stream that any thread can fill, and the packer takes over whole.

    anyio's streams are not thread-safe, so a lock guards the stream while it fills, and nobody ever
    waits on the stream itself. One queue for all threads keeps their calls in order. A call that
    finds the stream full is kept beside it, and only then does its caller wait for the packer, so
    cancelling that caller loses nothing.
    """

    def __init__(self, capacity: int, call_packer: Callable[[], None]) -> None:
        self._capacity = capacity
        self._call_packer = call_packer
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must."""
        self.lock = threading.RLock()  # A signal handler or a finaliser may track, too.
        self._round: _Round | None = None
        self._taken = 0

    @property
    def total(self) -> int:
        """How many calls were ever put."""
        with self.lock:
            return self._taken + (self._round.count if self._round else 0)

    def put(self, call: tuple[Any, ...]) -> int:
        """Keep a call and return how many are waiting. Past ``capacity``, the caller must wait."""
        with self.lock:
            if (current := self._round) is None:
                current = self._round = _Round(self._capacity)
            try:
                current.send.send_nowait(call)
            except WouldBlock:
                current.overflow.append(call)
            current.count = waiting = current.count + 1
        if call[0] >= current.attend_at:
            self._attend(current, call[0])
        return waiting

    def take(self) -> list[Any]:
        """Return the waiting calls, oldest first."""
        with self.lock:
            if (taken := self._round) is None:
                return []
            # Counted from the stream, in case an interrupt fell between a call and its count.
            kept = taken.send.statistics().current_buffer_used + len(taken.overflow)
            self._round, self._taken = None, self._taken + kept
        taken.send.close()
        calls: list[Any] = []
        with taken.receive, suppress(EndOfStream):
            calls.extend(iter(taken.receive.receive_nowait, None))
        return calls + taken.overflow

    def _attend(self, current: _Round, now: int) -> None:
        if not current.armed:
            self._call_packer()  # If an interrupt cuts this short, the next call asks again.
            current.armed, current.attend_at = True, now + _OVERDUE_NS
        else:
            # The packer is late. A busy thread that keeps dropping the GIL and taking it straight
            # back, as a loop with ready tasks does, is never made to hand it over.
            current.attend_at = now + _LEND_EVERY_NS
            time.sleep(_LEND_FOR)
