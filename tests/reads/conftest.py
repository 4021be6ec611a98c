import pytest

import pug_async
from pug_async.testing import DevServer


@pytest.fixture
def server():
    with DevServer() as server:
        yield server


@pytest.fixture
async def pug(server):
    async with pug_async.Client(server.api_key, endpoint=server.url, close_timeout=0) as client:
        yield client
