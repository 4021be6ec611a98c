import pytest

from pug_async import Client
from pug_async.testing import DevServer


@pytest.fixture
async def server():
    async with DevServer() as server:
        yield server


@pytest.fixture
async def client(server):
    client = Client("prv_web", endpoint=server.url)
    yield client
    await client.close()
