"""Strikes a cluster under load with faults, and checks its clients' history. See scripts/faults."""

import itertools
import logging
import random
import statistics
import sys
import time
from collections import Counter, defaultdict
from pathlib import Path

import faults
from history import CHECKS, violations
from machines import Site
from traffic import Traffic

# The share of faults that strike while the cluster is still recovering from the one before.
HASTY_SHARE = 0.3


class Run:
    def __init__(self, folder, seed):
        self._folder = folder
        self._chance = random.Random(seed)
        self._site = Site(folder)
        self._traffic = Traffic(self._site, seed)
        self._counts = Counter()
        self._silences_s = defaultdict(list)

    def perform(self, count):
        self._site.start()
        self._traffic.start()
        try:
            for number, fault in enumerate(itertools.islice(faults.schedule(self._chance), count)):
                hasty = self._chance.random() < HASTY_SHARE and number >= len(faults.ESSENTIAL)
                # A second wipe before the first is mended would be the loss of a majority.
                self._strike(number + 1, fault, hasty and fault.strike is not faults.wipe)
            self._site.await_whole()
            self._traffic.finish()
        finally:
            self._traffic.stop()
        for node in self._site.nodes:
            node.stop()

    def _strike(self, number, fault, hasty):
        if not hasty:
            self._site.await_whole()
            self._traffic.await_confirm()
        time.sleep(self._chance.uniform(0, 0.2))
        leader = self._site.leader_by_its_own_word()
        followers = self._chance.sample([n for n in self._site.nodes if n is not leader], 2)
        victim, *others = [leader, *followers] if fault.on_leader else [*followers, leader]
        when = f"{time.strftime('%H:%M:%S', time.gmtime())}.{int(time.time() % 1 * 1000):03}"
        print(f"{when} {number:4} {fault.name} ({victim}{', in haste' * hasty})", flush=True)

        struck_at = time.monotonic()
        with fault.strike(victim, others):
            # In haste, the others may be no majority until the fault is mended.
            if not hasty:
                self._traffic.await_confirm()
                self._silences_s[fault.name].append(self._traffic.longest_silence_s(struck_at))
            mend_at = struck_at + self._chance.uniform(0, 1.2)
            time.sleep(max(0, mend_at - time.monotonic()))
        self._counts[fault.name] += 1

    def report_faults(self):
        print(f"\n{'Fault':32}{'Count':>6}   Seconds without a confirm: median, longest")
        for name in (fault.name for fault in faults.FAULTS if self._counts[fault.name]):
            times = self._silences_s[name]
            figures = f"{statistics.median(times):8.2f}{max(times):8.2f}" if times else ""
            print(f"{name:32}{self._counts[name]:6}{figures}")
        print(f"{'All':32}{self._counts.total():6}")

    def check(self):
        """Prints what each queue saw, and returns whether all is well."""
        columns = ["confirmed", "resent", "redelivered", *CHECKS]
        print(f"\n{'Queue':14}", *(f"{title:>9}" for title in columns), sep="  ")
        offences = []
        for queue, history in self._traffic.histories.items():
            found = violations(history)
            figures = [
                len(history.confirmed),
                len(history.sent) - len({copy.message for copy in history.sent}),
                sum(delivery.redelivered for delivery in history.deliveries),
                *(len(found.get(name, [])) for name in CHECKS),
            ]
            cells = (f"{n:{max(9, len(title))}}" for n, title in zip(figures, columns, strict=True))
            print(f"{queue:14}", *cells, sep="  ")
            offences += [f"{queue}: {name}: {cases[:3]}" for name, cases in found.items()]
            if not history.confirmed:
                offences.append(f"{queue}: nothing was confirmed")
            if found:
                self._save(queue, history)
        print(*offences, sep="\n")
        return not offences

    def _save(self, queue, history):
        with (self._folder / f"{queue}.history").open("w") as file:
            for kind in ("sent", "confirmed", "deliveries"):
                file.writelines(f"{kind} {event}\n" for event in getattr(history, kind))


def main(folder, count, seed):
    # pika logs each lost connection.
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    run = Run(Path(folder), int(seed))
    try:
        run.perform(int(count))
    finally:
        run.report_faults()
    return 0 if run.check() else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
