"""What the networked back ends share about their URLs."""

import re
from urllib.parse import parse_qsl, urlencode, urlsplit

TIME_LIMIT = 10.0
"""Seconds that one call to a server may take."""


def split_options(url: str, **defaults: str) -> tuple[str, dict[str, str]]:
    """Take our own options out of a URL's query. An error never repeats any of the URL."""
    try:
        parts = urlsplit(url)
        valid = parts.port != 0 and "@" not in parts.path + parts.query + parts.fragment
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(
            "the broker's URL is not valid: check its port, and percent-encode any '/', '?', '#',"
            " '[' or '@' in its password"
        )
    query = dict(parse_qsl(parts.query))
    ours = {name: query.pop(name, default) for name, default in defaults.items()}
    for name, value in ours.items():
        if value and not re.fullmatch(r"[\w.-]{1,50}", value, re.ASCII):
            raise ValueError(f"the URL's {name} must be 1 to 50 letters, digits, '_', '.' and '-'")
    return url.partition("?")[0] + (f"?{urlencode(query)}" if query else ""), ours
