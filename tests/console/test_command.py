import asyncio
import re
import sys

import pytest

from pug_async.cli import main
from tests.console.support import Api


@pytest.fixture(autouse=True)
def module(tmp_path, monkeypatch):
    source = 'from pug_async.tasks import App\napp = App("sqlite:///tasks.db")\n'
    (tmp_path / "console_shop.py").write_text(source)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
async def test_it_serves_on_loopback_until_it_is_told_to_stop(http, tmp_path):
    command = ["-m", "pug_async", "console", "console_shop:app", "--port=0", "--audit-log=a.jsonl"]
    process = await asyncio.create_subprocess_exec(
        sys.executable, *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )
    try:
        url = re.search(r"http://127\.0\.0\.1:\d+", (await process.stdout.readline()).decode())[0]
        assert await Api(http, url).post("dead-letters/purge", {"all": True}) == {"count": 0}
    finally:
        process.terminate()
        _, errors = await process.communicate()
    assert (process.returncode, errors) == (0, b"")
    assert '"purge"' in (tmp_path / "a.jsonl").read_text()


def test_it_refuses_another_address_without_a_token(capsys):
    assert main(["console", "console_shop:app", "--host", "0.0.0.0"]) == 1
    assert "PUG_CONSOLE_TOKEN" in capsys.readouterr().err


def test_a_port_in_use_says_what_to_do(server, capsys):
    assert main(["console", "console_shop:app", "--port", str(server.port)]) == 1
    assert "choose another" in capsys.readouterr().err
