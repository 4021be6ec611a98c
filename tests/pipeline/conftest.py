import pytest

from tests.support.rig import Rig


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "state" / f"spool-{'0' * 32}"


@pytest.fixture
def rig(folder):
    """Makes rigs on one project's folder, and closes them at the end."""
    made = []

    def make(server=None, **settings):
        made.append(Rig(server, **{"folder": folder} | settings))
        return made[-1]

    yield make
    for each in made:
        each.close()
