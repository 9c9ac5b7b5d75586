"""`tarn backup` and `tarn restore`."""

import json
import math
import os
import random
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager

import pyarrow as pa
import pytest
from pyiceberg.catalog.memory import InMemoryCatalog

from harness import files, flows, publishing, recovery, schemas
from harness.environment import TARN
from harness.node import TIMEOUT_SECONDS, wait_until
from harness.recovery import back_up, fill_keyed, fingerprint, history, plain, put, records, refusal, tarn
from harness.rest_mock import RestMock

pytestmark = pytest.mark.local_only("it chooses where tables lie")

SMALL_JOURNAL = ("--set", "journal.hot-bytes=2MiB", "--set", "journal.segment-bytes=64KiB")


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "backup"


def restore_over(node, folder, name, *flags):
    """Stops the node, and starts it on a restored folder."""
    node.stop()
    node.data = node.data.with_name(name)
    report = tarn("restore", folder, "--data", node.data, *flags, environment=node.environment)
    node.start()
    return report


def stored_bytes(folder):
    return sum(file.stat().st_size for file in (folder / "files").rglob("*") if file.is_file())


@pytest.mark.unmaintained
def test_a_restored_node_has_everything_and_needs_neither_original_nor_backup(node, folder):
    fill_keyed(node, "two")
    fill_keyed(node, "three", version=3)
    node.create("log", partitions=2)
    write = schemas.avro_writer(node, schemas.record(id="long"))
    node.produce("log", [write({"id": 1})], partition=1)
    node.run("view", "big", "--sql", "SELECT id FROM two WHERE v = 11")
    recovery.commit_offset(node, "readers", "two", 7)
    put(node, "two", [30], 12)
    producer = node.producer({"transactional.id": "open"})
    producer.init_transactions(TIMEOUT_SECONDS)
    producer.begin_transaction()
    producer.produce("log", b'{"id": 2}', partition=0)
    producer.flush(TIMEOUT_SECONDS)
    before = {topic: (history(node, topic), records(node, topic)) for topic in ("two", "three")}
    back_up(node, folder)
    put(node, "two", [31], 12)
    original = node.data

    node.kill()
    untouched = fingerprint(original), fingerprint(folder)
    node.data = original.with_name("restored")
    tarn("restore", folder, "--data", node.data)
    assert (fingerprint(original), fingerprint(folder)) == untouched
    shutil.rmtree(original)
    shutil.rmtree(folder)
    node.start()

    for topic, (past, sent) in before.items():
        assert history(node, topic)["rows"].items() >= past["rows"].items()
        assert history(node, topic)["refs"]["early"] == past["refs"]["early"]
        assert records(node, topic) == sent
    assert recovery.committed_offset(node, "readers", "two") == 7
    assert node.sql("SELECT count(*) AS n FROM big") == [{"n": 6}]
    producer.commit_transaction(TIMEOUT_SECONDS)
    assert plain(node.rows("log")) == [{"id": 1}, {"id": 2}]
    put(node, "two", [0, 1], 9)  # Older than the tombstone, and than the row.
    put(node, "two", [2], 13)
    rows = {row["id"]: row["v"] for row in node.rows("two")}
    assert (rows.get(0), rows[1], rows[2], rows[30], rows.get(31)) == (None, 10, 13, 12, None)
    assert tarn("verify", "--server", node.url)["findings"] == []


