"""What a handler raises to say what should happen, and what callers are told."""

from typing import TYPE_CHECKING

from pug_async._support.settings import check_seconds
from pug_async.errors import PugError

if TYPE_CHECKING:
    from pug_async.tasks._views import TaskInfo


class RetryableError(PugError):
    """Raise it to be tried again: after ``delay`` seconds, or else after the usual backoff."""

    def __init__(self, message: str = "", *, delay: float | None = None) -> None:
        if delay is not None:
            check_seconds("delay", delay)
        super().__init__(message)
        self.delay = delay


class PermanentError(PugError):
    """Raise it to become a dead letter at once, whatever ``retry_on`` says."""


class Reject(PermanentError):  # noqa: N818
    """Raise it from a consumer to refuse a message. It is kept as a dead letter."""


class Requeue(PugError):  # noqa: N818
    """Raise it to put a message back for ``delay`` seconds, without using up an attempt."""

    def __init__(self, *, delay: float = 1.0) -> None:
        check_seconds("delay", delay)
        super().__init__()
        self.delay = delay


class PayloadError(PugError, ValueError):
    """A payload, body or result is too large, or cannot be encoded or decoded."""


class UnknownTaskError(PermanentError):
    """The worker's app has no task of that name."""


class WorkerLostError(PugError):
    """The worker died, or lost the broker, while it held the task."""


class TaskNotFoundError(PugError, LookupError):
    """No task has that id: it never had, its result has expired, or it was purged."""


class TaskFailedError(PugError):
    """The task is a dead letter. ``task.error`` has the class, message and traceback."""

    def __init__(self, task: "TaskInfo") -> None:
        super().__init__(task)
        self.task = task

    def __str__(self) -> str:
        task = self.task
        return (
            f"task {task.name} ({task.id}) failed with {task.error and task.error.type} on attempt"
            f" {task.attempts}. See the cause with: pug-async tasks get MODULE:APP {task.id}"
        )
