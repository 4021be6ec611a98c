"""Waiting for clients from a plain function, whether or not a loop is running."""

from collections.abc import Iterable

from pug_async.pipeline import Pipeline, process


def pipelines_to(url: str) -> list[Pipeline]:
    """Return the pipeline of each client in this process that sends to a server on loopback."""
    spellings = {url, url.replace("127.0.0.1", "localhost")}
    members = process.members()
    return [
        each for each in members if isinstance(each, Pipeline) and each.destination in spellings
    ]


def settle(pipelines: Iterable[Pipeline], timeout: float) -> int:
    """Block while each sends what it holds, and return how many calls are still pending.

    The user's next ``flush`` still reports on those calls.
    """
    pending = 0
    for each in pipelines:
        if each.stats.pending:
            each.leave_this_loop()
            if not each.own_thread.call(each.confirm(timeout)):
                pending += each.stats.pending
    return pending
