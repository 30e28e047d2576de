"""Where dead letters go, the history that they carry, and that none is lost on the way."""

import datetime

import pytest
from pika.spec import Basic, Channel, Connection, Queue

import api
from harness import eventually
from steps import (
    KIB,
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    await_ready,
    bodies,
    bound_queue,
    counts,
    dead_letters_to,
    declare_exchange,
    declare_queue,
    drain,
    dropped,
    get,
    get_all,
    now_ms,
    numbered,
    only_on,
    pause,
    publish,
    queue_exists,
    rules,
    unique,
)
from wire import close_method, message, method_frame

kept = pytest.mark.holdfast_only("RabbitMQ drops a dead letter that its target does not take")


def reject(channel, queue):
    channel.basic_reject(await_get(channel, queue).tag, requeue=False)


def await_stuck(broker, queue, count):
    eventually(lambda: api.queue_info(broker, queue)["messages_dead"] == count, f"{count} dead")


def summary(which, queue, reason, exchange):
    parts = {"queue": queue, "reason": reason, "exchange": exchange}
    return {f"x-{which}-death-{name}": value for name, value in parts.items()}


def own_headers(delivery):
    return {name: value for name, value in delivery.headers.items() if "death" not in name}


def test_exact_history_of_one_death(channel, declare):
    origin, grave = declare_exchange(channel), declare_exchange(channel)
    source = declare(dead_letter_exchange=grave)
    channel.queue_bind(source, origin, "key")
    target = bound_queue(channel, grave, "key")
    before = now_ms() // 1000
    publish(channel, "key", b"m", exchange=origin, expiration="3600000", headers={"mine": [1, "a"]})
    reject(channel, source)
    dead = await_get(channel, target)
    died = dead.headers["x-death"][0].pop("time").replace(tzinfo=datetime.UTC).timestamp()
    assert before <= died <= now_ms() // 1000
    death = {"count": 1, "queue": source, "reason": "rejected", "exchange": origin}
    death |= {"routing-keys": ["key"], "original-expiration": "3600000"}
    assert dead.headers == {
        "mine": [1, "a"],
        "x-death": [death],
        **summary("first", source, "rejected", origin),
        **summary("last", source, "rejected", origin),
    }
    assert (dead.method.exchange, dead.method.routing_key) == (grave, "key")
    assert (dead.properties.expiration, dead.method.redelivered) == (None, False)


def test_count_is_a_64_bit_integer(wire, channel, declare, queue):
    source = declare(message_ttl=0, **dead_letters_to(queue))
    publish(channel, source, b"m")
    await_ready(channel, queue, 1)
    assert b"\x05countl" + (1).to_bytes(8, "big") in wire.get(queue).properties


