"""``track`` and ``identify`` for workflow code, and the activities behind them.

They are ordinary activities, not local ones. An ordinary activity's arguments are in history before
it runs, so every attempt has the same id and time. A local one would get a new time whenever its
workflow task was run again, and Pug would keep both copies.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import Any
from uuid import UUID

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from pug_async._support.log import Warnings
from pug_async.client import Client
from pug_async.encoding import AnyEvent, Id
from pug_async.temporal._calls import Call, event_arguments, event_call, identify_call
from pug_async.temporal._context import current_run

_WAIT_FOR_SAFETY = 5.0
_WAIT_FOR_DELIVERY = 1.0
_ATTEMPT = timedelta(seconds=10)
_RETRIES = RetryPolicy(maximum_interval=timedelta(seconds=10), maximum_attempts=8)
"""For a worker that dies or is not deployed yet. An outage of Pug fails no attempt."""


async def track(
    distinct_id: Id | None,
    kind: str | AnyEvent,
    properties: Mapping[str, Any] | None = None,
    *,
    timestamp: datetime | None = None,
    session_id: str | UUID | None = None,
    location: Mapping[str, Any] | None = None,
    event_id: str | UUID | None = None,
) -> bool:
    """Record an event from workflow code, with the arguments of ``Client.track``.

    The id and time come from the workflow, so a replay sends nothing and a retry sends the same
    event. It waits until a worker's client has the event on disk or in its broker, and not for Pug.
    Bad data goes to that client's ``on_error``.

    Returns false, with a warning, if the event is held only in memory or no worker could take it.
    Raises ``RuntimeError`` outside a workflow or without ``PugPlugin``, and lets cancellation
    through. A workflow that ends before this returns may lose the event.
    """
    current_run("track")
    call = event_call(
        distinct_id,
        kind,
        properties,
        location,
        timestamp=workflow.now() if timestamp is None else timestamp,
        session_id=session_id,
        event_id=workflow.uuid7() if event_id is None else event_id,
    )
    return await _hand_over("track", call)


async def identify(
    external_id: Id | None,
    traits: Mapping[str, Any] | None = None,
    *,
    anonymous_id: str | None = None,
    device_id: Id | None = None,
) -> bool:
    """Update a profile from workflow code. It waits, returns and raises as ``track`` does."""
    call = identify_call(external_id, traits, anonymous_id=anonymous_id, device_id=device_id)
    return await _hand_over("identify", call)


async def _hand_over(name: str, call: Call) -> bool:
    run = current_run(name)
    async with run.turns:
        handle = workflow.start_activity(
            f"pug.{name}",
            call if run.can_encrypt else Call(),
            start_to_close_timeout=_ATTEMPT,
            retry_policy=_RETRIES,
        )
        try:
            # What has happened stays recorded, even if the caller is cancelled meanwhile.
            return bool(await asyncio.shield(handle))
        except ActivityError:
            workflow.logger.warning(
                "A call of pug_async.temporal.%s was lost: no worker could run it. Check that"
                " every worker on the task queue has PugPlugin, with the same keys.",
                name,
            )
            return False


class TrackingActivities:
    """Gives calls to the worker's client."""

    def __init__(self, pug: Client) -> None:
        self._pug = pug
        self._warn = Warnings()

    @activity.defn(name="pug.track")
    async def track(self, call: Call) -> bool:
        if call.arguments:
            await self._pug.track(**event_arguments(call))
        return await self._make_safe()

    @activity.defn(name="pug.identify")
    async def identify(self, call: Call) -> bool:
        if call.arguments:
            await self._pug.identify(**call.arguments)
        return await self._make_safe()

    async def _make_safe(self) -> bool:
        """Never fail for want of safety: another attempt would only queue a second copy."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_FOR_SAFETY):
                if await self._pug.persist():
                    return True
        if not (await self._pug.flush(_WAIT_FOR_DELIVERY)).pending:
            return True
        self._warn(
            "A workflow went on before its event was safe. The event is still queued, but may be"
            " lost with this worker. Check the client's spool folder, or its broker."
        )
        return False
