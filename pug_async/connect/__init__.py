"""The Connect protocol as plain code, and a thin aiohttp transport for it."""

from pug_async.connect._envelopes import STREAM_TYPE, EnvelopeDecoder, encode_end, encode_envelope
from pug_async.connect._protocol import (
    STATUS_OF_CODE,
    compress,
    decompress,
    error_from_json,
    error_to_json,
    is_passing,
    parse_message,
)
from pug_async.connect._stream import ServerStream
from pug_async.connect._transport import Transport

__all__ = [
    "STATUS_OF_CODE",
    "STREAM_TYPE",
    "EnvelopeDecoder",
    "ServerStream",
    "Transport",
    "compress",
    "decompress",
    "encode_end",
    "encode_envelope",
    "error_from_json",
    "error_to_json",
    "is_passing",
    "parse_message",
]
