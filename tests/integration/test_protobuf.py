"""Protobuf records in tables with no key."""

import json
import random
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.rpc.context import attribute_context_pb2

from harness.schemas import Proto, column_types, frame, reasons, users

pytestmark = pytest.mark.unmaintained

AT = datetime(2026, 3, 1, 12, 30, 15, 250000, UTC)
PROTO3 = 'syntax = "proto3"; package shop;'


def test_confluents_serializer_names_nested_messages(node):
    registry = SchemaRegistryClient({"url": f"{node.url}/registry"})
    context = attribute_context_pb2.AttributeContext
    messages = [context.Request(id="a", headers={"x": "y"}, time=AT), context.Peer(ip="::1", port=80)]
    target = SerializationContext("t", MessageField.VALUE)
    node.produce(
        "t", [ProtobufSerializer(type(message), registry)(message, target) for message in messages * 2]
    )
    node.flush("t")
    rows = node.rows("t", "lake")
    assert [(row["id"], row["headers"], row["time"], row["port"]) for row in rows] == [
        ("a", [("x", "y")], AT, None),
        (None, None, None, 80),
    ] * 2
    assert [row["_kafka"]["message"] for row in rows] == [m.DESCRIPTOR.full_name for m in messages * 2]
    assert not any(row["_raw"] for row in rows)
    node.run("compact", "t")
    with node.table("t", "lake").update_schema() as update:
        update.add_column("added", node.table("t").schema().find_type("id"))
    assert node.sql("select count(_kafka.message) as n from t") == [{"n": 4}]


INTEGERS = {
    **dict.fromkeys(["int32", "sint32", "sfixed32"], (31, True)),
    **dict.fromkeys(["int64", "sint64", "sfixed64"], (63, True)),
    **dict.fromkeys(["uint32", "fixed32"], (32, False)),
    **dict.fromkeys(["uint64", "fixed64"], (64, False)),
}
KEYS = [*INTEGERS, "bool", "string"]
NUMBERS = [*INTEGERS, "bool", "float", "double", "Color"]
DEFAULTS = {
    "sint32": "-7",
    "string": '"é"',
    "bytes": r'"\0\xff\n"',
    "float": "1.5",
    "Color": "FAR",
    "bool": "true",
}


def random_file(rng):
    """Each message may hold those after it."""
    is_proto2 = rng.random() < 0.5
    lines = [f'syntax = "proto{3 - is_proto2}";']
    for index in range(4):
        types = [*NUMBERS, "string", "string", "bytes"] + [f"M{later}" for later in range(index + 1, 4)] * 2
        numbers = iter(rng.sample([*range(1, 40), 2047, 2048, 2**29 - 1], 30))
        lines.append(f"message M{index} {{")
        for i in range(rng.randint(1, 4 if index else 14)):
            kind = rng.choice(types)
            forms = [
                f"{'optional' * is_proto2} {kind} f{i} = {{}};",
                f"optional {kind} f{i} = {{}};",
                f"repeated {kind} f{i} = {{}}"
                + f" [packed = {rng.choice(['true', 'false'])}]" * (kind in NUMBERS)
                + ";",
                f"map<{rng.choice(KEYS)}, {kind}> f{i} = {{}};",
                f"oneof o{i} {{{{ {kind} f{i} = {{}}; {rng.choice(types)} g{i} = {{}}; }}}}",
            ]
            if is_proto2 and kind in DEFAULTS:
                forms.append(f"optional {kind} f{i} = {{}} [default = {DEFAULTS[kind]}];")
            if is_proto2 and kind == "int32":
                forms.append(f"repeated group F{i} = {{}} {{{{ optional int32 x = 1; }}}}")
            lines.append(rng.choice(forms).format(next(numbers), next(numbers)))
        lines.append("}")
    return "\n".join([*lines, "enum Color { RED = 0; BELOW = -1; FAR = 1000; GREEN = 1; }"])


def random_scalar(rng, field):
    kind = descriptor_pb2.FieldDescriptorProto.Type.Name(field.type).removeprefix("TYPE_").lower()
    if kind in INTEGERS:
        bits, is_signed = INTEGERS[kind]
        value = rng.getrandbits(rng.choice([1, bits, rng.randint(1, bits)]))
        return ~value if is_signed and rng.random() < 0.5 else value
    return {
        "bool": rng.random() < 0.5,
        "float": rng.randrange(-99, 99) / 4,
        "double": rng.choice([0.0, rng.random(), float("-inf")]),
        "string": "".join(rng.choices('ab"\0é😀', k=rng.choice([0, 2, 70]))),
        "bytes": rng.randbytes(rng.choice([0, 5, 200])),
        "enum": rng.choice([0, -1, 1000, 1]),
    }[kind]


def is_map(field):
    return field.message_type and field.message_type.GetOptions().map_entry


