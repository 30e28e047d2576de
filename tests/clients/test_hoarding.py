"""A client that never acknowledges, or never finishes its messages, meets a limit alone."""

import pytest
from pika.spec import Basic, Channel

from steps import MIB, declare_queue
from wire import FRAME_MAX, FRAME_OVERHEAD, message

pytestmark = pytest.mark.holdfast_only

UNACKED_MAX = 500_000
BODY_MAX = 16 * MIB
UNFINISHED_MAX = 256 * MIB


def test_a_channel_holds_at_most_half_a_million_deliveries(own_broker):
    queue, hoarder = declare_queue(own_broker.channel()), own_broker.wire()
    hoarder.send(message(queue) * (UNACKED_MAX + 3))
    hoarder.call(Basic.Consume(queue=queue))
    for _ in range(2 * UNACKED_MAX):  # A method and a header each.
        hoarder.read_frame()
    assert hoarder.ready_count(queue) == 3

    own_broker.wire().get(queue)
    hoarder.send(Basic.Ack(1))
    assert hoarder.expect(Basic.Deliver).delivery_tag == UNACKED_MAX + 1
    hoarder.refuses(
        Basic.Get(queue=queue),
        406,
        f"channel has reached the maximum ({UNACKED_MAX}) of unacknowledged deliveries",
    )
    assert hoarder.ready_count(queue) == UNACKED_MAX + 1


def test_unfinished_messages_beyond_the_budget_cost_their_sender_a_channel(own_broker):
    queue, body = declare_queue(own_broker.channel()), bytes(BODY_MAX)
    hoarder, bystander = own_broker.wire(), own_broker.wire()
    last_frame_size = BODY_MAX % (FRAME_MAX - FRAME_OVERHEAD) + FRAME_OVERHEAD
    modest = message(queue, bytes(MIB))
    bystander.send(modest[:-1])
    numbers = range(2, 3 + UNFINISHED_MAX // BODY_MAX)
    for number in numbers:
        hoarder.call(Channel.Open(), number)
    for number in numbers:
        hoarder.send(message(queue, body, channel=number)[:-last_frame_size])

    close = hoarder.receive()
    assert close.channel in numbers
    assert close.method.reply_code == 311
    assert close.method.reply_text.startswith("CONTENT_TOO_LARGE - unfinished messages")
    bystander.send(modest[-1:])
    assert bystander.ready_count(queue) == 1
    assert len(bystander.get(queue).body) == MIB
