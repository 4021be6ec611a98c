"""The object that handlers are registered on and tasks are submitted to."""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, Generic, Protocol, Self, TypeVar, Unpack, cast, overload

from google.protobuf.message import Message as Protobuf

from pug_async._support.settings import check_seconds, state_folder
from pug_async.brokers import PLAIN, RELAY, Message, NoStoreError, Route, Source, TaskState, new_id
from pug_async.brokers.once import once
from pug_async.encoding import Event
from pug_async.tasks._admin import Admin
from pug_async.tasks._codecs import check_size, load_json, pack
from pug_async.tasks._context import TaskContext
from pug_async.tasks._errors import PayloadError, TaskFailedError, TaskNotFoundError
from pug_async.tasks._link import Link
from pug_async.tasks._registry import (
    DEFAULT_QUEUE,
    ON,
    ErrorReporter,
    Middleware,
    Options,
    Registry,
    check_foreign_name,
    check_name,
)
from pug_async.tasks._submitting import Limits, Order, When, check_key, check_lifetime, delay_of
from pug_async.tasks._threads import call_anything
from pug_async.tasks._views import TaskInfo, task_info

_P = TypeVar("_P")
_R = TypeVar("_R")
_Consumer = TypeVar("_Consumer", bound=Callable[[Any, TaskContext], object])
_Listener = TypeVar("_Listener", bound=Callable[[Event, TaskContext], object])
_Middleware = TypeVar("_Middleware", bound=Middleware)
_Reporter = TypeVar("_Reporter", bound=ErrorReporter)
_DAY = 86_400.0
_MIB = 1024 * 1024


class Task(Generic[_P, _R]):
    """What ``@app.task`` returns. Calling it runs the function here and now."""

    def __init__(self, app: "App", name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.__doc__ = function.__doc__
        self._app = app
        self._function = function

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def __call__(self, payload: _P, ctx: TaskContext) -> Any:
        """Call the function itself, as a test would."""
        return self._function(payload, ctx)

    async def submit(
        self, payload: _P, *, idempotency_key: str | None = None, **when: Unpack[When]
    ) -> str:
        """See ``App.submit``."""
        return await self._app.submit(self.name, payload, idempotency_key=idempotency_key, **when)

    async def submit_many(
        self,
        payloads: Iterable[_P],
        *,
        idempotency_keys: Sequence[str | None] | None = None,
        **when: Unpack[When],
    ) -> list[str]:
        """See ``App.submit_many``."""
        keys = idempotency_keys
        return await self._app.submit_many(self.name, payloads, idempotency_keys=keys, **when)

    async def result(self, task_id: str, timeout: float | None = None) -> _R:
        """See ``App.result``."""
        return cast("_R", await self._app.result(task_id, timeout))


class _TaskDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[[_P, TaskContext], Coroutine[Any, Any, _R]], /
    ) -> Task[_P, _R]: ...
    @overload
    def __call__(self, function: Callable[[_P, TaskContext], _R], /) -> Task[_P, _R]: ...