@pytest.mark.unmaintained
def test_a_later_run_copies_only_what_is_new_and_mends_the_backup(node, folder):
    node.produce("t", [{"id": number, "text": os.urandom(500).hex()} for number in range(500)])
    node.flush("t")
    first = back_up(node, folder)
    assert first["copied_bytes"] >= first["bytes"] == stored_bytes(folder) > 500_000
    node.produce("t", [{"id": -1}])
    assert 0 < back_up(node, folder)["copied_bytes"] < 1000

    (data,) = folder.rglob("*.parquet")
    recovery.flip(data)
    (finding,) = tarn("verify", "--backup", folder, status=1)["findings"]
    assert (finding["file"], finding["state"]) == (str(data), "damaged")
    assert data.name in refusal("restore", folder, "--data", node.data.with_name("new"))
    assert not node.data.with_name("new").exists()
    data.unlink()
    back_up(node, folder)
    assert tarn("verify", "--data", folder)["findings"] == []

    node.stop()
    shutil.rmtree(node.data)
    tarn("restore", folder, "--data", node.data)
    node.start()
    assert len(node.rows("t")) == len(node.consume("t")) == 501
    assert back_up(node, folder)["copied_bytes"] < first["bytes"] // 4


@pytest.mark.unmaintained
def test_refusals_change_nothing(start_node, folder, tmp_path):
    node = start_node()
    put(node, "t", range(3), 1)
    node.flush("t")
    back_up(node, folder)
    good = fingerprint(folder)
    (tmp_path / "used").mkdir()
    (tmp_path / "used" / "notes").write_text("mine")

    assert "is no backup" in refusal("backup", tmp_path / "used", "--server", node.url)
    assert "node's own" in refusal("backup", node.data / "copy", "--server", node.url)
    assert "another node" in refusal("backup", folder, "--server", start_node().url)
    assert "not empty" in refusal("restore", folder, "--data", tmp_path / "used")
    assert "not empty" in refusal("restore", folder, "--data", node.data)
    assert "original's" in refusal("restore", folder, "--data", node.data / "copy")
    assert "original's" in refusal("restore", folder, "--data", tmp_path / "n", "--storage", node.store)
    assert "the backup" in refusal("restore", folder, "--data", folder / "copy")
    assert "no finished backup" in refusal("restore", tmp_path / "used", "--data", tmp_path / "n")
    assert tarn("restore", folder, "--data", tmp_path / "n", "--dry-run")["tables"] == 1
    assert fingerprint(folder) == good
    assert not (tmp_path / "n").exists() and os.listdir(tmp_path / "used") == ["notes"]

    put(node, "t", range(3), 2)
    old = set(node.store.rglob("*.parquet"))
    node.flush("t")
    (new,) = set(node.store.rglob("*.parquet")) - old
    recovery.flip(new, 30)
    assert new.name in refusal("backup", folder, "--server", node.url)
    assert fingerprint(folder)["tarn-backup.jsonl"] == good["tarn-backup.jsonl"]
    assert tarn("verify", "--backup", folder)["findings"] == []

    listing = folder / "tarn-backup.jsonl"
    listing.write_text(listing.read_text().replace('"size":', '"size":1', 1))
    assert "damaged" in refusal("restore", folder, "--data", tmp_path / "n")
    listing.write_text(listing.read_text().replace('"version":1', '"version":2', 1))
    assert "newer tarn" in refusal("restore", folder, "--data", tmp_path / "n")


def test_the_node_serves_no_other_file(node):
    for name in ("metastore.db", "secrets.key", "journal/../metastore.db", "store/../lock", "../log"):
        reply = node.get("/api/v1/stored/bytes", params={"name": f"{node.data}/{name}", "size": 10})
        assert reply.status_code == 403, name


class Rounds(list):
    """Those that are acknowledged."""

    command_began = math.inf

    def during(self, *command):
        """Files last 2 s here, too short for a starved machine. So after 3 s the traffic eases."""
        self.command_began = time.monotonic()
        try:
            return tarn(*command)
        finally:
            self.command_began = math.inf

    def pause(self):
        return max(0.01, min(time.monotonic() - self.command_began - 3, 15))


