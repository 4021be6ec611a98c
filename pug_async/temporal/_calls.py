"""The arguments of ``track`` and ``identify``, made fit to travel to an activity.

Nothing here raises, and nothing is judged here: a value that cannot travel is replaced by one that
the client refuses for the same reason, so it warns and reports exactly as for a direct call.
"""

from dataclasses import dataclass, field
from typing import Any

from pug_async._support.snapshot import Unsendable, snapshot
from pug_async.encoding import as_id, event_class
from pug_async.encoding._typed import CapturedEvent, capture_typed
from pug_async.encoding._values import MAX_TEXT
from pug_async.errors import InvalidItemError
from pug_async.schema import catalog
from pug_async.temporal import _json
from pug_async.temporal._converter import Private

MAX_CALL_BYTES = 1536 * 1024
"""Temporal ends a workflow that writes a payload of 2 MiB, and Pug takes less than 1 MiB."""

_MAX_PROPERTY_BYTES = 64 * 1024
"""No value that fits in a property's 1024 characters takes this much here."""
_SMALL = frozenset({int, float, bool, type(None)})


@dataclass(repr=False)
class Call(Private):
    """The keyword arguments of one call."""

    arguments: dict[str, Any] = field(default_factory=dict)
    typed: bool = False
    """Whether a catalog kind was given as its class, and so must keep the catalog's rules."""


def event_call(
    distinct_id: object, kind: object, properties: object, location: object, **others: object
) -> Call:
    """Take a ``track`` call as it is now."""
    values, kind = snapshot(properties), capture_typed(kind)
    fields: Any = {}
    typed = False
    if isinstance(kind, CapturedEvent):
        fields, typed, kind = kind.fields, kind.kind in catalog(), kind.kind
    if isinstance(fields, Unsendable):
        values = fields
    elif not isinstance(values, Unsendable):
        values = fields | values
    arguments = {
        "distinct_id": _id(distinct_id),
        "kind": _value(kind),
        "properties": _entries(values, cut=True),
        "location": None if location is None else _entries(snapshot(location), cut=True),
    } | {name: _value(value) for name, value in others.items()}
    return _bounded(Call(arguments, typed), "properties")


def identify_call(external_id: object, traits: object, **links: object) -> Call:
    """Take an ``identify`` call as it is now."""
    arguments = {"external_id": _id(external_id), "traits": _entries(snapshot(traits), cut=False)}
    return _bounded(Call(arguments | {name: _id(link) for name, link in links.items()}), "traits")


def event_arguments(call: Call) -> dict[str, Any]:
    """Return the arguments for ``Client.track``."""
    arguments = call.arguments
    if not call.typed or isinstance(arguments["properties"], Unsendable):
        return arguments
    event = event_class(arguments["kind"])()
    vars(event).update(arguments["properties"])
    return arguments | {"kind": event, "properties": None}


def _id(value: object) -> object:
    """Converting a bad id, as a property would be, could make it another person's."""
    if value is None or (isinstance(value, str) and not value):
        return _value(value)
    try:
        return as_id(value, "id")
    except InvalidItemError:
        return Unsendable("is not an id")


def _value(value: object, limit: int = _MAX_PROPERTY_BYTES) -> object:
    if type(value) in _SMALL or (type(value) is str and len(value) <= MAX_TEXT):
        return value
    try:
        size = len(_json.dumps(value))
    except Exception as error:
        return Unsendable(error if isinstance(error, Unsendable) else "cannot be read")
    return value if size <= limit else Unsendable("is too large")


def _entries(values: dict[Any, Any] | Unsendable, *, cut: bool) -> object:
    if isinstance(values, Unsendable):
        return values
    limit = _MAX_PROPERTY_BYTES if cut else MAX_CALL_BYTES * 2
    return {
        _key(key): _value(value[:MAX_TEXT] if cut and isinstance(value, str) else value, limit)
        for key, value in values.items()
    }


def _key(key: object) -> object:
    name = getattr(key, "_value_", key)  # An Enum member stands for its value.
    return name if isinstance(name, str) else Unsendable("is not text")


def _bounded(call: Call, bulk: str) -> Call:
    """Give up the bulk of a call that is too large, and if that is not enough, the rest."""
    for names in ([bulk], list(call.arguments)):
        if len(_json.dumps(call)) <= MAX_CALL_BYTES:
            break
        call.arguments |= dict.fromkeys(names, Unsendable("is too large"))
        call.typed = False
    return call
