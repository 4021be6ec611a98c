"""The short names of enum values: ``"day"`` for ``GRANULARITY_DAY``."""

import re
from collections.abc import Mapping
from functools import cache
from typing import Any


@cache
def short_names(enum: Any) -> Mapping[int, str]:
    """Return the short name of each of an enum descriptor's numbers."""
    prefix = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", enum.name).upper() + "_"
    return {value.number: value.name.removeprefix(prefix).lower() for value in enum.values}


def choices(enum: Any) -> list[str]:
    """Return the short names that are worth giving: all but ``"unspecified"``."""
    return [name for number, name in short_names(enum).items() if number]
