"""The benchmark's cases. A new case is a new row."""

from dataclasses import dataclass

from .lifecycle import (
    DEDUPLICATED,
    KEYED,
    TIMERS,
    KeysInFlight,
    PendingDelays,
    RememberedIds,
    StuckKey,
)
from .model import HOLDFAST, PEERS, PLAIN
from .procedures import Backlog, Connections, Flow, Idle, Procedure, Queues, Reclaim, SlowSyncFlow
from .replicated import ClusterFlow, Failover, Steady
from .targets import Batches, Target, Times, TimesOrDisk, Under

EVERY_BROKER = (HOLDFAST, *PEERS)
# For a case without queues, the two kinds of RabbitMQ queue are the same broker.
NO_QUEUES = (HOLDFAST, "classic")
ALONE = (HOLDFAST,)
QUORUM = ("quorum",)
REPLICATED = (HOLDFAST, *QUORUM)
SYNC_MS = 5
PLAIN_CASE = "1k"
HALF_OF_PLAIN = Times(0.5, (PLAIN,))


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    procedure: Procedure
    targets: list[Target]
    brokers: tuple[str, ...] = EVERY_BROKER
    only_when_named: bool = False


def _small_and_soon_ready(first_step: str) -> list[Target]:
    memory = [Under(128, "peak_mib", step) for step in (first_step, "restart")]
    return [*memory, Under(2, "ready_s", "restart")]


