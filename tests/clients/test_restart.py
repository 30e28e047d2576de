"""What a clean stop and a kill -9 keep, and what they do not."""

import itertools

import pytest
from pika.spec import Exchange, Queue, Tx

from harness import eventually
from steps import (
    KIB,
    QUORUM,
    Inbox,
    bodies,
    bound_queue,
    counts,
    declare_exchange,
    declare_queue,
    drain,
    exchange_exists,
    get,
    get_all,
    marks,
    numbered,
    publish,
    queue_exists,
)
from wire import message, method_frame

pytestmark = pytest.mark.holdfast_only


@pytest.fixture
def broker(own_broker):
    return own_broker


@pytest.fixture(params=["sigterm", "kill"])
def restart(request, broker):
    """Restarts the broker, and returns a channel to the new process."""
    return lambda: broker.restart(kill=request.param == "kill").channel()


def test_durable_topology_returns(broker, channel, restart):
    spare = declare_exchange(channel, "fanout", durable=True, internal=True)
    topic = declare_exchange(
        channel, "topic", durable=True, arguments={"alternate-exchange": spare}
    )
    headers = declare_exchange(channel, "headers", durable=True, auto_delete=True)
    channel.exchange_bind(headers, topic, "h.#")
    queues = [
        bound_queue(channel, topic, "t.*", auto_delete=True),
        bound_queue(channel, headers, arguments={"x-match": "any", "a": 1, "b": 2}),
        bound_queue(channel, spare),
    ]
    quorum = declare_queue(channel, arguments=QUORUM)
    for _ in range(2):
        channel = restart()
        for key in ("t.1", "h.1", "other"):
            publish(channel, key, key.encode(), exchange=topic, headers={"b": 2})
        assert [drain(channel, queue) for queue in queues] == [[b"t.1"], [b"h.1"], [b"other"]]
        wire = broker.wire()
        wire.call(Exchange.Declare(exchange=spare, type="fanout", durable=True, internal=True))
        wire.call(
            Exchange.Declare(exchange=headers, type="headers", durable=True, auto_delete=True)
        )
        wire.call(Queue.Declare(queue=queues[0], durable=True, auto_delete=True))
        wire.call(Queue.Declare(queue=quorum, durable=True, arguments=QUORUM))
        wire.refuses(Queue.Declare(queue=quorum, durable=True), 406, None)
        channel.close()


def test_removals_stay(channel, restart):
    exchange, deleted_exchange = (declare_exchange(channel, durable=True) for _ in range(2))
    unbound, purged, deleted, renewed = (bound_queue(channel, exchange) for _ in range(4))
    channel.queue_unbind(unbound, exchange, "")
    publish(channel, "", b"old", exchange=exchange)
    channel.queue_delete(deleted)
    channel.queue_delete(renewed)
    channel.queue_declare(renewed, durable=True)
    channel.exchange_delete(deleted_exchange)
    channel.queue_purge(purged)
    channel = restart()
    publish(channel, "", b"new", exchange=exchange)
    assert [drain(channel, queue) for queue in (unbound, purged, renewed)] == [[], [b"new"], []]
    assert not queue_exists(channel.connection, deleted)
    assert not exchange_exists(channel.connection, deleted_exchange)


def test_transient_things_go_with_their_bindings(channel, restart):
    exchange = declare_exchange(channel)
    durable = bound_queue(channel, exchange)
    transient = bound_queue(channel, "amq.fanout", durable=False)
    exclusive = bound_queue(channel, "amq.fanout", exclusive=True)
    channel.confirm_delivery()
    publish(channel, "", b"old", exchange="amq.fanout", delivery_mode=2)
    channel = restart()
    assert not exchange_exists(channel.connection, exchange)
    assert not queue_exists(channel.connection, transient)
    assert not queue_exists(channel.connection, exclusive)
    channel.exchange_declare(exchange)
    channel.queue_declare(transient)
    for name in (exchange, "amq.fanout"):
        publish(channel, "", b"new", exchange=name)
    assert (drain(channel, durable), drain(channel, transient)) == ([], [])


