"""Keyed tables whose values and keys a schema wrote."""

import json
from datetime import date
from decimal import Decimal

import pytest

from harness.schemas import Proto, avro_writer, frame, logical, reasons, record, register, users

pytestmark = pytest.mark.unmaintained


def rows(node):
    return sorted(users(node.rows("t")), key=lambda row: row["id"])


@pytest.mark.parametrize("commits", [False, True])
def test_avro_upserts_and_framed_tombstones(node, commits):
    node.create("t", {"tarn.key": "id", "tarn.sequence": "v", "tarn.format": "avro"})
    write = avro_writer(node, record(id=["null", "long"], v="int", n="int"))
    wider = avro_writer(node, record(id="long", v="int", n="long"))
    whole_key, bare_key = avro_writer(node, record("Key", id="long")), avro_writer(node, "long")
    json_key = frame(register(node, "JSON", {"type": "integer"}), b"3")
    node.produce("t", [write({"id": i, "v": 5, "n": i}) for i in range(7)])
    if commits:
        node.flush("t")
    node.produce(
        "t", [(key, None) for key in (whole_key({"id": 1}), bare_key(2), json_key, b"4", frame(99, b""))]
    )
    node.produce("t", [write({"id": 5, "v": 4, "n": 0}), wider({"id": 6, "v": 6, "n": 2**40})])
    node.produce("t", [write({"id": None, "v": 1, "n": 1}), {"id": 9, "v": 1}])
    node.flush("t")
    node.restart()
    found = [{"id": 0, "v": 5, "n": 0}, {"id": 5, "v": 5, "n": 5}, {"id": 6, "v": 6, "n": 2**40}]
    assert rows(node) == found
    assert node.post("/api/v1/tables/t/lookup", json=[0, 5, 6]).json() == found
    assert reasons(node, "t") == ["unknown_schema", "missing_key", "invalid_avro"]
    assert json.loads(node.consume("t__changelog")[-1].value())["after"] == found[-1]


def test_partial_merges_keep_what_a_schema_or_a_message_leaves_out(node):
    node.create("t", {"tarn.key": "id", "tarn.merge": "partial"})
    both = avro_writer(node, record(id="long", a=["null", "string"], b=["null", "long"]))
    only_a = avro_writer(node, record(id="long", a=["null", "string"]))
    proto = Proto(node, 'syntax = "proto3"; message M { int64 id = 1; string a = 2; optional int64 b = 3; }')
    node.produce("t", [both({"id": i, "a": "x", "b": 7}) for i in range(6)])
    node.produce("t", [proto.frame(proto.M(id=i, b=0)) for i in (0, 1)])
    node.produce("t", [only_a({"id": i, "a": None}) for i in (2, 3)])
    node.produce("t", [proto.frame(proto.M(id=4, a="y")), (proto.frame(proto.M(id=5)), None)])
    assert [(row["a"], row["b"]) for row in rows(node)] == [
        ("x", 0),
        ("x", 0),
        (None, 7),
        (None, 7),
        ("y", 7),
    ]


def test_a_compacted_topic_decodes_values_and_keeps_them(node):
    node.create("t", {"cleanup.policy": "compact"})
    values = [avro_writer(node, record(id="int"))({"id": i}) for i in range(3)]
    node.produce("t", list(zip([b"a", b"b", b"a"], values, strict=True)))
    assert sorted((row["id"], row["_raw"]) for row in node.rows("t")) == [(1, values[1]), (2, values[2])]


def test_debezium_events_in_avro(node):
    price = logical("bytes", "decimal", precision=8, scale=2)
    born = {"type": "int", "connect.name": "io.debezium.time.Date"}
    value = record("Value", id="int", price=["null", price], born=born, bio=["null", "string"])
    source = record("Source", connector="string")
    envelope = record("Envelope", before=["null", value], after=["null", "Value"], source=source, op="string")
    write, key = avro_writer(node, envelope), avro_writer(node, record("Key", id="int"))

    def event(op, row_id, bio=None):
        row = {"id": row_id, "price": Decimal("9.90"), "born": 1, "bio": bio}
        images = {"before": row, "after": None} if op == "d" else {"before": None, "after": row}
        return key({"id": row_id}), write({**images, "source": {"connector": "mysql"}, "op": op})

    node.create("t", {"tarn.format": "debezium"})
    node.produce("t", [event("c", i, "long") for i in range(4)])
    node.produce("t", [event("u", 0, "__debezium_unavailable_value"), event("u", 1), event("d", 2)])
    heartbeat = avro_writer(node, record("Heartbeat", ts_ms="long"))({"ts_ms": 1})
    node.produce("t", [(key({"id": 3}), None), (None, heartbeat), event("x", 0)])
    same = {"price": Decimal("9.90"), "born": date(1970, 1, 2)}
    assert rows(node) == [{"id": 0, **same, "bio": "long"}, {"id": 1, **same, "bio": None}]
    assert node.table("t").schema().identifier_field_names() == {"id"}
    assert {row["_kafka"]["schema_id"] for row in node.rows("t")} == {1}
    assert reasons(node, "t") == ["invalid_change"]
