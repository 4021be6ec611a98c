"""Turning a cell into its column's type."""

import json
from collections.abc import Callable
from typing import Any

from pug_async.importer._errors import BadRowError
from pug_async.importer._numbers import EXACT, INT64, read_number

Convert = Callable[[Any], Any]
SQL_NULL = r"\N"
NOTHING = frozenset(
    ["", "-", SQL_NULL.lower(), "null", "none", "nil", "nan", "na", "n/a", "undefined"]
) | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!"}
"""In lower case, what stands for a missing id, number, truth value or time."""

_BOOLEANS = dict.fromkeys(["true", "yes", "y", "t", "1"], True)
_BOOLEANS |= dict.fromkeys(["false", "no", "n", "f", "0"], False)
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def as_text(value: Any) -> str | None:
    """Return any value as text."""
    if type(value) is str:
        return value
    try:
        return _to_json(value)
    except RecursionError:
        raise BadRowError("it is nested too deeply") from None


def written_text(cell: str) -> str | None:
    """Return the text of a cell in CSV."""
    return None if cell == SQL_NULL else cell


def converter(type_name: str, mark: str, read_time: Convert) -> Convert:
    """Return a function from a cell that is not empty to its value, or ``None`` if it has none."""

    def must_be_nothing(value: Any, expected: str) -> None:
        if type(value) is not str or value.lower() not in NOTHING:
            raise BadRowError(f"it is not {expected}")

    def integer(value: Any) -> int | None:
        number = read_number(value, mark) if type(value) is str else value
        if type(number) is float and number.is_integer() and int(number) in EXACT:
            return int(number)
        if type(number) is int and number in INT64:
            return number
        must_be_nothing(value, "a whole number of 64 bits")
        return None

    def number(value: Any) -> float | None:
        number = read_number(value, mark) if type(value) is str else value
        if type(number) is float or (type(number) is int and number in EXACT):
            return float(number)
        must_be_nothing(value, "a number that a double holds exactly")
        return None

    def boolean(value: Any) -> bool | None:
        if type(value) is bool:
            return value
        if (found := _BOOLEANS.get(str(value).lower())) is None:
            must_be_nothing(value, "true or false")
        return found

    def time(value: Any) -> Any:
        return None if type(value) is str and value.lower() in NOTHING else read_time(value)

    converters: dict[str, Convert] = {
        "integer": integer,
        "number": number,
        "boolean": boolean,
        "time": time,
    }
    return converters.get(type_name, as_text)
