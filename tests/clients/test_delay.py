"""The x-delayed-message exchange, which holds a message for its x-delay."""

import random

import pytest
from pika.exceptions import ChannelClosedByBroker, UnroutableError

import api
from harness import eventually
from steps import (
    HOUR_MS,
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    await_ready,
    bodies,
    bound_queue,
    dead_letters_to,
    declare_delayed_exchange,
    declare_exchange,
    declare_queue,
    drain,
    dropped,
    get_all,
    mark_time,
    now_ms,
    numbered,
    pause,
    publish,
    rules,
)

pytestmark = pytest.mark.holdfast_only("RabbitMQ needs a community plugin to delay")


@pytest.fixture
def exchange(channel, queue):
    """A delayed fanout, bound to `queue`."""
    channel.confirm_delivery()
    name = declare_delayed_exchange(channel)
    channel.queue_bind(queue, name)
    return name


def send(channel, exchange, body, delay_ms, key="", headers=None, **options):
    headers = {"x-delay": delay_ms} | (headers or {})
    publish(channel, key, body, exchange=exchange, headers=headers, **options)


def pending(broker, exchange):
    return api.delayed(broker, exchange)["count"]


def test_delayed_message_is_unchanged_but_for_the_sign_of_its_delay(channel, exchange, queue):
    send(channel, exchange, b"m", 50, "key", {"mine": 1}, message_id="id")
    delivery = await_get(channel, queue)
    assert (delivery.method.exchange, delivery.method.routing_key) == (exchange, "key")
    assert (delivery.body, delivery.method.redelivered) == (b"m", False)
    assert (delivery.headers, delivery.properties.message_id) == ({"x-delay": -50, "mine": 1}, "id")


