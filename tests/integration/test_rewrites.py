"""The node commits a compaction that other changes have overtaken."""

import random

import pytest

from harness.rewrites import Rewrite, rows_with_lineage

FORMATS = pytest.mark.parametrize("version", [2, 3])
SETTINGS = {
    "tarn.columns": "id long, zone string, n long",
    "tarn.partition-by": "zone",
    "tarn.commit-interval": "1h",
    "tarn.maintenance": "false",
}


def put(node, ids, n):
    node.produce("t", [{"id": id, "zone": [None, "a/b"][id % 2], "n": n} for id in ids])
    return dict.fromkeys(ids, n)


def fill(node, settings):
    node.create("t", SETTINGS | settings)
    rows = {}
    for n in range(3):
        rows |= put(node, range(n * 8, n * 8 + 10), n)
        node.flush("t")
    return rows


def check(node, expected):
    assert sorted((row["id"], row["n"]) for row in node.rows("t")) == sorted(expected.items())
    found = node.post("/api/v1/tables/t/lookup", json=list(range(40))).json()
    assert {row["id"]: row["n"] for row in found if row} == expected


def row_ids(node):
    return {row["id"]: row.get("_row_id") for row in rows_with_lineage(node.table("t", "lake"))}


def refusal(reply):
    return reply.status_code, reply.json()["error"]["message"]


@FORMATS
@pytest.mark.parametrize("chance", [None, random.Random(1)], ids=["in-order", "shuffled"])
def test_changes_since_the_base_apply_to_the_outputs(node, version, chance):
    rows = fill(node, {"tarn.key": "id", "format-version": str(version)})
    ids = row_ids(node)
    rewrite = Rewrite(node, "t", chance=chance)
    rows |= put(node, [0, 9, 25], 10)
    node.flush("t")
    rows |= put(node, [1, 9], 11)
    node.produce("t", [({"id": 2}, None)])
    del rows[2], ids[2]

    answer = rewrite.send().json()
    head = node.table("t", "lake").current_snapshot()
    assert answer == {"snapshot_id": head.snapshot_id, "carried_deletes": 5, "unused": []}
    assert head.summary.operation.value == "replace"
    check(node, rows)

    rows |= put(node, range(3, 26, 2), 12)
    node.restart()
    check(node, rows)
    node.flush("t")
    assert rewrite.send().json()["snapshot_id"] == head.snapshot_id
    check(node, rows)
    assert row_ids(node) == ids
    assert len(node.consume("t__changelog")) == 30 + 6 + 12
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


def test_an_output_with_no_row_left_stays_out(node):
    rows = fill(node, {"tarn.key": "id"})
    rewrite = Rewrite(node, "t")
    rows |= put(node, range(0, 26, 2), 10)
    (unused,) = rewrite.send().json()["unused"]
    files = {task.file.file_path for task in node.table("t", "lake").scan().plan_files()}
    assert set(rewrite.outputs) - files == {unused}
    check(node, rows)


@FORMATS
def test_a_table_with_no_key_keeps_later_records(node, version):
    fill(node, {"format-version": str(version)})
    rewrite, rival = Rewrite(node, "t"), Rewrite(node, "t")
    put(node, [30], 3)
    before = node.rows("t")
    assert rewrite.send().ok
    assert rival.send().status_code == 409
    assert node.rows("t", "lake") == before
    assert len(node.table("t", "lake").scan().plan_files()) == 3


def test_a_rewrite_yields_to_a_hold_and_to_another_engine(node):
    rows = fill(node, {"tarn.key": "id"})
    rewrite = Rewrite(node, "t")
    assert node.post("/api/v1/tables/t/hold", json={"duration_ms": 60_000}).ok
    status, message = refusal(rewrite.send())
    assert status == 409 and "held" in message
    node.table("t", "lake").delete("id == 3")
    del rows[3]
    node.flush("t")
    status, message = refusal(rewrite.send())
    assert status == 409 and "out of date" in message
    check(node, rows)


def test_bad_requests_change_nothing(node):
    rows = fill(node, {"tarn.key": "id"})
    table = node.table("t", "lake")
    missing = f"{table.location()}/metadata/missing.rewrite"
    for body in ({}, {"uri": 7}, {"url": missing}, {"uri": missing}, {"uri": table.metadata_location}):
        assert node.post("/api/v1/tables/t/rewrites", json=body).status_code == 400, body
    assert node.post("/api/v1/tables/other/rewrites", json={"uri": missing}).status_code == 404
    assert node.table("t", "lake").metadata_location == table.metadata_location
    check(node, rows)
