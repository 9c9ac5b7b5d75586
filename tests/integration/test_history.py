"""History, tags, holds and rollback, through the command line."""

import datetime
import json
import shutil
import time

import pytest
from pyiceberg.types import LongType

from harness import wait_until
from harness.traffic import Traffic, changes, check_keyed, filled

HELD = {"tarn.commit-interval": "1h"}


def answer(node, *arguments):
    return json.loads(node.run(*arguments, "--json"))


def commit(node, topic, records):
    node.produce(topic, records)
    node.flush(topic)
    return node.table(topic, "lake").current_snapshot()


def ids(node, topic, warehouse="live"):
    return sorted(row["id"] for row in node.rows(topic, warehouse))


def tags(node, topic):
    refs = node.table(topic, "lake").refs()
    return {name: ref.snapshot_id for name, ref in refs.items() if name != "main"}


def refused(node, *arguments, status=1):
    return node.cli(*arguments, status=status).stderr


@pytest.fixture
def node(start_node):
    return start_node("--set", "tarn.maintenance=false")


def test_history_lists_snapshots_newest_first(node):
    node.create("events", HELD)
    assert "no snapshots yet" in node.run("history", "events")
    made = [commit(node, "events", [{"id": id}] * id).snapshot_id for id in (1, 2, 3)]
    node.run("tag", "events", "two", "--at", str(made[1]))
    node.run("rollback", "events", "--to", "two")

    history = answer(node, "history", "events")
    assert history["current_id"] == made[1]
    telling = [(s["id"], s["added_rows"], s["rows"], s["is_ancestor"]) for s in history["snapshots"]]
    assert telling == [(made[2], 3, 6, False), (made[1], 2, 3, True), (made[0], 1, 1, True)]
    assert history["refs"] == [{"name": "two", "type": "tag", "snapshot_id": made[1], "kept_until_ms": None}]

    lines = node.run("history", "events", "--limit", "2").splitlines()
    assert lines[1].split()[0] == str(made[2]) and lines[1].endswith("not in effect")
    assert lines[2].endswith("current, tag two")
    assert "1 older snapshot" in lines[3]
    assert "events" in refused(node, "history", "event")


def test_a_time_copied_from_the_history_names_its_own_snapshot(node):
    made = [commit(node, "events", [{"id": id}]).snapshot_id for id in (1, 2, 3)]
    for line, snapshot_id in zip(node.run("history", "events").splitlines()[:0:-1], made, strict=True):
        node.run("tag", "events", "copied", "--replace", "--at", " ".join(line.split()[1:4]))
        assert tags(node, "events") == {"copied": snapshot_id}


@pytest.mark.parametrize("version", ["2", "3"])
def test_a_removed_row_counts_once(node, version):
    node.create("events", HELD | {"tarn.key": "id", "format-version": version})
    for keys in (range(10), range(3), range(3, 5), range(5, 10)):
        commit(node, "events", [{"id": id, "first": keys[0], "of": len(keys)} for id in keys])
    snapshots = answer(node, "history", "events")["snapshots"]
    counts = [(s["added_rows"], s["removed_rows"], s["rows"]) for s in snapshots]
    assert counts == [(5, 5, 10), (2, 2, 10), (3, 3, 10), (10, 0, 10)]


@pytest.mark.parametrize("version", ["2", "3"])
def test_rows_are_counted_after_a_ttl(node, version):
    node.run("create", "events", "--event-time", "at", "--ttl", "1d", "--set", f"format-version={version}")
    commit(node, "events", [{"at": "2000-01-01"}] * 2 + [{"at": "2999-01-01"}] * 3)
    node.run("compact", "events")
    snapshots = answer(node, "history", "events")["snapshots"]
    counts = [(s["operation"], s["added_rows"], s["removed_rows"], s["rows"]) for s in snapshots]
    assert counts == [("replace", 3, 3, 3), ("delete", 0, 2, 3), ("append", 5, 0, 5)]


def test_a_tag_holds_every_acknowledged_record_and_is_safe_to_repeat(node):
    node.create("events", HELD)
    assert "no snapshot" in refused(node, "tag", "events", "v1")
    commit(node, "events", [{"id": 1}])
    node.produce("events", [{"id": 2}])
    assert answer(node, "tag", "events", "v1")["result"] == "created"
    location = node.table("events", "lake").metadata_location
    assert answer(node, "tag", "events", "v1")["result"] == "unchanged"
    assert node.table("events", "lake").metadata_location == location

    first = tags(node, "events")
    node.produce("events", [{"id": 3}])
    assert "--replace" in refused(node, "tag", "events", "v1")
    node.restart()
    assert tags(node, "events") == first
    assert sorted(row["id"] for row in node.rows("events", "lake", snapshot_id=first["v1"])) == [1, 2]

    assert answer(node, "tag", "events", "v1", "--replace")["result"] == "replaced"
    assert node.sql("SELECT count(*) AS n FROM events", "--tag", "v1") == [{"n": 3}]
    assert answer(node, "tag", "events", "v1", "--drop")["result"] == "dropped"
    assert answer(node, "tag", "events", "v1", "--drop")["result"] == "absent"
    assert tags(node, "events") == {}


