"""Sending batches to a broker, from which a relay takes them to Pug. Imported only when used."""

import asyncio

from pug_async.brokers import BrokerError, Source
from pug_async.pipeline._lanes import Lane
from pug_async.pipeline._sink import Fault, Outcome


class BrokerSink:
    """A broker never refuses a batch for what is in it, so every failure is a passing one."""

    def __init__(self, source: Source, timeout: float) -> None:
        self._broker = source.open()
        self._timeout = timeout

    async def send(self, lane: Lane, body: bytes, count: int) -> Outcome:
        """Make one attempt."""
        try:
            async with asyncio.timeout(self._timeout):
                await self._broker.broadcast(lane.name, body)
        except BrokerError as error:
            return Outcome(fault=Fault.PASSING, error=error)
        except TimeoutError:
            return Outcome(fault=Fault.PASSING, error=BrokerError("no answer in time"))
        return Outcome(range(count))

    async def close(self) -> None:
        """Close the connections."""
        await self._broker.close()
