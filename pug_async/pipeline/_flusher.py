"""Waiting for the calls made so far, under a deadline that nothing can stretch."""

import math
import time
from collections import Counter
from collections.abc import Callable

from pug_async._support.threads import Worker, finished
from pug_async.pipeline._desk import Desk
from pug_async.pipeline._lanes import EVENTS
from pug_async.pipeline._ledger import Fate, FlushResult, Stats, Watch
from pug_async.pipeline._packer import Packer
from pug_async.pipeline._reports import Reporter

_PULSE = 1.0
_GRACE_FOR_REPORTS = 0.5


class Flusher:
    """Works from any loop. ``check_senders`` is called about once a second while it waits."""

    def __init__(
        self,
        desk: Desk,
        packer: Packer,
        packing: Worker,
        reporter: Reporter,
        check_senders: Callable[[], None],
    ) -> None:
        self._desk = desk
        self._packer = packer
        self._packing = packing
        self._reporter = reporter
        self._check_senders = check_senders
        self._reported: Counter[Fate] = Counter()

    async def flush(self, stats: Stats, timeout: float | None, patience: float) -> FlushResult:
        """Wait, and report on whatever no finished flush has. ``stats`` are those of just now."""
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        reported = self._reported
        watch = await self.follow(stats, deadline, patience if timeout is None else math.inf)
        self._reported = self._reported | watch.fates
        if reports := self._reporter.unfinished:
            await finished(reports, min(_GRACE_FOR_REPORTS, deadline - time.monotonic()))
        return watch.result(since=reported)

    async def follow(self, stats: Stats, deadline: float, patience: float = math.inf) -> Watch:
        """Wait until the deadline, or until ``patience`` passes with no progress."""
        fates = self._desk.ledger.fates.copy()
        watching = self._packing.submit(self._watch)
        try:
            if not await finished(watching, min(deadline - time.monotonic(), patience)):
                return Watch({}, Counter({EVENTS: stats.pending}), fates)
            watch = watching.result()
            pending, moved_at = watch.pending.total(), time.monotonic()
            while (left := min(deadline, moved_at + patience) - time.monotonic()) > 0:
                if await finished(watch.done, min(left, _PULSE)):
                    break
                self._check_senders()
                if watch.pending.total() < pending:
                    pending, moved_at = watch.pending.total(), time.monotonic()
            return watch
        finally:
            if not (watching.done() and watching.result().done.done()):
                self._packing.submit(lambda: self._desk.unwatch(watching.result()))

    def _watch(self) -> Watch:
        self._packer.drain()
        return self._desk.watch()
