"""``pug-async track``: send one event. Also what it shares with ``identify``."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from datetime import datetime
from typing import Any
from uuid import UUID

from pug_async.cli._common import add_connection_options
from pug_async.client import SyncClient
from pug_async.encoding import Event, Identify, uuid7
from pug_async.pipeline import Undelivered

STILL_QUEUED = 75
"""The exit status for a call that is safe in the spool, but has not reached Pug: EX_TEMPFAIL."""


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument("distinct_id", metavar="ID", help="whose event it is")
    parser.add_argument("kind", metavar="KIND", help="such as report.exported")
    add_sending_options(parser, "properties")
    parser.add_argument(
        "--timestamp", type=datetime.fromisoformat, metavar="TIME", help="ISO 8601 (default: now)"
    )
    parser.add_argument("--session-id", type=UUID, metavar="UUID")
    parser.add_argument("--event-id", type=UUID, metavar="UUID")


def run(args: argparse.Namespace) -> int:
    """Send the event."""
    event_id = str(args.event_id or uuid7(time.time_ns()))
    options = {"timestamp": args.timestamp, "session_id": args.session_id, "event_id": event_id}
    return send(
        args,
        lambda pug, values: pug.track(args.distinct_id, args.kind, values, **options),
        lambda item: isinstance(item, Event) and item.event_id == event_id,
    )


def add_sending_options(parser: argparse.ArgumentParser, values: str) -> None:
    """Add the properties or traits, and where and how long to send."""
    # With nargs="*", argparse before Python 3.12 refuses values that come after an option.
    parser.add_argument(
        "values",
        nargs="+",
        default=[],
        metavar="KEY=VALUE",
        help=f"optional {values}: KEY=TEXT, KEY:=JSON for any other type, or one JSON object",
    ).required = False
    add_connection_options(parser)
    parser.add_argument(
        "--timeout", type=float, default=10.0, metavar="SECONDS", help="how long to keep trying"
    )
    parser.epilog = f"Exits with {STILL_QUEUED} if Pug was not reached and it waits in the spool."


def send(
    args: argparse.Namespace,
    queue: Callable[[SyncClient, dict[str, Any]], None],
    is_ours: Callable[[Event | Identify], bool],
) -> int:
    """Queue one call, wait for it, and say what became of it unless it arrived.

    What earlier commands left in the spool goes too, and its failure is not this command's.
    """
    values = _parse_values(args.values)
    reports: list[Undelivered] = []
    options = {"endpoint": args.endpoint, "timeout": args.timeout, "close_timeout": 0}
    with SyncClient(args.api_key, on_error=reports.append, **options) as pug:
        queue(pug, values)
        result = pug.flush(args.timeout)
        kept = result.pending and pug.persist()
    lost = result.failed + result.overflowed
    for report in reports:
        items: list[Event | Identify] = [*report.events, *report.identifies]
        # An invalid call never reaches the spool, so it can only be this one.
        others = 0 if report.reason == "invalid" else sum(not is_ours(item) for item in items)
        lost -= others
        whose = f" ({others} from an earlier command)" if others else ""
        print(f"pug-async: {report.reason}{whose}: {report.error}", file=sys.stderr)
    if lost > 0 or not kept:
        return int(lost > 0 or result.pending > 0)
    if any(report.reason == "paused" for report in reports):
        print("pug-async: it is kept: repeat it only with another key or endpoint", file=sys.stderr)
        return 1
    print("pug-async: do not repeat it: run `pug-async spool send` later", file=sys.stderr)
    return STILL_QUEUED


def _parse_values(arguments: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for place, argument in enumerate(arguments, 1):
        key, equals, text = argument.partition("=")
        try:
            if argument.lstrip().startswith("{"):
                values |= json.loads(argument)
            elif not equals or not key.removesuffix(":"):
                raise ValueError
            else:
                values[key.removesuffix(":")] = json.loads(text) if key.endswith(":") else text
        except (ValueError, RecursionError):
            raise ValueError(
                f"value {place} must be KEY=TEXT, KEY:=JSON or a JSON object,"
                " such as plan=pro or seats:=3"
            ) from None
    return values
