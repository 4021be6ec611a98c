"""The rejects file: one line of JSON for each row that did not reach Pug."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from pug_async.importer._errors import BadImportError
from pug_async.importer._records import Record, Unreadable
from pug_async.importer._source import File

SUFFIX = ".rejects.jsonl"
_OPENING = '{"file": '


class Rejects:
    """Made at the first bad row, and readable only by its owner, since it holds whole rows."""

    def __init__(self, chosen: File | None, imported: Path | None) -> None:
        """By default it lies beside the imported file, or if it cannot, in the current folder."""
        default = Path(f"{imported or 'stdin'}{SUFFIX}")
        self.path = Path(chosen or (default if _writable(default) else default.name))

    def prepare(self, *, fresh: bool) -> None:
        """Make sure that it can be written, and with ``fresh``, remove an earlier import's."""
        if not _writable(self.path):
            raise BadImportError(f"{self.path} cannot be written. Give another with --rejects.")
        if self.path.is_file():
            with self.path.open("rb") as file:
                if file.read(len(_OPENING)) not in (b"", _OPENING.encode()):
                    raise BadImportError(f"{self.path} holds other data. Give another --rejects.")
            if fresh:
                self.path.unlink()

    def write(self, file: str, rows: Sequence[tuple[Record | Unreadable | None, str]]) -> None:
        """Add rows, each with its reason. ``None`` is a row that Pug dropped without naming it."""
        descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with os.fdopen(descriptor, "w", encoding="utf-8", errors="backslashreplace") as out:
            for record, reason in rows:
                entry = {"file": file, "line": record and record[0], "reason": reason}
                try:
                    text = json.dumps(entry | {"row": _row(record)}, ensure_ascii=False)
                except RecursionError:
                    text = json.dumps(entry | {"row": None})
                print(text, file=out)


def _writable(path: Path) -> bool:
    return not path.is_dir() and os.access(path if path.exists() else path.parent, os.W_OK)


def _row(record: Record | Unreadable | None) -> object:
    if record is None or isinstance(record, Unreadable):
        return record and record.text
    return dict(zip(record[1], record[2], strict=True))
