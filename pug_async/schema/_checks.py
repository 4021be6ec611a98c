"""Turning the ``buf.validate`` rules for one value into plain predicates."""

import math
import operator
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import re2

from pug_async.schema._cel import EXPRESSIONS

_Predicate = Callable[[Any], object]
_UUID = re.compile(r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}")
_NUMBERS = re.compile(r"double|float|duration|[su]?int\d+|s?fixed\d+")
_BOUNDS = {
    "gt": (operator.gt, "greater than"),
    "gte": (operator.ge, "at least"),
    "lt": (operator.lt, "less than"),
    "lte": (operator.le, "at most"),
}
# A rule's name: whether a value meets its operand, and what to say when it does not.
_SIMPLE: dict[str, tuple[Callable[[Any, Any], object], str]] = {
    "const": (operator.eq, "must equal {}"),
    "in": (lambda value, allowed: value in allowed, "must be one of {}"),
    "not_in": (lambda value, banned: value not in banned, "must not be one of {}"),
    "finite": (lambda value, on: not on or math.isfinite(value), "must be finite"),
    "len": (lambda text, n: len(text) == n, "must be {} characters"),
    "min_len": (lambda text, n: len(text) >= n, "must be at least {} characters"),
    "max_len": (lambda text, n: len(text) <= n, "must be at most {} characters"),
    "len_bytes": (lambda text, n: len(text.encode()) == n, "must be {} bytes"),
    "min_bytes": (lambda text, n: len(text.encode()) >= n, "must be at least {} bytes"),
    "max_bytes": (lambda text, n: len(text.encode()) <= n, "must be at most {} bytes"),
    "prefix": (str.startswith, "must begin with {!r}"),
    "suffix": (str.endswith, "must end with {!r}"),
    "contains": (operator.contains, "must contain {!r}"),
    "not_contains": (lambda text, part: part not in text, "must not contain {!r}"),
    "min_items": (lambda items, n: len(items) >= n, "must have at least {} items"),
    "max_items": (lambda items, n: len(items) <= n, "must have at most {} items"),
}


class Check(NamedTuple):
    """One rule, and the test that a value must pass."""

    rule_id: str
    message: str
    holds: _Predicate


def unchecked(_: object) -> bool:
    """Stands in for a rule that we cannot check, which is then left to the server."""
    return True


def cel_checks(rules: Any) -> Iterator[Check]:
    """Yield the custom rules of a field or a message."""
    for rule in rules.cel:
        yield Check(rule.id, rule.message, EXPRESSIONS.get(rule.expression, unchecked))
    for expression in rules.cel_expression:
        yield Check(expression, "must hold", EXPRESSIONS.get(expression, unchecked))


def value_checks(rules: Any, enum: Any) -> Iterator[Check]:
    """Yield the checks in a ``FieldRules``. ``enum`` describes the field's enum, if it has one."""
    yield from cel_checks(rules)
    family = rules.WhichOneof("type")
    if family is None:
        return
    given = {field.name: value for field, value in getattr(rules, family).ListFields()}
    given = {name: value for name, value in given.items() if name not in {"example", "items"}}
    if not _NUMBERS.fullmatch(family) and family not in {"string", "bool", "enum", "repeated"}:
        yield from (Check(f"{family}.{name}", "", unchecked) for name in given)
    elif family == "duration":
        for check in _standard(family, {k: _seconds(v) for k, v in given.items()}, enum):
            yield check._replace(holds=_on_seconds(check.holds))
    else:
        yield from _standard(family, given, enum)


def _seconds(duration: Any) -> Any:
    """Return exact seconds for a ``Duration``, or for each of a list of them."""
    if hasattr(duration, "nanos"):
        return duration.seconds + Decimal(duration.nanos) / 10**9
    return [_seconds(item) for item in duration]


def _on_seconds(holds: _Predicate) -> _Predicate:
    return holds if holds is unchecked else lambda duration: holds(_seconds(duration))


def _standard(family: str, given: dict[str, Any], enum: Any) -> Iterator[Check]:
    if bounds := {name: given.pop(name) for name in _BOUNDS if name in given}:
        yield _range(family, bounds)
    for name, operand in given.items():
        rule_id = f"{family}.{name}"
        if name in _SIMPLE:
            yield _simple(rule_id, *_SIMPLE[name], operand)
        elif name == "pattern":
            yield Check(rule_id, f"must match {operand}", _matcher(operand))
        elif name == "uuid" and operand:
            yield Check(f"{rule_id}_empty", "must be a UUID, not empty", bool)
            yield Check(rule_id, "must be a UUID", lambda text: not text or _UUID.fullmatch(text))
        elif name == "defined_only" and operand:
            yield Check(rule_id, "must be a defined value", set(enum.values_by_number).__contains__)
        elif name == "unique" and operand:
            yield Check(rule_id, "must not repeat", lambda items: len({*items}) == len(items))
        elif operand is not False:
            yield Check(rule_id, "", unchecked)


def _simple(rule_id: str, test: Callable[[Any, Any], object], message: str, operand: Any) -> Check:
    return Check(rule_id, message.format(operand), lambda value: test(value, operand))


def _range(family: str, bounds: dict[str, Any]) -> Check:
    """A lower bound above the upper one means "outside", as in protovalidate."""
    rule_id = f"{family}.{'_'.join(bounds)}"
    words = [f"{_BOUNDS[name][1]} {limit}" for name, limit in bounds.items()]
    (first, low), *rest = [(_BOUNDS[name][0], limit) for name, limit in bounds.items()]
    if not rest:
        return Check(rule_id, f"must be {words[0]}", lambda value: first(value, low))
    second, high = rest[0]
    if low > high:
        message = f"must be {' or '.join(words)}"
        return Check(f"{rule_id}_exclusive", message, lambda v: first(v, low) or second(v, high))
    message = f"must be {' and '.join(words)}"
    return Check(rule_id, message, lambda value: first(value, low) and second(value, high))


def _matcher(pattern: str) -> _Predicate:
    """One search costs as much as encoding an event, so verdicts on short texts are remembered."""
    search = re2.compile(pattern).search
    remembered = lru_cache(maxsize=4096)(lambda text: bool(search(text)))
    return lambda text: remembered(text) if len(text) <= 64 else search(text)
