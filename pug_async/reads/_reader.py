"""What the reads of one client share: its connections, its timeout and its pipeline."""

import asyncio
import math
import time
from collections.abc import Callable, Mapping
from typing import Any

from pug_async._support.settings import check_seconds
from pug_async.connect import Transport, parse_message
from pug_async.errors import Code, RpcError
from pug_async.pipeline import Pipeline
from pug_async.reads._requests import build_request
from pug_async.reads._retries import Retries
from pug_async.reads._table import READS


class Reader:
    """Makes calls for ``profiles``, ``activity`` and ``insights``. A disabled client has none."""

    def __init__(
        self, connect: Callable[[], Transport] | None, timeout: float, pipeline: Pipeline
    ) -> None:
        self._connect = connect
        self._transport: Transport | None = None
        self.timeout = timeout
        self.pipeline = pipeline

    def transport(self) -> Transport:
        """Return the way to Pug, or raise if this client has none."""
        if self._connect is None:
            raise RpcError(
                Code.FAILED_PRECONDITION,
                "a disabled client cannot read or erase: use one with enabled=True and a key",
            )
        self._transport = self._transport or self._connect()
        return self._transport

    def deadline(self, timeout: float | None) -> float:
        """Return when a call with this timeout, by default the client's, must have ended."""
        if timeout is not None:
            check_seconds("timeout", timeout, zero=False)
        return time.monotonic() + (timeout or self.timeout)

    async def call(
        self, name: str, first: object, fields: Mapping[str, object], timeout: float | None
    ) -> Any:
        """Make a read from a user's arguments."""
        return await self.send(name, build_request(name, first, fields), self.deadline(timeout))

    async def send(
        self, name: str, request: Any, deadline: float, patience: float = math.inf
    ) -> Any:
        """Return the reply, trying again after passing faults. Raises ``RpcError``.

        Silence for ``patience`` seconds counts as such a fault.
        """
        rpc, transport, retries = READS[name].rpc, self.transport(), Retries()
        body = request.SerializeToString()
        while True:
            try:
                left = min(deadline - time.monotonic(), patience)
                reply = await transport.unary(rpc.procedure, body, timeout=left)
                return parse_message(rpc.response, reply)
            except RpcError as error:
                delay = retries.delay_after(error, deadline - time.monotonic())
            await asyncio.sleep(delay)

    async def close(self) -> None:
        """Close the connections. A later read opens new ones."""
        if self._transport:
            await self._transport.close()
