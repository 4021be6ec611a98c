"""``nox`` runs the checks and the tests. ``nox -l`` lists the rest."""

import shutil
from pathlib import Path

import nox

nox.needs_version = ">=2025.2.9"
nox.options.sessions = ["lint", "tests"]

ROOT = Path(__file__).parent
PROJECT = nox.project.load_toml(ROOT / "pyproject.toml")
EXTRAS = list(PROJECT["project"]["optional-dependencies"])
EVERYTHING = f".[{','.join(EXTRAS)}]"


def install(session, *groups):
    """Install the project with every extra, and these dependency groups."""
    session.install("-e", EVERYTHING, *nox.project.dependency_groups(PROJECT, *groups))


@nox.session
def lint(session):
    """Format, style, types, layers and dead code."""
    install(session, "lint", "test")
    session.run("ruff", "format", "--check")
    session.run("ruff", "check")
    session.run("mypy")
    session.run("lint-imports", "--no-cache")
    session.run("vulture")


@nox.session
def tests(session):
    """The tests. Arguments after ``--`` go to pytest."""
    install(session, "test")
    session.run("pytest", *session.posargs)


@nox.session(venv_backend="uv")
def lowest(session):
    """The tests, on the lowest version of everything that we declare."""
    pins = Path(session.create_tmp(), "lowest.txt")
    resolve = ["pip", "compile", "pyproject.toml", "--all-extras", "--no-deps", "--quiet"]
    session.run("uv", *resolve, "--resolution=lowest-direct", "-o", pins, external=True)
    session.install("-r", pins, "-e", EVERYTHING, *nox.project.dependency_groups(PROJECT, "test"))
    session.run("pytest", *session.posargs)


@nox.session
def protos(session):
    """Write what is generated from ``proto/``. With ``-- --check``, only compare."""
    install(session, "protos")
    first = Path("tools/generate_protos.py")  # The others read what it writes.
    for script in [first, *sorted(set(Path("tools").glob("generate_*.py")) - {first})]:
        session.run("python", script, *session.posargs)


@nox.session
def dist(session):
    """Build into ``dist/``, and try each way of installing in a new environment."""
    session.install("build", "uv")
    shutil.rmtree("dist", ignore_errors=True)
    session.run("python", "-m", "build", silent=True)
    session.run("python", "tools/check_installs.py")


@nox.session
def bench(session):
    """Rerun the benchmarks, or those named, into the docs. ``--quick`` only tries them."""
    install(session, "test", "bench")
    old_redis = Path(session.create_tmp(), "old-redis")  # arq and saq cannot share our redis-py.
    session.run("python", "-m", "venv", old_redis)
    python = old_redis.absolute() / "bin" / "python"
    peers = ["arq>=0.26", "saq", "hiredis", "typing-extensions"]
    session.run(str(python), "-m", "pip", "install", "--quiet", *peers, external=True)
    session.run(
        "python", "-m", "benchmarks", *session.posargs, env={"OLD_REDIS_PYTHON": str(python)}
    )
