"""One attempt at one message, from its bytes to what it becomes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import Any

from pug_async._support.log import Warnings, logger
from pug_async.brokers import Change, Delivery, Message, TaskState
from pug_async.encoding.carry import restore_context
from pug_async.tasks._codecs import EVENT, pack
from pug_async.tasks._context import TaskContext
from pug_async.tasks._envelope import Envelope, LaterFormatError
from pug_async.tasks._errors import (
    PayloadError,
    Requeue,
    RetryableError,
    UnknownTaskError,
    WorkerLostError,
)
from pug_async.tasks._policy import LONGEST_DELAY, AfterCrash, Policy
from pug_async.tasks._registry import ALONE, Handler, Registry
from pug_async.tasks._submitting import Limits
from pug_async.tasks._threads import Threads, call_anything
from pug_async.tasks._views import read_event

Observer = Callable[[TaskContext, TaskState, float], None]
"""Told of each attempt's outcome and its seconds."""

_NEVER_AGAIN = Policy(max_attempts=1)
_REPORTER_TIMEOUT = 10.0
_warn = Warnings()


def put_back(message: Message, delay: float = 0.0, queue: str | None = None) -> Change:
    """Return the change that queues a message again, with no attempt used."""
    meta = message.meta or Envelope.of(message).encode()
    again = Message(message.id, queue or message.queue, message.body, meta, delay=delay)
    return Change(again, again.state)


def leave_for_later_release(message: Message) -> Change:
    """Return the change that keeps a message as it is, for a worker that understands it."""
    _warn(
        "A later release wrote a message in %s. It waits there: upgrade pug-async.", message.queue
    )
    return put_back(message, 60.0)


class Runner:
    """Runs handlers with their middleware, timeout and context, and applies their policies."""

    def __init__(
        self, registry: Registry, limits: Limits, worker_id: str, threads: Threads
    ) -> None:
        self._registry = registry
        self._limits = limits
        self._worker_id = worker_id
        self._threads = threads
        self.observers: list[Observer] = []
        self.abandoning = False
        """Set before running handlers are cancelled. Any other cancellation is their own error."""

    async def run(self, delivery: Delivery) -> Change:
        """Return what the message becomes. Raises only if it is abandoned."""
        message = delivery.message
        if alone := message.queue.startswith(ALONE):
            message = replace(message, queue=message.queue.removeprefix(ALONE))
        try:
            envelope = Envelope.of(message)
        except LaterFormatError:
            return leave_for_later_release(message)
        if self._threads.overdue and message.id in self._threads.overdue.values():
            return put_back(message, 0.5)
        handler = self._registry.find(message.queue, envelope.task)
        name, started_at = handler.name if handler else "(unknown)", time.time()
        if handler:
            envelope.task = name
        ctx = TaskContext(
            message.id, name, message.queue, envelope.attempt, self._worker_id, envelope.key
        )
        if delivery.redelivered:
            return await self._after_crash(message, envelope, handler, ctx, alone)
        if envelope.context is None:
            change = await self._attempt(message, envelope, handler, ctx, started_at)
        else:
            with restore_context(envelope.context):
                change = await self._attempt(message, envelope, handler, ctx, started_at)
        for observe in self.observers:
            observe(ctx, change.state, time.time() - started_at)
        return change

    async def _attempt(
        self,
        message: Message,
        envelope: Envelope,
        handler: Handler | None,
        ctx: TaskContext,
        started_at: float,
    ) -> Change:
        policy = _NEVER_AGAIN  # Unless it is the handler that fails.
        try:
            if handler is None:
                raise UnknownTaskError(
                    f"this worker has no task {envelope.task!r}: deploy it, then replay this one"
                )
            payload = self._decode(message.body, envelope.content_type, handler)
            policy = handler.policy
            if policy.timeout is None:
                value = await self._call(handler, payload, ctx)
            else:
                ctx.deadline = started_at + policy.timeout
                value = await _within(policy.timeout, self._call(handler, payload, ctx))
            policy = _NEVER_AGAIN
            keeps_result = ":" not in handler.queue
            result = pack(value if keeps_result else None, "result", self._limits.max_result_bytes)
            return Change(message, TaskState.SUCCEEDED, result, self._limits.result_ttl)
        except Requeue as requeue:
            return put_back(
                envelope.around(message, message.queue), min(requeue.delay, LONGEST_DELAY)
            )
        except BaseException as error:
            if self.abandoning or isinstance(error, KeyboardInterrupt | GeneratorExit):
                raise
            envelope = envelope.failed(error, self._worker_id, started_at)
            task = asyncio.current_task()
            from_outside = isinstance(error, asyncio.CancelledError) and task and task.cancelling()
            cause = RetryableError() if from_outside else error
            delay = policy.after_failure(cause, envelope.failures)
            again = envelope.around(message, message.queue, delay or 0.0)
            return await self._report(error, ctx, again, dead=delay is None)

    def _decode(self, body: bytes, content_type: str, handler: Handler) -> Any:
        if content_type != EVENT:
            return self._registry.codecs.decode(body, content_type, handler.message)
        try:
            return read_event(body)
        except Exception as error:
            raise PayloadError("the body is not a valid event: mend its publisher") from error

    def _call(self, handler: Handler, payload: object, ctx: TaskContext) -> Awaitable[Any]:
        if handler.is_async:
            call = partial(handler.function, payload, ctx)
        else:
            call = partial(self._threads.run, ctx.task_id, handler.function, payload, ctx)
        for middleware in reversed(self._registry.middleware):
            call = partial(middleware, ctx, call)
        awaitable: Awaitable[Any] = call()
        return awaitable

    async def _after_crash(
        self,
        message: Message,
        envelope: Envelope,
        handler: Handler | None,
        ctx: TaskContext,
        alone: bool,
    ) -> Change:
        error = WorkerLostError(
            "its worker died while running nothing else: look for a crash or a lack of memory"
            if alone
            else "its worker died, or lost the broker, while holding it"
        )
        envelope = envelope.failed(error, None)
        verdict = (handler.policy if handler else Policy()).after_crash(
            envelope.crashes, alone=alone
        )
        queue = ALONE + message.queue if verdict is AfterCrash.ALONE else message.queue
        again = envelope.around(message, queue)
        if alone:
            return await self._report(error, ctx, again, dead=verdict is AfterCrash.DEAD)
        _warn("Took over tasks in %s from a worker that was lost.", message.queue)
        return Change(again, again.state)

    async def _report(
        self, error: BaseException, ctx: TaskContext, message: Message, *, dead: bool
    ) -> Change:
        # An error's message may quote the payload, so it goes to the record and not to the log.
        (logger.error if dead else logger.warning)(
            "Task %r (%s) failed with %s on attempt %d, and %s.",
            ctx.name,
            ctx.task_id,
            type(error).__name__,
            ctx.attempt,
            "is a dead letter" if dead else f"runs again in {message.delay:.1f} s",
        )
        for reporter in self._registry.reporters:
            try:
                await _within(_REPORTER_TIMEOUT, call_anything(reporter, error, ctx))
            except Exception as failure:
                _warn("An on_error hook raised %s: mend it.", type(failure).__name__)
        return Change(message, TaskState.DEAD if dead else message.state)


async def _within(seconds: float, work: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(seconds) as limit:
            return await work
    except TimeoutError as error:
        if limit.expired():
            error.args = (f"it ran past its timeout of {seconds:g} s",)
        raise
