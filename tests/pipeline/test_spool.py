import os
import shutil
import sqlite3
import stat
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from pug_async import Identify, RpcError, Stats
from pug_async.pipeline import EVENTS, IDENTIFIES
from pug_async.pipeline.spool import SpoolFile, _shelf

DAY = 86_400


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file())


def dead_letters(folder):
    spools = SpoolFile.find_all(folder.parent)
    return [item for spool in spools for item, _ in spool.items(only_dead=True)]


def left_behind(rig, *numbers, **settings):
    earlier = rig(**settings)
    earlier.track(*numbers)
    earlier.close()


def fill_the_disk(rig):
    """SQLite then answers exactly as it does when the disk is full."""
    rig.desk._spool.shelf.current._db.execute("PRAGMA max_page_count=1")


@pytest.mark.skipif(sys.platform == "win32", reason="POSIX modes")
def test_only_the_user_can_read_it(rig, folder):
    rig().track(0)
    modes = {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in folder.parent.rglob("*")}
    assert modes == {"": 0o700, ".db": 0o600, ".db-wal": 0o600, ".db-shm": 0o600, ".lock": 0o600}


def test_what_was_delivered_is_really_erased_and_a_clean_close_leaves_nothing(rig, folder):
    rig = rig(max_batch_size=1)
    rig.track(0, who="first-person")
    rig.track(1, who="second-person")
    assert b"first-person" in on_disk(folder)
    rig.step()
    rig.desk.upkeep()
    assert b"first-person" not in on_disk(folder)
    rig.step()
    assert b"second-person" not in on_disk(folder)
    rig.close()
    assert list(folder.iterdir()) == []


def test_a_live_clients_spool_is_left_alone_and_a_dead_ones_goes_to_one_heir(rig, folder):
    owner, first, second = rig(), rig(), rig()
    owner.track(0, 1)
    first.track(2)
    first.desk.upkeep()
    assert first.stats.queued == 1
    owner.close()
    for heir in (first, second):
        heir.desk.upkeep()
        heir.run()
    assert (first.arrived(), second.arrived()) == ([0, 1, 2], [])
    assert len(list(folder.glob("*.db"))) == 1


def test_restarts_during_an_outage_leave_one_file(rig, folder):
    for number in range(5):
        left_behind(rig, number)
    assert len(list(folder.glob("*.db"))) == 1
    last = rig()
    last.run()
    assert last.arrived() == list(range(5))


@pytest.mark.parametrize("memory", [False, True])
def test_past_the_bound_the_oldest_go_and_are_reported(rig, memory, monkeypatch):
    monkeypatch.setattr(_shelf, "MAX_MEMORY_BYTES", 40_000)
    rig = rig(folder=None, max_batch_size=4) if memory else rig(max_spool_bytes=40_000)
    for number in range(100):
        rig.track(number, size=1000)
    watch = rig.desk.watch()
    rig.run()
    lost = [event.properties["n"] for _, _, events in rig.reports for event in events]
    assert lost + rig.arrived() == list(range(100))
    assert {reason for reason, _, _ in rig.reports} == {"overflow"}
    assert 28 <= len(rig.arrived()) <= 33
    assert rig.stats.dropped == watch.result().overflowed == len(lost)
    assert not watch.result()


def test_dead_letters_outlast_a_close_and_give_way_first(rig, folder):
    first = rig(max_spool_bytes=40_000)
    first.track(*range(10), who="bad", size=1000)
    first.run()
    first.close()
    assert len(dead_letters(folder)) == 10
    second = rig(max_spool_bytes=40_000)
    second.track(*range(28), size=1000)
    assert [event.properties["n"] for event in dead_letters(folder)] == [5, 6, 7, 8, 9]
    assert second.stats == Stats(queued=28, pending=28)


def test_dead_letters_go_after_seven_days(rig, folder, monkeypatch):
    rig = rig()
    rig.track(0, who="bad")
    rig.run()
    now = time.time_ns()
    for days, left in [(6.9, 1), (7.1, 0)]:
        monkeypatch.setattr(time, "time_ns", lambda days=days: now + int(days * DAY * 1e9))
        rig.desk.upkeep()
        assert len(dead_letters(folder)) == left


