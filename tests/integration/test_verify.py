"""`tarn verify` names each kind of file when it is damaged, and when it is missing."""

import os
import random
import shutil
import sqlite3
from contextlib import closing, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness import files, foreign
from harness.node import Node, wait_until
from harness.recovery import back_up, fill_keyed, fingerprint, flip, put, refusal, tarn

pytestmark = pytest.mark.local_only("it damages local files")


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    flags = ["tarn.maintenance=false", "journal.hot-bytes=1MiB", "journal.segment-bytes=64KiB"]
    node = Node(tmp_path_factory.mktemp("verify"), *(word for flag in flags for word in ("--set", flag)))
    with closing(node):
        node.start()
        fill_keyed(node, "two")
        fill_keyed(node, "three", version=3)
        put(node, "two", range(100, 1500), 1)
        node.run("view", "some", "--sql", "SELECT id FROM two")
        while node.metrics()["tarn_offload_objects"] == 0:
            node.produce(
                "log", [{"text": os.urandom(20_000).hex()} for _ in range(5)], {"batch.size": 50_000}
            )
        wait_until(lambda: any((node.data / "journal").glob("*.index")))
        node.stop()
        yield node


def findings(node, *arguments):
    return tarn("verify", *arguments, "--data", node.data, status=1)["findings"]


@contextmanager
def restored(file):
    content = file.read_bytes()
    try:
        yield
    finally:
        file.write_bytes(content)


def is_deletes(file):
    return file.suffix == ".parquet" and "file_path" in pq.read_schema(file).names


def first_page(file):
    """An offset in it."""
    column = pq.read_metadata(file).row_group(0).column(0)
    return (column.dictionary_page_offset or column.data_page_offset) + column.total_compressed_size - 1


def newest(files_):
    return [max(files_)]


# For each kind: its files, a test of them, the byte to change, and whether it may be missing.
KINDS = {
    "metastore": ("metastore.db", None, 100, False),
    "checkpoint": ("journal/checkpoint", None, None, False),
    "list of offloaded objects": ("journal/offloaded-*", None, None, False),
    "segment": ("journal/*.log", None, 40, False),
    "segment's index": ("journal/*.index", None, None, True),
    "offloaded object": ("store/offloaded/*/*.log", None, None, False),
    "offloaded object's index": ("store/offloaded/*/*.log", None, -12, False),
    "metadata": ("store/tables/*/two-*/metadata/*.metadata.json", newest, 0, False),
    "earlier metadata": ("store/tables/*/two-*/metadata/00001-*.metadata.json", None, 0, True),
    "view": ("store/views/*/*/metadata/*.metadata.json", None, 0, False),
    "manifest list": ("store/tables/*/two-*/metadata/snap-*.avro", None, -1, False),
    "manifest": ("store/tables/*/two-*/metadata/[!s]*.avro", None, -1, False),
    "data": ("store/tables/*/log-*/data/*.parquet", None, first_page, False),
    "footer": ("store/tables/*/log-*/data/*.parquet", None, -7, False),
    "deletes": (
        "store/tables/*/two-*/**/*.parquet",
        lambda all_: filter(is_deletes, all_),
        first_page,
        False,
    ),
    "vectors": ("store/tables/*/three-*/**/*.puffin", None, 20, False),
    "tombstones": ("store/tables/*/two-*/metadata/*.tombstones", None, -1, False),
    "index version": ("index/*/version-*", None, None, True),
    "index part": ("index/*/[0-9a-f]*", None, 200, False),
}


def test_a_sound_folder_passes_and_stays_as_it_is(stopped):
    before = fingerprint(stopped.data)
    report = tarn("verify", "--data", stopped.data)
    assert (report["findings"], report["absent_indexes"], report["tables"]) == ([], [], 5)
    assert fingerprint(stopped.data) == before
    assert "no topic" in refusal("verify", "nothing", "--data", stopped.data)


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_file(stopped, kind):
    pattern, choose, at, may_be_missing = KINDS[kind]
    file = min((choose or list)(list(stopped.data.glob(pattern))))
    with restored(file):
        flip(file, at(file) if callable(at) else at)
        (finding,) = findings(stopped)
        assert str(file) in finding["file"] + finding["problem"]
        assert finding["state"] == "damaged" and finding["remedy"]
        file.unlink()
        if may_be_missing:
            assert tarn("verify", "--data", stopped.data)["findings"] == []
        else:
            assert file.name in str(findings(stopped))


