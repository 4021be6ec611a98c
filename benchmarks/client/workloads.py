"""What is sent. Each workload maps a number and a source of chance to one call's arguments."""

from datetime import UTC, datetime, timedelta

START = datetime(2026, 1, 1, tzinfo=UTC)
WORDS = ["naïve", "café", "東京", "Привет", "مرحبا", "🐶", "straße", "report", "서울"]


def user(chance):
    return f"user_{chance.randrange(100_000)}"


def mixed(number, chance):
    return {
        "path": f"/products/{chance.randrange(5000)}",
        "plan": chance.choice(["free", "pro", "team"]),
        "referrer": chance.choice(["search", "newsletter", "direct", "partner"]),
        "position": number % 50,
        "items": chance.randrange(10),
        "price": chance.randrange(100, 20_000) / 100,
        "signed_in": chance.random() < 0.7,
        "currency": "USD",
    }


def wide(count):
    def properties(number, chance):
        values = list(mixed(number, chance).values())
        return {f"field_{index}": values[index % 8] for index in range(count)}

    return properties


def nested(number, chance):
    lines = [{"sku": f"sku_{chance.randrange(999)}", "quantity": n} for n in range(3)]
    return mixed(number, chance) | {"lines": lines, "ship": {"to": {"city": "Lyon"}, "fast": True}}


def long_text(number, chance):
    return {name: " ".join(chance.choices(WORDS, k=150)) for name in ("title", "body")}


def converted(number, chance):
    extra = {"at": START + timedelta(seconds=number), "note": None}
    return mixed(number, chance) | extra


def any_keys(number, chance):
    return {f"key_{chance.randrange(300)}": value for value in mixed(number, chance).values()}


def order(number, chance):
    return {
        "product_id": f"sku_{chance.randrange(999)}",
        "amount": chance.randrange(100, 20_000) / 100,
        "currency": "USD",
        "order_id": f"order_{number}",
        "quantity": chance.randrange(1, 5),
        "category": chance.choice(["books", "games"]),
        "brand": "Acme",
        "sku": "A-1",
    }


def events(properties, kind="page.viewed"):
    return lambda number, chance: (user(chance), kind, properties(number, chance))


WORKLOADS = {
    "8 properties": events(mixed),
    "no properties": events(wide(0)),
    "100 properties": events(wide(100)),
    "200 properties": events(wide(200)),
    "nested values": events(nested),
    "long non-ASCII text": events(long_text),
    "datetimes and None": events(converted),
    "keys that never repeat": events(any_keys),
    "5,000 kinds": lambda n, chance: (user(chance), f"kind_{n % 5000}", mixed(n, chance)),
    "typed events": events(order, "purchase"),
    "before_send": events(mixed),
    "identifies": lambda number, chance: (f"user_{number}", mixed(number, chance)),
}
