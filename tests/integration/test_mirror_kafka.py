"""`tarn mirror` with Apache Kafka as the source, and the way back that docs/migration.md gives."""

import os
import re
import signal
from pathlib import Path

import confluent_kafka
import pytest

from harness import java_tool, wait_until
from harness.environment import ROOT
from harness.kafka import PASSWORD, USER, Kafka, mirror_maker, write_properties
from harness.mirroring import (
    assert_same,
    bounds,
    commit,
    delete_before,
    job,
    position,
    produce_awkward,
    records,
    wait_level,
    wait_trouble,
)

pytestmark = [pytest.mark.slow, pytest.mark.unmaintained, pytest.mark.timeout(300)]

PROMOTE = ("mirror", "old", "--promote", "--quiet-for", "0")


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    settings = {"log.cleaner.backoff.ms": 200, "auto.create.topics.enable": "false"}
    with Kafka(tmp_path_factory.mktemp("kafka"), settings, is_secured=True) as kafka:
        yield kafka


def test_gaps_and_positions_come_over(kafka, node):
    kafka.create("a.mixed", {"retention.ms": "-1"}, partitions=2)
    kafka.produce("a.mixed", [b"gone"] * 5, partition=0)
    produce_awkward(kafka, "a.mixed")
    delete_before(kafka, "a.mixed", 3)
    kafka.create("a.stamped", {"message.timestamp.type": "LogAppendTime"})
    kafka.produce("a.stamped", range(5))
    kafka.create("a.emptied")
    kafka.produce("a.emptied", range(5))
    delete_before(kafka, "a.emptied", 5)
    kafka.create(
        "a.latest", {"cleanup.policy": "compact", "segment.ms": "100", "min.cleanable.dirty.ratio": "0"}
    )
    kafka.produce("a.latest", [(f"k{n if n % 3 == 0 else 1}", {"n": n}) for n in range(300)])

    def is_compacted():
        kafka.produce("a.latest", [(os.urandom(8).hex(), {"n": -1})])
        return len(kafka.consume("a.latest")) < 300

    wait_until(is_compacted)
    topics = ["a.mixed", "a.stamped", "a.emptied", "a.latest"]
    node.run("mirror", "old", kafka.kafka, "--topics", "a.*")
    assert_same(node, kafka, *topics)
    assert [bounds(node, topic) for topic in topics] == [bounds(kafka, topic) for topic in topics]
    assert len(node.rows("a.latest")) == len(records(kafka, "a.latest"))

    commit(kafka, "billing", "a.mixed", {0: 7}, "kept")
    commit(kafka, "search", "a.latest", {0: 4})
    member = kafka.consumer("search", {"enable.auto.commit": False})
    member.subscribe(["a.latest"])
    assert member.poll(30).offset() == 6
    assert 'group "search" still has members' in node.run(*PROMOTE)
    member.close()
    assert position(node, "billing", "a.mixed") == (7, "kept")
    kafka_end = bounds(kafka, "a.mixed")[0][1]
    node.produce("a.mixed", [b"own"], partition=0)
    offsets = [found[1] for found in records(kafka, "a.mixed") if found[1] >= 7] + [kafka_end]
    flags = ["--formatter-property", "print.offset=true", "--formatter-property", "print.value=false"]
    flags += ["--isolation-level", "read_committed", "--max-messages", str(len(offsets))]
    printed = java_tool("console-consumer", node.kafka, "--topic", "a.mixed", "--group", "billing", *flags)
    assert [int(offset) for offset in re.findall(r"Offset:(\d+)", printed)] == offsets


