"""Telling a hidden size limit from an outage, when the server answers ``internal`` to both."""

from pug_async.pipeline._lanes import Lane
from pug_async.pipeline.spool import Batch, Spool

_STRIKES = 3
"""Failures in a row before a small, later batch is tried as a probe."""
_STRIKES_AFTER_PROOF = 2
_STRIKES_WITHOUT_PROBES = 5
_PROOFS_FOR_AN_ITEM = 3
_STRIKES_TO_FORGET = 10
"""After this many, the limit may have been lowered under what once went through."""
_NO_LIMIT_BELOW = 1024
_SMALL = 4096


class Prober:
    """Watches one queue's failures, and says when a batch has been shown to be too large.

    That takes a smaller batch going through between two of its failures. In an outage the probe
    fails as well, so nothing is regrouped or given up.
    """

    def __init__(self, lane: Lane, spool: Spool) -> None:
        self._lane = lane
        self._spool = spool
        self._suspect: Batch | None = None
        self._strikes = 0
        self._vouched = False
        self._proofs = 0
        """How often a smaller batch went through between two of the suspect's failures."""
        self._largest_accepted = 0
        self._limit_found = False
        self.probe: Batch | None = None
        """The batch to send next, ahead of its turn."""

    @property
    def has_suspect(self) -> bool:
        """Whether a batch is on trial. Failures of others beside it would spoil the evidence."""
        return self._suspect in self._spool.queues[self._lane][:1]

    def accepted(self, batch: Batch) -> None:
        """The server took a batch."""
        self._largest_accepted = max(self._largest_accepted, batch.size)
        if self._suspect and batch is not self._suspect and batch.size < self._suspect.size:
            self._vouched = True
        else:
            self._suspect = None

    def interrupted(self) -> None:
        """Something else failed, so the probes that went through no longer prove anything."""
        self._vouched, self._proofs = False, 0

    def is_too_large(self, batch: Batch) -> bool:
        """Take note of an opaque failure, and give the verdict. This may set ``probe``."""
        if batch is not self._spool.queues[self._lane][0]:
            self.interrupted()
            return False
        if batch is not self._suspect:
            self._suspect, self._strikes = batch, 0
            self.interrupted()
        if self._vouched:
            self._vouched, self._proofs, self._strikes = False, self._proofs + 1, 0
        self._strikes += 1
        if self._strikes >= _STRIKES_TO_FORGET:
            self._largest_accepted = 0
        if batch.size <= max(self._largest_accepted, _NO_LIMIT_BELOW):
            return False
        alone = len(batch.positions) == 1
        if self._is_proven_alone(batch) if alone else self._is_proven():
            self._limit_found = True
            return True
        if self._strikes >= _STRIKES or (alone and self._proofs):
            self.probe = self._find_probe(batch)
        return False

    def _is_proven(self) -> bool:
        return self._limit_found or (self._proofs > 0 and self._strikes >= _STRIKES_AFTER_PROOF)

    def _is_proven_alone(self, batch: Batch) -> bool:
        """Giving an item up takes more than splitting a batch, or a flapping server would do it."""
        out_of_probes = self._proofs > 0 and self._strikes >= _STRIKES_WITHOUT_PROBES
        return self._proofs >= _PROOFS_FOR_AN_ITEM or (out_of_probes and batch.size > _SMALL)

    def _find_probe(self, suspect: Batch) -> Batch | None:
        """Cut a small item from a later batch that has not been tried."""
        best: tuple[int, Batch, list[int]] | None = None
        ahead: set[str] = set()  # People whose older traits would be overtaken.
        for batch in self._spool.queues[self._lane].copy():
            whole = batch.sealed and len(batch.positions) > 1
            if whole or (batch.in_flight and batch is not suspect):
                continue
            if (body := self._spool.read(batch)) is None:
                continue
            items = self._lane.items(body)
            for group in self._lane.groups(items) if batch is not suspect else ():
                size = sum(items[index].ByteSize() for index in group)
                free = self._lane.people(items[group[0]])[0] not in ahead
                if free and size < (best[0] if best else suspect.size * 0.9):
                    best = size, batch, group
                    if size <= _SMALL:
                        return self._cut(batch, group)
            if self._lane.merges:
                ahead.update(self._lane.people(item)[0] for item in items)
        return best and self._cut(*best[1:])

    def _cut(self, batch: Batch, group: list[int]) -> Batch | None:
        batch.apart = True
        if len(group) == len(batch.positions):
            return batch
        if (body := self._spool.read(batch)) is None:
            return None
        rest = sorted(set(range(len(batch.positions))) - set(group))
        return self._spool.regroup(batch, self._lane.items(body), [group, rest])[0]
