"""The two clients: one for ``await``, and one for code that blocks."""

from pug_async.client._client import Client
from pug_async.client._sync import SyncClient

__all__ = ["Client", "SyncClient"]
