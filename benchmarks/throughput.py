"""Records per CPU-second of a worker, whole analysis and checkpoints on, beside its peers on real Kafka.

Start-up is left out for every program. For ranwatch, training and a last checkpoint are included.
"""

import resource
import subprocess
import sys
import time
from contextlib import closing
from tempfile import TemporaryDirectory

from benchmarks.service import cpu_s, feed, options_parser, peak_mb, send_singly, workplace
from ranwatch.records import DATA_STREAMS, SCHEMAS
from ranwatch.streams.json_lines import with_iso_times
from tests.cluster.deployment import Deployment
from tests.programs import ROOT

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


def worker_rate(address, folder, stream, cells, rows, per_message):
    """Records per CPU-second, and peak memory."""
    with Deployment(address, folder, **{"kafka.partitions": 1}) as deployment:
        with deployment.publisher(per_message=per_message) as publisher:
            publisher.send("cells", cells)
            if per_message == 1:
                send_singly(
                    address, deployment.broker.topic(stream), rows[:-1], ["default"] * (rows.height - 1)
                )
            for piece in (rows[-1:] if per_message == 1 else rows).iter_slices(100_000):
                publisher.send(stream, piece)
            publisher.mark_end()
        with Deployment(address, folder, **{"kafka.partitions": 1}) as empty:
            idle = empty.start_worker().wait_until_ready()
            start_up_s = cpu_s(idle.process)
        worker = deployment.start_worker()
        while worker.records() < rows.height or worker.metric("ranwatch_lag_messages"):
            time.sleep(1)
        assert worker.records(outcome="accepted") == rows.height
        memory_mb, before_s = peak_mb(worker.process), children_cpu_s()
        worker.stop()
        used_s = children_cpu_s() - before_s - start_up_s
        with closing(deployment.broker.admin()) as admin:
            admin.delete_topics([deployment.broker.topic(stream)])
    return rows.height / used_s, memory_mb


def publish_rate(address, folder, stream, rows):
    """Of the command, from a CSV file and with its start-up."""
    with Deployment(address, folder) as deployment, TemporaryDirectory() as trace:
        with_iso_times(rows).write_csv(f"{trace}/{stream}.csv")
        before_s = children_cpu_s()
        deployment.run("publish", trace)
        with closing(deployment.broker.admin()) as admin:
            admin.delete_topics([deployment.broker.topic(stream)])
    return rows.height / (children_cpu_s() - before_s)


def children_cpu_s():
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    return used.ru_utime + used.ru_stime


def main():
    parser = options_parser(__doc__)
    parser.add_argument("--streams", nargs="+", default=DATA_STREAMS)
    parser.add_argument("--cells", nargs="+", type=int, default=[60, 5000, 50_000])
    parser.add_argument("--records", type=int, default=2_000_000)
    parser.add_argument("--per-message", nargs="+", type=int, default=[1, 500])
    options = parser.parse_args()
    with workplace(options) as (address, folder):
        for stream in options.streams:
            for cell_count in options.cells:
                # Two million rows of 60 cells would be four years.
                count = min(options.records, cell_count * 24 * 365) if stream == "kpis" else options.records
                cells, rows = feed(stream, cell_count, count, options.seed)
                is_first = stream == "mdt" and cell_count == options.cells[0]
                peers = peer_rates(
                    address, folder, stream, rows, PEER_RECORDS if is_first else ["quix_count"]
                )
                print(
                    f"{stream}, {cell_count:,} cells, {rows.height:,} records: "
                    + ", ".join(f"{peer} {rate:,.0f}" for peer, rate in peers.items())
                )
                for per_message in options.per_message:
                    rate, memory_mb = worker_rate(address, folder, stream, cells, rows, per_message)
                    ratios = ", ".join(f"{rate / other:.1f} x {peer}" for peer, other in peers.items())
                    print(f"  {per_message:3} per message: {rate:9,.0f} ({ratios}), {memory_mb:,.0f} MB")
                if cell_count == options.cells[0]:
                    print(f"  publish: {publish_rate(address, folder, stream, rows):,.0f}", flush=True)


if __name__ == "__main__":
    main()
