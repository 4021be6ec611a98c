import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from pug_async import Client, FlushResult, SyncClient
from pug_async.pipeline import EVENTS
from pug_async.pipeline._intake import Intake
from tests.support import eventually
from tests.support.client import numbers, run_cleanly

LOOPS = {
    "asyncio": "asyncio.new_event_loop",
    "uvloop": "__import__('uvloop').new_event_loop",
    "eager": "eager_loop",
}


@pytest.mark.skipif(sys.platform == "win32", reason="counts descriptors in /dev/fd")
@pytest.mark.parametrize(
    "loop", [name for name in LOOPS if name != "eager" or sys.version_info >= (3, 12)]
)
def test_a_client_built_at_import_serves_one_loop_after_another(server, loop):
    output = run_cleanly(
        f"""
        pug = pug_async.Client()

        def eager_loop():
            loop = asyncio.new_event_loop()
            loop.set_task_factory(asyncio.eager_task_factory)
            return loop

        async def main(n):
            asyncio.get_running_loop().slow_callback_duration = 60  # The machine may be busy.
            await pug.track("u", "k", {{"n": n}})
            if n % 2:
                assert await pug.flush()

        for n in range(31):
            with asyncio.Runner(loop_factory={LOOPS[loop]}) as runner:
                runner.run(main(n))
            if n in (9, 29):
                print(len(os.listdir("/dev/fd")))
        """,
        "-X",
        "dev",
    )
    early, late = output.split()
    assert late == early
    assert numbers(server) == list(range(31))


@pytest.mark.parametrize("ending", ["pass", "loop.close()"])
def test_loops_that_are_left_with_our_tasks_on_them(server, ending):
    run_cleanly(
        f"""
        pug = pug_async.Client()
        for n in range(5):
            loop = asyncio.new_event_loop()
            loop.run_until_complete(pug.track("u", "k", {{"n": n}}))
            assert loop.run_until_complete(pug.flush())
            loop.run_until_complete(pug.track("u", "k", {{"n": n + 10}}))
            {ending}
        """
    )
    assert sorted(numbers(server)) == [0, 1, 2, 3, 4, 10, 11, 12, 13, 14]


@pytest.mark.parametrize("blocked", [False, True])
async def test_a_second_threads_loop_can_flush_even_if_the_home_loop_waits_for_it(server, blocked):
    async def elsewhere():
        await pug.track("u", "k", {"n": 2})
        return await pug.flush()

    async with Client() as pug:
        await pug.track("u", "k", {"n": 1})
        with ThreadPoolExecutor() as pool:
            future = pool.submit(asyncio.run, elsewhere())
            result = future.result() if blocked else await asyncio.wrap_future(future)
    assert (result, numbers(server)) == (FlushResult(delivered=2), [1, 2])


def test_what_a_finished_loop_left_is_sent_without_another_call(server, impatient):
    pug = Client(max_wait=0.2)
    asyncio.run(pug.track("u", "k", {"n": 1}))
    asyncio.run(eventually(lambda: server.events))
    assert asyncio.run(pug.close())


@pytest.mark.parametrize("cls", [Client, SyncClient])
def test_many_threads_lose_nothing_and_keep_their_order(server, cls):
    pug = cls(max_queue_size=100, close_timeout=60)

    def work(thread):
        for number in range(400):
            pug.track_nowait(thread, "k", {"n": number})
            pug.identify_nowait(thread, {"n": number})

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(8)))
    assert (asyncio.run(pug.close()) if cls is Client else pug.close()) == FlushResult(
        delivered=6400
    )
    events = server.events
    for thread in map(str, range(8)):
        assert [e.properties["n"] for e in events if e.distinct_id == thread] == list(range(400))
        assert server.traits(thread) == {"n": 399}


async def test_an_identify_from_a_thread_does_not_overtake_one_from_the_loop(server):
    async with Client() as pug:
        for number in range(0, 100, 2):
            await pug.identify("u", {"n": number})
            thread = threading.Thread(target=pug.identify_nowait, args=("u", {"n": number + 1}))
            thread.start()
            thread.join()
    values = [each.traits["n"] for each in server.identifies]
    assert (values, values[-1]) == (sorted(values), 99)


def test_the_sync_client_works_inside_a_running_loop_and_again_after_close(server):
    async def notebook_cell():
        for number in range(3):
            pug.track("u", "k", {"n": number})
            assert pug.persist()
            assert pug.close() == FlushResult(delivered=1)

    pug = SyncClient(max_wait=3600)
    asyncio.run(notebook_cell())
    assert numbers(server) == [0, 1, 2]


async def test_an_idle_client_has_one_timer_and_it_is_seconds_away(server):
    async with Client() as pug:
        await pug.track("u", "k")
        await pug.flush()
        await asyncio.to_thread(pug._pipeline._timers["pack"].result)
        pipeline = pug._pipeline
        assert [job[3] for job in pipeline._packing._jobs + pipeline._clerk._jobs] == [
            pipeline._upkeep
        ]
        assert 5 <= pipeline._settings.upkeep_interval < 30
        ours = [t for t in asyncio.get_running_loop()._scheduled if "aiohttp" not in repr(t)]
        assert not [t for t in ours if not t.cancelled() and "_weakref_handle" not in repr(t)]


def test_loops_too_short_for_a_request_do_not_repeat_it_without_end(server):
    async def job():
        await pug.track("u", "k", {"n": 1})
        await eventually(lambda: server.requests)

    server.hang()
    pug = Client(max_wait=0)
    asyncio.run(job())
    server.delay(0.2)
    for _ in range(20):
        asyncio.run(job())
    assert asyncio.run(pug.close()) == FlushResult(delivered=21)
    assert [request.body for request in server.requests].count(server.requests[0].body) == 2


def test_an_interrupt_while_calling_the_packer_does_not_stop_later_calls():
    def call_packer():
        asked.append(True)
        if len(asked) == 1:
            raise KeyboardInterrupt

    asked = []
    intake = Intake(10, call_packer)
    with pytest.raises(KeyboardInterrupt):
        intake.put((1,))
    assert [intake.put((2,)), intake.put((3,)), len(asked)] == [2, 3, 2]
    assert intake.take() == [(1,), (2,), (3,)]


def test_a_caller_lends_the_gil_to_a_late_packer_and_only_then(monkeypatch):
    naps, intake = [], Intake(10, lambda: None)
    monkeypatch.setattr("pug_async.pipeline._intake.time", SimpleNamespace(sleep=naps.append))
    lent = [(intake.put((ms * 10**6,)), len(naps))[1] for ms in (0, 49, 50, 51, 53)]
    intake.take()
    assert lent == [0, 0, 1, 1, 2]


def test_closing_from_a_signal_handler_that_interrupted_track_returns(server):
    with SyncClient() as pug:
        pug.track("u", "k", {"n": 1})
        with pug._pipeline.intakes[EVENTS].lock:
            assert (pug.close(), pug.persist()) == (FlushResult(pending=1), False)
    assert numbers(server) == [1]


def test_a_log_handler_that_tracks_into_a_full_queue_does_not_deadlock(server):
    run_cleanly("""
        import logging
        pug = pug_async.SyncClient(max_queue_size=1)

        class Tracking(logging.Handler):
            def emit(self, record):
                for n in range(2 * (record.name == "app")):
                    pug.track("u", "k", {"n": n, "bad": b""})

        logging.root.addHandler(Tracking())
        logging.getLogger("app").error("anything")
    """)
    assert numbers(server) == [0, 1]
