"""Sending batches to Pug, and reading what its answers mean."""

import time
from collections.abc import Iterable
from typing import Any

from pug_async._support.threads import Worker
from pug_async.connect import Transport, compress, is_passing, parse_message
from pug_async.errors import Code, PugError, RpcError
from pug_async.pipeline._lanes import EVENTS, IDENTIFIES, Lane
from pug_async.pipeline._merging import Person, merge
from pug_async.pipeline._sink import Fault, Outcome
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateResponse
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyResponse

_BATCH_CREATE = "/sdk.events.v1.EventsService/BatchCreate"
_BATCH_IDENTIFY = "/sdk.profiles.v1.ProfilesSDKService/BatchIdentify"
_IDENTIFY = "/sdk.profiles.v1.ProfilesSDKService/Identify"
_WORTH_GZIP = 512
_WORTH_A_THREAD = 16 * 1024
_SINGLE_CALLS_FOR = 0.25
"""Seconds of single identifies after which progress is recorded."""


def fault_of(error: RpcError) -> Fault:
    """Decide whose fault a failed request was."""
    if error.http_status == 413:
        return Fault.TOO_LARGE
    if error.code is Code.INVALID_ARGUMENT:
        return Fault.INVALID
    if error.code is Code.RESOURCE_EXHAUSTED and error.retry_after is None:
        # A quota in front of Pug would use this code too, and must cost no event.
        about_size = any(word in error.message.lower() for word in ("large", "size"))
        return Fault.TOO_LARGE if about_size else Fault.OPAQUE
    if error.code is Code.INTERNAL and error.http_status != 400:
        return Fault.OPAQUE
    return Fault.PASSING if is_passing(error) else Fault.SETUP


class PugSink:
    """Delivers to a Pug server, old or new."""

    def __init__(self, transport: Transport, timeout: float) -> None:
        self._transport = transport
        self._timeout = timeout
        self._thread = Worker("pug-gzip")
        self._lacks_batch_identify = False

    async def send(self, lane: Lane, body: bytes, count: int) -> Outcome:
        """Make one attempt."""
        try:
            if lane is EVENTS:
                return await self._send_events(body, count)
            return await self._send_identifies(body, count)
        except RpcError as error:
            return Outcome(fault=fault_of(error), error=error)

    async def close(self) -> None:
        """Close the connections."""
        self._thread.retire()
        await self._transport.close()

    async def _call(self, procedure: str, body: bytes) -> bytes:
        if gzipped := len(body) >= _WORTH_GZIP:
            small = len(body) < _WORTH_A_THREAD
            body = compress(body) if small else await self._thread.run(compress, body)
        return await self._transport.unary(procedure, body, timeout=self._timeout, gzipped=gzipped)

    async def _send_events(self, body: bytes, count: int) -> Outcome:
        reply = parse_message(BatchCreateResponse, await self._call(_BATCH_CREATE, body))
        refused = _refusals(reply.invalid_events, count)
        unnamed = max(0, min(reply.dropped, count) - len(refused))
        reasons = ", ".join(sorted(reply.dropped_by_reason)) or "no reason given"
        error = RpcError(Code.DATA_LOSS, f"Pug dropped them: {reasons}") if unnamed else None
        return Outcome(range(count), refused, unnamed, error=error)

    async def _send_identifies(self, body: bytes, count: int) -> Outcome:
        people, body = await self._thread.run(_merged, body, count)
        if not self._lacks_batch_identify:
            try:
                reply = await self._call(_BATCH_IDENTIFY, body)
            except RpcError as error:
                if error.code is not Code.UNIMPLEMENTED or (error.http_status or 0) < 400:
                    raise
            else:
                owners = [person for person in people for _ in person.messages]
                invalid = parse_message(BatchIdentifyResponse, reply).invalid_identifies
                listed = _refusals(invalid, len(owners)).items()
                return Outcome(range(count), {c: why for i, why in listed for c in owners[i].calls})
        return await self._send_singly(people)

    async def _send_singly(self, people: list[Person]) -> Outcome:
        settled: list[int] = []
        refused: dict[int, PugError] = {}
        until = time.monotonic() + _SINGLE_CALLS_FOR
        for person in people:
            for message in person.messages:
                try:
                    await self._call(_IDENTIFY, message.SerializeToString())
                except RpcError as error:
                    if (fault := fault_of(error)) not in {Fault.INVALID, Fault.TOO_LARGE}:
                        return Outcome(settled, refused, fault=fault, error=error)
                    refused.update(dict.fromkeys(person.calls, error))
                else:
                    # Not before now: a proxy with nothing behind it answers 404, too.
                    self._lacks_batch_identify = True
            settled += person.calls
            if time.monotonic() > until:
                break
        return Outcome(settled, refused)


def _merged(body: bytes, count: int) -> tuple[list[Person], bytes]:
    people = merge(body)
    if len(people) < count:
        body = IDENTIFIES.body([message for person in people for message in person.messages])
    return people, body


def _refusals(invalid: Iterable[Any], count: int) -> dict[int, PugError]:
    return {
        entry.index: RpcError(Code.INVALID_ARGUMENT, "; ".join(entry.violations))
        for entry in invalid
        if entry.index < count
    }
