"""Erasing a person so that what is still queued for them cannot bring them back."""

import asyncio
import itertools
import time
from typing import Any

from pug_async._support.backoff import Backoff
from pug_async._support.log import logger
from pug_async.errors import Code, RpcError
from pug_async.reads._pages import Pages
from pug_async.reads._reader import Reader
from pug_async.reads._requests import build_request
from pug_async.reads._results import to_dict
from pug_async.reads._table import READS

BY_ID = "profiles.get"
BY_EXTERNAL_ID = "profiles.get_by_external_id"
_POLLING = Backoff(first=0.05, longest=5.0)


async def erase(
    reader: Reader, name: str, first: object, lookups: tuple[str, ...], timeout: float | None
) -> Any:
    """Discard what is queued under any of a person's ids, and then make the deleting call.

    The given id goes before Pug is asked anything, so that holds even while Pug is down. If the
    others cannot be looked up, nothing is deleted: afterwards nobody could tell what they were.
    """
    request, deadline = build_request(name, first, {}), reader.deadline(timeout)
    reader.transport()  # A client that cannot ask must discard nothing.
    if given := getattr(request, READS[name].positional):
        await _forget(reader, {given}, deadline)
        if profile := await find_profile(reader, given, lookups, deadline):
            ids = {profile.id, profile.external_id} | await _ids_on_events(
                reader, profile, deadline
            )
            await _forget(reader, ids - {""}, deadline)
    return await reader.send(name, request, deadline)


async def find_profile(
    reader: Reader, person: object, lookups: tuple[str, ...], deadline: float
) -> Any:
    """Return the first identified profile that a look-up finds, else an anonymous one, or None."""
    found = None
    for name in lookups:
        request = build_request(name, person, {"include_bots": True})
        try:
            found = (await reader.send(name, request, deadline)).profile
        except RpcError as error:
            if error.code is not Code.NOT_FOUND:
                raise
        if found and found.external_id:
            break
    return found


async def wait_for_deletion(reader: Reader, request_id: object, timeout: float) -> Any:
    """Poll until an erasure is complete. Raises ``RpcError`` if it fails or time runs out."""
    name, deadline = "profiles.get_deletion_request", reader.deadline(timeout)
    request = build_request(name, request_id, {})
    for polls in itertools.count(1):
        reply = await reader.send(name, request, deadline)
        status = to_dict(reply)["status"]
        if status == "completed":
            return reply
        if status == "failed":
            advice = "delete the person again to retry, and see get_deletion_request for the cause"
            raise RpcError(Code.ABORTED, f"the erasure failed: {advice}", reason="ERASURE_FAILED")
        if (delay := _POLLING.delay(polls)) >= (left := deadline - time.monotonic()):
            if left < 2 * _POLLING.first:
                break
            delay = left / 2
        await asyncio.sleep(delay)
    raise RpcError(Code.DEADLINE_EXCEEDED, f"the erasure is still {status}: wait for it again")


async def _forget(reader: Reader, ids: set[str], deadline: float) -> None:
    try:
        async with asyncio.timeout(deadline - time.monotonic()):
            await reader.pipeline.forget(ids)
    except TimeoutError:
        raise RpcError(
            Code.DEADLINE_EXCEEDED,
            "data of this person is still on its way to Pug, so nothing was erased: try again",
        ) from None


async def _ids_on_events(reader: Reader, profile: Any, deadline: float) -> set[str]:
    """No call lists a person's aliases, but their events show them. Takes half the time left."""
    ids: set[str] = set()
    if not profile.external_id:
        return ids
    left = deadline - time.monotonic()
    fields = {"page_size": 1000, "include_bots": True}
    pages = Pages(reader, "activity.feed", profile.id, fields, max(left / 2, 0.001))
    while (events := await pages.next()) is not None:
        ids.update(event.distinct_id for event in events)
        if deadline - time.monotonic() < left / 2:
            logger.warning(
                "An erasure had no time to look for aliases in all of the person's events."
                " Give it a longer timeout to be sure that nothing queued under one is sent."
            )
            break
    return ids
