"""Every Python block in the README and the docs is type-checked, and run unless it says why not."""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from pug_async.testing import DevServer

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"(<!-- not run: .+? -->\s*)?^```python\n((?s:.*?))^```", re.MULTILINE)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
WITH_CODE = [page for page in PAGES if BLOCK.search(page.read_text(encoding="utf-8"))]
RUNNER = """
import ast, asyncio, pathlib
source = pathlib.Path("page.py").read_text(encoding="utf-8")
code = compile(source, "page.py", "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
if coroutine := eval(code, globals()):
    asyncio.run(coroutine)
"""


def source_of(page, *, runnable):
    """Return a page's blocks as one program, in which each line keeps its number."""
    text, source = page.read_text(encoding="utf-8"), ""
    for block in BLOCK.finditer(text):
        if not (runnable and block[1]):
            source += "\n" * (text.count("\n", 0, block.start(2)) - source.count("\n")) + block[2]
    return source


@pytest.mark.parametrize("page", WITH_CODE, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text(source_of(page, runnable=True), encoding="utf-8")
    with DevServer() as server:
        environment = os.environ | {"PUG_API_KEY": server.api_key, "PUG_ENDPOINT": server.url}
        done = subprocess.run(
            [sys.executable, "-c", RUNNER],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
    staged_outage = re.compile(r"Cannot deliver to|Delivery to \S+ has resumed")
    complaints = [line for line in done.stderr.splitlines() if not staged_outage.match(line)]
    assert (done.returncode, complaints) == (0, [])


def test_the_examples_type_check(tmp_path):
    for page in WITH_CODE:
        name = f"page_{page.stem.replace('-', '_')}.py"
        body = textwrap.indent(source_of(page, runnable=False), "    ")
        (tmp_path / name).write_text(f"async def page() -> None:{body}", encoding="utf-8")
    command = [sys.executable, "-m", "mypy", "--check-untyped-defs", "."]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", linked.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
