"""Python values to the bytes of events and identifies, and back. No I/O."""

from pug_async._support.ids import as_id
from pug_async.encoding._calls import EventCall, IdentifyCall, capture_event, capture_identify
from pug_async.encoding._events import MAX_REQUEST_BYTES, BeforeSend, BeforeSendError, EventEncoder
from pug_async.encoding._identifies import IdentifyEncoder
from pug_async.encoding._ids import Id, uuid7
from pug_async.encoding._records import Event, Identify, decode_event, decode_identify
from pug_async.encoding._typed import AnyEvent, TypedEvent, event, event_class, remove_pii

__all__ = [
    "MAX_REQUEST_BYTES",
    "AnyEvent",
    "BeforeSend",
    "BeforeSendError",
    "Event",
    "EventCall",
    "EventEncoder",
    "Id",
    "Identify",
    "IdentifyCall",
    "IdentifyEncoder",
    "TypedEvent",
    "as_id",
    "capture_event",
    "capture_identify",
    "decode_event",
    "decode_identify",
    "event",
    "event_class",
    "remove_pii",
    "uuid7",
]
