"""One small interface to a message broker, and the means to open one of its three back ends.

A broker moves opaque messages and remembers what became of them. When to retry, and what is a dead
letter, is decided above it.
"""

from pug_async.brokers._errors import BrokerError, NoStoreError
from pug_async.brokers._interface import Broker, Consumer, Store
from pug_async.brokers._messages import (
    BATCH_TYPE,
    PLAIN,
    RELAY,
    TOPICS,
    Change,
    Delivery,
    Depth,
    Message,
    Record,
    Route,
    TaskState,
    new_id,
)
from pug_async.brokers._open import Source

__all__ = [
    "BATCH_TYPE",
    "PLAIN",
    "RELAY",
    "TOPICS",
    "Broker",
    "BrokerError",
    "Change",
    "Consumer",
    "Delivery",
    "Depth",
    "Message",
    "NoStoreError",
    "Record",
    "Route",
    "Source",
    "Store",
    "TaskState",
    "new_id",
]
