"""``pug_async.context``: values for a ``with`` block, or for each call of a function."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, TypeVar, cast
from uuid import UUID

from pug_async.scope._context import Frame, capture_scope, current_frame

_F = TypeVar("_F", bound=Callable[..., Any])


class context:  # noqa: N801 - it is used like a function, as contextlib.suppress is
    """Give the events of a block, or of a decorated function, a user and extra properties.

    ``track(None, ...)`` and ``identify(None, ...)`` take ``distinct_id``. ``session_id`` and
    ``location`` apply to that user's events only, and ``properties`` to every event. Contexts
    nest: the inner one wins, and one that names another user starts without the outer user's
    session and location. Child tasks, ``asyncio.to_thread`` and ``later`` inherit the context.

    The values are copied now. Nothing waits, and a bad value never raises: it is left out with a
    warning, as in ``track``. Decorating a generator function raises ``TypeError``.
    """

    __slots__ = ("_given",)

    def __init__(
        self,
        distinct_id: str | int | UUID | None = None,
        *,
        session_id: str | UUID | None = None,
        location: Mapping[str, Any] | None = None,
        properties: Mapping[str, Any] | None = None,
    ) -> None:
        self._given = capture_scope(distinct_id, session_id, location, properties)

    def __enter__(self) -> None:
        current_frame.set(Frame(self._given, current_frame.get()))

    def __exit__(self, *_: object) -> None:
        # No token is kept: one object may be open in many tasks, and FastAPI leaves a plain
        # dependency's block in another copy of the context than the one that entered it.
        frame = current_frame.get()
        while frame.parent is not None:
            if frame.given is self._given:
                frame.spent = True
                current_frame.set(frame.parent)
                return
            frame = frame.parent

    def __call__(self, function: _F) -> _F:
        """Return a plain or async function that runs in this context."""
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError(
                "context() cannot decorate a generator, whose body runs in its consumer's "
                "context. Put `with pug_async.context(...)` around the loop that consumes it."
            )

        @functools.wraps(function)
        def plain(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        @functools.wraps(function)
        async def awaiting(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        return cast(_F, awaiting if inspect.iscoroutinefunction(function) else plain)
