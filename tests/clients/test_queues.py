"""Declaring, purging and deleting queues, and how long each kind lives."""

import pytest
from pika.spec import Basic, Queue

from harness import eventually
from steps import (
    QUORUM,
    Inbox,
    await_ready,
    bodies,
    bound_queue,
    counts,
    declare_exchange,
    declare_queue,
    drain,
    get,
    numbered,
    publish,
    queue_exists,
    unique,
)
from wire import message, table, with_arguments

KINDS = {
    "durable": {},
    "transient": {"durable": False},
    "exclusive": {"exclusive": True},
    "auto-delete": {"auto_delete": True},
    "classic": {"arguments": {"x-queue-type": "classic"}},
    "quorum": {"arguments": QUORUM},
}
USES = {
    "passive": lambda queue: Queue.Declare(queue=queue, passive=True),
    "get": lambda queue: Basic.Get(queue=queue),
    "consume": lambda queue: Basic.Consume(queue=queue),
    "purge": lambda queue: Queue.Purge(queue=queue),
    "bind": lambda queue: Queue.Bind(queue=queue, exchange="amq.direct", routing_key=queue),
}
USES_OF_A_PRESENT_QUEUE = USES | {
    "declare": lambda queue: Queue.Declare(queue=queue, exclusive=True),
    "delete": lambda queue: Queue.Delete(queue=queue),
}


def locked(queue):
    return (
        f"cannot obtain exclusive access to locked queue '{queue}' in vhost '/'. It could be "
        "originally declared on another connection or the exclusive property value does not "
        "match that of the original declaration."
    )


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_a_queue_and_can_be_redeclared(channel, kind):
    options = {"durable": True} | KINDS[kind]
    queue = declare_queue(channel, **options)
    channel.confirm_delivery()
    publish(channel, queue, *numbered(5))
    assert channel.queue_declare(queue, **options).method.queue == queue
    assert bodies(Inbox(channel, queue).take(5)) == numbered(5)


def test_generated_names_differ(channel):
    names = {channel.queue_declare("", exclusive=True).method.queue for _ in range(5)}
    assert len(names) == 5
    assert all(name.startswith("amq.gen-") for name in names)


@pytest.mark.parametrize(
    "suffix", ["é队列 /\\%.#*", "../../up", "n" * 240], ids=["odd", "path", "long"]
)
def test_any_name_works(channel, suffix):
    queue = unique("q") + "-" + suffix
    assert channel.queue_declare(queue, durable=True).method.queue == queue
    publish(channel, queue, b"m")
    assert drain(channel, queue) == [b"m"]


def test_line_breaks_are_stripped_from_names(wire):
    queue = unique("q")
    assert wire.call(Queue.Declare(queue=f"\n{queue}\r\n", durable=True)).queue == queue


def test_reserved_prefix(wire):
    detail = "queue name 'amq.mine' contains reserved prefix 'amq.*'"
    wire.refuses(Queue.Declare(queue="amq.mine", durable=True), 403, detail)


def test_empty_name_means_the_last_declared_queue(wire, channel):
    exchange = declare_exchange(channel)
    wire.call(Queue.Declare(exclusive=True))
    queue = wire.call(Queue.Declare(exclusive=True)).queue
    wire.call(Queue.Bind(exchange=exchange))
    wire.send(message(queue, b"m", exchange=exchange) * 3)
    assert wire.get("").body == b"m"
    assert wire.call(Queue.Purge()).message_count == 2
    wire.call(Queue.Delete())
    wire.refuses(Basic.Get(queue=queue), 404, None)


def test_empty_name_with_no_earlier_declare(wire):
    wire.refuses(Basic.Get(), 404, "no previously declared queue")


@pytest.mark.parametrize("use", USES)
def test_absent_queue(wire, use):
    queue = unique("absent")
    wire.refuses(USES[use](queue), 404, f"no queue '{queue}' in vhost '/'")


def test_reply_text_is_cut_to_fit(wire):
    detail = wire.refuses(Basic.Get(queue="n" * 255), 404, None)
    assert detail.startswith("no queue '" + "n" * 200)


def test_deleting_an_absent_queue_succeeds(channel):
    assert channel.queue_delete(unique("absent")).method.message_count == 0


