"""Checking a message against the ``buf.validate`` rules in its descriptor."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, Literal, NamedTuple

from google.protobuf.message import Message

from pug_async.schema._checks import Check, cel_checks, unchecked, value_checks
from pug_async.schema._options import option, source

_IGNORE_ALWAYS = 3


class Violation(NamedTuple):
    """A broken rule. It reads ``path: message [rule_id]``, and never holds the value."""

    path: str
    message: str
    rule_id: str

    def __str__(self) -> str:
        return f"{self.path}: {self.message} [{self.rule_id}]"


@dataclass(frozen=True, slots=True)
class _FieldRules:
    name: str
    shape: Literal["optional", "plain", "list", "map"]
    required: bool
    checks: tuple[Check, ...]
    item_checks: tuple[Check, ...]
    child: Any
    """The descriptor of the messages inside, if they have rules to check."""


@dataclass(slots=True)
class _MessageRules:
    checks: list[Check]
    required_oneofs: list[str]
    fields: list[_FieldRules] = field(default_factory=list)


def validate(message: Message) -> list[Violation]:
    """Return every rule that a message, or one inside it, breaks."""
    found: list[Violation] = []
    _check_message(message, message.DESCRIPTOR, "", found)
    return found


def unsupported_rules(message_type: type[Message]) -> list[str]:
    """Name the rules of a message type, and of those inside it, that ``validate`` passes over."""
    return sorted(set(_unsupported(message_type.DESCRIPTOR, set())))


def _unsupported(descriptor: Any, seen: set[Any]) -> Iterator[str]:
    seen.add(descriptor)
    rules = rules_of(descriptor)
    places = [(descriptor.full_name, tuple(rules.checks))]
    for each in rules.fields:
        places.append((f"{descriptor.full_name}.{each.name}", each.checks + each.item_checks))
        if each.child and each.child not in seen:
            yield from _unsupported(each.child, seen)
    for place, checks in places:
        yield from (f"{place} [{check.rule_id}]" for check in checks if check.holds is unchecked)


@cache
def rules_of(descriptor: Any) -> _MessageRules:
    """Compile a message type's rules, once."""
    declared = source(descriptor)
    own = option(declared, "buf.validate.message")
    rules = _MessageRules(
        checks=[*cel_checks(own), *(Check("message.oneof", "", unchecked) for _ in own.oneof)],
        required_oneofs=[
            oneof.name
            for oneof in declared.oneof_decl
            if option(oneof, "buf.validate.oneof").required
        ],
    )
    for each in declared.field:
        given = option(each, "buf.validate.field")
        if given.ignore != _IGNORE_ALWAYS:
            compiled = _compile_field(descriptor.fields_by_name[each.name], each, given)
            if compiled.required or compiled.checks or compiled.item_checks or compiled.child:
                rules.fields.append(compiled)
    return rules


def _compile_field(descriptor: Any, declared: Any, given: Any) -> _FieldRules:
    shape: Literal["optional", "plain", "list", "map"]
    child, items = descriptor.message_type, given.repeated.items
    if declared.label != declared.LABEL_REPEATED:
        shape = "optional" if descriptor.has_presence else "plain"
    elif child and source(child).options.map_entry:
        shape, child = "map", child.fields_by_name["value"].message_type
    else:
        shape = "list"
    checks = tuple(value_checks(given, descriptor.enum_type))
    item_checks = tuple(value_checks(items, descriptor.enum_type))
    if items.ignore == _IGNORE_ALWAYS:
        child, item_checks = None, ()
    elif given.ignore or items.ignore:
        checks, item_checks = (Check("ignore", "", unchecked),), ()
    if child and child.file.package == "google.protobuf":
        child = None
    return _FieldRules(descriptor.name, shape, given.required, checks, item_checks, child)


def _check_message(message: Any, descriptor: Any, path: str, found: list[Violation]) -> None:
    rules = rules_of(descriptor)
    prefix = f"{path}." if path else ""
    for check in rules.checks:
        if not check.holds(message):
            found.append(Violation(path or descriptor.name, check.message, check.rule_id))
    for name in rules.required_oneofs:
        if message.WhichOneof(name) is None:
            found.append(Violation(prefix + name, "exactly one field is required", "required"))
    for each in rules.fields:
        optional = each.shape == "optional"
        present = message.HasField(each.name) if optional else getattr(message, each.name)
        if not present and each.required:
            found.append(Violation(prefix + each.name, "value is required", "required"))
        elif present or not optional:
            _check_field(getattr(message, each.name), each, prefix + each.name, found)


def _check_field(value: Any, rules: _FieldRules, path: str, found: list[Violation]) -> None:
    if rules.shape in {"optional", "plain"}:
        _check_value(value, rules.checks, rules.child, path, found)
        return
    _check_value(value, rules.checks, None, path, found)
    if rules.child or rules.item_checks:
        for key, item in value.items() if rules.shape == "map" else enumerate(value):
            _check_value(item, rules.item_checks, rules.child, f"{path}[{key!r}]", found)


def _check_value(
    value: Any, checks: tuple[Check, ...], child: Any, path: str, found: list[Violation]
) -> None:
    for rule_id, message, holds in checks:
        if not holds(value):
            found.append(Violation(path, message, rule_id))
    if child:
        _check_message(value, child, path, found)
