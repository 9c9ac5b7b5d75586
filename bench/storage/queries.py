"""`tarn sql` on S3 beside the same on local files, and what a query on a cold table fetches."""

import argparse
import shutil
import statistics
import time
from collections.abc import Callable
from typing import Any

import workload
from harness.s3 import S3Server
from storage.ingest import KINDS
from storage.stores import Remote, StoredTarn, remote
from workload import Load

MIB = 1 << 20
REPEATS = 21
TAIL_RECORDS = 20_000
QUERIES = {
    "one column": "SELECT sum(duration_ms) FROM {table}",
    "grouped": "SELECT country, count(DISTINCT page), max(price) FROM {table} GROUP BY ALL ORDER BY ALL",
    "selective": "SELECT count(*), max(page) FROM {table} WHERE _kafka.offset BETWEEN 10000 AND 11000",
    "every column": "SELECT bit_xor(hash(COLUMNS(* EXCLUDE (price)))) FROM {table}",
}


def _run(tarn: StoredTarn, query: str) -> tuple[Any, float]:
    """The rows, and the milliseconds that they took."""
    start = time.monotonic()
    reply = tarn.node.post("/api/v1/sql", json={"query": query.format(table=tarn.topic)}, timeout=600)
    elapsed = time.monotonic() - start
    if not reply.ok or "error" in (answer := reply.json()):
        raise RuntimeError(f"{query} failed: {reply.text}")
    time.sleep(0.05)  # The worker opens its next database.
    return answer["rows"], elapsed * 1000


def _compare(
    local: StoredTarn, stored: StoredTarn, query: str, before: Callable[[StoredTarn], object] | None = None
) -> str:
    """Takes turns, so that the machine's noise falls on both."""
    times: dict[StoredTarn, list[float]] = {local: [], stored: []}
    for _ in range(REPEATS):
        for tarn, taken in times.items():
            if before:
                before(tarn)
            taken.append(_run(tarn, query)[1])
    here, there = (statistics.median(taken) for taken in times.values())
    return f"local {here:.0f} ms, S3 {there:.0f} ms, {there / here:.2f} times"


def _cold(tarn: StoredTarn, store: Remote, query: str) -> str:
    warm, _ = _run(tarn, query)
    shutil.rmtree(tarn.node.data / "cache")
    store.proxy.requests.clear()
    rows, elapsed = _run(tarn, query)
    if rows != warm:
        raise RuntimeError(f"{query} has another answer on a cold table")
    fetched = store.proxy.received_bytes() / MIB
    return f"{elapsed:.0f} ms, {len(store.proxy.requests)} requests, {fetched:.1f} MiB"


def queries(server: S3Server, options: argparse.Namespace) -> None:
    for kind, key in KINDS.items():
        with remote(server, options.delay_ms / 1000) as store:
            local, stored = StoredTarn(3600, None, key), StoredTarn(3600, store, key)
            with local.running(), stored.running():
                for tarn in (local, stored):
                    for seed in range(options.commits):
                        workload.send(tarn.broker, Load(options.records // options.commits, seed=2 + seed))
                        tarn.node.flush(tarn.topic)
                    workload.send(tarn.broker, Load(TAIL_RECORDS, seed=1))
                size = sum(store.place.objects().values()) / MIB
                print(f"{kind}: {options.records:,} records in {options.commits} commits, {size:.0f} MiB")
                for name, query in QUERIES.items():
                    print(f"  {name}, repeated: {_compare(local, stored, query)}")
                    print(f"  {name}, cold: {_cold(stored, store, query)}")
                fresh = _compare(
                    local,
                    stored,
                    QUERIES["grouped"],
                    lambda tarn: workload.send(tarn.broker, Load(100, seed=1)),
                )
                print(f"  grouped, with new records before each: {fresh}")
