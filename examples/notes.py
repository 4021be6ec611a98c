"""An aiohttp service. With ``pug-async dev`` running, and PUG_API_KEY and PUG_ENDPOINT set:

python -m examples.notes
curl -X PUT -H "X-User: ann" -d "buy milk" http://127.0.0.1:8080/notes/todo
"""

import os

from aiohttp import web

import pug_async
from pug_async.web.aiohttp import setup

pug = pug_async.Client()
routes = web.RouteTableDef()
notes: dict[tuple[str | None, str], str] = {}


def user_of(request: web.Request) -> str | None:
    """A real service would check a cookie or a token here, and not believe a header."""
    return request.headers.get("X-User")


@routes.put("/notes/{name}")
async def save(request: web.Request) -> web.Response:
    if not (user := user_of(request)):
        raise web.HTTPUnauthorized
    text = notes[user, request.match_info["name"]] = await request.text()
    await pug.track(None, "note.saved", {"characters": len(text)})
    pug_async.later(index, text)
    return web.Response(status=204)


@routes.get("/notes/{name}")
async def read(request: web.Request) -> web.Response:
    if (text := notes.get((user_of(request), request.match_info["name"]))) is None:
        raise web.HTTPNotFound
    return web.Response(text=text)


def index(text: str) -> None:
    """A plain function, so it runs in a thread, still as the request's user."""
    pug.track_nowait(None, "note.indexed", {"words": len(text.split())})


app = web.Application()
app.add_routes(routes)
setup(app, pug, user=user_of)

if __name__ == "__main__":
    web.run_app(app, host="127.0.0.1", port=int(os.environ.get("PORT", "8080")))
