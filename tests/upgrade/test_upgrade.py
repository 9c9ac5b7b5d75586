"""Every archive opens whole and takes new writes, every format is in one, and a newer one is refused."""

import json
import shutil
import sqlite3
import struct
import tarfile
from contextlib import closing

import pytest
from kafka.record.util import calc_crc32c

from harness import clients, flows, mirroring, recovery, schemas
from harness.environment import TARN
from harness.node import TIMEOUT_SECONDS, Node
from harness.recovery import fingerprint, put, records
from upgrade import formats, later
from upgrade.place import ARCHIVES, NEUTRAL, place, rows, snapshots

pytestmark = pytest.mark.local_only("archives have local tables")

each_archive = pytest.mark.parametrize("archive", sorted(ARCHIVES.iterdir()), ids=lambda path: path.name)


def expectations(archive):
    with tarfile.open(archive) as tar:
        return json.load(tar.extractfile("expected.json"))


def unpack(archive, root):
    with tarfile.open(archive) as tar:
        tar.extractall(root)
    return expectations(archive)


def check_whole(node, expected):
    assert set(recovery.names(node)) - {"_tarn.audit"} == set(expected["names"])
    assert {table: rows(node, table) for table in expected["rows"]} == expected["rows"]
    for table, versions in expected["history"].items():
        assert snapshots(node, table)[: len(versions)] == list(versions)
        assert {each: rows(node, table, "--at", each) for each in versions} == versions
    assert len(rows(node, "two", "--tag", "early")) == 20
    # Its transaction was open, and is aborted now.
    producer = node.producer({"transactional.id": "steady"})
    producer.init_transactions(TIMEOUT_SECONDS)
    assert {topic: records(node, topic) for topic in expected["records"]} == expected["records"]
    assert recovery.committed_offset(node, "readers", "two") == 7
    assert node.get("/registry/schemas/ids/1").ok
    assert {job["name"] for job in node.get("/api/v1/jobs").json()["jobs"]} >= set(expected["jobs"])
    assert json.loads(node.run("verify", "--json"))["findings"] == []
    return producer


def go_on(node, producer, expected):
    producer.begin_transaction()
    producer.produce("events", b'{"id": 20, "was": 5}', partition=0)
    producer.commit_transaction(TIMEOUT_SECONDS)
    assert rows(node, "events") == recovery.plain([*expected["rows"]["events"], {"id": 20, "v": 5}])
    for table in ("two", "three", "expired"):
        put(node, table, [0, 1], 9)  # Older than the tombstone, and than the row.
        put(node, table, [2], 13)
        node.run("compact", table)
        assert rows(node, table) == recovery.plain(
            [row | {"v": 13} if row["id"] == 2 else row for row in expected["rows"][table]]
        )
    assert len(rows(node, "two__changelog")) == len(expected["rows"]["two__changelog"]) + 1
    put(node, "adopted", [2], 3)
    assert [row["v"] for row in rows(node, "adopted")] == [1, 2, 3]
    node.produce("bulk", ["next"])
    assert records(node, "bulk")[-1] == [0, len(expected["records"]["bulk"]), "next"]
    assert schemas.register(node, "AVRO", schemas.record(other="string")) == 2

    flows.catch_up(node, "double", "totals", "split", "positive")
    flows.assert_equals_query(node, "doubled", "SELECT twice(id) AS id FROM events")
    flows.assert_equals_query(node, "totals", "SELECT v, count(*) AS n FROM two GROUP BY v")
    flows.assert_equals_query(node, "side.even", "SELECT id, v FROM two WHERE id % 2 = 0")


