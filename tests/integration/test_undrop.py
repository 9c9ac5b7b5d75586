"""A dropped table comes back whole, until its time is over."""

import json

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from harness import files
from harness.node import TIMEOUT_SECONDS, wait_until


def dropped(node):
    return json.loads(node.run("tables", "--dropped", "--json"))["dropped"]


def records(node, topic):
    return [(m.partition(), m.offset(), m.key(), m.value()) for m in node.consume(topic)]


def group_offsets(node, group):
    admin = node.admin()
    answer = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group]
    return {(at.topic, at.partition): at.offset for at in answer.result(TIMEOUT_SECONDS).topic_partitions}


def drop_by(node, door, topic):
    if door == "command":
        assert f"tarn undrop {topic}" in node.run("drop", topic)
    elif door == "kafka":
        admin = node.admin()
        admin.delete_topics([topic])[topic].result(TIMEOUT_SECONDS)
    elif door == "purge_table":
        node.catalog("lake").purge_table(topic)
    else:
        node.catalog("lake").drop_table(topic)


@pytest.mark.parametrize("door", ["command", "kafka", "purge_table", "drop_table"])
def test_a_table_comes_back_whole_after_a_kill_and_beside_its_namesake(node, door):
    node.create("shop.orders", {"tarn.key": "id", "tarn.commit-interval": "1h"}, partitions=2)
    node.produce("shop.orders", [(str(n), {"id": n, "state": "new"}) for n in range(6)] + ["{broken"])
    node.run("tag", "shop.orders", "first")
    node.run("hold", "shop.orders", "--for", "1h")
    node.produce("shop.orders", [("1", {"id": 1, "state": "paid"}), ("2", None)])
    consumer = node.consumer("billing")
    consumer.commit(offsets=[TopicPartition("shop.orders", 1, 2)], asynchronous=False)
    consumer.close()
    rows = node.rows("shop.orders")
    suffixes = ["", "__changelog", "__dead_letters"]
    before = [records(node, f"shop.orders{suffix}") for suffix in suffixes]

    drop_by(node, door, "shop.orders")
    assert node.get("/api/v1/tables").json()["tables"] == []
    assert group_offsets(node, "billing") == {}
    node.produce("shop.orders", [{"other": True}])
    node.stop()  # Its checkpoint must keep the dropped topic.
    node.start()
    node.restart()

    [listed] = dropped(node)
    assert listed["name"] == "shop.orders" and len(listed["companions"]) == 2
    assert listed["expires_ms"] - listed["dropped_ms"] == 24 * 3600 * 1000
    assert "--as" in node.cli("undrop", "shop.orders", status=1).stderr
    node.run("undrop", "shop.orders", "--as", "old.orders")

    assert dropped(node) == []
    assert node.rows("old.orders") == rows
    assert [records(node, f"old.orders{suffix}") for suffix in suffixes] == before
    assert group_offsets(node, "billing") == {("old.orders", 1): 2}
    assert "first" in node.table("old.orders", "lake").refs()
    assert [row["other"] for row in node.rows("shop.orders")] == [True]
    node.produce("old.orders", [("3", {"id": 3, "state": "paid"})])
    node.restart()
    states = {row["id"]: row["state"] for row in node.rows("old.orders")}
    assert states == {0: "new", 1: "paid", 3: "paid", 4: "new", 5: "new"}
    assert len(records(node, "old.orders__changelog")) == len(before[1]) + 1


def test_of_several_with_one_name_any_comes_back_or_is_purged(node):
    for generation in range(3):
        node.produce("t", [{"generation": generation}])
        node.run("drop", "t")
    node.run("undrop", "t")
    node.run("undrop", "t", "--id", str(dropped(node)[-1]["id"]), "--as", "first")
    assert [node.rows(name)[0]["generation"] for name in ("t", "first")] == [2, 0]

    assert "would purge" in node.run("drop", "t", "--dropped", "--dry-run")
    assert len(files.folders_in(node.store / "tables/default")) == 3
    node.run("drop", "t", "--dropped")
    node.run("drop", "first", "--purge")
    assert len(files.folders_in(node.store / "tables/default")) == 1
    assert node.rows("t")[0]["generation"] == 2
    assert "tarn tables --dropped" in node.cli("undrop", "first", status=1).stderr


def test_files_go_when_the_time_is_over_unless_the_client_kept_them(start_node):
    node = start_node("--set", "drop.retention=1s")
    for topic in ("gone", "kept"):
        node.produce(topic, [{"n": 1}])
        node.flush(topic)
    gone, kept = (node.table(topic, "lake") for topic in ("gone", "kept"))
    node.run("drop", "gone")
    node.catalog("lake").drop_table("default.kept")
    wait_until(lambda: not dropped(node) and files.is_gone(files.path(gone.location())))
    node.catalog("lake").create_namespace_if_not_exists("default")
    node.catalog("lake").register_table("default.again", kept.metadata_location)
    assert [row["n"] for row in node.rows("again")] == [1]


def test_a_folder_that_is_registered_again_leaves_the_list(node):
    node.produce("a.t", [{"n": 1}])
    node.produce("a.other", [{"n": 0}])
    node.flush("a.t")
    location = node.table("a.t", "lake").metadata_location
    node.catalog("lake").drop_table("a.t")
    assert [table["keeps_files"] for table in dropped(node)] == [True]
    node.catalog("lake").register_table("a.again", location)
    assert dropped(node) == []
    node.restart()
    assert [row["n"] for row in node.rows("a.again")] == [1]


def test_a_plain_stream_comes_back(node):
    node.create("plain", {"tarn.table": "false"})
    node.produce("plain", [b"one", b"two"])
    node.run("drop", "plain")
    node.restart()
    node.run("undrop", "plain")
    node.produce("plain", [b"three"])
    assert [m.value() for m in node.consume("plain")] == [b"one", b"two", b"three"]
