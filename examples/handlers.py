"""A shop's background work: two tasks, an event handler and a consumer.

    pug-async worker handlers:app
    pug-async tasks submit handlers:app fingerprint '"some text"' --wait 10

Run those in this folder. The broker is ``PUG_BROKER``, or else SQLite in the state folder.
"""

import hashlib
import logging
from typing import TypedDict

from pug_async import Event
from pug_async.tasks import App, PermanentError, Reject, TaskContext

app = App(name="shop")
log = logging.getLogger("shop")
log.setLevel(logging.INFO)


class Receipt(TypedDict):
    order: int
    email: str


@app.task(max_attempts=5, timeout=30)
async def send_receipt(receipt: Receipt, ctx: TaskContext) -> str:
    if "@" not in receipt["email"]:
        raise PermanentError("the order has no email address")

    async def send() -> str:
        log.info("Sending the receipt for order %d.", receipt["order"])
        return f"receipt-{receipt['order']}"

    # A task can run twice, and the customer should get one email.
    return await app.idempotent_operation(f"receipt:{receipt['order']}", send)


@app.task(queue="reports")
def fingerprint(text: str, ctx: TaskContext) -> str:
    """A plain function runs in a thread."""
    return hashlib.sha256(text.encode()).hexdigest()


@app.on("purchase")
async def thank_buyer(event: Event, ctx: TaskContext) -> None:
    if "email" in event.properties and "order" in event.properties:
        receipt = Receipt(order=event.properties["order"], email=event.properties["email"])
        await send_receipt.submit(receipt, idempotency_key=event.event_id)


@app.consume("stock")
async def stock_changed(body: object, ctx: TaskContext) -> None:
    if not isinstance(body, dict) or "sku" not in body:
        raise Reject("a stock message needs a sku")
    log.info("The stock of %r has changed.", body["sku"])
