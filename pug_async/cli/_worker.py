"""``pug-async worker``: run an app's tasks and handlers."""

import argparse
import os

from pug_async._support.log import logger
from pug_async.cli._common import add_connection_options
from pug_async.cli._serving import Options, serve
from pug_async.tasks import Relay, TaskContext, TaskState, Worker, load_app


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument("app", metavar="MODULE:APP", help="the app, such as shop.tasks:app")
    parser.add_argument(
        "--queue",
        action="append",
        help="a queue to serve; repeat it, or use commas ($PUG_WORKER_QUEUE, else all the app's)",
    )
    options = Options(parser, "worker")
    options.add("concurrency", int, 100, "handlers at once in each process")
    options.add_common(grace=25.0)
    options.add("timings", bool, False, "log a line for each attempt")
    options.add("relay", bool, False, "also deliver the broker's events to Pug")
    add_connection_options(parser)


def run(args: argparse.Namespace) -> int:
    """Run until stopped."""
    return serve(_build, args)


def _build(args: argparse.Namespace) -> list[Worker | Relay]:
    app = load_app(args.app)
    names = ",".join(args.queue or [os.environ.get("PUG_WORKER_QUEUE", "")]).split(",")
    worker = Worker(
        app,
        queues=[name.strip() for name in names if name.strip()],
        concurrency=args.concurrency,
        grace=args.grace,
        lease=args.lease,
    )
    if args.timings:
        worker.observe(_log_timing)
    if not args.relay:
        return [worker]
    grace = min(args.grace, 5.0)
    return [worker, Relay(app, args.api_key, endpoint=args.endpoint, grace=grace, lease=args.lease)]


def _log_timing(ctx: TaskContext, state: TaskState, seconds: float) -> None:
    logger.info(
        "task=%s id=%s queue=%s attempt=%d state=%s ms=%.1f",
        *(ctx.name, ctx.task_id, ctx.queue, ctx.attempt, state, seconds * 1000),
    )
