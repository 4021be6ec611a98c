"""Reading JSON Lines and JSON arrays."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TextIO

from pug_async.importer._errors import BadImportError
from pug_async.importer._numbers import exact_float
from pug_async.importer._records import MAX_LINE, TOO_LONG, Lines, Names, Record, Unreadable
from pug_async.importer._roles import CONTAINERS

_decoder = json.JSONDecoder(
    parse_float=exact_float, parse_constant=lambda name: None if name == "NaN" else name
)
_BETWEEN = re.compile(r"[\s,\[\]]*")


def read_lines(lines: Lines) -> Iterator[Record | Unreadable]:
    """Yield the object on each line."""
    for number, line in enumerate(lines, 1):
        if not line:
            yield Unreadable(number, TOO_LONG)
        elif text := line.strip():
            try:
                yield _record(number, parse(text))
            except ValueError as error:
                yield Unreadable(number, f"it is not JSON: {error}", text)


def read_values(text: TextIO, counter: Lines) -> Iterator[Record | Unreadable]:
    """Yield the objects of an array, or objects that follow each other, however they are spread."""
    buffer, at, line, depth, more = "", 0, 1, 0, " "
    while True:
        if more and len(buffer) - at <= MAX_LINE and (more := text.read(2 * MAX_LINE)):
            buffer, at = buffer[at:] + more, 0
        if gap := _BETWEEN.match(buffer, at)[0]:  # type: ignore[index]
            depth += gap.count("[") - gap.count("]")
            line, at = line + gap.count("\n"), at + len(gap)
            if more and len(buffer) - at <= MAX_LINE:
                continue
        if at == len(buffer):
            break
        try:
            value, end = _decoder.raw_decode(buffer, at)
        except (ValueError, RecursionError):
            end = at
        if not 0 < end - at <= MAX_LINE:
            raise BadImportError(
                f"the row that begins on line {line} is not JSON, or is over {MAX_LINE:,}"
                " characters. Mend it, or use JSON Lines, where a bad row costs only itself."
            )
        yield _record(line, value)
        counter.characters += end - at
        line, at = line + buffer.count("\n", at, end), end
    if depth:
        raise BadImportError("its array is never closed, so it was cut short. Export it again.")


def parse(text: str) -> Any:
    """Return JSON data in which no number has lost a digit, or raise ``ValueError``."""
    try:
        value, end = _decoder.raw_decode(text)
    except json.JSONDecodeError as error:
        raise ValueError(f"{error.msg.removesuffix(' at')} at character {error.pos + 1}") from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if text[end:].strip():
        raise ValueError(f"Extra data at character {end + 1}")
    return value


def opened(names: Names, values: list[Any]) -> tuple[Names, list[Any]]:
    """Give each member of a ``properties`` object, or of its JSON text, a column of its own."""
    for index in _containers(names):
        inner = values[index]
        if type(inner) is str and inner.startswith("{"):
            inner = parse(inner)
        if type(inner) is dict:
            values[index] = None
            values += inner.values()
            names += _prefixed(names[index], tuple(inner))
    return names, values


def _record(line: int, value: Any) -> Record | Unreadable:
    if type(value) is not dict:
        return Unreadable(line, "it is not a JSON object")
    try:
        names, values = opened(_prefixed("", tuple(value)), list(value.values()))
    except ValueError as error:
        return Unreadable(line, f"its properties are not JSON: {error}")
    return line, names, values


@lru_cache(256)
def _containers(names: Names) -> list[int]:
    return [index for index, name in enumerate(names) if name.lower() in CONTAINERS]


@lru_cache(256)
def _prefixed(container: str, keys: Names) -> Names:
    return tuple(f"{container}.{key}" if container else key.strip() or key for key in keys)
