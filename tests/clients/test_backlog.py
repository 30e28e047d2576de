"""A backlog costs disk alone, and the disk comes back."""

import contextlib
import os

import pytest
from pika.spec import Basic, Queue

from harness import eventually
from steps import KIB, MIB, bound_queue, declare_exchange, declare_queue, drain, publish, unique
from wire import message

pytestmark = pytest.mark.holdfast_only

BACKLOG = 320 * MIB
# Well under the backlog, with room for what AddressSanitizer adds to each allocation.
GROWTH_MAX = 128 * MIB


@pytest.fixture
def broker(make_broker):
    # AddressSanitizer would otherwise hold on to 256 MiB of freed memory.
    options = os.environ.get("ASAN_OPTIONS", "") + ":quarantine_size_mb=4"
    return make_broker(environment={"ASAN_OPTIONS": options}).start()


def body(number, size):
    return number.to_bytes(8, "big") * (size // 8)


def fill(broker, keys, count, size, exchange=""):
    """Deals numbered messages to `keys` in turn."""
    broker.wire().publish_confirmed(
        message(keys[number % len(keys)], body(number, size), exchange=exchange)
        for number in range(count)
    )


def read_back(broker, queue, numbers, size, unacked=()):
    """The queue must hold exactly these messages. Returns the client that holds `unacked`."""
    wire = broker.wire()
    assert wire.ready_count(queue) == len(numbers)
    for number, delivery in zip(numbers, wire.deliveries(queue, len(numbers)), strict=True):
        intact = delivery.body == body(number, size)  # Apart, or pytest would print the bodies.
        assert intact, f"expected message {number}, got one that starts {delivery.body[:8]}"
        if number not in unacked:
            wire.send(Basic.Ack(delivery.method.delivery_tag))
    # Acks are not confirmed, but a later declare-ok on their channel covers them.
    wire.call(Queue.Declare(queue=unique("q"), durable=True))
    return wire


def evict_from_page_cache(folder):
    for path in folder.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError), path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def assert_memory_bounded(broker, idle_bytes):
    assert broker.memory_bytes("VmHWM") - idle_bytes < GROWTH_MAX


@pytest.mark.parametrize("queue_count, kill", [(1, True), (64, False)])
def test_backlog_is_read_back_cold_and_in_order(broker, channel, queue_count, kill):
    size, idle_bytes = 16 * KIB, broker.memory_bytes()
    queues, count = [declare_queue(channel) for _ in range(queue_count)], BACKLOG // size
    fill(broker, queues, count, size)
    assert_memory_bounded(broker, idle_bytes)
    broker.restart(kill)
    evict_from_page_cache(broker.data_dir)
    for first, queue in enumerate(queues):
        read_back(broker, queue, range(first, count, queue_count), size)
    assert_memory_bounded(broker, idle_bytes)


def test_backlog_of_small_messages_pages_its_index(broker, queue):
    count = 250_000  # More index rows than the broker keeps in memory.
    fill(broker, [queue], count, 8)
    wire = broker.restart(kill=True).wire()
    assert wire.ready_count(queue) == count
    for number, delivery in enumerate(wire.deliveries(queue, count, no_ack=True)):
        assert delivery.body == body(number, 8)


def test_stalled_consumer_holds_up_neither_memory_nor_others(broker, channel, queue):
    size, idle_bytes = 64 * KIB, broker.memory_bytes()
    stalled, count = broker.wire(), BACKLOG // size
    stalled.call(Basic.Consume(queue=queue))
    fill(broker, [queue], count, size)
    assert_memory_bounded(broker, idle_bytes)
    other = declare_queue(channel)
    publish(channel, other, b"m")
    assert drain(channel, other) == [b"m"]
    for number in range(count):
        assert stalled.expect_command(Basic.Deliver).body[-8:] == body(number, 8)
    assert_memory_bounded(broker, idle_bytes)


def test_client_that_asks_but_does_not_read_is_held_back(broker, queue):
    size, idle_bytes = 256 * KIB, broker.memory_bytes()
    greedy, count = broker.wire(), BACKLOG // size
    fill(broker, [queue], count, size)
    greedy.send(*[Basic.Get(queue=queue, no_ack=True)] * count)
    observer, seen = broker.wire(), []

    def at_rest():
        seen.append(observer.ready_count(queue))
        return seen[-1] < count and seen[-30:] == [seen[-1]] * 30

    eventually(at_rest, "the gets to stop")
    assert seen[-1] > count // 2
    for number in range(count):
        assert greedy.expect_command(Basic.GetOk).body[-8:] == body(number, 8)
    assert_memory_bounded(broker, idle_bytes)


def test_fan_out_stores_each_body_once(broker, channel):
    size, count = 64 * KIB, 512
    exchange = declare_exchange(channel, "fanout")
    queues = [bound_queue(channel, exchange) for _ in range(20)]
    fill(broker, [""], count, size, exchange)
    # Room for journal files that are made ahead of use.
    assert broker.disk_bytes() < 6 * count * size
    for queue in queues[:-1]:
        channel.queue_delete(queue)
    read_back(broker.restart(), queues[-1], range(count), size)


@pytest.mark.parametrize("removal", ["ack", "purge", "delete"])
def test_disk_is_given_back(broker, wire, queue, removal):
    size = 64 * KIB
    count = 2 * BACKLOG // size
    unacked = range(0, count, 100) if removal == "ack" else ()
    fill(broker, [queue], count, size)
    assert broker.disk_bytes() >= 2 * BACKLOG
    if removal == "ack":
        read_back(broker, queue, range(count), size, unacked)
    else:
        method = Queue.Purge if removal == "purge" else Queue.Delete
        assert wire.call(method(queue=queue)).message_count == count
    eventually(lambda: broker.disk_bytes() < BACKLOG, "the disk to be given back", timeout_s=90)
    if unacked:
        read_back(broker.restart(kill=True), queue, unacked, size)
