"""A Temporal client, a Pug client and workers, on a task queue of one test's own."""

import asyncio
import os
import subprocess
import sys
import tempfile
import uuid
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import temporalio.client
from aiohttp import web
from temporalio.service import RPCError
from temporalio.worker import Worker

import pug_async
from pug_async.temporal import PugPlugin
from pug_async.testing import DevServer
from pug_proto.shared.profiles.v1 import profiles_pb2
from tests.support import eventually, free_port, require_program
from tests.temporal import flows

API_KEY = "prv_0123456789abcdef0123"
KEY = "a-secret-for-tests-which-guards-nothing"
HEARTBEATS = timedelta(milliseconds=100)
"""A cancellation reaches an activity in the answer to one."""
ROOT = Path(__file__).parents[2]


@contextmanager
def temporal_server():
    port = free_port()
    command = [require_program("temporal"), "server", "start-dev", "--headless"]
    # Left alone, the server hands out 20 tasks a second, and every step waits for that.
    command += ["--dynamic-config-value", "history.transferProcessorMaxPollRPS=10000"]
    # It also lets no timer fire in under a second.
    command += ["--dynamic-config-value", 'history.timerProcessorMaxTimeShift="10ms"']
    with (
        tempfile.TemporaryDirectory() as home,
        subprocess.Popen(
            [*command, "--ip", "127.0.0.1", "--port", str(port), "--log-level", "never"],
            env={"HOME": home, "PATH": os.environ["PATH"]},
            stdout=subprocess.DEVNULL,
        ) as process,
    ):
        try:
            yield f"127.0.0.1:{port}"
        finally:
            process.kill()


class ScriptedPug(DevServer):
    """The dev server erases at once. This one first reports each status in ``statuses``."""

    def __init__(self):
        super().__init__()
        self.statuses = []

        @web.middleware
        async def script(request, handler):
            if not (request.path.endswith("/GetDeletionRequest") and self.statuses):
                return await handler(request)
            status = f"COMPLIANCE_REQUEST_STATUS_{self.statuses.pop(0)}"
            reply = profiles_pb2.GetDeletionRequestResponse(status=status)
            return web.Response(body=reply.SerializeToString(), content_type="application/proto")

        self.app.middlewares.append(script)

    def count(self, method):
        return sum(request.method == method for request in self.requests)


class Rig(AsyncExitStack):
    def __init__(self, address, server):
        super().__init__()
        self.address, self.server = address, server
        self.queue = f"queue-{uuid.uuid4()}"
        self.undelivered = []

    def new_pug(self, api_key=API_KEY, **options):
        defaults = {"max_wait": 0, "close_timeout": 0.5, "on_error": self.undelivered.append}
        pug = pug_async.Client(api_key, endpoint=self.server.url, **defaults | options)
        self.push_async_callback(pug.close)
        return pug

    async def connect(self, pug=None, client_options=(), **plugin_options):
        self.pug = pug or self.new_pug()
        self.plugin = PugPlugin(self.pug, **{"keys": [KEY]} | plugin_options)
        self.temporal = await self.plain_client(plugins=[self.plugin], **dict(client_options))
        return self.temporal

    async def plain_client(self, **options):
        async def attempt():
            with suppress(RuntimeError, RPCError):  # The server is still starting.
                client = await temporalio.client.Client.connect(
                    self.address, identity="test", **options
                )
                await client.count_workflows()
                return client

        return await eventually(attempt, timeout=90)

    def worker(self, **options):
        defaults = {
            "task_queue": self.queue,
            "workflows": flows.WORKFLOWS,
            "activities": flows.activities(self.pug),
            "build_id": "test",
            "max_heartbeat_throttle_interval": HEARTBEATS,
        }
        return Worker(self.temporal, **defaults | options)

    async def work(self, pug=None, worker_options=(), **options):
        """Connect, and run a worker until the test ends."""
        await self.connect(pug, **options)
        await self.enter_async_context(self.worker(**dict(worker_options)))

    @asynccontextmanager
    async def doomed_worker(self, mode=""):
        """Run a worker in another process, and kill it at the end of the block."""
        command = ["-m", "tests.temporal.doomed", self.address, self.server.url, self.queue, mode]
        process = await asyncio.create_subprocess_exec(sys.executable, *command, cwd=ROOT)
        try:
            yield process
        finally:
            process.kill()
            await process.wait()

    async def start(self, workflow, *args, **options):
        return await self.temporal.start_workflow(
            workflow.run, args=args, id=f"flow-{uuid.uuid4()}", task_queue=self.queue, **options
        )

    async def run(self, workflow, *args, **options):
        return await (await self.start(workflow, *args, **options)).result()

    async def events(self):
        assert not (await self.pug.flush(30)).pending
        return self.server.events

    def sent(self):
        """Every event in every request, with the duplicates that the server would hide."""
        requests = [each for each in self.server.requests if each.method == "BatchCreate"]
        return [event for request in requests for event in request.message.events]


async def history_bytes(handle):
    return b"".join(event.SerializeToString() for event in (await handle.fetch_history()).events)


async def until(handle, query, condition):
    async def look():
        answer = await handle.query(query)
        await asyncio.sleep(0 if condition(answer) else 0.05)
        return condition(answer) and answer

    return await eventually(look, timeout=60)


def write_events(path, count, kind="page.viewed"):
    rows = (f"user_{n},{kind},2026-01-02T03:04:05Z,{n}\n" for n in range(count))
    path.write_text("distinct_id,kind,timestamp,n\n" + "".join(rows))
    return path
