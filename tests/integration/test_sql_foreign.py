"""SQL over tables that other engines wrote: equality deletes, and Parquet in all its spellings."""

import datetime
import json
import random
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import FileFormat
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.name_mapping import create_mapping_from_schema
from pyiceberg.transforms import IdentityTransform
from pyiceberg.types import (
    BinaryType,
    BooleanType,
    DateType,
    DecimalType,
    DoubleType,
    FloatType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
    TimestampType,
    TimestamptzType,
    TimeType,
    UUIDType,
)

from harness import Node, foreign

NOON = datetime.datetime(2024, 6, 1, 12)
KEY = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
MAPPING = "schema.name-mapping.default"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    node = Node(folder, "--set", "tarn.maintenance=false", "--set", f"storage.roots={folder}/outside")
    node.start()
    node.catalog("lake").create_namespace_if_not_exists("default")
    yield node
    problem = node.problem()
    node.close()
    assert not problem


@pytest.fixture
def create(node):
    """Makes table `t`, whose columns get the ids from 1."""

    def create(partition_by=(), properties=None, mapped=False, **columns):
        schema = Schema(*(NestedField(id, *column) for id, column in enumerate(columns.items(), 1)))
        fields = [
            PartitionField(schema.find_field(name).field_id, id, IdentityTransform(), name)
            for id, name in enumerate(partition_by, 1000)
        ]
        catalog = node.catalog("lake")
        table = catalog.create_table(
            "default.t", schema, None, PartitionSpec(*fields), properties=properties or {}
        )
        if mapped:
            mapping = create_mapping_from_schema(table.schema()).model_dump_json()
            table.transaction().set_properties({MAPPING: mapping}).commit_transaction()
        return table

    yield create
    node.catalog("lake").purge_table("default.t")


def rows(node, query="FROM t ORDER BY ALL", *flags):
    return [list(row.values()) for row in node.sql(query, *flags)]


def failure(node, query="FROM t"):
    return node.cli("sql", query, status=1).stderr


def append(table, *records):
    table.append(pa.Table.from_pylist(list(records), table.schema().as_arrow()))


def pair(first_id):
    return StructType(NestedField(first_id, "a", IntegerType()), NestedField(first_id + 1, "b", StringType()))


# Equality deletes


def test_equality_deletes_follow_a_model(node, create):
    table = create(k=LongType(), s=StringType(), p=IntegerType(), step=IntegerType())
    table.update_spec().add_identity("p").commit()
    generator = random.Random(5)

    def draw(count, **fixed):
        keys, texts = [None, *range(12)], [None, "", "a", "é"]
        return [{"k": generator.choice(keys), "s": generator.choice(texts), **fixed} for _ in range(count)]

    model, history = [], {}
    for step in range(8):
        files = []
        for columns in generator.sample([["k"], ["s", "k"], ["k", "s"]], 2):
            scope = generator.choice([None, "all", 0, 1])
            keys = [{name: row[name] for name in columns} for row in draw(3)]
            place = {"spec_id": 0} if scope == "all" else {"partition": [scope]}
            files.append(foreign.equality_deletes(table, columns, keys, **place))
            model = [
                row
                for row in model
                if scope not in ("all", row["p"]) or {name: row[name] for name in columns} not in keys
            ]
        for p in (None, 0, 1):
            added = draw(20, p=p, step=step)
            files.append(foreign.data(table, added, [p]))
            model = model + added
        foreign.commit(table, *files)
        history[table.current_snapshot().snapshot_id] = model

    def bag(found):
        return sorted(map(json.dumps, found))

    assert 100 < len(model) < 400
    assert bag(node.sql("FROM t WHERE p = 1")) == bag(row for row in model if row["p"] == 1)
    assert rows(node, "SELECT count(*) FROM t") == [[len(model)]]
    for snapshot, expected in history.items():
        assert bag(node.sql("FROM t", "--at", str(snapshot))) == bag(expected)


