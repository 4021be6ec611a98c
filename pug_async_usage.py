"""Where the ``pug-async`` command starts, and its list of subcommands.

This stands outside the package because importing that loads aiohttp and protobuf, which takes ten
times as long as printing the list.
"""

import argparse
import sys

_COMMANDS = {
    "demo": "see the whole job on a local server, with no account",
    "dev": "run a local Pug-compatible server and its console",
    "track": "send one event",
    "identify": "set a person's traits",
    "profiles": "get, list or erase profiles",
    "import": "send the events or people in CSV or JSON files",
    "spool": "inspect, send or purge what waits on this machine's disk",
    "worker": "run an app's tasks and handlers",
    "relay": "deliver events from a broker to Pug",
    "tasks": "submit, inspect, retry or purge an app's tasks",
    "console": "operate an app's queues in a browser",
}


def parsers(
    version: str = "",
) -> tuple[argparse.ArgumentParser, dict[str, argparse.ArgumentParser]]:
    """Return the command's parser, and each subcommand's, which has no options yet."""
    parser = argparse.ArgumentParser(prog="pug-async", description="The event pipeline for Pug.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {version}")
    add = parser.add_subparsers(title="commands", metavar="COMMAND", required=True).add_parser
    return parser, {
        name: add(name, help=text, description=text) for name, text in _COMMANDS.items()
    }


def start() -> int:
    """Print the list if that is all that was asked, and else run the command."""
    if sys.argv[1:] in ([], ["-h"], ["--help"]):
        parsers()[0].print_help()
        return 0
    from pug_async.cli import main

    return main()
