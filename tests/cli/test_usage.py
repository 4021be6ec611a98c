"""The installed command's first answers."""

import os
import shutil
import subprocess
import sysconfig

import pytest

from pug_async import __version__


def run(*arguments):
    program = shutil.which("pug-async", path=sysconfig.get_path("scripts"))
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    return subprocess.run([program, *arguments], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("arguments", [[], ["-h"], ["--help"]])
def test_the_list_of_commands_does_not_wait_for_the_library(arguments):
    result = run(*arguments)
    assert result.returncode == 0
    assert "send one event" in result.stdout
    assert "argparse" in result.stderr
    assert "aiohttp" not in result.stderr


def test_anything_else_reaches_the_real_command():
    assert run("--version").stdout == f"pug-async {__version__}\n"
    assert "--dry-run" in run("import", "--help").stdout
    assert run("imprt").returncode == 2