def test_equality_deletes_outlive_their_columns(node, create):
    table = create(id=IntegerType(), s=pair(10), old=StringType())
    append(
        table,
        *({"id": n, "s": {"a": n, "b": "x"}, "old": str(n)} for n in range(1, 6)),
        {"id": 6, "old": "6"},
    )
    foreign.commit(
        table,
        foreign.equality_deletes(table, ["id"], [{"id": 1}]),
        foreign.equality_deletes(table, ["s.a"], [{"s": {"a": 2}}, {"s": {"a": None}}]),
        foreign.equality_deletes(table, ["old"], [{"old": "3"}]),
    )
    table.update_schema().update_column("id", LongType()).delete_column("old").delete_column("s.a").commit()
    table.update_schema().add_column("old", StringType()).add_column(("s", "a"), IntegerType()).commit()
    assert rows(node, "SELECT id FROM t ORDER BY id") == [[4], [5]]

    append(table, {"id": 7, "old": "new"})
    foreign.commit(table, foreign.equality_deletes(table, ["old"], [{"old": None}]))
    assert rows(node, "SELECT id FROM t") == [[7]]


def test_equality_deletes_survive_a_merge_of_manifests(node, create):
    merging = {"commit.manifest-merge.enabled": "true"}
    table = create(properties=merging, id=LongType())
    append(table, *({"id": n} for n in range(4)))
    for n in range(3):
        foreign.commit(table, foreign.equality_deletes(table, ["id"], [{"id": n}]))
    node.produce("t", [{"id": 0}])
    node.flush("t")
    assert rows(node) == [[0], [3]]


def test_a_delete_file_without_its_column_is_an_error(node, create):
    table = create(id=LongType(), other=LongType())
    append(table, {"id": 1})
    foreign.commit(table, foreign.equality_deletes(table, ["id"], [{"id": 5}], equality_ids=[2]))
    assert "lacks it" in failure(node)


# Formats and files


def test_format_1(node, create):
    table = create(["p"], {"format-version": "1"}, id=LongType(), p=StringType())
    append(table, {"id": 1, "p": "a"}, {"id": 2, "p": "b"})
    table.update_spec().remove_field("p").commit()
    append(table, {"id": 3, "p": "a"})
    table.delete("id = 2")
    assert table.format_version == 1
    assert rows(node) == [[1, "a"], [3, "a"]]
    assert rows(node, "SELECT id FROM t WHERE p = 'a' ORDER BY id") == [[1], [3]]


def test_added_files_go_by_the_name_mapping(node, create):
    table = create(
        id=LongType(),
        filename=StringType(),
        s=pair(10),
        l=ListType(20, pair(21), element_required=False),
        m=MapType(30, StringType(), 31, pair(32), value_required=False),
    )
    old = {"a": 1, "b": "old"}
    record = {"id": 1, "filename": "f", "s": old, "l": [old], "m": {"k": old}}
    struct = pa.struct({"a": pa.int32(), "b": pa.string()})
    types = {"m": pa.map_(pa.string(), struct), "l": pa.list_(struct), "s": struct, "filename": pa.string()}
    folder = node.data.parent / "outside" / "imports [1]"
    folder.mkdir(parents=True)
    for name in ("added", "private"):
        pq.write_table(pa.Table.from_pylist([record], pa.schema(types | {"id": pa.int32()})), folder / name)
    table.add_files([f"file://{folder}/added"])
    assert node.sql("FROM t") == [record]
    pq.write_table(pa.table({"secret": [1]}), folder.parent / "private.parquet")
    assert "Permission" in failure(node, f"FROM t, '{folder.parent}/private.parquet'")

    with table.update_schema() as update:
        update.rename_column("id", "n").rename_column("s.a", "x").rename_column("l.element.b", "y")
        update.add_column(("m", "value", "c"), LongType())
    foreign.commit(table, foreign.data(table, [{"n": 2}]))
    assert rows(node, "FROM t ORDER BY n") == [
        [1, "f", {"x": 1, "b": "old"}, [{"a": 1, "y": "old"}], {"k": old | {"c": None}}],
        [2, None, None, None, None],
    ]


def test_a_file_without_ids_needs_a_mapping(node, create):
    table = create(id=LongType())
    foreign.commit(table, foreign.store(table, pa.table({"id": [1]})))
    assert MAPPING in failure(node)


