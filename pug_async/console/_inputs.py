"""Reading a request's query and body, within limits."""

import json
from collections.abc import Collection
from typing import Any

from aiohttp import web

from pug_async.console._refusal import RefusalError

MAX_BODY_BYTES = 2 * 1024 * 1024
_PAGE_SIZE, _MAX_PAGE_SIZE = 50, 500
_LARGEST_NUMBER = 2**63 - 1


def number(
    request: web.Request, name: str, low: int = 0, high: int = _LARGEST_NUMBER
) -> int | None:
    """Return a whole number from the query, or ``None`` if it is not given."""
    if not (text := request.query.get(name)):
        return None
    if not (text.isdecimal() and len(text) < 20 and low <= int(text) <= high):
        raise RefusalError(400, f"{name} must be a whole number from {low} to {high}.")
    return int(text)


def page_size(request: web.Request) -> int:
    """Return how many items a list may hold."""
    return number(request, "limit", 1, _MAX_PAGE_SIZE) or _PAGE_SIZE


def choice(request: web.Request, name: str, allowed: Collection[str]) -> str | None:
    """Return one of the allowed words from the query, or ``None`` if it is not given."""
    if (text := request.query.get(name)) and text not in allowed:
        raise RefusalError(400, f"{name} must be one of: {', '.join(allowed)}.")
    return text or None


async def json_body(request: web.Request, fields: Collection[str]) -> dict[str, Any]:
    """Return the body, an object with none but these fields."""
    if request.content_type != "application/json":
        raise RefusalError(415, "Send the body as JSON, with `Content-Type: application/json`.")
    try:
        body = json.loads(await request.clone(client_max_size=MAX_BODY_BYTES).read())
    except web.HTTPRequestEntityTooLarge:
        raise RefusalError(413, f"Send a body of under {MAX_BODY_BYTES:,} bytes.") from None
    except (ValueError, RecursionError, web.RequestPayloadError):
        body = None
    if not isinstance(body, dict) or not body.keys() <= set(fields):
        raise RefusalError(400, f"Send a JSON object with only the fields: {', '.join(fields)}.")
    return body
