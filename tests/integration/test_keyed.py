"""Keyed tables: upserts, order, stitching, the changelog and compacted topics."""

import json
from decimal import Decimal

import pytest

from harness import wait_until

pytestmark = pytest.mark.unmaintained

OWN = ("_kafka", "_raw", "_rescued")
UNCOMMITTED = {"tarn.key": "id", "tarn.commit-interval": "1h"}


def rows(node, warehouse="live"):
    found = node.rows("t", warehouse)
    return sorted(
        ({k: v for k, v in row.items() if k not in OWN} for row in found), key=lambda row: row["id"]
    )


def changelog(node):
    node.table("t")  # The writer has then caught up.
    return [json.loads(message.value(), parse_float=Decimal) for message in node.consume("t__changelog")]


def delete(key):
    return ({"id": key}, None)


def debezium(op, **row):
    return {
        "op": op,
        "before": row if op == "d" else None,
        "after": row if op in "cu" else None,
        "source": {},
    }


def test_changes_within_one_buffer_leave_no_deletes(node):
    node.create("t", UNCOMMITTED)
    body = "\n".join(json.dumps({"id": i % 10, "n": i}) for i in range(1000))
    assert node.post("/api/v1/tables/t/records", data=body).ok
    node.flush("t")
    table = node.table("t", "lake")
    assert rows(node, "lake") == [{"id": i, "n": 990 + i} for i in range(10)]
    assert [(task.file.record_count, len(task.delete_files)) for task in table.scan().plan_files()] == [
        (10, 0)
    ]
    assert table.schema().identifier_field_names() == {"id"}


@pytest.mark.parametrize("version", ["2", "3"])
def test_an_update_moves_its_row_between_partitions(node, version):
    node.create("t", {**UNCOMMITTED, "tarn.partition-by": "city", "format-version": version})
    node.produce("t", [{"id": 1, "city": "Oslo"}, {"id": 2, "city": "Oslo"}])
    node.flush("t")
    node.produce("t", [{"id": 1, "city": "Rome"}])
    for warehouse in ("live", "lake"):
        for city, key in [("Oslo", 2), ("Rome", 1)]:
            assert [row["id"] for row in node.rows("t", warehouse, row_filter=f"city == '{city}'")] == [key]
        node.flush("t")


def test_a_key_that_widens_before_its_first_commit_stays_one_key(node):
    node.create("t", UNCOMMITTED)
    assert node.post(
        "/api/v1/tables/t/records", data='{"id": 7, "n": 1}\n{"id": "x"}\n{"id": "7", "n": 2}'
    ).ok
    assert rows(node) == [{"id": "7", "n": 2}, {"id": "x", "n": None}]
    assert [change["op"] for change in changelog(node)] == ["c", "c", "u"]


def test_a_deleted_key_is_remembered_for_delete_retention_ms(node):
    node.create("t", {**UNCOMMITTED, "tarn.sequence": "v", "delete.retention.ms": "3000"})
    node.produce("t", [{"id": 1, "v": 5}, delete(1), {"id": 1, "v": 4}, {"id": 1}, {"id": 2, "v": 1}])
    assert rows(node) == [{"id": 2, "v": 1}]

    def an_old_change_applies():
        node.produce("t", [{"id": 1, "v": 4}])
        return len(rows(node)) == 2

    wait_until(an_old_change_applies)
    node.restart()
    assert rows(node) == [{"id": 1, "v": 4}, {"id": 2, "v": 1}]


def test_first_keeps_the_first_row_until_it_is_deleted(node):
    node.create("t", {**UNCOMMITTED, "tarn.merge": "first"})
    node.produce("t", [{"id": 1, "n": 1}, {"id": 1, "n": 2}, {"id": 2, "n": 1}])
    node.flush("t")
    node.produce("t", [{"id": 1, "n": 3}, delete(2), {"id": 2, "n": 4}])
    assert rows(node) == [{"id": 1, "n": 1}, {"id": 2, "n": 4}]


def test_streams_with_their_own_order_fill_one_row(node):
    groups = {"tarn.sequence-group.placed": "item", "tarn.sequence-group.seen": "page, device"}
    aggregate = "views sum, low min, high max, entry first, leaving last"
    node.create("t", {**UNCOMMITTED, "tarn.merge": "partial", "tarn.aggregate": aggregate, **groups})

    def visit(seen, page):
        return {
            "id": 1,
            "seen": seen,
            "page": page,
            "views": 1,
            "low": seen,
            "high": seen,
            "entry": page,
            "leaving": page,
        }

    node.produce("t", [{**visit(20, "cart"), "device": "phone"}, {"id": 1, "placed": 2, "item": "tea"}])
    node.flush("t")
    node.restart()
    late_order, unguarded = {"id": 1, "placed": 1, "item": "old"}, {"id": 1, "item": "none", "views": None}
    node.produce("t", [visit(30, "pay"), visit(10, "home"), late_order, unguarded])
    assert rows(node) == [
        {"id": 1, "placed": 2, "item": "tea", "seen": 30, "page": "pay", "device": "phone"}
        | {"views": 3, "low": 10, "high": 30, "entry": "cart", "leaving": "home"}
    ]


