"""Whole applications, each across a kill -9 of a node with default settings."""

import json
import os
import shutil
from collections import Counter
from importlib.resources import files

import pytest
import requests
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext

from harness import flink, replay
from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import ROOT, conda, jars
from harness.kafka import JAVA_FLAGS, java, write_properties
from harness.node import reserve_port, wait_until
from harness.pipeline import Pipeline
from integration.kafka_wire import Wire

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HARNESS = ROOT / "tests" / "harness"
JAVA = ["java", *JAVA_QUICK_START, *JAVA_FLAGS]


def cleanup_policy(node, topic):
    return node.get(f"/api/v1/tables/{topic}").json()["settings"]["cleanup.policy"]["value"]


def leave_only_in_tables(node, *topics):
    """Passes the retention of compacted topics, so that a reader gets each key's last value by replay."""
    for topic in topics:
        node.run("alter", topic, "--set", "retention.ms=1", "--set", "delete.retention.ms=1")
    wait_until(lambda: not node.metrics()["tarn_transactions_open"], what="transactions to end")
    replay.expire(node, *topics)


def remove_members(node, *groups):
    """Spares the wait for the sessions of a killed application to end."""
    wire = Wire(node)
    for group in wire.call("DescribeGroups", 4, groups=list(groups)).groups:
        members = [{"member_id": member.member_id} for member in group.members]
        assert wire.call("LeaveGroup", 3, group_id=group.group_id, members=members).error_code == 0


def test_kafka_streams_counts_exactly_once_and_restores_its_store(node, tmp_path):
    pipeline = Pipeline(node, tmp_path)
    state, changelog = tmp_path / "state", "counter-users-changelog"
    program = ["-cp", f"{jars('kafka-streams')}/*", str(HARNESS / "StreamsCounter.java")]
    command = [*JAVA, f"-Djava.io.tmpdir={tmp_path}", *program, node.kafka, "orders", "results", str(state)]

    def is_purged():
        pipeline.feed(1)  # Streams purges only at a commit.
        return all(each["start"] > 0 for each in replay.offsets(node, "counter-users-repartition"))

    with pipeline.run(command):
        pipeline.catch_up()
        pipeline.survive_a_kill()
        metrics = node.metrics()  # A start slower than its transaction's time-out does fence it.
        assert metrics["tarn_kafka_rebalances_total"] == 0 or metrics["tarn_transactions_timed_out_total"]
        pipeline.freeze_at_work()
    shutil.rmtree(state)
    pipeline.restart_node()
    remove_members(node, "counter")
    leave_only_in_tables(node, changelog)
    assert len(node.consume(changelog)) == 7
    with pipeline.run(command):
        pipeline.catch_up()
        pipeline.wait(is_purged, "the repartition topic to be purged")
        pipeline.catch_up()

    counts, last = Counter(), {}
    for result in pipeline.check():
        counts[result["user"]] += 1
        assert result["nth"] == counts[result["user"]]
        last[result["user"].encode()] = result
    pipeline.check_tables()
    rows = node.rows(changelog)
    assert (len(rows), {row["_kafka"]["key"]: json.loads(row["_raw"]) for row in rows}) == (7, last)

    # Only a store that forgets nothing has a table. Any other would grow for ever.
    internal = [each for each in node.get("/api/v1/tables").json()["tables"] if "counter-" in each["name"]]
    policies = {each["name"]: cleanup_policy(node, each["name"]) for each in internal}
    assert set(policies.values()) == {"compact", "compact,delete", "delete"}
    assert {each["name"] for each in internal if not each.get("plain")} == {
        name for name, policy in policies.items() if policy == "compact"
    }


def test_flink_copies_exactly_once_and_resumes_from_its_checkpoint(node, tmp_path):
    def table(topic, options):
        options |= {"connector": "kafka", "format": "json", "topic": topic}
        options |= {"properties.bootstrap.servers": node.kafka}
        listed = ", ".join(f"'{name}' = '{value}'" for name, value in options.items())
        return f"CREATE TABLE {topic} (id BIGINT, `user` STRING) WITH ({listed})"

    statements = [
        table("orders", {"properties.group.id": "flink", "scan.startup.mode": "earliest-offset"}),
        table("results", {"sink.delivery-guarantee": "exactly-once", "sink.transactional-id-prefix": "f"}),
        "INSERT INTO results SELECT * FROM orders",
    ]
    checkpoints = tmp_path / "checkpoints"
    config = {
        "parallelism.default": 2,
        "execution.checkpointing.interval": "1s",
        "execution.checkpointing.dir": checkpoints.as_uri(),
        "restart-strategy.type": "exponential-delay",  # Flink's default, which the harness turns off.
    }

    def command():
        job = flink.prepare(HARNESS / "FlinkSql.java", tmp_path, config)
        return [*JAVA, "-Xmx512m", *job, str(tmp_path), "-1", *statements]

    pipeline = Pipeline(node, tmp_path)
    with pipeline.run(command()):
        pipeline.catch_up()
        pipeline.survive_a_kill()
        pipeline.freeze_at_work()
    pipeline.restart_node()
    # Its transactions last an hour, so the next run must find and end those that it left open.
    assert pipeline.is_at_work()
    newest = max(checkpoints.glob("*/chk-*/_metadata"), key=lambda path: int(path.parent.name[len("chk-") :]))
    config["execution.state-recovery.path"] = newest.parent.as_uri()
    with pipeline.run(command()):
        pipeline.catch_up()
    pipeline.check()
    pipeline.check_tables()


