"""Discarding what was queued for a person before they were erased, in every spool of a project.

The erasing client leaves a note in the project's folder. Each client reads new notes before it
sends, and applies them to the files that it holds, so no two processes ever edit one queue.
A note is a file ``erasures/<nanoseconds>-<random>.v1`` with the SHA-256 of one id on each line.
"""

import hashlib
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pug_async._support import sqlite
from pug_async._support.log import logger
from pug_async.pipeline._lanes import IDENTIFIES, LANES, Lane
from pug_async.pipeline._ledger import Fate, Ledger
from pug_async.pipeline.spool._batch import Batch
from pug_async.pipeline.spool._spool import Spool

_NOTE_LIFE_NS = 86_400 * 10**9


class _Note(NamedTuple):
    number: int
    made_at: int
    digests: frozenset[str]


class Erasures:
    """The notes that one client has read."""

    def __init__(self, folder: Path | None, spool: Spool, ledger: Ledger) -> None:
        self._folder = folder and folder / "erasures"
        self._spool = spool
        self._ledger = ledger
        self._notes: dict[str, _Note] = {}
        self._count = self._latest = 0
        self._due = False

    def add(self, ids: Iterable[str]) -> None:
        """Note that these people were erased just now, under any id that is queued for them."""
        known = set(ids)
        for batch in self._spool.queues[IDENTIFIES].copy():
            for item in IDENTIFIES.items(self._spool.read(batch) or b""):
                if item.external_id in known:
                    known.add(item.anonymous_id)
        digests = frozenset(_digest(each) for each in known if each)
        name = f"{time.time_ns()}-{os.urandom(4).hex()}.v1"
        self._keep(name, digests)
        if self._folder:
            try:
                sqlite.make_private_folder(self._folder)
                draft = self._folder / f"{name}.draft"
                sqlite.make_private_file(draft)
                draft.write_text("\n".join(digests))
                draft.rename(self._folder / name)
            except OSError as error:
                logger.warning("Other processes could not be told of an erasure: %s", error)

    def read_new(self) -> None:
        """Pick up other clients' notes."""
        for name in self._names() - self._notes.keys():
            with suppress(OSError, ValueError):
                self._keep(name, frozenset(Path(self._folder or "", name).read_text().split()))

    def recheck(self, queued_at: int = 0) -> None:
        """Say that items from this time or later have entered the spool."""
        self._due = self._due or queued_at <= self._latest

    def apply(self) -> bool:
        """Discard what the notes cover. Returns false if some of it is being sent right now."""
        if not self._due:
            return True
        self._due = False
        for batch in self._spool.batches():
            if digests := self._covering(batch.queued_at, batch.erasures_seen):
                if batch.in_flight:
                    self._due = True
                else:
                    self._filter(batch, digests)
        for store in self._spool.shelf.stores:
            with self._spool.shelf.guard(store):
                store.remove_dead(
                    number
                    for number, (name, queued_at, _, _, body) in store.dead_letters().items()
                    if _is_about(LANES[name], LANES[name].items(body)[0], self._covering(queued_at))
                )
        return not self._due or not any(batch.in_flight for batch in self._spool.batches())

    def expire(self) -> None:
        """Remove old notes. Call it only when every unowned spool has been adopted and filtered."""
        for name, note in list(self._notes.items()):
            if not self._due and note.made_at < time.time_ns() - _NOTE_LIFE_NS:
                del self._notes[name]
                if self._folder:
                    with suppress(OSError):
                        (self._folder / name).unlink()

    def _names(self) -> set[str]:
        with suppress(OSError):
            if self._folder:
                return {name for name in os.listdir(self._folder) if name.endswith(".v1")}  # noqa: PTH208
        return set()

    def _keep(self, name: str, digests: frozenset[str]) -> None:
        made_at = int(name.partition("-")[0])
        self._count += 1
        self._notes[name] = _Note(self._count, made_at, digests)
        self._latest, self._due = max(self._latest, made_at), True
        self._spool.filling.clear()  # Later calls must not share a batch, and its time, with these.

    def _covering(self, queued_at: int, seen: int = 0) -> set[str]:
        notes = (n for n in self._notes.values() if n.number > seen and n.made_at >= queued_at)
        return {digest for note in notes for digest in note.digests}

    def _filter(self, batch: Batch, digests: set[str]) -> None:
        if (body := self._spool.read(batch)) is None:
            self._due = True
            return
        batch.erasures_seen = self._count
        items = batch.lane.items(body)
        named = [i for i, item in enumerate(items) if _is_about(batch.lane, item, digests)]
        erased = {i for i in named if _digest(batch.lane.people(items[i])[0]) in digests}
        for index in set(named) - erased:  # Somebody else's identify, which claims their alias.
            items[index].ClearField("anonymous_id")
        if named:
            self._spool.regroup(batch, items, [[i for i in range(len(items)) if i not in erased]])
            self._ledger.settle(batch.lane, [batch.positions[i] for i in erased], Fate.WITHDRAWN)


def _is_about(lane: Lane, item: Any, digests: set[str]) -> bool:
    return any(_digest(person) in digests for person in lane.people(item))


def _digest(person: str) -> str:
    return hashlib.sha256(person.encode()).hexdigest()
