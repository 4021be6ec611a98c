"""Connect calls over aiohttp."""

import asyncio
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from typing import Any

import aiohttp

from pug_async._support.forks import abandon, reset_after_fork
from pug_async._support.threads import Worker, finished
from pug_async.connect import _network, _protocol
from pug_async.errors import Code, RpcError

_NO_TIMEOUT = aiohttp.ClientTimeout(total=None)
_Keeper = AsyncGenerator[aiohttp.ClientSession, None]


class Transport:
    """Calls one endpoint with one key, from any loop, over kept-alive connections.

    Each loop gets a session of its own, which closes with the loop or with ``close``. A session
    that the user gave is used in place of those, and never closed.
    """

    def __init__(
        self, endpoint: str, api_key: str, session: aiohttp.ClientSession | None = None
    ) -> None:
        self._endpoint = endpoint
        self._api_key = api_key
        self._given = session
        self._route: dict[str, Any] | None = None
        self._sessions: dict[asyncio.AbstractEventLoop, tuple[aiohttp.ClientSession, _Keeper]] = {}
        reset_after_fork(self, Transport._disown)

    def twin(self) -> "Transport":
        """Return a transport to the same place, with connections that close on their own."""
        return Transport(self._endpoint, self._api_key, self._given)

    def _disown(self) -> None:
        if self._given or self._sessions:
            abandon((self._given, self._sessions))
        self._given, self._sessions = None, {}

    async def unary(
        self, procedure: str, body: bytes, *, timeout: float, gzipped: bool = False
    ) -> bytes:
        """Send a serialised request and return the serialised reply. Raises ``RpcError``."""
        headers = {"Content-Type": _protocol.UNARY_TYPE, "Accept-Encoding": "gzip"}
        if gzipped:
            headers["Content-Encoding"] = "gzip"
        with translate_errors():
            async with (
                asyncio.timeout(timeout),
                self.post(procedure, body, headers, timeout) as reply,
            ):
                return _protocol.read_unary(reply.status, reply.headers, await read_body(reply))

    @asynccontextmanager
    async def post(
        self, procedure: str, body: bytes, headers: Mapping[str, str], timeout: float | None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Start a call. ``timeout`` is only told to the server, and errors are aiohttp's own."""
        route = {} if self._given else await self._find_route()
        async with (await self._session()).post(
            self._endpoint + procedure,
            data=body,
            headers={**_protocol.request_headers(self._api_key, timeout), **headers},
            timeout=_NO_TIMEOUT,
            allow_redirects=False,
            auto_decompress=False,
            raise_for_status=False,
            **route,
        ) as reply:
            yield reply

    async def close(self) -> None:
        """Close our own connections. A later call opens new ones."""
        for loop, (_, keeper) in list(self._sessions.items()):
            if loop is asyncio.get_running_loop():
                await keeper.aclose()
            elif loop.is_running():
                await finished(asyncio.run_coroutine_threadsafe(_close(keeper), loop), 1.0)

    async def _find_route(self) -> dict[str, Any]:
        if self._route is None:
            self._route = await Worker("pug-setup", linger=0).run(_route_to, self._endpoint)
        return self._route

    async def _session(self) -> aiohttp.ClientSession:
        if self._given:
            if self._given.closed:
                raise RpcError(Code.FAILED_PRECONDITION, "close the client before its session")
            return self._given
        loop = asyncio.get_running_loop()
        if loop not in self._sessions:
            keeper = self._keep(loop)
            self._sessions[loop] = await anext(keeper), keeper
        return self._sessions[loop][0]

    async def _keep(self, loop: asyncio.AbstractEventLoop) -> _Keeper:
        """A loop closes its suspended generators as it shuts down, and this session with them."""
        connector = aiohttp.TCPConnector(resolver=_network.Resolver())
        async with aiohttp.ClientSession(
            connector=connector, cookie_jar=aiohttp.DummyCookieJar()
        ) as session:
            try:
                yield session
            finally:
                self._sessions.pop(loop, None)


async def _close(keeper: _Keeper) -> None:
    await keeper.aclose()


def _route_to(endpoint: str) -> dict[str, Any]:
    proxy = _network.proxy_for(endpoint)
    secure = any(url and url.startswith("https:") for url in (endpoint, proxy))
    return {"proxy": proxy, "ssl": _network.tls_context() if secure else True}


async def read_body(reply: aiohttp.ClientResponse) -> bytes:
    """Read a whole reply, unless it passes the size limit."""
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > _protocol.MAX_REPLY_BYTES:
            limit = _protocol.MAX_REPLY_BYTES
            raise RpcError(Code.RESOURCE_EXHAUSTED, f"the reply is over {limit} bytes")
    return bytes(body)


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn a network failure into an ``RpcError``.

    An aiohttp error that holds the request's headers or the proxy's URL is not kept as the cause,
    because its ``repr`` would show the key or a password.
    """
    try:
        yield
    except TimeoutError as error:
        raise RpcError(Code.DEADLINE_EXCEEDED, "no reply in time") from error
    except ssl.SSLCertVerificationError as error:
        cause = getattr(error, "certificate_error", error)
        raise RpcError(
            Code.FAILED_PRECONDITION,
            f"the server's certificate is not trusted ({cause.verify_message}):"
            " for a private CA, set SSL_CERT_FILE to its certificate",
        ) from cause
    except aiohttp.ClientHttpProxyError as error:
        refusal = _protocol.error_from_reply(error.status, {}, b"the proxy refused to connect")
        raise refusal from None
    except aiohttp.InvalidURL:
        raise RpcError(Code.FAILED_PRECONDITION, "the endpoint or proxy URL is invalid") from None
    except aiohttp.ClientResponseError:
        raise RpcError(Code.UNAVAILABLE, "the reply is not valid HTTP") from None
    except aiohttp.ClientConnectorError as error:
        why = f"cannot connect to {error.host}:{error.port}: {error.os_error}"
        raise RpcError(Code.UNAVAILABLE, why) from error.os_error
    except (aiohttp.ClientError, OSError) as error:
        raise RpcError(Code.UNAVAILABLE, f"connection lost ({type(error).__name__})") from error
