"""Workers on a real broker go through seeded faults, and must end with what `replay` gives.

`python -m tests.cluster.chaos --faults 50` is the long run; the tests do a short one.
"""

import argparse
import json
import random
import signal
import sys
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.radio import Timing
from ranwatch.producers.simulator.saving import save
from ranwatch.producers.simulator.scenarios.outages import large_network
from tests.cluster.deployment import Deployment, running_kafka
from tests.cluster.mortal_worker import STEPS
from tests.harness import transitions
from tests.programs import ranwatch, wait_for

KINDS = (*STEPS, "kill", "freeze", "leave", "join", "broker")
SECONDS_PER_FAULT = 11


@dataclass
class Verdict:
    sent: int
    accepted: int
    expected: list
    published: list
    repeats_allowed: bool

    def check(self):
        assert self.accepted == self.sent
        assert sorted(set(self.published)) == self.expected
        assert self.repeats_allowed or self.published == self.expected


def write_trace(folder, seed, cells, regions, duration_s):
    """All four streams, with a cell that dies for a minute every fifteen seconds."""
    chosen, timing = random.Random(seed), Timing(duration_s, kpi_period_s=10)
    starts_s = range(140, duration_s - 30, 15)
    cell_ids = chosen.sample(
        large_network(cells, seed=seed, regions=regions).cells["cell_id"].to_list(), len(starts_s)
    )
    faults = [
        Fault(cell_id, start_s, start_s + 60) for cell_id, start_s in zip(cell_ids, starts_s, strict=True)
    ]
    simulation = large_network(
        cells, seed=seed, regions=regions, timing=timing, users_per_cell=8, speed_kmh=30, faults=faults
    )
    return save(simulation, folder, {}, lambda *_, **__: None)


class Cluster:
    def __init__(self, deployment, kafka, chosen):
        self.deployment, self.kafka, self.chosen = deployment, kafka, chosen
        self.workers = []
        for _ in range(3):
            self.add_worker()

    def add_worker(self):
        order = self.deployment.folder / f"die-at-{time.monotonic_ns()}"
        program = (sys.executable, "-m", "tests.cluster.mortal_worker")
        worker = self.deployment.start_worker(program=program, env={"DIE_AT": str(order)})
        worker.order = order
        self.workers.append(worker)

    def settle(self):
        for worker in self.workers:
            worker.wait_until_ready()

    def inflict(self, kind):
        victim = self.chosen.choice(self.workers)
        if kind == "join":
            self.add_worker()
        elif kind == "freeze":
            victim.process.send_signal(signal.SIGSTOP)
            time.sleep(self.deployment.settings.kafka.session_timeout_s + 5)
            victim.process.send_signal(signal.SIGCONT)
        elif kind == "broker":
            self.kafka.stop(cleanly=True)
            self.kafka.start()
        else:
            if kind in STEPS:
                self.await_death(victim, kind)
            victim.stop() if kind == "leave" else victim.kill()
            self.workers.remove(victim)
            if len(self.workers) < 3:
                self.add_worker()

    def await_death(self, victim, step):
        """At a checkpoint with an alert if one comes soon, else at any."""
        for order in (f"{step} alert", step):
            victim.order.write_text(order)
            deadline = time.monotonic() + 8
            while victim.process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.1)


def run_chaos(kafka, folder, seed, kinds, cells=252, regions=12, **settings):
    chosen = random.Random(seed)
    duration_s = max(260, SECONDS_PER_FAULT * len(kinds))
    sent = write_trace(folder / "trace", seed, cells, regions, duration_s)
    replayed = ranwatch(
        "replay", folder / "trace", "--set", "monitors=" + settings.get("monitors", ""), timeout=3600
    )
    expected = transitions(map(json.loads, replayed.stdout.splitlines()))
    assert len(expected) >= 6
    with Deployment(
        kafka.address, folder, **{"kafka.partitions": 6, "kafka.checkpoint_s": 2}, **settings
    ) as deployment:
        cluster = Cluster(deployment, kafka, chosen)
        cluster.settle()
        speed = duration_s / (SECONDS_PER_FAULT * len(kinds))
        publisher, log = deployment.start("publish", folder / "trace", "--speed", speed)
        started_s = time.monotonic()
        for number, kind in enumerate(kinds):
            time.sleep(
                max(0, started_s + SECONDS_PER_FAULT * (number + chosen.random() / 2) - time.monotonic())
            )
            print(f"{time.monotonic() - started_s:5.0f} s  fault {number + 1}: {kind}", flush=True)
            cluster.inflict(kind)
            cluster.settle()
        assert publisher.wait(600) == 0, log.read_text()
        wait_for(lambda: sum(worker.records() for worker in cluster.workers) >= sent, "every record", 300)
        wait_for(
            lambda: not any(worker.metric("ranwatch_lag_messages") for worker in cluster.workers),
            "the slow lanes",
        )
        cluster.settle()
        accepted = sum(worker.records(outcome="accepted") for worker in cluster.workers)
        for worker in cluster.workers:
            worker.stop()
        published = transitions(deployment.values("alerts"))
        refused = Counter(
            (row["stream"], row["reason"], json.loads(row["record"])["time"])
            for row in deployment.values("rejected")
        )
        print(*(f"{count} refused: {what}" for what, count in refused.most_common(20)), sep="\n")
    return Verdict(sent, int(accepted), expected, published, "freeze" in kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kinds = [KINDS[number % len(KINDS)] for number in range(options.faults)]
    random.Random(options.seed).shuffle(kinds)
    with TemporaryDirectory() as folder, running_kafka(Path(folder)) as kafka:
        verdict = run_chaos(kafka, Path(folder), options.seed, kinds)
    repeated = sum(count - 1 for count in Counter(verdict.published).values())
    print(f"{verdict.accepted:,} of {verdict.sent:,} records accepted")
    print(
        f"{len(set(verdict.published) & set(verdict.expected))} of replay's {len(verdict.expected)} events, "
        f"{len(set(verdict.published) - set(verdict.expected))} others, {repeated} repeated"
    )
    verdict.check()


if __name__ == "__main__":
    main()
