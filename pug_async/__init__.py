"""The asyncio event pipeline for Pug."""

from pug_async._version import __version__
from pug_async.client import Client, SyncClient
from pug_async.encoding import Event, Identify, TypedEvent, event, remove_pii
from pug_async.errors import (
    Code,
    FieldViolation,
    InvalidItemError,
    MissingExtraError,
    PugError,
    RpcError,
    SpoolError,
)
from pug_async.pipeline import FlushResult, Reason, Stats, Undelivered
from pug_async.reads import to_dict
from pug_async.scope import JobDroppedError, context, later, set_user

__all__ = [
    "Client",
    "Code",
    "Event",
    "FieldViolation",
    "FlushResult",
    "Identify",
    "InvalidItemError",
    "JobDroppedError",
    "MissingExtraError",
    "PugError",
    "Reason",
    "RpcError",
    "SpoolError",
    "Stats",
    "SyncClient",
    "TypedEvent",
    "Undelivered",
    "__version__",
    "context",
    "event",
    "later",
    "remove_pii",
    "set_user",
    "to_dict",
]
