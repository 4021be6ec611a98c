"""``pug-async identify``: set a person's traits."""

import argparse

from pug_async.cli._track import add_sending_options, send
from pug_async.encoding import Identify


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument("external_id", metavar="ID", help="your id for the person")
    add_sending_options(parser, "traits")
    parser.add_argument("--anonymous-id", metavar="ID", help="an anon- id that is this person's")
    parser.add_argument("--device-id", metavar="ID", help="a registered push device to link")


def run(args: argparse.Namespace) -> int:
    """Send the identify."""
    links = {"anonymous_id": args.anonymous_id, "device_id": args.device_id}
    return send(
        args,
        lambda pug, traits: pug.identify(args.external_id, traits, **links),
        lambda item: isinstance(item, Identify) and item.external_id == args.external_id,
    )
