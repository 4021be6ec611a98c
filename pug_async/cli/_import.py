"""``pug-async import``: send the events or people in files."""

import argparse
import dataclasses
import gc
import io
import json
import logging
import sys
from contextlib import closing
from typing import Any

from pug_async._support.extras import needs_extra
from pug_async._support.log import logger
from pug_async.cli._common import add_connection_options, print_table, printable
from pug_async.client import Client
from pug_async.encoding import Event
from pug_async.importer import Options, Preview, Progress, import_files, preview_file
from pug_async.importer._options import CHOICES, TYPES
from pug_async.importer._rejects import SUFFIX

_SOME_REJECTED = 3
_FLAGS = {
    "columns": {
        "id_column": ("COLUMN", "whose row it is"),
        "kind_column": ("COLUMN", "what happened"),
        "timestamp_column": ("COLUMN", "when it happened"),
        "event_id_column": ("COLUMN", "the event's own id; '' for none"),
        "session_column": ("COLUMN", "the event's session; '' for none"),
        "kind": ("KIND", "one kind for every row"),
        "timestamp": ("TIME", "one time for every row"),
        "skip": ("COLUMN", "leave a column out; repeatable"),
        "rename": ("COLUMN=NAME", "send a column under another name; repeatable"),
        "rename_kind": ("OLD=NEW", "send a kind under another name; repeatable"),
        "type": ("COLUMN=TYPE", f"{', '.join(TYPES)}; repeatable"),
        "long_values": (None, "for text over 1024 characters (default: reject the row)"),
    },
    "settling what is ambiguous": {
        "overlap": (None, "for a row identical to one sent from another file (default: skip)"),
        "timezone": ("ZONE", "of times that name none, such as UTC or Europe/Berlin"),
        "date_order": (None, "of dates such as 03/04/2026"),
        "epoch": (None, "what a time that is a number counts"),
        "repeated_hour": (None, "for the hour that comes twice as clocks go back"),
        "decimal": (None, "the decimal mark"),
        "encoding": ("NAME", "if not UTF-8, such as cp1252 or utf-16"),
        "delimiter": ("CHARACTER", "between cells; 'tab' for a tab"),
        "quotes": (None, 'none if " is only a character, as in many database dumps'),
        "header_line": ("N", "the line with the columns' names"),
        "format": (None, "csv includes TSV, and json includes JSON Lines"),
        "vendor": (None, "whose export it is"),
    },
}
_SKIPS = {
    "already_sent": "already sent (--resend sends them again)",
    "overlap": (
        "skipped as identical to rows of another file"
        " (if they are separate events, run again with --overlap send)"
    ),
    "repeated": "skipped as repeats within the export",
}
_PAIRS = ("rename", "rename_kind", "type")


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = "Exit status: 0 if no row was rejected, 3 if some were, 1 if it stopped."
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="CSV, TSV or JSON, gzipped or not; - for stdin")
    add("--profiles", action="store_true", help="the rows are people and their traits")
    add(
        "--dry-run", action="store_true", help="show the mapping and the first events; send nothing"
    )
    add("--rate", type=_rate, metavar="N", help="the most rows a second")
    add("--rejects", metavar="PATH", help="where bad rows go (default: FILE.rejects.jsonl)")
    add("--resend", action="store_true", help="send rows again that this machine has sent before")
    add_connection_options(parser)
    special: dict[str, dict[str, Any]] = {
        "skip": {"action": "append"},
        "header_line": {"type": int},
        "delimiter": {"type": lambda text: "\t" if text in ("tab", r"\t") else text},
        **{name: {"action": "append", "type": _pair} for name in _PAIRS},
    }
    for title, flags in _FLAGS.items():
        group = parser.add_argument_group(title)
        for name, (metavar, summary) in flags.items():
            how = {"choices": CHOICES.get(name), "metavar": metavar, **special.get(name, {})}
            group.add_argument(f"--{name.replace('_', '-')}", help=summary, **how)


