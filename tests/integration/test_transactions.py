"""Transactions as Kafka's clients see them."""

import json
import re
import subprocess

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from harness.clients import JAVA_QUICK_START, java_tool
from harness.environment import jars
from harness.node import TIMEOUT_SECONDS, wait_until
from integration.kafka_wire import Wire, fetch_fields, records_of
from integration.transacting import Transactor, committed_records, keyed_batch, stored_offset

UNCOMMITTED = {"isolation.level": "read_uncommitted"}


def values(node, topic, settings=None):
    return [json.loads(message.value()) for message in node.consume(topic, settings)]


def stock_producer(node, name):
    producer = node.producer({"transactional.id": name, "log_level": 0})
    producer.list_topics(timeout=TIMEOUT_SECONDS)
    producer.init_transactions(TIMEOUT_SECONDS)
    return producer


def begin_with(producer, topic, value):
    producer.begin_transaction()
    producer.produce(topic, str(value), partition=0)
    assert producer.flush(TIMEOUT_SECONDS) == 0


def test_a_stock_producer_commits_aborts_and_is_fenced(node):
    node.create("t")
    producer = stock_producer(node, "x")
    begin_with(producer, "t", 1)
    assert values(node, "t") == []
    consumer = node.consumer("g")
    producer.send_offsets_to_transaction([TopicPartition("t", 0, 7)], consumer.consumer_group_metadata())
    producer.commit_transaction(TIMEOUT_SECONDS)
    assert consumer.committed([TopicPartition("t", 0)], TIMEOUT_SECONDS)[0].offset == 7
    consumer.close()
    begin_with(producer, "t", 2)
    producer.abort_transaction(TIMEOUT_SECONDS)
    begin_with(producer, "t", 3)

    successor = stock_producer(node, "x")
    with pytest.raises(KafkaException) as refusal:
        producer.commit_transaction(TIMEOUT_SECONDS)
    assert refusal.value.args[0].code() == KafkaError._FENCED
    begin_with(successor, "t", 4)
    node.kill()
    node.start()
    successor.commit_transaction(TIMEOUT_SECONDS)
    assert values(node, "t") == [1, 4]
    assert values(node, "t", UNCOMMITTED) == [1, 2, 3, 4]
    tail = node.get("/api/v1/tables/t/records", params={"since": "earliest"}).json()
    assert ([record["offset"] for record in tail["records"]], tail["next"]) == ([0, 6], [8])


@pytest.mark.parametrize("version", range(4))
def test_each_version_of_a_transaction(node, version):
    node.create("t", partitions=2)
    fenced = 90 if version >= 2 else 47
    old = Transactor(node, "x", version=version)
    assert (old.end(True), old.stage("g", "t", 1), old.produce("t", [0])) == (48, 48, 48)
    assert old.add("t", 0, 2) == [55, 3]
    assert (old.add("t", 0, 1), old.add_offsets("g"), old.stage("g", "t", 5)) == ([0, 0], 0, 0)
    assert (stored_offset(old.wire, "g", "t"), stored_offset(old.wire, "g", "t", False)) == (
        (88, -1),
        (0, -1),
    )
    assert (old.end(True), old.end(True), old.end(False)) == (0, 0, 48)
    assert stored_offset(old.wire, "g", "t") == (0, 5)
    [marker] = records_of(old.wire.fetch("t", partitions=[1]).records)
    assert (marker.offset, marker.commit) == (0, True)

    old.send("t", [1])
    assert (old.produce("t", [1], 1), old.stage("g", "t", 6)) == (48, 0)
    new = Transactor(node, "x")
    assert (new.id, new.epoch) == (old.id, 1)
    assert (old.add("t", 0), old.add_offsets("g"), old.end(True)) == ([fenced], fenced, fenced)
    assert (old.produce("t", [2]), old.stage("g", "t", 7), old.init(3), old.init(4)) == (47, 47, 47, 90)
    assert (stored_offset(new.wire, "g", "t"), values(node, "t")) == ((0, 5), [])
    new.id += 1
    assert new.end(True) == 49


def test_bad_ids_and_timeouts_are_refused(node):
    wire = Wire(node)
    for code, name, timeout_ms in [(42, "", 1), (42, "x" * 1025, 1), (50, "x", 0), (50, "x", 2**31 - 1)]:
        answer = wire.call("InitProducerId", 4, transactional_id=name, transaction_timeout_ms=timeout_ms)
        assert answer.error_code == code
    assert "transaction.timeout.ms is from 1 to 86400000" in node.log()
    assert Transactor(node, "flink", timeout_ms=3600_000).epoch == 0


def test_an_open_transaction_bounds_committed_reads(node):
    node.create("t")
    first, second, wire = Transactor(node, "a"), Transactor(node, "b"), Wire(node)
    wire.produce("t", keyed_batch([0]))
    first.send("t", [1])
    second.send("t", [2])
    wire.produce("t", keyed_batch([3]))
    second.abort()

    def offset(timestamp, isolation_level):
        topics = [{"name": "t", "partitions": [{"partition_index": 0, "timestamp": timestamp}]}]
        answer = wire.call("ListOffsets", 7, topics=topics, isolation_level=isolation_level)
        return answer.topics[0].partitions[0].offset

    assert (offset(-1, 0), offset(-1, 1), offset(1001, 0)) == (5, 1, -1)
    everything = wire.fetch("t")
    assert (everything.last_stable_offset, everything.aborted_transactions) == (1, [])
    assert len(records_of(everything.records)) == 5

    wire.send("Fetch", 12, **fetch_fields("t", 1, isolation_level=1, max_wait_ms=60000))
    first.send("t", [5])
    first.commit()
    [woken] = wire.fetched()
    assert [(each.producer_id, each.first_offset) for each in woken.aborted_transactions] == [(second.id, 2)]
    assert [record.value for record in committed_records(woken)[0]] == [b"1", b"3", b"5"]
    assert wire.fetch("t", 5, isolation_level=1).aborted_transactions == []


