"""The API behind the dev server's pages."""

from pug_async.console._dev._mount import mount_dev_console

__all__ = ["mount_dev_console"]
