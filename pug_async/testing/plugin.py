"""The pytest plug-in, which loads by itself wherever pug-async is installed.

Every fixture is a plain one, so it serves sync tests and those of any async plug-in alike.
"""

import atexit
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import pytest

from pug_async.client import Client, SyncClient
from pug_async.client._base import BaseClient
from pug_async.errors import MissingExtraError
from pug_async.pipeline._process import process
from pug_async.testing import DevServer, RecordingClient, SyncRecordingClient
from pug_async.testing._flushing import pipelines_to, settle

_SHARED_SERVER = pytest.StashKey[DevServer | None]()
_SETTLE_SECONDS = 5.0
_C = TypeVar("_C", bound=BaseClient)


def pytest_addoption(parser: pytest.Parser) -> None:
    """Declare the ini option."""
    parser.addini(
        "pug_shared_server",
        "point PUG_ENDPOINT at one dev server for the whole run, for clients built on import",
        type="bool",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Act before any conftest can import an application that builds a client."""
    _isolate(early_config)


def pytest_configure(config: pytest.Config) -> None:
    """Act now if we were loaded too late for that, and declare the marker."""
    _isolate(config)
    config.addinivalue_line("markers", "pug_server(**options): options for the test's DevServer")


def _isolate(config: pytest.Config) -> None:
    if _SHARED_SERVER in config.stash:
        return
    config.stash[_SHARED_SERVER] = None
    environment, spools = pytest.MonkeyPatch(), tempfile.mkdtemp(prefix="pug-spool-")
    environment.setenv("PUG_SPOOL_DIR", spools)
    config.add_cleanup(environment.undo)
    atexit.register(_remove_spools, spools)
    if config.getini("pug_shared_server"):
        try:
            server = config.stash[_SHARED_SERVER] = DevServer().__enter__()
        except MissingExtraError as error:
            raise pytest.UsageError(f"pug_shared_server: {error}") from None
        _point_at(server, environment)
        config.add_cleanup(server.__exit__)
        config.add_cleanup(lambda: _quieten(server))


def _remove_spools(folder: str) -> None:
    process.exit()  # Clients that are still open would write there after us.
    shutil.rmtree(folder, ignore_errors=True)


def _point_at(server: DevServer, environment: pytest.MonkeyPatch) -> None:
    environment.setenv("PUG_ENDPOINT", server.url)
    environment.setenv("PUG_API_KEY", server.api_key)


def _quieten(server: DevServer) -> None:
    """Take delivery of what clients still hold, so that it cannot turn up in a later test."""
    server.recover()
    settle(pipelines_to(server.url), _SETTLE_SECONDS)


@pytest.fixture
def pug_server(
    request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch
) -> Iterator[DevServer]:
    """Give an empty dev server, with PUG_ENDPOINT and PUG_API_KEY pointing at it."""
    marker = request.node.get_closest_marker("pug_server")
    if (shared := request.config.stash[_SHARED_SERVER]) and not marker:
        _quieten(shared)
        shared.reset()
        _point_at(shared, monkeypatch)
        yield shared
        _quieten(shared)
        return
    with DevServer(**(marker.kwargs if marker else {})) as server:
        _point_at(server, monkeypatch)
        yield server
        _quieten(server)


class _FixtureClient(Client):
    # A test's loop has often ended by the time that a plain fixture can close the client.
    _borrows_loops = False


@contextmanager
def _closing(client: _C) -> Iterator[_C]:
    yield client
    client._pipeline.own_thread.call(client._close(None))


@pytest.fixture
def pug_client(pug_server: DevServer) -> Iterator[Client]:
    """Give a ``Client`` that sends to ``pug_server`` and reads from it."""
    with _closing(_FixtureClient(pug_server.api_key, endpoint=pug_server.url)) as client:
        yield client
        pug_server.recover()


@pytest.fixture
def pug_sync_client(pug_server: DevServer) -> Iterator[SyncClient]:
    """Give a ``SyncClient`` that sends to ``pug_server`` and reads from it."""
    with SyncClient(pug_server.api_key, endpoint=pug_server.url) as client:
        yield client
        pug_server.recover()


@pytest.fixture
def pug_recorder() -> Iterator[RecordingClient]:
    """Give a ``Client`` that keeps what it would send, with no server and no extra."""
    with _closing(RecordingClient()) as client:
        yield client


@pytest.fixture
def pug_sync_recorder() -> Iterator[SyncRecordingClient]:
    """Give a ``SyncClient`` that keeps what it would send, with no server and no extra."""
    with SyncRecordingClient() as client:
        yield client
