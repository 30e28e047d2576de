"""Declaring, binding and deleting exchanges, and how long they live."""

import pytest
from pika.spec import Exchange, Queue

from harness import eventually
from steps import bound_queue, declare_exchange, drain, exchange_exists, publish, unique
from wire import message

BUILT_IN = {
    "amq.direct": "direct",
    "amq.fanout": "fanout",
    "amq.topic": "topic",
    "amq.headers": "headers",
    "amq.match": "headers",
}


@pytest.mark.parametrize("name", BUILT_IN)
def test_built_in_exchange_can_be_redeclared_and_used_but_not_deleted(wire, channel, name):
    channel.exchange_declare(name, BUILT_IN[name], durable=True)
    key = unique("k")
    queue = bound_queue(channel, name, key, exclusive=True)
    detail = f"deletion of system exchange '{name}' in vhost '/' not allowed"
    wire.refuses(Exchange.Delete(exchange=name), 403, detail)
    publish(channel, key, b"m", exchange=name)
    assert drain(channel, queue) == [b"m"]


def test_reserved_prefix(wire):
    detail = "exchange name 'amq.mine' contains reserved prefix 'amq.*'"
    wire.refuses(Exchange.Declare(exchange="amq.mine"), 403, detail)


def test_default_exchange_cannot_be_changed(wire, queue):
    for method in (
        Exchange.Declare(exchange="", durable=True),
        Exchange.Declare(exchange="", passive=True),
        Exchange.Delete(exchange=""),
        Queue.Bind(queue=queue, exchange="", routing_key="k"),
        Queue.Unbind(queue=queue, exchange="", routing_key=queue),
        Exchange.Bind(source="", destination="amq.direct"),
        Exchange.Bind(source="amq.direct", destination=""),
    ):
        wire.refuses(method, 403, "operation not permitted on the default exchange")


def test_absent_exchange(wire, queue):
    name = unique("absent")
    detail = f"no exchange '{name}' in vhost '/'"
    for method in (
        Exchange.Declare(exchange=name, passive=True),
        Queue.Bind(queue=queue, exchange=name),
        Exchange.Bind(source=name, destination="amq.direct"),
        Exchange.Bind(source="amq.direct", destination=name),
    ):
        wire.refuses(method, 404, detail)
    wire.refuses_publish(message("k", b"m", exchange=name), 404, detail)


def test_removing_what_is_absent_succeeds(wire, queue):
    name = unique("absent")
    wire.call(Exchange.Delete(exchange=name))
    wire.call(Queue.Unbind(queue=queue, exchange="amq.direct", routing_key="never bound"))
    wire.call(Queue.Unbind(queue=queue, exchange=name))
    wire.call(Queue.Unbind(queue=name, exchange="amq.direct"))
    assert wire.call(Exchange.Unbind(source=name, destination="amq.direct")).INDEX == 40 << 16 | 51


def test_unknown_type(wire, connection):
    name = unique("x")
    wire.refuses(Exchange.Declare(exchange=name, type="odd"), 406, "unknown exchange type 'odd'")
    assert not exchange_exists(connection, name)


@pytest.mark.parametrize(
    "change, argument, difference",
    [
        ({"type": "topic"}, "type", "received 'topic' but current is 'direct'"),
        ({"durable": True}, "durable", "received 'true' but current is 'false'"),
        ({"auto_delete": True}, "auto_delete", "received 'true' but current is 'false'"),
        ({"internal": True}, "internal", "received 'true' but current is 'false'"),
        (
            {"arguments": {"alternate-exchange": "other"}},
            "alternate-exchange",
            "received the value 'other' of type 'longstr' but current is none",
        ),
    ],
    ids=["type", "durable", "auto-delete", "internal", "alternate"],
)
def test_redeclare_must_be_equivalent(wire, channel, change, argument, difference):
    name = declare_exchange(channel)
    detail = f"inequivalent arg '{argument}' for exchange '{name}' in vhost '/': {difference}"
    wire.refuses(Exchange.Declare(exchange=name, **change), 406, detail)
    wire.call(Exchange.Declare(exchange=name, passive=True, **change))


def test_redeclare_keeps_bindings_and_ignores_unknown_arguments(channel):
    name = declare_exchange(channel)
    queue = bound_queue(channel, name)
    channel.exchange_declare(name, "direct", arguments={"x-mine": 1})
    publish(channel, "", b"m", exchange=name)
    assert drain(channel, queue) == [b"m"]


def test_alternate_exchange_must_be_text(wire):
    name = unique("x")
    declare = Exchange.Declare(exchange=name, arguments={"alternate-exchange": 1})
    detail = f"invalid type 'signedint' for arg 'alternate-exchange' in exchange '{name}'"
    wire.refuses(declare, 406, detail + " in vhost '/'")


def test_internal_exchange_takes_messages_only_from_exchanges(wire, channel):
    front, inner = declare_exchange(channel), declare_exchange(channel, internal=True)
    channel.exchange_bind(inner, front)
    queue = bound_queue(channel, inner)
    detail = f"cannot publish to internal exchange '{inner}' in vhost '/'"
    wire.refuses_publish(message("", b"direct", exchange=inner), 403, detail)
    publish(channel, "", b"routed", exchange=front)
    assert drain(channel, queue) == [b"routed"]


def test_delete_if_unused(wire, connection, channel):
    name = declare_exchange(channel)
    queue = bound_queue(channel, name, "k")
    delete = Exchange.Delete(exchange=name, if_unused=True)
    wire.refuses(delete, 406, f"exchange '{name}' in vhost '/' in use")
    channel.queue_unbind(queue, name, "k")
    wire.call(delete)
    assert not exchange_exists(connection, name)


def test_bindings_on_both_sides_die_with_the_exchange(channel):
    front, middle = declare_exchange(channel), declare_exchange(channel)
    channel.exchange_bind(middle, front)
    old = bound_queue(channel, middle)
    channel.exchange_delete(middle)
    channel.exchange_declare(middle)
    new = bound_queue(channel, middle)
    publish(channel, "", b"front", exchange=front)
    publish(channel, "", b"middle", exchange=middle)
    assert (drain(channel, old), drain(channel, new)) == ([], [b"middle"])


def test_auto_delete_exchange_goes_with_its_last_binding(connection, channel):
    name = declare_exchange(channel, auto_delete=True)
    first, last = bound_queue(channel, name, "k"), bound_queue(channel, name, "k")
    channel.queue_unbind(first, name, "k")
    assert exchange_exists(connection, name)
    channel.queue_unbind(last, name, "k")
    assert not exchange_exists(connection, name)


def test_auto_delete_ignores_incoming_bindings(connection, channel):
    source, name = declare_exchange(channel), declare_exchange(channel, auto_delete=True)
    channel.exchange_bind(name, source)
    channel.exchange_unbind(name, source)
    assert exchange_exists(connection, name)


def test_auto_delete_cascades(broker, connection, channel):
    chain = [declare_exchange(channel, auto_delete=True) for _ in range(4)]
    for source, destination in zip(chain, chain[1:], strict=False):
        channel.exchange_bind(destination, source)
    owner = broker.channel()
    bound_queue(owner, chain[-1], exclusive=True)
    owner.connection.close()
    eventually(lambda: not any(exchange_exists(connection, x) for x in chain), "the chain to go")
