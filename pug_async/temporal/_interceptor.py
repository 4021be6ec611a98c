"""The one interceptor that the plugin installs, and the two rules that it enforces itself."""

from typing import Any

from temporalio import client, worker

from pug_async.errors import RpcError
from pug_async.temporal._codec import NO_KEY
from pug_async.temporal._context import ActivityContext, Carrier, ClientContext, WorkflowContext
from pug_async.temporal._erasure import Erasure, erasure_id
from pug_async.temporal._failures import from_rpc_error
from pug_async.temporal._outcomes import ActivityOutcomes, Recorder, WorkflowOutcomes


class PugInterceptor(client.Interceptor, worker.Interceptor):
    """Carries the context, translates Pug's errors, and keeps ids out of erasures' names."""

    def __init__(self, carrier: Carrier, task_queue: str | None, recorder: Recorder | None) -> None:
        self._carrier = carrier
        self._recorder = recorder
        # Temporal builds workflow interceptors itself, so their settings go on a subclass.
        bases = (WorkflowContext, WorkflowOutcomes) if recorder else (WorkflowContext,)
        settings = {"carrier": carrier, "task_queue": task_queue, "recorder": recorder}
        self._workflow_class = type("PugWorkflowInterceptor", bases, settings)

    def intercept_client(self, next: client.OutboundInterceptor) -> client.OutboundInterceptor:
        return _ErasureNames(ClientContext(next, self._carrier), self._carrier)

    def intercept_activity(
        self, next: worker.ActivityInboundInterceptor
    ) -> worker.ActivityInboundInterceptor:
        inner: worker.ActivityInboundInterceptor = _RpcErrors(next)
        if self._recorder:
            inner = ActivityOutcomes(inner, self._recorder)
        return ActivityContext(inner, self._carrier)

    def workflow_interceptor_class(
        self, input: worker.WorkflowInterceptorClassInput
    ) -> type[worker.WorkflowInboundInterceptor]:
        return self._workflow_class


class _RpcErrors(worker.ActivityInboundInterceptor):
    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        try:
            return await self.next.execute_activity(input)
        except RpcError as error:
            raise from_rpc_error(error).with_traceback(error.__traceback__) from None


class _ErasureNames(client.OutboundInterceptor):
    def __init__(self, next: client.OutboundInterceptor, carrier: Carrier) -> None:
        super().__init__(next)
        self._keyring = carrier.keyring

    async def start_workflow(
        self, input: client.StartWorkflowInput
    ) -> client.WorkflowHandle[Any, Any]:
        if input.args and isinstance(erasure := input.args[0], Erasure):
            person = str(erasure.external_id)
            if self._keyring is None:
                raise ValueError(NO_KEY)
            if person in input.id and input.id != erasure_id(self._keyring, person):
                raise ValueError(
                    "a workflow id is never encrypted, and this one holds the id of the person to"
                    " erase: start it with pug_async.temporal.start_erasure"
                )
        return await self.next.start_workflow(input)