def test_body_and_other_properties_are_untouched(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    texts = ["content_type", "content_encoding", "correlation_id", "reply_to", "message_id", "type"]
    sent = {name: name.upper() for name in [*texts, "app_id"]}
    sent |= {"delivery_mode": 2, "priority": 3, "timestamp": 1234, "user_id": "guest"}
    body = bytes(range(256)) * KIB
    publish(channel, source, body, **sent)
    reject(channel, source)
    dead = await_get(channel, queue)
    assert {name: getattr(dead.properties, name) for name in sent} == sent
    assert dead.body == body


def test_history_is_newest_first_with_one_entry_per_queue_and_reason(channel, declare):
    work = unique("q")
    wait = declare(message_ttl=10, **dead_letters_to(work))
    channel.queue_declare(work, durable=True, arguments=rules(**dead_letters_to(wait)))
    publish(channel, work, b"m")
    for _ in range(3):
        reject(channel, work)
    delivery = await_get(channel, work)
    assert delivery.deaths == [(wait, "expired", 3), (work, "rejected", 3)]
    assert [death["routing-keys"] for death in delivery.headers["x-death"]] == [[wait], [work]]
    expected = summary("first", work, "rejected", "") | summary("last", wait, "expired", "")
    assert expected.items() <= delivery.headers.items()


def test_two_reasons_in_one_queue_are_two_entries(channel, declare):
    exchange = declare_exchange(channel, "fanout")
    source = declare(max_length=1, dead_letter_exchange=exchange)
    relay = bound_queue(channel, exchange)
    back = declare(**dead_letters_to(source))
    channel.queue_bind(back, exchange)
    publish(channel, source, b"m", b"pusher")
    reject(channel, back)
    # Its return pushes the other one out.
    await_ready(channel, relay, 2)
    reject(channel, source)
    last = await_all(channel, relay, 3)[-1]
    assert last.body == b"m"
    assert last.deaths == [(source, "rejected", 1), (back, "rejected", 1), (source, "maxlen", 1)]


def test_history_from_a_publisher_is_not_history(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"m")
    reject(channel, source)
    publish(channel, source, b"again", headers=await_get(channel, queue).headers)
    reject(channel, source)
    assert await_get(channel, queue).deaths == [(source, "rejected", 1)]


def test_cc_and_bcc_keys_route_again_and_bcc_stays_hidden(channel, declare):
    grave = declare_exchange(channel)
    source = declare(dead_letter_exchange=grave)
    targets = [bound_queue(channel, grave, key) for key in (source, "cc", "bcc")]
    publish(channel, source, b"m", headers={"CC": ["cc"], "BCC": ["bcc"]})
    reject(channel, source)
    for target in targets:
        dead = await_get(channel, target)
        assert (dead.method.routing_key, own_headers(dead)) == (source, {"CC": ["cc"]})
        assert dead.headers["x-death"][0]["routing-keys"] == [source, "cc"]


def test_dead_letter_key_replaces_all_keys(channel, declare):
    grave = declare_exchange(channel)
    source = declare(dead_letter_exchange=grave, dead_letter_routing_key="new")
    target, *others = (bound_queue(channel, grave, key) for key in ("new", source, "cc", "bcc"))
    publish(channel, source, b"m", headers={"CC": ["cc"], "BCC": ["bcc"]})
    reject(channel, source)
    dead = await_get(channel, target)
    assert dead.method.routing_key == "new"
    assert dead.headers["x-death"][0]["routing-keys"] == [source, "cc"]
    assert [drain(channel, other) for other in others] == [[], [], []]


def test_cc_header_outlasts_a_dead_letter_key_but_routes_no_more(channel, declare):
    grave = declare_exchange(channel)
    relay = declare(dead_letter_exchange=grave)
    source = declare(**dead_letters_to(relay))
    target, other = (bound_queue(channel, grave, key) for key in (relay, "cc"))
    publish(channel, source, b"m", headers={"CC": ["cc"]})
    reject(channel, source)
    reject(channel, relay)
    assert own_headers(await_get(channel, target)) == {"CC": ["cc"]}
    assert drain(channel, other) == []


def test_last_death_names_the_latest_exchange(channel, declare):
    again = declare_exchange(channel, "fanout")
    source = declare(dead_letter_exchange=again)
    channel.queue_bind(source, again)
    publish(channel, source, b"m")
    for _ in range(2):
        reject(channel, source)
    headers = await_get(channel, source).headers
    assert [(death["exchange"], death["count"]) for death in headers["x-death"]] == [("", 2)]
    assert (headers["x-first-death-exchange"], headers["x-last-death-exchange"]) == ("", again)


def test_dead_letter_exchange_routes_like_any_other(channel, declare):
    spare = declare_exchange(channel, "fanout")
    grave = unique("x")
    source = declare(dead_letter_exchange=grave)
    channel.exchange_declare(
        grave, "headers", internal=True, arguments={"alternate-exchange": spare}
    )
    red = [bound_queue(channel, grave, arguments={"colour": "red"}) for _ in range(2)]
    rest = bound_queue(channel, spare)
    for colour in ("red", "blue"):
        publish(channel, source, colour.encode(), headers={"colour": colour})
        reject(channel, source)
    assert [bodies(await_all(channel, queue, 1)) for queue in red] == [[b"red"], [b"red"]]
    assert bodies(await_all(channel, rest, 1)) == [b"blue"]


def test_one_nack_dead_letters_many_in_order(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, *numbered(30))
    Inbox(channel, source).take(30)
    channel.basic_nack(0, multiple=True, requeue=False)
    assert bodies(await_all(channel, queue, 30)) == numbered(30)


def test_ack_purge_and_delete_make_no_dead_letters(channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"acked", b"purged")
    channel.basic_ack(get(channel, source).tag)
    channel.queue_purge(source)
    publish(channel, source, b"witness", b"deleted")
    reject(channel, source)
    await_ready(channel, queue, 1)
    channel.queue_delete(source)
    assert drain(channel, queue) == [b"witness"]


def test_reject_in_a_transaction_waits_for_the_commit(broker, channel, declare, queue):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"m")
    worker = broker.channel()
    worker.tx_select()
    tag = get(worker, source).tag
    worker.basic_reject(tag, requeue=False)
    worker.tx_rollback()
    worker.basic_reject(tag, requeue=False)
    assert counts(worker, queue) == (0, 0)
    worker.tx_commit()
    assert [dead.deaths for dead in await_all(channel, queue, 1)] == [[(source, "rejected", 1)]]


