"""The object that handlers are registered on and tasks are submitted to."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any, Self, TypeVar, overload

from pug_async._support.settings import check_seconds, state_folder
from pug_async.brokers import PLAIN, Message, NoStoreError, Source, TaskState, new_id
from pug_async.brokers.once import once
from pug_async.tasks._admin import Admin
from pug_async.tasks._codecs import check_size, load_json, pack
from pug_async.tasks._decorators import Decorators
from pug_async.tasks._errors import PayloadError, TaskFailedError, TaskNotFoundError
from pug_async.tasks._link import Link
from pug_async.tasks._registry import (
    DEFAULT_QUEUE,
    check_foreign_name,
    check_name,
)
from pug_async.tasks._submitting import Limits, Order, check_key, check_lifetime, delay_of
from pug_async.tasks._threads import call_anything
from pug_async.tasks._views import TaskInfo, task_info

_R = TypeVar("_R")
_DAY = 86_400.0
_MIB = 1024 * 1024


class App(Decorators):
    """Handlers, and a broker to reach them through.

    It can be built with no loop running, and connects on first use from each loop. ``async with``
    closes that loop's connections. Any call that needs the broker raises ``BrokerError`` within
    about ten seconds if it cannot be reached.

    Attributes:
        admin: Queues, workers, tasks and dead letters, for tools.
        destination: The broker's URL without credentials.
        keeps_status: False on RabbitMQ without a store.
    """

    def __init__(
        self,
        broker: object = None,
        *,
        store: object = None,
        name: str | None = None,
        max_payload_bytes: int = _MIB,
        max_result_bytes: int = _MIB,
        result_ttl: float = 3600.0,
        idempotency_ttl: float = _DAY,
    ) -> None:
        """Check the options, and raise ``ValueError`` for a bad one.

        Args:
            broker: A URL or a connection of your own, which is never closed. Defaults to
                ``PUG_BROKER``, else SQLite in the state folder.
            store: For RabbitMQ, the SQLite or Redis that keeps status, results and idempotency
                keys. Defaults to ``PUG_STORE`` when the broker comes from ``PUG_BROKER``.
            name: Under which the broker keeps events for this app's ``on`` handlers. Each name gets
                every event. Defaults to the name of the first such handler's module.
            max_payload_bytes: The largest payload or published body.
            max_result_bytes: The largest result.
            result_ttl: Seconds for which a task that succeeded, and its result, can be read.
            idempotency_ttl: Seconds for which a submitted key is remembered, after any delay.
        """
        if broker is None and (broker := os.environ.get("PUG_BROKER") or None) and store is None:
            store = os.environ.get("PUG_STORE") or None
        source = Source(state_folder() / "tasks.db" if broker is None else broker, store)
        super().__init__(name, source.kind)
        self._limits = Limits(max_payload_bytes, max_result_bytes, result_ttl, idempotency_ttl)
        self._link = Link(source)
        self.admin = Admin(self._link, self._registry.codecs)
        self.destination = source.destination
        self.keeps_status = source.keeps_status

    def __repr__(self) -> str:
        return f"<App {self.destination}>"

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._link.__aexit__()

    async def close(self) -> None:
        """Close this loop's connections. Using the app again reopens them."""
        await self._link.close()

    async def submit(
        self,
        name: str,
        payload: object = None,
        *,
        queue: str | None = None,
        delay: float | timedelta | None = None,
        at: datetime | None = None,
        idempotency_key: str | None = None,
    ) -> str:
        """Return a new task's id once the broker has it. The current ``context`` goes with it.

        Raises ``PayloadError`` if the payload is not JSON or is too large. After a ``BrokerError``
        or a cancellation the task may or may not exist: submit it again with the same key.

        Args:
            name: The task's name. This process need not have its function.
            payload: JSON data.
            queue: In place of the task's own.
            delay: Seconds before it may start, up to 365 days.
            at: When it may start. A naive one is local time.
            idempotency_key: If this task was submitted with it before, that one's id is returned.
        """
        message = self._order(name, queue, delay, at).message(payload, idempotency_key)
        if message.key and not self.keeps_status:
            raise NoStoreError
        return (await self._link.outlet.publish([message]))[0] or message.id

    async def submit_many(
        self,
        name: str,
        payloads: Iterable[object],
        *,
        queue: str | None = None,
        delay: float | timedelta | None = None,
        at: datetime | None = None,
        idempotency_keys: Sequence[str | None] | None = None,
    ) -> list[str]:
        """Do as ``submit`` for each payload, in few round trips, and return the ids in order.

        A bad payload refuses them all. A ``BrokerError`` may leave the earlier ones submitted.
        """
        if idempotency_keys and not self.keeps_status:
            raise NoStoreError
        messages = await self._order(name, queue, delay, at).messages(payloads, idempotency_keys)
        ids = await self._link.outlet.publish(messages)
        return [known or message.id for known, message in zip(ids, messages, strict=True)]

    async def publish(
        self,
        queue: str,
        body: object,
        *,
        content_type: str | None = None,
        exchange: str | None = None,
        routing_key: str | None = None,
    ) -> None:
        """Return once the broker has a plain message, for ``consume`` or another program.

        By default bytes go as they are, a protobuf message as protobuf, and anything else as JSON.
        With ``exchange``, RabbitMQ routes it by ``routing_key``, or else by the queue's name.
        Raises ``PayloadError`` if the body cannot be encoded or is too large.
        """
        route = self._route(queue, exchange, routing_key)
        data, content_type = self._registry.codecs.encode(body, content_type)
        check_size(data, "body", self._limits.max_payload_bytes)
        check_foreign_name("content_type", content_type, 0)
        message = Message(new_id(), PLAIN + queue, data, b"", content_type, route=route)
        # A route may lead nowhere, and that must not fail the callers who would share its request.
        await (self._link.broker if route else self._link.outlet).publish([message])

    async def subscribe(self) -> None:
        """Have the broker keep events for this app from now on. A worker does so as it starts."""
        if not self._name:
            raise ValueError("this app wants no events: add an @app.on handler, or give it name=")
        await self._link.broker.subscribe("events", self._name)

    async def status(self, task_id: str) -> TaskInfo:
        """Return a task as it is now, with its attempts. Raises ``TaskNotFoundError``."""
        for record in await self._link.store.get([task_id]):
            return task_info(record, self._registry.codecs)
        raise _not_found()

    async def result(self, task_id: str, timeout: float | None = None) -> Any:
        """Wait until a task has ended, through any retries, and return what it returned.

        Raises ``TaskFailedError`` for a dead letter, ``TaskNotFoundError`` once the result has
        expired, and ``TimeoutError``, which leaves the task running.
        """
        store = self._link.store

        async def look() -> bytes | None:
            if not (records := await store.get([task_id])):
                raise _not_found()
            if records[0].state is TaskState.DEAD:
                raise TaskFailedError(task_info(records[0], self._registry.codecs))
            return records[0].result if records[0].state is TaskState.SUCCEEDED else None

        if timeout is not None:
            check_seconds("timeout", timeout)
        try:
            async with asyncio.timeout(timeout):
                return load_json(await store.waiters.until(task_id, look))
        except TimeoutError:
            if (result := await look()) is not None:
                return load_json(result)
            raise TimeoutError(
                f"task {task_id} has not ended after {timeout} s: check that a worker serves its"
                " queue, or wait longer"
            ) from None

    @overload
    async def idempotent_operation(
        self, key: str, fn: Callable[[], Awaitable[_R]], *, ttl: float = ...
    ) -> _R: ...
    @overload
    async def idempotent_operation(
        self, key: str, fn: Callable[[], _R], *, ttl: float = ...
    ) -> _R: ...
    async def idempotent_operation(
        self, key: str, fn: Callable[[], Any], *, ttl: float = _DAY
    ) -> Any:
        """Run ``fn()`` once for this key, across workers, and return its JSON result to them all.

        The others wait for it. If it raises, the next caller runs it. Only a crash between the
        effect and its record can repeat it. A plain function runs in a thread. A result that cannot
        be stored raises ``PayloadError`` for every caller, and the effect is not repeated. Once it
        has begun it is not cancelled with its caller, so a task's timeout cannot repeat it either.
        """
        check_lifetime("ttl", ttl)

        async def act() -> bytes:
            value = await call_anything(fn)
            try:
                return pack(value, "result", self._limits.max_result_bytes)
            except PayloadError as error:
                return b"!" + str(error).encode()

        store, name = self._link.store, f"operation:{check_key(key)}"
        stored = await once(store, name, act, ttl)
        if stored.startswith(b"!"):
            raise PayloadError(stored[1:].decode())
        return load_json(stored)

    def _order(
        self, name: str, queue: str | None, delay: float | timedelta | None, at: datetime | None
    ) -> Order:
        handler = self._registry.handlers.get(name) if isinstance(name, str) else None
        if handler is None:
            check_name("a task's name", name)
        elif ":" in handler.queue:
            raise ValueError(
                f"{name} is not a task: reach it with publish, or by tracking an event"
            )
        own = handler.queue if handler else DEFAULT_QUEUE
        queue = own if queue is None else check_name("queue", queue)
        return Order(name, queue, delay_of(delay, at), self._limits)


def _not_found() -> TaskNotFoundError:
    return TaskNotFoundError("no task has that id: check it, or raise result_ttl if it has expired")
