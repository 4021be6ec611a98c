"""Runs the benchmarks, and writes their methods and figures into docs/benchmarks.md.

``python -m benchmarks [NAME ...] [--quick]``. With ``--quick`` nothing is written.
"""

import ast
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from benchmarks.chart import draw
from benchmarks.harness import QUICK, ROOT

PAGE = ROOT / "docs" / "benchmarks.md"
SECTION = re.compile(r"(<!-- (\w+): generated -->\n).*?(<!-- end -->)", re.DOTALL)
PACKAGES = "aiohttp protobuf isal posthog segment-analytics-python amplitude-analytics mixpanel"
PACKAGES += " connectrpc fastapi redis aio-pika taskiq faststream temporalio"


def machine():
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.+)", cpuinfo.read_text()) if cpuinfo.exists() else None
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES.split())
    cores = f"{os.cpu_count()} cores ({model[1] if model else platform.machine()})"
    return f"{cores}, {platform.system()}, Python {platform.python_version()}, {versions}.\n"


def run(name):
    """Return a benchmark's method, which is its docstring, and what it prints."""
    source = Path(__file__).with_name(name)
    source = source / "__init__.py" if source.is_dir() else source.with_suffix(".py")
    command = [sys.executable, "-m", f"benchmarks.{name}", *["--quick"] * QUICK]
    output = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    print(output, flush=True)
    if name == "client" and not QUICK:
        (ROOT / "docs" / "images" / "speed.svg").write_text(draw(output), encoding="utf-8")
    return f"{ast.get_docstring(ast.parse(source.read_text()))}\n\n{output.strip()}\n"


def main():
    known = [match[2] for match in SECTION.finditer(PAGE.read_text(encoding="utf-8"))]
    chosen = [name for name in sys.argv[1:] if name != "--quick"] or known
    if unknown := set(chosen) - set(known):
        sys.exit(f"No such benchmark: {', '.join(unknown)}. There are: {', '.join(known)}.")
    for name in chosen:
        text = machine() if name == "machine" else run(name)
        if not QUICK:
            page = PAGE.read_text(encoding="utf-8")
            old = next(match for match in SECTION.finditer(page) if match[2] == name)
            PAGE.write_text(page[: old.end(1)] + text + page[old.start(3) :], encoding="utf-8")


if __name__ == "__main__":
    main()
