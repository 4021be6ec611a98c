"""Messages to plain dicts."""

import math
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime, timedelta
from functools import cache, partial
from typing import Any, overload

from google.protobuf.message import Message

from pug_async.reads._enums import short_names

_Convert = Callable[[Any], Any]
_EPOCH = datetime(1970, 1, 1)
_EXACT = 2.0**53


@overload
def to_dict(result: Message | Mapping[str, Any]) -> dict[str, Any]: ...
@overload
def to_dict(result: Iterable[Any]) -> list[Any]: ...
def to_dict(result: object) -> Any:
    """Return a read's result, any part of one, or a list of them, as dicts and lists fit for JSON.

    Keys are the fields' Python names, and every message of a type has them all, a ``oneof``'s
    unused choices aside. An absent message or time is ``None``. Times are RFC 3339 text in UTC,
    durations are seconds, enums are short names such as ``"completed"``, and traits and properties
    are dicts in which whole numbers are ``int``. NaN and infinity are ``None``.
    """
    if isinstance(result, Message):
        return _converter(result.DESCRIPTOR)(result)
    if isinstance(result, Mapping):
        return {key: _plain(value) for key, value in result.items()}
    if isinstance(result, Iterable) and not isinstance(result, str | bytes):
        return [_plain(each) for each in result]
    raise TypeError(
        f"to_dict takes a message or a list of them, not {type(result).__name__}:"
        " await the read, or collect its items with `async for`, first"
    )


def _plain(value: Any) -> Any:
    return value if value is None or isinstance(value, str | int | float) else to_dict(value)


@cache
def _converter(descriptor: Any) -> _Convert:
    """Work out once how a type is converted. Only the fields that are set cost anything later."""
    if known := _WELL_KNOWN.get(descriptor.full_name):
        return known
    plan = {field: (field.name, _field_converter(field)) for field in descriptor.fields}
    always = [field for field in descriptor.fields if not field.containing_oneof]
    blank = {field.name: _default(field) for field in always}
    containers = [(field.name, empty) for field in always if (empty := _container(field))]

    def convert(message: Any) -> dict[str, Any]:
        result = blank.copy()
        for name, empty in containers:
            result[name] = empty()
        for field, value in message.ListFields():
            name, change = plan[field]
            result[name] = change(value) if change else value
        return result

    return convert


def _default(field: Any) -> Any:
    if field.message_type or field.is_repeated:
        return None
    return short_names(field.enum_type)[0] if field.enum_type else field.default_value


def _container(field: Any) -> type | None:
    inner = field.message_type
    if inner and (inner.GetOptions().map_entry or inner.full_name == "google.protobuf.Struct"):
        return dict
    return list if field.is_repeated else None


def _field_converter(field: Any) -> _Convert | None:
    one: _Convert | None = None
    if field.message_type:
        if field.message_type.GetOptions().map_entry:
            return to_dict
        one = _converter(field.message_type)
    elif field.enum_type:
        one = partial(_enum, short_names(field.enum_type))
    elif field.type in {field.TYPE_DOUBLE, field.TYPE_FLOAT}:
        one = _finite
    if field.is_repeated:
        return (lambda values: list(map(one, values))) if one else list
    return one


def _enum(names: Mapping[int, str], number: int) -> str | int:
    return names.get(number, number)


def _finite(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _time(message: Any) -> str:
    # Always six decimals: pandas takes a column's format from its first row.
    moment = _EPOCH + timedelta(0, message.seconds, message.nanos // 1000)
    return moment.isoformat("T", "microseconds") + "Z"


def _struct(message: Any) -> dict[str, Any]:
    fields = message.fields
    return {key: _value(fields[key]) for key in sorted(fields)}


def _list(message: Any) -> list[Any]:
    return [_value(each) for each in message.values]


def _value(message: Any) -> Any:
    if text := message.string_value:
        return text
    if number := message.number_value:
        return int(number) if number.is_integer() and abs(number) <= _EXACT else _finite(number)
    match message.WhichOneof("kind"):
        case "number_value":
            return 0
        case "bool_value":
            return message.bool_value
        case "struct_value":
            return _struct(message.struct_value)
        case "list_value":
            return _list(message.list_value)
        case "string_value":
            return ""
    return None


_WELL_KNOWN: dict[str, _Convert] = {
    "google.protobuf.Timestamp": _time,
    "google.protobuf.Duration": lambda message: message.seconds + message.nanos / 1e9,
    "google.protobuf.Struct": _struct,
    "google.protobuf.ListValue": _list,
    "google.protobuf.Value": _value,
}
