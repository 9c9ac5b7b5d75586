"""Confluent's serializers and deserializers, with the node as broker and registry, across kills."""

import json

import pytest
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer, ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from harness.node import TIMEOUT_SECONDS
from harness.schemas import users

VALUE = SerializationContext("t", MessageField.VALUE)
NAMES = ["id", "added", "last"]


def avro(registry, names):
    """What writes and what reads a dict, with a schema of these fields. Those not written read as 0."""
    fields = [{"name": name, "type": "long", "default": 0} for name in names]
    schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
    return AvroSerializer(registry, schema), AvroDeserializer(registry, schema)


def protobuf(registry, names):
    file = descriptor_pb2.FileDescriptorProto(name="order.proto", syntax="proto3")
    fields = file.message_type.add(name="Order").field
    for number, name in enumerate(names, 1):
        fields.add(name=name, number=number, type="TYPE_INT64", label="LABEL_OPTIONAL")
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    order = message_factory.GetMessageClass(pool.FindMessageTypeByName("Order"))
    serialize = ProtobufSerializer(order, registry)
    deserialize = ProtobufDeserializer(order, schema_registry_client=registry)

    def read(value, context):
        message = deserialize(value, context)
        return {name: getattr(message, name) for name in names}

    return lambda values, context: serialize(order(**values), context), read


@pytest.mark.parametrize("serdes", [avro, protobuf])
def test_a_schema_evolves_while_the_node_is_killed_under_its_producer(node, serdes):
    def registry():
        """A new one, with nothing in its cache."""
        return SchemaRegistryClient({"url": f"{node.url}/registry"})

    # Small batches, so that the kill finds some answered, some in flight and some unsent.
    producer = node.producer({"batch.num.messages": 2, "linger.ms": 0, "reconnect.backoff.max.ms": 100})
    sent, errors, unanswered = [], [], 0
    for version in (1, 2, 3):
        serialize, _ = serdes(registry(), NAMES[:version])
        orders = [dict.fromkeys(NAMES[:version], len(sent) + number) for number in range(1, 1001)]
        values = [serialize(order, VALUE) for order in orders]
        for value in values:
            producer.produce("t", value, on_delivery=lambda error, _: errors.append(error))
        assert producer.poll(TIMEOUT_SECONDS) > 0
        node.kill()
        producer.poll(0)
        unanswered += len(producer)
        node.start()
        sent += orders
        assert producer.flush(TIMEOUT_SECONDS) == 0
    assert unanswered > 0 and errors == [None] * len(sent)

    _, deserialize = serdes(registry(), NAMES)
    read = [deserialize(message.value(), VALUE) for message in node.consume("t")]
    assert read == [dict.fromkeys(NAMES, 0) | order for order in sent]
    node.flush("t")
    rows = node.rows("t", "lake")
    assert users(rows) == [dict.fromkeys(NAMES) | order for order in sent]
    assert [row["_kafka"]["schema_id"] for row in rows] == [len(order) for order in sent]
    assert registry().get_versions("t-value") == [1, 2, 3]
