"""Typed events: the catalog's classes, and the decorator for users' own."""

import dataclasses
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar

from pug_async._support.snapshot import snapshot
from pug_async.encoding._records import Event
from pug_async.schema import catalog, validate
from pug_proto.sdk.events.v1 import events_pb2

_Class = TypeVar("_Class", bound=type)


class TypedEvent:
    """The base of the classes in ``pug_async.events``.

    A field takes either spelling (``order_id``, ``orderId``), and other keywords pass through as
    properties. Nothing is checked here: an event that breaks a rule goes to ``on_error``.
    """

    __pug_kind__: ClassVar[str]

    def __init__(self, /, **fields: Any) -> None:
        self.__dict__ = fields

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with properties {list(vars(self))}>"

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and _canonical(self) == _canonical(other)

    __hash__ = None  # type: ignore[assignment]

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if field := catalog()[self.__pug_kind__].by_spelling.get(name):
                return _canonical(self).get(field.json_name)
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")


def _canonical(typed: TypedEvent) -> dict[str, Any]:
    known = catalog()[typed.__pug_kind__].by_spelling
    given = vars(typed).items()
    return {known[k].json_name if k in known else k: v for k, v in given if v is not None}


class _Dataclass(Protocol):
    __dataclass_fields__: ClassVar[dict[str, Any]]


class _PydanticModel(Protocol):
    def model_dump(self) -> dict[str, Any]: ...


AnyEvent = TypedEvent | _Dataclass | _PydanticModel
"""A catalog event, or an instance of a class decorated with ``@pug_async.event``."""


@cache
def event_class(kind: str) -> type[TypedEvent]:
    """Return the class of a catalog kind."""
    entry = catalog()[kind]
    names = ", ".join(field.name for field in entry.fields) or "none"
    namespace = {
        "__pug_kind__": kind,
        "__module__": "pug_async.events",
        "__doc__": f"The well-known event ``{kind}``. Fields: {names}.",
    }
    return type(entry.class_name, (TypedEvent,), namespace)


def event(kind: str) -> Callable[[_Class], _Class]:
    """Make a dataclass or pydantic model a typed event, whose fields are its properties.

    Put it above ``@dataclass``. Raises ``ValueError`` for a kind that Pug would refuse, and
    ``TypeError`` for any other sort of class.
    """
    if not isinstance(kind, str):
        raise TypeError('give the kind, as in @pug_async.event("report.exported")')
    if broken := [rule for rule in validate(events_pb2.Event(kind=kind)) if rule.path == "kind"]:
        raise ValueError(str(broken[0]))

    def mark(cls: _Class) -> _Class:
        if not dataclasses.is_dataclass(cls) and not hasattr(cls, "model_dump"):
            raise TypeError("@pug_async.event goes on a pydantic model, or above @dataclass")
        cls.__pug_kind__ = kind  # type: ignore[attr-defined]
        return cls

    return mark


@dataclasses.dataclass(slots=True)
class CapturedEvent:
    """A typed event's kind, and a snapshot of its fields."""

    kind: str
    fields: Any


def capture_typed(value: object) -> object:
    """Snapshot a typed event. Anything else is left for the encoder to judge."""
    kind = getattr(type(value), "__pug_kind__", None)
    if kind is None:
        return value
    return CapturedEvent(kind, snapshot(vars(value) if isinstance(value, TypedEvent) else value))


def remove_pii(event: Event) -> Event:
    """A ``before_send`` that removes the catalog's fields that are marked as personal data.

    It knows nothing of your own kinds, extra properties, ids or traits.
    """
    if entry := catalog().get(event.kind):
        for spelling, field in entry.by_spelling.items():
            if field.pii:
                event.properties.pop(spelling, None)
    return event
