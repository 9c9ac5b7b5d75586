"""Running out of space: a really full disk, the journal's budget, and retention."""

import contextlib
import errno
import json
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, TopicPartition

from harness import Node, wait_until

pytestmark = pytest.mark.unmaintained

DISK_BYTES = 24 << 20
RECORDS_PER_POST = 100


@pytest.fixture
def small_disk(tmp_path):
    """A node whose folder is a small tmpfs in a private mount namespace, and our path into that."""
    node = Node(tmp_path / "node", "--set", "journal.reserve-bytes=4MiB", "--set", "tarn.maintenance=false")
    node.data.mkdir()
    script = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && echo mounted && exec cat'
    command = ["unshare", "-rm", "sh", "-c", script, node.data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n", "this test needs user namespaces: unshare -rm"
        node.launcher = ["nsenter", f"--target={holder.pid}", "--user", "--mount", "--preserve-credentials"]
        try:
            node.start()
            yield node, Path(f"/proc/{holder.pid}/root{node.data}")
            assert node.problem() is None
        finally:
            print(node.log())
            node.close()


def record(number):
    return {"id": number, "text": "x" * 1000}


def post(node, first):
    lines = (json.dumps(record(number)) for number in range(first, first + RECORDS_PER_POST))
    return node.post("/api/v1/tables/events/records", data="\n".join(lines))


def post_until_refused(node, count=0):
    """Gives how many records there are, and the refusal's message."""
    while (reply := post(node, count)).ok:
        count += RECORDS_PER_POST
        assert count < 100_000, "nothing was refused"
    assert reply.status_code == 507, reply.text
    return count, reply.text


def streamed_ids(node):
    return [json.loads(message.value())["id"] for message in node.consume("events")]


def check_table(node, count):
    found = node.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids, max(id) AS last FROM events")
    assert found == [{"n": count, "ids": count, "last": count - 1}]


def kafka_refusal(node):
    errors = []
    producer = node.producer({"enable.idempotence": False, "retries": 0})
    producer.produce("events", b"x" * 200_000, on_delivery=lambda error, _: errors.append(error))
    assert producer.flush(30) == 0
    return errors[0] and errors[0].code()


def watermarks(node, topic):
    with contextlib.closing(node.consumer()) as consumer:
        return consumer.get_watermark_offsets(TopicPartition(topic, 0), 30)


def fill_disk(path):
    with path.open("ab", buffering=0) as file, pytest.raises(OSError) as raised:
        while True:
            file.write(bytes(1 << 16))
    assert raised.value.errno == errno.ENOSPC


def test_disk_filled_by_another_program(small_disk):
    node, folder = small_disk
    node.create("events", {"tarn.commit-interval": "200ms"})
    assert post(node, 0).ok
    node.flush("events")
    assert post(node, RECORDS_PER_POST).ok

    fill_disk(folder / "filler")
    count, message = post_until_refused(node, 2 * RECORDS_PER_POST)
    assert "space" in message
    assert kafka_refusal(node) == KafkaError.KAFKA_STORAGE_ERROR
    assert streamed_ids(node) == list(range(count))
    assert node.table("events", "lake").current_snapshot()

    # A patient producer needs no help: it retries until there is room.
    errors = []
    producer = node.producer()
    for number in range(count, count + 500):
        producer.produce("events", json.dumps(record(number)), on_delivery=lambda e, _: errors.append(e))
    refusals = node.metrics()["tarn_stream_refusals_total"]
    wait_until(lambda: node.metrics()["tarn_stream_refusals_total"] > refusals + 1)
    (folder / "filler").unlink()
    assert producer.flush(30) == 0
    assert errors == [None] * 500

    node.flush("events")
    node.restart()
    assert streamed_ids(node) == list(range(count + 500))
    check_table(node, count + 500)


def test_disk_filled_by_producers(small_disk):
    node, _ = small_disk
    node.create("events")
    count, message = post_until_refused(node)
    assert "journal.reserve-bytes" in message

    # The reserve leaves room for all that it takes to get out of this.
    with contextlib.closing(node.consumer("readers")) as consumer:
        consumer.commit(offsets=[TopicPartition("events", 0, 7)], asynchronous=False)
    node.flush("events")
    node.restart()
    assert streamed_ids(node) == list(range(count))
    node.run("alter", "events", "--set", "retention.ms=1000")
    wait_until(lambda: post(node, count).ok, what="room")
    check_table(node, count + RECORDS_PER_POST)


def test_a_dropped_table_keeps_its_room_and_the_refusal_says_how_to_get_it(small_disk):
    node, _ = small_disk
    node.create("events")
    post_until_refused(node)
    assert "--dropped" in node.run("drop", "events")
    node.create("events")
    assert "tarn drop NAME --dropped" in post_until_refused(node)[1]
    node.run("drop", "events", "--dropped")
    wait_until(lambda: post(node, 0).ok, what="room")


@pytest.mark.local_only("it puts a file in the way of a folder")
def test_budget_refuses_while_nothing_can_be_offloaded(start_node):
    node = start_node("--set", "journal.hot-bytes=4MiB")
    node.create("events")
    (node.store / "offloaded").touch()
    count, message = post_until_refused(node)
    assert "journal.hot-bytes" in message and "cannot be offloaded" in message
    assert 3 << 20 < node.metrics()["tarn_journal_bytes"] <= 4 << 20
    assert kafka_refusal(node) == KafkaError.KAFKA_STORAGE_ERROR
    node.flush("events")

    (node.store / "offloaded").unlink()
    wait_until(lambda: post(node, count).ok, what="room")
    assert streamed_ids(node) == list(range(count + RECORDS_PER_POST))


def test_budget_lets_a_short_retention_flow(start_node):
    node = start_node("--set", "journal.hot-bytes=2MiB")
    node.create("events", {"retention.ms": "100", "tarn.commit-interval": "100ms"})
    node.produce("events", map(record, range(6000)), {"batch.size": 50_000})
    assert node.metrics()["tarn_journal_bytes"] <= 2 << 20
    check_table(node, 6000)


def test_retention_frees_the_disk_and_keeps_the_table(node):
    node.create("events", {"retention.ms": "500", "tarn.commit-interval": "200ms", "tarn.replay": "false"})
    node.produce("events", map(record, range(1000)))
    wait_until(lambda: node.metrics()["tarn_journal_bytes"] < 4096, what="the journal to be trimmed")
    assert sum(path.stat().st_size for path in (node.data / "journal").iterdir()) < 16384

    node.restart()
    assert watermarks(node, "events") == (1000, 1000)
    node.run("alter", "events", "--set", "retention.ms=-1")
    node.produce("events", [record(1000)])
    assert [message.offset() for message in node.consume("events")] == [1000]
    assert [row["id"] for row in node.rows("events")] == list(range(1001))
