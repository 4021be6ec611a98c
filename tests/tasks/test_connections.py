"""URLs, TLS, users' own connections, and what must stay out of logs."""

import logging
import sqlite3
import traceback
from contextlib import closing

import aio_pika
import pytest
from redis.asyncio import Redis

from pug_async.tasks import App, BrokerError, Worker
from tests.support.brokers import PASSWORD
from tests.support.client import run_cleanly


async def round_trip(broker, store=None):
    async with App(broker, store=store) as app:
        echo = app.task(name="echo", queue="own")(lambda payload, ctx: payload)
        async with Worker(app):
            assert await app.result(await echo.submit("é"), 30) == "é"


async def test_tls_is_used_and_verified(redis, rabbitmq):
    def secure(server, scheme):
        return (
            server.fresh_url()
            .replace(scheme, f"{scheme}s", 1)
            .replace(f":{server.port}", f":{server.tls_port}")
        )

    urls = secure(rabbitmq, "amqp"), secure(redis, "redis")
    await round_trip(
        f"{urls[0]}&cafile={rabbitmq.ca_file}", f"{urls[1]}&ssl_ca_certs={redis.ca_file}"
    )
    for url in urls:
        async with App(url) as app:
            with pytest.raises(BrokerError, match="CERTIFICATE_VERIFY_FAILED"):
                await app.submit("echo")


async def test_own_connections_are_used_and_left_open(redis, rabbitmq, tmp_path):
    with closing(sqlite3.connect(tmp_path / "own.db")) as db:
        await round_trip(db)
        assert db.execute("SELECT count(*) FROM records").fetchone() == (1,)
    for protocol in (2, 3):
        async with Redis.from_url(redis.url, decode_responses=True, protocol=protocol) as client:
            await round_trip(client)
            assert await client.exists("pug:queues")
    async with await aio_pika.connect_robust(rabbitmq.url) as connection:
        await round_trip(connection, tmp_path / "store.db")
        assert await connection.channel()


async def test_passwords_reach_no_log_or_error(redis, rabbitmq, caplog, nowhere):
    caplog.set_level(logging.DEBUG)
    await round_trip(rabbitmq.fresh_url(), redis.fresh_url())
    said = []
    for server in (redis, rabbitmq):
        wrong = server.url.replace(PASSWORD, f"{PASSWORD}-wrong")
        for url in (wrong, server.url.replace(f"127.0.0.1:{server.port}", nowhere)):
            async with App(url) as app:
                with pytest.raises(BrokerError) as caught:
                    await app.submit("echo")
                said += [*traceback.format_exception(caught.value), repr(app)]
                said.append((await app.admin.health()).problem)
    assert PASSWORD not in caplog.text + "".join(said)


@pytest.mark.parametrize(
    "url",
    [
        "kafka://u:hunter2@127.0.0.1",
        "hunter2",
        "redis://:hunter2/x@127.0.0.1/0",
        "redis://:12/hunter2@127.0.0.1/0",
        "redis://:hunter2@127.0.0.1/zero",
        "redis://:hunter2@127.0.0.1/0?no_such_option=1",
        "amqp://u:hunter2#@127.0.0.1/",
        "amqp://u:hunter2@127.0.0.1:port/",
        "amqp://u:hunter2@127.0.0.1/?heartbeat=often",
        "sqlite://hunter2",
        "sqlite:///:memory:",
    ],
)
def test_a_bad_url_is_refused_at_once_and_not_repeated(url):
    with pytest.raises(ValueError, match=r"URL|file") as caught:
        App(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


async def test_a_file_that_is_not_ours_or_is_newer_is_left_alone(tmp_path):
    await round_trip(newer := tmp_path / "newer.db")
    assert newer.stat().st_mode & 0o077 == 0
    for path, statement, advice in [
        (newer, "PRAGMA user_version = 2", "upgrade"),
        (tmp_path / "theirs.db", "CREATE TABLE users (name)", "its own"),
    ]:
        with closing(sqlite3.connect(path)) as db:
            db.execute(statement)
        before = path.read_bytes()
        async with App(path) as app:
            with pytest.raises(BrokerError, match=advice):
                await app.submit("echo")
        assert path.read_bytes() == before


def test_brokers_load_only_when_asked_for_and_a_missing_extra_is_named():
    output = run_cleanly("""
        assert not any(name.startswith("pug_async.brokers") for name in sys.modules)
        sys.modules["redis"] = sys.modules["aio_pika"] = sys.modules["prometheus_client"] = None
        from pug_async.tasks import App
        App()
        for url in ("redis://127.0.0.1", "amqp://127.0.0.1"):
            try:
                App(url)
            except pug_async.MissingExtraError as error:
                print(error)
    """)
    assert "pug-async[redis]" in output
    assert "pug-async[rabbitmq]" in output
