"""`tarn rebuild`: a metastore and a journal from the tables' files."""

import json
import shutil

import pytest
from confluent_kafka.admin import NewPartitions
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from harness import recovery
from harness.node import TIMEOUT_SECONDS
from harness.recovery import fill_keyed, fingerprint, history, names, plain, put, records, refusal, tarn

pytestmark = [pytest.mark.unmaintained, pytest.mark.local_only("it deletes local files")]


def lose_metastore(node):
    for file in node.data.glob("metastore.db*"):
        file.unlink()


def rebuild(node, *flags):
    return tarn("rebuild", "--data", node.data, *flags, environment=node.environment)


def described(node, topic):
    table = node.get(f"/api/v1/tables/{topic}").json()
    return {name: table[name] for name in ("partitions", "settings", "key")}


def fill(node):
    """Gives what must come back."""
    fill_keyed(node, "shop.order.lines")
    node.create("clicks", {"retention.ms": "7200000", "tarn.columns": "id long, v long"}, partitions=2)
    node.produce("clicks", [{"id": number, "v": 0} for number in range(5)], partition=0)
    node.produce("clicks", [{"id": 5, "v": 0}], partition=1)
    node.flush("clicks")
    admin, catalog = node.admin(), node.catalog("lake")
    admin.create_partitions([NewPartitions("clicks", 3)])["clicks"].result(TIMEOUT_SECONDS)
    catalog.rename_table("shop.order_lines", "shop.lines")
    catalog.create_table("shop.Made Elsewhere", Schema(NestedField(1, "id", LongType())))
    node.run("view", "first", "--sql", "SELECT * FROM clicks WHERE id < 2")
    for topic in ("purged", "unregistered"):
        put(node, topic, [1], 1)
        node.flush(topic)
    node.run("drop", "purged", "--purge")
    catalog.drop_table("default.unregistered")
    node.flush("shop.lines__changelog")
    return {
        topic: (described(node, topic), history(node, topic)) for topic in ("clicks", "shop.lines")
    }, names(node)


def check_back(node, tables, topics):
    assert names(node) == topics
    for topic, (definition, past) in tables.items():
        assert described(node, topic) == definition
        assert history(node, topic)["rows"].items() >= past["rows"].items()
    assert node.sql("SELECT count(*) AS n FROM first") == [{"n": 2}]
    put(node, "shop.lines", [0, 1], 9)  # Older than the tombstone, and than the row.
    put(node, "shop.lines", [2], 12)
    rows = {row["id"]: row["v"] for row in node.rows("shop.lines")}
    assert (len(rows), rows[1], rows[2]) == (19, 10, 12)
    assert [offset for _, offset, _ in records(node, "shop.lines__changelog")] == list(range(28))
    assert tarn("verify", "--server", node.url)["findings"] == []


def test_with_the_journal_no_record_is_lost(node):
    tables, topics = fill(node)
    node.create("stream", {"tarn.table": "false"})
    node.produce("stream", ["only in the journal"])
    node.run("hold", "clicks", "--for", "1h")
    node.produce("clicks", [{"id": 6, "v": 0}], partition=2)
    recovery.commit_offset(node, "readers", "clicks", 3)
    sent = records(node, "clicks")
    node.kill()
    assert "has its metastore" in refusal("rebuild", "--data", node.data)
    lose_metastore(node)
    with pytest.raises(RuntimeError, match="tarn rebuild"):
        node.start()
    before = fingerprint(node.data)
    preview = rebuild(node, "--dry-run")
    assert fingerprint(node.data) == before
    report = rebuild(node)
    assert report == preview | {"dry_run": False}
    node.start()

    (stream,) = report["nameless"]
    assert records(node, stream) == [[0, 0, "only in the journal"]]
    check_back(node, tables, sorted([*topics, stream]))
    assert records(node, "clicks") == sent
    assert [row["id"] for row in node.rows("clicks")] == list(range(7))
    assert recovery.committed_offset(node, "readers", "clicks") == 3
    put(node, "new", [1], 1)
    assert len(records(node, "new")) == 1


