"""A FastAPI shop. With ``pug-async dev`` running, and PUG_API_KEY and PUG_ENDPOINT set:

uvicorn examples.shop:app
curl -X POST -H "X-User: ann" http://127.0.0.1:8000/products/mug/orders
"""

import asyncio
from typing import Annotated

from fastapi import Depends, FastAPI, Header, HTTPException

import pug_async
from pug_async.events import Purchase
from pug_async.web.asgi import PugMiddleware

PRICES = {"mug": 12.0, "poster": 25.0}

pug = pug_async.Client()


def log_in(x_user: Annotated[str, Header()]) -> None:
    """A real shop would check a cookie or a token here, and not believe a header."""
    pug_async.set_user(x_user)


def find_price(product: str) -> float:
    if product not in PRICES:
        raise HTTPException(404, "No such product")
    return PRICES[product]


Price = Annotated[float, Depends(find_price)]

app = FastAPI(dependencies=[Depends(log_in)])
app.add_middleware(PugMiddleware, client=pug, track_requests=True)


@app.get("/products/{product}")
def view(product: str, price: Price) -> dict[str, float]:
    pug.track_nowait(None, "product.viewed", {"product": product})
    return {"price": price}


@app.post("/products/{product}/orders", status_code=201)
async def order(product: str, price: Price) -> dict[str, float]:
    await pug.track(None, Purchase(product_id=product, amount=price, currency="USD"))
    await pug.identify(None, {"customer": True})
    pug_async.later(send_receipt, product)
    return {"paid": price}


async def send_receipt(product: str) -> None:
    await asyncio.sleep(0.5)  # A slow mail server, which the buyer does not wait for.
    await pug.track(None, "receipt.sent", {"product": product})
