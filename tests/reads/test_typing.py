import subprocess
import sys
from pathlib import Path

# Strict mypy reports an ignore that is not needed, so each one asserts an error.
USAGE = """
from datetime import datetime, timedelta
from typing import assert_type
from pug_async import Client, SyncClient, to_dict

async def use(pug: Client, sync: SyncClient, now: datetime) -> None:
    async for profile in pug.profiles.list(sort="last_seen"):
        assert_type(profile.external_id, str)
    assert_type((await pug.activity.feed(42)).next_page_token, str)
    async for event in pug.activity.feed("u", time_range=(now, now), events=["signup"]):
        assert_type(to_dict(event)["kind"] is None, bool)
    assert_type(list(sync.insights.iter_segment_users(time_range=timedelta(1))), list[str])
    assert_type(sync.profiles.get("id", include_bots=True).id, str)
    sync.insights.query(spec={"insight_type": "trends", "events": [{"event": {"kind": "a"}}]})

    pug.activity.feed("u", page_sise=1)  # type: ignore[call-arg]
    sync.activity.feed("u", page_sise=1)  # type: ignore[call-arg]
    await pug.insights.query(granularity="daily")  # type: ignore[arg-type]
    sync.insights.query(spec={"insight_typ": "trends"})  # type: ignore[arg-type]
    sync.profiles.get("id").external  # type: ignore[attr-defined]
"""


def test_mypy_knows_the_fields_and_the_results(tmp_path):
    (usage := tmp_path / "usage.py").write_text(USAGE)
    command = [sys.executable, "-m", "mypy", "--follow-imports=silent", str(usage)]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
