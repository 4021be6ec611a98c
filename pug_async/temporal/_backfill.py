"""Importing a list of files, at a rate that can be changed, through any number of restarts."""

import asyncio
import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from pathlib import PurePath
from typing import Literal

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError
from temporalio.exceptions import TimeoutError as ActivityTimeoutError

from pug_async.importer import Options, Progress
from pug_async.temporal._converter import Private
from pug_async.temporal._history import history_is_long
from pug_async.temporal._importing import REPORT_SIGNAL, ImportActivities, Report, Stint

_MOST_PATH_BYTES = 512 * 1024
_HEARTBEAT = timedelta(seconds=5)
"""A pause or a new rate reaches the activity in the answer to a heartbeat, so this bounds it."""
_ATTEMPT = timedelta(days=365)
_RETRIES = RetryPolicy(maximum_interval=timedelta(minutes=1))


def _check_rate(rate: object) -> None:
    number = isinstance(rate, int | float) and not isinstance(rate, bool)
    if rate is not None and not (number and 0 < rate < math.inf):  # type: ignore[operator]
        raise ValueError("rate must be rows a second, over 0, or None. To stop, signal pause.")


@dataclass(frozen=True)
class Backfill(Private):
    """What to import. Raises ``ValueError`` for a bad list or rate.

    Attributes:
        files: Paths as the workers see them. They are imported in this order.
        options: The importer's options, for every file.
        rate: The most rows a second, or ``None`` for no limit.
        rejects_folder: Where the workers list bad rows, if not beside each file.
    """

    files: Sequence[str | os.PathLike[str]]
    options: Options = field(default_factory=Options)
    rate: float | None = None
    rejects_folder: str | os.PathLike[str] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.files, str | os.PathLike):
            raise ValueError("files must be a list of paths: put a single path in a list")
        paths = tuple(map(os.fsdecode, self.files))
        if sum(len(os.fsencode(path)) for path in paths) > _MOST_PATH_BYTES:
            raise ValueError("the paths take over 512 KiB: split them between several backfills")
        if "-" in paths:
            raise ValueError("a backfill cannot read standard input: save it to a file first")
        if not isinstance(self.options, Options):
            raise ValueError("options must be a pug_async.importer.Options")
        _check_rate(self.rate)
        object.__setattr__(self, "files", paths)
        if self.rejects_folder is not None:
            object.__setattr__(self, "rejects_folder", os.fsdecode(self.rejects_folder))

    def _rejects_path(self, index: int) -> str | None:
        """Files in different folders may share a name, so each is given its number."""
        if self.rejects_folder is None:
            return None
        name = PurePath(self.files[index]).name
        return str(PurePath(self.rejects_folder, f"{index + 1}-{name}.rejects.jsonl"))


@dataclass(frozen=True)
class BackfillProgress(Private):
    """How far a backfill has come. The counts cover every file so far, the current one included.

    Attributes:
        phase: ``"running"``, ``"pausing"``, ``"paused"`` or ``"done"``.
        files: How many files there are.
        rate: The limit in force.
        files_done: How many files are finished.
        sent: Rows that Pug, or the client's broker, has taken.
        rejected: Rows that could not be sent.
        skipped: Rows that were good, and left out.
        skips: Those, by reason, as in the importer's ``Progress``.
        rejects: The files on the workers that list the finished files' rejected rows.
        current: The importer's latest report on the file in hand.
    """

    phase: Literal["running", "pausing", "paused", "done"]
    files: int
    rate: float | None = None
    files_done: int = 0
    sent: int = 0
    rejected: int = 0
    skipped: int = 0
    skips: dict[str, int] = field(default_factory=dict)
    rejects: tuple[str, ...] = ()
    current: Progress | None = None

    def _with_report(self, report: Progress) -> "BackfillProgress":
        """Replace the current file's share of the counts."""
        if report.phase == "checking" and self.current:  # It counts nothing until it sends again.
            report = replace(
                self.current, phase=report.phase, fraction=report.fraction, position=report.position
            )
        counts = {
            name: getattr(self, name) - getattr(self.current, name, 0) + getattr(report, name)
            for name in ("sent", "rejected", "skipped")
        }
        earlier = Counter(self.skips) - Counter(self.current.skips if self.current else {})
        return replace(self, current=report, skips=dict(earlier + Counter(report.skips)), **counts)


