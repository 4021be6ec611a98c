"""The endpoints that look at an app and change nothing."""

import time

from aiohttp import web

from pug_async.console import _inputs
from pug_async.console._refusal import RefusalError
from pug_async.console._replies import json_reply
from pug_async.console._tasks._throughput import BUCKETS, LONGEST_SPAN, Throughput
from pug_async.tasks import Admin, TaskState

_USUAL_SPAN = 300
_LISTED = ("id", "name", "queue", "state", "attempts", "submitted_at", "updated_at", "error")


class Reads:
    """Each method answers one route from the data layer that the command line uses."""

    def __init__(self, admin: Admin) -> None:
        self._admin = admin
        self._throughput = Throughput()

    async def snapshot(self) -> object:
        """Return what the WebSocket sends. Taking it also feeds the history of throughput."""
        queues, now = await self._admin.queues(), time.time()
        totals = {q.name: (q.succeeded_total, q.retried_total, q.dead_total) for q in queues}
        self._throughput.record(now, totals)
        return {"time": now, "queues": queues}

    async def stats(self, request: web.Request) -> object:
        return {
            "queues": await self._admin.queues(),
            "counts": await self._admin.counts(request.query.get("queue") or None),
        }

    async def throughput(self, request: web.Request) -> object:
        span = _inputs.number(request, "span", BUCKETS, LONGEST_SPAN) or _USUAL_SPAN
        times, queues = self._throughput.rates(span)
        return {"times": times, "queues": queues}

    async def workers(self, request: web.Request) -> object:
        after, limit = request.query.get("cursor", ""), _inputs.page_size(request)
        everyone = sorted(await self._admin.workers(), key=lambda worker: worker.id)
        rest = [worker for worker in everyone if worker.id > after]
        return {
            "items": rest[:limit],
            "next": rest[limit - 1].id if len(rest) > limit else None,
            "total": len(everyone),
            "time": time.time(),
        }

    async def tasks(self, request: web.Request) -> object:
        page = await self._admin.tasks(
            TaskState(_inputs.choice(request, "state", list(TaskState)) or TaskState.QUEUED),
            queue=request.query.get("queue") or None,
            limit=_inputs.page_size(request),
            cursor=request.query.get("cursor") or None,
        )
        items = [{name: getattr(task, name) for name in _LISTED} for task in page.tasks]
        return {"items": items, "next": page.cursor}

    async def task(self, request: web.Request) -> object:
        if (task := await self._admin.task(request.match_info["id"])) is None:
            raise RefusalError(404, "No task has that id. It may have expired, or been purged.")
        return task

    async def health(self, _: web.Request) -> web.Response:
        """Say only yes or no, since this needs no token. ``/api/stats`` gives the cause."""
        healthy = (await self._admin.health()).ok
        return json_reply({"ok": healthy}, 200 if healthy else 503)

    async def metrics(self, _: web.Request) -> web.Response:
        return web.Response(text=await self._admin.metrics())