def test_the_last_segment(stopped):
    file = max(stopped.data.glob("journal/*.log"))
    with restored(file):
        file.write_bytes(file.read_bytes() + b"a write that was never acknowledged")
        assert tarn("verify", "--data", stopped.data)["findings"] == []
        flip(file, 40)
        assert [each["file"] for each in findings(stopped)] == [str(file)]
        file.unlink()
        assert file.name[:16] in findings(stopped)[0]["problem"]


def test_all_damage_is_named_and_topics_narrow_it(stopped):
    one, other = (min(stopped.store.glob(f"tables/*/{name}-*/data/*.parquet")) for name in ("log", "two__*"))
    with restored(one), restored(other):
        one.unlink()
        other.write_bytes(other.read_bytes()[:-1])
        assert {(each["owner"], each["state"]) for each in findings(stopped)} == {
            ("log", "missing"),
            ("two__changelog", "damaged"),
        }
        assert [each["file"] for each in findings(stopped, "two")] == [str(other)]
        assert tarn("verify", "three", "--data", stopped.data)["tables"] == 2


def test_broken_json_in_the_metastore(stopped):
    file = stopped.data / "metastore.db"
    with restored(file), restored(stopped.data / "metastore.db-wal"):
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE topics SET settings = '{' WHERE name = 'log'")
        assert '"log"' in findings(stopped)[0]["problem"]


@pytest.mark.slow
def test_any_changed_byte_of_a_data_file_is_survived(stopped):
    file = min(stopped.store.glob("tables/*/three-*/data/*.parquet"))
    content, chance, noticed = file.read_bytes(), random.Random(5), 0
    with restored(file):
        for at in chance.sample(range(len(content)), 300):
            file.write_bytes(
                content[:at] + bytes([content[at] ^ chance.randrange(1, 256)]) + content[at + 1 :]
            )
            done = stopped.cli("verify", "three", "--data", stopped.data, status=None)
            assert done.returncode in (0, 1) and not done.stderr
            noticed += done.returncode
    assert noticed > 100


@pytest.mark.unmaintained
def test_a_running_node_and_the_remedy_from_a_backup(start_node, tmp_path):
    node = start_node("--set", "journal.segment-bytes=64KiB")
    for _ in range(3):
        node.produce("t", [{"text": os.urandom(20_000).hex()} for _ in range(2)])
    node.flush("t")
    back_up(node, tmp_path / "backup")
    assert "--server" in refusal("verify", "--data", node.data)
    # The first segment may have no record, and then its middle is padding.
    segment = min(file for file in node.data.glob("journal/*.log") if file.stat().st_size > 40_000)
    damaged = [segment, min(node.store.rglob("*.parquet"))]
    for file in damaged:
        flip(file)
    output = node.cli("verify", status=1).stdout
    assert all(f"damaged: {file}\n" in output for file in damaged), output
    node.stop()
    for file in damaged:
        # A file that grew while the backup ran has a number after its name there.
        (copy,) = (tmp_path / "backup" / "files").rglob(f"{file.name}*")
        shutil.copy(copy, file)
    node.start()
    assert node.run("verify").startswith("sound: 1 table")
    assert len(node.consume("t")) == 6


@pytest.mark.unmaintained
def test_other_writers_files_and_a_wrong_row_count(node):
    node.create("t", {"tarn.columns": "id long, text string"})
    rows = [{"id": number, "text": "ab"[number % 2]} for number in range(5000)]
    table = node.table("t", "lake")
    table.append(pa.Table.from_pylist(rows, table.schema().as_arrow()))
    for number, version in enumerate(["1.0", "2.0"]):
        file = files.path(table.location()) / "data" / f"{number}.parquet"
        options = {"data_page_version": version, "write_page_checksum": True, "data_page_size": 1000}
        pq.write_table(pa.Table.from_pylist(rows), file, row_group_size=2000, **options)
        table.add_files([files.uri(file)])
    assert tarn("verify", "--server", node.url)["findings"] == []
    lying = foreign.data(table, rows[:3])
    lying[4] = 4  # record_count
    assert lying.record_count == 4
    foreign.commit(table, lying)
    (finding,) = tarn("verify", "--server", node.url, status=1)["findings"]
    assert finding["problem"] == "it has 3 rows, and its manifest says 4"
