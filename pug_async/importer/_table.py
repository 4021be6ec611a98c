"""A source as chunks of records, whatever its format."""

import re
from collections.abc import Generator, Iterator
from typing import TextIO

from pug_async.importer import _csv, _json
from pug_async.importer._errors import BadImportError
from pug_async.importer._options import Options
from pug_async.importer._records import MAX_LINE, Lines, Record, Unreadable
from pug_async.importer._source import Source

CHUNK = 1000
"""The most rows that are held, and the most that Pug takes in a request."""
_SPREAD_JSON = re.compile(r"\[\s*([{\]]|$)|\{[ \t]*\n")
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(\.gz)?$", re.IGNORECASE)


class Table:
    """Looks at the top of a source to learn its format."""

    def __init__(self, source: Source, options: Options) -> None:
        self._source, self._quotes = source, options.quotes
        self.header: _csv.Header | None = None
        with source.text() as text:
            top = text.read(4096).lstrip()
        if not top:
            raise BadImportError("it is empty. Check the export that made it.")
        self._spread = bool(_SPREAD_JSON.match(top))
        is_json = self._spread or top.startswith("{") or _JSON_NAME.search(source.name)
        if options.format == "csv" or not (options.format or is_json):
            with source.text() as text:
                self.header = _csv.find_header(Lines(text), options)
            if self.header is None:
                raise BadImportError("it has no header. Give its line with --header-line.")

    def __str__(self) -> str:
        if self.header:
            return f"CSV split at {self.header.delimiter!r}, header on line {self.header.line}"
        return "JSON" if self._spread else "JSON Lines"

    def chunks(self) -> Generator[list[Record | Unreadable], None, None]:
        """Read it from the start. The chunks end at the same rows every time."""
        with self._source.text() as text:
            lines, full_at = Lines(text), 2 * MAX_LINE
            chunk = []
            for record in self._records(text, lines):
                chunk.append(record)
                if len(chunk) == CHUNK or lines.characters > full_at:
                    yield chunk
                    chunk, full_at = [], lines.characters + 2 * MAX_LINE
            if chunk:
                yield chunk

    def _records(self, text: TextIO, lines: Lines) -> Iterator[Record | Unreadable]:
        if self.header:
            return _csv.read_rows(lines, self.header, self._quotes)
        return _json.read_values(text, lines) if self._spread else _json.read_lines(lines)
