"""Reading CSV and TSV: finding the header, and splitting the rows below it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pug_async.importer._errors import BadImportError
from pug_async.importer._json import opened
from pug_async.importer._options import Options
from pug_async.importer._records import TOO_LONG, Lines, Names, Record, Unreadable
from pug_async.importer._roles import CONTAINERS, count_roles

_DELIMITERS = ",;\t|"
_LINES_SEARCHED = 50


class Header(NamedTuple):
    """Where a table begins, and how it is written."""

    line: int
    """The header's last line."""
    delimiter: str
    cells: list[str]

    @property
    def names(self) -> Names:
        """A distinct name for each column. PostHog's tables put ``*.`` before theirs."""
        seen: Counter[str] = Counter()
        names = []
        for index, cell in enumerate(self.cells, 1):
            name = re.sub(r"\s+", " ", cell).removeprefix("*.") or f"column_{index}"
            seen[name] += 1
            names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
        return tuple(names)


def find_header(lines: Lines, options: Options) -> Header | None:
    """Return the row, near the top, that names the most of the columns that an import needs."""
    first = (options.header_line or 1) - 1
    top = list(islice(lines, first, first + _LINES_SEARCHED))
    found = []
    for index in range(min(1, len(top)) if options.header_line else len(top)):
        for delimiter in options.delimiter or _DELIMITERS:
            reader = csv.reader(top[index:], delimiter=delimiter, skipinitialspace=True)
            with suppress(csv.Error):
                if any(cells := [cell.strip("\ufeff").strip() for cell in next(reader)]):
                    header = Header(first + index + reader.line_num, delimiter, cells)
                    roles = count_roles(header.names, options)
                    found.append(((roles, len(cells) > 1, -index, len(cells)), header))
    if not found and "" in top:
        raise BadImportError(f"{TOO_LONG}. Export it with one row on each line.")
    return max(found, key=lambda entry: entry[0])[1] if found else None


def read_rows(lines: Lines, header: Header, quotes: str | None) -> Iterator[Record | Unreadable]:
    """Yield each row below the header that is not empty, or the header again."""
    names, strip = header.names, str.strip
    nested = any(name.lower() in CONTAINERS for name in names)
    named = max(index for index, cell in enumerate(header.cells, 1) if cell)
    reader = csv.reader(
        islice(lines, header.line, None),
        delimiter=header.delimiter,
        skipinitialspace=header.delimiter != " ",
        quoting=csv.QUOTE_NONE if quotes == "none" else csv.QUOTE_MINIMAL,
        strict=True,
    )
    # A TSV often has no quoting, and then two stray quotes would make one cell of several rows.
    wary = header.delimiter == "\t" and quotes is None
    while True:
        line = header.line + reader.line_num + 1
        try:
            cells = list(map(strip, next(reader)))
        except StopIteration:
            return
        except csv.Error as error:
            if header.line + reader.line_num > line:
                raise BadImportError(
                    f"the quote that opens on line {line} does not close properly, so the rows"
                    ' after it cannot be told apart. Close it, and write a quote in text as "".'
                    " If the file has no quoting, give --quotes none."
                ) from None
            yield Unreadable(line, f"it is not valid CSV: {error}", lines.last)
            continue
        if wary and header.line + reader.line_num > line and _holds_row(cells, named):
            raise BadImportError(
                f"the quotes that open on line {line} seem to enclose other rows. Give --quotes"
                " none if the file has no quoting, or --quotes double if that is one cell."
            )
        if not lines.last:
            yield Unreadable(line, TOO_LONG)
        elif not any(cells) or cells == header.cells:
            continue
        elif len(cells) != len(names) and (len(cells) < named or any(cells[len(names) :])):
            reason = f"it has {len(cells)} cells, and the header has {named}"
            yield Unreadable(line, reason, header.delimiter.join(cells))
        else:
            if len(cells) != len(names):
                cells = (cells + [""] * len(names))[: len(names)]
            try:
                yield (line, *opened(names, cells)) if nested else (line, names, cells)
            except ValueError as error:
                reason = f"its properties are not JSON: {error}"
                yield Unreadable(line, reason, header.delimiter.join(cells[: len(names)]))


def _holds_row(cells: list[str], width: int) -> bool:
    return any(cell.count("\t") >= max(1, width - 1) for cell in cells)
