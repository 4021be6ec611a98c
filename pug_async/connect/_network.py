"""What a connection takes from its surroundings: proxies, certificate authorities and DNS."""

import os
import socket
import ssl
import urllib.request
from urllib.parse import urlsplit

from aiohttp.abc import AbstractResolver, ResolveResult

from pug_async._support.settings import is_loopback
from pug_async._support.threads import Worker


def proxy_for(endpoint: str) -> str | None:
    """Return the proxy that ``HTTPS_PROXY``, ``HTTP_PROXY`` and ``NO_PROXY`` choose.

    A server on this machine never has one: a company's proxy could not reach it.

    aiohttp's ``trust_env`` would look this up in the default thread pool on every request, and
    that pool refuses work during interpreter exit.
    """
    parts = urlsplit(endpoint)
    proxy = urllib.request.getproxies().get(parts.scheme)
    if not proxy or is_loopback(parts.hostname or "") or urllib.request.proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trust the system's authorities, or those that the usual variables name. Reads the disk."""
    context = ssl.create_default_context()  # OpenSSL reads SSL_CERT_FILE and SSL_CERT_DIR.
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
    if bundle and os.path.isfile(bundle):  # noqa: PTH113
        context.load_verify_locations(bundle)
    return context


class Resolver(AbstractResolver):
    """Looks names up on a daemon thread, so that a slow DNS server cannot hold up an exit."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        """Return the host's addresses."""
        found = await Worker("pug-dns", linger=0).run(
            socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
        )
        return [
            ResolveResult(
                hostname=host,
                host=str(address[0]),
                port=port,
                family=found_family,
                proto=protocol,
                flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
            )
            for found_family, _, protocol, _, address in found
        ]

    async def close(self) -> None:
        """Nothing is held."""
