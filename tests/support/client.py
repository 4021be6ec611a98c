"""Real clients, in this process or another, with the waits made short."""

import subprocess
import sys
import textwrap
from functools import partial

from pug_async._support.backoff import Backoff
from pug_async.pipeline import Settings

SHORT_WAITS = {"backoff": Backoff(0.01, 0.05), "paused_retry": 0.05, "upkeep_interval": 0.05}


def hurry(monkeypatch, **settings):
    monkeypatch.setattr(
        "pug_async.client._base.Settings", partial(Settings, **SHORT_WAITS | settings)
    )


def python(script, *flags):
    """Return the command for a script that has ``asyncio``, ``os``, ``sys`` and ``pug_async``."""
    source = "import asyncio, os, sys, pug_async\n" + textwrap.dedent(script)
    return [sys.executable, *flags, "-c", source]


def run_cleanly(script, *flags):
    """Run a script, which must succeed and say nothing on standard error. Returns its output."""
    done = subprocess.run(python(script, *flags), capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def numbers(server):
    return [event.properties["n"] for event in server.events]
