"""A lost or damaged key index is rebuilt from its table, and then behaves as the old one did."""

import json
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import clients
from harness.files import local
from harness.node import wait_until

pytestmark = pytest.mark.unmaintained

VALUES = {
    "boolean": True,
    "int": -(2**31),
    "long": 2**63 - 1,
    "float": 0.1,
    "double": -0.0,
    "decimal(4,2)": "-12.34",
    "decimal(9,0)": "123456789",
    "decimal(18,9)": "-0.000000001",
    "decimal(38,10)": "-1234567890123456789012345678.0123456789",
    "date": "1969-12-31",
    "time": "23:59:59.999999",
    "timestamp": "1900-01-01T00:00:00.000001",
    "timestamptz": "2024-06-01T10:00:00+02:00",
    "string": "é\0" * 100,
    "uuid": "f79c3e09-677c-4bbd-a479-3f349cb785e7",
    "fixed[3]": "AAH/",
    "binary": "",
    "list<double>": [1.5, None, "NaN"],
    "list<list<uuid>>": [[], None, ["079c3e09-677c-4bbd-a479-3f349cb785e7", None]],
    "map<string, struct<a: int, b: list<string>>>": {"z": {"a": 1, "b": [""]}, "a": None, "m": {"b": []}},
    "struct<x: long, y: struct<z: decimal(5,1)>>": {"y": {"z": None}},
}
COLUMNS = "id long, part int, seq long, " + ", ".join(f"c{i} {kind}" for i, kind in enumerate(VALUES))


def full_row(key, **more):
    """Each key leaves out other columns."""
    values = {f"c{i}": value for i, value in enumerate(VALUES.values()) if (key + i) % 5}
    return {"id": key, "part": key % 3, "seq": 10} | values | more


def look_up(node, keys):
    reply = node.post("/api/v1/tables/t/lookup", json=list(keys))
    assert reply.ok, reply.text
    return reply.json()


def describe(node):
    return node.get("/api/v1/tables/t?wait_ms=0").json()


def rebuilds(node):
    return node.metrics()["tarn_index_rebuilds_total"]


def change_count(node):
    return node.sql("SELECT count(*) AS n FROM t__changelog")[0]["n"]


def delete_index(node):
    shutil.rmtree(node.data / "index")


def damage_index(node):
    """Leaves the small file that lists the others, so that the index may open and fail later."""
    for path in (node.data / "index").rglob("*"):
        if path.is_file() and path.stat().st_size > 4096:
            path.write_bytes(bytes(byte ^ 0x55 for byte in path.read_bytes()))


def restart_with(node, harm):
    node.stop()
    harm(node)
    node.start()


@pytest.mark.parametrize(
    ("version", "harm"), [("2", delete_index), ("2", damage_index), ("3", delete_index), ("3", damage_index)]
)
def test_a_rebuilt_index_decides_as_the_old_one_did(node, version, harm):
    settings = {"tarn.key": "id", "tarn.sequence": "seq", "tarn.partition-by": "part"}
    node.create("t", settings | {"tarn.columns": COLUMNS, "format-version": version})
    rows = {key: full_row(key) for key in range(3000)}
    node.produce("t", rows.values())
    node.flush("t")
    for step in range(3):
        changed = {key: full_row(key, part=7, new={f"f{step}": 1}) for key in range(step, 3000, 7)}
        changed[50] = full_row(50, c1="no number")
        node.produce("t", [*changed.values(), ({"id": 1}, None), ({"id": 2}, None)])
        rows |= changed
        node.flush("t")
    node.produce("t", [revived := full_row(2, seq=11)])
    rows[2] = revived
    del rows[1]
    before = look_up(node, range(3001))
    assert before[1] is None and before[50]["_rescued"] and before[3]["c13"] == VALUES["string"]
    changes = change_count(node)

    restart_with(node, harm)
    assert look_up(node, range(3001)) == before
    assert rebuilds(node) == 1 and '"t": 2999 keys' in node.log()
    node.produce("t", [*rows.values(), full_row(1, seq=9), full_row(2, seq=10)])
    assert change_count(node) == changes
    assert look_up(node, range(3001)) == before

    # The places and the ledger are right if each new row replaces exactly its old one.
    node.produce("t", [{"id": key, "seq": 12} for key in range(0, 3000, 2)])
    node.flush("t")
    expected = [{"id": key, "seq": 10 if key % 2 else 12} for key in sorted(rows)]
    assert node.sql("SELECT id, seq FROM t ORDER BY id") == expected
    assert describe(node)["rows"] == len(expected)
    node.restart()
    assert look_up(node, [4])[0]["seq"] == 12
    assert rebuilds(node) == 0


def test_a_row_keeps_its_id_across_a_rebuild(node):
    def stored_ids():
        table = node.table("t", "lake")
        manifests = table.current_snapshot().manifests(table.io)
        entries = [entry for each in manifests for entry in each.fetch_manifest_entry(table.io)]
        data = [entry for entry in entries if entry.data_file.file_path.endswith(".parquet")]
        newest = local(max(data, key=lambda entry: entry.sequence_number).data_file.file_path)
        return dict(duckdb.sql(f"SELECT id, _row_id FROM '{newest}'").fetchall())

    duckdb = clients.duckdb_connection()
    node.create("t", {"tarn.key": "id", "format-version": "3"})
    for keys in ([0, 1, 2], [3], [1]):
        node.produce("t", [{"id": key, "v": len(keys)} for key in keys])
        node.flush("t")
    restart_with(node, delete_index)
    node.produce("t", [{"id": key, "v": 9} for key in range(4)])
    node.flush("t")
    assert stored_ids() == {0: 0, 1: 1, 2: 2, 3: 3}


