"""pika clients that go on through faults, as an application's would, and record their history."""

import random
import struct
import threading
import time
import zlib
from collections import deque
from typing import NamedTuple

import pika

import api
from harness import HOST, eventually
from history import Copy, Delivery, History

TICK_S = 0.01
BURST_MAX = 6
WINDOW = 100
RECONNECT_PAUSE_S = 0.02
CONNECT_TIMEOUT_S = 1
# Each channel draws how long it waits for a silent node: some leave early, and some see it wake.
SILENCE_S = (0.5, 4)
ABSENCE_S, VISIT_S = 6, 2
HEADER = struct.Struct("!16pQI")


def encode(copy, chance):
    filling = chance.randbytes(chance.randrange(100_000 if copy.number % 50 == 0 else 500))
    content = HEADER.pack(copy.publisher.encode(), copy.number, copy.channel) + filling
    return content + zlib.crc32(content).to_bytes(4)


def decode(body):
    """The copy, and whether the body is intact."""
    publisher, number, channel = HEADER.unpack_from(body.ljust(HEADER.size))
    intact = body[-4:] == zlib.crc32(body[:-4]).to_bytes(4)
    return Copy(publisher.decode(errors="replace"), number, channel), intact


class Client(threading.Thread):
    """Connects to one of `nodes` after another, with one channel on each connection."""

    def __init__(self, name, queue, history, nodes, seed):
        super().__init__(name=name, daemon=True)
        self.queue, self.history, self._nodes = queue, history, nodes
        self.chance = random.Random(f"{seed} {name}")
        self.channel_count = 0
        self.finishing = self.stopping = False

    def run(self):
        while not self.stopping:
            node = self.chance.choice(self._nodes)
            with node.inside():
                self._visit(node)
            self.rest()

    def rest(self):
        time.sleep(RECONNECT_PAUSE_S)

    def _visit(self, node):
        self._connection = pika.SelectConnection(
            pika.ConnectionParameters(HOST, node.amqp_port, stack_timeout=CONNECT_TIMEOUT_S),
            on_open_callback=self._on_open,
            on_open_error_callback=self.leave,
            on_close_callback=self.leave,
        )
        self._connection.ioloop.start()
        if not self._connection.is_closed:
            # As a missed heartbeat does. close() would wait for a node that may never answer.
            self._connection._terminate_stream(pika.exceptions.AMQPHeartbeatTimeout())
            self._connection.ioloop.start()
        self._connection.ioloop.close()

    def leave(self, *_):
        self._connection.ioloop.stop()

    def _on_open(self, connection):
        self.channel = None
        self.heard = self.arrived = time.monotonic()
        self._silence_s = self.chance.uniform(*SILENCE_S)
        connection.channel(on_open_callback=self._on_channel)
        self._tick()

    def _on_channel(self, channel):
        self.channel = channel
        self.channel_count += 1
        channel.add_on_close_callback(self.leave)
        self.begin()

    def _tick(self):
        if self.stopping or time.monotonic() > self.heard + self._silence_s:
            self.leave()
            return
        if self.channel and self.channel.is_open:
            self.work()
        self._connection.ioloop.call_later(TICK_S, self._tick)


class Confirm(NamedTuple):
    sent_at: float
    at: float


class Publisher(Client):
    """Sends again, under the same message_id, all that was not confirmed."""

    def __init__(self, confirms, *arguments):
        super().__init__(*arguments)
        self._confirms = confirms
        self._confirmed_count = self._made_count = 0

    @property
    def settled(self):
        return self._confirmed_count == self._made_count

    def begin(self):
        self._first = self._confirmed_count
        self._unconfirmed = deque()
        self.channel.confirm_delivery(self._on_confirm)
        for number in range(self._first, self._made_count):
            self._send(number)

    def work(self):
        room = 0 if self.finishing else WINDOW - len(self._unconfirmed)
        for _ in range(min(room, self.chance.randint(0, BURST_MAX))):
            self._made_count += 1
            self._send(self._made_count - 1)

    def _send(self, number):
        copy = Copy(self.name, number, self.channel_count)
        self.history.sent.append(copy)
        self._unconfirmed.append((copy, time.monotonic()))
        properties = pika.BasicProperties(message_id=f"{self.name}-{number}", delivery_mode=2)
        self.channel.basic_publish("", self.queue, encode(copy, self.chance), properties)

    def _on_confirm(self, frame):
        self.heard = time.monotonic()
        assert isinstance(frame.method, pika.spec.Basic.Ack), f"{self.name} got a nack"
        end = self._first + frame.method.delivery_tag
        assert frame.method.multiple or end == self._confirmed_count + 1, "confirms out of order"
        while self._confirmed_count < end:
            copy, sent_at = self._unconfirmed.popleft()
            self.history.confirmed.append(copy)
            self._confirmed_count += 1
        self._confirms.append(Confirm(sent_at, self.heard))


