"""A local server that behaves as Pug does, on aiohttp and SQLite.

Users get it from ``pug_async.testing``. The queries here are for ``server.database.read``.
"""

from pug_async.devserver._arrivals import Progress, StoredEvent, arrivals, event_by_id, progress
from pug_async.devserver._catalog import kinds
from pug_async.devserver._record import ReceivedRequest
from pug_async.devserver._refusals import Refusal, refusals
from pug_async.devserver._server import DevServer

__all__ = [
    "DevServer",
    "Progress",
    "ReceivedRequest",
    "Refusal",
    "StoredEvent",
    "arrivals",
    "event_by_id",
    "kinds",
    "progress",
    "refusals",
]