def test_a_transaction_times_out_across_a_restart(node):
    node.create("t")
    slow = Transactor(node, "x", timeout_ms=1500)
    slow.send("t", [1])
    node.kill()
    node.start()
    slow.wire = Wire(node)
    slow.wire.produce("t", keyed_batch([2]))
    wait_until(lambda: slow.wire.fetch("t").last_stable_offset == 3)
    assert (slow.end(True), values(node, "t")) == (90, [2])


def test_offsets_are_fenced_by_their_groups_generation(node):
    node.create("t")
    member = Wire(node)
    fields = {"session_timeout_ms": 9000, "protocol_type": "consumer", "protocols": [{"name": "p"}]}
    joined = member.call("JoinGroup", 3, group_id="g", rebalance_timeout_ms=9000, **fields)
    producer = Transactor(node, "x")
    assert producer.add_offsets("g") == 0
    current = {"member_id": joined.member_id, "generation_id": joined.generation_id}
    assert producer.stage("g", "t", 1, **current | {"generation_id": joined.generation_id + 1}) == 22
    assert producer.stage("g", "t", 2, **current | {"member_id": "gone"}) == 25
    assert stored_offset(member, "g", "t") == (0, -1)
    assert producer.stage("g", "t", 3, **current) == 0
    producer.commit()
    assert stored_offset(member, "g", "t") == (0, 3)


def test_transactions_and_producers_are_described(node):
    node.create("t", partitions=2)
    idle, busy, wire = Transactor(node, "idle"), Transactor(node, "busy"), Wire(node)
    busy.send("t", [1, 2], 1)

    def listed(version=1, **filters):
        answer = wire.call("ListTransactions", version, **filters)
        states = {each.transactional_id: each.transaction_state for each in answer.transaction_states}
        return states, answer.unknown_state_filters

    assert listed(0) == ({"idle": "Empty", "busy": "Ongoing"}, [])
    assert listed(state_filters=["Ongoing", "Dead", "Odd"]) == ({"busy": "Ongoing"}, ["Odd"])
    assert listed(producer_id_filters=[idle.id]) == ({"idle": "Empty"}, [])
    assert listed(state_filters=["Ongoing"], duration_filter=3600_000) == ({}, [])
    answer = wire.call("DescribeTransactions", 0, transactional_ids=["busy", "none"])
    found, missing = answer.transaction_states
    assert [(each.topic, each.partitions) for each in found.topics] == [("t", [1])]
    assert (found.producer_id, found.transaction_timeout_ms, missing.error_code) == (busy.id, 60000, 105)
    answer = wire.call("DescribeProducers", 0, topics=[{"name": "t", "partition_indexes": [0, 1, 2]}])
    empty, used, absent = answer.topics[0].partitions
    [active] = used.active_producers
    assert (empty.active_producers, absent.error_code) == ([], 3)
    assert (active.producer_id, active.last_sequence, active.current_txn_start_offset) == (busy.id, 1, 0)
    assert node.metrics()["tarn_transactions_open"] == 1


@pytest.mark.slow
def test_javas_transactions_tool(node):
    node.create("t")
    Transactor(node, "busy").send("t", [1])

    def tool(words):
        return java_tool("transactions", node.kafka, *words.split())

    assert re.search(r"busy\s+1\s+0\s+Ongoing", tool("list"))
    assert re.search(r"Ongoing\s+60000\s.*t-0", tool("describe --transactional-id busy"))
    assert len(tool("describe-producers --topic t --partition 0").splitlines()) == 2
    tool("forceTerminateTransaction --transactionalId busy")
    assert node.metrics()["tarn_transactions_open"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("mode", [[], ["--group-mode", "--use-group-metadata"]], ids=["assigned", "group"])
def test_javas_copier_copies_exactly_once_across_kills(node, mode, tmp_path):
    count = 6000
    node.create("in")
    node.create("out", partitions=3)
    node.produce("in", [(str(number), {"n": number}) for number in range(count)])
    command = [
        *["java", *JAVA_QUICK_START, "-cp", f"{jars('kafka-tools')}/*"],
        "org.apache.kafka.tools.TransactionalMessageCopier",
        *f"--broker-list {node.kafka} --input-topic in --input-partition 0 --output-topic out".split(),
        *[
            "--consumer-group",
            "g",
            "--transactional-id",
            "copier",
            "--transaction-size",
            "20",
            "--enable-random-aborts",
        ],
        *mode,
    ]

    def copied():
        return stored_offset(Wire(node), "g", "in", False)[1]

    with (tmp_path / "copier.log").open("wb") as log:
        copier = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until(lambda: copied() > 0)
            node.kill()
            node.start()
            before = copied()
            # Its consumer may go down with the node, and a copier must be started again then.
            wait_until(lambda: copied() > before or before == count or copier.poll() is not None, 120)
            copier.kill()
            copier.wait()
            copier = subprocess.Popen(command, stdout=log, stderr=log)
            wait_until(lambda: copied() == count, 180)
        finally:
            copier.kill()
            copier.wait()
    assert sorted(value["n"] for value in values(node, "out")) == list(range(count))
    assert sorted(row["n"] for row in node.rows("out")) == list(range(count))
    assert len(values(node, "out", UNCOMMITTED)) > count