def test_partition_values_stand_in_for_missing_columns(node, create):
    columns = {
        "b": (BooleanType(), True, True),
        "i": (IntegerType(), -(2**31), -(2**31)),
        "f": (FloatType(), 0.5, 0.5),
        "n": (DecimalType(38, 3), Decimal("-0.012"), -0.012),
        "d": (DateType(), -1, "1969-12-31"),
        "c": (TimeType(), 1_500_000, "00:00:01.5"),
        "t": (TimestampType(), 1, "1970-01-01T00:00:00.000001"),
        "z": (TimestamptzType(), 0, "1970-01-01T09:00:00+09:00"),
        "s": (StringType(), "it's é", "it's é"),
        "u": (UUIDType(), KEY.bytes, str(KEY)),
        "y": (BinaryType(), b"\xff'", "\\xFF\\x27"),
    }
    types, values, shown = zip(*columns.values(), strict=True)
    table = create(columns, mapped=True, id=LongType(), **dict(zip(columns, types, strict=True)))
    nulls = [None] * len(columns)
    foreign.commit(
        table,
        foreign.store(table, pa.table({"id": [1]}), values),
        foreign.store(table, pa.table({"id": [2, 3]}), nulls),
    )
    assert rows(node, "SET TimeZone = 'Asia/Tokyo'; FROM t ORDER BY id") == [
        [1, *shown],
        [2, *nulls],
        [3, *nulls],
    ]
    assert rows(node, "SELECT s, count(*) FROM t GROUP BY s ORDER BY s") == [["it's é", 1], [None, 2]]


def test_other_spellings_of_a_type(node, create):
    table = create(
        mapped=True,
        z=TimestamptzType(),
        t=TimestampType(),
        zs=ListType(10, TimestamptzType(), element_required=False),
        s=StringType(),
        y=BinaryType(),
        u=UUIDType(),
        i=LongType(),
        n=DecimalType(20, 2),
        f=DoubleType(),
        c=TimeType(),
        d=TimestampType(),
    )

    def file(zoned, local, clock, **options):
        columns = {
            "z": pa.array([NOON], zoned),
            "t": pa.array([NOON], local),
            "zs": pa.array([[NOON]], pa.list_(zoned)),
            "s": pa.array(["é".encode()]),
            "y": pa.array(["\\x41é"]),
            "u": pa.array([KEY.bytes], pa.binary(16)),
            "i": pa.array([200], pa.uint8()),
            "n": pa.array([Decimal("1.25")], pa.decimal128(5, 2)),
            "f": pa.array([0.1], pa.float32()),
            "c": pa.array([datetime.time(0, 0, 1, 500_000)], clock),
            "d": pa.array([NOON.date()]),
        }
        return foreign.store(table, pa.table(columns), options=options)

    foreign.commit(
        table,
        file(pa.timestamp("ns"), pa.timestamp("ns"), pa.time32("ms"), use_deprecated_int96_timestamps=True),
        file(
            pa.timestamp("ms", "UTC"),
            pa.timestamp("us", "UTC"),
            pa.time64("ns"),
            store_decimal_as_integer=True,
        ),
        file(
            pa.timestamp("ns", "UTC"),
            pa.timestamp("ns"),
            pa.time64("us"),
            write_time_adjusted_to_utc=True,
            use_compliant_nested_type=False,
        ),
    )
    zoned = "2024-06-01T21:00:00+09:00"
    expected = [zoned, "2024-06-01T12:00:00", [zoned], "é", "\\x5Cx41\\xC3\\xA9", str(KEY), 200, 1.25]
    expected += [0.10000000149011612, "00:00:01.5", "2024-06-01T00:00:00"]
    assert rows(node, "SET TimeZone = 'Asia/Tokyo'; FROM t") == [expected] * 3
    conditions = ["z = '2024-06-01 12:00:00Z'", "t = '2024-06-01 12:00'", "c = '00:00:01.5'", f"u = '{KEY}'"]
    conditions += ["f > 0.1::DOUBLE", "f <> 0.1::DOUBLE", "i < 1000", "i > -1", "n < 100000", "s = 'é'"]
    conditions += ["d < '2024-06-01 00:00:01'", "d <> '2024-06-01 00:00:01'"]
    counts = ", ".join(f"(SELECT count(*) FROM t WHERE {condition})" for condition in conditions)
    found = rows(node, f"SET TimeZone = 'Asia/Tokyo'; SELECT {counts}")[0]
    assert dict(zip(conditions, found, strict=True)) == dict.fromkeys(conditions, 3)


