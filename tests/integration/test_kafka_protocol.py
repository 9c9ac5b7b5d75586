"""What the port does with each kind of request, good and bad, seen on the wire."""

import contextlib
import random
import select
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest
import zstandard

from harness import wait_until
from integration.kafka_wire import (
    GZIP,
    HEADER_BYTES,
    ZSTD,
    Wire,
    batch,
    fetch_fields,
    frame,
    patch,
    produce_fields,
    records_of,
    seal,
)

MIB = 1 << 20


@pytest.fixture
def wire(node):
    node.create("t", partitions=2)
    return Wire(node)


def zeros_batch(size):
    """One value of zeros, which zstd makes tiny."""
    data = batch(bytes(size), codec=ZSTD)
    assert len(data) < 10_000
    return data


def is_answered(wire):
    return bool(select.select([wire.socket], [], [], 0)[0])


def await_begun(node, api, count):
    wait_until(lambda: node.metrics()[f'tarn_kafka_requests_total{{api="{api}"}}'] >= count)


# Producing


def test_pipelined_requests_are_answered_in_order(wire):
    """Among them are refusals, batches checked off the loop, silent produces and reads."""
    kinds = random.Random(1).choices(["plain", "silent", "bad", "large", "read"], [20, 5, 2, 1, 2], k=400)
    batches = {"plain": batch(b"x"), "silent": batch(b"x"), "bad": b"junk", "large": zeros_batch(3 * MIB)}
    latest = [{"name": "t", "partitions": [{"partition_index": 0, "timestamp": -1}]}]
    requests = [
        frame("ListOffsets", 7, number, topics=latest)
        if kind == "read"
        else frame("Produce", 9, number, **produce_fields("t", batches[kind], acks=int(kind != "silent")))
        for number, kind in enumerate(kinds)
    ]
    wire.socket.sendall(b"".join(requests))
    stored = 0
    for number, kind in enumerate(kinds):
        if kind == "read":
            assert wire.receive("ListOffsets", 7).topics[0].partitions[0].offset == stored
        elif kind != "silent":
            response = wire.receive("Produce", 9)
            assert response.header.correlation_id == number
            assert response.responses[0].partition_responses[0].base_offset == (
                -1 if kind == "bad" else stored
            )
        stored += kind not in ("read", "bad")


def test_a_request_may_come_a_byte_at_a_time(wire):
    for byte in frame("Produce", 9, **produce_fields("t", batch(b"slow"))):
        wire.socket.sendall(bytes([byte]))
    assert wire.produced().base_offset == 0


def test_silent_produces_are_kept_when_the_client_leaves_at_once(node, wire):
    leaving = Wire(node)
    leaving.socket.sendall(frame("Produce", 9, **produce_fields("t", batch(b"x"), acks=0)) * 1000)
    leaving.close()
    wait_until(lambda: wire.offset_at("t", -1).offset == 1000)
    wire.send("Produce", 9, **produce_fields("absent", batch(b"x"), acks=0))
    assert wire.next_frame() is None


def test_an_idempotent_retry_is_stored_once_even_across_a_crash(node, wire):
    producer = wire.call("InitProducerId", 4, transactional_id=None).producer_id

    def send(sequence, epoch=0):
        result = wire.produce(
            "t", batch(b"%d" % sequence, producer_id=producer, epoch=epoch, sequence=sequence)
        )
        return result.error_code, result.base_offset

    assert [send(0), send(1), send(0), send(3)] == [(0, 0), (0, 1), (0, 0), (45, -1)]
    node.restart()
    wire = Wire(node)
    assert [send(1), send(2), send(0, epoch=1), send(3)] == [(0, 1), (0, 2), (0, 3), (47, -1)]
    assert wire.values("t") == [b"0", b"1", b"2", b"0"]
    assert wire.call("InitProducerId", 4, transactional_id=None).producer_id != producer


