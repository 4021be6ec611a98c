"""Connect over aiohttp: reading a request, applying any fault, and writing the reply."""

import asyncio
import html
import json
import math
import secrets
from contextlib import suppress
from http.client import responses
from typing import Any

from aiohttp import web
from google.protobuf import json_format
from google.protobuf.message import DecodeError

from pug_async.connect import STATUS_OF_CODE, compress, decompress, error_to_json
from pug_async.devserver._access import Access
from pug_async.devserver._faults import USUAL_MESSAGES, Fault, Faults
from pug_async.devserver._record import ReceivedRequest, Record
from pug_async.devserver._service import Service
from pug_async.errors import Code, RpcError
from pug_async.schema import Rpc, rpcs

_MAX_BODY_BYTES = 8 * 1024 * 1024
_OLD_MAX_BODY_BYTES = 256 * 1024 * 1024  # That server has no limit, but our memory does.
_LATER_METHODS = {"BatchIdentify", "GetProfileSessions"}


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
        rpc, released = rpcs()[request.path], self._released
        seen = ReceivedRequest(rpc.procedure, request.headers, b"")
        unreadable = None
        try:
            seen.body = await self._read(request)
        except RpcError as error:
            unreadable = error
        except ConnectionError:
            return _hang_up(request)
        delay, fault = self._faults.take(rpc.procedure)
        self._record.add_request(seen)
        if delay or fault.hang:
            with suppress(TimeoutError):
                await asyncio.wait_for(released.wait(), None if fault.hang else delay)
        if fault.hang:
            return _hang_up(request)
        try:
            response = self._refusal(request, rpc, seen, fault)
            if response is None:
                response = await self._answer(request, rpc, seen, fault, unreadable)
        except RpcError as error:
            error.request_id, seen.code = secrets.token_hex(10), error.code
            response = web.json_response(error_to_json(error), status=STATUS_OF_CODE[error.code])
        if fault.lose_reply:
            return _hang_up(request)
        if fault.retry_after is not None:
            response.headers["Retry-After"] = str(math.ceil(fault.retry_after))
        seen.status = response.status
        return response

    async def _read(self, request: web.Request) -> bytes:
        try:
            body = await request.clone(client_max_size=self._max_bytes + 1).read()
        except web.HTTPRequestEntityTooLarge:
            raise RpcError(
                Code.RESOURCE_EXHAUSTED, USUAL_MESSAGES[Code.RESOURCE_EXHAUSTED]
            ) from None
        try:
            return decompress(body, request.headers.get("Content-Encoding"), self._max_bytes)
        except RpcError as error:
            code = Code.INVALID_ARGUMENT if error.code is Code.INTERNAL else error.code
            raise RpcError(code, error.message) from None

    def _refusal(
        self, request: web.Request, rpc: Rpc, seen: ReceivedRequest, fault: Fault
    ) -> web.StreamResponse | None:
        """Return the reply to a request that never gets as far as Connect."""
        if fault.status:
            return _proxy_page(fault.status, fault.message)
        if self._old and seen.method in _LATER_METHODS:
            return web.Response(status=404, text="404 page not found\n")
        prefix = "application/connect+" if rpc.streams else "application/"
        if request.content_type not in {f"{prefix}proto", f"{prefix}json"}:
            return web.Response(status=415, headers={"Accept-Post": f"{prefix}json, {prefix}proto"})
        return None

    async def _answer(
        self,
        request: web.Request,
        rpc: Rpc,
        seen: ReceivedRequest,
        fault: Fault,
        unreadable: RpcError | None,
    ) -> web.StreamResponse:
        if fault.code:
            usual = USUAL_MESSAGES.get(fault.code, fault.code.replace("_", " "))
            raise RpcError(fault.code, usual if fault.message is None else fault.message)
        self._access.check_host(request.host)
        key = request.headers.get("x-api-key", "")
        if not key and request.query.get("api_key", "").startswith("pub_"):
            key = request.query["api_key"]
        self._access.check_key(rpc, key)
        if unreadable:
            raise unreadable
        as_json = request.content_type.endswith("json")
        message = _parse(rpc, seen.body, as_json)
        reply = await self.service.call(seen.method, message, public=key.startswith("pub_"))
        body, headers = _serialize(reply, as_json), {"Content-Type": request.content_type}
        if request.headers.get("Content-Encoding") == "gzip":
            body, headers["Content-Encoding"] = compress(body), "gzip"
        return web.Response(body=body, headers=headers)


def _parse(rpc: Rpc, body: bytes, as_json: bool) -> Any:
    try:
        if as_json:
            return json_format.Parse(body, rpc.request(), ignore_unknown_fields=True)
        return rpc.request.FromString(body)
    except (DecodeError, json_format.ParseError, UnicodeDecodeError):
        name = rpc.request.DESCRIPTOR.full_name
        raise RpcError(Code.INVALID_ARGUMENT, f"the body is not a valid {name}") from None


def _serialize(message: Any, as_json: bool) -> bytes:
    if as_json:
        return json.dumps(json_format.MessageToDict(message)).encode()
    return bytes(message.SerializeToString())


def _proxy_page(status: int, message: str | None) -> web.Response:
    title = f"{status} {responses.get(status, 'Error')}"
    text = html.escape(title if message is None else message)
    return web.Response(
        status=status,
        text=f"<html><head><title>{title}</title></head><body><h1>{text}</h1></body></html>",
        content_type="text/html",
        headers={"Location": "/elsewhere"} if 300 <= status < 400 else None,
    )


def _hang_up(request: web.Request) -> web.Response:
    if request.transport:
        request.transport.abort()
    return web.Response()
