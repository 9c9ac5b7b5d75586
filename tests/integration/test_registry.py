"""The Schema Registry's interface, through Confluent's client and bare HTTP."""

import base64
import json
from urllib.parse import quote

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.error import SchemaRegistryError
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.rpc import error_details_pb2
from google.rpc.context import attribute_context_pb2

VALUE = SerializationContext("t", MessageField.VALUE)


def client(node):
    """A new one, with nothing in its cache."""
    return SchemaRegistryClient({"url": f"{node.url}/registry"})


def record(*names, name="R"):
    fields = [{"name": field, "type": "long", "default": 0} for field in names]
    return Schema(json.dumps({"type": "record", "name": name, "fields": fields}), "AVRO")


def call(node, method, path, **body):
    answer = node.request(method, f"/registry{path}", json=body or None)
    assert answer.headers["Content-Type"] == "application/vnd.schemaregistry.v1+json"
    return answer.json()


def register(node, subject, schema, kind="AVRO", **more):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    return call(
        node, "POST", f"/subjects/{quote(subject, safe='')}/versions", schema=text, schemaType=kind, **more
    )


def refusal(function, *arguments, **options):
    with pytest.raises(SchemaRegistryError) as caught:
        function(*arguments, **options)
    return caught.value.http_status_code, caught.value.error_code


def test_schemas_versions_and_settings_outlast_a_kill(node):
    registry = client(node)
    odd = "a/b c+%ü?.proto"
    assert [registry.register_schema("s", record(*names)) for names in ("a", "ab")] == [1, 2]
    assert registry.register_schema(odd, record("a")) == 1
    registry.set_compatibility("s", "FULL")
    node.kill()
    node.start()

    registry = client(node)
    assert registry.get_subjects() == [odd, "s"]
    assert registry.get_versions("s") == [1, 2]
    latest = registry.get_latest_version("s")
    assert (latest.schema_id, latest.version, latest.schema.schema_str) == (2, 2, record("a", "b").schema_str)
    assert registry.lookup_schema("s", record("a")).version == 1
    assert registry.get_subjects_by_schema_id(1) == [odd, "s"]
    assert call(node, "GET", "/schemas/ids/2/versions") == [{"subject": "s", "version": 2}]
    assert call(node, "GET", "/schemas/ids/2/schema")["name"] == "R"
    assert [each["id"] for each in call(node, "GET", "/schemas?latestOnly=true")] == [1, 2]
    assert call(node, "GET", "/subjects?offset=1&limit=1") == ["s"]
    assert (registry.get_compatibility("s"), registry.get_compatibility()) == ("FULL", "BACKWARD")
    assert registry.register_schema("s", record("a", "b", "c")) == 3


def test_refusals_have_the_numbers_that_clients_know(node):
    registry = client(node)
    registry.register_schema("s", record("a"))
    assert refusal(registry.get_latest_version, "none") == (404, 40401)
    assert refusal(registry.get_version, "s", 2) == (404, 40402)
    assert refusal(registry.get_schema, 9) == (404, 40403)
    assert refusal(registry.lookup_schema, "s", record("b")) == (404, 40403)
    assert refusal(registry.get_compatibility, "s") == (404, 40408)
    assert refusal(registry.register_schema, "s", Schema('"string"', "AVRO")) == (409, 409)
    assert refusal(registry.get_version, "s", 0) == (422, 42202)
    assert refusal(registry.set_compatibility, "s", "SIDEWAYS") == (422, 42203)
    assert refusal(registry.register_schema, "a\nb", record("a")) == (422, 42208)
    assert call(node, "GET", "/no/such/route")["error_code"] == 404
    assert node.post("/registry/subjects/s/versions", data="{").json()["error_code"] == 400
    assert registry.get_subjects() == ["s"]


def with_option(value):
    """A descriptor whose option is yet to be parsed."""
    file = descriptor_pb2.FileDescriptorProto(name="f", dependency=["google/protobuf/descriptor.proto"])
    field = {"label": "LABEL_OPTIONAL", "type": "TYPE_MESSAGE", "type_name": ".R"}
    file.message_type.add(name="R").field.add(name="a", number=1, **field)
    file.extension.add(name="r", number=50000, extendee=".google.protobuf.FileOptions", **field)
    file.options.uninterpreted_option.add(aggregate_value=value).name.add(name_part="r", is_extension=True)
    return base64.b64encode(file.SerializeToString()).decode()


