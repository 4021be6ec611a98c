"""Every row arrives once."""

import asyncio
import json
import os
import sqlite3
import sys
import time
from contextlib import closing
from dataclasses import asdict
from pathlib import Path

import pytest

from pug_async import Client, RpcError
from pug_async.errors import PugError
from pug_async.importer import BadImportError, Options, Throttle, import_file, import_files
from pug_async.testing import DevServer
from tests.support import eventually

TOP = "user_id,event,time,x\n"


def batches(server):
    return [[event.event_id for event in request.message.events] for request in server.requests]


def counts(progress):
    return progress.sent, progress.rejected, progress.skipped


def rejects(progress):
    return [json.loads(line) for line in Path(progress.rejects).read_text().splitlines()]


async def test_a_second_import_sends_nothing(client, server, history):
    assert counts(await import_file(client, history(1200))) == (1200, 0, 0)
    assert counts(await import_file(client, history(1200))) == (0, 0, 1200)
    assert [len(batch) for batch in batches(server)] == [1000, 200]
    assert [event.properties["n"] for event in server.events] == list(range(1200))


async def test_overlapping_files_send_only_what_is_new(client, server, history):
    results = await import_files(client, [history(10, "a.csv"), history(15, "b.csv", first=5)])
    assert [counts(result) for result in results] == [(10, 0, 0), (5, 0, 5)]
    assert results[1].skips == {"overlap": 5}


async def test_rows_that_two_files_share_can_follow_as_separate_events(client, server, write):
    files = [write("user_id,event\n" + "u,k\n" * n, f"{n}.csv") for n in (1, 2, 3)]

    async def outcomes(overlap, **flags):
        options = Options(timestamp="2026-01-02T03:04Z", overlap=overlap)
        return [(r.sent, r.skips) for r in await import_files(client, files, options, **flags)]

    assert await outcomes("skip") == [(1, {}), (1, {"overlap": 1}), (1, {"overlap": 2})]
    assert await outcomes("send") == [(n, {"already_sent": 1}) for n in (0, 1, 2)]
    assert sum(map(len, batches(server))) == len(server.events) == 6
    for overlap in ("skip", "send"):
        assert await outcomes(overlap) == [(0, {"already_sent": n}) for n in (1, 2, 3)]


async def test_a_file_that_is_extended_or_moved_is_not_another_file(client, history, tmp_path):
    options = Options(overlap="send")
    await import_file(client, history(2), options)
    path = history(3)
    assert counts(await import_file(client, path, options)) == (1, 0, 2)
    moved = path.rename(tmp_path / "moved.csv")
    assert (await import_file(client, moved, options)).skips == {"already_sent": 3}
    assert counts(await import_file(client, history(4, moved.name), options)) == (1, 0, 3)


async def test_rows_with_one_id_in_two_files_are_one_event(client, write):
    content = "user_id,event,time,event_id\nu,k,1700000000,e1\n"
    files = [write(content, "a.csv"), write(content + "\n", "b.csv")]
    _, second = await import_files(client, files, Options(overlap="send"))
    assert second.skips == {"already_sent": 1}


async def test_another_project_has_its_own_checkpoint(client, history):
    await import_file(client, history(3))
    async with DevServer() as other:
        assert (await import_file(Client("prv_other", endpoint=other.url), history(3))).sent == 3


async def test_identical_rows_stay_separate_events(client, server, write):
    row = "u,k,1700000000,1\n"
    await import_file(client, write(TOP + row * 1002))
    assert counts(await import_file(client, write(TOP + row * 1003))) == (1, 0, 1002)
    assert len(server.events) == 1003


async def test_a_row_keeps_its_own_id(client, server, write):
    own = "0195604a-7c00-4a11-8f00-5d1c0e7b9a01"
    rows = [f"u,k,1700000000,{event_id}\n" for event_id in (own.upper(), "e1", "", own)]
    result = await import_file(client, write("user_id,event,time,event_id\n" + "".join(rows)))
    assert server.events[0].event_id == own
    assert server.events[1].properties == {"source_event_id": "e1"}
    assert [entry["line"] for entry in rejects(result)] == [5]


