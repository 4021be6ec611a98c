"""An app's connections: one set for each event loop that uses it."""

import asyncio
from collections import Counter

from pug_async.brokers import Broker, NoStoreError, Source, Store
from pug_async.tasks._outlet import Outlet


class Link:
    """Connects on first use. The last ``async with`` to end on a loop closes that loop's."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._outlets: dict[asyncio.AbstractEventLoop, Outlet] = {}
        self._users: Counter[asyncio.AbstractEventLoop] = Counter()

    async def __aenter__(self) -> None:
        self._users[asyncio.get_running_loop()] += 1

    async def __aexit__(self, *_: object) -> None:
        loop = asyncio.get_running_loop()
        self._users[loop] -= 1
        if not self._users[loop]:
            del self._users[loop]
            await self.close()

    @property
    def outlet(self) -> Outlet:
        """Where this loop publishes."""
        loop = asyncio.get_running_loop()
        if (outlet := self._outlets.get(loop)) is None:
            for ended in [other for other in list(self._outlets) if other.is_closed()]:
                self._outlets.pop(ended, None)
            outlet = self._outlets[loop] = Outlet(self.source.open())
        return outlet

    @property
    def broker(self) -> Broker:
        """This loop's broker."""
        return self.outlet.broker

    @property
    def store(self) -> Store:
        """This loop's store. Raises ``NoStoreError`` if it would keep only dead letters."""
        if not self.source.keeps_status:
            raise NoStoreError
        return self.broker.store

    async def close(self) -> None:
        """Close this loop's connections."""
        if outlet := self._outlets.pop(asyncio.get_running_loop(), None):
            await outlet.close()
