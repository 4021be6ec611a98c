"""What both clients need in order to read."""

from functools import cached_property

from pug_async.client._base import BaseClient
from pug_async.pipeline import FlushResult
from pug_async.reads import Reader


class ReadingClient(BaseClient):
    """Reads have connections of their own, opened by the first one and closed with the client."""

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self._connect if self._enabled else None, self._timeout, self._pipeline)

    async def _close(self, timeout: float | None) -> FlushResult:
        try:
            return await super()._close(timeout)
        finally:
            await self._reader.close()
