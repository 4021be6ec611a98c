"""Keeping a task's cancellation from being lost in a library."""

import asyncio


class KeepCancellation:
    """A block during which the task is cancelled ends in ``CancelledError``, whatever it awaited.

    On Python 3.11, ``wait_for`` prefers a result that is at hand, and aiormq always prefers a
    channel's error. A loop that retries would then never stop. Enter this inside any time limit,
    since those work by cancelling too.
    """

    __slots__ = ("_before", "_task")

    def __enter__(self) -> None:
        self._task = task = asyncio.current_task()
        self._before = task.cancelling() if task else 0

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        cancelled = self._task and self._task.cancelling() > self._before
        if cancelled and (kind is None or issubclass(kind, Exception)):
            raise asyncio.CancelledError from None
