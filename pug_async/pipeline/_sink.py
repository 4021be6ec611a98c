"""What the sender needs from a destination."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

from pug_async.errors import PugError
from pug_async.pipeline._lanes import Lane


class Fault(Enum):
    """Whose fault a failed attempt was, which decides what happens next."""

    PASSING = auto()
    """Nobody's: wait, and send it again unchanged."""
    SETUP = auto()
    """The key's or the address's: keep everything and pause."""
    INVALID = auto()
    """Some item's: halve the batch until that item stands alone."""
    TOO_LARGE = auto()
    """The same, and cut later batches smaller."""
    OPAQUE = auto()
    """Either ``PASSING`` or ``TOO_LARGE``: Pug answers ``internal`` to both."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of one attempt. Items are named by their index in the batch."""

    settled: Sequence[int] = ()
    """The items that need no further attempt. They were delivered, unless listed below."""
    refused: Mapping[int, PugError] = field(default_factory=dict)
    unnamed: int = 0
    """How many more were dropped, with no word on which. ``error`` says why."""
    fault: Fault | None = None
    """What stopped the rest. With none, the rest may follow at once."""
    error: PugError | None = None


class Sink(Protocol):
    """A destination. Each is made, used and closed on one loop."""

    async def send(self, lane: Lane, body: bytes, count: int) -> Outcome:
        """Make one attempt, within a time limit. A failure is returned, never raised."""

    async def close(self) -> None:
        """Let go of connections."""