def test_never_early_and_not_rounded_to_a_coarse_tick(channel, exchange, queue):
    inbox = Inbox(channel, queue, auto_ack=True)
    lateness = []
    for delay_ms in range(1, 41):
        watch = Stopwatch()
        send(channel, exchange, b"m", delay_ms)
        lateness.append(watch.ms_until(inbox.next()) - delay_ms)
    assert min(lateness) >= 0
    # A busy machine makes some late, but only a coarse timer does that to nearly all.
    assert sorted(lateness)[len(lateness) // 4] < 50


def test_messages_fire_by_due_time_to_the_millisecond(broker, exchange, queue):
    delays = random.Random(1).sample(range(200, 260), 60)
    sender = broker.channel()
    # One commit gives them all the same start.
    sender.tx_select()
    for delay_ms in delays:
        send(sender, exchange, b"%d" % delay_ms, delay_ms)
    watch = Stopwatch()
    sender.tx_commit()
    taken = Inbox(sender, queue, auto_ack=True).take(60)
    assert [int(body) for body in bodies(taken)] == sorted(delays)
    assert all(watch.ms_until(delivery) >= int(delivery.body) for delivery in taken)


def test_equal_delays_keep_their_order(channel, exchange, queue):
    for body in numbered(50):
        send(channel, exchange, body, 100)
    assert bodies(await_all(channel, queue, 50)) == numbered(50)


@pytest.mark.parametrize("long_ms", [HOUR_MS, 2**32 + 1, 500 * 365 * 24 * HOUR_MS])
def test_short_delay_does_not_wait_behind_a_long_one(broker, channel, exchange, queue, long_ms):
    send(channel, exchange, b"long", long_ms)
    send(channel, exchange, b"short", 30)
    assert bodies(await_all(channel, queue, 1)) == [b"short"]
    assert pending(broker, exchange) == 1


@pytest.mark.parametrize("headers", [None, {"x-delay": 0}, {"x-delay": -5000}])
def test_without_a_positive_delay_it_is_routed_at_once(channel, exchange, queue, headers):
    publish(channel, "", b"m", exchange=exchange, headers=headers)
    assert [(d.body, d.properties.headers) for d in get_all(channel, queue)] == [(b"m", headers)]


def test_delay_may_be_a_string_of_digits(channel, exchange, queue):
    inbox = Inbox(channel, queue)
    watch = Stopwatch()
    send(channel, exchange, b"m", "100")
    assert watch.ms_until(inbox.next()) >= 100


def test_delay_beyond_the_limit_is_refused(broker, channel, exchange):
    with pytest.raises(ChannelClosedByBroker, match=r"406.*'x-delay'"):
        send(channel, exchange, b"m", 2**63 - 1)
    assert pending(broker, exchange) == 0


def test_other_exchanges_ignore_the_header(channel, queue):
    send(channel, "", b"m", HOUR_MS, queue)
    assert [d.headers for d in get_all(channel, queue)] == [{"x-delay": HOUR_MS}]


@pytest.mark.parametrize(
    "kind, key, arguments",
    [("direct", "a.b", None), ("topic", "a.*", None), ("headers", "", {"colour": "red"})],
)
def test_routed_by_its_delayed_type(channel, kind, key, arguments):
    exchange = declare_delayed_exchange(channel, kind)
    queue = bound_queue(channel, exchange, key, arguments)
    send(channel, exchange, b"other", 10, "c", {"colour": "blue"})
    send(channel, exchange, b"wanted", 10, "a.b", {"colour": "red"})
    assert bodies(await_all(channel, queue, 1)) == [b"wanted"]


def test_bindings_count_when_it_fires(channel, exchange, queue):
    late = declare_queue(channel)
    send(channel, exchange, b"m", 1000)
    channel.queue_unbind(queue, exchange, queue)
    channel.queue_bind(late, exchange)
    assert bodies(await_all(channel, late, 1)) == [b"m"]
    assert drain(channel, queue) == []


def test_only_a_message_that_is_not_held_is_returned(broker, channel):
    channel.confirm_delivery()
    exchange = declare_delayed_exchange(channel)
    send(channel, exchange, b"held", HOUR_MS, mandatory=True)
    with pytest.raises(UnroutableError):
        send(channel, exchange, b"returned", 0, mandatory=True)
    assert pending(broker, exchange) == 1


def test_delay_behind_another_exchange(channel, exchange, queue):
    front = declare_exchange(channel, "fanout")
    channel.exchange_bind(exchange, front)
    prompt = bound_queue(channel, front)
    inbox = Inbox(channel, queue)
    watch = Stopwatch()
    send(channel, front, b"m", 150)
    assert drain(channel, prompt) == [b"m"]
    assert watch.ms_until(inbox.next()) >= 150
    assert drain(channel, prompt) == []


def test_ttl_starts_when_the_delay_is_over(channel, exchange, queue):
    last = declare_queue(channel)
    channel.queue_bind(declare_queue(channel, arguments=rules(**dead_letters_to(last))), exchange)
    inbox = Inbox(channel, last)
    watch = Stopwatch()
    send(channel, exchange, b"m", 200, expiration="100")
    assert watch.ms_until(inbox.next()) >= 300


def test_full_queue_loses_no_delayed_message(channel, exchange, queue):
    full = declare_queue(channel, arguments=rules(max_length=1, overflow="reject-publish"))
    channel.queue_bind(full, exchange)
    for body in numbered(3):
        send(channel, exchange, body, 10)
    await_ready(channel, full, 1)
    pause(100)
    assert bodies(Inbox(channel, full).take(3)) == numbered(3)
    assert bodies(await_all(channel, queue, 3)) == numbered(3)


def test_delay_is_served_once_even_if_the_dead_letter_comes_back(channel, exchange, queue):
    source = declare_queue(channel, arguments=rules(dead_letter_exchange=exchange))
    channel.queue_bind(source, exchange)
    send(channel, exchange, b"m", 10)
    channel.basic_reject(await_get(channel, source).tag, requeue=False)
    again = await_get(channel, source)
    assert (again.headers["x-delay"], again.deaths) == (-10, [(source, "rejected", 1)])


def test_resends_are_deduplicated_when_they_fire(channel, exchange, queue):
    once = declare_queue(channel, arguments=rules(message_deduplication=True))
    channel.queue_bind(once, exchange)
    for body in numbered(2):
        send(channel, exchange, body, 10, message_id="a")
    await_ready(channel, queue, 2)
    assert drain(channel, once) == [b"0"]


def test_delayed_dead_letter_is_no_duplicate(channel, exchange):
    arguments = rules(message_deduplication=True, dead_letter_exchange=exchange)
    work = declare_queue(channel, arguments=arguments)
    channel.queue_bind(work, exchange)
    send(channel, "", b"m", 10, work, message_id="a")
    channel.basic_reject(await_get(channel, work).tag, requeue=False)
    assert await_get(channel, work).deaths == [(work, "rejected", 1)]


def test_rolled_back_message_never_fires(broker, channel, exchange, queue):
    sender = broker.channel()
    sender.tx_select()
    send(sender, exchange, b"rolled back", 10)
    sender.tx_rollback()
    send(sender, exchange, b"committed", 20)
    sender.tx_commit()
    assert bodies(await_all(channel, queue, 1)) == [b"committed"]


def test_pending_messages_are_listed_page_by_page(broker, channel, exchange):
    before = now_ms()
    for n in range(5):
        send(channel, exchange, b"x" * n, HOUR_MS, f"key-{n}", message_id=f"id-{n}")
    after = mark_time()
    items, query = [], {}
    for expected in (2, 2, 1):
        page = api.delayed(broker, exchange, limit=2, **query)
        assert (page["count"], len(page["items"])) == (5, expected)
        items += page["items"]
        query = {"from": page["next"]}
    assert query == {"from": None}
    assert [(i["routing_key"], i["message_id"], i["payload_bytes"]) for i in items] == [
        (f"key-{n}", f"id-{n}", n) for n in range(5)
    ]
    assert all(before <= item["due_ms"] - HOUR_MS <= after for item in items)
    assert api.delayed(broker, exchange, message_id="id-3")["items"] == [items[3]]


def test_cancelled_message_never_fires(broker, channel, exchange, queue):
    for body in numbered(3):
        send(channel, exchange, body, 1500)
    first, second, _ = (item["id"] for item in api.delayed(broker, exchange)["items"])
    assert api.cancel_delayed(broker, exchange, second)
    assert not api.cancel_delayed(broker, exchange, second)
    assert bodies(await_all(channel, queue, 2)) == [b"0", b"2"]
    assert not api.cancel_delayed(broker, exchange, first)
    assert pending(broker, exchange) == 0


def test_pending_messages_go_with_their_exchange(broker, channel, exchange):
    send(channel, exchange, b"m", HOUR_MS)
    channel.exchange_delete(exchange)
    channel.exchange_declare(exchange, "x-delayed-message", arguments=rules(delayed_type="fanout"))
    assert api.delayed(broker, exchange) == {"count": 0, "items": [], "next": None}


@pytest.mark.parametrize("how", ["deleted", "auto-deleted", "transient"])
def test_what_goes_with_its_exchange_is_counted_and_logged(own_broker, how):
    channel = own_broker.channel(confirm=True)
    options = {"durable": how != "transient", "auto_delete": how == "auto-deleted"}
    exchange = declare_exchange(
        channel, "x-delayed-message", arguments=rules(delayed_type="fanout"), **options
    )
    queue = bound_queue(channel, exchange)
    for body in numbered(3):
        send(channel, exchange, body, HOUR_MS)
    if how == "deleted":
        channel.exchange_delete(exchange)
    elif how == "auto-deleted":
        channel.queue_delete(queue)
    else:
        own_broker.restart(kill=True)
    eventually(lambda: dropped(own_broker, "queue_deleted") == 3, "the drops to be counted")
    assert f"delayed exchange '{exchange}' is gone with 3 pending messages" in own_broker.stderr()


def test_each_fires_once_and_on_time_through_crashes(broker, channel, exchange, queue, crash):
    send(channel, exchange, b"cancelled", HOUR_MS)
    send(channel, exchange, b"far off", HOUR_MS)
    cancelled, far_off = api.delayed(broker, exchange)["items"]
    api.cancel_delayed(broker, exchange, cancelled["id"])
    assert dropped(broker, "cancelled") == 1
    send(channel, exchange, b"before", 1)
    await_ready(channel, queue, 1)
    watch = Stopwatch()
    send(channel, exchange, b"while down", 200)
    send(channel, exchange, b"after", 1500)
    channel = crash(channel, down_ms=200)
    taken = Inbox(channel, queue, auto_ack=True).take(3)
    assert bodies(taken) == [b"before", b"while down", b"after"]
    assert watch.ms_until(taken[-1]) >= 1500
    assert drain(crash(channel), queue) == []
    (listed,) = api.delayed(broker, exchange)["items"]
    assert listed == far_off | {"due_ms": pytest.approx(far_off["due_ms"], abs=2)}
    assert broker.metrics()["holdfast_messages_delayed"] == 1
