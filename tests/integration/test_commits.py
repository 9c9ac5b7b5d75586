"""What commits leave on disk, read by PyIceberg."""

import math

import pytest
from pyiceberg.manifest import ManifestEntryStatus

from harness.files import path, static_table, uri

pytestmark = pytest.mark.unmaintained


def commit_each(node, topic, records):
    for record in records:
        reply = node.post(f"/api/v1/tables/{topic}/records", json=record)
        assert reply.ok, reply.text
        node.flush(topic)


def ids(table, **scan):
    return sorted(table.scan(selected_fields=("id",), **scan).to_arrow()["id"].to_pylist())


def metadata_files(location):
    return sorted(path(location).glob("metadata/*.metadata.json"))


def test_manifests_stay_few_and_history_stays_whole(node):
    count = 200
    node.create("t", {"tarn.columns": "id long", "tarn.partition-by": "bucket(4, id)"})
    commit_each(node, "t", ({"id": i} for i in range(count)))
    table = node.table("t", "lake")
    snapshots = table.snapshots()

    assert [snapshot.sequence_number for snapshot in snapshots] == list(range(1, count + 1))
    chain = [snapshot.snapshot_id for snapshot in snapshots]
    assert [snapshot.parent_snapshot_id for snapshot in snapshots] == [None, *chain[:-1]]
    assert [entry.snapshot_id for entry in table.history()] == chain
    for number, snapshot in enumerate(snapshots, 1):
        assert len(snapshot.manifests(table.io)) <= 1 + math.log2(number)
        assert snapshot.summary.operation.value == "append"
        assert snapshot.summary["total-records"] == snapshot.summary["total-data-files"] == str(number)
    for number in (1, 64, count):
        assert ids(table, snapshot_id=chain[number - 1]) == list(range(number))

    # An incremental reader tells each commit's files by these, however often they were merged.
    entries = []
    for manifest in snapshots[-1].manifests(table.io):
        assert manifest.manifest_length == path(manifest.manifest_path).stat().st_size
        for entry in manifest.fetch_manifest_entry(table.io):
            is_new = entry.snapshot_id == manifest.added_snapshot_id
            assert entry.status == (ManifestEntryStatus.ADDED if is_new else ManifestEntryStatus.EXISTING)
            entries.append(entry)
    assert sorted((entry.sequence_number, entry.snapshot_id) for entry in entries) == list(
        enumerate(chain, 1)
    )
    total_bytes = sum(entry.data_file.file_size_in_bytes for entry in entries)
    assert snapshots[-1].summary["total-files-size"] == str(total_bytes)
    assert len(list(table.scan(row_filter="id = 17").plan_files())) == 1

    logged = [entry.metadata_file for entry in table.metadata.metadata_log]
    assert len(logged) == 100
    assert [uri(file) for file in metadata_files(table.location())] == [
        *logged,
        table.metadata_location,
    ]

    commit_each(node, "t", [{"id": count}])
    node.produce("t", [{"id": count + 1}])
    live = node.table("t")
    assert len(live.snapshots()) <= 17
    assert ids(live) == list(range(count + 2))


def test_merging_can_be_turned_off(node):
    node.create("t", {"commit.manifest-merge.enabled": "false"})
    commit_each(node, "t", ({"id": i} for i in range(6)))
    table = node.table("t", "lake")
    assert len(table.current_snapshot().manifests(table.io)) == 6


@pytest.mark.parametrize("folder", ["plain", "my 100%41 dätä"])
def test_a_stopped_nodes_table_reads_from_its_metadata_file(node, folder):
    node.begin_again(folder)
    node.create("t", {"tarn.partition-by": "truncate(2, id)"})
    commit_each(node, "t", ({"id": i} for i in range(3)))
    node.produce("t", [{"id": 3, "note": "committed by the stop"}])
    location = node.table("t", "lake").location()
    node.stop()

    table = static_table(uri(metadata_files(location)[-1]))
    assert ids(table) == [0, 1, 2, 3]
    assert ids(table, row_filter="note IS NOT NULL") == [3]


@pytest.mark.local_only("the data folder's name is in no table's path")
def test_a_folder_that_engines_could_not_read_is_refused(node):
    node.stop()
    node.data = node.data.with_name("data#1")
    with pytest.raises(RuntimeError, match="engines could not read"):
        node.start()


@pytest.mark.slow
def test_spark_reads_an_empty_table_and_merged_history(node, spark):
    node.create("t")
    name = f"{spark.catalog(node, 'lake')}.default.t"
    assert spark.sql(f"SELECT count(*) AS n FROM {name}") == [{"n": 0}]

    commit_each(node, "t", ({"id": i} for i in range(12)))
    chain = [snapshot.snapshot_id for snapshot in node.table("t", "lake").snapshots()]
    options = {"start-snapshot-id": chain[2], "end-snapshot-id": chain[8]}
    increment = spark.session.read.options(**options).table(name)
    assert sorted(row.id for row in increment.collect()) == list(range(3, 9))
    assert spark.sql(f"SELECT sum(record_count) AS n FROM {name}.files") == [{"n": 12}]
