"""Giving a well-known event's properties the schema's names and types, and checking its rules."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from pug_async._support.snapshot import Unsendable
from pug_async.encoding._values import as_scalar
from pug_async.schema import CatalogEvent, Violation
from pug_proto import message_class

_Duration = message_class("google.protobuf.Duration")
_LONGEST_DURATION = 315_576_000_000


def conform(entry: CatalogEvent, given: dict[Any, Any]) -> tuple[dict[Any, Any], list[Violation]]:
    """Return the properties to send and the rules that they break. Extra keys pass through."""
    known = entry.by_spelling
    properties = {
        known[key].json_name if key in known else key: value
        for key, value in given.items()
        if value is not None
    }
    broken = []
    for field in entry.fields:
        if field.json_name not in properties:
            if field.required:
                broken.append(Violation(field.name, "value is required", "required"))
            continue
        convert, expected = _TYPES[field.type]
        try:
            value = convert(properties[field.json_name])
        except Exception:
            broken.append(Violation(field.name, f"must be {expected}", "type"))
            continue
        for rule_id, message, holds in field.checks:
            if not holds(value):
                broken.append(Violation(field.name, message, rule_id))
        properties[field.json_name] = _text(value) if type(value) is _Duration else value
    return properties, broken


def _string(value: Any) -> str:
    scalar = as_scalar(value)
    if type(scalar) is not str and type(scalar) is not int:
        raise Unsendable
    return str(scalar)


def _double(value: Any) -> float:
    scalar = as_scalar(value)
    if type(scalar) is not float and type(scalar) is not int:
        raise Unsendable
    return float(scalar)


def _integer(bits: int) -> Callable[[Any], int]:
    fitting = range(-(2 ** (bits - 1)), 2 ** (bits - 1))

    def convert(value: Any) -> int:
        scalar = as_scalar(value)
        if type(scalar) is float and scalar.is_integer():
            scalar = int(scalar)
        if type(scalar) is not int or scalar not in fitting:
            raise Unsendable
        return scalar

    return convert


def _bool(value: Any) -> bool:
    if type(scalar := as_scalar(value)) is not bool:
        raise Unsendable
    return scalar


def _duration(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("s"):  # As we send it, so it can be sent again.
        with suppress(ValueError):
            value = float(value[:-1])
    if abs(seconds := _double(value)) > _LONGEST_DURATION:
        raise Unsendable
    duration = _Duration()
    duration.FromMicroseconds(round(seconds * 1e6))
    return duration


def _text(duration: Any) -> str:
    sign = "-" if duration.seconds < 0 or duration.nanos < 0 else ""
    digits = f"{abs(duration.seconds)}.{abs(duration.nanos):09d}"
    return f"{sign}{digits.rstrip('0').rstrip('.')}s"


_TYPES: dict[str, tuple[Callable[[Any], Any], str]] = {
    "string": (_string, "text"),
    "double": (_double, "a finite number"),
    "int32": (_integer(32), "a whole number that fits in 32 bits"),
    "int64": (_integer(64), "a whole number that fits in 64 bits"),
    "bool": (_bool, "True or False"),
    "duration": (_duration, "seconds or a timedelta"),
}
