"""``pug-async relay``: deliver events from a broker to Pug."""

import argparse
import os

from pug_async.cli._common import add_connection_options
from pug_async.cli._serving import Options, serve
from pug_async.tasks import Relay


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the options."""
    parser.add_argument("--broker", metavar="URL", help="the broker (default: $PUG_BROKER)")
    add_connection_options(parser)
    options = Options(parser, "relay")
    options.add("concurrency", int, 8, "requests of events at once in each process")
    options.add("timeout", float, 10.0, "seconds allowed for one request")
    options.add_common(grace=5.0)


def run(args: argparse.Namespace) -> int:
    """Run until stopped."""
    return serve(_build, args)


def _build(args: argparse.Namespace) -> list[Relay]:
    if not (broker := args.broker or os.environ.get("PUG_BROKER")):
        raise ValueError("no broker: pass --broker, or set PUG_BROKER, to the URL that clients use")
    options = {name: getattr(args, name) for name in ("timeout", "concurrency", "grace", "lease")}
    return [Relay(broker, args.api_key, endpoint=args.endpoint, **options)]
