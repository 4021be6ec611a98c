"""Track from a Temporal workflow, then erase the customer.

    pip install "pug-async[temporal,dev-server]"
    temporal server start-dev &
    python examples/temporal_orders.py

It starts Pug's dev server itself, so it needs no account. Set TEMPORAL_ADDRESS if Temporal is not
on localhost:7233.
"""

import asyncio
import os
import secrets
import uuid
from datetime import timedelta

import temporalio.client
from temporalio import activity, workflow
from temporalio.worker import Worker

import pug_async
from pug_async.events import Purchase
from pug_async.temporal import Erasure, PugPlugin, identify, start_erasure, track
from pug_async.testing import DevServer


@activity.defn
async def book_carrier() -> str:
    return "dhl"


@workflow.defn
class Order:
    @workflow.run
    async def run(self, purchase: Purchase) -> None:
        await track(None, purchase)  # None: the user in the starter's context
        carrier = await workflow.execute_activity(
            book_carrier, start_to_close_timeout=timedelta(seconds=10)
        )
        await track(None, "order.shipped", {"carrier": carrier})
        await identify(None, {"last_order_at": workflow.now()})


async def main() -> None:
    async with DevServer() as server:
        pug = pug_async.Client(server.api_key, endpoint=server.url, spool=False, max_wait=0)
        # A real app keeps its secret, in PUG_TEMPORAL_KEYS, for as long as its workflows live.
        plugin = PugPlugin(pug, keys=[secrets.token_urlsafe()], record_outcomes=True)
        temporal = await temporalio.client.Client.connect(
            os.environ.get("TEMPORAL_ADDRESS", "localhost:7233"), plugins=[plugin]
        )
        async with Worker(
            temporal, task_queue="shop", workflows=[Order], activities=[book_carrier]
        ):
            with pug_async.context("user_42", properties={"shop": "oslo"}):
                await temporal.execute_workflow(
                    Order.run,
                    Purchase(product_id="sku_1", amount=49, currency="USD"),
                    id=f"order-{uuid.uuid4()}",
                    task_queue="shop",
                )
            await pug.flush()
            for event in server.events:
                print(event.distinct_id, event.kind, event.properties)

            erasure = Erasure("user_42", settle=timedelta(seconds=1))
            handle = await start_erasure(temporal, erasure, task_queue="shop")
            print(await handle.result())
            print("Events left for user_42:", len(server.events))


if __name__ == "__main__":
    asyncio.run(main())
