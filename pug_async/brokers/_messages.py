"""What goes into a broker and comes out of it."""

import os
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

PLAIN = "plain:"
"""Begins the name of a queue that other programs use. They know it by the rest of the name."""
RELAY = "relay"
TOPICS = ("events", "identifies")
"""Subscriber ``name`` has the queue ``topic:name``. A new broker has the relay on both."""
BATCH_TYPE = "application/vnd.pug.batch.v1+protobuf"


def new_id() -> str:
    """Return an id that nothing else has."""
    return os.urandom(16).hex()


class TaskState(StrEnum):
    """Where a task is. Each compares equal to its name in lower case."""

    QUEUED = "queued"
    SCHEDULED = "scheduled"
    """It was given a delay, or waits for a retry, and has not started since."""
    RUNNING = "running"
    SUCCEEDED = "succeeded"
    DEAD = "dead"


class Route(NamedTuple):
    """A RabbitMQ exchange and routing key of the user's own."""

    exchange: str
    routing_key: str


@dataclass(slots=True, repr=False)
class Message:
    """A body for a queue. One that has ``meta`` is tracked: the store keeps a record of it."""

    id: str
    queue: str
    body: bytes
    meta: bytes = b""
    content_type: str = ""
    """Of an untracked message only."""
    delay: float = 0.0
    """Seconds before it may be taken. For a tracked message only."""
    key: str = ""
    """While this is remembered, for ``key_ttl`` seconds, no other message with it is published."""
    key_ttl: float = 0.0
    replaces: int = 0
    """The ``stamp`` of the dead letter that it replays."""
    route: Route | None = None

    @property
    def state(self) -> TaskState:
        """The state in which it waits."""
        return TaskState.SCHEDULED if self.delay else TaskState.QUEUED


@dataclass(slots=True, eq=False, repr=False)
class Delivery:
    """A message that one consumer holds until it settles it, closes or dies."""

    message: Message
    receipt: Any
    redelivered: bool
    """An earlier holder never settled it."""


class Change(NamedTuple):
    """What a message becomes. In a state that waits, it goes to its queue again."""

    message: Message
    state: TaskState
    result: bytes = b""
    ttl: float = 0.0
    """Seconds for which a success is remembered."""

    @property
    def counter(self) -> str:
        """The total that it adds to, when it settles a delivery."""
        ended = self.state in (TaskState.SUCCEEDED, TaskState.DEAD)
        return f"{self.state}_total" if ended else "retried_total"


@dataclass(frozen=True, slots=True, repr=False)
class Record:
    """What the store knows of a tracked message."""

    message: Message
    state: TaskState
    stamp: int
    """When it last changed, in Unix microseconds."""
    place: int
    """In a page, its place in the order. No two are equal, so it serves as a cursor."""
    worker: str = ""
    started_at: float = 0.0
    result: bytes = b""


class Depth(NamedTuple):
    """How full a queue is. ``None`` is what this broker cannot tell."""

    waiting: int
    scheduled: int | None
    held: int | None
    oldest_at: float | None
    """When the first of those waiting became ready, in Unix seconds."""
