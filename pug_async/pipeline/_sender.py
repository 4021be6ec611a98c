"""The tasks that carry batches from the spool to a sink. They act, and the outbox decides."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context

from pug_async._support.log import logger
from pug_async._support.threads import Worker, call_on, log_failure
from pug_async.errors import PugError
from pug_async.pipeline._desk import Desk
from pug_async.pipeline._lanes import LANES, Lane
from pug_async.pipeline._outbox import Claim
from pug_async.pipeline._sink import Fault, Outcome, Sink


class Senders:
    """One sender task per queue, on one loop, from now until ``stop`` or the loop's end."""

    def __init__(
        self,
        loop: asyncio.AbstractEventLoop,
        desk: Desk,
        clerk: Worker,
        make_sink: Callable[[], Sink],
    ) -> None:
        self.loop = loop
        self._desk = desk
        self._clerk = clerk
        self._make_sink = make_sink
        self._sink: Sink | None = None
        self._changed = {lane: asyncio.Event() for lane in LANES.values()}
        self._task: asyncio.Task[object] | None = None
        self._stopped = False
        self.requests = 0
        """Those begun and not answered."""
        # An empty context, or the tasks would keep the request that happened to come first.
        main = self._run()
        self.ended: Future[None] = Context().run(asyncio.run_coroutine_threadsafe, main, loop)
        self.ended.add_done_callback(log_failure)

    def notify(self) -> None:
        """Have each sender look at its queue again. Safe from any thread."""
        call_on(self.loop, self._wake)

    def stop(self) -> None:
        """Give up any request in flight, and end. Safe from any thread."""
        self._stopped = True
        call_on(self.loop, lambda: self._task and self._task.cancel())
        self._clerk.submit(self._desk.release, self)

    def _wake(self) -> None:
        for changed in self._changed.values():
            changed.set()

    async def _run(self) -> None:
        if self._stopped:
            return
        self._task = asyncio.current_task()
        try:
            async with asyncio.TaskGroup() as tasks:
                for lane in self._changed:
                    tasks.create_task(self._send(lane, tasks), name=f"pug-{lane.name}")
        finally:
            self._task = None
            if not self._stopped:
                self._clerk.submit(self._desk.release, self)
            if self._sink:
                await self._sink.close()

    async def _send(self, lane: Lane, tasks: asyncio.TaskGroup) -> None:
        changed = self._changed[lane]
        while not self._stopped:
            changed.clear()
            step = None
            if self._desk.has_work(lane):
                step = await self._clerk.run(self._desk.claim, lane, self)
            if isinstance(step, Claim):
                tasks.create_task(self._attempt(step), name=f"pug-{lane.name}-request")
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout(step):
                    await changed.wait()

    async def _attempt(self, claim: Claim) -> None:
        batch = claim.batch
        self.requests += 1
        try:
            self._sink = self._sink or self._make_sink()
            outcome = await self._sink.send(batch.lane, claim.body, len(batch.positions))
        except Exception as error:
            logger.debug("A sink raised.", exc_info=True)
            failure = PugError(f"unexpected {type(error).__name__}")
            outcome = Outcome(fault=Fault.PASSING, error=failure)
        self.requests -= 1
        # The clerk works in order, so the next claim can be queued without waiting for this.
        self._clerk.submit(self._desk.settle, claim, outcome).add_done_callback(log_failure)
        self._changed[batch.lane].set()
