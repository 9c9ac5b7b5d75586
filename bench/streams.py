"""Kafka's own perf tools on a plain stream, beside Apache Kafka. See docs/benchmarks.md."""

import argparse
import mmap
import os
import re
import statistics
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

import usage
from harness.environment import ROOT, jars
from stack import KafkaStack
from systems import System, Tarn

MIB = 1 << 20
BROKER_HEAP_MIB = 1024  # As in Kafka's start script.
REQUESTS_IN_FLIGHT = 5  # The most that an idempotent producer has.
DISK_SECONDS = 1
TOOL_SECONDS = 600
CLIENT_JAVA = ["java", "-Xms512m", "-Xmx512m", "-XX:+UseSerialGC", "-Dlog4j2.level=ERROR"]


class Streams(Tarn):
    def __init__(self) -> None:
        super().__init__(commit_seconds=30)

    def _table_settings(self) -> dict[str, str]:
        return {}


class Broker(KafkaStack):
    name = "Kafka"

    def __init__(self) -> None:
        super().__init__(commit_seconds=0, broker_heap_mib=BROKER_HEAP_MIB)

    def _start_sink(self) -> None:
        """A stream has none."""


@dataclass
class Figures:
    mib_per_second: float
    cpu_seconds_per_gib: float
    p99_ms: float


def synced_mib_per_second(write_bytes: int) -> float:
    """Direct appends to a file beside the servers' data, each synced before the next."""
    with NamedTemporaryFile(dir=ROOT / "build") as file, mmap.mmap(-1, write_bytes) as block:
        block.write(os.urandom(write_bytes))
        descriptor = os.open(file.name, os.O_WRONLY | os.O_DIRECT)
        written, start = 0, time.monotonic()
        while (seconds := time.monotonic() - start) < DISK_SECONDS:
            written += os.write(descriptor, block)
            os.fdatasync(descriptor)
        os.close(descriptor)
    return written / MIB / seconds


def run_tool(system: System, tool: str, topic: str, *arguments: object) -> str:
    command = [*CLIENT_JAVA, "-cp", f"{jars('kafka-tools')}/*", f"org.apache.kafka.tools.{tool}"]
    command += ["--bootstrap-server", system.broker, "--topic", topic, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TOOL_SECONDS, check=False)
    if done.returncode != 0:
        raise RuntimeError(f"{tool} failed on {system.name}:\n{done.stdout}{done.stderr}")
    return done.stdout


def find(pattern: str, output: str) -> list[float]:
    """The numbers of the last match."""
    matches = list(re.finditer(pattern, output, re.MULTILINE))
    if not matches:
        raise RuntimeError(f"the tool did not finish as expected:\n{output}")
    return [float(group) for group in matches[-1].groups()]


def server_cpu(system: System) -> float:
    return sum(map(usage.cpu_seconds, system.processes().values()))


@contextmanager
def new_topic(system: System, partitions: int) -> Iterator[str]:
    name = f"stream-{time.monotonic_ns()}"
    configs = {"tarn.table": "false"} if isinstance(system, Tarn) else {"file.delete.delay.ms": "0"}
    admin = AdminClient({"bootstrap.servers": system.broker, "log_level": 0})
    admin.create_topics([NewTopic(name, partitions, 1, config=configs)])[name].result()
    yield name
    admin.delete_topics([name])[name].result()


def produce(system: System, topic: str, options: argparse.Namespace) -> Figures:
    before = server_cpu(system)
    output = run_tool(
        system, "ProducerPerformance", topic, "--num-records", options.records, "--throughput", -1,
        "--payload-file", options.payloads, "--command-property", f"batch.size={options.batch_bytes}",
    )  # fmt: skip
    cpu = server_cpu(system) - before
    rate, p99_ms = find(rf"^{options.records} records sent, .*?\(([\d.]+) MB/sec\).* (\d+) ms 99th", output)
    return Figures(rate, cpu / options.gib, p99_ms)


