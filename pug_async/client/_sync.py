"""The client for code that blocks."""

from functools import cached_property
from typing import Self

from pug_async.client._reading import ReadingClient
from pug_async.pipeline import FlushResult
from pug_async.reads import SyncActivity, SyncInsights, SyncProfiles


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

    def __exit__(self, *exc_info: object) -> None:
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
        return self._pipeline.own_thread.call(self._flush(timeout))

    def persist(self) -> bool:
        """Block until what was queued before this call is safe. See ``Client.persist``."""
        return self._pipeline.own_thread.call(self._persist())

    def close(self, timeout: float | None = None) -> FlushResult:
        """Flush for a limited time, and release everything. See ``Client.close``."""
        return self._pipeline.own_thread.call(self._close(timeout))
