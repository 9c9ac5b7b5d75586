"""Rows of random schemas go in as JSON, and the same values come out of every reader."""

import json
import math
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.expressions import EqualTo, GreaterThan, IsNaN, IsNull
from pyiceberg.manifest import DataFile

from harness import Node, duckdb_connection
from harness.files import local
from integration.random_tables import (
    PRIMITIVES,
    Field,
    Generator,
    comparable,
    declare,
    leaves,
    to_json,
)

pytestmark = pytest.mark.unmaintained

# Iceberg's name for each codec, and pyarrow's.
CODECS = {"zstd": "ZSTD", "snappy": "SNAPPY", "gzip": "GZIP", "lz4": "LZ4", "uncompressed": "UNCOMPRESSED"}
BOUND_LENGTH = 16


@dataclass
class Sample:
    """A committed table, and the rows that it should hold."""

    node: Node
    topic: str
    root: Field
    rows: list

    def data_file(self) -> DataFile:
        (task,) = self.node.table(self.topic, "lake").scan().plan_files()
        return task.file

    def path(self) -> str:
        return local(self.data_file().file_path)

    def check(self, found: pa.Table, for_pyiceberg: bool = False) -> None:
        """The declared columns are first, and tarn's own follow."""
        for column, field in zip(found.columns, self.root.children, strict=False):
            expected = [comparable(field, row[field.name], for_pyiceberg) for row in self.rows]
            values = [comparable(field, value, for_pyiceberg) for value in column.to_pylist()]
            assert values == expected, declare([field])
        assert found.num_columns >= len(self.root.children)


def write(node, topic, fields, rows, settings=None) -> Sample:
    root = Field("", "struct", fields)
    node.create(topic, {"tarn.columns": declare(fields), **(settings or {})})
    # One request, so that the commit which follows a quiet spell cannot split the rows.
    lines = "\n".join(json.dumps(to_json(root, row)) for row in rows)
    reply = node.post(f"/api/v1/tables/{topic}/records", data=lines)
    assert reply.ok, reply.text
    node.flush(topic)
    return Sample(node, topic, root, rows)


def write_random(node, seed, primitives=PRIMITIVES) -> Sample:
    generator = Generator(seed, primitives)
    fields = generator.schema()
    rows = generator.rows(fields, [700, 1, 300, 9][seed % 4])
    settings = {"write.parquet.compression-codec": list(CODECS)[seed % len(CODECS)]}
    if seed % 3 == 0:
        settings |= {"write.parquet.page-size-bytes": "512", "write.parquet.dict-size-bytes": "256"}
    return write(node, f"types{seed}", fields, rows, settings)


def arrow_ids(field: pa.Field) -> list[int]:
    """The field's id and those below it, parents first."""
    kind = field.type
    if pa.types.is_map(kind):
        children = [kind.key_field, kind.item_field]
    else:
        children = [kind.field(i) for i in range(kind.num_fields)]
    return [int(field.metadata[b"PARQUET:field_id"]), *(id for child in children for id in arrow_ids(child))]


def iceberg_ids(field) -> list[int]:
    kind = field.field_type
    children = [
        getattr(kind, name) for name in ("element_field", "key_field", "value_field") if hasattr(kind, name)
    ]
    return [field.field_id, *(id for child in getattr(kind, "fields", children) for id in iceberg_ids(child))]


def order(value):
    """Iceberg's: -0.0 is below 0.0."""
    return (value, math.copysign(1, value)) if isinstance(value, float) else value


def check_bounds(field: Field, kind, values, lower, upper):
    if not values or field.type == "uuid":
        assert (lower, upper) == (None, None)
        return
    low, high = min(values, key=order), max(values, key=order)
    if field.type in ("string", "binary"):
        low = low[:BOUND_LENGTH]
    assert lower == to_bytes(kind, low)
    if field.type in ("string", "binary") and len(high) > BOUND_LENGTH:
        bound = from_bytes(kind, upper)
        assert len(bound) <= BOUND_LENGTH
        assert bound > high and high.startswith(bound[:-1])
    else:
        assert upper == to_bytes(kind, high)


def check_manifest(sample: Sample):
    schema = sample.node.table(sample.topic, "lake").schema()
    file = sample.data_file()
    for path in leaves(sample.root.children):
        column = schema.find_field(".".join(field.name for field in path))
        id = column.field_id
        counts = (file.value_counts.get(id), file.null_value_counts.get(id), file.nan_value_counts.get(id))
        bounds = (file.lower_bounds.get(id), file.upper_bounds.get(id))
        assert file.column_sizes[id] > 0
        if any(field.type in ("list", "map") for field in path):
            assert (*counts, *bounds) == (None,) * 5
            continue
        present = sample.rows
        for field in path:
            present = [parent[field.name] for parent in present if parent[field.name] is not None]
        numbers = [value for value in present if value == value]
        nans = len(present) - len(numbers) if path[-1].type in ("float", "double") else None
        assert counts == (len(sample.rows), len(sample.rows) - len(present), nans)
        check_bounds(path[-1], column.field_type, numbers, *bounds)


def check_readers(node, seed):
    sample = write_random(node, seed)
    table = node.table(sample.topic, "lake")
    scanned = table.scan().to_arrow()
    sample.check(scanned, for_pyiceberg=True)
    assert scanned["_rescued"].null_count == len(sample.rows)

    file = pq.ParquetFile(sample.path(), page_checksum_verification=True)
    sample.check(file.read())
    assert list(map(arrow_ids, file.schema_arrow)) == list(map(iceberg_ids, table.schema().fields))
    assert file.metadata.row_group(0).column(0).compression == list(CODECS.values())[seed % len(CODECS)]

    sample.check(duckdb_connection().read_parquet(sample.path()).to_arrow_table())
    check_manifest(sample)