def test_each_bad_batch_gets_kafkas_error_and_stores_nothing(wire):
    good = batch(b"one", b"two")
    zstd_header = patch(good, 22, bytes([ZSTD]))[:HEADER_BYTES]
    cases = [
        (2, "CRC", patch(good, len(good) - 2, b"X")),
        (2, "size", good[:-1]),
        (87, "no batch", None),
        (87, "format 1", patch(good, 16, b"\1")),
        (87, "one for each partition", good + good),
        (87, "3 records", seal(patch(good, 60, b"\3"))),
        (87, "malformed", seal(good[:-1])),
        (87, "control", seal(patch(good, 22, b"\x20"))),
        (87, "gzip", seal(patch(good, 22, bytes([GZIP])))),
        (87, "malformed", seal(zstd_header + zstandard.compress(b"\xff" * 5 * MIB))),
        (49, "no transactional id", batch(b"x", producer_id=1, epoch=0, sequence=0, transactional=True)),
        (76, "codec 7", seal(patch(good, 22, b"\7"))),
        (10, "max.message.bytes", batch(bytes(MIB + 100))),
        (10, "decompress to more than", zeros_batch(65 * MIB)),
    ]
    for code, words, data in cases:
        result = wire.produce("t", data)
        assert result.error_code == code and words in result.error_message
    assert wire.produce("t", good, acks=2).error_code == 21
    assert wire.produce("t", good, partition=2).error_code == 3
    assert wire.produce("t", zeros_batch(1000), version=6).error_code == 76
    assert wire.produce("t", patch(good, 16, b"\1"), version=2).error_code == 35
    assert wire.produce("t", good).base_offset == 0


def test_a_bad_batch_spares_the_others_in_its_request(wire):
    batches = [batch(b"a"), seal(batch(b"b")[:-1]), zeros_batch(2 * MIB), batch(b"c")]
    topics = [{"name": "t", "partition_data": [{"index": 0, "records": data} for data in batches]}]
    results = wire.call("Produce", 9, acks=1, topic_data=topics).responses[0].partition_responses
    assert [(each.error_code, each.base_offset) for each in results] == [(0, 0), (87, -1), (0, 1), (0, 2)]


def test_the_node_repairs_or_sets_a_batchs_time(node, wire):
    unstated = seal(patch(batch(b"a", b"b", b"c", timestamps=[10, 30, 20]), 35, b"\xff" * 8))
    wire.produce("t", unstated)
    assert [wire.offset_at("t", time).offset for time in (15, 30, 31, -3)] == [1, 1, -1, 1]
    node.create("stamped", {"message.timestamp.type": "LogAppendTime"})
    stamp = wire.produce("stamped", unstated).log_append_time_ms
    assert stamp > 1_600_000_000_000
    assert [record.timestamp for record in records_of(wire.fetch("stamped").records)] == [stamp] * 3


# Fetching


def test_a_fetch_gives_whole_batches_and_always_one(wire):
    for partition in (0, 0, 1):
        wire.produce("t", batch(b"a", b"b", b"c"), partition=partition)
    wire.send("Fetch", 12, **fetch_fields("t", 1, partitions=(0, 1, 2), limit=1, max_bytes=1))
    first, second, unknown = wire.fetched()
    assert [record.offset for record in records_of(first.records)] == [0, 1, 2]
    assert (second.records, second.high_watermark) == (b"", 3)
    assert (unknown.error_code, unknown.records) == (3, b"")
    assert wire.fetch("t", 7, max_wait_ms=60_000).error_code == 1
    assert wire.call("Fetch", 12, session_id=5, session_epoch=1).error_code == 70


def test_a_long_poll_ends_with_enough_records_the_time_or_the_topic(node, wire):
    assert wire.fetch("t", max_wait_ms=50).records == b""
    reader = Wire(node)
    reader.send("Fetch", 12, **fetch_fields("t", max_wait_ms=60_000, min_bytes=1000))
    await_begun(node, "Fetch", 2)
    wire.produce("t", batch(b"little"))
    assert wire.values("t") == [b"little"] and not is_answered(reader)
    wire.produce("t", batch(bytes(1000)))
    assert len(records_of(reader.fetched()[0].records)) == 2

    reader.send("Fetch", 12, **fetch_fields("t", 2, max_wait_ms=60_000))
    await_begun(node, "Fetch", 4)
    wire.call("DeleteTopics", 5, topic_names=["t"])
    assert reader.fetched()[0].error_code == 3


def test_stopping_answers_those_who_wait(node, wire):
    wire.send("Fetch", 12, **fetch_fields("t", max_wait_ms=60_000))
    join = {"group_id": "g", "session_timeout_ms": 60_000, "protocol_type": "p", "protocols": [{"name": "p"}]}
    member, newcomer, unfinished = Wire(node), Wire(node), Wire(node)
    assert member.call("JoinGroup", 0, **join).error_code == 0
    newcomer.send("JoinGroup", 0, **join)
    unfinished.socket.sendall(b"\0\0\1\0half")
    await_begun(node, "JoinGroup", 2)
    node.stop()
    assert wire.fetched()[0].error_code == 0
    assert newcomer.receive("JoinGroup", 0).error_code == 15


