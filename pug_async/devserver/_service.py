"""Every RPC, from a request message to its reply, with no HTTP."""

from collections.abc import Callable
from typing import Any

from pug_async.devserver._database import Database
from pug_async.devserver._ingest import Ingestion
from pug_async.devserver._rules import Rules
from pug_async.errors import Code, RpcError


class Service:
    """Validates a request, and runs it on the database."""

    def __init__(self, database: Database, rules: Rules, ingestion: Ingestion) -> None:
        self._database, self._rules = database, rules
        self._writes: dict[str, Callable[..., Any]] = {
            "BatchCreate": ingestion.batch_create,
            "BatchIdentify": ingestion.batch_identify,
            "Identify": ingestion.identify,
        }

    async def call(self, method: str, request: Any, *, public: bool = False) -> Any:
        """Return a method's reply. Raises ``RpcError``."""
        if method != "Identify":
            self._rules.check(request)
        if method in self._writes:
            return await self._database.write(self._writes[method], request, public)
        raise RpcError(Code.UNIMPLEMENTED, method)
