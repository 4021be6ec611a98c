"""What tools are shown. ``dataclasses.asdict`` of each is JSON data, and times are Unix seconds."""

import base64
import json
from dataclasses import asdict, dataclass, field
from datetime import datetime
from typing import Any

from pug_async.brokers import BATCH_TYPE, Message, Record, TaskState
from pug_async.encoding import Event, decode_event
from pug_async.pipeline import LANES
from pug_async.tasks._codecs import EVENT, Codecs, dump_json, load_json
from pug_async.tasks._envelope import Attempt, Envelope, Failure, LaterFormatError
from pug_async.tasks._registry import ALONE
from pug_proto.sdk.events.v1.events_pb2 import Event as EventMessage


@dataclass(frozen=True, slots=True)
class TaskInfo:
    """One task. ``payload`` and ``result`` are ``None`` in a list.

    Attributes:
        attempts: How many have started since it was submitted or last replayed.
        run_at: When a scheduled one may start.
        error: The last failure, unless it has succeeded since.
        history: Its last attempts, oldest first. The latest three failures have tracebacks.
    """

    id: str
    name: str
    queue: str
    state: TaskState
    attempts: int
    submitted_at: float
    updated_at: float
    run_at: float | None
    worker_id: str | None
    idempotency_key: str | None = field(repr=False)
    payload: Any = field(repr=False)
    result: Any = field(repr=False)
    error: Failure | None = field(repr=False)
    history: list[Attempt] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Page:
    """Some tasks, and the cursor for the next page if there is one."""

    tasks: list[TaskInfo]
    cursor: str | None


@dataclass(frozen=True, slots=True)
class QueueInfo:
    """One queue. ``None`` is what this broker cannot tell, and the totals only grow."""

    name: str
    waiting: int
    scheduled: int | None
    running: int | None
    dead: int
    oldest_age: float | None
    succeeded_total: int
    retried_total: int
    dead_total: int


@dataclass(frozen=True, slots=True)
class WorkerInfo:
    """A worker or relay that was heard from in the last minute."""

    id: str
    host: str
    pid: int
    queues: list[str]
    concurrency: int
    running: int
    started_at: float
    last_heartbeat: float
    healthy: bool


@dataclass(frozen=True, slots=True)
class SubscriberInfo:
    """The relay or an app, and how many batches the broker keeps for it."""

    name: str
    backlog: int
    oldest_age: float | None


@dataclass(frozen=True, slots=True)
class Health:
    """Whether something works, and if not, why."""

    ok: bool
    problem: str | None = None


def read_event(body: bytes) -> Event:
    """Return the event in a handler's task."""
    return decode_event(EventMessage.FromString(body))


def task_info(record: Record, codecs: Codecs | None) -> TaskInfo:
    """Return a record's view. With no codecs it has no payload."""
    message, state, updated_at = record.message, record.state, record.stamp / 1e6
    try:
        envelope = Envelope.of(message)
    except LaterFormatError:
        envelope, codecs = Envelope("(from a later release)", updated_at), None
    history, attempts = list(envelope.history), envelope.attempt - 1
    succeeded = state is TaskState.SUCCEEDED
    error = history[-1].error if history and not succeeded else None
    if succeeded or state is TaskState.RUNNING:
        attempts += 1
        ended_at = updated_at if succeeded else None
        history.append(Attempt(attempts, record.worker, record.started_at, ended_at, None))
    return TaskInfo(
        id=message.id,
        name=envelope.task,
        queue=message.queue.removeprefix(ALONE),
        state=state,
        attempts=attempts,
        submitted_at=envelope.submitted_at,
        updated_at=updated_at,
        run_at=updated_at + message.delay if state is TaskState.SCHEDULED else None,
        worker_id=history[-1].worker_id if history else None,
        idempotency_key=envelope.key,
        payload=codecs and _payload(message, envelope.content_type, codecs),
        result=load_json(record.result) if record.result else None,
        error=error,
        history=history,
    )


def _payload(message: Message, content_type: str, codecs: Codecs) -> Any:
    try:
        if content_type == EVENT:
            return _plain(read_event(message.body))
        if content_type == BATCH_TYPE:
            lane = LANES[message.queue.partition(":")[0]]
            return [_plain(lane.decode(item)) for item in lane.items(message.body)]
        return load_json(dump_json(codecs.decode(message.body, content_type)))
    except Exception:  # Often that is why it is a dead letter.
        return {"base64": base64.b64encode(message.body).decode()}


def _plain(record: Any) -> Any:
    return json.loads(json.dumps(asdict(record), default=datetime.isoformat, allow_nan=False))
