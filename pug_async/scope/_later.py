"""``pug_async.later``: work that waits for the response."""

import asyncio
import concurrent.futures
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, ParamSpec
from weakref import WeakKeyDictionary

from pug_async._support.threads import finished, running_loop
from pug_async.scope._context import current_frame
from pug_async.scope._jobs import Job, JobRunner, runners

_P = ParamSpec("_P")
_STILL_RUNNING = "Jobs given to later() are still running. Wait with a longer timeout."

serving: WeakKeyDictionary[asyncio.AbstractEventLoop, JobRunner] = WeakKeyDictionary()
"""The runner of the app on each loop, so that its shutdown covers jobs from outside a request."""

_without_an_app = JobRunner()


class Later:
    """Runs a plain or async function after the response. A crash or a kill loses it."""

    def __call__(
        self, function: Callable[_P, object], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> None:
        """Run ``function(*args, **kwargs)`` once the server has the response's last byte.

        Never waits. The job has the caller's context, and runs even if the handler raises or the
        client hangs up. A plain function runs in a thread. Failure and overflow go to the
        middleware's ``on_error``. Outside a request the job starts in the background of the
        running loop, and with no loop this raises ``RuntimeError``.
        """
        _defer(function, args, kwargs, inline=False)

    def inline(
        self, function: Callable[_P, object], /, *args: _P.args, **kwargs: _P.kwargs
    ) -> None:
        """Like ``later``, but in the request's own task, after its earlier inline jobs.

        An HTTP/1 response whose headers have not gone yet gets ``Connection: close``.
        """
        _defer(function, args, kwargs, inline=True)

    async def wait(self, timeout: float | None = None) -> None:
        """Wait until this process has no job left, as a test or the end of a script must.

        Raises ``TimeoutError`` after ``timeout`` seconds, and cancels nothing. Inside a job, or a
        request that has one, it would wait for itself.
        """
        try:
            async with asyncio.timeout(timeout):
                await asyncio.sleep(0)  # An overflow is reported on the loop's next turn.
                for runner in tuple(runners):
                    await finished(runner.idle())
        except TimeoutError:
            raise TimeoutError(_STILL_RUNNING) from None

    def join(self, timeout: float | None = None) -> None:
        """``wait`` for plain code, such as a test with Starlette's ``TestClient``."""
        if running_loop():
            raise RuntimeError("later.join() would block the loop. Use `await later.wait()`.")
        if concurrent.futures.wait([runner.idle() for runner in tuple(runners)], timeout).not_done:
            raise TimeoutError(_STILL_RUNNING)


later = Later()


def _defer(
    function: Callable[..., object], args: tuple[Any, ...], kwargs: dict[str, Any], *, inline: bool
) -> None:
    if not callable(function):
        raise TypeError("later() takes a function and its arguments: later(f, x), not later(f(x)).")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("later() cannot run a generator. Give it a function that loops over it.")
    call = partial(function, *args, **kwargs)
    if (request := current_frame.get().request) and not request.loop.is_closed():
        request.add(Job(call, inline=inline or request.runner.inline))
    elif loop := running_loop():
        runner, job = serving.get(loop, _without_an_app), Job(call, inline=False)
        if runner.admit(job, loop):
            runner.start(job)
    else:
        raise RuntimeError(
            "later() was called with no request and no running event loop. Add PugMiddleware or "
            "setup() to the app, call it from async code, or just call the function."
        )
