"""A cancellation that is lost leaves a loop running, and whoever stops it waiting for ever."""

from contextlib import aclosing, asynccontextmanager

import pytest

from pug_async.brokers import Change, Message, Source, TaskState, new_id
from tests.support.cancelling import heeds_every_cancellation

everywhere = pytest.mark.parametrize(
    "place", ["sqlite", "redis", "rabbitmq+nothing"], indirect=True
)


@asynccontextmanager
async def closing(opened):
    try:
        yield opened
    finally:
        await opened.close()


def task():
    return Message(new_id(), "q", b"x", b'{"some": "meta"}')


@pytest.fixture
def source(place):
    """With a socket timeout, as a user's own client has, redis-py sends through ``wait_for``."""
    return Source(place.url + ("&socket_timeout=30" if place.kind == "redis" else ""), place.store)


@pytest.fixture
async def broker(source):
    async with closing(source.open()) as broker:
        await broker.publish([task()])
        await broker.store.write([Change(task(), TaskState.DEAD) for _ in range(3)])
        yield broker


@pytest.fixture
async def another_sees_everything(source, broker):
    async def check():
        assert "q" in await other.depths()
        assert len(await other.store.page(TaskState.DEAD, None, 10, None)) == 3

    async with closing(source.open()) as other:
        yield check


@everywhere
@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda broker: broker.depths(), id="depths"),
        pytest.param(lambda broker: broker.store.tallies(), id="tallies"),
        pytest.param(lambda broker: broker.publish([task()]), id="publish"),
        pytest.param(lambda broker: broker.broadcast("events", b"x"), id="broadcast"),
    ],
)
async def test_a_cancelled_call_ends_and_hides_nothing(broker, another_sees_everything, call):
    await heeds_every_cancellation(lambda: call(broker), another_sees_everything)


@everywhere
async def test_a_broker_can_be_cancelled_while_it_connects(source):
    async def beat():
        opened.append(source.open())
        await opened[-1].announce("w", b"x")

    async def close():
        await opened.pop().close()

    opened = []
    await heeds_every_cancellation(beat, close)
    await close()


@everywhere
async def test_a_consumer_can_be_cancelled(broker):
    async def consume():
        async with closing(broker.consumer("q", "w", lease=1, prefetch=1)) as consumer:
            await consumer.take(1)
            await consumer.renew()

    await heeds_every_cancellation(consume)


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
async def test_listening_for_news_can_be_cancelled(broker):
    async def listen():
        async with aclosing(broker.store.news()) as news:
            await anext(news)

    await heeds_every_cancellation(listen)


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_a_reader_that_waits_for_the_lock_can_be_cancelled(source, broker):
    """Its attempts are refused, and a refusal must not be taken for the cancellation."""
    async with closing(source.open()) as other, broker.store._board.open():
        await other.store._board._declare()
        await heeds_every_cancellation(other.store.tallies, waits=30)


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
async def test_dead_letters_deleted_together_stay_deleted(broker):
    await broker.store.write([Change(task(), TaskState.DEAD) for _ in range(997)])
    ids = [each.message.id for each in await broker.store.page(TaskState.DEAD, None, 1000, None)]
    assert len(await broker.store.delete(ids, TaskState.DEAD)) == 1000
    assert await broker.store.tallies() == {}
