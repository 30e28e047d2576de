"""x-delivery-limit: a poison message is dead-lettered or parked, and never spins or vanishes."""

import pytest

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    await_all,
    await_get,
    await_ready,
    bodies,
    counts,
    dead_letters_to,
    drain,
    get_all,
    marks,
    numbered,
    only_on,
    publish,
    queue_exists,
    unlike_rabbitmq_on,
)

with_limit = unlike_rabbitmq_on("classic", "RabbitMQ's classic queues have no delivery limit")
parking = pytest.mark.holdfast_only("RabbitMQ drops a message that passes its limit")


def fail(channel, queue, times):
    """Returns the x-delivery-count of each attempt."""
    seen = []
    for _ in range(times):
        delivery = await_get(channel, queue)
        seen.append(delivery.headers.get("x-delivery-count", 0))
        channel.basic_nack(delivery.tag)
    return seen


def await_parked(channel, queue, count):
    parked = f"{queue}.parked"
    eventually(lambda: queue_exists(channel.connection, parked), parked)
    return await_all(channel, parked, count)


@with_limit
@pytest.mark.parametrize("limit", [0, 1, 3])
def test_limit_allows_one_more_delivery_than_its_value(channel, declare, queue, limit):
    source = declare(delivery_limit=limit, **dead_letters_to(queue))
    publish(channel, source, b"poison")
    assert fail(channel, source, limit + 1) == list(range(limit + 1))
    (dead,) = await_all(channel, queue, 1)
    assert (dead.body, dead.deaths) == (b"poison", [(source, "delivery_limit", 1)])
    assert drain(channel, source) == []
    assert not queue_exists(channel.connection, f"{source}.parked")


FAILURES = {
    "nack": lambda channel, tag: channel.basic_nack(tag),
    "reject": lambda channel, tag: channel.basic_reject(tag),
    "recover": lambda channel, _: channel.basic_recover(requeue=True),
    "channel close": lambda channel, _: channel.close(),
}


@with_limit
@pytest.mark.parametrize("failure", FAILURES)
def test_every_kind_of_return_counts(connection, channel, declare, queue, failure):
    source = declare(delivery_limit=1, **dead_letters_to(queue))
    publish(channel, source, b"poison")
    for _ in range(2):
        worker = connection.channel()
        FAILURES[failure](worker, await_get(worker, source).tag)
    assert bodies(await_all(channel, queue, 1)) == [b"poison"]


@with_limit
def test_message_that_crashes_its_consumers_makes_way(broker, channel, declare, queue):
    source = declare(delivery_limit=2, **dead_letters_to(queue))
    publish(channel, source, b"poison", b"good")
    for _ in range(3):
        await_ready(channel, source, 2)
        wire = broker.wire()
        assert bodies(wire.deliveries(source, 1, prefetch=1)) == [b"poison"]
        wire.close()
    assert bodies(await_all(channel, queue, 1)) == [b"poison"]
    (good,) = get_all(channel, source)
    assert (good.body, good.headers.get("x-delivery-count", 0)) == (b"good", 0)


@with_limit
def test_first_delivery_has_no_count_and_the_last_can_succeed(channel, declare, queue):
    source = declare(delivery_limit=1, **dead_letters_to(queue))
    inbox = Inbox(channel, source)
    publish(channel, source, b"m", headers={"mine": 1})
    first = inbox.next()
    channel.basic_nack(first.tag)
    last = inbox.next()
    channel.basic_ack(last.tag)
    assert (first.headers, last.headers) == ({"mine": 1}, {"mine": 1, "x-delivery-count": 1})
    assert (counts(channel, source), counts(channel, queue)) == ((0, 1), (0, 0))


@only_on("quorum")
def test_quorum_queue_has_a_limit_of_twenty(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"poison")
    assert fail(channel, source, 21) == list(range(21))
    assert bodies(await_all(channel, queue, 1)) == [b"poison"]


@pytest.mark.parametrize("queue_type, limit", [("classic", {}), ("quorum", {"delivery_limit": -1})])
def test_no_limit(channel, declare, queue, limit):
    source = declare(**limit, **dead_letters_to(queue))
    publish(channel, source, b"m")
    fail(channel, source, 30)
    assert marks(await_all(channel, source, 1)) == [(b"m", True)]


@parking
def test_without_a_dead_letter_exchange_it_is_parked(broker, channel, declare):
    source = declare(delivery_limit=1)
    publish(channel, source, *numbered(2), headers={"mine": 1}, message_id="id")
    assert not queue_exists(channel.connection, f"{source}.parked")
    fail(channel, source, 4)
    parked = await_parked(channel, source, 2)
    assert bodies(parked) == numbered(2)
    assert parked[0].deaths == [(source, "delivery_limit", 1)]
    assert (parked[0].headers["mine"], parked[0].properties.message_id) == (1, "id")
    info = api.queue_info(broker, f"{source}.parked")
    assert (info["type"], info["durable"]) == ("classic", True)


@parking
@only_on("quorum")
def test_quorum_queue_with_default_settings_loses_no_poison_message(channel, declare):
    source = declare()
    publish(channel, source, b"poison")
    fail(channel, source, 21)
    assert bodies(await_parked(channel, source, 1)) == [b"poison"]


@parking
def test_parked_message_sheds_its_ttl_and_outlives_its_queue(channel, declare):
    source = declare(delivery_limit=0)
    publish(channel, source, b"poison", expiration=str(HOUR_MS))
    fail(channel, source, 1)
    channel.queue_delete(source)
    (parked,) = await_parked(channel, source, 1)
    assert (parked.body, parked.properties.expiration) == (b"poison", None)


@parking
def test_parking_queue_is_made_again_when_needed(channel, declare):
    source = declare(delivery_limit=0)
    for body in numbered(2):
        publish(channel, source, body)
        fail(channel, source, 1)
        assert bodies(await_parked(channel, source, 1)) == [body]
        channel.queue_delete(f"{source}.parked")


def test_count_and_parked_messages_survive_a_crash(broker, channel, declare, crash):
    source = declare(delivery_limit=3)
    publish(channel, source, b"poison")
    assert fail(channel, source, 2) == [0, 1]
    # The broker's own crash is not held against the message.
    await_get(channel, source)
    channel = crash(channel)
    assert fail(channel, source, 2) == [2, 3]
    eventually(lambda: broker.metrics()["holdfast_messages_parked_total"] == 1, "the count")
    channel = crash(channel)
    assert bodies(await_parked(channel, source, 1)) == [b"poison"]
    assert drain(channel, source) == []
