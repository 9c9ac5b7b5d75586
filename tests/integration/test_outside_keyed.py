"""Another engine's commits to a keyed table reach its index and its changelog."""

import json
import time

import pyarrow as pa
import pytest
from pyiceberg.exceptions import BadRequestError

from harness import wait_until
from harness.files import under

pytestmark = pytest.mark.unmaintained

SETTINGS = {"tarn.key": "id", "tarn.columns": "id long, a string, b string", "tarn.commit-interval": "1h"}


def create(node, **settings):
    """Past its first commit, so that nothing more is committed unless a test asks."""
    node.create("t", SETTINGS | settings)
    node.produce("t", [{"id": i, "a": "old"} for i in range(4)])
    node.flush("t")


def arrow(table, rows):
    return pa.Table.from_pylist(rows, schema=table.schema().as_arrow())


def brief(row):
    return row and (row["id"], row["a"], row["b"])


def changes(node):
    node.table("t")  # The writer has then caught up.
    values = [json.loads(message.value()) for message in node.consume("t__changelog")]
    return [(brief(value["before"]), brief(value["after"])) for value in values]


def check(node, expected):
    """The table, look-ups and the changelog agree, and each change starts where the last one ended."""
    assert sorted(map(brief, node.rows("t"))) == expected
    found = node.post("/api/v1/tables/t/lookup", json=list(range(20))).json()
    assert [brief(row) for row in found if row] == expected
    rows = {}
    for before, after in changes(node):
        key = (before or after)[0]
        assert rows.get(key) == before != after
        rows[key] = after
    assert sorted(filter(None, rows.values())) == expected


def test_an_added_row_replaces_the_one_with_its_key(node):
    create(node)
    table = node.table("t", "lake")
    table.append(arrow(table, [{"id": 1, "a": "first"}, {"id": 9, "a": "new"}, {"id": 1, "a": "last"}]))
    expected = [(0, "old", None), (1, "last", None), (2, "old", None), (3, "old", None), (9, "new", None)]
    assert sorted(map(brief, table.scan().to_arrow().to_pylist())) == expected
    check(node, expected)
    assert len(changes(node)) == 6

    node.produce("t", [({"id": 1}, None), {"id": 9, "a": "again"}])
    node.flush("t")
    check(node, [(0, "old", None), (2, "old", None), (3, "old", None), (9, "again", None)])
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


@pytest.mark.parametrize("crashes", [False, True])
def test_uncommitted_records_apply_on_top(node, crashes):
    create(node, **{"tarn.merge": "partial"})
    node.produce("t", [{"id": 0, "b": "mine"}, ({"id": 1}, None), {"id": 2, "a": "old"}])
    table = node.table("t", "lake")
    table.overwrite(arrow(table, [{"id": i, "a": "theirs"} for i in range(3)]))
    if crashes:
        node.restart()
    expected = [(0, "theirs", "mine"), (2, "old", None)]
    check(node, expected)
    assert len(changes(node)) == 4 + 2 + 2
    node.restart()
    node.flush("t")
    check(node, expected)
    assert len(changes(node)) == 8
    node.table("t", "lake").delete("id == 0")  # Also clears away what a kill left of the first edit.
    wait_until(lambda: not any("/differences/" in str(file) for file in under(node.store)))


def test_a_commit_that_keeps_the_rows_reports_nothing(node):
    create(node)
    table = node.table("t", "lake")
    table.overwrite(table.scan().to_arrow())
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "kept").commit()
    node.restart()
    check(node, [(i, "old", None) for i in range(4)])
    assert len(changes(node)) == 4
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


def test_a_table_with_no_records_takes_commits(node):
    node.create("t", SETTINGS)
    for value in "xy":
        table = node.table("t", "lake")
        table.append(arrow(table, [{"id": 1, "a": value}]))
        node.restart()
        check(node, [(1, value, None)])


def test_a_table_with_rows_can_gain_a_key(node):
    node.create("t", {"tarn.columns": SETTINGS["tarn.columns"]})
    node.produce("t", [{"id": i % 2, "a": str(i)} for i in range(5)])
    node.flush("t")
    node.table("t", "lake").transaction().set_properties({"tarn.key": "id"}).commit_transaction()
    node.produce("t", [{"id": 1, "a": "later"}])
    check(node, [(0, "4", None), (1, "later", None)])


def test_files_that_cannot_be_indexed_are_refused_and_ingest_goes_on(node):
    create(node)
    node.produce("t", [{"id": 5, "a": "waits"}])
    table = node.table("t", "lake")
    data = set(node.store.glob("tables/default/t-*/data/*"))
    with pytest.raises(BadRequestError, match="cannot index"), table.transaction() as transaction:
        transaction.append(arrow(table, [{"id": 7, "a": "lost"}]))
        for path in set(node.store.glob("tables/default/t-*/data/*")) - data:
            path.write_bytes(b"not Parquet")
    node.flush("t")
    check(node, [(i, "old", None) for i in range(4)] + [(5, "waits", None)])


def test_a_large_difference_is_reported_whole(node):
    create(node)
    table = node.table("t", "lake")
    table.append(arrow(table, [{"id": i, "a": "x" * 100} for i in range(40_000)]))
    table.delete("id >= 2")
    node.restart()
    check(node, [(i, "x" * 100, None) for i in range(2)])


def test_a_hold_pauses_commits_until_a_flush(node):
    create(node, **{"tarn.commit-interval": "100ms"})
    assert node.post("/api/v1/tables/t/hold", json={"duration_ms": 60_000}).json()["held_ms"] > 50_000
    table = node.table("t", "lake")
    node.produce("t", [{"id": 0, "a": "held"}])
    time.sleep(1.2)
    for key in (2, 3):
        table.delete(f"id == {key}")
    assert sorted(map(brief, node.rows("t", "lake"))) == [(0, "old", None), (1, "old", None)]
    check(node, [(0, "held", None), (1, "old", None)])
    node.flush("t")
    assert node.get("/api/v1/tables/t").json()["held_ms"] == 0
    assert node.post("/api/v1/tables/t/hold", json={"duration_ms": -1}).status_code == 400
