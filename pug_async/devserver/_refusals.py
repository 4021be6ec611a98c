"""The latest items that the server refused, each with the rules that it broke."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from sqlite3 import Connection
from typing import Any

from google.protobuf.text_format import MessageToString

from pug_async._support.sqlite import transaction
from pug_async.devserver._database import now
from pug_async.devserver._values import from_millis, to_json
from pug_async.schema import Violation

_KEPT = 10_000
_EXCERPT = 4096


@dataclass(frozen=True, slots=True, repr=False)
class Refusal:
    """A refused ``"event"`` or ``"identify"``. ``item`` is its start, in protobuf's text format."""

    seq: int
    time: datetime
    what: str
    distinct_id: str
    kind: str
    violations: list[Violation]
    item: str


def add_refusals(db: Connection, refused: Sequence[tuple[Any, Sequence[Violation]]]) -> None:
    """Store ``Event`` or ``IdentifyRequest`` messages, each with its violations."""
    rows = [
        (
            now(),
            *(
                ("event", item.distinct_id, item.kind)
                if item.DESCRIPTOR.name == "Event"
                else ("identify", item.external_id, "")
            ),
            to_json(violations),
            MessageToString(item, as_utf8=True)[:_EXCERPT],
        )
        for item, violations in refused
    ]
    if rows:
        with transaction(db):
            db.executemany("INSERT INTO refusals VALUES (NULL, ?, ?, ?, ?, ?, ?)", rows)
            db.execute("DELETE FROM refusals WHERE seq <= last_insert_rowid() - ?", (_KEPT,))


def refusals(db: Connection, *, before: int | None = None, limit: int = 100) -> list[Refusal]:
    """Return refused items, newest first. Give the last one's ``seq`` for the next page."""
    rows = db.execute(
        "SELECT * FROM refusals WHERE seq < coalesce(?, 1e18) ORDER BY seq DESC LIMIT ?",
        (before, limit),
    )
    return [
        Refusal(seq, from_millis(time), what, who, kind, _violations(broken), item)
        for seq, time, what, who, kind, broken, item in rows
    ]


def _violations(text: str) -> list[Violation]:
    return [Violation(*each) for each in json.loads(text)]
