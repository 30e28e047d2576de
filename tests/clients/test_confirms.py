"""Publisher confirms."""

import pika
import pytest
from pika.spec import Basic, Channel, Confirm

from steps import (
    QUORUM,
    Inbox,
    bodies,
    bound_queue,
    counts,
    declare_exchange,
    declare_queue,
    numbered,
    publish,
    unique,
)
from wire import close_method, message


def test_confirmed_message_is_in_every_queue(broker, channel):
    exchange = declare_exchange(channel, "fanout")
    kinds = [{}, {"durable": False}, {"arguments": QUORUM}]
    queues = [bound_queue(channel, exchange, **options) for options in kinds]
    publisher = broker.channel(confirm=True)
    for total in range(1, 6):
        publish(publisher, "", b"m", exchange=exchange, delivery_mode=2)
        assert [counts(channel, queue)[0] for queue in queues] == [total] * 3


def test_numbering_starts_at_the_first_select(wire, queue):
    wire.send(message(queue), Confirm.Select(nowait=True), message(queue))
    assert wire.expect(Basic.Ack).delivery_tag == 1
    wire.call(Confirm.Select())
    wire.send(message(queue))
    assert wire.expect(Basic.Ack).delivery_tag == 2


def test_each_channel_has_its_own_numbers(wire, queue):
    wire.call(Channel.Open(), channel=2)
    for channel in (1, 2):
        wire.call(Confirm.Select(), channel)
    for channel, tag in ((1, 1), (1, 2), (2, 1), (1, 3), (2, 2)):
        wire.send(message(queue, channel=channel))
        assert wire.expect(Basic.Ack, channel).delivery_tag == tag


def test_each_publish_of_a_mixed_stream_gets_one_outcome(wire, channel, queue):
    keys = [queue, declare_queue(channel, durable=False), unique("absent")]
    wire.publish_confirmed(message(key, body) for body in numbered(1000) for key in keys)
    wire.round_trip()
    for key in keys[:2]:
        assert bodies(Inbox(channel, key, auto_ack=True).take(1000)) == numbered(1000)


def test_return_comes_before_its_confirm(wire):
    wire.call(Confirm.Select())
    wire.send(message(unique("absent"), b"m", mandatory=True))
    assert wire.expect_command(Basic.Return).body == b"m"
    assert wire.expect(Basic.Ack).delivery_tag == 1


@pytest.mark.holdfast_only
def test_confirms_that_are_due_come_before_close_ok(wire, queue):
    wire.call(Confirm.Select())
    wire.send(message(queue) * 100, close_method(Channel))
    wire.await_confirms(range(1, 101))
    wire.expect(Channel.CloseOk)


def test_pika_reports_an_unroutable_message(channel, queue):
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.UnroutableError) as raised:
        publish(channel, unique("absent"), b"m", mandatory=True)
    assert bodies(raised.value.messages) == [b"m"]
    publish(channel, queue, b"m", mandatory=True)


def test_equal_messages_are_not_deduplicated(channel, queue):
    channel.confirm_delivery()
    publish(channel, queue, b"m", b"m", message_id="same")
    assert counts(channel, queue) == (2, 0)


def test_publishers_each_keep_their_order(broker, channel, queue):
    publishers = [broker.wire() for _ in range(4)]
    for publisher in publishers:
        publisher.call(Confirm.Select())
    for body in numbered(200):
        for number, publisher in enumerate(publishers):
            publisher.send(message(queue, bytes([number]) + body))
    for publisher in publishers:
        publisher.await_confirms(range(1, 201))
    received = bodies(Inbox(channel, queue, auto_ack=True).take(800))
    for number in range(4):
        assert [body[1:] for body in received if body[0] == number] == numbered(200)
