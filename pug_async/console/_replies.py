"""Turning results and exceptions into JSON."""

import dataclasses
import json
import traceback
from datetime import datetime
from typing import Any

from aiohttp import web

from pug_async._support.log import Warnings
from pug_async.connect import STATUS_OF_CODE
from pug_async.console._refusal import RefusalError
from pug_async.errors import MissingExtraError, PugError, RpcError

_warn = Warnings()  # Pages ask again every second, and would flood the log.


def dumps(value: object) -> str:
    """Return strict JSON. NaN and infinity, which a browser would not parse, become text."""
    try:
        return json.dumps(value, default=_plain, allow_nan=False)
    except ValueError:
        return json.dumps(json.loads(json.dumps(value, default=_plain), parse_constant=str))


def json_reply(value: object, status: int = 200) -> web.Response:
    """Return a response with ``value`` as its body."""
    return web.json_response(value, status=status, dumps=dumps)


def as_refusal(error: Exception) -> RefusalError:
    """Return what to tell the caller. An unforeseen error is logged, without its text."""
    match error:
        case RefusalError():
            return error
        case RpcError():
            return RefusalError(STATUS_OF_CODE[error.code], str(error))
        case MissingExtraError():
            return RefusalError(501, str(error))
        case ValueError():
            return RefusalError(400, str(error))
        case TimeoutError():
            return RefusalError(503, "The broker or database does not answer. Check that it runs.")
        case PugError():
            return RefusalError(503, str(error))
    where = "".join(traceback.format_tb(error.__traceback__))
    _warn("The console met a %s. Please report this as a bug.\n%s", type(error).__name__, where)
    return RefusalError(500, "The console failed. Its log says why.")


def _plain(value: Any) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
