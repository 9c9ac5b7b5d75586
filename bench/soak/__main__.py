"""Runs mixed work on one node, and fails unless it stays level and loses nothing. See docs/benchmarks.md."""

import argparse
import json
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import measure
import usage
from figures import Figures, print_figures
from harness.node import Node
from soak import gauges, traffic
from soak.audit import Auditor

SAMPLE_SECONDS = 5
DISK_MB_MAX = 15_000
OVERTIME_SECONDS = 300


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument(
        "--minutes", type=int, default=60, help="under 21 is too few to be level (default 60)"
    )
    parser.add_argument("--rate", type=int, default=50_000, help="records a second (default 50000)")
    parser.add_argument("--folder", type=Path, help="a new folder, which keeps the samples, log and data")
    options = parser.parse_args()
    if options.minutes < 1 or options.rate < 100:
        parser.error("the least is 1 minute at 100 records a second")
    return options


def repeat(read: Callable[[], None], every_seconds: float, done: threading.Event) -> list[float]:
    took = []
    while not done.wait(every_seconds):
        start = time.monotonic()
        read()
        took.append(time.monotonic() - start)
    return took


def work(node: Node, options: argparse.Namespace, record: Path) -> list[Figures]:
    seconds = options.minutes * 60
    with ExitStack() as stack:
        senders = {topic: traffic.Sender(node, topic, options.rate, seconds) for topic in traffic.SHARES}
        clients = [sender.process for sender in senders.values()]
        clients += [
            traffic.start_group(node, t, senders[t].records) for t in (traffic.CLICKS, traffic.PAYMENTS)
        ]
        auditor, done = Auditor(node, senders), threading.Event()
        pool = stack.enter_context(ThreadPoolExecutor(4))
        for client in clients:
            stack.callback(client.kill)
        stack.callback(done.set)
        readers = {
            "three live loads": pool.submit(repeat, auditor.load_live, 2, done),
            "a look-up of 90 keys": pool.submit(repeat, auditor.look_up, 0.5, done),
            "two queries of the newest rows": pool.submit(repeat, auditor.query_newest, 10, done),
            "an audit": pool.submit(repeat, auditor.audit_aged, 31, done),
        }
        samples: list[Figures] = []
        start = time.monotonic()
        lines = stack.enter_context(record.open("w", buffering=1))
        while any(client.poll() is None for client in clients):
            time.sleep(SAMPLE_SECONDS)
            elapsed = time.monotonic() - start
            if failed := [client.args for client in clients if client.poll()]:
                raise RuntimeError(f"these clients failed: {failed}")
            for reader in readers.values():
                if reader.done():
                    reader.result()
            if elapsed > seconds + OVERTIME_SECONDS:
                raise RuntimeError("the node has not kept up")
            samples.append(gauges.sample(node))
            progress = {"seconds": round(elapsed), "records": sum(s.acknowledged for s in senders.values())}
            print(json.dumps(progress | samples[-1]), file=lines)
            if samples[-1][gauges.DISK] > DISK_MB_MAX:
                raise RuntimeError(f"the data folder is over {DISK_MB_MAX:,} MB")
        done.set()
        took = {name: reader.result() for name, reader in readers.items()}
    auditor.finish()
    records = sum(sender.acknowledged for sender in senders.values())
    print(f"{records:,} records in {elapsed:,.0f} s on {measure.machine()}. None is lost or doubled.")
    print(f"A sender was at most {max(s.most_behind_seconds for s in senders.values()):.1f} s behind.")
    print(f"The node and its workers used {usage.cpu_seconds(node.pid) / elapsed:.2f} cores.")
    for name, times in took.items():
        print(
            "{:,} times {}: p50 {:,.0f} ms, p99 {:,.0f} ms".format(
                len(times), name, *measure.percentiles_ms(times)
            )
        )
    return samples


def run(options: argparse.Namespace, folder: Path) -> None:
    node = Node(folder, *(word for setting in traffic.NODE_SETTINGS for word in ("--set", setting)))
    try:
        node.start()
        traffic.define(node)
        traffic.limit_changelogs(node)
        columns = gauges.thirds(work(node, options, folder / "samples.jsonl"))
        failures = {name: n for name, n in node.metrics().items() if n and "failures_total" in name}
        node.stop()
    finally:
        node.close()
    print_figures("Means of the samples", columns, peer="")
    if growing := [title for title, ratio in columns["ratio"].items() if ratio > gauges.GROWTH_MAX]:
        raise RuntimeError(f"not level: {'; '.join(growing)}")
    if failures:
        raise RuntimeError(f"the node counted failures: {failures}")
    print("All are level.")


def main() -> None:
    options = parse_options()
    folder = options.folder or Path(tempfile.mkdtemp(prefix="tarn-soak-"))
    measure.say(f"samples and the node's log are in {folder}")
    with measure.program():
        run(options, folder)
    if not options.folder:
        shutil.rmtree(folder)


if __name__ == "__main__":
    main()
