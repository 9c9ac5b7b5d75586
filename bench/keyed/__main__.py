"""Compares tarn's keyed tables with Flink's upsert sink and with RocksDB. See docs/benchmarks.md."""

import argparse
from collections.abc import Callable

import measure
from keyed import large, lookups, sinks, upserts

MODES = {"upserts": upserts.run, "large": large.run, "lookups": lookups.run}
KEYS = {"upserts": 5_000_000, "large": 50_000_000, "lookups": 5_000_000}
UPDATES = {"upserts": 5_000_000, "large": 3_000_000, "lookups": 0}
COUNT_MIN = 100_000


def count(text: str) -> int:
    if int(text) < COUNT_MIN:
        raise argparse.ArgumentTypeError(f"must be at least {COUNT_MIN}: CPU time is counted in hundredths")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-keyed", description=__doc__)

    def add(name: str, default: int, text: str, kind: Callable[[str], int] = int) -> None:
        parser.add_argument(name, type=kind, default=default, help=f"{text} (default {default})")

    parser.add_argument("mode", nargs="?", choices=MODES, default="upserts")
    parser.add_argument("--keys", type=count, help="keys to insert (default 5 million; 50 million for large)")
    parser.add_argument("--updates", type=count, help="changes after those (default 5 million; 3 for large)")
    parser.add_argument("--only", choices=["tarn", "changelog", "flink"], action="append", help="may repeat")
    parser.add_argument("--distribution", choices=["uniform", "skewed"], action="append", help="for upserts")
    add("--cold-updates", 1_000_000, "changes with a cold page cache, for large", count)
    add("--lookups", 1_000_000, "keys to look up", count)
    add("--batch", 10_000, "keys in one look-up")
    add("--commit-seconds", 10, "the commit interval of both systems")
    add("--memory", 1024, "tarn's budget in MiB")
    add("--flink-heap", sinks.FLINK_HEAP_MIB, "in MiB")
    add("--flink-parallelism", sinks.FLINK_PARALLELISM, "of its source and writer")
    add("--rocksdb-cache", 0, "its block cache in MiB; with 0 it maps its files")
    options = parser.parse_args()
    options.keys = options.keys or KEYS[options.mode]
    options.updates = options.updates or UPDATES[options.mode]
    return options


def main() -> None:
    options = parse_options()
    with measure.program():
        MODES[options.mode](options)


if __name__ == "__main__":
    main()
