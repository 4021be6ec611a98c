"""``pug-async console``: operate an app's queues in a browser."""

import argparse
import asyncio
import signal
import webbrowser
from contextlib import suppress

from pug_async.console import Console
from pug_async.tasks import load_app


def configure(parser: argparse.ArgumentParser) -> None:
    """Add this command's options."""
    parser.add_argument("app", metavar="MODULE:APP", help="the App, as given to `worker`")
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        help="address to bind; any but loopback needs a token (default: %(default)s)",
    )
    parser.add_argument(
        "--port", type=int, default=8765, help="0 picks a free one (default: %(default)s)"
    )
    parser.add_argument(
        "--token",
        help="secret that callers must present (default: $PUG_CONSOLE_TOKEN, which `ps` hides)",
    )
    parser.add_argument(
        "--audit-log", metavar="FILE", help="where changes are recorded (default: the state folder)"
    )
    parser.add_argument("--open", action="store_true", help="open it in a browser")


async def run(args: argparse.Namespace) -> int:
    """Serve until interrupted."""
    app = load_app(args.app)
    console = Console(
        app, host=args.host, port=args.port, token=args.token, audit_log=args.audit_log
    )
    stopped = asyncio.Event()
    with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    async with app, console:
        print(f"Console:   {console.url}\nBroker:    {app.destination}")
        print(f"Audit log: {console.audit_log}", flush=True)
        if args.open:
            await asyncio.to_thread(webbrowser.open, console.url)
        await stopped.wait()
    return 0