def test_declare_counts_ready_messages_and_consumers(channel, queue):
    publish(channel, queue, *numbered(5))
    channel.basic_qos(prefetch_count=1)
    for _ in range(2):
        Inbox(channel, queue).take(1)
    reply = channel.queue_declare(queue, durable=True).method
    assert (reply.message_count, reply.consumer_count) == (3, 2)


@pytest.mark.parametrize(
    "change, argument, difference",
    [
        ({"durable": False}, "durable", "received 'false' but current is 'true'"),
        ({"auto_delete": True}, "auto_delete", "received 'true' but current is 'false'"),
        ({"arguments": QUORUM}, "x-queue-type", "received 'quorum' but current is 'classic'"),
    ],
    ids=["durable", "auto-delete", "type"],
)
def test_redeclare_must_be_equivalent(wire, queue, change, argument, difference):
    fields = {"queue": queue, "durable": True} | change
    detail = f"inequivalent arg '{argument}' for queue '{queue}' in vhost '/': {difference}"
    wire.refuses(Queue.Declare(**fields), 406, detail)
    assert wire.call(Queue.Declare(passive=True, **fields)).queue == queue


@pytest.mark.parametrize("arguments", [{"x-queue-type": "classic"}, {"x-mine": 1, "other": "a"}])
def test_redeclare_ignores_the_default_type_and_unknown_arguments(channel, queue, arguments):
    assert channel.queue_declare(queue, durable=True, arguments=arguments).method.queue == queue


def test_redeclare_ignores_the_width_of_integers(wire):
    declare = Queue.Declare(queue=unique("q"), durable=True)
    for version in (b"b\x02", b"I\x00\x00\x00\x02", b"l" + bytes(7) + b"\x02"):
        wire.send(with_arguments(declare, table(**{"x-queue-version": version})))
        assert wire.expect(Queue.DeclareOk).queue == declare.queue


@pytest.mark.parametrize(
    "arguments",
    [
        {"x-queue-mode": "lazy"},
        {"x-queue-version": 2},
        {"x-queue-master-locator": "client-local"},
        {"x-queue-leader-locator": "balanced"},
        QUORUM | {"x-quorum-initial-group-size": 1},
        QUORUM | {"x-max-in-memory-length": 10},
    ],
    ids=lambda arguments: list(arguments)[-1],
)
def test_hints_are_accepted(channel, arguments):
    assert counts(channel, declare_queue(channel, arguments=arguments)) == (0, 0)


@pytest.mark.parametrize(
    "flags, fault",
    [
        ({"durable": False}, "non-durable"),
        ({"exclusive": True}, "exclusive-owner"),
        ({"auto_delete": True}, "auto-delete"),
    ],
)
def test_quorum_queue_must_be_plainly_durable(wire, connection, flags, fault):
    queue = unique("q")
    declare = Queue.Declare(queue=queue, arguments=QUORUM, **{"durable": True} | flags)
    wire.refuses(declare, 406, f"invalid property '{fault}' for queue '{queue}' in vhost '/'")
    assert not queue_exists(connection, queue)


@pytest.mark.parametrize("kind", ["no-such", 7])
def test_unknown_queue_type(wire, connection, kind):
    queue = unique("q")
    declare = Queue.Declare(queue=queue, durable=True, arguments={"x-queue-type": kind})
    detail = wire.refuses(declare, 406, None)
    assert detail.startswith(f"invalid arg 'x-queue-type' for queue '{queue}' in vhost '/'")
    assert not queue_exists(connection, queue)


@pytest.mark.parametrize("use", USES_OF_A_PRESENT_QUEUE)
def test_exclusive_queue_is_locked_to_other_connections(wire, channel, use):
    queue = declare_queue(channel, durable=False, exclusive=True)
    wire.refuses(USES_OF_A_PRESENT_QUEUE[use](queue), 405, locked(queue))


def test_redeclare_cannot_change_exclusiveness(wire):
    for exclusive in (True, False):
        queue = wire.call(Queue.Declare(queue=unique("q"), exclusive=exclusive)).queue
        wire.refuses(Queue.Declare(queue=queue, exclusive=not exclusive), 405, locked(queue))


