"""Connect's framing for streams: a flag byte, a length and a payload. No I/O."""

import json
import struct
from collections.abc import Iterator

from pug_async.connect._protocol import compress, decompress, error_from_json, error_to_json
from pug_async.errors import Code, RpcError

STREAM_TYPE = "application/connect+proto"
MAX_ENVELOPE_BYTES = 128 * 1024 * 1024
"""Room for a message of 100 profiles that each have the 1 MiB of traits that Pug can hold."""

_HEADER = struct.Struct(">BI")
_COMPRESSED = 0x01
_LAST = 0x02


def encode_envelope(payload: bytes, *, gzip: bool = False) -> bytes:
    """Return one message of a stream, framed."""
    return _frame(0, payload, gzip)


def encode_end(error: RpcError | None = None, *, gzip: bool = False) -> bytes:
    """Return the envelope that closes a reply, with its error if it failed."""
    end = {"error": error_to_json(error)} if error else {}
    return _frame(_LAST, json.dumps(end).encode(), gzip)


def _frame(flags: int, payload: bytes, gzip: bool) -> bytes:
    if gzip:
        flags, payload = flags | _COMPRESSED, compress(payload)
    return _HEADER.pack(flags, len(payload)) + payload


class EnvelopeDecoder:
    """Takes a stream's bytes, split anywhere, and gives its messages.

    ``coding`` is the ``Connect-Content-Encoding`` header. ``limit`` bounds one envelope, both as
    it travels and once inflated.
    """

    def __init__(self, coding: str | None = None, limit: int = MAX_ENVELOPE_BYTES) -> None:
        self._coding = coding
        self._limit = limit
        self._buffer = bytearray()
        self._ended = False

    def feed(self, data: bytes) -> Iterator[bytes]:
        """Return the messages that these bytes complete, each inflated only when it is reached.

        Iterating raises ``RpcError`` at a malformed envelope, or at the error in the last one.
        """
        self._buffer += data
        return self._messages()

    @property
    def has_message(self) -> bool:
        """Whether a whole message, other than the closing envelope, is still to be taken."""
        if len(self._buffer) < _HEADER.size:
            return False
        flags, length = _HEADER.unpack_from(self._buffer)
        return not flags & _LAST and len(self._buffer) >= _HEADER.size + length

    def finish(self) -> None:
        """Say that a reply has no more bytes. Raises ``RpcError`` if it was cut short."""
        if not self._ended:
            raise RpcError(Code.UNAVAILABLE, "the stream was cut off before its end")

    def _messages(self) -> Iterator[bytes]:
        buffer = self._buffer
        while len(buffer) >= _HEADER.size and not self._ended:
            flags, length = _HEADER.unpack_from(buffer)
            self._check(flags, length)
            end = _HEADER.size + length
            if len(buffer) < end:
                return
            payload = bytes(memoryview(buffer)[_HEADER.size : end])
            del buffer[:end]
            if flags & _COMPRESSED:
                payload = decompress(payload, self._coding, self._limit)
            if flags & _LAST:
                _raise_closing_error(payload)
                self._ended = True
            else:
                yield payload
        if self._ended and buffer:
            raise RpcError(Code.INTERNAL, "the stream goes on after its last envelope")

    def _check(self, flags: int, length: int) -> None:
        if flags & ~(_COMPRESSED | _LAST):
            raise RpcError(Code.INTERNAL, f"an envelope has the unknown flags {flags:#04x}")
        if flags & _COMPRESSED and self._coding in {None, "", "identity"}:
            raise RpcError(Code.INTERNAL, "an envelope is compressed, but no header says how")
        if length > self._limit:
            raise RpcError(
                Code.RESOURCE_EXHAUSTED, f"the message is larger than {self._limit} bytes"
            )


def _raise_closing_error(payload: bytes) -> None:
    try:
        end = json.loads(payload)
    except (ValueError, RecursionError):
        end = None
    if not isinstance(end, dict):
        raise RpcError(Code.INTERNAL, "the stream's last envelope is not a JSON object")
    if (found := end.get("error")) is not None:
        error = error_from_json(found) or RpcError(Code.UNKNOWN, "the stream ended in an error")
        error.http_status = 200
        raise error
