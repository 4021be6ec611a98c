"""Opening the batches that clients send, and turning one into tasks for an app's handlers."""

import hashlib
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any

from google.protobuf.message import DecodeError

from pug_async._support.log import logger
from pug_async.brokers import BATCH_TYPE, Change, Message, TaskState
from pug_async.pipeline import Lane
from pug_async.tasks._codecs import EVENT
from pug_async.tasks._envelope import Envelope, LaterFormatError
from pug_async.tasks._errors import PayloadError
from pug_async.tasks._registry import Handler
from pug_async.tasks._runner import leave_for_later_release

LARGEST_BATCH = 1024 * 1024
_ANY_VERSION = BATCH_TYPE.partition(".v1")[0]


def open_batch(lane: Lane, message: Message, worker_id: str) -> list[Any] | Change:
    """Return a batch's items, or what to do with a message that cannot be read as one."""
    try:
        envelope = Envelope.of(message)
    except LaterFormatError:
        return leave_for_later_release(message)
    if envelope.content_type == BATCH_TYPE and len(message.body) <= LARGEST_BATCH:
        try:
            return lane.items(message.body)
        except DecodeError:
            pass
    elif envelope.content_type != BATCH_TYPE and envelope.content_type.startswith(_ANY_VERSION):
        return leave_for_later_release(message)
    logger.error("A message in %s is not a batch, and is a dead letter.", message.queue)
    error = PayloadError(f"it is not a batch of {lane.name}: find what else writes to this queue")
    return Change(envelope.failed(error, worker_id).around(message, message.queue), TaskState.DEAD)


def done_with(message: Message) -> Change:
    """Return the change that settles a batch. Only a replayed one has a record to keep."""
    return Change(message, TaskState.SUCCEEDED, b"null", 3600.0)


def matcher(handlers: Sequence[Handler]) -> Callable[[str], list[Handler]]:
    """Return a function from an event's kind to the handlers that want it."""

    @lru_cache(maxsize=10_000)
    def match(kind: str) -> list[Handler]:
        return [h for h in handlers if any(fnmatchcase(kind, pattern) for pattern in h.patterns)]

    return match


def tasks_for(events: Sequence[Any], match: Callable[[str], list[Handler]]) -> list[Message]:
    """Return a task for each event and handler. A batch that comes twice gives the same ids."""
    now, tasks = time.time(), []
    for event in events:
        for handler in match(event.kind):
            body = event.SerializeToString(deterministic=True)
            name = f"{handler.queue} {handler.name} ".encode()
            task_id = hashlib.blake2b(name + body, digest_size=16).hexdigest()
            meta = Envelope(handler.name, now, EVENT, event.event_id).encode()
            tasks.append(Message(task_id, handler.queue, body, meta))
    return tasks
