"""Decisions and formats, with no loop."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async._support.backoff import Backoff
from pug_async.brokers import Message
from pug_async.tasks import PayloadError, RetryableError
from pug_async.tasks._codecs import Codecs, load_json, pack
from pug_async.tasks._envelope import Envelope
from pug_async.tasks._policy import AfterCrash, Policy

anything = st.text(st.characters(exclude_categories=()))
json_data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | anything,
    lambda inner: st.lists(inner) | st.dictionaries(anything, inner),
    max_leaves=10,
)


@given(json_data)
def test_a_payload_comes_back_as_it_went(payload):
    assert load_json(pack(payload, "payload", 10**6)) == payload


@given(st.lists(st.tuples(anything, st.sampled_from([1, 20_000]), st.booleans()), max_size=25))
def test_an_envelope_survives_and_stays_small_whatever_its_history(failures):
    envelope = Envelope("task", 1.5, key="k")
    for text, repeats, crashed in failures:
        try:
            raise ValueError(text[:3] * repeats)
        except ValueError as error:
            envelope = envelope.failed(error, None if crashed else "worker")
    meta = envelope.encode()
    assert len(meta) < 70_000
    read = Envelope.of(Message("id", "q", b"", meta))
    assert (read.attempt, read.key) == (len(failures) + 1, "k")
    assert read.history[-1:] == envelope.history[-1:]


@given(
    st.binary(), st.sampled_from(["application/json", "application/msgpack", "text/plain", "x;="])
)
def test_any_body_decodes_or_is_refused_clearly(data, content_type):
    try:
        body = Codecs().decode(data, content_type)
    except PayloadError:
        return
    assert Codecs().encode(body, content_type)[1] == content_type


@given(st.integers(1, 40))
def test_delays_double_with_jitter_up_to_the_limit(failures):
    policy = Policy(max_attempts=41, backoff=Backoff(1, 600))
    delay = policy.after_failure(RetryableError(), failures)
    assert min(2 ** (failures - 1), 400) <= delay <= min(1.5 * 2 ** (failures - 1), 600)
    assert policy.after_failure(RetryableError(delay=7200), failures) == 7200


@pytest.mark.parametrize("max_attempts", range(1, 7))
def test_a_task_that_always_crashes_dies_within_its_limit_and_only_alone(max_attempts):
    policy, runs, alone = Policy(max_attempts), 1, False
    while (verdict := policy.after_crash(runs, alone=alone)) is not AfterCrash.DEAD:
        runs, alone = runs + 1, verdict is AfterCrash.ALONE
    assert (runs, alone) == (max(max_attempts, 2), True)
    assert policy.after_crash(1000, alone=False) is not AfterCrash.DEAD
