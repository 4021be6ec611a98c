"""How a broker fails. No message holds a password."""

from pug_async.errors import PugError


class BrokerError(PugError, ConnectionError):
    """The broker or the store could not be reached, or refused. The call may have taken effect."""


class NoStoreError(PugError):
    """The call needs a store, and this app on RabbitMQ has none."""

    def __init__(
        self,
        message: str = "RabbitMQ keeps no status, results or idempotency keys:"
        ' name a store for them, as in App(url, store="redis://localhost:6379/0")',
    ) -> None:
        super().__init__(message)
