"""A process's own ``/healthz`` and ``/metrics``."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Any

from pug_async.brokers import TaskState
from pug_async.errors import MissingExtraError
from pug_async.tasks._context import TaskContext
from pug_async.tasks._metrics import ClientCollector, family, prometheus
from pug_async.tasks._relay import Relay
from pug_async.tasks._service import Service
from pug_async.tasks._views import Health
from pug_async.tasks._worker import Worker

_BUCKETS = (0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60, 300)


class _Metrics:
    def __init__(self, services: Sequence[Service]) -> None:
        self._services = services
        self._library = library = prometheus()
        self._registry = library.CollectorRegistry()
        self._registry.register(self)
        self._seconds = library.Histogram(
            "pug_task_seconds",
            "How long attempts took.",
            ["queue", "task", "outcome"],
            buckets=_BUCKETS,
            registry=self._registry,
        )
        for service in services:
            if isinstance(service, Worker):
                service.observe(self._observe)
            elif isinstance(service, Relay):
                self._registry.register(ClientCollector(service, prefix="pug_relay"))

    def _observe(self, ctx: TaskContext, state: TaskState, seconds: float) -> None:
        outcome = state if state in (TaskState.SUCCEEDED, TaskState.DEAD) else "retried"
        self._seconds.labels(ctx.queue, ctx.name, outcome).observe(seconds)

    def collect(self) -> Iterator[Any]:
        roles = [(type(service).__name__.lower(), service) for service in self._services]
        healthy = [(role, service.health.ok) for role, service in roles]
        yield family("pug_worker_healthy", "1 if it can consume.", "role", healthy)
        running = [(role, service.running) for role, service in roles]
        yield family("pug_worker_running", "Messages being worked on.", "role", running)

    def render(self) -> bytes:
        """The default registry follows ours, so the application's own metrics are served too."""
        registries = self._registry, self._library.REGISTRY
        return b"".join(map(self._library.generate_latest, registries))


@asynccontextmanager
async def monitor(*services: Service, port: int, host: str = "127.0.0.1") -> AsyncIterator[int]:
    """Serve ``/healthz`` and ``/metrics`` for a worker, a relay or both. Gives the port.

    ``/healthz`` is 503 unless each can consume. ``/metrics`` is 501 without the metrics extra.
    Raises ``OSError`` if the port is taken.
    """
    from aiohttp import web

    try:
        metrics: _Metrics | MissingExtraError = _Metrics(services)
    except MissingExtraError as error:
        metrics = error

    async def healthz(_request: web.Request) -> web.Response:
        health = next((each.health for each in services if not each.health.ok), Health(True))
        return web.json_response(asdict(health), status=200 if health.ok else 503)

    async def scrape(_request: web.Request) -> web.Response:
        if isinstance(metrics, MissingExtraError):
            return web.Response(status=501, text=str(metrics))
        return web.Response(body=metrics.render(), content_type="text/plain", charset="utf-8")

    application = web.Application()
    application.add_routes([web.get("/healthz", healthz), web.get("/metrics", scrape)])
    runner = web.AppRunner(application, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
