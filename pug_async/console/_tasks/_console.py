"""``Console``: the web server for one app."""

import errno
import hashlib
import os
from pathlib import Path
from typing import Self

from aiohttp import web
from yarl import URL

from pug_async._support.settings import check_count, state_folder
from pug_async.console._access import Access
from pug_async.console._audit import AuditLog
from pug_async.console._live import Live
from pug_async.console._site import Site
from pug_async.console._tasks._changes import Changes
from pug_async.console._tasks._reads import Reads
from pug_async.tasks import App

_LIVE_INTERVAL = 1.0
_SHUTDOWN_TIMEOUT = 5.0


class Console:
    """Serves the pages and the JSON API of an app's queues, inside ``async with``.

    It starts even while the broker is down, and leaves closing the app to its owner. Leaving the
    block waits a few seconds for requests under way, and loses the history of throughput.

    Args:
        app: The app to operate.
        host: The address to bind. Any but loopback needs a token.
        port: Where to listen. 0 picks a free port.
        token: What callers must present. By default ``PUG_CONSOLE_TOKEN``, else nothing.
        audit_log: The file that records changes. By default, one per broker in the state folder.

    Attributes:
        url: Where the console answers, once started.
        audit_log: The file in use.

    Raises:
        ValueError: A setting is wrong or unsafe.
        OSError: The audit log cannot be written or, on starting, the port is taken.
    """

    url: str

    def __init__(
        self,
        app: App,
        *,
        host: str = "127.0.0.1",
        port: int = 0,
        token: str | None = None,
        audit_log: str | os.PathLike[str] | None = None,
    ) -> None:
        check_count("port", port, 0, 65535)
        access = Access.for_address(host, token)
        self._host, self._port = host, port
        self.audit_log = Path(audit_log or _usual_audit_log(app)).expanduser().absolute()
        self._runner = web.AppRunner(
            _application(app, access, AuditLog(self.audit_log)),
            access_log=None,
            auto_decompress=False,
            shutdown_timeout=_SHUTDOWN_TIMEOUT,
        )

    async def __aenter__(self) -> Self:
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self._host, self._port).start()
        except BaseException as error:
            await self._runner.cleanup()
            if isinstance(error, OSError) and error.errno == errno.EADDRINUSE:
                error.strerror = f"port {self._port} is in use: choose another, or 0 for any"
            raise
        host, port, *_ = self._runner.addresses[0]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = str(URL.build(scheme="http", host=host, port=port))
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._runner.cleanup()


def _usual_audit_log(app: App) -> Path:
    broker = hashlib.blake2b(app.destination.encode(), digest_size=4).hexdigest()
    return state_folder() / "console" / f"audit-{broker}.jsonl"


def _application(app: App, access: Access, audit: AuditLog) -> web.Application:
    application = web.Application()
    reads, changes = Reads(app.admin), Changes(app, audit)
    about = {"broker": app.destination, "tasks": app.task_names, "keeps_status": app.keeps_status}
    site = Site(application, access, Live(reads.snapshot, _LIVE_INTERVAL), "tasks", **about)
    site.get("/healthz", reads.health, public=True)
    site.get("/metrics", reads.metrics)
    site.get("/api/stats", reads.stats)
    site.get("/api/throughput", reads.throughput)
    site.get("/api/workers", reads.workers)
    site.get("/api/tasks", reads.tasks)
    site.get("/api/tasks/{id}", reads.task)
    site.get("/api/audit", changes.history)
    site.post("/api/tasks", changes.submit)
    site.post("/api/dead-letters/replay", changes.replay)
    site.post("/api/dead-letters/purge", changes.purge)
    return application
