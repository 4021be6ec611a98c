"""Where the pages of a long result come from: one call each, or one stream for them all."""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from pug_async.connect import ServerStream, parse_message
from pug_async.errors import Code, RpcError
from pug_async.reads._reader import Reader
from pug_async.reads._requests import build_request
from pug_async.reads._retries import Retries
from pug_async.reads._table import READS


class Pages:
    """Follows page tokens, with a call for each page. ``timeout`` is for one call."""

    def __init__(
        self,
        reader: Reader,
        name: str,
        first: object,
        fields: Mapping[str, object],
        timeout: float | None,
    ) -> None:
        self._reader = reader
        self._name = name
        self._request = build_request(name, first, fields)
        self._timeout = timeout
        self._ended = False
        self.abandoned = False
        """Whether the walk stopped early: by a failure, a cancellation or a close."""

    async def reply(self) -> Any:
        """Return the whole reply for the current page."""
        deadline = self._reader.deadline(self._timeout)
        return await self._reader.send(self._name, self._request, deadline)

    async def next(self) -> Sequence[Any] | None:
        """Return the next page's items, or ``None`` after the last page. Raises ``RpcError``."""
        if self._ended:
            return None
        reply = await self.reply()
        self._ended = not reply.next_page_token
        if not self._ended and reply.next_page_token == self._request.page_token:
            raise RpcError(
                Code.INTERNAL, "the same page came twice: check for a cache in front of Pug"
            )
        self._request.page_token = reply.next_page_token
        items: Sequence[Any] = getattr(reply, READS[self._name].items)
        return items

    async def close(self) -> None:
        """Nothing is held between pages."""


class StreamedPages(Pages):
    """Reads one stream, and opens another from the last token if it breaks.

    ``timeout`` is for the whole of it. With none, failures end it once they have gone on for the
    client's timeout.
    """

    _stream: ServerStream | None = None
    _deadline: float | None = None
    _past_token: frozenset[str] = frozenset()
    """Who was handed out after the last token, and so comes again if the stream is resumed."""

    async def next(self) -> Sequence[Any] | None:
        """Return the next profiles, or ``None`` once the stream has properly ended."""
        if self._deadline is None:
            unlimited = self._timeout is None
            self._deadline = math.inf if unlimited else self._reader.deadline(self._timeout)
        retries, give_up = Retries(), self._deadline
        while True:
            try:
                return await self._receive(self._deadline, retries.failures)
            except RpcError as error:
                await self.close()
                if give_up == math.inf:
                    give_up = self._reader.deadline(None)
                delay = retries.delay_after(error, give_up - time.monotonic())
            await asyncio.sleep(delay)

    async def close(self) -> None:
        """Free the connection."""
        stream, self._stream = self._stream, None
        if stream:
            await stream.close()

    async def _receive(self, deadline: float, failures: int) -> Sequence[Any] | None:
        rpc = READS[self._name].rpc
        while (left := deadline - time.monotonic()) > 0:
            if self._stream is None:
                body = self._request.SerializeToString()
                self._stream = ServerStream(self._reader.transport(), rpc.procedure, body, left)
            # Silence may be a dead connection or a slow query, so each attempt waits longer.
            patience = min(left, self._reader.timeout * (failures + 1))
            if not (messages := await self._stream.receive(patience)):
                return None
            profiles: list[Any] = []
            for message in messages:
                profiles += self._take(parse_message(rpc.response, message))
            if profiles:
                return profiles
        raise RpcError(Code.DEADLINE_EXCEEDED, "the list was not finished in time: raise timeout")

    def _take(self, reply: Any) -> Sequence[Any]:
        profiles: Sequence[Any] = reply.profiles[:]
        if self._past_token:
            profiles = [each for each in profiles if each.id not in self._past_token]
        if reply.next_page_token:
            self._request.page_token = reply.next_page_token
        else:
            self._past_token |= {each.id for each in profiles}
        return profiles
