"""What type a column's cells have in common, and turning a cell into that type."""

import json
import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

from pug_async.importer._errors import BadRowError

Convert = Callable[[Any], Any]
MARKS = ("point", "comma")
NOTHING = frozenset(
    ["", "-", "\\n", "null", "none", "nil", "nan", "na", "n/a", "#n/a", "undefined"]
)
"""In lower case, what stands for a missing id, number, truth value or time."""

_INT64 = range(-(2**63), 2**63)
_EXACT = range(-(2**53), 2**53 + 1)
_BOOLEANS = {"true": True, "false": False}
_ASKED_BOOLEANS = _BOOLEANS | dict.fromkeys(["yes", "y", "t", "1"], True)
_ASKED_BOOLEANS |= dict.fromkeys(["no", "n", "f", "0"], False)
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)")
_USUAL = re.compile(r"(?P<integer>0|-?[1-9]\d{0,14})|(?P<point>-?(?:0|[1-9]\d{0,11})\.\d\d?)", re.A)
_NUMBERS = {
    mark: re.compile(
        rf"[-\u2212]?(0|[1-9]\d*|[1-9]\d{{0,2}}([{group}'\xa0\u202f]\d{{3}})+"
        rf"|[1-9]\d{{0,2}}( \d{{3}})+(?=[{sign}])|(?=[{sign}]\d))"
        rf"([{sign}]\d+)?([eE][-+]\d{{1,3}})?",
        re.ASCII,
    )
    for mark, sign, group in (("point", ".", ","), ("comma", ",", "."))
}
_PLAIN = {
    mark: str.maketrans(f"{sign}\u2212", ".-", f"{group}' \xa0\u202f")
    for mark, sign, group in (("point", ".", ","), ("comma", ",", "."))
}
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

_Reading = tuple[str, str]
"""A cell's type if the decimal mark is a point, and if it is a comma."""
_TEXT = ("text", "text")
_USUAL_READINGS = {"integer": ("integer", "integer"), "point": ("number", "text")}
_JSON_TYPES = {bool: "boolean", float: "number", dict: "json", list: "json"}


class Evidence:
    """What has been seen in one column."""

    def __init__(self, *, written: bool) -> None:
        self._written = written
        """Whether its cells are CSV's, where a number and a text look alike."""
        self.lines: dict[_Reading, int] = {}
        """The first line with each reading."""
        self.marked = False
        """Whether some number's value depends on the decimal mark."""

    def observe(self, cells: Sequence[Any], lines: Sequence[int]) -> None:
        """Take in more cells."""
        if _TEXT in self.lines:
            return
        read = self._read_written if self._written else _read_json
        for cell in dict.fromkeys(cells) if self._written else cells:
            if (reading := read(cell)) and reading not in self.lines:
                self.lines[reading] = lines[cells.index(cell)]

    def type(self, mark: str, *, doubles_only: bool = False) -> str:
        """Return the one type that holds every cell without loss."""
        types = {reading[MARKS.index(mark)] for reading in self.lines}
        if len(types) > 1:
            types.discard("nothing")
        if types <= {"integer", "wide"} and not (doubles_only and "wide" in types):
            return "integer" if types else "empty"
        if types == {"integer", "number"}:
            return "number"
        return types.pop() if len(types) == 1 and not types & {"wide", "nothing"} else "text"

    @property
    def spoiled_on(self) -> int | None:
        """The line that made a column of numbers into text."""
        numbers = any({"integer", "number"} & set(reading) for reading in self.lines)
        return self.lines.get(_TEXT) if numbers else None

    def _read_written(self, cell: str | None) -> _Reading | None:
        if not cell or cell == "\\N":
            return None
        if usual := _USUAL.fullmatch(cell):
            self.marked |= usual.lastgroup == "point"
            return _USUAL_READINGS[usual.lastgroup or ""]
        if (lower := cell.lower()) in NOTHING:
            return "nothing", "nothing"
        if lower in _BOOLEANS:
            return "boolean", "boolean"
        point, comma = _number(cell, "point"), _number(cell, "comma")
        if point is None and comma is None:
            return _read_json(cell)
        self.marked |= point != comma
        return _number_type(point), _number_type(comma)


def exact_float(text: str) -> float | str:
    """Return a number as a float, or as it is written if a float would lose digits."""
    number = float(text)
    if len(text) < 16 and 1e-300 < abs(number) < math.inf:
        return number
    return number if len(text) < 100 and Decimal(repr(number)) == Decimal(text) else text


def as_text(value: Any) -> str | None:
    """Return any value as text."""
    if type(value) is str:
        return None if value == "\\N" else value
    try:
        return _to_json(value)
    except RecursionError:
        raise BadRowError("it is nested too deeply") from None


def converter(type_name: str, mark: str, read_time: Convert) -> Convert:
    """Return a function from a cell that is not empty to its value, or ``None`` if it has none."""

    def must_be_nothing(value: Any, expected: str) -> None:
        if type(value) is not str or value.lower() not in NOTHING:
            raise BadRowError(f"it is not {expected}")

    def integer(value: Any) -> int | None:
        number = _number(value, mark) if type(value) is str else value
        if type(number) is float and number.is_integer() and int(number) in _EXACT:
            return int(number)
        if type(number) is int and number in _INT64:
            return number
        must_be_nothing(value, "a whole number of 64 bits")
        return None

    def number(value: Any) -> float | None:
        number = _number(value, mark) if type(value) is str else value
        if type(number) is float or (type(number) is int and number in _EXACT):
            return float(number)
        must_be_nothing(value, "a number that a double holds exactly")
        return None

    def boolean(value: Any) -> bool | None:
        if (found := _ASKED_BOOLEANS.get(str(value).lower())) is None:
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


def _number(text: str, mark: str) -> int | float | None:
    """Return the number that is written, unless reading it would lose a zero or a digit."""
    if usual := _USUAL.fullmatch(text):
        return (
            int(text) if usual.lastgroup == "integer" else float(text) if mark == "point" else None
        )
    if len(text) > 40 or not _NUMBERS[mark].fullmatch(text):
        return None
    plain = text.translate(_PLAIN[mark])
    number = int(plain) if plain.lstrip("-").isdigit() else exact_float(plain)
    return None if isinstance(number, str) else number


def _number_type(number: float | None) -> str:
    if type(number) is int:
        return "integer" if number in _EXACT else "wide" if number in _INT64 else "text"
    return "text" if number is None else "number"


def _read_json(value: Any) -> _Reading | None:
    if value is None or value == "":
        return None
    if type(value) is str:
        name = "time" if _ZONED_TIME.fullmatch(value) and _is_time(value) else "text"
    else:
        name = _JSON_TYPES.get(type(value)) or _number_type(value)
    return name, name


def _is_time(text: str) -> bool:
    try:
        return 1900 <= datetime.fromisoformat(text).year < 2300
    except ValueError:
        return False
