"""tx.select, tx.commit and tx.rollback."""

import pytest
from pika.spec import Basic, Confirm, Tx

from steps import (
    MIB,
    Inbox,
    await_ready,
    bodies,
    counts,
    declare_queue,
    drain,
    get_all,
    marks,
    numbered,
    publish,
    unique,
)
from wire import message


@pytest.fixture
def worker(broker, channel, queue):
    """A channel in a transaction that holds bodies 0 to 2 under tags 1 to 3."""
    publish(channel, queue, *numbered(3))
    await_ready(channel, queue, 3)
    worker = broker.channel()
    worker.tx_select()
    assert bodies(get_all(worker, queue)) == numbered(3)
    return worker


def test_publishes_take_effect_at_commit(worker, channel):
    queues = [declare_queue(channel) for _ in range(2)]
    for _ in range(2):
        for queue in queues:
            publish(worker, queue, *numbered(3))
        assert [drain(worker, queue) for queue in queues] == [[], []]
        worker.tx_commit()
        assert [drain(channel, queue) for queue in queues] == [numbered(3)] * 2


def test_rollback_discards_publishes(worker, channel, queue):
    publish(worker, queue, b"discarded")
    worker.tx_rollback()
    publish(worker, queue, b"kept")
    worker.tx_select()
    worker.tx_commit()
    assert drain(channel, queue) == [b"kept"]


def test_settlements_take_effect_at_commit(worker, channel, queue):
    worker.basic_ack(1)
    worker.basic_reject(2, requeue=False)
    worker.basic_nack(3, requeue=True)
    assert drain(worker, queue) == []
    worker.tx_commit()
    await_ready(channel, queue, 1)
    worker.close()
    assert marks(get_all(channel, queue)) == [(b"2", True)]


def test_rollback_leaves_deliveries_unacked_under_their_tags(worker, channel, queue):
    worker.basic_ack(2, multiple=True)
    worker.basic_nack(3)
    worker.tx_rollback()
    assert drain(worker, queue) == []
    worker.basic_ack(2)
    worker.tx_commit()
    worker.close()
    await_ready(channel, queue, 2)
    assert drain(channel, queue) == [b"0", b"2"]


def test_closing_rolls_back(worker, channel, queue):
    worker.basic_ack(3, multiple=True)
    publish(worker, queue, b"discarded")
    worker.close()
    await_ready(channel, queue, 3)
    assert drain(channel, queue) == numbered(3)


def test_ack_gives_credit_at_commit(channel, queue):
    publish(channel, queue, *numbered(2))
    channel.tx_select()
    channel.basic_qos(prefetch_count=1)
    inbox = Inbox(channel, queue)
    channel.basic_ack(inbox.take(1)[0].tag)
    assert counts(channel, queue) == (1, 1)
    inbox.take(0)
    channel.tx_commit()
    assert bodies(inbox.take(1)) == [b"1"]


@pytest.mark.holdfast_only  # RabbitMQ closes the connection with 506.
def test_commit_skips_a_queue_that_was_deleted_meanwhile(worker, channel, queue):
    doomed = declare_queue(channel)
    publish(worker, doomed, b"m")
    publish(worker, queue, b"m")
    counts(worker, doomed)
    channel.queue_delete(doomed)
    worker.tx_commit()
    assert drain(channel, queue) == [b"m"]


def test_returns_come_at_commit_before_commit_ok(wire):
    wire.call(Tx.Select())
    wire.send(message(unique("absent"), b"discarded", mandatory=True))
    wire.call(Tx.Rollback())
    wire.send(message(unique("absent"), b"returned", mandatory=True))
    wire.round_trip()
    wire.send(Tx.Commit())
    assert wire.expect_command(Basic.Return).body == b"returned"
    wire.expect(Tx.CommitOk)
    wire.call(Tx.Commit())


@pytest.mark.holdfast_only
def test_transaction_above_128_mib_is_refused_whole(wire, channel, queue):
    wire.call(Tx.Select())
    for _ in range(129):
        wire.send(message(queue, bytes(MIB)))
    wire.send(Tx.Commit())
    assert "transaction" in wire.expect_refusal(406, None, Basic.Publish)
    assert counts(channel, queue) == (0, 0)


def test_double_ack_within_a_transaction(wire, queue):
    wire.send(message(queue))
    wire.get(queue, no_ack=False)
    wire.call(Tx.Select())
    wire.send(Basic.Ack(1))
    wire.refuses(Basic.Ack(1), 406, "unknown delivery tag 1")


@pytest.mark.parametrize("kind", [Tx.Commit, Tx.Rollback])
def test_outside_a_transaction(wire, kind):
    wire.refuses(kind(), 406, "channel is not transactional")


def test_transactions_and_confirms_do_not_mix(wire):
    wire.call(Tx.Select())
    wire.refuses(Confirm.Select(), 406, "cannot switch from tx to confirm mode")
    wire.call(Confirm.Select())
    wire.refuses(Tx.Select(), 406, "cannot switch from confirm to tx mode")