@pytest.mark.slow
@pytest.mark.timeout(300)
@each_archive
def test_an_archive_opens_whole_and_goes_on(archive, tmp_path):
    root = tmp_path / "root"
    expected = unpack(archive, root)
    with closing(Node(tmp_path / "a")) as node, closing(Node(tmp_path / "b")) as apart:
        place(node, root, "tarn").start()
        if expected["has_users"]:
            later.check_users(node)
        go_on(node, check_whole(node, expected), expected)
        if expected["has_erased"]:
            later.check_erased_and_dropped(node)

        place(apart, root, "apart").start()
        put(apart, "far", [3], 1)
        node.run("mirror", "old", apart.kafka, "--topics", "far", "--replace")
        node.run("jobs", "resume", "old")
        mirroring.assert_same(node, apart, "far")

        before = {table: rows(node, table) for table in ("events", "two", "far")}
        node.restart()
        assert {table: rows(node, table) for table in before} == before
        assert node.problem() is None


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize(
    "archive",
    [each for each in sorted(ARCHIVES.iterdir()) if expectations(each)["has_backup"]],
    ids=lambda path: path.name,
)
def test_an_archived_backup_restores(archive, tmp_path):
    root = tmp_path / "root"
    expected = unpack(archive, root)
    shutil.rmtree(root / "tarn")
    with closing(Node(tmp_path / "a")) as node:
        place(node, root, "restored")
        clients.run_command(
            [*node.launcher, str(TARN), "restore", f"{NEUTRAL}/backup", "--data", str(node.data)]
        )
        node.start()
        go_on(node, check_whole(node, expected), expected)


def test_every_version_of_every_format_is_in_an_archive():
    archived = {
        (key, number)
        for archive in ARCHIVES.iterdir()
        for key, numbers in expectations(archive)["formats"].items()
        for number in numbers
    }
    missing = formats.in_docs() - archived - formats.FLEETING
    assert not missing, "docs/formats.md says how to add an archive"


def test_the_source_the_docs_and_the_node_agree(node):
    documented = formats.by_key(formats.in_docs())
    assert json.loads((node.data / "formats.json").read_text()) == {
        key: max(each) for key, each in documented.items()
    }
    constants = formats.in_source()
    assert constants.keys() == formats.CONSTANTS.keys()
    for name, key in formats.CONSTANTS.items():
        assert key is None or constants[name] in documented[key], name


# ---- Newer formats ----


def crc(content, start=0):
    """CRC-32C, continued from `start`."""
    value = start ^ 0xFFFFFFFF
    for byte in content:
        value ^= byte
        for _ in range(8):
            value = value >> 1 ^ 0x82F63B78 * (value & 1)
    return value ^ 0xFFFFFFFF


def raise_in_envelope(file, at):
    content = bytearray(file.read_bytes())
    content[at] += 1
    file.write_bytes(content[:-4] + struct.pack("<I", calc_crc32c(bytes(content[:-4]))))


def newer_metastore(data):
    with closing(sqlite3.connect(data / "metastore.db")) as database:
        database.execute("PRAGMA user_version = 99")


def newer_checkpoint(data):
    raise_in_envelope(data / "journal" / "checkpoint", 4)


def newer_state(data):
    file = data / "journal" / "checkpoint"
    raise_in_envelope(file, formats.state_offset(file.read_bytes()))


def rewrite_first_frame(data, frame_version, entry_version):
    """Of a journal that has no checkpoint, and one entry in that frame."""
    (data / "journal" / "checkpoint").unlink()
    (file,) = data.glob("journal/*.log")
    content = bytearray(file.read_bytes())
    end = 36 + struct.unpack_from("<I", content, 12)[0]
    content[8], content[36 + 9] = frame_version, entry_version
    struct.pack_into("<I", content, 36, crc(content[40:end], 36))
    struct.pack_into("<I", content, 32, crc(content[36:40]))
    struct.pack_into("<I", content, 4, crc(content[8:36], int(file.name[17:25], 16)))
    file.write_bytes(content)


def newer_frame(data):
    rewrite_first_frame(data, 2, 1)


def newer_entry(data):
    rewrite_first_frame(data, 1, 99)


def check_refused(node, words):
    before = fingerprint(node.data)
    errors = node.cli(*node.serve_arguments(), status=1).stderr
    assert "newer tarn" in errors and words in errors
    assert fingerprint(node.data) == before


@pytest.fixture
def stopped(node):
    assert node.post("/api/v1/tables/t/records", data='{"id": 1}').ok
    node.stop()
    return node


def test_a_newer_version_of_each_format_is_refused_untouched(stopped):
    file = stopped.data / "formats.json"
    versions = json.loads(file.read_text())
    for key, version in [*versions.items(), ("yet-to-come", 0)]:
        file.write_text(json.dumps(versions | {key: version + 1}))
        check_refused(stopped, f'"{key}"')


@pytest.mark.parametrize("change", [newer_metastore, newer_checkpoint, newer_state, newer_frame, newer_entry])
def test_so_is_one_that_is_not_declared(stopped, change):
    change(stopped.data)
    check_refused(stopped, "version")
