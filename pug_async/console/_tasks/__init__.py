"""The server behind the pages of an app's queues."""

from pug_async.console._tasks._console import Console

__all__ = ["Console"]
