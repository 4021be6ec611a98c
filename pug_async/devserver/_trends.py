"""The insights that aggregate: trends and segmentation, of events or of sessions."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pug_async.devserver._breakdowns import Values, fold, labels
from pug_async.devserver._sql import Sql, bounds_of, either, every, number
from pug_async.devserver._store import DAY, HOUR, MINUTE, SPANS, floor
from pug_async.devserver._values import stamp
from pug_proto.shared.insights.v1 import insights_pb2 as pb

_FIRST_SUNDAY = 3 * DAY
_FINEST: dict[int, int] = {pb.GRANULARITY_MINUTE: MINUTE, pb.GRANULARITY_HOUR: HOUR}
_BUCKETS: dict[int, str] = {
    pb.GRANULARITY_MINUTE: floor("time", MINUTE),
    pb.GRANULARITY_HOUR: floor("time", HOUR),
    pb.GRANULARITY_DAY: floor("time", DAY),
    pb.GRANULARITY_WEEK: f"{floor(f'(time - {_FIRST_SUNDAY})', 7 * DAY)} + {_FIRST_SUNDAY}",
    pb.GRANULARITY_MONTH: "1000 * strftime('%s', time / 1000.0, 'unixepoch', 'start of month')",
}
_AGGREGATES: dict[int, str] = {
    pb.AGGREGATION_TYPE_UNIQUE_USERS: "count(DISTINCT distinct_id)",
    pb.AGGREGATION_TYPE_PER_USER_AVG: "1.0 * count(*) / count(DISTINCT distinct_id)",
    pb.AGGREGATION_TYPE_SUM: "sum({})",
    pb.AGGREGATION_TYPE_AVG: "avg({})",
    pb.AGGREGATION_TYPE_MIN: "min({})",
    pb.AGGREGATION_TYPE_MAX: "max({})",
}
_SESSION_AGGREGATES: dict[int, str] = {
    pb.SESSION_METRIC_AVG_DURATION: "avg(duration) / 1000",
    pb.SESSION_METRIC_BOUNCE_RATE: "100 * avg(events = 1)",
    pb.SESSION_METRIC_AVG_EVENTS_PER_SESSION: "avg(events)",
}
_Points = dict[int, float]


def segmentation(sql: Sql, request: Any) -> Any:
    """Return one number over the events that match any entry."""
    aggregate, source = _measure(sql, request, request.spec.events or [pb.EventQuery()])
    return pb.SegmentationResult(total=sql.value(f"SELECT {aggregate} FROM {source}") or 0)


def trends(sql: Sql, request: Any) -> Any:
    """Return a series for each entry, kind and set of breakdown values."""
    spec, result = request.spec, pb.TrendsResult()
    found = [
        each for entry in spec.events or [pb.EventQuery()] for each in _series(sql, request, entry)
    ]
    shared: set[int] = set()
    if len(spec.events) > 1:
        shared = {bucket for _, _, points in found for bucket in points}
    for kind, values, points in found:
        series = result.series.add(event_kind=kind, breakdown=labels(spec, values))
        for bucket in sorted(shared or points):
            series.points.add(time=stamp(bucket), value=points.get(bucket, 0))
    return result


def _series(sql: Sql, request: Any, entry: Any) -> Iterator[tuple[str, Values, _Points]]:
    spec = request.spec
    aggregate, source = _measure(sql, request, [entry])
    keys = ["kind", _BUCKETS[request.granularity]]
    keys += [sql.property(each.property) for each in spec.breakdowns]
    kinds: dict[str, dict[Values, _Points]] = defaultdict(lambda: defaultdict(dict))
    for value, kind, bucket, *breakdown in sql.rows(
        f"SELECT {aggregate}, {', '.join(keys)} FROM {source} GROUP BY {', '.join(keys)}"
    ):
        kinds[kind][tuple(breakdown)][bucket] = value or 0
    if not kinds and entry.event.kind and not spec.breakdowns and len(spec.events) > 1:
        yield entry.event.kind, (), {}
    for kind, groups in sorted(kinds.items()):
        sizes = {values: sum(points.values()) for values, points in groups.items()}
        kept: dict[Values, _Points] = defaultdict(lambda: defaultdict(float))
        for values, shown in fold(spec, sizes).items():
            for bucket, value in groups[values].items():
                kept[shown][bucket] += value
        yield from ((kind, values, points) for values, points in kept.items())


def _measure(sql: Sql, request: Any, entries: Sequence[Any]) -> tuple[str, str]:
    """Return an aggregate, and the rows to take it over, which have a ``kind`` and a ``time``."""
    spec, first = request.spec, entries[0]
    if spec.HasField("session"):
        return _SESSION_AGGREGATES.get(spec.session.metric, "count(*)"), _sessions(sql, request)
    matching = either(sql.event_filter(entry.event) for entry in entries)
    filtered = spec.filter_groups or any(entry.event.filters for entry in entries)
    if not filtered and not spec.breakdowns and first.aggregation not in _AGGREGATES:
        spans = [span for span in SPANS if span <= _FINEST.get(request.granularity, DAY)]
        parts = " UNION ALL ".join(_counts(*bounds_of(request), spans))
        return (
            "sum(n)",
            f"({parts or 'SELECT 0 AS time, 0 AS kind, 0 AS n'}) WHERE n AND {matching}",
        )
    amount = number(sql.property(first.aggregation_property))
    where = every([sql.during(request), sql.groups(spec), matching])
    return _AGGREGATES.get(first.aggregation, "count(*)").format(amount), f"events WHERE {where}"


def _counts(start: int, end: int, spans: Sequence[int]) -> Iterator[str]:
    """Cover a range with the longest spans that fit, and its last slivers with single events."""
    if start >= end:
        return
    if not spans:
        yield f"SELECT time, kind, 1 AS n FROM events WHERE time >= {start} AND time < {end}"
        return
    span, *finer = spans
    first = min(-(-start // span) * span, end)
    last = max(end // span * span, first)
    yield f"""SELECT start AS time, kind, events AS n FROM counts
        WHERE span = {span} AND start >= {first} AND start < {last}"""
    yield from _counts(start, first, finer)
    yield from _counts(last, end, finer)


def _sessions(sql: Sql, request: Any) -> str:
    """Return a row for each session, with the properties of its first event, or of its last."""
    session = request.spec.session
    where = every([sql.during(request), sql.groups(request.spec), sql.event_filter(session.scope)])
    direction = "DESC" if session.metric == pb.SESSION_METRIC_EXIT else "ASC"
    return f"""(
        SELECT {sql.bind(session.scope.kind)} AS kind, properties, min(time) OVER whole AS time,
            max(time) OVER whole - min(time) OVER whole AS duration, count(*) OVER whole AS events,
            row_number() OVER (whole ORDER BY time {direction}, seq {direction}) AS place
        FROM events WHERE {where} WINDOW whole AS (PARTITION BY session_id)
    ) WHERE place = 1"""
