"""Times as people and programs write them, read without a guess."""

import re
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Decimal
from functools import lru_cache
from typing import Any

from pug_async._support.extras import needs_extra
from pug_async.importer._errors import AmbiguousError, BadRowError
from pug_async.importer._options import Options, zone_named

with needs_extra("import"):
    from dateutil import parser

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LAST = datetime(2300, 1, 1, tzinfo=UTC)
"""Pug's store holds no later time."""
_EXCEL_EPOCH = datetime(1899, 12, 30)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_USUAL_SECONDS = (631_152_000, 4_102_444_800)
"""1990 to 2100, in which no count of one unit looks like a count of another."""

_NUMBER = re.compile(r"-?[0-9]{1,20}([.,][0-9]+)?")
_COMPACT = re.compile(r"(19|20)\d{6}(\d{6})?")
_CLOCK = re.compile(
    r"(?<![\d+:])(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?:\s*([ap])\.?m\b\.?)?", re.IGNORECASE
)
_NUMERIC_DATE = re.compile(r"(?<![\d:])(\d{1,4})([-/.]) ?(\d\d?)\2 ?(\d{1,4})(?![\d:])")
_BEFORE_OFFSET = re.compile(r"(GMT|UTC)\s*(?=[+-]\d)|\(.*\)$")
_FULL_YEAR = re.compile(r"(?<![\d+])(19|2\d)\d\d")
_SHORT_YEAR = "its year has two digits, so its order is unclear. Give --date-order dmy, mdy or ymd"
_UNREADABLE = "it is not a date and time"