class Consumer(Client):
    """Acks once a tick, so that a fault finds it holding messages."""

    def begin(self):
        self._held_tag = None
        self.channel.basic_qos(prefetch_count=WINDOW)
        self.channel.basic_consume(self.queue, self._on_message)

    def _on_message(self, _channel, method, _properties, body):
        self.heard = time.monotonic()
        copy, intact = decode(body)
        delivery = Delivery(self.name, self.channel_count, copy, method.redelivered, intact)
        self.history.deliveries.append(delivery)
        self._held_tag = method.delivery_tag

    def work(self):
        if self._held_tag:
            self.channel.basic_ack(self._held_tag, multiple=True)
            self._held_tag = None


class OccasionalConsumer(Consumer):
    """Lets a backlog grow, so that old files matter too."""

    def work(self):
        super().work()
        if not self.finishing and time.monotonic() > self.arrived + VISIT_S:
            self.leave()

    def rest(self):
        super().rest()
        back_at = time.monotonic() + self.chance.choice([0, ABSENCE_S])
        while not (self.finishing or self.stopping) and time.monotonic() < back_at:
            super().rest()


class Traffic:
    def __init__(self, site, seed):
        self._site = site
        self.confirms = []
        self.histories = {
            "plain": History(deduplicates=False),
            "deduplicating": History(deduplicates=True),
            "backlog": History(deduplicates=True),
            "shared": History(deduplicates=True, shared=True),
        }

        def client(name, queue, nodes=site.nodes):
            return name, queue, self.histories[queue], nodes, seed

        # One stays with each node: some client is at a deposed leader, and some at the next.
        homes = zip(["plain", "deduplicating", "shared"], site.nodes, strict=True)
        self._publishers = [
            *(Publisher(self.confirms, *client(f"at-{n.id}", queue, [n])) for queue, n in homes),
            *(
                Publisher(self.confirms, *client(f"roaming-{number}", queue))
                for number, queue in enumerate(["plain", "deduplicating", "backlog"])
            ),
        ]
        self._clients = [
            *self._publishers,
            Consumer(*client("sole", "plain")),
            Consumer(*client("sole", "deduplicating")),
            OccasionalConsumer(*client("occasional", "backlog")),
            Consumer(*client("first", "shared")),
            Consumer(*client("second", "shared")),
        ]

    def start(self):
        node = self._site.leader()
        with node.inside(), node.connect() as connection:
            for queue, history in self.histories.items():
                arguments = {
                    "x-message-deduplication": history.deduplicates,
                    # Or a consumer's next channel could pass what its last one still holds.
                    "x-single-active-consumer": not history.shared,
                }
                connection.channel().queue_declare(queue, durable=True, arguments=arguments)
        for client in self._clients:
            client.start()

    def _await(self, condition, what):
        def holds():
            assert all(client.is_alive() for client in self._clients), "a client has failed"
            for node in self._site.running():
                node.assert_alive()
            return condition()

        eventually(holds, what)

    def await_confirm(self):
        """Waits for the confirm of a message that is sent from now on."""
        now = time.monotonic()
        self._await(lambda: self.confirms and self.confirms[-1].sent_at > now, "a confirm")

    def longest_silence_s(self, since):
        """The longest time in which no publisher got a confirm."""
        longest, later = 0, self.confirms[-1].at
        for confirm in reversed(self.confirms):
            longest, later = max(longest, later - max(confirm.at, since)), confirm.at
            if confirm.at <= since:
                break
        return longest

    def finish(self):
        """Has all messages confirmed, and consumes until the queues are empty."""
        for client in self._clients:
            client.finishing = True
        self._await(lambda: all(client.settled for client in self._publishers), "the last confirms")
        self._await(self._drained, "the queues to drain")

    def _drained(self):
        node = self._site.leader()
        with node.inside():
            answers = [api.call(node, "GET", api.path("queues", "/", q)) for q in self.histories]
        return all(status == 200 and queue["messages"] == 0 for status, queue in answers)

    def stop(self):
        for client in self._clients:
            client.stopping = True
        for client in self._clients:
            if client.is_alive():
                client.join()
