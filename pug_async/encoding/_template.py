"""A request with one event, whose fields are overwritten for each event of the same shape.

Looking a key up in a protobuf map costs ten times as much as setting a value that is in hand.
"""

from collections.abc import Iterable
from datetime import UTC, datetime
from math import isfinite
from typing import Any

from pug_async._version import __version__
from pug_async.encoding._records import EPOCH
from pug_async.encoding._values import MAX_TEXT
from pug_proto.sdk.events.v1 import events_pb2

_AUTOMATIC = {"$lib": "pug-python-async", "$sdkVersion": __version__, "$platform": "server"}
_BLANK = events_pb2.BatchCreateRequest(
    events=[{"auto_properties": {key: {"string_value": text} for key, text in _AUTOMATIC.items()}}]
).SerializeToString()


class Template:
    """An event that has exactly these custom and location keys."""

    __slots__ = ("custom", "event", "location", "request", "time")

    def __init__(self, keys: Iterable[str], location_keys: Iterable[str]) -> None:
        self.request = events_pb2.BatchCreateRequest.FromString(_BLANK)
        self.event = self.request.events[0]
        self.time = self.event.occur_time
        self.custom = list(map(self.event.custom_properties.__getitem__, keys))
        self.location = list(map(self.event.auto_properties.__getitem__, location_keys))


def fill(slots: list[Any], properties: dict[str, Any]) -> dict[str, Any]:
    """Set each ``PropertyValue``. Returns by key the slots whose values must be converted first."""
    skipped = {}
    for slot, (key, value) in zip(slots, properties.items()):  # noqa: B905 - strict= costs 100 ns
        kind = type(value)
        try:
            if kind is str:
                slot.string_value = value if len(value) <= MAX_TEXT else value[:MAX_TEXT]
            elif kind is int:
                slot.int_value = value
            elif kind is float and isfinite(value):
                slot.double_value = value
            elif kind is bool:
                slot.bool_value = value
            elif kind is datetime and value.tzinfo is UTC:
                span, stamp = value - EPOCH, slot.timestamp_value
                stamp.seconds = span.days * 86_400 + span.seconds
                stamp.nanos = span.microseconds * 1000
            else:
                skipped[key] = slot
        except ValueError:  # An int beyond 64 bits, or a lone surrogate.
            skipped[key] = slot
    return skipped
