"""An app's handlers and hooks, and the names of their queues."""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypedDict

from google.protobuf.message import Message as Protobuf

from pug_async._support.backoff import Backoff
from pug_async.brokers import Route
from pug_async.tasks._codecs import Codecs
from pug_async.tasks._context import TaskContext
from pug_async.tasks._policy import Policy

DEFAULT_QUEUE = "default"
ON = "on:"
"""Begins the name of the queue that holds an app's events, one task for each handler."""
ALONE = "alone:"
"""Begins the name of the queue where another queue's suspects wait to run by themselves."""

Middleware = Callable[[TaskContext, Callable[[], Awaitable[Any]]], Awaitable[Any]]
ErrorReporter = Callable[[BaseException, TaskContext], object]

_is_name = re.compile(r"\w[\w.-]{0,99}", re.ASCII).fullmatch


class Options(TypedDict, total=False):
    """What every kind of handler takes."""

    name: str
    max_attempts: int
    timeout: float | None
    backoff: float
    max_backoff: float
    retry_on: type[BaseException] | tuple[type[BaseException], ...]


def check_name(what: str, name: object) -> str:
    """Return the name of a task, queue or app, or raise ``ValueError``."""
    if not isinstance(name, str) or not _is_name(name):
        raise ValueError(f"{what} must be 1 to 100 ASCII letters, digits, '_', '.' and '-'")
    return name


def check_foreign_name(what: str, name: object, shortest: int = 1) -> str:
    """Return a name that other programs chose, or raise ``ValueError``."""
    if not (isinstance(name, str) and name.isprintable() and shortest <= len(name.encode()) <= 150):
        raise ValueError(f"{what} must be printable text of {shortest} to 150 bytes")
    return name


@dataclass(slots=True, eq=False)
class Handler:
    """A user's function, and how to run it."""

    name: str
    function: Callable[..., Any]
    queue: str
    policy: Policy
    is_async: bool
    patterns: tuple[str, ...] = ()
    message: type[Protobuf] | None = None
    route: Route | None = None


@dataclass(eq=False)
class Registry:
    """Filled by an app's decorators, and read by its workers."""

    handlers: dict[str, Handler] = field(default_factory=dict)
    consumers: dict[str, Handler] = field(default_factory=dict)
    """Those of plain messages, by queue."""
    middleware: list[Middleware] = field(default_factory=list)
    reporters: list[ErrorReporter] = field(default_factory=list)
    codecs: Codecs = field(default_factory=Codecs)

    def add(self, function: Callable[..., Any], queue: str, options: Options) -> Handler:
        """Register a function, or raise ``ValueError``."""
        if unknown := options.keys() - Options.__annotations__.keys():
            known = ", ".join(Options.__annotations__)
            raise ValueError(f"{min(unknown)} is not an option: choose from {known}")
        name = check_name("name=", options.get("name", getattr(function, "__name__", None)))
        if name in self.handlers:
            raise ValueError(f"two handlers are named {name!r}: give one of them name=")
        try:
            inspect.signature(function).bind(None, None)
        except TypeError:
            raise ValueError(f"{name} must take two arguments: a payload and a context") from None
        retry_on = options.get("retry_on", ())
        policy = Policy(
            options.get("max_attempts", 3),
            options.get("timeout"),
            Backoff(options.get("backoff", 1.0), options.get("max_backoff", 600.0)),
            tuple(retry_on) if isinstance(retry_on, tuple | list) else (retry_on,),
        )
        is_async = inspect.iscoroutinefunction(function)
        self.handlers[name] = handler = Handler(name, function, queue, policy, is_async)
        return handler

    def find(self, queue: str, name: str) -> Handler | None:
        """Return the handler for a message."""
        return self.consumers.get(queue) or self.handlers.get(name)