def test_a_compacted_topic_is_rebuilt_by_partition_and_key(node):
    node.create("t", {"cleanup.policy": "compact"}, partitions=2)
    for partition in (0, 1):
        node.produce("t", [("a", "not JSON"), ("b", {"v": 1})], partition=partition)
    restart_with(node, delete_index)
    assert look_up(node, [{"partition": 1, "key": "a"}])[0]["_raw"] == "bm90IEpTT04="
    node.produce("t", [("a", {"v": 2}), ("b", None)], partition=1)
    found = node.sql("SELECT _kafka.partition AS p, v FROM t ORDER BY ALL")
    assert found == [{"p": 0, "v": 1}, {"p": 0, "v": None}, {"p": 1, "v": 2}]


def test_deletes_that_share_a_file_stay_deleted(node):
    """A commit that touches hundreds of data files writes one delete file for several."""
    node.create("t", {"tarn.key": "id", "tarn.columns": "id long, p int", "tarn.partition-by": "p"})
    for start in range(0, 1800, 450):
        node.produce("t", [{"id": key, "p": key % 90} for key in range(start, start + 450)])
        node.flush("t")
    keys = set(range(1800))
    for step in range(3):
        gone = {key for key in keys if key // 90 % 5 == step}
        keys -= gone
        node.produce("t", [({"id": key}, None) for key in gone])
        node.flush("t")
        if step == 0:
            assert describe(node)["delete_files"] < describe(node)["files"]
            restart_with(node, delete_index)
        assert {row["id"] for row in node.sql("FROM t")} == keys
        assert {row["id"] for row in look_up(node, range(1800)) if row} == keys
        assert describe(node)["rows"] == len(keys)


@pytest.mark.slow
def test_a_rebuild_takes_less_memory_than_its_rows(start_node):
    node = start_node("--set", "worker.memory=256MiB")
    node.create("t", {"tarn.key": "id", "tarn.changelog": "false"})
    node.produce("t", ({"id": key, "text": str(key) + "x" * 500_000} for key in range(800)))
    restart_with(node, delete_index)
    assert look_up(node, [799])[0]["text"] == "799" + "x" * 500_000


def small_table(node):
    """Stops the node and deletes the index. Gives the only data file."""
    node.create("t", {"tarn.key": "id"})
    node.produce("t", [{"id": 1}])
    node.stop()
    delete_index(node)
    (path,) = node.store.glob("tables/*/t-*/data/*.parquet")
    return path


def workers(node):
    return [int(pid) for pid in Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split()]


def hold_rebuild(node):
    """Starts a rebuild that hangs, on a pipe in place of the data file. Gives what undoes that."""
    path = small_table(node)
    kept = path.rename(path.with_suffix(".kept"))
    os.mkfifo(path)
    node.start()
    node.produce("t", [{"id": 2}])
    wait_until(lambda: workers(node))
    assert describe(node)["rebuilding_index"]
    return lambda: kept.replace(path)


@pytest.mark.local_only("puts a pipe in a data file's place")
def test_a_killed_worker_is_replaced(node):
    release = hold_rebuild(node)
    (worker,) = workers(node)
    os.kill(worker, signal.SIGKILL)
    release()
    wait_until(lambda: rebuilds(node) == 1)
    assert "cannot rebuild the key index" in node.log()
    assert look_up(node, [1, 2]) == [{"id": 1}, {"id": 2}]


@pytest.mark.local_only("puts a pipe in a data file's place")
def test_a_rebuild_does_not_hold_up_a_drop(node):
    hold_rebuild(node)
    node.run("drop", "t")
    wait_until(lambda: not workers(node))
    assert list(node.data.glob("index/*")) == []


@pytest.mark.local_only("puts a pipe in a data file's place")
def test_a_rebuild_does_not_hold_up_a_stop(node):
    release = hold_rebuild(node)
    os.kill(node.pid, signal.SIGTERM)
    assert node.wait() == 1 and "Nothing is lost" in node.log()
    release()
    node.start()
    assert look_up(node, [1, 2]) == [{"id": 1}, {"id": 2}]


@pytest.mark.local_only("puts a pipe in a data file's place")
def test_the_limits_of_queries_are_not_a_rebuild_s(start_node):
    node = start_node("--set", "worker.time-limit=1s", "--set", "worker.count=1")
    hold_rebuild(node)
    (worker,) = workers(node)
    assert "time limit" in node.cli("sql", "FROM t", status=1).stderr
    assert worker in workers(node) and describe(node)["error"] is None


def test_a_query_that_needs_the_index_does_not_keep_it_from_a_worker(start_node):
    node = start_node("--set", "worker.count=1")
    small_table(node)
    node.start()
    with ThreadPoolExecutor() as pool:
        endless = pool.submit(node.cli, "sql", "SELECT sum(range) FROM range(1e15::BIGINT)", status=1)
        (worker,) = wait_until(lambda: workers(node))
        assert look_up(node, [1]) == [{"id": 1}]
        os.kill(worker, signal.SIGKILL)
        endless.result()


def test_a_failed_rebuild_is_shown_and_tried_again_unasked(node):
    path = small_table(node)
    kept = path.rename(path.with_suffix(".kept"))
    node.forget_copies()
    node.start()
    for _ in range(30):
        reply = node.post("/api/v1/tables/t/lookup", json=[1])
        assert reply.status_code == 503 and "cannot rebuild the key index" in reply.text
    assert node.log().count("rebuilding the key index") < 10
    assert path.name in json.loads(node.run("describe", "t", "--json"))["error"]["message"]
    kept.rename(path)
    wait_until(lambda: describe(node)["error"] is None)
    assert rebuilds(node) == 1
    assert look_up(node, [1]) == [{"id": 1}]
