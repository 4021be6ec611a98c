"""Merging each person's identifies, because Pug applies those of one request in any order."""

from dataclasses import dataclass
from typing import Any

from pug_async.pipeline._lanes import IDENTIFIES


@dataclass(frozen=True, slots=True)
class Person:
    """One person's calls in a batch, and the messages that say the same in any order.

    The calls are settled together: resending only some would put old values after new ones.
    """

    calls: list[int]
    messages: list[Any]


def merge(body: bytes) -> list[Person]:
    """Return the people in a batch of identifies."""
    items = IDENTIFIES.items(body)
    return [
        Person(calls, _fold([items[i] for i in calls]) if calls[1:] else [items[calls[0]]])
        for calls in IDENTIFIES.groups(items)
    ]


def _fold(items: list[Any]) -> list[Any]:
    """Put all traits in one message. A message has room for one link, so more links go alone."""
    links = {(item.anonymous_id, item.device_id): item for item in items}
    if len(links) > 1:
        links.pop(("", ""), None)
    traits = {key: value for item in items for key, value in item.traits.fields.items()}
    messages = []
    for item in links.values():
        message = type(item)()
        message.CopyFrom(item)
        message.ClearField("traits")
        messages.append(message)
    for key, value in traits.items():
        messages[0].traits.fields[key].CopyFrom(value)
    return messages
