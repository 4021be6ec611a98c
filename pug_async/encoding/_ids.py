"""The type of people's ids, and the UUIDs of events and sessions."""

import os
import re
from collections.abc import Callable
from uuid import UUID

Id = str | int | UUID
RESERVED_PREFIXES = ("cookieless-", "crawler-")

_UUID = re.compile("-?".join(f"[0-9a-fA-F]{{{length}}}" for length in (8, 4, 4, 4, 12)))
_VARIANT = bytes.maketrans(bytes(range(256)), bytes(0x80 | byte & 0x3F for byte in range(256)))


def as_uuid(value: object) -> str | None:
    """Return a UUID in the server's spelling, or ``None`` if the value is no UUID."""
    if isinstance(value, str) and _UUID.fullmatch(value):
        return value.lower() if len(value) == 36 else str(UUID(value))
    return str(value) if isinstance(value, UUID) else None


def uuid7_source(block: int = 1000) -> Callable[[int], str]:
    """Return a function from nanoseconds since 1970 to a UUIDv7, for one thread of one process.

    The twelve bits after the millisecond hold its fraction (RFC 9562, method 3), so ids sort in
    the order of the calls, and Pug shows one millisecond's events in that order.
    """
    tails: list[str] = []
    last, head = -1, ""

    def new(time_ns: int) -> str:
        nonlocal last, head
        milliseconds, fraction = divmod(time_ns, 1_000_000)
        if milliseconds != last:
            last, head = milliseconds, milliseconds.to_bytes(6).hex("-", -4)
        if not tails:
            tails.extend(_random_tails(block))
        return f"{head}-{hex(0x7000 + fraction // 245)[2:]}-{tails.pop()}"

    return new


def _random_tails(count: int) -> list[str]:
    """Return the last two groups of this many UUIDs."""
    fourth = bytearray(os.urandom(2 * count))
    fourth[::2] = fourth[::2].translate(_VARIANT)
    fifth = os.urandom(6 * count).hex(" ", 6).split()
    return list(map("-".join, zip(fourth.hex(" ", 2).split(), fifth, strict=True)))


def uuid7(time_ns: int) -> str:
    """Return one UUIDv7 for a moment given in nanoseconds since 1970."""
    return uuid7_source(1)(time_ns)
