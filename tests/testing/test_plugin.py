"""The plug-in as users get it: loaded by its entry point, in a pytest of their own."""

import os
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

import pytest


@pytest.fixture
def run(tmp_path):
    def run(files, *options):
        for name, text in ({"pytest.ini": "[pytest]"} | files).items():
            (tmp_path / name).write_text(dedent(text))
        (temporary := tmp_path / "temporary").mkdir()
        command = [sys.executable, "-m", "pytest", "-W", "error", "-p", "no:asyncio", *options]
        environment = os.environ | {"TMPDIR": str(temporary), "PYTHONPATH": str(tmp_path)}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        assert not list(temporary.glob("pug-*"))
        assert not list(Path(os.environ["PUG_SPOOL_DIR"]).iterdir())
        return done

    return run


def test_a_client_built_on_import_never_writes_to_the_real_spool(run):
    conftest = """
        import pug_async
        pug = pug_async.SyncClient("prv_real", close_timeout=0)
        pug.track("u", "imported")
        assert pug.persist()
    """
    test = """
        from conftest import pug
        def test_it():
            pug.track("u", "tested")
    """
    assert "1 passed" in run({"conftest.py": conftest, "test_it.py": test}).stdout


def test_it_needs_no_extra_until_a_server_is_asked_for(run):
    test = """
        import asyncio, pytest
        from pug_async.testing import assert_tracked
        def test_recorder(pug_recorder):
            asyncio.run(pug_recorder.track("u", "seen"))
            assert_tracked(pug_recorder, "u", "seen")
        def test_server(request):
            with pytest.raises(ImportError, match="pip install"):
                request.getfixturevalue("pug_server")
    """
    missing = "raise ModuleNotFoundError(name='protovalidate')"
    assert "2 passed" in run({"protovalidate.py": missing, "test_it.py": test}).stdout


def test_the_fixtures_serve_sync_tests_and_anyios(run):
    test = """
        import pytest
        @pytest.mark.anyio
        @pytest.mark.parametrize("anyio_backend", ["asyncio"])
        async def test_async(pug_client, anyio_backend):
            await pug_client.identify("ada")
            assert await pug_client.flush()
            assert [p.external_id async for p in pug_client.profiles.list()] == ["ada"]
        @pytest.mark.pug_server(old=True)
        def test_sync(pug_sync_client, pug_server):
            pug_sync_client.identify("bob")
            assert pug_sync_client.flush()
            assert [each.status for each in pug_server.requests] == [404, 200]
    """
    assert "2 passed" in run({"test_it.py": test}).stdout


def test_a_shared_server_serves_clients_built_on_import_and_keeps_tests_apart(run):
    test = """
        from conftest import pug
        from pug_async.testing import assert_tracked
        def test_careless():
            pug.track("u", "stray")
        def test_first(pug_server):
            pug.track("u", "first")
            assert_tracked(pug_server, "u", "first")
            assert len(pug_server.events) == 1
            pug.track("u", "late")
        def test_second(pug_server):
            assert pug.flush()
            assert pug_server.events == list(pug.profiles.list()) == []
    """
    files = {
        "pytest.ini": "[pytest]\npug_shared_server = true",
        "conftest.py": "import pug_async; pug = pug_async.SyncClient(max_wait=600)",
        "test_it.py": test,
    }
    assert "3 passed" in run(files).stdout
