import asyncio
import signal
import subprocess
import sys
import textwrap
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from pug_async import Client, FlushResult
from tests.support import eventually, free_port
from tests.support.client import numbers, python, run_cleanly

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")


@contextmanager
def killed_afterwards(script):
    """Start a script, wait for its first line, and kill it when the block ends."""
    command = python(textwrap.dedent(script) + "print(flush=True); sys.stdin.read()")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline()
            yield child
        finally:
            child.kill()


async def test_after_a_kill_the_next_client_resends_the_same_batch_and_the_rest(server):
    server.hang()
    with killed_afterwards("""
        pug = pug_async.SyncClient(max_batch_size=40, timeout=600)
        for n in range(100):
            pug.track("u", "k", {"n": n})
        assert pug.persist()
    """):
        await eventually(lambda: server.requests)
    async with Client() as heir:
        assert await heir.flush() == FlushResult(delivered=100)
    assert numbers(server) == list(range(100))
    assert server.requests[0].body == server.requests[1].body


async def test_calls_reach_the_disk_with_no_persist_even_while_the_loop_is_blocked(server, state):
    def spooled():
        return any(b"marker" in path.read_bytes() for path in state.rglob("*-wal"))

    with killed_afterwards("""
        async def main():
            await pug_async.Client().track("marker", "k", {"n": 1})
            print(flush=True)
            sys.stdin.read()
        asyncio.run(main())
    """):
        await eventually(spooled)
        await asyncio.sleep(0.05)  # The commit's last page follows the one with the marker.
    async with Client():
        pass
    assert numbers(server) == [1]


async def test_a_dead_siblings_events_go_to_one_live_client_with_no_restart(server, impatient):
    async with Client() as first, Client() as second:
        with killed_afterwards("""
            pug = pug_async.SyncClient(max_wait=600)
            pug.track("u", "k", {"n": 1})
            assert pug.persist()
        """):
            await first.track("u", "k", {"n": 0})
            assert await first.flush() == FlushResult(delivered=1)
        await eventually(lambda: first.stats.delivered + second.stats.delivered == 2)
    assert (numbers(server), len(server.requests)) == ([0, 1], 2)


async def test_events_never_go_to_another_endpoint(server, nowhere):
    await (lost := Client(endpoint=f"http://{nowhere}")).track("u", "k")
    assert await lost.close(0) == FlushResult(pending=1)
    async with Client() as other:
        assert await other.flush() == FlushResult()


@pytest.mark.parametrize(
    "script",
    [
        'asyncio.run(pug_async.Client().track("u", "k", {"n": 1}))',
        'pug_async.Client().track_nowait("u", "k", {"n": 1})',
        'pug_async.SyncClient(spool=False).track("u", "k", {"n": 1}); sys.exit()',
        'import atexit; atexit.register(pug_async.SyncClient().track, "u", "k", {"n": 1})',
        """
        import threading
        def late():
            threading.main_thread().join()
            pug_async.Client().track_nowait("u", "k", {"n": 1})
        threading.Thread(target=late).start()
        """,
    ],
    ids=["asyncio.run", "no loop", "in memory", "from atexit", "after the main thread"],
)
def test_a_script_that_never_closes_still_delivers(server, script):
    run_cleanly(script, "-X", "dev")
    assert numbers(server) == [1]


async def test_a_call_after_our_exit_handler_is_spooled(server):
    script = """
import atexit
atexit.register(lambda: pug.track("u", "k", {"n": 1}))
import pug_async
pug = pug_async.SyncClient()
"""
    assert (
        subprocess.run([sys.executable, "-X", "dev", "-c", script], capture_output=True).stderr
        == b""
    )
    async with Client():
        pass
    assert numbers(server) == [1]


