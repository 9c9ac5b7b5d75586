"""Measures pipelines and materialized views, beside Flink SQL on Kafka. See docs/benchmarks.md."""

import argparse

import measure
from flows import latency, rates, refresh
from flows.queries import JOIN, WINDOW

PARTS = {
    "join": lambda options: rates.run(JOIN, options),
    "window": lambda options: rates.run(WINDOW, options),
    "latency": latency.run,
    "refresh": refresh.run,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-flows", description=__doc__)

    def add(name: str, default: int, text: str) -> None:
        parser.add_argument(name, type=int, default=default, help=f"{text} (default {default})")

    parser.add_argument("--part", choices=PARTS, action="append", help="may repeat (default all)")
    parser.add_argument("--only", choices=["tarn", "flink"], help="for join and window")
    add("--warm-up", 1_000_000, "events before those that are measured, for join and window")
    add("--records", 3_000_000, "events that are measured, for join and window")
    add("--flink-heap", 2048, "in MiB")
    add("--rate", 20_000, "events a second, for latency")
    add("--seconds", 30, "for latency")
    add("--rows", 300_000, "of the smaller table, for refresh")
    options = parser.parse_args()
    if min(options.warm_up, options.records, options.rate, options.seconds) < 1:
        parser.error("counts must be at least 1")
    if options.rows < refresh.CHANGED_EVENTS:
        parser.error(f"--rows must be at least {refresh.CHANGED_EVENTS}")
    return options


def main() -> None:
    options = parse_options()
    with measure.program():
        for part in options.part or PARTS:
            PARTS[part](options)


if __name__ == "__main__":
    main()
