"""Every RPC, from a request message to its reply, with no HTTP."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any

from pug_async.devserver import _activity, _catalog, _erasure, _insights, _profiles
from pug_async.devserver._database import Database
from pug_async.devserver._ingest import Ingestion
from pug_async.devserver._record import Record
from pug_async.devserver._rules import Rules
from pug_async.devserver._sql import Sql
from pug_async.errors import Code, RpcError
from pug_async.schema import Rpc

_READS: dict[str, Callable[[Sql, Any], Any]] = {
    "Get": _profiles.get,
    "GetByExternalId": _profiles.get_by_external_id,
    "List": _profiles.list_page,
    "GetDeletionRequest": _erasure.get_deletion_request,
    "GetActivityFeed": _activity.feed,
    "GetEventExplorer": _activity.explorer,
    "GetActivityHeatmap": _activity.heatmap,
    "GetProfileStats": _activity.stats,
    "GetProfileSessions": _activity.sessions,
    "GetFilterSchema": _catalog.filter_schema,
    "GetPropertyValues": _catalog.property_values,
    "Query": _insights.query,
    "SegmentUsers": _insights.segment_users,
}


class Service:
    """Validates a request, and runs it on the database."""

    def __init__(
        self, database: Database, rules: Rules, record: Record, *, old: bool, max_message_bytes: int
    ) -> None:
        self._database, self._rules, self._old = database, rules, old
        ingestion = Ingestion(rules, record, old=old, max_message_bytes=max_message_bytes)
        self._ingestion = ingestion
        self._writes: dict[str, Callable[[sqlite3.Connection, Any, bool], Any]] = {
            "BatchCreate": ingestion.batch_create,
            "BatchIdentify": ingestion.batch_identify,
            "Identify": ingestion.identify,
            "Delete": partial(_erasure.delete, record),
            "DeleteDataSubject": partial(_erasure.delete_data_subject, record),
        }

    async def call(
        self, rpc: Rpc, request: Any, *, public: bool = False, deadline: float | None = None
    ) -> Any:
        """Return a reply, or one page of a stream. Raises ``RpcError``.

        A read stops at the deadline, which is on the loop's clock. A write always finishes.
        """
        method = rpc.procedure.rpartition("/")[2]
        if method != "Identify":  # That one is judged as an item, so that its refusal is kept.
            self._rules.check(request)
        try:
            if method in self._writes:
                return await self._database.write(self._writes[method], request, public)
            async with asyncio.timeout_at(deadline):
                return await self._database.read(self._read, _READS[method], request)
        except TimeoutError:
            raise RpcError(Code.DEADLINE_EXCEEDED, "context deadline exceeded") from None
        except sqlite3.Error as error:
            raise RpcError(Code.INTERNAL, f"the dev server's database failed: {error}") from error

    async def reset(self) -> None:
        """Become as a new server is."""
        await self._database.write(self._ingestion.reset)

    def _read(self, db: sqlite3.Connection, query: Callable[[Sql, Any], Any], request: Any) -> Any:
        return query(Sql(db, old=self._old), request)

    async def stream(
        self, rpc: Rpc, request: Any, *, deadline: float | None
    ) -> AsyncGenerator[Any, None]:
        """Yield the messages of List. Each but the last has a token, and none is empty."""
        page = await self.call(rpc, request, deadline=deadline)
        while page.next_page_token:
            request.page_token = page.next_page_token
            following = await self.call(rpc, request, deadline=deadline)
            if not following.profiles:
                page.ClearField("next_page_token")
                break
            yield page
            page = following
        if page.profiles:
            yield page
