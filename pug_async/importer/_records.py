"""What the readers of each format share: records, and lines of a bounded length."""

import sys
import time
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, NamedTuple, TextIO, TypeVar

from pug_async.importer._errors import BadImportError

MAX_LINE = 1024 * 1024
"""In characters. It is twice the largest event that can be sent."""
TOO_LONG = f"the line is over {MAX_LINE:,} characters"
_HOPELESS = 64 * MAX_LINE
_TURN = 200
_TURN_SECONDS = 0.001

_T = TypeVar("_T")
Names = tuple[str, ...]
Record = tuple[int, Names, list[Any]]
"""A row's first line, its columns' names, and their values."""


class Unreadable(NamedTuple):
    """A row that could not be split into columns."""

    line: int
    reason: str
    text: str = ""


def politely(items: Iterable[_T]) -> Iterator[_T]:
    """Yield items, letting go of the GIL now and then, so that the event loop is not held up."""
    rest = iter(items)
    while some := list(islice(rest, _TURN)):
        yield from some
        if sys.getswitchinterval() > _TURN_SECONDS:  # Else the interpreter is prompt enough.
            time.sleep(0)


class Lines:
    """Yields each line, and an empty string in place of one that is too long."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self.characters = 0
        self.last = "\n"

    def __iter__(self) -> Iterator[str]:
        read = self._text.readline
        while line := read(MAX_LINE + 1):
            self.characters += len(line)
            if len(line) > MAX_LINE and line[-1] != "\n":
                line = self._skip()
            self.last = line
            yield line

    def _skip(self) -> str:
        for _ in range(_HOPELESS // MAX_LINE):
            if self._text.readline(MAX_LINE)[-1:] in ("", "\n"):
                return ""
        raise BadImportError(
            f"a line is over {_HOPELESS:,} characters, and a row may have {MAX_LINE:,}."
            " Export it with one row on each line."
        )
