"""Numbers as they are written, read only where no zero or digit is lost."""

import math
import re
import unicodedata
from contextlib import suppress
from decimal import Decimal

MARKS = ("point", "comma")
INT64 = range(-(2**63), 2**63)
EXACT = range(-(2**53), 2**53 + 1)
"""The whole numbers that a double holds."""

_SIGNS = {"point": (".", ","), "comma": (",", ".")}
_PATTERNS = {
    mark: re.compile(
        rf"-?(0|[1-9]\d*|[1-9]\d{{0,2}}([{group}']\d{{3}})+"
        rf"|[1-9]\d{{0,2}}( \d{{3}})+(?=[{sign}])|(?=[{sign}]\d))"
        rf"([{sign}]\d+)?([eE][-+]\d{{1,3}})?",
        re.ASCII,
    )
    for mark, (sign, group) in _SIGNS.items()
}
_TYPOGRAPHY = str.maketrans("\u2212\xa0\u202f\u2019", "-'''")
_WIDE = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFF0C, 0xFF1A)}
_ACCOUNTED = re.compile(r"\((\d+[.,][\d.,]+)\)|(\d+[.,][\d.,]+)-")
"""A negative amount in a ledger. Without a mark it could be an area code or an age group."""


def read_number(text: str, mark: str) -> int | float | None:
    """Return the number, or ``None`` if it is none, or if text alone keeps it whole."""
    if len(text) > 40:
        return None
    if not text.isascii():
        text = text.translate(_TYPOGRAPHY | _WIDE)
    if not (fits := _PATTERNS[mark].fullmatch)(text):
        owed = _ACCOUNTED.fullmatch(text)
        if not owed or not fits(text := f"-{owed[1] or owed[2]}"):
            return None
    sign, group = _SIGNS[mark]
    plain = text.replace(group, "").replace("'", "").replace(" ", "").replace(sign, ".")
    number = int(plain) if plain.lstrip("-").isdigit() else exact_float(plain)
    return None if isinstance(number, str) else number


def exact_float(text: str) -> float | str:
    """Return a number as a float, or as it is written if a float would lose digits."""
    number = float(text)
    if len(text) < 16 and 1e-300 < abs(number) < math.inf:
        return number
    with suppress(ArithmeticError):
        if Decimal(repr(number)) == Decimal(text):
            return number
    return text
