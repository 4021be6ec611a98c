"""Everything that pug-async raises or reports.

PugError
├── RpcError            a call to Pug failed
├── InvalidItemError    an event or identify cannot be sent as it is
├── SpoolError          the spool is full, damaged or unusable
└── MissingExtraError   a feature's dependencies are not installed
"""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

__all__ = [
    "Code",
    "FieldViolation",
    "InvalidItemError",
    "MissingExtraError",
    "PugError",
    "RpcError",
    "SpoolError",
]


class PugError(Exception):
    """The base of all our exceptions."""


class Code(StrEnum):
    """A Connect error code. Each compares equal to its name, such as ``"not_found"``."""

    CANCELED = "canceled"
    UNKNOWN = "unknown"
    INVALID_ARGUMENT = "invalid_argument"
    DEADLINE_EXCEEDED = "deadline_exceeded"
    NOT_FOUND = "not_found"
    ALREADY_EXISTS = "already_exists"
    PERMISSION_DENIED = "permission_denied"
    RESOURCE_EXHAUSTED = "resource_exhausted"
    FAILED_PRECONDITION = "failed_precondition"
    ABORTED = "aborted"
    OUT_OF_RANGE = "out_of_range"
    UNIMPLEMENTED = "unimplemented"
    INTERNAL = "internal"
    UNAVAILABLE = "unavailable"
    DATA_LOSS = "data_loss"
    UNAUTHENTICATED = "unauthenticated"


class FieldViolation(NamedTuple):
    """One field of a request that the server found wrong."""

    field: str
    description: str


class RpcError(PugError):
    """A call to Pug failed: refused by the server or a proxy, or lost on the network.

    Attributes:
        code: The Connect code.
        message: What the server, or the network, said.
        reason: The server's constant for the cause, such as ``"PROFILE_NOT_FOUND"``.
        request_id: The id under which the server logged the request.
        violations: The fields that the server found wrong.
        http_status: The reply's status, if there was a reply.
        retry_after: Seconds that the reply asked us to wait.
    """

    def __init__(
        self,
        code: Code | str,
        message: str = "",
        *,
        reason: str | None = None,
        request_id: str | None = None,
        violations: Sequence[FieldViolation] = (),
        http_status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        self.code = Code(code)
        self.message = message
        self.reason = reason
        self.request_id = request_id
        self.violations = tuple(violations)
        self.http_status = http_status
        self.retry_after = retry_after
        super().__init__(self.code.value, message)

    def __str__(self) -> str:
        text = f"{self.code}: {self.message}" if self.message else self.code.value
        for field, description in self.violations:
            if description not in text:
                text += f"; {field}: {description}" if field else f"; {description}"
        return f"{text} (request {self.request_id})" if self.request_id else text


class InvalidItemError(PugError, ValueError):
    """An event or identify cannot be sent as it is. The message never holds its values."""


class SpoolError(PugError):
    """The spool is full, damaged or unusable."""


class MissingExtraError(PugError, ImportError):
    """A feature needs packages that come with one of our extras."""
