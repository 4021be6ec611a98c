"""A record as a ``track`` or ``identify`` call, with the mark by which it is known again.

An event's mark is the 16 bytes of its id. A change to how ids are derived would send every imported
event a second time.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from hashlib import blake2b
from typing import Any

from pug_async._support.snapshot import Unsendable, snapshot
from pug_async.encoding._ids import as_uuid
from pug_async.encoding._values import MAX_TEXT, as_trait
from pug_async.importer._errors import BadRowError
from pug_async.importer._plan import Column, Plan
from pug_async.importer._records import Names, Record
from pug_async.importer._types import NOTHING, Convert, as_text

Draft = tuple[bytes, str | None, tuple[Any, ...]]
"""A row's mark, its own id as a UUID if it has one, and the call's other arguments."""

_ROUNDED = re.compile(r"\d[.,]\d+E\+\d+")
_DRESSED = re.compile(r'\d+\.0|=".*"')
"""How a data frame writes a whole number, and how a file for a spreadsheet guards its zeros."""
_QUOTED = re.compile(r": '(-?\d+|(?i:true|false))(?:[.,](\d+))?',")
_DAY = 86_400_000
_Fields = list[tuple[int, str, Convert]]


def derive(prefix: bytes, content: str) -> bytes:
    """Return a mark that begins with a time, so that those of one file lie close together."""
    return prefix + blake2b(content.encode(errors="surrogatepass"), digest_size=10).digest()


def as_uuid7(mark: bytes) -> str:
    """Return the UUID of a derived mark."""
    h = mark.hex()
    return f"{h[:8]}-{h[8:12]}-7{h[13:16]}-8{h[17:20]}-{h[20:]}"


class Drafter:
    """Converts records by a plan. Raises ``BadRowError`` for one that cannot be sent truthfully."""

    def __init__(self, plan: Plan, fingerprint: str) -> None:
        self._plan, self._options = plan, plan.options
        self._file = bytes.fromhex(fingerprint)[:10]
        self._roles = plan.survey.roles
        self._converters = {c.name: self._converter(c) for c in plan.columns if c.key}
        self._layout = lru_cache(256)(self._lay_out)
        self.draft: Callable[[Record], Draft] = (
            self._person if self._options.profiles else self._event
        )

    def _event(self, record: Record) -> Draft:
        _, names, values = record
        fields, (at_who, at_kind, at_time, at_day, at_id, at_session) = self._layout(names)
        cells = [*values, None]  # Index -1 is a column that this row lacks.
        who = self._id(cells[at_who], "distinct_id")
        given = self._options.kind or cells[at_kind]
        if type(given) is not str or (kind := self._plan.kinds.get(given)) is None:
            self._check_time(cells[at_time], cells[at_day])
            advice = "may have only letters, digits, _ . and -. Map it with --rename-kind OLD=NEW"
            raise self._fault("kind", advice if given else "is empty")
        when = self._check_time(cells[at_time], cells[at_day])
        properties = _convert(fields, names, cells)
        milliseconds = int(when.timestamp() * 1000 + 0.001)
        prefix = milliseconds.to_bytes(6)
        content = f"{who!a} {given!a} {when.microsecond} "

        event_id, written = None, ascii(properties)
        if not (own := at_id >= 0 and _present(cells[at_id])):
            mark = derive(prefix, content + _untyped(written))
        elif event_id := as_uuid(own):
            mark = bytes.fromhex(event_id.replace("-", ""))
        else:
            event_id = as_uuid7(mark := derive(prefix, content + own))
            properties.setdefault("source_event_id", own)

        if not (session := at_session >= 0 and _present(cells[at_session])):
            session_id = _session(who, milliseconds - milliseconds % _DAY, "")
        else:
            session_id = as_uuid(session) or _session(who, 0, session)
        if own or len(written) > MAX_TEXT:
            self._shorten(properties)
        return mark, event_id, (who, kind, properties, when, session_id)

    def _person(self, record: Record) -> Draft:
        """A person may return to earlier traits, so a row is known by its place."""
        line, names, values = record
        fields, (at_who, at_alias, at_deleted) = self._layout(names)
        cells = [*values, None]
        who = self._id(cells[at_who], "external_id")
        if str(cells[at_deleted]).lower() in ("true", "1"):
            raise self._fault("deleted", "says that this person was deleted")
        traits = _convert(fields, names, cells)
        return self._file + line.to_bytes(6), None, (who, traits, _present(cells[at_alias]))

    def _lay_out(self, names: Names) -> tuple[_Fields, list[int]]:
        """Properties go in the order of their keys, so that of the columns changes no id."""
        places = {name: index for index, name in enumerate(names)}
        keys = self._plan.keys
        sent = sorted((name for name in places if name in keys), key=keys.__getitem__)
        roles = ["external_id", "anonymous_id", "deleted"]
        if not self._options.profiles:
            roles = ["distinct_id", "kind", "timestamp", "date", "event_id", "session_id"]
        return (
            [(places[name], keys[name], self._converters[name]) for name in sent],
            [places.get(self._roles[role], -1) if role in self._roles else -1 for role in roles],
        )

    def _converter(self, column: Column) -> Convert:
        convert = self._plan.converter(column)
        if self._options.profiles and column.type in ("json", "text"):
            return _trait if column.type == "json" else lambda value: _trait(convert(value))
        return convert

    def _check_time(self, value: Any, day: Any) -> Any:
        try:
            return self._plan.times.read_occurrence(self._options.timestamp or value, day)
        except BadRowError as error:
            raise BadRowError(f"{self._roles['timestamp']}: {error}") from None

    def _id(self, value: Any, role: str) -> str:
        if type(value) is not str:
            whole = type(value) is float and value.is_integer() and abs(value) < 2**53
            if whole or type(value) is int:
                return str(int(value))
            fault = "is empty" if value is None else "is neither text nor a whole number"
            raise self._fault(role, fault)
        if value.strip().lower() in _NOBODY:
            raise self._fault(role, "is empty")
        if "E+" in value and _ROUNDED.fullmatch(value):
            raise self._fault(role, "was rounded by a spreadsheet. Export that column as text")
        if (
            value[-1] in '0"'
            and _DRESSED.fullmatch(value)
            and self._roles[role] not in self._plan.typed
        ):
            raise self._fault(
                role,
                'has the form 12.0 or ="12", so it may not be the id that Pug knows.'
                f" Export it as plain text, or keep it so with --type '{self._roles[role]}=text'",
            )
        return value

    def _fault(self, role: str, what: str) -> BadRowError:
        return BadRowError(f"{self._roles[role]}: it {what}")

    def _shorten(self, properties: dict[str, Any]) -> None:
        for key in [k for k, v in properties.items() if type(v) is str and len(v) > MAX_TEXT]:
            if self._options.long_values == "cut":
                properties[key] = properties[key][:MAX_TEXT]
            elif self._options.long_values == "drop":
                del properties[key]
            else:
                raise BadRowError(
                    f"{key}: it is over Pug's {MAX_TEXT} characters."
                    " Run again with --long-values cut or drop"
                )


_NOBODY = NOTHING - {"na", "nil"}
"""Those two are also people's names."""


