"""Python arguments to a request message. Only shapes are checked: the rules are the server's."""

import numbers
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from google.protobuf.message import Message

from pug_async.encoding import as_id
from pug_async.reads._enums import choices, short_names
from pug_async.reads._table import READS

NAMED_BY = {"EventFilter": "kind", "EventQuery": "event", "Breakdown": "property"}
"""Messages for which a plain string will do, and the field that it fills."""
OPERANDS = frozenset({"common.v1.PropertyFilter.value", "common.v1.PropertyFilter.values"})
"""Text fields that hold what a property is compared with, which may be a number or a bool."""


def build_request(name: str, first: object, fields: Mapping[str, object]) -> Any:
    """Return a new request from a read's first argument and its keywords.

    Raises ``TypeError`` or ``ValueError``, with the field's path and what it takes.
    """
    read = READS[name]
    request = read.rpc.request()
    if first is not None and not _copy(request, first):
        if not read.positional or isinstance(first, Message):
            wanted = " or ".join(filter(None, [read.positional, request.DESCRIPTOR.full_name]))
            raise TypeError(
                f"{name}: the first argument must be {wanted}, not {_kind(first)}:"
                " give other fields as keywords"
            )
        fields = {read.positional: first, **fields}
    _fill(request, fields, f"{name}: ")
    return request


def is_id(field: Any) -> bool:
    """Say whether a text field is an id, and so takes what ``track`` takes for one."""
    return bool(field.name == "id" or field.name.endswith("_id"))


def _copy(message: Any, value: object) -> bool:
    """Take a message of the same type. One from another descriptor pool has another class."""
    if isinstance(value, Message) and value.DESCRIPTOR.full_name == message.DESCRIPTOR.full_name:
        message.MergeFromString(value.SerializeToString())
        return True
    return False


def _fill(message: Any, fields: Mapping[Any, object], prefix: str) -> None:
    known = message.DESCRIPTOR.fields_by_name
    for name, value in fields.items():
        path = f"{prefix}{name}"
        if not isinstance(name, str) or name not in known:
            raise TypeError(f"{path} is not a field: choose from {', '.join(sorted(known))}")
        if value is None:
            continue
        message.ClearField(name)
        field = known[name]
        if field.is_repeated:
            _extend(getattr(message, name), field, value, path)
        elif field.message_type:
            _set_message(getattr(message, name), value, path)
        else:
            setattr(message, name, _scalar(field, value, path))


def _extend(container: Any, field: Any, values: object, path: str) -> None:
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise _wrong(path, "a list", values)
    for index, value in enumerate(values):
        if field.message_type:
            _set_message(container.add(), value, f"{path}[{index}]")
        else:
            container.append(_scalar(field, value, f"{path}[{index}]"))


def _set_message(message: Any, value: object, path: str) -> None:
    message.SetInParent()
    if not _copy(message, value):
        _SETTERS.get(message.DESCRIPTOR.name, _set_nested)(message, value, path)


def _set_nested(message: Any, value: object, path: str) -> None:
    main = NAMED_BY.get(message.DESCRIPTOR.name)
    if main and isinstance(value, str):
        value = {main: value}
    if not isinstance(value, Mapping):
        keys = ", ".join(sorted(message.DESCRIPTOR.fields_by_name))
        raise _wrong(path, f"{'a str, or ' if main else ''}a dict with any of {keys}", value)
    _fill(message, value, f"{path}.")


def _set_time(message: Any, value: object, path: str) -> None:
    if isinstance(value, str):
        try:
            value = _parse_time(value)
        except ValueError:
            raise ValueError(f"{path} must be ISO 8601, such as 2026-01-31T09:00:00Z") from None
    if isinstance(value, datetime):
        try:
            message.FromDatetime(value.astimezone(UTC))
        except (OverflowError, OSError, ValueError):
            raise ValueError(f"{path} is out of range: give a time from 1970 to 9998") from None
    elif isinstance(value, date):
        message.FromDatetime(datetime(value.year, value.month, value.day, tzinfo=UTC))
    else:
        raise _wrong(path, "a datetime, a date or ISO 8601 text", value)


def _parse_time(text: str) -> date:
    return (date if len(text) <= len("2026-01-31") else datetime).fromisoformat(text)


def _set_duration(message: Any, value: object, path: str) -> None:
    if isinstance(value, bool) or not isinstance(value, timedelta | int | float):
        raise _wrong(path, "a timedelta or a number of seconds", value)
    try:
        message.FromTimedelta(value if isinstance(value, timedelta) else timedelta(seconds=value))
    except (OverflowError, ValueError):
        raise ValueError(f"{path} must be a finite span of under 10,000 years") from None


def _set_range(message: Any, value: object, path: str) -> None:
    if isinstance(value, timedelta):
        # Pug keeps milliseconds and leaves out the end, which must not hide the latest event.
        end = datetime.fromtimestamp(time.time() + 0.001, UTC)
        value = (end - min(value, end - datetime.fromtimestamp(0, UTC)), end)
    if isinstance(value, Sequence) and not isinstance(value, str | bytes) and len(value) == 2:
        value = {"from": value[0], "to": value[1]}
    if not isinstance(value, Mapping):
        raise _wrong(path, "a (start, end) pair, or a timedelta that ends now", value)
    _fill(message, value, f"{path}.")


_SETTERS: dict[str, Callable[[Any, object, str], None]] = {
    "Timestamp": _set_time,
    "Duration": _set_duration,
    "TimeRange": _set_range,
}


def _scalar(field: Any, value: object, path: str) -> object:
    if isinstance(value, Enum):
        value = value.value
    if field.enum_type:
        return _enum_number(field.enum_type, value, path)
    if field.type == field.TYPE_STRING:
        return _text(field, value, path)
    if field.type == field.TYPE_BOOL:
        if not isinstance(value, bool):
            raise _wrong(path, "True or False", value)
        return value
    return _int32(value, path)


def _int32(value: object, path: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise _wrong(path, "an int", value)
    if not -(2**31) <= int(value) < 2**31:
        raise ValueError(f"{path} must fit in 32 bits")
    return int(value)


def _enum_number(enum: Any, value: object, path: str) -> int:
    if isinstance(value, int) and not isinstance(value, bool):
        return _int32(value, path)  # A newer server may know numbers that we do not.
    if isinstance(value, str):
        for number, short in short_names(enum).items():
            if value.lower() == short or value == enum.values_by_number[number].name:
                return number
    error = ValueError if isinstance(value, str) else TypeError
    raise error(f"{path} must be one of {', '.join(map(repr, choices(enum)))}")


def _text(field: Any, value: object, path: str) -> str:
    if is_id(field):
        return as_id(value, path)  # Never empty, which Pug could take for "anybody".
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ValueError(f"{path} must be text that can be written as UTF-8") from None
        return value
    if field.full_name in OPERANDS:
        if isinstance(value, bool):
            return "true" if value else "false"
        if isinstance(value, numbers.Real | Decimal | UUID):
            return str(value).removesuffix(".0")  # Pug compares text, and writes 2.0 as 2.
        raise _wrong(path, "a str, a number or a bool", value)
    raise _wrong(path, "a str", value)


def _wrong(path: str, allowed: str, value: object) -> TypeError:
    return TypeError(f"{path} must be {allowed}, not {_kind(value)}")


def _kind(value: object) -> str:
    return value.DESCRIPTOR.full_name if isinstance(value, Message) else type(value).__name__
