"""Delivering the batches in a broker to Pug, through the client's own pipeline."""

import asyncio

from pug_async._support import settings
from pug_async.brokers import RELAY, Source
from pug_async.connect import Transport
from pug_async.pipeline import LANES, Lane, PugSink, Settings, Stats
from pug_async.tasks._app import App
from pug_async.tasks._link import Link
from pug_async.tasks._service import Service
from pug_async.tasks._shift import Shift

_SPARE_BATCHES = 4
"""Held beyond those in flight: the search for a hidden size limit needs a later batch to try."""


class Relay(Service):
    """Sends a broker's events and identifies to Pug, for the length of an ``async with``.

    A batch stays in the broker until Pug has answered for it, so neither an outage nor a crash
    loses any. What Pug refuses becomes a dead letter. Any number of relays may run at once.
    """

    def __init__(
        self,
        broker: object,
        api_key: str | None = None,
        *,
        endpoint: str | None = None,
        timeout: float = 10.0,
        concurrency: int = 8,
        grace: float = 5.0,
        lease: float = 15.0,
    ) -> None:
        """Check the options, and raise ``ValueError`` for a bad one.

        Args:
            broker: A URL, a connection of your own, or an ``App`` whose broker to use.
            api_key: The project's private key. Defaults to ``PUG_API_KEY``.
            endpoint: Pug's address. Defaults to ``PUG_ENDPOINT``, else the hosted service.
            timeout: Seconds allowed for one request.
            concurrency: Requests of events at once, up to 32. Identifies go one at a time.
            grace: Seconds that it goes on delivering what it holds when it stops.
            lease: Seconds of silence after which its batches go to another relay.
        """
        settings.check_seconds("timeout", timeout, zero=False)
        settings.check_count("concurrency", concurrency, high=32)
        link = broker._link if isinstance(broker, App) else Link(Source(broker))
        super().__init__(link, [f"{name}:{RELAY}" for name in LANES], concurrency, grace, lease)
        self._subscriptions = [(name, RELAY) for name in LANES]
        self.endpoint = settings.resolve_endpoint(endpoint)
        connect = Transport(self.endpoint, settings.resolve_api_key(api_key), None).twin
        self._make_sink = lambda: PugSink(connect(), timeout)
        self._settings = Settings(
            destination=self.endpoint, max_in_flight=concurrency, max_wait=0, kept_elsewhere=True
        )
        self._shifts: dict[Lane, Shift] = {}
        self._delivered = self._failed = 0

    @property
    def running(self) -> int:
        """How many batches it holds."""
        return sum(len(shift.held) for shift in self._shifts.values())

    @property
    def stats(self) -> Stats:
        """What has become of the events and identifies that it took."""
        now = [shift.pipeline.stats for shift in self._shifts.values()]
        delivered = self._delivered + sum(each.delivered for each in now)
        failed = self._failed + sum(each.failed for each in now)
        pending = sum(each.pending for each in now)
        return Stats(delivered + failed + pending, delivered, failed, 0, pending)

    def _obstacle(self) -> str | None:
        return next(filter(None, (shift.paused for shift in self._shifts.values())), None)

    async def _serve(self) -> None:
        async with asyncio.TaskGroup() as group:
            for lane in LANES.values():
                group.create_task(self._relay(lane))

    async def _relay(self, lane: Lane) -> None:
        """Start afresh whenever batches have gone to another relay, or both would send them."""
        room = _SPARE_BATCHES + (1 if lane.merges else self._concurrency)
        rested: frozenset[bytes] = frozenset()
        while not self._stopping.is_set():
            feed = self._feed(f"{lane.name}:{RELAY}", prefetch=room, exclusive=lane.merges)
            async with feed.running():
                shift = self._shifts[lane] = Shift(
                    lane,
                    feed,
                    self._link,
                    self._troubles,
                    self.id,
                    self._settings,
                    self._make_sink,
                    rested,
                )
                try:
                    await shift.work(room, self._stopping, self._grace)
                    rested = shift.rested()
                finally:
                    await shift.pipeline.close(0)
                    del self._shifts[lane]
                    self._delivered += shift.pipeline.stats.delivered
                    self._failed += shift.pipeline.stats.failed
