"""Property values as the tables hold them: text, with the type kept apart. No I/O."""

import json
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from typing import Any

from pug_async.encoding._records import EPOCH

MILLISECOND = timedelta(milliseconds=1)
to_json = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def to_millis(moment: datetime) -> int:
    """Return an instant as the tables hold it."""
    return (moment - EPOCH) // MILLISECOND


def from_millis(millis: int) -> datetime:
    """Undo ``to_millis``."""
    return EPOCH + millis * MILLISECOND


_WRITERS: dict[type, Callable[[Any], str]] = {
    str: str,
    int: str,
    float: lambda value: repr(value).removesuffix(".0"),
    bool: lambda value: "true" if value else "false",
    datetime: lambda value: value.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
}
_READERS: dict[str, Callable[[str], Any]] = {
    "str": str,
    "int": int,
    "float": float,
    "bool": lambda text: text == "true",
    "datetime": datetime.fromisoformat,
}


def as_texts(properties: Mapping[str, Any]) -> str:
    """Return JSON with each value as text."""
    return to_json({key: _WRITERS[type(value)](value) for key, value in properties.items()})


def from_texts(texts: str, types: str, *, times: bool = True) -> dict[str, Any]:
    """Undo ``as_texts``, given JSON with each key's type name. Times can be left as text."""
    names = json.loads(types)
    return {
        key: _READERS[names[key]](text) if times or names[key] != "datetime" else text
        for key, text in json.loads(texts).items()
    }


def millis_of(timestamp: Any) -> int:
    """Return a ``Timestamp`` message as the tables hold it."""
    return int(timestamp.seconds * 1000 + timestamp.nanos // 1_000_000)


def stamp(millis: int) -> Any:
    """Return what a ``Timestamp`` field of a message's constructor takes."""
    return {"seconds": millis // 1000, "nanos": millis % 1000 * 1_000_000}
