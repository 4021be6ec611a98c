"""Who may use the console, decided from a request's headers and its peer's address."""

import hmac
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from pug_async._support.settings import is_loopback
from pug_async.console._refusal import RefusalError

TOKEN_VARIABLE = "PUG_CONSOLE_TOKEN"


@dataclass(frozen=True)
class Access:
    """With a token, whoever holds it. Without one, this machine. Never another web site."""

    token: str | None = field(repr=False)

    @classmethod
    def for_address(cls, host: str, token: str | None) -> Self:
        """Return the rules for a server bound to ``host``, or raise ``ValueError`` if unsafe."""
        token = token or os.environ.get(TOKEN_VARIABLE) or None
        advice = f"set {TOKEN_VARIABLE} to a secret, such as the output of `openssl rand -hex 24`"
        if token is None and not is_loopback(host):
            raise ValueError(
                f"other machines could reach the console on {host!r}, so it needs a token: {advice}"
            )
        if token is not None and not re.fullmatch(r"[!-~]{16,512}", token):
            raise ValueError(
                f"the token must be 16 to 512 ASCII characters with no space: {advice}"
            )
        return cls(token)

    def check_address(self, headers: Mapping[str, str], peer: str) -> None:
        """Refuse another machine, or a web site that has pointed its own name at this one.

        A token makes both harmless, and lets the console stand behind a proxy under any name.
        """
        name = re.sub(r":\d+$", "", headers.get("Host", "")).strip("[]").lower()
        if self.token is None and not (is_loopback(name) and is_loopback(peer)):
            raise RefusalError(
                403,
                "This console answers only at localhost. To use it under another name,"
                f" start it with {TOKEN_VARIABLE} set.",
            )

    def check_caller(self, headers: Mapping[str, str]) -> None:
        """Refuse a page from another origin, and a caller who lacks the token."""
        host = headers.get("Host", "").lower()
        origin = headers.get("Origin")
        foreign = origin is not None and origin.lower() not in {f"http://{host}", f"https://{host}"}
        # Images and scripts are fetched with no Origin, but browsers still say who asked.
        if foreign or headers.get("Sec-Fetch-Site", "none") not in {"none", "same-origin"}:
            raise RefusalError(
                403,
                "Other web sites may not use this console. Open it at its own address;"
                " a proxy in front of it must pass the Host header on.",
            )
        if self.token and not _carries(headers, self.token):
            raise RefusalError(401, "Send the console's token as `Authorization: Bearer TOKEN`.")


def _carries(headers: Mapping[str, str], token: str) -> bool:
    scheme, _, credential = headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer":
        return _same(credential, token)
    # A browser's WebSocket can set no other header, and a URL would end up in logs.
    offer = headers.get("Sec-WebSocket-Protocol", "").rpartition(",")[2].strip()
    return _same(offer, f"token.{token.encode().hex()}")


def _same(given: str, secret: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, secret)
