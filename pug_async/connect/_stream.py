"""A call whose reply is a stream of messages, over aiohttp."""

import asyncio
from collections.abc import Iterator
from contextlib import AsyncExitStack

import aiohttp

from pug_async.connect._envelopes import STREAM_TYPE, EnvelopeDecoder, encode_envelope
from pug_async.connect._protocol import error_from_reply, media_type
from pug_async.connect._transport import Transport, read_body, translate_errors

_BYTES_PER_RECEIVE = 128 * 1024
"""Enough to spread the cost of a call from another thread, and little enough to stay in cache."""
_HEADERS = {
    "Content-Type": STREAM_TYPE,
    "Connect-Accept-Encoding": "gzip",
    "Accept-Encoding": "identity",  # Or a proxy may compress, and so hold back, the whole reply.
}


class ServerStream:
    """One call, which begins at the first ``receive``. Whoever makes it must ``close`` it.

    Nothing is read between two ``receive`` calls, so a slow reader slows the server down.
    ``timeout`` is only told to the server.
    """

    def __init__(
        self, transport: Transport, procedure: str, request: bytes, timeout: float | None
    ) -> None:
        self._call = transport.post(procedure, encode_envelope(request), _HEADERS, timeout)
        self._exit = AsyncExitStack()
        self._content: aiohttp.StreamReader | None = None
        self._decoder = EnvelopeDecoder()
        self._ready: Iterator[bytes] = iter(())

    async def receive(self, patience: float) -> list[bytes]:
        """Return the next message and a few that came with it, or none after a proper end.

        Raises ``RpcError`` if the call fails, is cut off, or is silent for ``patience`` seconds.
        """
        while (message := next(self._ready, None)) is None:
            with translate_errors():
                chunk = self._content and self._content.read_nowait()
                if not chunk:
                    async with asyncio.timeout(patience):
                        self._content = self._content or await self._begin()
                        chunk = await self._content.readany()
            if not chunk:
                self._decoder.finish()
                return []
            self._ready = self._decoder.feed(chunk)
        messages, size = [message], len(message)
        while size < _BYTES_PER_RECEIVE and self._decoder.has_message:
            messages.append(next(self._ready))
            size += len(messages[-1])
        return messages

    async def close(self) -> None:
        """Give the connection back, or drop it if the reply is unfinished."""
        await self._exit.aclose()

    async def _begin(self) -> aiohttp.StreamReader:
        reply = await self._exit.enter_async_context(self._call)
        if reply.status != 200 or media_type(reply.headers) != STREAM_TYPE:
            raise error_from_reply(reply.status, reply.headers, await read_body(reply))
        self._decoder = EnvelopeDecoder(reply.headers.get("Connect-Content-Encoding"))
        return reply.content
