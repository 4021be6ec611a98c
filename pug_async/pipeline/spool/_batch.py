"""What is known of a batch without reading it."""

from collections.abc import Sequence
from dataclasses import dataclass

from pug_async.pipeline._lanes import Lane
from pug_async.pipeline.spool._store import Run, Store


@dataclass(eq=False, slots=True)
class Batch:
    """Items that travel in one request."""

    store: Store
    lane: Lane
    key: int
    """Its name in the store, and its rank: the time of its first call, or just after the batch
    before it. The next ``len(positions)`` keys are free for the parts that it may be split into."""
    positions: Sequence[int]
    """Each item's place in this client's queue, by which a flush knows its own."""
    size: int
    queued_at: int
    sealed: bool = False
    """It may have reached the server."""
    apart: bool = False
    """It was split from its neighbours for a reason, and must not be joined to them."""
    in_flight: bool = False
    unreadable: bool = False
    """The disk failed to give it back, and is asked again at the next upkeep."""
    erasures_seen: int = 0

    def run(self, body: bytes) -> Run:
        """Return the whole batch as one run."""
        return Run(self.lane.name, self.key, len(self.positions), self.queued_at, body)