def test_a_partial_row_keeps_each_columns_rescue_with_its_value(node):
    columns = "id long, a long, b struct<x: long>, total int"
    settings = {"tarn.merge": "partial", "tarn.columns": columns, "tarn.aggregate": "total sum"}
    node.create("t", {**UNCOMMITTED, **settings})

    def after(record):
        node.produce("t", [{"id": 1, **record}])
        (row,) = node.rows("t")
        return row["a"], row["total"], json.loads(row["_rescued"] or "{}")

    most = 2**31 - 1
    assert after({"a": "bad", "total": most}) == (None, most, {"a": "bad"})
    assert after({"b": {"x": []}}) == (None, most, {"a": "bad", "b.x": []})
    assert after({"a": 1, "total": 5}) == (1, most, {"b.x": [], "total": 5})
    assert after({"b": None, "total": -1}) == (1, most - 1, {"total": 5})


def test_the_changelog_has_each_change_once_with_its_types(node):
    columns = "id long, price decimal(6,2), at timestamptz, blob binary, ratio double, tags map<int, string>"
    node.create("t", {**UNCOMMITTED, "tarn.columns": columns})
    assert node.consume("t__changelog") == []
    one = {
        "id": 1,
        "price": 1.5,
        "at": "2024-06-01T00:00:00.250Z",
        "blob": "AP8=",
        "ratio": 2,
        "tags": {"1": "é"},
    }
    two = {**one, "price": -0.05, "ratio": "NaN"}
    node.produce("t", [one, one, delete(9)])
    node.flush("t")
    node.produce("t", [one, two, delete(1), delete(1)])
    for _ in range(2):
        first, second = ({**row, "price": Decimal(str(row["price"]))} for row in (one, two))
        found = [(c["op"], c["before"], c["after"], c["source"]["offset"]) for c in changelog(node)]
        assert found == [("c", None, first, 0), ("u", first, second, 4), ("d", second, None, 5)]
        node.restart()
    assert {message.key() for message in node.consume("t__changelog")} == {b'{"id":1}'}

    types = {field.name: str(field.field_type) for field in node.table("t").schema().fields}
    after = node.table("t__changelog").schema().find_field("after").field_type
    assert all(str(field.field_type) == types[field.name] for field in after.fields if field.name != "tags")
    assert [row["_rescued"] for row in node.rows("t__changelog")] == [None] * 3


def test_the_changelog_can_be_off(node):
    node.create("t", {**UNCOMMITTED, "tarn.changelog": "false"})
    node.produce("t", [{"id": 1, "n": 1}, {"id": 1, "n": 2}])
    assert rows(node) == [{"id": 1, "n": 2}]
    assert node.catalog().list_tables("default") == [("default", "t")]


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_truncate_deletes_every_row_wherever_it_is(node, version):
    small = {"write.parquet.row-group-size-bytes": "262144", "format-version": version}
    node.create("t", {**UNCOMMITTED, "tarn.format": "debezium", **small})
    node.produce("t", [debezium("c", id=i, text="x" * 100) for i in range(10_000)])
    node.flush("t")
    node.produce("t", [debezium("u", id=i, text="y" * 100) for i in range(5_000, 15_000)])
    node.produce("t", [debezium("d", id=0), debezium("t"), debezium("c", id=3, text="new")])
    for _ in range(2):
        assert rows(node) == [{"id": 3, "text": "new"}]
        changes = changelog(node)[20_001:]
        assert sorted(change["before"]["id"] for change in changes[:-1]) == list(range(1, 15_000))
        assert changes[-1]["op"] == "c"
        node.restart()
    node.flush("t")
    assert rows(node, "lake") == [{"id": 3, "text": "new"}]
    assert len(node.table("t", "lake").scan().plan_files()) == 1


def test_a_compacted_topic_keeps_the_last_value_of_each_key(node):
    node.create("t", {"cleanup.policy": "compact"}, partitions=2)
    node.produce("t", [(b"a", b"1"), (b"b", b"2"), (b"c", b"3")], partition=0)
    node.produce("t", [(b"a", b"other")], partition=1)
    node.flush("t")
    node.produce("t", [(b"a", b'{"n": 4}'), (b"b", None), (b"c", b"3")], partition=0)
    found = [
        (r["_kafka"]["partition"], r["_kafka"]["offset"], r["_kafka"]["key"], r["_raw"])
        for r in node.rows("t")
    ]
    assert found == [(0, 3, b"a", b'{"n": 4}'), (0, 5, b"c", b"3"), (1, 0, b"a", b"other")]
    assert len(node.consume("t")) == 7


def test_a_key_can_be_set_until_the_first_row(node):
    node.create("t", {"tarn.columns": "id long, n long"})
    node.run("alter", "t", "--set", "tarn.key=id")
    node.produce("t", [{"id": 1, "n": 1}, {"id": 1, "n": 2}])
    assert "fixed by its first row" in node.cli("alter", "t", "--set", "tarn.key=n", status=1).stderr
    node.run("alter", "t", "--set", "tarn.merge=partial")
    node.restart()
    node.produce("t", [{"id": 1, "m": 3}])
    assert rows(node) == [{"id": 1, "n": 2, "m": 3}]
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


def test_dropping_a_table_drops_its_changelog_and_index(node):
    node.create("t", UNCOMMITTED)
    node.produce("t", [{"id": 1}, b"bad"])
    node.flush("t")
    node.run("drop", "t")
    assert node.catalog().list_tables("default") == []
    assert list((node.data / "index").iterdir()) == []
