"""A mirror copies a backlog from Apache Kafka. See docs/migration.md."""

import argparse
import tempfile
import time
from contextlib import closing
from pathlib import Path

import usage
import workload
from harness import Node, wait_until
from harness.kafka import Kafka
from workload import PARTITIONS, TOPIC, Load

TIMEOUT_SECONDS = 600
WAYS = {"into a table": [], "as a plain stream": ["--set", "tarn.table=false"]}


def copy(kafka: Kafka, node: Node, records: int, flags: list[str]) -> str:
    node.start()
    started = time.monotonic()
    node.run("mirror", "bench", kafka.kafka, *flags)
    wait_until(lambda: node.metrics()["tarn_stream_records_total"] == records, TIMEOUT_SECONDS)
    seconds = time.monotonic() - started
    worker = node.workers()[0]
    # A process's usage includes its children's.
    cpu, peak = usage.cpu_seconds(worker), usage.peak_bytes(worker)
    node_cpu, node_peak = usage.cpu_seconds(node.pid) - cpu, usage.peak_bytes(node.pid) - peak
    return (
        f"{records / seconds:,.0f} records and "
        f"{node.metrics()['tarn_stream_bytes_total'] / seconds / 1e6:.0f} MB a second; "
        f"worker {cpu:.1f} s of CPU and {peak / 2**20:.0f} MiB; "
        f"node {node_cpu:.1f} s and {node_peak / 2**20:.0f} MiB"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench-mirror", description=__doc__)
    parser.add_argument("--records", type=int, default=3_000_000, help="of about 300 bytes")
    records = parser.parse_args().records
    with tempfile.TemporaryDirectory(prefix="tarn-bench-") as folder, Kafka(Path(folder, "kafka")) as kafka:
        kafka.create(TOPIC, partitions=PARTITIONS)
        workload.send(kafka.kafka, Load(records, seed=1))
        for way, flags in WAYS.items():
            with closing(Node(Path(folder, way.split()[-1]))) as node:
                print(f"{way}: {copy(kafka, node, records, flags)}", flush=True)


if __name__ == "__main__":
    main()
