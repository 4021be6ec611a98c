"""Every read, from both clients, against a Connect server that we did not write."""

import asyncio
from operator import attrgetter

import pytest
from connectrpc.code import Code
from connectrpc.errors import ConnectError

import pug_async
from pug_async.reads._table import READS
from pug_async.schema import rpcs
from pug_proto.shared.profiles.v1.profiles_pb2 import GetDeletionRequestResponse
from tests.support.connectrpc_server import KEY, serve


@pytest.fixture(params=[True, False], ids=["gzip", "plain"])
async def server(request):
    async with serve(gzip=request.param) as service:
        yield service


def test_the_table_has_every_read():
    reads = {path for path, rpc in rpcs().items() if not rpc.takes_public_key}
    assert {read.procedure for read in READS.values()} == reads


async def test_every_unary_read_reaches_its_procedure(server, pug):
    with pug_async.SyncClient(KEY, endpoint=server.url) as blocking:
        for name, read in READS.items():
            if not read.rpc.streams:
                fields = {read.positional: "x"} if read.positional else {}
                request = read.rpc.request(**fields)
                await asyncio.create_task(attrgetter(name)(pug)(**fields))
                assert server.calls.pop() == (read.procedure, request)
                server.calls.clear()
                await asyncio.to_thread(attrgetter(name)(blocking), request)
                assert server.calls.pop() == (read.procedure, request)


async def test_the_stream_resumes_after_passing_errors(server, pug):
    server.errors = [ConnectError(Code.UNAVAILABLE, "later")] * 2
    assert [int(each.id) async for each in pug.profiles.list()] == list(range(500))
    assert [request.page_token for _, request in server.calls] == ["", "100", "200"]


async def test_errors_keep_their_code_and_message(server, pug):
    server.errors = [ConnectError(Code.PERMISSION_DENIED, "not yours")] * 2
    with pytest.raises(pug_async.RpcError, match="permission_denied: not yours"):
        await pug.profiles.get("x")
    with pytest.raises(pug_async.RpcError, match="permission_denied: not yours"):
        [each async for each in pug.profiles.list()]


async def test_waiting_for_an_erasure(server, pug):
    server.replies = [GetDeletionRequestResponse(status=status) for status in (1, 2, 3, 2, 4)]
    assert (await pug.profiles.wait_for_deletion("r")).status == 3
    with pytest.raises(pug_async.RpcError, match="aborted: the erasure failed"):
        await pug.profiles.wait_for_deletion("r")
    with pytest.raises(pug_async.RpcError, match="deadline_exceeded"):
        await pug.profiles.wait_for_deletion("r", timeout=0.3)
