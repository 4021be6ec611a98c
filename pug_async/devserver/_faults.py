"""The failures that a test has asked for, and which request gets each. No I/O."""

import threading
from dataclasses import dataclass

from pug_async._support.settings import check_count
from pug_async.devserver._ingest import QUEUE_FAILED
from pug_async.errors import Code
from pug_async.schema import rpcs

USUAL_MESSAGES = {
    Code.UNAUTHENTICATED: "invalid API key",
    Code.INTERNAL: QUEUE_FAILED,
    Code.RESOURCE_EXHAUSTED: "message size is larger than configured max",
    Code.INVALID_ARGUMENT: "validation error",
    Code.DEADLINE_EXCEEDED: "context deadline exceeded",
}


@dataclass(frozen=True, slots=True)
class Fault:
    """What goes wrong with one request. The default is nothing."""

    code: Code | None = None
    status: int | None = None
    message: str | None = None
    retry_after: float | None = None
    delay: float = 0.0
    hang: bool = False
    lose_reply: bool = False


@dataclass(slots=True, eq=False)
class _Order:
    fault: Fault
    times: int | None
    procedures: frozenset[str]


class Faults:
    """Faults in the order they were asked for. Safe from any thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._orders: list[_Order] = []

    def add(self, fault: Fault, times: int | None, procedure: str | None) -> None:
        if times is not None:
            check_count("times", times)
        procedures = frozenset(procedures_named(procedure) if procedure else rpcs())
        with self._lock:
            self._orders.append(_Order(fault, times, procedures))

    def clear(self) -> None:
        with self._lock:
            self._orders.clear()

    def take(self, procedure: str) -> tuple[float, Fault]:
        """Return how long the next request waits, and what else happens to it."""
        with self._lock:
            return self._take(procedure, delays=True).delay, self._take(procedure, delays=False)

    def _take(self, procedure: str, *, delays: bool) -> Fault:
        due = [
            order
            for order in self._orders
            if procedure in order.procedures and bool(order.fault.delay) == delays
        ]
        for order in due:
            if order.times is not None:
                order.times -= 1
                if not order.times:
                    self._orders.remove(order)
                return order.fault
        return due[-1].fault if due else Fault()


def procedures_named(name: str) -> list[str]:
    """Return the paths that a method's name or whole path stands for, or raise ``ValueError``."""
    if found := [path for path in rpcs() if f"/{path}".endswith(f"/{name}")]:
        return found
    methods = ", ".join(sorted({path.rpartition("/")[2] for path in rpcs()}))
    raise ValueError(f"procedure must be one of {methods}")
