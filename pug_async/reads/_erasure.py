"""Erasing a person so that what is still queued for them cannot bring them back."""

import asyncio
import itertools
import time
from typing import Any

from pug_async._support.backoff import Backoff
from pug_async.encoding import as_id
from pug_async.errors import Code, RpcError
from pug_async.reads._identity import find_profile, known_ids
from pug_async.reads._reader import Reader
from pug_async.reads._requests import build_request
from pug_async.reads._results import to_dict
from pug_async.reads._table import READS

BY_DATA_SUBJECT = "profiles.delete_data_subject"
_HEAD_START = 0.5
_LEAST_TO_DISCARD = 1.0
_POLLING = Backoff(first=0.05, longest=5.0)


async def erase(
    reader: Reader, name: str, first: object, lookups: tuple[str, ...], timeout: float | None
) -> Any:
    """Discard what is queued under any of a person's ids, and then make the deleting call.

    The given id is discarded even while Pug is down. But if the others cannot be looked up,
    nothing is deleted: afterwards nobody could tell what they were.
    """
    request, deadline = build_request(name, first, {}), reader.deadline(timeout)
    reader.transport()  # A client that cannot ask must discard nothing.
    given = as_id(getattr(request, field := READS[name].positional), f"{name}: {field}")

    async def look_up() -> tuple[Any, set[str]]:
        profile = await find_profile(reader, given, lookups, deadline)
        return profile, await known_ids(reader, given, profile, deadline)

    search = asyncio.create_task(look_up())
    try:
        # Discarding lets the rest of a batch leave, so it is best done once, for all the ids.
        await asyncio.wait([search], timeout=_HEAD_START)
        if not search.done() or search.exception():
            await _forget(reader, {given}, deadline)
        profile, ids = await search
    finally:
        search.cancel()
        await asyncio.gather(search, return_exceptions=True)
    await _forget(reader, ids, deadline)
    try:
        return await reader.send(name, request, deadline)
    except RpcError as error:
        if error.code is not Code.NOT_FOUND or not profile:
            raise
    # They were there a moment ago, so an attempt whose reply was lost has erased them. The other
    # call takes a person who has gone, and gives the caller a request to wait for.
    request = build_request(BY_DATA_SUBJECT, profile.external_id or profile.id, {})
    reply = await reader.send(BY_DATA_SUBJECT, request, deadline)
    return READS[name].rpc.response(request_id=reply.request_id, status=reply.status)


async def wait_for_deletion(reader: Reader, request_id: object, timeout: float) -> Any:
    """Poll until an erasure is complete. Raises ``RpcError`` if it fails or time runs out."""
    name, deadline = "profiles.get_deletion_request", reader.deadline(timeout)
    request = build_request(name, request_id, {})
    for polls in itertools.count(1):
        reply = await reader.send(name, request, deadline, patience=reader.timeout)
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
        async with asyncio.timeout(max(deadline - time.monotonic(), _LEAST_TO_DISCARD)):
            await reader.pipeline.forget(ids)
    except TimeoutError:
        raise RpcError(
            Code.DEADLINE_EXCEEDED,
            "data of this person is still on its way to Pug, so nothing was erased: try again",
        ) from None
