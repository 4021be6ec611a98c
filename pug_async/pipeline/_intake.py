"""Where calls wait in memory until the packer takes them."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from anyio import EndOfStream, WouldBlock, create_memory_object_stream
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream

_Stream = tuple[MemoryObjectSendStream[Any], MemoryObjectReceiveStream[Any]]


class Intake:
    """A bounded memory stream that any thread can fill, and the packer takes over whole.

    anyio's streams are not thread-safe, so a lock guards the stream while it fills, and nobody ever
    waits on the stream itself. One queue for all threads keeps their calls in order. A call that
    finds the stream full is kept beside it, and only then does its caller wait for the packer, so
    cancelling that caller loses nothing.
    """

    def __init__(self, capacity: int, on_first: Callable[[], None]) -> None:
        self._capacity = capacity
        self._on_first = on_first
        self.reset()

    def reset(self) -> None:
        """Start empty, as a forked child must."""
        self._lock = threading.RLock()  # A signal handler or a finaliser may track, too.
        self._stream: _Stream | None = None
        self._send: Callable[[Any], None] = self._open
        self._overflow: list[Any] = []
        self._waiting = self._taken = 0

    @property
    def total(self) -> int:
        """How many calls were ever put."""
        with self._lock:
            return self._taken + self._waiting

    def put(self, call: object) -> int:
        """Keep a call and return how many are waiting. At ``capacity``, the caller must wait."""
        with self._lock:
            try:
                self._send(call)
            except WouldBlock:
                self._overflow.append(call)
            self._waiting = waiting = self._waiting + 1
        if waiting == 1:
            self._on_first()
        return waiting

    def take(self) -> list[Any]:
        """Return the waiting calls, oldest first."""
        empty: list[Any] = []
        with self._lock:
            stream, self._stream, self._send = self._stream, None, self._open
            overflow, self._overflow = self._overflow, empty
            self._taken, self._waiting = self._taken + self._waiting, 0
        if stream is None:
            return []
        send, receive = stream
        send.close()
        calls: list[Any] = []
        with receive, suppress(EndOfStream):
            calls.extend(iter(receive.receive_nowait, None))
        return calls + overflow

    def _open(self, call: object) -> None:
        self._stream = create_memory_object_stream[Any](self._capacity)
        self._send = self._stream[0].send_nowait
        self._send(call)
