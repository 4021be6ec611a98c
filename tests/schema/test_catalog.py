import os
from pathlib import Path

import pug_async.events
from pug_async.schema import catalog

GOLDEN = Path(__file__).with_name("catalog.txt")


def describe(field):
    marks = ["required"] * field.required + ["pii"] * field.pii
    return " ".join(
        [
            f"  {field.name} {field.json_name} {field.type}",
            *marks,
            *(c.message for c in field.checks),
        ]
    )


def test_the_catalog_is_as_pinned():
    """After taking a newer schema, run with UPDATE_GOLDEN=1 and read the difference."""
    lines = []
    for kind, entry in catalog().items():
        lines += [f"{kind} {entry.class_name}", *map(describe, entry.fields)]
    if os.environ.get("UPDATE_GOLDEN"):
        GOLDEN.write_text("\n".join(lines) + "\n")
    assert lines == GOLDEN.read_text().splitlines()


def test_there_is_a_class_for_each_event_that_a_server_can_send():
    assert len(pug_async.events.__all__) == 114
    assert "Purchase" in pug_async.events.__all__
    assert "page_view" not in catalog()
