"""Topics with tarn.table=false."""

import json
import random

import pytest
from confluent_kafka import KafkaException, TopicPartition
from confluent_kafka.admin import ConfigResource
from pyiceberg.exceptions import BadRequestError, NoSuchTableError, TableAlreadyExistsError
from pyiceberg.schema import Schema

from harness.node import wait_until

PLAIN = {"tarn.table": "false"}


def describe(node, topic):
    return node.get(f"/api/v1/tables/{topic}").json()


def values(node, topic):
    return [message.value() for message in node.consume(topic)]


def start_of(node, topic):
    return describe(node, topic)["offsets"][0]["start"]


def test_records_survive_and_nothing_of_a_table_is_made(node):
    node.create("work.queue", PLAIN, partitions=2)
    node.produce("work.queue", [b"a", b"\xff"], partition=1)
    node.restart()
    producer = node.producer({"transactional.id": "t"})
    producer.init_transactions(30)
    for value, end in [(b"no", producer.abort_transaction), (b"yes", producer.commit_transaction)]:
        producer.begin_transaction()
        producer.produce("work.queue", value, partition=1)
        producer.flush(30)
        end(30)
    node.stop()
    node.start()
    assert values(node, "work.queue") == [b"a", b"\xff", b"yes"]
    assert not (node.store / "tables" / "work").exists()
    assert node.get("/api/v1/jobs").json()["jobs"] == []
    metrics = node.metrics()
    assert (metrics["tarn_tables"], metrics["tarn_plain_streams"]) == (0, 1)


def test_segments_that_turn_from_direct_to_cached_writes_read_back_whole(start_node):
    """With a cache so small, nearly every fetch reads a file, and the active one too."""
    node = start_node("--set", "journal.cache-bytes=1MiB", "--set", "journal.segment-bytes=2MiB")
    node.create("t", {"tarn.format": "raw"})
    node.create("q", PLAIN)
    generator = random.Random(1)
    sent = {"t": [], "q": []}
    for step in range(12):
        topic = "tq"[step % 2]
        records = [generator.randbytes(generator.choice([7, 900, 30000])) for _ in range(70)]
        node.produce(topic, records, {"batch.size": generator.choice([1000, 100000])})
        sent[topic] += records
        if step == 6:
            node.restart()
        assert values(node, "q") == sent["q"]
    assert node.metrics()["tarn_journal_disk_read_bytes_total"] > 0
    assert [row["_raw"] for row in node.rows("t")] == values(node, "t") == sent["t"]


def test_the_catalog_and_sql_know_no_table(node):
    node.create("work.queue", PLAIN)
    catalog = node.catalog("lake")
    assert ("work",) not in catalog.list_namespaces()
    node.create("work.done")
    assert catalog.list_tables("work") == [("work", "done")]
    assert not catalog.table_exists("work.queue")
    for warehouse in ("lake", "live"):
        with pytest.raises(NoSuchTableError, match="plain stream"):
            node.table("work.queue", warehouse)
    with pytest.raises(TableAlreadyExistsError, match="plain stream"):
        catalog.create_table("work.queue", Schema())
    with pytest.raises(BadRequestError, match=r"tarn\.table"):
        catalog.create_table("work.other", Schema(), properties=PLAIN)
    assert "queue" not in node.run("sql", "SHOW TABLES")
    for command in [
        ("sql", "FROM work.queue"),
        ("sql", "SELECT 1 AS a", "--into", "work.queue"),
        ("flush", "work.queue"),
        ("compact", "work.queue"),
        ("get", "work.queue", "1"),
        ("hold", "work.queue", "--for", "1m"),
        ("history", "work.queue"),
        ("tag", "work.queue", "v1"),
        ("rollback", "work.queue", "--to", "v1"),
        ("alter", "work.queue", "--add", "a long"),
        ("alter", "work.queue", "--drop", "a"),
        ("alter", "work.queue", "--set", "tarn.key=a"),
    ]:
        assert "plain stream" in node.cli(*command, status=1).stderr, command


def test_commands(node):
    for result in ("created", "unchanged"):
        assert json.loads(node.run("create", "q", "--set", "tarn.table=false", "--json"))["result"] == result
    assert "plain stream" in node.run("load", "q", "-", "--strict", stdin="id,name\n1,a\n2,b\n")
    assert [json.loads(value)["id"] for value in values(node, "q")] == [1, 2]
    assert len(node.run("tail", "q", "--since", "earliest", "--no-follow").splitlines()) == 2
    assert node.run("tables").splitlines()[1].split()[-5:] == ["-", "-", "-", "plain", "stream"]
    assert "none: this is a plain stream" in node.run("describe", "q")
    assert "would drop a plain stream" in node.run("drop", "q", "--dry-run")
    node.run("drop", "q")
    node.produce("q", [{"id": 3}])
    assert [row["id"] for row in node.rows("q")] == [3]


