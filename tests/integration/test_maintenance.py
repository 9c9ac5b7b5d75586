"""Expiry, orphans, manifests and tarn.ttl: what they remove, and all that they must leave."""

import json
import shutil
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pyarrow as pa
import pytest

from harness import wait_until
from harness.files import make_old, named_files, path, stored_files, under, uri

pytestmark = pytest.mark.unmaintained

AGE = "history.expire.max-snapshot-age-ms"
ON = {"tarn.maintenance": "true"}
DAY = 86_400


@pytest.fixture
def node(start_node):
    return start_node("--set", "live.lease=100ms", "--set", "jobs.cpu-percent=200")


def compact(node, topic="t", **params):
    """The details of each task's last step."""
    reply = node.post(f"/api/v1/tables/{topic}/compact", params=params)
    assert reply.ok, reply.text
    return {step["task"]: step["details"] for step in reply.json()["steps"]}


def commit(node, rows, topic="t"):
    reply = node.post(f"/api/v1/tables/{topic}/records", data="\n".join(map(json.dumps, rows)))
    assert reply.ok, reply.text
    node.flush(topic)


def lake(node, topic="t"):
    return node.table(topic, "lake")


def ids(table, **scan):
    return sorted(table.scan(**scan).to_arrow()["id"].to_pylist())


def swept(node):
    """The table, once no file waits for a lease."""
    wait_until(lambda: compact(node) is not None and not under(path(lake(node).location()) / "expired"))
    return lake(node)


def ago(**delta):
    return (datetime.now(UTC) - timedelta(**delta)).isoformat()


def test_expiry_keeps_what_refs_need_and_deletes_the_rest(node):
    node.create("t", {"tarn.columns": "id long"})
    for number in range(6):
        commit(node, [{"id": number}])
    table = lake(node)
    history = [snapshot.snapshot_id for snapshot in table.snapshots()]
    table.manage_snapshots().create_tag(history[0], "kept").commit()
    table.manage_snapshots().create_tag(history[1], "brief", max_ref_age_ms=1).commit()
    table.manage_snapshots().create_branch(history[3], "side", min_snapshots_to_keep=2).commit()
    table.delete("id >= 4")
    assert compact(node)["expiry"] == {"refs": 1}
    dropped = {
        task.file.file_path for task in table.scan(snapshot_id=history[5], row_filter="id >= 4").plan_files()
    }

    node.run("alter", "t", "--set", f"{AGE}=0")
    before = stored_files(lake(node))
    assert compact(node, dry_run="true")["expiry"]["snapshots"] >= 3
    assert stored_files(lake(node)) == before

    table = swept(node)
    assert set(table.refs()) == {"main", "kept", "side"}
    kept = {history[0], history[2], history[3], table.current_snapshot().snapshot_id}
    assert {snapshot.snapshot_id for snapshot in table.snapshots()} == kept
    assert stored_files(table) == named_files(table)
    assert len(dropped) == 2 and not any(path(uri).exists() for uri in dropped)
    assert [ids(table, snapshot_id=history[at]) for at in (0, 2, 3)] == [[0], [0, 1, 2], [0, 1, 2, 3]]
    assert ids(table) == [0, 1, 2, 3]


def test_snapshots_level_off_unasked_and_gc_can_be_turned_off(node):
    settings = ON | {"tarn.max-snapshots": "3"}
    node.create("t", settings)
    node.create("frozen", settings | {"gc.enabled": "false"})
    for number in range(6):
        commit(node, [{"id": number}], "frozen")
        commit(node, [{"id": number}])
    wait_until(lambda: len(lake(node).snapshots()) == 3)
    wait_until(lambda: not under(path(lake(node).location()) / "expired"))
    assert ids(lake(node)) == list(range(6))
    assert "expiry" not in compact(node, "frozen")
    assert len(lake(node, "frozen").snapshots()) >= 6


