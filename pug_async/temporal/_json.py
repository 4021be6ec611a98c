"""Python values as JSON that remembers their types.

What JSON lacks is written ``{"$pug": [tag, body]}``. Reading builds only the types listed here,
so a payload can never name a class to be imported or called.
"""

import base64
import dataclasses
import json
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from google.protobuf.message import Message

from pug_async._support.snapshot import Unsendable
from pug_async.encoding import TypedEvent, event_class
from pug_async.encoding._values import as_scalar
from pug_proto import POOL, message_class

_TAG = "$pug"
_PLAIN = frozenset({str, float, bool, type(None)})
_LONGEST_PLAIN_INT = 64


def _text(data: bytes) -> str:
    return base64.b64encode(data).decode()


# Matched with isinstance, which sees through the proxies of Temporal's sandbox.
_SCALARS: tuple[tuple[type, str, Callable[[Any], Any]], ...] = (
    (datetime, "datetime", lambda moment: [moment.isoformat(), moment.fold]),
    (date, "date", lambda day: day.isoformat()),
    (time, "time", lambda moment: moment.isoformat()),
    (timedelta, "timedelta", lambda span: [span.days, span.seconds, span.microseconds]),
    (Decimal, "decimal", str),
    (UUID, "uuid", str),
    (bytes, "bytes", _text),
    (Unsendable, "unsendable", str),
)
_KEYS_AS_THEY_ARE = (str, int, *(kind for kind, _, _ in _SCALARS))
_COLLECTIONS = ((tuple, "tuple"), (frozenset, "frozenset"), (set, "set"))
_READERS: dict[str, Callable[[Any], Any]] = {
    "datetime": lambda body: datetime.fromisoformat(body[0]).replace(fold=body[1]),
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda body: timedelta(*body),
    "decimal": Decimal,
    "uuid": UUID,
    "bytes": base64.b64decode,
    "unsendable": Unsendable,
    "int": lambda digits: int(digits, 16),
    "tuple": tuple,
    "frozenset": frozenset,
    "set": set,
    "dict": dict,
    "message": lambda body: message_class(body[0]).FromString(base64.b64decode(body[1])),
    "event": lambda body: event_class(body[0])(**body[1]),
}


def is_our_message(value: object) -> bool:
    """Say whether this is a message of the private pool, which Temporal cannot look up."""
    return isinstance(value, Message) and value.DESCRIPTOR.file.pool is POOL


def dumps(value: object) -> bytes:
    """Write a value. Raises ``Unsendable`` if any part of it has no form here."""
    text = json.dumps(_pack(value), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="surrogatepass")


def loads(data: bytes) -> Any:
    """Read a value back. A dataclass or a pydantic model comes back as a dict of its fields."""
    return json.loads(data.decode(errors="surrogatepass"), object_hook=_unpack)


def _unpack(members: dict[str, Any]) -> Any:
    if _TAG not in members:
        return members
    tag, body = members[_TAG]
    return _READERS[tag](body)


def _pack(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if type(value) is int:
        return value if value.bit_length() <= _LONGEST_PLAIN_INT else {_TAG: ["int", hex(value)]}
    if isinstance(value, Enum):
        return _pack(value.value)
    if isinstance(value, list):
        return [_pack(item) for item in value]
    if isinstance(value, Mapping):
        if _TAG not in value and all(type(key) is str for key in value):
            return {key: _pack(item) for key, item in value.items()}
        return {_TAG: ["dict", [[_pack_key(key), _pack(item)] for key, item in value.items()]]}
    for kind, tag, write in _SCALARS:
        if isinstance(value, kind):
            return {_TAG: [tag, write(value)]}
    for kind, tag in _COLLECTIONS:
        if isinstance(value, kind):
            return {_TAG: [tag, [_pack(item) for item in value]]}
    return _pack_object(value)


def _pack_key(key: object) -> Any:
    """Only a scalar is sure to be hashable when it is read back."""
    return _pack(key if isinstance(key, _KEYS_AS_THEY_ARE) else as_scalar(key))


def _pack_object(value: Any) -> Any:
    if is_our_message(value):
        return {_TAG: ["message", [value.DESCRIPTOR.full_name, _text(value.SerializeToString())]]}
    if isinstance(value, TypedEvent):
        return {_TAG: ["event", [value.__pug_kind__, _pack(vars(value))]]}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {each.name: _pack(getattr(value, each.name)) for each in dataclasses.fields(value)}
    if hasattr(type(value), "model_dump"):
        return _pack(value.model_dump(by_alias=True, round_trip=True))
    return _pack(as_scalar(value))
