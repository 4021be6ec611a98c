"""What travels with a task besides its payload, so that retrying needs no store."""

import time
import traceback
from dataclasses import asdict, dataclass, replace
from typing import Any

from pug_async.brokers import Message
from pug_async.errors import PugError
from pug_async.tasks._codecs import JSON, dump_json, load_json

_VERSION = 1
_ATTEMPTS_KEPT = 20
_TRACEBACKS_KEPT = 3
_MESSAGE_BYTES, _TRACEBACK_BYTES = 1000, 8000
_HISTORY_BYTES = 64 * 1024
"""It travels in a header, and RabbitMQ's headers must fit one frame of 128 KiB."""


class LaterFormatError(PugError):
    """A later release wrote the message."""


@dataclass(frozen=True, slots=True)
class Failure:
    """An error's class, message and traceback. Long ones are cut in the middle."""

    type: str
    message: str
    traceback: str


@dataclass(frozen=True, slots=True)
class Attempt:
    """One run of a task. Times are Unix seconds. A lost worker's id and start are not known."""

    number: int
    worker_id: str | None
    started_at: float
    ended_at: float | None
    error: Failure | None


def describe(error: BaseException) -> Failure:
    """Return what is kept of an error."""
    try:
        message = str(error)
    except Exception:
        message = "(its message cannot be shown)"
    trace = "".join(traceback.format_exception(error)) if error.__traceback__ else ""
    name = type(error).__qualname__
    return Failure(name, _cut(message, _MESSAGE_BYTES), _cut(trace, _TRACEBACK_BYTES))


def _cut(text: str, size: int) -> str:
    data = text.encode(errors="backslashreplace")
    if len(data) > size:
        data = data[: size // 2] + b" [...] " + data[-size // 2 :]
    return data.decode(errors="ignore")


@dataclass(slots=True, repr=False)
class Envelope:
    """A message's ``meta``, decoded."""

    task: str
    submitted_at: float
    content_type: str = JSON
    key: str | None = None
    context: Any = None
    failures: int = 0
    """Attempts that raised."""
    crashes: int = 0
    """Attempts whose worker was lost, which may have been another task's doing."""
    history: tuple[Attempt, ...] = ()

    @classmethod
    def of(cls, message: Message) -> "Envelope":
        """Read a message's envelope. A plain or damaged one is named after its queue."""
        if message.meta:
            try:
                return cls._decode(load_json(message.meta))
            except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
                pass
        return cls(message.queue, time.time(), message.content_type)

    @classmethod
    def _decode(cls, data: dict[str, Any]) -> "Envelope":
        if data["v"] > _VERSION:
            raise LaterFormatError("a later release wrote it: upgrade pug-async here")
        envelope = cls(str(data["task"]), float(data["at"]))
        if len(data) > 3:
            envelope.content_type = str(data.get("type", JSON))
            envelope.key, envelope.context = data.get("key"), data.get("context")
            envelope.failures, envelope.crashes = map(int, data.get("tried", (0, 0)))
            envelope.history = tuple(
                Attempt(**each | {"error": Failure(**each["error"])})
                for each in data.get("history", ())
            )
        return envelope

    @property
    def attempt(self) -> int:
        """The number of the next attempt."""
        return self.failures + self.crashes + 1

    def encode(self) -> bytes:
        """Return the ``meta``."""
        data = {"v": _VERSION, "task": self.task, "at": self.submitted_at}
        if self.content_type != JSON:
            data["type"] = self.content_type
        if self.key is not None:
            data["key"] = self.key
        if self.context:
            data["context"] = self.context
        if self.history:
            data["tried"] = self.failures, self.crashes
            data["history"] = history = list(map(asdict, self.history))
            while history[1:] and len(dump_json(history)) > _HISTORY_BYTES:
                del history[0]
        return dump_json(data)

    def failed(
        self, error: BaseException, worker_id: str | None, started_at: float | None = None
    ) -> "Envelope":
        """Return it with one more attempt behind it. With no worker, that was a crash."""
        now = time.time()
        attempt = Attempt(self.attempt, worker_id, started_at or now, now, describe(error))
        history = [*self.history, attempt][-_ATTEMPTS_KEPT:]
        for index, old in enumerate(history[:-_TRACEBACKS_KEPT]):
            history[index] = replace(old, error=old.error and replace(old.error, traceback=""))
        if worker_id is None:
            return replace(self, crashes=self.crashes + 1, history=tuple(history))
        return replace(self, failures=self.failures + 1, history=tuple(history))

    def around(self, message: Message, queue: str, delay: float = 0.0) -> Message:
        """Return the message in this envelope, bound for a queue."""
        return Message(message.id, queue, message.body, self.encode(), delay=delay)
