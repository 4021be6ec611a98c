"""The half of an app that registers handlers and hooks."""

import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, Unpack, cast, overload

from google.protobuf.message import Message as Protobuf

from pug_async.brokers import PLAIN, RELAY, Route
from pug_async.encoding import Event
from pug_async.tasks._context import TaskContext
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
from pug_async.tasks._task import Task

if TYPE_CHECKING:
    from pug_async.tasks._app import App

_P = TypeVar("_P")
_R = TypeVar("_R")
_Consumer = TypeVar("_Consumer", bound=Callable[[Any, TaskContext], object])
_Listener = TypeVar("_Listener", bound=Callable[[Event, TaskContext], object])
_Middleware = TypeVar("_Middleware", bound=Middleware)
_Reporter = TypeVar("_Reporter", bound=ErrorReporter)


class _TaskDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[[_P, TaskContext], Coroutine[Any, Any, _R]], /
    ) -> Task[_P, _R]: ...
    @overload
    def __call__(self, function: Callable[[_P, TaskContext], _R], /) -> Task[_P, _R]: ...


class Decorators:
    """The base of ``App``. Each raises ``ValueError`` for a bad option, and does no I/O."""

    def __init__(self, name: str | None, broker_kind: str) -> None:
        self._name = None if name is None else _check_app_name(name)
        self._broker_kind = broker_kind
        self._registry = Registry()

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
            return Task(
                cast("App", self), self._registry.add(function, queue, options).name, function
            )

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

    def _route(self, queue: str, exchange: str | None, routing_key: str | None) -> Route | None:
        check_foreign_name("queue", queue)
        if exchange is None and routing_key is None:
            return None
        if exchange is None or self._broker_kind != "rabbitmq":
            raise ValueError("exchange is for RabbitMQ, and routing_key needs it: leave them out")
        key = queue if routing_key is None else check_foreign_name("routing_key", routing_key, 0)
        return Route(check_foreign_name("exchange", exchange), key)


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
