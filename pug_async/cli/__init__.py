"""The ``pug-async`` command."""

from pug_async.cli._main import main

__all__ = ["main"]
