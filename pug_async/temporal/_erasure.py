"""Erasing a person, and making sure that they stay erased."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any, Literal

from temporalio import activity, workflow
from temporalio.common import RetryPolicy

from pug_async.client import Client
from pug_async.encoding import Id, as_id
from pug_async.temporal._codec import NO_KEY, Keyring
from pug_async.temporal._converter import Private
from pug_async.temporal._failures import refusal
from pug_async.temporal._history import history_is_long
from pug_proto.shared.profiles.v1 import profiles_pb2

_LONGEST_PAUSE = timedelta(minutes=10)
_WAIT_FOR_OWN_QUEUE = 5.0
_TIMES: tuple[Literal["requested_at", "completed_at"], ...] = ("requested_at", "completed_at")
_ATTEMPT = timedelta(seconds=60)
_RETRIES = RetryPolicy(maximum_interval=timedelta(minutes=1))


@dataclass(frozen=True)
class Erasure(Private):
    """Whom to erase. Raises ``ValueError`` for a bad id or span.

    Attributes:
        external_id: Your id for the person.
        settle: How long to allow for events that were still on their way.
        poll_interval: The first pause between looks at Pug. Each is twice the last, up to ten
            minutes.
    """

    external_id: Id = field(repr=False)
    settle: timedelta = timedelta(hours=1)
    poll_interval: timedelta = timedelta(seconds=2)

    def __post_init__(self) -> None:
        object.__setattr__(self, "external_id", as_id(self.external_id, "external_id"))
        if not isinstance(self.settle, timedelta) or self.settle < timedelta(0):
            raise ValueError("settle must be a timedelta of 0 or more")
        if not isinstance(self.poll_interval, timedelta) or self.poll_interval <= timedelta(0):
            raise ValueError("poll_interval must be a timedelta over 0")


@dataclass(frozen=True)
class ErasureRound(Private):
    """One erasure that Pug reported as complete.

    Attributes:
        request_id: Pug's id for it, which ``profiles.get_deletion_request`` takes.
        requested_at: When Pug took the request, by its own clock.
        completed_at: When Pug finished it, by its own clock.
        events_identified: The events that Pug counted before deleting them.
        failures: How often Pug reported failure, and was asked again.
    """

    request_id: str
    requested_at: datetime | None
    completed_at: datetime | None
    events_identified: int
    failures: int = 0


@dataclass(frozen=True)
class ErasureStatus(Private):
    """Where an erasure stands.

    Attributes:
        phase: ``"requesting"``, ``"waiting"``, ``"settling"``, ``"checking"`` or ``"done"``.
        started_at: When the workflow began.
        request_id: The request that Pug is working on.
        failures: How often that request has failed.
        rounds: The erasures that are complete.
        settles_at: When the settling time ends, once that is known.
        checked_at: When Pug was asked whether the person had come back.
        wait_ended: Whether ``end_wait`` was signalled.
    """

    phase: Literal["requesting", "waiting", "settling", "checking", "done"]
    started_at: datetime
    request_id: str | None = None
    failures: int = 0
    rounds: tuple[ErasureRound, ...] = ()
    settles_at: datetime | None = None
    checked_at: datetime | None = None
    wait_ended: bool = False


@dataclass(frozen=True)
class ErasureReceipt(Private):
    """The record of a finished erasure. It does not hold the person's id.

    Attributes:
        subject: ``PugPlugin.pseudonym`` of the person's id.
        workflow_id: The workflow that did it.
        started_at: When the workflow began.
        checked_at: When Pug was asked whether late data had brought the person back.
        finished_at: When the workflow ended.
        settling_cut_short: Whether ``end_wait`` brought that check forward.
        came_back: Whether the check found data, so that there is a second round.
        rounds: Each erasure that Pug completed.
    """

    subject: str
    workflow_id: str
    started_at: datetime
    checked_at: datetime
    finished_at: datetime
    settling_cut_short: bool
    came_back: bool
    rounds: tuple[ErasureRound, ...]


def erasure_id(keyring: Keyring, person: str) -> str:
    """Return the workflow id of a person's erasure."""
    return f"pug-erasure-{keyring.pseudonym(person)}"


