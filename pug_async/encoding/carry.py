"""A context as JSON data, so that it can travel with a task or a workflow.

Values are reduced to what they would be sent as, so an event is the same on either side.
"""

import json
from contextlib import AbstractContextManager, suppress
from datetime import datetime
from typing import Any

from pug_async._support.ids import as_id
from pug_async._support.log import Warnings
from pug_async.encoding._ids import as_uuid
from pug_async.encoding._location import LOCATION_FIELDS, as_location
from pug_async.encoding._values import as_property, convert_all, is_good_key
from pug_async.errors import InvalidItemError
from pug_async.scope import Scope, current_scope, use_scope

__all__ = ["dump_context", "restore_context"]

_VERSION = 1
_warn = Warnings()


def dump_context() -> dict[str, Any] | None:
    """Return the current context as strict JSON data, or ``None`` if there is none.

    Never raises. A value that ``track`` would leave out is left out here, with the same warning.
    """
    if (scope := current_scope()) is None:
        return None
    data: dict[str, Any] = {"version": _VERSION}
    if scope.distinct_id is not None:
        data["distinct_id"] = ""  # A bad id stays a bad id: it must not become someone else's.
        with suppress(InvalidItemError):
            data["distinct_id"] = as_id(scope.distinct_id, "distinct_id")
    if session_id := as_uuid(scope.session_id):
        data["session_id"] = session_id
    if scope.location:
        found = as_location(scope.location, _warn)
        data["location"] = {LOCATION_FIELDS[key]: value for key, value in found.items()}
    if scope.properties:
        # A value that is left out still hides the client's property of the same name.
        hidden = dict.fromkeys(filter(is_good_key, scope.properties))
        values = hidden | convert_all(scope.properties, _plain, "property", _warn)
        times = {key: at.isoformat() for key, at in values.items() if isinstance(at, datetime)}
        data["properties"] = values | times
        if times:
            data["times"] = list(times)
    return data


def restore_context(data: object) -> AbstractContextManager[None]:
    """Run a block in the context that ``dump_context`` returned, in place of the current one.

    Never raises. ``None`` gives an empty context, and so does data that is damaged or comes from
    a later release, with a warning.
    """
    return use_scope(None if data is None else _read(data))


def _plain(value: Any) -> Any:
    sent: Any = as_property(value)
    return json.loads(sent) if type(value) in (dict, list) else sent


def _read(data: Any) -> Scope | None:
    try:
        if data["version"] != _VERSION:
            _warn("A context from a later release was ignored. Upgrade pug-async here.")
            return None
        properties = dict(data.get("properties", {}))
        for key in data.get("times", ()):
            properties[key] = datetime.fromisoformat(properties[key])
        location = dict(data.get("location", {})) or None
        return Scope(data.get("distinct_id"), data.get("session_id"), location, properties)
    except (AttributeError, LookupError, TypeError, ValueError):
        _warn("A damaged context was ignored. Check what wrote the message that carried it.")
        return None