@contextmanager
def traffic(node):
    """Upserts of 50 keys and appends, under compaction and expiry."""
    rounds, stop = Rounds(), threading.Event()

    def send():
        producer = node.producer()
        while not stop.is_set():
            v = len(rounds)
            for number in range(50):
                producer.produce("keyed", json.dumps({"id": number, "v": v}))
            producer.produce("log", json.dumps({"v": v, "text": os.urandom(15_000).hex()}))
            assert producer.flush(TIMEOUT_SECONDS) == 0
            rounds.append(v)
            stop.wait(rounds.pause())

    def compact():
        while not stop.wait(rounds.pause()):
            for topic in ("keyed", "log"):
                node.cli("compact", topic, status=None)

    threads = [threading.Thread(target=send), threading.Thread(target=compact)]
    for thread in threads:
        thread.start()
    try:
        yield rounds
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def start_busy_node(start):
    node = start(*SMALL_JOURNAL, "--set", "live.lease=2s")
    settings = {
        "tarn.commit-interval": "200ms",
        "tarn.max-snapshots": "3",
        "write.metadata.previous-versions-max": "10",
    }
    node.create("keyed", recovery.KEYED | settings)
    node.create("log", settings)
    return node


def check_restored(node, round_count):
    """It has every round that was acknowledged, once, in the topic and in the table."""
    sent = [json.loads(value)["v"] for _, _, value in records(node, "log")]
    assert sent == list(range(len(sent))) and len(sent) >= round_count
    assert [row["v"] for row in node.rows("log")] == sent
    rows = node.rows("keyed")
    assert sorted(row["id"] for row in rows) == list(range(50))
    assert min(row["v"] for row in rows) >= round_count - 1
    changes = [json.loads(value)["after"] for _, _, value in records(node, "keyed__changelog")]
    assert len(changes) == len(records(node, "keyed")) == len({(row["id"], row["v"]) for row in changes})
    assert tarn("verify", "--server", node.url)["findings"] == []


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_backups_under_traffic_survive_being_killed(start_node, folder):
    node, copy = start_busy_node(start_node), start_node()
    chance = random.Random(9)
    with traffic(node) as rounds:
        wait_until(lambda: node.metrics()["tarn_offload_objects"] > 0, 100)
        for attempt in range(2):
            acknowledged = len(rounds)
            report = rounds.during("backup", folder, "--server", node.url)
            assert report["bytes"] == stored_bytes(folder)
            for _ in range(4):
                goal = len(rounds) + 5
                wait_until(lambda goal=goal: len(rounds) > goal)
                with subprocess.Popen([TARN, "backup", folder, "--server", node.url]) as process:
                    wait_until(lambda: (folder / "unfinished.jsonl").exists() or process.poll() is not None)
                    time.sleep(chance.random() / 20)
                    process.kill()
            assert rounds.during("verify", "--server", node.url)["findings"] == []
            restore_over(copy, folder, f"restored{attempt}")
            check_restored(copy, acknowledged)


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_from_s3_to_a_folder_and_to_another_prefix(start_s3_node, start_node, s3, s3_server, folder):
    node = start_busy_node(start_s3_node)
    with traffic(node) as rounds:
        wait_until(lambda: node.metrics()["tarn_offload_objects"] > 0, 100)
        acknowledged = len(rounds)
        rounds.during("backup", folder, "--server", node.url)
    node.stop()
    assert tarn("verify", "--data", node.data, environment=node.environment)["findings"] == []
    objects = s3.objects()
    shutil.rmtree(node.data)
    assert "already has" in refusal("restore", folder, "--data", node.data, environment=node.environment)

    local = start_node()
    restore_over(local, folder, "restored")
    check_restored(local, acknowledged)
    node.flags, node.environment = [], s3_server.place().node_environment()
    tarn("restore", folder, "--data", node.data, environment=node.environment)
    node.start()
    check_restored(node, acknowledged)
    assert s3.objects() == objects


