"""Every decision about trying again, for all brokers and all kinds of handler."""

from dataclasses import dataclass, field
from enum import Enum, auto

from pug_async._support.backoff import Backoff
from pug_async._support.settings import check_count, check_seconds
from pug_async.connect import is_passing
from pug_async.errors import RpcError
from pug_async.tasks._errors import PermanentError, RetryableError

LONGEST_DELAY = 365 * 86_400.0
_CRASHES_IN_COMPANY = 2
_PASSING = (RetryableError, TimeoutError, ConnectionError)

# Libraries' connection errors and timeouts that do not derive from Python's, by package and class.
_NETWORK_ERRORS = {
    ("aiohttp", "ClientConnectionError"),
    ("aiohttp", "ClientPayloadError"),
    ("httpx", "NetworkError"),
    ("httpx", "RemoteProtocolError"),
    ("httpx", "TimeoutException"),
    ("redis", "ConnectionError"),
    ("redis", "TimeoutError"),
    ("requests", "ConnectionError"),
    ("requests", "Timeout"),
    ("socket", "gaierror"),
}


class AfterCrash(Enum):
    """What to do with a task whose worker was lost."""

    AGAIN = auto()
    ALONE = auto()
    """Run it with nothing beside it, so that another crash can only be its own."""
    DEAD = auto()


@dataclass(frozen=True, slots=True)
class Policy:
    """A handler's options about failure."""

    max_attempts: int = 3
    timeout: float | None = None
    backoff: Backoff = field(default_factory=Backoff)
    retry_on: tuple[type[BaseException], ...] = ()

    def __post_init__(self) -> None:
        check_count("max_attempts", self.max_attempts)
        check_seconds("backoff", self.backoff.first)
        check_seconds("max_backoff", self.backoff.longest)
        if self.timeout is not None:
            check_seconds("timeout", self.timeout, zero=False)
        if not all(isinstance(c, type) and issubclass(c, BaseException) for c in self.retry_on):
            raise ValueError("retry_on must be an exception class, or a tuple of them")

    def after_failure(self, error: BaseException, failures: int) -> float | None:
        """Return the seconds until the next attempt, or ``None`` for a dead letter."""
        if failures >= self.max_attempts or not self._is_passing(error):
            return None
        asked = error.delay if isinstance(error, RetryableError) else None
        return min(self.backoff.delay(failures) if asked is None else asked, LONGEST_DELAY)

    def after_crash(self, crashes: int, *, alone: bool) -> AfterCrash:
        """Only a task that was alone when its worker died is ever blamed."""
        if alone and crashes >= self.max_attempts:
            return AfterCrash.DEAD
        suspect = crashes >= min(self.max_attempts - 1, _CRASHES_IN_COMPANY)
        return AfterCrash.ALONE if suspect else AfterCrash.AGAIN

    def _is_passing(self, error: BaseException) -> bool:
        if isinstance(error, PermanentError):
            return False
        if isinstance(error, (*_PASSING, *self.retry_on)):
            return True
        if isinstance(error, BaseExceptionGroup):
            return all(map(self._is_passing, error.exceptions))
        if isinstance(error, RpcError):
            return is_passing(error)
        names = ((cls.__module__.partition(".")[0], cls.__name__) for cls in type(error).__mro__)
        return not _NETWORK_ERRORS.isdisjoint(names)
