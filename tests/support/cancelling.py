"""Cancelling an operation at every point where it waits."""

import asyncio
import itertools
import types


async def heeds_every_cancellation(operation, after=None, waits=200):
    """Run ``operation()`` again and again, cancelled as each of its waits begins and as it ends.

    The end is the hard case: a reply or an error is then at hand, to be taken for the outcome.
    ``after()`` is awaited after each cancelled run. Only the first ``waits`` are tried.
    """
    for wait in range(waits):
        for as_it_ends in (False, True):
            cancelled = []
            task = asyncio.create_task(_run(operation(), wait, as_it_ends, cancelled))
            await asyncio.wait([task])
            if not any(cancelled):
                task.result()
                assert wait, "it never waits"
                return
            assert task.cancelled(), f"lost at wait {wait}, {as_it_ends=}: {task.exception()!r}"
            if after:
                await after()


async def _run(work, wait, as_it_ends, cancelled):
    task = asyncio.current_task()

    def cancel(_=None):
        cancelled.append(task.cancel())

    def on_wait(number, future):
        if number == wait and as_it_ends and future is not None:
            future.add_done_callback(cancel)
        elif number == wait:
            task.get_loop().call_soon(cancel)

    await _watching(work, on_wait)


@types.coroutine
def _watching(work, on_wait):
    resume, value = work.send, None
    for number in itertools.count():
        try:
            future = resume(value)
        except StopIteration:
            return
        on_wait(number, future)
        try:
            resume, value = work.send, (yield future)
        except BaseException as error:
            resume, value = work.throw, error
