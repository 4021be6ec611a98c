"""Private certificate authorities and proxies, with real TLS."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from pug_async import Client, FlushResult
from pug_async.connect._network import proxy_for
from tests.support import eventually
from tests.support.client import numbers
from tests.support.connectrpc_server import KEY, serve


@pytest.fixture
def authority(tmp_path):
    """A server's TLS context, and the file with which to trust it."""
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("localhost", "pug.invalid").configure_cert(context)
    ca.cert_pem.write_to_path(tmp_path / "ca.pem")
    return context, str(tmp_path / "ca.pem")


@asynccontextmanager
async def tunnel(port, tls=None, connects=None):
    """Pass connections on to a local port: as a TLS front, or with ``connects``, as a proxy."""
    tasks = set()

    async def pump(reader, writer):
        with suppress(OSError):
            while data := await reader.read(65536):
                writer.write(data)
        writer.transport.abort()

    async def handle(reader, writer):
        tasks.add(asyncio.current_task())
        if connects is not None:
            connects.append((await reader.readuntil(b"\r\n\r\n")).decode())
            writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(handle, "127.0.0.1", ssl=tls) as listener:
        yield listener.sockets[0].getsockname()[1]
        await asyncio.gather(*tasks)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
async def test_an_untrusted_certificate_keeps_the_events_until_its_ca_is_named(
    server, authority, variable, monkeypatch
):
    errors = []
    async with tunnel(server.port, authority[0]) as port:
        monkeypatch.setenv("PUG_ENDPOINT", f"https://localhost:{port}")
        async with Client(on_error=errors.append) as pug:
            await pug.track("u", "k", {"n": 1})
            assert await pug.flush() == FlushResult(pending=1)
        [report] = await eventually(lambda: errors)
        assert "set SSL_CERT_FILE" in str(report.error)
        monkeypatch.setenv(variable, authority[1])
        async with Client():
            pass
    assert numbers(server) == [1]


@pytest.mark.parametrize(
    ("endpoint", "proxied"),
    [
        ("https://pug.invalid", True),
        ("https://pug.inside.invalid", False),
        ("http://pug.invalid", False),
        ("https://localhost:3000", False),
        ("https://[::1]", False),
    ],
)
def test_which_endpoints_go_through_the_proxy(endpoint, proxied, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "127.0.0.1:3128")
    monkeypatch.setenv("NO_PROXY", "inside.invalid")
    assert proxy_for(endpoint) == ("http://127.0.0.1:3128" if proxied else None)


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_https_proxy(authority, scheme, monkeypatch):
    connects, (tls, ca_file) = [], authority
    async with (
        serve() as server,
        tunnel(int(server.url.rpartition(":")[2]), tls) as port,
        tunnel(port, tls if scheme == "https" else None, connects) as proxy_port,
    ):
        monkeypatch.setenv("SSL_CERT_FILE", ca_file)
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:pw@localhost:{proxy_port}")
        async with Client(KEY, endpoint=f"https://pug.invalid:{port}") as pug:
            for number in range(3):
                await pug.track("u", "k", {"n": number})
                assert await pug.flush()
    assert len(server.calls) == 3
    assert len(connects) == 1  # One kept-alive connection.
    assert all(
        f"CONNECT pug.invalid:{port}" in head and "Basic bWU6cHc=" in head for head in connects
    )
