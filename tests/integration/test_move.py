"""`tarn move`: a stopped node's tables go to another place, and every snapshot reads as before."""

import itertools
import json
import os
import random
import shutil
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent, clear_manifest_cache
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.table.statistics import StatisticsFile

from harness import clients, files, foreign
from harness.environment import TARN
from harness.node import wait_until
from harness.proxy import Fault

pytestmark = pytest.mark.unmaintained

KEYED = {"tarn.key": "id", "tarn.sequence": "v", "tarn.columns": "id long, v long, zone string"}


def command(node, to, *flags):
    return [TARN, "move", str(to), "--data", str(node.data), "--json", *flags]


def refusal(node, to, *flags):
    error = node.move(to, *flags, status=1)["error"]
    return f"{error['message']} {error['hint']}"


def put(node, ids, v, topic="t"):
    node.produce(topic, [{"id": number, "v": v, "zone": "ab"[number % 2]} for number in ids])


def fill(node, version=2):
    """With deletes, a tombstone for 0, a compaction, a tag and a branch."""
    node.create("t", KEYED | {"format-version": str(version), "tarn.partition-by": "zone"})
    for v, ids in enumerate([range(20), range(0, 20, 3), range(15, 25)], 10):
        put(node, ids, v)
        node.flush("t")
    node.run("tag", "t", "early")
    table = node.table("t", "lake")
    table.manage_snapshots().create_branch(table.snapshots()[0].snapshot_id, "side").commit()
    node.run("compact", "t")
    node.produce("t", [({"id": 0}, None)])
    put(node, [1, 2], 13)
    node.flush("t")


def versions(scan):
    return dict(sorted((row["id"], row["v"]) for row in scan.to_arrow().to_pylist()))


def history(table):
    rows = {
        each.snapshot_id: versions(table.scan(snapshot_id=each.snapshot_id)) for each in table.snapshots()
    }
    return rows, table.refs(), table.history(), table.metadata.table_uuid


def load(node, topic="t"):
    clear_manifest_cache()  # A table that returns to a place has new manifests under the old names.
    return files.static_table(node.table(topic, "lake").metadata_location)


def check_files(table, root):
    """Each is under `root`, has the size that is listed, and names no file elsewhere."""

    def read(uri, size=None):
        assert uri.startswith(f"{root}/")
        with table.io.new_input(uri).open() as file:
            content = file.read()
        assert size in (None, len(content))
        return content

    for entry in table.metadata.metadata_log:
        assert json.loads(read(entry.metadata_file))["location"] == table.location()
    for snapshot in table.snapshots():
        total = 0
        for manifest in snapshot.manifests(table.io):
            read(manifest.manifest_path, manifest.manifest_length)
            for file in (entry.data_file for entry in manifest.fetch_manifest_entry(table.io)):
                content = read(file.file_path, file.file_size_in_bytes)
                total += len(content)
                if file.file_path.endswith(".puffin"):
                    paths = [
                        blob.properties["referenced-data-file"] for blob in PuffinFile(content).footer.blobs
                    ]
                elif file.content == DataFileContent.POSITION_DELETES:
                    paths = pq.read_table(pa.BufferReader(content))["file_path"].to_pylist()
                    assert list(file.lower_bounds.values()) == [paths[0].encode()]
                else:
                    continue
                assert all(path.startswith(f"{root}/") for path in paths)
        assert table.format_version == 3 or int(snapshot.summary["total-files-size"]) == total


def upserts_go_on(node, v):
    expected = versions(load(node).scan()) | {2: v, 7: v, v: v}
    put(node, [0], 1)  # older than its delete
    put(node, [2, 7, v], v)
    node.flush("t")
    assert versions(load(node).scan()) == expected
    assert dict(map(dict.values, node.sql("SELECT id, v FROM t"))) == expected


