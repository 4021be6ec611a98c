"""The parts of the path, joined, and their life: starting on use, flushing and closing."""

import asyncio
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future, wait
from typing import Any

from pug_async._support.forks import abandon
from pug_async._support.log import logger
from pug_async._support.threads import LoopThread, Worker, finished, log_failure, running_loop
from pug_async.pipeline._desk import Desk
from pug_async.pipeline._flusher import Flusher
from pug_async.pipeline._home import Home
from pug_async.pipeline._intake import Intake
from pug_async.pipeline._lanes import LANES, Lane
from pug_async.pipeline._ledger import FlushResult, Stats
from pug_async.pipeline._packer import Encoder, Packer
from pug_async.pipeline._process import process
from pug_async.pipeline._reports import OnError, Reporter
from pug_async.pipeline._sender import Senders
from pug_async.pipeline._settings import Settings
from pug_async.pipeline._sink import Sink

_LONGEST_BLOCK = 1.0
_GRACE_FOR_SPOOLING = 2.0
"""How long past its deadline ``close`` waits for the last calls to reach the disk."""


class Pipeline:
    """Starts on first use, from any thread or loop, and again on any use after ``close``.

    Two threads do the blocking work: the packer encodes, and the clerk reads and erases batches for
    the senders, so that neither a burst nor a slow ``before_send`` holds up sending.
    """

    def __init__(
        self,
        settings: Settings,
        make_sink: Callable[[], Sink],
        make_encoders: Callable[[], Mapping[Lane, Encoder]] = dict,
        on_error: OnError | None = None,
        *,
        pinned_loop: asyncio.AbstractEventLoop | None = None,
        borrow_loops: bool = True,
    ) -> None:
        self._settings = settings
        self._make_sink = make_sink
        self._make_encoders = make_encoders
        self._on_error = on_error
        self._borrow_loops = borrow_loops
        self.intakes = {
            lane: Intake(settings.max_queue_size, self._call_packer) for lane in LANES.values()
        }
        self.own_thread = LoopThread("pug-loop")
        self._assemble(pinned_loop)
        process.add(self)

    def _assemble(self, pinned_loop: asyncio.AbstractEventLoop | None) -> None:
        self.pinned_loop = pinned_loop
        """The loop of the user's own session, which works on no other."""
        self._lock = threading.RLock()
        self._packing, self._clerk = Worker("pug-packer"), Worker("pug-clerk")
        self._home = Home(
            lambda loop: Senders(loop, self._desk, self._clerk, self._make_sink),
            self.own_thread,
            pinned=pinned_loop,
            borrow_loops=self._borrow_loops,
        )
        self._reporter = Reporter(self._on_error, self._home.run_async)
        self._desk: Desk = Desk(self._settings, self._reporter, self._home.notify)
        self._packer = Packer(self.intakes, self._make_encoders(), self._desk, self._reporter)
        self._flusher = Flusher(
            self._desk, self._packer, self._packing, self._reporter, self._check_senders
        )
        self._timers: dict[str, Future[None] | None] = {}
        self._closing: list[Future[None]] | None = None
        """Set from a close until the next use, to the steps that complete that close."""
        self._running = self._ownerless = self._holds_packer = False

    @property
    def stats(self) -> Stats:
        """The totals so far. Never waits for the spool."""
        fates = self._desk.ledger.fates.copy()
        return self._desk.ledger.stats(fates, self._calls())

    def start(self) -> None:
        """Begin sending, first of all what earlier processes left."""
        with self._lock:
            self._home.ensure()
            if not self._running:
                self._running, self._closing = True, None
                process.note_start()
                self._packing.submit(self._desk.open).add_done_callback(log_failure)
                self._schedule_upkeep()

    @property
    def destination(self) -> str:
        """Where it sends, without credentials."""
        return self._settings.destination

    @property
    def can_block(self) -> bool:
        """False in our own threads, and in a signal handler that interrupted one of our calls.

        Waiting for the packer there would be waiting for oneself. It is also false in a ``__del__``
        during the interpreter's teardown, when no other thread runs and everything is closed.
        """
        locks: list[Any] = [self._lock, *(intake.lock for intake in self.intakes.values())]
        in_worker = self._packing.is_current or self._clerk.is_current
        return not (in_worker or sys.is_finalizing() or any(lock._is_owned() for lock in locks))

    def pack_now(self) -> None:
        """Block until the intake is packed, for a caller that found it full and cannot await.

        The work stays on the packer's thread, where an interrupt cannot cut it short. The wait has
        a limit, since the caller may hold a lock that the packer needs, such as a log handler's.
        """
        if self.can_block:
            with self._lock:
                packing = self._packing.submit(self._packer.drain)
            wait([packing], _LONGEST_BLOCK)

    def leave_this_loop(self) -> None:
        """Move the senders off the calling thread's loop, which is about to be blocked."""
        self._home.leave(running_loop())

    async def packed(self) -> None:
        """Wait until the calls made so far have left the intake."""
        await self._packing.run(self._packer.drain)

    async def flush(self, timeout: float | None = None) -> FlushResult:
        """Wait for the calls made so far. With no timeout, wait as long as they keep arriving."""
        if self._closing is not None:
            return FlushResult(pending=self.stats.pending)
        self.start()
        return await self._flusher.flush(self.stats, timeout, self._settings.flush_patience)

    async def confirm(self, timeout: float) -> bool:
        """Wait for the sink to take the calls made so far, and leave the news for ``flush``."""
        if self._closing is not None:
            return not self.stats.pending
        self.start()
        watch = await self._flusher.follow(self.stats, time.monotonic() + timeout)
        return not watch.pending.total()

    async def persist(self) -> bool:
        """Return true once the calls made so far are on the disk itself, or settled."""
        await self.packed()
        return await self._clerk.run(self._desk.sync)

    async def forward(self, lane: Lane, body: bytes, *, sealed: bool = True) -> FlushResult:
        """Deliver a finished batch as it is, by the same rules, and wait until it is settled.

        Pass ``sealed=False`` for one that was never attempted, so a probe may be cut from it.
        The result is pending only if the pipeline is closed first. Raises protobuf's
        ``DecodeError`` if the body is not a request of that queue.
        """
        self.start()
        if not (count := len(await self._packing.run(lane.items, body))):
            return FlushResult()
        watch = await self._packing.run(self._desk.forward, lane, body, count, sealed)
        await finished(watch.done)
        return watch.result()

    async def queued_people(self) -> set[str]:
        """Return every id that something is queued for, here or in the project's other spools."""
        await self.packed()
        return await self._clerk.run(self._desk.people)

    async def forget(self, ids: Iterable[str]) -> None:
        """Discard what is queued for these people, and wait out any request that carries some."""
        try:
            await self.packed()
            await self._clerk.run(self._desk.erase, list(ids))
        finally:
            self.start()  # Any sooner, and what an earlier process left for them would be sent.
        while not await self._clerk.run(self._desk.is_erased):
            await asyncio.sleep(0.05)
            self._check_senders()

    async def close(self, timeout: float | None = None) -> FlushResult:
        """Flush, and let go of everything. If this is cancelled, the letting go still happens.

        A call made meanwhile counts as one made afterwards: it keeps the pipeline open.
        """
        calls = self._calls()
        try:
            result = await self.flush(self._settings.close_timeout if timeout is None else timeout)
        except BaseException:
            self._begin_closing()
            raise
        if self._calls() > calls and self.stats.pending > result.pending and not process.exiting:
            steps = [self._packing.submit(self._packer.drain)]
        else:
            steps = self._begin_closing()
        deadline = time.monotonic() + _GRACE_FOR_SPOOLING
        for step in steps:
            await finished(step, deadline - time.monotonic())
        return result

    def disown(self) -> None:
        """Nobody can reach this pipeline any more, so it closes once it has nothing pending."""
        self._ownerless = True

    def close_at_exit(self) -> Future[None] | None:
        """Begin to close, unless nothing is left to do."""
        waits = [*(self._closing or ()), *filter(None, [self._reporter.unfinished])]
        if not self._running and all(each.done() for each in waits):
            return None
        closing = self.own_thread.submit(self._close_for_good())
        closing.add_done_callback(log_failure)
        return closing

    def before_fork(self) -> None:
        """Bring the packer and the spool to rest, so that the child inherits no lock of theirs."""
        self._holds_packer = self._packer.lock.acquire(timeout=_LONGEST_BLOCK)
        self._desk.before_fork()

    def after_fork(self, *, in_child: bool) -> None:
        """The child starts empty, and leaves all that it inherited alone."""
        self._desk.after_fork(in_child=in_child)
        if self._holds_packer and not in_child:
            self._packer.lock.release()
        if in_child:
            if self._running:
                abandon((vars(self).copy(), [vars(each).copy() for each in self.intakes.values()]))
            for intake in self.intakes.values():
                intake.reset()
            self._assemble(None)

    async def _close_for_good(self) -> None:
        """Only a slow hook of the user's makes this outlast ``close_timeout``."""
        if self._running:
            await self.close(None if self._home.can_send else 0)
        for step in self._closing or ():
            packed = -1
            while not step.done() and packed < (packed := self._packer.packed):
                await finished(step, _GRACE_FOR_SPOOLING)
        stuck = not all(step.done() for step in self._closing or ())
        if (lost := self._calls() - self._packer.packed) > 0 and stuck:
            logger.warning("Exiting with %d calls lost: before_send or the disk is stuck.", lost)
        if reports := self._reporter.unfinished:
            await finished(reports, _GRACE_FOR_SPOOLING)
            self._reporter.log_untold()

    def _calls(self) -> int:
        return sum(intake.total for intake in self.intakes.values())

    def _call_packer(self) -> None:
        if not process.exiting:
            with self._lock:
                self.start()
                delay = min(self._settings.pack_delay, self._settings.max_wait)
                self._timers["pack"] = timer = self._packing.schedule(delay, self._packer.drain)
            if timer:
                return
        self._packer.drain()
        if not self._running:
            self._desk.close(quietly=True)

    def _schedule_upkeep(self) -> None:
        self._timers["upkeep"] = self._packing.schedule(
            self._settings.upkeep_interval, self._upkeep
        )

    def _upkeep(self) -> None:
        try:
            self._packer.drain()  # In case an interrupt kept the last call from asking for it.
            self._desk.upkeep()
        finally:
            with self._lock:
                if self._running and self._ownerless and not self.stats.pending:
                    self._begin_closing()
                elif self._running:
                    if self._desk.has_pending:
                        self._home.ensure()
                    self._schedule_upkeep()

    def _check_senders(self) -> None:
        if self._running:
            self._home.check_pulse()

    def _begin_closing(self) -> list[Future[None]]:
        with self._lock:
            if self._closing is None:
                self._running = False
                for timer in filter(None, self._timers.values()):
                    timer.cancel()
                ended = self._home.stop()
                self._closing = [*filter(None, [ended]), self._packing.submit(self._let_go)]
                self._packing.retire()
            return self._closing

    def _let_go(self) -> None:
        self._packer.drain()
        self._clerk.submit(self._desk.close).result()
        self._clerk.retire()
