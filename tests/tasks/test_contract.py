"""What every back end must do, on real servers."""

import asyncio
import time
from dataclasses import replace

import pytest

from pug_async.brokers import Change, Message, Source, TaskState, new_id
from pug_async.brokers.once import once
from tests.support import eventually

DONE = TaskState.SUCCEEDED


@pytest.fixture
async def broker(place):
    broker = Source(place.url, place.store).open()
    yield broker
    await broker.close()


@pytest.fixture
async def consume(broker):
    opened = []

    def consume(queue="q", lease=30, **options):
        opened.append(broker.consumer(queue, "w", lease=lease, prefetch=50, **options))
        return opened[-1]

    yield consume
    for consumer in opened:
        await consumer.close()


def task(body=b"x", **fields):
    return Message(new_id(), "q", body, b'{"some": "meta"}', **fields)


async def take(consumer, count):
    taken = []
    async with asyncio.timeout(30):
        while len(taken) < count:
            taken += await consumer.take(count - len(taken)) or await consumer.wait() or []
    return taken


async def stays_empty(consumer, seconds=0.4):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(
            asyncio.shield(waiting := asyncio.create_task(take(consumer, 1))), seconds
        )
    return waiting


async def succeed(consumer, deliveries, ttl=60):
    await consumer.settle([(each, Change(each.message, DONE, b"42", ttl)) for each in deliveries])


async def state_of(broker, message):
    return [record.state for record in await broker.store.get([message.id])]


async def test_messages_arrive_whole_and_in_order_and_their_records_follow(broker, consume):
    sent = [task(bytes(range(256)) * n) for n in (0, 1, 4000)]
    assert await broker.publish(sent) == [message.id for message in sent]
    assert await state_of(broker, sent[0]) == ["queued"]
    taken = await take(consumer := consume(), 3)
    assert [(each.message, each.redelivered) for each in taken] == [(m, False) for m in sent]
    assert await state_of(broker, sent[0]) == ["running"]
    await succeed(consumer, taken)
    [record] = await broker.store.get([sent[1].id, "unknown"])
    assert (record.state, record.result, record.worker) == (DONE, b"42", "w")
    assert record.message.body == sent[1].body
    assert +(await broker.store.tallies())["q"] == {"succeeded": 3, "succeeded_total": 3}


async def test_only_what_was_not_settled_comes_back(broker, consume):
    await broker.publish(sent := [Message(new_id(), "q", b"%d" % n) for n in range(6)])
    taken = await take(first := consume(), 6)
    await succeed(first, [taken[0], taken[1], taken[3], taken[5]])
    await first.close()
    again = await take(second := consume(), 2)
    assert [(d.message.body, d.redelivered) for d in again] == [
        (sent[n].body, True) for n in (2, 4)
    ]
    await succeed(second, again)
    await second.close()
    depth = (await broker.depths())["q"]
    assert (depth.waiting, depth.held or 0) == (0, 0)


async def test_a_short_delay_is_kept_and_is_not_held_up_by_a_long_one(broker, consume):
    late, soon = task(delay=4096.0), task(delay=0.6)
    await broker.publish([late])
    started = time.monotonic()
    await broker.publish([soon])
    [delivery] = await take(consume(), 1)
    assert delivery.message.id == soon.id
    assert time.monotonic() - started >= 0.6
    assert await state_of(broker, late) == ["scheduled"]


async def test_many_consumers_each_get_different_messages(broker, consume):
    await broker.publish(sent := [task(delay=n % 2 * 0.2) for n in range(200)])
    seen = []

    async def work(consumer):
        while len(seen) < len(sent):
            if taken := await consumer.take(7):
                seen.extend(each.message.id for each in taken)
                await succeed(consumer, taken)
            else:
                await consumer.wait()

    await asyncio.wait_for(asyncio.gather(*(work(consume()) for _ in range(4))), 60)
    assert sorted(seen) == sorted(message.id for message in sent)


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
async def test_a_lease_lasts_while_it_is_renewed_and_then_lapses(broker, consume):
    await broker.publish([message := task()])
    [held] = await take(first := consume(lease=2.5), 1)
    second = consume(lease=2.5)
    for _ in range(30):
        assert await first.renew()
        assert not await second.take(1)
        await asyncio.sleep(0.1)
    [taken_over] = await take(second, 1)
    assert taken_over.redelivered
    assert not await first.renew()
    await succeed(second, [taken_over])
    await first.settle([(held, Change(message, TaskState.QUEUED))])
    assert await state_of(broker, message) == [DONE]
    assert (await broker.depths())["q"].waiting == 0


async def test_an_exclusive_queue_is_held_by_one_consumer_and_keeps_its_order(broker, consume):
    for number in range(5):
        await broker.broadcast("identifies", b"%d" % number)
    first, second = (consume("identifies:relay", exclusive=True) for _ in range(2))
    await succeed(first, (await take(first, 3))[:1])
    waiting = await stays_empty(second)
    await first.close()
    taken = await waiting
    taken += await take(second, 4 - len(taken))
    assert [each.message.body for each in taken] == [b"1", b"2", b"3", b"4"]


