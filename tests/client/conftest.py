import os
import threading
from pathlib import Path

import pytest

from pug_async.testing import DevServer
from tests.support.client import hurry


@pytest.fixture
def server(monkeypatch):
    """A dev server that every client finds through the environment, and by name."""
    with DevServer(api_key="prv_0123456789abcdef0123") as server:
        monkeypatch.setenv("PUG_API_KEY", server.api_key)
        monkeypatch.setenv("PUG_ENDPOINT", server.url.replace("127.0.0.1", "localhost"))
        yield server


@pytest.fixture
def impatient(monkeypatch):
    hurry(monkeypatch)


@pytest.fixture
def state():
    return Path(os.environ["PUG_SPOOL_DIR"])


@pytest.fixture(autouse=True)
def no_thread_outlives_its_client():
    before = set(threading.enumerate())
    yield
    for thread in set(threading.enumerate()) - before:
        thread.join(8)
        assert not thread.is_alive(), thread.name
