"""``pug-async track``: send one event. Also what it shares with ``identify``."""

import argparse
import json
import sys
from collections.abc import Callable
from datetime import datetime
from typing import Any

from pug_async.cli._common import add_connection_options
from pug_async.client import SyncClient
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
    parser.add_argument("--session-id", metavar="UUID")
    parser.add_argument("--event-id", metavar="UUID")


def run(args: argparse.Namespace) -> int:
    """Send the event."""
    options = {name: getattr(args, name) for name in ("timestamp", "session_id", "event_id")}
    return send(args, lambda pug, values: pug.track(args.distinct_id, args.kind, values, **options))


def add_sending_options(parser: argparse.ArgumentParser, values: str) -> None:
    """Add the properties or traits, and where and how long to send."""
    parser.add_argument(
        "values",
        nargs="*",
        metavar="KEY=VALUE",
        help=f"{values}: KEY=TEXT, KEY:=JSON for any other type, or one JSON object",
    )
    add_connection_options(parser)
    parser.add_argument(
        "--timeout", type=float, default=10.0, metavar="SECONDS", help="how long to keep trying"
    )
    parser.epilog = f"Exits with {STILL_QUEUED} if Pug was not reached and it waits in the spool."


def send(args: argparse.Namespace, queue: Callable[[SyncClient, dict[str, Any]], None]) -> int:
    """Queue one call, wait for it, and say what became of it unless it arrived."""
    values = _parse_values(args.values)
    reports: list[Undelivered] = []
    options = {"endpoint": args.endpoint, "timeout": args.timeout, "close_timeout": 0}
    with SyncClient(args.api_key, on_error=reports.append, **options) as pug:
        queue(pug, values)
        result = pug.flush(args.timeout)
        if result.pending and not reports and pug.persist():
            print("pug-async: do not repeat it: run `pug-async spool send` later", file=sys.stderr)
            return STILL_QUEUED
    for report in reports:
        print(f"pug-async: {report.reason}: {report.error}", file=sys.stderr)
    return int(not result)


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
