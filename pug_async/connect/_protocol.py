"""Connect's rules for unary calls: headers, compression and errors. No I/O."""

import base64
import json
import math
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message
from isal import isal_zlib

from pug_async._support.settings import redact
from pug_async._version import __version__
from pug_async.errors import Code, FieldViolation, RpcError
from pug_proto.google.rpc import error_details_pb2 as details_pb2

MAX_REPLY_BYTES = 64 * 1024 * 1024
UNARY_TYPE = "application/proto"

STATUS_OF_CODE = {
    Code.CANCELED: 499,
    Code.UNKNOWN: 500,
    Code.INVALID_ARGUMENT: 400,
    Code.DEADLINE_EXCEEDED: 504,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.PERMISSION_DENIED: 403,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.FAILED_PRECONDITION: 400,
    Code.ABORTED: 409,
    Code.OUT_OF_RANGE: 400,
    Code.UNIMPLEMENTED: 501,
    Code.INTERNAL: 500,
    Code.UNAVAILABLE: 503,
    Code.DATA_LOSS: 500,
    Code.UNAUTHENTICATED: 401,
}
# For a reply whose body is no Connect error, which means that a proxy wrote it.
_CODE_OF_STATUS = {
    400: Code.INTERNAL,
    401: Code.UNAUTHENTICATED,
    403: Code.PERMISSION_DENIED,
    404: Code.UNIMPLEMENTED,
    429: Code.UNAVAILABLE,
    502: Code.UNAVAILABLE,
    503: Code.UNAVAILABLE,
    504: Code.UNAVAILABLE,
}
_PERMANENT = frozenset(
    {
        Code.INVALID_ARGUMENT,
        Code.NOT_FOUND,
        Code.ALREADY_EXISTS,
        Code.PERMISSION_DENIED,
        Code.FAILED_PRECONDITION,
        Code.UNIMPLEMENTED,
        Code.UNAUTHENTICATED,
    }
)
_PASSING_CLIENT_STATUSES = frozenset({408, 409, 421, 425, 429, 499})
_KEY_LOOKUP_FAILED = "failed to validate API key"
_GZIP = 31  # zlib's name for a gzip wrapper and the largest window
_M = TypeVar("_M", bound=Message)


def request_headers(api_key: str, timeout: float | None) -> dict[str, str]:
    """Return the headers that every call carries."""
    headers = {
        "Connect-Protocol-Version": "1",
        "User-Agent": f"pug-python-async/{__version__}",
        "x-api-key": api_key,
    }
    if timeout is not None and timeout * 1000 < 10**10 - 1:
        headers["Connect-Timeout-Ms"] = str(max(1, math.ceil(timeout * 1000)))
    return headers


def compress(data: bytes) -> bytes:
    """Gzip with ISA-L, which saves as much as zlib's level 1 does, in a fifth of the time."""
    return isal_zlib.compress(data, level=1, wbits=_GZIP)


def decompress(data: bytes, coding: str | None, limit: int = MAX_REPLY_BYTES) -> bytes:
    """Undo a content coding, never holding more than ``limit`` bytes. Raises ``RpcError``."""
    if data and coding and coding != "identity":
        if coding != "gzip":
            raise RpcError(Code.UNIMPLEMENTED, f"unknown compression {_excerpt(coding)!r}")
        inflater = isal_zlib.decompressobj(_GZIP)
        with suppress(isal_zlib.error):  # type: ignore[arg-type] # Its stub has an instance.
            data = inflater.decompress(data, limit + 1)
        if not inflater.eof and len(data) <= limit:
            raise RpcError(Code.INTERNAL, "the message is not valid gzip")
    if len(data) > limit:
        raise RpcError(Code.RESOURCE_EXHAUSTED, f"the message is larger than {limit} bytes")
    return data


def parse_message(message_type: type[_M], data: bytes) -> _M:
    """Parse a reply. Raises ``RpcError``."""
    try:
        return message_type.FromString(data)
    except DecodeError as error:
        name = message_type.DESCRIPTOR.name
        raise RpcError(Code.INTERNAL, f"the reply is not a valid {name}") from error


def read_unary(status: int, headers: Mapping[str, str], body: bytes) -> bytes:
    """Return the message in a unary reply, or raise the ``RpcError`` that it stands for."""
    if status == 200 and media_type(headers) == UNARY_TYPE:
        return decompress(body, headers.get("Content-Encoding"))
    raise error_from_reply(status, headers, body)


