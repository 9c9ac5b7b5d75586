"""A new consumer reads a topic from offset 0: from the journal, from the store and from the table.

See docs/offloading.md and docs/replay.md. "kafka" measures only the size of its log and its sink's table.
"""

import argparse
import json
import subprocess
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import measure
import stack
import usage
import workload
from harness import replay, wait_until
from storage import stores
from workload import PARTITIONS, PROGRAMS, Load

COMMIT_SECONDS = 10
SMALL_JOURNAL = "64MiB"
SEED = 1
PLACES = ["journal", "offloaded", "s3", "table", "sorted", "kafka"]
REPLAYED = ["table", "sorted"]


@dataclass
class Result:
    stored_bytes: int
    records_a_second: float = 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench-history", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=PLACES, action="append", help="may repeat")
    parser.add_argument("--records", type=int, default=17_000_000, help="of about 300 bytes")
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each request, for s3")
    return parser.parse_args()


def size_bytes(*folders: Path) -> int:
    """Blocks in use, since Kafka's indexes are sparse files."""
    listing = subprocess.run(["du", "-scB1", *folders], stdout=subprocess.PIPE, check=False).stdout
    return int(listing.split()[-2])


def read_all(tarn: stores.StoredTarn, records: int) -> float:
    """Prints what it took, and gives the records a second."""
    pid = tarn.node.pid
    usage.reset_peak(pid)
    cpu_before = usage.cpu_seconds(pid)
    command = [str(PROGRAMS / "consume"), tarn.broker, tarn.topic, *map(str, (PARTITIONS, records, SEED))]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RuntimeError("the consumer failed")
    read = json.loads(done.stdout)
    print(
        f"  read {read['bytes'] / 1e9:.2f} GB at {read['bytes'] / read['seconds'] / 1e6:.0f} MB/s, with "
        f"{usage.cpu_seconds(pid) - cpu_before:.1f} s of CPU in the node and its workers, and "
        f"{usage.peak_bytes(pid) / 2**20:.0f} MiB",
        flush=True,
    )
    return float(records / read["seconds"])


def run_kafka(records: int) -> Result:
    kafka = stack.KafkaConnect(COMMIT_SECONDS, stack.BROKER_HEAP_MIB, stack.CONNECT_HEAP_MIB)
    with kafka.running():
        workload.send(kafka.broker, Load(records, SEED))
        measure.wait_for_commit(kafka, records)
        log_bytes, table_bytes = (size_bytes(kafka.folder / name) for name in ("log", "warehouse"))
    print(f"kafka: log {log_bytes / 1e6:,.0f} MB; the sink's table {table_bytes / 1e6:,.0f} MB", flush=True)
    return Result(log_bytes + table_bytes)


def run(place: str, options: argparse.Namespace) -> Result:
    with ExitStack() as stack:
        remote = None
        if place == "s3":
            server = stack.enter_context(stores.s3_server())
            remote = stack.enter_context(stores.remote(server, options.delay_ms / 1000))
        tarn = stores.StoredTarn(COMMIT_SECONDS, remote)
        tarn.flags += ("--set", f"journal.hot-bytes={'1TiB' if place == 'journal' else SMALL_JOURNAL}")
        if place in REPLAYED:
            tarn.flags += ("--set", "retention.ms=1s")
        stack.enter_context(tarn.running())
        started = time.monotonic()
        workload.send(tarn.broker, Load(options.records, SEED))
        rate = options.records / (time.monotonic() - started)
        tarn.node.flush(tarn.topic)
        if place == "sorted":
            tarn.node.run("alter", tarn.topic, "--sort-by", "country, user_id")
            tarn.node.post(f"/api/v1/tables/{tarn.topic}/compact", json={}, timeout=3600).raise_for_status()
        if place in REPLAYED:
            replay.expire(tarn.node, tarn.topic)
            wait_until(lambda: not tarn.node.metrics()["tarn_offload_bytes"], what="expired objects to go")
        stored_bytes = size_bytes(tarn.node.data)
        metrics = tarn.node.metrics()
        print(
            f"{place}: produced {rate:,.0f} records a second; "
            f"journal {metrics['tarn_journal_bytes'] / 1e6:,.0f} MB; "
            f"offloaded {metrics['tarn_offload_bytes'] / 1e6:,.0f} MB "
            f"in {metrics['tarn_offload_objects']:.0f} objects; data folder {stored_bytes / 1e6:,.0f} MB",
            flush=True,
        )
        return Result(stored_bytes, read_all(tarn, options.records))


def compare(results: dict[str, Result]) -> None:
    for place, result in results.items():
        if "journal" in results and place not in ("journal", "kafka"):
            share = result.records_a_second / results["journal"].records_a_second
            print(f"{place}: {result.records_a_second:,.0f} records a second, {share:.0%} of the journal's")
    if "table" in results and "kafka" in results:
        share = results["table"].stored_bytes / results["kafka"].stored_bytes
        print(f"with a short retention the data folder is {share:.0%} of Kafka's log and the sink's table")


def main() -> None:
    options = parse_options()
    with measure.program():
        print(f"{options.records:,} records in {PARTITIONS} partitions, on {measure.machine()}")
        places = options.only or PLACES
        compare({at: run_kafka(options.records) if at == "kafka" else run(at, options) for at in places})


if __name__ == "__main__":
    main()
