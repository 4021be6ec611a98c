"""Every RPC on a Connect server that we did not write."""

import asyncio
import socket
from contextlib import asynccontextmanager

import uvicorn
from connectrpc.compat import google_protobuf_codecs
from connectrpc.method import IdempotencyLevel, MethodInfo, StreamType
from connectrpc.server import ConnectASGIApplication, Endpoint

from pug_async.schema import rpcs
from tests.support import eventually

KEY = "prv_0123456789abcdef0123"


class Service(ConnectASGIApplication):
    path = "/"

    def __init__(self, compressions):
        self.calls, self.errors, self.url, self.api_key = [], [], "", KEY
        self.replies = []
        self.contexts = []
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
            self.contexts.append(context)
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


@asynccontextmanager
async def serve(*, gzip=True):
    service = Service(None if gzip else ())
    runner = uvicorn.Server(uvicorn.Config(service, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        service.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        task = asyncio.create_task(runner.serve([listener]))
        await eventually(lambda: runner.started)
        yield service
        runner.should_exit = True
        await task
