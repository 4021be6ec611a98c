"""Running workers and relays as a process, or as several: options, signals and supervision."""

import argparse
import asyncio
import logging
import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from pug_async._support.log import logger
from pug_async._support.settings import check_count
from pug_async._support.threads import call_on
from pug_async.errors import PugError
from pug_async.tasks import Relay, Worker, monitor

Build = Callable[[argparse.Namespace], Sequence[Worker | Relay]]

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_BETWEEN_RESTARTS = 1.0


class Options:
    """Adds options whose defaults come from the environment, as ``PUG_WORKER_GRACE`` does."""

    def __init__(self, parser: argparse.ArgumentParser, command: str) -> None:
        self._parser = parser
        self._prefix = f"PUG_{command.upper()}_"

    def add(self, name: str, kind: Callable[[str], Any], default: object, text: str) -> None:
        """Add one. A ``bool`` is a switch."""
        variable = self._prefix + name.upper()
        if given := os.environ.get(variable):
            try:
                value = _switch(given) if kind is bool else kind(given)
            except ValueError:
                wanted = {bool: "1 or 0", int: "a whole number"}.get(kind, "a number")  # type: ignore[call-overload]
                raise ValueError(f"{variable} must be {wanted}") from None
        shown = f"${variable}" + (f", else {default}" if default else "")
        how: Any = {"action": "store_true"} if kind is bool else {"type": kind}
        self._parser.add_argument(
            f"--{name}", default=value if given else default, help=f"{text} ({shown})", **how
        )

    def add_common(self, *, grace: float) -> None:
        """Add what workers and relays both take."""
        self.add("processes", int, 1, "how many to run; each is restarted if it dies")
        self.add("grace", float, grace, "seconds for work in hand after SIGTERM")
        self.add("lease", float, 15.0, "seconds of silence before another takes its work")
        self.add("port", int, None, "serve /healthz and /metrics; each process adds one")
        self.add("host", str, "127.0.0.1", "address for --port")


def _switch(text: str) -> bool:
    return bool(["0", "1", "false", "true", "no", "yes"].index(text.lower()) % 2)


def serve(build: Build, args: argparse.Namespace) -> int:
    """Run until SIGINT or SIGTERM. A second one ends the process at once."""
    check_count("processes", args.processes, high=1024)
    if args.port is not None:
        check_count("port", args.port, 0, 65_536 - args.processes)
    services = _load(build, args)
    if args.processes == 1:
        asyncio.run(_serve(services, args.host, args.port, None))
        return 0
    return _supervise(build, args)


def _load(build: Build, args: argparse.Namespace) -> Sequence[Worker | Relay]:
    """Build the services, and set up logging unless importing the app does."""
    logging.basicConfig(handlers=[], force=True)
    logger.setLevel(logging.INFO)
    for noisy in ("aiormq", "aio_pika"):  # We say the same once, and without a traceback.
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
    services = build(args)
    logging.basicConfig(format="%(asctime)s %(levelname)s [%(process)d] %(message)s")
    return services


def _on_signal(stop: Callable[[], None]) -> None:
    def handle(*_: object) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        stop()

    for number in _SIGNALS:
        signal.signal(number, handle)


async def _serve(
    services: Sequence[Worker | Relay], host: str, port: int | None, parent: Connection | None
) -> None:
    loop = asyncio.get_running_loop()

    def stop() -> None:
        for service in services:
            call_on(loop, service.stop)

    def follow(parent: Connection) -> None:
        with suppress(EOFError, OSError):
            parent.send_bytes(b"started")
            parent.recv_bytes()
        stop()

    _on_signal(stop)
    async with AsyncExitStack() as stack:
        if port is not None:
            port = await stack.enter_async_context(monitor(*services, host=host, port=port))
            logger.info("Serving /healthz and /metrics on http://%s:%d", host, port)
        for service in services:
            await stack.enter_async_context(service)
            role, queues = type(service).__name__, ", ".join(service.queues)
            logger.info(
                "%s %s is taking from %s on %s", role, service.id, queues, service.destination
            )
        if parent:
            threading.Thread(target=follow, args=(parent,), daemon=True).start()
        ends = [asyncio.create_task(service.wait()) for service in services]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        stop()
        await asyncio.wait(ends)
    logger.info("Stopped.")


def _child(build: Build, args: argparse.Namespace, index: int, parent: Connection) -> None:
    try:
        services = _load(build, args)
        asyncio.run(_serve(services, args.host, args.port and args.port + index, parent))
    except (PugError, ValueError, OSError) as error:
        sys.exit(f"pug-async: {error}")


def _refuses_to_start(process: Any, pipe: Connection) -> bool:
    """Wait for a child to start or to end. One that exits has said why. A killed one has not."""
    try:
        pipe.recv_bytes()
    except (EOFError, OSError):
        process.join()
        return bool(process.exitcode >= 0)
    return False


def _supervise(build: Build, args: argparse.Namespace) -> int:
    """A child stops when its pipe closes, so none outlives a supervisor that is killed."""
    context = multiprocessing.get_context("spawn")
    stopping, status = threading.Event(), 0

    def start(index: int) -> tuple[Any, Any]:
        ours, theirs = context.Pipe()
        process = context.Process(target=_child, args=(build, args, index, theirs))
        process.start()
        theirs.close()
        return process, ours

    _on_signal(stopping.set)
    children = [start(index) for index in range(args.processes)]
    if any(_refuses_to_start(*child) for child in children):
        status = int(not stopping.is_set())
        stopping.set()
    while not stopping.is_set():
        if wait([process.sentinel for process, _ in children], 0.2):
            time.sleep(_BETWEEN_RESTARTS)
        for index, (process, pipe) in enumerate(children):
            if not process.is_alive() and not stopping.is_set():
                logger.error("Process %d ended with status %d.", process.pid, process.exitcode)
                pipe.close()
                children[index] = start(index)
    for _, pipe in children:
        pipe.close()
    for process, _ in children:
        process.join()
    return status
