"""A journal far smaller than its topics: stock clients, crashes, and a store that fails."""

import contextlib
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import KafkaError, TopicPartition

from harness import clients, files, wait_until
from harness.environment import TARN
from harness.node import TIMEOUT_SECONDS
from harness.proxy import FLAKY, Fault

pytestmark = pytest.mark.unmaintained

BUDGET_BYTES = 2 << 20
SMALL = ("--set", f"journal.hot-bytes={BUDGET_BYTES}")
BATCHES = {"batch.size": 50_000}
RARELY = {"tarn.commit-interval": "1h"}
EPOCH_MS = 1_700_000_000_000


def value(number):
    """About 2 kB, with spaces that only the exact bytes have."""
    return b'{"id":  %d, "noise": "%s"}' % (number, random.Random(number).randbytes(1000).hex().encode())


def send(node, topic, numbers, partitions=1):
    failures = []
    producer = node.producer(BATCHES)
    producer.list_topics(timeout=TIMEOUT_SECONDS)
    for number in numbers:
        producer.produce(
            topic,
            value(number),
            key=b"%d" % number,
            partition=number % partitions,
            timestamp=EPOCH_MS + number,
            on_delivery=lambda error, _: error and failures.append(error),
        )
    assert producer.flush(4 * TIMEOUT_SECONDS) == 0 and not failures


