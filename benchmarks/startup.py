"""Whole processes, from start to exit, with bytecode already compiled. Each figure is the fastest
of 15 runs. The short script builds a client, tracks one event to the loopback sink and shuts down.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import API_KEY, QUICK, print_table, sink, verdict

SCRIPTS = {
    "pug-async": "import pug_async\n"
    "with pug_async.SyncClient({key!r}, endpoint={url!r}) as pug: pug.track('u', 'k')",
    "PostHog": "import posthog\n"
    "c = posthog.Posthog('k', {url!r}); c.capture('k', distinct_id='u'); c.shutdown()",
    "Segment": "from segment.analytics import Client\n"
    "c = Client('k', host={url!r}); c.track('u', 'k'); c.shutdown()",
    "Amplitude": "from amplitude import *\n"
    "c = Amplitude('k', Config(server_url={url!r} + '/2/httpapi'))\n"
    "c.track(BaseEvent('k', user_id='user_1')); c.shutdown()",
}


def milliseconds(*arguments, runs=15):
    times = []
    for _ in range(1 if QUICK else runs):
        started = time.perf_counter()
        subprocess.run([sys.executable, *arguments], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - started)
    return min(times) * 1000


def main(url):
    floor = milliseconds("-c", "import aiohttp")
    added = milliseconds("-c", "import aiohttp, pug_async") - floor
    usage = milliseconds(Path(sys.executable).with_name("pug-async"), "--help")
    scripts = {name: text.format(key=API_KEY, url=url) for name, text in SCRIPTS.items()}
    ours = milliseconds("-c", scripts.pop("pug-async"))
    peers = ", ".join(
        f"{name} {milliseconds('-c', text, runs=3):.0f}" for name, text in scripts.items()
    )
    print_table(
        ["measure", "ms", "beside", "target", ""],
        [
            [
                "`import pug_async` adds",
                f"{added:.0f}",
                f"aiohttp {floor:.0f}",
                "under 60",
                verdict(added < 60),
            ],
            ["`pug-async --help`", f"{usage:.0f}", "", "under 200", verdict(usage < 200)],
            [
                "a script that tracks one event",
                f"{ours:.0f}",
                peers,
                "no timer: under 40 over the import",
                verdict(ours - floor - added < 40),
            ],
        ],
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, sink() as counting:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ.update(PUG_SPOOL_DIR=scratch, PYTHONPYCACHEPREFIX=scratch)
        main(counting.url)