def test_confirmed_messages_return_whatever_their_delivery_mode(channel, queue, restart):
    sent = []
    for mode in (None, 1, 2):
        channel.confirm_delivery()
        for body in (b"", b"small", bytes(range(256)) * 8 * KIB):
            publish(channel, queue, body, delivery_mode=mode, headers={"n": len(sent)})
            sent.append((queue, mode, {"n": len(sent)}, body))
        channel = restart()
    assert [
        (d.method.routing_key, d.properties.delivery_mode, d.properties.headers, d.body)
        for d in get_all(channel, queue)
    ] == sent


def test_unacked_messages_return_in_place_and_marked(channel, queue, restart):
    publish(channel, queue, *numbered(8))
    for _ in range(6):
        get(channel, queue)
    channel.basic_ack(2)
    channel.basic_reject(4, requeue=False)
    channel.basic_nack(5)
    # Acks are not confirmed, but a later confirm on their channel covers them.
    channel.confirm_delivery()
    publish(channel, queue, b"8")
    returned = get_all(restart(), queue)
    assert b"".join(bodies(returned)) == b"0245678"
    assert all(delivery.method.redelivered for delivery in returned[:4])


def test_clean_stop_keeps_acks_and_marks_only_what_was_delivered(broker, channel, queue):
    publish(channel, queue, *numbered(4))
    get(channel, queue)
    channel.basic_ack(get(channel, queue).tag)
    counts(channel, queue)
    returned = get_all(broker.restart().channel(), queue)
    assert marks(returned) == [(b"0", True), (b"2", False), (b"3", False)]


def test_durable_auto_delete_queue_survives_with_a_consumer_attached(channel, restart):
    queue = declare_queue(channel, auto_delete=True)
    inbox = Inbox(channel, queue)
    publish(channel, queue, b"m")
    inbox.take(1)
    assert marks(get_all(restart(), queue)) == [(b"m", True)]


def test_clean_stop_tells_clients_to_reconnect(broker, wire):
    broker.stop()
    wire.expect_refusal(320, "broker forced connection closure with reason 'shutdown'")


def test_only_committed_transactions_return(channel, queue, restart):
    target = declare_queue(channel)
    publish(channel, queue, *numbered(2))
    channel.tx_select()
    for commit in (True, False):
        delivery = get(channel, queue)
        publish(channel, target, delivery.body)
        channel.basic_ack(delivery.tag)
        if commit:
            channel.tx_commit()
    counts(channel, target)
    channel = restart()
    assert (drain(channel, queue), drain(channel, target)) == ([b"1"], [b"0"])


def test_quorum_queue_is_usable_after_a_stop_right_at_its_declaration(channel, restart):
    queue = declare_queue(channel, arguments=QUORUM)
    channel = restart()
    publish(channel, queue, b"m")
    assert drain(channel, queue) == [b"m"]


def test_close_ok_means_that_earlier_publishes_and_acks_are_stored(channel, queue, restart):
    publish(channel, queue, b"acked")
    channel.basic_ack(get(channel, queue).tag)
    publish(channel, queue, b"unconfirmed")
    channel.close()
    assert drain(restart(), queue) == [b"unconfirmed"]


def test_stop_amid_transactions_splits_none(broker, wire, channel, restart):
    queues = [declare_queue(channel) for _ in range(3)]
    wire.call(Tx.Select())
    sender = wire.flood(
        b"".join(message(queue, b"%d" % number) for queue in queues) + method_frame(Tx.Commit())
        for number in itertools.count()
    )
    for _ in range(100):
        wire.expect(Tx.CommitOk)
    restart()
    eventually(lambda: not sender.is_alive(), "the publisher to notice")
    reader = broker.wire()
    count = reader.ready_count(queues[0])
    assert count >= 100
    for queue in queues:
        assert reader.ready_count(queue) == count
        assert bodies(reader.deliveries(queue, count, no_ack=True)) == numbered(count)
