"""Avro and JSON Schema records in tables with no key."""

import json
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow.parquet as pq
import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness.schemas import (
    avro_body,
    avro_writer,
    column_types,
    frame,
    logical,
    reasons,
    record,
    register,
    users,
)

pytestmark = pytest.mark.unmaintained

AT = datetime(2026, 3, 1, 12, 30, 15, 250000, UTC)
MILLIS = int(AT.timestamp() * 1000)
VALUE = SerializationContext("t", MessageField.VALUE)


def rescued(row):
    return json.loads(row["_rescued"] or "{}")


def test_confluents_serializer_fills_typed_columns_across_a_kill(node):
    schema = record(
        id="long",
        at=logical("long", "timestamp-millis"),
        price=logical("bytes", "decimal", precision=9, scale=2),
        state={"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]},
        note=["null", "string"],
        lines={"type": "array", "items": record("Line", sku="string", count="int")},
    )
    registry = SchemaRegistryClient({"url": f"{node.url}/registry"})
    serialize = AvroSerializer(registry, json.dumps(schema))
    orders = [
        {"id": i, "at": AT, "price": Decimal("-1.50"), "state": "PAID", "note": "é" * i or None}
        | {"lines": [{"sku": "a", "count": j} for j in range(i)]}
        for i in range(4)
    ]
    values = [serialize(order, VALUE) for order in orders]
    node.produce("t", values)
    node.kill()
    node.start()
    node.flush("t")
    rows = node.rows("t", "lake")
    assert users(rows) == orders
    assert {(row["_kafka"]["schema_id"], row["_raw"], row["_rescued"]) for row in rows} == {(1, None, None)}
    assert [message.value() for message in node.consume("t")] == values


EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def moment(rng, unit):
    return EPOCH + timedelta(microseconds=rng.randrange(-(10**15), 10**16) // unit * unit)


def signed(rng, bits):
    return rng.getrandbits(rng.randrange(1, bits)) * rng.choice([1, -1])


LEAVES = [
    ("boolean", lambda rng: rng.random() < 0.5),
    ("int", lambda rng: signed(rng, 32)),
    ("long", lambda rng: signed(rng, 64)),
    ("float", lambda rng: signed(rng, 20) / 8),
    ("double", lambda rng: rng.choice([rng.random() * 1e300, float("inf"), -0.0, 5e-324])),
    ("bytes", lambda rng: rng.randbytes(rng.randrange(70))),
    ("string", lambda rng: "".join(rng.choices('ab"\\\0é😀', k=rng.choice([0, 3, 17, 60])))),
    (logical("int", "date"), lambda rng: moment(rng, 1).date()),
    (logical("int", "time-millis"), lambda rng: moment(rng, 1000).time()),
    (logical("long", "time-micros"), lambda rng: moment(rng, 1).time()),
    (logical("long", "timestamp-millis"), lambda rng: moment(rng, 1000)),
    (logical("long", "timestamp-micros"), lambda rng: moment(rng, 1)),
    (logical("long", "local-timestamp-micros"), lambda rng: moment(rng, 1).replace(tzinfo=None)),
    (logical("bytes", "decimal", precision=25, scale=3), lambda rng: Decimal(signed(rng, 80)).scaleb(-3)),
]


def random_type(rng, names, depth):
    """A schema, and what makes a value of it: as fastavro takes it, and as Arrow gives it."""
    kind = rng.choice(
        ["leaf"] * 4 + ["enum", "fixed"] + ["record", "array", "map", "null", "union"] * (depth > 0)
    )
    name = f"T{next(names)}"
    if kind in ("leaf", "enum", "fixed"):
        schema, make = {
            "leaf": rng.choice(LEAVES),
            "enum": ({"type": "enum", "name": name, "symbols": list("ABC")}, lambda rng: rng.choice("ABC")),
            "fixed": ({"type": "fixed", "name": name, "size": 3}, lambda rng: rng.randbytes(3)),
        }[kind]
        return schema, lambda: (make(rng),) * 2
    if kind == "record":
        return random_record(rng, names, depth - 1)
    if kind == "union":
        branches = {name: random_record(rng, names, depth - 1, name)}
        branches |= {
            leaf: (leaf, lambda make=make: (make(rng),) * 2) for leaf, make in rng.sample(LEAVES[:7], 2)
        }

        def choose():
            branch = rng.choice(list(branches))
            given, found = branches[branch][1]()
            return (branch, given), dict.fromkeys(branches) | {branch: found}

        return [schema for schema, _ in branches.values()], choose
    inner, make = random_type(rng, names, depth - 1)
    if kind == "null":
        schema = inner if isinstance(inner, list) else [inner]
        schema = schema if "null" in schema else rng.choice([["null", *schema], [*schema, "null"]])
        return schema, lambda: make() if rng.random() < 0.7 else (None, None)

    def collect():
        pairs = [make() for _ in range(rng.choice([0, 1, 3, 11]))]
        if kind == "array":
            return [given for given, _ in pairs], [found for _, found in pairs]
        keyed = [(f"k{i}", pair) for i, pair in enumerate(pairs)]
        return {key: given for key, (given, _) in keyed}, [(key, found) for key, (_, found) in keyed]

    return {"type": kind, "items" if kind == "array" else "values": inner}, collect


def random_record(rng, names, depth, name=None, width=3):
    fields = {f"f{i}": random_type(rng, names, depth) for i in range(rng.randint(1, width))}

    def make():
        pairs = {field: make_field() for field, (_, make_field) in fields.items()}
        return tuple({field: pair[side] for field, pair in pairs.items()} for side in (0, 1))

    return record(name or f"T{next(names)}", **{field: schema for field, (schema, _) in fields.items()}), make


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 150), marks=pytest.mark.slow)])
def test_random_schemas_give_what_fastavro_wrote(node, seeds):
    for seed in seeds:
        schema, make = random_record(random.Random(seed), iter(range(10**6)), 3, width=14)
        write = avro_writer(node, schema)
        pairs = [make() for _ in range(12)]
        node.produce(f"t{seed}", [write(given) for given, _ in pairs])
        # PyIceberg's own scan makes a null list of structs an empty one.
        table = node.table(f"t{seed}")
        files = [table.io.new_input(task.file.file_path).open() for task in table.scan().plan_files()]
        rows = [row for file in files for row in pq.read_table(file).to_pylist()]
        rows.sort(key=lambda row: row["_kafka"]["offset"])
        assert users(rows) == [found for _, found in pairs], f"seed {seed}"
        assert not any(row["_raw"] or row["_rescued"] for row in rows), f"seed {seed}"