@pytest.mark.parametrize("stuck", ["server", "name look-up"])
async def test_an_exit_gives_up_after_close_timeout_and_spools(server, stuck):
    if stuck != "server" and (3, 12) <= sys.version_info < (3, 12, 3):
        pytest.skip("this Python starts no thread during exit, so the look-up cannot be left")
    server.hang(times=None)
    command = python(f"""
        import signal, socket, threading
        if {stuck != "server"}:
            socket.getaddrinfo = lambda *_: threading.Event().wait()
        handlers = [signal.getsignal(number) for number in signal.valid_signals()]
        pug = pug_async.Client(timeout=600, close_timeout=0.3)
        asyncio.run(pug.track("u", "k", {{"n": 1}}))
        assert handlers == [signal.getsignal(number) for number in signal.valid_signals()]
    """)
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    [warning] = done.stderr.splitlines()
    assert warning.startswith("Closed with 1 undelivered")
    server.recover()
    async with Client():
        pass
    assert numbers(server) == [1]


@pytest.mark.parametrize("method", ["spawn", pytest.param("fork", marks=posix_only)])
def test_multiprocessing_children_deliver_their_own_and_not_the_parents(server, tmp_path, method):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, pug_async
pug = pug_async.SyncClient(max_wait=600)

def work(n):
    assert pug.stats.queued == 0
    pug.track("u", "k", {{"n": n}})

if __name__ == "__main__":
    pug.track("u", "k", {{"n": 0}})
    pug.persist()
    for n in (1, 2, 3):
        pug.track("u", "k", {{"n": n + 10}})
        child = multiprocessing.get_context({method!r}).Process(target=work, args=(n,))
        child.start()
        child.join()
""")
    done = subprocess.run([sys.executable, tmp_path / "job.py"], capture_output=True, text=True)
    assert (done.stderr, numbers(server)) == ("", [1, 2, 3, 0, 11, 12, 13])
    assert len({event.session_id for event in server.events}) == len(server.requests) == 4


@posix_only
async def test_a_fork_in_the_middle_of_a_request_disturbs_neither_side(server):
    server.delay(1.5)
    command = python(
        """
        pug = pug_async.SyncClient(max_wait=0)
        pug.track("u", "k", {"n": 0})
        sys.stdin.readline()
        if (child := os.fork()) == 0:
            pug.track("u", "k", {"n": 1})
            sys.exit()
        assert os.waitpid(child, 0)[1] == 0
        pug.track("u", "k", {"n": 2})
        assert pug.flush().delivered == 2
        """,
        "-Wignore:This process",
    )
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as parent:
        await eventually(lambda: server.requests)
        assert parent.communicate(b"\n")[1] == b""
    assert (sorted(numbers(server)), len(server.requests)) == ([0, 1, 2], 3)


@posix_only
def test_a_living_child_does_not_keep_its_dead_parents_spool_locked(server):
    output = run_cleanly(
        """
        import signal, time
        pug = pug_async.SyncClient(max_wait=600)
        read, write = os.pipe()
        if os.fork():
            os.close(write)
            os.wait()
            os.read(read, 1)
            sys.exit()
        pug.track("u", "k", {"n": 1})
        pug.persist()
        parent = os.getpid()
        if os.fork():
            os.kill(parent, signal.SIGKILL)
        while os.getppid() == parent:
            time.sleep(0.01)
        while not pug.close().delivered:
            pug.__enter__()
        print("delivered")
        """,
        "-Wignore:This process",
    )
    assert (output.strip(), numbers(server)) == ("delivered", [1])


@posix_only
async def test_gunicorn_with_preload(server, tmp_path):
    (tmp_path / "site_app.py").write_text("""
import pug_async
pug = pug_async.SyncClient(max_wait=600)
pug.track("master", "k", {"n": -1})
pug.persist()

def app(environ, start_response):
    pug.track("worker", "k", {"n": int(environ["QUERY_STRING"])})
    start_response("204 No Content", [])
    return []
