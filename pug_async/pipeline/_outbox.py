"""Every decision about sending one queue: what goes next, when, and what a reply means for it."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from pug_async.errors import PugError
from pug_async.pipeline._health import Health
from pug_async.pipeline._lanes import Lane
from pug_async.pipeline._ledger import Fate, Ledger
from pug_async.pipeline._probing import Prober
from pug_async.pipeline._reports import Reason, Reporter
from pug_async.pipeline._settings import Settings
from pug_async.pipeline._sink import Fault, Outcome
from pug_async.pipeline.spool import Batch, Spool


@dataclass(frozen=True, slots=True, eq=False)
class Claim:
    """A batch that one sender has been given to attempt."""

    batch: Batch
    body: bytes
    owner: object


class Outbox:
    """Plain code, called under the spool's lock. It outlives the loops that its senders run on."""

    def __init__(
        self,
        lane: Lane,
        settings: Settings,
        spool: Spool,
        ledger: Ledger,
        reporter: Reporter,
        health: Health,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._lane = lane
        self._settings = settings
        self._spool = spool
        self._ledger = ledger
        self._reporter = reporter
        self._health = health
        self._clock = clock
        self._prober = Prober(lane, spool)
        self._claims: list[Claim] = []
        self._failures = 0
        self._retry_at = 0.0

    def claim(self, owner: object) -> Claim | float | None:
        """Return a batch to send now, or the seconds until one is due, or ``None`` if none is."""
        careful = self._failures or self._lane.merges or self._prober.has_suspect
        if len(self._claims) >= (1 if careful else self._settings.max_in_flight):
            return None
        while True:
            probe, self._prober.probe = self._prober.probe, None
            if (batch := self._next_batch(probe)) is None:
                return None
            if batch is not probe and (wait := self._due(batch) - self._clock()) > 0:
                return wait
            if self._lane.merges:
                batch = self._spool.join(batch)
            self._spool.seal(batch)
            if (body := self._spool.read(batch)) is not None:
                batch.in_flight = True
                self._claims.append(Claim(batch, body, owner))
                return self._claims[-1]

    def settle(self, claim: Claim, outcome: Outcome) -> None:
        """Act on the result of an attempt."""
        if claim not in self._claims:
            return  # Its loop was given up, and the batch has been handed out again.
        self._claims.remove(claim)
        batch: Batch | None = claim.batch
        claim.batch.in_flight = False
        if outcome.settled:
            self._failures = 0
            self._health.working(self._lane)
            self._prober.accepted(claim.batch)
            batch = self._conclude(claim.batch, claim.body, outcome)
        if batch and outcome.fault and outcome.error:
            self._handle_fault(batch, outcome.fault, outcome.error)

    def release(self, owner: object | None = None) -> None:
        """Take back the claims of one sender, or of all, to be attempted again."""
        for claim in [claim for claim in self._claims if owner in {None, claim.owner}]:
            claim.batch.in_flight = False
            self._claims.remove(claim)

    def reset(self) -> None:
        """Forget the failures so far, as a new client would."""
        self.release()
        self._failures, self._retry_at = 0, 0.0
        self._ledger.paused.discard(self._lane)

    def _next_batch(self, probe: Batch | None) -> Batch | None:
        queue = self._spool.queues[self._lane]
        if probe and probe in queue:
            return probe
        for batch in queue:
            if batch.unreadable and self._lane.merges:
                return None  # Nothing may overtake an identify.
            if not batch.in_flight and not batch.unreadable:
                return batch
        return None

    def _due(self, batch: Batch) -> float:
        filling, begun = self._spool.filling.get(self._lane, (None, 0.0))
        if batch is filling and not self._ledger.is_awaited(self._lane, batch.positions[0]):
            return max(self._retry_at, begun + self._settings.max_wait - self._settings.pack_delay)
        return self._retry_at

    def _conclude(self, batch: Batch, body: bytes, outcome: Outcome) -> Batch | None:
        """Take the settled items out of a batch, and return what is left of it."""
        lane, left = self._lane, []
        if len(outcome.settled) == len(batch.positions) and not outcome.refused:
            self._spool.remove(batch)
            delivered = batch.positions
        else:
            items, settled = lane.items(body), set(outcome.settled)
            refused = {i: error for i, error in outcome.refused.items() if i in settled}
            rest = [index for index in range(len(items)) if index not in settled]
            left = self._spool.regroup(batch, items, [rest], refused)
            delivered = [batch.positions[index] for index in settled - refused.keys()]
            self._ledger.settle(lane, [batch.positions[index] for index in refused], Fate.FAILED)
            self._report_refused(items, refused)
        self._ledger.settle(lane, delivered[outcome.unnamed :], Fate.DELIVERED)
        if outcome.unnamed and outcome.error:
            self._ledger.settle(lane, delivered[: outcome.unnamed], Fate.FAILED)
            self._reporter.report(lane, Reason.REFUSED, outcome.error, outcome.unnamed)
        return left[0] if left else None

    def _report_refused(self, items: list[object], refused: Mapping[int, PugError]) -> None:
        alike = defaultdict(list)
        for index, error in refused.items():
            alike[str(error)].append(index)
        for indexes in alike.values():
            decoded = [self._lane.decode(items[index]) for index in indexes]
            error = refused[indexes[0]]
            self._reporter.report(self._lane, Reason.REFUSED, error, len(decoded), decoded.copy)

    def _handle_fault(self, batch: Batch, fault: Fault, error: PugError) -> None:
        if fault is Fault.OPAQUE and self._prober.is_too_large(batch):
            fault = Fault.TOO_LARGE
        if fault in {Fault.INVALID, Fault.TOO_LARGE}:
            self._failures = 0
            self._ledger.paused.discard(self._lane)
            if fault is Fault.TOO_LARGE and len(batch.positions) > 1:
                self._spool.limit_batches(batch.size // 2)
            self._halve(batch, error)
            return
        if fault is not Fault.OPAQUE:
            self._prober.interrupted()
        if fault is Fault.SETUP:
            self._health.paused(self._lane, error)
        else:
            self._health.failing(self._lane, error)
        self._back_off(fault, getattr(error, "retry_after", None) or 0.0)

    def _back_off(self, fault: Fault, asked: float) -> None:
        now = self._clock()
        delay = min(asked, self._settings.longest_retry_after)
        if fault is Fault.SETUP:
            self._failures += 1
            delay = max(delay, self._settings.paused_retry)
        elif now >= self._retry_at or not self._failures:  # Those that fail together count once.
            self._failures += 1
            self._ledger.paused.discard(self._lane)
            delay = max(delay, self._settings.backoff.delay(self._failures))
        self._retry_at = max(self._retry_at, now + delay)

    def _halve(self, batch: Batch, error: PugError) -> None:
        if (body := self._spool.read(batch)) is None:
            return
        if len(batch.positions) == 1:
            self._conclude(batch, body, Outcome([0], {0: error}))
            return
        items = self._lane.items(body)
        groups = self._lane.groups(items)
        if len(groups) == 1:
            groups = [[index] for index in groups[0]]
        middle = len(groups) // 2
        halves = [
            sorted(i for group in half for i in group)
            for half in (groups[:middle], groups[middle:])
        ]
        batch.apart = True
        self._spool.regroup(batch, items, halves)
