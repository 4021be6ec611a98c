"""BatchCreate, Identify and BatchIdentify: what Pug accepts, refuses and stores."""

import re
import time
import uuid
from collections import Counter, OrderedDict
from collections.abc import Sequence
from datetime import UTC, datetime
from sqlite3 import Connection
from typing import Any

from pug_async._support.sqlite import transaction
from pug_async.devserver._record import Record
from pug_async.devserver._refusals import add_refusals
from pug_async.devserver._rules import Rules, invalid
from pug_async.devserver._store import add_events, apply_identify, remove_everything
from pug_async.encoding import Event, Identify, decode_event, decode_identify
from pug_async.errors import Code, RpcError
from pug_async.schema import Violation
from pug_proto.sdk.events.v1 import events_pb2
from pug_proto.sdk.profiles.v1 import profiles_pb2

QUEUE_FAILED = "failed to accept events"
_REPEAT_WINDOW = 120.0
_SERVER_OWNED = {"$ip", "$bot_score", "$verified_bot", "$referrerDomain", "$channel"}
_LATER_SERVER_OWNED = re.compile(r"\$(bot|bot_reason|crawler_.*)", re.DOTALL)
_UNKNOWN_AGENT = Violation("kind", "the dev server knows no crawlers", "unknown_agent")
_OLD_DAY = Violation("occur_time", "must be today or yesterday if cookieless", "day_out_of_range")
_REPEATED_ID = Violation("event_id", "appears earlier in the batch", "batch.duplicate_event_id")
_PUBLIC_CRAWLER = Violation("kind", "a crawler_request needs a private key", "crawler.private_key")
_NO_DURATIONS = Violation("value", "exactly one field is required in oneof", "required")
_BAD_TIME = Violation("occur_time", "a time is outside the years 1 to 9999", "timestamp.range")
_BAD_TRAIT = Violation("traits", "a number is not finite", "traits.finite")
_TOO_LARGE = Violation("traits", "the identify is too large to queue", "identify.max_bytes")


