"""All that ``track`` and ``identify`` do in the caller's task: note the arguments and the time.

A call is a bare tuple, because building any class would cost as much as the rest of ``track``.
"""

from time import time_ns
from typing import Any

from pug_async._support.snapshot import snapshot
from pug_async.encoding._typed import capture_typed
from pug_async.scope import Scope, current_scope

EventCall = tuple[int, Scope | None, Any, Any, Any, Any, Any, Any, Any]
IdentifyCall = tuple[int, Scope | None, Any, Any, Any, Any]


def capture_event(
    distinct_id: object,
    kind: object,
    properties: object,
    timestamp: object,
    session_id: object,
    location: object,
    event_id: object,
) -> EventCall:
    """Take a ``track`` call as it is now. Never raises."""
    return (
        time_ns(),
        current_scope(),
        distinct_id,
        kind if type(kind) is str else capture_typed(kind),
        snapshot(properties),
        timestamp,
        session_id,
        None if location is None else snapshot(location),
        event_id,
    )


def capture_identify(
    external_id: object, traits: object, anonymous_id: object, device_id: object
) -> IdentifyCall:
    """Take an ``identify`` call as it is now. Never raises."""
    return time_ns(), current_scope(), external_id, snapshot(traits), anonymous_id, device_id
