"""Choosing a subcommand, and turning its failure into one line and an exit status.

Subcommand ``name`` is the module ``_name``, with ``configure(parser)`` and ``run(args)``. That is
plain or async and returns the exit status. Only the chosen one is imported.
"""

import asyncio
import inspect
import logging
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from pug_async._version import __version__
from pug_async.errors import PugError
from pug_async_usage import parsers


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    parser, commands = parsers(__version__)
    try:
        if arguments and (command := commands.get(arguments[0])):
            module = import_module(f"pug_async.cli._{arguments[0]}")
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
