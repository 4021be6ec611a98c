"""Made-up traffic for the demo: a week in a small coffee shop's web store. No I/O."""

import random
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

FUNNEL = ("product_viewed", "add_to_cart", "checkout_started", "purchase")
DAYS = 7

_PRODUCTS = (
    ("Espresso blend", "coffee", 14.5),
    ("Ethiopian filter roast", "coffee", 18.0),
    ("Decaf", "coffee", 13.0),
    ("Paper filters", "supplies", 6.5),
    ("Dripper", "brewing", 24.0),
    ("Gooseneck kettle", "brewing", 69.0),
    ("Hand grinder", "brewing", 119.0),
)
_PLACES = (("US", "Portland"), ("US", "Austin"), ("GB", "Leeds"), ("DE", "Köln"), ("JP", "Kyoto"))
_CHANNELS = ("search", "search", "direct", "newsletter", "social")
_BUSY_HOURS = (2, 1, 1, 1, 1, 2, 4, 8, 9, 7, 6, 7, 9, 8, 6, 6, 7, 8, 10, 11, 10, 8, 5, 3)
_Step = tuple[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Visit:
    """The keywords of one visit's ``track`` calls, and of its ``identify`` if it has one."""

    events: list[dict[str, Any]]
    identify: dict[str, Any] | None


def visits(count: int, until: datetime) -> Iterator[Visit]:
    """Yield visits in the week before a moment. The same count gives the same people and steps."""
    rng = random.Random(1)
    for number in range(1, count + 1):
        anonymous, customer = f"anon-{rng.getrandbits(48):012x}", f"customer_{number}"
        country, city = rng.choice(_PLACES)
        channel, session_id = rng.choice(_CHANNELS), uuid.UUID(int=rng.getrandbits(128), version=4)
        moment, who, events = _arrival(rng, until), anonymous, []
        for kind, properties in _steps(rng, number):
            moment += timedelta(seconds=rng.uniform(5, 150))
            who = customer if kind == "signup" else who
            events.append(
                {
                    "distinct_id": who,
                    "kind": kind,
                    "properties": properties | {"channel": channel},
                    "timestamp": moment,
                    "session_id": session_id,
                    "location": {"country": country, "city": city},
                }
            )
        traits = {"plan": rng.choice(("one-off", "one-off", "subscriber")), "city": city}
        identify = {"external_id": customer, "traits": traits, "anonymous_id": anonymous}
        yield Visit(events, identify if who == customer else None)


def _arrival(rng: random.Random, until: datetime) -> datetime:
    latest = until - timedelta(minutes=30)  # No visit lasts as long.
    hour = rng.choices(range(24), _BUSY_HOURS)[0]
    moment = latest.replace(hour=hour, minute=rng.randrange(60))
    return moment - timedelta(days=rng.randrange(DAYS) + (moment > latest))


def _steps(rng: random.Random, number: int) -> Iterator[_Step]:
    if rng.random() < 0.4:
        yield "search", {"query": rng.choice(_PRODUCTS)[0].lower()}
    for name, category, price in rng.sample(_PRODUCTS, rng.randint(1, 5)):
        item = {"product_id": name.lower().replace(" ", "-"), "category": category}
        item["currency"] = "USD"
        yield "product_viewed", item | {"product_name": name, "price": price}
    if rng.random() > 0.45:
        return
    quantity = rng.choice((1, 1, 1, 2, 3))
    yield "add_to_cart", item | {"price": price, "quantity": quantity}
    if rng.random() > 0.6:
        return
    yield "signup", {}
    yield "checkout_started", item | {"amount": price * quantity}
    if rng.random() < 0.75:
        yield "purchase", item | {"amount": price * quantity, "order_id": f"order_{number}"}
