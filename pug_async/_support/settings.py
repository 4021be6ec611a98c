"""Where settings come from when the caller gives none, and how they are checked and shown."""

import ipaddress
import math
import os
import re
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

HOSTED_ENDPOINT = "https://api.pugs.dev"


def state_folder() -> Path:
    """Return the folder for what we keep between runs. It may not exist yet."""
    if chosen := os.environ.get("PUG_SPOOL_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("pug-async", appauthor=False)


def resolve_api_key(given: str | None) -> str:
    """Return the private key to use, or raise ``ValueError`` without repeating it."""
    key = os.environ.get("PUG_API_KEY", "") if given is None else given
    if not key:
        raise ValueError("no API key: pass api_key or set PUG_API_KEY to the project's prv_ key")
    if not isinstance(key, str) or not re.fullmatch(r"prv_[!-~]+", key.strip()):
        raise ValueError("api_key must be the project's private key, which begins with prv_")
    return key.strip()


def resolve_endpoint(given: str | None) -> str:
    """Return the server's address in one spelling, or raise ``ValueError``."""
    endpoint = (os.environ.get("PUG_ENDPOINT") or HOSTED_ENDPOINT) if given is None else given
    try:
        parts = urlsplit(str(endpoint).strip())
        valid = parts.scheme in {"http", "https"} and parts.port != 0
        valid &= bool((parts.hostname or "").encode("idna")) and " " not in parts.netloc
    except ValueError:
        valid = False
    if not valid or "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError(
            "endpoint must be an http or https URL with no password or query,"
            " such as http://localhost:3000"
        )
    host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def is_loopback(host: str) -> bool:
    """Say whether a name or address can only mean this machine. No name is looked up."""
    with suppress(ValueError):
        address = ipaddress.ip_address(host.strip("[]"))
        return (getattr(address, "ipv4_mapped", None) or address).is_loopback
    return host.lower() == "localhost"


def redact(url: str) -> str:
    """Return a URL without its credentials or query, fit for a log."""
    scheme, separator, rest = url.partition("://")
    try:
        parts = urlsplit(f"{scheme}://{rest.rpartition('@')[2]}" if separator else "")
    except ValueError:
        return "(invalid URL)"
    return urlunsplit(parts._replace(query="", fragment="")) or "(invalid URL)"


def check_count(name: str, value: object, low: int = 1, high: float = math.inf) -> None:
    """Raise ``ValueError`` unless the setting is a whole number in range."""
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        allowed = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be a whole number, {allowed}")


def check_seconds(name: str, value: object, *, zero: bool = True) -> None:
    """Raise ``ValueError`` unless the setting is a finite span of seconds."""
    number = isinstance(value, int | float) and not isinstance(value, bool)
    if not number or not 0 <= value < math.inf or not (zero or value):  # type: ignore[operator]
        raise ValueError(f"{name} must be a number of seconds, {'0 or more' if zero else 'over 0'}")