async def test_a_mended_file_sends_only_the_mended_row(client, server, write):
    result = await import_file(client, write(TOP + "a,k,1700000000,1\nb,k,soon,=1+1\n"))
    assert rejects(result) == [
        {
            "file": result.file,
            "line": 3,
            "reason": "time: it is not a date and time",
            "row": {"user_id": "b", "event": "k", "time": "soon", "x": "=1+1"},
        }
    ]
    assert sys.platform == "win32" or Path(result.rejects).stat().st_mode & 0o077 == 0
    mended = await import_file(client, write(TOP + "a,k,1700000000,1\nb,k,1700000001,2\n"))
    assert counts(mended) == (1, 0, 1)
    assert not Path(result.rejects).exists()


async def test_mending_a_cell_that_made_a_column_text_sends_only_its_row(client, write):
    rows = (
        "user_id,event,time,x,y\na,k,1700000000,1.50,TRUE\nb,k,1700000000,20,false\nc,k,1700000000,"
    )
    await import_file(client, write(rows + "ten,maybe"))
    assert counts(await import_file(client, write(rows + "10,true"))) == (1, 0, 2)


async def test_one_file_can_give_events_and_people(client, history):
    await import_file(client, history(2))
    assert (await import_file(client, history(2), Options(profiles=True))).sent == 2


async def test_other_options_would_duplicate_so_they_need_resend(client, server, history):
    await import_file(client, history(3))
    with pytest.raises(BadImportError, match=r"other options.*--resend"):
        await import_file(client, history(3), Options(skip=["n"]))
    assert (await import_file(client, history(3), Options(skip=["n"]), resend=True)).sent == 3


async def test_resend_has_the_same_ids(client, server, history):
    await import_file(client, history(3))
    assert (await import_file(client, history(3), resend=True)).sent == 3
    first, second = batches(server)
    assert first == second


async def test_resending_overlapping_files_sends_each_row_once(client, history):
    files = [history(10, "a.csv"), history(15, "b.csv", first=5)]
    await import_files(client, files)
    assert [result.sent for result in await import_files(client, files, resend=True)] == [10, 5]


async def test_no_file_is_sent_while_another_is_ambiguous(client, server, history, write):
    with pytest.raises(BadImportError, match=r"late\.csv.*--timezone"):
        await import_files(client, [history(3), write(TOP + "u,k,2026-01-01,\n", "late.csv")])
    assert not server.requests


async def test_the_rejects_file_never_replaces_other_data(client, history):
    path = history(3)
    with pytest.raises(BadImportError, match="holds other data"):
        await import_file(client, path, rejects=path)
    assert path.exists()


async def test_wide_rows_make_small_requests(client, server, write):
    await import_file(client, write(TOP + f"u,k,1700000000,{'x' * 1000}\n" * 600))
    assert len(server.events) == 600
    assert max(len(request.body) for request in server.requests) <= 512 * 1024


async def test_what_pug_refuses_is_rejected_by_line(write):
    content = f"{TOP}a,k,1700000000,x\nb,k,1700000000,y\nc,k,1700000000,z\n"
    async with DevServer(old=True) as server:
        client = Client("prv_any", endpoint=server.url)
        server.fail("invalid_argument", times=2, message="no")
        result = await import_file(client, write(content))
        assert counts(result) == (2, 1, 0)
        [entry] = rejects(result)
        assert entry["line"] == 2
        assert entry["reason"].startswith("Pug refused it")
        assert counts(await import_file(client, write(content))) == (1, 0, 2)


async def test_a_lost_reply_repeats_the_batch_unchanged(client, server, history):
    server.lose_reply()
    assert (await import_file(client, history(5))).sent == 5
    first, second = batches(server)
    assert first == second


async def test_a_wrong_key_raises_and_promises_no_retry(server, history, caplog):
    with pytest.raises(RpcError, match="Check the key") as caught:
        await import_file(Client("prv_wrong", endpoint=server.url), history(3))
    assert caught.value.code == "unauthenticated"
    assert not caplog.messages


