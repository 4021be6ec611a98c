"""Tasks, event handlers and consumers on SQLite, Redis or RabbitMQ, and their workers."""

from pug_async.brokers import BrokerError, NoStoreError, TaskState
from pug_async.tasks._admin import Admin
from pug_async.tasks._app import App
from pug_async.tasks._context import TaskContext
from pug_async.tasks._envelope import Attempt, Failure
from pug_async.tasks._errors import (
    PayloadError,
    PermanentError,
    Reject,
    Requeue,
    RetryableError,
    TaskFailedError,
    TaskNotFoundError,
)
from pug_async.tasks._loading import load_app
from pug_async.tasks._metrics import ClientCollector
from pug_async.tasks._monitor import monitor
from pug_async.tasks._relay import Relay
from pug_async.tasks._task import Task
from pug_async.tasks._views import Health, Page, QueueInfo, SubscriberInfo, TaskInfo, WorkerInfo
from pug_async.tasks._worker import Worker

__all__ = [
    "Admin",
    "App",
    "Attempt",
    "BrokerError",
    "ClientCollector",
    "Failure",
    "Health",
    "NoStoreError",
    "Page",
    "PayloadError",
    "PermanentError",
    "QueueInfo",
    "Reject",
    "Relay",
    "Requeue",
    "RetryableError",
    "SubscriberInfo",
    "Task",
    "TaskContext",
    "TaskFailedError",
    "TaskInfo",
    "TaskNotFoundError",
    "TaskState",
    "Worker",
    "WorkerInfo",
    "load_app",
    "monitor",
]
