"""``track``, ``identify`` and ``profiles``."""

import csv
import io
import json
import sys

import pytest

from pug_async.cli import main
from pug_async.testing import DevServer


@pytest.fixture
def server(monkeypatch):
    with DevServer() as server:
        monkeypatch.setenv("PUG_API_KEY", server.api_key)
        monkeypatch.setenv("PUG_ENDPOINT", server.url)
        yield server


@pytest.fixture
def run(capsys, server):
    def run(*arguments, status=0):
        assert main(arguments) == status
        return capsys.readouterr()

    return run


def test_track(server, run):
    values = ["zip=01234", "rows:=12", "url=a=b", '{"ok": true}']
    run("track", "u", "export", *values, "--timestamp", "2026-01-02T03:04:05Z")
    (event,) = server.events
    assert event.properties == {"zip": "01234", "rows": 12, "url": "a=b", "ok": True}
    assert event.timestamp.isoformat() == "2026-01-02T03:04:05+00:00"


@pytest.mark.parametrize("bad", [["ok", "loose"], ["ok", "n:=x"], ["ok", "{"], ["not a kind"]])
def test_bad_input_sends_nothing(server, run, bad):
    assert run("track", "u", *bad, status=1).err.startswith("pug-async: ")
    assert not server.events


def test_in_an_outage_the_event_waits_for_the_next_command(server, run):
    server.fail("unavailable", times=None)
    assert "spool send" in run("track", "u", "first", "--timeout", "0.3", status=75).err
    server.recover()
    run("track", "u", "second")
    assert [event.kind for event in server.events] == ["first", "second"]


@pytest.mark.parametrize(
    ("command", "procedure"),
    [(("track", "u", "x"), "BatchCreate"), (("identify", "u"), "BatchIdentify")],
)
def test_the_status_is_of_this_call_and_not_of_an_older_one(server, run, command, procedure):
    server.fail("unavailable", times=None)
    run("track", "u", "old", "--timeout", "0.3", status=75)
    server.recover()
    server.fail("invalid_argument", procedure="BatchCreate")
    assert "refused (1 from an earlier command)" in run(*command).err
    server.fail("invalid_argument", procedure=procedure, times=None)
    assert "pug-async: refused: " in run(*command, status=1).err


def test_values_may_follow_an_option(server, run):
    run("identify", "ada", "--anonymous-id", "anon-1", "plan=pro", "seats:=2")
    assert server.traits("ada") == {"plan": "pro", "seats": 2}


def test_a_wrong_key_is_no_passing_fault(server, run):
    server.fail("unauthenticated", message="invalid API key", times=None)
    said = run("identify", "u", status=1).err
    assert "invalid API key" in said
    assert "repeat it only with another key" in said


def test_identify_get_list_and_delete(run):
    run("identify", "ada", "seats:=9", "--anonymous-id", "anon-1")
    run("identify", "bob", "seats:=2")
    ada = json.loads(run("profiles", "get", "ada").out)
    assert ada["properties"] == {"seats": 9}
    assert json.loads(run("profiles", "get", "anon-1").out) == ada
    for condition in ("seats>=5", "seats=9", "seats == 9"):
        assert json.loads(run("profiles", "list", "--where", condition).out) == ada
    assert len(run("profiles", "list", "--limit", "1").out.splitlines()) == 1
    assert run("profiles", "delete", "ada", "--wait").out.split()[-1] == "completed"
    assert "not_found" in run("profiles", "get", "ada", status=1).err


def test_a_terminal_gets_a_table_with_no_escape_codes(run, monkeypatch):
    run("identify", "a\x1b[2Jb", "note=\x9b2J")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for arguments in (["list"], ["get", "a\x1b[2Jb"]):
        text = run("profiles", *arguments).out
        assert r"a\x1b[2Jb" in text
        assert text.replace("\n", "").isprintable()


def test_a_terminal_is_asked_before_an_erasure(server, run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert "Nothing was erased" in run("profiles", "delete", "ada", status=1).err
    assert not server.requests


def test_csv_cells_are_never_formulas(run):
    risky = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t1", "\uff1d1"]
    for person in [*risky, "a;=1"]:
        run("identify", "--", person, "f==1")
    text = run("profiles", "list", "--format", "csv").out
    rows = list(csv.DictReader(io.StringIO(text)))
    assert {row["external_id"] for row in rows} == {"a;=1", *(f"'{each}" for each in risky)}
    assert {row["properties"] for row in rows} == {'{"f":"=1"}'}
    assert '"a;=1"' in text


def test_delete_sends_nothing_that_the_spool_holds_for_the_person(server, run, monkeypatch):
    monkeypatch.setattr("pug_async.reads._erasure._HEAD_START", 30)
    run("identify", "ada")
    server.fail("unavailable", times=None)
    run("track", "ada", "queued", "--timeout", "0.3", status=75)
    server.recover()
    run("profiles", "delete", "ada")
    run("track", "bob", "later")
    sent = [each for each in server.requests if each.method == "BatchCreate" and each.status == 200]
    assert [event.distinct_id for each in sent for event in each.message.events] == ["bob"]
