"""From a survey to a decision about every column and kind."""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from pug_async.importer._errors import BadImportError, BadRowError
from pug_async.importer._naming import FILTERABLE_KEY, legal, name_kinds
from pug_async.importer._numbers import MARKS
from pug_async.importer._roles import column_named, short_name
from pug_async.importer._survey import Survey
from pug_async.importer._times import Times
from pug_async.importer._types import Convert, converter, written_text
from pug_async.schema import catalog

_CODE = re.compile(
    r"(^|[\W_])(?i:id|zip|zipcode|postcode|postal.?code|phone|sku|version|ip)$|[a-z](Id|ID|Version)$"
)
"""The names of columns whose digits are a code, not an amount."""
_MOST_NAMED = 20


@dataclass(frozen=True, slots=True)
class Column:
    """What becomes of one column.

    Attributes:
        name: Its name in the file.
        use: ``property``, ``automatic`` (property), ``trait``, ``skipped``, or a role such as
            ``distinct_id``.
        key: The name that a property or trait is sent under.
        type: ``text``, ``integer``, ``number``, ``boolean``, ``time`` or ``json``.
    """

    name: str
    use: str
    key: str = ""
    type: str = "text"


class Plan:
    """Decides, or raises ``BadImportError`` with every question that the file leaves open."""

    def __init__(self, survey: Survey) -> None:
        self.survey, self.options = survey, survey.options
        options, names = self.options, survey.columns
        self.times = Times(options, survey.timezone, survey.date_order)
        self.kinds = name_kinds(
            [options.kind] if options.kind else survey.kinds, survey.vendor, options.rename_kind
        )
        self.keys: dict[str, str] = {}
        """The key of each column that is sent, as the encoder and ``before_send`` see it."""
        self.marks: dict[str, str] = {}
        self._questions = list(survey.questions.values())
        self._skipped = {column_named(name, names) for name in options.skip if names}
        self._renamed = {column_named(n, names): to for n, to in options.rename.items() if names}
        self.typed = {column_named(n, names): to for n, to in options.type.items() if names}
        self._catalog_fields = {
            (spelling, field.type)
            for kind in self.kinds.values()
            if kind in catalog()
            for spelling, field in catalog()[kind].by_spelling.items()
        }
        self._check_constants()
        self._choose_keys()
        self.columns = [column for name in names if (column := self._decide(name))]
        if self._questions:
            raise BadImportError("\n".join(self._questions))
        self.notes = tuple(self._notes())

    @property
    def digest(self) -> str:
        """The same for two plans only if they make the same events of the same rows."""
        o, survey = self.options, self.survey
        facts = (self.columns, self.marks, survey.timezone, survey.date_order)
        return hashlib.sha256(ascii((facts, o.epoch, o.kind, o.timestamp)).encode()).hexdigest()[
            :16
        ]

    def converter(self, column: Column) -> Convert:
        """Return the quickest function that is right for a column's cells."""
        name, mark = column.name, self.marks.get(column.name, "point")
        if column.type == "text" and name in self.survey.written:
            return written_text
        checked = self.survey.columns[name].bare and mark == "point" and name not in self.typed
        if checked and column.type in ("integer", "number"):
            return int if column.type == "integer" else float
        return converter(column.type, mark, self.times.read)

    def _check_constants(self) -> None:
        if self.options.kind and not self.kinds:
            raise BadImportError("--kind takes a name of letters, digits, _ . and -")
        try:
            if self.options.timestamp:
                self.times.read_occurrence(self.options.timestamp)
        except BadRowError as error:
            raise BadImportError(f"--timestamp: {error}.") from None
        if self.times.undecided:
            raise BadImportError(
                "--timestamp could begin with the day or the month. Give ISO 8601."
            )

    def _choose_keys(self) -> None:
        """A name that must change gives way to one that need not."""
        vendor, roles = self.survey.vendor, self.survey.roles
        wanted = {}
        for name, evidence in self.survey.columns.items():
            short = short_name(name)
            role = next((role for role, column in roles.items() if column == name), None)
            # An email address that serves as a person's id is still a trait.
            if role and not (role == "external_id" and "mail" in name.lower()):
                continue
            if name in self._renamed:
                wanted[name] = self._renamed[name]
            elif name in vendor.skipped or (short[:1] == "$" and short in vendor.skipped):
                self._skipped.add(name)
            elif evidence.lines:
                wanted[name] = (legal(short) if vendor.name else short).lstrip("$") or "_"
        taken: set[str] = set()
        for name in sorted(
            wanted, key=lambda n: (n not in self._renamed, wanted[n] != short_name(n))
        ):
            key = wanted[name]
            if name not in self._skipped:
                if key in taken and name in self._renamed:
                    raise BadImportError(
                        f"--rename gives two columns the name {key!r}. Change one."
                    )
                while key in taken:
                    key = f"{vendor.name.lower() or 'other'}_{key}"
                taken.add(key)
                self.keys[name] = key

    def _decide(self, name: str) -> Column | None:
        if name not in self.keys:
            for role, column in self.survey.roles.items():
                if column == name:
                    return Column(
                        name, role, type="time" if role in ("timestamp", "date") else "text"
                    )
            return Column(name, "skipped", type="") if name in self._skipped else None
        if self.options.profiles:
            return Column(name, "trait", self.keys[name], self._type(name))
        if name not in self._renamed and (
            key := self.survey.vendor.automatic.get(short_name(name))
        ):
            return Column(name, "automatic", key)
        return Column(name, "property", self.keys[name], self._type(name))

    def _type(self, name: str) -> str:
        asked, key = self.typed.get(name), self.keys[name]
        if not asked and name in self.survey.written and _CODE.search(name):
            return "text"
        if asked not in (None, "integer", "number"):
            return str(asked)
        self.marks[name] = mark = self._mark(name)
        found = self.survey.columns[name].type(mark, doubles_only=self.options.profiles)
        # The encoder gives a well-known event's fields their types, so the other rows follow.
        if found == "integer" and (key, "double") in self._catalog_fields:
            found = "number"
        if found in ("integer", "number") and (key, "string") in self._catalog_fields:
            found = "text"
        return asked or found

    def _mark(self, name: str) -> str:
        columns, header = self.survey.columns, self.survey.table.header
        if self.options.decimal or not columns[name].marked or not header:
            return self.options.decimal or "point"
        fitting = self._fitting(name)
        if len(fitting) == 2 or (not fitting and name in self.typed):
            proven = {m for n in self.keys if len(fit := self._fitting(n)) == 1 for m in fit}
            if len(proven) == 1:
                fitting = list(proven)
            elif (
                header.delimiter != ";"
                and columns[name].type("comma", but_for_text=True) == "integer"
            ):
                fitting = ["point"]  # 1.234, in a file with no sign of decimal commas.
            else:
                fitting = list(MARKS)
        if len(fitting) == 2 or (fitting == ["comma"] and header.delimiter == ","):
            self._questions.append(
                f"column {name!r}: its numbers depend on the decimal mark, as 1,234 and 1.234 do."
                f" Give --decimal point or comma, or keep them as text with --type '{name}=text'."
            )
        return fitting[0] if fitting else "point"

    def _fitting(self, name: str) -> list[str]:
        """Return the decimal marks under which a column is all numbers."""
        evidence = self.survey.columns[name]
        if not evidence.marked or (_CODE.search(name) and name not in self.typed):
            return []
        types = {mark: evidence.type(mark, but_for_text=name in self.typed) for mark in MARKS}
        return [mark for mark, found in types.items() if found in ("integer", "number")]

    def _notes(self) -> Iterator[str]:
        """Everything that reaches Pug otherwise than the file has it."""
        survey = self.survey
        sent = [column for column in self.columns if column.key]
        if survey.vendor.name:
            yield f"Read as an export from {survey.vendor.name}. Repeated events go once."
        if survey.vendor.name == "Mixpanel" and not (self.options.epoch or self.options.profiles):
            yield (
                "Times are read as UTC. If the project exports its local time, as those from"
                " before 2023 can, give --epoch local and --timezone."
            )
        yield from _some("Kinds renamed", [f"{a} -> {b}" for a, b in self.kinds.items() if a != b])
        renamed = [c for c in sent if c.key != short_name(c.name) and c.name not in self._renamed]
        yield from _some("Columns renamed", [f"{short_name(c.name)} -> {c.key}" for c in renamed])
        yield from _some("Columns left out", [c.name for c in self.columns if c.use == "skipped"])
        fields = {
            f"{field.name} -> {field.json_name} in {kind}": None
            for kind in self.kinds.values()
            if kind in catalog()
            for field in catalog()[kind].fields
            if field.name != field.json_name and field.name in self.keys.values()
        }
        yield from _some("Named as in Pug's well-known events", list(fields))
        yield from _some(
            "Pug cannot filter on these names, which --rename changes",
            [c.key for c in sent if c.use != "automatic" and not FILTERABLE_KEY.fullmatch(c.key)],
        )
        yield from _some(
            "Sent as text, which --type changes, because not every value is a plain number",
            [
                f"{c.name} (line {line})"
                for c in sent
                if c.name in self.marks and c.type == "text"
                if (line := survey.columns[c.name].spoiled_on)
            ],
        )
        if survey.date_order and not self.options.date_order:
            first = "day" if survey.date_order == "dmy" else "month"
            yield f"Dates begin with the {first}, as those past the 12th show."
        if self.options.long_values in ("cut", "drop"):
            fate = "cut" if self.options.long_values == "cut" else "left out"
            yield f"Values over Pug's limit are {fate}."


def _some(title: str, entries: list[str]) -> Iterator[str]:
    if entries:
        more = len(entries) - _MOST_NAMED
        rest = f" and {more} more" if more > 0 else ""
        yield f"{title}: {', '.join(entries[:_MOST_NAMED])}{rest}."
