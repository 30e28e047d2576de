"""A publisher that keeps a window of unconfirmed messages open, and a reader that checks them."""

import random
import threading

import pika

from harness import HOST, PATIENCE_S

WINDOW = 100


def body_of(number):
    """Mostly small, and every tenth large, so that writes end anywhere in a disk block."""
    chance = random.Random(number)
    size = chance.randrange(200_000 if number % 10 == 0 else 2_000)
    return number.to_bytes(8, "big") + chance.randbytes(size)


class Publisher:
    """Publishes `body_of(first)` and on, from a thread, for as long as the `with` block lasts."""

    def __init__(self, broker, queue, first=0):
        self.confirmed = self.sent = self._first = first
        self.blocked = self.refused = False
        self._queue = queue
        self._connection = pika.SelectConnection(
            pika.ConnectionParameters(HOST, broker.amqp_port),
            on_open_callback=self._on_open,
            on_open_error_callback=self._on_close,
            on_close_callback=self._on_close,
        )
        self._thread = threading.Thread(target=self._connection.ioloop.start, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        ioloop = self._connection.ioloop
        ioloop.add_callback_threadsafe(ioloop.stop)
        self.await_end()
        ioloop.close()

    def await_end(self):
        """Once the broker has closed the connection, every confirm that it sent is counted."""
        self._thread.join(PATIENCE_S)
        assert not self._thread.is_alive(), "the publisher's connection is still open"
        assert not self.refused, "the broker sent a nack"

    def _on_open(self, connection):
        connection.add_on_connection_blocked_callback(self._on_blocked)
        connection.add_on_connection_unblocked_callback(self._on_blocked)
        connection.channel(on_open_callback=self._on_channel)

    def _on_close(self, connection, _reason):
        connection.ioloop.stop()

    def _on_blocked(self, _connection, frame):
        self.blocked = isinstance(frame.method, pika.spec.Connection.Blocked)

    def _on_channel(self, channel):
        self._channel = channel
        channel.confirm_delivery(self._on_confirm, callback=lambda _: self._fill_window())

    def _on_confirm(self, frame):
        self.refused |= isinstance(frame.method, pika.spec.Basic.Nack)
        # With one queue, confirms come in order.
        self.confirmed = self._first + frame.method.delivery_tag
        self._fill_window()

    def _fill_window(self):
        while self.sent < self.confirmed + WINDOW and self._channel.is_open:
            self._channel.basic_publish("", self._queue, body_of(self.sent))
            self.sent += 1


def consume_in_order(broker, queue, first, count):
    """Checks that the queue starts with `count` whole messages numbered from `first`."""
    with broker.connect() as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=WINDOW)
        deliveries = channel.consume(queue, inactivity_timeout=PATIENCE_S)
        for number in range(first, first + count):
            method, _, body = next(deliveries)
            assert method is not None, f"message {number} never came"
            assert int.from_bytes(body[:8], "big") == number
            assert body == body_of(number)
            channel.basic_ack(method.delivery_tag)


def ready_count(broker, queue):
    with broker.connect() as connection:
        return connection.channel().queue_declare(queue, passive=True).method.message_count
