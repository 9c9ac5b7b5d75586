"""After any edit, a deleted key holds back the same records whether or not the index is rebuilt."""

import shutil

import pyarrow as pa
import pytest

SETTINGS = {
    "tarn.key": "id",
    "tarn.sequence": "version",
    "tarn.columns": "id long, version long",
    "tarn.maintenance": "false",
}

pytestmark = pytest.mark.parametrize("rebuilds", [False, True], ids=["kept", "rebuilt"])


def commit(node, *records):
    node.produce("t", records)
    node.flush("t")
    return node.table("t", "lake").current_snapshot().snapshot_id


def put(id, version=10):
    return {"id": id, "version": version}


def delete(id):
    return ({"id": id}, None)


def late_records_taken(node, rebuilds):
    if rebuilds:
        node.stop()
        shutil.rmtree(node.data / "index")
        node.start()
    node.produce("t", [put(id, 5) for id in range(4)])
    return sorted(row["id"] for row in node.rows("t") if row["version"] == 5)


def test_a_rollback_undoes_later_deletes_and_restores_earlier_ones(node, rebuilds):
    node.create("t", SETTINGS)
    target = commit(node, put(0), put(1), delete(1))
    commit(node, put(1, 11), put(2), delete(2), put(3))
    node.run("rollback", "t", "--to", str(target))
    assert late_records_taken(node, rebuilds) == [2, 3]


def test_another_engines_delete_leaves_the_last_tombstone(node, rebuilds):
    node.create("t", SETTINGS)
    commit(node, put(0), put(1), delete(1), put(1, 11), put(2), put(3), delete(3))
    table = node.table("t", "lake")
    table.delete("id in (1, 2)")
    table.append(pa.Table.from_pylist([put(3, None)], table.schema().as_arrow()))
    commit(node, delete(3))
    assert late_records_taken(node, rebuilds) == [2, 3]


def test_another_engines_expiry_loses_no_tombstone(node, rebuilds):
    node.create("t", SETTINGS)
    old = [commit(node, put(0), put(id), delete(id)) for id in (1, 2)]
    commit(node, put(0, 11))
    for snapshot_id in old:
        node.table("t", "lake").maintenance.expire_snapshots().by_id(snapshot_id).commit()
    assert late_records_taken(node, rebuilds) == [3]
