"""Putting the pages and their API on an aiohttp application, each route behind the guards."""

from collections.abc import Awaitable, Callable

from aiohttp import web
from aiohttp.typedefs import Handler

from pug_async._version import __version__
from pug_async.console._access import Access
from pug_async.console._assets import Assets
from pug_async.console._live import Live
from pug_async.console._replies import as_refusal, json_reply

Endpoint = Callable[[web.Request], Awaitable[object]]
"""Returns a response, or a value to send as JSON."""

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self';"
        " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
        " require-trusted-types-for 'script'; trusted-types 'none'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class Site:
    """Adds the console's routes to an application, and leaves its other routes alone."""

    def __init__(
        self, app: web.Application, access: Access, live: Live, mode: str, **about: object
    ) -> None:
        self._router = app.router
        self._access = access
        self._about = {"mode": mode, **about, "version": __version__}
        assets = Assets(mode)
        app.middlewares.append(_explain_wrong_routes)
        app.cleanup_ctx.append(live.running)
        app.on_shutdown.append(live.close_sockets)
        self.get("/", assets.page, public=True)
        self.get("/static/{name:.+}", assets.file, public=True)
        self.get("/api/about", self._describe)
        self.get("/api/live", live.serve)

    def get(self, path: str, endpoint: Endpoint, *, public: bool = False) -> None:
        """Add a route that reads. A public one holds no data, and needs no token."""
        self._router.add_get(path, self._guarded(endpoint, public=public))

    def post(self, path: str, endpoint: Endpoint) -> None:
        """Add a route that changes something."""
        self._router.add_post(path, self._guarded(endpoint, public=False))

    def _guarded(self, endpoint: Endpoint, *, public: bool) -> Handler:
        async def handle(request: web.Request) -> web.StreamResponse:
            try:
                self._access.check_address(request.headers, request.remote or "")
                if not public:
                    self._access.check_caller(request.headers)
                result = await endpoint(request)
                reply = result if isinstance(result, web.StreamResponse) else json_reply(result)
            except Exception as error:
                refusal = as_refusal(error)
                reply = json_reply({"error": str(refusal)}, refusal.status)
                if refusal.status == 401:
                    reply.headers["WWW-Authenticate"] = "Bearer"
            reply.headers.update(_HEADERS)
            return reply

        return handle

    async def _describe(self, _: web.Request) -> object:
        return self._about


@web.middleware
async def _explain_wrong_routes(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer a mistyped API call in JSON, as every other error is."""
    error = request.match_info.http_exception
    if error is None or not request.path.startswith("/api/"):
        return await handler(request)
    if allowed := error.headers.get("Allow"):
        reply = json_reply({"error": f"Call this route with {allowed}."}, error.status)
        reply.headers["Allow"] = allowed
        return reply
    return json_reply({"error": "There is no such route. The console's manual lists them."}, 404)
