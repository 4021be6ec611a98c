"""What both clients share: their options, and the calls that never wait."""

import inspect
import os
import weakref
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple
from uuid import UUID

import aiohttp

from pug_async._support import settings
from pug_async._support.snapshot import Unsendable, snapshot
from pug_async.connect import Transport
from pug_async.encoding import (
    AnyEvent,
    BeforeSend,
    EventEncoder,
    Id,
    IdentifyEncoder,
    capture_event,
    capture_identify,
)
from pug_async.pipeline import (
    EVENTS,
    IDENTIFIES,
    FlushResult,
    Lane,
    OnError,
    Pipeline,
    PugSink,
    Settings,
    Sink,
    Stats,
)
from pug_async.pipeline.spool import project_folder

if TYPE_CHECKING:
    from pug_async.brokers import Source


class Route(NamedTuple):
    """What our own packages need in order to send as a client does, without its spool."""

    destination: str
    make_sink: Callable[[], Sink]
    make_encoders: Callable[[], Mapping[Lane, Any]]
    imports: Path
    """The folder for records of what was imported into this project."""


class BaseClient:
    """Builds the pipeline from the options. Nothing starts, on disk or off, until first use."""

    _borrows_loops: ClassVar[bool] = True

    def __init__(
        self,
        api_key: str | None = None,
        *,
        endpoint: str | None = None,
        properties: Mapping[str, Any] | None = None,
        timeout: float = 10.0,
        close_timeout: float = 5.0,
        max_batch_size: int = 1000,
        max_wait: float = 1.0,
        max_queue_size: int = 10_000,
        max_in_flight: int = 1,
        spool: bool | str | os.PathLike[str] = True,
        max_spool_bytes: int = 256 * 1024 * 1024,
        before_send: BeforeSend | None = None,
        on_error: OnError | None = None,
        enabled: bool = True,
        session: aiohttp.ClientSession | None = None,
        broker: str | None = None,
    ) -> None:
        """Check the options, and raise ``ValueError`` for a bad one.

        Args:
            api_key: The project's private key. Defaults to ``PUG_API_KEY``.
            endpoint: Pug's address. Defaults to ``PUG_ENDPOINT``, else the hosted service.
            properties: Added to every event.
            timeout: Seconds allowed for one request.
            close_timeout: Seconds that ``close``, and the end of the process, spend delivering.
            max_batch_size: The most items in a request, up to 1000.
            max_wait: Seconds that an item waits for its request to fill.
            max_queue_size: Calls that may wait in memory to be packed.
            max_in_flight: Requests of events at once. Only 1 keeps their order.
            spool: A folder, ``True`` for ``PUG_SPOOL_DIR`` or else the user's state folder, or
                ``False`` to keep undelivered items in memory only.
            max_spool_bytes: Past this the oldest items are dropped and reported.
            before_send: A plain function, run off the loop, that returns the ``Event`` that it is
                given, edited or not, or ``None`` to drop it.
            on_error: Told of whatever does not arrive, in place of the log. A plain function runs
                in a thread, and an async one on the loop.
            enabled: ``False`` ignores every call, and needs no key.
            session: An aiohttp session to send with, on its own loop. It is never closed.
            broker: The URL of a SQLite, Redis or RabbitMQ broker. Batches go there, and a relay
                sends them to Pug. Only reads then need a key.
        """
        settings.check_seconds("timeout", timeout, zero=False)
        settings.check_seconds("close_timeout", close_timeout)
        settings.check_seconds("max_wait", max_wait)
        settings.check_count("max_batch_size", max_batch_size, high=1000)
        settings.check_count("max_queue_size", max_queue_size)
        settings.check_count("max_in_flight", max_in_flight, high=64)
        settings.check_count("max_spool_bytes", max_spool_bytes, low=1024)
        _check_hooks(before_send, on_error)
        if isinstance(defaults := snapshot(properties), Unsendable):
            raise ValueError(f"properties {defaults}")
        if session is not None and not isinstance(session, aiohttp.ClientSession):
            raise ValueError("session must be an aiohttp.ClientSession")

        self._enabled = enabled
        self._timeout = timeout
        self._capacity = max_queue_size
        self._endpoint = settings.resolve_endpoint(endpoint) if enabled else ""
        keyless = broker is not None and api_key is None and not os.environ.get("PUG_API_KEY")
        key = settings.resolve_api_key(api_key) if enabled and not keyless else ""
        root = _spool_root(spool) if enabled else None
        self._connect = _no_key if keyless else Transport(self._endpoint, key, session).twin
        self._broker = _locate(broker) if enabled and broker is not None else None
        self._destination = self._broker.destination if self._broker else self._endpoint
        owner = (self._broker.identity, "") if self._broker else (self._endpoint, key)
        self._owner, self._root = owner, root
        self._make_encoders: Callable[[], dict[Lane, Any]] = lambda: {
            EVENTS: EventEncoder(defaults, before_send),
            IDENTIFIES: IdentifyEncoder(),
        }
        self._pipeline = Pipeline(
            Settings(
                folder=root and project_folder(root, *owner),
                destination=self._destination,
                max_spool_bytes=max_spool_bytes,
                max_batch_size=max_batch_size,
                max_wait=max_wait,
                max_queue_size=max_queue_size,
                max_in_flight=max_in_flight,
                close_timeout=close_timeout,
            ),
            self._sink_factory(),
            self._make_encoders,
            on_error,
            # aiohttp has no public way to ask for a session's loop.
            pinned_loop=session._loop if session else None,
            borrow_loops=self._borrows_loops,
        )
        self._put_event = self._pipeline.intakes[EVENTS].put
        self._put_identify = self._pipeline.intakes[IDENTIFIES].put
        weakref.finalize(self, self._pipeline.disown)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._destination or 'disabled'}>"

    @property
    def stats(self) -> Stats:
        """How many calls were queued, and what has become of them."""
        return self._pipeline.stats

    def track_nowait(
        self,
        distinct_id: Id | None,
        kind: str | AnyEvent,
        properties: Mapping[str, Any] | None = None,
        *,
        timestamp: datetime | None = None,
        session_id: str | UUID | None = None,
        location: Mapping[str, Any] | None = None,
        event_id: str | UUID | None = None,
    ) -> None:
        """Queue an event from any thread, with or without a loop. See ``Client.track``.

        If the memory queue is full, this call packs it into the spool before it returns.
        """
        if self._enabled:
            call = capture_event(
                distinct_id, kind, properties, timestamp, session_id, location, event_id
            )
            if self._put_event(call) > self._capacity:
                self._pipeline.pack_now()

    def identify_nowait(
        self,
        external_id: Id | None,
        traits: Mapping[str, Any] | None = None,
        *,
        anonymous_id: str | None = None,
        device_id: Id | None = None,
    ) -> None:
        """Queue an identify from any thread, with or without a loop. See ``Client.identify``."""
        if self._enabled:
            call = capture_identify(external_id, traits, anonymous_id, device_id)
            if self._put_identify(call) > self._capacity:
                self._pipeline.pack_now()

    def _route(self) -> Route | None:
        """All that the importer and the Temporal plugin ask of a client. None if it is disabled."""
        if not self._enabled:
            return None
        imports = project_folder((self._root or settings.state_folder()) / "imports", *self._owner)
        return Route(self._destination, self._sink_factory(), self._make_encoders, imports)

    def _sink_factory(self) -> Callable[[], Sink]:
        """What it returns must not refer to the client, or a forgotten one would live for ever."""
        if self._broker:
            from pug_async.pipeline._broker_sink import BrokerSink

            return partial(BrokerSink, self._broker, self._timeout)
        return partial(_pug_sink, self._connect, self._timeout)

    def _start(self) -> None:
        if self._enabled:
            self._pipeline.start()

    async def _flush(self, timeout: float | None) -> FlushResult:
        return await self._pipeline.flush(timeout) if self._enabled else FlushResult()

    async def _persist(self) -> bool:
        if self._broker:
            return await self._pipeline.confirm(self._timeout)
        return not self._enabled or await self._pipeline.persist()

    async def _close(self, timeout: float | None) -> FlushResult:
        return await self._pipeline.close(timeout) if self._enabled else FlushResult()


def _pug_sink(connect: Callable[[], Transport], timeout: float) -> Sink:
    return PugSink(connect(), timeout)


def _no_key() -> Transport:
    raise ValueError("reads go to Pug and not to the broker: pass api_key or set PUG_API_KEY")


def _locate(broker: object) -> "Source":
    from pug_async.brokers import Source

    if not isinstance(broker, str):
        raise ValueError("broker must be a URL, such as redis://localhost:6379/0")
    return Source(broker)


def _check_hooks(before_send: object, on_error: object) -> None:
    if before_send is not None and (
        not callable(before_send) or inspect.iscoroutinefunction(before_send)
    ):
        raise ValueError("before_send must be a plain function, not an async one")
    if on_error is not None and not callable(on_error):
        raise ValueError("on_error must be a function")


def _spool_root(spool: object) -> Path | None:
    if spool is False:
        return None
    if spool is True:
        return settings.state_folder()
    if not spool or not isinstance(spool, str | os.PathLike):
        raise ValueError("spool must be True, False or the path of a folder")
    return Path(spool).expanduser().absolute()