@pytest.mark.slow
def test_a_restore_that_is_cut_short_starts_no_node_and_can_be_repeated(node, folder, tmp_path):
    for v in range(30):
        put(node, "t", [v], v)
        node.flush("t")
    back_up(node, folder)
    node.stop()
    node.data, storage = tmp_path / "new", tmp_path / "storage"
    command = ["restore", folder, "--data", node.data, "--storage", storage]
    # Past this size a write ends the process: the tables' files are smaller than the metastore.
    assert subprocess.run(["prlimit", "--fsize=40000", TARN, *command], check=False).returncode != 0
    assert any(storage.rglob("*.parquet"))
    with pytest.raises(RuntimeError, match="has not finished"):
        node.start()
    tarn(*command)
    node.start()
    assert len(node.rows("t", "lake")) == 30


@pytest.mark.slow
def test_a_restored_node_never_deletes_where_the_original_has_been(node, folder, tmp_path):
    fill_keyed(node, "t")
    back_up(node, folder)
    for place in (tmp_path / "away", node.data, tmp_path / "apart"):
        node.stop()
        node.move(place)
        node.start()
        if place != tmp_path / "away":
            back_up(node, folder)
    expected = history(node, "t")
    restore_over(node, folder, "restored")
    assert history(node, "t")["rows"].items() >= expected["rows"].items()
    node.stop()
    assert node.move(node.data, "--delete-old")["deleted_files"] == 0


@pytest.mark.slow
def test_jobs_that_reach_other_systems_are_paused(start_node, folder):
    source, node, copy = start_node(), start_node(), start_node()
    put(source, "far", range(3), 1)
    with RestMock() as catalog:
        node.run("mirror", "old", source.kafka)
        node.create("t", {"tarn.columns": "id long, v long", "tarn.publish": catalog.url})
        publishing.publish(node, "t", {"id": 1, "v": 1})
        node.run("pipeline", "double", "--from", "t", "--into", "u", "--sql", "SELECT 2 * id AS id FROM t")
        node.run("check", "loud", "--on", "t", "--sql", "FROM t WHERE v < 0", "--webhook", catalog.url)
        flows.catch_up(node, "double")
        back_up(node, folder)
        assert len(restore_over(copy, folder, "beside")["paused_jobs"]) == 3
        paused = {job["name"] for job in copy.get("/api/v1/jobs").json()["jobs"] if job["paused"]}
        assert paused == {"old", "loud", "publish:t"}
        publishing.commit(copy, "t", {"id": 2, "v": 1})
        flows.catch_up(copy, "double")
        assert plain(copy.rows("u")) == [{"id": 2}, {"id": 4}]

        node.stop()
        assert restore_over(copy, folder, "instead", "--take-over")["paused_jobs"] == []
        put(source, "far", [3], 1)
        wait_until(lambda: len(copy.consume("far")) == 4)
        publishing.publish(copy, "t", {"id": 3, "v": 1})


@pytest.mark.slow
@pytest.mark.unmaintained
def test_an_adopted_tables_outside_files_stay_outside(start_node, folder, tmp_path):
    outer = tmp_path / "outer"
    catalog = InMemoryCatalog("outer", warehouse=files.uri(outer))
    catalog.create_namespace("n")
    rows = pa.table({"id": [1, 2], "v": [1, 1]})
    table = catalog.create_table("n.t", rows.schema)
    table.append(rows)
    node = start_node("--set", f"storage.roots={outer}")
    node.run("adopt", "t", table.metadata_location, "--key", "id")
    put(node, "t", [2, 3], 2)
    node.flush("t")
    untouched = fingerprint(outer)
    report = back_up(node, folder)
    assert report["outside_files"] >= 1 and "storage.roots" in report["notes"][0]

    node.stop()
    outer.rename(tmp_path / "elsewhere")
    node.data = node.data.with_name("restored")
    tarn("restore", folder, "--data", node.data)
    (tmp_path / "elsewhere").rename(outer)
    node.start()
    assert plain(node.rows("t")) == [{"id": 1, "v": 1}, {"id": 2, "v": 2}, {"id": 3, "v": 2}]
    assert fingerprint(outer) == untouched
    (data,) = outer.rglob("*.parquet")
    data.unlink()
    assert [each["file"] for each in tarn("verify", "--server", node.url, status=1)["findings"]] == [
        str(data)
    ]