@pytest.mark.parametrize("version", [2, pytest.param(3, marks=pytest.mark.slow)])
def test_to_another_folder_and_back(node, tmp_path, version):
    fill(node, version)
    before = history(load(node))
    node.stop()
    old, far = node.store, tmp_path / "far away/with a longer name"
    plan = node.move(far, "--dry-run")
    assert plan["result"] == "valid" and not far.parent.exists()
    done = node.move(far)
    assert (done["result"], done["tables"], done["copied_files"]) == ("moved", 2, plan["copied_files"])
    assert node.move(far)["result"] == "unchanged"
    for file in files.under(old / "tables"):
        file.unlink()
    node.start()
    assert history(load(node)) == before
    check_files(load(node), f"file://{far}")
    upserts_go_on(node, 50)
    assert node.metrics()["tarn_index_rebuilds_total"] == 0

    before = history(load(node))
    node.stop()
    assert node.move(node.data, "--delete-old")["deleted_files"] > 0
    assert not list(far.rglob("*.*"))
    shutil.rmtree(node.data / "index")
    node.start()
    assert history(load(node)) == before
    check_files(load(node), f"file://{node.data}/store")
    upserts_go_on(node, 60)


@pytest.mark.slow
def test_to_s3_and_back_over_the_old_files(node, s3):
    fill(node)
    before = history(load(node))
    node.stop()
    node.environment |= s3.environment()
    node.move(s3.url)
    (node.data / "store").rename(node.data / "aside")
    node.start()
    assert history(load(node)) == before
    check_files(load(node), s3.url)
    upserts_go_on(node, 50)

    before = history(load(node))
    node.stop()
    shutil.rmtree(node.data / "store", ignore_errors=True)
    (node.data / "aside").rename(node.data / "store")
    assert node.move(node.data)["present_files"] > 0
    assert s3.objects("tables/")
    assert node.move(node.data, "--delete-old")["result"] == "unchanged"
    assert not s3.objects() and not s3.uploads()
    node.start()
    assert history(load(node)) == before
    check_files(load(node), f"file://{node.data}/store")
    upserts_go_on(node, 60)


def test_uncommitted_records_and_an_unreported_edit_survive(node, tmp_path):
    fill(node)
    put(node, [3, 99], 20)
    node.table("t", "lake").delete("id == 4")
    expected = versions(node.table("t").scan())
    node.kill()
    node.move(tmp_path / "far", "--delete-old")
    node.start()
    assert versions(node.table("t").scan()) == expected and expected[99] == 20
    changes = [json.loads(message.value()) for message in node.consume("t__changelog")]
    assert [change["before"]["id"] for change in changes if not change["after"]] == [0, 4]


def test_views_statistics_and_dropped_tables_come_along(node, tmp_path):
    put(node, range(3), 1)
    put(node, range(3), 2, "gone")
    node.flush("t")
    node.flush("gone")
    table, gone = node.table("t", "lake"), node.table("gone", "lake")
    table.catalog.drop_table("default.gone")
    uri = f"{table.location()}/metadata/sketch.stats"
    files.path(uri).write_bytes(b"sketch")
    facts = {"snapshot-id": table.current_snapshot().snapshot_id, "statistics-path": uri, "blob-metadata": []}
    sizes = {"file-size-in-bytes": 6, "file-footer-size-in-bytes": 0}
    table.update_statistics().set_statistics(StatisticsFile(**facts, **sizes)).commit()
    version = {"version-id": 1, "schema-id": 0, "timestamp-ms": 1, "summary": {}, "default-namespace": []}
    version["representations"] = [{"type": "sql", "sql": "SELECT 1", "dialect": "spark"}]
    view = {"name": "v", "schema": {"type": "struct", "schema-id": 0, "fields": []}, "view-version": version}
    assert node.post("/v1/lake/namespaces/default/views", json=view).ok
    node.stop()
    old, far = files.uri(node.store), tmp_path / "far"
    assert node.move(far, "--delete-old")["views"] == 1
    node.start()
    [statistics] = node.table("t", "lake").metadata.statistics
    assert files.path(statistics.statistics_path).read_bytes() == b"sketch"
    assert str(far) in node.get("/v1/lake/namespaces/default/views/v").json()["metadata"]["location"]
    file = gone.metadata_location.replace(old, files.uri(far))
    assert versions(table.catalog.register_table("default.back", file).scan()) == {0: 2, 1: 2, 2: 2}


