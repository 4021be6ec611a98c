"""Who an id belongs to, and which other ids that person has."""

import asyncio
from typing import Any

from pug_async.errors import Code, RpcError
from pug_async.reads._reader import Reader
from pug_async.reads._requests import build_request

BY_ID = "profiles.get"
BY_EXTERNAL_ID = "profiles.get_by_external_id"
_LOOKUPS_AT_ONCE = 16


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


async def known_ids(reader: Reader, person: str, profile: Any, deadline: float) -> set[str]:
    """Return every id of a person under which something may be queued. Raises ``RpcError``.

    No call lists aliases. So this reads the ids on the person's latest events, and asks who owns
    each other anonymous id that is queued.
    """
    if not profile or not profile.external_id:
        return {person}
    events = await latest_events(reader, profile.id, 1000, deadline)
    ids = {person, profile.id, profile.external_id, *(event.distinct_id for event in events)}
    unknown = [each for each in await reader.pipeline.queued_people() - ids if _is_alias(each)]

    async def look_up() -> None:
        while unknown:
            owner = await find_profile(reader, alias := unknown.pop(), (BY_ID,), deadline)
            if owner and owner.id == profile.id:
                ids.add(alias)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(unknown), _LOOKUPS_AT_ONCE)):
                group.create_task(look_up())
    except ExceptionGroup as failures:
        error = failures.exceptions[0]
        if isinstance(error, RpcError) and error.code is Code.DEADLINE_EXCEEDED:
            error = RpcError(
                error.code,
                "there was no time to see which queued anonymous ids are this person's, so"
                " nothing was erased: flush first, or give a longer timeout",
            )
        raise error from None
    return ids


async def latest_events(reader: Reader, person: object, most: int, deadline: float) -> Any:
    """Return a person's newest events under any of their ids, bots' included."""
    request = build_request("activity.feed", person, {"page_size": most, "include_bots": True})
    return (await reader.send("activity.feed", request, deadline)).events


def _is_alias(person: str) -> bool:
    """Say whether Pug would have let ``identify`` claim this id."""
    return person.startswith("anon-") and len(person) <= 255 and "\0" not in person