def test_cycle_without_a_reject_ends_and_other_targets_get_their_copy(channel, declare):
    exchange = declare_exchange(channel, "fanout")
    first = declare(message_ttl=10, dead_letter_exchange=exchange)
    second = declare(message_ttl=10, **dead_letters_to(first))
    channel.queue_bind(second, exchange)
    witness = bound_queue(channel, exchange)
    publish(channel, second, b"m")
    await_ready(channel, witness, 1)
    pause(200)
    (dead,) = get_all(channel, witness)
    assert dead.deaths == [(first, "expired", 1), (second, "expired", 1)]
    assert (drain(channel, first), drain(channel, second)) == ([], [])


def test_reject_may_send_a_message_to_the_back_of_its_own_queue(channel, declare):
    queue = declare(dead_letter_exchange="")
    publish(channel, queue, b"m", b"other")
    reject(channel, queue)
    other, again = await_all(channel, queue, 2)
    assert (other.body, again.body, again.deaths) == (b"other", b"m", [(queue, "rejected", 1)])


def test_moves_and_cycles_are_counted(own_broker):
    channel = own_broker.channel(confirm=True)
    loop = declare_queue(channel, arguments=rules(message_ttl=1, dead_letter_exchange=""))
    target = declare_queue(channel)
    source = declare_queue(channel, arguments=rules(message_ttl=0, **dead_letters_to(target)))
    publish(channel, loop, b"m")
    eventually(lambda: dropped(own_broker, "cycle") == 1, "the cycle to be counted")
    assert api.queue_info(own_broker, loop)["messages_dead"] == 0
    publish(channel, source, *numbered(2))
    await_ready(channel, target, 2)
    assert own_broker.metrics()["holdfast_messages_dead_lettered_total"] == 2


@kept
@pytest.mark.parametrize("missing", ["exchange", "binding"])
def test_dead_letters_wait_for_their_target(broker, channel, declare, queue, missing):
    grave = declare_exchange(channel, "fanout") if missing == "binding" else unique("x")
    source = declare(dead_letter_exchange=grave)
    publish(channel, source, *numbered(3), b"alive")
    for _ in range(3):
        reject(channel, source)
    await_stuck(broker, source, 3)
    assert drain(channel, source) == [b"alive"]
    channel.exchange_declare(grave, "fanout")
    channel.queue_bind(queue, grave)
    dead = await_all(channel, queue, 3)
    assert [(d.body, d.deaths) for d in dead] == [
        (body, [(source, "rejected", 1)]) for body in numbered(3)
    ]
    await_stuck(broker, source, 0)


@kept
def test_full_target_holds_up_the_whole_move(broker, channel, declare):
    grave = declare_exchange(channel, "fanout")
    source = declare(message_ttl=0, dead_letter_exchange=grave)
    full, roomy = declare(max_length=2, overflow="reject-publish"), declare()
    for target in (full, roomy):
        channel.queue_bind(target, grave)
    publish(channel, source, *numbered(4))
    await_ready(channel, full, 2)
    await_stuck(broker, source, 2)
    assert counts(channel, roomy) == (2, 0)
    assert bodies(Inbox(channel, full).take(4)) == numbered(4)
    assert bodies(await_all(channel, roomy, 4)) == numbered(4)


