"""Choosing a subcommand, and turning its failure into one line and an exit status.

Subcommand ``name`` is the module ``_name``, with ``configure(parser)`` and ``run(args)``. That is
plain or async and returns the exit status. Only the chosen one is imported.
"""

import argparse
import asyncio
import inspect
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pug_async._version import __version__
from pug_async.errors import PugError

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


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="pug-async", description="The event pipeline for Pug.")
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    try:
        for name, summary in _COMMANDS.items():
            command = commands.add_parser(name, help=summary, description=summary)
            if arguments[:1] == [name]:
                module = import_module(f"pug_async.cli._{name}")
                module.configure(command)
                command.set_defaults(run=module.run)
        args = parser.parse_args(arguments or ["--help"])
        logging.basicConfig(format="%(message)s")
        status = args.run(args)
        return int(asyncio.run(status) if inspect.iscoroutine(status) else status)
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # As after `| head`. Python would complain again on flushing at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (PugError, ValueError, OSError) as error:
        print(f"pug-async: {error}", file=sys.stderr)
        return 1
