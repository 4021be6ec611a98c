"""Records and keys in Redis."""

import json
import math
from collections import Counter
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from redis.exceptions import RedisError

from pug_async._support.cancellation import KeepCancellation
from pug_async.brokers._interface import Store
from pug_async.brokers._messages import Change, Message, Record, TaskState
from pug_async.brokers.redis._server import Server

_AT_ONCE = 1000
"""Lua cannot pass many more than this to one command."""


def milliseconds(seconds: float) -> int:
    """Round up, so that nothing ends early."""
    return math.ceil(seconds * 1000)


def arguments(change: Change) -> tuple[str | bytes | int, ...]:
    """Return a change as the script takes it."""
    message, state, result, ttl = change
    if state is TaskState.SUCCEEDED:
        return message.id, message.queue, state, message.meta, b"", milliseconds(ttl), result, b"0"
    delay = milliseconds(message.delay)
    return (
        message.id,
        message.queue,
        state,
        message.meta,
        message.body,
        delay,
        b"",
        message.replaces,
    )


class RedisStore(Store):
    """See ``Store``."""

    def __init__(self, server: Server) -> None:
        super().__init__()
        self._server = server

    async def write(self, changes: Sequence[Change], *, new: bool = False) -> None:
        for start in range(0, len(changes), _AT_ONCE):
            flat = [
                each for change in changes[start : start + _AT_ONCE] for each in arguments(change)
            ]
            await self._server.call("write", int(new), *flat)

    async def start(self, ids: Sequence[str], worker: str) -> set[str]:
        return set(map(bytes.decode, await self._server.call("start", worker, *ids)))

    async def get(self, ids: Sequence[str]) -> list[Record]:
        rows = zip(ids, await self._server.call("get", *ids), strict=True)
        return [_record(task_id, 0, *fields) for task_id, fields in rows if fields[0]]

    async def page(
        self, state: TaskState, queue: str | None, limit: int, before: int | None
    ) -> list[Record]:
        rows = await self._server.call("page", state, queue or "", limit, before or "+inf")
        return [_record(key.decode(), place, *fields) for key, place, fields in rows if fields[0]]

    async def oldest(self, queue: str) -> float | None:
        return float(await self._server.call("oldest", queue) or 0) / 1e6 or None

    async def tallies(self) -> dict[str, Counter[str]]:
        return {
            queue.decode(): Counter(
                {name.decode(): int(n) for name, n in zip(flat[::2], flat[1::2], strict=True)}
            )
            for queue, flat in await self._server.call("tallies")
        }

    async def delete(self, ids: Sequence[str], state: TaskState) -> list[str]:
        return list(map(bytes.decode, await self._server.call("delete", state, *ids)))

    async def claim(self, key: str, owner: str, lease: float) -> bytes | bool:
        found: bytes = await self._server.call("claim", key, owner, milliseconds(lease))
        return found[1:] if found.startswith(b"=") else not found

    async def release(self, key: str, owner: str, value: bytes | None, ttl: float) -> None:
        values = () if value is None else (value,)
        await self._server.call("release", key, owner, milliseconds(ttl), *values)

    async def news(self) -> AsyncGenerator[Sequence[str], None]:
        try:
            async with self._server.client.pubsub() as channel:
                with KeepCancellation():
                    await channel.subscribe(f"{self._server.prefix}news")
                while True:
                    with KeepCancellation():
                        told = await channel.get_message(timeout=5.0)
                    yield json.loads(told["data"]) if told and told["type"] == "message" else ()
        except (RedisError, OSError) as error:
            raise self._server.failure(error) from error

    async def close(self) -> None:
        await super().close()
        await self._server.close()


def _record(task_id: str, place: int, *fields: Any) -> Record:
    index, stamp, worker, started, delay, meta, body, result = (*fields, b"", b"")[:8]
    state, _, queue = index.decode().partition(":")
    message = Message(task_id, queue, body or b"", meta, delay=int(delay or 0) / 1000)
    who, started_at = (worker or b"").decode(), int(started or 0) / 1e6
    return Record(message, TaskState(state), int(stamp), place, who, started_at, result or b"")
