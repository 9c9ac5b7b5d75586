"""Measures tarn's `live` warehouse under 50,000 records a second. See docs/benchmarks.md."""

import argparse
import itertools
import sys
import time

import measure
from systems import Tarn
from workload import STEADY_RATE, TOPIC, Load, Producer

# Longer than the run, so that the unread seconds are all uncommitted and `lake` has no reason to change.
COMMIT_SECONDS = 3600
# The first records after a quiet spell are committed early. This much traffic gets past that.
SETTLE_SECONDS = 3


def timed_load(tarn: Tarn, producer: Producer) -> float:
    """Seconds for one loadTable on `live`, which must hold all that was acknowledged before it."""
    if not producer.running:
        raise RuntimeError("the producer stopped early")
    acknowledged = measure.WARM_UP.records + producer.acknowledged
    start = time.monotonic()
    rows = tarn.row_count("live")
    seconds = time.monotonic() - start
    if rows < acknowledged:
        raise RuntimeError(f"live has {rows:,} rows after {acknowledged:,} were acknowledged")
    return seconds


def first_read(tarn: Tarn, producer: Producer, unread_seconds: int) -> None:
    time.sleep(unread_seconds)
    seconds = timed_load(tarn, producer)
    tail = tarn.row_count("live") - tarn.row_count("lake")
    print(
        f"first loadTable after {unread_seconds} unread s: {seconds * 1000:.0f} ms, {tail:,} rows uncommitted"
    )


def poll(tarn: Tarn, producer: Producer, seconds: int) -> bool:
    snapshots, files = len(tarn.metadata("lake")["snapshots"]), len(tarn.table_files())
    count = round(seconds / measure.POLL_SECONDS)
    p50, p99 = measure.percentiles_ms(
        [timed_load(tarn, producer) for _ in itertools.islice(measure.ticks(), count)]
    )
    print(f"loadTable polled {count} times, ten a second: p50 {p50:.1f} ms, p99 {p99:.1f} ms")
    snapshots, files = len(tarn.metadata("lake")["snapshots"]) - snapshots, len(tarn.table_files()) - files
    print(f"meanwhile lake gained {snapshots} snapshots and {files} files")
    return snapshots == files == 0


def read_own_writes(tarn: Tarn, rounds: int) -> bool:
    found = 0
    for number in range(rounds):
        marker = -1 - number  # No generated user has it.
        tarn.node.produce(TOPIC, [{"user_id": marker}])
        found += len(tarn.node.rows(TOPIC, row_filter=f"user_id == {marker}")) == 1
    print(f"a record just acknowledged was in the next PyIceberg scan {found} times of {rounds}")
    return found == rounds


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--unread-seconds", type=int, default=30, help="before the first read")
    parser.add_argument("--poll-seconds", type=int, default=30, help="how long to poll")
    parser.add_argument("--scans", type=int, default=50, help="records to write and then scan for")
    options = parser.parse_args()

    tarn = Tarn(COMMIT_SECONDS)
    # The producer is stopped when the measurements are done, and by itself soon after that.
    seconds = SETTLE_SECONDS + options.unread_seconds + 2 * options.poll_seconds + 5 * options.scans + 10
    with measure.program(), tarn.running():
        measure.warm_up(tarn)
        print(f"{STEADY_RATE:,} records a second, on {measure.machine()}")
        with Producer(tarn.broker, Load(STEADY_RATE * seconds, seed=2, rate=STEADY_RATE)) as producer:
            time.sleep(SETTLE_SECONDS)
            first_read(tarn, producer, options.unread_seconds)
            unchanged = poll(tarn, producer, options.poll_seconds)
            visible = read_own_writes(tarn, options.scans)
            timed_load(tarn, producer)  # Fails unless the load lasted to the end.
    sys.exit(0 if unchanged and visible else 1)


if __name__ == "__main__":
    main()
