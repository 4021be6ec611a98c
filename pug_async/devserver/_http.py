"""Connect over aiohttp: reading a request, applying any fault, and writing the reply."""

import asyncio
import html
import math
import secrets
from contextlib import aclosing, suppress
from dataclasses import dataclass
from http.client import responses
from typing import Any

from aiohttp import web

from pug_async.connect import STATUS_OF_CODE, error_to_json
from pug_async.devserver._access import Access
from pug_async.devserver._faults import USUAL_MESSAGES, Fault, Faults
from pug_async.devserver._record import ReceivedRequest, Record
from pug_async.devserver._service import Service
from pug_async.devserver._wire import Wire
from pug_async.errors import Code, RpcError
from pug_async.schema import rpcs

_MAX_BODY_BYTES = 8 * 1024 * 1024
_OLD_MAX_BODY_BYTES = 256 * 1024 * 1024  # That server has no limit, but our memory does.
_LATER_METHODS = {"BatchIdentify", "GetProfileSessions"}


@dataclass(slots=True)
class _Call:
    request: web.Request
    wire: Wire
    seen: ReceivedRequest
    fault: Fault
    unreadable: RpcError | None

    def failed(self, error: RpcError) -> RpcError:
        error.request_id, self.seen.code = secrets.token_hex(10), error.code
        return error


class Endpoint:
    """The handler of every RPC's route."""

    service: Service

    def __init__(self, access: Access, faults: Faults, record: Record, *, old: bool) -> None:
        self._access, self._faults, self._record, self._old = access, faults, record, old
        self._max_bytes = _OLD_MAX_BODY_BYTES if old else _MAX_BODY_BYTES
        self._released = asyncio.Event()

    def release(self) -> None:
        """End the wait of every request that is hanging or delayed."""
        self._released.set()
        self._released = asyncio.Event()

    async def handle(self, request: web.Request) -> web.StreamResponse:
        with suppress(ConnectionError):
            if (response := await self._respond(request)) is not None:
                return response
        if request.transport:
            request.transport.abort()
        return web.Response()

    async def _respond(self, request: web.Request) -> web.StreamResponse | None:
        """Return the reply, or ``None`` to drop the connection."""
        wire = Wire(rpcs()[request.path], request.content_type, request.headers)
        seen, unreadable = ReceivedRequest(request.path, request.headers, b""), None
        try:
            seen.body = wire.unwrap(await self._read(request), self._max_bytes)
        except RpcError as error:
            unreadable = error
        delay, fault = self._faults.take(request.path)
        self._record.add_request(seen)
        if delay or fault.hang:
            with suppress(TimeoutError):
                async with asyncio.timeout(None if fault.hang else delay):
                    await self._released.wait()
        if fault.hang or (fault.lose_reply and wire.rpc.streams):
            return None
        call = _Call(request, wire, seen, fault, unreadable)
        response = self._refuse_early(call)
        if response is None:
            response = await (self._stream(call) if wire.rpc.streams else self._unary(call))
        if fault.lose_reply:
            return None
        if fault.retry_after is not None:
            response.headers["Retry-After"] = str(math.ceil(fault.retry_after))
        seen.status = response.status
        return response

    async def _read(self, request: web.Request) -> bytes:
        try:
            return await request.clone(client_max_size=self._max_bytes + 1).read()
        except web.HTTPRequestEntityTooLarge:
            message = f"the message is larger than {self._max_bytes} bytes"
            raise RpcError(Code.RESOURCE_EXHAUSTED, message) from None

    def _refuse_early(self, call: _Call) -> web.StreamResponse | None:
        """Return the reply to a request that never gets as far as Connect."""
        if call.fault.status:
            return _proxy_page(call.fault.status, call.fault.message)
        if self._old and call.seen.method in _LATER_METHODS:
            return web.Response(status=404, text="404 page not found\n")
        if call.wire.content_type not in call.wire.content_types:
            accepted = ", ".join(call.wire.content_types)
            return web.Response(status=415, headers={"Accept-Post": accepted})
        return None

    async def _unary(self, call: _Call) -> web.StreamResponse:
        try:
            message, public = self._admit(call)
            reply = await self.service.call(
                call.wire.rpc, message, public=public, deadline=_deadline(call)
            )
        except RpcError as error:
            body = error_to_json(call.failed(error))
            return web.json_response(body, status=STATUS_OF_CODE[error.code])
        return web.Response(body=call.wire.write(reply), headers=call.wire.reply_headers)

    async def _stream(self, call: _Call) -> web.StreamResponse:
        response = web.StreamResponse(headers=call.wire.reply_headers)
        await response.prepare(call.request)
        call.seen.status, failure = response.status, None
        try:
            message, _ = self._admit(call)
            pages = self.service.stream(call.wire.rpc, message, deadline=_deadline(call))
            async with aclosing(pages):
                async for page in pages:
                    await response.write(call.wire.write(page))
        except RpcError as error:
            failure = call.failed(error)
        await response.write_eof(call.wire.end(failure))
        return response

    def _admit(self, call: _Call) -> tuple[Any, bool]:
        """Return the request's message and whether its key is public. Raises ``RpcError``."""
        request, code, message = call.request, call.fault.code, call.fault.message
        if code:
            usual = USUAL_MESSAGES.get(code, code.replace("_", " "))
            raise RpcError(code, usual if message is None else message)
        self._access.check_host(request.host)
        key = request.headers.get("x-api-key", "")
        if not key and request.query.get("api_key", "").startswith("pub_"):
            key = request.query["api_key"]
        self._access.check_key(call.wire.rpc, key)
        if call.unreadable:
            raise call.unreadable
        return call.wire.parse(call.seen.body), key.startswith("pub_")


def _deadline(call: _Call) -> float | None:
    timeout = call.wire.timeout()
    return None if timeout is None else asyncio.get_running_loop().time() + timeout


def _proxy_page(status: int, message: str | None) -> web.Response:
    title = f"{status} {responses.get(status, 'Error')}"
    text = html.escape(title if message is None else message)
    return web.Response(
        status=status,
        text=f"<html><head><title>{title}</title></head><body><h1>{text}</h1></body></html>",
        content_type="text/html",
        headers={"Location": "/elsewhere"} if 300 <= status < 400 else None,
    )