def test_a_lease_keeps_files_through_expiry_orphan_removal_and_a_restart(start_node):
    node = start_node()
    for topic in ("t", "other"):
        node.create(topic, {"tarn.columns": "id long", AGE: "0", "tarn.commit-interval": "1h"})
        commit(node, [{"id": 1}], topic)
        reader = node.table(topic)
        table = lake(node, topic)
        first = table.current_snapshot().snapshot_id
        table.delete("id = 1")
        if topic == "other":
            table.maintenance.expire_snapshots().by_id(first).commit()
        make_old(*stored_files(table))
        compact(node, topic)
        node.restart()
        compact(node, topic)
        assert lake(node, topic).snapshot_by_id(first) is None
        assert ids(reader) == [1]

    node.stop()
    node.flags += ["--set", "live.lease=100ms"]
    node.start()
    table = swept(node)
    assert stored_files(table) == named_files(table)
    assert not any(path(table.location()).glob("data/*"))


def test_deleted_keys_stay_deleted_after_expiry_and_a_rebuild(node):
    node.create("t", {"tarn.key": "id", "tarn.sequence": "v", "tarn.columns": "id long, v long", AGE: "0"})
    commit(node, [{"id": number, "v": 5} for number in range(6)])
    for number in range(5):
        node.produce("t", [({"id": number}, None)])
        node.flush("t")
        if number == 1:
            table = lake(node)
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "middle").commit()
        if number == 2:
            compact(node)
    commit(node, [{"id": 9, "v": 5}])
    make_old(*stored_files(lake(node)))
    assert len(swept(node).snapshots()) == 2
    node.run("alter", "t", "--set", "retention.ms=1d")
    node.stop()
    shutil.rmtree(node.data / "index")
    node.start()
    commit(node, [{"id": number, "v": 4} for number in range(5)] + [{"id": 0, "v": 6}])
    assert ids(lake(node)) == [0, 5, 9]


@pytest.mark.local_only("back-dates files and makes links")
def test_only_old_orphans_in_the_tables_own_folders_go(node, tmp_path):
    node.create("t", {"tarn.columns": "id long", "tarn.partition-by": "id"})
    commit(node, [{"id": 1}, {"id": 2}])
    table = lake(node)
    folder = path(table.location())
    outside = tmp_path / "outside"
    for made in (outside, folder / "data/id=7", folder / "data/id=8", folder / "notes"):
        made.mkdir()
    data = next(folder.glob("data/id=1/*"))
    orphans = [folder / "data/id=7/lost.parquet", folder / "metadata/lost.avro", folder / "data/.lost.crc"]
    others = [outside / "file", folder / "README", folder / "notes/a", data.with_name(f".{data.name}.crc")]
    young = folder / "data/young.parquet"
    for file in [*orphans, *others]:
        file.write_text("x")
    (folder / "data/link").symlink_to(outside)
    make_old(*stored_files(table), outside / "file", folder / "data/link", folder / "data/id=8")
    young.write_text("x")

    assert compact(node, dry_run="true")["orphans"] == {"deleted_files": 3}
    node.run("alter", "t", "--set", "tarn.orphan-age=5d")
    assert "orphans" not in compact(node)

    # What a manifest names cannot be known without it.
    node.run("alter", "t", "--set", "tarn.orphan-age=3d")
    manifest = path(table.current_snapshot().manifests(table.io)[0].manifest_path)
    manifest.rename(tmp_path / "away")
    assert node.cli("compact", "t", status=1).stderr.count(manifest.name) == 1
    (tmp_path / "away").rename(manifest)
    assert all(file.exists() for file in orphans)

    node.run("alter", "t", "--set", "tarn.maintenance=true")
    wait_until(lambda: not any(file.exists() for file in [*orphans, folder / "data/id=8"]))
    assert all(file.exists() for file in [*others, young, folder / "data/link", *named_files(lake(node))])
    assert ids(lake(node)) == [1, 2]


def test_nothing_is_deleted_under_an_outer_root(start_node, outer_root):
    root = outer_root
    node = start_node("--set", f"storage.roots={root}", "--set", "live.lease=100ms")
    schema = pa.schema([("id", pa.int64())])
    table = node.catalog("lake").create_table("default.t", schema, uri(root / "t"), properties={AGE: "0"})
    table.append(pa.Table.from_pylist([{"id": 1}], schema))
    table.overwrite(pa.Table.from_pylist([{"id": 2}], schema))
    (root / "t/data/stray").write_text("x")
    before = stored_files(table)
    make_old(*before)
    assert compact(node)["expiry"] == {"snapshots": 2}
    assert stored_files(swept(node)) >= before
    assert ids(lake(node)) == [2]


