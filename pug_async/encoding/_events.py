"""A captured ``track`` call to the bytes of a ``BatchCreateRequest`` with that one event.

Such requests can be joined end to end, and the result is a request with all their events.
"""

import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any

from pug_async._support.ids import as_id, same_id
from pug_async._support.log import Warnings
from pug_async._support.snapshot import Unsendable, snapshot
from pug_async.encoding._calls import EventCall
from pug_async.encoding._ids import RESERVED_PREFIXES, as_uuid, uuid7_source
from pug_async.encoding._location import as_location
from pug_async.encoding._records import EPOCH, Event
from pug_async.encoding._template import Template, fill
from pug_async.encoding._typed import CapturedEvent
from pug_async.encoding._values import as_property, convert_all, is_good_key
from pug_async.encoding._well_known import conform
from pug_async.errors import InvalidItemError
from pug_async.schema import catalog, validate
from pug_proto.sdk.events.v1 import events_pb2

MAX_REQUEST_BYTES = 512 * 1024
"""Pug enriches a request and queues it as one message, which may not pass 1 MiB."""

BeforeSend = Callable[[Event], Event | None]

_MOST_KINDS = 20_000
_MICROSECOND = timedelta(microseconds=1)
_NO_LOCATION: dict[str, Any] = {}


class BeforeSendError(InvalidItemError):
    """The user's ``before_send`` failed. What it raised is the ``__cause__``."""


