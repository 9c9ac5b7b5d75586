"""Single Kafka requests at chosen versions, encoded and decoded by kafka-python."""

import socket
import ssl
import struct

from kafka.protocol import admin, consumer, metadata, producer, sasl
from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords
from kafka.record.util import calc_crc32c

HEADER_BYTES = 61
GZIP, ZSTD = 1, 4


def message_class(name):
    return next(getattr(m, name) for m in (producer, consumer, metadata, admin, sasl) if hasattr(m, name))


def build(cls, fields, **extra):
    """Turns nested dicts into the class's own structs."""
    for name, value in fields.items():
        if value and cls.fields[name].is_struct_array():
            value = [build(cls.fields[name].data_class, item) for item in value]
        extra[name] = value
    return cls(**extra)


def frame(api, version, correlation_id=0, **fields):
    request = build(message_class(f"{api}Request"), fields, version=version)
    request.with_header(correlation_id, "wire")
    return bytes(request.encode(header=True, framed=True))


def batch(*values, timestamps=None, producer_id=-1, epoch=-1, sequence=-1, codec=0, transactional=False):
    builder = DefaultRecordBatchBuilder(2, codec, transactional, producer_id, epoch, sequence, 1 << 30)
    for offset, value in enumerate(values):
        builder.append(offset, timestamps[offset] if timestamps else 1000, None, value, [])
    return bytes(builder.build())


def patch(data, at, replacement):
    return data[:at] + replacement + data[at + len(replacement) :]


def seal(data):
    """Makes a batch's size and CRC true, whatever is in it."""
    data = patch(data, 8, struct.pack(">i", len(data) - 12))
    return patch(data, 17, struct.pack(">I", calc_crc32c(data[21:])))


def records_of(data):
    batches = MemoryRecords(bytes(data))
    records = []
    while batches.has_next():
        each = batches.next_batch()
        assert each.validate_crc()
        records += each
    return records


def produce_fields(topic, data, partition=0, acks=-1):
    partitions = [{"index": partition, "records": data}]
    return {"acks": acks, "timeout_ms": 1000, "topic_data": [{"name": topic, "partition_data": partitions}]}


def fetch_fields(topic, offset=0, partitions=(0,), limit=1 << 20, **fields):
    wanted = [{"partition": p, "fetch_offset": offset, "partition_max_bytes": limit} for p in partitions]
    return {"min_bytes": 1, "topics": [{"topic": topic, "partitions": wanted}], **fields}


class Wire:
    """One connection to a test's own node."""

    def __init__(self, node, receive_buffer=None, ca=None):
        host, port = node.kafka.split(":")
        self.socket = socket.socket()
        if receive_buffer:
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket.settimeout(30)
        self.socket.connect((host, int(port)))
        if ca:
            context = ssl.create_default_context(cafile=ca)
            self.socket = context.wrap_socket(self.socket, server_hostname="localhost")
        self.input = self.socket.makefile("rb")

    def close(self):
        self.input.close()
        self.socket.close()

    def send(self, api, version, **fields):
        self.socket.sendall(frame(api, version, **fields))

    def next_frame(self):
        """The next response's bytes, or None if the node has closed the connection."""
        try:
            prefix = self.input.read(4)
            return self.input.read(int.from_bytes(prefix, "big")) if prefix else None
        except ConnectionResetError:
            return None

    def receive(self, api, version):
        data = self.next_frame()
        if data is None:
            raise ConnectionError("the node closed the connection")
        response = message_class(f"{api}Response").decode(data, version=version, header=True)
        assert response.encode(header=True) == data, "the response has stray bytes"
        return response

    def call(self, api, version, **fields):
        self.send(api, version, **fields)
        return self.receive(api, version)

    def produced(self, version=9):
        return self.receive("Produce", version).responses[0].partition_responses[0]

    def produce(self, topic, data, version=9, **options):
        self.send("Produce", version, **produce_fields(topic, data, **options))
        return self.produced(version)

    def fetched(self, version=12):
        return self.receive("Fetch", version).responses[0].partitions

    def fetch(self, topic, offset=0, version=12, **options):
        self.send("Fetch", version, **fetch_fields(topic, offset, **options))
        return self.fetched(version)[0]

    def values(self, topic):
        return [record.value for record in records_of(self.fetch(topic).records)]

    def offset_at(self, topic, timestamp, version=7):
        topics = [{"name": topic, "partitions": [{"partition_index": 0, "timestamp": timestamp}]}]
        return self.call("ListOffsets", version, topics=topics).topics[0].partitions[0]