def test_stopping_under_a_flood_keeps_what_was_acknowledged(start_node):
    """The producers outrun the journal, so some are held back when the node stops."""
    node = start_node("--set", "journal.cache-bytes=1MiB")
    node.create("t")
    batches = [batch(bytes(500_000)), zeros_batch(2 * MIB)]
    offsets = []

    def flood(data):
        with contextlib.closing(Wire(node)) as sender, contextlib.suppress(ConnectionError):
            requests = frame("Produce", 9, **produce_fields("t", data)) * 8
            while True:
                sender.socket.sendall(requests)
                offsets.extend(sender.produced().base_offset for _ in range(8))

    with ThreadPoolExecutor(8) as pool:
        floods = pool.map(flood, batches + batches[:1] * 6)
        wait_until(lambda: len(offsets) >= 64)
        node.stop()
        list(floods)
    node.start()
    stored = sorted(offset for offset in offsets if offset >= 0)
    assert len(set(stored)) == len(stored) >= 64
    assert stored[-1] < Wire(node).offset_at("t", -1).offset


# Bad requests and limits


def framed(body):
    return struct.pack(">i", len(body)) + body


def test_a_bad_request_closes_only_its_own_connection_and_says_why(node, wire):
    header = struct.Struct(">hhih")
    cases = {
        "size of 2147483647 bytes": b"\x7f\xff\xff\xff",
        "size of 4294967295 bytes": b"\xff\xff\xff\xff",
        "size of 0 bytes": bytes(4),
        "looks like HTTP": b"GET / HTTP/1.1\r\n\r\n",
        "looks like TLS": b"\x16\x03\x01\x02\x00\x01",
        "API 29 is not supported": framed(header.pack(29, 1, 0, -1)),
        "Fetch version 3 is not supported": framed(header.pack(1, 3, 0, -1)),
        "Metadata request of version 1 is malformed": framed(header.pack(3, 1, 0, -1) + b"\x7f\xff\xff\xff"),
        "more than 131072 items": frame("DescribeGroups", 0, groups=[""] * 140_000),
    }
    for offset, (words, data) in enumerate(cases.items()):
        bad = Wire(node)
        bad.socket.sendall(frame("Produce", 9, **produce_fields("t", batch(b"x"))) + data)
        assert bad.produced().base_offset == offset
        assert bad.next_frame() is None
        assert words in node.log()
    assert len(wire.values("t")) == len(cases)


def test_an_answer_has_a_limit(node, wire):
    node.create("wide", partitions=1000)
    wire.send("Metadata", 1, topics=[{"name": "wide"}] * 100_000)
    assert wire.next_frame() is None
    assert "would pass 33554432 bytes" in node.log()


def test_cut_and_damaged_requests_harm_nothing(node, wire):
    member = {"group_id": "g", "member_id": "m"}
    partitions = [{"name": "t", "partitions": [{"partition_index": 0}]}]
    resources = [{"resource_type": 2, "resource_name": "t", "configs": [{"name": "a", "value": "b"}]}]
    requests = {
        "Produce": ((3, 9), produce_fields("t", batch(b"x" * 200, codec=GZIP), partition=1)),
        "Fetch": ((4, 12), fetch_fields("t", min_bytes=0)),
        "ListOffsets": ((1, 7), {"topics": partitions}),
        "Metadata": ((4, 12), {"topics": [{"name": "t"}], "allow_auto_topic_creation": False}),
        "OffsetCommit": ((2, 8), {"group_id": "g", "topics": partitions}),
        "OffsetFetch": ((1, 8), {"groups": [{"group_id": "g", "topics": None}]}),
        "OffsetDelete": ((0,), {"group_id": "g", "topics": partitions}),
        "FindCoordinator": ((0, 4), {"coordinator_keys": ["g"]}),
        "JoinGroup": ((4, 9), {**member, "session_timeout_ms": 9000, "protocols": [{"name": "p"}]}),
        "SyncGroup": ((0, 5), {**member, "assignments": [{"member_id": "m"}]}),
        "LeaveGroup": ((0, 5), {**member, "members": [{"member_id": "m"}]}),
        "CreateTopics": ((1, 7), {"topics": [{"name": "n", "num_partitions": -1}], "validate_only": True}),
        "DeleteTopics": ((1, 6), {"topic_names": ["none"], "topics": [{"name": "none"}]}),
        "InitProducerId": ((0, 4), {"transactional_id": "x", "transaction_timeout_ms": 1000}),
        "TxnOffsetCommit": (
            (0, 3),
            {
                "transactional_id": "x",
                "group_id": "g",
                "topics": [{"name": "t", "partitions": [{"partition_index": 0}]}],
            },
        ),
        "EndTxn": ((0, 3), {"transactional_id": "x"}),
        "DescribeProducers": ((0,), {"topics": [{"name": "t", "partition_indexes": [0]}]}),
        "ListTransactions": ((0, 1), {"state_filters": ["Empty"], "producer_id_filters": [1]}),
        "DescribeConfigs": ((1, 4), {"resources": [{"resource_type": 2, "resource_name": "t"}]}),
        "IncrementalAlterConfigs": ((0, 1), {"resources": resources, "validate_only": True}),
    }
    chance = random.Random(1)
    for api, (versions, fields) in requests.items():
        for body in (frame(api, version, **fields)[4:] for version in versions):
            for size in range(len(body)):
                with contextlib.closing(Wire(node)) as cut:
                    cut.socket.sendall(framed(body[:size]))
                    assert cut.next_frame() is None, (api, size)
            for _ in range(60):
                damaged = patch(body, chance.randrange(8, len(body)), chance.randbytes(1))
                with contextlib.closing(Wire(node)) as other:
                    other.socket.sendall(framed(damaged) + bytes(4))
                    while other.next_frame():
                        pass
    assert wire.produce("t", batch(b"still here")).error_code == 0
    wait_until(lambda: node.metrics()["tarn_kafka_request_memory_bytes"] == 0)


