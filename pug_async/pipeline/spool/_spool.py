"""The two ordered queues of batches, bounded by bytes."""

import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import accumulate, chain, islice
from operator import attrgetter
from typing import Any

from pug_async.encoding import MAX_REQUEST_BYTES
from pug_async.errors import PugError, SpoolError
from pug_async.pipeline._lanes import LANES, Lane
from pug_async.pipeline._ledger import Fate, Ledger, Watch
from pug_async.pipeline._reports import Reason, Reporter
from pug_async.pipeline._settings import Settings
from pug_async.pipeline.spool._batch import Batch
from pug_async.pipeline.spool._shelf import Shelf
from pug_async.pipeline.spool._store import STORE_ERRORS, DeadLetter, Run

_SMALLEST_LEARNED_LIMIT = 16 * 1024


class Spool:
    """Blocking code for one thread at a time. A disk's failure never leaves it as an exception.

    An item is given its batch as it is written, so a later process finds the same batches.
    """

    def __init__(
        self,
        settings: Settings,
        ledger: Ledger,
        reporter: Reporter,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._settings = settings
        self._ledger = ledger
        self._reporter = reporter
        self._clock = clock
        self.shelf = Shelf(settings)
        self.queues: dict[Lane, list[Batch]] = {lane: [] for lane in LANES.values()}
        self.filling: dict[Lane, tuple[Batch, float]] = {}
        """Each queue's last batch while it has room, and when it was begun."""
        # The oldest go a batch at a time, so a batch must be a small part of the bound.
        self._batch_bytes = min(MAX_REQUEST_BYTES, settings.max_spool_bytes // 8)
        self._spans = dict.fromkeys(self.queues, range(0))
        self._next_key = 0
        self._left_behind = 0

    def batches(self) -> list[Batch]:
        """Return every batch of both queues."""
        return list(chain.from_iterable(self.queues.values()))

    def watch_all(self) -> Watch:
        """Return a watch on everything that has been written or taken over."""
        pending = {
            lane: sum(len(b.positions) for b in queue) for lane, queue in self.queues.items()
        }
        return Watch(dict(self._spans), Counter(pending), self._ledger.fates.copy())

    def append(self, lane: Lane, items: Sequence[bytes], queued_at: int) -> bool:
        """Add packed items. Returns whether a batch was begun or filled."""
        ends = list(accumulate(map(len, items), initial=0))
        start, news = 0, False
        while start < len(items):
            batch = self.filling[lane][0] if lane in self.filling else None
            count, size = (len(batch.positions), batch.size) if batch else (0, 0)
            by_size = bisect_right(ends, ends[start] + self._batch_bytes - size) - 1
            stop = min(by_size, start + self._settings.max_batch_size - count)
            if batch is None:
                stop, news = max(stop, start + 1), True
            if stop > start:
                batch = self._write(
                    lane, batch, b"".join(items[start:stop]), stop - start, queued_at
                )
                start = stop
            if batch and (
                start < len(items) or len(batch.positions) >= self._settings.max_batch_size
            ):
                self.filling.pop(lane, None)
                news = True
        self._enforce_bound()
        return news

    def upcoming(self, lane: Lane, count: int) -> range:
        """Return the positions that the next items will have."""
        return range(self._spans[lane].stop, self._spans[lane].stop + count)

    def append_whole(self, lane: Lane, body: bytes, count: int, sealed: bool) -> None:
        """Add a batch that was made elsewhere. It is ``sealed`` if it may have been tried there."""
        batch = self._write(lane, None, body, count, time.time_ns())
        self._stop_filling(batch)
        if sealed:
            self.seal(batch)
        self._ledger.adopted += count
        self._enforce_bound()

    def seal(self, batch: Batch) -> None:
        """Add nothing more to a batch. For events, note on disk that it must stay as it is."""
        self._stop_filling(batch)
        if not batch.sealed and not batch.lane.merges:
            batch.sealed = True
            with self.shelf.guard(batch.store):
                batch.store.seal(batch.lane.name, batch.key)

    def read(self, batch: Batch) -> bytes | None:
        """Return a batch's request. One that is gone for good is reported, and leaves the queue."""
        try:
            return batch.store.read(batch.lane.name, batch.key)
        except STORE_ERRORS as error:
            self.shelf.failed(batch.store, error)
            batch.unreadable = True
            if not batch.in_flight and not batch.store.is_durable:
                self._swap([batch], [])
                self._ledger.settle(batch.lane, batch.positions, Fate.LOST)
                failure = SpoolError(f"a batch could not be read back from the spool: {error}")
                self._reporter.report(batch.lane, Reason.DAMAGED, failure, len(batch.positions))
            return None

    def remove(self, batch: Batch) -> None:
        """Erase a whole batch."""
        self._rewrite([batch], {})

    def regroup(
        self,
        batch: Batch,
        items: Sequence[Any],
        parts: Iterable[Sequence[int]],
        dead: Mapping[int, PugError] | None = None,
    ) -> list[Batch]:
        """Replace a batch by parts, given as indexes. An item in no part is erased or is dead."""
        lane, key, made = batch.lane, batch.key, {}
        for part in filter(None, parts):
            body = lane.body([items[index] for index in part])
            positions = [batch.positions[index] for index in part]
            new = Batch(batch.store, lane, key, positions, len(body), batch.queued_at)
            new.apart, new.erasures_seen = batch.apart, batch.erasures_seen
            made[new], key = body, key + len(part)
        letters = [
            DeadLetter(lane.name, batch.queued_at, time.time_ns(), str(why), lane.body([items[i]]))
            for i, why in (dead or {}).items()
        ]
        self._rewrite([batch], made, letters)
        return list(made)

    def join(self, first: Batch) -> Batch:
        """Join a batch with those behind it that fit, so that more of a person's traits merge."""
        queue = self.queues[first.lane]
        run, count, size = [], 0, 0
        for batch in islice(queue, queue.index(first), None):
            count, size = count + len(batch.positions), size + batch.size
            if batch.apart or batch.store is not first.store:
                break
            if count > self._settings.max_batch_size or size > self._batch_bytes:
                break
            run.append(batch)
        if len(run) < 2:
            return first
        try:
            body = b"".join(first.store.read(first.lane.name, batch.key) for batch in run)
        except STORE_ERRORS:
            return first
        positions = [position for batch in run for position in batch.positions]
        # Erasures up to now have been applied, and must not be applied again to the later calls.
        latest = max(batch.queued_at for batch in run)
        joined = Batch(first.store, first.lane, first.key, positions, len(body), latest)
        self._rewrite(run, {joined: body})
        return joined

    def limit_batches(self, size: int) -> None:
        """Cut later batches at this many bytes, since a larger one was refused."""
        self._batch_bytes = min(self._batch_bytes, max(size, _SMALLEST_LEARNED_LIMIT))

    def adopt(self) -> bool:
        """Take over what dead processes left, in the order of its time. Says if there was any."""
        self._ledger.adopted -= self._left_behind
        self._left_behind = 0
        found = False
        for store, stored in self.shelf.adopt():
            found = True
            for name, key, count, size, queued_at, sealed in stored:
                lane = LANES[name]
                span = self._spans[lane]
                self._spans[lane] = range(span.start - count, span.stop)
                positions = range(span.start - count, span.start)
                self.queues[lane].append(
                    Batch(store, lane, key, positions, size, queued_at, sealed)
                )
                self._next_key = max(self._next_key, key + count)
                self._ledger.adopted += count
        if found:
            self.filling.clear()
            for queue in self.queues.values():
                queue.sort(key=attrgetter("key"))
        return found

    def tidy(self) -> None:
        """Give the disk another chance, and see to the files."""
        for batch in self.batches():
            batch.unreadable = False
        self.shelf.recover(self.batches())
        self.shelf.tidy()

    def sync(self) -> bool:
        """Return true once every batch is on the disk itself."""
        self.shelf.recover(chain.from_iterable(self.queues.values()))
        return self.shelf.sync()

    def close(self) -> tuple[int, int]:
        """Let go of the files. Returns how many items wait in them, and how many in memory."""
        self.shelf.recover(self.batches())
        self.shelf.close()
        self.filling.clear()
        on_disk = sum(len(batch.positions) for batch in self.batches() if batch.store.path)
        self._left_behind += on_disk
        for queue in self.queues.values():
            queue[:] = [batch for batch in queue if not batch.store.path]
        return on_disk, sum(len(batch.positions) for batch in self.batches())

    def _write(self, lane: Lane, batch: Batch | None, body: bytes, count: int, at: int) -> Batch:
        while True:  # Each failure moves us on: to a new file, and at last to memory.
            store = self.shelf.writable()
            first = self._spans[lane].stop
            if batch is None or batch.store is not store:
                batch = Batch(store, lane, max(self._next_key, at), range(first, first), 0, at)
            with self.shelf.guard(store):
                store.append(Run(lane.name, batch.key, count, at, body))
                break
        if not batch.positions:
            self.queues[lane].append(batch)
            self.filling[lane] = batch, self._clock()
        batch.positions = range(first - len(batch.positions), first + count)
        batch.size += len(body)
        batch.queued_at, batch.erasures_seen = min(batch.queued_at, at), 0
        self.shelf.sizes[store] += len(body)
        self._spans[lane] = range(self._spans[lane].start, first + count)
        self._next_key = max(self._next_key, batch.key + len(batch.positions))
        return batch

    def _rewrite(
        self, old: list[Batch], new: Mapping[Batch, bytes], dead: Sequence[DeadLetter] = ()
    ) -> None:
        store, keys = old[0].store, [batch.key for batch in old]
        runs = [batch.run(body) for batch, body in new.items()]
        while True:
            with self.shelf.guard(store):
                store.replace(old[0].lane.name, keys, runs, dead)
                break
            if not runs and not dead:
                break  # The rows go with the file, once nothing else in it is pending.
            store, keys = self.shelf.writable(), []
        for batch in new:
            batch.store = store
        self._swap(old, list(new))
        if dead:
            self.shelf.trim_dead(store, added=sum(len(letter.body) for letter in dead))

    def _swap(self, old: list[Batch], new: list[Batch]) -> None:
        queue = self.queues[old[0].lane]
        start = queue.index(old[0])
        queue[start : start + len(old)] = new
        for batch in old:
            self._stop_filling(batch)
            self.shelf.sizes[batch.store] -= batch.size
        for batch in new:
            self.shelf.sizes[batch.store] += batch.size

    def _stop_filling(self, batch: Batch) -> None:
        if batch.lane in self.filling and self.filling[batch.lane][0] is batch:
            del self.filling[batch.lane]

    def _enforce_bound(self) -> None:
        """Dead letters give way first, and then the oldest batches that are not being sent."""
        store = self.shelf.writable()
        self.shelf.trim_dead(store)
        while alike := self.shelf.overfull():
            heads = [
                next((b for b in queue if b.store in alike and not b.in_flight), None)
                for queue in self.queues.values()
            ]
            if (oldest := min(filter(None, heads), key=attrgetter("key"), default=None)) is None:
                return
            self._evict(oldest, self.shelf.bound(store))

    def _evict(self, batch: Batch, bound: int) -> None:
        body = b""
        with self.shelf.guard(batch.store):
            body = batch.store.read(batch.lane.name, batch.key)
        self.remove(batch)
        lane = batch.lane
        self._ledger.settle(lane, batch.positions, Fate.LOST)
        advice = "raise max_spool_bytes" if batch.store.path else "give the client a spool on disk"
        self._reporter.report(
            lane,
            Reason.OVERFLOW,
            SpoolError(f"the spool passed {bound} bytes, so the oldest were dropped: {advice}"),
            len(batch.positions),
            lambda: list(map(lane.decode, lane.items(body))),
        )