# The generator's defaults are 1 KiB, one queue, a window of 1,000 and a prefetch of 1,000.
CASES = [
    Case("16b", "16 B, window 1,000", Flow("--size 16"), [Times(20)]),
    Case(PLAIN_CASE, "1 KiB, window 1,000", Flow(""), [Times(10)]),
    Case("100-queues", "1 KiB over 100 queues", Flow("--queues 100"), [Times(10)]),
    Case("fanout", "1 KiB fan-out to 10 queues", Flow("--routing fanout --queues 10"), [Times(10)]),
    Case(
        "topic",
        "1 KiB through 10,000 topic bindings to 10 queues",
        # RabbitMQ takes longer to delete these bindings than to start anew.
        Flow("--routing topic --bindings 10000 --queues 10", shares_peer=False),
        [Times(10)],
    ),
    Case("64k", "64 KiB, window 1,000", Flow("--size 65536"), [Times(2)]),
    Case("await-1", "1 publisher awaiting each confirm", Flow("--window 1"), [Times(2, QUORUM)]),
    Case(
        "await-64",
        "64 publishers awaiting each confirm",
        Flow("--window 1 --publishers 64"),
        [Times(4, QUORUM)],
    ),
    Case(
        "latency",
        "1 KiB at 10,000/s",
        Flow("--rate 10000"),
        [Times(3, QUORUM, "delivery_p99_ms")],
    ),
    Case(
        "queue-ttl",
        "1 KiB, with a TTL on the queue",
        Flow("--queue-arg x-message-ttl=60000"),
        [HALF_OF_PLAIN, Times(5)],
    ),
    Case(
        "message-ttl",
        "1 KiB, with a TTL on each message",
        Flow("--expiration 60000"),
        [HALF_OF_PLAIN, Times(5)],
    ),
    Case(
        "priorities",
        "1 KiB, priorities 0 to 5 at random",
        # A quorum queue has its two levels unasked, and refuses the argument.
        Flow("--priorities 6", classic_options="--queue-arg x-max-priority=5"),
        [HALF_OF_PLAIN, Times(5)],
    ),
    Case("dedup", "1 KiB, each with a new id", Flow(DEDUPLICATED), [HALF_OF_PLAIN], ALONE),
    Case(
        "keys",
        "1 KiB in order for each of 10,000 keys, to 4 consumers",
        Flow(f"--keys 10000 --consumers 4 {KEYED}"),
        [HALF_OF_PLAIN],
        ALONE,
    ),
    Case("dead-reject", "1 KiB, rejected and dead-lettered", Flow("--via reject"), [Times(5)]),
    Case(
        "dead-ttl", "1 KiB, dead-lettered after 20 ms", Flow("--via expiry --delay 20"), [Times(5)]
    ),
    Case(
        "timers",
        "Delays of 1 ms to 2 s, at 10,000/s",
        Flow(TIMERS),
        [Under(10, "lateness_p99_ms")],
        ALONE,
    ),
    Case(
        "slow-sync",
        f"1 KiB, window 1,000, each sync {SYNC_MS} ms slower",
        SlowSyncFlow("", SYNC_MS),
        [Batches(1 / 3, 1000, SYNC_MS)],
        ALONE,
    ),
    Case(
        "slow-sync-64",
        f"64 publishers awaiting each confirm, each sync {SYNC_MS} ms slower",
        SlowSyncFlow("--window 1 --publishers 64", SYNC_MS),
        [Batches(1 / 3, 64, SYNC_MS)],
        ALONE,
    ),
    Case(
        "backlog",
        "10 million x 1 KiB (RabbitMQ: 2 million), kill -9, cold drain",
        Backlog(10_000_000, peer_count=2_000_000),
        [
            TimesOrDisk(Times(8, step="fill"), 0.7),
            Under(64, "peak_mib", "fill"),
            Under(2, "ready_s", "drain"),
            TimesOrDisk(Times(8, step="drain"), 0.7),
            Under(64, "peak_mib", "drain"),
        ],
    ),
    Case(
        "reclaim",
        "10 million x 1 KiB, drained with every thousandth left unacked",
        Reclaim(10_000_000, leave_every=1000),
        [Under(10, "disk_left_percent"), Under(64, "peak_mib")],
        ALONE,
    ),
    Case(
        "many-delays",
        "10 million pending delays of 1 to 6 hours, kill -9",
        PendingDelays(10_000_000),
        [*_small_and_soon_ready("fill"), Under(10, "lateness_p99_ms", "restart")],
        ALONE,
    ),
    Case(
        "many-ids",
        "10 million ids in the window, kill -9, a sample resent",
        RememberedIds(10_000_000),
        _small_and_soon_ready("fill"),
        ALONE,
    ),
    Case(
        "many-keys",
        "A million keys in flight, kill -9",
        KeysInFlight(1_000_000),
        _small_and_soon_ready("hold"),
        ALONE,
    ),
    Case(
        "stuck-key",
        "10,000 messages behind 5 million of a stuck key",
        StuckKey(5_000_000, other_count=10_000),
        [Under(128, "peak_mib")],
        ALONE,
    ),
    Case("idle", "No clients", Idle(), [Under(16, "peak_mib"), Under(0.2, "ready_s")], NO_QUEUES),
    Case(
        "connections",
        "10,000 idle connections",
        Connections(10_000),
        [Under(256, "peak_mib")],
        NO_QUEUES,
    ),
    Case("queues", "100,000 durable queues", Queues(100_000), [Under(256, "peak_mib")], ALONE),
    Case(
        "cluster-1k",
        "Three nodes: 1 KiB, window 1,000, through the leader",
        ClusterFlow(""),
        [Times(10, QUORUM)],
        REPLICATED,
    ),
    Case(
        "cluster-follower",
        "Three nodes: 1 KiB, window 1,000, through a follower",
        ClusterFlow("", through_follower=True),
        [Times(5, QUORUM)],
        REPLICATED,
    ),
    Case(
        "cluster-await-1",
        "Three nodes: 1 publisher awaiting each confirm",
        ClusterFlow("--window 1"),
        [Times(2, QUORUM)],
        REPLICATED,
    ),
    Case(
        "cluster-failover",
        "Three nodes: from kill -9 of the leader to the next confirm",
        Failover(9, peer_rounds=3),
        [Under(1, "failover_s")],
        REPLICATED,
    ),
    Case(
        "cluster-steady",
        "Three nodes: ten minutes at full load; runs only when named",
        Steady(600),
        [Under(1, "elections")],
        ALONE,
        only_when_named=True,
    ),
]
