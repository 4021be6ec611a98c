"""The one door to the spool and its queues: a lock, and the operations that hold it."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pug_async._support.log import logger
from pug_async.pipeline._health import Health
from pug_async.pipeline._lanes import LANES, Lane
from pug_async.pipeline._ledger import Fate, Ledger, Watch
from pug_async.pipeline._outbox import Claim, Outbox
from pug_async.pipeline._reports import Reporter
from pug_async.pipeline._settings import Settings
from pug_async.pipeline._sink import Outcome
from pug_async.pipeline.spool import Erasures, Spool, queued_people, remove_forgotten

_DAY = 86_400


class Desk:
    """Blocking calls that are safe from any thread, and need no event loop.

    ``notify`` is called when a sender may have something new to do.
    """

    def __init__(
        self,
        settings: Settings,
        reporter: Reporter,
        notify: Callable[[], None],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._notify = notify
        self._clock = clock
        self._lock = threading.RLock()
        self.ledger = Ledger()
        self._spool = Spool(settings, self.ledger, reporter, clock)
        self._erasures = Erasures(settings.folder, self._spool, self.ledger)
        health = Health(settings, self.ledger, reporter)
        self._outboxes = {
            lane: Outbox(lane, settings, self._spool, self.ledger, reporter, health, clock)
            for lane in LANES.values()
        }
        self._swept_at: float | None = None
        self.is_open = False

    @property
    def has_pending(self) -> bool:
        """Whether anything waits in the spool."""
        return any(self._spool.queues.values())

    def has_work(self, lane: Lane) -> bool:
        """Say, without waiting for the lock, whether a ``claim`` could find anything."""
        return bool(self._spool.queues[lane])

    def open(self) -> None:
        """Take over what earlier processes left, unless that has been done."""
        with self._lock:
            if not self.is_open:
                self.is_open = True
                self.upkeep()

    def upkeep(self) -> None:
        """Do what no call prompts: adopt, apply others' erasures, expire and scrub."""
        with self._changing():
            if not self.is_open:
                return
            self._catch_up()
            self._erasures.expire()
            self._spool.tidy()
            if self.has_pending:
                self._notify()
            folder, now = self._settings.folder, self._clock()
            if folder and (self._swept_at is None or now - self._swept_at > _DAY):
                self._swept_at = now
                remove_forgotten(folder.parent)

    def append(self, lane: Lane, items: Sequence[bytes], queued_at: int) -> None:
        """Spool packed items. ``queued_at`` is the time of the oldest call among them."""
        with self._changing():
            self.open()
            self._erasures.read_new()
            news = self._spool.append(lane, items, queued_at)
            self._erasures.recheck(queued_at)
        if news:
            self._notify()

    def count_unspooled(self, fates: Counter[Fate]) -> None:
        """Record calls that ended before the spool."""
        with self._lock:
            self.ledger.fates.update(fates)

    def forward(self, lane: Lane, body: bytes, count: int, sealed: bool) -> Watch:
        """Spool a finished batch, and return a watch on it alone."""
        with self._changing():
            self.open()
            span = self._spool.upcoming(lane, count)
            watch = Watch({lane: span}, Counter({lane: count}), Counter(), ends_on_pause=False)
            self.ledger.add(watch)
            self._spool.append_whole(lane, body, count, sealed)
        self._notify()
        return watch

    def watch(self) -> Watch:
        """Return a watch on everything spooled so far, which then goes without waiting to fill."""
        with self._lock:
            watch = self._spool.watch_all()
            self.ledger.add(watch)
        self._notify()
        return watch

    def unwatch(self, watch: Watch) -> None:
        """End a watch early."""
        with self._lock:
            self.ledger.remove(watch)

    def claim(self, lane: Lane, owner: object) -> Claim | float | None:
        """See ``Outbox.claim``."""
        with self._changing():
            if not self.is_open or not self.has_work(lane):
                return None
            self._erasures.read_new()
            self._erasures.apply()
            return self._outboxes[lane].claim(owner)

    def settle(self, claim: Claim, outcome: Outcome) -> None:
        """See ``Outbox.settle``."""
        with self._changing():
            self._outboxes[claim.batch.lane].settle(claim, outcome)
            self._erasures.apply()
            if self.is_open and not self.has_pending:
                self._spool.shelf.scrub()

    def release(self, owner: object) -> None:
        """Take back what a sender was attempting when its loop ended."""
        with self._lock:
            for outbox in self._outboxes.values():
                outbox.release(owner)
        self._notify()

    def people(self) -> set[str]:
        """Return every id that waits in any spool of the project."""
        with self._lock:
            return queued_people(self._settings.folder, self._spool.shelf.stores)

    def erase(self, ids: Iterable[str]) -> None:
        """Discard what is spooled for these people, in every spool of the project."""
        with self._changing():
            self.open()
            self._catch_up()
            self._erasures.add(ids)
            self._catch_up()
            self._spool.shelf.scrub()

    def is_erased(self) -> bool:
        """Say whether no request is in flight that was queued before an erasure."""
        with self._changing():
            return self._erasures.apply()

    def sync(self) -> bool:
        """See ``Spool.sync``."""
        with self._changing():
            return self._spool.sync()

    def close(self, *, quietly: bool = False) -> None:
        """Let go of the files, and say what is left."""
        with self._lock:
            if not self.is_open:
                return
            self.is_open = False
            for outbox in self._outboxes.values():
                outbox.reset()
            self._erasures.read_new()
            self._erasures.apply()
            on_disk, in_memory = self._spool.close()
            self.ledger.wake(everyone=True)
        if self._settings.kept_elsewhere:
            return
        if on_disk and not quietly:
            logger.warning(
                "Closed with %d undelivered. They wait in %s for the next client with this key.",
                on_disk,
                self._settings.folder,
            )
        if in_memory:
            logger.warning(
                "Closed with %d undelivered. They are only in memory, and end with this process.",
                in_memory,
            )

    def before_fork(self) -> None:
        """Hold still, with no SQLite connection open, until ``after_fork``."""
        self._lock.acquire()
        for store in self._spool.shelf.stores:
            store.disconnect()

    def after_fork(self, *, in_child: bool) -> None:
        """Carry on in the parent. In the child, let go of the parent's files."""
        if in_child:
            for store in self._spool.shelf.stores:
                store.disown()
        else:
            for store in self._spool.shelf.stores:
                store.reconnect()
            self._lock.release()

    def _catch_up(self) -> None:
        self._erasures.read_new()
        if self._spool.adopt():
            self._erasures.recheck()
            self._notify()
        self._erasures.apply()

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Waiters wake last, so that the reports of what they waited for are already queued."""
        with self._lock:
            try:
                yield
            finally:
                self.ledger.wake()
