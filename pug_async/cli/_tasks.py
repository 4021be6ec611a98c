"""``pug-async tasks``: submit, inspect, retry or purge an app's tasks."""

import argparse
import asyncio
import json
import logging
import os
import sys
import time
from dataclasses import asdict
from datetime import datetime
from typing import Any

from pug_async.cli._common import print_table, printable
from pug_async.tasks import App, TaskState, load_app


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the actions and their options."""
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def add(name: str, action: Any) -> argparse.ArgumentParser:
        command = actions.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.add_argument("app", metavar="MODULE:APP", help="the app, or just its broker's URL")
        command.set_defaults(action=action)
        return command

    submit = add("submit", _submit)
    submit.add_argument("name", help="the task")
    submit.add_argument("payload", nargs="?", default="null", help="JSON, or - to read it")
    submit.add_argument("--queue", help="in place of the task's own")
    submit.add_argument("--delay", type=float, metavar="SECONDS")
    submit.add_argument("--at", type=datetime.fromisoformat, metavar="TIME", help="in ISO 8601")
    submit.add_argument("--key", help="an idempotency key")
    submit.add_argument("--wait", type=float, metavar="SECONDS", help="print the result instead")

    add("get", _get).add_argument("id")

    listing = add("list", _list)
    listing.add_argument("--state", choices=list(map(str, TaskState)), help="default: every state")
    listing.add_argument("--queue")
    listing.add_argument("--limit", type=int, default=50, help="default: 50")
    listing.add_argument("--cursor", help="from the page before")
    listing.add_argument("--json", action="store_true", help="print JSON Lines")

    for name, action in (("retry", _retry), ("purge", _purge)):
        command = add(name, action)
        command.add_argument("ids", nargs="*", metavar="ID")
        command.add_argument("--all", action="store_true", help="every dead letter")
        command.add_argument("--queue", help="with --all, only this queue's")

    add("stats", _stats).add_argument("--json", action="store_true", help="print JSON")
    add("unsubscribe", _unsubscribe).add_argument("name", help="a subscriber from `tasks stats`")


def run(args: argparse.Namespace) -> int:
    """Do the action."""
    logging.getLogger("aiormq").setLevel(logging.CRITICAL)  # Our own error says the same.
    store = os.environ.get("PUG_STORE") if args.app.startswith("amqp") else None
    app = App(args.app, store=store or None) if "://" in args.app else load_app(args.app)

    async def act() -> int:
        async with app:
            return await args.action(app, args) or 0

    return asyncio.run(act())


async def _submit(app: App, args: argparse.Namespace) -> None:
    """Submit a task, and print its id."""
    if app.task_names and args.name not in app.task_names and not args.queue:
        known = ", ".join(app.task_names)
        raise ValueError(f"the app has no task {args.name!r}: choose from {known}, or give --queue")
    try:
        payload = json.loads(sys.stdin.buffer.read() if args.payload == "-" else args.payload)
    except (ValueError, RecursionError) as error:
        raise ValueError(
            f"""the payload must be JSON, such as '{{"order": 7}}': {error}"""
        ) from None
    task_id = await app.submit(
        args.name, payload, queue=args.queue, delay=args.delay, at=args.at, idempotency_key=args.key
    )
    print(task_id, file=sys.stdout if args.wait is None else sys.stderr)
    if args.wait is not None:
        print(json.dumps(await app.result(task_id, args.wait)))


async def _get(app: App, args: argparse.Namespace) -> None:
    """Print a task as JSON, with its payload, result and attempts."""
    task = await app.admin.task(args.id) or await app.status(args.id)  # Which says why not.
    print(json.dumps(asdict(task), indent=2))


async def _list(app: App, args: argparse.Namespace) -> None:
    """List tasks, the latest to change first."""
    if args.cursor and not args.state:
        raise ValueError("--cursor needs the --state that it came from")
    states = [args.state] if args.state else list(await app.admin.counts())
    pages = [
        await app.admin.tasks(state, queue=args.queue, limit=args.limit, cursor=args.cursor)
        for state in states
    ]
    found = sorted((t for page in pages for t in page.tasks), key=lambda task: -task.updated_at)
    tasks = found[: args.limit]
    if args.json:
        sys.stdout.writelines(json.dumps(asdict(task)) + "\n" for task in tasks)
    else:
        rows = [
            (
                t.id,
                t.name,
                t.queue,
                t.state,
                t.attempts,
                _ago(t.updated_at),
                t.error and t.error.type,
            )
            for t in tasks
        ]
        print_table(["ID", "TASK", "QUEUE", "STATE", "ATTEMPTS", "CHANGED", "ERROR"], rows)
    if found[args.limit :] or any(page.cursor for page in pages):
        more = f"--cursor {pages[0].cursor}" if args.state else "--state, to page through one"
        print(f"There are more: add {more}", file=sys.stderr)


async def _retry(app: App, args: argparse.Namespace) -> int:
    """Replay dead letters."""
    return await _on_dead(args, "Replayed", app.admin.replay, app.admin.replay_all)


async def _purge(app: App, args: argparse.Namespace) -> int:
    """Delete dead letters for good."""
    return await _on_dead(args, "Purged", app.admin.purge, app.admin.purge_all)


async def _on_dead(args: argparse.Namespace, verb: str, some: Any, every: Any) -> int:
    if bool(args.ids) == args.all or (args.queue and args.ids):
        raise ValueError("give either the ids of dead letters, or --all with an optional --queue")
    done = await some(args.ids) if args.ids else []
    count = len(done) if args.ids else await every(args.queue)
    print(f"{verb} {count} dead letter{'s' * (count != 1)}.")
    for missing in (missed := sorted(set(args.ids) - set(done))):
        print(f"{printable(missing)} is not a dead letter: see `tasks get`.", file=sys.stderr)
    return bool(missed)


async def _stats(app: App, args: argparse.Namespace) -> None:
    """Show the queues, workers and subscribers."""
    admin = app.admin
    queues, workers, subscribers = (
        await admin.queues(),
        await admin.workers(),
        await admin.subscribers(),
    )
    if args.json:
        everything = {"queues": queues, "workers": workers, "subscribers": subscribers}
        print(json.dumps(everything, default=asdict, indent=2))
        return
    print_table(
        ["QUEUE", "WAITING", "OLDEST", "SCHEDULED", "RUNNING", "DEAD", "SUCCEEDED"],
        [
            (
                q.name,
                q.waiting,
                _span(q.oldest_age),
                q.scheduled,
                q.running,
                q.dead,
                q.succeeded_total,
            )
            for q in queues
        ],
    )
    print()
    print_table(
        ["WORKER", "HEALTHY", "RUNNING", "HEARD", "QUEUES"],
        [
            (
                w.id,
                "yes" if w.healthy else "no",
                w.running,
                _ago(w.last_heartbeat),
                " ".join(w.queues),
            )
            for w in workers
        ],
    )
    print()
    rows = [(each.name, each.backlog, _span(each.oldest_age)) for each in subscribers]
    print_table(["SUBSCRIBER", "BATCHES", "OLDEST"], rows)


async def _unsubscribe(app: App, args: argparse.Namespace) -> None:
    """Forget a subscriber that is gone for good, and delete the events kept for it."""
    if not await app.admin.remove_subscriber(args.name):
        raise ValueError(f"no subscriber is named {args.name!r}: see `pug-async tasks stats`")
    print(f"Removed {printable(args.name)}.")


def _span(seconds: float | None) -> str:
    if seconds is None:
        return ""
    for unit, size in (("d", 86_400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f}{unit}"
    return f"{max(seconds, 0):.0f}s"


def _ago(moment: float) -> str:
    return f"{_span(time.time() - moment)} ago"
