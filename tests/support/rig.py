"""The pipeline without its threads and timers, against a scripted server, on a clock we set."""

import asyncio
from collections import deque

from pug_async import RpcError
from pug_async.connect import decompress
from pug_async.encoding import EventEncoder, IdentifyEncoder, capture_identify
from pug_async.pipeline import EVENTS, IDENTIFIES, PugSink, Settings
from pug_async.pipeline._desk import Desk
from pug_async.pipeline._intake import Intake
from pug_async.pipeline._outbox import Claim
from pug_async.pipeline._packer import Packer
from pug_proto.sdk.events.v1.events_pb2 import BatchCreateResponse
from pug_proto.sdk.profiles.v1.profiles_pb2 import BatchIdentifyResponse, IdentifyRequest
from tests.support.encoding import call

LOST_REPLY = "lost reply"
"""As a fault: the server keeps the request, and the client hears nothing."""


class ScriptedServer:
    """Stands in for the transport. It refuses any item whose id begins with ``bad``."""

    def __init__(self):
        self.old = False
        self.limit = 2**20
        self.faults = deque()
        self.outage = None
        self.attempts = []
        self.events = []
        self.identifies = []

    async def unary(self, procedure, body, *, timeout, gzipped=False):
        method = procedure.rpartition("/")[2]
        body = decompress(body, "gzip" if gzipped else None)
        if method == "BatchIdentify" and self.old:
            raise RpcError("unimplemented", http_status=404)
        self.attempts.append(body)
        fault = self.outage or (self.faults.popleft() if self.faults else None)
        if isinstance(fault, RpcError):
            raise fault
        reply = getattr(self, method)(body)
        if fault == LOST_REPLY:
            raise RpcError("deadline_exceeded")
        return reply.SerializeToString()

    async def close(self):
        pass

    def BatchCreate(self, body):  # noqa: N802
        invalid = self._keep(EVENTS.items(body), EVENTS, self.events, len(body))
        return BatchCreateResponse(dropped=len(invalid), invalid_events=invalid)

    def BatchIdentify(self, body):  # noqa: N802
        items = IDENTIFIES.items(body)
        with_traits = [item.external_id for item in items if item.traits.fields]
        assert len(with_traits) == len(set(with_traits)), "these would race on the server"
        size = max(item.ByteSize() for item in items)
        return BatchIdentifyResponse(
            invalid_identifies=self._keep(items, IDENTIFIES, self.identifies, size)
        )

    def Identify(self, body):  # noqa: N802
        self._keep([IdentifyRequest.FromString(body)], IDENTIFIES, self.identifies, len(body))
        return IdentifyRequest()

    def _keep(self, items, lane, kept, size):
        bad = [index for index, item in enumerate(items) if lane.people(item)[0].startswith("bad")]
        if bad and self.old:
            raise RpcError("invalid_argument", "refused", http_status=400)
        if size > self.limit:
            raise RpcError("internal", "failed to accept events", http_status=500)
        kept += [lane.decode(item) for index, item in enumerate(items) if index not in bad]
        return [{"index": index, "violations": ["refused"]} for index in bad]


class Rig:
    """One client's life, from its first call to ``close``."""

    def __init__(self, server=None, **settings):
        self.server = server or ScriptedServer()
        self.now = 0.0
        self.reports = []
        self.desk = Desk(Settings(**settings), self, lambda: None, lambda: self.now)
        self._intakes = {lane: Intake(10_000, lambda: None) for lane in (EVENTS, IDENTIFIES)}
        encoders = {EVENTS: EventEncoder(), IDENTIFIES: IdentifyEncoder()}
        self.pack = Packer(self._intakes, encoders, self.desk, self).drain
        self._sink = PugSink(self.server, 10)
        self.desk.open()

    def report(self, lane, reason, error, count, items=list):
        self.reports.append((reason, count, items()))

    @property
    def stats(self):
        calls = sum(intake.total for intake in self._intakes.values())
        return self.desk.ledger.stats(self.desk.ledger.fates.copy(), calls)

    def track(self, *numbers, who="u", size=0):
        for number in numbers:
            padding = {f"p{part}": "x" * 1000 for part in range(size // 1000)}
            self._intakes[EVENTS].put(call(who, "k", {"n": number} | padding))
        self.pack()

    def identify(self, who, traits, alias=None):
        self._intakes[IDENTIFIES].put(capture_identify(who, traits, alias, None))
        self.pack()

    def attempt(self, claim):
        batch = claim.batch
        outcome = _finish(self._sink.send(batch.lane, claim.body, len(batch.positions)))
        self.desk.settle(claim, outcome)

    def step(self, lane=EVENTS):
        """Move the clock to the next attempt and make it. Returns the wait, or None if idle."""
        waited = 0.0
        while not isinstance(step := self.desk.claim(lane, self), Claim):
            if step is None:
                return None
            waited += step
            self.now += step + 1e-9
        self.attempt(step)
        return waited

    def run(self, most=500):
        for lane in (EVENTS, IDENTIFIES):
            for _ in range(most):
                if self.step(lane) is None:
                    break

    def close(self):
        self.pack()
        self.desk.close()
        _finish(self._sink.close())

    def arrived(self):
        return [event.properties["n"] for event in self.server.events]


def _finish(coroutine):
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(coroutine)
    finally:
        loop.close()
