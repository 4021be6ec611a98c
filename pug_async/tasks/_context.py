"""What a handler is told about its own run."""

from dataclasses import dataclass, field


@dataclass(slots=True)
class TaskContext:
    """A handler's second argument. A test can make one with no arguments.

    Attributes:
        task_id: The same on every attempt.
        name: The handler's name.
        queue: Where it came from.
        attempt: Counted from one, and from one again after a replay.
        worker_id: Who runs it.
        idempotency_key: The key that it was submitted with, or for an event the event's id.
        deadline: When its ``timeout`` ends, as ``time.time()`` counts. A plain function cannot be
            interrupted, so it should stop by itself.
    """

    task_id: str = ""
    name: str = ""
    queue: str = ""
    attempt: int = 1
    worker_id: str = ""
    idempotency_key: str | None = field(default=None, repr=False)
    deadline: float | None = None