async def run(args: argparse.Namespace) -> int:
    """Import the files, or show what that would do."""
    _tune_interpreter()
    given = {field.name: getattr(args, field.name) for field in dataclasses.fields(Options)}
    given |= {name: dict(given[name] or ()) for name in _PAIRS}
    options = Options(**{name: value for name, value in given.items() if value is not None})
    if isinstance(sys.stdout, io.TextIOWrapper):  # Any name must print, in any locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    # On a second run, *.jsonl also matches the rejects of the first.
    rejects = {file + SUFFIX for file in args.files}
    files = [file for file in args.files if file not in rejects]
    if args.dry_run:
        rejected = 0
        for file in files:
            _show(file, preview := await preview_file(file, options))
            rejected += preview.rejected
        return _SOME_REJECTED if rejected else 0
    client = Client(args.api_key, endpoint=args.endpoint, spool=False)
    with closing(_Display()) as display:
        results = await import_files(
            client,
            files,
            options,
            rate=args.rate,
            rejects=args.rejects,
            resend=args.resend,
            on_progress=display.update,
        )
    return _SOME_REJECTED if any(result.rejected for result in results) else 0


def _tune_interpreter() -> None:
    """The command has the process to itself, so it may set what a library must not."""
    gc.set_threshold(100_000)  # Rows come and go by the thousand, and form no cycles.
    sys.setswitchinterval(0.0002)  # Sending a batch takes the GIL from the reader many times.


class _Display:
    """A bar for each phase on a terminal, and a summary of each file anywhere."""

    def __init__(self) -> None:
        with needs_extra("import"):
            from tqdm import tqdm
        self._tqdm = tqdm
        self._bar: Any = None
        self._last = Progress("", "done")
        logger.addFilter(self._make_way)

    def update(self, now: Progress) -> None:
        if (now.file, now.phase) != (self._last.file, self._last.phase):
            self._close_bar()
            if now.phase == "sending":
                for note in now.notes:
                    print(printable(f"{now.file}: {note}"), file=sys.stderr)
            if now.phase == "done":
                print(_summary(now), flush=True)
            else:
                self._bar = self._new_bar(now)
        self._last = now
        if self._bar is not None:
            self._bar.update((now.rows if now.total else now.fraction) - self._bar.n)

    def close(self) -> None:
        logger.removeFilter(self._make_way)
        self._close_bar()
        if (last := self._last).phase == "sending":
            print(_summary(last))
            left = last.total - last.rows
            print(f"Stopped with {left:,} to go. Run it again, without --resend, to carry on.")

    def _new_bar(self, now: Progress) -> Any:
        return self._tqdm(
            desc=printable(f"{now.phase} {now.file}"),
            total=now.total or 1,
            unit=" rows",
            unit_scale=True,
            bar_format=None if now.total else "{l_bar}{bar}| [{elapsed}<{remaining}]",
            miniters=0,
            leave=False,
            disable=None,
        )

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar = None

    def _make_way(self, _: logging.LogRecord) -> bool:
        """Take the bar off the line where the log is about to write."""
        if self._bar is not None:
            self._bar.clear()
        return True


def _summary(result: Progress) -> str:
    text = f"{result.file}: {result.sent:,} sent, {result.rejected:,} rejected"
    text += "".join(f", {count:,} {_SKIPS[why]}" for why, count in result.skips.items())
    return printable(f"{text}. See {result.rejects}" if result.rejects else f"{text}.")


def _show(file: str, preview: Preview) -> None:
    print(printable(f"{file}: {preview.format}"), end="\n\n")
    print_table(
        ["COLUMN", "BECOMES", "TYPE"],
        [(c.name, f"{c.use} {c.key}".strip(), c.type) for c in preview.columns],
    )
    print()
    for note in preview.notes:
        print(printable(note))
    for item in preview.items:
        fields = dataclasses.asdict(item)
        if isinstance(item, Event):
            del fields["location"]
        print(printable(json.dumps(fields, ensure_ascii=False, default=lambda t: t.isoformat())))
    for line, reason in preview.problems:
        print(printable(f"line {line}: {reason}"))
    good = preview.total - preview.rejected - preview.skipped
    repeats = f", {preview.skipped:,} {_SKIPS['repeated']}" if preview.skipped else ""
    print(f"Dry run, nothing sent: {good:,} good, {preview.rejected:,} would be rejected{repeats}.")


def _pair(text: str) -> tuple[str, str]:
    old, _, new = text.rpartition("=")
    if not old or not new:
        raise argparse.ArgumentTypeError("write it as NAME=VALUE")
    return old, new


def _rate(text: str) -> float:
    try:
        if (rate := float(text)) > 0:
            return rate
    except ValueError:
        pass
    raise argparse.ArgumentTypeError("give a number of rows a second, over 0")
