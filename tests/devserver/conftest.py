import aiohttp
import pytest

from pug_async.testing import DevServer
from tests.devserver.calls import Caller


@pytest.fixture
def options():
    return {}


@pytest.fixture
async def server(options):
    async with DevServer(**options) as server:
        yield server


@pytest.fixture
async def api(server):
    async with aiohttp.ClientSession() as session:
        yield Caller(session, server)
