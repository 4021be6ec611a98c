"""Counting what became of every call, and telling a flush when its share is settled."""

from collections import Counter
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum, auto

from pug_async.pipeline._lanes import Lane


class Fate(Enum):
    """How a call ended."""

    DELIVERED = auto()
    FAILED = auto()
    LOST = auto()
    """Pushed out of a full spool, or unreadable in a damaged one."""
    WITHDRAWN = auto()
    """Dropped on purpose, by ``before_send`` or an erasure."""


@dataclass(frozen=True, slots=True)
class Stats:
    """A snapshot, counted in calls: ``queued == delivered + failed + dropped + pending``.

    Attributes:
        queued: Every ``track`` and ``identify``, and what was taken over from another process.
        delivered: Accepted by Pug, or by the broker when there is one.
        failed: Invalid, or refused by Pug.
        dropped: Pushed out of a full spool, lost in a damaged one, removed by ``before_send``,
            or discarded by an erasure.
        pending: Still on its way.
    """

    queued: int = 0
    delivered: int = 0
    failed: int = 0
    dropped: int = 0
    pending: int = 0


@dataclass(frozen=True, slots=True)
class FlushResult:
    """What became of the calls made before a flush and not covered by an earlier one.

    It is true only if none of them failed, overflowed or is still pending.
    """

    delivered: int = 0
    failed: int = 0
    pending: int = 0
    overflowed: int = 0

    def __bool__(self) -> bool:
        return not (self.failed or self.pending or self.overflowed)


@dataclass(eq=False)
class Watch:
    """Follows the items in a range of each queue. ``done`` is set when waiting is pointless."""

    ranges: Mapping[Lane, range]
    pending: Counter[Lane]
    fates: Counter[Fate]
    ends_on_pause: bool = True
    done: Future[None] = field(default_factory=Future)

    def result(self, since: Counter[Fate] | None = None) -> FlushResult:
        """Return the counts so far, less those that were reported before."""
        fates = self.fates - (since or Counter())
        pending = self.pending.total()
        return FlushResult(fates[Fate.DELIVERED], fates[Fate.FAILED], pending, fates[Fate.LOST])


class Ledger:
    """Changed under the spool's lock, and read without it."""

    def __init__(self) -> None:
        self.fates = Counter(dict.fromkeys(Fate, 0))
        self.adopted = 0
        """Items that came by another way than the intake."""
        self.paused: set[Lane] = set()
        self._watches: dict[Watch, None] = {}
        self._settled_some = False

    def stats(self, fates: Counter[Fate], calls: int) -> Stats:
        """Return the totals. Copy ``fates`` before counting ``calls``, or they may not add up."""
        queued = calls + self.adopted
        dropped = fates[Fate.LOST] + fates[Fate.WITHDRAWN]
        pending = queued - fates.total()
        return Stats(queued, fates[Fate.DELIVERED], fates[Fate.FAILED], dropped, pending)

    def settle(self, lane: Lane, positions: Sequence[int], fate: Fate) -> None:
        """Record the end of the items at these places in a queue."""
        self.fates[fate] += len(positions)
        self._settled_some = True
        for watch in self._watches:
            covered = _overlap(watch.ranges.get(lane, range(0)), positions)
            watch.fates[fate] += covered
            watch.pending[lane] -= covered

    def add(self, watch: Watch) -> None:
        """Start following."""
        self._watches[watch] = None
        if self._is_over(watch):
            self.remove(watch)

    def remove(self, watch: Watch) -> None:
        """Stop following."""
        if watch in self._watches:
            del self._watches[watch]
            watch.done.set_result(None)

    def is_awaited(self, lane: Lane, position: int) -> bool:
        """Say whether somebody waits for the item at this place."""
        return any(position in watch.ranges.get(lane, ()) for watch in reversed(self._watches))

    def wake(self, *, everyone: bool = False) -> None:
        """End the watches that have nothing more to wait for."""
        if everyone or self._settled_some or self.paused:
            self._settled_some = False
            for watch in [each for each in self._watches if everyone or self._is_over(each)]:
                self.remove(watch)

    def _is_over(self, watch: Watch) -> bool:
        hopeless = self.paused if watch.ends_on_pause else ()
        return all(not count or lane in hopeless for lane, count in watch.pending.items())


def _overlap(span: range, positions: Sequence[int]) -> int:
    if isinstance(positions, range):
        return len(range(max(span.start, positions.start), min(span.stop, positions.stop)))
    return sum(position in span for position in positions)
