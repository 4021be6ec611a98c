"""What there is to filter on: GetFilterSchema and GetPropertyValues."""

from sqlite3 import Connection
from typing import Any

from pug_async.devserver._database import now
from pug_async.devserver._sql import Sql
from pug_async.devserver._store import DAY
from pug_async.devserver._values import stamp
from pug_proto import message_class
from pug_proto.common.v1 import filter_schema_pb2 as pb

_MAX_KINDS, _MAX_KEYS, _MAX_VALUES, _VALUE_DAYS = 1000, 500, 100, 30
_KINDS = f"""SELECT kind, sum(events), max(last_seen) FROM shapes WHERE events > 0
    GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_MAX_KINDS}"""
# Python's names for the types of properties, and SQLite's for those of traits.
_TYPES = {
    **dict.fromkeys(["str", "text"], pb.PROPERTY_VALUE_TYPE_STRING),
    **dict.fromkeys(["int", "integer"], pb.PROPERTY_VALUE_TYPE_INTEGER),
    **dict.fromkeys(["float", "real"], pb.PROPERTY_VALUE_TYPE_FLOAT),
    **dict.fromkeys(["bool", "true", "false"], pb.PROPERTY_VALUE_TYPE_BOOLEAN),
    "datetime": pb.PROPERTY_VALUE_TYPE_DATETIME,
}


def kinds(db: Connection) -> list[tuple[str, int]]:
    """Return the most frequent kinds, each with its number of events. Cheap enough to poll."""
    return [(kind, events) for kind, events, _ in db.execute(_KINDS)]


def filter_schema(sql: Sql, request: Any) -> Any:
    """Return the kinds and the keys, most frequent first. A key has its latest value's type."""

    def keys(source: str) -> list[Any]:
        found = (
            pb.PropertyKeyMeta(
                name=key,
                count=count,
                last_seen_at=stamp(seen),
                value_type=_TYPES.get(name, pb.PROPERTY_VALUE_TYPE_OTHER),
            )
            for key, count, seen, name in sql.rows(f"SELECT {source} GROUP BY 1 ORDER BY 2 DESC, 1")
        )
        allowed = request.allowed_types
        return [key for key in found if not allowed or key.value_type in allowed][:_MAX_KEYS]

    of_events = f"""key, sum(events), max(last_seen), value FROM shapes, json_each(types)
        WHERE events > 0 AND {_of_kind(sql, request)}"""
    return pb.GetFilterSchemaResponse(
        events=[
            pb.EventNameMeta(name=k, count=n, last_seen_at=stamp(at))
            for k, n, at in sql.rows(_KINDS)
        ],
        auto_property_keys=keys(f"{of_events} AND key GLOB '$*'"),
        custom_property_keys=keys(f"{of_events} AND key NOT GLOB '$*'"),
        profile_property_keys=keys(
            "key, count(*), max(updated), type FROM people, json_each(traits)"
        ),
    )


def property_values(sql: Sql, request: Any) -> Any:
    """Return some of the values that a trait has, or that a property has had lately."""
    if request.source == pb.PROPERTY_SOURCE_PROFILE:
        values = f"SELECT {sql.trait(request.property_key)} AS text FROM people"
    else:
        values = f"""SELECT {sql.property(request.property_key)} AS text FROM events
            WHERE time >= {now() - _VALUE_DAYS * DAY} AND {_of_kind(sql, request)}"""
    rows = sql.rows(f"SELECT DISTINCT text FROM ({values}) WHERE text != '' LIMIT {_MAX_VALUES}")
    reply = message_class(request.DESCRIPTOR.full_name.replace("Request", "Response"))
    return reply(values=sorted(text for (text,) in rows))


def _of_kind(sql: Sql, request: Any) -> str:
    return f"kind = {sql.bind(request.event_kind)}" if request.event_kind else "true"
