import asyncio

import pytest

import pug_async
from pug_async import RpcError, to_dict
from pug_async.pipeline.spool import SpoolFile
from pug_proto.shared.profiles.v1.profiles_pb2 import DeleteDataSubjectRequest
from tests.support import eventually


@pytest.fixture
async def pug(server, monkeypatch):
    """Sends only when it is flushed, however loaded the machine is."""
    monkeypatch.setattr("pug_async.reads._erasure._HEAD_START", 30)
    async with client(server) as pug:
        yield pug


@pytest.fixture
async def ada(pug):
    """A stored person, with one alias that has an event and one that has none."""
    await pug.identify("ada", {"plan": "pro"}, anonymous_id="anon-seen")
    await pug.identify("ada", anonymous_id="anon-unseen")
    await pug.identify("bob", anonymous_id="anon-bob")
    await pug.track("anon-seen", "stored")
    assert await pug.flush()
    return await pug.profiles.get_by_external_id("ada")


def client(server, **options):
    options |= {"max_wait": 600, "close_timeout": 0}
    return pug_async.Client(server.api_key, endpoint=server.url, **options)


def queued(server):
    return sorted(event.distinct_id for event in server.events if event.kind == "queued")


@pytest.mark.parametrize("by", ["external id", "profile id", "alias", "data subject"])
async def test_nothing_queued_under_any_id_brings_a_person_back(server, pug, ada, by):
    await pug.identify("ada", {"plan": "team"}, anonymous_id="anon-pending")
    others = ["anon-bob", "anon-stranger", "bob"]
    for person in ["ada", ada.id, "anon-seen", "anon-unseen", "anon-pending", *others]:
        await pug.track(person, "queued")
    erase = pug.profiles.delete_data_subject if by == "data subject" else pug.profiles.delete
    started = await erase({"profile id": ada.id, "alias": "anon-seen"}.get(by, "ada"))
    ended = await pug.profiles.wait_for_deletion(started.request_id)
    await pug.flush()
    assert (to_dict(ended)["status"], queued(server), pug.stats.dropped) == ("completed", others, 6)
    assert not await pug.profiles.exists("ada")
    await pug.track("ada", "later")
    await pug.flush()
    assert await pug.profiles.exists("ada")


@pytest.mark.usefixtures("ada")
async def test_other_clients_spools_are_covered_too(server, pug):
    async with client(server) as live, client(server) as gone:
        for other in (live, gone):
            for person in ("ada", "anon-unseen", "bob"):
                await other.track(person, "queued")
            await other.persist()
        server.fail("unavailable", times=None, procedure="BatchCreate")
        await gone.close()
        started = await pug.profiles.delete("ada")
        await pug.profiles.wait_for_deletion(started.request_id)
        server.recover()
        await live.flush()
        await pug.flush()
    assert queued(server) == ["bob", "bob"]


@pytest.mark.usefixtures("ada")
async def test_dead_letters_go_too(server, tmp_path):
    async with client(server, spool=tmp_path, on_error=lambda _: None) as pug:
        server.fail("invalid_argument", times=None, procedure="BatchCreate")
        for person in ("ada", "anon-unseen", "bob"):
            await pug.track(person, "queued")
        await pug.flush()
        await pug.profiles.delete("ada")
    (spool,) = SpoolFile.find_all(tmp_path)
    assert [item.distinct_id for item, _ in spool.items(only_dead=True)] == ["bob"]


@pytest.mark.usefixtures("ada")
async def test_a_data_subject_is_never_taken_for_an_alias(server, pug):
    await pug.track("bob", "queued")
    await pug.profiles.delete_data_subject("anon-bob")
    await pug.flush()
    assert queued(server) == ["bob"]


@pytest.mark.usefixtures("ada")
async def test_while_pug_is_down_the_queue_is_cleared_and_the_call_fails(server, pug):
    await pug.track("ada", "queued")
    server.fail("unavailable", times=None, retry_after=60)
    with pytest.raises(RpcError, match="unavailable"):
        await pug.profiles.delete("ada")
    server.recover()
    await pug.flush()
    assert queued(server) == []
    assert await pug.profiles.exists("ada")


