"""``pug-async spool``: what waits on this machine's disk."""

import argparse
import dataclasses
import json
import sys
from datetime import datetime
from pathlib import Path

from pug_async._support import settings
from pug_async.cli._common import add_connection_options, print_table
from pug_async.client import SyncClient
from pug_async.errors import SpoolError
from pug_async.pipeline.spool import SpoolFile, project_folder


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the actions."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    parsers = {}
    for name, action in {"list": _list, "show": _show, "send": _send, "purge": _purge}.items():
        parsers[name] = each = actions.add_parser(
            name, help=action.__doc__, description=action.__doc__
        )
        each.set_defaults(action=action)
        each.add_argument("ids", nargs="*", metavar="ID", help="a spool's id, or the start of it")
        each.add_argument("--dir", type=Path, help="state folder (default: as for a client)")
    for name in ("show", "purge"):
        parsers[name].add_argument("--dead", action="store_true", help="dead letters only")
    parsers["purge"].add_argument("--all", action="store_true", help="every project's spools")
    add_connection_options(parsers["send"])
    parsers["send"].add_argument(
        "--timeout", type=float, metavar="SECONDS", help="give up after this long"
    )


def run(args: argparse.Namespace) -> int:
    """Run the chosen action on the chosen spools."""
    args.dir = (args.dir or settings.state_folder()).absolute()
    spools = SpoolFile.find_all(args.dir)
    return int(args.action([_named(each, spools) for each in args.ids] or spools, args))


def _named(prefix: str, spools: list[SpoolFile]) -> SpoolFile:
    found = [spool for spool in spools if spool.id.startswith(prefix)]
    if len(found) != 1:
        raise SpoolError(f"{len(found)} spools have an id like {prefix!r}: see `spool list`")
    return found[0]


def _list(spools: list[SpoolFile], args: argparse.Namespace) -> int:
    """List the spools, and what waits in each."""
    rows = []
    for spool in spools:
        try:
            summary = spool.summary()
        except SpoolError as error:
            print(error, file=sys.stderr)
            continue
        since = summary.oldest and f"{datetime.fromtimestamp(summary.oldest / 1e9):%Y-%m-%d %H:%M}"
        counts = summary.pending["events"], summary.pending["identifies"], summary.dead
        state = "in use" if spool.is_in_use() else "unclaimed"
        rows.append([spool.id, state, *counts, since, summary.destination])
    damaged = [] if args.ids else SpoolFile.find_damaged(args.dir)
    for path in damaged:
        print(f"Set aside, until `spool purge --all` or 30 days: {path}", file=sys.stderr)
    if rows:
        print_table(["ID", "STATE", "EVENTS", "IDENTIFIES", "DEAD", "OLDEST", "FOR"], rows)
    elif not spools and not damaged:
        print(f"Nothing waits in {args.dir}.")
    return len(rows) < len(spools)


def _show(spools: list[SpoolFile], args: argparse.Namespace) -> int:
    """Print the waiting items and dead letters as JSON Lines."""
    for spool in spools:
        for item, error in spool.items(only_dead=args.dead):
            line = {"spool": spool.id, "type": type(item).__name__.lower(), "error": error}
            print(json.dumps(line | dataclasses.asdict(item), default=datetime.isoformat))
    return 0


def _send(spools: list[SpoolFile], args: argparse.Namespace) -> int:
    """Send this key's spools, dead letters included. Name spools to send another key's."""
    settings.check_seconds("--timeout", args.timeout or 0)
    key, endpoint = settings.resolve_api_key(args.api_key), args.endpoint
    if args.ids and endpoint is None:
        # Only --endpoint moves events to another server, never the environment or the default.
        destinations = {spool.summary().destination for spool in spools}
        if len(destinations) > 1 or not (endpoint := destinations.pop()).startswith("http"):
            raise SpoolError("these spools were not all for one Pug server: give --endpoint")
    endpoint = settings.resolve_endpoint(endpoint)
    folder = project_folder(args.dir, endpoint, key)
    chosen = [spool for spool in spools if args.ids or spool.path.parent == folder]
    if spools and not chosen:
        raise SpoolError("no spool is for this key and endpoint: name one from `spool list`")
    for spool in chosen:
        if spool.is_in_use():
            print(f"{spool.id} is in use, so only its dead letters are sent.", file=sys.stderr)
        spool.hand_over(folder, endpoint)
    client = SyncClient(key, endpoint=endpoint, spool=args.dir, close_timeout=0)
    with client:
        client.persist()  # It returns once the spools have been taken over.
        result = client.flush(args.timeout)
    print(f"{result.delivered} delivered, {result.failed} refused, {result.pending} still waiting.")
    return not result


def _purge(spools: list[SpoolFile], args: argparse.Namespace) -> int:
    """Erase spools for good, or only their dead letters."""
    if not args.ids and not args.all:
        raise SpoolError("name the spools to purge, or give --all")
    for path in SpoolFile.find_damaged(args.dir) if args.all and not args.dead else ():
        path.unlink()
    kept = 0
    for spool in spools:
        try:
            spool.purge(only_dead=args.dead)
        except SpoolError as error:
            print(error, file=sys.stderr)
            kept += 1
    print(
        f"Purged {'the dead letters of ' * args.dead}{len(spools) - kept} of {len(spools)} spools."
    )
    return bool(kept)