@pytest.mark.parametrize(("version", "key"), [("2", ""), ("3", "id")])
def test_manifests_are_regrouped_with_the_same_entries(node, version, key):
    settings = {
        "tarn.columns": "id long",
        "tarn.partition-by": "id",
        "commit.manifest-merge.enabled": "false",
    }
    node.create("t", settings | {"format-version": version, "tarn.key": key})
    for number in range(9):
        commit(node, [{"id": number}])

    def entries(table):
        manifests = table.current_snapshot().manifests(table.io)
        found = [entry for manifest in manifests for entry in manifest.fetch_manifest_entry(table.io)]
        return len(manifests), sorted(
            (e.data_file.file_path, e.sequence_number, e.snapshot_id) for e in found
        )

    count, before = entries(lake(node))
    assert compact(node) == {"manifests": {"manifests": count}}
    table = lake(node)
    assert entries(table) == (1, before)
    assert table.current_snapshot().summary.operation.value == "replace"
    assert stored_files(table) == named_files(table)
    commit(node, [{"id": 3}])
    assert ids(lake(node), row_filter="id = 3") == ([3] if key else [3, 3])


def test_manifests_whose_partitions_overlap_get_narrow_ranges(node):
    settings = {
        "tarn.columns": "id long",
        "tarn.partition-by": "id",
        "commit.manifest-merge.enabled": "false",
    }
    node.create("t", settings)
    for first in range(7):
        commit(node, [{"id": number} for number in range(first, 70, 7)])
    table = lake(node)
    size = max(manifest.manifest_length for manifest in table.current_snapshot().manifests(table.io))
    node.run("alter", "t", "--set", f"commit.manifest.target-size-bytes={size}")
    assert compact(node) == {"manifests": {"manifests": 7}}
    table = lake(node)
    groups = [
        sorted(entry.data_file.partition[0] for entry in manifest.fetch_manifest_entry(table.io))
        for manifest in table.current_snapshot().manifests(table.io)
    ]
    assert sorted(groups) == [list(range(first, first + 10)) for first in range(0, 70, 10)]
    assert compact(node) == {}


@pytest.mark.parametrize("version", ["2", "3"])
def test_ttl_removes_whole_files_and_single_rows(node, version):
    node.create(
        "t", {"tarn.columns": "id long, at timestamptz", "tarn.event-time": "at", "format-version": version}
    )
    commit(node, [{"id": 0, "at": ago(days=40)}, {"id": 1, "at": ago(days=31)}])
    days = {2: 35, 3: 20, 4: 33, 5: 32, 6: 1}
    commit(node, [{"id": number, "at": ago(days=age)} for number, age in days.items()] + [{"id": 7}])
    node.produce(
        "t", [{"id": 8}, {"id": 9, "at": ago(days=2)}], timestamp=int((time.time() - 50 * DAY) * 1000)
    )
    node.flush("t")

    node.run("alter", "t", "--set", "tarn.ttl=30d")
    assert compact(node, dry_run="true")["ttl"] == {"files": 1, "rows": 4}
    assert len(ids(lake(node))) == 10
    node.run("alter", "t", "--set", "tarn.maintenance=true")
    wait_until(lambda: ids(lake(node)) == [3, 6, 7, 9])
    node.run("alter", "t", "--set", "tarn.ttl=10d")
    wait_until(lambda: ids(lake(node)) == [6, 7, 9])
    assert node.sql("SELECT id FROM t ORDER BY id") == [{"id": 6}, {"id": 7}, {"id": 9}]
    assert "ttl" not in compact(node)


