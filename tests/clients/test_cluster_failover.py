"""What a cluster keeps when its leader goes, and what a minority refuses."""

import contextlib
import json

import pika
import pytest
from pika.spec import Basic, Confirm, Connection

import api
from cluster import Node
from harness import PATIENCE_S, eventually
from load import Publisher, consume_in_order, ready_count
from orders import Orders, persistently
from steps import (
    HOUR_MS,
    KIB,
    Stopwatch,
    await_all,
    await_get,
    bodies,
    bound_queue,
    declare_delayed_exchange,
    declare_exchange,
    declare_queue,
    get,
    get_all,
    marks,
    numbered,
    pause,
    publish,
    queue_exists,
    rules,
)
from wire import message


def fail_over(cluster):
    """Kills the leader, and returns a channel through the follower that is left."""
    cluster.leader().kill()
    return cluster.await_ready().follower().channel(confirm=True)


def on_a_follower(cluster, work):
    """`work` may be started again, so it must make names of its own."""
    return persistently([cluster.follower()], work)


@pytest.mark.parametrize("size", [3, 5])
def test_killed_leaders_lose_nothing_that_was_confirmed(make_cluster, size):
    cluster = make_cluster(size).start()
    on_a_follower(cluster, lambda channel: channel.queue_declare("orders", durable=True))
    kept = 0
    for _ in range(size // 2):
        with Publisher(cluster.follower(), "orders", first=kept) as publisher:
            eventually(lambda goal=kept + 300: publisher.confirmed >= goal, "confirms")
            cluster.leader().kill()
            publisher.await_end()
        kept = ready_count(cluster.await_ready().follower(), "orders")
        assert publisher.confirmed <= kept <= publisher.sent
    consume_in_order(cluster.follower(), "orders", 0, kept)


def test_followers_of_a_killed_leader_do_not_wait_for_the_election_timeout(cluster):
    on_a_follower(cluster, lambda channel: channel.queue_declare("orders", durable=True))

    def fails_over_at_once():
        leader, follower = cluster.start().leader(), cluster.follower()
        with Publisher(leader, "orders") as publisher:
            eventually(lambda: publisher.confirmed >= 100, "confirms")
            watch = Stopwatch()
            leader.kill()
        eventually(lambda: follower.status()["leader_id"] not in (None, leader.id), "an election")
        return watch.ms() < 400

    # A busy machine may spoil any one try.
    eventually(fails_over_at_once, "a quick fail-over")


def test_topology_and_policies_survive(cluster):
    def declare(channel):
        outer = declare_exchange(channel, "topic", durable=True)
        inner = declare_exchange(channel, "fanout", durable=True)
        channel.exchange_bind(inner, outer, "a.*")
        unbound, deleted = bound_queue(channel, inner), bound_queue(channel, inner)
        channel.queue_unbind(unbound, inner, "")
        channel.queue_delete(deleted)
        return outer, bound_queue(channel, inner), unbound, deleted

    exchange, bound, unbound, deleted = on_a_follower(cluster, declare)
    api.put_policy(cluster.follower(), "short", f"^{bound}$", {"max-length": 2})

    channel = fail_over(cluster)
    publish(channel, "a.b", *numbered(3), exchange=exchange)
    assert bodies(await_all(channel, bound, 2)) == [b"1", b"2"]
    assert get(channel, unbound) is None
    assert not queue_exists(channel.connection, deleted)


def test_only_queues_that_belong_to_connections_go(cluster):
    channel = cluster.follower().channel(confirm=True)
    exclusive = declare_queue(channel, durable=False, exclusive=True)
    auto_delete = declare_queue(channel, durable=False, auto_delete=True)
    transient = declare_queue(channel, durable=False)
    publish(channel, transient, b"kept")

    channel = fail_over(cluster)
    assert not queue_exists(channel.connection, exclusive)
    assert not queue_exists(channel.connection, auto_delete)
    assert get(channel, transient).body == b"kept"


def test_acks_survive_and_what_was_out_is_marked(cluster):
    def consume_some(channel):
        queue = declare_queue(channel)
        publish(channel, queue, *numbered(4))
        held = get_all(channel, queue)
        for delivery in held[::2]:
            channel.basic_ack(delivery.tag)
        # Acks are not confirmed, but a later declare-ok on their channel covers them.
        declare_queue(channel)
        cluster.leader().kill()
        return queue

    queue = persistently(cluster.followers(), consume_some)
    channel = cluster.await_ready().follower().channel()
    assert marks(get_all(channel, queue)) == [(b"1", True), (b"3", True)]


def test_delays_survive_and_fire_once(cluster):
    def schedule(channel):
        exchange = declare_delayed_exchange(channel)
        queue = bound_queue(channel, exchange)
        publish(channel, "", b"fired", exchange=exchange, headers={"x-delay": 1})
        await_get(channel, queue, auto_ack=True)
        watch = Stopwatch()
        publish(channel, "", b"later", exchange=exchange, headers={"x-delay": HOUR_MS})
        publish(channel, "", b"soon", exchange=exchange, headers={"x-delay": 1000})
        return exchange, queue, watch

    exchange, queue, watch = on_a_follower(cluster, schedule)
    (delivery,) = await_all(fail_over(cluster), queue, 1)
    assert delivery.body == b"soon"
    assert watch.ms_until(delivery) >= 1000
    assert api.delayed(cluster.follower(), exchange)["count"] == 1


def test_a_late_heartbeat_does_not_set_the_timers_back(cluster):
    leader, followers = cluster.leader(), cluster.followers()
    for node in followers:
        node.pause()
    await_refusal(leader)
    leader.kill()
    pause(1200)
    for node in followers:
        node.resume()
    # The new leader would take the difference to its wall clock for a jump.
    Orders(cluster.await_ready().leader())
    assert "jumped" not in cluster.logs()


def test_failures_and_back_offs_survive(cluster):
    def fail(channel):
        limited = declare_queue(channel, arguments=rules(delivery_limit=2))
        backing_off = declare_queue(channel, arguments=rules(delayed_retry_min=HOUR_MS))
        for queue, failures in ((limited, 2), (backing_off, 1)):
            publish(channel, queue, b"poison")
            for _ in range(failures):
                channel.basic_nack(await_get(channel, queue).tag)
        declare_queue(channel)
        return limited, backing_off

    limited, backing_off = on_a_follower(cluster, fail)
    channel = fail_over(cluster)
    last = get(channel, limited)
    assert last.headers["x-delivery-count"] == 2
    channel.basic_nack(last.tag)
    eventually(lambda: queue_exists(channel.connection, f"{limited}.parked"), "parking")
    assert await_get(channel, f"{limited}.parked").body == b"poison"
    assert get(channel, backing_off) is None
    assert api.queue_info(cluster.follower(), backing_off)["messages_retrying"] == 1


def test_deduplication_ids_survive(cluster):
    def send(channel):
        queue = declare_queue(channel, arguments=rules(message_deduplication=True))
        publish(channel, queue, b"consumed", message_id="1")
        channel.basic_ack(get(channel, queue).tag)
        publish(channel, queue, b"waiting", message_id="2")
        return queue

    queue = on_a_follower(cluster, send)
    channel = fail_over(cluster)
    for message_id in "123":
        publish(channel, queue, b"resend of " + message_id.encode(), message_id=message_id)
    assert bodies(get_all(channel, queue)) == [b"waiting", b"resend of 3"]


@pytest.mark.parametrize("end", [Node.stop, Node.kill], ids=["sigterm", "kill"])
def test_a_rolling_restart_under_load_loses_nothing(small_cluster, end):
    cluster = small_cluster
    orders = Orders(cluster[1], body_size=8 * KIB)
    with orders.flowing(cluster.nodes):
        for node in cluster.nodes:
            end(cluster.make_leader(node))
            orders.await_more()
            cluster.start()
    for node in cluster.nodes:
        orders.check_own_copy(cluster, node)


@pytest.mark.parametrize("end", [Node.stop, Node.kill], ids=["sigterm", "kill"])
def test_the_whole_cluster_restarts(cluster, end):
    orders = Orders(cluster[1]).add(cluster[1], 10)
    transient = on_a_follower(cluster, lambda channel: declare_queue(channel, durable=False))
    for node in cluster.nodes:
        end(node)
    # A majority is enough.
    for node in cluster.nodes[1:]:
        node.launch()
    orders.add(cluster[2], 1).check(cluster[3])
    assert not on_a_follower(cluster, lambda channel: queue_exists(channel.connection, transient))


def test_a_leader_that_steps_down_tells_the_clients_of_every_node(cluster):
    connections = [node.connect() for node in cluster.nodes]
    cluster.make_leader(cluster.follower())
    for connection in connections:
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker) as closed:
            connection.process_data_events(PATIENCE_S)
        assert closed.value.reply_code == 320


