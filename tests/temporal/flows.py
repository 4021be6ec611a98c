"""Workflows as a user would write them. They run in Temporal's sandbox."""

import asyncio
import enum
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from typing import Any
from uuid import UUID

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError

import pug_async
from pug_async.events import Purchase
from pug_async.temporal import identify, track
from pug_proto.shared.profiles.v1 import profiles_pb2

QUICKLY: Any = {
    "start_to_close_timeout": timedelta(seconds=30),
    "retry_policy": RetryPolicy(initial_interval=timedelta(milliseconds=10)),
}


class Plan(enum.Enum):
    PRO = "pro"


@pug_async.event("report.exported")
@dataclass
class Exported:
    rows: int
    cost: Decimal
    plan: Plan
    due: datetime | None = None
    day: date = date(2026, 1, 2)


def awkward_values():
    cycle = []
    cycle.append(cycle)
    return {
        "text": "é\ud800" + "x" * 3_000_000,
        "numbers": [2.0, 2**70, Decimal("1.5"), Fraction(1, 4)],
        "whole": 2.0,
        "huge": 2**70,
        "when": datetime(2026, 1, 2, 3, 4, 5, 6, UTC),
        "naive": datetime(2026, 1, 2, 3, 4),
        "day": date(2026, 1, 2),
        "hour": time(3, 4),
        "span": timedelta(seconds=90),
        "uuid": UUID(int=7),
        "path": Path("reports") / "a.csv",
        Plan.PRO: Plan.PRO,
        "nested": {
            1: {"b", "a"},
            "$pug": (None, True),
            Plan.PRO: Exported(1, Decimal(2), Plan.PRO),
        },
        "long": list(range(100_000)),
        "none": None,
        "nan": float("nan"),
        "bytes": b"raw",
        "object": object(),
        "cycle": cycle,
        "$reserved": 1,
        (1, 2): "bad key",
    }


def awkward_calls():
    """The arguments and keywords of calls to ``track``. The last eight are invalid."""
    return [
        (("user_42", "values", awkward_values()), {"location": {"country": "de", "latitude": 999}}),
        ((7, Purchase(product_id="sku", amount=Decimal(49), currency="USD"), {"extra": 1}), {}),
        ((UUID(int=1), Exported(3, Decimal("0.5"), Plan.PRO)), {"session_id": "no UUID"}),
        (("user_42", Plan.PRO), {}),
        (("user_42", "purchase", {"amount": "much"}), {}),
        (("user_42", Purchase(amount="much")), {}),
        ((Path("user_42"), "bad.id"), {}),
        ((1.0, "bad.id"), {}),
        ((None, "no.id"), {}),
        (("user_42", "bad kind"), {}),
        (("user_42", object()), {}),
        (("user_42", "bad.properties", [1]), {}),
        (("user_42", "too.large", {str(n): "x" * 1000 for n in range(3000)}), {}),
    ]


def awkward_traits():
    return awkward_values() | {"text": "é" * 5000, "long": list(range(2000))}


@workflow.defn
class Awkward:
    @workflow.run
    async def run(self) -> None:
        for args, keywords in awkward_calls():
            await track(*args, **keywords)
        await identify("user_42", awkward_traits(), anonymous_id="anon-1")
        await identify("user_43", {"essay": "x" * 3_000_000})


@workflow.defn
class Order:
    """Tracks, waits for a signal if asked to, and tracks again."""

    def __init__(self) -> None:
        self.waiting = self.released = False

    @workflow.run
    async def run(self, wait: bool) -> list[bool]:
        safe = [await track("user_42", "order.placed", {"carrier": "dhl-express"})]
        self.waiting = True
        await workflow.wait_condition(lambda: self.released or not wait)
        safe.append(await identify("user_42", {"email": "ada@example.com"}))
        safe.append(await track("user_42", "order.shipped"))
        return safe

    @workflow.signal
    def release(self) -> None:
        self.released = True

    @workflow.query
    def is_waiting(self) -> bool:
        return self.waiting


@workflow.defn
class Checkout:
    @workflow.run
    async def run(self, purchase: Purchase) -> bool:
        return await track(None, purchase)


@workflow.defn
class Burst:
    @workflow.run
    async def run(self, count: int) -> None:
        await asyncio.gather(*(track("user_42", "burst", {"n": n}) for n in range(count)))


@workflow.defn
class Family:
    """Tracks for the context's user from every place that the context should reach."""

    def __init__(self) -> None:
        self.poked = False

    @workflow.run
    async def run(self, role: str) -> None:
        await track(None, role)
        if role == "parent":
            await workflow.wait_condition(lambda: self.poked)
            await workflow.execute_local_activity("note", "local", **QUICKLY)
            with pug_async.context(properties={"step": "child"}):
                await workflow.execute_child_workflow(Family.run, "child")
        elif role == "child":
            workflow.continue_as_new("continued")
        else:
            await workflow.execute_activity("note", "activity", **QUICKLY)

    @workflow.update
    async def touch(self) -> None:
        await track(None, "update")

    @workflow.signal
    async def poke(self) -> None:
        await track(None, "signal")
        self.poked = True


@workflow.defn
class Ending:
    @workflow.run
    async def run(self, how: str, detail: str) -> Any:
        if how == "activity":
            return await workflow.execute_activity(detail, "user_42", **QUICKLY)
        if how == "fail":
            raise ApplicationError(detail, type="Declined")
        if how == "bug":
            raise KeyError(detail)
        if how == "continue":
            workflow.continue_as_new(args=["sleep", detail])
        return await workflow.sleep(float(detail))


@workflow.defn
class Echo:
    @workflow.run
    async def run(
        self, profile: profiles_pb2.Profile, purchase: Purchase, exported: Exported
    ) -> tuple[profiles_pb2.Profile, Purchase, Exported]:
        assert (profile.external_id, purchase.product_id) == ("user_42", "sku")
        assert isinstance(exported, Exported)
        assert (exported.cost, exported.due, exported.day.year) == (Decimal("0.5"), None, 2026)
        return await workflow.execute_activity("echo", profile, **QUICKLY), purchase, exported


WORKFLOWS = [Awkward, Order, Checkout, Burst, Family, Ending, Echo]


def activities(pug):
    @activity.defn
    async def note(kind: str) -> None:
        await pug.track(None, kind)

    @activity.defn
    async def echo(value: Any) -> Any:
        return value

    @activity.defn
    async def flaky(who: str) -> int:
        if (attempt := activity.info().attempt) < 3:
            raise pug_async.RpcError("unavailable", f"no shard for {who}")
        return attempt

    @activity.defn
    async def refused(who: str) -> None:
        raise pug_async.RpcError("permission_denied", f"may not read {who}")

    return [note, echo, flaky, refused]
