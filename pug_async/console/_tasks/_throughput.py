"""Rates over time, worked out from counters that only grow. No I/O."""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

OUTCOMES = ("succeeded", "retried", "dead")
LONGEST_SPAN = 3600
BUCKETS = 60


class _Sample(NamedTuple):
    start: float
    end: float
    gains: dict[str, list[int]]

    def over(self, first: int, step: float) -> Iterator[tuple[int, float]]:
        """Yield each bucket that this sample overlaps, with the seconds that it does."""
        last = min(math.ceil(self.end / step), first + BUCKETS)
        for bucket in range(max(first, int(self.start // step)), last):
            seconds = min(self.end, (bucket + 1) * step) - max(self.start, bucket * step)
            if seconds > 0:
                yield bucket - first, seconds


class Throughput:
    """The last hour of what each queue has finished."""

    def __init__(self) -> None:
        self._samples: deque[_Sample] = deque()
        self._totals: Mapping[str, Sequence[int]] = {}
        self._time: float | None = None

    def record(self, time: float, totals: Mapping[str, Sequence[int]]) -> None:
        """Note each queue's total of each outcome. A counter that went back counts as no gain."""
        if self._time is not None and time > self._time:
            gains = {}
            for queue, now in totals.items():
                before = self._totals.get(queue, [0] * len(OUTCOMES))
                if any(gain := [max(0, a - b) for a, b in zip(now, before, strict=True)]):
                    gains[queue] = gain
            self._samples.append(_Sample(self._time, time, gains))
        self._time, self._totals = time, totals
        while self._samples and self._samples[0].end < time - LONGEST_SPAN:
            self._samples.popleft()

    def rates(self, span: int) -> tuple[list[float], dict[str, dict[str, list[float]]]]:
        """Return the buckets' starts, and each queue's outcomes a second in each bucket."""
        step = span / BUCKETS
        first = math.ceil((self._time or 0) / step) - BUCKETS
        watched = [0.0] * BUCKETS
        rates = {queue: {each: [0.0] * BUCKETS for each in OUTCOMES} for queue in self._totals}
        shares = [
            (sample, *share) for sample in self._samples for share in sample.over(first, step)
        ]
        for _, at, seconds in shares:
            watched[at] += seconds
        for sample, at, seconds in shares:
            weight = seconds / watched[at] / (sample.end - sample.start)
            for queue in sample.gains.keys() & rates.keys():
                for outcome, gain in zip(OUTCOMES, sample.gains[queue], strict=True):
                    rates[queue][outcome][at] += gain * weight
        return [(first + at) * step for at in range(BUCKETS)], rates
