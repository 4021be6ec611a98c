import json
import subprocess
import sys

import pytest

from pug_async import SyncClient
from pug_async.testing import DevServer
from tests.support.client import numbers

KEY, REVOKED = "prv_" + "a" * 20, "prv_" + "b" * 20


@pytest.fixture
def server():
    with DevServer(api_key=KEY) as server:
        yield server


def spool(*arguments, status=0):
    command = [sys.executable, "-m", "pug_async", "spool", *arguments]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "prv_" not in done.stdout + done.stderr
    return done.stderr if status else done.stdout


def rows():
    return [line.split() for line in spool("list").splitlines()[1:]]


def test_what_a_revoked_key_left_is_listed_shown_and_sent_under_a_new_one(server):
    with SyncClient(REVOKED, endpoint=server.url) as pug:
        pug.track("u", "k", {"n": 1})
        pug.identify("u", {"plan": "pro"})
    [[spool_id, *row]] = rows()
    assert (row[:4], row[-1]) == (["unclaimed", "1", "1", "0"], server.url)
    event, identify = map(json.loads, spool("show", spool_id[:6]).splitlines())
    assert (event["properties"], identify["traits"]) == ({"n": 1}, {"plan": "pro"})
    assert "name one" in spool("send", "--api-key", KEY, "--endpoint", server.url, status=1)
    # PUG_ENDPOINT names another server, and must not draw these events to it.
    assert spool("send", spool_id, "--api-key", KEY).startswith("2 delivered")
    assert (numbers(server), server.traits("u")) == ([1], {"plan": "pro"})
    assert spool("list").startswith("Nothing waits")


@pytest.mark.parametrize("action", ["send", "purge"])
def test_a_running_clients_dead_letters_can_be_sent_or_purged(server, action):
    server.fail("invalid_argument", message="not today")
    with SyncClient(KEY, endpoint=server.url, max_wait=600) as pug:
        pug.track("u", "k", {"n": 1})
        assert pug.flush().failed == 1
        pug.track("u", "k", {"n": 2})
        pug.persist()
        assert "not today" in json.loads(spool("show", "--dead"))["error"]
        assert "in use" in spool("purge", "--all", status=1)
        options = (
            ["--api-key", KEY, "--endpoint", server.url]
            if action == "send"
            else ["--all", "--dead"]
        )
        spool(action, *options)
        assert [row[1:6] for row in rows()] == [["in", "use", "1", "0", "0"]]
    assert numbers(server) == ([1, 2] if action == "send" else [2])


def test_purge_needs_to_be_told_what(server):
    with SyncClient(REVOKED, endpoint=server.url) as pug:
        pug.track("u", "k")
    assert "--all" in spool("purge", status=1)
    assert "0 spools" in spool("purge", "zz", status=1)
    spool("purge", rows()[0][0])
    assert rows() == []
