"""Use one extra's feature, where only that extra is installed. With none, check the hints."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import pug_async
from pug_async.tasks import App, BrokerError, Worker
from pug_async.testing import DevServer, RecordingClient, assert_tracked


async def dev_server() -> None:
    """Send an event and read it back."""
    async with DevServer() as server, pug_async.Client("prv_k", endpoint=server.url) as pug:
        await pug.track("u", "k")
        assert await pug.flush()
        assert await pug.profiles.exists("u")


async def reach(scheme: str) -> None:
    """Get as far as finding that nothing listens at the address in ``PUG_ENDPOINT``."""
    try:
        async with App(os.environ["PUG_ENDPOINT"].replace("http", scheme)) as app:
            await app.submit("task", None)
    except BrokerError:
        return
    raise AssertionError("a broker answered")


async def msgpack() -> None:
    """Publish and consume a message."""
    app, bodies = App(), asyncio.Queue()

    @app.consume("logs")
    async def logs(body, _):
        bodies.put_nowait(body)

    async with app, Worker(app):
        await app.publish("logs", {"a": 1}, content_type="application/msgpack")
        assert await asyncio.wait_for(bodies.get(), 30) == {"a": 1}


async def metrics() -> None:
    """Render the queues' metrics."""
    async with App() as app:
        assert "pug_workers" in await app.admin.metrics()


async def importer() -> None:
    """Import a file."""
    from pug_async.importer import Options, import_file

    await asyncio.to_thread(Path("a.csv").write_text, "user_id,event,time\nu,k,14 Mar 2026\n")
    async with RecordingClient() as pug:
        await import_file(pug, "a.csv", Options(timezone="Europe/Berlin"))
        assert_tracked(pug, "u", "k")


async def temporal() -> None:
    """Build the plugin."""
    from pug_async.temporal import PugPlugin

    PugPlugin(RecordingClient(), keys=["a secret that is long enough to be a key"])


FEATURES = {
    "dev-server": dev_server,
    "redis": lambda: reach("redis"),
    "rabbitmq": lambda: reach("amqp"),
    "msgpack": msgpack,
    "metrics": metrics,
    "import": importer,
    "temporal": temporal,
}


def check_hints() -> None:
    """The core works alone, and each feature that needs more says what to install."""
    for extra, feature in FEATURES.items():
        hint = "no error"
        try:
            asyncio.run(feature())
        except pug_async.MissingExtraError as error:
            hint = str(error)
        assert f'pip install "pug-async[{extra}]"' in hint, (extra, hint)
    demo = subprocess.run([sys.executable, "-m", "pug_async", "demo"], capture_output=True)
    [line] = demo.stderr.decode().splitlines()
    assert "pug-async[dev-server]" in line


if __name__ == "__main__":
    asyncio.run(FEATURES[sys.argv[1]]()) if sys.argv[1] else check_hints()