# ---- A minority ----


def assert_only_closed(wire):
    """All that the client still gets is the end of its connection."""
    with contextlib.suppress(ConnectionError):
        if wire.has_more():
            assert wire.expect(Connection.Close, channel=0).reply_code == 320


def await_refusal(node):
    eventually(lambda: not node.ready(), f"{node} to miss the majority")
    status, answer = node.http_get("/ready", login=None)
    assert status == 503
    assert json.loads(answer)["reason"]


def confirming_wire(node):
    wire = node.wire()
    wire.call(Confirm.Select())
    return wire


@pytest.mark.parametrize("lose", [Node.kill, Node.pause], ids=["killed", "paused"])
def test_a_leader_without_followers_confirms_and_delivers_nothing(cluster, lose):
    orders = Orders(cluster[1]).add(cluster[1], 1)
    leader, followers = cluster.leader(), cluster.followers()
    leader.channel().queue_declare("unsafe", durable=True)
    publisher, consumer = confirming_wire(leader), leader.wire()
    consumer.call(Basic.Consume(queue="unsafe"))
    for node in followers:
        lose(node)

    publisher.send(message("unsafe", b"not on a majority"))
    assert_only_closed(publisher)
    assert_only_closed(consumer)
    await_refusal(leader)

    (followers[0].resume if followers[0].paused else followers[0].launch)()
    orders.add(leader, 1).check(leader)


