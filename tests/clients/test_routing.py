"""Which queues get a message."""

import pytest
from pika.spec import Basic, Queue

from steps import bound_queue, declare_exchange, declare_queue, drain, get, publish, unique
from wire import encode_properties, headers_property, message, table, with_arguments


def test_default_exchange_routes_by_queue_name(channel, queue):
    other = declare_queue(channel)
    publish(channel, queue, b"m")
    delivery = get(channel, queue)
    assert (delivery.method.exchange, delivery.method.routing_key) == ("", queue)
    assert drain(channel, other) == []


def test_direct_matches_the_whole_key(channel):
    exchange = declare_exchange(channel)
    queues = [bound_queue(channel, exchange, key) for key in ("a", "a", "a.b", "#")]
    for key in ("a", "A", "a.b", "b", "#"):
        publish(channel, key, key.encode(), exchange=exchange)
    assert [drain(channel, queue) for queue in queues] == [[b"a"], [b"a"], [b"a.b"], [b"#"]]


def test_fanout_ignores_keys_and_each_queue_settles_its_own_copy(channel):
    exchange = declare_exchange(channel, "fanout")
    purged, deleted, *others = (bound_queue(channel, exchange, key) for key in "abcd")
    publish(channel, "z", b"1", b"2", exchange=exchange)
    channel.queue_purge(purged)
    channel.queue_delete(deleted)
    assert [drain(channel, queue) for queue in others] == [[b"1", b"2"]] * 2


@pytest.mark.parametrize(
    "pattern, matching, others",
    [
        ("", [""], ["a", "."]),
        ("#", ["", "a", "a.b", "."], []),
        ("*", ["a"], ["", "a.b", "."]),
        ("*.*", ["a.b", ".", "a."], ["a", "a.b.c"]),
        ("a.#", ["a", "a.", "a.b.c"], ["ab", "b.a"]),
        ("a.#.b", ["a.b", "a..b", "a.b.b", "a.x.y.b"], ["a.b.c"]),
        ("#.#.a", ["a", "b.a"], ["", "a.b"]),
        ("a..b", ["a..b"], ["a.b", "a.x.b"]),
        ("a*.#b", ["a*.#b"], ["ax.b", "a.b"]),
    ],
)
def test_topic(channel, pattern, matching, others):
    exchange = declare_exchange(channel, "topic")
    queue = bound_queue(channel, exchange, pattern)
    for key in others + matching:
        publish(channel, key, key.encode(), exchange=exchange)
    assert drain(channel, queue) == [key.encode() for key in matching]


@pytest.mark.holdfast_only
def test_topic_pattern_full_of_wildcards_does_not_hang_the_broker(channel):
    exchange = declare_exchange(channel, "topic")
    queue = bound_queue(channel, exchange, "#.a." * 40 + "z")
    for last in "yz":
        publish(channel, "a." * 120 + last, last.encode(), exchange=exchange)
    assert drain(channel, queue) == [b"z"]


@pytest.mark.parametrize(
    "binding, matching, others",
    [
        ({"a": 1, "b": 2}, [{"a": 1, "b": 2, "c": 3}], [{"a": 1}, {"a": 1, "b": 3}, None]),
        ({"x-match": "any", "a": 1, "b": 2}, [{"a": 1}, {"a": 0, "b": 2}], [{"a": 2}, {}]),
        ({"a": 1}, [{"a": 1}], [{"a": "1"}, {"a": True}, {"A": 1}]),
        ({"a": None}, [{"a": 1}, {"a": None}], [{"b": 1}]),
        ({"x-match": "all"}, [None, {}, {"a": 1}], []),
        ({"x-match": "any"}, [], [None, {"a": 1}]),
        ({"x-match": "all", "x-a": 1}, [{}, {"x-a": 2}], []),
        ({"x-match": "any", "x-a": 1}, [], [{"x-a": 1}]),
        ({"x-match": "all-with-x", "x-a": 1, "b": 2}, [{"x-a": 1, "b": 2}], [{"b": 2}]),
        ({"x-match": "any-with-x", "x-a": 1, "b": 2}, [{"x-a": 1}], [{"x-match": "any-with-x"}]),
    ],
)
def test_headers(channel, binding, matching, others):
    exchange = declare_exchange(channel, "headers")
    queue = bound_queue(channel, exchange, "ignored", binding)
    for headers in others + matching:
        publish(channel, "", repr(headers).encode(), exchange=exchange, headers=headers)
    assert drain(channel, queue) == [repr(headers).encode() for headers in matching]


def test_headers_match_integers_of_any_width(wire, channel, queue):
    exchange = declare_exchange(channel, "headers")
    wire.send(with_arguments(Queue.Bind(queue=queue, exchange=exchange), table(n=b"b\x07")))
    wire.expect(Queue.BindOk)
    properties = headers_property(table(n=b"l" + bytes(7) + b"\x07"))
    wire.send(message("", b"m", properties, exchange=exchange))
    assert wire.get(queue).body == b"m"


@pytest.mark.parametrize("mode", ["some", 1])
def test_bad_x_match(wire, channel, queue, mode):
    exchange = declare_exchange(channel, "headers")
    bind = Queue.Bind(queue=queue, exchange=exchange, arguments={"x-match": mode})
    assert wire.refuses(bind, 406, None).startswith("Invalid x-match field")


def test_binding_twice_makes_one_binding(channel):
    exchange = declare_exchange(channel)
    queue = bound_queue(channel, exchange, "k", {"a": 1, "b": 2})
    channel.queue_bind(queue, exchange, "k", {"b": 2, "a": 1})
    channel.queue_unbind(queue, exchange, "k", {"a": 1, "b": 2})
    publish(channel, "k", b"m", exchange=exchange)
    assert drain(channel, queue) == []


