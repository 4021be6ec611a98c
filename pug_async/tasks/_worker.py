"""Taking messages from an app's queues, and running as many at once as there is room for."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import AsyncExitStack, suppress
from functools import partial

from pug_async._support.log import logger
from pug_async.brokers import PLAIN, Change, Delivery
from pug_async.pipeline import EVENTS
from pug_async.tasks._app import App
from pug_async.tasks._batches import done_with, matcher, open_batch, tasks_for
from pug_async.tasks._feed import Feed, all_running
from pug_async.tasks._registry import ALONE, ON, Registry, check_name
from pug_async.tasks._runner import Observer, Runner, put_back
from pug_async.tasks._service import Service
from pug_async.tasks._threads import Threads

_TAKEN_AT_ONCE = 500
_BATCHES_AT_ONCE = 8
_TO_END_A_TAKE = 1.0
_TO_UNWIND = 2.0


class Worker(Service):
    """Runs an app's handlers on this loop, for the length of an ``async with``.

    Entering raises ``BrokerError`` if the broker cannot be used. Later outages are ridden out.
    Leaving waits ``grace`` seconds for running handlers, then cancels them and puts their tasks
    back. If the process dies, another worker runs them again: nothing is lost.
    """

    def __init__(
        self,
        app: App,
        *,
        queues: Iterable[str] | None = None,
        concurrency: int = 100,
        grace: float = 25.0,
        lease: float = 15.0,
    ) -> None:
        """Check the options, and raise ``ValueError`` for a bad one.

        Args:
            app: Whose handlers to run.
            queues: Defaults to all that have a handler.
            concurrency: Handlers at once, over all the queues.
            grace: Seconds that running handlers get when it stops.
            lease: Seconds of silence after which its tasks go to another worker.
        """
        self._registry = app._registry
        super().__init__(app._link, _choose(self._registry, queues), concurrency, grace, lease)
        self._subscriptions = [
            (EVENTS.name, queue.removeprefix(ON)) for queue in self.queues if queue.startswith(ON)
        ]
        self._changed = asyncio.Event()
        self._threads = Threads(self._changed.set)
        self._runner = Runner(self._registry, app._limits, self.id, self._threads)
        self._turn = asyncio.Lock()
        """Held while taking, so that queues take turns and room is not given out twice."""
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._twins: dict[str, list[tuple[Feed, Delivery]]] = {}
        """Further deliveries of tasks that are running here, as after a lost connection."""

    @property
    def running(self) -> int:
        """How many handlers are running, timed-out threads included."""
        return len(self._tasks) + len(self._threads.overdue)

    def observe(self, observer: Observer) -> None:
        """Call ``observer(ctx, state, seconds)`` after each attempt. It must not raise."""
        self._runner.observers.append(observer)

    def _obstacle(self) -> str | None:
        stuck = len(self._threads.overdue) >= self._concurrency
        return "every slot is held by a thread that timed out: restart it" if stuck else None

    async def _serve(self) -> None:
        async with AsyncExitStack() as stack:
            stack.callback(self._threads.close)
            loops = []
            for queue in self.queues:
                handler = self._registry.consumers.get(queue)
                feed = self._feed(
                    queue, prefetch=2 * self._concurrency, route=handler and handler.route
                )
                loops.append(partial(self._pull, feed))
                loops.append(partial(self._watch_suspects, self._feed(ALONE + queue)))
            batches = [
                self._feed(f"{topic}:{name}", prefetch=_BATCHES_AT_ONCE)
                for topic, name in self._subscriptions
            ]
            await stack.enter_async_context(all_running(self._feeds.values()))
            stack.push_async_callback(self._abandon)
            async with asyncio.TaskGroup() as group:
                taking = [group.create_task(loop()) for loop in loops]
                fanning = [group.create_task(self._fan_out(feed)) for feed in batches]
                await self._stopping.wait()
                self._changed.set()
                for late in (await asyncio.wait(taking, timeout=_TO_END_A_TAKE))[1]:
                    late.cancel()
                # A batch that was cut short would come again, and repeat some of its events.
                if in_hand := [*fanning, *self._tasks.values()]:
                    await asyncio.wait(in_hand, timeout=self._grace)
                for late in fanning:
                    late.cancel()

    async def _abandon(self) -> None:
        self._runner.abandoning = True
        if self._tasks:
            logger.warning(
                "Stopping with %d unfinished. They go back to their queues.", self.running
            )
            for task in self._tasks.values():
                task.cancel()
            await asyncio.wait(self._tasks.values(), timeout=_TO_UNWIND)

    async def _until(self, condition: Callable[[], object]) -> bool:
        """Wait for a condition on what is running. Returns false if the worker is stopping."""
        while not self._stopping.is_set():
            if condition():
                return True
            self._changed.clear()
            await self._changed.wait()
        return False

    async def _pull(self, feed: Feed) -> None:
        # Half at a time, so that the broker finds the next half while this one runs.
        most = min((self._concurrency + 1) // 2, _TAKEN_AT_ONCE)
        while True:
            await feed.settled(but=2 * self._concurrency)
            async with self._turn:
                if not await self._until(lambda: self.running < self._concurrency):
                    return
                deliveries = await feed.take(min(most, self._concurrency - self.running))
                for delivery in deliveries:
                    self._start(feed, delivery)
            await (asyncio.sleep(0) if deliveries else feed.wait())

    async def _watch_suspects(self, feed: Feed) -> None:
        """Run each suspect with nothing beside it. It is held only then, so a crash is its own."""
        patience = self._lease
        while not await self._stopped_within(min(1.0, self._lease / 4)):
            if not (found := await feed.take(1)):
                patience = self._lease
                continue
            if found[0].redelivered:
                self._start(feed, found[0])
                continue
            feed.settle(found[0], put_back(found[0].message))
            if await self._run_alone(feed, patience):
                patience = self._lease
            else:  # A running task may be slow, or may be waiting for one that we have not taken.
                await self._stopped_within(patience)
                patience *= 2

    async def _run_alone(self, feed: Feed, patience: float) -> bool:
        """Take nothing but suspects. Returns false if what is running does not end in time."""
        async with self._turn:
            with suppress(TimeoutError):
                async with asyncio.timeout(patience):
                    await self._until(lambda: not self._tasks)
            if self._tasks:
                return False
            while await self._until(lambda: not self._tasks):
                for each in self._feeds.values():
                    await each.settled()
                if not (found := await feed.take(1)):
                    break
                self._start(feed, found[0])
        return True

    async def _fan_out(self, feed: Feed) -> None:
        match = matcher(list(self._registry.handlers.values()))
        while not self._stopping.is_set():
            if not (deliveries := await feed.take(_BATCHES_AT_ONCE)):
                await feed.wait()
            for delivery in deliveries:
                if self._stopping.is_set():
                    return
                events = open_batch(EVENTS, delivery.message, self.id)
                if not isinstance(events, Change):
                    publish = partial(self._link.outlet.publish, tasks_for(events, match))
                    await self._troubles.insist("queue events for their handlers", publish)
                feed.settle(
                    delivery, events if isinstance(events, Change) else done_with(delivery.message)
                )

    def _start(self, feed: Feed, delivery: Delivery) -> None:
        if (task_id := delivery.message.id) in self._tasks:
            self._twins.setdefault(task_id, []).append((feed, delivery))
        elif not (task := asyncio.create_task(self._handle(feed, delivery))).done():
            self._tasks[task_id] = task  # An eager one may have ended already.

    async def _handle(self, feed: Feed, delivery: Delivery) -> None:
        message = delivery.message
        try:
            change = await self._runner.run(delivery)
        except (Exception, asyncio.CancelledError):
            if not self._runner.abandoning:
                logger.exception("A task could not be run. Please report this as a bug.")
            change = put_back(message, 0.0 if self._runner.abandoning else 60.0)
        finally:
            self._tasks.pop(message.id, None)
            self._changed.set()
        feed.settle(delivery, change)
        for its_feed, twin in self._twins.pop(message.id, ()):
            its_feed.settle(twin, change)


def _choose(registry: Registry, names: Iterable[str] | None) -> list[str]:
    known = list(dict.fromkeys(handler.queue for handler in registry.handlers.values()))
    if not known:
        raise ValueError("the app has no handlers: import the modules that register them")
    chosen = []
    for name in [names] if isinstance(names, str) else names or known:
        if not (found := [queue for queue in (name, PLAIN + name) if queue in known]):
            found = [check_name("queue", name)]
            logger.warning(
                "No handler names the queue %s. The app's are %s.", name, ", ".join(known)
            )
        chosen += found
    return list(dict.fromkeys(chosen))
