"""A dry run: all of an import but the sending."""

from dataclasses import dataclass, field

from pug_async._support.threads import Worker
from pug_async.encoding import Event, EventEncoder, Identify, IdentifyEncoder
from pug_async.importer._job import release
from pug_async.importer._options import Options
from pug_async.importer._plan import Column
from pug_async.importer._rows import Reading, Skip
from pug_async.importer._source import File


@dataclass(frozen=True, slots=True)
class Preview:
    """What an import of a file would do.

    Attributes:
        format: How the file is written, in words.
        columns: What becomes of each column that is not empty.
        notes: What would reach Pug otherwise than the file has it.
        total: Its rows.
        rejected: How many of them are bad.
        skipped: How many only repeat an event, in a vendor's export.
        items: The first events, or with ``profiles`` the first identifies.
        problems: The line and the reason of the first bad rows.
    """

    format: str
    columns: list[Column]
    notes: tuple[str, ...]
    total: int
    rejected: int
    skipped: int
    items: list[Event | Identify]
    problems: list[tuple[int, str]] = field(repr=False)


async def preview_file(file: File, options: Options | None = None, *, limit: int = 5) -> Preview:
    """Read a whole file as ``import_file`` would, and keep the first ``limit`` results.

    It needs no client, and neither sends nor records anything. Raises ``BadImportError``.
    """
    reading, reader = Reading(file, options or Options()), Worker("pug-import-reader")
    try:
        with reading.named_in_errors():
            return await reader.run(_preview, reading, limit)
    finally:
        await release(reader, [reading.source])


def _preview(reading: Reading, limit: int) -> Preview:
    reading.survey()
    plan, lane = reading.plan, reading.lane
    bodies: list[bytes] = []
    problems: list[tuple[int, str]] = []
    rejected = skipped = 0
    for rows in reading.rows(IdentifyEncoder() if plan.options.profiles else EventEncoder()):
        bad = [(record[0], why) for record, _, why in rows if type(why) is str]
        rejected += len(bad)
        skipped += sum(type(body) is Skip for _, _, body in rows)
        problems = (problems + bad)[:limit]
        bodies = (bodies + [body for _, _, body in rows if type(body) is bytes])[:limit]
    items = [lane.decode(message) for message in lane.items(b"".join(bodies))]
    survey = plan.survey
    return Preview(
        str(survey.table), plan.columns, plan.notes, survey.rows, rejected, skipped, items, problems
    )