def test_a_bad_schema_is_refused_with_its_fault(node):
    long = "n" * 400_000
    fields = "".join(f"int32 f{i} = {i};" for i in range(1, 100))
    twice = {"type": "record", "name": "R", "fields": [{"name": "a", "type": "int"}] * 2}
    for kind, schema, words in [
        ("AVRO", "", "empty"),
        ("AVRO", '"Missing"', "Missing"),
        ("AVRO", twice, '"a" twice'),
        ("AVRO", ["int", ["long"]], "union"),
        ("AVRO", "[" * 5000, "Invalid schema"),
        ("XML", "<a/>", "Use AVRO"),
        ("JSON", {"properties": {"a": {"type": "text"}}}, 'a: "type"'),
        ("JSON", "[1]", "an object"),
        ("PROTOBUF", 'syntax = "proto3";\nmessage M { int32 a; }', "line 2"),
        ("PROTOBUF", 'syntax = "proto3"; message M { N a = 1; }', '"N" is not defined'),
        ("PROTOBUF", 'import "other.proto";', "Register that file"),
        ("PROTOBUF", "message M {" * 50000, "64 deep"),
        ("PROTOBUF", "////", "neither"),
        ("PROTOBUF", "message a{>;" * 80_000, "line 1"),
        ("PROTOBUF", "x {" + "{>" * 500_000, "line 1"),
        ("PROTOBUF", with_option("a{" * 300_000), "64 deep"),
        ("PROTOBUF", with_option("a{#}\n" * 140_000), "64 deep"),
        ("PROTOBUF", "option (r)" + ".a" * 100 + " = 1;", "64 deep"),
        ("PROTOBUF", f'syntax = "proto3"; message {long} {{ {fields} }}', "full names"),
        ("AVRO", {"type": "fixed", "size": 1, "name": f"{long}.F", "aliases": ["a"] * 100}, "full names"),
    ]:
        answer = register(node, "s", schema, kind)
        assert answer["error_code"] == 42201, words
        assert words in answer["message"]
    assert call(node, "GET", "/subjects") == []


@pytest.mark.slow
def test_one_large_schema_cannot_be_multiplied(node):
    large = {"type": "fixed", "name": "F", "size": 1, "doc": "x" * 1_000_000}
    for subject in range(34):
        assert register(node, f"s{subject}", large)["id"] == 1
    assert "?limit=33" in call(node, "GET", "/schemas")["message"]
    assert len(call(node, "GET", "/schemas?offset=33&limit=33")) == 1
    references = [{"name": name, "subject": "s0", "version": 1} for name in "abcd"]
    assert "3 MiB" in register(node, "t", '"F"', references=references)["message"]
    assert register(node, "t", '"F"', references=references[:3])["id"] == 2


def test_spellings_of_one_schema_share_an_id(node):
    inner = {"type": "fixed", "name": "F", "size": 2}
    fields = [
        {"name": "a", "type": inner},
        {"name": "b", "type": ["null", "F"]},
        {"name": "c", "type": "int"},
    ]
    short = {"type": "record", "name": "R", "namespace": "n", "fields": fields}
    fields = [
        {"type": inner | {"name": "n.F"}, "name": "a"},
        {"name": "b", "type": [{"type": "null"}, "n.F"], "order": "ascending"},
        {"name": "c", "type": {"type": "int"}},
    ]
    assert register(node, "a", short)["id"] == 1
    assert register(node, "a", {"fields": fields, "name": "n.R", "type": "record"})["id"] == 1
    assert register(node, "a", short | {"doc": "other"})["id"] == 2

    text = """syntax = "proto3"; package p; /* note */
        message M { map<string, M> some_map = 1; optional int32 b = 2; }"""
    assert register(node, "p", text, "PROTOBUF")["id"] == 3
    serialized = call(node, "GET", "/schemas/ids/3?format=serialized")["schema"]
    file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(serialized))
    file.message_type[0].field[0].json_name = "someMap"
    assert register(node, "p", base64.b64encode(file.SerializeToString()).decode(), "PROTOBUF")["id"] == 3
    assert call(node, "GET", "/schemas/ids/3")["schema"] == text


def test_deleting_is_soft_and_then_permanent(node):
    registry = client(node)
    for names in ("a", "ab", "abc"):
        registry.register_schema("s", record(*names))
    assert call(node, "DELETE", "/subjects/s/versions/3?permanent=true")["error_code"] == 40407
    assert call(node, "DELETE", "/subjects/s/versions/latest") == 3
    assert call(node, "DELETE", "/subjects/s/versions/3")["error_code"] == 40406
    assert (registry.get_versions("s"), registry.get_versions("s", deleted=True)) == ([1, 2], [1, 2, 3])
    assert client(node).get_schema(3).schema_str == record(*"abc").schema_str
    assert call(node, "DELETE", "/subjects/s?permanent=true")["error_code"] == 40405
    assert registry.delete_subject("s") == [1, 2]
    assert (registry.get_subjects(), registry.get_subjects(deleted=True)) == ([], ["s"])
    assert call(node, "DELETE", "/subjects/s?permanent=true") == [1, 2, 3]
    node.restart()
    assert call(node, "GET", "/subjects?deleted=true") == []
    assert refusal(client(node).get_schema, 3) == (404, 40403)
    answer = register(node, "s", '"string"')
    assert (answer["id"], answer["version"]) == (4, 1)


