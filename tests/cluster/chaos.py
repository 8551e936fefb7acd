"""Workers on a real broker go through seeded faults, and must end with what `replay` gives.

The reference is a replay of the recorded topics, because ticks and forwarding make the order matter. With a
tidy delivery and no change of partitions it must also equal a replay of the trace itself.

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

import msgspec

from benchmarks.deployment import Deployment, running_kafka
from benchmarks.programs import ranwatch
from ranwatch.core.calendar import iso
from ranwatch.core.inventory import Inventory
from ranwatch.core.records import DATA_STREAMS
from ranwatch.monitors.registry import installed
from ranwatch.producers.simulator.delivery import DELIVERIES, delivered
from ranwatch.producers.simulator.faults import Fault
from ranwatch.producers.simulator.radio import Timing
from ranwatch.producers.simulator.saving import save
from ranwatch.producers.simulator.scenarios.outages import large_network
from ranwatch.streams.alerts import Alert
from ranwatch.streams.incidents.fold import incidents_of
from tests.cluster.mortal_worker import STEPS
from tests.harness import transitions

KINDS = (*STEPS, "kill", "freeze", "leave", "join", "broker", "transactions", "oversized", "partitions")
SECONDS_PER_FAULT = 11


INCIDENT_FIELDS = ("id", "state", "kind", "severity", "start", "end", "cells", "sources", "alert_ids")
OUTCOMES = ("accepted", "duplicate", "late", "rejected")


@dataclass
class Results:
    """What the workers made of the records, or a replay."""

    outcomes: Counter
    events: list
    incidents: list


@dataclass
class Verdict:
    sent: int
    live: Results
    replayed: Results
    kinds: list

    def check(self):
        assert len(self.replayed.events) >= 6
        # A crash can repeat the forwarding that follows a change of partitions.
        counted = self.live.outcomes.total()
        assert counted >= self.sent if "partitions" in self.kinds else counted == self.sent
        assert self.live.outcomes == self.replayed.outcomes
        assert sorted(set(self.live.events)) == self.replayed.events
        assert "freeze" in self.kinds or self.live.events == self.replayed.events
        assert self.live.incidents == self.replayed.incidents


def comparable(incidents):
    """Without the tilt advice, which depends on when the planner got its turn."""
    return sorted([str(incident[name]) for name in INCIDENT_FIELDS] for incident in incidents)


def replay_of(trace, cells):
    out = trace.with_name(f"{trace.name}-replayed")
    # Advice is not compared, and planning would be most of the replay's time.
    monitors = ",".join(name for name in installed() if name != "planner")
    ranwatch("replay", trace, "--out", out, "--no-report", f"--set=monitors={monitors}", timeout=3600)
    events = [json.loads(line) for line in (out / "alerts.jsonl").read_text().splitlines()]
    streams = json.loads((out / "summary.json").read_text())["streams"].values()
    incidents = incidents_of(msgspec.convert(events, list[Alert]), Inventory(cells))
    return Results(
        Counter({outcome: sum(counts[outcome] for counts in streams) for outcome in OUTCOMES}),
        transitions(events),
        comparable(json.loads(msgspec.json.encode(incidents))),
    )


def write_trace(folder, seed, cells, regions, duration_s, delivery):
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
    if delivery != "tidy":
        simulation = delivered(simulation, DELIVERIES[delivery], seed)
    return save(simulation, folder, {}, lambda *_, **__: None), simulation


class Cluster:
    def __init__(self, deployment, kafka, chosen, simulation):
        self.deployment, self.kafka, self.chosen, self.simulation = deployment, kafka, chosen, simulation
        self.partitions = deployment.settings.kafka.partitions
        self.extra_records = 0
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
        elif kind == "transactions":
            self.send_transactions()
        elif kind == "oversized":
            bad = json.dumps({"time": '"' * 3_200_000, "cell_id": "7"}).encode()
            self.deployment.produce(self.chosen.choice(DATA_STREAMS), bad)
            self.extra_records += 1
        elif kind == "partitions":
            self.partitions += self.chosen.randint(1, 2)
            self.deployment.raise_partitions(self.partitions, self.chosen.choice(DATA_STREAMS))
        else:
            if kind in STEPS:
                self.await_death(victim, kind)
            victim.stop() if kind == "leave" else victim.kill()
            self.workers.remove(victim)
            if len(self.workers) < 3:
                self.add_worker()

    def send_transactions(self):
        """One that would take every cell down is aborted. The next, for a region of its own, commits."""
        producer, topic = self.deployment.transactional_producer(), self.deployment.broker.topic("kpis")
        row = {"time": iso(self.simulation.end_ms), "users": 0, "dl_volume": 0, "availability": 0}
        producer.begin_transaction()
        for (region,), cells in self.simulation.cells.group_by("region"):
            lines = [json.dumps(row | {"cell_id": cell}) for cell in cells["cell_id"]]
            producer.send(topic, "\n".join(lines).encode(), region.encode())
        producer.flush()
        time.sleep(2)
        producer.abort_transaction()
        producer.begin_transaction()
        region = f"extra-{self.extra_records}"
        lines = [row | {"cell_id": f"{region}-cell"}, {"time": row["time"], "_tick": "end"}]
        producer.send(topic, "\n".join(map(json.dumps, lines)).encode(), region.encode())
        producer.commit_transaction()
        producer.close()
        self.extra_records += 1

    def outcomes(self):
        return Counter({one: int(sum(w.records(outcome=one) for w in self.workers)) for one in OUTCOMES})

    def await_end(self, sent):
        """Until all is counted and nothing changes any more. If it gives up, `Verdict` tells what lacks."""
        before, changed_s = None, time.monotonic()
        while True:
            self.settle()
            lag = sum(worker.metric("ranwatch_lag_messages") for worker in self.workers)
            if (now := (self.outcomes(), lag)) != before:
                before, changed_s = now, time.monotonic()
            if time.monotonic() - changed_s > (3 if now[0].total() >= sent and not lag else 120):
                return
            time.sleep(1)

    def await_death(self, victim, step):
        """At a checkpoint with an alert if one comes soon, else at any."""
        for order in (f"{step} alert", step):
            victim.order.write_text(order)
            deadline = time.monotonic() + 8
            while victim.process.poll() is None and time.monotonic() < deadline:
                time.sleep(0.1)


def run_chaos(
    kafka, folder, seed, kinds, cells=252, regions=12, delivery="tidy", pace_s=SECONDS_PER_FAULT, **settings
):
    chosen = random.Random(seed)
    duration_s = max(260, SECONDS_PER_FAULT * len(kinds))
    sent, simulation = write_trace(folder / "trace", seed, cells, regions, duration_s, delivery)
    with Deployment(
        kafka.address, folder, **{"kafka.partitions": 6, "kafka.checkpoint_s": 2}, **settings
    ) as deployment:
        cluster = Cluster(deployment, kafka, chosen, simulation)
        cluster.settle()
        speed = duration_s / (pace_s * len(kinds))
        publisher, log = deployment.start("publish", folder / "trace", "--speed", speed)
        started_s = time.monotonic()
        for number, kind in enumerate(kinds):
            time.sleep(max(0, started_s + pace_s * (number + chosen.random() / 2) - time.monotonic()))
            note = "" if publisher.poll() is None else ", after the feed's end; raise --pace"
            print(f"{time.monotonic() - started_s:5.0f} s  fault {number + 1}: {kind}{note}", flush=True)
            cluster.inflict(kind)
            cluster.settle()
        assert publisher.wait(600) == 0, log.read_text()
        sent += cluster.extra_records
        cluster.await_end(sent)
        outcomes = cluster.outcomes()
        deployment.run("record", "--out", folder / "recording", "--no-follow", timeout=3600)
        replayed = replay_of(folder / "recording", simulation.cells)
        for worker in cluster.workers:
            worker.stop()
        events, incidents = deployment.values("alerts"), deployment.incidents().values()
    if delivery == "tidy" and "partitions" not in kinds:
        direct = replay_of(folder / "trace", simulation.cells)
        assert (direct.events, direct.incidents) == (replayed.events, replayed.incidents)
        assert outcomes["accepted"] == sent - kinds.count("oversized")
    return Verdict(sent, Results(outcomes, transitions(events), comparable(incidents)), replayed, kinds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--pace", type=float, default=SECONDS_PER_FAULT, help="Seconds between faults.")
    parser.add_argument("--cells", type=int, default=252)
    parser.add_argument("--delivery", choices=["tidy", *DELIVERIES], default="untidy")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="A new folder for the logs and the recording."
    )
    options = parser.parse_args()
    kinds = [KINDS[number % len(KINDS)] for number in range(options.faults)]
    random.Random(options.seed).shuffle(kinds)
    with TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(exist_ok=True)
        with running_kafka(folder) as kafka:
            regions = max(options.cells // 21, 4)
            verdict = run_chaos(
                kafka, folder, options.seed, kinds, options.cells, regions, options.delivery, options.pace
            )
    live, replayed = verdict.live, verdict.replayed
    print(f"{verdict.sent:,} records sent; workers {dict(live.outcomes)}; replay {dict(replayed.outcomes)}")
    print(
        f"{len(set(live.events) & set(replayed.events))} of replay's {len(replayed.events)} events, "
        f"{len(set(live.events) - set(replayed.events))} others, "
        f"{len(live.events) - len(set(live.events))} repeated"
    )
    same = sum(incident in live.incidents for incident in replayed.incidents)
    print(f"{same} of replay's {len(replayed.incidents)} incidents, {len(live.incidents) - same} others")
    verdict.check()


if __name__ == "__main__":
    main()
