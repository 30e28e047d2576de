"""Steps on a cluster that an election may interrupt, as one can at any time on a busy machine."""

import contextlib
import itertools
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pika

from harness import PATIENCE_S, eventually
from steps import KIB, counts, publish, rules

BODY_SIZE = 64 * KIB


def persistently(nodes, work):
    """Returns `work(channel)`, on one node after another for as long as connections break."""
    turns = itertools.cycle(nodes)

    def attempt():
        with contextlib.suppress(pika.exceptions.AMQPConnectionError):
            channel = next(turns).channel(confirm=True)
            result = work(channel)
            with contextlib.suppress(pika.exceptions.AMQPConnectionError):
                channel.connection.close()
            return [result]
        return None

    return eventually(attempt, "a connection that lasts", 2 * PATIENCE_S)[0]


class Orders:
    """A queue of numbered messages. It deduplicates, so a resend leaves no trace."""

    def __init__(self, node, queue="orders", body_size=BODY_SIZE):
        self.queue, self._body_size = queue, body_size
        self.confirmed = 0
        arguments = rules(message_deduplication=True)
        persistently([node], lambda c: c.queue_declare(queue, durable=True, arguments=arguments))

    def body(self, number):
        return random.Random(number).randbytes(self._body_size)

    def _publish_while(self, nodes, condition):
        def work(channel):
            while condition():
                number = self.confirmed
                publish(channel, self.queue, self.body(number), message_id=str(number))
                self.confirmed += 1

        persistently(nodes, work)

    def add(self, node, count):
        goal = self.confirmed + count
        self._publish_while([node], lambda: self.confirmed < goal)
        return self

    @contextlib.contextmanager
    def flowing(self, nodes):
        """Publishes from a thread for as long as the `with` block lasts."""
        ended = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            flow = pool.submit(self._publish_while, nodes, lambda: not ended.wait(0.005))
            try:
                self.await_more()
                yield
            finally:
                ended.set()
            flow.result()

    def await_more(self, count=5):
        goal = self.confirmed + count
        eventually(lambda: self.confirmed >= goal, "confirms")

    def check(self, node):
        """The queue has what was confirmed, in order, and nothing else. It is left as it is."""

        def read(channel):
            # An earlier reader's messages may still be on their way back.
            whole = (self.confirmed, 0)
            eventually(lambda: counts(channel, self.queue) == whole, f"{self.confirmed} messages")
            deliveries = channel.consume(self.queue, inactivity_timeout=PATIENCE_S)
            for number in range(self.confirmed):
                intact = next(deliveries)[2] == self.body(number)
                assert intact, f"message {number} is missing or wrong"

        persistently([node], read)

    def check_own_copy(self, cluster, node):
        """Only the leader reads its own files."""
        self.check(cluster.await_whole().make_leader(node))