def test_references_resolve_and_hold_their_subject(node):
    registry = client(node)
    registry.register_schema("part", record("a", name="n.Part"))
    whole = json.dumps({"type": "record", "name": "n.Whole", "fields": [{"name": "p", "type": "Part"}]})
    assert refusal(registry.register_schema, "t-value", Schema(whole, "AVRO")) == (422, 42201)
    schema = Schema(whole, "AVRO", [SchemaReference("n.Part", "part", 1)])
    data = AvroSerializer(registry, schema)({"p": {"a": 7}}, VALUE)
    assert AvroDeserializer(client(node))(data, VALUE) == {"p": {"a": 7}}
    assert registry.get_referenced_by("part", 1) == [2]
    assert refusal(registry.delete_subject, "part") == (422, 42206)
    registry.delete_subject("t-value")
    assert registry.delete_subject("part") == [1]


def test_protobuf_goes_from_descriptors_to_text_and_back(node):
    """The second message is nested, and comes after the entry of a map."""
    for message in (
        error_details_pb2.RetryInfo(retry_delay={"seconds": 3}),
        attribute_context_pb2.AttributeContext.Request(id="a", headers={"k": "v"}),
    ):
        where = SerializationContext(type(message).__name__, MessageField.VALUE)
        data = ProtobufSerializer(type(message), client(node))(message, where)
        assert ProtobufDeserializer(type(message), {}, client(node))(data, where) == message
        number = int.from_bytes(data[1:5])
        text = call(node, "GET", f"/schemas/ids/{number}")["schema"]
        assert f"message {type(message).__name__} {{" in text
        assert register(node, "as-text", text, "PROTOBUF")["id"] == number
        call(node, "DELETE", "/subjects/as-text")


def test_protobuf_text_imports_references_and_common_types(node):
    register(node, "part.proto", 'syntax = "proto3"; package n; message Part { int32 a = 1; }', "PROTOBUF")
    text = """syntax = "proto3";
        import "part.proto"; import "google/type/money.proto"; import "google/protobuf/timestamp.proto";
        import "confluent/meta.proto"; import "confluent/type/decimal.proto";
        message M {
          n.Part p = 1; google.type.Money m = 2; google.protobuf.Timestamp t = 3;
          confluent.type.Decimal d = 4 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
        }"""
    references = [{"name": "part.proto", "subject": "part.proto", "version": -1}]
    answer = register(node, "m", text, "PROTOBUF", references=references)
    assert answer["references"] == [references[0] | {"version": 1}]


def test_text_counts_declared_messages_before_the_entries_of_maps(node):
    """Java's serializer numbers nested messages so, and writes out the entries that it has."""
    text = 'syntax = "proto3"; message M { map<string, int32> m = 1; message Inner { int32 a = 1; } }'
    register(node, "a", text, "PROTOBUF")
    spelt_out = """syntax = "proto3"; message M { repeated .M.MEntry m = 1;
        message MEntry { option map_entry = true; string key = 1; int32 value = 2; }
        message Inner { int32 a = 1; } }"""
    register(node, "b", spelt_out, "PROTOBUF")
    for number, order in ((1, ["Inner", "MEntry"]), (2, ["MEntry", "Inner"])):
        serialized = call(node, "GET", f"/schemas/ids/{number}?format=serialized")["schema"]
        file = descriptor_pool.DescriptorPool().AddSerializedFile(base64.b64decode(serialized))
        outer = file.message_types_by_name["M"]
        assert [each.name for each in outer.nested_types] == order
        assert message_factory.GetMessageClass(outer)(m={"k": 1}).m["k"] == 1


def test_an_import_keeps_ids_and_versions(node):
    assert register(node, "s", '"int"', id=40)["error_code"] == 42205
    assert call(node, "PUT", "/mode", mode="IMPORT") == {"mode": "IMPORT"}
    for _ in range(2):
        assert register(node, "s", '"long"', id=41, version=7)["version"] == 7
        assert register(node, "s", '"string"', id=40, version=3)["id"] == 40
    assert register(node, "s", '"int"', id=41, version=8)["error_code"] == 42205
    assert register(node, "s", '"int"', id=50, version=7)["error_code"] == 42205
    call(node, "PUT", "/mode", mode="READONLY")
    assert register(node, "s", '"double"')["error_code"] == 42205
    assert register(node, "s", '"long"')["id"] == 41
    call(node, "PUT", "/mode", mode="READWRITE")
    assert register(node, "s", '"double"')["id"] == 42
    assert call(node, "GET", "/subjects/s/versions") == [3, 7, 8]
    assert call(node, "PUT", "/mode", mode="IMPORT")["error_code"] == 42205
