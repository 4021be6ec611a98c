"""Pug's errors as Temporal failures, and keeping their text out of history."""

import copy
from datetime import timedelta
from typing import Self

from temporalio.api.failure.v1 import Failure
from temporalio.converter import (
    FailureConverter,
    PayloadConverter,
    SerializationContext,
    WithSerializationContext,
)
from temporalio.exceptions import ApplicationError

from pug_async.connect import is_passing
from pug_async.errors import RpcError
from pug_async.temporal._converter import to_payload, with_context

PREFIX = "pug."
"""Begins the name of each of our workflows, activities and failure types."""

_PLACEHOLDER = "Encoded failure"
"""What Temporal's own converters write in place of a hidden message."""
_LONGEST_RETRY_AFTER = 300.0


def refusal(kind: str, message: str) -> ApplicationError:
    """Return a failure that asking again cannot mend."""
    return ApplicationError(message, type=PREFIX + kind, non_retryable=True)


def from_rpc_error(error: RpcError) -> ApplicationError:
    """Return a failure that Temporal retries only if the same call may yet succeed."""
    if not is_passing(error):
        return refusal(error.code, str(error))
    wait = timedelta(seconds=min(error.retry_after or 0, _LONGEST_RETRY_AFTER))
    return ApplicationError(str(error), type=PREFIX + error.code, next_retry_delay=wait or None)


class PugFailureConverter(FailureConverter, WithSerializationContext):
    """Moves the messages and stack traces of our failures, or all, into encrypted payloads."""

    def __init__(self, theirs: type[FailureConverter], everything: bool) -> None:
        self._theirs = theirs()
        self._everything = everything

    def with_context(self, context: SerializationContext) -> Self:
        if (theirs := with_context(self._theirs, context)) is self._theirs:
            return self
        twin = copy.copy(self)
        twin._theirs = theirs
        return twin

    def to_failure(
        self, exception: BaseException, payload_converter: PayloadConverter, failure: Failure
    ) -> None:
        self._theirs.to_failure(exception, payload_converter, failure)
        chain = [failure]
        while chain[-1].HasField("cause"):
            chain.append(chain[-1].cause)
        if self._everything or any(map(_is_ours, chain)):
            for link in chain:
                _hide(link)

    def from_failure(self, failure: Failure, payload_converter: PayloadConverter) -> BaseException:
        return self._theirs.from_failure(failure, payload_converter)


def _is_ours(failure: Failure) -> bool:
    kind = failure.application_failure_info.type
    return kind.startswith(PREFIX) or kind == RpcError.__name__


def _hide(failure: Failure) -> None:
    # A failure that was read and raised again has its text back, beside the encoded copy.
    if failure.message != _PLACEHOLDER:
        text = {"message": failure.message, "stack_trace": failure.stack_trace}
        failure.encoded_attributes.CopyFrom(to_payload(text))
        failure.message, failure.stack_trace = _PLACEHOLDER, ""