def connect(base, name, **parameters):
    return {"type": base, "connect.name": name, "connect.parameters": parameters}


def test_logical_and_connect_types(node):
    scaled = record("Scaled", scale="int", value="bytes") | {
        "connect.name": "io.debezium.data.VariableScaleDecimal"
    }
    unique = UUID(int=255)
    cases = {
        "id": (logical("string", "uuid"), unique, "uuid", unique),
        "money": (
            logical("fixed", "decimal", name="M", size=5, precision=9, scale=1),
            *(Decimal("-0.1"), "decimal(9, 1)", Decimal("-0.1")),
        ),
        "huge": (logical("bytes", "decimal", precision=60, scale=2), Decimal("1.25"), "string", "1.25"),
        "nanos": (logical("long", "timestamp-nanos"), MILLIS * 10**6, "timestamptz", AT),
        "odd": (logical("long", "not-known"), 7, "long", 7),
        "day": (connect("int", "io.debezium.time.Date"), 1, "date", date(1970, 1, 2)),
        "clock": (connect("long", "io.debezium.time.MicroTime"), 5, "time", time(0, 0, 0, 5)),
        "wall": (connect("long", "io.debezium.time.Timestamp"), MILLIS, "timestamp", AT.replace(tzinfo=None)),
        "cents": (
            connect("bytes", "org.apache.kafka.connect.data.Decimal", scale="2"),
            *(b"\x01\x00", "decimal(38, 2)", Decimal("2.56")),
        ),
        "any": (scaled, {"scale": 3, "value": b"\xff"}, "string", "-0.001"),
        "mark": (record("Mark"), {}, "boolean", True),
    }
    write = avro_writer(node, record(**{name: case[0] for name, case in cases.items()}, nothing="null"))
    node.produce("t", [write({name: case[1] for name, case in cases.items()} | {"nothing": None})] * 2)
    assert column_types(node, "t") == {name: case[2] for name, case in cases.items()}
    rows = node.rows("t")
    assert users(rows) == [{name: case[3] for name, case in cases.items()}] * 2
    assert [row["_raw"] for row in rows] == [None, None]


