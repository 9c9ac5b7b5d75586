"""Times tarn and PyIceberg as they plan selective queries over many files. See docs/benchmarks.md."""

import argparse
import datetime
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import measure
from harness import Node
from harness.node import Row
from systems import Tarn

T = TypeVar("T")

FIRST_DAY = datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC)
COLUMNS = (
    "id long, tenant int, seen timestamptz, user_id long, page string, country string, "
    "device string, status int, amount double, duration_ms long"
)


class Tenants(Tarn):
    """A commit a day, with a file for each tenant."""

    flags = ("--set", "tarn.maintenance=false")

    def _table_settings(self) -> dict[str, str]:
        return {"tarn.columns": COLUMNS, "tarn.partition-by": "day(seen), tenant"}


def day_of(number: int) -> datetime.datetime:
    return FIRST_DAY + datetime.timedelta(days=number)


def records(day: int, tenants: int) -> Iterator[Row]:
    for number in range(2 * tenants):
        id = day * 2 * tenants + number
        mixed = id * 2654435761 % 2**32
        yield {
            "id": id,
            "tenant": number // 2,
            "seen": (day_of(day) + datetime.timedelta(seconds=mixed % 86400)).isoformat(),
            "user_id": mixed,
            "page": f"/items/{mixed % 200_000}",
            "country": ("DE", "FR", "JP", "US")[mixed % 4],
            "device": ("phone", "tablet", "desktop")[mixed % 3],
            "status": 200 + mixed % 5,
            "amount": mixed % 10_000 / 100,
            "duration_ms": mixed % 5000,
        }


def by_tarn(node: Node, topic: str, condition: str) -> Row:
    """The whole request: it also binds the query over the chosen files, and prints DuckDB's plan."""
    reply = node.post(
        "/api/v1/sql", json={"query": f"SELECT * FROM {topic} WHERE {condition}", "explain": True}
    )
    if not reply.ok:
        raise RuntimeError(reply.text)
    answer = reply.json()
    return {column["name"]: value for column, value in zip(answer["columns"], answer["rows"][0], strict=True)}


def timed(work: Callable[[], T], rounds: int) -> tuple[T, list[float]]:
    """The last result, and each round's milliseconds."""
    times = []
    for _ in range(rounds):
        time.sleep(0.1)  # A worker opens its next database after it has answered.
        start = time.monotonic()
        result = work()
        times.append((time.monotonic() - start) * 1000)
    return result, times


def compare(tarn: Tarn, name: str, condition: str, rounds: int) -> None:
    catalog = tarn.node.catalog("lake")

    def by_pyiceberg() -> int:
        return len(list(catalog.load_table(tarn.topic).scan(row_filter=condition).plan_files()))

    counts, our_times = timed(partial(by_tarn, tarn.node, tarn.topic, condition), 5)
    files, their_times = timed(by_pyiceberg, rounds)
    if counts["files_read"] != files:
        raise RuntimeError(f"{condition}: tarn chose {counts['files_read']} files, and PyIceberg {files}")
    ours, theirs = statistics.median(our_times), min(their_times)
    manifests = f"{counts['manifests_read']} of {counts['manifests_read'] + counts['manifests_skipped']}"
    print(
        f"| {name} | {manifests} | {files:,} | {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.3f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--days", type=int, default=100, help="commits")
    parser.add_argument("--tenants", type=int, default=1000, help="files in each commit")
    parser.add_argument("--rounds", type=int, default=2, help="timings of each query in PyIceberg")
    parser.add_argument("--folder", type=Path, default="/dev/shm", help="for the table, which takes 500 MB")
    options = parser.parse_args()

    tarn = Tenants(commit_seconds=3600)
    with measure.program(), tarn.running(options.folder):
        measure.say(f"writing {options.days * options.tenants:,} files")
        for day in range(options.days):
            tarn.node.produce(tarn.topic, records(day, options.tenants), partition=0)
            tarn.node.flush(tarn.topic)
        summary = tarn.metadata("lake")["snapshots"][-1]["summary"]
        print(f"{int(summary['total-data-files']):,} files, on {measure.machine()}")
        start = time.monotonic()
        by_tarn(tarn.node, tarn.topic, "tenant = 7")
        print(f"tarn's first query, which starts a worker: {(time.monotonic() - start) * 1000:,.0f} ms\n")

        start_day, end_day = (day_of(options.days // 2 + more).isoformat() for more in (0, 1))
        queries = {
            "one tenant": "tenant = 7",
            "one id, by column bounds": f"id = {options.days * options.tenants}",
            "one tenant on one day": f"tenant = 7 AND seen >= '{start_day}' AND seen < '{end_day}'",
        }
        print("| query | manifests read | files chosen | tarn, ms | PyIceberg, ms | ratio |")
        print("|---|---|---|---|---|---|")
        for name, condition in queries.items():
            compare(tarn, name, condition, options.rounds)


if __name__ == "__main__":
    main()