def test_a_lone_follower_turns_clients_away(cluster):
    lone = cluster.follower()
    for node in cluster.nodes:
        if node is not lone:
            node.kill()
    await_refusal(lone)
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        lone.connect()


def test_a_paused_leader_that_wakes_confirms_and_delivers_nothing(cluster):
    orders = Orders(cluster[1], body_size=KIB).add(cluster[1], 2)
    # Once a message has been out, delivering it again needs no write.
    orders.check(cluster[1])
    old = cluster.leader()
    publisher, getter = confirming_wire(old), old.wire()
    old.pause()
    publisher.send(message("orders", b"to a deposed leader"))
    getter.send(Basic.Get(queue="orders"))
    orders.add(cluster.leader(), 2)

    # It must doubt itself without being told.
    others = cluster.running()
    for node in others:
        node.pause()
    old.resume()
    assert_only_closed(getter)
    assert_only_closed(publisher)
    await_refusal(old)

    for node in others:
        node.resume()
    orders.check_own_copy(cluster, old)


# ---- Disks ----


def test_a_leader_whose_disk_stalls_steps_down(small_cluster):
    cluster = small_cluster
    orders = Orders(cluster[1], body_size=KIB)
    stalled = cluster.leader()
    with orders.flowing(cluster.followers()), stalled.disk_fault("stall"):
        eventually(lambda: cluster.leader() is not stalled, "another leader")
        orders.await_more()
    orders.check_own_copy(cluster, stalled)


def test_a_follower_whose_disk_stalls_holds_nobody_up(small_cluster):
    cluster = small_cluster
    orders = Orders(cluster[1])
    stalled, other = cluster.followers()
    with stalled.disk_fault("stall"):
        orders.add(other, 300)
    orders.check_own_copy(cluster, stalled)


def test_slow_disks_still_elect_a_leader(small_cluster):
    leader, (one, other) = small_cluster.leader(), small_cluster.followers()
    with one.disk_fault("slow-sync"), other.disk_fault("slow-sync"):
        leader.kill()
        assert small_cluster.leader() in (one, other)


def test_a_short_disk_on_a_follower_blocks_publishers_but_not_consumers(small_cluster):
    cluster = small_cluster
    on_a_follower(cluster, lambda channel: channel.queue_declare("orders", durable=True))
    short, other = cluster.followers()
    with Publisher(other, "orders") as publisher:
        eventually(lambda: publisher.confirmed >= 50, "confirms")
        with short.disk_fault("short"):
            eventually(lambda: publisher.blocked, "connection.blocked")
            assert cluster.leader().members()[short.id]["disk_short"]
            consume_in_order(short, "orders", 0, 50)
            stored = publisher.sent
        eventually(lambda: publisher.confirmed > stored, "publishing to resume")
    consume_in_order(short, "orders", 50, stored - 50)
