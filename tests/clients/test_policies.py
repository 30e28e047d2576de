"""Policies: their endpoints, which one applies, and what they do to queues that exist.

With --peer-port, set PEER_HTTP_PORT to the port of RabbitMQ's management plugin.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import pika
import pytest
from pika.spec import Queue

from api import call, delete_policy, path, put_policy, queue_info, rewind
from harness import Broker, eventually
from steps import (
    Inbox,
    Stopwatch,
    await_all,
    await_get,
    await_ready,
    bodies,
    counts,
    declare_exchange,
    declare_queue,
    drain,
    get,
    numbered,
    pause,
    publish,
    queue_exists,
    rules,
    unique,
)

holdfast_only = pytest.mark.holdfast_only
LIMIT = {"max-length": 1}
VALID = {"pattern": "^nothing$", "definition": LIMIT}
NOT_FOUND = (404, {"error": "Object Not Found", "reason": "Not Found"})


@pytest.fixture
def broker(broker):
    """Leaves no policy behind for other tests."""
    if not isinstance(broker, Broker):
        if "PEER_HTTP_PORT" not in os.environ:
            pytest.skip("needs PEER_HTTP_PORT")
        broker.http_port = int(os.environ["PEER_HTTP_PORT"])
    yield broker
    for policy in call(broker, "GET", path("policies"))[1]:
        delete_policy(broker, policy["name"])


@pytest.fixture
def govern(broker):
    """Sets the policy of one queue or exchange from keywords: `max_length=1` is max-length."""

    def put(name, **keys):
        definition = {key.replace("_", "-"): value for key, value in keys.items()}
        put_policy(broker, name, f"^{name}$", definition)
        if not isinstance(broker, Broker):
            pause(300)  # RabbitMQ answers before its queues have heard.

    return put


def put(broker, name, body):
    return call(broker, "PUT", path("policies", "/", name), body)


def policy_of(broker, queue):
    return queue_info(broker, queue)["policy"]


# ---- The endpoints ----


def test_a_policy_is_created_read_replaced_and_deleted(broker):
    target = path("policies", "/", "p")
    assert put(broker, "p", VALID) == (201, None)
    stored = {"vhost": "/", "name": "p", "apply-to": "all", "priority": 0} | VALID
    assert call(broker, "GET", target) == (200, stored)
    assert put(broker, "p", stored) == (204, None)

    changed = stored | {"apply-to": "streams", "priority": -3, "definition": {"max-age": "1D"}}
    assert put(broker, "p", changed) == (204, None)
    assert call(broker, "GET", target) == (200, changed)

    assert call(broker, "DELETE", target) == (204, None)
    assert call(broker, "DELETE", target) == NOT_FOUND
    assert call(broker, "GET", target) == NOT_FOUND


@pytest.mark.parametrize("target", ["/api/policies", "/api/policies/", "/api/policies/%2f"])
def test_policies_are_listed_by_ascending_priority(broker, target):
    assert call(broker, "GET", target) == (200, [])
    for name, priority in [("b", 2), ("a", 3), ("d", 0), ("c", 1), ("d", 4)]:
        put(broker, name, VALID | {"priority": priority})
    assert [policy["name"] for policy in call(broker, "GET", target)[1]] == list("cbad")


def test_a_missing_virtual_host_is_not_found(broker):
    target = path("policies", "absent", "p")
    assert call(broker, "GET", path("policies", "absent")) == NOT_FOUND
    assert call(broker, "GET", target) == NOT_FOUND
    assert call(broker, "DELETE", target) == NOT_FOUND
    refusal = {"error": "not_found", "reason": "vhost_not_found"}
    assert call(broker, "PUT", target, VALID) == (404, refusal)


@pytest.mark.parametrize("name", ["a/b", "100%", "%2F", "a b+c", '"<\\\n', "заказы", "n" * 255])
def test_a_policy_may_have_any_name(broker, name):
    assert put(broker, name, VALID)[0] == 201
    assert call(broker, "GET", path("policies", "/", name))[1]["name"] == name


def own(*case):
    return pytest.param(*case, marks=holdfast_only("RabbitMQ accepts it, or words it otherwise"))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"definition": LIMIT}, "pattern"),
        ({"pattern": ""}, "definition"),
        (VALID | {"pattern": "("}, "regular expression"),
        (VALID | {"pattern": 3}, "pattern"),
        (VALID | {"priority": "1"}, "priority"),
        (VALID | {"priority": None}, "priority"),
        (VALID | {"apply-to": "topics"}, "topics"),
        (VALID | {"definition": {}}, ""),
        (VALID | {"definition": {"max-lenght": 1}}, "max-lenght"),
        (VALID | {"definition": {"x-max-length": 1}}, "x-max-length"),
        (VALID | {"definition": {"message-ttl": -1}}, "ttl"),
        (VALID | {"definition": {"message-ttl": "1"}}, "ttl"),
        (VALID | {"definition": {"message-ttl": 1.0}}, "ttl"),
        (VALID | {"definition": {"message-ttl": None}}, "ttl"),
        (VALID | {"definition": {"overflow": "explode"}}, "overflow"),
        own(VALID | {"priority": 1.5}, "priority must be an integer"),
        own(VALID | {"apply-to": 3}, "apply-to must be a string"),
        own(VALID | {"definition": []}, "definition must be an object"),
        own(VALID | {"definition": {"expires": [{"a": [True]}]}}, "expires"),
        own(VALID | {"definition": {"k" * 256: 1}}, "longer than 255"),
        own(VALID | {"definition": {"dead-letter-exchange": "x" * 5000}}, "larger than 4096"),
        own(VALID | {"pattern": "a" * 1025}, "longer than 1024"),
        own(VALID | {"pattern": "(a)" * 33}, "32 capturing groups"),
    ],
)
def test_a_bad_policy_is_refused_and_leaves_the_old_one(broker, body, cause):
    put(broker, "p", VALID)
    before = call(broker, "GET", path("policies"))
    status, answer = put(broker, "p", body)
    assert (status, answer["error"]) == (400, "bad_request")
    assert cause in answer["reason"].lower()
    assert call(broker, "GET", path("policies")) == before


@holdfast_only("RabbitMQ takes any name")
@pytest.mark.parametrize(("name", "cause"), [("n" * 256, "255 bytes"), (b"\xff", "UTF-8")])
def test_a_name_that_could_not_be_listed_is_refused(broker, name, cause):
    status, answer = put(broker, name, VALID)
    assert status == 400
    assert cause in answer["reason"]


def test_the_number_of_policies_is_limited(own_broker):
    with ThreadPoolExecutor(16) as pool:
        statuses = list(pool.map(lambda n: put(own_broker, n, VALID)[0], range(1050)))
    assert (statuses.count(201), statuses.count(400)) == (1024, 26)
    assert "at most 1024" in put(own_broker, "more", VALID)[1]["reason"]
    assert put(own_broker, 0, VALID | {"priority": 1})[0] == 204
    delete_policy(own_broker, 0)
    assert put(own_broker, "more", VALID)[0] == 201


# ---- Which one applies ----


@holdfast_only("RabbitMQ shows a queue's policy only with its next statistics")
class TestChoice:
    @pytest.mark.parametrize(
        ("pattern", "name", "applies"),
        [
            ("", "anything", True),
            ("der", "orders", True),
            ("^der", "orders", False),
            ("^Orders", "orders", False),
            ("(?i)^Orders", "orders", True),
            (r"^eu\.orders$", "eu.orders", True),
            (r"^eu\.orders$", "eu-orders", False),
            ("^eu.orders$", "eu-orders", True),
            ("^orders?$", "order", True),
            (r"^orders\.{0}x", "ordersx", True),
            ("^orders|jobs", "my-jobs", True),
            (r"^job\d+$", "job12", True),
            ("^a-long-prefix", "a", False),
            (r"^(?!amq\.).*", "orders", True),
            (r".*\.dlq$", "n" * 251 + ".dlq", True),
            ("^заказы/", "заказы/1", True),
            ("^raw", b"raw\xff", True),
        ],
    )
    def test_the_pattern_is_looked_for_in_the_name(self, broker, wire, pattern, name, applies):
        put_policy(broker, "p", pattern, LIMIT)
        wire.call(Queue.Declare(queue=name, exclusive=True))
        assert policy_of(broker, name) == ("p" if applies else None)
        wire.call(Queue.Delete(queue=name))

    def test_the_highest_priority_wins_and_then_the_first_name(self, broker, queue):
        for name, priority in [("m", 0), ("z", 5), ("low", -1), ("a", 5), ("b", 5)]:
            put_policy(broker, name, queue, LIMIT, priority)
        for winner in ["a", "b", "z", "m", "low"]:
            assert policy_of(broker, queue) == winner
            delete_policy(broker, winner)
        assert policy_of(broker, queue) is None

    @pytest.mark.parametrize(
        ("apply_to", "governed"),
        [
            ("all", {"classic", "quorum", "stream", "exchange"}),
            ("queues", {"classic", "quorum", "stream"}),
            ("classic_queues", {"classic"}),
            ("quorum_queues", {"quorum"}),
            ("streams", {"stream"}),
            ("exchanges", {"exchange"}),
        ],
    )
    def test_apply_to_selects_by_type(self, broker, channel, queue, apply_to, governed):
        channel.confirm_delivery()
        stem, spare = unique("stem"), declare_exchange(channel, "fanout")
        types = ["classic", "quorum", "stream"]
        for kind in types:
            channel.queue_declare(stem + kind, durable=True, arguments=rules(queue_type=kind))
        channel.exchange_declare(stem)
        channel.queue_bind(queue, spare)
        put_policy(broker, "p", stem, {"alternate-exchange": spare}, apply_to=apply_to)

        publish(channel, "", b"stray", exchange=stem)
        found = {kind for kind in types if policy_of(broker, stem + kind) == "p"}
        assert found | ({"exchange"} if drain(channel, queue) else set()) == governed

    def test_a_pattern_that_backtracks_too_much_is_refused_or_passed_over(self, own_broker):
        channel, costly, name = own_broker.channel(), "(a+)+$", "a" * 200 + "!"
        put_policy(own_broker, "costly", costly, LIMIT, priority=1)
        put_policy(own_broker, "plain", "^a", LIMIT)
        started = time.monotonic()
        channel.queue_declare(name, durable=True)
        channel.queue_declare("aaa", durable=True)
        assert (policy_of(own_broker, name), policy_of(own_broker, "aaa")) == ("plain", "costly")
        assert "policy 'costly' does not apply to" in own_broker.stderr()
        put_policy(own_broker, "unrelated", "^b", LIMIT)
        assert policy_of(own_broker, name) == "plain"

        status, answer = put(own_broker, "another", VALID | {"pattern": costly})
        assert status == 400
        assert f"backtracks too much on the name '{name}'" in answer["reason"]
        assert time.monotonic() - started < 5


def test_policies_are_not_merged(broker, channel, declare, govern):
    queue = declare()
    put_policy(broker, "low", queue, LIMIT, priority=-1)
    govern(queue, message_ttl=60_000)
    publish(channel, queue, *numbered(3))
    assert drain(channel, queue) == numbered(3)


def test_the_default_exchange_takes_no_policy(broker, channel, queue):
    channel.confirm_delivery()
    spare = declare_exchange(channel, "fanout")
    channel.queue_bind(queue, spare)
    put_policy(broker, "p", "^$", {"alternate-exchange": spare})
    with pytest.raises(pika.exceptions.UnroutableError):
        publish(channel, unique("absent"), b"stray", mandatory=True)


# ---- On queues and exchanges that exist ----


@holdfast_only("RabbitMQ applies a new TTL only to new messages")
def test_ttl_reaches_messages_that_are_already_there(channel, declare, govern):
    queue = declare()
    publish(channel, queue, *numbered(3))
    govern(queue, message_ttl=50)
    await_ready(channel, queue, 0)


def test_ttl_and_dead_letter_exchange(channel, declare, govern):
    queue, graveyard = declare(), declare()
    govern(queue, message_ttl=50, dead_letter_exchange="", dead_letter_routing_key=graveyard)
    publish(channel, queue, b"late")
    assert await_get(channel, graveyard).deaths == [(queue, "expired", 1)]


def test_a_length_limit_trims_the_backlog_until_it_is_removed(broker, channel, govern):
    channel.confirm_delivery()
    queue = declare_queue(channel)
    publish(channel, queue, *numbered(5))
    govern(queue, max_length=2)
    assert bodies(await_all(channel, queue, 2)) == [b"3", b"4"]

    delete_policy(broker, queue)
    counts(channel, queue)
    publish(channel, queue, *numbered(5))
    assert drain(channel, queue) == numbered(5)


def test_overflow_can_refuse_publishers(channel, govern):
    channel.confirm_delivery()
    queue = declare_queue(channel)
    govern(queue, max_length=1, overflow="reject-publish")
    publish(channel, queue, b"fits")
    with pytest.raises(pika.exceptions.NackError):
        publish(channel, queue, b"does not")


@pytest.mark.parametrize(("argument", "key"), [(2, 4), (4, 2)])
def test_the_lower_of_two_limits_wins(channel, declare, govern, argument, key):
    queue = declare(max_length=argument)
    govern(queue, max_length=key)
    publish(channel, queue, *numbered(5))
    assert bodies(await_all(channel, queue, 2)) == [b"3", b"4"]


def test_otherwise_the_argument_wins(channel, declare, govern):
    by_argument, by_policy = declare(), declare()
    queue = declare(dead_letter_exchange="", dead_letter_routing_key=by_argument)
    govern(queue, dead_letter_exchange="", dead_letter_routing_key=by_policy)
    publish(channel, queue, b"bad")
    channel.basic_reject(get(channel, queue).tag, requeue=False)
    assert await_get(channel, by_argument).body == b"bad"


def test_a_redeclare_need_not_repeat_the_policy(channel, queue, govern):
    govern(queue, max_length=1)
    assert channel.queue_declare(queue, durable=True).method.queue == queue


def test_expiry(broker, connection, declare, govern):
    queue = declare()
    govern(queue, expires=100)
    eventually(lambda: call(broker, "GET", path("queues", "/", queue))[0] == 404, "the expiry")
    assert not queue_exists(connection, queue)


def test_alternate_exchange_until_it_is_removed(broker, channel, queue, govern):
    channel.confirm_delivery()
    exchange, spare = declare_exchange(channel), declare_exchange(channel, "fanout")
    channel.queue_bind(queue, spare)
    govern(exchange, alternate_exchange=spare)
    publish(channel, "", b"stray", exchange=exchange, mandatory=True)
    assert drain(channel, queue) == [b"stray"]

    delete_policy(broker, exchange)
    with pytest.raises(pika.exceptions.UnroutableError):
        publish(channel, "", b"stray", exchange=exchange, mandatory=True)


@holdfast_only("RabbitMQ lacks these keys, or has them for one type of queue")
class TestOwnKeys:
    def test_delivery_limit(self, channel, declare, govern):
        queue = declare()
        publish(channel, queue, b"poison")
        govern(queue, delivery_limit=1)
        for _ in range(2):
            channel.basic_nack(await_get(channel, queue).tag)
        eventually(lambda: queue_exists(channel.connection, f"{queue}.parked"), "the parking queue")
        assert await_get(channel, f"{queue}.parked").deaths == [(queue, "delivery_limit", 1)]

    def test_retry_reaches_a_message_that_is_out(self, broker, channel, declare, govern):
        queue = declare()
        publish(channel, queue, b"flaky")
        first = get(channel, queue)
        govern(queue, delayed_retry_min=500, delayed_retry_multiplier=1.5)
        watch = Stopwatch()
        channel.basic_nack(first.tag)
        eventually(lambda: queue_info(broker, queue)["messages_retrying"], "the back-off")
        assert watch.ms_until(await_get(channel, queue)) >= 499

    def test_deduplication_until_it_is_removed(self, broker, channel, declare, govern):
        queue = declare()
        govern(queue, message_deduplication=True)
        publish(channel, queue, b"first", b"again", message_id="1")
        delete_policy(broker, queue)
        publish(channel, queue, b"later", message_id="1")
        assert drain(channel, queue) == [b"first", b"later"]

    def test_ordering_key_until_it_is_removed(self, broker, channel, declare, govern):
        queue = declare()
        for body in [b"a1", b"a2", b"a3", b"b1"]:
            publish(channel, queue, body, headers={"k": body[:1].decode()})
        govern(queue, ordering_key="k")
        inbox = Inbox(channel, queue)
        taken = inbox.take(2)
        assert bodies(taken) == [b"a1", b"b1"]
        channel.basic_ack(taken[0].tag)
        assert bodies(inbox.take(1)) == [b"a2"]
        delete_policy(broker, queue)
        assert bodies(inbox.take(1)) == [b"a3"]

    def test_single_active_until_it_is_removed(self, broker, channel, declare, govern):
        queue = declare()
        first, second = (Inbox(broker.channel(), queue, prefetch=2) for _ in range(2))
        govern(queue, single_active_consumer=True)
        publish(channel, queue, *numbered(3))
        assert bodies(first.take(2)) == numbered(2)
        second.take(0)
        delete_policy(broker, queue)
        assert bodies(second.take(1)) == [b"2"]

    def test_priorities_until_they_are_removed(self, broker, channel, declare, govern):
        queue = declare()
        govern(queue, max_priority=9)
        for priority in (1, 5, 9):
            publish(channel, queue, b"%d" % priority, priority=priority)
        assert get(channel, queue, auto_ack=True).body == b"9"
        delete_policy(broker, queue)
        assert sorted(drain(channel, queue)) == [b"1", b"5"]

    def test_replay_window_until_it_is_removed(self, broker, channel, declare, govern):
        queue = declare()
        publish(channel, queue, *numbered(3))
        govern(queue, replay_window=60_000)
        assert drain(channel, queue) == numbered(3)
        assert rewind(broker, queue, 0) == 3
        assert drain(channel, queue) == numbered(3)
        delete_policy(broker, queue)
        eventually(lambda: queue_info(broker, queue)["messages_kept"] == 0, "the kept to go")

    def test_max_age_of_a_stream(self, channel, govern):
        channel.confirm_delivery()
        stream = declare_queue(channel, arguments=rules(queue_type="stream"))
        publish(channel, stream, b"old")
        govern(stream, max_age="1s")
        await_ready(channel, stream, 0)
        govern(stream, max_age="1h")
        publish(channel, stream, b"new")
        inbox = Inbox(channel, stream, prefetch=9, arguments=rules(stream_offset="first"))
        assert bodies(inbox.take(1)) == [b"new"]


# ---- Restarts ----


@pytest.mark.parametrize("kill", [True, False])
def test_policies_and_their_removal_survive_a_restart(own_broker, kill):
    own_broker.channel().queue_declare("orders", durable=True)
    put_policy(own_broker, "gone", "", {"max-length": 0}, priority=9)
    put_policy(own_broker, "b", "^orders$", {"max-length": 4}, priority=1)
    put_policy(own_broker, "a", "^orders$", {"max-length": 3})
    put_policy(own_broker, "a", "^orders$", {"max-length": 2, "delayed-retry-multiplier": 1.5}, 1)
    delete_policy(own_broker, "gone")
    before = call(own_broker, "GET", path("policies"))

    channel = own_broker.restart(kill).channel(confirm=True)
    assert call(own_broker, "GET", path("policies")) == before
    publish(channel, "orders", *numbered(5))
    assert bodies(await_all(channel, "orders", 2)) == [b"3", b"4"]
