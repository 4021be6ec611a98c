"""Events and identifies as plain Python: what hooks, reports and tests look at."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from google.protobuf.json_format import MessageToDict

from pug_async.encoding._location import LOCATION_FIELDS

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(slots=True, repr=False)
class Event:
    """One event. Its ``repr`` shows the keys of its properties and none of its values.

    Attributes:
        distinct_id: Whose event it is.
        kind: What happened.
        properties: The custom properties, the client's and the context's included.
        timestamp: When it happened.
        event_id: Its UUID, the same on every attempt.
        session_id: Its session's UUID.
        location: The fields that were given as ``location``.
        auto_properties: What the client adds, such as ``$lib``. Filled in once it is encoded.
    """

    distinct_id: str
    kind: str
    properties: dict[str, Any]
    timestamp: datetime
    event_id: str
    session_id: str
    location: dict[str, Any] = field(default_factory=dict)
    auto_properties: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Event {self.kind!r} with properties {list(self.properties)}>"


@dataclass(slots=True, repr=False)
class Identify:
    """One identify. Its ``repr`` shows the keys of its traits and none of its values."""

    external_id: str
    traits: dict[str, Any]
    anonymous_id: str | None = None
    device_id: str | None = None

    def __repr__(self) -> str:
        return f"<Identify with traits {list(self.traits)}>"


def decode_event(message: Any) -> Event:
    """Return the ``Event`` that an ``sdk.events.v1.Event`` message holds."""
    automatic = _properties(message.auto_properties)
    return Event(
        distinct_id=message.distinct_id,
        kind=message.kind,
        properties=_properties(message.custom_properties),
        timestamp=_datetime(message.occur_time),
        event_id=message.event_id,
        session_id=message.session_id,
        location={LOCATION_FIELDS[k]: v for k, v in automatic.items() if k in LOCATION_FIELDS},
        auto_properties=automatic,
    )


def decode_identify(message: Any) -> Identify:
    """Return the ``Identify`` that an ``IdentifyRequest`` message holds."""
    return Identify(
        external_id=message.external_id,
        traits=MessageToDict(message.traits),
        anonymous_id=message.anonymous_id or None,
        device_id=message.device_id or None,
    )


def _properties(values: Any) -> dict[str, Any]:
    return {key: _value(values[key]) for key in sorted(values)}


def _value(message: Any) -> Any:
    match message.WhichOneof("value"):
        case None:
            return None
        case "timestamp_value":
            return _datetime(message.timestamp_value)
        case "duration_value":
            return message.duration_value.seconds + message.duration_value.nanos / 1e9
        case name:
            return getattr(message, name)


def _datetime(timestamp: Any) -> datetime:
    return EPOCH + timedelta(0, timestamp.seconds, timestamp.nanos // 1000)
