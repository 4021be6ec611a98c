"""From a URL, or the user's own connection, to a back end."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, cast

from pug_async._support.settings import redact

if TYPE_CHECKING:
    from pug_async.brokers._interface import Broker

_BY_SCHEME = {
    "sqlite": "sqlite",
    "redis": "redis",
    "rediss": "redis",
    "unix": "redis",
    "amqp": "rabbitmq",
    "amqps": "rabbitmq",
}
_BY_LIBRARY = {"sqlite3": "sqlite", "redis": "redis", "aio_pika": "rabbitmq"}


class Source:
    """Where a broker is. It is checked when made, without I/O, and can be opened on any loop.

    A back end is a package with ``locate(target)``, which checks a URL or a connection and returns
    it with a URL that names the place, and ``connect(target, store)``.

    Attributes:
        kind: ``sqlite``, ``redis`` or ``rabbitmq``.
        destination: Its URL without credentials, fit for a log.
        identity: Equal for the same queues, whatever the password. Not for a log.
    """

    def __init__(self, target: object, store: object = None) -> None:
        self.kind = _kind_of(target)
        self._back_end = import_module(f"pug_async.brokers.{self.kind}")
        self._target, url = self._back_end.locate(target)
        self.destination: str = url if self.kind == "sqlite" else redact(url)
        self.identity = f"{self.destination}?{url.rpartition('@')[2].partition('?')[2]}"
        self._store = None if store is None else Source(store)
        if self._store and (self.kind != "rabbitmq" or self._store.kind == "rabbitmq"):
            raise ValueError(
                "store= names SQLite or Redis for an app on RabbitMQ."
                " The other brokers are their own store, so leave it out"
            )
        self.keeps_status = self.kind != "rabbitmq" or self._store is not None

    def open(self) -> "Broker":
        """Return a broker for the running loop, which connects on first use."""
        store = self._store.open().store if self._store else None
        return cast("Broker", self._back_end.connect(self._target, store))


def _kind_of(target: object) -> str:
    if isinstance(target, str):
        scheme, separator, _ = target.partition("://")
        kinds = [_BY_SCHEME.get(scheme) if separator else None]
    elif isinstance(target, os.PathLike):
        kinds = ["sqlite"]
    else:
        kinds = [_BY_LIBRARY.get(cls.__module__.partition(".")[0]) for cls in type(target).__mro__]
    if kind := next(filter(None, kinds), None):
        return kind
    raise ValueError(
        "a broker must be a URL such as sqlite:///tasks.db, redis://localhost:6379/0 or"
        " amqp://localhost/, or a connection from sqlite3, redis.asyncio or aio-pika"
    )
