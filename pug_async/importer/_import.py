"""Importing files from Python."""

from collections.abc import Iterable, Mapping
from typing import Any

from pug_async.client import Client
from pug_async.importer._job import Job, OnProgress, running
from pug_async.importer._options import Options
from pug_async.importer._progress import Progress, Throttle
from pug_async.importer._source import File


async def import_file(
    client: Client,
    file: File,
    options: Options | None = None,
    *,
    rate: float | Throttle | None = None,
    rejects: File | None = None,
    on_progress: OnProgress | None = None,
    checkpoint: bool = True,
    resend: bool = False,
    resume: Mapping[str, Any] | None = None,
) -> Progress:
    """Send a file's rows to Pug, and wait, through any outage, until each is settled.

    The whole file is checked before anything is sent. Bad rows are counted and written to the
    rejects file. Cancelling waits up to 5 s for the batch in flight, and loses nothing.

    Args:
        client: Gives the destination, ``properties`` and ``before_send``. Its spool, ``stats`` and
            ``on_error`` take no part.
        file: A path, or ``"-"`` for standard input.
        options: How to read it.
        rate: The most rows a second, or a ``Throttle`` to change that on the way.
        rejects: Where bad rows go. Defaults to ``FILE.rejects.jsonl``.
        on_progress: Called on this loop around each batch, and at least once a second.
        checkpoint: Record on this machine what was sent, and skip what was.
        resend: Forget first that this file's rows were sent. Pug may count them twice.
        resume: An earlier ``Progress.position`` to carry on from, on any machine.

    Raises:
        BadImportError: The file is missing or ambiguous, or does not fit the options or position.
        RpcError: The key or the address is wrong.
        PugError: Another process is importing the file, or the checkpoint cannot be written.
    """
    async with running(client, rate, on_progress) as run:
        job = Job(run, file, options or Options(), resume)
        await job.check()
        await job.prepare_rejects(rejects)
        if resend and not resume:
            await job.forget()
        await job.send(checkpoint=checkpoint)
        return job.progress


async def import_files(
    client: Client,
    files: Iterable[File],
    options: Options | None = None,
    *,
    rate: float | Throttle | None = None,
    rejects: File | None = None,
    on_progress: OnProgress | None = None,
    checkpoint: bool = True,
    resend: bool = False,
) -> list[Progress]:
    """Check all the files, and only then import each in turn, as ``import_file`` does."""
    async with running(client, rate, on_progress) as run:
        jobs = [Job(run, file, options or Options(), None) for file in files]
        for job in jobs:
            await job.check()
        for job in jobs:
            await job.prepare_rejects(rejects)
            if resend:
                await job.forget()
        for job in jobs:
            await job.send(checkpoint=checkpoint)
        return [job.progress for job in jobs]
