"""Batched look-ups over HTTP, beside bare RocksDB reads of the same rows."""

import json
import random
import subprocess
import time
from argparse import Namespace
from array import array
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import measure
from figures import Figures, print_figures
from harness import Row
from keyed import orders
from keyed.orders import Changes
from keyed.sinks import KeyedTarn
from workload import PROGRAMS

PARSERS: dict[str, Any] = {"timestamptz": datetime.fromisoformat, "decimal(12,2)": lambda n: Decimal(str(n))}


def _values(row: Row) -> list[Any]:
    return [PARSERS.get(kind, lambda value: value)(row[name]) for name, kind in orders.columns().items()]


def _rates(lookups: int, cpu_seconds: float, wall_seconds: float) -> Figures:
    return {"look-ups a CPU second": lookups / cpu_seconds, "look-ups a second": lookups / wall_seconds}


def _look_up(tarn: KeyedTarn, ids: Sequence[int], batch: int) -> tuple[float, list[Row]]:
    """Returns the time spent in requests, and the first batch's rows."""
    seconds = 0.0
    first: list[Row] = []
    for at in range(0, len(ids), batch):
        wanted = list(ids[at : at + batch])
        body = json.dumps([{"id": number} for number in wanted], separators=(",", ":")).encode()
        start = time.monotonic()
        answer = tarn.post("lookup", body)
        seconds += time.monotonic() - start
        rows = json.loads(answer)
        if [row and row["id"] for row in rows] != wanted:
            raise RuntimeError("a look-up gave the wrong rows")
        first = first or rows
    return seconds, first


def run(options: Namespace) -> None:
    ids = array("I", random.Random(1).choices(range(options.keys), k=2 * options.lookups))
    tarn = KeyedTarn(options.commit_seconds, options.memory, changelog=False)
    with tarn.running():
        tarn.apply(Changes(options.keys, 0, options.keys))
        measure.say("tarn: looking up")
        _, rows = _look_up(tarn, ids[: options.lookups], options.batch)
        before = tarn.settled_cpu_seconds()["node"]
        seconds, _ = _look_up(tarn, ids[options.lookups :], options.batch)
        tarn_rates = _rates(options.lookups, tarn.settled_cpu_seconds()["node"] - before, seconds)

        measure.say("RocksDB: loading and reading")
        arguments = (tarn.node.data.with_name("rocksdb"), options.keys, options.batch, options.rocksdb_cache)
        command = [str(word) for word in (PROGRAMS / "keyed" / "rocks", *arguments)]
        times, *expected = map(json.loads, subprocess.check_output(command, input=bytes(ids)).splitlines())
    if list(map(_values, rows)) != list(map(_values, expected[: len(rows)])):
        raise RuntimeError("tarn's rows differ from RocksDB's")
    heading = f"{options.lookups:,} look-ups among {options.keys:,} keys, {options.batch:,} at a time"
    columns = {"tarn": tarn_rates, "RocksDB": _rates(options.lookups, **times)}
    print_figures(f"{heading}, on {measure.machine()}", columns, peer="RocksDB")
