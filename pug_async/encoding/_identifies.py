"""A captured ``identify`` call to the bytes of a ``BatchIdentifyRequest`` with that one item."""

from collections.abc import Iterable
from typing import Any

from pug_async._support.ids import as_id
from pug_async._support.log import Warnings
from pug_async._support.snapshot import Unsendable
from pug_async.encoding._calls import IdentifyCall
from pug_async.encoding._ids import RESERVED_PREFIXES
from pug_async.encoding._records import Identify
from pug_async.encoding._values import as_trait, convert_all
from pug_async.errors import InvalidItemError
from pug_async.schema import validate
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyRequest, IdentifyRequest

MAX_IDENTIFY_BYTES = 900 * 1024

_Template = tuple[BatchIdentifyRequest, IdentifyRequest, list[tuple[str, Any]]]
"""A request, its one identify and each trait's value, overwritten for each call of one shape."""


class IdentifyEncoder:
    """Encodes identifies for one client, in one thread at a time."""

    def __init__(self) -> None:
        self._warn = Warnings()
        self._templates: dict[tuple[Any, ...], _Template] = {}

    def encode(self, call: IdentifyCall) -> bytes:
        """Return the identify's bytes. Raises ``InvalidItemError`` if Pug would refuse it."""
        _, scope, who, traits, anonymous_id, device_id = call
        if isinstance(traits, Unsendable):
            raise InvalidItemError(f"traits: {traits}")
        who = as_id(scope.distinct_id if who is None and scope else who, "external_id")
        links: dict[str, Any] = {}
        if not _is_absent(anonymous_id):
            links["anonymous_id"] = as_id(anonymous_id, "anonymous_id")
        if not _is_absent(device_id):
            links["device_id"] = as_id(device_id, "device_id")
        # Nothing else can break a rule: a non-empty id and plain traits are true by construction.
        doubtful = links or "\0" in who or who.startswith(RESERVED_PREFIXES)
        if doubtful and (broken := validate(IdentifyRequest(external_id=who, **links))):
            raise InvalidItemError("; ".join(map(str, broken)))
        traits = convert_all(traits, as_trait, "trait", self._warn)
        shape = (len(links), *links, *traits)
        if (template := self._templates.get(shape)) is None:
            template = self._templates[shape] = self._template(traits)
        request, message, slots = template
        message.external_id = who
        for name, link in links.items():
            setattr(message, name, link)
        for key, slot in slots:
            _set(slot, traits[key])
        data = request.SerializeToString()
        if len(data) > MAX_IDENTIFY_BYTES:
            raise InvalidItemError(f"the identify is over {MAX_IDENTIFY_BYTES // 1024} KiB")
        return data

    def release(self) -> None:
        """Free the templates. Each holds on to every value that was ever set in it."""
        self._templates.clear()

    @staticmethod
    def describe(call: IdentifyCall) -> Identify:
        """Return a call that could not be encoded, with its fields as they were given."""
        _, _, who, traits, anonymous_id, device_id = call
        return Identify(who, traits if type(traits) is dict else {}, anonymous_id, device_id)

    def _template(self, keys: Iterable[str]) -> _Template:
        request = BatchIdentifyRequest()
        message, slots = request.identifies.add(), []
        for key in keys:
            if "\0" in key:
                self._warn("The trait %r was left out: its key holds a NUL character.", key[:100])
            else:
                slots.append((key, message.traits.fields[key]))
        return request, message, slots


def _is_absent(link: object) -> bool:
    return link is None or (isinstance(link, str) and not link)


def _set(slot: Any, value: Any) -> None:
    """Fill a ``google.protobuf.Value``, in a third of the time that ``Struct.update`` takes."""
    kind = type(value)
    if kind is str:
        slot.string_value = value
    elif kind is bool:
        slot.bool_value = value
    elif value is None:
        slot.null_value = 0
    elif kind is dict:
        slot.struct_value.Clear()
        fields = slot.struct_value.fields
        for key, item in value.items():
            _set(fields[key], item)
    elif kind is list:
        slot.list_value.Clear()
        add = slot.list_value.values.add
        for item in value:
            _set(add(), item)
    else:
        slot.number_value = value
