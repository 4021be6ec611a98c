import asyncio
import subprocess
import sys
import threading
from functools import partial

import pytest

from pug_async import JobDroppedError, context, later
from pug_async.scope import JobRunner, current_scope, serving
from tests.support import eventually


@pytest.fixture
async def use():
    def install(**options):
        runner = serving[asyncio.get_running_loop()] = JobRunner(**options)
        return runner

    return install


async def test_outside_a_request_every_kind_of_function_runs_in_its_context():
    seen = []

    def plain(name, function=None):
        seen.append((name, current_scope().distinct_id))

    async def awaiting(name):
        plain(name)

    with context("ann"):
        later(plain, "plain", function="a keyword of the job's own")
        later(partial(awaiting, "partial"))
        later(lambda: awaiting("lambda"))
        later.inline(awaiting, "inline")
    assert not seen
    await later.wait(30)
    assert sorted(seen) == [(name, "ann") for name in ("inline", "lambda", "partial", "plain")]


def test_misuse_is_explained():
    with pytest.raises(RuntimeError, match="no running event loop"):
        later(print)
    with pytest.raises(TypeError, match="takes a function"):
        later(None)


def test_a_job_cut_off_by_the_end_of_the_loop_is_logged_without_its_arguments(caplog):
    async def main(argument):
        later(asyncio.sleep, 1000, argument)

    asyncio.run(main("secret"))
    later.join(30)
    assert "later(sleep) was cancelled" in caplog.text
    assert "secret" not in caplog.text


def test_a_stuck_thread_does_not_keep_the_process_alive():
    script = """
import asyncio, threading, pug_async
started = threading.Event()
async def main():
    pug_async.later(lambda: (started.set(), threading.Event().wait()))
    await asyncio.to_thread(started.wait)
asyncio.run(main())
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60)
    assert (ended.returncode, b"was cancelled" in ended.stderr) == (0, True)


@pytest.mark.parametrize("error", [ValueError(), SystemExit(), StopIteration()])
async def test_a_failure_reaches_an_async_hook_before_wait_returns(use, error):
    errors = []

    async def on_error(error):
        await asyncio.sleep(0)
        errors.append(error)

    def fail():
        raise error

    use(on_error=on_error)
    later(fail)
    await later.wait(30)
    assert [found.__cause__ or found for found in errors] == [error]


async def test_a_failing_hook_is_logged(use, caplog):
    use(on_error=lambda error: 1 / 0)
    later(int, "x")
    await later.wait(30)
    assert "on_error failed" in caplog.text


async def test_after_each_runs_once_where_the_job_ran(use):
    threads = []

    def note():
        threads.append(threading.get_ident())

    def fail():
        note()
        raise ValueError

    async def awaiting():
        note()

    use(after_each=note, on_error=lambda error: None)
    for job in (fail, awaiting, lambda: awaiting()):
        threads.clear()
        later(job)
        await later.wait(30)
        assert threads == [threads[0]] * 2


async def test_five_plain_jobs_run_at_once(use):
    use()
    gate, running = threading.Event(), []

    def job():
        running.append(threading.get_ident())
        gate.wait(30)

    for _ in range(20):
        later(job)
    await eventually(lambda: len(running) >= 5)
    with pytest.raises(TimeoutError):
        await later.wait(0.05)
    at_once = len(running)
    gate.set()
    await later.wait(30)
    assert (at_once, len(running)) == (5, 20)


async def test_overflow_is_reported_and_room_comes_back(use):
    errors, ran = [], []
    use(max_jobs=2, on_error=errors.append)
    for number in range(5):
        later(ran.append, number)
    await later.wait(30)
    later(ran.append, 5)
    await later.wait(30)
    assert sorted(ran) == [0, 1, 5]
    assert list(map(type, errors)) == [JobDroppedError] * 3


async def test_the_deadline_ends_async_running_and_waiting_jobs_with_one_report_each(use):
    errors, gate = [], threading.Event()
    runner = use(max_threads=1, on_error=errors.append)
    later(asyncio.Event().wait)
    later(gate.wait, 30)
    later(gate.wait, 30)
    await runner.drain(0.05)
    gate.set()
    assert list(map(type, errors)) == [JobDroppedError] * 3


async def test_a_generator_is_refused_as_it_would_never_run():
    async def awaiting():
        yield

    for function in (awaiting, lambda: (yield)):
        with pytest.raises(TypeError, match="generator"):
            later(function)
