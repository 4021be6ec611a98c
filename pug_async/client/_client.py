"""The asyncio client."""

import asyncio
from collections.abc import Mapping
from datetime import datetime
from functools import cached_property
from typing import Any, Self
from uuid import UUID

from pug_async.client._reading import ReadingClient
from pug_async.encoding import AnyEvent, Id, capture_event, capture_identify
from pug_async.pipeline import FlushResult
from pug_async.reads import Activity, Insights, Profiles

_CALLS_PER_TURN = 256
"""A tight loop of calls lets other tasks run this often."""
_TIGHT = 8
"""It does so first at this many calls since the last packing, which a slower loop also reaches."""


class Client(ReadingClient):
    """Sends events and identifies to Pug through a spool on disk, and reads from it.

    It can be built with no loop running, and used from any number of loops, threads and forks.
    """

    async def __aenter__(self) -> Self:
        self._start()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @cached_property
    def profiles(self) -> Profiles:
        """Get, list and erase people."""
        return Profiles(self._reader)

    @cached_property
    def activity(self) -> Activity:
        """Read events and sessions."""
        return Activity(self._reader)

    @cached_property
    def insights(self) -> Insights:
        """Query trends, funnels and other totals."""
        return Insights(self._reader)

    async def track(
        self,
        distinct_id: Id | None,
        kind: str | AnyEvent,
        properties: Mapping[str, Any] | None = None,
        *,
        timestamp: datetime | None = None,
        session_id: str | UUID | None = None,
        location: Mapping[str, Any] | None = None,
        event_id: str | UUID | None = None,
    ) -> None:
        """Queue an event. It reaches the disk within 100 ms, and a kill before then loses it.

        Never raises for bad data, which goes to ``on_error``. Waits only when the memory queue is
        full, and then only for local work. Cancelling that wait does not lose the event.

        Args:
            distinct_id: Whose event it is. ``None`` means the user of the current ``context``.
            kind: A name of letters, digits, ``_``, ``.`` and ``-``, or a typed event.
            properties: Taken as they are now. A value that cannot be sent is left out.
            timestamp: When it happened, if not now. A naive one is local time.
            session_id: A UUID. Defaults to the context's, else to one for the whole client.
            location: Any of ``continent``, ``country``, ``region``, ``city``, ``postal_code``,
                ``metro_code``, ``timezone``, ``latitude`` and ``longitude``.
            event_id: A UUID of your own, in place of a new one.
        """
        if self._enabled:
            waiting = self._put_event(
                capture_event(
                    distinct_id, kind, properties, timestamp, session_id, location, event_id
                )
            )
            if waiting > self._capacity or waiting % _CALLS_PER_TURN == _TIGHT:
                await self._give_way(waiting)

    async def identify(
        self,
        external_id: Id | None,
        traits: Mapping[str, Any] | None = None,
        *,
        anonymous_id: str | None = None,
        device_id: Id | None = None,
    ) -> None:
        """Queue an update of a person's profile. It waits, fails and is kept as ``track`` is.

        Args:
            external_id: Your id for the person. ``None`` means the user of the current ``context``.
            traits: Merged into the profile by top-level key.
            anonymous_id: An id beginning ``anon-`` whose events belong to this person.
            device_id: A registered push device to link.
        """
        if self._enabled:
            waiting = self._put_identify(
                capture_identify(external_id, traits, anonymous_id, device_id)
            )
            if waiting > self._capacity or waiting % _CALLS_PER_TURN == _TIGHT:
                await self._give_way(waiting)

    async def flush(self, timeout: float | None = None) -> FlushResult:
        """Send what was queued before this call, and wait for it. Never raises or loses anything.

        With no ``timeout`` it waits until a minute passes with nothing getting through. It returns
        at once while delivery is paused by a wrong key or address.
        """
        return await self._flush(timeout)

    async def persist(self) -> bool:
        """Return true once what was queued before this call would survive a power cut.

        It waits for the disk, or with a broker, up to ``timeout`` for the broker's confirmation.
        It returns false if some of it is held only in memory.
        """
        return await self._persist()

    async def close(self, timeout: float | None = None) -> FlushResult:
        """Flush for up to ``timeout``, by default ``close_timeout``, and release everything.

        What is left stays in the spool for the next client, with a warning. A call made
        during or after this one reopens the client.
        """
        return await self._close(timeout)

    async def _give_way(self, waiting: int) -> None:
        await (self._pipeline.packed() if waiting > self._capacity else asyncio.sleep(0))
