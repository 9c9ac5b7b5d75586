"""The events, the producer that sends them, and the check that a table holds exactly those."""

import json
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

from pyiceberg.table import Table

from harness import duckdb_connection
from harness.environment import ROOT

PROGRAMS = ROOT / "build" / "bench"
TOPIC = "bench.clicks"
PARTITIONS = 4
STEADY_RATE = 50_000
DUCKDB_TYPES = {"long": "bigint"}


@dataclass(frozen=True)
class Load:
    records: int
    seed: int
    rate: int = 0  # Records a second; 0 is as fast as the server takes them.
    compression: str = "none"
    topic: str = TOPIC
    skipped: int = 0  # Of the seed's events, before the first that is sent.


@dataclass(frozen=True)
class Contents:
    rows: int
    checksum: int

    def __add__(self, other: "Contents") -> "Contents":
        return Contents(self.rows + other.rows, self.checksum + other.checksum)


class Producer:
    """bench/produce in the background, for the length of a `with` block."""

    def __init__(self, broker: str, load: Load) -> None:
        arguments = map(str, (load.records, load.seed, load.rate, load.compression, load.skipped))
        command = [str(PROGRAMS / "produce"), broker, load.topic, *arguments]
        self._process = subprocess.Popen(command, stdout=subprocess.PIPE)
        self._report: dict[str, Any] = {"acknowledged": 0}
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def __enter__(self) -> "Producer":
        return self

    def __exit__(self, *_: object) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        for line in self._process.stdout or ():
            self._report = json.loads(line)

    @property
    def acknowledged(self) -> int:
        return int(self._report["acknowledged"])

    @property
    def running(self) -> bool:
        return self._reader.is_alive()

    def finish(self) -> tuple[float, float]:
        """Waits for the last acknowledgement. Returns their latency in ms at p50 and p99."""
        self._reader.join()
        if self._process.wait():
            raise RuntimeError("the producer failed")
        return self._report["p50_ms"], self._report["p99_ms"]


def send(broker: str, load: Load) -> None:
    with Producer(broker, load) as producer:
        producer.finish()


@cache
def columns() -> dict[str, str]:
    """Iceberg's name for the type of each field."""
    text = subprocess.check_output([PROGRAMS / "generate", "--columns"], text=True)
    return dict(column.split() for column in text.split(","))


def _contents(source: str, **inputs: Any) -> Contents:
    names = ", ".join(f'"{name}"' for name in columns())
    with duckdb_connection() as duckdb:
        duckdb.execute("SET enable_progress_bar = false")
        for name, value in inputs.items():
            duckdb.register(name, value)
        [row] = duckdb.execute(f"SELECT count(*), coalesce(sum(hash({names})), 0) FROM {source}").fetchall()
    return Contents(*row)


@contextmanager
def generated(load: Load) -> Iterator[str]:
    """A DuckDB table function that reads the events, once."""
    types = {name: DUCKDB_TYPES.get(kind, kind) for name, kind in columns().items()}
    command = [str(word) for word in (PROGRAMS / "generate", load.records, load.seed)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as generator:
        assert generator.stdout
        pipe = f"/dev/fd/{generator.stdout.fileno()}"
        yield f"read_json('{pipe}', format = 'newline_delimited', columns = {types})"


@cache
def _sent(load: Load) -> Contents:
    with generated(load) as events:
        return _contents(events)


def check(table: Table, loads: Iterable[Load]) -> Contents:
    """Compares what PyIceberg reads with DuckDB's own parse of the events, by a sum of row hashes."""
    expected = sum((_sent(load) for load in loads), Contents(0, 0))
    found = _contents("scan", scan=table.scan(selected_fields=tuple(columns())).to_arrow_batch_reader())
    if found != expected:
        raise RuntimeError(f"the table is wrong: it has {found}, but the events have {expected}")
    return found
