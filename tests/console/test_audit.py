import json
import os
from datetime import UTC, datetime

import pytest

from pug_async.console import Console
from tests.console.support import Api, dead_letters


async def test_each_change_is_recorded_with_who_what_and_when(app, api, console):
    first, _ = await dead_letters(app, 1, 2)
    start = datetime.now(UTC)
    headers = {"X-Forwarded-User": "ada", "User-Agent": "a script"}
    task = await api.post("tasks", {"name": "add", "payload": "private"}, 201, headers=headers)
    await api.post("dead-letters/replay", {"ids": [first]})
    await api.post("dead-letters/purge", {"all": True})

    text = console.audit_log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    assert [line["outcome"] for line in lines] == ["started", "done"] * 3
    assert [(line["action"], line["what"], line["result"]) for line in lines[1::2]] == [
        ("submit", {"name": "add", "queue": None}, task),
        ("replay", {"ids": [first]}, {"count": 1, "ids": [first]}),
        ("purge", {"all": True}, {"count": 1}),
    ]
    assert lines[0]["who"] == {"address": "127.0.0.1", "user": "ada", "agent": "a script"}
    assert start <= datetime.fromisoformat(lines[0]["time"]) <= datetime.now(UTC)
    assert "private" not in text
    assert os.name != "posix" or console.audit_log.stat().st_mode & 0o777 == 0o600
    assert await api.walk("audit", limit=2) == lines[:0:-2]


async def test_a_change_that_cannot_be_recorded_is_not_made(app, api, console):
    await dead_letters(app, 1)
    console.audit_log.unlink()
    console.audit_log.mkdir()
    refusal = await api.post("dead-letters/purge", {"all": True}, 503)
    assert "Nothing was changed" in refusal["error"]
    assert (await api.get("stats"))["counts"]["dead"] == 1
    with pytest.raises(OSError, match="audit"):
        Console(app)


async def test_lines_from_a_crash_or_a_later_release_are_kept_and_hide_nothing(http, app, tmp_path):
    path, earlier = tmp_path / "audit.jsonl", '{"version": 2}\n{"version": 1, "ti'
    path.write_text(earlier)
    async with Console(app, audit_log=path) as console:
        api = Api(http, console.url)
        await api.post("dead-letters/purge", {"all": True})
        assert [entry["outcome"] for entry in await api.walk("audit")] == ["done"]
    assert path.read_text().startswith(earlier + "\n")
