"""Keeping an insight's largest breakdown values, and adding up the rest. No I/O."""

from collections.abc import Mapping
from typing import Any

Values = tuple[str, ...]
"""One value for each of a query's breakdowns."""

_DEFAULT_LIMIT = 10


def fold(spec: Any, sizes: Mapping[Values, float]) -> dict[Values, Values]:
    """Map each set of values to itself or to ``$others``, the largest first."""
    ranked = sorted(sizes, key=lambda values: (-sizes[values], values))
    limit, others = spec.breakdown_limit or _DEFAULT_LIMIT, ("$others",) * len(spec.breakdowns)
    return {values: values if rank < limit else others for rank, values in enumerate(ranked)}


def labels(spec: Any, values: Values) -> dict[str, str]:
    """Return a series' ``breakdown`` field."""
    return {each.property: value for each, value in zip(spec.breakdowns, values, strict=True)}