def test_what_kafka_streams_lets_expire_has_no_table(node):
    passing = {
        "app-windows-changelog": "compact,delete",
        "app-KSTREAM-JOINTHIS-0000000004-store-changelog": "delete",
        "app-KTABLE-FK-JOIN-SUBSCRIPTION-RESPONSE-0000000014-topic": "delete",
        "app-named-subscription-registration-topic": "delete",
        "app-named-subscription-response-topic": "delete",
    }
    lasting = {"app-store-changelog": "compact", "orders-changelog": "delete", "orders": "compact,delete"}
    for topic, policy in (passing | lasting).items():
        node.create(topic, {"cleanup.policy": policy})
    node.create("kept-changelog", {"cleanup.policy": "compact,delete", "tarn.table": "true"})
    node.create("my-store-changelog")
    plain = {table["name"] for table in node.get("/api/v1/tables").json()["tables"] if table.get("plain")}
    assert plain == set(passing)


def test_repartition_topics_and_the_nodes_default(node):
    node.create("app-counts-repartition")
    node.create("kept-repartition", {"tarn.table": "true"})
    node.produce("made-repartition", [b"a"])
    node.create("before")
    node.stop()
    node.flags += ["--set", "tarn.table=false"]
    node.start()
    node.create("after")
    node.create("keyed", {"tarn.table": "true", "tarn.key": "id"})
    plain = {table["name"] for table in node.get("/api/v1/tables").json()["tables"] if table.get("plain")}
    assert plain == {"app-counts-repartition", "made-repartition", "after"}
    with pytest.raises(KafkaException, match=r"tarn\.key is for tables"):
        node.create("lost", {"tarn.key": "id"})


@pytest.mark.filterwarnings("ignore:alter_configs")
def test_settings_change_but_not_the_kind(node):
    node.create("q", PLAIN)
    node.produce("t", [{"id": 1}])
    for topic, *change in [
        ("q", "--set", "tarn.table=true"),
        ("q", "--unset", "tarn.table"),
        ("t", "--set", "tarn.table=false"),
    ]:
        assert "is fixed" in node.cli("alter", topic, *change, status=1).stderr
    assert "is fixed" in node.cli("create", "q", "--replace", status=1).stderr
    with pytest.raises(BadRequestError, match="is fixed"):
        node.table("t", "lake").transaction().set_properties(PLAIN).commit_transaction()
    node.flush("t")

    admin = node.admin()
    for topic, configs in [("q", {"retention.ms": "123456"}), ("t", PLAIN)]:
        (answer,) = admin.alter_configs([ConfigResource("topic", topic, configs)]).values()
        assert (answer.exception(30) is None) == (topic == "q")
    node.run("alter", "q", "--set", "retention.ms=1", "--dry-run")
    node.restart()
    assert describe(node, "q")["plain"]
    assert describe(node, "q")["settings"]["retention.ms"]["value"] == "123456"
    assert len(node.rows("t")) == 1


def test_retention_alone_decides_and_compact_keeps_all(node):
    node.create("state", PLAIN | {"cleanup.policy": "compact", "retention.ms": "1"})
    node.produce("state", [("k", "1"), ("k", "2"), ("gone", None)])
    node.create("q", PLAIN)
    node.produce("q", [b"a", b"b"])
    node.run("alter", "q", "--set", "retention.ms=1")
    wait_until(lambda: start_of(node, "q") == 2)
    assert node.consumer().get_watermark_offsets(TopicPartition("q", 0), 30) == (2, 2)
    assert values(node, "state") == [b"1", b"2", None]
    assert "not compacted" in node.run("describe", "state")


def test_more_than_the_journal_holds_is_offloaded(start_node):
    node = start_node("--set", "journal.hot-bytes=8MiB")
    node.create("q", PLAIN)
    records = [b"%09d" % number * 10000 for number in range(200)]
    node.produce("q", records)
    node.restart()
    assert node.metrics()["tarn_journal_bytes"] <= 8 << 20
    assert values(node, "q") == records


@pytest.mark.local_only("it moves the tables between folders")
def test_a_move_leaves_it_readable(node, tmp_path):
    node.create("q", PLAIN)
    node.produce("q", [b"a"])
    node.produce("t", [{"id": 1}])
    node.stop()
    assert node.move(tmp_path / "lake")["tables"] == 1
    node.flags += ["--storage", str(tmp_path / "lake")]
    node.start()
    assert values(node, "q") == [b"a"]
    node.run("drop", "q")
