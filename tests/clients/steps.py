"""Steps that many tests take on a pika channel."""

import uuid
from dataclasses import dataclass

import pika

from harness import eventually

KIB = 1024
MIB = 1024 * KIB
QUORUM = {"x-queue-type": "quorum"}


def unique(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


def numbered(count):
    return [b"%d" % number for number in range(count)]


def declare_queue(channel, durable=True, **options):
    return channel.queue_declare(unique("q"), durable=durable, **options).method.queue


def declare_exchange(channel, kind="direct", **options):
    name = unique("x")
    channel.exchange_declare(name, kind, **options)
    return name


def bound_queue(channel, exchange, key="", arguments=None, **options):
    queue = declare_queue(channel, **options)
    channel.queue_bind(queue, exchange, key, arguments)
    return queue


def publish(channel, key, *bodies, exchange="", mandatory=False, **properties):
    for body in bodies:
        channel.basic_publish(exchange, key, body, pika.BasicProperties(**properties), mandatory)


@dataclass
class Delivery:
    method: object
    properties: pika.BasicProperties
    body: bytes

    @property
    def tag(self):
        return self.method.delivery_tag


def get(channel, queue, auto_ack=False):
    method, properties, body = channel.basic_get(queue, auto_ack)
    return method and Delivery(method, properties, body)


def get_all(channel, queue, auto_ack=False):
    return list(iter(lambda: get(channel, queue, auto_ack), None))


def bodies(deliveries):
    return [delivery.body for delivery in deliveries]


def marks(deliveries):
    return [(delivery.body, delivery.method.redelivered) for delivery in deliveries]


def drain(channel, queue):
    return bodies(get_all(channel, queue, auto_ack=True))


def counts(channel, queue):
    """Ready messages and consumers."""
    reply = channel.queue_declare(queue, passive=True).method
    return reply.message_count, reply.consumer_count


def await_ready(channel, queue, count):
    eventually(lambda: counts(channel, queue)[0] == count, f"{count} ready messages in {queue}")


def _exists(connection, declare):
    try:
        with connection.channel() as channel:
            declare(channel)
    except pika.exceptions.ChannelClosedByBroker as refusal:
        assert refusal.reply_code in (404, 405)
        return refusal.reply_code == 405
    return True


def queue_exists(connection, name):
    return _exists(connection, lambda channel: channel.queue_declare(name, passive=True))


def exchange_exists(connection, name):
    return _exists(connection, lambda channel: channel.exchange_declare(name, passive=True))


def run_until(connection, condition, what):
    """Lets pika run its callbacks until `condition()` is true."""

    def poll():
        connection.process_data_events(0)
        return condition()

    eventually(poll, what)


class Inbox:
    """A consumer that keeps what it is sent."""

    def __init__(self, channel, queue, **options):
        self.channel = channel
        self._waiting = []
        self.tag = channel.basic_consume(
            queue, lambda _, *parts: self._waiting.append(Delivery(*parts)), **options
        )

    def take(self, count):
        """Waits for `count` deliveries. It fails if a round trip then brings another."""
        connection = self.channel.connection
        run_until(connection, lambda: len(self._waiting) >= count, f"{count} deliveries")
        self.channel.exchange_declare("amq.direct", passive=True)
        connection.process_data_events(0)
        taken, self._waiting = self._waiting, []
        assert len(taken) == count, bodies(taken)
        return taken
