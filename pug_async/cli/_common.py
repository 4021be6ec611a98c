"""Options and output that several subcommands share."""

import argparse
from collections.abc import Iterable, Sequence


def add_connection_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--api-key`` and ``--endpoint``, which default to the environment."""
    parser.add_argument("--api-key", metavar="KEY", help="private key (default: $PUG_API_KEY)")
    parser.add_argument(
        "--endpoint", metavar="URL", help="server (default: $PUG_ENDPOINT, else hosted Pug)"
    )


def printable(value: object) -> str:
    """Return text that cannot move a terminal's cursor or break a line."""
    text = "" if value is None else str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print rows in aligned columns."""
    lines = [list(header), *([printable(cell) for cell in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
