"""The web console: one set of pages for the dev server, and one for an app's queues."""

from pug_async.console._dev import mount_dev_console
from pug_async.console._tasks import Console

__all__ = ["Console", "mount_dev_console"]
