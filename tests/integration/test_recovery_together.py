"""Where drops and erasures meet backup, restore, verify and rebuild."""

import json
import random
import shutil
import time

import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField

from harness import files
from harness.node import wait_until
from harness.recovery import back_up, fill_keyed, flip, names, plain, put, records, refusal, tarn
from harness.remains import holders

pytestmark = [pytest.mark.slow, pytest.mark.unmaintained, pytest.mark.local_only("it deletes local files")]

MARKER = "zzqx7person"


def dropped(node):
    return node.get("/api/v1/dropped").json()["dropped"]


def lose(node, *parts):
    if "metastore" in parts:
        for file in node.data.glob("metastore.db*"):
            file.unlink()
    if "journal" in parts:
        shutil.rmtree(node.data / "journal")


def test_a_restored_dropped_table_has_the_time_that_it_had_left(node, tmp_path):
    fill_keyed(node, "t")
    put(node, "t", [99], 1)
    rows = plain(node.rows("t"))
    node.run("drop", "t")
    (before,) = dropped(node)
    left_ms = before["expires_ms"] - back_up(node, tmp_path / "backup")["made_ms"]
    node.stop()
    node.data = node.data.with_name("restored")
    restored_ms = int(time.time() * 1000)
    tarn("restore", tmp_path / "backup", "--data", node.data)
    node.start()

    (after,) = dropped(node)
    assert restored_ms <= after["expires_ms"] - left_ms <= time.time() * 1000
    assert after["companions"] == ["t__changelog"] and not after["keeps_files"]
    node.run("undrop", "t")
    assert plain(node.rows("t")) == rows


def test_verify_names_a_dropped_table_and_expects_no_index_of_it(node):
    fill_keyed(node, "t")
    folder = files.path(node.table("t", "lake").location())
    node.run("drop", "t")
    assert tarn("verify", "--server", node.url)["absent_indexes"] == []
    flip(max(folder.glob("metadata/*.metadata.json")))
    (finding,) = tarn("verify", "--server", node.url, status=1)["findings"]
    assert finding["owner"] == "t (dropped)"


@pytest.mark.parametrize("lost", [["metastore"], ["metastore", "journal"]], ids="+".join)
def test_dropped_tables_can_be_brought_back_after_a_rebuild(node, lost):
    put(node, "t", [1000], 1)
    node.flush("t")
    node.run("drop", "t")
    fill_keyed(node, "t")
    rows = plain(node.rows("t"))
    node.run("hold", "t", "--for", "1h")
    put(node, "t", [99], 1)
    node.run("drop", "t")
    put(node, "t", [2000], 1)
    node.stop()
    lose(node, *lost)
    report = tarn("rebuild", "--data", node.data)
    assert [table["name"] for table in report["dropped"]] == ["t", "t", "t__changelog"]
    node.start()

    assert names(node) == ["t"] and all(table["keeps_files"] for table in dropped(node))
    node.run("undrop", "t", "--as", "second")
    node.run("undrop", "t", "--as", "first")
    assert names(node) == ["first", "second", "second__changelog", "t"]
    uncommitted = [] if "journal" in lost else [{"id": 99, "v": 1}]
    assert plain(node.rows("second")) == plain(rows + uncommitted)
    put(node, "first", [1001], 1)
    assert [(row["id"], row["_kafka"]["offset"]) for row in node.rows("first")] == [(1000, 0), (1001, 1)]
    assert [row["id"] for row in node.rows("t")] == [2000]
    assert tarn("verify", "--server", node.url)["findings"] == []


def test_a_rebuild_leaves_out_a_table_whose_offsets_the_journal_has_forgotten(start_node):
    node = start_node("--set", "drop.retention=0")
    for topic in ("gone", "t"):
        put(node, topic, [1], 1)
        node.flush(topic)
    node.catalog("lake").drop_table("default.gone")
    node.stop()
    lose(node, "metastore")
    report = tarn("rebuild", "--data", node.data)
    assert report["dropped"] == [] and [each["reason"] for each in report["left_out"]] == ["it was dropped"]


def test_offsets_go_on_in_a_table_under_storage_roots(start_node, tmp_path):
    outer = tmp_path / "outer"
    outer.mkdir()
    roots = ("--set", f"storage.roots={outer}")
    node = start_node(*roots)
    catalog = node.catalog("lake")
    catalog.create_namespace_if_not_exists("default")
    schema = Schema(NestedField(1, "id", LongType()), NestedField(2, "v", LongType()))
    catalog.create_table("default.t", schema, location=files.uri(outer / "t"))
    put(node, "t", range(3), 1)
    node.stop()
    lose(node, "journal")
    assert "storage.roots" in refusal("rebuild", "--data", node.data)
    tarn("rebuild", "--data", node.data, *roots)
    node.start()
    put(node, "t", [3], 1)
    _, offset, value = records(node, "t")[-1]
    assert (offset, json.loads(value)["id"]) == (3, 3)


def test_an_erasure_reaches_what_a_lost_journal_had_offloaded(start_node):
    node = start_node("--set", "live.lease=200ms", "--set", "journal.hot-bytes=2MiB")
    noise = random.Random(1)
    for first in range(0, 1500, 100):
        people = [{"email": f"user{n}" if n else MARKER} for n in range(first, first + 100)]
        node.produce("t", [each | {"note": noise.randbytes(1000).hex()} for each in people])
    wait_until(lambda: any("offloaded/" in name for name in holders(node, MARKER)), timeout=120)
    node.stop()
    lose(node, "journal")
    tarn("rebuild", "--data", node.data)
    node.start()

    node.run("erase", "t", "--where", f"email = '{MARKER}'")

    assert holders(node, MARKER) == []
    assert node.sql("SELECT count(*) AS n FROM t") == [{"n": 1499}]


def test_a_redrive_waits_for_an_erasure(node):
    node.create("t", {"tarn.format": "avro", "tarn.columns": "email string"})
    node.produce("t", [{"email": MARKER}, {"email": "ann"}])
    node.flush("t")
    node.run("alter", "t", "--set", "tarn.format=json")
    node.run("erase", "t", "--where", f"email = '{MARKER}'", "--no-wait")

    assert "erase:t:1" in refusal("redrive", "t", "--server", node.url)
    assert node.rows("t") == []
    node.flags += ["--set", "live.lease=200ms"]
    node.restart()
    wait_until(lambda: node.get("/api/v1/jobs/erase:t:1").json()["state"] == "done", timeout=120)
    node.run("redrive", "t")
    assert node.sql("SELECT email FROM t") == [{"email": "ann"}]
