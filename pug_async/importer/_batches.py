"""Where a batch ends, and where an import stands. No I/O."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from pug_async.encoding import MAX_REQUEST_BYTES
from pug_async.importer._errors import BadImportError
from pug_async.importer._rows import Row
from pug_async.importer._table import CHUNK

_VERSION = 1
_BATCHES_A_SECOND = 4


@dataclass(slots=True)
class Position:
    """Everything that another machine needs to carry on."""

    file: str
    plan: str
    row: int = 0
    """How many rows are settled."""
    flight: int = 0
    """How many items the batch after them has, if it has left."""
    sent: int = 0
    rejected: int = 0
    skips: dict[str, int] = field(default_factory=dict)

    def dump(self) -> dict[str, Any]:
        """Return it as JSON data."""
        return {"version": _VERSION, **asdict(self)}

    def resumed(self, data: Mapping[str, Any] | None) -> Self:
        """Return the position that ``dump`` gave, if it is one in the same import."""
        if not data:
            return self
        if data.get("version") != _VERSION or data.keys() != self.dump().keys():
            raise BadImportError("the resume position is damaged, or needs a later pug-async.")
        if (data["file"], data["plan"]) != (self.file, self.plan):
            raise BadImportError(
                "the file or the options have changed since the resume position."
                " Restore them, or import it without a position."
            )
        return type(self)(**{key: value for key, value in data.items() if key != "version"})


def batch_size(rate: float | None) -> int:
    """Under a low rate batches are small, so that the server sees no bursts."""
    return math.ceil(min(CHUNK, rate / _BATCHES_A_SECOND)) if rate else CHUNK


def cut(rows: list[Row], size: int, flights: Mapping[bytes, int]) -> int:
    """Return how many rows the next batch spans. One that was in flight is cut as it was then."""
    count = length = 0
    for index, (_, mark, body) in enumerate(rows):
        if type(body) is bytes:
            length += len(body)
            if not count:
                size = flights.get(mark, size)
            elif count == size or length > MAX_REQUEST_BYTES or mark in flights:
                return index
            count += 1
    return len(rows)
