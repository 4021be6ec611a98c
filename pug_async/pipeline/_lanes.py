"""The two queues, and how to look inside a batch of each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pug_async.encoding import decode_event, decode_identify
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateRequest
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyRequest


@dataclass(frozen=True, slots=True, eq=False)
class Lane:
    """One queue. A batch's body is a serialised request, and so is any run of its items."""

    name: str
    """Also the name of the request's list of items."""
    request: Any
    decode: Callable[[Any], Any]
    people: Callable[[Any], tuple[str, ...]]
    """The ids that an item is about, its owner's first."""
    merges: bool
    """True for identifies: one person's are merged, and must be sent in order."""

    def items(self, body: bytes) -> list[Any]:
        """Return the messages in a body."""
        return list(getattr(self.request.FromString(body), self.name))

    def body(self, items: Sequence[Any]) -> bytes:
        """Return the body that holds these messages."""
        data: bytes = self.request(**{self.name: items}).SerializeToString()
        return data

    def groups(self, items: Sequence[Any]) -> list[list[int]]:
        """Return the items' indexes, in the smallest groups that may travel apart."""
        groups: dict[object, list[int]] = {}
        for index, item in enumerate(items):
            groups.setdefault(self.people(item)[0] if self.merges else index, []).append(index)
        return list(groups.values())


EVENTS = Lane("events", BatchCreateRequest, decode_event, lambda e: (e.distinct_id,), merges=False)
IDENTIFIES = Lane(
    "identifies",
    BatchIdentifyRequest,
    decode_identify,
    lambda identify: (identify.external_id, identify.anonymous_id),
    merges=True,
)
LANES = {lane.name: lane for lane in (EVENTS, IDENTIFIES)}
