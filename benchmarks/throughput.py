"""Records per CPU-second of a worker, whole analysis and checkpoints on, beside its peers on real Kafka.

Start-up is left out for every program. For ranwatch, training and a last checkpoint are included.
"""

import subprocess
import sys
import time
from contextlib import closing
from tempfile import TemporaryDirectory

from benchmarks.deployment import Deployment
from benchmarks.programs import ROOT
from benchmarks.service import feed, options_parser, send_singly, workplace, write_trace
from benchmarks.usage import cost_of, cost_until_exit, cpu_s
from ranwatch.core.records import SCHEMAS

# A stream, and for KPIs their number.
FEEDS = ("mdt", "sinr", "handovers", "kpis:4", "kpis:25")
PEER_RECORDS = {"quix_count": 300_000, "faust_count": 40_000, "aiokafka_decode": 300_000}


def peer_rates(address, folder, stream, rows, peers):
    with Deployment(address, folder) as deployment:
        topic, rows = deployment.broker.topic("peers"), rows[: max(PEER_RECORDS.values())]
        with closing(deployment.broker.admin()) as admin:
            admin.create_topics({topic: {"num_partitions": 1}}, wait_for_metadata=True)
        send_singly(address, topic, rows, rows[SCHEMAS[stream].cell_column])
    rates = {}
    for peer in peers:
        python = ROOT / ".venv/peers/bin/python" if peer == "quix_count" else sys.executable
        command = [
            python,
            ROOT / f"benchmarks/peers/{peer}.py",
            address,
            topic,
            str(min(PEER_RECORDS[peer], rows.height)),
            folder / topic,
        ]
        rates[peer] = float(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, check=True).stdout)
    return rates


def worker_rate(address, folder, stream, cells, rows, per_message, program=None, **settings):
    """Records per CPU-second, and peak memory. `program` is the `ranwatch` of another installation."""
    other = {"program": [program], "env": {"PYTHONPATH": ""}} if program else {}
    with Deployment(address, folder, **{"kafka.partitions": 1}, **settings) as deployment:
        with deployment.publisher(per_message=per_message) as publisher:
            publisher.send("cells", cells)
            if per_message == 1:
                send_singly(
                    address, deployment.broker.topic(stream), rows[:-1], ["default"] * (rows.height - 1)
                )
            for piece in (rows[-1:] if per_message == 1 else rows).iter_slices(100_000):
                publisher.send(stream, piece)
            publisher.mark_end()
        worker = deployment.start_worker(**other)
        # Of this very process, since two starts can differ by a tenth of a whole run.
        while "Assigned partitions" not in worker.log.read_text() and worker.process.poll() is None:
            time.sleep(0.01)
        start_up_s = cpu_s(worker.process)
        while worker.records() < rows.height or worker.metric("ranwatch_lag_messages"):
            time.sleep(1)
        assert worker.records(outcome="accepted") == rows.height
        worker.process.terminate()
        used_s, memory_mb = cost_until_exit(worker.process)
        with closing(deployment.broker.admin()) as admin:
            admin.delete_topics([deployment.broker.topic(stream)])
    return rows.height / (used_s - start_up_s), memory_mb


def command_rates(address, folder, stream, cells, rows):
    """Of `publish` from a CSV file with its inventory, and of `record`."""
    costs_s = []
    for cell_rows, records in ((cells[:1], rows[:1]), (cells, rows)):
        with Deployment(address, folder) as deployment, TemporaryDirectory() as trace:
            write_trace(trace, stream, cell_rows, records)
            commands = ["publish", trace], ["record", "--no-follow", "--out", f"{trace}/recorded"]
            costs_s.append([cost_of(*command, *deployment.options)[0] for command in commands])
            with closing(deployment.broker.admin()) as admin:
                admin.delete_topics([deployment.broker.topic(stream)])
    return [rows.height / (used_s - start_up_s) for start_up_s, used_s in zip(*costs_s, strict=True)]


def compare(address, folder, options, name, cell_count):
    stream, _, kpis = name.partition(":")
    # Two million rows of 60 cells would be four years.
    count = min(options.records, cell_count * 24 * 365) if kpis else options.records
    cells, rows = feed(stream, cell_count, count, options.seed, int(kpis or 4))
    is_first = stream == "mdt" and cell_count == options.cells[0]
    peers = peer_rates(address, folder, stream, rows, PEER_RECORDS if is_first else ["quix_count"])
    listed = ", ".join(f"{peer} {rate:,.0f}" for peer, rate in peers.items())
    print(f"{name}, {cell_count:,} cells, {rows.height:,} records: {listed}")
    for per_message in options.per_message:
        rate, memory_mb = worker_rate(address, folder, stream, cells, rows, per_message)
        ratios = ", ".join(f"{rate / other:.1f} x {peer}" for peer, other in peers.items())
        print(f"  {per_message:3} per message: {rate:9,.0f} ({ratios}), {memory_mb:,.0f} MB")
        if options.beside:
            other, memory_mb = worker_rate(address, folder, stream, cells, rows, per_message, options.beside)
            print(f"  {'the other':>15}: {other:9,.0f} (ours is {rate / other:.2f} x), {memory_mb:,.0f} MB")
        if options.bare:
            idle = "[clusters]" if stream == "sinr" else "[mobility]"
            bare, _ = worker_rate(address, folder, stream, cells, rows, per_message, monitors=idle)
            print(f"  {'no monitors':>15}: {bare:9,.0f}")
    published, recorded = command_rates(address, folder, stream, cells, rows)
    print(f"  publish: {published:,.0f}, record: {recorded:,.0f}", flush=True)


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--feeds", nargs="+", default=FEEDS, choices=FEEDS)
    parser.add_argument("--cells", nargs="+", type=int, default=[60, 5000, 50_000])
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--per-message", nargs="+", type=int, default=[1, 500])
    parser.add_argument("--beside", metavar="PROGRAM", help="the `ranwatch` of another version, to compare")
    parser.add_argument("--bare", action="store_true", help="also run with the stream's monitors off")
    options = parser.parse_args()
    with workplace(options) as (address, folder):
        for name in options.feeds:
            for cell_count in options.cells:
                compare(address, folder, options, name, cell_count)


if __name__ == "__main__":
    main()
