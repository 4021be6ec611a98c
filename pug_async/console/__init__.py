"""The web console: one set of pages for the dev server, and one for an app's queues."""

from pug_async.console._dev import mount_dev_console

__all__ = ["mount_dev_console"]
