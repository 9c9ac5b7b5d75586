"""Compares tarn with Kafka and its Iceberg sink, and with the floor. See docs/benchmarks.md."""

import argparse
import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace

import measure
import stack
import workload
from systems import System, Tarn
from workload import STEADY_RATE, Load

MB = 1e6


@dataclass
class Result:
    name: str
    records: int
    ingest: measure.Ingest
    latency: measure.Latency | None
    contents: workload.Contents

    @property
    def cpu_seconds(self) -> float:
        return sum(self.ingest.cpu_seconds.values())

    @property
    def peak_mb(self) -> float:
        return sum(self.ingest.peak_bytes.values()) / MB


def run(system: System, load: Load, steady_seconds: int) -> Result:
    steady = replace(load, records=STEADY_RATE * steady_seconds, seed=load.seed + 1, rate=STEADY_RATE)
    measure.say(f"{system.name}: starting")
    with system.running():
        measure.warm_up(system)
        ingest = measure.ingest(system, load)
        latency = measure.latency(system, steady) if steady_seconds else None
        measure.say(f"{system.name}: checking the table")
        contents = workload.check(system.table(), [measure.WARM_UP, load, steady])
    return Result(system.name, load.records, ingest, latency, contents)


def figures(result: Result) -> dict[str, float]:
    found = {
        "CPU seconds": result.cpu_seconds,
        "peak memory, MB": result.peak_mb,
        "table, MB": result.ingest.table_bytes / MB,
        "seconds until all are acknowledged": result.ingest.acknowledged_seconds,
        "seconds until all are committed": result.ingest.committed_seconds,
    }
    if latency := result.latency:
        pairs = {
            "acknowledgement": latency.acknowledgement,
            "freshness of the newest view": latency.freshness.get("live", latency.freshness["lake"]),
            "freshness of the committed table": latency.freshness["lake"],
        }
        for title, (p50, p99) in pairs.items():
            found |= {f"{title}, p50, ms": p50, f"{title}, p99, ms": p99}
    return found


def print_row(title: str, cells: Sequence[str]) -> None:
    print(f"{title:<44}" + "".join(f"{cell:>17}" for cell in cells))


def print_results(results: Sequence[Result]) -> None:
    """With two results, the last column is the second over the first."""
    columns = [figures(result) for result in results]
    print_row("", [result.name for result in results] + ["ratio"] * (len(results) == 2))
    for title in columns[0]:
        values = [column[title] for column in columns]
        if len(values) == 2 and values[0]:
            values.append(values[1] / values[0])
        print_row(title, [f"{value:,.2f}" for value in values])
    print()
    for result in results:
        processes = "; ".join(
            f"{name} {seconds:.2f} CPU s, {result.ingest.peak_bytes[name] / MB:.0f} MB"
            for name, seconds in result.ingest.cpu_seconds.items()
        )
        print(f"{result.name}: {result.records / result.cpu_seconds:,.0f} records a CPU second ({processes})")
        print(f"  its table is right: {result.contents.rows:,} rows, checksum {result.contents.checksum:x}")


def print_floor(load: Load, tarn: Result | None) -> None:
    command = [str(word) for word in (workload.PROGRAMS / "floor", load.records, load.seed)]
    floor = json.loads(subprocess.check_output(command))
    total = sum(floor["seconds"].values())
    parts = " + ".join(f"{name} {seconds:.2f}" for name, seconds in floor["seconds"].items())
    print(f"floor: {total:.2f} CPU seconds = {parts}")
    print(f"  over {floor['bytes'] / MB:,.0f} MB of JSON; simdjson's kernel is {floor['kernel']}")
    if tarn:
        print(f"  tarn runs at {total / tarn.cpu_seconds:.0%} of the floor's speed")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--records", type=int, default=10_000_000, help="events to send at full speed")
    add("--only", choices=["tarn", "kafka", "floor"], action="append", help="run this part; may be repeated")
    add("--scale", action="store_true", help="run tarn alone, on the records and on ten times as many")
    add("--commit-seconds", type=int, default=10, help="the commit interval of both systems")
    add("--steady-seconds", type=int, default=30, help="how long to measure latency; 0 leaves it out")
    add(
        "--compression",
        choices=["none", "gzip", "snappy", "lz4", "zstd"],
        default="none",
        help="by the producer",
    )
    add("--broker-heap", type=int, default=stack.BROKER_HEAP_MIB, help="Kafka's heap in MiB")
    add("--connect-heap", type=int, default=stack.CONNECT_HEAP_MIB, help="Connect's heap in MiB")
    options = parser.parse_args()
    if options.records < 100_000:
        parser.error("--records must be at least 100000, as Linux counts CPU time in hundredths of a second")
    return options


def compare(load: Load, options: argparse.Namespace) -> None:
    parts = options.only or ["tarn", "kafka", "floor"]
    systems = {
        "tarn": Tarn(options.commit_seconds),
        "kafka": stack.KafkaConnect(options.commit_seconds, options.broker_heap, options.connect_heap),
    }
    results = {part: run(systems[part], load, options.steady_seconds) for part in systems if part in parts}
    print(f"\n{load.records:,} records, a commit every {options.commit_seconds} s, on {measure.machine()}")
    if results:
        print_results(list(results.values()))
    if "floor" in parts:
        print_floor(load, results.get("tarn"))


def scale(load: Load, commit_seconds: int) -> None:
    loads = [load, replace(load, records=load.records * 10)]
    results = [run(Tarn(commit_seconds), each, steady_seconds=0) for each in loads]
    print(f"\ntarn on ten times the records, a commit every {commit_seconds} s, on {measure.machine()}")
    print_results([replace(result, name=f"{result.records:,}") for result in results])


def main() -> None:
    options = parse_options()
    load = Load(options.records, seed=2, compression=options.compression)
    with measure.program():
        if options.scale:
            scale(load, options.commit_seconds)
        else:
            compare(load, options)


if __name__ == "__main__":
    main()