async def test_a_key_admits_one_message_until_it_expires(broker, consume):
    sent = [task(key="k", key_ttl=60) for _ in range(6)]
    answers = await asyncio.gather(*(broker.publish(sent[n : n + 2]) for n in (0, 2, 4)))
    [winner] = {each for answer in answers for each in answer}
    assert [record.message.id for record in await broker.store.get([m.id for m in sent])] == [
        winner
    ]
    await broker.publish([task(key="brief", key_ttl=0.05)])
    await asyncio.sleep(0.06)
    assert await broker.publish([later := task(key="brief", key_ttl=1)]) == [later.id]


async def test_a_task_that_has_succeeded_is_not_delivered_again(broker, consume):
    await broker.publish([message := task()])
    await succeed(consumer := consume(), await take(consumer, 1))
    await broker.publish([message, other := task()])
    assert [each.message.id for each in await take(consumer, 1)] == [other.id]


async def test_a_success_expires_and_a_dead_letter_stays_until_replayed(broker, consume):
    await broker.publish([good := task(), bad := task()])
    first, second = await take(consumer := consume(), 2)
    await consumer.settle(
        [(first, Change(good, DONE, b"1", 0.05)), (second, Change(bad, TaskState.DEAD))]
    )
    await asyncio.sleep(0.06)
    assert await state_of(broker, good) == await broker.store.page(DONE, None, 10, None) == []
    assert (await broker.store.tallies())["q"]["succeeded"] == 0
    [dead] = await broker.store.page(TaskState.DEAD, "q", 10, None)
    await broker.publish([replace(bad, replaces=dead.stamp)])
    assert await broker.store.delete([bad.id], TaskState.DEAD) == []
    assert (await take(consumer, 1))[0].message.id == bad.id


async def test_pages_cover_every_queue_once(broker):
    sent = [replace(task(), queue=f"q{n % 2}") for n in range(25)]
    await broker.publish(sent)
    seen, before = [], None
    while page := await broker.store.page(TaskState.QUEUED, None, 7, before):
        seen, before = seen + [record.message.id for record in page], page[-1].place
    assert seen == [message.id for message in reversed(sent)]
    assert len(await broker.store.page(TaskState.QUEUED, "q1", 100, None)) == 12


async def test_a_batch_is_kept_for_each_subscriber_until_it_settles_or_is_removed(broker, consume):
    async def waiting():
        return {queue: depth.waiting for queue, depth in (await broker.depths()).items()}

    await broker.subscribe("events", "shop")
    await broker.broadcast("events", b"batch")
    assert await broker.subscribers("events") == ["relay", "shop"]
    await succeed(shop := consume("events:shop"), await take(shop, 1))
    assert await waiting() == {"events:relay": 1, "events:shop": 0}
    await broker.unsubscribe("events", "relay")
    await broker.broadcast("events", b"later")
    assert await broker.subscribers("events") == ["shop"]
    assert "events:relay" not in await waiting()
    assert (await take(shop, 1))[0].message.body == b"later"


async def test_the_last_heartbeat_stands_for_any_number_of_readers(place, broker):
    for worker, note in [("a", b"1"), ("b", b"2"), ("a", b"3"), ("c", b"4"), ("c", b"")]:
        await broker.announce(worker, note)
    others = [Source(place.url).open() for _ in range(3)]
    found = await asyncio.gather(*(each.heartbeats() for each in [broker, *others] * 2))
    for other in others:
        await other.close()
    assert list(map(sorted, found)) == [[b"2", b"3"]] * 8


@pytest.mark.parametrize("place", ["sqlite", "redis"], indirect=True)
async def test_a_claim_is_kept_by_a_slow_owner_and_lost_by_a_dead_one(broker):
    calls = []

    async def act():
        calls.append(1)
        await asyncio.sleep(4)
        return b"done"

    assert await broker.store.claim("k", "dead owner", 0.05) is True
    await asyncio.sleep(0.06)
    first = asyncio.create_task(once(broker.store, "k", act, 60, lease=3))
    await eventually(lambda: calls)
    await asyncio.sleep(3.1)
    assert await once(broker.store, "k", act, 60, lease=3) == await first == b"done"
    assert calls == [1]


@pytest.mark.parametrize("place", ["rabbitmq+nothing"], indirect=True)
@pytest.mark.parametrize("settled", [0, 499])
async def test_acknowledgements_just_before_closing_are_not_lost(broker, settled):
    """Whether they are for what was settled, or for what was sent ahead and is queued anew."""
    await broker.publish([task() for _ in range(500)])
    consumer = broker.consumer("q", "w", lease=30, prefetch=500)
    _, *rest = await take(consumer, 1 + settled)
    await eventually(lambda: len(consumer._unacked) == 500)
    await succeed(consumer, rest)
    await consumer.close()

    async def all_back():
        waiting = (await broker.depths())["q"].waiting
        return waiting >= 500 - settled and waiting

    assert await eventually(all_back) == 500 - settled