def fill(rng, message):
    for field in message.DESCRIPTOR.fields:
        holder = getattr(message, field.name)
        for _ in range(rng.choice([0, 1, 3, 10] if field.is_repeated else [0, 1, 1])):
            if is_map(field):
                key_field, value_field = field.message_type.fields
                key = random_scalar(rng, key_field)
                if value_field.message_type:
                    fill(rng, holder[key])
                else:
                    holder[key] = random_scalar(rng, value_field)
            elif field.message_type:
                fill(rng, holder.add() if field.is_repeated else holder).SetInParent()
            elif field.is_repeated:
                holder.append(random_scalar(rng, field))
            else:
                setattr(message, field.name, random_scalar(rng, field))
    return message


def expected_value(field, value):
    if field.message_type:
        return expected_row(value)
    return field.enum_type.values_by_number[value].name if field.type == FieldDescriptor.TYPE_ENUM else value


def expected_row(message):
    row = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if is_map(field):
            row[field.name] = {key: expected_value(field.message_type.fields[1], value[key]) for key in value}
        elif field.is_repeated:
            row[field.name] = [expected_value(field, item) for item in value]
        elif field.has_presence and not message.HasField(field.name) and not field.has_default_value:
            row[field.name] = None
        else:
            row[field.name] = expected_value(field, value)
    return row


@pytest.mark.parametrize("seeds", [range(6), pytest.param(range(6, 150), marks=pytest.mark.slow)])
def test_random_messages_and_their_merges_give_what_google_reads(node, seeds):
    for seed in seeds:
        rng = random.Random(seed)
        proto = Proto(node, random_file(rng))
        bodies = [fill(rng, proto.M0()).SerializeToString() for _ in range(8)]
        bodies += [rng.choice(bodies) + rng.choice(bodies) for _ in range(4)]
        node.produce(f"t{seed}", [proto.frame(body) for body in bodies])
        rows = node.table(f"t{seed}").scan().to_arrow().to_pylist(maps_as_pydicts="strict")
        assert users(rows) == [expected_row(proto.M0.FromString(body)) for body in bodies], f"seed {seed}"
        assert not any(row["_rescued"] for row in rows), f"seed {seed}"


KNOWN = f"""{PROTO3}
import "google/protobuf/any.proto"; import "google/protobuf/duration.proto";
import "google/protobuf/empty.proto"; import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
import "google/type/date.proto"; import "google/type/timeofday.proto";
import "confluent/meta.proto"; import "confluent/type/decimal.proto";
message M {{
  google.protobuf.Timestamp at = 1; google.protobuf.Duration took = 2; google.protobuf.UInt64Value big = 3;
  google.protobuf.Struct more = 4; google.protobuf.Any any = 5; google.protobuf.Empty mark = 6;
  google.type.Date day = 7; google.type.TimeOfDay clock = 8; confluent.type.Decimal loose = 9;
  confluent.type.Decimal price = 10 [(confluent.field_meta) = {{
    params: [{{key: "precision", value: "9"}}, {{key: "scale", value: "2"}}]}}];
}}"""


def test_well_known_types(node):
    proto = Proto(node, KNOWN)
    more = {"a": [1.5, None, "é", {"b": True}]}
    given = {"at": "2026-03-01T12:30:15.25Z", "took": "-1.000000001s", "big": 0, "more": more, "mark": {}}
    given |= {"day": {"year": 2024, "month": 2, "day": 29}, "clock": {"hours": 7, "nanos": 1000}}
    given |= {"loose": {"value": "AQA=", "scale": 4}, "price": {"value": "/w==", "scale": 2}}
    full = json_format.ParseDict(given, proto.M(any={"type_url": "x/y", "value": b"\1"}))
    odd = proto.M(at={"seconds": 1, "nanos": 1001}, day={"month": 12, "day": 25})
    fine = proto.M(at={"nanos": 5})
    node.produce("t", [proto.frame(message) for message in (proto.M(), full, odd, fine)])
    node.run("compact", "t")
    rows = node.rows("t")
    assert set(users(rows)[0].values()) == {None}
    assert users(rows)[1] | {"more": json.loads(rows[1]["more"])} == {
        **{"at": AT, "took": Decimal("-1.000000001"), "big": 0, "more": more, "mark": True},
        **{"any": {"type_url": "x/y", "value": b"\1"}, "day": date(2024, 2, 29), "clock": time(7, 0, 0, 1)},
        **{"loose": "0.0256", "price": Decimal("-0.01")},
    }
    assert [row["_raw"] for row in rows] == [None, None, proto.frame(odd), None]
    assert [nanos for _, nanos in rows[3]["_kafka"]["nanos"]] == [5]
    assert json.loads(rows[2]["_rescued"]) == {"day": {"year": 0, "month": 12, "day": 25}}


def test_unknown_fields_keep_the_value_and_unknown_symbols_their_number(node):
    proto = Proto(node, f"{PROTO3} message M {{ E e = 1; int32 n = 2; }} enum E {{ A = 0; }}")
    values = [proto.frame(body) for body in (b"\x08\x07", b"\x10\1\x18\1", b"\x12\0", b"")]
    node.produce("t", values)
    found = [(row["e"], row["n"], row["_raw"]) for row in node.rows("t")]
    assert found == [("7", 0, None), ("A", 1, values[1]), ("A", 0, values[2]), ("A", 0, None)]