def check_stream(node, topic, count, partitions=1):
    found = [(m.partition(), m.offset(), m.key(), m.value(), m.timestamp()[1]) for m in node.consume(topic)]
    sent = ((n % partitions, n // partitions, b"%d" % n, value(n), EPOCH_MS + n) for n in range(count))
    assert len(found) == count
    assert all(got == wanted for got, wanted in zip(found, sorted(sent), strict=True))


def table_ids(node, topic):
    return sorted(row["id"] for row in node.rows(topic, selected_fields=("id",)))


def metric(node, name):
    return node.metrics()[f"tarn_offload_{name}"]


def objects(node):
    return files.under(node.store / "offloaded")


def wait_for_no_strays(node):
    wait_until(lambda: len(objects(node)) == metric(node, "objects"), what="stray objects to go")


def test_a_new_consumer_reads_all_that_the_journal_had_no_room_for(start_node):
    node = start_node(*SMALL)
    node.create("t", partitions=3)
    send(node, "t", range(6000), 3)
    assert sum(path.stat().st_size for path in (node.data / "journal").glob("*.log")) < 1.1 * BUDGET_BYTES
    assert metric(node, "bytes") > 4 * BUDGET_BYTES
    node.restart()
    check_stream(node, "t", 6000, 3)
    assert table_ids(node, "t") == list(range(6000))
    with contextlib.closing(node.consumer()) as consumer:
        asked = [TopicPartition("t", partition, EPOCH_MS + 1000) for partition in range(3)]
        assert [found.offset for found in consumer.offsets_for_times(asked, 30)] == [334, 333, 333]

    node.run("drop", "t", "--purge")
    wait_until(lambda: not objects(node), what="the dropped topic's objects to go")


def test_many_topics_are_offloaded_at_once(start_node):
    node = start_node(*SMALL, "--set", "tarn.table=false")
    topics = [f"t{n}" for n in range(40)]
    producer = node.producer()
    for number in range(50):
        for topic in topics:
            producer.produce(topic, value(number), partition=0)
        assert producer.flush(TIMEOUT_SECONDS) == 0
    assert len({path.parent for path in objects(node)}) == len(topics)
    node.restart()
    with contextlib.closing(node.consumer()) as consumer:
        consumer.assign([TopicPartition(topic, 0, 0) for topic in topics])
        found = [(m.topic(), m.offset(), m.value()) for m in consumer.consume(2000, TIMEOUT_SECONDS)]
    assert sorted(found) == sorted((topic, n, value(n)) for topic in topics for n in range(50))


def test_transactions_that_end_after_they_were_offloaded(start_node):
    node = start_node(*SMALL)
    node.create("t", RARELY)
    kept, undone = (node.producer(BATCHES | {"transactional.id": name, "log_level": 0}) for name in "ab")
    for producer in (kept, undone):
        producer.list_topics(timeout=TIMEOUT_SECONDS)
        producer.init_transactions(TIMEOUT_SECONDS)
        producer.begin_transaction()
    for first in range(0, 3000, 200):
        for parity, producer in enumerate((kept, undone)):
            for number in range(first + parity, first + 200, 2):
                producer.produce("t", value(number), partition=0)
            assert producer.flush(TIMEOUT_SECONDS) == 0
    assert metric(node, "bytes") > BUDGET_BYTES
    undone.abort_transaction(TIMEOUT_SECONDS)
    kept.commit_transaction(TIMEOUT_SECONDS)
    send(node, "other", range(1200))
    node.restart()

    assert [message.value() for message in node.consume("t")] == [value(n) for n in range(0, 3000, 2)]
    assert len(node.consume("t", {"isolation.level": "read_uncommitted"})) == 3000
    assert table_ids(node, "t") == list(range(0, 3000, 2))


@pytest.mark.local_only("a move begins in the data folder")
def test_a_move_takes_them_along(start_node, tmp_path):
    node = start_node(*SMALL)
    node.create("t")
    send(node, "t", range(2000))
    node.stop()
    command = [TARN, "move", str(tmp_path / "far"), "--data", str(node.data), "--delete-old"]
    clients.run_command(command, environment=os.environ)
    assert not objects(node) and files.under(tmp_path / "far/offloaded")
    node.start()
    check_stream(node, "t", 2000)


@pytest.mark.slow
@pytest.mark.local_only("it changes the times of files")
def test_orphan_clean_up_spares_them(start_node):
    node = start_node(*SMALL)
    node.create("t")
    send(node, "t", range(2000))
    node.flush("t")
    orphan = files.path(node.table("t", "lake").location()) / "data/orphan.parquet"
    orphan.write_bytes(b"x")
    files.make_old(orphan, *objects(node))
    node.run("compact", "t")
    assert not orphan.exists()
    check_stream(node, "t", 2000)


def kill_under_load(node, rounds):
    node.create("t", {"tarn.commit-interval": "300ms"}, partitions=2)
    pauses = random.Random(1)
    count = 0
    with ThreadPoolExecutor(1) as pool:
        for _ in range(rounds):
            end = node.metrics()["tarn_stream_bytes_total"] + pauses.randrange(3 << 20)
            sending = pool.submit(send, node, "t", range(count, count + 2000), 2)
            wait_until(lambda end=end: node.metrics()["tarn_stream_bytes_total"] > end)
            node.restart()
            sending.result()
            count += 2000
    check_stream(node, "t", count, 2)
    wait_for_no_strays(node)
    return count


@pytest.mark.parametrize("rounds", [2, pytest.param(12, marks=pytest.mark.slow)])
def test_kills_lose_no_record_and_leak_no_object(start_node, rounds):
    node = start_node(*SMALL)
    count = kill_under_load(node, rounds)
    assert table_ids(node, "t") == list(range(count))
    node.run("alter", "t", "--set", "retention.ms=1000")
    wait_until(lambda: not objects(node), what="expired objects to go")


@pytest.mark.slow
def test_kills_on_a_flaky_store(start_s3_node, s3, proxy):
    node = start_s3_node(*SMALL, via=proxy)
    proxy.chances = dict.fromkeys(FLAKY, 0.01)
    count = kill_under_load(node, 4)
    proxy.chances = {}
    wait_until(lambda: node.post("/api/v1/tables/t/flush", json={}).ok)
    assert table_ids(node, "t") == list(range(count))
    assert not s3.uploads()


@pytest.mark.slow
def test_a_write_whose_answer_is_lost_leaves_no_object(start_s3_node, proxy):
    node = start_s3_node(*SMALL, via=proxy)
    node.create("t")
    proxy.rule = lambda r: Fault.ERROR_AFTER if r.method == "PUT" and "/offloaded/" in r.target else None
    send(node, "t", range(850))
    wait_until(lambda: metric(node, "failing"), timeout=120, what="an offload to fail")
    assert any(r.fault and r.status == 200 for r in proxy.requests)
    proxy.rule = None
    send(node, "t", range(850, 2000))
    wait_for_no_strays(node)
    check_stream(node, "t", 2000)


def first_refusal(node, topic, first):
    """Gives the number of the record that was refused."""
    for number in range(first, first + 10_000, 20):
        body = b"\n".join(map(value, range(number, number + 20)))
        if not (reply := node.post(f"/api/v1/tables/{topic}/records", data=body)).ok:
            assert reply.status_code == 507, reply.text
            return number, reply.text
    raise AssertionError("nothing was refused")


@pytest.mark.slow
def test_the_journal_absorbs_an_outage_up_to_its_budget(start_s3_node, proxy):
    node = start_s3_node(*SMALL, via=proxy)
    node.create("t")
    send(node, "t", range(2000))
    wait_until(lambda: node.metrics()["tarn_journal_bytes"] < 0.75 * BUDGET_BYTES, what="room in the journal")
    proxy.go_down()
    count, message = first_refusal(node, "t", 2000)
    assert "journal.hot-bytes" in message and count > 2200
    assert node.metrics()["tarn_journal_bytes"] > 0.95 * BUDGET_BYTES
    wait_until(lambda: "cannot be offloaded" in first_refusal(node, "t", count)[1])

    proxy.recover()
    send(node, "t", range(count, 5000))
    assert [message.value() for message in node.consume("t")] == [value(n) for n in range(5000)]


@pytest.mark.slow
def test_a_table_that_cannot_commit_stops_no_other(start_s3_node, proxy):
    node = start_s3_node(*SMALL, "--set", "journal.backlog-bytes=4MiB", via=proxy)
    for topic in ("stuck", "other"):
        node.create(topic, {"tarn.commit-interval": "100ms", "retention.ms": "100"})
    proxy.rule = lambda r: Fault.DENIED if r.method == "PUT" and "/stuck" in r.target else None
    count, message = first_refusal(node, "stuck", 0)
    while "journal.backlog-bytes" not in message:
        count, message = first_refusal(node, "stuck", count)
    assert count > 2000 and '"stuck' in message.replace("\\", "")

    send(node, "other", range(5000))
    node.flush("other")
    assert table_ids(node, "other") == list(range(5000))
    errors = []
    producer = node.producer({"enable.idempotence": False, "retries": 0})
    producer.produce("stuck", value(0), on_delivery=lambda error, _: errors.append(error.code()))
    assert producer.flush(TIMEOUT_SECONDS) == 0 and errors == [KafkaError.KAFKA_STORAGE_ERROR]

    node.restart()
    proxy.rule = None
    send(node, "stuck", [count])
    assert table_ids(node, "stuck") == list(range(count + 1))
    node.flush("stuck")
    wait_until(lambda: not objects(node), what="committed objects to go")


@pytest.mark.slow
def test_cold_consumers_that_hang_hold_up_no_hot_one(start_s3_node, proxy):
    node = start_s3_node(*SMALL, "--set", "s3.timeout=10m", "--set", "journal.cache-bytes=1MiB", via=proxy)
    node.create("old", partitions=8)
    send(node, "old", range(3000), 8)
    send(node, "new", range(600))  # The first of these are on disk, and no longer in memory.
    proxy.rule = lambda r: Fault.HANG if r.method == "GET" and "/offloaded/" in r.target else None
    with contextlib.ExitStack() as stack:
        cold = [stack.enter_context(contextlib.closing(node.consumer())) for _ in range(24)]
        for consumer in cold:
            consumer.assign([TopicPartition("old", partition, 0) for partition in range(8)])
        wait_until(lambda: sum(r.fault == Fault.HANG for r in proxy.requests) >= 3, what="cold reads")
        time.sleep(1)  # for the other consumers' fetches to queue
        send(node, "new", range(600, 610))
        check_stream(node, "new", 610)
        proxy.rule = None
        proxy.go_down()
        proxy.recover()
        for consumer in cold:
            assert json.loads(consumer.poll(TIMEOUT_SECONDS).value())["id"] < 8
