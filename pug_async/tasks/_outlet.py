"""Publishing for many callers in few round trips, with no timer to wait for."""

import asyncio
from collections import deque
from collections.abc import Iterator, Sequence
from contextvars import Context

from pug_async.brokers import Broker, BrokerError, Message

_Caller = tuple[Sequence[Message], asyncio.Future[list[str]]]
_MOST_MESSAGES = 1000
_MOST_BYTES = 4 * 1024 * 1024


def _weight(messages: Sequence[Message]) -> float:
    """One is a full request."""
    size = sum(len(message.body) + len(message.meta) for message in messages)
    return max(len(messages) / _MOST_MESSAGES, size / _MOST_BYTES)


def _requests(messages: Sequence[Message]) -> Iterator[Sequence[Message]]:
    start = size = 0
    for index, message in enumerate(messages):
        if index - start == _MOST_MESSAGES or size >= _MOST_BYTES:
            yield messages[start:index]
            start, size = index, 0
        size += len(message.body) + len(message.meta)
    if messages:
        yield messages[start:]


class Outlet:
    """A lone caller publishes by itself. Those who come meanwhile share the next request."""

    def __init__(self, broker: Broker) -> None:
        self.broker = broker
        self._busy = False
        self._waiting: deque[_Caller] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def publish(self, messages: Sequence[Message]) -> list[str]:
        """See ``Broker.publish``. Any number of messages go, in order."""
        ids: list[str] = []
        for request in _requests(messages):
            if self._busy:
                answer: asyncio.Future[list[str]] = asyncio.get_running_loop().create_future()
                self._waiting.append((request, answer))
                ids += await answer
                continue
            self._busy = True
            try:
                ids += await self.broker.publish(request)
            finally:
                self._busy = bool(self._waiting)
                if self._busy:
                    self._sender = asyncio.create_task(self._send_waiting(), context=Context())
        return ids

    async def close(self) -> None:
        """Finish what callers wait for, and close the broker."""
        try:
            if self._sender:
                await asyncio.wait([self._sender])
        finally:
            await self.broker.close()

    async def _send_waiting(self) -> None:
        try:
            while self._waiting:
                await self._send_some()
                await asyncio.sleep(0)  # Those just answered may be back with more.
        finally:
            self._busy = False

    async def _send_some(self) -> None:
        callers: list[_Caller] = []
        weight = 0.0
        while self._waiting:
            weight += _weight(self._waiting[0][0])
            if callers and weight > 1:
                break
            callers.append(self._waiting.popleft())
        try:
            ids = iter(await self.broker.publish([m for request, _ in callers for m in request]))
        except Exception as error:
            if isinstance(error, BrokerError):  # Or each group would wait out its own time limit.
                callers += self._waiting
                self._waiting.clear()
            for _, answer in callers:
                if not answer.done():
                    answer.set_exception(error)
            return
        for request, answer in callers:
            share = [next(ids) for _ in request]
            if not answer.done():
                answer.set_result(share)