def test_files_of_others_stay_and_are_never_changed(start_node, tmp_path):
    lake = tmp_path / "lake"
    roots = ["--set", f"storage.roots={lake}"]
    node = start_node(*roots)
    catalog = node.catalog("lake")
    rows = pa.table({"id": [1, 2, 3], "v": [1, 1, 1]})
    old = catalog.create_table("default.old", rows.schema, f"file://{lake}/old")
    old.append(rows)
    foreign.commit(old, foreign.equality_deletes(old, ["id"], [{"id": 2}]))
    node.run("adopt", "t", old.metadata_location, "--key", "id")
    put(node, [3, 4], 2)
    node.flush("t")
    # Its newer manifest list lies under the root, and names a manifest in the node's folder.
    catalog.create_table("default.strayed", rows.schema).append(rows)
    update = {"action": "set-location", "location": f"file://{lake}/strayed"}
    assert node.post(
        "/v1/lake/namespaces/default/tables/strayed", json={"requirements": [], "updates": [update]}
    ).ok
    node.table("strayed", "lake").append(pa.table({"id": [4], "v": [2]}))
    before = history(load(node, "strayed"))
    node.stop()
    theirs = {path: path.read_bytes() for path in lake.rglob("*") if path.is_file()}
    assert "storage.roots" in refusal(node, tmp_path / "far")
    assert "lies in the destination" in refusal(node, lake, "--dry-run", *roots)
    assert "storage.roots" in node.move(tmp_path / "far", "--delete-old", *roots)["notes"][0]
    assert {path: path.read_bytes() for path in lake.rglob("*") if path.is_file()} == theirs
    node.start()
    assert history(load(node, "strayed")) == before
    put(node, [1], 3)
    assert versions(node.table("t").scan()) == {1: 3, 3: 2, 4: 2}
    assert node.table("old", "lake").metadata_location == old.metadata_location


@pytest.mark.slow
@pytest.mark.local_only("a move may end before it is killed, and TARN_STORAGE would not follow")
def test_a_killed_move_changes_nothing_and_goes_on(node, tmp_path):
    node.create("t", KEYED | {"tarn.partition-by": "bucket(100, id)", "tarn.changelog": "false"})
    for v in (1, 2):
        put(node, range(0, 600, v), v)
        node.flush("t")
    expected = versions(load(node).scan())
    far = tmp_path / "far"
    for stage in ("*", "tables/**/*.parquet"):
        node.stop()
        with subprocess.Popen(command(node, far), stdout=subprocess.DEVNULL) as process:
            wait_until(lambda stage=stage: any(far.glob(stage)))
            process.kill()
        node.start()
        put(node, [len(stage)], 3)
        expected[len(stage)] = 3
        assert versions(node.table("t").scan()) == expected
    node.stop()
    done = node.move(far, "--delete-old")
    assert done["result"] == "unchanged" or done["present_files"] > 0
    node.start()
    assert versions(load(node).scan()) == expected


def prepare_large_move(node, s3, proxy):
    """Of a file of several parts. Gives the table's history, and the command."""
    node.create("t", KEYED | {"tarn.changelog": "false"})
    noise = random.Random(1)
    node.produce("t", [{"id": n, "v": 1, "zone": noise.randbytes(100_000).hex()} for n in range(120)])
    node.flush("t")
    put(node, [1], 2)
    node.flush("t")
    before = history(load(node))
    node.stop()
    node.environment |= s3.environment(proxy.url)
    return before, command(node, s3.url, "--delete-old", "--set", "s3.part-bytes=5MiB")


@pytest.mark.slow
def test_clearing_a_killed_move_s_upload_spares_the_next_one_s(node, s3, proxy):
    _, arguments = prepare_large_move(node, s3, proxy)
    environment = os.environ | node.environment
    with subprocess.Popen(arguments, env=environment, stdout=subprocess.PIPE) as process:
        proxy.rule = lambda request: process.kill() if "partNumber" in request.target else None
    assert s3.uploads()
    proxy.rule = None
    proxy.bytes_per_second = 1.5e6  # The parts outlast a round of the sweeper.
    clients.run_command(arguments, environment=environment)
    assert not s3.uploads()


