"""Install ``dist/`` and the repository as a user would, each time into a new environment."""

import os
import socket
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
EXTRAS = ROOT / "tools" / "try_extra.py"


def check(source: str, extra: str, *command: object) -> None:
    """Run ``python COMMAND`` outside the checkout, with only this extra installed."""
    requirement = f"pug-async{f'[{extra}]' if extra else ''} @ {source}"
    print(requirement, flush=True)
    with tempfile.TemporaryDirectory() as scratch, socket.socket() as nowhere:
        nowhere.bind(("127.0.0.1", 0))  # Held and not listening, so it refuses every connection.
        endpoint = f"http://127.0.0.1:{nowhere.getsockname()[1]}"
        python = Path(scratch, "env", "Scripts" if os.name == "nt" else "bin", "python")
        environment = os.environ | {"PUG_SPOOL_DIR": scratch, "PUG_ENDPOINT": endpoint}
        for step in (
            ["uv", "venv", "--quiet", "--python", sys.executable, "env"],
            ["uv", "pip", "install", "--quiet", "--python", python, requirement],
            [python, *command],
        ):
            subprocess.run(
                list(map(str, step)),
                cwd=scratch,
                env=environment,
                check=True,
                stdout=subprocess.PIPE,
            )


def main() -> None:
    """Run the demo from each source, and each extra from the wheel."""
    [wheel], [sdist] = ROOT.glob("dist/*.whl"), ROOT.glob("dist/*.tar.gz")
    for source in (wheel.as_uri(), sdist.as_uri(), f"git+{ROOT.as_uri()}"):
        check(source, "dev-server", "-m", "pug_async", "demo")
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for extra in ("", *project["optional-dependencies"]):
        check(wheel.as_uri(), extra, EXTRAS, extra)


if __name__ == "__main__":
    main()
