"""Who may call the dev server: its keys and its host names. No I/O."""

import hmac
from contextlib import suppress
from urllib.parse import urlsplit

from pug_async._support.settings import is_loopback
from pug_async.errors import Code, RpcError
from pug_async.schema import Rpc


class Access:
    """With no key of its own the server takes any, so it must stay on loopback."""

    def __init__(self, host: str, api_key: str | None) -> None:
        self._local, self._api_key = is_loopback(host), api_key
        if api_key is None and not self._local:
            raise ValueError(
                "other machines can reach that host, so give the one key to accept (--api-key)"
            )

    def check_host(self, header: str) -> None:
        """Refuse a web page that has pointed its own domain name at this machine."""
        name = ""
        with suppress(ValueError):
            name = urlsplit(f"//{header}").hostname or ""
        if self._local and not is_loopback(name) and name != "host.docker.internal":
            raise RpcError(Code.PERMISSION_DENIED, "unknown Host: use 127.0.0.1 or localhost")

    def check_key(self, rpc: Rpc, key: str) -> None:
        """Raise ``unauthenticated`` unless the key is good for this RPC."""
        if not key:
            raise RpcError(Code.UNAUTHENTICATED, "missing API key")
        prefixes = ("prv_", "pub_") if rpc.takes_public_key else ("prv_",)
        known = self._api_key is None or (key.isascii() and hmac.compare_digest(key, self._api_key))
        if not known or not key.startswith(prefixes):
            raise RpcError(Code.UNAUTHENTICATED, "invalid API key")
