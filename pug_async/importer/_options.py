"""How to read a file, as plain data."""

import io
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from zoneinfo import ZoneInfo

from pug_async.importer._errors import BadImportError

TYPES = ("text", "integer", "number", "boolean", "time")
CHOICES = {
    "format": ("csv", "json"),
    "vendor": ("posthog", "mixpanel", "none"),
    "decimal": ("point", "comma"),
    "date_order": ("dmy", "mdy", "ymd"),
    "epoch": ("s", "ms", "us", "ns", "excel", "local"),
    "repeated_hour": ("first", "second"),
    "quotes": ("double", "none"),
    "overlap": ("skip", "send"),
    "long_values": ("reject", "cut", "drop"),
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Options:
    """How to read a file. ``None`` means: as the file shows, and stop if it is ambiguous.

    Every field is JSON data, and is the flag of the same name. Columns are named in any letter
    case. A bad value raises ``BadImportError``.

    Attributes:
        profiles: The rows are people and their traits, not events.
        id_column: Whose row it is.
        kind_column: What happened.
        timestamp_column: When it happened.
        event_id_column: The event's own id. ``""`` means that no column is.
        session_column: The event's session. ``""`` means that no column is.
        kind: One kind for every row, in place of a column.
        timestamp: One time for every row, in place of a column.
        skip: Columns to leave out.
        rename: Columns, and the property that each becomes.
        rename_kind: Kinds as the file has them, and what each becomes.
        type: Columns, each with ``text``, ``integer``, ``number``, ``boolean`` or ``time``.
        long_values: For text over Pug's limit: ``reject`` the row, ``cut`` or ``drop`` the value.
        overlap: For a row with no id that is identical to one sent from another file: ``skip`` it
            as the same event, or ``send`` it as another. Either needs the checkpoint.
        timezone: The zone of times that name none, such as ``UTC`` or ``Europe/Berlin``.
        date_order: ``dmy``, ``mdy`` or ``ymd``, for dates such as 03/04/2026.
        epoch: What a time that is a number counts: ``s``, ``ms``, ``us``, ``ns``, ``excel`` days,
            or ``local``, which is any of the first four on the clock of ``timezone``.
        repeated_hour: ``first`` or ``second``, for the hour that comes twice as clocks go back.
        decimal: ``point`` or ``comma``.
        format: ``csv`` or ``json``.
        vendor: ``posthog``, ``mixpanel`` or ``none``.
        encoding: The file's encoding, if not UTF-8.
        delimiter: The character between cells.
        quotes: ``double``, or ``none`` for a database's dump in which ``"`` is only a character.
        header_line: The line that has the columns' names, from 1.
    """

    profiles: bool = False
    id_column: str | None = None
    kind_column: str | None = None
    timestamp_column: str | None = None
    event_id_column: str | None = None
    session_column: str | None = None
    kind: str | None = None
    timestamp: str | None = None
    skip: list[str] = field(default_factory=list)
    rename: dict[str, str] = field(default_factory=dict)
    rename_kind: dict[str, str] = field(default_factory=dict)
    type: dict[str, str] = field(default_factory=dict)
    long_values: str = "reject"
    overlap: str = "skip"
    timezone: str | None = None
    date_order: str | None = None
    epoch: str | None = None
    repeated_hour: str | None = None
    decimal: str | None = None
    format: str | None = None
    vendor: str | None = None
    encoding: str | None = None
    delimiter: str | None = None
    quotes: str | None = None
    header_line: int | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            flag = name.replace("_", "-")
            _need(getattr(self, name) in (None, *choices), f"--{flag} takes {', '.join(choices)}")
        _need(set(self.type.values()) <= set(TYPES), f"--type takes COLUMN={'|'.join(TYPES)}")
        _need(not isinstance(self.skip, str), "skip takes a list of columns")
        _need(
            all(key[:1] not in ("", "$") for key in self.rename.values()),
            "--rename takes a name that does not begin with $",
        )
        _need(
            self.delimiter is None or (len(self.delimiter) == 1 and self.delimiter not in '"\r\n'),
            "--delimiter takes one character, such as ';'",
        )
        _need(self.header_line is None or self.header_line > 0, "--header-line counts from 1")
        _need(not (self.kind and self.kind_column), "give --kind or --kind-column, not both")
        _need(
            not (self.timestamp and self.timestamp_column),
            "give --timestamp or --timestamp-column, not both",
        )
        _need(self.epoch != "local" or bool(self.timezone), "--epoch local needs --timezone")
        zone_named(self.timezone)
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except LookupError:
            raise BadImportError("--encoding takes a name such as cp1252 or utf-16") from None


def zone_named(name: str | None) -> tzinfo | None:
    """Return the zone that ``--timezone`` names."""
    try:
        return None if name is None else UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        raise BadImportError("--timezone takes UTC or a name such as Europe/Berlin") from None


def _need(holds: bool, advice: str) -> None:
    if not holds:
        raise BadImportError(advice)
