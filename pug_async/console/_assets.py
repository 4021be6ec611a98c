"""The pages' files, served from memory."""

from pathlib import Path

from aiohttp import web

from pug_async.console._refusal import RefusalError

_FOLDER = Path(__file__).with_name("static")
# Not left to `mimetypes`: on Windows it reads the registry, which may call a script plain text.
_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class Assets:
    """The files of one set of pages, ``"dev"`` or ``"tasks"``, with those that both share."""

    def __init__(self, mode: str) -> None:
        scripts = ["js/*.js", "js/core/*.js", "js/ui/*.js", f"js/{mode}/*.js"]
        self._files = {
            path.relative_to(_FOLDER).as_posix(): path.read_bytes()
            for pattern in ["*.html", "*.svg", "css/*.css", *scripts]
            for path in sorted(_FOLDER.glob(pattern))
        }

    async def page(self, _: web.Request) -> web.Response:
        """Name every module at once, so the browser need not find them import by import."""
        reply = self._reply("index.html")
        modules = (name for name in self._files if name.endswith(".js"))
        reply.headers["Link"] = ", ".join(f"<static/{name}>; rel=modulepreload" for name in modules)
        return reply

    async def file(self, request: web.Request) -> web.Response:
        return self._reply(request.match_info["name"])

    def _reply(self, name: str) -> web.Response:
        if name not in self._files:
            raise RefusalError(404, "There is no such file. Reload the page.")
        kind = _TYPES[name.rpartition(".")[2]]
        return web.Response(body=self._files[name], content_type=kind, charset="utf-8")
