"""Pages that continue from the sort key of the last row."""

import base64
import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pug_async.devserver._sql import Sql
from pug_async.errors import Code, RpcError

PAGE_SIZE = 100


def page(
    sql: Sql,
    request: Any,
    *,
    columns: str,
    source: str,
    where: str,
    order: Sequence[str],
    ascending: bool = False,
) -> tuple[list[Any], str]:
    """Return a page of rows and the next one's token. As in Pug, a full page always has one."""
    size, keys = getattr(request, "page_size", 0) or PAGE_SIZE, ", ".join(order)
    beyond, direction = (">", "ASC") if ascending else ("<", "DESC")
    if request.page_token:
        last = [sql.bind(each) for each in _read_token(request.page_token, order)]
        # The first test is implied by the second, but only it can use an index on an expression.
        where += f" AND {order[0]} {beyond}= {last[0]} AND ({keys}) {beyond} ({', '.join(last)})"
    rows = sql.rows(
        f"""SELECT {keys}, {columns} FROM {source} WHERE {where}
        ORDER BY {", ".join(f"{key} {direction}" for key in order)} LIMIT {size}"""
    )
    token = json.dumps([keys, *rows[-1][: len(order)]]) if len(rows) == size else ""
    return [row[len(order) :] for row in rows], base64.urlsafe_b64encode(token.encode()).decode()


def _read_token(token: str, order: Sequence[str]) -> list[Any]:
    with suppress(ValueError, TypeError, RecursionError):
        keys, *last = json.loads(base64.urlsafe_b64decode(token))
        if keys == ", ".join(order) and len(last) == len(order) and all(map(_is_key, last)):
            return list(last)
    raise RpcError(Code.INVALID_ARGUMENT, "invalid page token", reason="INVALID_PAGE_TOKEN")


def _is_key(value: object) -> bool:
    """Say whether SQLite can take a value. Text with a lone surrogate raises ``ValueError``."""
    if isinstance(value, str):
        return value.encode().decode() == value
    return isinstance(value, int) and value.bit_length() < 64