@pytest.mark.slow
def test_a_move_to_s3_outlasts_a_kill_at_each_request(node, s3, proxy):
    before, arguments = prepare_large_move(node, s3, proxy)
    for fatal in itertools.count(1):
        seen = itertools.count(1)
        with subprocess.Popen(
            arguments, env=os.environ | node.environment, stdout=subprocess.PIPE
        ) as process:

            def kill_at_turn(_, process=process, seen=seen, fatal=fatal):
                if next(seen) == fatal:
                    process.kill()
                    return Fault.CUT_AFTER

            proxy.rule = kill_at_turn
            if process.wait() != -signal.SIGKILL:
                break
    proxy.rule = None
    assert process.returncode == 0 and fatal > 10
    assert any("partNumber" in request.target for request in proxy.requests)
    assert not s3.uploads() and not any((node.data / "store").iterdir())
    node.start()
    assert history(load(node)) == before
    check_files(load(node), s3.url)


@pytest.mark.slow
def test_shared_delete_files_move_and_are_compacted_away(start_node, tmp_path):
    node = start_node("--set", "live.lease=1s")
    node.create("t", KEYED | {"tarn.partition-by": "bucket(30, id)", "tarn.changelog": "false"})
    for first in range(0, 3000, 300):
        put(node, range(first, first + 300), 1)
        node.flush("t")
    node.produce("t", [({"id": number}, None) for number in range(0, 3000, 2)])
    node.flush("t")
    expected = dict.fromkeys(range(1, 3000, 2), 1)
    deletes = load(node).inspect.delete_files().to_pylist()
    assert any(not file["lower_bounds"] for file in deletes)
    node.stop()
    node.move(tmp_path / "far", "--delete-old")
    node.start()
    assert versions(load(node).scan()) == expected
    node.run("alter", "t", "--set", "tarn.max-snapshots=1")
    wait_until(lambda: node.run("compact", "t") and len(list(tmp_path.glob("far/**/*.parquet"))) == 30)
    assert versions(load(node).scan()) == expected


def test_a_file_of_the_right_size_but_with_other_bytes_is_sent_again(node, tmp_path):
    put(node, range(3), 1)
    node.flush("t")
    node.stop()
    node.move(tmp_path / "far")
    node.move(tmp_path / "further")
    [file] = tmp_path.glob("far/tables/**/*.parquet")
    assert node.move(tmp_path / "far", "--dry-run")["present_files"] == 1
    file.write_bytes(bytes(file.stat().st_size))
    assert node.move(tmp_path / "far", "--delete-old")["copied_files"] == 1
    node.start()
    assert len(node.rows("t")) == 3


def test_old_files_stay_while_a_new_one_is_missing(node, tmp_path):
    fill(node)
    node.stop()
    old, far = node.store, tmp_path / "far"
    node.move(far)
    before = files.under(old)
    file = min(far.glob("tables/default/t-*/data/**/*.parquet"))
    file.rename(tmp_path / "aside")
    assert file.name in refusal(node, far, "--delete-old") and files.under(old) == before
    (tmp_path / "aside").rename(file)
    assert node.move(far, "--delete-old")["deleted_files"] > 0 and not files.under(old)


def test_a_link_from_an_old_place_to_the_new_costs_no_file(node, tmp_path):
    """Somebody has made one, so that old paths go on working."""
    put(node, range(3), 1)
    node.flush("t")
    node.stop()
    old, far = tmp_path / "old", tmp_path / "far"
    node.move(old, "--delete-old")
    node.move(far)
    shutil.rmtree(old / "tables")
    (old / "tables").symlink_to(far / "tables")
    assert "another name" in node.move(far, "--delete-old")["notes"][0]
    assert "another name" in refusal(node, old)
    node.start()
    assert len(node.rows("t")) == 3