def test_what_a_column_cannot_hold_is_rescued_and_kept(node):
    write = avro_writer(
        node,
        record(
            at={"type": "array", "items": logical("long", "timestamp-millis")},
            fine=logical("long", "timestamp-nanos"),
            id=logical("string", "uuid"),
        ),
    )
    good = {"at": [MILLIS], "fine": MILLIS * 10**6, "id": str(UUID(int=1))}
    values = [
        write(good | odd) for odd in ({}, {"at": [MILLIS, 2**63 - 1], "id": "none"}, {"fine": 1001}, {})
    ]
    node.produce("t", values)
    rows = node.rows("t")
    assert [row["_raw"] for row in rows] == [None, values[1], None, None]
    assert (rows[1]["at"], rows[1]["id"]) == ([AT, None], None)
    assert rescued(rows[1]) == {"at[1]": "9223372036854775807 ms", "id": "none"}
    assert (rows[2]["fine"], rescued(rows[2])) == (EPOCH + timedelta(microseconds=1), {})
    assert rows[2]["_kafka"]["nanos"] == [(node.table("t").schema().find_field("fine").field_id, 1)]


def test_declared_columns_convert_and_rescue(node):
    columns = "n int, at timestamptz, price double, geo string, day long, code long"
    node.create("t", {"tarn.columns": columns, "tarn.evolve": "false", "tarn.partition-by": "day(at)"})
    price = logical("bytes", "decimal", precision=5, scale=2)
    geo = record("Geo", lat="double")
    schema = record(
        n="long", at="long", price=price, geo=geo, day=logical("int", "date"), code="string", more="int"
    )
    given = {
        "n": 1,
        "at": MILLIS,
        "price": Decimal("1.25"),
        "geo": {"lat": 0.5},
        "day": 3,
        "code": "42",
        "more": 9,
    }
    write = avro_writer(node, schema)
    node.produce("t", [write(given), write(given), write(given | {"n": 2**40, "code": "x"})])
    rows = node.rows("t")
    found = {"n": 1, "at": AT, "price": 1.25, "geo": '{"lat":0.5}', "day": 3, "code": 42}
    assert users(rows) == [found, found, found | {"n": None, "code": None}]
    assert [rescued(row) for row in rows] == [{"more": 9}, {"more": 9}, {"n": 2**40, "code": "x", "more": 9}]


def test_partitioning_by_time_makes_a_plain_long_a_timestamp(node):
    node.create("t", {"tarn.partition-by": "day(at)"})
    node.produce("t", [avro_writer(node, record(at="long"))({"at": MILLIS})] * 2)
    assert [(row["at"], row["_raw"]) for row in node.rows("t")] == [(AT, None)] * 2


@pytest.mark.parametrize("commits", [False, True])
def test_versions_add_promote_and_rename(node, commits):
    node.create("t", {"tarn.commit-interval": "1h", "tarn.partition-by": "bucket(2, n)"})
    second = record(
        n="long", ratio="double", name="string", extra="boolean", either=["null", "int", "string"]
    )
    second["fields"][2]["aliases"] = ["title"]
    old = avro_writer(node, record(n="int", ratio="float", title="string", either=["null", "int"]))
    new = avro_writer(node, second)
    first = old({"n": 1, "ratio": 0.5, "title": "a", "either": 5})
    node.produce("t", [first])
    if commits:
        node.flush("t")
    node.produce("t", [new({"n": 2**40, "ratio": 0.1, "name": "b", "extra": True, "either": 6}), first])
    node.flush("t")
    rows = sorted(node.rows("t", "lake"), key=lambda row: row["_kafka"]["offset"])
    was = {"n": 1, "ratio": 0.5, "title": "a", "either": 5, "extra": None}
    assert users(rows) == [was, {"n": 2**40, "ratio": 0.1, "title": "b", "either": 6, "extra": True}, was]
    assert [row["_kafka"]["schema_id"] for row in rows] == [1, 2, 1]
    assert node.sql("select sum(n) as n from t") == [{"n": 2**40 + 2}]


def test_a_union_of_referenced_records_and_json_share_a_topic(node):
    register(node, "AVRO", record("shop.Paid", cents="long"), "paid")
    register(node, "AVRO", record("shop.Sent", city="string"), "sent")
    references = [
        {"name": f"shop.{name.title()}", "subject": name, "version": 1} for name in ("paid", "sent")
    ]
    union = register(node, "AVRO", ["shop.Paid", "shop.Sent"], references=references)
    text = register(node, "AVRO", '"string"')
    node.produce("t", [frame(union, b"\0\2"), frame(union, b"\2\2x"), {"n": 1}, frame(text, b"\2y")])
    none = dict.fromkeys(["Paid", "Sent", "n", "value"])
    found = [{"Paid": {"cents": 1}}, {"Sent": {"city": "x"}}, {"n": 1}, {"value": "y"}]
    assert users(node.rows("t")) == [none | row for row in found]


