"""Compressing and encrypting payloads, under keys that can be rotated."""

import asyncio
import hmac
import os
import zlib
from collections.abc import Callable, Sequence
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec, SerializationContext, WithSerializationContext

from pug_async.temporal._converter import PayloadError, check_version, is_private, with_context

Secret = str | bytes

_VARIABLE = "PUG_TEMPORAL_KEYS"
_MAKE_ONE = 'python -c "import secrets; print(secrets.token_urlsafe())"'
NO_KEY = (
    "PugPlugin needs a secret to keep ids and traits out of history: pass keys=[...], or set"
    f" {_VARIABLE}, the same in every starter and worker. Make one with: {_MAKE_ONE}"
)

_ENCODING = b"binary/pug-encrypted"
_VERSION = b"1"
_NONCE_BYTES = 12
_SHORTEST_SECRET = 32
_WORTH_COMPRESSING = 256
_WORTH_A_THREAD = 64 * 1024


class Keyring:
    """The first secret encrypts, and all of them decrypt."""

    def __init__(self, secrets: Sequence[Secret]) -> None:
        raw = [secret.encode() if isinstance(secret, str) else secret for secret in secrets]
        self._ciphers = {
            _derive(secret, "key id")[:8].hex().encode(): AESGCM(_derive(secret, "payloads"))
            for secret in raw
        }
        self._current = next(iter(self._ciphers))
        self._pseudonym_key = _derive(raw[0], "pseudonyms")

    def pseudonym(self, text: str) -> str:
        """Return a keyed digest. A bare hash of an id would give way to a list of guesses."""
        return hmac.digest(self._pseudonym_key, text.encode(), "sha256")[:16].hex()

    def seal(self, payload: Payload) -> Payload:
        """Return the whole payload, its metadata included, as an encrypted one."""
        data, compression = payload.SerializeToString(), b"none"
        if len(data) >= _WORTH_COMPRESSING and len(smaller := zlib.compress(data, 1)) < len(data):
            data, compression = smaller, b"zlib"
        nonce = os.urandom(_NONCE_BYTES)
        return Payload(
            metadata={
                "encoding": _ENCODING,
                "version": _VERSION,
                "encryption-key-id": self._current,
                "compression": compression,
            },
            data=nonce + self._ciphers[self._current].encrypt(nonce, data, _VERSION + compression),
        )

    def unseal(self, payload: Payload) -> Payload:
        """Undo ``seal``, or raise ``PayloadError``. Any other payload is returned as it is."""
        if payload.metadata.get("encoding") != _ENCODING:
            return payload
        check_version(payload, _VERSION)
        key_id = payload.metadata.get("encryption-key-id", b"")
        if (cipher := self._ciphers.get(key_id)) is None:
            raise PayloadError(
                f"this payload was encrypted under key {key_id[:16].decode(errors='replace')!r},"
                f" which this process lacks: add its secret to keys=[...] or {_VARIABLE}"
            )
        compression = payload.metadata.get("compression", b"")
        nonce, secret = payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:]
        try:
            data = cipher.decrypt(nonce, secret, _VERSION + compression)
        except (InvalidTag, ValueError):
            raise PayloadError(
                "this payload was altered after it was encrypted: check what stores or relays it"
            ) from None
        return Payload.FromString(zlib.decompress(data) if compression == b"zlib" else data)


def resolve_keyring(keys: Sequence[Secret] | None) -> Keyring | None:
    """Take the given secrets, or else the environment's. A ``ValueError`` repeats none of them.

    The API key is no fallback: history outlives it, and changing it would stall running workflows.
    """
    if keys is None and not (keys := os.environ.get(_VARIABLE, "").replace(",", " ").split()):
        return None
    if not isinstance(keys, list | tuple) or not keys:
        raise ValueError("keys must be a list of secrets, the newest first")
    if not all(isinstance(key, Secret) and len(key) >= _SHORTEST_SECRET for key in keys):
        raise ValueError(
            f"each secret in keys or {_VARIABLE} must be {_SHORTEST_SECRET} or more random"
            f" characters or bytes. Make one with: {_MAKE_ONE}"
        )
    return Keyring(keys)


def _derive(secret: bytes, purpose: str) -> bytes:
    return HKDF(SHA256(), 32, None, f"pug-async temporal {purpose}".encode()).derive(secret)


class PugCodec(PayloadCodec, WithSerializationContext):
    """Encrypts our payloads, or all, and then hands them to the user's own codec, if any."""

    def __init__(self, keyring: Keyring, everything: bool, theirs: PayloadCodec | None) -> None:
        self._keyring = keyring
        self._everything = everything
        self._theirs = theirs

    def with_context(self, context: SerializationContext) -> Self:
        theirs = with_context(self._theirs, context)
        if theirs is self._theirs:
            return self
        return type(self)(self._keyring, self._everything, theirs)

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        sealed = [
            await _apply(self._keyring.seal, each) if self._everything or is_private(each) else each
            for each in payloads
        ]
        return await self._theirs.encode(sealed) if self._theirs else sealed

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        sealed = await self._theirs.decode(payloads) if self._theirs else payloads
        return [await _apply(self._keyring.unseal, each) for each in sealed]


async def _apply(step: Callable[[Payload], Payload], payload: Payload) -> Payload:
    if len(payload.data) < _WORTH_A_THREAD:
        return step(payload)
    return await asyncio.to_thread(step, payload)