def test_exclusive_queue_takes_any_publisher_and_outlives_its_channel(broker, connection, channel):
    queue = declare_queue(channel, exclusive=True)
    channel.close()
    publish(broker.channel(confirm=True), queue, b"m")
    assert drain(connection.channel(), queue) == [b"m"]


def test_exclusive_queue_goes_with_a_closed_connection(broker, connection):
    owner = broker.channel()
    queue = declare_queue(owner, exclusive=True)
    owner.connection.close()
    assert not queue_exists(connection, queue)


def test_exclusive_queue_goes_with_a_lost_connection(wire, connection):
    queue = wire.call(Queue.Declare(exclusive=True)).queue
    assert queue_exists(connection, queue)
    wire.close()
    eventually(lambda: not queue_exists(connection, queue), "the queue to go")


@pytest.mark.parametrize("ending", ["cancel", "channel", "connection"])
def test_auto_delete_queue_goes_with_its_last_consumer(broker, connection, ending):
    channel = broker.channel()
    queue = declare_queue(channel, auto_delete=True)
    first, last = Inbox(channel, queue), Inbox(channel, queue)
    channel.basic_cancel(first.tag)
    assert queue_exists(connection, queue)
    if ending == "cancel":
        channel.basic_cancel(last.tag)
    else:
        (channel if ending == "channel" else channel.connection).close()
    eventually(lambda: not queue_exists(connection, queue), "the queue to go")


def test_auto_delete_queue_waits_for_a_first_consumer(broker, connection):
    creator = broker.channel()
    queue = declare_queue(creator, auto_delete=True)
    publish(creator, queue, b"m")
    assert drain(creator, queue) == [b"m"]
    creator.connection.close()
    assert queue_exists(connection, queue)


def test_purge_leaves_unacked_messages(channel, queue):
    publish(channel, queue, *numbered(5))
    held = get(channel, queue)
    assert channel.queue_purge(queue).method.message_count == 4
    publish(channel, queue, b"later")
    channel.basic_reject(held.tag)
    assert drain(channel, queue) == [b"0", b"later"]


def test_purge_takes_requeued_messages(channel, queue):
    publish(channel, queue, *numbered(3))
    channel.basic_reject(get(channel, queue).tag)
    assert channel.queue_purge(queue).method.message_count == 3
    assert drain(channel, queue) == []


def test_delete_counts_ready_messages_and_later_acks_are_harmless(channel, queue):
    publish(channel, queue, *numbered(5))
    acked, requeued = get(channel, queue), get(channel, queue)
    assert channel.queue_delete(queue).method.message_count == 3
    channel.queue_declare(queue, durable=True)
    publish(channel, queue, b"new")
    channel.basic_ack(acked.tag)
    channel.basic_reject(requeued.tag)
    assert drain(channel, queue) == [b"new"]


def test_delete_if_empty(wire, channel, queue):
    publish(channel, queue, b"m")
    await_ready(channel, queue, 1)
    delete = Queue.Delete(queue=queue, if_empty=True)
    wire.refuses(delete, 406, f"queue '{queue}' in vhost '/' not empty")
    assert drain(channel, queue) == [b"m"]
    assert wire.call(delete).message_count == 0


def test_delete_if_unused(wire, connection, channel, queue):
    inbox = Inbox(channel, queue)
    delete = Queue.Delete(queue=queue, if_unused=True)
    wire.refuses(delete, 406, f"queue '{queue}' in vhost '/' in use")
    channel.basic_cancel(inbox.tag)
    wire.call(delete)
    assert not queue_exists(connection, queue)


def test_bindings_die_with_the_queue(channel):
    exchange = declare_exchange(channel)
    queue = bound_queue(channel, exchange, "k")
    channel.queue_delete(queue)
    channel.queue_declare(queue, durable=True)
    publish(channel, "k", b"m", exchange=exchange)
    assert drain(channel, queue) == []


@pytest.mark.holdfast_only
def test_quorum_queue_supports_conditional_delete(wire, channel):
    queue = declare_queue(channel, arguments=QUORUM)
    wire.send(message(queue, b"m"))
    delete = Queue.Delete(queue=queue, if_empty=True, if_unused=True)
    wire.refuses(delete, 406, f"queue '{queue}' in vhost '/' not empty")
    wire.get(queue)
    assert wire.call(delete).message_count == 0
