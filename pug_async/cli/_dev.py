"""``pug-async dev``: run the dev server until it is stopped. Also what it shares with ``demo``."""

import argparse
import errno
import signal
import time
import webbrowser
from contextlib import suppress

from pug_async.console import mount_dev_console
from pug_async.devserver import DevServer


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the arguments."""
    parser.add_argument(
        "--port", type=int, default=3000, metavar="N", help="0 picks a free one (default: 3000)"
    )
    parser.add_argument(
        "--host", default="127.0.0.1", help="any but loopback needs --api-key and --token"
    )
    parser.add_argument("--data", metavar="DIR", help="keep the data here between runs")
    parser.add_argument("--api-key", metavar="KEY", help="accept only this key (default: any)")
    parser.add_argument("--token", help="the console's password (default: $PUG_CONSOLE_TOKEN)")
    parser.add_argument("--old", action="store_true", help="act as the Pug of August 2026")
    parser.add_argument("--open", action="store_true", help="open the console in a browser")


def run(args: argparse.Namespace) -> int:
    """Serve."""
    server = DevServer(
        port=args.port,
        host=args.host,
        api_key=args.api_key,
        old=args.old,
        data=args.data,
        record=False,
    )
    mount_dev_console(server, host=args.host, token=args.token)
    interrupt_on_sigterm()
    try:
        with server:
            kept = f"kept in {args.data}" if args.data else "removed on exit (--data DIR keeps it)"
            print(f"Pug dev server at {server.url}. Its data is {kept}.")
            serve(server, show_key=not args.api_key, browser=args.open)
    except OSError as error:
        if error.errno != errno.EADDRINUSE:
            raise
        raise ValueError(f"port {args.port} is in use: choose another with --port") from None
    return 0


def interrupt_on_sigterm() -> None:
    """Make a plain ``kill`` clean up as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)


def serve(server: DevServer, *, show_key: bool, browser: bool) -> None:
    """Say how to use a running server, and block until the user stops it."""
    key = f" PUG_API_KEY={server.api_key}" if show_key else ""
    with suppress(KeyboardInterrupt):
        print(f"\n    export PUG_ENDPOINT={server.url}{key}\n")
        print(f"The console is at {server.url}/. Press Ctrl-C to stop.", flush=True)
        if browser:
            webbrowser.open(f"{server.url}/")
        while True:
            time.sleep(3600)  # Unlike waiting on a lock, this lets Ctrl-C through on Windows.