def test_a_tag_with_a_retention_and_an_odd_name(node):
    snapshot = commit(node, "events", [{"id": 1}])
    name = "a/b ?&%é.."
    tag = answer(node, "tag", "events", name, "--retention", "2d")["tag"]
    assert tag["kept_until_ms"] == snapshot.timestamp_ms + 2 * 86_400_000
    assert node.table("events", "lake").refs()[name].max_ref_age_ms == 2 * 86_400_000
    assert "unchanged" in node.run("tag", "events", name, "--retention", "48h")
    assert "--replace" in refused(node, "tag", "events", name, "--retention", "3d")
    assert "older" in refused(node, "tag", "events", "brief", "--retention", "1ms")
    node.run("tag", "events", name, "--drop")
    assert tags(node, "events") == {}


def test_tags_leave_branches_alone_and_check_their_input(node):
    snapshot = commit(node, "events", [{"id": 1}])
    node.table("events", "lake").manage_snapshots().create_branch(snapshot.snapshot_id, "audit").commit()
    for name in ("main", "audit"):
        assert "branch" in refused(node, "tag", "events", name, "--replace")
        assert "branch" in refused(node, "tag", "events", name, "--drop")
    for name in ("", "x" * 256, "a\nb"):
        assert "name" in refused(node, "tag", "events", name)
    assert "--retention" in refused(node, "tag", "events", "v", "--retention", "soon", status=2)
    assert "--drop" in refused(node, "tag", "events", "v", "--drop", "--replace", status=2)
    for route, body in [
        ("tags", {}),
        ("tags", {"name": "v", "retention_ms": 0}),
        ("tags", {"name": "v", "at": 1.5}),
        ("rollback", {}),
        ("rollback", {"to": "audit", "dry-run": True}),
        ("rollback?dry_run=true", {"to": "audit"}),
    ]:
        assert node.post(f"/api/v1/tables/events/{route}", json=body).status_code == 400, body
    assert tags(node, "events") == {"audit": snapshot.snapshot_id}


def test_a_hold_pauses_commits_until_a_flush(node):
    node.create("events", {"tarn.commit-interval": "100ms"})
    node.produce("events", [{"id": 1}])
    assert "held for" in node.run("hold", "events", "--for", "10m")
    node.produce("events", [{"id": 2}])
    time.sleep(0.5)
    assert (ids(node, "events", "lake"), ids(node, "events")) == ([1], [1, 2])
    assert "not held" in node.run("hold", "events", "--for", "0")
    wait_until(lambda: ids(node, "events", "lake") == [1, 2])
    assert "--for" in refused(node, "hold", "events", status=2)
    assert "--for" in refused(node, "hold", "events", "--for", "25h", status=2)


def test_rollback_keeps_uncommitted_records_and_can_be_undone(node):
    node.create("events", HELD)
    good = commit(node, "events", [{"id": 1}])
    time.sleep(0.01)
    bad = commit(node, "events", [{"id": 2, "extra": "x"}])
    node.produce("events", [{"id": 3}])
    assert ids(node, "events") == [1, 2, 3]
    moment = datetime.datetime.fromtimestamp((good.timestamp_ms + 2) / 1000, datetime.UTC).isoformat()

    assert "would roll back" in node.run("rollback", "events", "--to", moment, "--dry-run")
    assert ids(node, "events", "lake") == [1, 2]
    printed = node.run("rollback", "events", "--to", moment)
    assert "1 uncommitted record" in printed
    assert printed.endswith(f"tarn rollback events --to {bad.snapshot_id}\n")
    assert answer(node, "rollback", "events", "--to", str(good.snapshot_id))["result"] == "unchanged"
    assert (ids(node, "events", "lake"), ids(node, "events")) == ([1], [1, 3])
    node.restart()
    assert ids(node, "events") == [1, 3]

    node.run(*printed.split()[-4:])
    node.flush("events")
    assert ids(node, "events", "lake") == [1, 2, 3]
    assert len(node.consume("events")) == 3
    for point in ("12345", "nothing", "1999-01-01"):
        assert refused(node, "rollback", "events", "--to", point)
    assert "--to" in refused(node, "rollback", "events", status=2)


