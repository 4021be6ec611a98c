"""Prometheus metrics. The library is imported only when they are asked for."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any, Protocol

from pug_async._support.extras import needs_extra
from pug_async.pipeline import Stats
from pug_async.tasks._views import QueueInfo, SubscriberInfo, WorkerInfo

_QUEUE_METRICS = {
    "waiting": ("pug_queue_waiting", "Messages that are ready for a worker."),
    "scheduled": ("pug_queue_scheduled", "Tasks that wait for a delay or a retry."),
    "running": ("pug_queue_running", "Messages that workers hold."),
    "dead": ("pug_queue_dead_letters", "Dead letters that are kept."),
    "oldest_age": ("pug_queue_oldest_age_seconds", "How long the first message has waited."),
    "succeeded_total": ("pug_queue_succeeded_total", "Messages that were handled."),
    "retried_total": ("pug_queue_retried_total", "Messages that were put back."),
    "dead_total": ("pug_queue_died_total", "Messages that became dead letters."),
}


def prometheus() -> Any:
    """Return the library, or raise ``MissingExtraError``."""
    with needs_extra("metrics"):
        import prometheus_client.core
    return prometheus_client


def family(name: str, text: str, label: str, values: Iterable[tuple[str, float | None]]) -> Any:
    """Return a counter or a gauge, as its name says, with one label or none."""
    core = prometheus().core
    kind = core.CounterMetricFamily if name.endswith("_total") else core.GaugeMetricFamily
    metric = kind(name, text, labels=[label] if label else [])
    for key, value in values:
        if value is not None:
            metric.add_metric([key], value)
    return metric


class _HasStats(Protocol):
    @property
    def stats(self) -> Stats: ...


class ClientCollector:
    """A client's ``stats`` for Prometheus: ``REGISTRY.register(ClientCollector(pug))``."""

    def __init__(self, client: _HasStats, *, prefix: str = "pug_client") -> None:
        prometheus()
        self._client = client
        self._prefix = prefix

    def collect(self) -> Iterator[Any]:
        """Yield a metric for each field of ``Stats``."""
        for name, value in asdict(self._client.stats).items():
            metric = f"{self._prefix}_{name}{'' if name == 'pending' else '_total'}"
            yield family(metric, f"Events and identifies: {name}.", "", [("", value)])


class _Fixed:
    def __init__(self, families: list[Any]) -> None:
        self.collect = lambda: families


def broker_metrics(
    queues: Sequence[QueueInfo],
    workers: Sequence[WorkerInfo],
    subscribers: Sequence[SubscriberInfo],
) -> str:
    """Return the state of a broker as Prometheus text."""
    healthy = sum(worker.healthy for worker in workers)
    by_health = [("true", healthy), ("false", len(workers) - healthy)]
    backlogs = [(each.name, each.backlog) for each in subscribers]
    families = [
        *(
            family(name, text, "queue", [(queue.name, getattr(queue, key)) for queue in queues])
            for key, (name, text) in _QUEUE_METRICS.items()
        ),
        family("pug_workers", "Workers and relays.", "healthy", by_health),
        family("pug_subscriber_backlog", "Batches kept for a subscriber.", "subscriber", backlogs),
    ]
    text: str = prometheus().generate_latest(_Fixed(families)).decode()
    return text
