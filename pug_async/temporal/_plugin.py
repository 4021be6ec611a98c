"""The plugin, which sets up a Temporal client, its workers and a replayer."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Sequence
from functools import partialmethod
from typing import Any

import temporalio.client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.converter import DataConverter
from temporalio.plugin import SimplePlugin
from temporalio.worker import ReplayerConfig, Worker, WorkerConfig, WorkflowRunner
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner

from pug_async._version import __version__
from pug_async.client import Client
from pug_async.encoding import Id, as_id
from pug_async.schema import catalog
from pug_async.temporal._backfill import BackfillWorkflow
from pug_async.temporal._codec import NO_KEY, Keyring, PugCodec, Secret, resolve_keyring
from pug_async.temporal._context import Carrier
from pug_async.temporal._converter import PugPayloadConverter
from pug_async.temporal._erasure import (
    Erasure,
    ErasureActivities,
    ErasureReceipt,
    ErasureWorkflow,
    erasure_id,
)
from pug_async.temporal._failures import PugFailureConverter
from pug_async.temporal._importing import ImportActivities
from pug_async.temporal._interceptor import PugInterceptor
from pug_async.temporal._outcomes import Recorder
from pug_async.temporal._tracking import TrackingActivities

_WORKFLOWS = (ErasureWorkflow, BackfillWorkflow)


class PugPlugin(SimplePlugin):
    """Pass it to Temporal's ``Client.connect``, and every worker on that client has it too.

    It opens ``pug`` when the first of those workers starts, and closes it when the last has
    stopped. A ``Replayer`` takes it as well, and never touches ``pug``.
    """

    def __init__(
        self,
        pug: Client,
        *,
        keys: Sequence[Secret] | None = None,
        encrypt_all: bool = False,
        record_outcomes: bool = False,
        task_queue: str | None = None,
    ) -> None:
        """Check the options, and raise ``ValueError`` for a bad one or a missing secret.

        Args:
            pug: The client that this process's workers send with.
            keys: Secrets of 32 or more random characters or bytes. The first encrypts, and all
                decrypt. Defaults to ``PUG_TEMPORAL_KEYS``, which has commas between them. Only a
                disabled client can do without.
            encrypt_all: Encrypt the application's own payloads and failures, besides Pug's.
            record_outcomes: Track the end of each workflow and activity, with its duration.
            task_queue: Run Pug's activities and workflows only on this queue's workers.
        """
        if not isinstance(pug, Client):
            raise ValueError("pug must be a pug_async.Client, and not a SyncClient or a key")
        self._keyring = resolve_keyring(keys)
        if self._keyring is None and (encrypt_all or pug._route()):
            raise ValueError(NO_KEY)
        self._everything = encrypt_all
        self._pug = pug
        self._task_queue = task_queue
        self._recorder = Recorder(pug)
        self._workers = 0
        recorder = self._recorder if record_outcomes else None
        catalog()  # Loaded now, because workflow code may read no file.
        super().__init__(
            "pug-async",
            version=__version__,
            data_converter=self._convert_with,
            interceptors=[PugInterceptor(Carrier(self._keyring), task_queue, recorder)],
            workflow_runner=_pass_through,
        )

    def pseudonym(self, person: Id) -> str:
        """Return a keyed digest of a person's id, for a workflow id. It changes with the first key.

        Raises ``ValueError`` for a bad id, or if there is no key.
        """
        return self._require_keyring().pseudonym(as_id(person, "person"))

    def configure_worker(self, config: WorkerConfig) -> WorkerConfig:
        """Add our activities and workflows. Temporal calls this."""
        if self not in config["client"].config()["plugins"]:
            raise ValueError(
                "pass PugPlugin to Temporal's Client.connect, and not to the worker:"
                " only a client can take its converter, and its workers inherit it"
            )
        config = super().configure_worker(config)
        if self._task_queue in (None, config["task_queue"]):
            activities, workflows = config.get("activities", ()), config.get("workflows", ())
            # With workflows of ours, an activity worker would take tasks meant for other workers.
            if workflows or not activities or self._task_queue:
                config["workflows"] = _with_ours(workflows)
            config["activities"] = [*activities, *self._activities()]
        return config

    def configure_replayer(self, config: ReplayerConfig) -> ReplayerConfig:
        """Add our workflows. Temporal calls this."""
        config["workflows"] = _with_ours(config.get("workflows", ()))
        return super().configure_replayer(config)

    async def run_worker(self, worker: Worker, next: Callable[[Worker], Awaitable[None]]) -> None:
        """Keep the Pug client open while any worker runs. Temporal calls this."""
        self._workers += 1
        self._recorder.loop = asyncio.get_running_loop()
        try:
            await self._pug.__aenter__()
            await next(worker)
        finally:
            self._workers -= 1
            if not self._workers:
                self._recorder.loop = None
                await self._pug.close()

    def _require_keyring(self) -> Keyring:
        if self._keyring is None:
            raise ValueError(NO_KEY)
        return self._keyring

    def _activities(self) -> list[Callable[..., Any]]:
        tracking = TrackingActivities(self._pug)
        erasure = ErasureActivities(self._pug, self._keyring)
        return [
            *(tracking.track, tracking.identify),
            *(erasure.request, erasure.poll, erasure.exists, erasure.pseudonym),
            ImportActivities(self._pug).import_file,
        ]

    def _convert_with(self, theirs: DataConverter | None) -> DataConverter:
        theirs = theirs or DataConverter.default
        codec = theirs.payload_codec
        return dataclasses.replace(
            theirs,
            payload_converter_class=_bound(PugPayloadConverter, theirs.payload_converter_class),
            failure_converter_class=_bound(
                PugFailureConverter, theirs.failure_converter_class, self._everything
            ),
            payload_codec=PugCodec(self._keyring, self._everything, codec)
            if self._keyring
            else codec,
        )


async def start_erasure(
    temporal: temporalio.client.Client, erasure: Erasure | Id, *, task_queue: str
) -> temporalio.client.WorkflowHandle[ErasureWorkflow, ErasureReceipt]:
    """Start erasing a person, under a workflow id that does not show who, and return the handle.

    If that person's erasure is already running, this returns its handle. It waits only for
    Temporal. Raises ``ValueError`` for a bad id, or if ``temporal`` has no ``PugPlugin``.
    """
    plugins = [each for each in temporal.config()["plugins"] if isinstance(each, PugPlugin)]
    if not plugins:
        raise ValueError("pass plugins=[PugPlugin(pug)] to Temporal's Client.connect first")
    if not isinstance(erasure, Erasure):
        erasure = Erasure(erasure)
    return await temporal.start_workflow(
        ErasureWorkflow.run,
        erasure,
        id=erasure_id(plugins[0]._require_keyring(), str(erasure.external_id)),
        task_queue=task_queue,
        id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
    )


def _with_ours(workflows: Sequence[type]) -> list[type]:
    return list(dict.fromkeys([*workflows, *_WORKFLOWS]))


def _bound(cls: type, *arguments: object) -> Any:
    """Return a subclass that needs no arguments, which is what Temporal asks for."""
    return type(cls.__name__, (cls,), {"__init__": partialmethod(cls.__init__, *arguments)})  # type: ignore[misc]


def _pass_through(runner: WorkflowRunner | None) -> WorkflowRunner:
    """One copy of our modules serves every workflow, so classes and contexts are the same."""
    runner = runner or SandboxedWorkflowRunner()
    if not isinstance(runner, SandboxedWorkflowRunner):
        return runner
    restrictions = runner.restrictions.with_passthrough_modules("pug_async", "pug_proto")
    return dataclasses.replace(runner, restrictions=restrictions)