@pytest.mark.parametrize("version", ["2", "3"])
def test_look_ups_and_the_changelog_follow_a_rollback_under_traffic(node, version):
    def record(number):
        return {"id": 100 + number % 7, "v": number}

    node.create("orders", {"tarn.key": "id", "format-version": version, "tarn.commit-interval": "100ms"})
    good = [{"id": id, "v": 0} for id in range(5)]
    node.produce("orders", good)
    node.run("tag", "orders", "good")
    with Traffic(node, "orders", record) as traffic:
        commit(node, "orders", [{"id": 1, "v": -1}, ({"id": 2}, None), {"id": 9, "v": -1}])
        node.run("rollback", "orders", "--to", "good")
        traffic.advance()
        traffic.advance()
    node.produce("orders", [{"id": 2, "v": 5}])
    good[2]["v"] = 5
    check_keyed(node, "orders", [*good, *map(record, range(traffic.count - 7, traffic.count))], absent=(9,))


def test_rollback_brings_back_dropped_columns(node):
    node.create("events", HELD | {"tarn.columns": "id long, a string, b string, geo struct<x: int, y: int>"})
    first = {"id": 1, "a": "a", "b": "b", "geo": {"x": 1, "y": 2}}
    good = commit(node, "events", [first])
    with node.table("events", "lake").update_schema() as update:
        update.delete_column("a").delete_column(("geo", "y"))
    with node.table("events", "lake").update_schema() as update:
        update.rename_column("b", "a")
    with node.table("events", "lake").update_schema() as update:
        update.add_column("b", LongType()).add_column("later", LongType())
    bad = commit(node, "events", [{"id": 2, "a": "was b", "b": 7, "later": 8}])
    node.produce("events", [{"id": 3, "b": "new", "later": 9}])

    restored = answer(node, "rollback", "events", "--to", str(good.snapshot_id))["restored_columns"]
    assert restored == ["a", "geo.y"]
    assert [filled(row) for row in node.rows("events")] == [first, {"id": 3, "b": "new", "later": 9}]
    node.run("alter", "events", "--set", "retention.ms=1d")
    node.run("rollback", "events", "--to", str(bad.snapshot_id))
    assert [filled(row) for row in node.rows("events")][1] == {"id": 2, "a": "was b", "b": 7, "later": 8}


def test_a_restored_column_reaches_an_index_that_was_rebuilt_without_it(node):
    node.create(
        "t", HELD | {"tarn.key": "id", "tarn.merge": "partial", "tarn.columns": "id long, a string, b string"}
    )
    good = commit(node, "t", [{"id": id, "a": "kept", "b": "old"} for id in (1, 2)])
    node.run("alter", "t", "--drop", "a")
    commit(node, "t", [{"id": 3, "b": "undone"}])
    node.stop()
    shutil.rmtree(node.data / "index")
    node.start()
    node.run("rollback", "t", "--to", str(good.snapshot_id))
    node.produce("t", [{"id": 2, "b": "new"}])
    check_keyed(
        node, "t", [{"id": 1, "a": "kept", "b": "old"}, {"id": 2, "a": "kept", "b": "new"}], absent=(3,)
    )


@pytest.mark.parametrize("key", [{}, {"tarn.key": "id"}], ids=["append", "keyed"])
def test_rollback_across_a_retype_leaves_no_nulls(node, key):
    node.create("prices", HELD | key | {"tarn.columns": "id long, price long", "tarn.sort-by": "price"})
    node.produce("prices", [{"id": 1, "price": 10}])
    node.run("tag", "prices", "long")
    node.run("alter", "prices", "--retype", "price", "string")
    node.produce("prices", [{"id": 2, "price": "free"}])
    node.run("tag", "prices", "text")

    assert "price" in node.run("rollback", "prices", "--to", "long")
    table = node.table("prices", "lake")
    assert table.properties["tarn.columns"].replace(":", "") == "id long, price long"
    assert [field.source_id for field in table.sort_order().fields] == [
        table.schema().find_field("price").field_id
    ]
    commit(node, "prices", [{"id": 3, "price": 30}])
    assert node.sql("SELECT price FROM prices ORDER BY id") == [{"price": 10}, {"price": 30}]
    if key:
        assert json.loads(node.run("get", "prices", "1", "--json"))[0]["price"] == 10
        assert all(event["after"]["price"] for event in changes(node, "prices") if event["after"])

    node.run("rollback", "prices", "--to", "text")
    assert node.sql("SELECT price FROM prices ORDER BY id") == [{"price": "10"}, {"price": "free"}]


def test_rollback_goes_back_past_a_compaction(start_node):
    node = start_node()
    node.create("orders", {"tarn.key": "id"})
    for v in range(3):
        commit(node, "orders", [{"id": id, "v": v} for id in range(v, 5)])
    node.run("tag", "orders", "good")
    node.run("compact", "orders")
    assert answer(node, "tag", "orders", "good")["result"] == "unchanged"
    commit(node, "orders", [{"id": 0, "v": -1}, ({"id": 1}, None)])
    node.run("compact", "orders")

    node.run("rollback", "orders", "--to", "good")
    node.produce("orders", [{"id": 4, "v": 9}])
    node.run("compact", "orders")
    node.restart()
    check_keyed(node, "orders", [{"id": id, "v": v} for id, v in enumerate((0, 1, 2, 2, 9))])
