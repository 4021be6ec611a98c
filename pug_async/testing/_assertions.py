"""Assertions that flush first. They are plain functions, so no ``await`` can be forgotten."""

from collections.abc import Mapping
from typing import Any

from pug_async._support.settings import check_count
from pug_async.devserver import DevServer
from pug_async.encoding import AnyEvent, Event, Id, as_id
from pug_async.testing._expectations import ExpectedEvent, describe, trait_differences
from pug_async.testing._flushing import pipelines_to, settle
from pug_async.testing._recording import Recording

__tracebackhide__ = True
_SHOWN = 5


def assert_tracked(
    source: DevServer | Recording,
    distinct_id: Id | None,
    kind: str | AnyEvent,
    properties: Mapping[str, Any] | None = None,
    *,
    times: int | None = None,
    timeout: float = 10.0,
) -> list[Event]:
    """Flush, and return the events that match, or raise ``AssertionError`` with the closest.

    Args:
        source: A recording client, or a dev server. Every client in this process that sends to
            it is flushed, which blocks for up to ``timeout`` each.
        distinct_id: Whose event it must be. ``None`` means anyone's.
        kind: A kind, or a typed event whose fields must match too.
        properties: Values as they were given to ``track``, or matchers such as ``mock.ANY``.
            ``None`` means that the key must be absent. The event may have other keys.
        times: Exactly how many must match, which can be 0. By default, at least one.
        timeout: Seconds to wait for a flush.
    """
    if times is not None:
        check_count("times", times, low=0)
    expected, notes = ExpectedEvent(distinct_id, kind, properties), _flush(source, timeout)
    compared = [(event, expected.differences(event)) for event in source.events]
    found = [event for event, differences in compared if not differences]
    if found if times is None else len(found) == times:
        return found
    wanted = "an event" if times is None else f"exactly {times} of"
    lines = [f"expected {wanted} {expected}, but found {len(found)} among {len(compared)} events"]
    compared.sort(key=lambda pair: (pair[0].kind != expected.kind, len(pair[1])))
    for event, differences in compared[:_SHOWN]:
        lines.append(f"  {describe(event.kind, event.distinct_id, event.properties)}")
        lines += [f"      {line}" for line in differences or ["matches"]]
    raise AssertionError("\n".join([*lines, *notes]))


def assert_identified(
    source: DevServer | Recording,
    external_id: Id,
    traits: Mapping[str, Any] | None = None,
    *,
    timeout: float = 10.0,
) -> None:
    """Flush, and raise ``AssertionError`` unless a person was identified and has these traits.

    It waits and compares as ``assert_tracked`` does, against the person's merged traits.
    """
    who, notes = as_id(external_id, "external_id"), _flush(source, timeout)
    people = list(dict.fromkeys(each.external_id for each in source.identifies))
    if who not in people:
        lines = [f"expected an identify of {who!r}, but the latest are of {people[-_SHOWN:]}"]
    elif differences := trait_differences(traits or {}, source.traits(who)):
        lines = [f"{who!r} has the traits {source.traits(who)}", *(f"  {d}" for d in differences)]
    else:
        return
    raise AssertionError("\n".join([*lines, *notes]))


def _flush(source: DevServer | Recording, timeout: float) -> list[str]:
    """Return what might explain a missing item. With some undelivered, no verdict is safe."""
    if not isinstance(source, DevServer | Recording):
        raise TypeError("the first argument must be a DevServer or a recording client")
    pipelines = pipelines_to(source.url) if isinstance(source, DevServer) else [source._pipeline]
    if pending := settle(pipelines, timeout):
        raise AssertionError(
            f"calls not delivered: {pending} (see the log, or call the server's recover())"
        )
    if isinstance(source, DevServer) and not pipelines and not source.requests:
        return ["no client sends to this server: one built on import needs pug_shared_server"]
    failed = sum(each.stats.failed for each in pipelines)
    return [f"invalid or refused calls: {failed} (the log or on_error says why)"] if failed else []
