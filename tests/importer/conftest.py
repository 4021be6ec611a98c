import pytest

from pug_async import Client
from pug_async.importer import Options, preview_file
from pug_async.testing import DevServer


@pytest.fixture
def write(tmp_path):
    def write(content, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    async def read(content, name="data.csv", **options):
        return await preview_file(write(content, name), Options(**options), limit=5000)

    return read


@pytest.fixture
def history(write):
    def history(count, name="data.csv", first=0):
        rows = (f"u{n},seen,{1_700_000_000 + n},{n}\n" for n in range(first, count))
        return write("user_id,event,time,n\n" + "".join(rows), name)

    return history


@pytest.fixture
async def server():
    async with DevServer(api_key="prv_right") as server:
        yield server


@pytest.fixture
def client(server):
    return Client(server.api_key, endpoint=server.url)
