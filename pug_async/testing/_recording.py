"""Clients that run the whole pipeline, and keep what they would send."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any, NoReturn

from pug_async.client import Client, SyncClient
from pug_async.client._reading import ReadingClient
from pug_async.devserver._record import Record
from pug_async.encoding import BeforeSend, Event, Identify
from pug_async.errors import Code, RpcError
from pug_async.pipeline import EVENTS, Lane, OnError, Outcome, Sink
from pug_async.reads import Reader
from pug_async.testing._flushing import settle


class _RecordingSink:
    def __init__(self, record: Record) -> None:
        self._record = record

    async def send(self, lane: Lane, body: bytes, count: int) -> Outcome:
        items = map(lane.decode, lane.items(body))
        if lane is EVENTS:
            self._record.add(events=items)
        else:
            self._record.add(identifies=items)
        return Outcome(range(count))

    async def close(self) -> None:
        pass


class Recording(ReadingClient):
    """What both recording clients add to the real ones."""

    # With a thread of its own, a blocking look at the events works inside a running loop too.
    _borrows_loops = False

    def __init__(
        self,
        *,
        properties: Mapping[str, Any] | None = None,
        before_send: BeforeSend | None = None,
        on_error: OnError | None = None,
    ) -> None:
        self._record = Record(on=True)
        super().__init__(
            "prv_recording",
            endpoint="http://recording.invalid",
            spool=False,
            properties=properties,
            before_send=before_send,
            on_error=on_error,
        )

    @property
    def events(self) -> list[Event]:
        """Every valid event tracked so far, as Pug would get it. Blocks while they are encoded."""
        settle([self._pipeline], self._timeout)
        return self._record.events()

    @property
    def identifies(self) -> list[Identify]:
        """Every valid identify so far. Blocks while they are encoded."""
        settle([self._pipeline], self._timeout)
        return self._record.identifies()

    def traits(self, external_id: str) -> dict[str, Any]:
        """Return what a person's ``identifies`` add up to. Empty if there were none."""
        settle([self._pipeline], self._timeout)
        return self._record.traits(external_id)

    def _sink_factory(self) -> Callable[[], Sink]:
        return partial(_RecordingSink, self._record)

    @cached_property
    def _reader(self) -> Reader:
        return Reader(_cannot_read, self._timeout, self._pipeline)


def _cannot_read() -> NoReturn:
    advice = "use a Client with a DevServer, as the pug_client fixture does"
    raise RpcError(Code.FAILED_PRECONDITION, f"a recording client cannot read or erase: {advice}")


class RecordingClient(Recording, Client):
    """A ``Client`` that needs no key, server or disk. Its reads raise ``RpcError``."""


class SyncRecordingClient(Recording, SyncClient):
    """A ``SyncClient`` that needs no key, server or disk. Its reads raise ``RpcError``."""
