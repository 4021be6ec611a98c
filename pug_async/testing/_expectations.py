"""How what arrived differs from what a test expects. No I/O."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from pug_async.encoding import (
    Event,
    EventEncoder,
    Id,
    IdentifyEncoder,
    as_id,
    capture_event,
    capture_identify,
)
from pug_async.pipeline import EVENTS, IDENTIFIES
from pug_async.schema import catalog


@dataclass(frozen=True, slots=True)
class Expected:
    """A value that a test expects, and how to find what a client would send for it."""

    value: Any
    as_sent: Callable[[], Any]

    def matches(self, actual: Any) -> bool:
        """``None`` matches a missing value, and a matcher such as ``mock.ANY`` a present one."""
        if actual is None or self.value is None:
            return actual is self.value
        if {type(self.value), type(actual)} in ({bool, int}, {bool, float}):
            return False
        if self.value == actual:
            return True
        if isinstance(self.value, str):
            return bool(self.as_sent() == actual)
        # A nested property travels as JSON text, where neither order nor matchers would work.
        nested = _unpacked(actual)
        return bool(self.value == nested or _unpacked(self.as_sent()) == nested)


def _unpacked(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError):
            return json.loads(value)
    return value


class ExpectedEvent:
    """The arguments of a ``track`` call, as a pattern. An id of ``None`` means anyone."""

    def __init__(self, who: Id | None, kind: Any, properties: Mapping[str, Any] | None) -> None:
        self.distinct_id = None if who is None else as_id(who, "distinct_id")
        typed = None if isinstance(kind, str) else _as_sent(kind, None)
        self.kind: str = typed.kind if typed else kind
        entry = catalog().get(self.kind)
        names = {key: field.json_name for key, field in entry.by_spelling.items()} if entry else {}
        given = {names.get(key, key): value for key, value in (properties or {}).items()}
        self.properties = _expect((typed.properties if typed else {}) | given, _property_as_sent)

    def __str__(self) -> str:
        values = {key: each.value for key, each in self.properties.items()}
        return describe(self.kind, self.distinct_id, values)

    def differences(self, event: Event) -> list[str]:
        """Return a line for each way in which an event does not fit."""
        found = []
        if event.kind != self.kind:
            found.append(f"kind: expected {self.kind!r}, got {event.kind!r}")
        if self.distinct_id not in {None, event.distinct_id}:
            found.append(f"distinct_id: expected {self.distinct_id!r}, got {event.distinct_id!r}")
        return [*found, *_compare(self.properties, event.auto_properties | event.properties)]


def describe(kind: str, distinct_id: str | None, properties: Mapping[str, Any]) -> str:
    """Return an event on one line."""
    who = "anyone" if distinct_id is None else repr(distinct_id)
    return f"{kind!r} for {who}" + (f" with {properties!r}" if properties else "")


def trait_differences(expected: Mapping[str, Any], actual: Mapping[str, Any]) -> list[str]:
    """Return a line for each expected trait that a person lacks, or has another value for."""
    return list(_compare(_expect(expected, _trait_as_sent), actual))


def _expect(values: Mapping[str, Any], as_sent: Callable[[Any], Any]) -> dict[str, Expected]:
    return {key: Expected(value, cache(partial(as_sent, value))) for key, value in values.items()}


def _compare(expected: Mapping[str, Expected], actual: Mapping[str, Any]) -> Iterator[str]:
    for key, each in expected.items():
        if not each.matches(actual.get(key)):
            got = f"got {actual[key]!r}" if key in actual else "but it is missing"
            yield f"{key}: expected {each.value!r}, {got}"


def _as_sent(kind: Any, properties: Mapping[str, Any] | None) -> Event:
    now, _scope, *call = capture_event("anyone", kind, properties, None, None, None, None)
    body = EventEncoder().encode((now, None, *call))  # type: ignore[arg-type]
    event: Event = EVENTS.decode(EVENTS.items(body or b"")[0])
    return event


def _property_as_sent(value: Any) -> Any:
    return _as_sent("expected", {"expected": value}).properties.get("expected")


def _trait_as_sent(value: Any) -> Any:
    body = IdentifyEncoder().encode(capture_identify("anyone", {"expected": value}, None, None))
    return IDENTIFIES.decode(IDENTIFIES.items(body)[0]).traits.get("expected")
