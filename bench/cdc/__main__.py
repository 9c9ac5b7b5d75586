"""Measures `tarn cdc`, beside Debezium on Kafka Connect. See docs/benchmarks.md."""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import measure
from cdc import large, latency, rates
from cdc.shops import FILL_ROWS
from harness.environment import ROOT

MODES = {"rates": rates.run, "latency": latency.run, "large": large.run}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-cdc", description=__doc__)

    def add(name: str, default: int, text: str) -> None:
        parser.add_argument(name, type=int, default=default, help=f"{text} (default {default})")

    parser.add_argument("mode", nargs="?", choices=MODES, help="by default all")
    parser.add_argument("--database", choices=["postgres", "mysql"], default="postgres")
    parser.add_argument("--only", choices=rates.FOLLOWERS, action="append", help="for rates; may repeat")
    add("--rows", 2_000_000, "in the table at first")
    add("--changes", 1_000_000, "in the backlog, for rates")
    add("--rate", 2000, "changes a second, for latency")
    add("--seconds", 70, "for latency")
    add("--large-rows", 10_000_000, "in one transaction, for large")
    options = parser.parse_args()
    if options.rows < FILL_ROWS or options.large_rows % (10 * FILL_ROWS):
        parser.error(f"--rows is at least {FILL_ROWS}, and --large-rows a multiple of {10 * FILL_ROWS}")
    return options


def main() -> None:
    options = parse_options()
    with measure.program():
        print(f"{options.database}, on {measure.machine()}")
        for mode in [options.mode] if options.mode else MODES:
            with TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as folder:
                MODES[mode](options, Path(folder))


if __name__ == "__main__":
    main()
