"""Moving calls from the intake to the spool."""

import threading
import time
from collections import Counter
from collections.abc import Mapping
from functools import partial
from typing import Any, Protocol

from pug_async.encoding import BeforeSendError
from pug_async.errors import InvalidItemError
from pug_async.pipeline._desk import Desk
from pug_async.pipeline._intake import Intake
from pug_async.pipeline._lanes import Lane
from pug_async.pipeline._ledger import Fate
from pug_async.pipeline._reports import Reason, Reporter

_RUN_LENGTH = 1000
_RUN_BYTES = 2 * 1024 * 1024
_RUN_SECONDS = 0.05
_TURN = 0.00015
"""Seconds for which we keep the GIL. Left alone, the interpreter would let us keep it for 5 ms."""
_TURN_IN_A_BURST = 0.0004
"""Giving it up takes some 60 µs, which matters only when there is a backlog."""


class Encoder(Protocol):
    """What turns one queue's calls into bytes."""

    def encode(self, call: Any) -> bytes | None:
        """Return the item, or ``None`` to drop it. Raises ``InvalidItemError``."""

    def describe(self, call: Any) -> object:
        """Return the call as ``on_error`` shows it."""

    def release(self) -> None:
        """Free whatever was kept to speed up a run."""


class Packer:
    """Encodes, validates and spools, in whichever thread calls it."""

    def __init__(
        self,
        intakes: Mapping[Lane, Intake],
        encoders: Mapping[Lane, Encoder],
        desk: Desk,
        reporter: Reporter,
    ) -> None:
        self._intakes = intakes
        self._encoders = encoders
        self._desk = desk
        self._reporter = reporter
        self.lock = threading.RLock()
        self.packed = 0
        """How many calls have been spooled or reported."""
        self._busy = False

    def drain(self) -> None:
        """Return once every call made so far has been spooled or reported."""
        with self.lock:
            if self._busy:  # before_send is tracking. Its calls wait for the next round.
                return
            self._busy = True
            try:
                for lane, intake in self._intakes.items():
                    calls = intake.take()
                    calls.reverse()
                    while calls:
                        self._pack_run(lane, calls)
            finally:
                self._busy = False

    def _pack_run(self, lane: Lane, calls: list[Any]) -> None:
        """Pack calls from the end of the list, freeing each as it is done."""
        encoder, clock = self._encoders[lane], time.perf_counter
        encode, queued_at = encoder.encode, calls[-1][0]
        items: list[bytes] = []
        fates: Counter[Fate] = Counter()
        turn = _TURN if len(calls) < _RUN_LENGTH else _TURN_IN_A_BURST
        size, turn_ends, run_ends = 0, clock() + turn, clock() + _RUN_SECONDS
        for _ in range(min(len(calls), _RUN_LENGTH)):
            call = calls.pop()
            try:
                item = encode(call)
            except Exception as error:
                fates[Fate.FAILED] += 1
                self._report(lane, call, error)
            else:
                if item is None:
                    fates[Fate.WITHDRAWN] += 1
                else:
                    items.append(item)
                    size += len(item)
            if clock() > turn_ends:
                time.sleep(0)
                turn_ends = clock() + turn
                if size > _RUN_BYTES or turn_ends > run_ends:
                    break
        encoder.release()
        if fates:
            self._desk.count_unspooled(fates)
        if items:
            self._desk.append(lane, items, queued_at)
        self.packed += len(items) + fates.total()

    def _report(self, lane: Lane, call: Any, error: Exception) -> None:
        if not isinstance(error, InvalidItemError):
            cause, error = error, InvalidItemError(f"reading it raised {type(error).__name__}")
            error.__cause__ = cause
        reason = Reason.BEFORE_SEND if isinstance(error, BeforeSendError) else Reason.INVALID
        describe = partial(self._encoders[lane].describe, call)
        self._reporter.report(lane, reason, error.with_traceback(None), 1, lambda: [describe()])
