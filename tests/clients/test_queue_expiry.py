"""Queues that go when nobody has used them for x-expires."""

import pytest
from pika.exceptions import NackError, UnroutableError

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    await_all,
    bodies,
    counts,
    dead_letters_to,
    declare_exchange,
    drain,
    exchange_exists,
    get,
    pause,
    publish,
    queue_exists,
    rules,
    unique,
    unlike_rabbitmq_on,
)

EXPIRES_MS = 1000


def await_gone(channel, queue):
    """Watches through returns, since a declare, even a passive one, would count as use."""

    def unroutable():
        try:
            publish(channel, queue, b"probe", mandatory=True)
        except UnroutableError:
            return True
        except NackError:
            # RabbitMQ's answer when the queue goes under a publish.
            return False

    eventually(unroutable, f"{queue} to expire", pause_s=0.05)
    assert not queue_exists(channel.connection, queue)


def test_unused_queue_goes_with_its_bindings_however_much_is_published(channel, declare):
    exchange = declare_exchange(channel, auto_delete=True)
    watch = Stopwatch()
    queue = declare(expires=EXPIRES_MS)
    channel.queue_bind(queue, exchange)
    await_gone(channel, queue)
    assert watch.ms() >= EXPIRES_MS
    eventually(lambda: not exchange_exists(channel.connection, exchange), "the exchange to go")


def test_time_runs_from_the_last_consumer(channel, declare):
    queue = declare(expires=EXPIRES_MS)
    inbox = Inbox(channel, queue)
    pause(EXPIRES_MS + 100)
    assert counts(channel, queue) == (0, 1)
    pause(200)
    watch = Stopwatch()
    channel.basic_cancel(inbox.tag)
    await_gone(channel, queue)
    assert watch.ms() >= EXPIRES_MS


def assert_renews(channel, queue, use):
    pause(300)
    watch = Stopwatch()
    use()
    await_gone(channel, queue)
    assert watch.ms() >= EXPIRES_MS


def test_get_renews(channel, declare):
    queue = declare(expires=EXPIRES_MS)
    assert_renews(channel, queue, lambda: get(channel, queue))


@unlike_rabbitmq_on("quorum", "a redeclare does not renew RabbitMQ's quorum queues")
def test_redeclare_renews(channel, declare, queue_type):
    queue = declare(expires=EXPIRES_MS)
    arguments = rules(queue_type=queue_type, expires=EXPIRES_MS)
    assert_renews(
        channel, queue, lambda: channel.queue_declare(queue, durable=True, arguments=arguments)
    )


@pytest.mark.holdfast_only("RabbitMQ drops a dead letter that has no target")
def test_expiry_waits_for_stuck_dead_letters(broker, channel, declare):
    target = unique("q")
    source = declare(expires=EXPIRES_MS, message_ttl=0, **dead_letters_to(target))
    publish(channel, source, b"m")
    pause(EXPIRES_MS + 200)
    assert api.queue_info(broker, source)["messages_dead"] == 1
    channel.queue_declare(target, durable=True)
    assert bodies(await_all(channel, target, 1)) == [b"m"]
    info = api.path("queues", "/", source)
    eventually(lambda: api.call(broker, "GET", info)[0] == 404, "the queue to expire")


def test_queue_expires_after_a_crash_and_stays_gone(channel, declare, crash):
    brief, lasting = declare(expires=EXPIRES_MS), declare(expires=HOUR_MS)
    publish(channel, lasting, b"m")
    channel = crash(channel)
    await_gone(channel, brief)
    channel = crash(channel)
    assert not queue_exists(channel.connection, brief)
    assert drain(channel, lasting) == [b"m"]


def test_consumer_has_time_to_return_after_a_crash(channel, declare, crash):
    queue = declare(expires=EXPIRES_MS)
    Inbox(channel, queue)
    publish(channel, queue, b"m")
    assert drain(crash(channel, down_ms=EXPIRES_MS), queue) == [b"m"]
