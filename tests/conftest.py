import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support import refusing_address

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def nowhere():
    """An address that refuses every connection."""
    with refusing_address() as address:
        yield address


@pytest.fixture(autouse=True)
def isolated_environment(monkeypatch, tmp_path_factory, nowhere):
    """No test finds the developer's key, spool or proxy, or falls back on the hosted service."""
    for name in list(os.environ):
        if name.startswith("PUG_") or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PUG_ENDPOINT", f"http://{nowhere}")
    monkeypatch.setenv("PUG_SPOOL_DIR", str(tmp_path_factory.mktemp("state")))
