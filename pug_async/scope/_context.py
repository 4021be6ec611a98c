"""The user, session and properties that events take from the code around them."""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID


@dataclass(frozen=True, slots=True, repr=False)
class Scope:
    """A context's values. It never changes, so a queued event can simply point at it."""

    distinct_id: str | int | UUID | None = None
    session_id: str | UUID | None = None
    location: Mapping[str, Any] | None = None
    properties: dict[str, Any] = field(default_factory=dict)


_current: ContextVar[Scope | None] = ContextVar("pug_async.scope", default=None)
current_scope = _current.get
