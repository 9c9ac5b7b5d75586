"""Bloom filters and page indexes, as DuckDB and pyarrow find them."""

import datetime
import json

import duckdb
import pyarrow.parquet as pq
import pytest

from harness.files import local

pytestmark = pytest.mark.unmaintained

ENABLED = "write.parquet.bloom-filter-enabled.column."
RATE = "write.parquet.bloom-filter-fpp.column."
COUNT = 3000
VALUES = {
    "int": lambda n: n - 70,
    "long": lambda n: n << 33,
    "float": lambda n: n / 4,
    "double": lambda n: n / 3,
    "string": lambda n: f"é{n}" * (1 + n % 9),
    "date": lambda n: datetime.date(2000, 1, 1) + datetime.timedelta(days=n),
}


def data_files(node):
    return [local(task.file.file_path) for task in node.table("t", "lake").scan().plan_files()]


def excludes(database, path, column, value):
    query = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
    return database.execute(query, [path, column, value]).fetchone()[0]


def filter_sizes(path):
    query = (
        "SELECT path_in_schema, bloom_filter_length FROM parquet_metadata(?) WHERE bloom_filter_length > 0"
    )
    return dict(duckdb.execute(query, [path]).fetchall())


def test_a_filter_has_every_value_and_few_others(node):
    columns = ", ".join(f"a_{kind} {kind}" for kind in VALUES)
    node.create("t", {"tarn.columns": columns} | {f"{ENABLED}a_{kind}": "true" for kind in VALUES})
    rows = [{f"a_{kind}": value(n) for kind, value in VALUES.items()} for n in range(0, 2 * COUNT, 2)]
    node.post("/api/v1/tables/t/records", data="\n".join(json.dumps(row, default=str) for row in [*rows, {}]))
    node.flush("t")
    (path,) = data_files(node)
    database = duckdb.connect()
    for kind, value in VALUES.items():
        answers = [excludes(database, path, f"a_{kind}", value(n)) for n in range(100)]
        assert not any(answers[::2]) and sum(answers[1::2]) >= 46, kind
    assert node.sql("SELECT a_int FROM t WHERE a_double = -0.0::DOUBLE") == [{"a_int": -70}]
    assert pq.read_table(path, columns=list(rows[0])).to_pylist()[:COUNT] == rows


def test_settings_choose_the_columns_and_sizes_of_filters(node):
    wanted = ["unique", "exact", "repeated", "geo.city", "flag", "empty", "geo", "unknown"]
    settings = {ENABLED + name: "true" for name in wanted} | {
        ENABLED + "off": "false",
        RATE + "exact": "1e-9",
    }
    node.create(
        "t", settings | {"tarn.columns": "empty long", "write.parquet.bloom-filter-max-bytes": "16384"}
    )
    rows = [
        {"unique": n, "exact": n, "repeated": n % 3, "geo": {"city": "x"}, "flag": True, "off": n}
        for n in range(COUNT)
    ]
    node.post("/api/v1/tables/t/records", data="\n".join(map(json.dumps, rows)))
    node.flush("t")
    (path,) = data_files(node)
    without_headers = {name: 1 << size.bit_length() - 1 for name, size in filter_sizes(path).items()}
    assert without_headers == {"unique": 4096, "exact": 16384, "repeated": 32, "geo, city": 32}


@pytest.mark.slow
def test_spark_skips_by_page_indexes_and_filters_and_misses_no_row(node, spark):
    settings = {
        "tarn.columns": "id long, name string, price decimal(20,2), ratio double",
        "tarn.sort-by": "id",
    }
    node.create("t", settings | {"write.parquet.page-size-bytes": "512", ENABLED + "name": "true"})
    rows = [
        {"id": n, "name": f"{n:05}" * 20, "price": n - 1500, "ratio": None if n % 1000 < 300 else -n / 2}
        for n in range(COUNT)
    ]
    for half in (rows[::2], rows[1::2]):
        node.produce("t", half)
        node.flush("t")
    node.run("compact", "t")
    (path,) = data_files(node)
    # Iceberg's reader uses no page index, but Spark's own does.
    file = spark.session.read.parquet(path)
    for condition, ids in {
        "id BETWEEN 700 AND 702": [700, 701, 702],
        f"name = '{rows[1234]['name']}'": [1234],
        "price < -1498": [0, 1],
        "price = 0": [1500],
        "ratio > -151": [300, 301],
        "ratio IS NULL AND id > 2297": [2298, 2299],
    }.items():
        query = file.where(condition).select("id")
        assert sorted(row.id for row in query.collect()) == ids, condition
        scan = query._jdf.queryExecution().executedPlan().collectLeaves().head()
        assert scan.metrics().apply("numOutputRows").value() < COUNT / 4, condition
