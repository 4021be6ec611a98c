import asyncio
import sqlite3
import sys
import tempfile
import threading
from contextlib import closing

import aiohttp
import pytest

from pug_async import MissingExtraError, PugError, SyncClient
from pug_async.testing import DevServer
from tests.devserver.calls import event
from tests.support import eventually


async def test_faults_take_turns_and_only_for_their_procedure(api, server):
    server.fail("unauthenticated", procedure="Identify")
    server.fail(503, times=2, retry_after=6.5, message="<down>")
    server.fail("internal", times=None)
    page = await api.post("BatchCreate")
    assert (page.content_type, page.headers["Retry-After"]) == ("text/html", "7")
    assert "&lt;down&gt;" in await page.text()
    assert (await api.attempt("Identify"))["message"] == "invalid API key"
    for _ in range(3):
        await api.post("BatchCreate")
    server.recover()
    await api.send(event())
    assert [each.status for each in server.requests] == [503, 401, 503, 500, 500, 200]
    assert [each.code for each in server.requests][:2] == [None, "unauthenticated"]


async def test_a_lost_reply_is_stored_and_a_hang_is_not(api, server):
    server.lose_reply()
    with pytest.raises(aiohttp.ClientConnectionError):
        await api.send(event(kind="stored"))
    server.hang()
    hanging = asyncio.create_task(api.send(event(kind="lost")))
    await eventually(lambda: len(server.requests) == 2)
    await api.send(event(kind="next"))
    assert not hanging.done()
    server.recover()
    with pytest.raises(aiohttp.ClientConnectionError):
        await hanging
    assert [each.kind for each in server.events] == ["stored", "next"]
    assert [each.status for each in server.requests] == [None, None, 200]


async def test_a_delayed_batch_is_stored_after_its_caller_has_gone(api, server):
    server.delay(600)
    sending = asyncio.create_task(api.send(event()))
    await eventually(lambda: server.requests)
    sending.cancel()
    await asyncio.wait([sending])
    assert server.events == []
    server.recover()
    assert await eventually(lambda: server.events)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda s: s.fail("down"),
        lambda s: s.fail(42),
        lambda s: s.fail(503, times=0),
        lambda s: s.hang(procedure="Create"),
        lambda s: s.delay(-1),
        lambda _: DevServer(api_key="pub_1"),
        lambda _: DevServer(host="0.0.0.0"),
    ],
)
def test_mistakes_are_refused(mistake):
    with pytest.raises(ValueError, match=r"must|one key"):
        mistake(DevServer())


def test_it_leaves_no_thread_or_file_even_with_a_request_hanging(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with DevServer() as server, SyncClient(server.api_key, endpoint=server.url) as pug:
        server.hang(times=None)
        pug.track("u", "seen")
        asyncio.run(eventually(lambda: pug.flush(0.01).pending and server.requests))
        pug.close(0)
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    assert not [each for each in threading.enumerate() if each.name.startswith("pug-dev")]


def test_data_is_kept_in_a_folder_unless_a_later_release_wrote_it(tmp_path):
    with DevServer(data=tmp_path) as first, SyncClient("prv_1", endpoint=first.url) as pug:
        pug.identify("ada", {"plan": "pro"})
    with (
        DevServer(data=tmp_path, port=first.port) as second,
        SyncClient("prv_1", endpoint=second.url) as pug,
    ):
        assert pug.profiles.get_by_external_id("ada").properties["plan"] == "pro"

    [file] = tmp_path.iterdir()
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 99")
    before = file.read_bytes()
    with pytest.raises(PugError, match="later pug-async"), DevServer(data=tmp_path):
        pass
    assert file.read_bytes() == before


def test_an_erased_person_is_gone_from_the_files(tmp_path):
    with DevServer(data=tmp_path) as server, SyncClient("prv_1", endpoint=server.url) as pug:
        pug.identify("ada", {"email": "very-private"})
        pug.track("ada", "seen", {"note": "very-private"})
        assert pug.flush()
        pug.profiles.delete_data_subject("ada")
        assert not [each for each in tmp_path.iterdir() if b"very-private" in each.read_bytes()]


async def test_a_taken_port_raises(server):
    with pytest.raises(OSError, match="bind"):
        async with DevServer(port=server.port):
            pass


async def test_reset_forgets_everything(api, server):
    once = event()
    await api.send(once)
    server.fail(503)
    server.reset()
    assert server.events == server.requests == []
    assert await api.people() == []
    await api.send(once)
    assert len(server.events) == 1


@pytest.mark.parametrize("options", [{"record": False}])
async def test_without_a_record_nothing_grows_in_memory(api, server):
    await api.send(event())
    assert (server.events, server.requests, await api.people()) == ([], [], ["u"])


async def test_health_checks_need_no_key(api, server):
    for path in ("/healthz", "/readyz"):
        async with api.session.get(server.url + path) as response:
            assert response.status == 200


def test_a_missing_extra_gives_the_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "protovalidate", None)
    with pytest.raises(MissingExtraError, match=r"pug-async\[dev-server\]"):
        DevServer()
