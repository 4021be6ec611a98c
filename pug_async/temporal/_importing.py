"""The activity that runs the importer for a backfill."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.service import RPCError

from pug_async.client import Client
from pug_async.importer import BadImportError, Options, Progress, import_file
from pug_async.scope import use_scope
from pug_async.temporal._converter import Private
from pug_async.temporal._failures import refusal

REPORT_SIGNAL = "pug.report"

_FIRST_REPORT = 0.5
_SLOWEST_REPORT = 10.0
"""Each report is in history, so they thin out as an import goes on."""


@dataclass(frozen=True)
class Stint(Private):
    """One uninterrupted stretch of one file."""

    number: int
    file: str
    options: Options
    rate: float | None
    rejects: str | None
    position: dict[str, Any] | None


@dataclass
class Report(Private):
    """The importer's latest word. It is the heartbeat, the signal and the result."""

    stint: int
    progress: Progress | None = None


class ImportActivities:
    """Imports with the worker's client."""

    def __init__(self, pug: Client) -> None:
        self._pug = pug

    @activity.defn(name="pug.backfill.import_file")
    async def import_file(self, stint: Stint) -> Report:
        """Import to the end of the file, or until the workflow cancels, and say how far."""
        beats = activity.info().heartbeat_details
        report: Report = beats[0] if beats else Report(stint.number)
        position = report.progress.position if report.progress else stint.position

        def on_progress(progress: Progress) -> None:
            report.progress = progress
            activity.heartbeat(report)

        with use_scope(None):  # The starter's context says nothing about rows from the past.
            reporting = asyncio.create_task(_keep_reporting(report))
            try:
                report.progress = await import_file(
                    self._pug,
                    stint.file,
                    stint.options,
                    rate=stint.rate,
                    rejects=stint.rejects,
                    resume=position,
                    on_progress=on_progress,
                )
            except BadImportError as error:
                raise refusal("bad_import", str(error)) from None
            except asyncio.CancelledError:
                details = activity.cancellation_details()
                if not (details and details.cancel_requested):
                    raise
            finally:
                reporting.cancel()
                await asyncio.wait([reporting])
        return report


async def _keep_reporting(report: Report) -> None:
    """A workflow cannot see heartbeats, so tell it by signal whenever the counts have moved."""
    info = activity.info()
    assert info.workflow_id
    handle = activity.client().get_workflow_handle(info.workflow_id, run_id=info.workflow_run_id)
    pause, told = _FIRST_REPORT, None
    while True:
        await asyncio.sleep(pause)
        if (progress := report.progress) and (news := (progress.phase, progress.rows)) != told:
            with suppress(RPCError):
                await handle.signal(REPORT_SIGNAL, report, rpc_timeout=timedelta(seconds=10))
                told = news
            pause = min(pause * 1.25, _SLOWEST_REPORT)
