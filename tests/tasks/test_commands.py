"""``pug-async worker``, ``relay`` and ``tasks``."""

import asyncio
import json
import os
import re
import signal
from pathlib import Path

import aiohttp
import pytest
from prometheus_client import CollectorRegistry

from pug_async import Client
from pug_async.cli import main
from pug_async.tasks import ClientCollector, Worker
from pug_async.testing import DevServer
from tests.support import eventually

EXAMPLES = Path(__file__).parents[2] / "examples"
pytestmark = pytest.mark.parametrize("place", ["sqlite"], indirect=True)


async def status_of(process):
    await eventually(lambda: process.poll() is not None, 60)
    return process.returncode


async def test_a_worker_serves_metrics_logs_timings_and_stops_gracefully(
    place, app, command, tmp_path
):
    worker = command(place, "worker", "doomed:app", "--port", 0, PUG_WORKER_TIMINGS="1")
    await app.result(await app.submit("echo", 1), 60)
    slow = await app.submit("wait_for_file", "go")
    await eventually((tmp_path / "started").exists)
    url = re.search(r"http://127.0.0.1:\d+", worker.log())[0]
    async with aiohttp.ClientSession() as http, http.get(f"{url}/metrics") as reply:
        metrics = await reply.text()
    assert 'pug_task_seconds_count{outcome="succeeded",queue="default",task="echo"} 1.0' in metrics
    assert 'pug_worker_healthy{role="worker"} 1.0' in metrics
    assert 'pug_queue_running{queue="default"} 1.0' in await app.admin.metrics()
    worker.terminate()
    (tmp_path / "go").touch()
    assert await status_of(worker) == 0
    assert await app.result(slow, 0) == 1
    assert re.search(r"task=echo id=\w+ queue=default attempt=1 state=succeeded ms=", worker.log())


async def test_processes_are_restarted_and_end_with_their_supervisor(place, app, command):
    async def pids_other_than(*gone):
        return len(pids := {each.pid for each in await app.admin.workers()} - {*gone}) == 2 and pids

    supervisor = command(place, "worker", "doomed:app", "--processes", 2)
    victim = min(await eventually(pids_other_than, 60))
    os.kill(victim, signal.SIGKILL)
    await eventually(lambda: pids_other_than(victim), 60)
    supervisor.terminate()
    assert await status_of(supervisor) == 0
    assert [each.pid for each in await app.admin.workers()] == [victim]


async def test_a_process_killed_while_it_starts_is_restarted(place, app, command, tmp_path):
    async def settled():
        return supervisor.poll() is not None or len(await app.admin.workers()) == 2

    (tmp_path / "unlucky.py").write_text(
        "import contextlib, multiprocessing, os\n"
        "from doomed import app\n"
        "if multiprocessing.parent_process():\n"
        "    with contextlib.suppress(FileExistsError):\n"
        "        os.mkdir('first')\n"
        "        os.kill(os.getpid(), 9)\n"
    )
    supervisor = command(place, "worker", "unlucky:app", "--processes", 2)
    await eventually(settled, 60)
    supervisor.terminate()
    assert await status_of(supervisor) == 0
    assert "ended with status -9" in supervisor.log()


@pytest.mark.parametrize("arguments", [["relay"], ["worker", "doomed:app", "--relay"]])
async def test_a_relay_holds_the_only_key(place, command, arguments):
    async with DevServer() as server, Client(broker=place.url) as pug:
        relay = command(place, *arguments, "--endpoint", server.url, PUG_API_KEY=server.api_key)
        await pug.track("ann", "tick")
        assert await pug.flush(30)
        await eventually(lambda: server.events, 60)
        (registry := CollectorRegistry()).register(ClientCollector(pug))
        assert registry.get_sample_value("pug_client_delivered_total") == 1
    relay.terminate()
    assert await status_of(relay) == 0
    assert server.api_key not in relay.log()


@pytest.mark.parametrize(
    ("arguments", "variables", "advice"),
    [
        (["worker", "doomed:app"], {"PUG_WORKER_CONCURRENCY": "many"}, "PUG_WORKER_CONCURRENCY"),
        (["worker", "doomed:nope"], {}, "try doomed:app"),
        (["worker", "doomed", "--relay"], {}, "PUG_API_KEY"),
        (
            ["worker", "doomed", "--processes", 2],
            {"PUG_BROKER": "sqlite:////dev/null/x"},
            "cannot use",
        ),
    ],
)
async def test_bad_settings_are_refused_at_the_start(place, command, arguments, variables, advice):
    process = command(place, *arguments, **variables)
    assert await status_of(process) == 1
    assert advice in process.log()
    assert "Traceback" not in process.log()


async def test_tasks_can_be_operated_from_the_shell(place, app, capsys):
    async def tasks(action, *arguments, status=0):
        assert await asyncio.to_thread(main, ["tasks", action, place.url, *arguments]) == status
        return "".join(capsys.readouterr())

    app.task(name="invert")(lambda number, ctx: 1 / number)
    async with Worker(app):
        assert (await tasks("submit", "invert", "4", "--wait", "30")).startswith("0.25\n")
        dead, _, error = (await tasks("submit", "invert", "0", "--wait", "30", status=1)).partition(
            "\n"
        )
        assert "ZeroDivisionError" in error
    assert "must be JSON" in await tasks("submit", "invert", "{", status=1)
    assert json.loads(await tasks("get", dead))["payload"] == 0
    assert [line.split()[3] for line in (await tasks("list")).splitlines()] == [
        "STATE",
        "dead",
        "succeeded",
    ]
    assert json.loads(await tasks("list", "--state", "dead", "--json"))["id"] == dead
    assert "--all" in await tasks("purge", status=1)
    assert "Replayed 1 dead letter." in await tasks("retry", dead)
    assert "not a dead letter" in await tasks("purge", dead, status=1)
    assert re.search(r"default +1 ", await tasks("stats"))
    await tasks("unsubscribe", "relay")
    assert json.loads(await tasks("stats", "--json"))["subscribers"] == []


async def test_the_example_handlers_work(place, app, command):
    async def succeeded():
        return {task.name for task in (await app.admin.tasks("succeeded")).tasks} == names

    names = {"fingerprint", "thank_buyer", "send_receipt"}
    await app.subscribe()
    worker = command(place, "worker", "handlers:app", PYTHONPATH=str(EXAMPLES))
    await app.submit("fingerprint", "text", queue="reports")
    await app.publish("stock", {"sku": "sku_1"})
    async with Client(broker=place.url) as pug:
        await pug.track("ann", "purchase", {"order": 7, "email": "ann@example.com"})
    await eventually(succeeded, 60)
    await eventually(lambda: "sku_1" in worker.log())
    assert worker.log().count("receipt for order 7") == 1
