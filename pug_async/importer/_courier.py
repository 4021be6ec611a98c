"""Handing batches to a pipeline that is the client's own in all but its spool.

The file and the checkpoint are the durable copy. A batch that also waited in the spool would go
twice after a crash.
"""

import asyncio
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pug_async._support.threads import call_on
from pug_async.client import Client
from pug_async.errors import PugError, RpcError
from pug_async.importer._errors import BadImportError
from pug_async.pipeline import Lane, Pipeline, Reason, Settings, Undelivered


@dataclass(slots=True)
class Receipt:
    """What Pug did not take of a batch."""

    refused: dict[int, str] = field(default_factory=dict)
    """Reasons, by the items' indexes."""
    unnamed: list[str] = field(default_factory=list)
    """A reason for each item that it dropped without saying which."""


class Courier:
    """Sends one batch at a time, with the client's destination and rules."""

    def __init__(self, client: Client) -> None:
        if (route := client._route()) is None:
            raise BadImportError("a disabled client sends nothing. Use one with enabled=True.")
        self.checkpoints, self.make_encoders = route.imports, route.make_encoders
        loop = asyncio.get_running_loop()
        self._reports: asyncio.Queue[Undelivered] = asyncio.Queue()
        self._paused: asyncio.Future[PugError] = loop.create_future()
        self._pipeline = Pipeline(
            Settings(destination=route.destination, kept_elsewhere=True, logs_pauses=False),
            route.make_sink,
            on_error=lambda report: call_on(loop, lambda: self._hear(report)),
        )

    async def send(self, lane: Lane, bodies: Sequence[bytes]) -> Receipt:
        """Wait, through any outage, until a batch is settled. Raises if the set-up is wrong."""
        sending = asyncio.create_task(self._pipeline.forward(lane, b"".join(bodies)))
        waits: list[asyncio.Future[Any]] = [sending, self._paused]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            sending.cancel()
        if self._paused.done():
            raise _advised(self._paused.result())
        if (result := sending.result()).pending or result.overflowed:
            raise PugError("the pipeline closed before a batch was sent. Run the import again.")
        reports: list[Undelivered] = []
        while sum(report.count for report in reports) < result.failed:
            reports.append(await self._reports.get())
        return _receipt(lane, bodies, reports) if reports else Receipt()

    async def close(self) -> None:
        """Give up any batch in flight, and close the connections."""
        await self._pipeline.close(0)

    def _hear(self, report: Undelivered) -> None:
        if report.reason is not Reason.PAUSED:
            self._reports.put_nowait(report)
        elif not self._paused.done():
            self._paused.set_result(report.error)


def _advised(error: PugError) -> PugError:
    if isinstance(error, RpcError):
        error.message += ". Check the key and the address, then run the import again"
    return error


def _receipt(lane: Lane, bodies: Sequence[bytes], reports: list[Undelivered]) -> Receipt:
    waiting = defaultdict(list)
    for index, item in enumerate(map(lane.decode, lane.items(b"".join(bodies)))):
        waiting[_identity(item)].append((index, item))
    receipt = Receipt()
    for report in reports:
        reason, items = f"Pug refused it: {report.error}", [*report.events, *report.identifies]
        receipt.unnamed += [reason] * (report.count - len(items))
        for item in items:
            alike = waiting[_identity(item)]
            place = next((at for at, (_, other) in enumerate(alike) if other == item), 0)
            receipt.refused[alike.pop(place)[0]] = reason
    return receipt


def _identity(item: Any) -> str:
    return str(getattr(item, "event_id", None) or item.external_id)
