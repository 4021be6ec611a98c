"""One request: the user that its events carry, and the jobs that wait for its response."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from uuid import UUID

from pug_async.scope._context import NO_FRAME, Frame, Scope, capture_scope, current_frame, nest
from pug_async.scope._jobs import Job, JobRunner

Sent = Callable[[], Awaitable[None]]
"""Returns once the server has the last byte of the response."""


class RequestScope:
    """Holds a request's jobs until ``release``. Jobs that come after that start at once."""

    __slots__ = ("_held", "_turn", "has_inline", "loop", "runner")

    def __init__(self, runner: JobRunner) -> None:
        self.runner = runner
        self.loop = asyncio.get_running_loop()
        self.has_inline = False
        self._held: deque[Job] | None = deque()
        self._turn: asyncio.Lock | None = None

    @property
    def released(self) -> bool:
        """Whether jobs have stopped waiting for the response."""
        return self._held is None

    def open(self, shared: Frame) -> Frame:
        """Return the request's frame. ``shared`` is the one that the server was started in."""
        ambient = current_frame.get()
        frame = Frame(shared.scope if ambient is shared else _inherit(ambient, shared))
        frame.request = self
        return frame

    def add(self, job: Job) -> None:
        """Take a job, from any thread."""
        if self.runner.admit(job, self.loop):
            with self.runner.lock:
                if self._held is not None:
                    self._held.append(job)
                    self.has_inline |= job.inline
                    return
            self.loop.call_soon_threadsafe(self._start, job)

    async def run_inline(self) -> None:
        """Start the other jobs, and run the inline ones here. The response must have gone."""
        while held := self._held:
            with self.runner.lock:
                waiting = [job for job in held if job.inline]
                others = [job for job in held if not job.inline]
                self._held = held = deque(waiting)
            for job in others:
                self.runner.start(job)
            for _ in waiting:
                await self.runner.run(held.popleft())

    def release(self, sent: Sent | None = None) -> None:
        """Hand what is left to the background, once ``sent`` returns."""
        with self.runner.lock:
            held = self._held
            if held and sent:
                self.runner.spawn(self._release_after(sent), held)
                return
            self._held = None
        while held:
            self._start(held.popleft())

    async def _release_after(self, sent: Sent) -> None:
        await sent()
        self.release()

    def _start(self, job: Job) -> None:
        if job.inline:
            self.runner.spawn(self._run_in_turn(job), [job])
        else:
            self.runner.start(job)

    async def _run_in_turn(self, job: Job) -> None:
        """Inline jobs that cannot have the request's task still keep their order."""
        self._turn = self._turn or asyncio.Lock()
        async with self._turn:
            await self.runner.run(job)


def _inherit(frame: Frame | None, shared: Frame) -> Scope | None:
    """Return the values of the blocks that outer middleware opened for this very request.

    A server may start a request in a copy of the context of the last one on that connection, so
    what is found here cannot be taken on trust. A block serves one request at most, and none
    once it has ended, as after its middleware answered the last request by itself.
    """
    fresh = []
    while frame and frame is not shared and frame is not NO_FRAME:
        if frame.spent or frame.request:
            break
        frame.spent = True
        fresh.append(frame.given)
        frame = frame.parent
    scope = shared.scope
    for given in reversed(fresh):
        scope = nest(scope, given)
    return scope


def set_user(
    distinct_id: str | int | UUID | None,
    *,
    session_id: str | UUID | None = None,
    location: Mapping[str, Any] | None = None,
    properties: Mapping[str, Any] | None = None,
) -> None:
    """Set the user for the rest of this request, from a dependency, handler, task or thread.

    It takes the arguments of ``context``, and acts like a block that ends with the request.
    Events that were tracked earlier stay as they were. Never waits. Raises ``RuntimeError``
    outside a request, where there would be no end to it.
    """
    frame: Frame | None = current_frame.get()
    if not (frame and frame.request):
        raise RuntimeError(
            "set_user() was called outside a request. Add PugMiddleware or setup() to the app, "
            "and use `with pug_async.context(...)` in code that runs before or without it."
        )
    given = capture_scope(distinct_id, session_id, location, properties)
    while frame:
        frame.scope = nest(frame.scope, given)
        frame = frame.parent