def consume(system: System, topic: str, options: argparse.Namespace) -> Figures:
    """The rate leaves out the time to join the group. The latency is from a producer to a consumer."""
    before = server_cpu(system)
    output = run_tool(system, "ConsumerPerformance", topic, "--num-records", options.records)
    cpu = server_cpu(system) - before
    (rate,) = find(rf", {options.records}, [\d.]+, \d+, \d+, ([\d.]+), [\d.]+$", output)
    p99_ms = float("nan")
    if options.trips:
        output = run_tool(
            system, "EndToEndLatency", topic, "--num-records", options.trips, "--producer-acks", "all",
            "--record-size", options.record_bytes,
        )  # fmt: skip
        (p99_ms,) = find(r" 99th = (\d+)", output)
    return Figures(rate, cpu / options.gib, p99_ms)


def write_payloads(path: Path, record_bytes: int) -> None:
    """The tool's own random values would take most of the client's CPU."""
    path.write_text("".join(os.urandom(record_bytes).hex()[:record_bytes] + "\n" for _ in range(1000)))


def report(results: dict[tuple[int, str, str], list[Figures]]) -> None:
    print("\n| partitions | tool | server | MiB/s | lowest to highest | CPU s/GiB | p99 ms |")
    print("|--:|---|---|--:|--:|--:|--:|")
    for (partitions, tool, server), runs in sorted(results.items()):
        rates = [run.mib_per_second for run in runs]
        cpu = statistics.median(run.cpu_seconds_per_gib for run in runs)
        p99_ms = statistics.median(run.p99_ms for run in runs)
        print(
            f"| {partitions} | {tool} | {server} | {statistics.median(rates):.0f} "
            f"| {min(rates):.0f} to {max(rates):.0f} | {cpu:.2f} | {p99_ms:.0f} |"
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--record-bytes", type=int, default=1000)
    parser.add_argument("--batch-bytes", type=int, default=16384, help="the producer's batch.size")
    parser.add_argument("--partitions", type=int, nargs="+", default=[1, 100])
    parser.add_argument("--rounds", type=int, default=3, help="measured ones")
    parser.add_argument("--warm-ups", type=int, default=1, help="rounds before those")
    parser.add_argument("--trips", type=int, default=5000, help="records sent singly, for the latency")
    parser.add_argument("--only", choices=["tarn", "kafka"])
    options = parser.parse_args()
    options.gib = options.records * options.record_bytes / (1 << 30)
    return options


def main() -> None:
    options = parse_options()
    systems = [system for system in (Streams(), Broker()) if options.only in (None, system.name.lower())]
    window = -(-REQUESTS_IN_FLIGHT * options.batch_bytes // mmap.PAGESIZE) * mmap.PAGESIZE
    for size in (window, REQUESTS_IN_FLIGHT * MIB):
        print(f"disk, synced every {size >> 10} KiB: {synced_mib_per_second(size):.0f} MiB/s", flush=True)
    results: dict[tuple[int, str, str], list[Figures]] = defaultdict(list)
    with ExitStack() as cleanup:
        options.payloads = Path(cleanup.enter_context(NamedTemporaryFile()).name)
        write_payloads(options.payloads, options.record_bytes)
        for system in systems:
            cleanup.enter_context(system.running())
        for number in range(-options.warm_ups, options.rounds):
            for partitions in options.partitions:
                for system in systems:
                    with new_topic(system, partitions) as topic:
                        for tool in (produce, consume):
                            figures = tool(system, topic, options)
                            print(
                                f"{system.name}, {partitions} partitions, {tool.__name__}: {figures}",
                                flush=True,
                            )
                            if number >= 0:
                                results[partitions, tool.__name__, system.name].append(figures)
                            os.sync()  # So that no run pays for the writes of the one before.
    report(results)


if __name__ == "__main__":
    main()