def test_a_filter_on_a_promoted_float_compares_doubles(node, create):
    create(f=FloatType())
    node.produce("t", [{"f": 0.1}, {"f": 0.0}])
    node.flush("t")
    node.table("t", "lake").update_schema().update_column("f", DoubleType()).commit()
    assert rows(node, "FROM t WHERE f > 0.1::DOUBLE") == [[0.10000000149011612]]
    assert rows(node, "FROM t WHERE f = 0.1::DOUBLE") == []


def test_initial_defaults(node, create):
    table = create(id=LongType(), s=pair(10))
    append(table, {"id": 1, "s": {"a": 1}}, {"id": 2})
    defaults = [
        ("long", -7, -7),
        ("double", 0.1, 0.1),
        ("boolean", True, True),
        ("decimal(9, 2)", "14.20", 14.2),
        ("date", "2017-11-16", "2017-11-16"),
        ("timestamptz", "2017-11-16T22:31:08.123456+00:00", "2017-11-16T22:31:08.123456+00:00"),
        ("string", "it's", "it's"),
        ("binary", "4142", "AB"),
    ]

    def field(id, kind, value):
        return {"id": id, "name": f"c{id}", "type": kind, "required": False, "initial-default": value}

    schema = json.loads(table.schema().model_dump_json())
    schema["fields"][1]["type"]["fields"].append(field(99, "int", 5))
    schema["fields"] += [field(id, kind, value) for id, (kind, value, _) in enumerate(defaults, 100)]
    updates = [
        {"action": "upgrade-format-version", "format-version": 3},
        {"action": "add-schema", "schema": schema},
        {"action": "set-current-schema", "schema-id": -1},
    ]
    reply = node.post("/v1/lake/namespaces/default/tables/t", json={"requirements": [], "updates": updates})
    assert reply.ok, reply.text
    shown = [value for _, _, value in defaults]
    assert rows(node, "FROM t ORDER BY id") == [[1, {"a": 1, "b": None, "c99": 5}, *shown], [2, None, *shown]]
    assert rows(node, "SELECT count(*) FROM t WHERE c100 = -7") == [[2]]


def test_a_nested_field_is_new_even_once_its_old_schemas_are_removed(node, create):
    create(id=LongType(), s=pair(10))
    node.produce("t", [{"id": 1, "s": {"a": 1, "b": "old"}}])
    node.flush("t")
    table = node.table("t", "lake")
    table.update_schema().delete_column("s.b").commit()
    table.update_schema().add_column(("s", "b"), StringType()).commit()
    first = table.current_snapshot().snapshot_id
    append(table, {"id": 2})
    table.maintenance.expire_snapshots().by_id(first).commit()
    old = [id for id in table.schemas() if id != table.schema().schema_id]
    updates = [{"action": "remove-schemas", "schema-ids": old}]
    reply = node.post("/v1/lake/namespaces/default/tables/t", json={"requirements": [], "updates": updates})
    assert reply.ok, reply.text
    assert rows(node) == [[1, {"a": 1, "b": None}], [2, None]]


# What cannot be read


def test_only_a_query_that_needs_an_unreadable_column_fails(node, create):
    table = create(mapped=True, id=LongType(), price=LongType(), name=StringType())
    columns = {"id": [1], "price": [10.5], "NAME": ["other"], "name": ["mine"]}
    foreign.commit(table, foreign.store(table, pa.table(columns)))
    append(table, {"id": 2, "price": 3})
    assert rows(node, "SELECT id FROM t ORDER BY id") == [[1], [2]]
    assert 'column "price" (long) cannot be read' in failure(node, "SELECT sum(price) FROM t")
    assert "holds it as DOUBLE" in failure(node, "SELECT id FROM t WHERE price = 11")
    assert "letter case" in failure(node, "SELECT name FROM t")


@pytest.mark.parametrize(
    ("described", "named"),
    [({"file_format": FileFormat.ORC}, "in ORC format"), ({"key_metadata": b"key"}, "encrypted")],
)
def test_unreadable_files_are_named(node, create, described, named):
    table = create(["p"], id=LongType(), p=IntegerType())
    append(table, {"id": 1, "p": 1})
    foreign.commit(table, foreign.data(table, [{"id": 2, "p": 2}], [2], **described))
    assert named in failure(node)
    assert rows(node, "SELECT id FROM t WHERE p = 1") == [[1]]
