"""The client for code that blocks."""

from collections.abc import Coroutine
from functools import cached_property
from typing import Any, Self, TypeVar

from pug_async.client._reading import ReadingClient
from pug_async.pipeline import FlushResult
from pug_async.reads import SyncActivity, SyncInsights, SyncProfiles

_T = TypeVar("_T")


class SyncClient(ReadingClient):
    """``Client`` without ``await``, for Flask, Django, Celery and scripts. Safe from any thread.

    It sends from a loop on a thread of its own, which ``track`` and ``identify`` never wait for.
    """

    _borrows_loops = False

    track = ReadingClient.track_nowait
    identify = ReadingClient.identify_nowait

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def profiles(self) -> SyncProfiles:
        """Get, list and erase people."""
        return SyncProfiles(self._reader)

    @cached_property
    def activity(self) -> SyncActivity:
        """Read events and sessions."""
        return SyncActivity(self._reader)

    @cached_property
    def insights(self) -> SyncInsights:
        """Query trends, funnels and other totals."""
        return SyncInsights(self._reader)

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Block until what was queued before this call is settled. See ``Client.flush``."""
        return self._wait_for(self._flush(timeout), FlushResult(pending=self.stats.pending))

    def persist(self) -> bool:
        """Block until what was queued before this call is safe. See ``Client.persist``."""
        return self._wait_for(self._persist(), False)

    def close(self, timeout: float | None = None) -> FlushResult:
        """Flush for a limited time, and release everything. See ``Client.close``."""
        return self._wait_for(self._close(timeout), FlushResult(pending=self.stats.pending))

    def _wait_for(self, work: Coroutine[Any, Any, _T], otherwise: _T) -> _T:
        if self._pipeline.can_block:
            return self._pipeline.own_thread.call(work)
        work.close()
        return otherwise