@pytest.mark.parametrize(("days", "kept"), [(29, True), (31, False)])
def test_another_project_removes_a_spool_unclaimed_for_thirty_days(rig, folder, days, kept, caplog):
    left_behind(rig, 0)
    [path] = folder.glob("*.db")
    os.utime(path, (time.time() - days * DAY,) * 2)
    stranger = rig(folder=folder.with_name(f"spool-{'1' * 32}"))
    assert (path.exists(), stranger.stats.queued) == (kept, 0)
    assert ("unclaimed for 30 days" in caplog.text) != kept


def test_a_spool_from_a_later_release_is_left_untouched(rig, folder):
    left_behind(rig, 0)
    [path] = folder.glob("*.db")
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA user_version=2")
    os.utime(path, (0, 0))
    before = path.read_bytes()
    later = rig()
    later.track(1)
    later.run()
    later.close()
    assert (later.arrived(), path.read_bytes(), path.stat().st_mtime) == ([1], before, 0)


def test_a_spool_of_format_1_opens_whole(rig, folder):
    folder.mkdir(parents=True)
    with closing(sqlite3.connect(folder / f"{'a' * 16}.db")) as db:
        db.executescript(Path(__file__).with_name("spool_format_1.sql").read_text())
    heir = rig()
    heir.run()
    assert [len(EVENTS.items(body)) for body in heir.server.attempts[:2]] == [2, 1]
    assert heir.arrived() == [1, 2, 3]
    assert [each.traits for each in heir.server.identifies] == [{"plan": "pro"}]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"not a database" * 99,
        lambda data: data[:9000],
        lambda data: data[:100] + bytes(len(data)),
    ],
    ids=["overwritten", "cut short", "zeroed"],
)
def test_a_corrupt_file_is_set_aside_with_one_warning(rig, folder, damage, caplog):
    left_behind(rig, 0)
    [path] = folder.glob("*.db")
    path.write_bytes(broken := damage(path.read_bytes()))
    caplog.clear()
    heir = rig()
    heir.track(1)
    heir.run()
    heir.desk.upkeep()
    assert heir.arrived() == [1]
    assert Path(f"{path}.damaged").read_bytes() == broken
    assert ["damaged" in message for message in caplog.messages] == [True]


def test_a_flipped_bit_costs_its_batch_only(rig, folder):
    earlier = rig(max_batch_size=1)
    for number, who in enumerate(["u", "victim", "u"]):
        earlier.track(number, who=who)
    earlier.close()
    [path] = folder.glob("*.db")
    path.write_bytes(path.read_bytes().replace(b"victim", b"victin"))
    heir = rig()
    heir.run()
    heir.close()
    assert (heir.arrived(), heir.reports) == ([0, 2], [("damaged", 1, [])])
    assert heir.stats == Stats(queued=3, delivered=2, dropped=1)
    assert [each.name for each in folder.iterdir()] == [f"{path.name}.damaged"]


def test_a_full_disk_warns_once_and_delivery_goes_on(rig, caplog):
    rig = rig()
    rig.track(0)
    fill_the_disk(rig)
    for number in range(1, 6):
        rig.track(number, size=50_000)
    rig.run()
    assert rig.arrived() == list(range(6))
    [warning] = caplog.messages
    assert "disk is full" in warning


def test_what_waited_in_memory_goes_back_to_a_disk_that_works_again(rig, folder):
    folder.parent.write_text("a file is in the way")
    first = rig()
    first.track(0, 1)
    assert not first.desk.sync()
    folder.parent.unlink()
    first.desk.upkeep()
    first.track(2)
    assert first.desk.sync()
    first.close()
    second = rig()
    second.run()
    assert second.arrived() == [0, 1, 2]


