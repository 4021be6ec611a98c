"""The funnel insight."""

import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import timedelta
from itertools import groupby
from operator import itemgetter
from typing import Any

from pug_async.devserver._breakdowns import Values, fold, labels
from pug_async.devserver._sql import Sql, either
from pug_proto.shared.insights.v1 import insights_pb2 as pb

_BOUNDS = (30, 120, 300, 900, 3600, 21_600, 86_400)
_LABELS = ("0-30s", "30s-2m", "2-5m", "5-15m", "15-60m", "1-6h", "6-24h", "24h+")
_Path = tuple[int, ...]
"""The second at which a user took each step that they reached."""


def funnel(sql: Sql, request: Any) -> Any:
    """Return how many users did each step, in order and within the window."""
    spec, result = request.spec, pb.FunnelResult()
    paths = _paths(sql, request)
    kept: dict[Values, list[_Path]] = defaultdict(list)
    for values, shown in fold(spec, {key: len(each) for key, each in paths.items()}).items():
        kept[shown] += paths[values]
    for values, group in kept.items():
        series = result.series.add(breakdown=labels(spec, values))
        for index, entry in enumerate(spec.events):
            reached = [path for path in group if len(path) > index]
            step = series.steps.add(event_kind=entry.event.kind, total=len(reached))
            if index and spec.include_step_timing:
                step.timing.CopyFrom(_timing([path[index] - path[index - 1] for path in reached]))
    return result


def _paths(sql: Sql, request: Any) -> dict[Values, list[_Path]]:
    spec = request.spec
    steps = [sql.event_filter(entry.event) for entry in spec.events]
    matches = " | ".join(f"(({step} IS true) << {index})" for index, step in enumerate(steps))
    resolved = "coalesce((SELECT person FROM ids WHERE id = distinct_id), distinct_id)"
    columns = ["distinct_id" if sql.old else resolved, "time", matches]
    columns += [sql.property(each.property) for each in spec.breakdowns]
    rows = sql.rows(
        f"""SELECT {", ".join(columns)} FROM events
        WHERE {sql.during(request)} AND {sql.groups(spec)} AND {either(steps)} ORDER BY 1, 2, seq"""
    )
    paths: dict[Values, list[_Path]] = defaultdict(list)
    for _, group in groupby(rows, itemgetter(0)):
        events = list(group)
        taken = [(time // 1000, matched) for _, time, matched, *_ in events]
        if path := furthest_path(taken, len(steps), spec.conversion_window.seconds):
            paths[events[0][3:]].append(path)
    return paths


def furthest_path(events: Iterable[tuple[int, int]], steps: int, window: int) -> _Path:
    """Return the first of the longest ways through a funnel. A window of 0 has no end.

    Each event is a second, and a number with a bit set for each step that it matches. Within a
    second, events count in the order of their steps, and one event serves as one step only.
    """
    # The way to each step that began last, which has the most time left.
    ways: list[_Path] = [()] * steps
    best: _Path = ()
    for second, matched in sorted(events, key=lambda each: (each[0], each[1] & -each[1])):
        for step in reversed(range(steps)):
            earlier = ways[step - 1] if step else ()
            in_time = earlier and (not window or second - earlier[0] <= window)
            if matched >> step & 1 and (in_time or not step):
                way = (*earlier, second)
                if not ways[step] or (window and way[0] > ways[step][0]):
                    ways[step] = way
                if len(way) > len(best):
                    best = way
    return best


def _timing(gaps: Sequence[int]) -> Any:
    counts = Counter(bisect_right(_BOUNDS, gap) for gap in gaps)
    bounds = [*(timedelta(seconds=bound) for bound in _BOUNDS), None]
    timing = pb.StepTiming(
        distribution=[
            pb.DistributionBucket(label=label, upper_bound=bound, count=counts[index])
            for index, (label, bound) in enumerate(zip(_LABELS, bounds, strict=True))
        ]
    )
    if gaps:
        p95 = sorted(gaps)[-(-len(gaps) * 95 // 100) - 1]
        timing.avg.FromTimedelta(timedelta(seconds=statistics.fmean(gaps)))
        timing.median.FromTimedelta(timedelta(seconds=statistics.median(gaps)))
        timing.p95.FromSeconds(p95)
    return timing