@kept
def test_many_stuck_dead_letters_keep_a_small_target_filled(broker, wire, declare):
    count = 20_000
    target = declare(max_length=10, overflow="reject-publish")
    source = declare(message_ttl=0, **dead_letters_to(target))
    wire.publish_confirmed(message(source, body) for body in numbered(count))
    await_stuck(broker, source, count - 10)
    # Going over all that wait for each handful would take over 20 s.
    watch, reader, taken = Stopwatch(), broker.wire(), []
    for delivery in reader.deliveries(target, 2000, prefetch=1):
        taken.append(delivery.body)
        reader.send(Basic.Ack(delivery.method.delivery_tag))
        assert watch.ms() < 15_000
    assert taken == numbered(2000)


@kept
def test_purge_drops_stuck_dead_letters(broker, channel, declare):
    source = declare(message_ttl=0, dead_letter_exchange=unique("x"))
    publish(channel, source, b"m")
    await_stuck(broker, source, 1)
    channel.queue_purge(source)
    assert api.queue_info(broker, source)["messages_dead"] == 0


@pytest.mark.parametrize("ending", ["queue.delete", "channel.close", "connection.close", "drop"])
def test_reject_right_before_the_end(wire, channel, declare, queue, ending):
    source = declare(**dead_letters_to(queue))
    publish(channel, source, b"m")
    rejection = Basic.Reject(wire.get(source, no_ack=False).method.delivery_tag, requeue=False)
    end(wire, rejection, ending, source)
    assert bodies(await_all(channel, queue, 1)) == [b"m"]


def end(wire, last_word, ending, queue):
    """Sends both in one write."""
    endings = {
        "queue.delete": method_frame(Queue.Delete(queue=queue)),
        "channel.close": method_frame(close_method(Channel)),
        "connection.close": method_frame(close_method(Connection), channel=0),
        "cancel": method_frame(Basic.Cancel("c")),
        "drop": b"",
    }
    wire.send(last_word, endings[ending])
    if ending == "drop":
        wire.close()


@pytest.mark.parametrize(
    "flag, ending",
    [
        ("exclusive", "connection.close"),
        ("auto_delete", "cancel"),
        ("auto_delete", "channel.close"),
    ],
)
def test_reject_right_before_a_temporary_queue_goes(wire, connection, channel, queue, flag, ending):
    arguments = rules(**dead_letters_to(queue))
    source = wire.call(Queue.Declare(queue="", arguments=arguments, **{flag: True})).queue
    wire.call(Basic.Consume(queue=source, consumer_tag="c"))
    wire.send(message(source, b"m"))
    end(wire, Basic.Reject(wire.expect(Basic.Deliver).delivery_tag, requeue=False), ending, source)
    assert bodies(await_all(channel, queue, 1)) == [b"m"]
    eventually(lambda: not queue_exists(connection, source), "the queue to go")


def test_history_and_stuck_dead_letters_survive_a_crash(broker, channel, declare, crash):
    last = unique("q")
    second = declare(**dead_letters_to(last))
    first = declare(message_ttl=0, **dead_letters_to(second))
    publish(channel, first, b"stuck", b"ready")
    reject(channel, second)
    await_ready(channel, second, 1)
    channel = crash(channel)
    await_stuck(broker, second, 1)
    assert broker.metrics()["holdfast_messages_dead"] == 1
    (ready,) = get_all(channel, second)
    assert (ready.body, ready.deaths) == (b"ready", [(first, "expired", 1)])
    channel.queue_declare(last, durable=True)
    (stuck,) = await_all(channel, last, 1)
    assert stuck.deaths == [(second, "rejected", 1), (first, "expired", 1)]


@only_on("classic")
def test_crash_amid_moves_loses_and_doubles_nothing(wire, broker, channel, declare, queue, crash):
    hop = queue
    for _ in range(10):
        hop = declare(message_ttl=20, **dead_letters_to(hop))
    wire.publish_confirmed(message(hop, body) for body in numbered(1000))
    await_ready(crash(channel), queue, 1000)
    assert bodies(broker.wire().deliveries(queue, 1000, no_ack=True)) == numbered(1000)