UPGRADE = {"requirements": [], "updates": [{"action": "upgrade-format-version", "format-version": 3}]}
CHANGES = {
    "none": None,
    "rollback": lambda node: node.run("rollback", "t", "--to", "whole"),
    "ttl": lambda node: node.run("alter", "t", "--set", "tarn.ttl=90d"),
    "clock": lambda node: node.run("alter", "t", "--set", "tarn.event-time=seen"),
    "format": lambda node: node.post("/v1/lake/namespaces/default/tables/t", json=UPGRADE).raise_for_status(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=list(CHANGES))
def test_a_ttl_step_is_refused_if_the_table_changed_under_it(node, change):
    columns = "id long, at timestamptz, seen timestamptz"
    node.create("t", {"tarn.columns": columns, "tarn.event-time": "at", "tarn.ttl": "30d"})
    commit(node, [{"id": 0, "at": ago(days=40)}])
    table = lake(node)
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "whole").commit()
    (old,) = (task.file.file_path for task in table.scan().plan_files())
    commit(node, [{"id": 1}])
    terms = {"ttl-ms": 30 * DAY * 1000, "event-time": "at", "time-zone": "UTC", "format-version": 2}
    step = {
        "topic-id": int(table.location().rpartition("-")[2]),
        "table-uuid": str(table.metadata.table_uuid),
        "remove": {"files": {old: None}, "base": lake(node).current_snapshot().snapshot_id, "terms": terms},
    }
    commit(node, [{"id": 2}])
    if change:
        change(node)
    reply = node.post("/api/v1/tables/t/tidyings", json=step)
    assert reply.status_code == (409 if change else 204), reply.text
    assert (0 in ids(lake(node))) == bool(change)


def test_ttl_reads_local_times_and_dates_in_the_tables_zone(node):
    zone = "Pacific/Kiritimati"
    now = datetime.now(ZoneInfo(zone)).replace(tzinfo=None)
    cases = {
        "timestamp": [now - timedelta(hours=hours) for hours in (49, 47)],
        "date": [(now - timedelta(hours=hours)).date() for hours in (73, 47)],
    }
    for kind, times in cases.items():
        settings = {"tarn.event-time": "at", "tarn.time-zone": zone, "tarn.ttl": "2d"}
        node.create(kind, settings | {"tarn.columns": f"id long, at {kind}"})
        commit(node, [{"id": number, "at": at.isoformat()} for number, at in enumerate(times)], kind)
        compact(node, kind)
        assert ids(lake(node, kind)) == [1]


@pytest.mark.slow
def test_ttl_takes_several_steps_for_scattered_rows(node):
    node.create("t", {"tarn.columns": "id long, at date", "tarn.event-time": "at", "tarn.ttl": "1d"})
    commit(node, [{"id": n, "at": "2999-01-01" if n % 2 else "2000-01-01"} for n in range(400_000)])
    steps = node.post("/api/v1/tables/t/compact").json()["steps"]
    counts = [step["details"]["rows"] for step in steps if step["task"] == "ttl"]
    assert len(counts) > 1 and sum(counts) == 200_000
    assert node.sql("SELECT count(*) AS n, min(id % 2) AS odd FROM t") == [{"n": 200_000, "odd": 1}]


@pytest.mark.parametrize("version", ["2", "3"])
def test_ttl_reaches_a_keyed_tables_index_and_changelog(node, version):
    settings = {"tarn.key": "id", "tarn.event-time": "at", "tarn.ttl": "1d", "format-version": version}
    node.create("t", settings | {"tarn.columns": "id long, at timestamptz"})
    commit(node, [{"id": number, "at": ago(days=3)} for number in (0, 1)])
    commit(node, [{"id": number, "at": ago(days=3 if number < 4 else 0)} for number in range(2, 6)])
    commit(node, [{"id": number, "at": ago(days=0)} for number in (0, 2)])
    compact(node)
    assert ids(lake(node)) == [0, 2, 4, 5]
    found = node.post("/api/v1/tables/t/lookup", json=list(range(6))).json()
    assert [row["id"] for row in found if row] == [0, 2, 4, 5]
    changes = [json.loads(message.value()) for message in node.consume("t__changelog")]
    assert sorted(change["before"]["id"] for change in changes if change["op"] == "d") == [1, 3]
    assert lake(node, "t__changelog").properties["tarn.ttl"] == "7d"
    assert node.get("/api/v1/tables/t").json()["rows"] == 4


def test_a_namespaces_policy_applies_at_once_and_rows_go_as_they_age(start_node):
    node = start_node("--set", "tarn.maintenance=true")
    node.create("web.kept", {"tarn.ttl": "none"})
    commit(node, [{"id": 1}], "web.kept")
    commit(node, [{"id": 1}], "elsewhere")
    commit(node, [{"id": 1}], "web.t")
    node.catalog("lake").update_namespace_properties("web", updates={"tarn.ttl": "2s"})
    wait_until(lambda: ids(lake(node, "web.t")) == [])
    for topic in ("web.kept", "elsewhere"):
        compact(node, topic)
        assert ids(lake(node, topic)) == [1]