class Ingestion:
    """The three writing RPCs. Every method runs on the database's writer thread."""

    def __init__(self, rules: Rules, record: Record, *, old: bool, max_message_bytes: int) -> None:
        self._rules, self._record = rules, record
        self._old, self._max_bytes = old, max_message_bytes
        self._recent: OrderedDict[int, float] = OrderedDict()

    def reset(self, db: Connection) -> None:
        with transaction(db):
            remove_everything(db)
        self._record.clear()
        self._recent.clear()

    def batch_create(self, db: Connection, request: Any, public: bool) -> Any:
        reply, size = events_pb2.BatchCreateResponse(), 0
        kept: dict[str, Event] = {}
        dropped: Counter[str] = Counter()
        refused, left_out = [], []
        for index, message in enumerate(request.events):
            event = self._judge_event(message, public)
            if isinstance(event, Event) and event.event_id.lower() in kept:
                event = [_REPEATED_ID]
            if not isinstance(event, Event):
                refused.append((message, event))
                reply.invalid_events.add(index=index, violations=map(str, event))
                dropped["invalid_event"] += 1
            elif reason := self._enrich(event, message):
                left_out.append((message, [reason]))
                dropped[reason.rule_id] += 1
            else:
                kept[event.event_id.lower()] = event
                size += message.ByteSize()
        add_refusals(db, refused + left_out)
        if refused and self._old:
            raise _whole_batch_error([each for _, broken in refused for each in broken])
        if size > self._max_bytes:
            raise RpcError(Code.INTERNAL, QUEUE_FAILED)
        if kept:
            self._store_once(db, list(kept.values()))
        reply.accepted, reply.dropped = len(kept), dropped.total()
        reply.dropped_by_reason.update(dropped)
        return reply

    def _judge_event(self, message: Any, public: bool) -> Event | list[Violation]:
        if broken := self._rules.broken_by(events_pb2.IncomingEvent(event=message)):
            return [v._replace(path=v.path.removeprefix("event.")) for v in broken]
        if self._old:
            values = (*message.auto_properties.values(), *message.custom_properties.values())
            if any(value.HasField("duration_value") for value in values):
                return [_NO_DURATIONS]
        elif public and message.kind == "crawler_request":
            return [_PUBLIC_CRAWLER]
        try:
            return decode_event(message)
        except OverflowError:
            return [_BAD_TIME]

    def _enrich(self, event: Event, message: Any) -> Violation | None:
        """Change an event as Pug does before storing it, or return why it is dropped."""
        for key in list(event.auto_properties):
            if key in _SERVER_OWNED or (not self._old and _LATER_SERVER_OWNED.fullmatch(key)):
                del event.auto_properties[key]
        if event.kind == "crawler_request" and not self._old:
            return _UNKNOWN_AGENT  # Pug matches against a list of crawlers, and we have none.
        if message.cookieless:
            day = event.timestamp.date()
            if (datetime.now(UTC).date() - day).days not in {0, 1}:
                return _OLD_DAY
            event.session_id = str(uuid.UUID(int=day.toordinal()))
            event.distinct_id = f"cookieless-{day}"
        return None

    def _store_once(self, db: Connection, events: Sequence[Event]) -> None:
        """Store a batch, unless it has the ids of a recent one, which a current Pug discards."""
        while self._recent and next(iter(self._recent.values())) < time.monotonic():
            self._recent.popitem(last=False)
        batch = hash(tuple(event.event_id for event in events))
        if batch not in self._recent:
            with transaction(db):
                add_events(db, events)
            self._record.add(events=events)
            if not self._old:
                self._recent[batch] = time.monotonic() + _REPEAT_WINDOW

    def identify(self, db: Connection, request: Any, _public: bool) -> Any:
        if self._old and request.ByteSize() > self._max_bytes:
            raise RpcError(Code.INTERNAL, "failed to accept identify")
        judged = self._judge_identify(request)
        if not isinstance(judged, Identify):
            add_refusals(db, [(request, judged)])
            raise invalid(judged)
        self._apply(db, [judged])
        return profiles_pb2.IdentifyResponse()

    def batch_identify(self, db: Connection, request: Any, _public: bool) -> Any:
        reply, kept, refused = profiles_pb2.BatchIdentifyResponse(), [], []
        for index, message in enumerate(request.identifies):
            judged = self._judge_identify(message)
            if isinstance(judged, Identify):
                kept.append(judged)
            else:
                refused.append((message, judged))
                reply.invalid_identifies.add(index=index, violations=map(str, judged))
        add_refusals(db, refused)
        self._apply(db, kept)
        reply.accepted = len(kept)
        return reply

    def _judge_identify(self, message: Any) -> Identify | list[Violation]:
        if broken := self._rules.broken_by(message):
            return broken
        if message.ByteSize() > self._max_bytes:
            return [_TOO_LARGE]
        try:
            return decode_identify(message)
        except ValueError:
            return [_BAD_TRAIT]

    def _apply(self, db: Connection, identifies: Sequence[Identify]) -> None:
        applied = []
        with transaction(db):
            for each in identifies:
                clean = {k: v for k, v in each.traits.items() if not _has_nul([k, v])}
                if self._old and len(clean) < len(each.traits):
                    continue  # The older server answers 200, and loses the whole identify.
                each.traits = clean
                apply_identify(db, each)
                applied.append(each)
        self._record.add(identifies=applied)


def _has_nul(value: object) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(_has_nul, value))
    return isinstance(value, str) and "\0" in value


def _whole_batch_error(violations: Sequence[Violation]) -> RpcError:
    """Return the older server's refusal, whose paths do not say which event is at fault."""
    unindexed = [
        each._replace(path="events." + re.sub(r"(?s)\[.*\]", "", each.path)) for each in violations
    ]
    repeated = _REPEATED_ID in violations
    return invalid(unindexed, reason="INVALID_EVENT_BATCH" if repeated else None)
