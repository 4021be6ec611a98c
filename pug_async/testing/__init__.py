"""Helpers for testing code that uses pug-async. None of them needs pytest."""

from pug_async.devserver import DevServer, ReceivedRequest
from pug_async.testing._assertions import assert_identified, assert_tracked
from pug_async.testing._recording import RecordingClient, SyncRecordingClient

__all__ = [
    "DevServer",
    "ReceivedRequest",
    "RecordingClient",
    "SyncRecordingClient",
    "assert_identified",
    "assert_tracked",
]