@pytest.mark.parametrize("seed", range(10))
def test_every_reader_finds_the_same_values(node, seed):
    check_readers(node, seed)


@pytest.mark.slow
@pytest.mark.parametrize("first_seed", range(10, 110, 10))
def test_many_more_schemas(node, first_seed):
    for seed in range(first_seed, first_seed + 10):
        check_readers(node, seed)


def write_varied(node) -> Sample:
    """Columns that keep a dictionary, never get one, and lose theirs after a few pages."""
    names = {"few": "string", "unique": "long", "turning": "string", "late": "int", "real": "double"}
    rows = [
        {
            "few": f"kind {i % 7}",
            "unique": i * 7919,
            "turning": f"{i % 5 if i < 2000 else i:040}",
            "late": i if i >= 3000 else None,
            "real": math.nan if i == 1234 else float(i % 3),
        }
        for i in range(6000)
    ]
    settings = {"write.parquet.page-size-bytes": "2048", "write.parquet.dict-size-bytes": "4096"}
    return write(node, "varied", [Field(*item) for item in names.items()], rows, settings)


def test_dictionaries_are_kept_only_while_they_pay(node):
    sample = write_varied(node)
    file = pq.ParquetFile(sample.path())
    few, unique, turning = map(file.metadata.row_group(0).column, range(3))
    assert [chunk.has_dictionary_page for chunk in (few, unique, turning)] == [True, False, True]
    assert few.total_uncompressed_size < 6000
    assert 3500 * 44 < turning.total_uncompressed_size < 5000 * 44
    assert (few.statistics.min, few.statistics.max) == ("kind 0", "kind 6")
    sample.check(file.read())
    sample.check(duckdb_connection().read_parquet(sample.path()).to_arrow_table())


# A condition in SQL and for PyIceberg, and how many of write_varied's rows meet it.
FILTERS = [
    ("few = 'kind 6'", EqualTo("few", "kind 6"), 857),
    (f"turning = '{5999:040}'", EqualTo("turning", f"{5999:040}"), 1),
    ("late > 5998", GreaterThan("late", 5998), 1),
    ("late IS NULL", IsNull("late"), 3000),
    ("real > 100", IsNaN("real"), 1),
]


def test_statistics_hide_no_row_from_a_filter(node):
    sample = write_varied(node)
    for sql, expression, count in FILTERS:
        assert len(duckdb_connection().read_parquet(sample.path()).filter(sql)) == count, sql
        assert len(node.rows("varied", "lake", row_filter=expression)) == count, sql


NAMES = ["unit price", "a.b", ".lead", "1st", "größe", 'say "hi"', "c,d;{e}=(f)", "back`tick", "__filename"]


def write_odd_names(node) -> Sample:
    """Each name at the top, in a struct and in a list of lists."""
    flat = [Field(name, "long") for name in NAMES]
    deep = Field("deep", "list", [Field("element", "list", [Field("element", "struct", flat)])])
    records = [dict.fromkeys(NAMES, number) for number in (1, 2)]
    rows = [{**record, "s": record, "deep": [[record]]} for record in records]
    return write(node, "odd", [*flat, Field("s", "struct", flat), deep], rows)


def test_odd_names_can_be_read_and_filtered(node):
    sample = write_odd_names(node)
    sample.check(node.table("odd", "lake").scan().to_arrow())
    for name in NAMES:
        for path in (name, f"s.{name}"):
            assert [row[name] for row in node.rows("odd", "lake", row_filter=EqualTo(path, 2))] == [2]
    assert node.sql("SELECT * FROM odd") == sample.rows


@pytest.mark.slow
def test_spark_filters_on_odd_names(node, spark):
    sample = write_odd_names(node)
    quoted = ["`{}`".format(name.replace("`", "``")) for name in NAMES]
    condition = " AND ".join(f"{name} = 2 AND s.{name} = 2" for name in quoted)
    table = f"{spark.catalog(node, 'lake')}.default.odd"
    assert spark.sql(f"SELECT {', '.join(quoted)}, s, deep FROM {table} WHERE {condition}") == sample.rows[1:]


def read_with_spark(spark, sample: Sample, columns: str = "*") -> pa.Table:
    table = f"{spark.catalog(sample.node, 'lake')}.default.{sample.topic}"
    return spark.session.sql(f"SELECT {columns} FROM {table}").toArrow()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(8))
def test_spark_finds_the_same_values(node, spark, seed):
    primitives = [name for name in PRIMITIVES if name != "time"]  # Iceberg gives Spark no such type.
    sample = write_random(node, seed, primitives)
    sample.check(read_with_spark(spark, sample))
    # With no nested column selected, Spark takes its vectorized reader.
    sample.root.children = sample.root.children[: len(primitives)]
    sample.check(read_with_spark(spark, sample, ", ".join(field.name for field in sample.root.children)))


@pytest.mark.slow
def test_spark_reads_and_filters_mixed_encodings(node, spark):
    sample = write_varied(node)
    sample.check(read_with_spark(spark, sample, "few, `unique`, turning, late, real"))
    table = f"{spark.catalog(node, 'lake')}.default.varied"
    for sql, _, count in [*FILTERS[:-1], ("isnan(real)", None, 1)]:
        assert spark.sql(f"SELECT count(*) AS n FROM {table} WHERE {sql}") == [{"n": count}], sql
