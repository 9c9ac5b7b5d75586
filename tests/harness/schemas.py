"""Records that a schema wrote: Avro by fastavro, and Protobuf by Google's library."""

import base64
import io
import json
import struct
from collections.abc import Callable, Sequence
from typing import Any

import fastavro
from confluent_kafka.schema_registry.confluent import meta_pb2
from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf import (
    any_pb2,
    descriptor_pb2,
    descriptor_pool,
    duration_pb2,
    empty_pb2,
    message_factory,
    struct_pb2,
    timestamp_pb2,
    wrappers_pb2,
)
from google.type import date_pb2, timeofday_pb2

from harness.node import Node, Row

OWN_COLUMNS = ("_kafka", "_raw", "_rescued")
KNOWN_FILES = [
    *(descriptor_pb2, any_pb2, duration_pb2, empty_pb2, struct_pb2, timestamp_pb2, wrappers_pb2),
    *(date_pb2, timeofday_pb2, meta_pb2, decimal_pb2),
]


def register(node: Node, kind: str, schema: Any, subject: str = "", references: Sequence[Row] = ()) -> int:
    """Each schema gets a subject of its own, so that none is held to another."""
    text = schema if isinstance(schema, str) else json.dumps(schema)
    subject = subject or f"s{len(node.get('/registry/subjects').json())}"
    body = {"schema": text, "schemaType": kind, "references": list(references)}
    answer = node.post(f"/registry/subjects/{subject}/versions", json=body)
    assert answer.ok, answer.text
    return int(answer.json()["id"])


def frame(schema_id: int, body: bytes) -> bytes:
    return struct.pack(">bi", 0, schema_id) + body


def record(name: str = "R", /, **fields: Any) -> Row:
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in fields.items()]}


def logical(base: str, name: str, /, **more: Any) -> Row:
    return {"type": base, "logicalType": name, **more}


def avro_body(schema: Any, value: Any) -> bytes:
    out = io.BytesIO()
    fastavro.schemaless_writer(out, schema, value)
    return out.getvalue()


def avro_writer(node: Node, schema: Any) -> Callable[[Any], bytes]:
    """Registers the schema, and gives what frames a value with it."""
    schema_id = register(node, "AVRO", json.dumps(schema))
    parsed = fastavro.parse_schema(schema)
    return lambda value: frame(schema_id, avro_body(parsed, value))


class Proto:
    """The classes of a .proto file, as attributes. The node's registry stands in for protoc."""

    def __init__(self, node: Node, source: str | descriptor_pb2.FileDescriptorProto) -> None:
        text = source if isinstance(source, str) else base64.b64encode(source.SerializeToString()).decode()
        self.id = register(node, "PROTOBUF", text)
        answer = node.get(f"/registry/schemas/ids/{self.id}?format=serialized").json()
        self.file = descriptor_pb2.FileDescriptorProto.FromString(base64.b64decode(answer["schema"]))
        self.file.name = "t.proto"
        self.files = descriptor_pb2.FileDescriptorSet()
        for module in KNOWN_FILES:
            module.DESCRIPTOR.CopyToProto(self.files.file.add())
        self.files.file.append(self.file)
        self.pool = descriptor_pool.DescriptorPool()
        for file in self.files.file:
            self.pool.Add(file)

    def __getattr__(self, name: str) -> Any:
        full_name = f"{self.file.package}.{name}".lstrip(".")
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(full_name))

    def frame(self, message: Any) -> bytes:
        """For the file's first message, or bytes that are meant to be one."""
        return frame(
            self.id, b"\0" + (message if isinstance(message, bytes) else message.SerializeToString())
        )


def users(rows: Sequence[Row]) -> list[Row]:
    """Without tarn's own columns."""
    return [{name: value for name, value in row.items() if name not in OWN_COLUMNS} for row in rows]


def column_types(node: Node, topic: str) -> dict[str, str]:
    fields = node.table(topic).schema().fields
    return {field.name: str(field.field_type) for field in fields if field.name not in OWN_COLUMNS}


def reasons(node: Node, topic: str) -> list[str]:
    node.table(topic)  # The writer has then caught up.
    return [row["reason"] for row in node.rows(f"{topic}__dead_letters")]
