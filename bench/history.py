"""A new consumer reads a topic from offset 0: from the journal, from the store and from the table.

docs/replay.md has the method. The stage "topics", of docs/offloading.md, runs only if it is named.
"""

import argparse
import json
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from confluent_kafka import TopicPartition
from confluent_kafka.cimpl import NewTopic

import measure
import stack
import usage
import workload
from harness import replay, wait_until
from storage import stores
from systems import Tarn
from workload import PARTITIONS, PROGRAMS, Load

COMMIT_SECONDS = 10
SMALL_JOURNAL = "64MiB"
STAGES = ["hot", "stuck", "offloaded", "table", "beside", "compacted", "sorted", "kafka"]
PLAIN = {"tarn.table": "false"}
STUCK = Load(records=10_000, seed=2, topic="bench.stuck")
NEIGHBOUR = Load(records=100_000, seed=3, topic="bench.neighbour")  # It fits into the small journal.
NEIGHBOUR_READS = 15
PINGS = 2000
BUSY_TOPICS = 1000
BUSY_BATCH_BYTES = 2000
BUSY_ROUNDS = 35  # Enough to fill the small journal, and then as many again to measure.


@dataclass
class Bench:
    stages: list[str]
    load: Load
    partitions: int
    hot_rate: float = 0  # Records a second.
    stored_bytes: int = 0


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench-history", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=[*STAGES, "topics"], action="append", help="may repeat")
    parser.add_argument("--records", type=int, default=17_000_000, help="of about 300 bytes")
    parser.add_argument("--partitions", type=int, default=PARTITIONS, help="of the topic")
    parser.add_argument(
        "--kafka-records", type=int, default=500_000, help="Kafka's sizes are scaled from these"
    )
    parser.add_argument(
        "--s3", type=float, metavar="DELAY_MS", help="store in S3, with a delay for each request"
    )
    return parser.parse_args()


def report(stage: str, text: str) -> None:
    print(f"{stage + ':':11}{text}", flush=True)


def size_bytes(*folders: Path) -> int:
    """Blocks in use, since Kafka's indexes are sparse files."""
    listing = subprocess.run(["du", "-scB1", *folders], stdout=subprocess.PIPE, check=False).stdout
    return int(listing.split()[-2])


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB"


# Reading


def consume_command(tarn: Tarn, load: Load, partitions: int) -> list[str]:
    words = (PROGRAMS / "consume", tarn.broker, load.topic, partitions, load.records, load.seed)
    return [str(word) for word in words]