@workflow.defn(name="pug.erasure")
class ErasureWorkflow:
    """Erases a person, waits for late events, and erases once more if any came.

    It outlasts any outage of Pug. Only a permanent refusal, such as a wrong key, fails it.
    Cancelling it does not recall a request that Pug already has.
    """

    @workflow.init
    def __init__(self, erasure: Erasure, resume: ErasureStatus | None = None) -> None:
        self._erasure = erasure
        self._status = resume or ErasureStatus("requesting", workflow.now())

    @workflow.run
    async def run(self, erasure: Erasure, resume: ErasureStatus | None = None) -> ErasureReceipt:
        """Return the receipt. ``resume`` is how the workflow continues as new: leave it out."""
        if not self._status.rounds:
            await self._erase()
            await self._settle()
            came_back = await self._ask("pug.erasure.exists", erasure, bool)
            self._set(phase="requesting" if came_back else "done", checked_at=workflow.now())
        if self._status.phase != "done":
            await self._erase()
        subject = await self._ask("pug.erasure.pseudonym", erasure, str)
        self._set(phase="done")
        status = self._status
        assert status.checked_at
        assert status.settles_at
        return ErasureReceipt(
            subject=subject,
            workflow_id=workflow.info().workflow_id,
            started_at=status.started_at,
            checked_at=status.checked_at,
            finished_at=workflow.now(),
            settling_cut_short=status.wait_ended and status.checked_at < status.settles_at,
            came_back=len(status.rounds) > 1,
            rounds=status.rounds,
        )

    @workflow.query
    def status(self) -> ErasureStatus:
        """Say where the erasure stands."""
        return self._status

    @workflow.signal
    def end_wait(self) -> None:
        """End the settling time, or skip it if it has not begun. Pug must still report success."""
        self._set(wait_ended=True)

    async def _erase(self) -> None:
        """Ask until Pug reports completion."""
        first = self._erasure.poll_interval
        pause, longest = first, max(first, _LONGEST_PAUSE)
        while True:
            if self._status.phase == "requesting":
                request_id = await self._ask("pug.erasure.request", self._erasure, str)
                self._set(phase="waiting", request_id=request_id)
            poll = await self._ask("pug.erasure.poll", self._status.request_id, _Poll)
            if poll.completed:
                done = replace(poll.completed, failures=self._status.failures)
                self._set(rounds=(*self._status.rounds, done), request_id=None, failures=0)
                return
            if poll.failed:
                self._set(phase="requesting", failures=self._status.failures + 1)
            await self._pause(pause)
            pause = min(pause * 2, longest)
            if history_is_long():
                workflow.continue_as_new(args=[self._erasure, self._status])

    async def _settle(self) -> None:
        self._set(phase="settling", settles_at=workflow.now() + self._erasure.settle)
        if self._erasure.settle and not self._status.wait_ended:
            await self._pause(self._erasure.settle)
        self._set(phase="checking")

    async def _pause(self, span: timedelta) -> None:
        """Sleep, unless ``end_wait`` comes meanwhile."""
        before = self._status.wait_ended
        with suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._status.wait_ended != before, timeout=span)

    def _set(self, **changes: Any) -> None:
        self._status = replace(self._status, **changes)

    @staticmethod
    async def _ask(name: str, argument: object, answer: type) -> Any:
        return await workflow.execute_activity(
            name,
            argument,
            result_type=answer,
            start_to_close_timeout=_ATTEMPT,
            retry_policy=_RETRIES,
        )


@dataclass(frozen=True)
class _Poll(Private):
    completed: ErasureRound | None = None
    failed: bool = False


class ErasureActivities:
    """The erasure workflow's calls to Pug."""

    def __init__(self, pug: Client, keyring: Keyring | None) -> None:
        self._pug = pug
        self._keyring = keyring

    @activity.defn(name="pug.erasure.request")
    async def request(self, erasure: Erasure) -> str:
        try:
            reply = await self._pug.profiles.delete_data_subject(str(erasure.external_id))
        except ValueError as error:  # The client has a broker and no API key.
            raise refusal("no_key", str(error)) from None
        return reply.request_id

    @activity.defn(name="pug.erasure.poll")
    async def poll(self, request_id: str) -> _Poll:
        reply = await self._pug.profiles.get_deletion_request(request_id)
        if reply.status != profiles_pb2.COMPLIANCE_REQUEST_STATUS_COMPLETED:
            return _Poll(failed=reply.status == profiles_pb2.COMPLIANCE_REQUEST_STATUS_FAILED)
        requested_at, completed_at = (
            getattr(reply, name).ToDatetime(UTC) if reply.HasField(name) else None
            for name in _TIMES
        )
        return _Poll(ErasureRound(request_id, requested_at, completed_at, reply.events_identified))

    @activity.defn(name="pug.erasure.exists")
    async def exists(self, erasure: Erasure) -> bool:
        await self._pug.flush(_WAIT_FOR_OWN_QUEUE)
        return await self._pug.profiles.exists(str(erasure.external_id))

    @activity.defn(name="pug.erasure.pseudonym")
    async def pseudonym(self, erasure: Erasure) -> str:
        if self._keyring is None:
            raise refusal("no_key", NO_KEY)
        return self._keyring.pseudonym(str(erasure.external_id))
