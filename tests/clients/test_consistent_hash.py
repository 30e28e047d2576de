"""The x-consistent-hash exchange, which spreads keys over its bindings by weight."""

import collections

import pytest
from pika.exceptions import UnroutableError
from pika.spec import Queue

from steps import Inbox, bound_queue, counts, declare_exchange, numbered, publish

KEYS = [body.decode() for body in numbered(400)]


def declare_hash(channel, weights, arguments=None):
    exchange = declare_exchange(channel, "x-consistent-hash", durable=True, arguments=arguments)
    return exchange, [bound_queue(channel, exchange, str(weight)) for weight in weights]


def placement(channel, exchange, queues, fields=lambda key: {"key": key}):
    """Publishes each of KEYS, and returns the one queue that each went to."""
    with channel.connection.channel() as other:
        other.tx_select()
        for key in KEYS:
            given = {"key": "same"} | fields(key)
            publish(other, given.pop("key"), key.encode(), exchange=exchange, **given)
        other.tx_commit()
        found = [
            (delivery.body.decode(), queue)
            for queue in queues
            for delivery in take_all(other, queue)
        ]
    assert sorted(key for key, _ in found) == sorted(KEYS)
    return dict(found)


def take_all(channel, queue):
    count, _ = counts(channel, queue)
    inbox = Inbox(channel, queue, auto_ack=True)
    taken = inbox.take(count)
    channel.basic_cancel(inbox.tag)
    return taken


def test_each_key_always_goes_to_the_same_queue(channel):
    exchange, queues = declare_hash(channel, [1, 1, 1])
    first = placement(channel, exchange, queues)
    assert set(first.values()) == set(queues)
    assert placement(channel, exchange, queues) == first


def test_shares_follow_the_weights(channel):
    exchange, queues = declare_hash(channel, [10, 30, 60])
    shares = collections.Counter(placement(channel, exchange, queues).values())
    # Five standard deviations of the widest share.
    assert [shares[queue] for queue in queues] == pytest.approx([40, 120, 240], abs=49)


def test_new_queue_takes_keys_only_for_itself(channel):
    exchange, queues = declare_hash(channel, [1, 1, 1])
    before = placement(channel, exchange, queues)
    new = bound_queue(channel, exchange, "1")
    after = placement(channel, exchange, [*queues, new])
    assert {after[key] for key in KEYS if after[key] != before[key]} == {new}


@pytest.mark.holdfast_only("RabbitMQ also moves keys between the queues that stay")
@pytest.mark.parametrize("how", ["unbind", "delete"])
def test_only_the_keys_of_a_removed_queue_move(channel, how):
    exchange, queues = declare_hash(channel, [1, 1, 1])
    before = placement(channel, exchange, queues)
    gone = queues.pop(0)
    if how == "unbind":
        channel.queue_unbind(gone, exchange, "1")
    else:
        channel.queue_delete(gone)
    after = placement(channel, exchange, queues)
    assert {before[key] for key in KEYS if after[key] != before[key]} == {gone}


@pytest.mark.parametrize(
    "arguments, fields",
    [
        ({"hash-header": "customer"}, lambda key: {"headers": {"customer": key}}),
        ({"hash-header": "customer"}, lambda key: {"headers": {"customer": int(key)}}),
        ({"hash-property": "message_id"}, lambda key: {"message_id": key}),
        ({"hash-property": "correlation_id"}, lambda key: {"correlation_id": key}),
        ({"hash-property": "timestamp"}, lambda key: {"timestamp": int(key)}),
    ],
    ids=["text header", "number header", "message_id", "correlation_id", "timestamp"],
)
def test_a_field_can_stand_in_for_the_key(channel, arguments, fields):
    exchange, queues = declare_hash(channel, [1, 1], arguments)
    first = placement(channel, exchange, queues, fields)
    assert set(first.values()) == set(queues)
    assert placement(channel, exchange, queues, lambda key: fields(key) | {"key": key}) == first
    without_the_field = placement(channel, exchange, queues)
    assert len(set(without_the_field.values())) == 1


def test_exchanges_can_be_destinations(channel):
    exchange, (queue,) = declare_hash(channel, [1])
    fanout = declare_exchange(channel, "fanout")
    channel.exchange_bind(fanout, exchange, "1")
    queues = [queue, bound_queue(channel, fanout)]
    assert set(placement(channel, exchange, queues).values()) == set(queues)


def test_without_bindings_it_is_unroutable(channel):
    exchange, _ = declare_hash(channel, [])
    channel.confirm_delivery()
    with pytest.raises(UnroutableError):
        publish(channel, "key", b"m", exchange=exchange, mandatory=True)


@pytest.mark.parametrize("weight", ["heavy", "0", "-1", "1.5"])
def test_weight_must_be_a_positive_integer(wire, channel, queue, weight):
    exchange, _ = declare_hash(channel, [])
    bind = Queue.Bind(queue=queue, exchange=exchange, routing_key=weight)
    assert "binding key" in wire.refuses(bind, 406, None).lower()
    channel.exchange_delete(exchange, if_unused=True)


def test_keys_keep_their_queues_through_a_crash(channel, crash):
    exchange, queues = declare_hash(channel, [1, 2, 3])
    before = placement(channel, exchange, queues)
    assert placement(crash(channel), exchange, queues) == before
