"""Pug in a web service: ``pug_async.web.asgi`` and ``pug_async.web.aiohttp``."""

from pug_async.web._service import Options

__all__ = ["Options"]
