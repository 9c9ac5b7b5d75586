"""The measurements, taken in the same way of every system."""

import math
import os
import platform
import re
import signal
import sys
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import usage
from harness import environment
from systems import System
from workload import Load, Producer, send

POLL_SECONDS = 0.1
STALL_SECONDS = 180
WARM_UP = Load(records=1000, seed=1)


@dataclass
class Ingest:
    """From the first record sent to the last one committed. CPU and memory are by process."""

    cpu_seconds: dict[str, float]
    peak_bytes: dict[str, int]
    acknowledged_seconds: float
    committed_seconds: float
    table_bytes: int


@dataclass
class Latency:
    """Each pair is p50 and p99, in ms."""

    acknowledgement: tuple[float, float]
    freshness: dict[str, tuple[float, float]]  # By warehouse.


@contextmanager
def program() -> Iterator[None]:
    """The frame of a benchmark: SIGTERM unwinds it, which stops servers, and a failure is one message."""
    environment.isolate()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except RuntimeError as error:
        sys.exit(f"bench: {error}")


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}"


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def percentiles_ms(seconds: Sequence[float]) -> tuple[float, float]:
    """p50 and p99, by nearest rank."""
    ordered = sorted(seconds)
    p50, p99 = (ordered[math.ceil(len(ordered) * share) - 1] * 1000 for share in (0.5, 0.99))
    return p50, p99


def ticks() -> Iterator[float]:
    """Yields the time, ten times a second or as soon as the caller is back."""
    while True:
        start = time.monotonic()
        yield start
        time.sleep(max(0, start + POLL_SECONDS - time.monotonic()))


def wait_for_commit(system: System, rows: int) -> None:
    seen, changed = 0, time.monotonic()
    for now in ticks():
        system.processes()
        count = system.row_count()
        if count >= rows:
            return
        if count > seen:
            seen, changed = count, now
        if now - changed > system.commit_seconds + STALL_SECONDS:
            raise RuntimeError(f"{system.name} is stuck at {count:,} of {rows:,} rows")


def warm_up(system: System) -> None:
    """Start-up ends when a few records have come all the way through."""
    send(system.broker, WARM_UP)
    wait_for_commit(system, WARM_UP.records)


def ingest(system: System, load: Load) -> Ingest:
    say(f"{system.name}: sending {load.records:,} records at full speed")
    rows = system.row_count() + load.records
    processes = system.processes()
    for pid in processes.values():
        usage.reset_peak(pid)
    cpu_before = {name: usage.cpu_seconds(pid) for name, pid in processes.items()}
    start = time.monotonic()
    send(system.broker, load)
    acknowledged = time.monotonic()
    wait_for_commit(system, rows)
    return Ingest(
        cpu_seconds={name: usage.cpu_seconds(pid) - cpu_before[name] for name, pid in processes.items()},
        peak_bytes={name: usage.peak_bytes(pid) for name, pid in processes.items()},
        acknowledged_seconds=acknowledged - start,
        committed_seconds=time.monotonic() - start,
        table_bytes=system.table_bytes(),
    )


def latency(system: System, load: Load) -> Latency:
    """At each tick, notes what is acknowledged, and times how long a reader needs to see that much."""
    say(f"{system.name}: sending {load.rate:,} records a second for {load.records // load.rate} s")
    rows_before = system.row_count()
    unseen: dict[str, deque[tuple[float, int]]] = {warehouse: deque() for warehouse in system.warehouses}
    waits: dict[str, list[float]] = {warehouse: [] for warehouse in system.warehouses}
    with Producer(system.broker, load) as producer:
        for now in ticks():
            system.processes()
            for warehouse, marks in unseen.items():
                if producer.running and producer.acknowledged:
                    marks.append((time.monotonic(), rows_before + producer.acknowledged))
                count = system.row_count(warehouse)
                while marks and marks[0][1] <= count:
                    waits[warehouse].append(time.monotonic() - marks.popleft()[0])
                if marks and now - marks[0][0] > system.commit_seconds + STALL_SECONDS:
                    raise RuntimeError(f"{system.name} is stuck at {count:,} rows in {warehouse}")
            if not producer.running and not any(unseen.values()):
                break
        acknowledgement = producer.finish()
    wait_for_commit(system, rows_before + load.records)
    return Latency(acknowledgement, {warehouse: percentiles_ms(waits[warehouse]) for warehouse in waits})
