"""Replies through amq.rabbitmq.reply-to."""

import pytest
from pika.spec import Basic, Queue

from harness import eventually
from steps import Inbox, bodies, get, publish, queue_exists
from wire import encode_properties, message

REPLY_TO = "amq.rabbitmq.reply-to"
CONSUME = Basic.Consume(queue=REPLY_TO, no_ack=True)


def request(client, server, queue):
    """Returns the inbox for replies, and the request as the server sees it."""
    inbox = Inbox(client, REPLY_TO, auto_ack=True)
    publish(client, queue, b"ask", reply_to=REPLY_TO, correlation_id="c", type="t", priority=1)
    return inbox, eventually(lambda: get(server, queue), "the request")


def test_reply_reaches_only_its_requester(broker, channel, queue):
    calls = [request(broker.channel(), channel, queue) for _ in range(2)]
    for number, (_, asked) in enumerate(calls):
        properties = asked.properties
        assert properties.reply_to.startswith(REPLY_TO + ".")
        assert (properties.correlation_id, properties.type, properties.priority) == ("c", "t", 1)
        publish(channel, properties.reply_to, b"answer", correlation_id=str(number))
    for number, (inbox, asked) in enumerate(calls):
        (reply,) = inbox.take(1)
        assert (reply.body, reply.properties.correlation_id) == (b"answer", str(number))
        assert (reply.method.exchange, reply.method.routing_key) == ("", asked.properties.reply_to)


def test_replies_are_confirmed_and_keep_their_order(broker, channel, queue):
    inbox, asked = request(broker.channel(), channel, queue)
    channel.confirm_delivery()
    publish(channel, asked.properties.reply_to, b"1", b"2", b"3", mandatory=True)
    assert bodies(inbox.take(3)) == [b"1", b"2", b"3"]


def test_reply_in_a_transaction_waits_for_the_commit(broker, channel, queue):
    inbox, asked = request(broker.channel(), channel, queue)
    channel.tx_select()
    publish(channel, asked.properties.reply_to, b"rolled back")
    channel.tx_rollback()
    publish(channel, asked.properties.reply_to, b"committed")
    channel.tx_commit()
    assert bodies(inbox.take(1)) == [b"committed"]


def test_address_lives_as_long_as_the_requester(broker, connection, channel, queue):
    client = broker.channel()
    address = request(client, channel, queue)[1].properties.reply_to
    assert queue_exists(connection, address)
    client.close()
    eventually(lambda: not queue_exists(connection, address), "the address to go")
    channel.confirm_delivery()
    publish(channel, address, b"too late")


def test_passive_declare_of_the_bare_name_succeeds(wire):
    reply = wire.call(Queue.Declare(queue=REPLY_TO, passive=True))
    assert reply == Queue.DeclareOk(REPLY_TO, 0, 1)


def test_consumer_must_not_acknowledge(wire):
    wire.refuses(Basic.Consume(queue=REPLY_TO), 406, "reply consumer cannot acknowledge")


def test_one_consumer_per_channel(wire):
    wire.call(Basic.Cancel(wire.call(CONSUME).consumer_tag))
    wire.call(CONSUME)
    wire.refuses(CONSUME, 406, "reply consumer already set")


@pytest.mark.parametrize("cancelled", [False, True])
def test_request_needs_a_consumer_on_its_channel(wire, queue, cancelled):
    if cancelled:
        wire.call(Basic.Cancel(wire.call(CONSUME).consumer_tag))
    frames = message(queue, properties=encode_properties(reply_to=REPLY_TO))
    wire.refuses_publish(frames, 406, "fast reply consumer does not exist")
