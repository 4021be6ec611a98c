"""Servers as they are deployed, stopped by SIGTERM."""

import asyncio
import itertools
import os
import signal
import sys
from collections import Counter
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
import pytest

from tests.support import eventually, free_port

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")

APP = "tests.web.deployed"
DEPLOYMENTS = {
    "uvicorn": (f"uvicorn {APP}:app --port {{port}} --no-access-log", 1),
    "uvicorn-2": (f"uvicorn {APP}:app --port {{port}} --no-access-log --workers 2", 2),
    "gunicorn": (
        f"gunicorn {APP}:app -b 127.0.0.1:{{port}} -w 2 --preload -k uvicorn.workers.UvicornWorker",
        2,
    ),
    "aiohttp": (f"{APP} {{port}}", 1),
}


@asynccontextmanager
async def deployed(command, server, home):
    """Yield the process and a session, once it answers. On leaving, wait for it to end."""
    port = free_port()
    process = await asyncio.create_subprocess_exec(
        sys.executable,
        "-m",
        *command.format(port=port).split(),
        cwd=Path(__file__).parents[2],
        env=os.environ
        | {"PUG_API_KEY": "prv_web", "PUG_ENDPOINT": server.url, "PORT": str(port)}
        | {"HOME": str(home), "XDG_RUNTIME_DIR": str(home)},
        start_new_session=True,
    )

    async def answers():
        assert process.returncode is None
        with suppress(aiohttp.ClientConnectionError):
            async with session.get("/nowhere"):
                return True

    try:
        connector = aiohttp.TCPConnector(force_close=True)  # So that every worker gets some.
        async with aiohttp.ClientSession(
            f"http://127.0.0.1:{port}", connector=connector
        ) as session:
            await eventually(answers, 90)
            yield process, session
        await asyncio.wait_for(process.wait(), 90)
    finally:
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


@pytest.mark.parametrize(("command", "workers"), DEPLOYMENTS.values(), ids=DEPLOYMENTS)
async def test_every_answered_request_is_delivered(server, tmp_path, command, workers):
    numbers, answered = itertools.count(), {}

    async def visit(session):
        with suppress(aiohttp.ClientConnectionError):
            for user in map(str, numbers):
                async with session.get("/items/1", headers={"x-user": user}) as response:
                    assert response.status == 200
                    answered[user] = await response.text()

    async with (
        deployed(command, server, tmp_path) as (process, session),
        asyncio.TaskGroup() as load,
    ):
        for _ in range(20):
            load.create_task(visit(session))
        await eventually(lambda: len(answered) > 200 and len({*answered.values()}) == workers, 90)
        process.terminate()
    arrived = Counter((event.distinct_id, event.kind) for event in server.events)
    assert {arrived[user, kind] for user in answered for kind in ("answered", "job", "thread")} == {
        1
    }


async def test_the_shop(server, tmp_path):
    command = "uvicorn examples.shop:app --port {port}"
    async with deployed(command, server, tmp_path) as (process, session):
        for method, path, user, status in [
            ("GET", "/products/mug", "ann", 200),
            ("POST", "/products/mug/orders", "bob", 201),
            ("POST", "/products/hat/orders", "cy", 404),
        ]:
            async with session.request(method, path, headers={"x-user": user}) as response:
                assert response.status == status
        process.terminate()
    assert {(event.distinct_id, event.kind) for event in server.events} == {
        ("ann", "product.viewed"),
        ("bob", "purchase"),
        ("bob", "receipt.sent"),
        *((user, "http.request") for user in ("ann", "bob", "cy", "anon-http")),
    }
    assert server.traits("bob") == {"customer": True}


async def test_the_notes_service(server, tmp_path):
    async with deployed("examples.notes", server, tmp_path) as (process, session):
        async with session.put("/notes/todo", data="buy milk", headers={"x-user": "ann"}) as saved:
            assert saved.status == 204
        async with session.get("/notes/todo", headers={"x-user": "ann"}) as read:
            assert await read.text() == "buy milk"
        process.terminate()
    assert sorted((event.distinct_id, event.kind, event.properties) for event in server.events) == [
        ("ann", "note.indexed", {"words": 2}),
        ("ann", "note.saved", {"characters": 8}),
    ]
