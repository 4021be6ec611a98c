"""The server's side of Connect's codecs, compression and envelopes. No I/O."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import DecodeError

from pug_async.connect import EnvelopeDecoder, compress, decompress, encode_end, encode_envelope
from pug_async.errors import Code, RpcError
from pug_async.schema import Rpc


@dataclass(frozen=True, slots=True)
class Wire:
    """How one request is written, and so how its reply must be."""

    rpc: Rpc
    content_type: str
    request_headers: Mapping[str, str]

    @property
    def content_types(self) -> list[str]:
        prefix = "application/connect+" if self.rpc.streams else "application/"
        return [f"{prefix}json", f"{prefix}proto"]

    @property
    def reply_headers(self) -> dict[str, str]:
        headers = {"Content-Type": self.content_type}
        return headers | {self._coding_header: "gzip"} if self._gzip else headers

    @property
    def _coding_header(self) -> str:
        return "Connect-Content-Encoding" if self.rpc.streams else "Content-Encoding"

    @property
    def _gzip(self) -> bool:
        return self.request_headers.get(self._coding_header) == "gzip"

    def timeout(self) -> float | None:
        """Return the seconds that the caller allows. Raises ``RpcError``."""
        text = self.request_headers.get("Connect-Timeout-Ms")
        if text and not (text.isdecimal() and len(text) <= 10):
            raise RpcError(Code.INVALID_ARGUMENT, "Connect-Timeout-Ms must be 1 to 10 digits")
        return int(text) / 1000 if text else None

    def unwrap(self, body: bytes, limit: int) -> bytes:
        """Return the message in a request's body. Raises ``RpcError``."""
        coding = self.request_headers.get(self._coding_header)
        try:
            if not self.rpc.streams:
                return decompress(body, coding, limit)
            messages = list(EnvelopeDecoder(coding, limit).feed(body))
        except RpcError as error:
            code = Code.INVALID_ARGUMENT if error.code is Code.INTERNAL else error.code
            raise RpcError(code, error.message) from None
        if len(messages) != 1:
            raise RpcError(Code.INVALID_ARGUMENT, "the request must be one whole envelope")
        return messages[0]

    def parse(self, body: bytes) -> Any:
        """Return the request. Raises ``RpcError``."""
        with suppress(DecodeError, json_format.ParseError, UnicodeDecodeError):
            if not self.content_type.endswith("json"):
                return self.rpc.request.FromString(body)
            if body.lstrip().startswith(b"{"):  # Parse would take a list for an empty message.
                message = json_format.Parse(body, self.rpc.request(), ignore_unknown_fields=True)
                # JSON may nest deeper than binary can, and such traits could never be read back.
                return self.rpc.request.FromString(message.SerializeToString())
        name = self.rpc.request.DESCRIPTOR.full_name
        raise RpcError(Code.INVALID_ARGUMENT, f"the body is not a valid {name}")

    def write(self, message: Any) -> bytes:
        """Return a reply's body, or one envelope of it."""
        if self.content_type.endswith("json"):
            data = json_format.MessageToJson(message, indent=None).encode()
        else:
            data = message.SerializeToString()
        if self.rpc.streams:
            return encode_envelope(data, gzip=self._gzip)
        return compress(data) if self._gzip else data

    def end(self, error: RpcError | None) -> bytes:
        """Return the envelope that closes a stream."""
        return encode_end(error, gzip=self._gzip)