def test_recursion_ends_in_a_binary_column(node):
    schema = record("Link", n="int", next=["null", "Link"])
    chains = [None]
    for n in range(200):
        chains.append({"n": n, "next": chains[-1]})
    node.produce("t", [avro_writer(node, schema)(chains[-1])])
    rest = avro_body(schema, chains[-4])
    assert users(node.rows("t")) == [{"n": 199, "next": {"n": 198, "next": {"n": 197, "next": rest}}}]


def test_the_last_of_a_maps_repeated_keys_stands(node):
    schema_id = register(node, "AVRO", record(m={"type": "map", "values": "int"}))
    many = b"".join(b"\2" + bytes([65 + i % 19]) + b"\2" for i in range(20))
    bodies = [b"\0", b"\2\2a\2" + b"\1\6\2a\4\0", b"\x28" + many + b"\0"]
    node.produce("t", [frame(schema_id, body) for body in bodies])
    assert [row["m"] for row in node.rows("t")] == [[], [("a", 2)], [(chr(65 + i), 1) for i in range(19)]]


def test_bad_values_are_dead_letters_or_raw(node):
    schema_id = register(node, "AVRO", record(s="string"))
    json_id = register(node, "JSON", {"type": "object"})
    bad = {
        frame(schema_id, b"\4a"): "invalid_avro",
        frame(schema_id, b"\2ab"): "invalid_avro",
        frame(schema_id, b"\2\xff"): "invalid_utf8",
        frame(99, b"\2a"): "unknown_schema",
        frame(json_id, b"[]"): "wrong_format",
        b'{"s": "a"': "invalid_avro",
        None: "null_value",
    }
    node.create("strict", {"tarn.format": "avro"})
    node.produce("strict", list(bad))
    assert reasons(node, "strict") == list(bad.values())
    assert column_types(node, "strict") == {}
    node.produce("loose", [*bad, frame(schema_id, b"\2a")])
    assert [(row["s"], row["_raw"]) for row in node.rows("loose")] == [*((None, v) for v in bad), ("a", None)]


def test_a_table_that_kept_framed_values_whole_goes_on(node):
    value = frame(1, b"\2")
    node.produce("t", [value])
    node.flush("t")
    register(node, "AVRO", record(n="int"))
    node.produce("t", [value])
    rows = sorted(node.rows("t"), key=lambda row: row["_kafka"]["offset"])
    assert [(row["n"], row["_raw"]) for row in rows] == [(None, value), (1, None)]


def test_a_json_schema_declares_types_and_the_rest_is_inferred(node):
    schema = {
        "title": "Order",
        "type": "object",
        "definitions": {"geo": {"type": "object", "properties": {"lat": {"type": "number"}}}},
        "properties": {
            "code": {"type": "string"},
            "at": {"type": "string", "format": "date-time"},
            "total": {"type": ["number", "null"]},
            "geo": {"oneOf": [{"type": "null"}, {"$ref": "#/definitions/geo"}]},
            "counts": {"type": "object", "additionalProperties": {"type": "integer"}},
            "tags": {"type": "array", "items": {"type": "string"}},
            "parent": {"$ref": "#"},
        },
    }
    serialize = JSONSerializer(json.dumps(schema), SchemaRegistryClient({"url": f"{node.url}/registry"}))
    order = {"code": "2026-01-01", "total": 3, "geo": {"lat": 1}, "tags": [], "other": True}
    node.create("t", {"tarn.format": "json"})
    node.produce(
        "t", [serialize(order | {"at": AT.isoformat(), "counts": {"a": 1}}, VALUE), frame(1, b"{x}")]
    )
    (row,) = node.rows("t")
    assert users([row]) == [order | {"at": AT, "counts": [("a", 1)]}]
    assert (column_types(node, "t")["total"], row["_kafka"]["schema_id"], row["_raw"]) == ("double", 1, None)
    assert reasons(node, "t") == ["invalid_json"]


def test_parsed_schemas_count_against_the_memory_budget(start_node):
    node = start_node("--set", "tarn.commit-interval=1h")
    writers = [avro_writer(node, record(id="long") | {"doc": letter * 500_000}) for letter in "ab"]
    node.produce("t", [writers[0]({"id": 1})])
    node.flush("t")
    node.produce("t", [writer({"id": 2}) for writer in writers])
    assert len(node.rows("t")) == 3
    assert node.metrics()["tarn_tables_memory_bytes"] > 1_000_000
