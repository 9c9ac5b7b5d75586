"""TPC-H through `tarn sql`, beside the same DuckDB library on its own Parquet files."""

import argparse
import csv
import ctypes
import io
import math
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import duckdb

import usage
from harness import Node, environment

TABLES = ("region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem")
SCALES = (0.01, 0.1, 1.0)  # Those that the extension has answers for.
TOLERANCE = 1e-9
RESULT_BYTES = 256  # More than a duckdb_result takes.
REST_SECONDS = 0.05

Rows = list[list[str]]


@dataclass
class Query:
    number: int
    sql: str
    answer: Rows


@dataclass
class Cost:
    seconds: float
    cpu_seconds: float


def generate(folder: Path, scale: float, codec: Literal["snappy", "zstd"]) -> list[Query]:
    """Writes a file for each table, unless they are there."""
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config=dict(offline)) as database:
        extension = files("duckdb_extension_tpch") / f"extensions/v{duckdb.__version__}/tpch.duckdb_extension"
        database.load_extension(str(extension))
        if not (folder / f"{TABLES[-1]}.parquet").exists():
            database.execute(f"CALL dbgen(sf = {scale})")
            for table in TABLES:
                database.table(table).write_parquet(str(folder / f"{table}.parquet"), compression=codec)
        found = database.execute(
            "SELECT query_nr, query, answer FROM tpch_queries() JOIN tpch_answers() USING (query_nr) "
            "WHERE scale_factor = ? ORDER BY query_nr",
            [scale],
        ).fetchall()
    return [Query(n, sql, [line.split("|") for line in text.splitlines()[1:]]) for n, sql, text in found]


class Peer:
    """One lasting connection with default settings, through the library that tarn's workers load."""

    def __init__(self, folder: Path) -> None:
        beside = environment.TARN.parent / "duckdb" / "libduckdb.so"
        self._library = ctypes.CDLL(str(beside) if beside.exists() else "libduckdb.so")
        self._library.duckdb_result_error.restype = ctypes.c_char_p
        database, self._connection = ctypes.c_void_p(), ctypes.c_void_p()
        self._library.duckdb_open(None, ctypes.byref(database))
        self._library.duckdb_connect(database, ctypes.byref(self._connection))
        self.run("SET autoinstall_known_extensions = false")
        for table in TABLES:
            path = str(folder / f"{table}.parquet").replace("'", "''")
            self.run(f"CREATE VIEW {table} AS FROM read_parquet('{path}')")

    def run(self, sql: str) -> None:
        """Computes every row, and formats none."""
        result = ctypes.create_string_buffer(RESULT_BYTES)
        if self._library.duckdb_query(self._connection, sql.encode(), result):
            raise RuntimeError(self._library.duckdb_result_error(result).decode())
        self._library.duckdb_destroy_result(result)


@contextmanager
def loaded_node(folder: Path) -> Iterator[Node]:
    node = Node(folder / "node")
    try:
        node.start()
        there = {table["name"] for table in node.get("/api/v1/tables").json()["tables"] if table["rows"]}
        for table in (table for table in TABLES if table not in there):
            for words in (["load", table, str(folder / f"{table}.parquet")], ["compact", table]):
                command = [str(environment.TARN), *words, "--server", node.url]
                subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        yield node
    finally:
        node.close()


def is_same_value(actual: str, expected: str) -> bool:
    try:
        return math.isclose(float(actual), float(expected), rel_tol=TOLERANCE)
    except ValueError:
        return actual == expected or (actual, expected) == ("", "NULL")


def check(query: Query, output: str) -> None:
    rows = [row or [""] for row in csv.reader(io.StringIO(output))][1:]
    if len(rows) != len(query.answer):
        raise RuntimeError(f"query {query.number} gave {len(rows)} rows, and has {len(query.answer)}")
    for row, expected in zip(rows, query.answer, strict=True):
        if len(row) != len(expected) or not all(map(is_same_value, row, expected)):
            raise RuntimeError(f"query {query.number} gave {row} in place of {expected}")


def measure(run: Callable[[], object], cpu_seconds: Callable[[], float]) -> Cost:
    """The processor's time includes the rest, in which a worker opens its next database."""
    cpu, start = cpu_seconds(), time.monotonic()
    run()
    seconds = time.monotonic() - start
    time.sleep(REST_SECONDS)
    return Cost(seconds, cpu_seconds() - cpu)


def compare(node: Node, peer: Peer, query: Query, repeats: int) -> list[Cost]:
    """Takes turns, so that the machine's noise falls on both. The first turn is not timed."""

    def through_tarn() -> str:
        return node.run("sql", query.sql, "--output", "csv", "--verbatim")

    def tarns_cpu() -> float:
        return usage.cpu_seconds(node.pid) + usage.ended_children_cpu_seconds()

    check(query, through_tarn())
    peer.run(query.sql)
    turns = [
        (measure(through_tarn, tarns_cpu), measure(lambda: peer.run(query.sql), time.process_time))
        for _ in range(repeats)
    ]
    return [
        Cost(statistics.median(c.seconds for c in costs), statistics.mean(c.cpu_seconds for c in costs))
        for costs in zip(*turns, strict=True)
    ]


def print_costs(title: str, tarn: Cost, peer: Cost) -> None:
    line = f"{title:>5}"
    for own, other in ((tarn.seconds, peer.seconds), (tarn.cpu_seconds, peer.cpu_seconds)):
        line += f"{own * 1000:12.0f}{other * 1000:12.0f}{own / other:8.2f}"
    print(line, flush=True)


def total(costs: list[Cost]) -> Cost:
    return Cost(sum(cost.seconds for cost in costs), sum(cost.cpu_seconds for cost in costs))


def run(folder: Path, options: argparse.Namespace) -> None:
    queries = [
        q
        for q in generate(folder, options.scale, options.codec)
        if not options.only or q.number in options.only
    ]
    peer = Peer(folder)
    with loaded_node(folder) as node:
        print(f"query{'tarn, ms':>12}{'DuckDB':>12}{'ratio':>8}{'CPU ms':>12}{'DuckDB':>12}{'ratio':>8}")
        costs = []
        for query in queries:
            costs.append(compare(node, peer, query, options.repeats))
            print_costs(str(query.number), *costs[-1])
    print_costs("all", total([own for own, _ in costs]), total([other for _, other in costs]))
    print(f"All {len(queries)} answers are right at scale {options.scale:g}.")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, choices=SCALES, default=1.0)
    parser.add_argument("--codec", choices=("snappy", "zstd"), default="snappy", help="of DuckDB's files")
    parser.add_argument("--repeats", type=int, default=3, help="timed runs of each query on each side")
    parser.add_argument("--only", type=int, nargs="+", metavar="QUERY", help="the numbers of some queries")
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep the files and the node here, for reuse"
    )
    options = parser.parse_args()
    environment.isolate()
    with TemporaryDirectory(prefix="bench-", dir=environment.ROOT / "build") as temporary:
        folder = (
            options.keep.resolve() / f"{options.scale:g}-{options.codec}" if options.keep else Path(temporary)
        )
        folder.mkdir(parents=True, exist_ok=True)
        run(folder, options)
    return 0


if __name__ == "__main__":
    sys.exit(main())