@pytest.mark.parametrize("way", ["certificate", "PLAIN", "SCRAM-SHA-512"])
def test_tls_and_sasl(kafka, start_node, tmp_path, way):
    if way.startswith("SCRAM"):  # Debian 12's librdkafka is too old for that, with Kafka 4.
        [newer] = Path(confluent_kafka.__file__).parents[1].glob("confluent_kafka.libs/librdkafka*")
        (tmp_path / "librdkafka.so.1").symlink_to(newer)
    node = start_node(environment={"LD_LIBRARY_PATH": str(tmp_path)})
    topic = f"secure-{way}"
    kafka.create(topic)
    kafka.produce(topic, [bytes([n]) * 900_000 for n in range(1, 9)])
    config = tmp_path / "config"
    if way == "certificate":
        right = {
            "security.protocol": "SSL",
            "ssl.certificate.location": kafka.certificate,
            "ssl.key.location": kafka.key,
        }
        brokers, fault, text = kafka.tls, {"ssl.ca.location": ""}, "certificate verify failed"
    else:
        right = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": way,
            "sasl.username": USER,
            "sasl.password": PASSWORD,
        }
        brokers, fault, text = kafka.sasl, {"sasl.password": f"{PASSWORD}!"}, "Authentication failed"
    right["ssl.ca.location"] = kafka.certificate
    write_properties(config, {name: value for name, value in (right | fault).items() if value})
    node.run("mirror", "old", brokers, "--topics", topic, "--config", config)
    assert "--config" in wait_trouble(node, "failing", text)["hint"]
    write_properties(config, right)
    assert_same(node, kafka, topic)
    node.run(*PROMOTE)
    node.stop()
    kept = [node.log_path, *(path for path in node.data.rglob("*") if path.is_file())]
    assert not [path for path in kept if PASSWORD.encode() in path.read_bytes()]


def test_an_outage_is_outlasted_and_a_new_topic_of_the_same_name_is_not_taken_for_the_old(kafka, node):
    kafka.create("c", partitions=4)
    kafka.produce("c", [(str(n), n) for n in range(50_000)])
    node.run("mirror", "old", kafka.kafka, "--topics", "c")
    wait_until(lambda: node.metrics()["tarn_stream_records_total"])
    node.restart()
    kafka.kill()
    wait_trouble(node, "failing", kafka.kafka)
    assert job(node)["lag_ms"] > 0
    kafka.start()
    kafka.produce("c", [(str(n), n) for n in range(100)])
    assert_same(node, kafka, "c")
    wait_until(lambda: job(node)["state"] == "running")

    copied = bounds(node, "c")
    [worker] = node.workers()
    admin = kafka.admin()
    admin.delete_topics(["c"])["c"].result(30)
    wait_trouble(node, "blocked", "no longer has it")
    os.kill(worker, signal.SIGSTOP)
    kafka.create("c", partitions=4)
    kafka.produce("c", [(str(n), -n) for n in range(60_000)])
    os.kill(worker, signal.SIGCONT)
    wait_trouble(node, "blocked", "no longer holds the record")
    assert bounds(node, "c") == copied


def test_the_way_back(kafka, node, tmp_path):
    kafka.create("shop.orders", partitions=2)
    kafka.produce("shop.orders", [(str(n), {"n": n}) for n in range(10)])
    node.run("mirror", "old", kafka.kafka, "--topics", "shop.*")
    wait_level(node, kafka, "shop.orders")
    node.run(*PROMOTE)

    [properties] = re.findall(
        r"```properties\n(clusters.*?)```", (ROOT / "docs/migration.md").read_text(), re.S
    )
    properties = properties.replace("tarn1:9092", node.kafka).replace("kafka1:9092", kafka.kafka)
    for name in ["replication", "checkpoints.topic.replication", "offset-syncs.topic.replication"]:
        properties += f"{name}.factor = 1\n"
    for name in ["config", "offset", "status"]:
        properties += f"{name}.storage.replication.factor = 1\n"
    with mirror_maker(tmp_path, properties):
        log = tmp_path / "mm2.log"
        wait_until(lambda: log.read_text().count("Resetting offset for partition shop.orders") == 2, 150)
        node.produce("shop.orders", [(str(n), {"n": n}) for n in range(10, 30)], headers=[("from", b"tarn")])
        wait_until(lambda: bounds(kafka, "shop.orders") == bounds(node, "shop.orders"))
        assert records(kafka, "shop.orders") == records(node, "shop.orders")
        end = bounds(node, "shop.orders")[0][1]
        commit(node, "shipping", "shop.orders", {0: end})
        wait_until(lambda: position(kafka, "shipping", "shop.orders")[0] == end, 90)
