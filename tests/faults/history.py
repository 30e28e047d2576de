"""What the clients sent and saw, and whether the promises explain it."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple


class Copy(NamedTuple):
    """One send of a message. A resend has the same number, on a later channel."""

    publisher: str
    number: int
    channel: int

    @property
    def message(self):
        return self.publisher, self.number


class Delivery(NamedTuple):
    consumer: str
    channel: int
    copy: Copy
    redelivered: bool
    intact: bool = True


@dataclass
class History:
    """Of one queue. Each consumer's deliveries are in the order in which it got them.

    A publisher numbers its messages, and starts each channel with the first that is unconfirmed.
    A queue that is not `shared` has one consumer, which works on one channel at a time.
    """

    deduplicates: bool
    shared: bool = False
    sent: list[Copy] = field(default_factory=list)
    confirmed: list[Copy] = field(default_factory=list)
    deliveries: list[Delivery] = field(default_factory=list)


def lost(history):
    # With deduplication, a confirm may stand for an earlier copy.
    def identity(copy):
        return copy.message if history.deduplicates else copy

    delivered = {identity(delivery.copy) for delivery in history.deliveries}
    return [copy for copy in history.confirmed if identity(copy) not in delivered]


def invented(history):
    sent = set(history.sent)
    return [seen for seen in history.deliveries if seen.copy not in sent or not seen.intact]


def _out_of_order(deliveries, line_of):
    latest = defaultdict(lambda: -1)
    for delivery in deliveries:
        line = line_of(delivery)
        if delivery.copy.number <= latest[line]:
            yield delivery
        latest[line] = delivery.copy.number


def _split_repeats(deliveries, identity):
    """The first delivery of each identity, and the others."""
    firsts, repeats = {}, []
    for delivery in deliveries:
        if identity(delivery) in firsts:
            repeats.append(delivery)
        else:
            firsts[identity(delivery)] = delivery
    return list(firsts.values()), repeats


def reordered(history):
    def between_channels(seen):
        return seen.copy.publisher, seen.copy.channel, seen.consumer, seen.channel

    if history.shared:
        # What another consumer held comes back behind later messages.
        unmarked = [seen for seen in history.deliveries if not seen.redelivered]
        return list(_out_of_order(unmarked, between_channels))
    firsts, _ = _split_repeats(history.deliveries, lambda seen: seen.copy.message)
    found = [
        *_out_of_order(history.deliveries, between_channels),
        *_out_of_order(firsts, lambda seen: seen.copy.publisher),
    ]
    return list(dict.fromkeys(found))


def stored_twice(history):
    if not history.deduplicates:
        return []
    copies, _ = _split_repeats(history.deliveries, lambda seen: seen.copy)
    return _split_repeats(copies, lambda seen: seen.copy.message)[1]


def unmarked_repeats(history):
    # Between two consumers nobody knows which delivery came first, but only one can have.
    unmarked = [seen for seen in history.deliveries if not seen.redelivered]
    _, twice_unmarked = _split_repeats(unmarked, lambda seen: seen.copy)
    _, repeats = _split_repeats(history.deliveries, lambda seen: (seen.consumer, seen.copy))
    return list(dict.fromkeys(twice_unmarked + [seen for seen in repeats if not seen.redelivered]))


CHECKS = {
    "lost": lost,
    "reordered": reordered,
    "stored twice": stored_twice,
    "repeated unmarked": unmarked_repeats,
    "invented": invented,
}


def violations(history):
    """The offending confirms or deliveries, by the name of each check that has some."""
    return {name: found for name, check in CHECKS.items() if (found := check(history))}
