"""``pug-async import``, as a process."""

import asyncio
import gzip
import os
import re
import signal
import subprocess
import sys

import pytest

from tests.support import eventually

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals or a terminal")


@pytest.fixture
def start(server, tmp_path, monkeypatch):
    monkeypatch.setenv("PUG_API_KEY", server.api_key)
    monkeypatch.setenv("PUG_ENDPOINT", server.url)

    def start(*arguments, **streams):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams
        command = [sys.executable, "-m", "pug_async", "import", *map(str, arguments)]
        return asyncio.create_subprocess_exec(*command, cwd=tmp_path, **pipes)

    return start


@pytest.fixture
def run(start):
    async def run(*arguments, data=b""):
        process = await start(*arguments)
        out, errors = await process.communicate(data)
        return process.returncode, out.decode(), errors.decode()

    return run


async def test_gzip_through_a_pipe_with_no_bar(run, server, history):
    data = gzip.compress(history(1500).read_bytes())
    assert await run("-", data=data) == (0, "-: 1,500 sent, 0 rejected.\n", "")
    status, out, _ = await run("data.csv")
    assert (status, len(server.requests)) == (0, 2)
    assert "0 sent, 0 rejected, 1,500 already sent" in out


async def test_the_summary_says_why_rows_were_skipped(run, history):
    files = history(3, "a.csv").name, history(4, "b.csv", first=1).name
    _, out, _ = await run(*files)
    assert "b.csv: 1 sent, 0 rejected, 2 skipped as identical to rows of another file" in out
    _, out, _ = await run(*files, "--overlap", "send")
    assert "b.csv: 2 sent, 0 rejected, 1 already sent" in out


async def test_rejects_and_renames_are_told(run, write):
    write("user_id,event,time\nu,Signed Up,1700000000\n,k,1700000000\n")
    status, out, errors = await run("data.csv", "data.csv.rejects.jsonl")
    assert (status, out) == (3, "data.csv: 1 sent, 1 rejected. See data.csv.rejects.jsonl\n")
    assert errors == "data.csv: Kinds renamed: Signed Up -> Signed_Up.\n"


async def test_a_dry_run_needs_no_key_and_leaves_nothing(run, server, write, monkeypatch):
    path = write("who;event;time;Größe\n007;k;14.03.2026;1,5\n;k;14.03.2026;2\n")
    monkeypatch.delenv("PUG_API_KEY")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    flags = ["--id-column", "who", "--timezone", "UTC", "--rename", "Größe=size"]
    status, out, _ = await run(path, "--dry-run", *flags)
    assert status == 3
    assert out.splitlines()[6].split()[1:] == ["property", "size", "number"]
    assert '"distinct_id": "007", "kind": "k", "properties": {"size": 1.5}' in out
    assert "line 3: who: it is empty" in out
    assert (server.requests, list(path.parent.iterdir())) == ([], [path])


async def test_a_wrong_key_stops_it_and_promises_no_retry(run, history):
    status, out, errors = await run(history(3), "--api-key", "prv_wrong")
    assert status == 1
    assert "Stopped with 3 to go" in out
    [line] = errors.splitlines()
    assert "unauthenticated" in line
    assert "prv_wrong" not in line


async def test_after_a_kill_only_the_batch_in_flight_goes_again(start, run, server, history):
    path = history(1200)
    server.delay(0.01)
    server.delay(60)
    process = await start(path, "--rate", 1600)
    await eventually(lambda: len(server.requests) == 2)
    process.kill()
    await process.communicate()
    server.recover()
    assert (await run(path))[0] == 0
    batches = [[e.event_id for e in request.message.events] for request in server.requests]
    assert [len(batch) for batch in batches] == [400, 400, 400, 200, 200]
    assert batches[1] == batches[2]
    assert len(server.events) == 1200


@posix
async def test_an_interrupt_says_what_is_left(start, server, history):
    process = await start(history(1000), "--rate", 8)
    await eventually(lambda: server.requests)
    process.send_signal(signal.SIGINT)
    out, errors = await process.communicate()
    assert (process.returncode, errors) == (130, b"")
    assert f"Stopped with {1000 - len(server.events)} to go" in out.decode()


@posix
async def test_a_terminal_gets_a_bar(start, history):
    import termios

    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    history(5000)
    process = await start("data.csv", "--rate", 200, stderr=theirs)
    os.close(theirs)
    shown = b""
    try:
        while not re.search(rb"sending data.csv: +[1-9]\d?%.*\d\d<\d\d.* rows/s]", shown):
            shown += (data := await asyncio.to_thread(os.read, ours, 4096))
            assert data
    finally:
        process.kill()
        await process.communicate()
        os.close(ours)
