"""Judging messages with the real ``protovalidate``, as a current or an older Pug would."""

from collections.abc import Iterator, Sequence
from typing import Any

from pug_async._support.extras import needs_extra
from pug_async.errors import Code, FieldViolation, RpcError
from pug_async.schema import Violation

_LATER_RULES = ("crawler", "no_nul")


class Rules:
    """The schema's rules. Raises ``MissingExtraError`` without the ``dev-server`` extra."""

    def __init__(self, *, old: bool) -> None:
        with needs_extra("dev-server"):
            from protovalidate import collect_violations
        self._collect = collect_violations
        self._old = old

    def broken_by(self, message: Any) -> list[Violation]:
        """Return the rules that a message breaks. An older server knows fewer."""
        found = [
            Violation(".".join(_path(each.proto.field)), each.proto.message, each.proto.rule_id)
            for each in self._collect(message)
        ]
        if self._old:
            return [each for each in found if not any(n in each.rule_id for n in _LATER_RULES)]
        return found

    def check(self, request: Any) -> None:
        """Raise ``invalid_argument`` if a request breaks a rule."""
        if violations := self.broken_by(request):
            raise invalid(violations)


def _path(field: Any) -> Iterator[str]:
    for element in field.elements if field else ():
        key = element.subscript
        yield element.field_name + (f"[{key.value!r}]" if key else "")


def invalid(violations: Sequence[Violation], *, reason: str | None = None) -> RpcError:
    """Return the error with which Pug refuses a whole request."""
    text = "; ".join(str(each).removeprefix(": ") for each in violations[:10])
    return RpcError(
        Code.INVALID_ARGUMENT,
        f"validation error: {text}",
        reason=reason,
        violations=[FieldViolation(each.path, each.message) for each in violations[:100]],
    )
