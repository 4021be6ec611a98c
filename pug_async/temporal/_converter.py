"""Pug's values as Temporal payloads, beside whatever converter the application has."""

import copy
from collections.abc import Collection, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import zip_longest
from typing import Any, Self, get_origin
from uuid import UUID

from google.protobuf.message import Message
from temporalio import workflow
from temporalio.api.common.v1 import Payload
from temporalio.common import RawValue
from temporalio.converter import (
    JSONTypeConverter,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
    value_to_type,
)

from pug_async._support.snapshot import Unsendable
from pug_async.encoding import TypedEvent
from pug_async.errors import PugError
from pug_async.temporal import _json

_ENCODING = b"json/pug"
_VERSION = b"1"
_SCALARS = frozenset({str, int, float, bool, type(None)})
_READY_MADE = (Message, TypedEvent, date, time, timedelta, Decimal, UUID)
_CLASSES: dict[bytes, type] = {}


class PayloadError(PugError):
    """A payload cannot be read: its key is missing, it was altered, or a later release wrote it."""


class Private:
    """The base of this package's arguments and results, which are always encrypted.

    A payload names its class, so it is rebuilt even where Temporal has no type hint to offer.
    Running workflows hold these names, and the names of the fields: add to them, never rename.
    """

    def __init_subclass__(cls) -> None:
        _CLASSES.setdefault(cls.__name__.encode(), cls)


def to_payload(value: object) -> Payload:
    """Return a payload in our encoding, which the codec always encrypts."""
    metadata = {"encoding": _ENCODING, "version": _VERSION}
    if isinstance(value, Private):
        metadata["type"] = type(value).__name__.encode()
    return Payload(metadata=metadata, data=_json.dumps(value))


def from_payload(payload: Payload, hint: Any = None) -> Any:
    """Read a payload in our encoding."""
    check_version(payload, _VERSION)
    value = _json.loads(payload.data)
    if ours := _CLASSES.get(payload.metadata.get("type", b"")):
        # Checking the importer's options may load a time zone or a text encoding.
        with workflow.unsafe.sandbox_unrestricted(), workflow.unsafe.imports_passed_through():
            return value_to_type(ours, value, [_Hints()])
    return value_to_type(hint, value, [_Hints()]) if hint else value


def is_private(payload: Payload) -> bool:
    """Say whether a payload is in our encoding."""
    return payload.metadata.get("encoding") == _ENCODING


def check_version(payload: Payload, known: bytes) -> None:
    """Refuse a payload in a format that this release does not know."""
    if payload.metadata.get("version") != known:
        raise PayloadError("a later release of pug-async wrote this payload: upgrade this one")


def with_context(part: Any, context: SerializationContext) -> Any:
    """Hand the context on to a converter or codec of the user's, if it wants one."""
    return part.with_context(context) if isinstance(part, WithSerializationContext) else part


class PugPayloadConverter(PayloadConverter, WithSerializationContext):
    """Converts messages and typed events, and leaves every other value to ``theirs``."""

    def __init__(self, theirs: type[PayloadConverter]) -> None:
        self._theirs = theirs()

    def with_context(self, context: SerializationContext) -> Self:
        if (theirs := with_context(self._theirs, context)) is self._theirs:
            return self
        twin = copy.copy(self)
        twin._theirs = theirs
        return twin

    def to_payloads(self, values: Sequence[Any]) -> list[Payload]:
        return [self._to_payload(value) for value in values]

    def from_payloads(
        self, payloads: Sequence[Payload], type_hints: list[type] | None = None
    ) -> list[Any]:
        return [
            from_payload(payload, hint)
            if is_private(payload) and hint is not RawValue
            else self._theirs.from_payload(payload, hint)
            for payload, hint in zip_longest(payloads, (type_hints or [])[: len(payloads)])
        ]

    def _to_payload(self, value: object) -> Payload:
        if not _holds_ours(value):
            return self._theirs.to_payload(value)
        try:
            return to_payload(value)
        except Unsendable as error:
            raise TypeError(
                f"this {type(value).__name__} cannot be passed through Temporal: it {error}."
                " Convert that value to plain data first."
            ) from None


def _holds_ours(value: Any) -> bool:
    if isinstance(value, Private) or hasattr(type(value), "__pug_kind__"):
        return True
    parts: Collection[Any]
    if isinstance(value, dict):
        parts = value.values()
    elif isinstance(value, list | tuple):
        parts = value
    elif fields := getattr(type(value), "__dataclass_fields__", None):
        parts = [getattr(value, name, None) for name in fields]
    else:
        return _json.is_our_message(value)
    if _SCALARS.issuperset(map(type, parts)):
        return False
    return any(_holds_ours(part) for part in parts if type(part) not in _SCALARS)


class _Hints(JSONTypeConverter):
    """Teaches Temporal's rebuilding of dataclasses about the types that ``_json`` restores."""

    def to_typed_value(self, hint: type, value: Any) -> Any:
        if get_origin(hint) is None and isinstance(hint, type):
            if isinstance(value, _READY_MADE) and (hint is Any or isinstance(value, hint)):
                return value
            if issubclass(hint, Enum):
                return hint(value)
            if validate := getattr(hint, "model_validate", None):
                return validate(value)
        return JSONTypeConverter.Unhandled
