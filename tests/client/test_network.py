"""Private certificate authorities and proxies, with real TLS."""

import asyncio
import ssl
from contextlib import asynccontextmanager, suppress

import pytest
import trustme

from pug_async import Client, FlushResult
from tests.support import eventually
from tests.support.client import numbers


@pytest.fixture
def authority(tmp_path):
    """A server's TLS context, and the file with which to trust it."""
    ca, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    ca.issue_cert("localhost").configure_cert(context)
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


@pytest.mark.parametrize(("scheme", "bypass"), [("http", False), ("https", False), ("http", True)])
async def test_https_proxy_and_no_proxy(server, authority, scheme, bypass, monkeypatch):
    connects, (tls, ca_file) = [], authority
    async with (
        tunnel(server.port, tls) as port,
        tunnel(port, tls if scheme == "https" else None, connects) as proxy_port,
    ):
        monkeypatch.setenv("SSL_CERT_FILE", ca_file)
        monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://me:pw@localhost:{proxy_port}")
        monkeypatch.setenv("NO_PROXY", "localhost" if bypass else "")
        async with Client(endpoint=f"https://localhost:{port}") as pug:
            for number in range(3):
                await pug.track("u", "k", {"n": number})
                assert await pug.flush()
    assert numbers(server) == [0, 1, 2]
    assert len(connects) == (not bypass)  # One kept-alive connection.
    assert all(
        f"CONNECT localhost:{port}" in head and "Basic bWU6cHc=" in head for head in connects
    )
