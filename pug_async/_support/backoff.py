"""How long to wait before trying again."""

import random
from collections.abc import Callable
from dataclasses import dataclass

_SPREAD = 1.5


@dataclass(frozen=True, slots=True)
class Backoff:
    """Delays that double from ``first`` up to ``longest`` seconds, with jitter."""

    first: float = 1.0
    longest: float = 30.0

    def delay(
        self, failures: int, uniform: Callable[[float, float], float] = random.uniform
    ) -> float:
        """Return the wait after this many failures in a row, counted from one."""
        high = min(self.longest, self.first * _SPREAD * 2.0 ** min(failures - 1, 64))
        return uniform(max(high / _SPREAD, min(self.first, high)), high)
