"""The funnel insight.

One query has a table for each step, whose rows are the ways in which a person (``who``) got that
far: ``t0``, ``t1``... are the seconds at which they took the steps, and ``e0``... the events.
"""

import json
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from pug_async.devserver._activity import BY_USER
from pug_async.devserver._breakdowns import Values, fold, labels
from pug_async.devserver._sql import Sql, bounds_of, either, every
from pug_async.devserver._store import SECOND, floor
from pug_proto.shared.insights.v1 import insights_pb2 as pb

_BOUNDS = (30, 120, 300, 900, 3600, 21_600, 86_400)
_LABELS = ("0-30s", "30s-2m", "2-5m", "5-15m", "15-60m", "1-6h", "6-24h", "24h+")
_SECOND = floor("time", SECOND)
_Path = list[int]
"""The time, to the second, at which a person took each step that they reached; 0 if not asked."""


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
                gaps = [(path[index] - path[index - 1]) // SECOND for path in reached]
                step.timing.CopyFrom(_timing(gaps))
    return result


def _paths(sql: Sql, request: Any) -> dict[Values, list[_Path]]:
    """Return each person's longest way through the funnel, and of equals the first to end."""
    spec = request.spec
    steps = [every([sql.event_filter(entry.event), sql.groups(spec)]) for entry in spec.events]
    tables = [_first_step(sql, request, steps[0])]
    tables += [_next_step(sql, request, steps[n], n) for n in range(1, len(steps))]
    ways = " UNION ALL ".join(
        f"SELECT who, ({n} << 50) - t{n} AS merit, {_path(spec, n + 1)} AS path FROM step{n}"
        for n in range(len(steps))
    )
    values = [
        _earliest(sql, sql.property(each.property), f"{sql.during(request)} AND {either(steps)}")
        for each in spec.breakdowns
    ]
    keys = ", ".join(["path", *values])
    paths: dict[Values, list[_Path]] = defaultdict(list)
    for people, path, *breakdown in sql.rows(
        f"""WITH {", ".join(f"step{n} AS ({each})" for n, each in enumerate(tables))}
        SELECT count(*), {keys} FROM (SELECT who, path, max(merit) FROM ({ways}) GROUP BY who)
        GROUP BY {keys}"""
    ):
        paths[tuple(breakdown)] += [json.loads(path)] * people
    return paths


def _path(spec: Any, steps: int) -> str:
    """Return SQL for a ``_Path`` as JSON. With no times in them, most paths come in one row."""
    return f"json_array({_columns('t', steps)})" if spec.include_step_timing else f"'{[0] * steps}'"


def _first_step(sql: Sql, request: Any, step: str) -> str:
    """Return SQL for the ways in. Only with a window can a later start get further."""
    person = "coalesce((SELECT person FROM ids WHERE id = distinct_id), distinct_id)"
    return f"""SELECT {"distinct_id" if sql.old else person} AS who, {_SECOND} AS t0, seq AS e0,
        min(time) FROM events WHERE {sql.during(request)} AND {step}
        GROUP BY who{", t0" if request.spec.conversion_window.seconds else ""}"""


def _next_step(sql: Sql, request: Any, step: str, n: int) -> str:
    """Return SQL that extends each way by its earliest unused event for step ``n``."""
    start, end = bounds_of(request)
    until = str(end)
    if window := request.spec.conversion_window.seconds:
        # A way ends where a later start catches up with it, so no stretch is searched over again.
        overtaken = f"lead(t{n - 1}, 1, {end}) OVER (PARTITION BY who ORDER BY t{n - 1}, t0)"
        until = f"min({end}, min({overtaken}, t0 + {window * SECOND}) + {SECOND})"
    so_far = f"who, {_columns('t', n)}, {_columns('e', n)}"
    fits = f"time >= max(t{n - 1}, {start}) AND time < until AND seq NOT IN ({_columns('e', n)})"
    return f"""SELECT {so_far}, {_SECOND} AS t{n}, seq AS e{n}
        FROM (SELECT {so_far}, {until} AS until FROM step{n - 1})
        CROSS JOIN events ON seq = {_earliest(sql, "seq", f"{step} AND {fits}")}"""


def _earliest(sql: Sql, column: str, where: str) -> str:
    """Return SQL for a column of the earliest event of ``who`` that meets a condition."""
    ids = "who" if sql.old else "SELECT who UNION ALL SELECT id FROM ids WHERE person = who"
    return f"""(SELECT {column} FROM {BY_USER}
        WHERE distinct_id IN ({ids}) AND {where} ORDER BY time LIMIT 1)"""


def _columns(letter: str, count: int) -> str:
    return ", ".join(f"{letter}{n}" for n in range(count))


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