def check_offsets_go_on(node):
    for partition in range(3):
        node.produce("clicks", [{"id": 10 + partition, "v": 1}], partition=partition)
    found = [
        (partition, offset, json.loads(value)["id"]) for partition, offset, value in records(node, "clicks")
    ]
    assert found == [*((0, n, n) for n in range(5)), (0, 5, 10), (1, 0, 5), (1, 1, 11), (2, 0, 12)]
    assert len(node.rows("clicks")) == 9


@pytest.mark.slow
@pytest.mark.parametrize("lost", ["both", "journal"])
def test_without_the_journal_offsets_go_on(node, lost):
    tables, topics = fill(node)
    node.stop()
    shutil.rmtree(node.data / "journal")
    if lost == "both":
        lose_metastore(node)
        shutil.rmtree(node.data / "index")
    assert rebuild(node)["journal"] == "new"
    node.start()
    check_back(node, tables, topics)
    check_offsets_go_on(node)
    node.restart()
    assert len(node.rows("clicks")) == 9


@pytest.mark.slow
def test_from_a_bucket_alone(start_s3_node):
    node = start_s3_node()
    tables, topics = fill(node)
    cluster = node.admin().list_topics(timeout=TIMEOUT_SECONDS).cluster_id
    assert "belongs to" in refusal(
        "rebuild", "--data", node.data.with_name("x"), environment=node.environment
    )
    node.stop()
    shutil.rmtree(node.data)
    rebuild(node)
    node.start()
    check_back(node, tables, topics)
    check_offsets_go_on(node)
    assert node.admin().list_topics(timeout=TIMEOUT_SECONDS).cluster_id == cluster


@pytest.mark.parametrize("flaw", ["torn", "out of line", "lacks its files", "overtaken"])
def test_metadata_that_never_committed_is_passed_over(node, flaw):
    for v in range(2):
        put(node, "t", [v], v)
        node.flush("t")
    node.stop()
    current = max(node.store.rglob("*.metadata.json"))
    metadata, number = json.loads(current.read_text()), int(current.name[:5])
    metadata["properties"]["never"] = "committed"
    if flaw == "overtaken":
        metadata["last-updated-ms"] -= 1
    elif flaw == "lacks its files":
        metadata["metadata-log"][-1]["metadata-file"] = str(current)
        metadata["snapshots"][-1]["manifest-list"] += "-gone"
    text = json.dumps(metadata)
    stray = current.with_name(f"{number + (flaw != 'overtaken'):05}-ffff.metadata.json")
    stray.write_text(text[:-9] if flaw == "torn" else text)
    lose_metastore(node)
    (table,) = rebuild(node)["tables"]
    assert table["metadata"].endswith(current.name)


@pytest.mark.slow
@pytest.mark.parametrize("keeps_journal", [True, False])
def test_tables_whose_files_have_no_label(node, keeps_journal):
    fill_keyed(node, "shop.orders")
    node.create("clicks", partitions=2)
    node.produce("clicks", [{"id": number} for number in range(3)], partition=1)
    node.stop()
    for file in node.store.rglob("*.metadata.json"):
        metadata = json.loads(file.read_text())
        del metadata["tarn-label"]
        file.write_text(json.dumps(metadata))
    lose_metastore(node)
    if not keeps_journal:
        shutil.rmtree(node.data / "journal")
    rebuild(node)
    node.start()
    assert names(node) == ["clicks", "shop.orders", "shop.orders__changelog"]
    node.produce("clicks", [{"id": 3}], partition=1)
    assert [(row["id"], row["_kafka"]["offset"]) for row in node.rows("clicks")] == [(n, n) for n in range(4)]
    put(node, "shop.orders", [1], 12)
    assert {"id": 1, "v": 12} in (rows := plain(node.rows("shop.orders"))) and len(rows) == 19
