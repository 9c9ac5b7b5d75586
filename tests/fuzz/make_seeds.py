"""Writes the seeds that are binary, and that tarn has no writer for. The others are edited by hand.

cd tests && python -m fuzz.make_seeds
"""

import io
import struct
import zlib
from pathlib import Path

import fastavro
import zstandard

from fuzz.paragraphs import paragraph
from integration import kafka_wire
from integration.kafka_wire import GZIP, ZSTD, frame, message_class, patch
from integration.test_kafka_versions import VERSIONS

# Kafka


def batch(*values, **options):
    """With the checksum that stand_ins.h expects."""
    return patch(kafka_wire.batch(*values, **options), 17, bytes(4))


BY_ENTITY = {"topicName": "t", "groupId": "g", "transactionalId": "x", "producerId": 0}
BY_TYPE = {"string": "t", "bytes": b"\0\1", "bool": False, "records": batch(b'{"n": 1}')}
BY_NAME = {
    "acks": -1,
    "resource_type": 2,
    "member_id": "",
    "group_instance_id": None,
    "replica_id": -1,
    "current_leader_epoch": -1,
    "generation_id_or_member_epoch": -1,
    "replication_factor": 1,
    "count": 3,
    "assignments": [],
    "max_bytes": 9999,
    "partition_max_bytes": 9999,
    "session_timeout_ms": 30000,
    "rebalance_timeout_ms": 30000,
    "transaction_timeout_ms": 30000,
}


def filled(fields, overrides):
    """A value for each field, by kafka-python's description of the request."""
    values = {}
    for name, field in fields.items():
        kind = field._json["type"].removeprefix("[]")
        if name in overrides:
            values[name] = overrides[name]
        elif kind == "uuid" or "tag" in field._json:
            continue
        elif field.is_struct_array():
            values[name] = [filled(field.data_class.fields, overrides)]
        else:
            value = BY_ENTITY.get(field._json.get("entityType"), BY_TYPE.get(kind, 0))
            values[name] = [value] if field.is_array() else value
    return values


def request(api, version=None, **overrides):
    fields = filled(message_class(f"{api}Request").fields, BY_NAME | overrides)
    return frame(api, VERSIONS[api][1] if version is None else version, **fields)[4:]


def compact(text):
    return bytes([len(text) + 1]) + text


def crew_heartbeat(epoch, pattern):
    """kafka-python lacks this request."""
    head = struct.pack(">hhih", 68, 1, 0, -1) + b"\0" + compact(b"g") + compact(b"m")
    topics = b"\2" + compact(b"t") + compact(pattern) + compact(b"range")
    return head + struct.pack(">i", epoch) + b"\0\0" + struct.pack(">i", 30000) + topics + b"\1\0"


def kafka():
    for api, (oldest, newest) in VERSIONS.items():
        if not api.startswith("Sasl"):
            yield [request(api, version) for version in sorted({oldest, newest})]
    produce = {"transactional_id": None}
    reads = [request(api) for api in ("Fetch", "ListOffsets", "DeleteRecords")]
    for codec in (0, GZIP, ZSTD):
        records = batch(*[b'{"id": 1, "text": "aaaaaaaaaaaaaaaa"}'] * 3, codec=codec)
        yield [request("Produce", records=records, **produce), *reads]

    member = {"member_id": "wire-" + "M" * 36, "generation_id": 1, "generation_id_or_member_epoch": 1}
    calls = ("SyncGroup", "Heartbeat", "OffsetCommit", "OffsetFetch", "DescribeGroups", "ListGroups")
    calls += ("LeaveGroup", "OffsetDelete", "DeleteGroups")
    yield [request("JoinGroup"), request("JoinGroup", **member)] + [request(api, **member) for api in calls]
    describe = struct.pack(">hhih", 69, 1, 0, -1) + b"\0\2" + compact(b"g") + b"\0\0"
    yield [crew_heartbeat(0, b"t.*"), crew_heartbeat(1, b""), describe, crew_heartbeat(-1, b"")]

    records = batch(b"{}", producer_id=0, epoch=0, sequence=0, transactional=True)
    calls = ("AddPartitionsToTxn", "Produce", "AddOffsetsToTxn", "TxnOffsetCommit", "DescribeProducers")
    calls += ("DescribeTransactions", "EndTxn", "Fetch", "ListTransactions")
    for committed in (False, True):
        fields = {"records": records, "committed": committed, "generation_id": -1, "isolation_level": 1}
        start = request("InitProducerId", producer_id=-1, producer_epoch=-1)
        yield [start] + [request(api, **fields) for api in calls]

    for name, value in (("tarn.key", "n"), ("cleanup.policy", "compact"), ("tarn.columns", "n int")):
        configs = [{"name": name, "value": value}]
        yield [
            request("CreateTopics", name="u", num_partitions=1, configs=configs),
            request("Produce", name="u", **produce),
            request("AlterConfigs", configs=configs),
            request("IncrementalAlterConfigs", configs=[configs[0] | {"config_operation": 0}]),
            request("DescribeConfigs", configuration_keys=None),
        ]


