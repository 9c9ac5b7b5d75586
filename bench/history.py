"""A new consumer reads a topic from offset 0, from the journal and from the store. See docs/offloading.md."""

import argparse
import json
import subprocess
import time
from contextlib import ExitStack

import measure
import usage
import workload
from storage import stores
from workload import PARTITIONS, PROGRAMS, Load

COMMIT_SECONDS = 10
SMALL_JOURNAL = "64MiB"
PLACES = {"journal": "1TiB", "offloaded": SMALL_JOURNAL, "s3": SMALL_JOURNAL}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="bench-history", description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--only", choices=PLACES, action="append", help="may repeat")
    parser.add_argument("--records", type=int, default=17_000_000, help="of about 300 bytes")
    parser.add_argument("--delay-ms", type=float, default=30, help="added to each request, for s3")
    return parser.parse_args()


def read_all(tarn: stores.StoredTarn, records: int) -> str:
    pid = tarn.node.pid
    usage.reset_peak(pid)
    cpu_before = usage.cpu_seconds(pid)
    command = [str(PROGRAMS / "consume"), tarn.broker, tarn.topic, str(PARTITIONS), str(records)]
    done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        raise RuntimeError("the consumer failed")
    read = json.loads(done.stdout)
    return (
        f"read {read['bytes'] / 1e9:.2f} GB at {read['bytes'] / read['seconds'] / 1e6:.0f} MB/s, with "
        f"{usage.cpu_seconds(pid) - cpu_before:.1f} s of the node's CPU and "
        f"{usage.peak_bytes(pid) / 2**20:.0f} MiB"
    )


def run(place: str, options: argparse.Namespace) -> None:
    with ExitStack() as stack:
        remote = None
        if place == "s3":
            server = stack.enter_context(stores.s3_server())
            remote = stack.enter_context(stores.remote(server, options.delay_ms / 1000))
        tarn = stores.StoredTarn(COMMIT_SECONDS, remote)
        tarn.flags += ("--set", f"journal.hot-bytes={PLACES[place]}")
        stack.enter_context(tarn.running())
        started = time.monotonic()
        workload.send(tarn.broker, Load(options.records, seed=1))
        rate = options.records / (time.monotonic() - started)
        tarn.node.flush(tarn.topic)
        metrics = tarn.node.metrics()
        print(
            f"{place}: produced {rate:,.0f} records a second; "
            f"journal {metrics['tarn_journal_bytes'] / 1e6:,.0f} MB; "
            f"offloaded {metrics['tarn_offload_bytes'] / 1e6:,.0f} MB "
            f"in {metrics['tarn_offload_objects']:.0f} objects\n  {read_all(tarn, options.records)}",
            flush=True,
        )


def main() -> None:
    options = parse_options()
    with measure.program():
        print(f"{options.records:,} records in {PARTITIONS} partitions, on {measure.machine()}")
        for place in options.only or PLACES:
            run(place, options)


if __name__ == "__main__":
    main()
