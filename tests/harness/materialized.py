"""Random changes to a table, and materialized views that must equal their queries run from scratch."""

import json
import math
import random
from collections import Counter
from collections.abc import Hashable, Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow

from harness.clients import duckdb_connection
from harness.node import Node, Row, wait_until

COLUMNS = (
    "id long, kind string, size int, amount decimal(12,2), weight double, score double, "
    "happened timestamptz, ok boolean, tags list<string>, geo struct<x: long>"
)
SCHEMA = pyarrow.schema(
    {
        "id": pyarrow.int64(),
        "kind": pyarrow.string(),
        "size": pyarrow.int32(),
        "amount": pyarrow.decimal128(12, 2),
        "weight": pyarrow.float64(),
        "score": pyarrow.float64(),
        "happened": pyarrow.timestamp("us", "UTC"),
        "ok": pyarrow.bool_(),
        "tags": pyarrow.list_(pyarrow.string()),
        "geo": pyarrow.struct({"x": pyarrow.int64()}),
    }
)
OWN_COLUMNS = {"_kafka", "_raw", "_rescued", "_view_key"}
START = datetime(2024, 6, 1, tzinfo=UTC)


def random_row(chance: random.Random, key: int) -> Row:
    """Weights are eighths, so that their sum is the same in any order."""
    row = {
        "kind": chance.choice(["a", "b", "", "null", 'é"\\', f"rare {chance.randrange(40)}"]),
        "size": chance.randrange(-500, 500),
        "amount": Decimal(chance.randrange(-(10**11), 10**11)).scaleb(-2),
        "weight": chance.randrange(-8000, 8000) / 8,
        "score": chance.choice([0.0, -0.0, 0.5, -2.25, math.nan, math.inf, -math.inf]),
        "happened": START + timedelta(microseconds=chance.randrange(6 * 3600 * 10**6)),
        "ok": chance.random() < 0.8,
        "tags": chance.sample(["x", "y", "z"], chance.randrange(3)),
        "geo": {"x": chance.randrange(4)},
    }
    return {"id": key} | {name: None if chance.random() < 0.1 else value for name, value in row.items()}


def _spell(row: Row) -> str:
    odd = {name: json.dumps(x) for name, x in row.items() if isinstance(x, float) and not math.isfinite(x)}
    return json.dumps(row | odd, default=str)


def _comparable(value: Any) -> Hashable:
    if isinstance(value, float):
        return f"{value + 0.0:.13g}"
    if isinstance(value, dict):
        return tuple((name, _comparable(item)) for name, item in value.items() if name not in OWN_COLUMNS)
    return tuple(map(_comparable, value)) if isinstance(value, list) else value


def tally(rows: Iterable[Row]) -> Counter[Hashable]:
    return Counter(map(_comparable, rows))


class Warehouse:
    """A keyed table `k`, an append table `e`, and views of them. Its own DuckDB has the right answers."""

    def __init__(self, node: Node, seed: int, keys: int = 300) -> None:
        self.node = node
        self.chance = random.Random(seed)
        self.keys = keys
        self.keyed: dict[int, Row] = {}
        self.events: list[Row] = []
        self.views: dict[str, str] = {}
        node.create("k", {"tarn.columns": COLUMNS, "tarn.key": "id"})
        node.create("e", {"tarn.columns": COLUMNS}, partitions=2)

    def define(self, name: str, sql: str, **members: Any) -> str:
        """Gives how the view is kept."""
        body = {"sql": sql, "materialized": True, "refresh_interval": "100ms", **members}
        reply = self.node.request("PUT", f"/api/v1/views/{name}", json=body)
        assert reply.ok, reply.text
        self.views[name] = sql
        return str(reply.json()["mode"])

    def upsert(self, changes: Iterable[tuple[int, Row | None]]) -> None:
        records = []
        for key, row in changes:
            records.append((str(key), row and _spell(row)))
            self.keyed.pop(key, None)
            self.keyed |= {key: row} if row else {}
        self.node.produce("k", records)

    def change(self, count: int, deleted_share: float = 0.3) -> None:
        chance = self.chance
        keys = chance.choices(range(self.keys), k=count)
        self.upsert(
            (key, None if chance.random() < deleted_share else random_row(chance, key)) for key in keys
        )
        events = [random_row(chance, key) for key in keys]
        self.events += events
        self.node.produce("e", map(_spell, events))

    def check(self, timeout: float = 60) -> None:
        """Waits until PyIceberg finds the right rows in every view."""
        with duckdb_connection() as duckdb:
            duckdb.register("k", pyarrow.Table.from_pylist(list(self.keyed.values()), SCHEMA))
            duckdb.register("e", pyarrow.Table.from_pylist(self.events, SCHEMA))
            for name, sql in self.views.items():
                duckdb.execute(f"CREATE VIEW {name} AS {sql}")
                self._await(name, tally(pyarrow.table(duckdb.table(name)).to_pylist()), timeout)

    def _await(self, name: str, expected: Counter[Hashable], timeout: float) -> None:
        with suppress(TimeoutError):
            wait_until(lambda: tally(self.node.rows(name)) == expected, timeout)
            return
        found = tally(self.node.rows(name))
        job = self.node.get(f"/api/v1/jobs/{name}").text
        raise AssertionError(
            f"{name} lacks {list(expected - found)[:3]}, has {list(found - expected)[:3]}\n{job}"
        )
