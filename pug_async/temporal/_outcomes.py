"""An event for the end of each workflow run and each attempt of an activity.

These go straight to the client, and not through an activity. Waiting for one after the workflow's
last line would let in signals that it can no longer act on, and would change its history.
"""

import asyncio
import contextvars
import time
import uuid
from datetime import UTC, datetime
from typing import Any, ClassVar

from temporalio import activity, worker, workflow
from temporalio.exceptions import ApplicationError, is_cancelled_exception

from pug_async.client import Client
from pug_async.scope import Scope, current_scope, use_scope
from pug_async.temporal._failures import PREFIX

_NOBODY = "temporal"
_ID_NAMESPACE = uuid.UUID("5f0c1f0e-7b53-4c0e-9d0b-6a4f4b1c8e21")


class Recorder:
    """Tracks on the worker's loop: a workflow's own loop and sandbox are no place for a client."""

    def __init__(self, pug: Client) -> None:
        self._pug = pug
        self.loop: asyncio.AbstractEventLoop | None = None

    def record(self, kind: str, key: str, when: datetime, properties: dict[str, Any]) -> None:
        """Queue an event whose id follows from ``key``, from any thread."""
        if self.loop:
            call = current_scope(), kind, key, when, properties
            self.loop.call_soon_threadsafe(self._track, *call, context=contextvars.Context())

    def _track(
        self, scope: Scope | None, kind: str, key: str, when: datetime, properties: dict[str, Any]
    ) -> None:
        who = _NOBODY if scope is None or scope.distinct_id is None else None
        event_id = uuid.uuid5(_ID_NAMESPACE, key)
        with use_scope(scope):
            self._pug.track_nowait(who, kind, properties, timestamp=when, event_id=event_id)


class WorkflowOutcomes(worker.WorkflowInboundInterceptor):
    """Records how a run ended. A failed workflow task is no ending, and a replay is no news."""

    recorder: ClassVar[Recorder]

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        try:
            result = await self.next.execute_workflow(input)
        except workflow.ContinueAsNewError:
            self._record("continued_as_new")
            raise
        except (Exception, asyncio.CancelledError) as error:
            cancelled = is_cancelled_exception(error)
            if cancelled and workflow.cancellation_reason() is not None:
                self._record("canceled")
            elif cancelled or workflow.is_failure_exception(error):
                self._record("failed", error)
            raise
        self._record("completed")
        return result

    def _record(self, outcome: str, error: BaseException | None = None) -> None:
        info, now = workflow.info(), workflow.now()
        # An event about an erasure, in its subject's context, would bring the person back.
        if not workflow.unsafe.is_replaying() and not info.workflow_type.startswith(PREFIX):
            seconds = (now - info.workflow_start_time).total_seconds()
            self.recorder.record(
                "temporal.workflow", info.run_id, now, _properties(info, outcome, seconds, error)
            )


class ActivityOutcomes(worker.ActivityInboundInterceptor):
    """Records how each attempt of an activity ended."""

    def __init__(self, next: worker.ActivityInboundInterceptor, recorder: Recorder) -> None:
        super().__init__(next)
        self._recorder = recorder

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        began = time.monotonic()
        try:
            result = await self.next.execute_activity(input)
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                self._record("canceled", began)
            else:
                self._record("failed", began, error)
            raise
        self._record("completed", began)
        return result

    def _record(self, outcome: str, began: float, error: BaseException | None = None) -> None:
        info = activity.info()
        if not info.activity_type.startswith(PREFIX):
            run = info.workflow_run_id or info.activity_run_id
            properties = _properties(info, outcome, time.monotonic() - began, error)
            self._recorder.record(
                "temporal.activity",
                f"{run}/{info.activity_id}/{info.scheduled_time.isoformat()}/{info.attempt}",
                datetime.now(UTC),
                properties | {"activity_type": info.activity_type},
            )


def _properties(
    info: workflow.Info | activity.Info, outcome: str, seconds: float, error: BaseException | None
) -> dict[str, Any]:
    """Workflow ids and error messages are left out, because they often name a person."""
    return {
        "outcome": outcome,
        "duration_ms": round(seconds * 1000, 3),
        "workflow_type": info.workflow_type,
        "task_queue": info.task_queue,
        "attempt": info.attempt,
        "error_type": None if error is None else _error_type(error),
    }


def _error_type(error: BaseException) -> str:
    return (isinstance(error, ApplicationError) and error.type) or type(error).__name__
