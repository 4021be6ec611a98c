"""A local server that behaves as Pug does, on aiohttp and SQLite.

Users get it from ``pug_async.testing``. The other names here are for the console.
"""

from pug_async.devserver._record import ReceivedRequest
from pug_async.devserver._server import DevServer

__all__ = ["DevServer", "ReceivedRequest"]
