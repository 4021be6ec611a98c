"""The type of people's ids, and the UUIDs of events and sessions."""

import os
import re
from collections.abc import Callable
from uuid import UUID

Id = str | int | UUID

_UUID = re.compile("-?".join(f"[0-9a-fA-F]{{{length}}}" for length in (8, 4, 4, 4, 12)))
_VARIANT = bytes.maketrans(bytes(range(256)), bytes(0x80 | byte & 0x3F for byte in range(256)))


def as_uuid(value: object) -> str | None:
    """Return a UUID in the server's spelling, or ``None`` if the value is no UUID."""
    if isinstance(value, str) and _UUID.fullmatch(value):
        return value.lower() if len(value) == 36 else str(UUID(value))
    return str(value) if isinstance(value, UUID) else None


def uuid7_source(block: int = 256) -> Callable[[int], str]:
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
            random = bytearray(os.urandom(8 * block))
            random[::8] = random[::8].translate(_VARIANT)
            tails.extend(random.hex(" ", 8).split())
        tail = tails.pop()
        return f"{head}-{0x7000 + fraction // 245:x}-{tail[:4]}-{tail[4:]}"

    return new


def uuid7(time_ns: int) -> str:
    """Return one UUIDv7 for a moment given in nanoseconds since 1970."""
    return uuid7_source(1)(time_ns)
