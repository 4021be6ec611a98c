"""The second pass: each row as the bytes to send, or the reason why not."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from enum import Enum
from typing import Any

from pug_async.errors import InvalidItemError
from pug_async.importer._calls import Draft, Drafter, as_uuid7, derive
from pug_async.importer._checkpoint import Checkpoint
from pug_async.importer._errors import BadImportError, BadRowError
from pug_async.importer._marks import Tally
from pug_async.importer._options import Options
from pug_async.importer._plan import Plan
from pug_async.importer._records import Record, Unreadable, politely
from pug_async.importer._source import File, Source
from pug_async.importer._survey import Survey
from pug_async.importer._table import Table
from pug_async.pipeline import EVENTS, IDENTIFIES


class Skip(Enum):
    """Why a good row is not sent. The values are the keys of ``Progress.skips``."""

    ALREADY_SENT = "already_sent"
    OVERLAP = "overlap"
    REPEATED = "repeated"
    BEFORE_SEND = "before_send"


Row = tuple[Record | Unreadable, bytes, bytes | str | Skip]
"""A record, its mark, and the bytes to send, or why it is rejected or skipped."""
_Drafted = tuple[Record | Unreadable, Draft | str | Skip]


class Reading:
    """One file, from its survey to its rows. Blocking, for one thread at a time."""

    plan: Plan
    fingerprint: str

    def __init__(self, file: File, options: Options) -> None:
        self.source = Source(file, options.encoding)
        self.lane = IDENTIFIES if options.profiles else EVENTS
        self._options = options

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the file's name before each line of a ``BadImportError``."""
        try:
            yield
        except BadImportError as error:
            lines = [f"{self.source.label}: {line}" for line in str(error).splitlines()]
            error.args = ("\n".join(lines),)
            raise

    def survey(self) -> None:
        """Read it once and make the plan. Raises ``BadImportError`` at anything ambiguous."""
        self.plan = Plan(Survey(Table(self.source, self._options), self._options))
        # The same file can give events and people, and people may safely go again with new traits.
        self.fingerprint = self.source.fingerprint(
            self.plan.digest if self._options.profiles else ""
        )

    def forget(self, book: Checkpoint) -> None:
        """Take its rows out of a checkpoint."""
        for chunk in self._drafts():
            self._look_up(chunk, book)
            book.forget(_marks(chunk))

    def rows(
        self, encoder: Any, book: Checkpoint | None = None, start: int = 0
    ) -> Generator[list[Row], None, None]:
        """Yield the rows from ``start`` on. Earlier ones are still read, to number the repeats."""
        encode = self._encoding(encoder)
        with closing(self._drafts()) as chunks:
            for chunk in chunks:
                wanted, start = chunk[start:], max(0, start - len(chunk))
                skips = self._look_up(wanted, book) if book else {}
                rows: list[Row] = []
                for record, draft in politely(wanted):
                    if not isinstance(draft, tuple):
                        rows.append((record, b"", draft))
                    elif draft[0] in skips:
                        rows.append((record, b"", skips[draft[0]]))
                    else:
                        try:
                            rows.append((record, draft[0], encode(draft) or Skip.BEFORE_SEND))
                        except InvalidItemError as error:
                            rows.append((record, b"", str(error)))
                encoder.release()
                yield rows

    def _look_up(self, drafted: list[_Drafted], book: Checkpoint) -> dict[bytes, Skip]:
        """Return the marks to skip. A row that is to go beside another file's gets a new one."""
        if not (origins := book.sent(_marks(drafted))):
            return {}
        skips = dict.fromkeys(origins, Skip.ALREADY_SENT)
        # Only a row's own id proves that it is the event that another file had.
        twins = {
            index: (draft, _another(draft, f"from {book.origin}"))
            for index, (_, draft) in enumerate(drafted)
            if type(draft) is tuple
            and origins.get(draft[0], book.origin) != book.origin
            and not draft[1]
        }
        sent = book.sent([twin[0] for _, twin in twins.values()])
        skips |= dict.fromkeys(sent, Skip.ALREADY_SENT)
        for index, (draft, twin) in twins.items():
            if self._options.overlap == "send" or twin[0] in sent:
                drafted[index] = drafted[index][0], twin
            else:
                skips[draft[0]] = Skip.OVERLAP
        return skips

    def _drafts(self) -> Generator[list[_Drafted], None, None]:
        draft = Drafter(self.plan, self.fingerprint).draft
        with closing(Tally()) as tally, closing(self.plan.survey.table.chunks()) as chunks:
            for chunk in chunks:
                drafted: list[_Drafted] = []
                for record in politely(chunk):
                    try:
                        unreadable = type(record) is Unreadable
                        drafted.append((record, record[1] if unreadable else draft(record)))  # type: ignore[arg-type]
                    except BadRowError as error:
                        drafted.append((record, str(error)))
                if self.lane is EVENTS and any(repeats := tally.count(_marks(drafted))):
                    _number_repeats(
                        drafted, iter(repeats), expected=bool(self.plan.survey.vendor.name)
                    )
                yield drafted

    def _encoding(self, encoder: Any) -> Callable[[Draft], bytes | None]:
        encode: Callable[[Any], bytes | None] = encoder.encode
        automatic = {
            self.plan.keys[c.name]: c.key for c in self.plan.columns if c.use == "automatic"
        }

        def identify(draft: Draft) -> bytes | None:
            return encode((0, None, *draft[2], None))

        def event(draft: Draft) -> bytes | None:
            mark, event_id, arguments = draft
            body = encode((0, None, *arguments, None, event_id or as_uuid7(mark)))
            return _promote(body, automatic) if automatic and body else body

        return event if self.lane is EVENTS else identify


def _marks(drafted: list[_Drafted]) -> list[bytes]:
    return [draft[0] for _, draft in drafted if type(draft) is tuple]


def _number_repeats(drafted: list[_Drafted], repeats: Iterator[int], *, expected: bool) -> None:
    """Identical rows are separate events, unless they say themselves that they are one."""
    repeated: str | Skip = Skip.REPEATED if expected else "an earlier row has the same event id"
    for index, (record, draft) in enumerate(drafted):
        if isinstance(draft, tuple) and (earlier := next(repeats)):
            drafted[index] = record, repeated if draft[1] else _another(draft, str(earlier))


def _another(draft: Draft, difference: str) -> Draft:
    """Return an event that is the same in all but its id."""
    mark, _, arguments = draft
    return derive(mark[:6], f"{mark.hex()} {difference}"), None, arguments


def _promote(body: bytes, automatic: dict[str, str]) -> bytes:
    """Make properties automatic only once encoded, so that ``before_send`` has seen them."""
    request = EVENTS.request.FromString(body)
    custom, auto = request.events[0].custom_properties, request.events[0].auto_properties
    for key, name in automatic.items():
        if key in custom:
            auto[name].CopyFrom(custom[key])
            del custom[key]
    data: bytes = request.SerializeToString()
    return data
