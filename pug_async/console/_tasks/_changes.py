"""The endpoints that change something, each inside an entry of the audit log."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from pug_async.console import _inputs
from pug_async.console._audit import AuditLog
from pug_async.console._refusal import RefusalError
from pug_async.console._replies import json_reply
from pug_async.tasks import App

_MOST_IDS = 1000


class Changes:
    """Submits, replays and purges, and lists who did."""

    def __init__(self, app: App, audit: AuditLog) -> None:
        self._app, self._audit = app, audit

    async def submit(self, request: web.Request) -> web.Response:
        body = await _inputs.json_body(
            request, ("name", "payload", "queue", "delay", "idempotency_key")
        )
        name, payload = body.pop("name", None), body.pop("payload", None)
        if name not in (known := self._app.task_names):
            raise RefusalError(400, f"name must be one of the app's tasks: {', '.join(known)}.")
        what = {"name": name, "queue": _text(body, "queue")}
        _text(body, "idempotency_key")
        async with self._audit.recording(request, "submit", what) as result:
            result["id"] = await self._app.submit(name, payload, **body)
        return json_reply(result, 201)

    async def replay(self, request: web.Request) -> object:
        admin = self._app.admin
        return await self._settle(request, "replay", admin.replay, admin.replay_all)

    async def purge(self, request: web.Request) -> object:
        admin = self._app.admin
        return await self._settle(request, "purge", admin.purge, admin.purge_all)

    async def history(self, request: web.Request) -> object:
        before, limit = _inputs.number(request, "cursor"), _inputs.page_size(request)
        entries, cursor = await asyncio.to_thread(self._audit.page, before, limit)
        return {"items": entries, "next": cursor}

    async def _settle(
        self,
        request: web.Request,
        action: str,
        some: Callable[[list[str]], Awaitable[list[str]]],
        every: Callable[[str | None], Awaitable[int]],
    ) -> object:
        body = await _inputs.json_body(request, ("ids", "all", "queue"))
        _check_selection(body)
        async with self._audit.recording(request, action, body) as result:
            if "ids" in body:
                affected = await some(body["ids"])
                result |= {"count": len(affected), "ids": affected}
            else:
                result["count"] = await every(body.get("queue"))
        return result


def _text(body: dict[str, Any], field: str) -> str | None:
    value = body.get(field)
    if value is not None and not (isinstance(value, str) and value):
        raise RefusalError(400, f"{field} must be text that is not empty, or be left out.")
    return value


def _check_selection(body: dict[str, Any]) -> None:
    """Refuse whatever is not plainly some dead letters or all: a slip must not purge them all."""
    match body:
        case {"ids": list(ids), **rest} if not rest and 0 < len(ids) <= _MOST_IDS:
            if all(isinstance(each, str) for each in ids):
                return
        case {"all": True, "queue": str(queue), **rest} if queue and not rest:
            return
        case {"all": True, **rest} if not rest:
            return
    raise RefusalError(
        400,
        f'Send {{"ids": [...]}} with 1 to {_MOST_IDS} ids, or {{"all": true}} with any "queue".',
    )
