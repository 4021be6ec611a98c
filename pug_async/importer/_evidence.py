"""What type a column's cells have in common."""

import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from pug_async.importer._numbers import EXACT, INT64, MARKS, read_number
from pug_async.importer._types import NOTHING, SQL_NULL

_Reading = tuple[str, str]
"""A cell's type if the decimal mark is a point, and if it is a comma."""
_TEXT = ("text", "text")
_INTEGER = ("integer", "integer")
_JSON_TYPES = {bool: "boolean", float: "number", dict: "json", list: "json"}

_BARE_INTEGER = r"0|-?[1-9]\d{0,14}"
_BARE_DECIMAL = r"-?(?:0|[1-9]\d{0,7})\.(?:\d{4,7}|\d\d?)"
_BARE = {_INTEGER: _BARE_INTEGER, ("number", "text"): _BARE_DECIMAL}
"""The spellings that most numbers have, by their reading."""
_PYTHON_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_AMOUNT = re.compile(r"-?[$\u20ac\xa3\xa5]\s?-?[\d.,]+|-?[\d.,]+\s?[$\u20ac\xa3\xa5%]")
_ZONED_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[+-]\d\d(:?\d\d)?)")


class Evidence:
    """What has been seen in one column.

    ``written`` cells are CSV's, where a number and a text look alike. Unless it is ``thorough``,
    it stops looking at a column that has turned out to be text.
    """

    def __init__(self, *, written: bool, thorough: bool) -> None:
        self._written, self._thorough = written, thorough
        self._amounts = False
        self.lines: dict[_Reading, int] = {}
        """The first line with each reading."""
        self.marked = False
        """Whether some number's value depends on the decimal mark."""
        self.bare = True
        """Whether ``int`` and ``float`` can read its numbers, with a decimal point."""

    def observe(self, cells: Sequence[Any], lines: Sequence[int]) -> None:
        """Take in more cells."""
        if _TEXT in self.lines and not self._thorough:
            return
        read = self._read_written if self._written else _read_json
        for cell in self._unfamiliar(cells) if self._written else _telling(cells):
            if (reading := read(cell)) and reading not in self.lines:
                self.lines[reading] = lines[cells.index(cell)]

    def type(self, mark: str, *, doubles_only: bool = False, but_for_text: bool = False) -> str:
        """Return the one type that holds every cell without loss."""
        readings = self.lines.keys() - {_TEXT if but_for_text else None}
        types = {reading[MARKS.index(mark)] for reading in readings}
        if len(types) > 1:
            types.discard("nothing")
        if types <= {"integer", "wide"} and not (doubles_only and "wide" in types):
            return "integer"
        if types == {"integer", "number"}:
            return "number"
        return types.pop() if len(types) == 1 and not types & {"wide", "nothing"} else "text"

    @property
    def spoiled_on(self) -> int | None:
        """If it has numbers but is text, the line that made it so."""
        if not self._amounts and not any({"integer", "number"} & set(r) for r in self.lines):
            return None
        return self.lines.get(_TEXT) or max(self.lines.values())

    def _unfamiliar(self, cells: Sequence[Any]) -> Sequence[Any]:
        """Leave out repeats, and numbers spelled like some before. They can teach nothing."""
        distinct = list(dict.fromkeys(cells))
        if not (known := "|".join(_BARE[reading] for reading in _BARE if reading in self.lines)):
            return distinct
        familiar = re.compile(known, re.ASCII).fullmatch
        return [cell for cell in distinct if cell and not familiar(cell)]

    def _read_written(self, cell: str | None) -> _Reading | None:
        if not cell:
            return None
        self.bare = self.bare and bool(_PYTHON_NUMBER.fullmatch(cell))
        if (lower := cell.lower()) in NOTHING:
            return None if cell == SQL_NULL else ("nothing", "nothing")
        if lower in ("true", "false"):
            return "boolean", "boolean"
        point, comma = read_number(cell, "point"), read_number(cell, "comma")
        if point is None and comma is None:
            self._amounts = self._amounts or bool(_AMOUNT.fullmatch(cell))
            return _read_json(cell)
        self.marked |= point != comma
        return _number_type(point), _number_type(comma)


def _number_type(number: float | None) -> str:
    if type(number) is int:
        return "integer" if number in EXACT else "wide" if number in INT64 else "text"
    return "text" if number is None else "number"


def _telling(values: Sequence[Any]) -> Sequence[Any]:
    """Return enough of some JSON values to show every type that they need."""
    types = set(map(type, values))
    if types == {int}:
        return min(values), max(values)
    return values[:1] if len(types) == 1 and str not in types else values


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
