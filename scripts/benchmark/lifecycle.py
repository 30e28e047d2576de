"""The ways to measure what timers, ids and keys cost in memory and in a restart."""

from dataclasses import dataclass

from . import generator
from .brokers import Broker, Holdfast
from .model import BenchError, Settings, Steps
from .procedures import Procedure

BODY_SIZE = 128
# With the records and index rows of one message, and room for merges.
DISK_BYTES_EACH = 600
HOUR_MS = 3_600_000
RESENT_COUNT = 10_000
KEYED = "--queue-arg x-ordering-key=key"
DEDUPLICATED = "--ids --queue-arg x-message-deduplication=true"
TIMERS = "--via delay --delay 1 --delay-max 2000 --rate 10000"


@dataclass(frozen=True)
class _Counted(Procedure):
    count: int

    def disk_needed(self, settings: Settings) -> int:
        return settings.scaled(self.count) * DISK_BYTES_EACH


class PendingDelays(_Counted):
    """Fill with delays of hours, kill -9, count them, and run short timers beside them."""

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        assert isinstance(broker, Holdfast)
        count = settings.scaled(self.count)
        broker.start()
        options = f"--mode fill --count {count} --size {BODY_SIZE} --name far"
        options += f" --via delay --delay {HOUR_MS} --delay-max {6 * HOUR_MS}"
        fill = generator.run(settings, broker, options)
        ready_s = broker.restart()
        timers = generator.run(settings, broker, f"{TIMERS} --seconds {settings.seconds}")
        if (pending := broker.delayed_count("far.x-delayed-message")) != count:
            raise BenchError(f"{pending} of {count} delayed messages are pending after the restart")
        return {"fill": fill, "restart": timers | {"ready_s": ready_s}}


class RememberedIds(_Counted):
    """Publish and consume, kill -9, and resend an even sample, which the queue must not take."""

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        count = settings.scaled(self.count)
        options = f"--count {count} --size {BODY_SIZE} {DEDUPLICATED}"
        options += f" --queue-arg x-cache-ttl={HOUR_MS}"
        broker.start()
        fill = generator.run(settings, broker, options)
        ready_s = broker.restart()
        options += f" --mode resend --sample {max(1, count // RESENT_COUNT)}"
        resend = generator.run(settings, broker, options)
        return {"fill": fill, "restart": resend | {"ready_s": ready_s}}


class KeysInFlight(_Counted):
    """Fill with a key each, hold all unacked at once, kill -9, and drain."""

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        count = settings.scaled(self.count)
        options = f"--count {count} --size {BODY_SIZE} --keys {count} {KEYED}"
        broker.start()
        generator.run(settings, broker, f"{options} --mode fill")
        options += " --mode drain --consumers 4"
        with generator.held(settings, broker, f"{options} --prefetch 0 --leave-unacked 1") as hold:
            pass
        ready_s = broker.restart()
        drain = generator.run(settings, broker, options)
        return {"hold": hold, "restart": drain | {"ready_s": ready_s}}


@dataclass(frozen=True)
class StuckKey(_Counted):
    """`count` messages of a key whose first is never acked, and other keys' behind them."""

    other_count: int

    def measure(self, settings: Settings, broker: Broker) -> Steps:
        stuck = settings.scaled(self.count)
        options = f"--count {stuck + settings.scaled(self.other_count)} --stuck {stuck}"
        options += f" --size {BODY_SIZE} --keys 1000 {KEYED}"
        broker.start()
        generator.run(settings, broker, f"{options} --mode fill")
        return {"": generator.run(settings, broker, f"{options} --mode drain --consumers 4")}