def media_type(headers: Mapping[str, str]) -> str:
    """Return a ``Content-Type`` without its parameters."""
    return headers.get("Content-Type", "").partition(";")[0].strip().lower()


def error_from_reply(status: int, headers: Mapping[str, str], body: bytes) -> RpcError:
    """Return the error for a reply that is not the success that we asked for."""
    try:
        body = decompress(body, headers.get("Content-Encoding"))
    except RpcError:
        body = b""
    error = None
    if 300 <= status < 400:
        target = headers.get("Location", "")
        target = _excerpt(redact(target) if "://" in target else target.partition("?")[0])
        advice = "redirects are not followed, so set endpoint to the final address"
        error = RpcError(Code.UNIMPLEMENTED, f"HTTP {status} redirect to {target}: {advice}")
    elif status < 300:
        got = f"HTTP {status} with content type {_excerpt(media_type(headers))!r}"
        error = RpcError(Code.UNIMPLEMENTED, f"{got} is not a reply from Pug: check endpoint")
    else:
        with suppress(ValueError, RecursionError):
            error = error_from_json(json.loads(body))
    if error is None:
        text = _excerpt(re.sub(r"<[^<>]*>", " ", body[:4096].decode(errors="replace")))
        message = f"HTTP {status}: {text}" if text else f"HTTP {status}"
        error = RpcError(_CODE_OF_STATUS.get(status, Code.UNKNOWN), message)
    error.http_status = status
    error.retry_after = _retry_after(headers.get("Retry-After", ""))
    return error


def error_from_json(data: Any) -> RpcError | None:
    """Return the error that a parsed JSON value holds, or ``None`` if it is no Connect error."""
    if not isinstance(data, dict) or data.get("code") not in list(Code):
        return None
    message, details = data.get("message"), data.get("details")
    error = RpcError(data["code"], _excerpt(message, 2000) if isinstance(message, str) else "")
    for detail in details if isinstance(details, list) else ():
        with suppress(TypeError, KeyError, ValueError, DecodeError):
            _read_detail(error, detail["type"], base64.b64decode(detail["value"] + "=="))
    return error


def _read_detail(error: RpcError, name: str, value: bytes) -> None:
    if name == "google.rpc.ErrorInfo":
        error.reason = details_pb2.ErrorInfo.FromString(value).reason or None
    elif name == "google.rpc.RequestInfo":
        error.request_id = details_pb2.RequestInfo.FromString(value).request_id or None
    elif name == "google.rpc.BadRequest":
        found = details_pb2.BadRequest.FromString(value).field_violations
        error.violations += tuple(FieldViolation(each.field, each.description) for each in found)


def error_to_json(error: RpcError) -> dict[str, Any]:
    """Return an error as a server sends it."""
    details: list[Message] = []
    if error.reason:
        details.append(details_pb2.ErrorInfo(reason=error.reason, domain="pug.sh"))
    if error.request_id:
        details.append(details_pb2.RequestInfo(request_id=error.request_id))
    if error.violations:
        violations = [violation._asdict() for violation in error.violations]
        details.append(details_pb2.BadRequest(field_violations=violations))
    encoded = [
        {
            "type": detail.DESCRIPTOR.full_name,
            "value": base64.b64encode(detail.SerializeToString()).decode().rstrip("="),
        }
        for detail in details
    ]
    return {"code": error.code.value, "message": error.message} | (
        {"details": encoded} if encoded else {}
    )


def is_passing(error: RpcError) -> bool:
    """Say whether the same request may succeed later with nothing changed."""
    if error.code is Code.UNAUTHENTICATED:
        # Pug answers so when its database fails during the look-up, and only the text differs.
        return _KEY_LOOKUP_FAILED in error.message
    status = error.http_status or 0
    refused = 400 <= status < 500 and status not in _PASSING_CLIENT_STATUSES
    return error.code not in _PERMANENT and not refused


def _retry_after(text: str) -> float | None:
    with suppress(ValueError, OverflowError):
        if text.strip().isdecimal():
            return float(text)
        if moment := parsedate_tz(text):
            return max(0.0, mktime_tz(moment) - time.time())
    return None


def _excerpt(text: str, length: int = 200) -> str:
    """Make a stranger's text fit for one line of a log. A proxy's page may echo our key."""
    text = " ".join("".join(c if c.isprintable() else " " for c in text[: length * 20]).split())
    text = re.sub(r"\b(prv|pub)_\w{4,}", r"\1_...", text)
    return text if len(text) <= length else f"{text[:length]}..."
