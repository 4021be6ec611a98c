"""The endpoints for kinds, trends and the funnel."""

import time
from collections import defaultdict
from typing import Any, NamedTuple

from aiohttp import web

from pug_async.console import _inputs
from pug_async.console._dev._requests import ask
from pug_async.console._refusal import RefusalError
from pug_async.devserver import DevServer, kinds, progress

_MOST_SERIES = 7
_TELLING_SHARE = 0.9


class _Range(NamedTuple):
    buckets: int
    seconds_each: int
    granularity: str

    def starts(self) -> range:
        """Return when each bucket begins. The last one holds the present."""
        end = (int(time.time()) // self.seconds_each + 1) * self.seconds_each
        return range(end - self.buckets * self.seconds_each, end, self.seconds_each)


_RANGES = {
    "1h": _Range(60, 60, "MINUTE"),
    "24h": _Range(24, 3600, "HOUR"),
    "7d": _Range(56, 3 * 3600, "HOUR"),
    "30d": _Range(30, 86400, "DAY"),
    "365d": _Range(73, 5 * 86400, "DAY"),
}


async def list_kinds(server: DevServer, _: web.Request) -> object:
    """Answer ``/api/kinds``."""
    found = await server.database.read(kinds)
    return {"items": [{"kind": kind, "events": events} for kind, events in found]}


async def trends(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/trends``. With no range, take the shortest that holds nearly every event."""
    chosen = _inputs.choice(request, "range", _RANGES)
    enough = _TELLING_SHARE * (await server.database.read(progress)).events
    for name in [chosen] if chosen else _RANGES:
        starts = _RANGES[name].starts()
        reply = await _query(server, name, starts, insight_type="INSIGHT_TYPE_TRENDS")
        series = _largest(reply.trends.series, starts)
        if sum(map(sum, series.values())) >= enough:
            break
    return {
        "range": name,
        "times": list(starts),
        "series": [{"kind": kind, "values": values} for kind, values in series.items()],
    }


async def funnel(server: DevServer, request: web.Request) -> object:
    """Answer ``/api/funnel``."""
    name = _inputs.choice(request, "range", _RANGES) or "30d"
    steps = request.query.getall("step", [])
    if not steps or not all(steps):
        raise RefusalError(400, "Name each step's kind, as in ?step=signup&step=purchase.")
    reply = await _query(
        server,
        name,
        _RANGES[name].starts(),
        insight_type="INSIGHT_TYPE_FUNNEL",
        events=[{"event": {"kind": kind}} for kind in steps],
    )
    totals = [int(step.total) for series in reply.funnel.series for step in series.steps]
    people = zip(steps, totals or [0] * len(steps), strict=True)
    return {"range": name, "steps": [{"kind": kind, "people": n} for kind, n in people]}


async def _query(server: DevServer, name: str, starts: range, **spec: object) -> Any:
    return await ask(
        server,
        "shared.insights.v1.QueryRequest",
        spec=spec,
        time_range={"from": {"seconds": starts.start}, "to": {"seconds": starts.stop}},
        granularity=f"GRANULARITY_{_RANGES[name].granularity}",
    )


def _largest(series: Any, starts: range) -> dict[str | None, list[int]]:
    """Return the counts per bucket of the largest kinds, and of all the rest under ``None``."""
    counts: dict[str | None, list[int]] = defaultdict(lambda: [0] * len(starts))
    by_size = sorted(series, key=lambda each: -sum(point.value for point in each.points))
    for rank, each in enumerate(by_size):
        values = counts[each.event_kind if rank < _MOST_SERIES else None]
        for point in each.points:
            values[(point.time.seconds - starts.start) // starts.step] += int(point.value)
    return counts
