"""Whether a failed read is tried again, and when. No I/O."""

from pug_async._support.backoff import Backoff
from pug_async.connect import is_passing
from pug_async.errors import Code, RpcError

_BACKOFF = Backoff(first=0.1, longest=3.0)
_NETWORK = frozenset({Code.UNAVAILABLE, Code.DEADLINE_EXCEEDED})


class Retries:
    """One run of failures."""

    def __init__(self) -> None:
        self.failures = 0
        self._last: RpcError | None = None

    def delay_after(self, error: RpcError, time_left: float) -> float:
        """Return the wait before the next attempt, or raise the error that ends the read."""
        ours = error.http_status is None
        # Our other errors are about a reply that is too large or malformed, as the next would be.
        if not is_passing(error) or (ours and error.code not in _NETWORK):
            raise error
        self.failures += 1
        delay = max(_BACKOFF.delay(self.failures), error.retry_after or 0.0)
        if delay >= time_left:
            # An attempt that only ran out of time says less than the failure before it.
            out_of_time = ours and error.code is Code.DEADLINE_EXCEEDED
            raise self._last if out_of_time and self._last else error
        self._last = error
        return delay
