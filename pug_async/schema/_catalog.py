"""The well-known events that a server can send, from the ``kind`` and ``platforms`` options."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from pug_async.schema._checks import Check
from pug_async.schema._options import option, source
from pug_async.schema._validator import rules_of
from pug_proto import FILES, POOL


@dataclass(frozen=True, slots=True)
class CatalogField:
    """One property of a well-known event."""

    name: str
    json_name: str
    type: str
    """``string``, ``int32``, ``int64``, ``double``, ``bool`` or ``duration``."""
    required: bool
    pii: bool
    checks: tuple[Check, ...]


@dataclass(frozen=True)
class CatalogEvent:
    """A well-known kind of event."""

    kind: str
    descriptor: Any

    @property
    def class_name(self) -> str:
        """The name of its class in ``pug_async.events``."""
        return str(self.descriptor.name).removesuffix("Properties")

    @cached_property
    def fields(self) -> tuple[CatalogField, ...]:
        """Its properties, in the schema's order."""
        rules = {field.name: field for field in rules_of(self.descriptor).fields}
        return tuple(
            CatalogField(
                name=field.name,
                json_name=field.json_name,
                type=_type_name(field),
                required=field.name in rules and rules[field.name].required,
                pii=option(field, "common.events.v1.pii"),
                checks=rules[field.name].checks if field.name in rules else (),
            )
            for field in source(self.descriptor).field
        )

    @cached_property
    def by_spelling(self) -> Mapping[str, CatalogField]:
        """Its properties under both names: ``order_id`` and ``orderId``."""
        return {key: field for field in self.fields for key in (field.name, field.json_name)}


def _type_name(field: Any) -> str:
    enum = field.DESCRIPTOR.enum_types_by_name["Type"]
    name: str = field.type_name or enum.values_by_number[field.type].name
    return name.removeprefix("TYPE_").removeprefix(".google.protobuf.").lower()


@cache
def catalog() -> Mapping[str, CatalogEvent]:
    """Return the well-known events by kind."""
    server = POOL.FindEnumTypeByName("common.events.v1.Platform").values_by_name["PLATFORM_SERVER"]
    events = {}
    for name in FILES:
        if name.startswith("common/events/"):
            for descriptor in POOL.FindFileByName(name).message_types_by_name.values():
                kind = option(source(descriptor), "common.events.v1.kind")
                platforms = option(source(descriptor), "common.events.v1.platforms")
                if kind and (not platforms or server.number in platforms):
                    events[kind] = CatalogEvent(kind, descriptor)
    return dict(sorted(events.items()))
