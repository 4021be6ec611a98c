"""Every read, from both clients, against a Connect server that we did not write."""

import asyncio
import socket
from operator import attrgetter

import pytest
import uvicorn
from connectrpc.code import Code
from connectrpc.compat import google_protobuf_codecs
from connectrpc.errors import ConnectError
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.server import ConnectASGIApplication, Endpoint

import pug_async
from pug_async.reads._table import READS
from pug_async.schema import rpcs
from pug_proto.shared.profiles.v1.profiles_pb2 import GetDeletionRequestResponse
from tests.support import eventually

KEY = "prv_0123456789abcdef0123"


class Service(ConnectASGIApplication):
    path = "/"

    def __init__(self, compressions):
        self.calls, self.errors, self.url, self.api_key = [], [], "", KEY
        self.replies = []
        endpoints = {path: self.endpoint(rpc) for path, rpc in rpcs().items()}
        super().__init__(
            service=self,
            endpoints=lambda _: endpoints,
            codecs=google_protobuf_codecs(),
            compressions=compressions,
        )

    def endpoint(self, rpc):
        async def unary(request, context):
            assert context.request_headers["x-api-key"] == KEY
            self.calls.append((rpc.procedure, request))
            if self.errors:
                raise self.errors.pop(0)
            return self.replies.pop(0) if self.replies else rpc.response()

        async def stream(request, context):
            self.calls.append((rpc.procedure, request))
            for start in range(int(request.page_token or 0), 500, 100):
                profiles = [{"id": str(n)} for n in range(start, start + 100)]
                token = str(start + 100) if start < 400 else ""
                yield rpc.response(profiles=profiles, next_page_token=token)
                if self.errors:
                    raise self.errors.pop(0)

        _, service, name = rpc.procedure.split("/")
        method = MethodInfo(
            name=name,
            service_name=service,
            input=rpc.request,
            output=rpc.response,
            idempotency_level=IdempotencyLevel.UNKNOWN,
            stream_type=StreamType.SERVER_STREAM if rpc.streams else StreamType.UNARY,
        )
        return (
            Endpoint.server_stream(method, stream) if rpc.streams else Endpoint.unary(method, unary)
        )


@pytest.fixture(params=[None, ()], ids=["gzip", "plain"])
async def server(request):
    service = Service(request.param)
    runner = uvicorn.Server(uvicorn.Config(service, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(runner.serve([listener]))
        await eventually(lambda: runner.started)
        yield service
        runner.should_exit = True
        await task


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