class FromFile(Pipeline):
    def send(self, orders):
        with (self.folder / "source").open("a") as file:
            file.writelines(f"{json.dumps(order)}\n" for order in orders)


def test_a_distributed_connect_worker_keeps_its_connectors_and_offsets(node, tmp_path):
    source, sink = tmp_path / "source", tmp_path / "sink"
    reads = {"connector.class": "FileStreamSource", "file": str(source), "topic": "results"}
    reads |= {"transaction.boundary": "interval", "transaction.boundary.interval.ms": "1000"}
    writes = {"connector.class": "FileStreamSink", "file": str(sink), "topics": "results"}
    internal = {f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")}

    def is_sunk():
        """A file sink may repeat lines."""
        return set(sink.read_text().splitlines()) == set(source.read_text().splitlines())

    def has_connector(name, settings):
        try:
            return requests.put(f"{url}/connectors/{name}/config", json=settings, timeout=120).ok
        except requests.ConnectionError:
            return False

    pipeline = FromFile(node, tmp_path)
    source.touch()
    sink.touch()
    with reserve_port() as port:
        url = f"http://127.0.0.1:{port.getsockname()[1]}"
        worker = internal | {
            "bootstrap.servers": node.kafka,
            "group.id": "connect",
            "listeners": url,
            "plugin.path": jars("connect-file"),
            "plugin.discovery": "service_load",
            "exactly.once.source.support": "enabled",
            "consumer.isolation.level": "read_committed",
            "key.converter": "org.apache.kafka.connect.storage.StringConverter",
            "value.converter": "org.apache.kafka.connect.storage.StringConverter",
        }
        properties = write_properties(tmp_path / "worker.properties", worker)
        main = "org.apache.kafka.connect.cli.ConnectDistributed"
        command = java(256, main, properties, flags=JAVA_QUICK_START)
        with pipeline.run(command):
            pipeline.wait(lambda: has_connector("source", reads), "the worker")
            pipeline.wait(lambda: has_connector("sink", writes), "the worker")
            pipeline.catch_up()
            pipeline.survive_a_kill()
            pipeline.wait(lambda: node.metrics()["tarn_kafka_groups"] == 2, "the worker's and sink's groups")
            pipeline.survive_a_kill()
            pipeline.wait(is_sunk, "the sink")
        pipeline.restart_node()
        remove_members(node, "connect", "connect-sink")
        leave_only_in_tables(node, *internal.values())
        assert len(node.consume("connect-offset")) == 1
        with pipeline.run(command):  # It knows only what those three tables hold.
            pipeline.catch_up()
            pipeline.wait(is_sunk, "the sink")
    pipeline.check()
    pipeline.check_tables()


class ToSparkFiles(Pipeline):
    def results(self):
        """The sink's log has a file for each batch: a version, and then a line for each of its files."""
        logs = (self.folder / "out" / "_spark_metadata").glob("[0-9]*")
        paths = {json.loads(line)["path"] for log in logs for line in log.read_text().splitlines()[1:]}
        texts = ((self.folder / "out" / path.rpartition("/")[2]).read_text() for path in paths)
        return [json.loads(line) for text in texts for line in text.splitlines()]

    def is_at_work(self):
        """Whether a batch has chosen its offsets, and written no file yet."""
        begun = sorted((self.folder / "checkpoint" / "offsets").glob("[0-9]*"), key=os.path.getmtime)
        written = (self.folder / "out").glob("part-*")
        return os.path.getmtime(begun[-1]) > max(map(os.path.getmtime, written))


def test_spark_streams_each_record_once(node, tmp_path):
    pipeline = ToSparkFiles(node, tmp_path)
    flags = [f"-Djava.io.tmpdir={tmp_path}", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED"]
    path = f"{files('pyspark')}/jars/*:{jars('spark-kafka')}/*"
    program = ["-cp", path, str(HARNESS / "SparkCopy.java")]
    with pipeline.run([*JAVA, *flags, *program, node.kafka, "orders", str(tmp_path)]):
        pipeline.catch_up()
        for _ in range(2):
            pipeline.survive_a_kill()
    pipeline.check()


def test_franz_go_copies_to_avro_in_transactions_and_aborts_some(node, tmp_path):
    program, registry = str(tmp_path / "franz"), f"{node.url}/registry"
    build = ["build", "-C", str(HARNESS / "franz"), "-buildvcs=false", "-o", program]
    run_command([str(conda("go") / "bin" / "go"), *build], timeout=600)
    pipeline = Pipeline(node, tmp_path)
    deserialize = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    pipeline.decode = lambda value: deserialize(value, SerializationContext("results", MessageField.VALUE))
    with pipeline.run([program, node.kafka, registry, "orders", "results"]):
        pipeline.catch_up()
        for _ in range(3):
            pipeline.survive_a_kill()
    assert len(pipeline.results("read_uncommitted")) > len(pipeline.check())
    pipeline.check_tables()
