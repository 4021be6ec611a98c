"""One call in, and the message that it becomes out."""

from pug_async.encoding import (
    EventEncoder,
    IdentifyEncoder,
    capture_event,
    capture_identify,
    decode_event,
    decode_identify,
)
from pug_async.pipeline import EVENTS, IDENTIFIES


def call(distinct_id="u", kind="k", properties=None, **options):
    names = ("timestamp", "session_id", "location", "event_id")
    assert options.keys() <= set(names)
    return capture_event(distinct_id, kind, properties, *map(options.get, names))


def event_of(data):
    [message] = EVENTS.items(data)
    return decode_event(message)


def sent_event(*args, encoder=None, **options):
    return event_of((encoder or EventEncoder()).encode(call(*args, **options)))


def identify_bytes(external_id="u", traits=None, anonymous_id=None, device_id=None):
    return IdentifyEncoder().encode(capture_identify(external_id, traits, anonymous_id, device_id))


def sent_identify(*args, **options):
    [message] = IDENTIFIES.items(identify_bytes(*args, **options))
    return decode_identify(message)