""")
    address = f"127.0.0.1:{free_port()}"
    command = [sys.executable, "-m", "gunicorn", "--preload", "-w2", "-b", address, "site_app:app"]

    def get(number):
        try:
            return urllib.request.urlopen(f"http://{address}/?{number}").close() is None
        except OSError:
            return False

    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as gunicorn:
        try:
            await eventually(lambda: get(0))
            with ThreadPoolExecutor(4) as pool:
                assert all(pool.map(get, range(1, 50)))
        finally:
            gunicorn.send_signal(signal.SIGTERM)
        assert "Traceback" not in gunicorn.communicate()[1]
    assert sorted(numbers(server)) == list(range(-1, 50))
    assert sum(len(request.message.events) for request in server.requests) == 51


@posix_only
def test_a_disk_that_refuses_writes_never_reaches_the_caller(server):
    command = python("""
        import resource
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))
        with pug_async.SyncClient(close_timeout=60) as pug:
            for n in range(1000):
                pug.track("u", "k", {"n": n, "text": "x" * 1000})
    """)
    [warning] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert "events wait in memory" in warning
    assert numbers(server) == list(range(1000))


async def test_a_home_that_cannot_be_written_to(server, monkeypatch, tmp_path, caplog):
    (tmp_path / "home").write_text("not a folder, which stops even root")
    monkeypatch.delenv("PUG_SPOOL_DIR")
    monkeypatch.delenv("XDG_STATE_HOME", raising=False)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    async with Client() as pug:
        await pug.track("u", "k", {"n": 1})
    assert numbers(server) == [1]
    assert ["set PUG_SPOOL_DIR" in message for message in caplog.messages] == [True]


@posix_only
def test_a_forkserver_child_whose_module_tracked_on_import_still_delivers(server, tmp_path):
    (tmp_path / "job.py").write_text("""
import multiprocessing, pug_async
pug = pug_async.SyncClient(max_wait=600)
pug.track("u", "k", {"n": 0})

def work():
    pug.track("u", "k", {"n": 1})

if __name__ == "__main__":
    child = multiprocessing.get_context("forkserver").Process(target=work)
    child.start()
    child.join()
""")
    subprocess.run([sys.executable, tmp_path / "job.py"], check=True)
    assert numbers(server).count(1) == 1


@posix_only
def test_a_fork_waits_for_the_packer_so_the_child_inherits_no_held_lock(server):
    run_cleanly(
        """
        import threading, time
        held, entered = threading.Lock(), threading.Event()

        def hook(event):
            with held:
                entered.set()
                time.sleep(0.1)
            return event

        pug = pug_async.SyncClient(before_send=hook)
        pug.track("u", "k", {"n": 0})
        entered.wait()
        if os.fork():
            os.wait()
        else:
            pug.track("u", "k", {"n": 1})
        """,
        "-Wignore:This process",
    )
    assert sorted(numbers(server)) == [0, 1]


@pytest.mark.parametrize(("pause", "kept"), [(0.02, 40), (600, 0)])
async def test_an_exit_waits_for_a_slow_hook_and_counts_what_a_stuck_one_costs(server, pause, kept):
    command = python(f"""
        import time
        pug_async.pipeline._pipeline._GRACE_FOR_SPOOLING = {0.1 if pause > 1 else 0.5}
        pug = pug_async.SyncClient(close_timeout=0, before_send=lambda e: time.sleep({pause}) or e)
        for n in range(40):
            pug.track("u", "k", {{"n": n}})
    """)
    complaint = subprocess.run(command, capture_output=True, text=True).stderr
    async with Client():
        pass
    assert numbers(server) == list(range(kept))
    assert ("Exiting with 40 calls lost" in complaint) == (not kept)


@pytest.mark.parametrize("used", [False, True])
def test_a_finaliser_that_runs_as_python_is_torn_down_never_hangs(server, used):
    output = run_cleanly(f"""
        class Owner:
            pug = pug_async.SyncClient()

            def __del__(self):
                print(self.pug.flush().pending, self.pug.persist(), self.pug.close().pending)
                try:
                    self.pug.profiles.exists("u")
                except RuntimeError as error:
                    print(error)

        owner = Owner()
        if {used}:
            owner.pug.track("u", "k", {{"n": 1}})
    """)
    assert output.startswith("0 False 0\nPython is shutting down")
    assert numbers(server) == [1] * used


def test_a_list_that_is_dropped_at_teardown_needs_no_lock_of_a_stopped_thread(server):
    output = run_cleanly("""
        import atexit, threading
        pug = pug_async.SyncClient()
        pug.identify("u")
        pug.flush()
        people = pug.profiles.list()
        print(next(people).external_id)

        pug_async.pipeline.process.exit()
        atexit._clear()
        thread = pug._pipeline.own_thread
        thread.start()
        stopped = threading.Thread(target=thread._lock.acquire)
        stopped.start()
        stopped.join()
    """)
    assert output == "u\n"
