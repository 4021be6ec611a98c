"""Pug's filters as SQL conditions. Everything that a caller wrote is bound, never spliced in."""

from collections.abc import Callable, Iterable
from sqlite3 import Connection
from typing import Any

from pug_async.devserver._values import millis_of, to_json
from pug_async.errors import Code, RpcError
from pug_proto.common.v1 import filters_pb2 as op
from pug_proto.common.v1.filter_schema_pb2 import PROPERTY_SOURCE_PROFILE

_MAX_CONDITIONS = 500
_ON_TEXT: dict[int, str] = {
    op.FILTER_OPERATOR_EQUALS: "{text} = {value}",
    op.FILTER_OPERATOR_NOT_EQUALS: "{text} != {value}",
    op.FILTER_OPERATOR_CONTAINS: "instr({text}, {value}) > 0",
    op.FILTER_OPERATOR_NOT_CONTAINS: "instr({text}, {value}) = 0",
    op.FILTER_OPERATOR_IS_SET: "{text} != ''",
    op.FILTER_OPERATOR_IS_NOT_SET: "{text} = ''",
    op.FILTER_OPERATOR_IN: "{text} IN (SELECT value FROM json_each({value}))",
    op.FILTER_OPERATOR_NOT_IN: "{text} NOT IN (SELECT value FROM json_each({value}))",
}
_ON_NUMBERS: dict[int, str] = {
    op.FILTER_OPERATOR_LT: "{} < {}",
    op.FILTER_OPERATOR_LTE: "{} <= {}",
    op.FILTER_OPERATOR_GT: "{} > {}",
    op.FILTER_OPERATOR_GTE: "{} >= {}",
    op.FILTER_OPERATOR_BETWEEN: "{} BETWEEN {} AND {}",
    op.FILTER_OPERATOR_NOT_BETWEEN: "{} NOT BETWEEN {} AND {}",
}


def bad_filter(why: str) -> RpcError:
    """Return the error for a filter that the schema allows and the server does not."""
    return RpcError(Code.INVALID_ARGUMENT, f"invalid filter: {why}")


def compares_text(property_filter: Any) -> bool:
    """Say whether a filter's operator is one of those for text."""
    return property_filter.operator in _ON_TEXT


def number(text: str) -> str:
    """Return SQL for text as a double, or for NULL if it is not a number."""
    # The comparison converts its right side only if all of that is a well-formed number.
    return f"(CASE WHEN CAST({text} AS NUMERIC) = {text} THEN CAST({text} AS REAL) END)"


def every(conditions: Iterable[str]) -> str:
    """Return SQL for all of some conditions."""
    return _join(" AND ", conditions)


def either(conditions: Iterable[str]) -> str:
    """Return SQL for any of some conditions. With none to choose from, everything matches."""
    return _join(" OR ", conditions)


def _join(word: str, conditions: Iterable[str]) -> str:
    listed = list(conditions)
    if len(listed) > _MAX_CONDITIONS:
        raise bad_filter(f"a list has more than {_MAX_CONDITIONS} entries")
    return f"({word.join(listed) or 'true'})"


class Sql:
    """Builds pieces of SQL, keeps the values that they bind, and runs statements made of them."""

    def __init__(self, db: Connection, *, old: bool = False) -> None:
        self._db, self.old = db, old
        self._values: dict[str, object] = {}

    def bind(self, value: object) -> str:
        name = f"v{len(self._values)}"
        self._values[name] = value
        return f":{name}"

    def rows(self, statement: str) -> list[Any]:
        return self._db.execute(statement, self._values).fetchall()

    def value(self, statement: str) -> Any:
        """Return the first cell of the first row, or ``None``."""
        return next((row[0] for row in self.rows(statement)), None)

    def property(self, key: str, source: str = "properties") -> str:
        """Return SQL for an event's property as text, which is empty if it is missing."""
        path = self.bind(f'$."{key}"')
        return f"coalesce(json_extract({source}, {path}), '')"

    def trait(self, key: str) -> str:
        """Return SQL for a person's trait as text. Dots descend into objects."""
        path = self.bind("$" + "".join(f'."{part}"' for part in key.split(".")))
        value = f"json_extract(traits, {path})"
        whole = f"CAST({value} AS INTEGER)"
        return f"""(CASE json_type(traits, {path}) WHEN 'true' THEN 'true' WHEN 'false' THEN 'false'
            WHEN 'real' THEN '' || CASE WHEN {value} = {whole} THEN {whole} ELSE {value} END
            ELSE '' || coalesce({value}, '') END)"""

    def holds(self, property_filter: Any, text: str) -> str:
        """Return SQL for a filter's test of some text."""
        operator, values = property_filter.operator, list(property_filter.values)
        if operator in _ON_TEXT:
            value = self.bind(to_json(values) if values else property_filter.value)
            return _ON_TEXT[operator].format(text=text, value=value)
        bounds = (self.bind(float(each)) for each in values or [property_filter.value])
        return _ON_NUMBERS[operator].format(number(text), *bounds)

    def property_filter(self, each: Any) -> str:
        """Return SQL for the events that a ``PropertyFilter`` selects."""
        if each.source != PROPERTY_SOURCE_PROFILE:
            return self.holds(each, self.property(each.property))
        known = "ids.id != external_id" if self.old else "external_id NOT NULL"
        return f"""distinct_id IN (SELECT ids.id FROM people JOIN ids ON person = people.id
            WHERE {known} AND {self.holds(each, self.trait(each.property))})"""

    def event_filter(self, each: Any) -> str:
        """Return SQL for the events that an ``EventFilter`` selects."""
        kind = [f"kind = {self.bind(each.kind)}"] if each.kind else []
        return every([*kind, *map(self.property_filter, each.filters)])

    def groups(self, request: Any, condition: Callable[[Any], str] | None = None) -> str:
        """Return SQL for a request's ``filter_groups``, which by default select events."""

        def combine(operator: int, conditions: Iterable[str]) -> str:
            return (either if operator == op.LOGICAL_OPERATOR_OR else every)(conditions)

        return combine(
            request.filter_groups_operator,
            (
                combine(group.operator, map(condition or self.property_filter, group.filters))
                for group in request.filter_groups
            ),
        )

    def during(self, request: Any, column: str = "time") -> str:
        """Return SQL for a request's ``time_range``, if it has one."""
        if not request.HasField("time_range"):
            return "true"
        start, end = map(self.bind, bounds_of(request))
        return f"({column} >= {start} AND {column} < {end})"

    def of_person(self, any_id: str) -> str:
        """Return SQL for rows under any id of the person whom one id stands for."""
        given = self.bind(any_id)
        return f"""distinct_id IN (SELECT {given} UNION
            SELECT id FROM ids WHERE person = (SELECT person FROM ids WHERE id = {given}))"""


def bounds_of(request: Any) -> tuple[int, int]:
    """Return the start and the end of a request's ``time_range``."""
    return millis_of(getattr(request.time_range, "from")), millis_of(request.time_range.to)