def test_idle_connections_and_bare_prefixes_hold_almost_nothing(node):
    wires = [Wire(node) for _ in range(200)]
    for wire in wires:
        wire.call("ApiVersions", 0)
    assert node.metrics()["tarn_kafka_request_memory_bytes"] == 0
    before = node.metrics()["tarn_kafka_received_bytes_total"]
    for wire in wires:
        wire.socket.sendall(struct.pack(">i", 16 * MIB))
    wait_until(lambda: node.metrics()["tarn_kafka_received_bytes_total"] == before + 4 * len(wires))
    assert node.metrics()["tarn_kafka_request_memory_bytes"] < 100 * len(wires)


def test_large_requests_take_turns_within_the_budget(node, wire):
    request = frame("Produce", 9, **produce_fields("absent", bytes(15 * MIB)))

    def send(_):
        with contextlib.closing(Wire(node)) as sender:
            sender.socket.sendall(request)
            return sender.produced().error_code

    with ThreadPoolExecutor(12) as pool:
        codes = pool.map(send, range(12))
        for _ in range(20):
            assert node.metrics()["tarn_kafka_request_memory_bytes"] < 48 * MIB
        assert list(codes) == [3] * 12


def test_stalled_senders_give_way(node, wire):
    stalled = [Wire(node) for _ in range(3)]
    for each in stalled:
        each.socket.sendall(struct.pack(">i", 16 * MIB) + bytes(7 * MIB))
    wait_until(lambda: node.metrics()["tarn_kafka_received_bytes_total"] > 21 * MIB)
    assert wire.produce("t", batch(b"small")).error_code == 0
    assert wire.produce("t", batch(bytes(100_000))).error_code == 0
    assert "slow to send a request" in node.log()


def test_requests_stuck_behind_long_polls_give_way(node, wire):
    poll = frame("Fetch", 12, **fetch_fields("t", partitions=(1,), max_wait_ms=60_000))
    requests = poll + frame("Produce", 9, **produce_fields("absent", bytes(7 * MIB)))
    pollers = [Wire(node) for _ in range(3)]
    for each in pollers:
        each.socket.sendall(requests)
    wait_until(lambda: node.metrics()["tarn_kafka_received_bytes_total"] > 21 * MIB)
    assert wire.produce("t", batch(bytes(100_000))).error_code == 0


def test_readers_that_stall_are_held_back_and_give_way(node, wire):
    node.create("large", {"max.message.bytes": str(15 * MIB)})
    node.produce("large", [bytes(10 * MIB)], {"message.max.bytes": 15 * MIB})
    request = frame("Fetch", 12, **fetch_fields("large", limit=50 * MIB))
    stalled = [Wire(node, receive_buffer=4096) for _ in range(6)]
    for each in stalled:
        each.socket.sendall(request * 50)
    wait_until(lambda: node.metrics()["tarn_kafka_response_memory_bytes"] >= 32 * MIB)
    assert wire.produce("t", batch(b"small"), partition=1).error_code == 0
    assert len(wire.fetch("large").records) > 10 * MIB
    assert "slow to read a response" in node.log()
    metrics = node.metrics()
    assert metrics["tarn_kafka_response_memory_bytes"] < 48 * MIB
    assert metrics['tarn_kafka_requests_total{api="Fetch"}'] < 20
    for each in stalled:
        each.close()
    wait_until(lambda: node.metrics()["tarn_kafka_response_memory_bytes"] == 0)
