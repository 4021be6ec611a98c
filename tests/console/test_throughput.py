import pytest
from hypothesis import given
from hypothesis import strategies as st

from pug_async.console._tasks._throughput import Throughput


def succeeded(samples, span=60):
    throughput = Throughput()
    for time, total in samples:
        throughput.record(time, {"q": (total, 0, 0)})
    return throughput.rates(span)[1]["q"]["succeeded"]


def test_what_was_done_before_the_console_started_is_no_spike():
    assert succeeded([(1000, 5_000_000), (1001, 5_000_010)]) == [0] * 59 + [10]


def test_a_counter_that_goes_back_is_no_negative_rate():
    assert succeeded([(1000, 50), (1001, 0), (1002, 7)])[-2:] == [0, 7]


def test_work_done_while_the_broker_was_unreachable_is_averaged_over_the_gap():
    assert max(succeeded([(1000, 0), (1030, 300)])) == 10


@given(st.integers(1, 10_000), st.sampled_from([60, 300, 900, 3600]), st.floats(1, 1.3))
def test_a_steady_rate_shows_as_that_rate_in_every_bucket(rate, span, interval):
    samples = [(n * interval, n * interval * rate) for n in range(span + 70)]
    assert succeeded(samples, span) == pytest.approx([rate] * 60)


def test_history_is_bounded():
    throughput = Throughput()
    for second in range(10_000):
        throughput.record(second, {"q": (second, 0, 0)})
    assert len(throughput._samples) <= 3601
