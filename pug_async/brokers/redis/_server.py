"""Connections to Redis, and calls to our script on it."""

import asyncio
import hashlib
from contextlib import suppress
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

import hiredis
from redis.asyncio import ConnectionPool, Redis
from redis.asyncio.connection import AbstractConnection
from redis.exceptions import ConnectionError as RedisConnectionError
from redis.exceptions import NoScriptError, RedisError

from pug_async._support.cancellation import KeepCancellation
from pug_async._support.settings import redact
from pug_async.brokers._errors import BrokerError
from pug_async.brokers._urls import TIME_LIMIT, split_options

_SCRIPT = files(__package__).joinpath("script.lua").read_bytes()
_SHA = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_CALLS_AT_ONCE = 8
_pack: Any = hiredis.pack_command


class Target(NamedTuple):
    """A URL or the user's client, and what our keys begin with."""

    given: str | Redis
    prefix: str
    destination: str

    def __repr__(self) -> str:
        return f"<Target {self.destination}>"


def locate(given: object) -> tuple[Target, str]:
    """Check a URL or a client."""
    if isinstance(given, Redis):
        options = given.connection_pool.connection_kwargs
        place = options.get("path") or f"{options.get('host')}:{options.get('port')}"
        url = f"redis://{place}/{options.get('db', 0)}"
        return Target(given, "pug:", url), url
    if not isinstance(given, str):
        raise ValueError("a Redis connection must be a redis.asyncio.Redis, and not a cluster")
    url, ours = split_options(given, prefix="pug")
    try:
        pool: Any = ConnectionPool.from_url(url)
        pool.make_connection()
        if not url.startswith("unix") and not f"0{urlsplit(url).path.strip('/')}".isdigit():
            raise ValueError
    except (ValueError, TypeError, RedisError):
        raise ValueError(
            "a Redis URL looks like redis://user:password@host:6379/0, with only redis-py's options"
        ) from None
    place = {"db": pool.connection_kwargs.get("db", 0), **ours}
    return Target(url, ours["prefix"] + ":", redact(url)), f"{redact(url)}?{urlencode(place)}"


class Server:
    """Keeps the connections that it borrows, since redis-py's own path costs more than a call."""

    def __init__(self, target: Target) -> None:
        self.prefix = target.prefix
        self._destination = target.destination
        self._owns_client = isinstance(target.given, str)
        self.client: Redis = (
            Redis.from_url(target.given, socket_timeout=None, max_connections=10_000)
            if isinstance(target.given, str)
            else target.given
        )
        self._idle: list[AbstractConnection] = []
        self._room = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def call(self, function: str, *args: str | bytes | int) -> Any:
        """Run a function of the script. Each can safely run twice, so a lost reply is retried."""
        command = _pack(("EVALSHA", _SHA, 0, function, self.prefix, *args))
        try:
            async with asyncio.timeout(TIME_LIMIT), self._room:
                try:
                    return await self._load_and_send(command)
                except RedisConnectionError:  # Perhaps it broke long ago, and the others with it.
                    await self._give_back()
                    return await self._load_and_send(command)
        except (RedisError, OSError) as error:
            raise self.failure(error) from error

    async def block(self, *args: str | bytes | int) -> None:
        """Run a command that waits."""
        try:
            async with asyncio.timeout(TIME_LIMIT):
                await self._send(_pack(args))
        except (RedisError, OSError) as error:
            raise self.failure(error) from error

    def failure(self, error: Exception) -> BrokerError:
        """Return our error for one of redis-py's."""
        reason = str(error).partition(" script: ")[0].rstrip(".") or "no answer in time"
        return BrokerError(f"Redis at {self._destination} failed ({reason}): check it and its URL")

    async def close(self) -> None:
        """Give back what was borrowed, and close the client if it is ours."""
        await self._give_back()
        if self._owns_client:
            with suppress(RedisError, OSError):
                await self.client.aclose()

    async def _load_and_send(self, command: bytes) -> Any:
        try:
            return await self._send(command)
        except NoScriptError:
            await self._send(_pack(("SCRIPT", "LOAD", _SCRIPT)))
            return await self._send(command)

    async def _send(self, command: bytes) -> Any:
        pool: Any = self.client.connection_pool
        with KeepCancellation():
            connection = self._idle.pop() if self._idle else await pool.get_connection()
            try:
                await connection.send_packed_command(command, check_health=False)
                reply = await connection.read_response(disable_decoding=True)
            except BaseException:
                await connection.disconnect(nowait=True)
                await pool.release(connection)
                raise
            self._idle.append(connection)
        return reply

    async def _give_back(self) -> None:
        connections, self._idle = self._idle, []
        for connection in connections:
            await connection.disconnect(nowait=True)
            await self.client.connection_pool.release(connection)