def test_arguments_tell_bindings_apart(channel):
    exchange = declare_exchange(channel)
    queue = bound_queue(channel, exchange, "k", {"n": 1})
    channel.queue_bind(queue, exchange, "k", {"n": 2})
    for number in range(3):
        channel.queue_unbind(queue, exchange, "k", {"n": number})
        publish(channel, "k", b"%d" % number, exchange=exchange)
    assert drain(channel, queue) == [b"0", b"1"]


def test_exchange_to_exchange_keeps_the_original_exchange_and_key(channel):
    front, back = declare_exchange(channel, "topic"), declare_exchange(channel)
    channel.exchange_bind(back, front, "a.*")
    queue = bound_queue(channel, back, "a.b")
    for key in ("a.c", "a.b"):
        publish(channel, key, b"m", exchange=front)
    method = get(channel, queue).method
    assert (method.exchange, method.routing_key, method.message_count) == (front, "a.b", 0)
    channel.exchange_unbind(back, front, "a.*")
    publish(channel, "a.b", b"m", exchange=front)
    assert drain(channel, queue) == []


def test_one_copy_whatever_the_paths_and_cycles(channel, queue):
    exchanges = [declare_exchange(channel, "fanout") for _ in range(3)]
    for source in exchanges:
        channel.queue_bind(queue, source)
        for destination in exchanges:
            channel.exchange_bind(destination, source)
    publish(channel, "", b"m", exchange=exchanges[0])
    assert drain(channel, queue) == [b"m"]


def with_alternate(channel, alternate):
    return declare_exchange(channel, arguments={"alternate-exchange": alternate})


def test_alternate_exchanges_take_what_nothing_else_does(channel):
    last = declare_exchange(channel, "fanout", internal=True)
    second = with_alternate(channel, last)
    first = with_alternate(channel, second)
    queues = [bound_queue(channel, x, key) for x, key in ((first, "a"), (second, "b"), (last, ""))]
    for key in "abc":
        publish(channel, key, key.encode(), exchange=first)
    method = get(channel, queues[2]).method
    assert (method.exchange, method.routing_key) == (first, "c")
    assert [drain(channel, queue) for queue in queues] == [[b"a"], [b"b"], []]


def test_binding_to_an_exchange_counts_as_routed_for_the_alternate(channel):
    alternate, dead_end = declare_exchange(channel, "fanout"), declare_exchange(channel)
    queue, front = bound_queue(channel, alternate), with_alternate(channel, alternate)
    channel.exchange_bind(dead_end, front, "bound")
    for key in ("bound", "unbound"):
        publish(channel, key, key.encode(), exchange=front)
    assert drain(channel, queue) == [b"unbound"]


def test_mandatory_message_comes_back_whole(wire, channel):
    exchange, properties = declare_exchange(channel), encode_properties(message_id="id")
    body = bytes(range(256)) * 1000
    wire.send(message("k", b"dropped", exchange=exchange))
    wire.send(message("k", body, properties, exchange=exchange, mandatory=True))
    returned = wire.expect_command(Basic.Return)
    assert returned.method == Basic.Return(312, "NO_ROUTE", exchange, "k")
    assert (returned.properties, returned.body) == (properties, body)
    wire.round_trip()


def test_mandatory_message_that_reaches_an_alternate_queue_is_not_returned(wire, channel):
    alternate = declare_exchange(channel, "fanout")
    queue = bound_queue(channel, alternate)
    wire.send(message("k", b"m", exchange=with_alternate(channel, alternate), mandatory=True))
    assert wire.get(queue).body == b"m"


def test_absent_or_cyclic_alternate_ends_in_a_return(wire, channel):
    second = unique("x")
    first = with_alternate(channel, second)
    for _ in ("absent", "cyclic"):
        wire.send(message("k", exchange=first, mandatory=True))
        assert wire.expect(Basic.Return).exchange == first
        channel.exchange_declare(second, arguments={"alternate-exchange": first})


def test_immediate_is_not_implemented(wire, queue):
    wire.refuses_publish(message(queue, immediate=True), 540, "immediate=true")


@pytest.mark.parametrize("kind", ["direct", "topic"])
def test_cc_and_bcc_add_keys_and_bcc_is_removed(channel, kind):
    exchange = declare_exchange(channel, kind)
    *reached, missed = (bound_queue(channel, exchange, key) for key in "abcd")
    headers = {"before": 1, "BCC": ["c", "a"], "CC": ["b", "b"], "later": 2}
    publish(channel, "a", b"m", exchange=exchange, headers=headers, message_id="id")
    for queue in reached:
        delivery = get(channel, queue)
        assert (delivery.method.routing_key, delivery.method.message_count) == ("a", 0)
        assert delivery.properties.headers == {"before": 1, "CC": ["b", "b"], "later": 2}
        assert (delivery.properties.message_id, delivery.body) == ("id", b"m")
    assert drain(channel, missed) == []


def test_cc_on_the_default_exchange_skips_what_is_not_text(channel, queue):
    publish(channel, unique("absent"), b"m", headers={"CC": [7, queue]})
    assert drain(channel, queue) == [b"m"]


@pytest.mark.parametrize("name", ["CC", "BCC"])
def test_cc_must_be_an_array(wire, queue, name):
    frames = message(queue, properties=encode_properties(headers={name: "k"}))
    detail = f'invalid message: {{unacceptable_type_in_header,"{name}",longstr}}'
    wire.refuses_publish(frames, 406, detail)
