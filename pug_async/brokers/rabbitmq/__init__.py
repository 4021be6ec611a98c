"""The back end on RabbitMQ 3.10 or later: quorum queues, publisher confirms and prefetch."""

from pug_async._support.extras import needs_extra
from pug_async.brokers._interface import Broker, Store

with needs_extra("rabbitmq"):
    from pug_async.brokers.rabbitmq._server import Server, Target, locate  # isort: skip
    from pug_async.brokers.rabbitmq._broker import RabbitBroker

__all__ = ["connect", "locate"]


def connect(target: Target, store: Store | None) -> Broker:
    """Return the broker on a server."""
    return RabbitBroker(Server(target), store)