async def test_the_clients_properties_and_hook_apply(server, history):
    client = Client(
        server.api_key,
        endpoint=server.url,
        properties={"imported": True},
        before_send=lambda event: None if event.distinct_id == "u0" else event,
    )
    assert (await import_file(client, history(2))).skips == {"before_send": 1}
    assert server.events[0].properties == {"imported": True, "n": 1}


async def test_each_broker_has_its_own_checkpoint(history, tmp_path):
    for name, sent in [("a", 3), ("b", 3), ("a", 0)]:
        async with Client(broker=f"sqlite:///{tmp_path / name}.db") as client:
            assert (await import_file(client, history(3))).sent == sent


@pytest.mark.parametrize("old", [False, True])
async def test_profiles(write, old):
    options = Options(profiles=True)
    free = "Email,plan,zip,seats\na@b.c,free,01234,2\n,pro,,\n"
    async with DevServer(old=old) as server:
        client = Client("prv_any", endpoint=server.url)
        assert counts(await import_file(client, write(free), options)) == (1, 1, 0)
        assert counts(await import_file(client, write(free), options)) == (0, 1, 1)
        await import_file(client, write("Email,plan,zip\na@b.c,pro,\n"), options)
    assert server.traits("a@b.c") == {"Email": "a@b.c", "plan": "pro", "zip": "01234", "seats": 2}


async def test_a_trait_that_cannot_be_sent_rejects_its_row(read):
    deep = "[" * 50 + "]" * 50
    preview = await read(f'{{"id": 1, "a": {deep}}}\n{{"id": 2, "b": "\\u0000"}}', profiles=True)
    assert [line for line, _ in preview.problems] == [1, 2]


async def test_cancelling_lets_the_batch_land_and_another_machine_carry_on(client, server, write):
    path, seen = write(TOP + "u,k,1700000000,1\n" * 1500 + "bad\n"), []
    server.delay(0.3)
    task = asyncio.create_task(import_file(client, path, checkpoint=False, on_progress=seen.append))
    await eventually(lambda: server.requests)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    position = json.loads(json.dumps(asdict(seen[-1])))["position"]
    assert position["row"] >= 1000
    result = await import_file(client, path, checkpoint=False, resume=position)
    assert counts(result) == (1500, 1, 0)
    assert sum(map(len, batches(server))) == len(server.events) == 1500


async def test_a_position_repeats_its_batch_at_any_rate(client, server, history):
    seen = []
    await import_file(client, history(30), rate=80, checkpoint=False, on_progress=seen.append)
    in_flight = next(p.position for p in seen if p.position.get("flight"))
    await import_file(client, history(30), checkpoint=False, resume=in_flight)
    assert [len(batch) for batch in batches(server)] == [20, 10, 20, 10]
    with pytest.raises(BadImportError, match="changed since the resume position"):
        await import_file(client, history(31), resume=in_flight)
    with pytest.raises(BadImportError, match="later pug-async"):
        await import_file(client, history(30), resume=in_flight | {"version": 2})


async def test_a_rate_is_never_exceeded(client, history):
    started = time.monotonic()
    await import_file(client, history(50), rate=100)
    assert time.monotonic() - started >= 0.49


async def test_a_paused_import_reports_holds_its_file_and_carries_on(client, server, history):
    throttle, seen, path = Throttle(0), [], history(5)
    task = asyncio.create_task(import_file(client, path, rate=throttle, on_progress=seen.append))
    await eventually(lambda: sum(progress.phase == "sending" for progress in seen) > 2)
    assert not server.requests
    with pytest.raises(PugError, match="another process is importing"):
        await import_file(client, path)
    throttle.rate = None
    assert (await task).sent == 5


async def test_a_file_that_changes_stops_the_import(client, history):
    path = history(3)
    with pytest.raises(BadImportError, match="changed while it was read"):
        await import_files(
            client,
            [history(1, "first.csv"), path],
            on_progress=lambda progress: progress.phase == "done" and history(4),
        )


async def test_a_later_checkpoint_is_left_alone(client, history):
    await import_file(client, history(1))
    [path] = Path(os.environ["PUG_SPOOL_DIR"]).rglob("sent.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version=2")
    before = path.read_bytes()
    with pytest.raises(BadImportError, match="later release"):
        await import_file(client, history(2))
    assert path.read_bytes() == before
