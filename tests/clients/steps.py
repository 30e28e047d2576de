"""Steps that many tests take on a pika channel."""

import time
import uuid
from dataclasses import dataclass, field

import pika
import pytest

from harness import eventually

KIB = 1024
MIB = 1024 * KIB
QUORUM = {"x-queue-type": "quorum"}
HOUR_MS = 3_600_000
QUEUE_TYPES = ["classic", "quorum"]


def unlike_rabbitmq_on(queue_type, reason):
    """Marks a test of both queue types as holdfast's own for one of them."""
    mark = pytest.mark.holdfast_only(reason)
    cases = [pytest.param(kind, marks=[mark] if kind == queue_type else []) for kind in QUEUE_TYPES]
    return pytest.mark.parametrize("queue_type", cases)


def only_on(queue_type):
    return pytest.mark.parametrize("queue_type", [queue_type])


def rules(**named):
    """Arguments by keyword: `max_length=1` is x-max-length."""
    return {"x-" + name.replace("_", "-"): value for name, value in named.items()}


def dead_letters_to(queue):
    return {"dead_letter_exchange": "", "dead_letter_routing_key": queue}


def now_ms():
    return time.time_ns() // 1_000_000


def pause(duration_ms):
    """For showing that something does not happen. Wait for what does with `eventually`."""
    time.sleep(duration_ms / 1000)


class Stopwatch:
    def __init__(self):
        self._started = time.monotonic()

    def ms(self):
        return (time.monotonic() - self._started) * 1000

    def ms_until(self, delivery):
        return (delivery.arrived - self._started) * 1000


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


def declare_delayed_exchange(channel, kind="fanout"):
    arguments = rules(delayed_type=kind)
    return declare_exchange(channel, "x-delayed-message", durable=True, arguments=arguments)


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
    arrived: float = field(default_factory=time.monotonic)

    @property
    def tag(self):
        return self.method.delivery_tag

    @property
    def headers(self):
        return self.properties.headers or {}

    @property
    def deaths(self):
        """Queue, reason and count of each entry of x-death."""
        return [(d["queue"], d["reason"], d["count"]) for d in self.headers.get("x-death", [])]


def get(channel, queue, auto_ack=False):
    method, properties, body = channel.basic_get(queue, auto_ack)
    return method and Delivery(method, properties, body)


def get_all(channel, queue, auto_ack=False):
    return list(iter(lambda: get(channel, queue, auto_ack), None))


def await_get(channel, queue, auto_ack=False):
    return eventually(lambda: get(channel, queue, auto_ack), f"a message in {queue}")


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


def await_all(channel, queue, count):
    """Waits until exactly `count` messages are ready, and takes them."""
    await_ready(channel, queue, count)
    return get_all(channel, queue, auto_ack=True)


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
        connection.process_data_events(0 if condition() else 0.01)
        return condition()

    eventually(poll, what, pause_s=0)


class Inbox:
    """A consumer that keeps what it is sent."""

    def __init__(self, channel, queue, prefetch=None, **options):
        if prefetch is not None:
            channel.basic_qos(prefetch_count=prefetch)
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

    def next(self):
        """Waits for one delivery, whatever follows it."""
        run_until(self.channel.connection, lambda: self._waiting, "a delivery")
        return self._waiting.pop(0)


def dropped(broker, reason):
    return broker.metrics()[f'holdfast_messages_dropped_total{{reason="{reason}"}}']


def mark_time():
    """A millisecond that is after all that has happened, and before all that follows."""
    pause(3)
    mark = now_ms()
    pause(3)
    return mark