@workflow.defn(name="pug.backfill")
class BackfillWorkflow:
    """Runs the importer over each file in turn, and returns the final ``BackfillProgress``.

    It outlasts outages of Pug and of workers. A file that cannot be imported, or a permanent
    refusal such as a wrong key, fails it. Cancelling it waits for the batch in flight.
    """

    @workflow.init
    def __init__(self, backfill: Backfill, resume: BackfillProgress | None = None) -> None:
        self._progress = resume or BackfillProgress("running", len(backfill.files), backfill.rate)
        self._paused = self._progress.phase != "running"
        self._stints = 0
        self._importing = False

    @workflow.run
    async def run(
        self, backfill: Backfill, resume: BackfillProgress | None = None
    ) -> BackfillProgress:
        """Import the files. ``resume`` is how the workflow continues as new: leave it out."""
        while self._progress.files_done < len(backfill.files):
            await workflow.wait_condition(lambda: not self._paused or history_is_long())
            if history_is_long():
                workflow.continue_as_new(args=[backfill, self.progress()])
            await self._import(backfill)
        self._progress = replace(self._progress, phase="done")
        return self._progress

    @workflow.query
    def progress(self) -> BackfillProgress:
        """Say how far it has come. While a file is being sent, this lags by up to ten seconds."""
        if self._progress.phase == "done":
            return self._progress
        if not self._paused:
            return replace(self._progress, phase="running")
        return replace(self._progress, phase="pausing" if self._importing else "paused")

    @workflow.signal
    def pause(self) -> None:
        """Stop sending, within a few seconds, and keep the position."""
        self._paused = True

    @workflow.signal
    def resume(self) -> None:
        """Go on from where it was paused."""
        self._paused = False

    @workflow.update
    def set_rate(self, rate: float | None) -> float | None:
        """Change the rows a second, within a few seconds, and return the old limit."""
        old, self._progress = self._progress.rate, replace(self._progress, rate=rate)
        return old

    @set_rate.validator
    def _validate_rate(self, rate: float | None) -> None:
        _check_rate(rate)

    @workflow.signal(name=REPORT_SIGNAL)
    def _report(self, report: Report) -> None:
        if self._importing and report.stint == self._stints and report.progress:
            self._progress = self._progress._with_report(report.progress)

    async def _import(self, backfill: Backfill) -> None:
        """Import until the file ends, or something changes that the activity has to start with."""
        before = self._progress
        self._stints += 1
        stint = Stint(
            self._stints,
            os.fspath(backfill.files[before.files_done]),
            backfill.options,
            before.rate,
            backfill._rejects_path(before.files_done),
            before.current.position if before.current else None,
        )
        handle = workflow.start_activity_method(
            ImportActivities.import_file,
            stint,
            start_to_close_timeout=_ATTEMPT,
            heartbeat_timeout=_HEARTBEAT,
            retry_policy=_RETRIES,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        self._importing = True
        try:
            await workflow.wait_condition(lambda: handle.done() or self._must_stop(stint))
        except asyncio.CancelledError:
            with suppress(ActivityError):
                await self._stop(handle)
            raise
        await self._stop(handle)

    def _must_stop(self, stint: Stint) -> bool:
        current = self._progress.current
        # The check that comes before sending has no position, and would start again.
        resumable = current is not None and current.phase == "sending"
        changed = self._paused or self._progress.rate != stint.rate
        return changed or (resumable and history_is_long())

    async def _stop(self, handle: workflow.ActivityHandle[Report]) -> None:
        """End the activity, if it has not ended, and take its last report."""
        if interrupted := not handle.done():
            handle.cancel()
        try:
            await workflow.wait_condition(handle.done)
            if not handle.cancelled():
                self._take(handle.result().progress)
        except ActivityError as error:
            # Temporal does not retry an activity that it was asked to cancel, so even a dead worker
            # ends up here. If the fault is a lasting one, the next stint will meet it.
            if not interrupted:
                raise
            if isinstance(error.cause, ActivityTimeoutError):
                for report in error.cause.last_heartbeat_details:
                    self._take(report.progress)
        finally:
            self._importing = False

    def _take(self, last: Progress | None) -> None:
        if last is not None:
            self._progress = now = self._progress._with_report(last)
            if last.phase == "done":
                rejects = (*now.rejects, last.rejects) if last.rejects else now.rejects
                self._progress = replace(
                    now, files_done=now.files_done + 1, rejects=rejects, current=None
                )
