"""The registry's verdicts, beside those of Apache Avro and of a JSON Schema validator."""

import json
import random

import avro.schema
import jsonschema
import pytest
import requests
from avro.compatibility import ReaderWriterCompatibilityChecker, SchemaCompatibilityType


@pytest.fixture
def can_read(node):
    session = requests.Session()

    def judge(kind, reader, writer):
        base = f"{node.url}/registry"
        subject = f"subjects/s{hash(writer)}/versions"
        session.post(f"{base}/{subject}", json={"schemaType": kind, "schema": writer}).raise_for_status()
        answer = session.post(
            f"{base}/compatibility/{subject}/1", json={"schemaType": kind, "schema": reader}
        )
        return answer.json()["is_compatible"]

    with session:
        yield judge


def avro_type(rng, name, depth=0, in_union=False):
    kind = rng.choice(
        ["plain"] * 3 + ["enum", "fixed"] + ["record", "record", "array", "map", "union"] * (depth < 3)
    )
    if kind == "enum":
        symbols = rng.sample("ABC", rng.randint(2, 3))
        return {"type": kind, "name": name, "symbols": symbols} | rng.choice([{}, {"default": symbols[0]}])
    if kind == "fixed":
        return {"type": kind, "name": name, "size": rng.randint(1, 2)}
    if kind == "record":
        fields = [
            {"name": each, "type": avro_type(rng, name + each, depth + 1)} for each in rng.sample("abc", 2)
        ]
        return {
            "type": kind,
            "name": name,
            "fields": [*fields, {"name": rng.choice("xy"), "type": "int", "default": 0}],
        }
    if kind in ("array", "map"):
        return {"type": kind, "items" if kind == "array" else "values": avro_type(rng, name, depth + 1)}
    if kind == "union" and not in_union:
        return ["null", avro_type(rng, name, depth + 1, True)]
    return rng.choice(["int", "long", "float", "double", "string", "bytes", "boolean"])


class Strayer(random.Random):
    """Makes the choices of its seed, but for a few: so two of its schemas are alike."""

    def __init__(self, seed, strays):
        super().__init__(seed)
        self.strays = strays

    def getrandbits(self, k):
        usual = super().getrandbits(32)
        return (self.strays.getrandbits(32) if self.strays.random() < 0.15 else usual) >> (32 - k)


def test_avro_verdicts_are_those_of_apache_avro(can_read):
    strays = random.Random(1)
    verdicts = []
    for seed in range(300):
        reader, writer = (json.dumps(avro_type(Strayer(seed, strays), "N")) for _ in range(2))
        result = ReaderWriterCompatibilityChecker().get_compatibility(
            *map(avro.schema.parse, (reader, writer))
        )
        expected = result.compatibility is SchemaCompatibilityType.compatible
        assert can_read("AVRO", reader, writer) == expected, (reader, writer)
        verdicts += [expected] * (reader != writer)
    assert min(verdicts.count(True), verdicts.count(False)) > 10


def test_avro_follows_aliases_and_recursion(can_read):
    def chain(name, field, kind, **aliases):
        fields = [{"name": field, "type": kind, **aliases}, {"name": "next", "type": ["null", name]}]
        return json.dumps({"type": "record", "name": name, "fields": fields, **aliases})

    old = chain("Old", "old", "int")
    assert can_read("AVRO", chain("New", "new", "long", aliases=["Old", "old"]), old)
    assert not can_read("AVRO", chain("New", "new", "long", aliases=["Old"]), old)
    assert not can_read("AVRO", chain("New", "old", "long"), old)


def json_schema(rng, depth=0):
    def some(**keywords):
        return {name: value for name, value in keywords.items() if rng.random() < 0.4}

    kind = rng.choice(
        ["number", "integer", "string", "enum"] + ["array", "object", "anyOf", "allOf"] * (depth < 2)
    )
    if kind == "enum":
        return {"enum": rng.sample([1, 2, "a", None], rng.randint(2, 3))}
    if kind in ("anyOf", "allOf"):
        return {kind: [json_schema(rng, depth + 1) for _ in range(2)]}
    size = rng.randint(0, 2)
    if kind == "array":
        return {"type": kind} | some(items=json_schema(rng, depth + 1), maxItems=size)
    if kind == "object":
        properties = some(a=json_schema(rng, depth + 1), b=json_schema(rng, depth + 1))
        return {"type": kind, "properties": properties} | some(required=["a"], additionalProperties=False)
    if kind == "string":
        return {"type": rng.choice([kind, [kind, "null"]])} | some(minLength=size, pattern="^a")
    return {"type": kind} | some(
        minimum=size, exclusiveMaximum=rng.randint(2, 4), multipleOf=rng.randint(1, 2)
    )


