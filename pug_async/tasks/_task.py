"""A registered task, as its callers hold it."""

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Generic, TypeVar, Unpack, cast

from pug_async.tasks._context import TaskContext
from pug_async.tasks._submitting import When

if TYPE_CHECKING:
    from pug_async.tasks._app import App

_P = TypeVar("_P")
_R = TypeVar("_R")


class Task(Generic[_P, _R]):
    """What ``@app.task`` returns. Calling it runs the function here and now."""

    def __init__(self, app: "App", name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.__doc__ = function.__doc__
        self._app = app
        self._function = function

    def __repr__(self) -> str:
        return f"<Task {self.name}>"

    def __call__(self, payload: _P, ctx: TaskContext) -> Any:
        """Call the function itself, as a test would."""
        return self._function(payload, ctx)

    async def submit(
        self, payload: _P, *, idempotency_key: str | None = None, **when: Unpack[When]
    ) -> str:
        """See ``App.submit``."""
        return await self._app.submit(self.name, payload, idempotency_key=idempotency_key, **when)

    async def submit_many(
        self,
        payloads: Iterable[_P],
        *,
        idempotency_keys: Sequence[str | None] | None = None,
        **when: Unpack[When],
    ) -> list[str]:
        """See ``App.submit_many``."""
        keys = idempotency_keys
        return await self._app.submit_many(self.name, payloads, idempotency_keys=keys, **when)

    async def result(self, task_id: str, timeout: float | None = None) -> _R:
        """See ``App.result``."""
        return cast("_R", await self._app.result(task_id, timeout))
