"""Helpers for testing code that uses pug-async."""

from pug_async.devserver import DevServer, ReceivedRequest

__all__ = ["DevServer", "ReceivedRequest"]
