"""Whatever the calls, faults and restarts: each item ends once, counts agree and order holds."""

import shutil
import tempfile
from collections import Counter
from itertools import count
from pathlib import Path

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule

from pug_async import RpcError
from pug_async.pipeline import EVENTS, IDENTIFIES
from pug_async.pipeline._outbox import Claim
from tests.support.rig import LOST_REPLY, Rig, ScriptedServer

FAULTS = [
    None,  # Lets one request through, so that the next fault can fall in the middle of a send.
    LOST_REPLY,
    RpcError("unavailable", http_status=503, retry_after=3),
    RpcError("aborted", http_status=409),
    RpcError("internal", http_status=500),
    RpcError("unauthenticated", "failed to validate API key", http_status=401),
    RpcError("unauthenticated", "invalid API key", http_status=401),
    RpcError("unimplemented", http_status=404),
    RpcError("unknown", http_status=413),
    RpcError("invalid_argument", http_status=400),
]
PEOPLE = st.sampled_from(["ann", "ann", "bob", "bad", ""])


class Machine(RuleBasedStateMachine):
    @initialize(old=st.booleans(), batch=st.integers(1, 5), bound=st.sampled_from([2500, 10**6]))
    def begin(self, old, batch, bound):
        self.folder = Path(tempfile.mkdtemp())
        self.options = {
            "folder": self.folder / "s",
            "max_batch_size": batch,
            "max_spool_bytes": bound,
        }
        self.server = ScriptedServer()
        self.server.old = old
        self.rig = Rig(self.server, **self.options)
        self.lives = [self.rig]
        self.numbers = count()
        self.events, self.identifies = set(), {}
        self.watches = []
        self.ambiguous = False

    @rule(people=st.lists(PEOPLE, min_size=1, max_size=6))
    def track(self, people):
        for who in people:
            self.events.add(number := next(self.numbers))
            self.rig.track(number, who=who)

    @rule(
        people=st.lists(PEOPLE, min_size=1, max_size=6),
        alias=st.sampled_from([None, "anon-1", "anon-2"]),
    )
    def identify(self, people, alias):
        for who in people:
            self.identifies[number := next(self.numbers)] = who
            self.rig.identify(who, {"n": number, f"has_{number}": True}, alias)

    @rule(faults=st.lists(st.sampled_from(FAULTS), min_size=1, max_size=3))
    def break_the_server(self, faults):
        self.server.faults += faults
        self.ambiguous |= LOST_REPLY in faults

    @rule(lane=st.sampled_from([EVENTS, IDENTIFIES]), times=st.integers(1, 4))
    def send(self, lane, times):
        for _ in range(times):
            self.rig.step(lane)

    @rule(lane=st.sampled_from([EVENTS, IDENTIFIES]), who=PEOPLE)
    def call_during_a_request(self, lane, who):
        self.rig.now += 100
        claim = self.rig.desk.claim(lane, self.rig)
        self.track([who] * 3)
        self.identify([who], None)
        if isinstance(claim, Claim):
            self.rig.attempt(claim)

    @rule()
    def flush(self):
        self.watches.append((self.rig.desk.watch(), self.rig.stats.queued))

    @rule()
    def close_and_reopen(self):
        pending = self.rig.stats.pending
        self.rig.close()
        self.rig = Rig(self.server, **self.options)
        self.lives.append(self.rig)
        assert self.rig.stats.queued == self.rig.stats.pending == pending

    @invariant()
    def the_counts_agree(self):
        stats = self.rig.stats
        assert stats.pending == sum(
            len(batch.positions) for batch in self.rig.desk._spool.batches()
        )
        told = Counter()
        for reason, number, _ in self.rig.reports:
            told[reason] += number
        assert (stats.failed, stats.dropped) == (
            told["invalid"] + told["refused"],
            told["overflow"],
        )

    @invariant()
    def a_flush_accounts_for_exactly_what_came_before_it(self):
        for watch, queued in self.watches:
            result = watch.result()
            assert result.delivered + result.failed + result.overflowed + result.pending == queued
            assert watch.done.done() or result.pending > 0

    def teardown(self):
        if not hasattr(self, "rig"):
            return
        try:
            self.server.faults.clear()
            self.rig.run()
            self.check_the_end()
        finally:
            self.rig.close()
            shutil.rmtree(self.folder)

    def check_the_end(self):
        assert self.rig.stats.pending == 0
        reported = [item for life in self.lives for _, _, items in life.reports for item in items]
        given_up = [(getattr(item, "properties", None) or item.traits)["n"] for item in reported]
        assert len(given_up) == len(set(given_up))
        delivered = (self.events | self.identifies.keys()) - set(given_up)
        assert sum(life.stats.delivered for life in self.lives) == len(delivered)

        arrived = self.rig.arrived()
        assert list(dict.fromkeys(arrived)) == sorted(set(arrived))
        assert set(arrived) >= delivered & self.events
        if not self.ambiguous:
            assert arrived == sorted(delivered & self.events)
        assert len(
            {(event.properties["n"], event.event_id) for event in self.server.events}
        ) == len(set(arrived))

        for who in ("ann", "bob"):
            traits = [each.traits for each in self.server.identifies if each.external_id == who]
            values = [each["n"] for each in traits if each]
            assert values == sorted(values), "an older value came after a newer one"
            expected = {f"has_{n}" for n in delivered if self.identifies.get(n) == who}
            assert expected <= {key for each in traits for key in each}


TestMachine = Machine.TestCase
TestMachine.settings = settings(max_examples=150, stateful_step_count=25)