class Times:
    """Reads one file's times.

    With no ``order``, 03/04/2026 is read provisionally. ``orders`` then tells what the file's other
    dates have proved, and ``undecided`` whether it matters.
    """

    def __init__(self, options: Options, zone: str | None, order: str | None) -> None:
        self._options = options
        self._zone = zone_named(zone)
        self._order = order
        self._day = lru_cache(16_384)(self._read_day)
        self.orders: set[str] = set()
        self.undecided = self.needed_day = False

    def read(self, value: Any) -> datetime:
        """Return the moment in UTC, or raise ``BadRowError``."""
        try:
            if type(value) is not str:
                moment = self._read_number(value)
            elif value[4:5] == "-" == value[7:8]:
                try:
                    moment = datetime.fromisoformat(value)
                except ValueError:
                    moment = self._read_text(value)
            elif _NUMBER.fullmatch(value):
                moment = self._read_number(value)
            else:
                moment = self._read_text(value)
            if moment.tzinfo is not UTC:
                moment = (moment if moment.tzinfo else self._localise(moment)).astimezone(UTC)
        except (ValueError, ArithmeticError):
            raise BadRowError(_UNREADABLE) from None
        return moment

    def read_occurrence(self, value: Any, day: Any = None) -> datetime:
        """Return when an event happened. ``day`` completes a bare time of day."""
        if value is None or value == "":
            raise BadRowError("it is empty")
        if day and type(value) is str and _CLOCK.match(value):
            value, self.needed_day = f"{day} {value}", True
        if not EPOCH <= (moment := self.read(value)) < _LAST:
            raise BadRowError("it is outside the years 1970 to 2299")
        return moment

    def _read_number(self, value: Any) -> datetime:
        if type(value) not in (str, int, float):
            raise BadRowError(_UNREADABLE)
        text, unit = str(value), self._options.epoch
        number = int(text) if text.isdigit() else Decimal(text.replace(",", "."))
        if unit == "excel":
            return _EXCEL_EPOCH + timedelta(seconds=round(number * 86_400))
        if unit in _PER_SECOND:
            return EPOCH + timedelta(0, 0, int(number * 10**6 // _PER_SECOND[unit]))
        for scale in _PER_SECOND.values():
            if _USUAL_SECONDS[0] * scale <= number < _USUAL_SECONDS[1] * scale:
                moment = EPOCH + timedelta(0, 0, int(number * 10**6 // scale))
                return moment.replace(tzinfo=None) if unit == "local" else moment
        if _COMPACT.fullmatch(text):
            return datetime.fromisoformat(f"{text[:8]}T{text[8:] or '00'}")
        raise BadRowError("it is a number in no usual unit. Say what it counts with --epoch")

    def _read_text(self, text: str) -> datetime:
        """The clock is taken off, so that the slow parser sees each day only once."""
        if len(text) > 100:
            raise BadRowError(_UNREADABLE)
        if clock := _CLOCK.search(text):
            day, zone_name = self._day(f"{text[: clock.start()]}00:00{text[clock.end() :]}")
            hour, minute, second, fraction, half = clock.groups("0")
            hours = int(hour)
            if half != "0" and hours <= 12:
                hours = hours % 12 + (12 if half in "pP" else 0)
            day += timedelta(0, 0, int(fraction[:6].ljust(6, "0")))
            moment = day.replace(hour=hours, minute=int(minute), second=int(second))
        else:
            moment, zone_name = self._day(text)
        return self._localise(moment, zone_name) if zone_name else moment

    def _read_day(self, text: str) -> tuple[datetime, str | None]:
        """Return the time, and its zone's abbreviation if that is all it has."""
        unknown: list[str] = []

        def zone(name: str | None, offset: int | None) -> Any:
            if name and offset is None:
                unknown.append(name)
            return offset

        # dateutil reads GMT+1 as POSIX does, which is the opposite of what people mean.
        text = _NUMERIC_DATE.sub(self._iso_date, _BEFORE_OFFSET.sub("", text), count=1)
        short = not _FULL_YEAR.search(text)
        order = {"dayfirst": short and self._order == "dmy"}
        order["yearfirst"] = short and self._order == "ymd"
        one, other = (
            parser.parse(text, default=datetime(n, n, n), tzinfos=zone, **order) for n in (1, 3)
        )
        if one != other:
            raise BadRowError("it lacks a day, a month or a year")
        if short and self._order is None:
            raise AmbiguousError(_SHORT_YEAR)
        return one, unknown[0] if unknown else None

    def _iso_date(self, match: re.Match[str]) -> str:
        first, _, second, third = match.groups()
        order = "ymd" if len(first) == 4 else self._order
        if order is None:
            if len(third) != 4:
                raise AmbiguousError(_SHORT_YEAR)
            order = "mdy" if int(second) > 12 else "dmy"
            if max(int(first), int(second)) <= 12:
                self.undecided |= int(first) != int(second)
            elif min(int(first), int(second)) <= 12 and max(int(first), int(second)) <= 31:
                self.orders.add(order)
        parts = dict(zip(order, map(int, (first, second, third)), strict=True))
        if parts["y"] < 100:
            parts["y"] += 2000 if parts["y"] < 70 else 1900
        return "{y:04}-{m:02}-{d:02}".format_map(parts)

    def _localise(self, moment: datetime, zone_name: str | None = None) -> datetime:
        if self._zone is None:
            what = "only an abbreviation for its zone" if zone_name else "no time zone"
            raise AmbiguousError(f"it has {what}. Give --timezone, such as UTC or Europe/Berlin")
        first, second = _both(moment, self._zone)
        if zone_name:
            if zone_name not in (first.tzname(), second.tzname()):
                raise BadRowError("its zone is not that of --timezone")
            return first if zone_name == first.tzname() else second
        if (before := first.utcoffset()) == (after := second.utcoffset()):
            return first
        if before < after:  # type: ignore[operator]
            raise BadRowError("the clocks of --timezone skipped that time")
        if self._options.repeated_hour is None:
            raise AmbiguousError(
                "it came twice, as the clocks went back. Give --repeated-hour first or second"
            )
        return first if self._options.repeated_hour == "first" else second


def _both(moment: datetime, zone: tzinfo) -> tuple[datetime, datetime]:
    first = datetime.combine(moment, moment.time(), zone)
    return first, first if zone is UTC else first.replace(fold=1)