def kafka_login():
    def step(key, field):
        return struct.pack(">hhih", key, 1, 0, -1) + field

    for mechanism, *messages in (
        (b"PLAIN", b"ann\0ann\0wrong"),
        (b"OAUTHBEARER", b"n,,\1auth=Bearer tarn_0123456789abcdef\1\1"),
        (b"OAUTHBEARER", b"n,,\1auth=Bearer tarnw_" + b"01" * 41 + b"\1\1"),
        (b"SCRAM-SHA-512", b"n,,n=ann,r=abc", b"c=biws,r=abc,p=AAAA"),
    ):
        handshake = step(17, struct.pack(">h", len(mechanism)) + mechanism)
        yield [handshake, *(step(36, struct.pack(">i", len(each)) + each) for each in messages)]


# Avro's container files


def avro_file():
    inner = {"type": "fixed", "name": "F", "size": 2}
    types = {
        "n": "long",
        "d": "double",
        "e": {"type": "enum", "name": "E", "symbols": ["A"]},
        "m": {"type": "map", "values": {"type": "array", "items": ["null", inner, "string", "R"]}},
    }
    schema = {"type": "record", "name": "R", "fields": [{"name": n, "type": t} for n, t in types.items()]}
    record = {"n": -5, "d": 0.5, "e": "A", "m": {"k": [None, b"ab", "text"]}}
    for codec, marker in (("null", b"tarn-crc" + bytes(8)), ("deflate", b"marker" + bytes(10))):
        file = io.BytesIO()
        fastavro.writer(file, schema, [record] * 2, codec=codec, sync_marker=marker)
        yield [file.getvalue()]
    # One long. Snappy's block is a literal, and its checksum is 0 as stand_ins.h has it.
    for codec, block in ((b"zstandard", zstandard.compress(b"\2")), (b"snappy", b"\1\0\2" + bytes(4))):
        texts = [b"avro.schema", b'"long"', b"avro.codec", codec]
        header = b"Obj\1\4" + b"".join(bytes([2 * len(text)]) + text for text in texts) + b"\0" + marker
        yield [header + bytes([2, 2 * len(block)]) + block + marker]


# MySQL

DOCUMENT = (
    b"\x00\x01\x00\x24\x00\x0b\x00\x01\x00\x02\x0c\x00a"
    b"\x03\x00\x18\x00\x05\x01\x00\x0b\x0d\x00\x0c\x15\x00\0\0\0\0\0\0\x04\x40\x02x\n"
)

# A type, its parameters and a value.
NUMBERS = [
    (3, b"", b"\xff\xff\xff\xff"),
    (9, b"", b"\1\2\x83"),
    (4, b"\4", b"\0\0\x80\x3f"),
    (5, b"\x08", struct.pack("<d", 0.5)),
    (246, b"\x0e\x04", b"\x7e\xf2\x04\xc7\x2d\xfb\x2d"),
    (16, b"\1\1", b"\1\2"),
]
TIMES = [
    (10, b"", b"\xc1\xd0\x0f"),
    (13, b"", b"\x7c"),
    (17, b"\6", b"\x66\x5a\x64\x80\0\0\1"),
    (18, b"\3", b"\x99\xb3\x82\xa0\0\0\x0a"),
    (19, b"\1", b"\x7f\xff\xfe\xf6"),
]
TEXTS = [
    (15, b"\x10\0", b"\2hi"),
    (254, b"\xfe\3", b"\1z"),
    (254, b"\xf7\1", b"\2"),
    (254, b"\xf8\1", b"\3"),
    (252, b"\2", b"\1\0b"),
    (245, b"\4", struct.pack("<I", len(DOCUMENT)) + DOCUMENT),
]


def sized(data):
    return bytes([len(data)]) + data


def table_map(columns):
    names = b"".join(sized(b"c%d" % i) for i in range(len(columns)))
    lists = b"\1" + sized(b"\x80") + b"\2" + sized(b"\x2d") + b"\4" + sized(names)
    if columns is TEXTS:
        lists += b"".join(bytes([tag]) + sized(b"\2\1s\1m") for tag in (5, 6))
    types = sized(bytes(kind for kind, _, _ in columns)) + sized(b"".join(each for _, each, _ in columns))
    return b"\x13\1\0\0\0\0\0\0\0\1d\0\1t\0" + types + b"\xff" + lists


def rows(kind, columns, images=1):
    row = (b"\0" + b"".join(value for _, _, value in columns)) * images
    if kind == 166:
        row = b"\x81" + bytes([len(row)]) + zlib.compress(row)
    extra = b"\2\0" if 30 <= kind <= 32 else b""
    present = bytes([len(columns)]) + bytes([2 ** len(columns) - 1]) * images
    return bytes([kind]) + b"\1\0\0\0\0\0\1\0" + extra + present + row