def consume(tarn: Tarn, load: Load, partitions: int) -> dict[str, Any]:
    done = subprocess.run(consume_command(tarn, load, partitions), stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RuntimeError("the consumer failed")
    return dict(json.loads(done.stdout))


def read_all(bench: Bench, tarn: Tarn, stage: str, is_exact: bool) -> float:
    """Reports what it took, and gives the records a second."""
    pid, records = tarn.node.pid, bench.load.records
    usage.reset_peak(pid)
    cpu_before = usage.cpu_seconds(pid)
    read = consume(tarn, bench.load, bench.partitions)
    if is_exact and not read["is_exact"]:
        raise RuntimeError(f"{stage}: the values are not the bytes that were sent")
    rate = float(records / read["seconds"])
    report(
        stage,
        f"read {read['bytes'] / 1e9:.2f} GB in order{', byte for byte,' if is_exact else ''} "
        f"at {rate:,.0f} records a second"
        + (f", {rate / bench.hot_rate:.0%} of the hot rate" if bench.hot_rate else "")
        + f"; the node and its workers took {(usage.cpu_seconds(pid) - cpu_before) / records * 1e9:,.0f} ns "
        f"of CPU for each, and {usage.peak_bytes(pid) / 2**20:.0f} MiB",
    )
    return rate


def read_table(bench: Bench, tarn: Tarn, stage: str) -> None:
    replay.forget(tarn.node)
    read_all(bench, tarn, stage, is_exact=False)


def run_hot(bench: Bench) -> None:
    tarn = Tarn(COMMIT_SECONDS)
    tarn.flags = ("--set", "journal.hot-bytes=1TiB")
    load = replace(bench.load, topic="bench.hot")
    with tarn.running():
        tarn.node.create(load.topic, PLAIN, bench.partitions)
        workload.send(tarn.broker, load)
        bench.hot_rate = read_all(replace(bench, load=load), tarn, "hot", is_exact=True)


# A cold consumer beside hot ones


def ping_ms(tarn: Tarn) -> tuple[float, float]:
    """From sending one record to a consumer's having it: p50 and p99."""
    topic = "bench.pings"
    tarn.node.create(topic, PLAIN)
    producer = tarn.node.producer({"linger.ms": 0})
    waits = []
    with closing(tarn.node.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        for _ in range(1 + PINGS):
            started = time.monotonic()
            producer.produce(topic, b"ping")
            message = consumer.poll(measure.STALL_SECONDS)
            if message is None or message.error():
                raise RuntimeError("the hot consumer got no record")
            waits.append(time.monotonic() - started)
            producer.poll(0)
    tarn.node.run("drop", topic, "--purge")
    return measure.percentiles_ms(waits[1:])


def measure_hot_consumers(tarn: Tarn, company: str) -> None:
    p50, p99 = ping_ms(tarn)
    seconds = statistics.median(consume(tarn, NEIGHBOUR, 1)["seconds"] for _ in range(NEIGHBOUR_READS))
    report(
        "beside",
        f"{company}, hot consumers get a new record in {p50:.1f} ms at p50 and {p99:.1f} ms at p99, "
        f"and a backlog at {NEIGHBOUR.records / seconds:,.0f} records a second",
    )


def run_beside(bench: Bench, tarn: Tarn, source: str) -> None:
    """The cold client gives way, as one on another machine would. tarn's own work for it does not."""
    tarn.node.create(NEIGHBOUR.topic, PLAIN)
    workload.send(tarn.broker, NEIGHBOUR)
    measure_hot_consumers(tarn, "alone")
    command = ["chrt", "--idle", "0", *consume_command(tarn, bench.load, bench.partitions)]
    counter = "tarn_replay_bytes_total" if source == "table" else "tarn_offload_read_bytes_total"
    at_rest = tarn.node.metrics()[counter]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as cold:
        try:
            wait_until(lambda: tarn.node.metrics()[counter] > at_rest, what="the cold consumer to start")
            before, started = tarn.node.metrics()[counter], time.monotonic()
            measure_hot_consumers(tarn, f"with a cold consumer of the {source}")
            rate = (tarn.node.metrics()[counter] - before) / (time.monotonic() - started)
            ending = "" if cold.poll() is None else ", but ended early: use more --records"
        finally:
            cold.kill()
    report("beside", f"the cold consumer got {megabytes(rate)} a second meanwhile{ending}")
    tarn.node.run("drop", NEIGHBOUR.topic, "--purge")


# A node with a small journal


def committed_rows(tarn: Tarn, topic: str) -> int:
    snapshot = tarn.node.table(topic, "lake").current_snapshot()
    return int(snapshot.summary["total-records"] or 0) if snapshot and snapshot.summary else 0


@contextmanager
def stuck_table(tarn: Tarn) -> Iterator[None]:
    """A file stands where its data files' folder belongs, and its records are the journal's oldest."""
    tarn.node.create(STUCK.topic)
    obstacle = Path(tarn.node.table(STUCK.topic, "lake").location().removeprefix("file://"), "data")
    obstacle.parent.mkdir(parents=True, exist_ok=True)
    obstacle.touch()
    workload.send(tarn.broker, STUCK)
    yield
    stuck_rows = committed_rows(tarn, STUCK.topic)
    obstacle.unlink()
    wait_until(lambda: committed_rows(tarn, STUCK.topic) == STUCK.records, 120, "the stuck table to commit")
    report(
        "stuck",
        f"one table committed {tarn.row_count():,} rows while another could commit {stuck_rows:,} of its "
        f"{STUCK.records:,}; once mended, that one committed them all",
    )
    tarn.node.run("drop", STUCK.topic, "--purge")


def report_size(tarn: Tarn, stage: str) -> int:
    metrics, stored_bytes = tarn.node.metrics(), size_bytes(tarn.node.data)
    report(
        stage,
        f"the data folder has {megabytes(stored_bytes)}: journal {megabytes(metrics['tarn_journal_bytes'])}, "
        f"offloaded {megabytes(metrics['tarn_offload_bytes'])} "
        f"in {metrics['tarn_offload_objects']:.0f} objects",
    )
    return stored_bytes


def fill(bench: Bench, tarn: Tarn) -> None:
    with ExitStack() as during:
        if "stuck" in bench.stages:
            during.enter_context(stuck_table(tarn))
        started = time.monotonic()
        workload.send(tarn.broker, bench.load)
        rate = bench.load.records / (time.monotonic() - started)
        report("filling", f"{rate:,.0f} records a second went through a journal of {SMALL_JOURNAL}")
        tarn.node.flush(tarn.topic)


def pass_retention(tarn: Tarn) -> None:
    tarn.node.run("alter", tarn.topic, "--set", "retention.ms=1s")
    replay.expire(tarn.node, tarn.topic)

    def are_gone() -> bool:
        files = tarn.node.data.glob("store/offloaded/*/*")
        return not tarn.node.metrics()["tarn_offload_bytes"] and not any(files)

    wait_until(are_gone, 120, "expired objects to go")


def compact(tarn: Tarn) -> None:
    tarn.node.post(f"/api/v1/tables/{tarn.topic}/compact", json={}, timeout=3600).raise_for_status()


def run_small(bench: Bench, remote: stores.Remote | None) -> None:
    tarn = stores.StoredTarn(COMMIT_SECONDS, remote)
    tarn.flags += ("--set", f"journal.hot-bytes={SMALL_JOURNAL}")
    tarn.partitions = bench.partitions
    with tarn.running():
        fill(bench, tarn)
        if "offloaded" in bench.stages:
            report_size(tarn, "offloaded")
            read_all(bench, tarn, "offloaded", is_exact=True)
        if "beside" in bench.stages:
            run_beside(bench, tarn, "store")
        pass_retention(tarn)
        if "table" in bench.stages:
            bench.stored_bytes = report_size(tarn, "table")
            read_table(bench, tarn, "table")
        if "beside" in bench.stages:
            replay.forget(tarn.node)
            run_beside(bench, tarn, "table")
        if "compacted" in bench.stages:
            compact(tarn)
            read_table(bench, tarn, "compacted")
        if "sorted" in bench.stages:
            tarn.node.run("alter", tarn.topic, "--sort-by", "country, user_id")
            compact(tarn)
            read_table(bench, tarn, "sorted")


def run_topics() -> None:
    tarn = Tarn(COMMIT_SECONDS)
    tarn.flags = ("--set", f"journal.hot-bytes={SMALL_JOURNAL}")
    with tarn.running():
        names = [f"busy{number}" for number in range(BUSY_TOPICS)]
        admin = tarn.node.admin()
        # An idempotent one has only five requests in flight, each for one partition.
        producer = tarn.node.producer({"enable.idempotence": False})
        for created in admin.create_topics([NewTopic(name, 1, config=PLAIN) for name in names]).values():
            created.result(measure.STALL_SECONDS)
        for _ in range(2):
            started = time.monotonic()
            for _ in range(BUSY_ROUNDS):
                for name in names:
                    producer.produce(name, bytes(BUSY_BATCH_BYTES))
                if producer.flush(measure.STALL_SECONDS):
                    raise RuntimeError("records were not acknowledged")
            rate = BUSY_ROUNDS * BUSY_TOPICS * BUSY_BATCH_BYTES / (time.monotonic() - started)
        report("topics", f"{BUSY_TOPICS:,} busy topics took {rate / 1e6:.1f} MB a second")
        report_size(tarn, "topics")


def run_kafka(bench: Bench, records: int) -> None:
    """Its sink is slow, and both sizes grow in step with the records."""
    kafka = stack.KafkaConnect(COMMIT_SECONDS, stack.BROKER_HEAP_MIB, stack.CONNECT_HEAP_MIB)
    kafka.partitions = bench.partitions
    with kafka.running():
        workload.send(kafka.broker, replace(bench.load, records=records))
        measure.wait_for_commit(kafka, records)
        folders = kafka.folder.glob(f"log/{kafka.topic}-*"), kafka.folder.glob("warehouse")
        log, table = (size_bytes(*each) * bench.load.records / records for each in folders)
    scaling = f", scaled from {records:,} records" if records != bench.load.records else ""
    report("kafka", f"its log has {megabytes(log)} and the sink's table {megabytes(table)}{scaling}")
    if bench.stored_bytes:
        report(
            "kafka", f"past retention, tarn's data folder is {bench.stored_bytes / (log + table):.1%} of that"
        )


def main() -> None:
    options = parse_options()
    bench = Bench(options.only or STAGES, Load(options.records, seed=1), options.partitions)
    with measure.program(), ExitStack() as cleanup:
        report("machine", measure.machine())
        if bench.stages != ["topics"]:
            report("topic", f"{options.records:,} records in {bench.partitions} partitions")
        remote = None
        if options.s3 is not None:
            server = cleanup.enter_context(stores.s3_server())
            remote = cleanup.enter_context(stores.remote(server, options.s3 / 1000))
            # These two look into the data folder.
            bench.stages = [stage for stage in bench.stages if stage not in ("stuck", "kafka")]
        if "hot" in bench.stages:
            run_hot(bench)
        if set(bench.stages) - {"hot", "kafka", "topics"}:
            run_small(bench, remote)
        if "kafka" in bench.stages:
            run_kafka(bench, min(options.kafka_records, options.records))
        if "topics" in bench.stages:
            run_topics()


if __name__ == "__main__":
    main()