class App:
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
        self._name = None if name is None else _check_app_name(name)
        self._limits = Limits(max_payload_bytes, max_result_bytes, result_ttl, idempotency_ttl)
        self._registry = Registry()
        self._link = Link(source)
        self.admin = Admin(self._link, self._registry.codecs)
        self.destination = source.destination
        self.keeps_status = source.keeps_status

    def __repr__(self) -> str:
        return f"<App {self.destination}>"

    async def __aenter__(self) -> Self:
        await self._link.__aenter__()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._link.__aexit__()

    async def close(self) -> None:
        """Close this loop's connections. Using the app again reopens them."""
        await self._link.close()

    @property
    def task_names(self) -> list[str]:
        """The names that ``@app.task`` has registered."""
        return sorted(name for name, h in self._registry.handlers.items() if ":" not in h.queue)

    @overload
    def task(
        self, function: Callable[[_P, TaskContext], Coroutine[Any, Any, _R]], /
    ) -> Task[_P, _R]: ...
    @overload
    def task(self, function: Callable[[_P, TaskContext], _R], /) -> Task[_P, _R]: ...
    @overload
    def task(self, /, *, queue: str = ..., **options: Unpack[Options]) -> _TaskDecorator: ...
    def task(
        self, function: Any = None, /, *, queue: str = DEFAULT_QUEUE, **options: Unpack[Options]
    ) -> Any:
        """Register ``function(payload, ctx)``. A plain one runs in a thread.

        Args:
            function: Given when the decorator is used without parentheses.
            queue: Where it is submitted, unless the caller says otherwise.
            **options: ``name`` (the function's), ``max_attempts`` (3), ``timeout`` (none),
                ``backoff`` (1 s before the first retry, then doubling, with jitter),
                ``max_backoff`` (600 s), and ``retry_on`` (more classes of error to retry).
        """
        check_name("queue", queue)

        def register(function: Callable[..., Any]) -> Task[Any, Any]:
            return Task(self, self._registry.add(function, queue, options).name, function)

        return register if function is None else register(function)

    def on(self, *kinds: str, **options: Unpack[Options]) -> Callable[[_Listener], _Listener]:
        """Register ``function(event, ctx)`` for the events that clients send to this broker.

        A kind may be a pattern, such as ``"checkout.*"``. The options are those of ``task``. Events
        are kept for the app from the first time that a worker starts, or ``subscribe`` is called.
        """
        if not kinds or not all(kind and isinstance(kind, str) for kind in kinds):
            raise ValueError('name the kinds of event, as in @app.on("purchase") or @app.on("*")')

        def register(function: _Listener) -> _Listener:
            self._name = self._name or _check_app_name(_module_name(function))
            self._registry.add(function, ON + self._name, options).patterns = kinds
            return function

        return register

    def consume(
        self,
        queue: str,
        *,
        message: type[Protobuf] | None = None,
        exchange: str | None = None,
        routing_key: str | None = None,
        **options: Unpack[Options],
    ) -> Callable[[_Consumer], _Consumer]:
        """Register ``function(body, ctx)`` for what other programs publish to a queue.

        Returning acknowledges the message. ``Reject`` and ``Requeue`` can be raised too.

        Args:
            queue: The RabbitMQ queue or Redis stream.
            message: The class of bodies that are protobuf, or have no content type.
            exchange: On RabbitMQ, an exchange to bind the queue to.
            routing_key: For that binding. Defaults to the queue's name.
            **options: As for ``task``.
        """
        route = self._route(queue, exchange, routing_key)

        def register(function: _Consumer) -> _Consumer:
            if PLAIN + queue in self._registry.consumers:
                raise ValueError(f"two handlers consume {queue!r}: merge them into one")
            handler = self._registry.add(function, PLAIN + queue, options)
            handler.message, handler.route = message, route
            self._registry.consumers[handler.queue] = handler
            return function

        return register

    def middleware(self, function: _Middleware) -> _Middleware:
        """Run ``await function(ctx, call_next)`` around every attempt. The first is outermost."""
        if not callable(function):
            raise ValueError("middleware must be an async function of (ctx, call_next)")
        self._registry.middleware.append(function)
        return function

    def on_error(self, function: _Reporter) -> _Reporter:
        """Call ``function(error, ctx)`` after each failed attempt. A plain one runs in a thread."""
        if not callable(function):
            raise ValueError("on_error must be a function of (error, ctx)")
        self._registry.reporters.append(function)
        return function

    def register_codec(
        self, content_type: str, *, encode: Callable[[Any], bytes], decode: Callable[[bytes], Any]
    ) -> None:
        """Teach ``publish`` and ``consume`` a content type, or replace one."""
        self._registry.codecs.register(content_type, encode, decode)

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

    def _route(self, queue: str, exchange: str | None, routing_key: str | None) -> Route | None:
        check_foreign_name("queue", queue)
        if exchange is None and routing_key is None:
            return None
        if exchange is None or self._link.source.kind != "rabbitmq":
            raise ValueError("exchange is for RabbitMQ, and routing_key needs it: leave them out")
        key = queue if routing_key is None else check_foreign_name("routing_key", routing_key, 0)
        return Route(check_foreign_name("exchange", exchange), key)


def _not_found() -> TaskNotFoundError:
    return TaskNotFoundError("no task has that id: check it, or raise result_ttl if it has expired")


def _check_app_name(name: object) -> str:
    if name == RELAY:
        raise ValueError(f"the name {RELAY!r} is the relay's: give the app another with name=")
    return check_name("an app's name=", name)


def _module_name(function: Callable[..., Any]) -> str:
    """Return the same name whether the module was imported or run."""
    if function.__module__ != "__main__":
        return function.__module__
    main = sys.modules["__main__"]
    return main.__spec__.name if main.__spec__ else Path(getattr(main, "__file__", "main")).stem
