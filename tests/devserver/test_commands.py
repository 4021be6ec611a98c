import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import pytest

from pug_async import SyncClient
from pug_async.testing import DevServer

COMMAND = [sys.executable, "-W", "error", "-m", "pug_async"]
needs_signals = pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")


@contextmanager
def serving(*arguments, tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path), "BROWSER": "true"}
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.PIPE, text=True, env=environment
    ) as child:
        try:
            exports = next(line for line in child.stdout if "export" in line)
            settings = dict(pair.split("=") for pair in exports.split()[1:])
            with SyncClient(settings["PUG_API_KEY"], endpoint=settings["PUG_ENDPOINT"]) as pug:
                yield pug, settings["PUG_ENDPOINT"]
        finally:
            child.terminate()
    assert child.returncode == 0
    assert not list(tmp_path.glob("pug-*"))


def test_the_demo_reads_back_all_it_sent_and_leaves_the_users_settings_alone():
    with DevServer() as theirs:
        environment = os.environ | {"PUG_ENDPOINT": theirs.url, "PUG_API_KEY": theirs.api_key}
        done = subprocess.run(
            [*COMMAND, "demo", "--visitors", "150"], capture_output=True, text=True, env=environment
        )
    assert (done.returncode, done.stderr) == (0, "")
    events, identifies = re.search(r"(\d+) events and (\d+) identifies", done.stdout).groups()
    assert f"The server has {events} events" in done.stdout
    assert f"Streamed 150 profiles, of which {identifies} signed up" in done.stdout
    assert re.search(rf"checkout_started +{identifies} +\d+%", done.stdout)
    assert theirs.requests == list(Path(os.environ["PUG_SPOOL_DIR"]).iterdir()) == []


@needs_signals
def test_the_demo_can_stay_up(tmp_path):
    with serving("demo", "--open", "--visitors", "20", tmp_path=tmp_path) as (pug, url):
        assert len(list(pug.profiles.list())) == 20
        with urlopen(url) as console:
            assert console.headers.get_content_type() == "text/html"


@needs_signals
def test_dev_keeps_its_data_in_a_folder(tmp_path):
    arguments = ["dev", "--port", "0", "--data", str(tmp_path / "data")]
    with serving(*arguments, tmp_path=tmp_path) as (pug, _):
        pug.track("ada", "seen")
    with serving(*arguments, tmp_path=tmp_path) as (pug, _):
        assert [each.id for each in pug.profiles.list()] == ["ada"]


def test_dev_says_what_to_do_about_a_taken_port():
    with DevServer() as server:
        done = subprocess.run([*COMMAND, "dev", "--port", str(server.port)], capture_output=True)
    assert done.returncode == 1
    assert done.stderr.decode().strip().endswith("is in use: choose another with --port")
