import pytest

from tests.temporal.rig import Rig, ScriptedPug, temporal_server


@pytest.fixture(scope="session")
def temporal_address():
    with temporal_server() as address:
        yield address


@pytest.fixture
def server():
    with ScriptedPug() as server:
        yield server


@pytest.fixture
async def rig(temporal_address, server):
    async with Rig(temporal_address, server) as rig:
        yield rig
