"""What the benchmarks share: the counting sink, fresh processes, and Markdown tables."""

import json
import statistics
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
QUICK = "--quick" in sys.argv
API_KEY = "prv_0123456789abcdef0123"

_direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Sink:
    """A handle on the sink. ``url`` serves as any vendor's address."""

    def __init__(self, url):
        self.url = url

    def totals(self, *, reset=False):
        """Return ``items``, ``bytes``, ``requests`` and ``last_ack``, which is a time.time()."""
        request = urllib.request.Request(f"{self.url}/totals", method="DELETE" if reset else "GET")
        with _direct.open(request) as reply:
            return json.load(reply)

    def wait_for(self, items, patience=10):
        """Return the totals once this many items have arrived, or once no more are arriving."""
        started = time.time()
        while (totals := self.totals())["items"] < items:
            if time.time() - max(started, totals["last_ack"]) > patience:
                break
            time.sleep(0.05)
        return totals


@contextmanager
def sink(delay=0.0):
    """Run the sink in another process. Each request takes it ``delay`` seconds more."""
    command = [sys.executable, "-m", "benchmarks._sink", str(delay)]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as child:
        yield Sink(f"http://127.0.0.1:{int(child.stdout.readline())}")


def in_fresh_process(module, python=sys.executable, **arguments):
    """Run ``python -m module JSON``, and return the JSON on the last line that it prints."""
    command = [python, "-m", module, json.dumps(arguments)]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout
    return json.loads(output.splitlines()[-1])


def in_turns(measure, names):
    """Return each name's median figures. They take turns, so a slow minute falls on all alike."""
    rounds = [{name: measure(name) for name in names} for _ in range(1 if QUICK else 3)]

    def summary(name, key):
        return (max if key == "lost" else statistics.median)(each[name][key] for each in rounds)

    return {name: {key: summary(name, key) for key in first} for name, first in rounds[0].items()}


def peak_memory_mb():
    """Return the most memory that this process has held. Linux only."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def verdict(met):
    return "met" if met else "**missed**"


def print_table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|")
    print(flush=True)
