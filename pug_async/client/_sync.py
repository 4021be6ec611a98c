"""The client for code that blocks."""

from typing import Self

from pug_async.client._base import BaseClient
from pug_async.pipeline import FlushResult


class SyncClient(BaseClient):
    """``Client`` without ``await``, for Flask, Django, Celery and scripts. Safe from any thread.

    It sends from a loop on a thread of its own, which ``track`` and ``identify`` never wait for.
    """

    _borrows_loops = False

    track = BaseClient.track_nowait
    identify = BaseClient.identify_nowait

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def flush(self, timeout: float | None = None) -> FlushResult:
        """Block until what was queued before this call is settled. See ``Client.flush``."""
        return self._pipeline.own_thread.call(self._flush(timeout))

    def persist(self) -> bool:
        """Block until what was queued before this call is safe. See ``Client.persist``."""
        return self._pipeline.own_thread.call(self._persist())

    def close(self, timeout: float | None = None) -> FlushResult:
        """Flush for a limited time, and release everything. See ``Client.close``."""
        return self._pipeline.own_thread.call(self._close(timeout))
