"""Measures a table that keeps itself in shape, and compaction beside Spark's. See docs/benchmarks.md."""

import argparse

import measure
from keyed import orders
from maintenance import rewrites, steady

PARTS = {"steady": steady.run, "rewrites": rewrites.run}


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-maintenance", description=__doc__)

    def add(name: str, default: int, text: str) -> None:
        parser.add_argument(name, type=positive, default=default, help=f"{text} (default {default})")

    parser.add_argument("--only", choices=PARTS, action="append", help="may repeat")
    add("--keys", 3_000_000, "keys to insert first")
    add("--commits", 2000, "commits of changes after those; a tenth as many for rewrites")
    add("--changes", 1000, "changes in each commit; five times as many for rewrites")
    add("--rate", 10, "commits a second at most, for steady")
    parser.add_argument("--format-version", choices=["2", "3"], default="2")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    with measure.program(), orders.reader() as reader:
        for name in options.only or PARTS:
            PARTS[name](options, reader)


if __name__ == "__main__":
    main()