def test_tombstones_outlast_their_snapshots_and_a_plain_copy_is_not_trusted(node, tmp_path):
    node.create("t", KEYED)
    for records in ([{"id": n, "v": 5} for n in range(4)], [({"id": 0}, None)], [{"id": 1, "v": 6}]):
        node.produce("t", records)
        node.flush("t")
    table = node.table("t", "lake")
    table.maintenance.expire_snapshots().by_ids(
        [each.snapshot_id for each in table.snapshots()[:-1]]
    ).commit()
    node.stop()
    far = tmp_path / "far"
    node.move(far, "--delete-old")
    shutil.copytree(far / "tables", node.data / "store/tables", dirs_exist_ok=True)
    node.move(node.data, "--delete-old")
    shutil.rmtree(node.data / "index")
    node.start()
    put(node, [0], 1)
    assert versions(node.table("t").scan()) == {1: 6, 2: 5, 3: 5}


@pytest.mark.local_only("it names places in the data folder")
def test_what_is_refused_leaves_the_node_as_it_was(node, start_node, tmp_path):
    fill(node)
    table = load(node)
    before = history(table)
    assert "running" in refusal(node, tmp_path / "far")
    node.stop()
    other = start_node("--storage", str(tmp_path / "taken"))
    put(other, [1], 1)
    other.flush("t")
    (tmp_path / "used/tables").mkdir(parents=True)
    (tmp_path / "used/tables/letter").write_text("mine")
    (tmp_path / "link").symlink_to(node.data / "store/tables")
    for to, words in [
        (tmp_path / "taken", "another node"),
        (tmp_path / "used", "not this node's"),
        (tmp_path / "link", "data folder"),
        (node.data / "journal", "data folder"),
        (tmp_path, "data folder"),
    ]:
        assert words in refusal(node, to) and words in refusal(node, to, "--dry-run")
    assert "s3://" in node.move("gs://bucket/prefix", status=2)["error"]["hint"]
    missing = clients.run_command([TARN, "move", tmp_path / "far", "--data", tmp_path / "none"], status=1)
    assert "no node's data folder" in missing.stderr and not (tmp_path / "none").exists()

    manifest = files.path(table.snapshots()[0].manifests(table.io)[0].manifest_path)
    content = manifest.read_bytes()
    manifest.write_bytes(content[:-9])
    assert manifest.name in refusal(node, tmp_path / "far")
    manifest.unlink()
    assert manifest.name in refusal(node, tmp_path / "far", "--delete-old")
    manifest.write_bytes(content)
    node.start()
    assert load(node).metadata_location == table.metadata_location
    assert history(load(node)) == before


@pytest.mark.slow
@pytest.mark.parametrize("version", [2, 3])
def test_spark_reads_its_own_deletes_after_a_move(node, spark, tmp_path, version):
    name = f"{spark.catalog(node, 'lake')}.default.t"
    spark.sql(f"""CREATE TABLE {name} (id bigint, v bigint) USING iceberg TBLPROPERTIES (
        'format-version' = '{version}', 'write.delete.mode' = 'merge-on-read',
        'write.delete.granularity' = 'partition')""")
    spark.sql(f"INSERT INTO {name} SELECT id, 1 FROM range(0, 100, 1, 2)")
    spark.sql(f"DELETE FROM {name} WHERE id % 7 = 0")
    spark.sql(f"DELETE FROM {name} WHERE id = 1")
    spark.sql(f"CALL {name.split('.')[0]}.system.compute_table_stats('default.t')")

    def by_spark():
        name = f"{spark.catalog(node, 'lake')}.default.t"
        columns = "id, v, _row_id" if version == 3 else "id, v"
        ids = [each.snapshot_id for each in load(node).snapshots()]
        return [spark.sql(f"SELECT {columns} FROM {name} VERSION AS OF {each} ORDER BY id") for each in ids]

    before = by_spark()
    assert list(map(len, before)) == [100, 85, 84]
    node.stop()
    node.move(tmp_path / "far", "--delete-old")
    node.start()
    assert by_spark() == before
    name = f"{spark.catalog(node, 'lake')}.default.t"
    spark.sql(f"DELETE FROM {name} WHERE id = 2")
    assert len(node.rows("t")) == 83