def test_bad_values_are_dead_letters(node):
    proto = Proto(node, f"{PROTO3} message M {{ string s = 1; M next = 2; }}")
    bad = {
        proto.frame(b"\x0a\5a"): "invalid_protobuf",
        proto.frame(b"\x12\1\x0c"): "invalid_protobuf",
        proto.frame(b"\x0a\1\xff"): "invalid_utf8",
        frame(proto.id, b"\2\2"): "invalid_protobuf",
        b"\x0a\1a": "invalid_protobuf",
    }
    node.create("t", {"tarn.format": "protobuf"})
    node.produce("t", list(bad))
    assert reasons(node, "t") == list(bad.values())
    assert "--descriptor" in node.rows("t__dead_letters")[-1]["message"]


def test_a_descriptor_file_reads_values_with_no_framing(node, tmp_path):
    imports = 'import "google/protobuf/timestamp.proto";'
    text = PROTO3 + imports + "message Other {}"
    text += "message Order { int32 id = 1; google.protobuf.Timestamp at = 2; %s }"
    old, new = Proto(node, text % ""), Proto(node, text % "string note = 3;")
    path = tmp_path / "shop.desc"
    path.write_bytes(old.files.SerializeToString())
    for flags, hint in [((), "shop.Other"), (("--message", "shop.Ordr"), "shop.Order")]:
        assert hint in node.cli("create", "t", "--descriptor", path, *flags, status=2).stderr
    node.run("create", "t", "--descriptor", path, "--message", "shop.Order")
    node.produce("t", [old.Order(id=1, at=AT).SerializeToString(), b"", b"\xff"])
    path.write_bytes(new.files.SerializeToString())
    node.run("alter", "t", "--descriptor", path, "--message", "shop.Order")
    node.restart()
    node.produce("t", [new.Order(id=2, note="x").SerializeToString()])
    assert sorted(users(node.rows("t")), key=lambda row: row["id"]) == [
        {"id": 0, "at": None, "note": None},
        {"id": 1, "at": AT, "note": None},
        {"id": 2, "at": None, "note": "x"},
    ]
    assert reasons(node, "t") == ["invalid_protobuf"]
    described = node.run("describe", "t")
    assert "shop.Order" in described and "tarn.protobuf.descriptor" not in described

    assert "tarn.format=protobuf" in node.cli("alter", "t", "--format", "json", status=1).stderr
    path.write_bytes(descriptor_pb2.FileDescriptorSet(file=[old.file]).SerializeToString())
    assert "--include_imports" in node.cli("alter", "t", "--descriptor", path, status=2).stderr


def test_a_descriptor_keeps_the_message_that_replay_needs(node, tmp_path):
    order, sale = (Proto(node, PROTO3 + f"message {name} {{ int32 id = 1; }}") for name in ["Order", "Sale"])
    for name, proto in [("order", order), ("sale", sale)]:
        (tmp_path / name).write_bytes(proto.files.SerializeToString())
    node.run("create", "t", "--descriptor", tmp_path / "sale")
    node.run("alter", "t", "--descriptor", tmp_path / "order")
    node.produce("t", [order.Order(id=1).SerializeToString()])
    other = ["--descriptor", tmp_path / "sale"]
    for flags in [other, ["--unset", "tarn.protobuf.descriptor", "--unset", "tarn.protobuf.message"]]:
        assert '"shop.Order"' in node.cli("alter", "t", *flags, status=1).stderr
    node.run("alter", "t", *other, "--set", "tarn.replay=false")


def test_an_editions_features_decide_presence_and_delimiting(node, tmp_path):
    fields = [
        {"name": "explicit", "number": 1, "type": "TYPE_INT32"},
        {
            "name": "implicit",
            "number": 2,
            "type": "TYPE_INT32",
            "options": {"features": {"field_presence": 2}},
        },
        {"name": "inner", "number": 3, "type": "TYPE_MESSAGE", "type_name": ".M.N"}
        | {"options": {"features": {"message_encoding": "DELIMITED"}}},
    ]
    message = {"name": "M", "field": fields, "nested_type": [{"name": "N", "field": fields[:1]}]}
    files = descriptor_pb2.FileDescriptorSet(
        file=[{"name": "e.proto", "syntax": "editions", "edition": "EDITION_2023", "message_type": [message]}]
    )
    pool = descriptor_pool.DescriptorPool()
    pool.Add(files.file[0])
    (tmp_path / "e.desc").write_bytes(files.SerializeToString())
    node.run("create", "t", "--descriptor", tmp_path / "e.desc")
    made = message_factory.GetMessageClass(pool.FindMessageTypeByName("M"))(inner={"explicit": 0})
    node.produce("t", [made.SerializeToString()])
    assert users(node.rows("t")) == [{"explicit": None, "implicit": 0, "inner": {"explicit": 0}}]
    assert column_types(node, "t")["implicit"] == "int"
