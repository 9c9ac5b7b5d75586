"""Hidden partitioning, held against PyIceberg's own transforms and scan planning."""

import base64
import math
import re
from collections import Counter
from datetime import UTC, date, datetime, time
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import EqualTo, IsNull
from pyiceberg.expressions.literals import literal

from harness.files import local, path

pytestmark = pytest.mark.unmaintained

MOMENTS = [
    datetime(1969, 12, 31, 23, 59, 59, 999999),
    datetime(1970, 1, 1),
    datetime(1900, 3, 1, 5),
    datetime(2024, 2, 29, 23, 30),
    datetime(2024, 2, 29, 23, 45),
]
DATED = ["identity", "bucket", "year", "month", "day"]
SIZED = ["identity", "bucket", "truncate"]

# For each type, the transforms that it takes beside void, and some values.
TYPES = {
    "boolean": (["identity"], [True, False]),
    "int": (SIZED, [0, 1, 2, -1, -3, 34, 2**31 - 1]),
    "long": (SIZED, [0, 1, -1, -4, 2**63 - 1, -(2**62)]),
    "float": (["identity"], [0.0, 1.5, -2.25]),
    # PyIceberg reads the doubles in a manifest with a float's precision.
    "double": (["identity"], [0.125, -(2.0**100), 7.0]),
    "decimal(9,2)": (SIZED, [Decimal(text) for text in ["14.20", "-0.01", "1.27", "1.28", "-1.29", "0.00"]]),
    "decimal(38,0)": (SIZED, [Decimal(text) for text in ["9" * 27, "-" + "8" * 27, "5"]]),
    "date": (DATED, [moment.date() for moment in MOMENTS]),
    "time": (["identity", "bucket"], [moment.time() for moment in MOMENTS]),
    "timestamp": ([*DATED, "hour"], MOMENTS),
    "timestamptz": ([*DATED, "hour"], [moment.replace(tzinfo=UTC) for moment in MOMENTS]),
    "string": (SIZED, ["iceberg", "ice", "i", "é😀ü!", "z"]),
    "uuid": (["identity", "bucket"], [UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7"), UUID(int=1)]),
    "fixed[4]": (["identity", "bucket"], [b"\0\1\2\3", b"\xff\xfe\xfd\xfc"]),
    "binary": (SIZED, [b"\0\1\2\3", b"\0\1\2\4\5", b"\xff"]),
}
ODD_TEXTS = ["a/b", "../..", "a b+c", "50%", "%2F", "#?=:*", "null", "", "é\n", "x" * 500, "x" * 501, None]


def to_json(value):
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, Decimal | UUID) else value


def term(transform):
    return f"{transform}(3, v)" if transform in ("bucket", "truncate") else f"{transform}(v)"


def load(node, columns, partition_by, records, topic="t"):
    node.create(topic, {"tarn.partition-by": partition_by} | ({"tarn.columns": columns} if columns else {}))
    node.produce(topic, records)
    node.flush(topic)
    return node.table(topic, "lake")


def data_files(table, **scan):
    return [task.file for task in table.scan(**scan).plan_files()]


def ids_in(file):
    return pq.ParquetFile(local(file.file_path)).read(["id"])["id"].to_pylist()


def partitions_by_id(table):
    return {
        row_id: tuple(file.partition[i] for i in range(len(file.partition)))
        for file in data_files(table)
        for row_id in ids_in(file)
    }


def load_type(node, type_name, topic="t"):
    transforms, values = TYPES[type_name]
    records = [{"id": i, "v": to_json(value)} for i, value in enumerate([*values, None])]
    terms = ", ".join(term(transform) for transform in [*transforms, "void"])
    return load(node, f"id long, v {type_name}", terms, records, topic)


@pytest.mark.parametrize("type_name", TYPES)
def test_every_transform_agrees_with_pyiceberg(node, type_name):
    transforms, values = TYPES[type_name]
    table = load_type(node, type_name)
    fields = table.spec().fields
    assert [str(field.transform).split("[")[0] for field in fields] == [*transforms, "void"]

    source_type = table.schema().find_type("v")
    functions = [field.transform.transform(source_type) for field in fields]
    stored = [literal(value).to(source_type).value for value in values] + [None]
    expected = {i: tuple(function(value) for function in functions) for i, value in enumerate(stored)}
    found = {
        row_id: tuple(value.bytes if isinstance(value, UUID) else value for value in partition)
        for row_id, partition in partitions_by_id(table).items()
    }
    assert found == expected
    assert len(data_files(table)) == len(set(expected.values()))


# PyIceberg cannot compare a partition's UUID with a literal.
@pytest.mark.parametrize("type_name", [name for name in TYPES if name != "uuid"])
def test_a_filter_finds_its_one_file(node, type_name):
    table = load_type(node, type_name)
    values = [*TYPES[type_name][1], None]
    for value in values:
        files = data_files(table, row_filter=IsNull("v") if value is None else EqualTo("v", value))
        assert [ids_in(file) for file in files] == [[i for i, other in enumerate(values) if other == value]]


def test_nans_share_a_partition_and_zeros_do_not(node):
    values = ["NaN", "NaN", 0.0, -0.0]
    table = load(node, "id long, v double", "v", [{"id": i, "v": value} for i, value in enumerate(values)])
    assert sorted(ids_in(file) for file in data_files(table)) == [[0, 1], [2], [3]]
    assert math.isnan(partitions_by_id(table)[0][0])
    assert [row["id"] for row in node.rows("t", "lake", row_filter="v IS NAN")] == [0, 1]


def load_odd_texts(node):
    records = [{"id": i, "zip code": text} for i, text in enumerate(ODD_TEXTS)]
    return load(node, 'id long, "zip code" string', '"zip code"', records)


def test_odd_values_make_safe_paths(node):
    table = load_odd_texts(node)
    assert partitions_by_id(table) == {i: (text,) for i, text in enumerate(ODD_TEXTS)}
    for file in data_files(table):
        relative = file.file_path.removeprefix(f"{table.location()}/data/")
        assert re.fullmatch(r"zip_code=[\w.%-]{0,119}/[\w-]+\.parquet", relative, re.ASCII)
    assert [row["zip code"] for row in node.rows("t", "lake")] == ODD_TEXTS
    assert [row["zip code"] for row in node.sql("SELECT * FROM t ORDER BY id")] == ODD_TEXTS


def test_each_commit_writes_one_file_for_each_partition(node):
    records = [{"id": i, "at": f"2024-06-0{1 + i % 3}T12:00:00Z"} for i in range(300)]
    load(node, "id long, at timestamptz", "day(at)", records[:1])
    node.produce("t", records[1:])
    node.flush("t")
    table = node.table("t", "lake")

    seen = set()
    for snapshot in table.snapshots():
        added = {path(file.file_path) for file in data_files(table, snapshot_id=snapshot.snapshot_id)} - seen
        assert set(Counter(path.parent for path in added).values()) == {1}
        seen |= added
    assert {path.parent.name for path in seen} == {f"at_day=2024-06-0{day}" for day in (1, 2, 3)}
    assert [row["id"] for row in node.rows("t", row_filter="at >= '2024-06-03T00:00:00+00:00'")] == list(
        range(2, 300, 3)
    )


def peak_memory_bytes(node):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{node.pid}/status").read_text())[1]) * 1024


def test_a_thousand_partitions_fit_a_small_budget(start_node):
    node = start_node("--set", "memory=32MiB")
    count = 200_000
    records = ({"id": i, "shop": i % 1000, "text": f"{i:0400}"} for i in range(count))
    table = load(node, "id long, shop int, text string", "shop", records)

    rows = Counter()
    for file in data_files(table):
        rows[file.partition[0]] += file.record_count
    assert rows == dict.fromkeys(range(1000), count // 1000)
    for snapshot in table.snapshots():
        assert snapshot.summary["added-data-files"] == snapshot.summary["changed-partition-count"]
    found = node.rows("t", "lake", row_filter="shop = 7")
    assert [(row["id"], row["text"]) for row in found] == [(i, f"{i:0400}") for i in range(7, count, 1000)]
    # The rows alone are 80 MB. A sanitizer's own memory would hide the node's.
    sanitized = "libasan" in Path(f"/proc/{node.pid}/maps").read_text()
    assert sanitized or peak_memory_bytes(node) < 56 << 20


def test_terms_wait_for_their_inferred_columns(node):
    table = load(node, None, "day(at), geo.country", [{"id": 0}])
    assert table.spec().is_unpartitioned()
    for record in [
        {"id": 1, "at": "1970-01-03T00:00:00Z"},
        {"id": 2, "at": "1970-01-04T00:00:00Z", "geo": {"country": "NO"}},
        {"id": 3, "at_day": "a column with a partition field's name"},
    ]:
        node.produce("t", [record])
        assert len(node.rows("t")) == record["id"] + 1
        node.flush("t")
    table = node.table("t", "lake")
    assert partitions_by_id(table) == {0: (), 1: (2,), 2: (3, "NO"), 3: (None, None)}
    assert [(field.field_id, field.name) for field in table.spec().fields] == [
        (1000, "at_day_2"),
        (1001, "geo_country"),
    ]
    assert [row["id"] for row in node.rows("t", row_filter="at < '1970-01-04T00:00:00+00:00'")] == [1]


def test_an_inferred_column_of_the_wrong_type_loses_no_rows(node):
    table = load(node, None, "bucket(4, price), id", [{"id": 5, "price": 1.5}])
    assert partitions_by_id(table)[5][-1] == 5


@pytest.mark.parametrize(
    ("partition_by", "words"),
    [
        ("days(at)", "is not a partition transform"),
        ("bucket(id, 4)", "number of buckets"),
        ("hour(id)", "takes timestamp or timestamptz"),
        ("tags.element", "in a list or map"),
    ],
)
def test_bad_terms_are_refused_with_their_cause(node, partition_by, words):
    columns = "id long, at date, tags list<string>"
    done = node.cli("create", "t", "--columns", columns, "--partition-by", partition_by, status=None)
    assert done.returncode != 0
    assert words in done.stderr


# Spark has no type for a time of day, and Iceberg Java 1.12 misreads any manifest's fixed values.
@pytest.mark.slow
@pytest.mark.parametrize("type_name", [name for name in TYPES if name not in ("time", "fixed[4]")])
def test_spark_prunes_by_every_transform(node, spark, type_name):
    load_type(node, type_name)
    name = f"{spark.catalog(node, 'lake')}.default.t"
    column_type = spark.session.table(name).schema["v"].dataType.simpleString()
    value = TYPES[type_name][1][0]
    constant = f"X'{value.hex()}'" if isinstance(value, bytes) else f"CAST('{value}' AS {column_type})"
    assert spark.sql(f"SELECT id FROM {name} WHERE v = {constant}") == [{"id": 0}]


@pytest.mark.slow
@pytest.mark.parametrize("partition_by", ["", "bucket(1, v)"])
def test_spark_finds_uuids_of_either_sign_in_one_file(node, spark, partition_by):
    values = [UUID(int=1), UUID(int=2**63), UUID(int=2**127)]
    load(node, "id long, v uuid", partition_by, [{"id": i, "v": str(v)} for i, v in enumerate(values)])
    name = f"{spark.catalog(node, 'lake')}.default.t"
    for i, value in enumerate(values):
        assert spark.sql(f"SELECT id FROM {name} WHERE v = '{value}'") == [{"id": i}]


@pytest.mark.slow
def test_spark_reads_odd_paths_and_a_renamed_partition_field(node, spark):
    node.begin_again("my 100%41 data")
    load_odd_texts(node)
    load(node, None, "day(at)", [{"at": "2024-06-01"}], "renamed")
    node.produce("renamed", [{"at": "2024-06-02", "at_day": 7}])
    for warehouse in ("live", "lake"):
        catalog = spark.catalog(node, warehouse)
        rows = spark.sql(f"SELECT * FROM {catalog}.default.t ORDER BY id")
        assert [row["zip code"] for row in rows] == ODD_TEXTS
        rows = spark.sql(f"SELECT at_day FROM {catalog}.default.renamed ORDER BY at")
        assert rows == [{"at_day": None}, {"at_day": 7}]
        node.flush("renamed")