@pytest.mark.skipif(sys.platform == "win32", reason="an open file cannot be deleted there")
def test_a_deleted_state_folder_is_made_again_with_everything_in_it(rig, folder, caplog):
    first = rig()
    first.track(0)
    shutil.rmtree(folder.parent)
    first.track(1)
    assert first.desk.sync()
    assert ["was deleted" in message for message in caplog.messages] == [True]
    first.close()
    second = rig()
    second.run()
    assert second.arrived() == [0, 1]


def test_an_erasure_reaches_live_and_dead_clients_and_dead_letters(rig, folder):
    eraser, live, dead = rig(), rig(), rig()
    for each in (eraser, live, dead):
        each.track(0, who="bad-erased")
        each.run()
        each.track(1, who="erased")
        each.track(2, who="other")
        each.track(3, who="anon-erased")
    eraser.identify("erased", {"v": 1}, "anon-erased")
    dead.close()
    live.track(5, who="elsewhere")
    assert eraser.desk.people() == {"bad-erased", "erased", "other", "anon-erased", "elsewhere"}
    eraser.desk.erase(["erased", "bad-erased"])
    live.desk.upkeep()
    assert b"erased" not in on_disk(folder)
    live.track(4, who="erased")  # What comes afterwards is the caller's choice.
    for each in (eraser, live):
        each.run()
    assert (eraser.arrived(), live.arrived(), eraser.server.identifies) == ([2, 2], [2, 5, 4], [])
    assert live.stats == Stats(queued=6, delivered=3, failed=1, dropped=2)


def test_an_erasure_waits_for_a_request_in_flight_and_stops_its_retry(rig):
    rig = rig(max_wait=0)
    rig.track(0, who="erased")
    claim = rig.desk.claim(EVENTS, rig)
    rig.desk.erase(["erased"])
    assert not rig.desk.is_erased()
    rig.server.faults.append("lost reply")
    rig.attempt(claim)
    assert rig.desk.is_erased()
    assert rig.step() is None


def test_an_identify_made_after_an_erasure_survives_a_retry_and_a_restart(rig):
    first = rig()
    first.identify("other", {})
    first.desk.erase(["returning"])
    first.identify("returning", {"v": 2})
    first.server.faults.append(RpcError("unavailable"))
    first.step(IDENTIFIES)
    first.close()
    second = rig()
    second.run()
    assert [each.external_id for each in second.server.identifies] == ["other", "returning"]


def test_a_passing_read_error_loses_nothing_and_holds_no_later_event_up(rig, folder):
    rig = rig()
    rig.track(0)
    rig.desk._spool.shelf.current.disconnect()
    connect = sqlite3.connect

    def no_descriptors(address, **options):
        if address != ":memory:":
            raise sqlite3.OperationalError("unable to open database file")
        return connect(address, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sqlite3, "connect", no_descriptors)
        rig.track(1)
        rig.run()
    assert rig.arrived() == [1]
    rig.desk.upkeep()
    rig.run()
    assert (rig.arrived(), rig.reports, list(folder.glob("*.damaged"))) == ([1, 0], [], [])


def test_with_spools_taken_over_it_is_still_the_oldest_that_go(rig):
    heir, dead = rig(max_spool_bytes=40_000), rig(max_spool_bytes=40_000)
    dead.track(*range(30), size=1000)
    heir.track(*range(30, 60), size=1000)
    dead.close()
    heir.desk.upkeep()
    heir.track(60, size=1000)
    assert heir.stats.dropped == 0
    heir.track(*range(61, 80), size=1000)
    heir.run()
    assert heir.arrived() == list(range(heir.stats.dropped, 80))
    assert heir.stats.dropped > 0


def test_a_folder_that_cannot_be_listed_is_no_failure(rig, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "glob", refuse)
    rig = rig()
    rig.track(0)
    rig.run()
    assert rig.arrived() == [0]


def test_an_erasure_takes_only_the_alias_from_somebody_elses_identify(rig):
    rig = rig()
    rig.identify("bob", {"plan": "pro"}, "anon-shared")
    rig.desk.erase(["ada", "anon-shared"])
    rig.run()
    assert rig.server.identifies == [Identify("bob", {"plan": "pro"})]
