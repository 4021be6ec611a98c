import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest

from pug_async.tasks import App
from tests.support.brokers import rabbitmq_server, redis_server


class Place(NamedTuple):
    kind: str
    url: str
    store: str | None = None


@pytest.fixture(scope="package")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture(scope="package")
def rabbitmq():
    with rabbitmq_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis", "rabbitmq"])
def place(request, tmp_path):
    """An empty broker of each kind. Parametrize it indirectly to choose fewer."""
    file = f"sqlite:///{tmp_path}/tasks.db"
    if request.param == "sqlite":
        return Place("sqlite", file)
    kind, _, store = request.param.partition("+")
    url = request.getfixturevalue(kind).fresh_url()
    if kind == "redis" or store == "nothing":
        return Place(kind, url)
    return Place(kind, url, file if store else request.getfixturevalue("redis").fresh_url())


@pytest.fixture
async def app(place):
    async with App(place.url, store=place.store, name="shop") as app:
        yield app


@pytest.fixture
def command(tmp_path):
    """Starts ``pug-async`` in the background, where it can import ``doomed:app``."""
    started = []

    def start(place, *arguments, **variables):
        environment = os.environ | {"PUG_BROKER": place.url, "PUG_STORE": place.store or ""}
        environment |= {"PYTHONPATH": str(Path(__file__).parent), **variables}
        log = tmp_path / f"{len(started)}.log"
        with log.open("w") as output:
            process = subprocess.Popen(
                [sys.executable, "-m", "pug_async", *map(str, arguments)],
                cwd=tmp_path,
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        process.log = log.read_text
        started.append(process)
        return process

    yield start
    for process in started:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