def _convert(fields: _Fields, names: Names, cells: list[Any]) -> dict[str, Any]:
    converted = {}
    try:
        for index, key, convert in fields:
            cell = cells[index]
            if cell is not None and cell != "" and (value := convert(cell)) is not None:
                converted[key] = value
    except BadRowError as error:
        raise BadRowError(f"{names[index]}: {error}") from None
    return converted


def _untyped(properties: str) -> str:
    """Make 2, 2.0 and "2.00" one value. A cell that is mended can change its column's type."""
    return _QUOTED.sub(_unquote, f"{properties[:-1]},").replace(".0,", ",")


def _unquote(match: re.Match[str]) -> str:
    value, fraction = match.groups("")
    return f": {value.title()}.{fraction.rstrip('0')}".rstrip(".") + ","


def _present(value: Any) -> str | None:
    text = None if value is None else as_text(value)
    return None if not text or text.lower() in NOTHING else text


def _trait(value: Any) -> Any:
    try:
        copy = snapshot({"trait": value}) if type(value) in (dict, list) else {"trait": value}
        return as_trait(copy)["trait"] if type(copy) is dict else as_trait(copy)
    except Unsendable as error:
        raise BadRowError(f"it {error}") from None


@lru_cache(4096)
def _session(who: str, milliseconds: int, own: str) -> str:
    return as_uuid7(derive(milliseconds.to_bytes(6), f"{who!a} {own}"))
