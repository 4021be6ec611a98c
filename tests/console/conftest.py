import aiohttp
import pytest

from pug_async.console import mount_dev_console
from pug_async.testing import DevServer


@pytest.fixture
def server():
    server = DevServer(record=False)
    mount_dev_console(server)
    with server:
        yield server


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session
