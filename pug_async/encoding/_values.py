"""What each Python value is sent as. The input is a snapshot, so containers are dicts and lists."""

import json
import math
import numbers
import os
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any, TypeVar
from uuid import UUID

from pug_async._support.log import Warnings
from pug_async._support.snapshot import Unsendable

MAX_TEXT = 1024
"""The server's limit on a property's text, in code points."""

Scalar = str | int | float | bool | datetime
_T = TypeVar("_T")
_INT64 = range(-(2**63), 2**63)
_EXACT_IN_A_DOUBLE = range(-(2**53), 2**53 + 1)
_TOO_MANY_DIGITS = 10 ** (MAX_TEXT - 1)
_to_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


def convert_all(
    values: dict[Any, Any], convert: Callable[[Any], _T], noun: str, warn: Warnings
) -> dict[str, _T]:
    """Convert each value. A bad key or value costs that entry only, with a warning."""
    converted = {}
    for key, value in values.items():
        name = key.value if type(key) is not str and isinstance(key, Enum) else key
        try:
            if not is_good_key(name):
                raise Unsendable("needs a key that is text and does not begin with $")
            converted[name] = convert(value)
        except Exception as error:
            why = str(error) if isinstance(error, Unsendable) else f"raised {type(error).__name__}"
            shown = repr(name[:100]) if isinstance(name, str) else f"<{type(name).__name__} key>"
            warn("The %s %s was left out: it %s.", noun, shown, why)
    return converted


def is_good_key(key: object) -> bool:
    """Say whether the server takes this as the key of a custom property or a trait."""
    return isinstance(key, str) and key[:1] != "$" and (key.isascii() or key == repair(key))


def as_property(value: Any) -> Scalar | None:
    """Return what an event's property is sent as, or raise ``Unsendable``."""
    if type(value) is dict or type(value) is list:
        text = _to_json(_as_json(value, _INT64, repair))
        if len(text) > MAX_TEXT:
            raise Unsendable(f"is over {MAX_TEXT} characters as JSON")
        return text
    return as_scalar(value[:MAX_TEXT] if type(value) is str else value, _INT64)


def as_trait(value: Any) -> Any:
    """Return a trait as plain JSON data, or raise ``Unsendable``."""
    return _as_json(value, _EXACT_IN_A_DOUBLE, trait_text)


def trait_text(text: str) -> str:
    """An older server accepts a NUL, and then loses the whole identify."""
    if "\0" in text:
        raise Unsendable("holds a NUL character")
    return repair(text)


def repair(text: str) -> str:
    """Replace lone surrogates, which UTF-8 cannot carry."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def _as_json(value: Any, integers: range, text: Callable[[str], str]) -> Any:
    kind = type(value)
    if kind is str:
        return text(value)
    if kind is bool or (kind is int and value in integers):
        return value
    if kind is list:
        return [_as_json(item, integers, text) for item in value]
    if kind is dict:
        return {
            text(key if type(key) is str else _json_key(key)): _as_json(item, integers, text)
            for key, item in value.items()
        }
    scalar = as_scalar(value, integers)
    if isinstance(scalar, datetime):
        return scalar.isoformat().replace("+00:00", "Z")
    return text(scalar) if isinstance(scalar, str) else scalar


def _json_key(key: object) -> str:
    plain = _as_json(key, _INT64, repair)
    return plain if isinstance(plain, str) else _to_json(plain)


def as_scalar(value: Any, integers: range = _INT64) -> Scalar | None:
    """Return a value as an exact built-in type. An int outside ``integers`` becomes its digits."""
    kind = type(value)
    if kind is int:
        if value not in integers and abs(value) >= _TOO_MANY_DIGITS:
            raise Unsendable(f"holds a number with {MAX_TEXT} digits or more")
        return value if value in integers else str(value)
    if kind is float:
        if not math.isfinite(value):
            raise Unsendable("holds NaN or infinity")
        return value  # type: ignore[no-any-return]
    if kind is str:
        return repair(value)
    if kind is bool or value is None:
        return value  # type: ignore[no-any-return]
    if isinstance(value, datetime):
        utc = value.astimezone(UTC)
        return utc if type(utc) is datetime else datetime.combine(utc.date(), utc.time(), UTC)
    return as_scalar(_simplify(value), integers)


def _simplify(value: Any) -> object:
    """Take one step towards a built-in type."""
    if type(value).__module__ == "numpy" and getattr(value, "ndim", None) == 0:
        # A time in nanoseconds has no Python twin, and would come out as a bare int.
        code = value.dtype.kind
        if code in "Mm" and type(value.item()) is int:
            return value.astype(f"{code}8[us]").item()
        if code in "MmbiuU":
            return value.item()
    for types, convert in _CONVERSIONS:
        if isinstance(value, types):
            return convert(value)
    if isinstance(value, Unsendable):
        raise Unsendable(*value.args)
    raise Unsendable(f"holds the type {type(value).__name__}, which has no form in Pug")


_CONVERSIONS: tuple[tuple[Any, Callable[[Any], object]], ...] = (
    (Enum, lambda member: member.value),
    (str, str.__str__),
    (Decimal, float),
    (UUID, str),
    ((date, time), lambda moment: moment.isoformat()),
    (timedelta, lambda span: span.total_seconds()),
    (numbers.Integral, int),
    (numbers.Real, float),
    (os.PathLike, os.fsdecode),
)
