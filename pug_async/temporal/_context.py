"""The interceptors that carry ``pug_async.context`` in an encrypted header."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, ClassVar, NoReturn, Protocol, TypeVar

from temporalio import client, worker, workflow
from temporalio.api.common.v1 import Payload

from pug_async._support.log import Warnings
from pug_async.encoding.carry import dump_context, restore_context
from pug_async.temporal._codec import Keyring
from pug_async.temporal._converter import PayloadError, from_payload, to_payload
from pug_async.temporal._failures import PREFIX

_HEADER = "pug-context"
_MAX_HEADER_BYTES = 64 * 1024
"""The header is copied into history for every activity and child."""
_CALLS_AT_ONCE = 200
"""Temporal lets a workflow have 2,000 pending activities, and fails its task past that."""


class _HasHeaders(Protocol):
    headers: Mapping[str, Payload]


_Input = TypeVar("_Input", bound=_HasHeaders)


class Carrier:
    """Writes and reads the header. It encrypts it, because Temporal's codecs skip headers."""

    def __init__(self, keyring: Keyring | None) -> None:
        self.keyring = keyring
        self._warn = Warnings()

    def attach(self, input: _Input) -> _Input:
        """Add the current context, if there is one, to an outgoing call."""
        if self.keyring and (data := dump_context()) is not None:
            header = self.keyring.seal(to_payload(data))
            if len(header.data) <= _MAX_HEADER_BYTES:
                input.headers = {**input.headers, _HEADER: header}
            else:
                self._warn("A context over 64 KiB did not travel. Give it fewer properties.")
        return input

    def read(self, headers: Mapping[str, Payload]) -> Any:
        """Return the context that came with a call. An unreadable one costs only itself."""
        if self.keyring and _HEADER in headers:
            try:
                return from_payload(self.keyring.unseal(headers[_HEADER]))
            except PayloadError as error:
                self._warn("A context was left behind: %s.", str(error))
        return None


class ClientContext(client.OutboundInterceptor):
    """Sends the caller's context with whatever it starts, signals or updates."""

    def __init__(self, next: client.OutboundInterceptor, carrier: Carrier) -> None:
        super().__init__(next)
        self._attach = carrier.attach

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[Any, Any]:
        return await self.next.start_workflow(self._attach(input))

    async def signal_workflow(self, input: client.SignalWorkflowInput) -> None:
        await self.next.signal_workflow(self._attach(input))

    async def start_workflow_update(
        self, input: client.StartWorkflowUpdateInput
    ) -> client.WorkflowUpdateHandle[Any]:
        return await self.next.start_workflow_update(self._attach(input))

    async def start_update_with_start_workflow(
        self, input: client.StartWorkflowUpdateWithStartInput
    ) -> client.WorkflowUpdateHandle[Any]:
        self._attach(input.start_workflow_input)
        self._attach(input.update_workflow_input)
        return await self.next.start_update_with_start_workflow(input)

    async def start_activity(self, input: client.StartActivityInput) -> client.ActivityHandle[Any]:
        return await self.next.start_activity(self._attach(input))


class ActivityContext(worker.ActivityInboundInterceptor):
    """Runs an activity in the context of whoever started it."""

    def __init__(self, next: worker.ActivityInboundInterceptor, carrier: Carrier) -> None:
        super().__init__(next)
        self._carrier = carrier

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        with restore_context(self._carrier.read(input.headers)):
            return await self.next.execute_activity(input)


@dataclass
class Run:
    """What ``track`` and ``identify`` share within one run of a workflow."""

    can_encrypt: bool
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(_CALLS_AT_ONCE))


_run: ContextVar[Run | None] = ContextVar("pug_async.temporal.run", default=None)


def current_run(caller: str) -> Run:
    """Return the run that this code belongs to, or raise ``RuntimeError``."""
    if not workflow.in_workflow():
        raise RuntimeError(
            f"pug_async.temporal.{caller} is for workflow code."
            f" In an activity, or anywhere else, call your client's own {caller}."
        )
    if (run := _run.get()) is None:
        raise RuntimeError(
            f"pug_async.temporal.{caller} works in a workflow's run method, signals and updates,"
            " and needs the plugin: pass plugins=[PugPlugin(pug)] to Temporal's Client.connect."
        )
    return run


class WorkflowContext(worker.WorkflowInboundInterceptor):
    """Runs a workflow in its starter's context, and a handler in its sender's, if it had one."""

    carrier: ClassVar[Carrier]
    task_queue: ClassVar[str | None]

    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        self._run = Run(can_encrypt=self.carrier.keyring is not None)
        self.next.init(_Outbound(outbound, self.carrier, self.task_queue))

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        with self._entered(input.headers):
            return await super().execute_workflow(input)  # WorkflowOutcomes, if it is mixed in.

    async def handle_signal(self, input: worker.HandleSignalInput) -> None:
        with self._entered(input.headers):
            await self.next.handle_signal(input)

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        with self._entered(input.headers):
            return await self.next.handle_update_handler(input)

    @contextmanager
    def _entered(self, headers: Mapping[str, Payload]) -> Iterator[None]:
        _run.set(self._run)  # Each handler is a task of its own, so this needs no undoing.
        source = headers if _HEADER in headers else workflow.info().headers
        with restore_context(self.carrier.read(source)):
            yield


class _Outbound(worker.WorkflowOutboundInterceptor):
    def __init__(
        self, next: worker.WorkflowOutboundInterceptor, carrier: Carrier, task_queue: str | None
    ) -> None:
        super().__init__(next)
        self._attach = carrier.attach
        self._task_queue = task_queue

    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        if self._task_queue and input.activity.startswith(PREFIX):
            input.task_queue = self._task_queue
        return self.next.start_activity(self._attach(input))

    def start_local_activity(
        self, input: worker.StartLocalActivityInput
    ) -> workflow.ActivityHandle[Any]:
        return self.next.start_local_activity(self._attach(input))

    async def start_child_workflow(
        self, input: worker.StartChildWorkflowInput
    ) -> workflow.ChildWorkflowHandle[Any, Any]:
        return await self.next.start_child_workflow(self._attach(input))

    async def signal_child_workflow(self, input: worker.SignalChildWorkflowInput) -> None:
        await self.next.signal_child_workflow(self._attach(input))

    async def signal_external_workflow(self, input: worker.SignalExternalWorkflowInput) -> None:
        await self.next.signal_external_workflow(self._attach(input))

    def continue_as_new(self, input: worker.ContinueAsNewInput) -> NoReturn:
        self.next.continue_as_new(self._attach(input))
