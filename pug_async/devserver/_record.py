"""What the server saw, kept in memory for tests to look at."""

import threading
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pug_async.devserver._store import event_key
from pug_async.encoding import Event, Identify
from pug_async.errors import Code
from pug_async.schema import rpcs


@dataclass(slots=True)
class ReceivedRequest:
    """One request, listed from the moment its body has arrived.

    Attributes:
        procedure: Its path, such as ``/sdk.events.v1.EventsService/BatchCreate``.
        headers: Its headers, in any case.
        body: Its message, decompressed.
        status: The reply's HTTP status. ``None`` until then, and if no reply was sent.
        code: The Connect error that it was answered with, if any.
    """

    procedure: str
    headers: Mapping[str, str] = field(repr=False)
    body: bytes = field(repr=False)
    status: int | None = None
    code: Code | None = None

    @property
    def method(self) -> str:
        """The procedure's last part, such as ``BatchCreate``."""
        return self.procedure.rpartition("/")[2]

    @property
    def message(self) -> Any:
        """A binary ``body``, parsed."""
        return rpcs()[self.procedure].request.FromString(self.body)


class Record:
    """Accepted items and all requests. Safe from any thread. When off, it keeps nothing."""

    def __init__(self, *, on: bool) -> None:
        self._on = on
        self._lock = threading.Lock()
        self._events: dict[object, Event] = {}
        self._identifies: list[Identify] = []
        self.requests: list[ReceivedRequest] = []

    def events(self) -> list[Event]:
        with self._lock:
            return list(self._events.values())

    def identifies(self) -> list[Identify]:
        with self._lock:
            return list(self._identifies)

    def traits(self, external_id: str) -> dict[str, Any]:
        theirs = (each.traits for each in self.identifies() if each.external_id == external_id)
        return {key: value for traits in theirs for key, value in traits.items() if key != "$ip"}

    def clear(self) -> None:
        with self._lock:
            self._events, self._identifies, self.requests = {}, [], []

    def add_request(self, request: ReceivedRequest) -> None:
        if self._on:
            self.requests.append(request)

    def add(self, events: Iterable[Event] = (), identifies: Iterable[Identify] = ()) -> None:
        if self._on:
            with self._lock:
                self._events.update((event_key(event), event) for event in events)
                self._identifies.extend(identifies)

    def forget(self, ids: Collection[str]) -> None:
        with self._lock:
            self._events = {k: e for k, e in self._events.items() if e.distinct_id not in ids}
            self._identifies = [each for each in self._identifies if each.external_id not in ids]
