"""A file or a pipe as text that can be read more than once."""

import gzip
import hashlib
import io
import os
import stat
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any, TextIO

from pug_async.importer._errors import BadImportError

File = str | os.PathLike[str]
_BLOCK = 256 * 1024


class Source:
    """Every pass sees the same bytes. A pipe's are kept in a temporary file as they arrive."""

    def __init__(self, file: File, encoding: str | None) -> None:
        self.name = os.fspath(file)
        self.path: Path | None = None
        """Set once it is known to be a regular file."""
        self.stopped = False
        """Set it from any thread to end the pass that is running."""
        self._encoding = encoding
        self._held = ExitStack()
        self._pipe: IO[bytes] | None = None
        self._copy: IO[bytes] | None = None
        self._status: os.stat_result | None = None
        self._offset = 0

    @property
    def label(self) -> str:
        """What messages call it."""
        return "standard input" if self.name == "-" else self.name

    @property
    def fraction(self) -> float:
        """How far the current pass has come. A pipe's length is unknown."""
        return self._offset / max(1, self._status.st_size) if self._status else 0.0

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Read from the start. What cannot be read as text raises ``BadImportError``."""
        try:
            with self._bytes() as raw, io.TextIOWrapper(raw, self._encoding or "utf-8-sig") as text:
                yield text
        except UnicodeError:
            raise BadImportError(
                f"it is not {self._encoding or 'UTF-8'} text. Name its encoding with --encoding,"
                " such as cp1252 for Excel's plain CSV or utf-16 for its Unicode text."
                " A workbook or a Parquet file must be saved as CSV first."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise BadImportError("its gzip data is damaged or cut short. Fetch it again.") from None

    def fingerprint(self, salt: str) -> str:
        """Return a digest of the salt and all its bytes, the same whether it is gzipped or not."""
        with self._bytes() as raw:
            return hashlib.file_digest(raw, lambda: hashlib.sha256(salt.encode())).hexdigest()[:32]

    def close(self) -> None:
        """Remove a pipe's copy."""
        self._held.close()

    @contextmanager
    def _bytes(self) -> Iterator[Any]:
        with ExitStack() as stack:
            file = self._copy or self._open(stack)
            file.seek(0)
            self._offset = 0
            raw = stack.enter_context(io.BufferedReader(_Pass(self, file), _BLOCK))
            yield stack.enter_context(gzip.open(raw)) if raw.peek(2)[:2] == b"\x1f\x8b" else raw

    def _open(self, stack: ExitStack) -> IO[bytes]:
        target = sys.stdin.fileno() if self.name == "-" else self.name
        try:
            file = open(target, "rb", buffering=0, closefd=self.name != "-")  # noqa: SIM115
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError) as error:
            raise BadImportError(f"{error.strerror}. Give the path of a readable file.") from error
        status = os.fstat(file.fileno())
        if self.name == "-" or not stat.S_ISREG(status.st_mode):
            self._pipe = self._held.enter_context(file)
            self._copy = self._held.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            return self._copy
        stack.enter_context(file)
        self.path, self._status = Path(self.name), self._status or status
        return file

    def read(self, file: IO[bytes], size: int) -> bytes:
        """Return the next bytes of a pass."""
        if self.stopped:
            raise BadImportError("the import was stopped")
        data = file.read(size)
        if self._pipe and not data:
            file.write(data := self._pipe.read(size))
            self._pipe = self._pipe if data else None
        if self._status:
            now, then = os.fstat(file.fileno()), self._status
            if (now.st_size, now.st_mtime_ns) != (then.st_size, then.st_mtime_ns):
                raise BadImportError("it changed while it was read. Import it once it is complete.")
        self._offset += len(data)
        return data


class _Pass(io.RawIOBase):
    def __init__(self, source: Source, file: IO[bytes]) -> None:
        self._source, self._file = source, file

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._source.read(self._file, len(buffer))
        buffer[: len(data)] = data
        return len(data)