def test_a_json_schema_that_passes_takes_every_value_of_the_other(can_read):
    plain = [None, True, -1, 0, 1, 1.5, 2, 3, 4, "", "a", "b", "ab", [], {}]
    values = plain + [
        each for value in plain for each in ([value], [value] * 3, {"a": value}, {"b": value}, {"c": value})
    ]
    strays = random.Random(2)
    passed = 0
    for seed in range(300):
        reader, writer = (json_schema(Strayer(seed, strays)) for _ in range(2))
        if not can_read("JSON", json.dumps(reader), json.dumps(writer)):
            assert reader != writer
            continue
        passed += reader != writer
        reads, writes = (jsonschema.Draft7Validator(each).is_valid for each in (reader, writer))
        assert [value for value in values if writes(value) and not reads(value)] == [], (reader, writer)
    assert passed > 20


def test_json_schema_properties_and_references(can_read):
    def thing(closed=True, required=(), **properties):
        properties = {"a": {"$ref": "#/$defs/a~1b"}, "next": {"$ref": "#"}} | properties
        extra = {
            "additionalProperties": not closed,
            "required": required,
            "$defs": {"a/b": {"type": "integer"}},
        }
        return json.dumps({"type": "object", "properties": properties} | extra)

    text = {"type": "string"}
    assert can_read("JSON", thing(b=text), thing())
    assert not can_read("JSON", thing(closed=False, b=text), thing(closed=False))
    assert not can_read("JSON", thing(), thing(b=text))
    assert not can_read("JSON", thing(required=["b"], b=text), thing())
    assert can_read("JSON", thing(required=["b"], b=text | {"default": ""}), thing())
    assert can_read("JSON", thing(a={"type": "number"}), thing())
    assert not can_read("JSON", thing(), thing(a={"type": "number"}))


def test_protobuf_verdicts(can_read):
    for reader, writer, expected in [
        ("optional int32 b = 2;", "optional int32 a = 1;", True),
        ("optional uint64 renamed = 1;", "optional int32 a = 1;", True),
        ("repeated bytes a = 1;", "optional string a = 1;", True),
        ("oneof o { int32 a = 1; int32 b = 2; }", "optional int32 a = 1;", True),
        ("optional sint32 a = 1;", "optional int32 a = 1;", False),
        ("repeated int32 a = 1;", "optional int32 a = 1;", False),
        ("required int32 a = 1;", "", False),
        ("", "required int32 a = 1;", False),
        ("", "message Inner {}", False),
        ("map<string, string> a = 1;", "map<string, int32> a = 1;", False),
        ("message I {} optional M a = 1;", "message I {} optional I a = 1;", False),
        ("oneof o { int32 a = 1; }", "oneof o { int32 a = 1; int32 b = 2; }", False),
        ("oneof o { int32 a = 1; int32 b = 2; }", "optional int32 a = 1; optional int32 b = 2;", False),
    ]:
        assert can_read("PROTOBUF", f"message M {{ {reader} }}", f"message M {{ {writer} }}") == expected, (
            reader
        )


def test_each_level_looks_at_its_own_versions_and_directions(node):
    history = ['["null", "int"]', '"int"']
    accepted = {
        '"long"': {"NONE", "BACKWARD"},
        '["int", "null"]': {"NONE", "BACKWARD", "BACKWARD_TRANSITIVE"},
        '["int"]': {"NONE", "BACKWARD", "FORWARD", "FORWARD_TRANSITIVE", "FULL"},
    }
    node.request("PUT", "/registry/config", json={"compatibility": "NONE"})
    for schema in history:
        node.post("/registry/subjects/s/versions", json={"schema": schema}).raise_for_status()
    for level in ["NONE"] + [
        way + reach for way in ("BACKWARD", "FORWARD", "FULL") for reach in ("", "_TRANSITIVE")
    ]:
        node.request("PUT", "/registry/config/s", json={"compatibility": level})
        for schema, levels in accepted.items():
            answer = node.post(
                "/registry/compatibility/subjects/s/versions?verbose=true", json={"schema": schema}
            )
            assert answer.json()["is_compatible"] == (level in levels) == (not answer.json()["messages"]), (
                level
            )
