"""Putting the console on a dev server."""

from functools import partial

from aiohttp import web

from pug_async.console._access import Access
from pug_async.console._dev import _events, _insights, _profiles
from pug_async.console._live import Live
from pug_async.console._site import Site
from pug_async.devserver import DevServer, progress

_LIVE_INTERVAL = 0.2


def mount_dev_console(
    server: DevServer, *, host: str = "127.0.0.1", token: str | None = None
) -> None:
    """Serve the console at a dev server's own address. Call this before the server starts.

    Args:
        server: The server whose data the pages show.
        host: The address that the server binds.
        token: What callers must present. By default ``PUG_CONSOLE_TOKEN``, else nothing.

    Raises:
        ValueError: ``host`` is not loopback and there is no token, or the token is weak.
    """
    access = Access.for_address(host, token)
    live = Live(partial(_stats, server), _LIVE_INTERVAL)
    site = Site(server.app, access, live, "dev")
    site.get("/healthz", partial(_health, server), public=True)
    for path, endpoint in {
        "/metrics": _metrics,
        "/api/stats": _stats,
        "/api/events": _events.list_events,
        "/api/events/{id}": _events.get_event,
        "/api/refused": _events.list_refused,
        "/api/refused/{seq:[0-9]{1,18}}": _events.get_refused,
        "/api/profiles": _profiles.list_profiles,
        "/api/profile": _profiles.get_profile,
        "/api/timeline": _profiles.timeline,
        "/api/kinds": _insights.list_kinds,
        "/api/trends": _insights.trends,
        "/api/funnel": _insights.funnel,
    }.items():
        site.get(path, partial(endpoint, server))


async def _stats(server: DevServer, _: web.Request | None = None) -> dict[str, int]:
    return (await server.database.read(progress))._asdict()


async def _health(server: DevServer, _: web.Request) -> object:
    await _stats(server)
    return {"ok": True}


async def _metrics(server: DevServer, _: web.Request) -> web.Response:
    stats = await _stats(server)
    lines = (f"# TYPE pug_dev_{name} gauge\npug_dev_{name} {n}\n" for name, n in stats.items())
    return web.Response(text="".join(lines))
