"""What the tests of several packages share."""

import asyncio
import os
import shutil
import socket

import pytest


def require_program(name, *also_at):
    """Return a program's path. If it is missing, skip on a laptop and fail in CI."""
    for candidate in (name, *also_at):
        if path := shutil.which(candidate):
            return path
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


async def eventually(condition, timeout=30):
    """Wait for another process or thread to make a plain or async condition true."""
    async with asyncio.timeout(timeout):
        while True:
            result = condition()
            if result := (await result if asyncio.iscoroutine(result) else result):
                return result
            await asyncio.sleep(0.01)
