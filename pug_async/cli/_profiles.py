"""``pug-async profiles``: get, list or erase people."""

import argparse
import asyncio
import csv
import io
import json
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from pug_async._support.settings import check_count
from pug_async.cli._common import add_connection_options, print_table
from pug_async.client import Client, SyncClient
from pug_async.errors import Code, RpcError
from pug_async.reads import to_dict

_OPERATORS = {
    "=": "equals",
    "==": "equals",
    "!=": "not_equals",
    "~": "contains",
    "!~": "not_contains",
    "<": "lt",
    "<=": "lte",
    ">": "gt",
    ">=": "gte",
}
_CONDITION = re.compile(r"\s*([^\s=!~<>]+)\s*(==|!=|!~|<=|>=|[=~<>])\s*(.+)", re.DOTALL)
_ROWS_PER_TABLE = 1000
_TRAITS_WIDTH = 60
_FORMULA_SIGNS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the actions."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    parsers = {}
    for name, action in {"get": _get, "list": _list, "delete": _delete}.items():
        parsers[name] = each = actions.add_parser(
            name, help=action.__doc__, description=action.__doc__
        )
        each.set_defaults(action=action)
        add_connection_options(each)
        each.add_argument("--timeout", type=float, metavar="SECONDS", help="give up after this")
    for name in ("get", "delete"):
        parsers[name].add_argument("id", metavar="ID", help="external id, profile id or alias")
    for name in ("get", "list"):
        parsers[name].add_argument(
            "--format", choices=list(_WRITERS), help="default: table on a terminal, else jsonl"
        )
        parsers[name].add_argument("--include-bots", action="store_true", default=None)
    parsers["list"].add_argument(
        "--where",
        action="append",
        default=[],
        metavar="CONDITION",
        help=f"such as plan=pro or 'seats>=5', with any of {' '.join(_OPERATORS)}; all must hold",
    )
    parsers["list"].add_argument("--sort", choices=["create_time", "first_seen", "last_seen"])
    parsers["list"].add_argument("--limit", type=int, metavar="N", help="stop after this many")
    parsers["delete"].add_argument("--wait", action="store_true", help="until it is complete")
    parsers["delete"].add_argument("--yes", "-y", action="store_true", help="do not ask first")


def run(args: argparse.Namespace) -> int:
    """Run the chosen action."""
    return int(args.action(args))


def _reading_client(args: argparse.Namespace) -> SyncClient:
    return SyncClient(args.api_key, endpoint=args.endpoint, spool=False)


def _get(args: argparse.Namespace) -> int:
    """Show one person."""
    options = {"timeout": args.timeout, "include_bots": args.include_bots}
    with _reading_client(args) as pug:
        try:
            profile = pug.profiles.get_by_external_id(args.id, **options)
        except RpcError as error:
            if error.code is not Code.NOT_FOUND:
                raise
            profile = pug.profiles.get(args.id, **options)
    if _format(args) == "table":
        person = to_dict(profile)
        traits = [(f"properties.{k}", _encode(v)) for k, v in person.pop("properties").items()]
        activity = (person.pop("activity") or {}).items()
        print_table(["FIELD", "VALUE"], [*person.items(), *activity, *traits])
    else:
        _WRITERS[_format(args)]([to_dict(profile)])
    return 0


def _list(args: argparse.Namespace) -> int:
    """Stream everyone, or those who match."""
    if args.limit is not None:
        check_count("--limit", args.limit, low=0, high=sys.maxsize)
    filters = [_parse_condition(each) for each in args.where]
    with _reading_client(args) as pug:
        profiles = pug.profiles.list(
            filter_groups=[{"filters": filters}] if filters else None,
            sort=args.sort,
            include_bots=args.include_bots,
            timeout=args.timeout,
        )
        with closing(profiles):
            _WRITERS[_format(args)](to_dict(each) for each in islice(profiles, args.limit))
    return 0


def _delete(args: argparse.Namespace) -> int:
    """Erase a person, their events, and what this machine has queued for them."""
    pug = Client(args.api_key, endpoint=args.endpoint, close_timeout=0)
    if sys.stdin.isatty() and not args.yes:
        print(f"Erase {args.id!r} and their events for good? [y/N] ", end="", file=sys.stderr)
        if sys.stdin.readline().strip().lower() not in {"y", "yes"}:
            print("Nothing was erased.", file=sys.stderr)
            return 1
    asyncio.run(_erase(pug, args))
    return 0


async def _erase(pug: Client, args: argparse.Namespace) -> None:
    # `async with` would begin by sending what the spool holds, this person's share included.
    try:
        started = await pug.profiles.delete(args.id, timeout=args.timeout)
        print(started.request_id, to_dict(started)["status"], flush=True)
        if args.wait:
            options = {"timeout": args.timeout} if args.timeout else {}
            ended = await pug.profiles.wait_for_deletion(started.request_id, **options)
            print(ended.request_id, to_dict(ended)["status"])
    finally:
        await pug.close()


def _parse_condition(text: str) -> Any:
    if not (match := _CONDITION.fullmatch(text)):
        raise ValueError(f"--where takes a trait, one of {' '.join(_OPERATORS)} and a value")
    name, sign, value = match.groups()
    source = "auto" if name.startswith("$") else "profile"
    return {"property": name, "operator": _OPERATORS[sign], "value": value, "source": source}


def _format(args: argparse.Namespace) -> str:
    return str(args.format or ("table" if sys.stdout.isatty() else "jsonl"))


def _write_table(people: Iterable[dict[str, Any]]) -> None:
    """Columns are aligned a block at a time, so that a long list starts at once."""
    header = ["ID", "EXTERNAL ID", "CREATED", "LAST SEEN", "EVENTS", "TRAITS"]
    rows = map(_table_row, people)
    print_table(header, islice(rows, _ROWS_PER_TABLE))
    while block := list(islice(rows, _ROWS_PER_TABLE)):
        print_table(header, block)


def _table_row(person: dict[str, Any]) -> list[object]:
    activity, traits = person["activity"] or {}, _encode(person["properties"])
    times = [(each or "")[:19] for each in (person["create_time"], activity.get("last_seen"))]
    if len(traits) > _TRAITS_WIDTH:
        traits = traits[: _TRAITS_WIDTH - 3] + "..."
    return [person["id"], person["external_id"], *times, activity.get("total_events", 0), traits]


def _write_json_lines(people: Iterable[dict[str, Any]]) -> None:
    encode = json.JSONEncoder(separators=(",", ":")).encode
    sys.stdout.writelines(encode(person) + "\n" for person in people)


def _write_csv(people: Iterable[dict[str, Any]]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", newline="")
    # Quotes keep a cell whole in a spreadsheet that splits on semicolons or tabs.
    csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC).writerows(_csv_rows(people))


def _csv_rows(people: Iterable[dict[str, Any]]) -> Iterator[list[object]]:
    from pug_proto.shared.profiles.v1.profiles_pb2 import ProfileActivitySummary

    own = ["id", "external_id", "create_time", "update_time"]
    of_activity = [field.name for field in ProfileActivitySummary.DESCRIPTOR.fields]
    yield [*own, *of_activity, "properties"]
    for person in people:
        cells = [*map(person.get, own), *map((person["activity"] or {}).get, of_activity)]
        yield [*map(_inert, cells), _encode(person["properties"])]


def _inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet could run."""
    if isinstance(cell, str) and (
        cell.lstrip().startswith(_FORMULA_SIGNS) or not cell[:1].isprintable()
    ):
        return f"'{cell}"
    return cell


_WRITERS = {"table": _write_table, "jsonl": _write_json_lines, "csv": _write_csv}