@pytest.mark.usefixtures("ada")
async def test_nobody_is_erased_before_their_aliases_are_known(server, pug):
    await pug.track("anon-unseen", "queued")
    server.hang(times=None, procedure="Get")
    with pytest.raises(RpcError, match="nothing was erased"):
        await pug.profiles.delete_data_subject("ada", timeout=2)
    assert "DeleteDataSubject" not in {request.method for request in server.requests}


async def test_a_silent_pug_does_not_put_off_the_discarding(server, pug, monkeypatch):
    monkeypatch.setattr("pug_async.reads._erasure._HEAD_START", 0.01)
    server.hang(times=None)
    await pug.track("ada", "queued")
    erasing = asyncio.create_task(pug.profiles.delete("ada", timeout=60))
    await eventually(lambda: pug.stats.dropped)
    erasing.cancel()
    with pytest.raises(asyncio.CancelledError):
        await erasing


async def test_a_person_who_was_only_queued(server, pug):
    await pug.identify("new")
    with pytest.raises(RpcError, match="not_found"):
        await pug.profiles.delete("new")
    await pug.flush()
    assert not server.identifies


async def test_a_request_in_flight_lands_before_the_erasure(server, pug):
    server.delay(0.5, procedure="BatchCreate")
    await pug.track("ada", "queued")
    flushing = asyncio.create_task(pug.flush())
    await eventually(lambda: server.requests)
    started = await pug.profiles.delete_data_subject("ada")
    assert await flushing
    assert (await pug.profiles.wait_for_deletion(started.request_id)).events_identified == 1


def test_the_sync_client_erases(server):
    with pug_async.SyncClient(server.api_key, endpoint=server.url) as pug:
        pug.identify(42)
        pug.flush()
        pug.track(42, "queued")
        pug.profiles.wait_for_deletion(pug.profiles.delete(42).request_id)
        pug.flush()
        assert not pug.profiles.exists(42)


@pytest.mark.usefixtures("ada")
async def test_a_delete_whose_reply_is_lost_is_no_not_found(server, pug):
    server.lose_reply(procedure="Delete")
    started = await pug.profiles.delete("anon-seen")
    assert (await pug.profiles.wait_for_deletion(started.request_id)).external_id == "ada"
    assert [await pug.profiles.exists(person) for person in ("ada", "bob")] == [False, True]


async def test_one_unanswered_poll_does_not_use_up_the_wait(server, pug):
    started = await pug.profiles.delete_data_subject("ada")
    server.hang(procedure="GetDeletionRequest")
    async with client(server, timeout=0.5) as impatient:
        ended = await impatient.profiles.wait_for_deletion(started.request_id, timeout=60)
    assert to_dict(ended)["status"] == "completed"


@pytest.mark.parametrize("nobody", ["", None, DeleteDataSubjectRequest(external_id="")])
async def test_an_erasure_without_an_id_is_never_sent(server, pug, nobody):
    with pytest.raises(ValueError, match="external_id: must be a non-empty"):
        await pug.profiles.delete_data_subject(nobody)
    assert not server.requests


@pytest.mark.usefixtures("ada")
async def test_a_client_with_a_broker_reads_from_pug_and_clears_its_own_queue(server, tmp_path):
    async with client(server, broker=f"sqlite:///{tmp_path}/broker.db") as pug:
        for person in ("ada", "anon-unseen", "bob"):
            await pug.track(person, "queued")
        await pug.profiles.delete("ada")
        assert [profile.external_id async for profile in pug.profiles.list()] == ["bob"]
        assert ((await pug.flush()).delivered, pug.stats.dropped) == (1, 2)


async def test_a_client_with_a_broker_and_no_key_asks_for_one(server, tmp_path, monkeypatch):
    monkeypatch.delenv("PUG_API_KEY", raising=False)
    options = {"endpoint": server.url, "broker": f"sqlite:///{tmp_path}/broker.db"}
    async with pug_async.Client(**options) as pug:
        await pug.track("ada", "queued")
        for read in (pug.profiles.get, pug.profiles.delete):
            with pytest.raises(ValueError, match="api_key"):
                await read("ada")
        assert (await pug.flush()).delivered == 1
