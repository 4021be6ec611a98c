"""Running an import: the async layer over the reader, the checkpoint and the courier."""

import asyncio
import sqlite3
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from typing import Any, TypeVar

from pug_async._support.threads import Worker, finished
from pug_async.client import Client
from pug_async.errors import PugError
from pug_async.importer._batches import Position, batch_size, cut
from pug_async.importer._checkpoint import Checkpoint
from pug_async.importer._courier import Courier, Receipt
from pug_async.importer._options import Options
from pug_async.importer._progress import Progress, Throttle
from pug_async.importer._records import Record, Unreadable
from pug_async.importer._rejects import Rejects
from pug_async.importer._rows import Reading, Row, Skip
from pug_async.importer._source import File, Source

OnProgress = Callable[[Progress], object]
_T = TypeVar("_T")
_PULSE = 0.25
_AHEAD = 3
"""Chunks that are read in advance, so that one slow request does not idle the reader."""
_GRACE = 5.0
"""How long a cancelled import waits for the batch in flight."""


@dataclass(slots=True)
class Run:
    """What the files of one call share. One thread reads ahead while another keeps the books."""

    courier: Courier
    throttle: Throttle
    on_progress: OnProgress | None
    reader: Worker = field(default_factory=lambda: Worker("pug-import-reader"))
    clerk: Worker = field(default_factory=lambda: Worker("pug-import-clerk"))
    sources: list[Source] = field(default_factory=list)


@asynccontextmanager
async def running(
    client: Client, rate: float | Throttle | None, on_progress: OnProgress | None
) -> AsyncIterator[Run]:
    """Own the threads, files and connections of one call."""
    throttle = rate if isinstance(rate, Throttle) else Throttle(rate)
    run = Run(Courier(client), throttle, on_progress)
    try:
        yield run
    except sqlite3.Error as error:
        raise PugError(
            f"the import cannot keep its records ({error}). Check the space and the permissions"
            f" in {run.courier.checkpoints} and in the temporary folder, then run it again."
        ) from error
    finally:
        run.clerk.retire()
        try:
            await release(run.reader, run.sources)
        finally:
            await run.courier.close()


async def release(reader: Worker, sources: list[Source]) -> None:
    """End the reading, and close the files after it. A silent pipe is not waited for."""
    for source in sources:
        source.stopped = True
        reader.submit(source.close)
    idle = reader.submit(lambda: None)
    reader.retire()
    await finished(idle, 1.0)


