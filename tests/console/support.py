"""A small app to operate, and short ways to call the console."""

import io
import json
import uuid

from aiohttp import BytesIOPayload

from pug_async.tasks import App, PermanentError, TaskState, Worker
from tests.support import eventually

TOKEN = "correct-horse-battery"
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'


class Api:
    def __init__(self, http, url):
        self.http, self.url = http, url

    async def get(self, path, status=200, **params):
        async with self.http.get(f"{self.url}/api/{path}", params=params) as reply:
            assert reply.status == status, await reply.text()
            return await reply.json()

    async def post(self, path, body, status=200, **options):
        data = BytesIOPayload(
            io.BytesIO(json.dumps(body).encode()), content_type="application/json"
        )
        async with self.http.post(f"{self.url}/api/{path}", data=data, **options) as reply:
            assert reply.status == status, await reply.text()
            return await reply.json()

    async def walk(self, path, **params):
        """Return the items of every page."""
        page = await self.get(path, **params)
        items = page["items"]
        while page["next"]:
            page = await self.get(path, **params, cursor=page["next"])
            items += page["items"]
        return items


def shop(url, store=None):
    app = App(url, store=store)

    @app.task()
    async def add(payload, ctx):
        return {"sum": sum(payload)}

    @app.task()
    async def charge(payload, ctx):
        raise PermanentError(f"declined: {payload}")

    return app


async def work_until(app, state, count):
    async def reached():
        return (await app.admin.counts())[TaskState(state)] == count

    async with Worker(app):
        await eventually(reached)


async def dead_letters(app, *payloads, queue=None):
    """Make a dead letter of each payload, and return their ids."""
    before = (await app.admin.counts())[TaskState.DEAD]
    ids = [await app.submit("charge", payload, queue=queue) for payload in payloads]

    async def all_dead():
        return (await app.admin.counts())[TaskState.DEAD] == before + len(ids)

    async with Worker(app, queues=[queue or "default"]):
        await eventually(all_dead)
    return ids


async def send_unchecked(http, server, *kinds):
    """Send events past the client, which would not let a bad kind through."""
    events = [
        {
            "eventId": str(uuid.uuid4()),
            "sessionId": str(uuid.uuid4()),
            "distinctId": "ada",
            "kind": kind,
            "occurTime": "2026-01-01T00:00:00Z",
        }
        for kind in kinds
    ]
    url = f"{server.url}/sdk.events.v1.EventsService/BatchCreate"
    headers = {"x-api-key": server.api_key}
    async with http.post(url, json={"events": events}, headers=headers) as reply:
        assert reply.status == 200
