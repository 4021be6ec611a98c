"""What counts as a person's id, and when two are the same."""

import numbers
from uuid import UUID

from pug_async.errors import InvalidItemError


def as_id(value: object, name: str) -> str:
    """Return an id as text, or raise ``InvalidItemError``. A repaired id is another person's."""
    try:
        if isinstance(value, str):
            if value.encode():
                return str.__str__(value)
        elif isinstance(value, UUID):
            return str(value)
        elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
            return str(int(value))
    except ValueError:
        raise InvalidItemError(f"{name}: cannot be written as UTF-8 text") from None
    got = "an empty str" if isinstance(value, str) else type(value).__name__
    raise InvalidItemError(f"{name}: must be a non-empty str, an int or a UUID, not {got}")


def same_id(one: object, other: object) -> bool:
    """Say whether two ids name one person, as ``7`` and ``"7"`` do. A bad id names nobody."""
    try:
        return as_id(one, "") == as_id(other, "")
    except InvalidItemError:
        return False
