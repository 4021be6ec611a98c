"""Waiting for clients from a plain function, whether or not a loop is running."""

from collections.abc import Iterable

from pug_async._support.threads import running_loop
from pug_async.pipeline import Pipeline
from pug_async.pipeline._process import process


def pipelines_to(url: str) -> list[Pipeline]:
    """Return the pipeline of each client in this process that sends to a server on loopback."""
    spellings = {url, url.replace("127.0.0.1", "localhost")}
    with process._lock:
        members = list(process._members)
    return [
        each
        for each in members
        if isinstance(each, Pipeline) and each._settings.destination in spellings
    ]


def settle(pipelines: Iterable[Pipeline], timeout: float) -> int:
    """Block while each sends what it holds, and return how many calls are still pending.

    The user's next ``flush`` still reports on those calls.
    """
    pending = 0
    for each in pipelines:
        if each.stats.pending:
            _leave_this_loop(each)
            if not each.own_thread.call(each.confirm(timeout)):
                pending += each.stats.pending
    return pending


def _leave_this_loop(pipeline: Pipeline) -> None:
    """Move the senders off the loop that we are about to block. They would notice, but slowly."""
    home = pipeline._home
    with home._lock:
        if (senders := home._senders) and senders.loop is running_loop() is not home._pinned:
            home._give_up(senders)
