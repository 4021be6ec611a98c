"""Finding what Pug refused in the batches that a relay holds."""

import threading
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from pug_async.errors import PugError
from pug_async.pipeline import (
    Lane,
    Undelivered,
)


class Refusals:
    """Matches the pipeline's reports, which hold decoded items, with the batches they came from."""

    def __init__(self, lane: Lane) -> None:
        self._lane = lane
        self._lock = threading.Lock()
        self._named = defaultdict[str, list[tuple[Any, PugError]]](list)
        self._unnamed = PugError("Pug refused some of these")
        self.count = 0

    def add(self, report: Undelivered) -> None:
        """Take note of a report, from any thread."""
        items: Sequence[Any] = report.events or report.identifies
        with self._lock:
            for item in items:
                self._named[self._key(item)].append((item, report.error))
            if len(items) < report.count:
                self._unnamed = report.error
            self.count += report.count

    def claim(self, body: bytes, count: int) -> list[tuple[PugError, bytes]]:
        """Return a batch's refused items by cause. If some are unnamed, that is the whole batch."""
        causes: dict[str, tuple[PugError, list[Any]]] = {}
        with self._lock:
            for item in self._lane.items(body):
                if count and (error := self._pop(item)):
                    cause = str(error).partition(" (request ")[0]
                    causes.setdefault(cause, (error, []))[1].append(item)
                    count -= 1
        letters = [(error, self._lane.body(items)) for error, items in causes.values()]
        return [*letters, (self._unnamed, body)] if count else letters

    def _pop(self, item: Any) -> PugError | None:
        if not (reported := self._named.get(key := self._key(item))):
            return None
        decoded = self._lane.decode(item)
        for index, (candidate, error) in enumerate(reported):
            if candidate == decoded:
                del reported[index]
                if not reported:
                    del self._named[key]
                return error
        return None

    def _key(self, item: Any) -> str:
        key: str = item.external_id if self._lane.merges else item.event_id
        return key
