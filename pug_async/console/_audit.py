"""The audit log: who changed what, and when, as JSON Lines."""

import asyncio
import json
import mmap
import os
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from aiohttp import web

from pug_async._support.log import logger
from pug_async._support.sqlite import make_private_file, make_private_folder
from pug_async.console._refusal import RefusalError

_VERSION = 1
Entry = dict[str, Any]


class AuditLog:
    """Appends a line before each change and another after it, so a crash hides nothing."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._append(b"")  # A path that cannot be written should stop the start, not a change.

    @asynccontextmanager
    async def recording(
        self, request: web.Request, action: str, what: Entry
    ) -> AsyncIterator[Entry]:
        """Record the change that the block makes. The block adds its result to what is yielded."""
        entry = {"id": uuid.uuid4().hex, "who": _who(request), "action": action, "what": what}
        try:
            await self._write(entry | {"outcome": "started"})
        except OSError as error:
            raise RefusalError(
                503, f"Nothing was changed. Make the audit log writable, then try again: {error}"
            ) from error
        result: Entry = {}
        outcome = "failed"
        try:
            yield result
            outcome = "done"
        finally:
            try:
                await self._write(entry | {"outcome": outcome, "result": result})
            except OSError as error:
                logger.error("The audit log lacks the outcome of a %s: %s", action, error)

    def page(self, before: int | None, limit: int) -> tuple[list[Entry], int | None]:
        """Return the last word on each change, newest first, and where the next page begins."""
        changes: dict[str, Entry] = {}
        for end, line in self._lines_backwards(before):
            with suppress(ValueError):  # A line torn by a crash.
                entry = json.loads(line)
                if isinstance(entry, dict) and entry.get("version") == _VERSION:
                    if len(changes) == limit and entry["id"] not in changes:
                        return list(changes.values()), end
                    changes.setdefault(entry["id"], entry)
        return list(changes.values()), None

    def _lines_backwards(self, before: int | None) -> Iterator[tuple[int, bytes]]:
        if not self.path.exists() or not self.path.stat().st_size:
            return
        with (
            self.path.open("rb") as file,
            mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text,
        ):
            end = len(text) if before is None else min(before, len(text))
            while end:
                start = text.rfind(b"\n", 0, end - 1) + 1
                yield end, text[start:end]
                end = start

    async def _write(self, entry: Entry) -> None:
        stamped = {"version": _VERSION, "time": datetime.now(UTC).isoformat(), **entry}
        await asyncio.to_thread(self._append, json.dumps(stamped).encode() + b"\n")

    def _append(self, line: bytes) -> None:
        """Open the file anew each time, so that it can be rotated."""
        make_private_folder(self.path.parent)
        with suppress(FileExistsError):
            make_private_file(self.path)
        with self.path.open("a+b") as file:
            file.seek(max(0, file.tell() - 1))
            torn = file.read(1) not in {b"", b"\n"}
            file.write(b"\n" * torn + line)
            file.flush()
            os.fsync(file.fileno())


def _who(request: web.Request) -> Entry:
    return {
        "address": request.remote,
        "user": request.headers.get("X-Forwarded-User", "")[:200] or None,
        "agent": request.headers.get("User-Agent", "")[:200] or None,
    }
