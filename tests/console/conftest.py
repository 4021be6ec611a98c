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
def redis():
    with redis_server() as broker:
        yield broker


@pytest.fixture(scope="module")
def rabbitmq():
    with rabbitmq_server() as broker:
        yield broker


@pytest.fixture
async def app(request, tmp_path):
    """The shop on SQLite, or on the broker that a test names as this fixture's parameter."""
    broker = getattr(request, "param", "sqlite")
    file = f"sqlite:///{tmp_path / 'tasks.db'}"
    url = file if broker == "sqlite" else request.getfixturevalue(broker.split()[0]).fresh_url()
    async with shop(url, store=file if broker == "rabbitmq" else None) as app:
        yield app


@pytest.fixture
async def console(app):
    async with Console(app) as console:
        yield console


@pytest.fixture
def api(http, console):
    return Api(http, console.url)
