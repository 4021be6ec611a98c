"""The back end on Redis Streams. It needs Redis 7 or later, and not a cluster."""

from pug_async._support.extras import needs_extra
from pug_async.brokers._interface import Broker, Store

with needs_extra("redis"):
    from pug_async.brokers.redis._broker import RedisBroker
    from pug_async.brokers.redis._server import Server, Target, locate

__all__ = ["connect", "locate"]


def connect(target: Target, _store: Store | None) -> Broker:
    """Return the broker on a server."""
    return RedisBroker(Server(target))