class EventEncoder:
    """Encodes events for one client, in one thread at a time."""

    def __init__(
        self, properties: dict[str, Any] | None = None, before_send: BeforeSend | None = None
    ) -> None:
        self._properties = properties
        self._before_send = before_send
        self._warn = Warnings()
        self._new_id = uuid7_source()
        self._session_id = self._new_id(time.time_ns())
        self._good_kinds: set[str] = set()
        self._templates: dict[tuple[Any, ...], Template] = {}

    def encode(self, call: EventCall) -> bytes | None:
        """Return the event's bytes, or ``None`` if ``before_send`` dropped it.

        Raises ``InvalidItemError`` if the server would refuse it.
        """
        now, scope, who, kind, properties, timestamp, session_id, location, event_id = call
        if typed := type(kind) is CapturedEvent:
            properties, kind = _checked(kind.fields) | _checked(properties), kind.kind
        elif type(properties) is not dict:
            _checked(properties)
        if scope is not None:
            if scope.properties:
                properties = scope.properties | properties
            # A context's session and location belong to its own user, and to nobody else.
            if who is None or same_id(who, scope.distinct_id):
                who = scope.distinct_id
                session_id = scope.session_id if session_id is None else session_id
                if location is None and scope.location:
                    location = scope.location
        if self._properties:
            properties = self._properties | properties
        if self._before_send:
            event = Event(
                as_id(who, "distinct_id"),
                _kind_text(kind),
                _checked(snapshot(properties)),
                _datetime(now if timestamp is None else self._time(timestamp, now)),
                self._new_id(now) if event_id is None else _event_id(event_id),
                self._session(session_id),
                dict(self._readable(location)),
            )
            if (edited := self._edit(self._before_send, event)) is None:
                return None
            who, kind, timestamp = edited.distinct_id, edited.kind, edited.timestamp
            properties, location = _checked(snapshot(edited.properties)), snapshot(edited.location)
            event_id, session_id = edited.event_id, edited.session_id

        if type(kind) is not str:
            kind = _kind_text(kind)
        if entry := catalog().get(kind):
            properties, broken = conform(entry, properties)
            if broken and typed:
                raise InvalidItemError(f"{entry.class_name}: {'; '.join(map(str, broken))}")
            for rule in broken:
                self._warn("A %r event was sent, but breaks the catalog: %s", kind, str(rule))
        template = self._filled(
            properties, as_location(location, self._warn) if location else _NO_LOCATION
        )
        message = template.event
        if type(who) is not str or not who or not who.isascii():
            who = as_id(who, "distinct_id")
        message.distinct_id = who
        message.event_id = self._new_id(now) if event_id is None else _event_id(event_id)
        message.session_id = self._session_id if session_id is None else self._session(session_id)
        moment = now if timestamp is None else self._time(timestamp, now)
        template.time.seconds, template.time.nanos = divmod(moment, 1_000_000_000)
        # Everything else that the server checks is true by construction.
        if kind not in self._good_kinds or who.startswith(RESERVED_PREFIXES):
            self._check(message, kind)
        message.kind = kind
        data = template.request.SerializeToString()
        if len(data) > MAX_REQUEST_BYTES:
            raise InvalidItemError(f"the event is over {MAX_REQUEST_BYTES // 1024} KiB")
        return data

    def release(self) -> None:
        """Free the templates. Each holds on to every value that was ever set in it."""
        self._templates.clear()

    @staticmethod
    def describe(call: EventCall) -> Event:
        """Return a call that could not be encoded, with its fields as they were given."""
        now, scope, who, kind, properties, timestamp, session_id, location, event_id = call
        parts = [properties]
        if type(kind) is CapturedEvent:
            parts, kind = [kind.fields, properties], kind.kind
        return Event(
            scope.distinct_id if who is None and scope else who,  # type: ignore[arg-type]
            kind,
            {key: value for part in parts if type(part) is dict for key, value in part.items()},
            _datetime(now) if timestamp is None else timestamp,
            event_id,
            session_id,
            location if type(location) is dict else {},
        )

    def _filled(self, properties: dict[Any, Any], location: dict[str, Any]) -> Template:
        shape = (len(location), *location, *properties)
        template = self._templates.get(shape)
        if template is None:
            if not all(map(is_good_key, properties)):
                return self._filled(self._converted(properties), location)
            template = self._templates[shape] = Template(properties, location)
        if skipped := fill(template.custom, properties):
            converted = self._converted({key: properties[key] for key in skipped})
            if len(converted) < len(skipped):  # One is left out, so the event has another shape.
                plain = {key: value for key, value in properties.items() if key not in skipped}
                return self._filled(plain | converted, location)
            fill(list(skipped.values()), converted)
        if location:
            fill(template.location, location)
        return template

    def _converted(self, properties: dict[Any, Any]) -> dict[str, Any]:
        given = {key: value for key, value in properties.items() if value is not None}
        converted = convert_all(given, as_property, "property", self._warn)
        return {key: value for key, value in converted.items() if value is not None}

    def _check(self, message: events_pb2.Event, kind: str) -> None:
        bare = events_pb2.Event(
            event_id=message.event_id,
            distinct_id=message.distinct_id,
            session_id=message.session_id,
            occur_time=message.occur_time,
            kind=kind.encode(errors="replace").decode(),
        )
        if broken := validate(events_pb2.IncomingEvent(event=bare)):
            raise InvalidItemError("; ".join(map(str, broken)))
        if len(self._good_kinds) >= _MOST_KINDS:
            self._good_kinds.clear()
        if len(kind) <= 256:
            self._good_kinds.add(kind)

    def _session(self, given: object) -> str:
        session_id = None if given is None else as_uuid(given)
        if given is not None and session_id is None:
            self._warn("A session_id that is not a UUID was ignored.")
        return session_id or self._session_id

    def _time(self, timestamp: object, now: int) -> int:
        if not isinstance(timestamp, datetime):
            raise InvalidItemError(f"timestamp: must be a datetime, not {type(timestamp).__name__}")
        try:
            if (span := timestamp.astimezone(UTC) - EPOCH).days >= 0:
                return span // _MICROSECOND * 1000
        except (ValueError, OverflowError, OSError, TypeError):
            pass
        self._warn("A timestamp outside the years 1970 to 9999 was replaced by the current time.")
        return now

    def _readable(self, location: Any) -> Any:
        return as_location(location, self._warn) if type(location) is Unsendable else location or {}

    @staticmethod
    def _edit(before_send: BeforeSend, event: Event) -> Event | None:
        try:
            edited = before_send(event)
        except BaseException as error:
            raise BeforeSendError(f"before_send raised {type(error).__name__}") from error
        if edited is not None and not isinstance(edited, Event):
            raise BeforeSendError("before_send must return the event, or None to drop it")
        return edited


def _checked(properties: dict[Any, Any] | Unsendable) -> dict[Any, Any]:
    if isinstance(properties, Unsendable):
        raise InvalidItemError(f"properties: {properties}")
    return properties


def _kind_text(kind: Any) -> str:
    text = getattr(kind, "_value_", kind)  # An Enum member stands for its value.
    if not isinstance(text, str):
        raise InvalidItemError(f"kind: must be text or a typed event, not {type(kind).__name__}")
    return str.__str__(text)


def _event_id(given: object) -> str:
    if (event_id := as_uuid(given)) is None:
        raise InvalidItemError("event_id: must be a UUID")
    return event_id


def _datetime(time_ns: int) -> datetime:
    return EPOCH + timedelta(0, 0, time_ns // 1000)
