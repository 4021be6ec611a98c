"""What the tests of several packages share."""

import asyncio
import itertools
import os
import random
import shutil
import socket
from contextlib import contextmanager, suppress

import pytest


def require_program(name, *also_at):
    """Return a program's path. If it is missing, skip on a laptop and fail in CI."""
    for candidate in (name, *also_at):
        if path := shutil.which(candidate):
            return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


_PORTS = itertools.cycle(random.sample(range(20_000, 32_000), 12_000))


def free_port():
    """Return a port below those that the system hands out, so none takes it before its server."""
    for port in itertools.islice(_PORTS, 1000):
        with suppress(OSError), socket.socket() as listener:
            listener.bind(("127.0.0.1", port))
            return port
    raise RuntimeError("no port is free")


@contextmanager
def refusing_address():
    """Hold a loopback port that nothing can listen on, and give it as ``host:port``."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{holder.getsockname()[1]}"


async def eventually(condition, timeout=30):
    """Wait for another process or thread to make a plain or async condition true."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.01)
