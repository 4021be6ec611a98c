"""Bodies to bytes and back, by content type."""

import json
from collections.abc import Callable
from email.message import Message as Header
from functools import lru_cache
from typing import Any, NamedTuple

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.message import Message as Protobuf

from pug_async._support.extras import needs_extra
from pug_async.errors import MissingExtraError
from pug_async.tasks._errors import PayloadError

JSON = "application/json"
EVENT = "application/vnd.pug.event.v1+protobuf"
_PROTOBUF = ("application/x-protobuf", "application/protobuf")

_to_json = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode
_from_json = json.JSONDecoder().decode


def dump_json(value: object) -> bytes:
    """Return strict JSON."""
    return _to_json(value).encode("utf-8", "surrogatepass")


def load_json(data: bytes) -> Any:
    """Return what ``dump_json`` was given."""
    return _from_json(data.decode("utf-8", "surrogatepass"))


def pack(value: object, what: str, limit: int) -> bytes:
    """Return a payload or a result as JSON, or raise ``PayloadError``."""
    try:
        data = b"null" if value is None else dump_json(value)
    except (TypeError, ValueError, RecursionError) as error:
        raise PayloadError(
            f"the {what} is not JSON ({error}): use dicts, lists, text, finite numbers and None"
        ) from None
    return data if len(data) <= limit else check_size(data, what, limit)


def check_size(data: bytes, what: str, limit: int) -> bytes:
    """Return the data, or raise ``PayloadError`` if it is over the limit."""
    if len(data) > limit:
        raise PayloadError(
            f"the {what} is {len(data)} bytes, and the limit is {limit}:"
            " keep the data elsewhere and pass a reference to it"
        )
    return data


class _Codec(NamedTuple):
    encode: Callable[[Any], bytes]
    decode: Callable[[bytes], Any]


def _msgpack() -> Any:
    with needs_extra("msgpack"):
        import msgpack
    return msgpack


_BYTES = _Codec(lambda body: bytes(memoryview(body)), bytes)
_MSGPACK = _Codec(
    lambda body: _msgpack().packb(body), lambda data: _msgpack().unpackb(data, strict_map_key=False)
)


@lru_cache(maxsize=256)
def _parse(content_type: str) -> tuple[str, dict[str, str]]:
    header = Header()
    header["content-type"] = content_type
    (media_type, _), *parameters = header.get_params([("", "")])
    return media_type.lower(), dict(parameters)


class Codecs:
    """One app's registry."""

    def __init__(self) -> None:
        self._codecs = {
            "": _BYTES,
            "application/octet-stream": _BYTES,
            JSON: _Codec(dump_json, load_json),
            "application/msgpack": _MSGPACK,
            "application/x-msgpack": _MSGPACK,
            "application/vnd.msgpack": _MSGPACK,
        }

    def register(
        self, content_type: str, encode: Callable[[Any], bytes], decode: Callable[[bytes], Any]
    ) -> None:
        """Add a content type, or replace one."""
        self._codecs[_parse(content_type)[0]] = _Codec(encode, decode)

    def encode(self, body: object, content_type: str | None) -> tuple[bytes, str]:
        """Return the bytes and their content type, which by default suits the body."""
        if content_type is None:
            if isinstance(body, Protobuf):
                content_type = f"{_PROTOBUF[0]}; messageType={body.DESCRIPTOR.full_name}"
            else:
                content_type = "" if isinstance(body, bytes | bytearray | memoryview) else JSON
        try:
            return self._find(content_type, None).encode(body), content_type
        except (PayloadError, MissingExtraError):
            raise
        except Exception as error:
            raise PayloadError(
                f"the body cannot be encoded as {content_type or 'bytes'} ({type(error).__name__}):"
                " change the body, or content_type"
            ) from error

    def decode(self, data: bytes, content_type: str, message: type[Protobuf] | None = None) -> Any:
        """Return a body. ``message`` is its class, if it is protobuf or has no content type."""
        try:
            return self._find(content_type, message).decode(data)
        except (PayloadError, MissingExtraError):
            raise
        except Exception as error:
            raise PayloadError(
                f"the body is not valid {content_type} ({type(error).__name__}): mend its publisher"
            ) from error

    def _find(self, content_type: str, message: type[Protobuf] | None) -> _Codec:
        media_type, parameters = _parse(content_type)
        if message and media_type in ("", *_PROTOBUF):
            return _Codec(message.SerializeToString, message.FromString)
        if codec := self._codecs.get(media_type):
            return codec
        if media_type in _PROTOBUF:
            name = parameters.get("messagetype", "")
            return _Codec(lambda body: body.SerializeToString(), lambda data: _named(name, data))
        if media_type.endswith("+json"):
            return self._codecs[JSON]
        if media_type.startswith("text/"):
            charset = parameters.get("charset", "utf-8")
            return _Codec(lambda body: body.encode(charset), lambda data: data.decode(charset))
        raise PayloadError(f"no codec for {media_type!r}: add one with app.register_codec")


def _named(name: str, data: bytes) -> Protobuf:
    try:
        descriptor = descriptor_pool.Default().FindMessageTypeByName(name)
    except KeyError:
        raise PayloadError(
            f"protobuf message type {name!r} is not known: pass message= to app.consume"
        ) from None
    return message_factory.GetMessageClass(descriptor).FromString(data)
