"""Ingestion against a Connect server that we did not write, and against things that are not one."""

import asyncio

import pytest
from aiohttp import test_utils, web
from connectrpc.code import Code as TheirCode
from connectrpc.errors import ConnectError
from protobuf.wkt import Any

import pug_async
from pug_async.connect import STATUS_OF_CODE, Transport
from pug_proto.google.rpc.error_details_pb2 import BadRequest, ErrorInfo, RequestInfo
from tests.support.connectrpc_server import KEY, serve

BATCH_CREATE = "/sdk.events.v1.EventsService/BatchCreate"


@pytest.fixture
async def server():
    async with serve() as service:
        yield service


async def failure_at(url, timeout=30):
    transport = Transport(url, KEY)
    with pytest.raises(pug_async.RpcError) as caught:
        await transport.unary(BATCH_CREATE, b"", timeout=timeout)
    await transport.close()
    assert KEY not in repr(caught.value) + repr(caught.value.__cause__)
    return caught.value


async def test_small_and_gzipped_requests_share_a_connection_and_carry_the_timeout(server):
    async with pug_async.Client(KEY, endpoint=server.url, timeout=77) as pug:
        for count in (1, 500):
            for _ in range(count):
                await pug.track("u", "k", {"text": "é"})
            assert await pug.flush()
        await pug.identify("u", {"plan": "pro"})
    small, large, identifies = (request for _, request in server.calls)
    assert (len(small.events), len(large.events)) == (1, 500)
    assert large.events[499].custom_properties["text"].string_value == "é"
    assert identifies.identifies[0].traits["plan"] == "pro"
    headers = [context.request_headers for context in server.contexts]
    assert [each.get("content-encoding") for each in headers] == [None, "gzip", None]
    assert {each["connect-timeout-ms"] for each in headers} == {"77000"}
    assert len({context.client_address for context in server.contexts}) == 1


async def test_every_code_arrives_with_its_status(server):
    for code in TheirCode:
        server.errors.append(ConnectError(code, "because"))
        error = await failure_at(server.url)
        assert (error.code, error.message) == (code.value, "because")
        assert error.http_status == STATUS_OF_CODE[error.code]


async def test_details_are_read(server):
    details = [
        ErrorInfo(reason="INVALID_EVENT_BATCH"),
        RequestInfo(request_id="r-1"),
        BadRequest(field_violations=[{"field": "events.kind", "description": "is required"}]),
    ]
    packed = [
        Any(
            type_url=f"type.googleapis.com/{each.DESCRIPTOR.full_name}",
            value=each.SerializeToString(),
        )
        for each in details
    ]
    server.errors.append(ConnectError(TheirCode.INVALID_ARGUMENT, "no", packed))
    error = await failure_at(server.url)
    assert (error.reason, error.request_id) == ("INVALID_EVENT_BATCH", "r-1")
    assert error.violations == (("events.kind", "is required"),)


async def test_a_redirect_is_not_followed(server):
    async def redirect(_):
        raise web.HTTPTemporaryRedirect(server.url + BATCH_CREATE)

    app = web.Application()
    app.router.add_post(BATCH_CREATE, redirect)
    async with test_utils.TestServer(app) as front:
        error = await failure_at(f"http://127.0.0.1:{front.port}")
    assert (error.code, server.calls) == ("unimplemented", [])
    assert server.url in error.message


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (b"", "unavailable"),
        (b"SSH-2.0-OpenSSH\r\n\r\n", "unavailable"),
        (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "unavailable"),
        (
            b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\n\r\nhi",
            "unimplemented",
        ),
    ],
)
async def test_what_is_not_a_connect_server_never_looks_like_success(reply, code):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(reply)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1") as listener:
        port = listener.sockets[0].getsockname()[1]
        assert (await failure_at(f"http://127.0.0.1:{port}")).code == code


async def test_a_closed_port_is_unavailable(nowhere):
    error = await failure_at(f"http://{nowhere}")
    assert error.code == "unavailable"
    assert isinstance(error.__cause__, ConnectionRefusedError)
