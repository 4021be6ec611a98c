"""The first pass: learning what a file holds, and what it leaves open, before anything is sent."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from typing import Any

from pug_async.importer._errors import AmbiguousError, BadImportError, BadRowError
from pug_async.importer._evidence import Evidence
from pug_async.importer._options import Options
from pug_async.importer._records import Names, Record, Unreadable
from pug_async.importer._roles import find_roles
from pug_async.importer._table import Table
from pug_async.importer._times import Times
from pug_async.importer._vendors import NONE, recognise

MAX_COLUMNS = 20_000
MAX_KINDS = 100_000
_WHEN = ("timestamp", "date")


class Survey:
    """Reads a whole table. Raises ``BadImportError`` if it lacks a column that it needs."""

    def __init__(self, table: Table, options: Options) -> None:
        self.table, self.options = table, options
        self.rows = 0
        self.written = table.header.names if table.header else ()
        """The columns whose cells are CSV's."""
        self.columns = {name: self._evidence(name) for name in self.written}
        self.vendor = NONE
        self.roles: dict[str, str] = {}
        self.kinds: dict[str, None] = {}
        self.questions: dict[str, str] = {}
        """What is ambiguous, each with the place where it first was."""
        self._times: Times | None = None
        self._undecided_on = self._usable = 0
        self._first_fault = ""

        for chunk in table.chunks():
            self._take(chunk)
        if self.rows and not self.columns:
            raise BadImportError(f"no row can be read. {self._first_fault}. Check --format.")
        if self.columns:
            self._find_roles()
        if not (self._times and self._times.needed_day):
            self.roles.pop("date", None)
        if self.rows and not self._usable and not self.questions:
            raise BadImportError(f"no row can be imported. {self._first_fault}.")
        self.date_order = options.date_order or self._proven_order()

    @property
    def timezone(self) -> str | None:
        """The zone of times that name none."""
        return self.options.timezone or self.vendor.timezone

    def _evidence(self, name: str) -> Evidence:
        return Evidence(written=name in self.written, thorough=bool(self.options.type))

    def _take(self, chunk: list[Record | Unreadable]) -> None:
        self.rows += len(chunk)
        shapes: defaultdict[Names, list[Record]] = defaultdict(list)
        for record in chunk:
            if isinstance(record, Unreadable):
                self._first_fault = self._first_fault or f"On line {record.line}, {record.reason}"
            else:
                shapes[record[1]].append(record)
        for name in (name for names in shapes for name in names if name not in self.columns):
            self.columns[name] = self._evidence(name)
        if len(self.columns) > MAX_COLUMNS:
            raise BadImportError(f"it has over {MAX_COLUMNS:,} columns. Export fewer.")
        if shapes and not self.roles:
            self._find_roles()
        for names, records in shapes.items():
            lines, _, rows = zip(*records, strict=True)
            self._take_columns(dict(zip(names, zip(*rows, strict=True), strict=True)), lines)

    def _take_columns(self, cells: dict[str, Sequence[Any]], lines: Sequence[int]) -> None:
        """A row with no time, such as a line of totals, has no say in the columns' types."""
        if "timestamp" in self.roles:
            times, days = (cells.get(self.roles.get(r, ""), repeat(None)) for r in _WHEN)
            if not all(timed := self._check_times(lines, times, days)):
                lines = list(compress(lines, timed))
                cells = {name: list(compress(column, timed)) for name, column in cells.items()}
        self._usable += len(lines)
        settled = self.roles.get("kind"), self.roles.get("timestamp")
        for name, column in cells.items():
            if name not in settled:
                self.columns[name].observe(column, lines)
        kinds = cells.get(self.roles.get("kind", ""), ())
        self.kinds |= dict.fromkeys([kind for kind in kinds if type(kind) is str])
        if len(self.kinds) > MAX_KINDS:
            raise BadImportError(f"it has over {MAX_KINDS:,} kinds. Check --kind-column.")

    def _check_times(
        self, lines: Sequence[int], times: Iterable[Any], days: Iterable[Any]
    ) -> list[bool]:
        reader = self._times = self._times or Times(
            self.options, self.timezone, self.options.date_order
        )
        timed = []
        for line, time, day in zip(lines, times, days, strict=False):
            try:
                reader.read_occurrence(time, day)
                timed.append(True)
            except BadRowError as error:
                timed.append(False)
                fault = f"line {line}, column {self.roles['timestamp']!r}: {error}"
                self._first_fault = self._first_fault or f"On {fault}"
                if isinstance(error, AmbiguousError):
                    self.questions.setdefault(str(error), f"{fault}.")
            if reader.undecided and not self._undecided_on:
                self._undecided_on = line
        return timed

    def _find_roles(self) -> None:
        """JSON can bring a new column at any row, so the first answer is checked at the end."""
        self.vendor = recognise(self.columns, self.options.vendor)
        roles = find_roles(self.columns, self.vendor, self.options)
        for role in ("kind", "timestamp"):
            if self.roles and (before := self.roles.get(role)) != roles.get(role):
                raise BadImportError(
                    f"{before!r} and {roles.get(role)!r} could each be the {role}."
                    f" Choose with --{role}-column."
                )
        self.roles = roles

    def _proven_order(self) -> str | None:
        orders = self._times.orders if self._times else set()
        if len(orders) > 1 or (self._undecided_on and not orders):
            cause = (
                "some dates begin with the day and some with the month"
                if orders
                else f"the date on line {self._undecided_on} could begin with the day or the month"
            )
            self.questions["order"] = (
                f"column {self.roles['timestamp']!r}: {cause}. Give --date-order dmy or mdy."
            )
        return min(orders, default=None)
