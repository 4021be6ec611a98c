"""From a caller's arguments to checked messages."""

import asyncio
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypedDict

from pug_async._support.settings import check_count, check_seconds
from pug_async.brokers import Message, new_id
from pug_async.encoding.carry import dump_context
from pug_async.tasks._codecs import JSON, check_size, pack
from pug_async.tasks._envelope import Envelope
from pug_async.tasks._policy import LONGEST_DELAY

_LARGEST_BODY = 15 * 1024 * 1024
"""RabbitMQ 4 refuses a message over 16 MiB."""
_LARGEST_META = 48 * 1024
_LONGEST_KEY = 500


class When(TypedDict, total=False):
    """Where and when a task runs."""

    queue: str | None
    delay: float | timedelta | None
    at: datetime | None


@dataclass(frozen=True, slots=True)
class Limits:
    """An app's sizes and lifetimes."""

    max_payload_bytes: int
    max_result_bytes: int
    result_ttl: float
    idempotency_ttl: float

    def __post_init__(self) -> None:
        check_count("max_payload_bytes", self.max_payload_bytes, 16, _LARGEST_BODY)
        check_count("max_result_bytes", self.max_result_bytes, 16, _LARGEST_BODY)
        check_lifetime("result_ttl", self.result_ttl)
        check_lifetime("idempotency_ttl", self.idempotency_ttl)


def check_lifetime(name: str, seconds: float) -> None:
    """Raise ``ValueError`` unless a store can keep something for this long."""
    check_seconds(name, seconds, zero=False)
    if seconds > 10 * LONGEST_DELAY:
        raise ValueError(f"{name} must be at most ten years, in seconds")


def check_key(key: object) -> str:
    """Return an idempotency key, or raise ``ValueError``."""
    if not (isinstance(key, str) and 0 < len(key) <= _LONGEST_KEY and key.isprintable()):
        raise ValueError(f"an idempotency key must be 1 to {_LONGEST_KEY} printable characters")
    return key


def delay_of(delay: float | timedelta | None, at: datetime | None) -> float:
    """Return the seconds that a task waits, or raise ``ValueError``."""
    if at is not None:
        if delay is not None or not isinstance(at, datetime):
            raise ValueError("give either delay, in seconds, or at, a datetime")
        delay = max(0.0, at.timestamp() - time.time())
    if delay is None:
        return 0.0
    seconds = delay.total_seconds() if isinstance(delay, timedelta) else delay
    check_seconds("delay", seconds)
    if seconds > LONGEST_DELAY:
        raise ValueError("a task can wait for at most 365 days: choose an earlier time")
    return seconds


class Order:
    """One call to ``submit`` or ``submit_many``."""

    __slots__ = ("_delay", "_envelope", "_limits", "_meta", "_queue")

    def __init__(self, name: str, queue: str, delay: float, limits: Limits) -> None:
        self._queue = queue
        self._delay = delay
        self._limits = limits
        self._envelope = Envelope(name, time.time(), JSON, None, dump_context())
        self._meta = check_size(self._envelope.encode(), "context", _LARGEST_META)

    def message(self, payload: object, key: str | None) -> Message:
        """Return one task's message, or raise ``ValueError``."""
        body = pack(payload, "payload", self._limits.max_payload_bytes)
        message = Message(new_id(), self._queue, body, self._meta, "", self._delay)
        if key is not None:
            self._envelope.key = check_key(key)
            message.meta = self._envelope.encode()
            message.key = f"task:{self._envelope.task}:{key}"
            message.key_ttl = self._limits.idempotency_ttl + self._delay
        return message

    async def messages(
        self, payloads: Iterable[Any], keys: Sequence[str | None] | None
    ) -> list[Message]:
        """Return every message, letting other tasks run meanwhile."""
        if isinstance(payloads, str | bytes | Mapping):
            raise ValueError("payloads must be a list of them: for one task, use submit")
        payloads = list(payloads)
        if keys is not None and (isinstance(keys, str) or len(keys) != len(payloads)):
            raise ValueError("idempotency_keys must be a list with one key for each payload")
        messages = []
        for index, payload in enumerate(payloads):
            messages.append(self.message(payload, keys[index] if keys else None))
            if index % 1000 == 999:
                await asyncio.sleep(0)
        return messages
