"""The second pass: each row as the bytes to send, or the reason why not."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from typing import Any

from pug_async.errors import InvalidItemError
from pug_async.importer._calls import Draft, Drafter, as_uuid7, derive
from pug_async.importer._errors import BadImportError, BadRowError
from pug_async.importer._marks import Tally
from pug_async.importer._options import Options
from pug_async.importer._plan import Plan
from pug_async.importer._records import Record, Unreadable, politely
from pug_async.importer._source import File, Source
from pug_async.importer._survey import Survey
from pug_async.importer._table import Table
from pug_async.pipeline import EVENTS, IDENTIFIES

Row = tuple[Record | Unreadable, bytes, bytes | str | None]
"""A record, its mark, and the bytes to send, or why it is rejected, or ``None`` to skip it."""
_Drafted = tuple[Record | Unreadable, Draft | str | None]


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

    def marks(self) -> Iterator[list[bytes]]:
        """Yield the marks of all its rows."""
        return map(_marks, self._drafts())

    def rows(
        self, encoder: Any, sent: Callable[[list[bytes]], set[bytes]] | None = None, start: int = 0
    ) -> Generator[list[Row], None, None]:
        """Yield the rows from ``start`` on. Earlier ones are still read, to number the repeats."""
        encode = self._encoding(encoder)
        with closing(self._drafts()) as chunks:
            for chunk in chunks:
                wanted, start = chunk[start:], max(0, start - len(chunk))
                skipped = sent(_marks(wanted)) if sent else ()
                rows: list[Row] = []
                for record, draft in politely(wanted):
                    if not isinstance(draft, tuple):
                        rows.append((record, b"", draft))
                    elif draft[0] in skipped:
                        rows.append((record, b"", None))
                    else:
                        try:
                            rows.append((record, draft[0], encode(draft)))
                        except InvalidItemError as error:
                            rows.append((record, b"", str(error)))
                encoder.release()
                yield rows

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
    repeated = None if expected else "an earlier row has the same event id"
    for index, (record, draft) in enumerate(drafted):
        if isinstance(draft, tuple) and (earlier := next(repeats)):
            mark, own, arguments = draft
            again = derive(mark[:6], f"{mark.hex()} {earlier}"), None, arguments
            drafted[index] = record, repeated if own else again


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