class Job:
    """One file's import: ``check``, ``prepare_rejects``, perhaps ``forget``, then ``send``."""

    def __init__(
        self, run: Run, file: File, options: Options, resume: Mapping[str, Any] | None
    ) -> None:
        self._run = run
        self._reading = Reading(file, options)
        self._resume = resume
        self._phase = "checking"
        self._checkpoint: Checkpoint | None = None
        self._paid_until = 0.0
        run.sources.append(self._reading.source)

    @property
    def progress(self) -> Progress:
        """Where it stands now."""
        source = self._reading.source
        if self._phase == "checking":
            return Progress(
                source.name, "checking", source.fraction, position={**(self._resume or {})}
            )
        at, plan = self._at, self._reading.plan
        return Progress(
            file=source.name,
            phase=self._phase,
            fraction=at.row / plan.survey.rows if plan.survey.rows else 1.0,
            total=plan.survey.rows,
            sent=at.sent,
            rejected=at.rejected,
            skipped=sum(at.skips.values()),
            skips=at.skips,
            rejects=str(self._rejects.path) if at.rejected else None,
            notes=plan.notes,
            position=at.dump(),
        )

    async def check(self) -> None:
        """Survey the file."""
        reading = self._reading
        with reading.named_in_errors():
            await self._wait(self._run.reader.submit(reading.survey))
            self._at = Position(reading.fingerprint, reading.plan.digest).resumed(self._resume)

    async def prepare_rejects(self, path: File | None) -> None:
        """Clear the rejects file, unless this import is resumed."""
        self._rejects = Rejects(path, self._reading.source.path)
        await self._run.clerk.run(lambda: self._rejects.prepare(fresh=not self._resume))

    async def forget(self) -> None:
        """Take the file's rows out of the checkpoint, so that they go again."""
        with self._reading.named_in_errors():
            await self._wait(self._run.reader.submit(self._forget))

    async def send(self, *, checkpoint: bool) -> None:
        """Settle every row."""
        reader, held = self._run.reader, ExitStack()
        encoder = self._run.courier.make_encoders()[self._reading.lane]
        try:
            with self._reading.named_in_errors():
                if checkpoint:
                    await self._wait(reader.submit(self._open_checkpoint, held))
                chunks = self._reading.rows(encoder, self._checkpoint, self._at.row)
                held.callback(chunks.close)
                self._phase, self._paid_until = "sending", time.monotonic()
                ahead = deque(reader.submit(next, chunks, None) for _ in range(_AHEAD))
                while (rows := await self._wait(ahead.popleft())) is not None:
                    ahead.append(reader.submit(next, chunks, None))
                    await self._send_rows(rows)
        finally:
            self._reading.source.stopped = True
            await finished(reader.submit(held.close), _GRACE)
        self._phase = "done"
        self._report()

    def _new_checkpoint(self) -> Checkpoint:
        folder, path = self._run.courier.checkpoints, self._reading.source.path
        return Checkpoint(folder, self._at.file, self._at.plan, path)

    def _open_checkpoint(self, held: ExitStack) -> None:
        self._checkpoint = held.enter_context(closing(self._new_checkpoint()))
        self._checkpoint.check_plan()

    def _forget(self) -> None:
        with closing(self._new_checkpoint()) as book:
            self._reading.forget(book)

    async def _send_rows(self, rows: list[Row]) -> None:
        flights = self._checkpoint.flights if self._checkpoint else {}
        self._report()
        while rows:
            span = cut(rows, self._at.flight or batch_size(self._run.throttle.rate), flights)
            batch, rows = rows[:span], rows[span:]
            items = [row for row in batch if type(row[2]) is bytes]
            await self._pay(len(items))
            self._at.flight = len(items) or self._at.flight
            self._report()
            settling = asyncio.create_task(self._settle(batch, items))
            try:
                while not (await asyncio.wait([settling], timeout=_PULSE))[0]:
                    self._report()
            except BaseException:
                await self._wind_down(settling)
                raise
            settling.result()
            self._report()

    async def _wind_down(self, settling: asyncio.Task[None]) -> None:
        """A batch that is given the time to land need not go again."""
        try:
            await asyncio.wait([settling], timeout=_GRACE)
        finally:
            settling.cancel()
            await asyncio.gather(settling, return_exceptions=True)
        self._report()

    async def _settle(self, batch: list[Row], items: list[Row]) -> None:
        clerk, book, at = self._run.clerk, self._checkpoint, self._at
        receipt = Receipt()
        if items:
            _, marks, bodies = zip(*items, strict=True)
            if book:
                await clerk.run(book.begin, marks)
            receipt = await self._run.courier.send(self._reading.lane, bodies)
            if book:
                taken = [mark for index, mark in enumerate(marks) if index not in receipt.refused]
                await clerk.run(book.finish, marks[0], taken)
        known = [(record, why) for record, _, why in batch if type(why) is str]
        known += [(items[index][0], why) for index, why in receipt.refused.items()]
        bad: list[tuple[Record | Unreadable | None, str]] = [
            *sorted(known, key=lambda entry: entry[0][0]),
            *((None, why) for why in receipt.unnamed),
        ]
        if bad:
            await clerk.run(self._rejects.write, self._reading.source.label, bad)
        sent = len(items) - len(receipt.refused) - len(receipt.unnamed)
        at.row, at.flight = at.row + len(batch), 0 if items else at.flight
        at.sent, at.rejected = at.sent + sent, at.rejected + len(bad)
        skips = Counter(why.value for _, _, why in batch if type(why) is Skip)
        at.skips = dict(Counter(at.skips) + skips)

    async def _pay(self, count: int) -> None:
        """Wait until the rate allows this many rows. Time lost in an outage buys no burst."""
        owed = float(count)
        self._paid_until = max(self._paid_until, time.monotonic() - _PULSE)
        while owed > 0 and (rate := self._run.throttle.rate) is not None:
            span = min(_PULSE, owed / rate) if rate else _PULSE
            owed = owed - span * rate if span == _PULSE else 0
            self._paid_until += span
            await asyncio.sleep(self._paid_until - time.monotonic())
            self._report()

    async def _wait(self, work: Future[_T]) -> _T:
        while not await finished(work, _PULSE):
            self._report()
        return work.result()

    def _report(self) -> None:
        if self._run.on_progress:
            self._run.on_progress(self.progress)
