"""The user, session and properties that events take from the code around them."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import UUID

from pug_async._support.ids import same_id
from pug_async._support.log import Warnings
from pug_async._support.snapshot import Unsendable, snapshot

if TYPE_CHECKING:
    from pug_async.scope._request import RequestScope

_warn = Warnings()


@dataclass(frozen=True, slots=True, repr=False)
class Scope:
    """A context's values. It never changes, so a queued event can simply point at it."""

    distinct_id: str | int | UUID | None = None
    session_id: str | UUID | None = None
    location: Mapping[str, Any] | None = None
    properties: dict[str, Any] = field(default_factory=dict)


def capture_scope(
    distinct_id: str | int | UUID | None,
    session_id: str | UUID | None,
    location: object,
    properties: object,
) -> Scope:
    """Take a context's arguments as they are now. Never raises."""
    place = None if location is None else _copy(location, "location")
    return Scope(distinct_id, session_id, place, _copy(properties, "properties"))


def _copy(values: object, name: str) -> dict[str, Any]:
    if isinstance(copy := snapshot(values), Unsendable):
        _warn("The %s argument of a context was ignored: it %s.", name, str(copy))
        return {}
    return copy


def nest(outer: Scope | None, inner: Scope | None) -> Scope | None:
    """Lay one scope over another. One user's session and location never pass to another."""
    if outer is None or inner is None:
        return inner or outer
    properties = outer.properties | inner.properties
    one, other = outer.distinct_id, inner.distinct_id
    if one is not None and other is not None and not same_id(one, other):
        return Scope(inner.distinct_id, inner.session_id, inner.location, properties)
    return Scope(
        outer.distinct_id if inner.distinct_id is None else inner.distinct_id,
        outer.session_id if inner.session_id is None else inner.session_id,
        outer.location if inner.location is None else inner.location,
        properties,
    )


class Frame:
    """One open block.

    Tasks and threads get a copy of the context variables, so what they set there is lost to
    their parent. They share the frame, though, which lets them change the request's user.
    """

    __slots__ = ("given", "parent", "request", "scope", "spent")

    def __init__(self, given: Scope | None, parent: "Frame | None" = None) -> None:
        self.given = given
        self.parent = parent
        self.scope: Scope | None = given if parent is None else nest(parent.scope, given)
        self.request: RequestScope | None = None if parent is None else parent.request
        self.spent = False
        """Whether the block has ended, or a request has had its values. No request inherits it."""


NO_FRAME = Frame(None)
current_frame: ContextVar[Frame] = ContextVar("pug_async.scope", default=NO_FRAME)
_get_frame = current_frame.get


def current_scope() -> Scope | None:
    """Return the values in force now. Later changes to the context do not alter them."""
    return _get_frame().scope


@contextmanager
def use_scope(scope: Scope | None) -> Iterator[None]:
    """Run a block with exactly these values, whatever the context around it holds."""
    token = current_frame.set(frame := Frame(scope))
    try:
        yield
    finally:
        frame.spent = True
        current_frame.reset(token)
