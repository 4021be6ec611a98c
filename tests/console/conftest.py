from contextlib import ExitStack
from functools import cache

import aiohttp
import pytest

from pug_async import Client
from pug_async.console import Console, mount_dev_console
from pug_async.testing import DevServer
from tests.console.support import Api, shop
from tests.support.brokers import rabbitmq_server, redis_server


@pytest.fixture
def server():
    server = DevServer(record=False)
    mount_dev_console(server)
    with server:
        yield server


@pytest.fixture
async def pug(server):
    async with Client(server.api_key, endpoint=server.url, max_wait=0) as client:
        yield client


@pytest.fixture
async def http():
    async with aiohttp.ClientSession() as session:
        yield session


@pytest.fixture
def dev_api(http, server):
    return Api(http, server.url)


@pytest.fixture(scope="module")
def started():
    """Return the broker of a name, started when a test first asks for it."""
    servers = {"redis": redis_server, "rabbitmq": rabbitmq_server}
    with ExitStack() as stack:
        yield cache(lambda name: stack.enter_context(servers[name]()))


@pytest.fixture
async def app(request, tmp_path, started):
    """The shop on SQLite, or on the broker that a test names as this fixture's parameter."""
    broker = getattr(request, "param", "sqlite")
    file = f"sqlite:///{tmp_path / 'tasks.db'}"
    url = file if broker == "sqlite" else started(broker.split()[0]).fresh_url()
    async with shop(url, store=file if broker == "rabbitmq" else None) as app:
        yield app


@pytest.fixture
async def console(app):
    async with Console(app) as console:
        yield console


@pytest.fixture
def api(http, console):
    return Api(http, console.url)