def query(text):
    variables = b"\1" + bytes(8) + b"\4\x2d\0\x2d\0\x2d\0"
    return b"\2" + bytes(8) + b"\1\0\0" + struct.pack("<H", len(variables)) + variables + b"d\0" + text


def with_header(event):
    return struct.pack("<IBIIIH", 0, event[0], 1, 18 + len(event), 0, 0) + event[1:]


def binlog():
    gtid, commit = b"\x22" + bytes(49), b"\x10"
    begin = [gtid, query(b"BEGIN")]
    for columns in (NUMBERS, TIMES, TEXTS):
        yield [*begin, table_map(columns), rows(30, columns), commit]
    yield [b"\xa2" + bytes(13), table_map(TIMES), rows(166, TIMES), commit]
    update = [table_map(NUMBERS), rows(31, NUMBERS, 2)]
    yield [*begin, *update, query(b"SAVEPOINT `a`"), *update, query(b"ROLLBACK TO `a`"), query(b"COMMIT")]
    prepare = b"\x26" + struct.pack("<BIII", 0, 1, 1, 0) + b"k"
    yield [gtid, query(b"XA START X'6b'"), *update, prepare, gtid, query(b"XA COMMIT X'6b',X'',1")]
    inner = b"".join(map(with_header, [*update, commit]))
    yield [*begin, b"\x28\2\1\0\0" + zstandard.compress(inner)]
    yield [*begin, b"\x28\2\3\xfc\xff\0\0" + inner]


def mysql_json():
    yield [DOCUMENT]
    yield [b"\3" + struct.pack("<IIBIBI", 2, 18, 7, 2**31, 4, 1)]
    yield [b"\x0f\xf6" + sized(b"\x0e\x04\x7e\xf2\x04\xc7\x2d\xfb\x2d")]
    for kind in (10, 11, 12, 252):
        yield [bytes([15, kind]) + sized(b"\0\0\0\0\0\x82\xb3\x19")]


# PostgreSQL

# A name, a type, its modifier and a value. The target takes names with "_" for arrays.
PG_COLUMNS = [
    [(b"i", 20, -1, b"-12"), (b"b", 16, -1, b"t"), (b"f", 701, -1, b"5e-324"), (b"r", 700, -1, b"NaN")],
    [(b"n", 1700, (5 << 16 | 2) + 4, b"-999.99"), (b"m", 790, -1, b"($1,001.50)"), (b"y", 17, -1, b"\\x0a")],
    [(b"d", 1082, -1, b"1969-12-31"), (b"t", 1083, -1, b"23:59:59.9"), (b"_s", 25, -1, b'{a,NULL,"\\""}')],
    [(b"z", 1184, -1, b"1970-01-01 00:00:01+00"), (b"u", 2950, -1, b"00000000-0000-0000-0000-0000000000ab")],
]


def pgoutput():
    for columns in PG_COLUMNS:
        oid, count = struct.pack(">I", 7), struct.pack(">H", len(columns))
        described = b"".join(b"\1" + name + b"\0" + struct.pack(">Ii", t, m) for name, t, m, _ in columns)
        row = count + b"".join(b"t" + struct.pack(">I", len(each[3])) + each[3] for each in columns)
        messages = [
            b"B" + bytes(20),
            b"R" + oid + b"public\0t\0d" + count + described,
            b"I" + oid + b"N" + row,
            b"U" + oid + b"O" + row + b"N" + count + b"u" * len(columns),
            b"D" + oid + b"K" + row,
            b"T" + struct.pack(">IB", 1, 0) + oid,
            b"C" + bytes(25),
        ]
        yield [b"plain\t\\N\t\\t\\\\\n", *(b"w" + bytes(24) + each for each in messages), b"k" + bytes(17)]


def roster():
    def numbers(*values):
        return struct.pack(f"<{len(values)}i", *values)

    def texts(*values):
        return b"".join(numbers(-1) if value is None else numbers(len(value)) + value for value in values)

    def member(name, instance, leads):
        who = texts(name, instance, b"client", b"host") + numbers(30000, 30000, 1)
        return who + texts(b"range", b"data") + numbers(leads) + texts(b"share")

    members = member(b"a", None, 1) + member(b"b", b"static", 0)
    yield [numbers(3, 1) + texts(b"consumer", b"range") + numbers(2) + members]


if __name__ == "__main__":
    for make in (kafka, kafka_login, avro_file, binlog, mysql_json, pgoutput, roster):
        text = "\n".join(["# Written by make_seeds.py.\n", *map(paragraph, make())])
        (Path(__file__).parent / "seeds" / f"{make.__name__}.txt").write_text(text)
