"""Compaction changes a table's files, and never its rows."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg.expressions import And, GreaterThanOrEqual, LessThan
from pyiceberg.manifest import DataFileContent, FileFormat
from pyiceberg.types import LongType, StringType

from harness import duckdb_connection, foreign, wait_until
from harness.files import local, path, uri, write_parquet
from integration.random_tables import Field, Generator, comparable, declare, to_json

FORMATS = pytest.mark.parametrize("version", ["2", "3"])


@pytest.fixture
def node(start_node):
    """Compacts only when it is asked to, unless a table says otherwise."""
    return start_node("--set", "tarn.maintenance=false", "--set", "tarn.commit-interval=1h")


def create(node, version="2", properties=None, **settings):
    named = {f"tarn.{name.replace('_', '-')}": value for name, value in settings.items()}
    node.create("t", {"format-version": version} | named | (properties or {}))


def commit(node, rows):
    reply = node.post("/api/v1/tables/t/records", data="\n".join(map(json.dumps, rows)))
    assert reply.ok, reply.text
    node.flush("t")


def compact(node, **parameters):
    """The reports of the compaction."""
    reply = node.post("/api/v1/tables/t/compact", params=parameters)
    assert reply.ok, reply.text
    return [step for step in reply.json()["steps"] if step["task"] == "compaction"]


def lake(node):
    return node.table("t", "lake")


def files(node):
    return [task.file for task in lake(node).scan().plan_files()]


def stored(file, *columns):
    """The file's rows, as tuples in its order."""
    rows = pq.ParquetFile(local(file.file_path)).read(columns=columns)
    return list(zip(*(rows[name].to_pylist() for name in columns), strict=True))


def totals(node):
    """The numbers of data files and of delete files."""
    table, counts = lake(node), [0, 0]
    for manifest in table.current_snapshot().manifests(table.io):
        counts[manifest.content] += manifest.added_files_count + manifest.existing_files_count
    return tuple(counts)


def by_id(node, warehouse="lake"):
    rows = node.rows("t", warehouse)
    found = {row["id"]: {name: row[name] for name in row if name[0] != "_"} for row in rows}
    assert len(found) == len(rows)
    return found


class Upserts:
    """Random changes to a table of `id long, p int, v long`, and what they should leave."""

    def __init__(self, node, keys):
        self.node, self.keys = node, keys
        self.rows = {}
        self.random = random.Random(keys)
        self.connect()

    def connect(self):
        self.producer = self.node.producer({"linger.ms": 0})
        self.producer.list_topics()

    def send(self, count):
        for _ in range(count):
            key = self.random.randrange(self.keys)
            row = {"id": key, "p": self.random.randrange(3), "v": self.random.randrange(10**6)}
            if self.random.random() < 0.15:
                self.rows.pop(key, None)
                self.producer.produce("t", key=json.dumps({"id": key}))
            else:
                self.rows[key] = row
                self.producer.produce("t", value=json.dumps(row))
        assert self.producer.flush(30) == 0

    def commit(self, *counts):
        for count in counts:
            self.send(count)
            self.node.flush("t")


@FORMATS
def test_small_files_become_one_with_the_same_rows_in_order(node, version):
    create(node, version)
    for first in range(0, 60, 10):
        commit(node, [{"id": n, "text": f"row {n}"} for n in range(first, first + 10)])
    commit(node, [{"id": "not a number"}])
    rows, before = node.rows("t", "lake"), lake(node).current_snapshot()

    [dry] = compact(node, dry_run="true")
    assert (dry["summary"], lake(node).current_snapshot()) == ("7 files to rewrite", before)
    [report] = compact(node)
    assert (report["summary"], report["details"]["output_rows"]) == ("7 files into 1", 61)
    [file] = files(node)
    assert stored(file, "id") == [(row["id"],) for row in rows]
    assert node.rows("t", "lake") == rows
    assert lake(node).snapshots()[7].summary.operation.value == "replace"
    assert node.rows("t", "lake", snapshot_id=before.snapshot_id) == rows
    assert compact(node) == []


@pytest.mark.parametrize(("seed", "sort_by"), [(0, ""), (1, "p9 desc, p16"), (2, "zorder(p4, p10, p9)")])
def test_values_of_every_type_survive(node, seed, sort_by):
    generator = Generator(seed)
    root = Field("", "struct", generator.schema())
    create(node, columns=declare(root.children), sort_by=sort_by)
    rows = generator.rows(root.children, 300)
    for part in (rows[:1], rows[1:200], rows[200:]):
        commit(node, [to_json(root, row) for row in part])
    compact(node)
    [file] = files(node)
    found = pq.ParquetFile(local(file.file_path)).read()
    offsets = [kafka["offset"] for kafka in found["_kafka"].to_pylist()]
    assert sorted(offsets) == list(range(len(rows)))
    for column, field in zip(found.columns, root.children, strict=False):
        expected = [comparable(field, rows[offset][field.name]) for offset in offsets]
        assert [comparable(field, value) for value in column.to_pylist()] == expected, declare([field])


@FORMATS
@pytest.mark.parametrize(("partition_by", "sort_by"), [("", ""), ("p", "v desc")])
def test_deletes_are_folded_in_and_upserts_go_on(node, version, partition_by, sort_by):
    create(
        node, version, columns="id long, p int, v long", key="id", partition_by=partition_by, sort_by=sort_by
    )
    upserts = Upserts(node, 3000)
    for _ in range(2):
        upserts.commit(4000, 300, 1, 50)
        assert totals(node)[1] > 0
        compact(node)
        assert totals(node) == (3 if partition_by else 1, 0)
        assert sum(file.record_count for file in files(node)) == len(upserts.rows)
        assert by_id(node) == upserts.rows
    node.restart()
    upserts.connect()
    upserts.send(500)
    assert by_id(node, "live") == upserts.rows
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


def test_a_file_whose_rows_are_all_deleted_leaves_nothing(node):
    create(node, columns="id long")
    commit(node, [{"id": 1}, {"id": 2}])
    table = lake(node)
    foreign.commit(table, foreign.equality_deletes(table, ["id"], [{"id": 1}, {"id": 2}]))
    [report] = compact(node)
    assert report["summary"] == "1 file into 0"
    assert node.rows("t", "lake") == []


def test_another_engines_deletes_are_folded_in(node):
    create(node, columns="id long, p int", partition_by="p")
    commit(node, [{"id": n, "p": n % 2} for n in range(20)])
    table = lake(node)
    foreign.commit(table, foreign.equality_deletes(table, ["id"], [{"id": 2}, {"id": 3}, {"id": 4}], [0]))
    commit(node, [{"id": 4, "p": 0}])
    [odd] = (path(table.location()) / "data/p=1").iterdir()
    schema = pa.schema(
        pa.field(name, kind, False, {"PARQUET:field_id": str(number)})
        for name, kind, number in [("file_path", pa.string(), 2147483546), ("pos", pa.int64(), 2147483545)]
    )
    positions = pa.table([[uri(odd)] * 2, [0, 9]], schema)
    foreign.commit(table, foreign.store(table, positions, [1], content=DataFileContent.POSITION_DELETES))

    compact(node)
    assert totals(node) == (2, 0)
    assert sorted(by_id(node)) == sorted(set(range(20)) - {2, 1, 19})


def test_rows_keep_their_lineage(node):
    create(node, "3", sort_by="id desc")
    commit(node, [{"id": 0}, {"id": 1}])
    commit(node, [{"id": 2}])
    compact(node)
    commit(node, [{"id": 3}])
    snapshots = lake(node).snapshots()
    first, second, last = (snapshots[i] for i in (0, 1, -1))
    compact(node)
    [file] = files(node)
    assert stored(file, "id", "_row_id", "_last_updated_sequence_number") == [
        (3, last.first_row_id, last.sequence_number),
        (2, second.first_row_id, second.sequence_number),
        (1, first.first_row_id + 1, first.sequence_number),
        (0, first.first_row_id, first.sequence_number),
    ]


def test_old_files_take_the_current_schema(node):
    create(node, columns="id int, gone string, geo struct<lat: float, old: long>")
    commit(node, [{"id": 1, "gone": "x", "geo": {"lat": 1.5, "old": 7}}])
    with lake(node).update_schema() as update:
        update.update_column("id", LongType())
        update.delete_column("gone")
        update.rename_column("geo.old", "new")
        update.add_column(("geo", "city"), StringType())
    with lake(node).update_schema() as update:
        update.add_column("gone", LongType())
    commit(node, [{"id": 2**40, "gone": 5, "geo": {"city": "Oslo"}, "tags": ["a"]}])
    compact(node)
    [file] = files(node)
    assert stored(file, "id", "gone", "geo", "tags") == [
        (1, None, {"lat": 1.5, "new": 7, "city": None}, None),
        (2**40, 5, {"lat": None, "new": None, "city": "Oslo"}, ["a"]),
    ]


def test_a_file_without_field_ids_is_read_by_the_name_mapping(node):
    create(node, columns="id long, name string")
    commit(node, [{"id": 1, "name": "own"}])
    table = lake(node)
    added = path(files(node)[0].file_path).with_name("added.parquet")
    write_parquet(pa.table({"name": ["added"], "id": [2]}), added)
    table.add_files([uri(added)])
    compact(node)
    [file] = files(node)
    assert stored(file, "id", "name") == [(1, "own"), (2, "added")]


@pytest.mark.parametrize("key", ["", "id"])
def test_rows_move_to_a_new_partitioning(node, key):
    create(node, columns="id long, p int, v long", key=key, partition_by="bucket(4, id)", sort_by="v")
    rows = {n: {"id": n, "p": n % 3, "v": n * 7919 % 1000} for n in range(600)}
    commit(node, rows.values())
    node.run("alter", "t", "--set", "tarn.partition-by=p")
    rows[600] = {"id": 600, "p": 0, "v": 1}
    commit(node, [rows[600]])
    compact(node)
    assert sorted(file.partition[0] for file in files(node)) == [0, 1, 2]
    for file in files(node):
        expected = sorted((row["p"], row["v"]) for row in rows.values() if row["p"] == file.partition[0])
        assert stored(file, "p", "v") == expected
    if key:
        rows |= {n: {"id": n, "p": 2, "v": -1} for n in range(0, 600, 7)}
        commit(node, [row for row in rows.values() if row["v"] < 0])
    assert by_id(node) == rows


def test_rows_are_sorted_and_sorted_again_for_a_new_order(node):
    create(node, columns="country string, n long", sort_by="country nulls last, n desc")
    generator = random.Random(1)
    rows = [(generator.choice(["no", "n", "", "é", None]), generator.randint(-999, 999)) for _ in range(900)]
    for first in range(0, 900, 300):
        commit(node, [{"country": country, "n": n} for country, n in rows[first : first + 300]])
    compact(node)
    [file] = files(node)
    rows.sort(key=lambda row: (row[0] is None, row[0] or "", -row[1]))
    assert stored(file, "country", "n") == rows
    assert file.sort_order_id == lake(node).sort_order().order_id != 0
    assert compact(node) == []

    node.run("alter", "t", "--set", "tarn.sort-by=n")
    compact(node)
    [file] = files(node)
    assert stored(file, "country", "n") == sorted(rows, key=lambda row: row[1])


def test_a_z_order_narrows_a_range_of_either_column(node):
    """The columns differ in type and spread, and one is skewed."""
    create(node, properties={"write.target-file-size-bytes": "16384"}, sort_by="zorder(x, y)")
    generator = random.Random(2)
    rows = [{"x": generator.randrange(10**12), "y": generator.random() ** 8} for _ in range(20000)]
    commit(node, rows)
    compact(node)
    table, count = lake(node), len(files(node))
    assert count >= 16
    for name in "xy":
        low, high = sorted(row[name] for row in rows)[6000:6201:200]
        scan = table.scan(And(GreaterThanOrEqual(name, low), LessThan(name, high)))
        assert len(scan.plan_files()) <= count / 2
        assert scan.to_arrow().num_rows == 200
    assert compact(node) == []


def test_files_get_page_indexes_and_the_bloom_filters_asked_for(node):
    def excluded(column, value):
        [file] = files(node)
        query = "SELECT bool_and(bloom_filter_excludes) FROM parquet_bloom_probe(?, ?, ?)"
        return duckdb.execute(query, [local(file.file_path), column, value]).fetchone()[0]

    duckdb = duckdb_connection()
    create(node, properties={"write.parquet.bloom-filter-enabled.column.id": "true"})
    commit(node, [{"id": 2 * n, "name": f"name {2 * n}"} for n in range(1000)])
    compact(node)
    assert [excluded("id", 500), excluded("id", 501), excluded("name", "name 501")] == [False, True, False]
    [file] = files(node)
    chunk = pq.read_metadata(local(file.file_path)).row_group(0).column(0)
    assert chunk.has_column_index and chunk.has_offset_index
    assert compact(node) == []

    node.run("alter", "t", "--set", "write.parquet.bloom-filter-enabled.column.name=true")
    compact(node)
    assert [excluded("name", "name 500"), excluded("name", "name 501")] == [False, True]


def test_a_table_that_cannot_be_rewritten_says_why(node):
    create(node)
    commit(node, [{"id": 1}])
    table = lake(node)
    foreign.commit(table, foreign.data(table, [{"id": 2}], file_format=FileFormat.ORC))
    [report] = compact(node)
    assert report["summary"] == "left alone, since it has ORC files"
    assert len(files(node)) == 2


def test_a_damaged_file_fails_the_compaction_and_changes_nothing(node):
    create(node)
    commit(node, [{"id": 1}, {"id": 2}])
    [first] = files(node)
    commit(node, [{"id": 3}])
    [second] = (file for file in files(node) if file != first)
    first, second = path(first.file_path), path(second.file_path)
    first.write_bytes(second.read_bytes())
    node.forget_copies()
    reply = node.post("/api/v1/tables/t/compact")
    assert "another number of rows than its manifest says" in reply.json()["error"]["message"]
    assert set(first.parent.iterdir()) == {first, second} == {path(file.file_path) for file in files(node)}


@FORMATS
def test_compaction_under_traffic_loses_no_change(node, version):
    create(node, version, columns="id long, p int, v long", key="id", partition_by="p", sort_by="v")
    upserts = Upserts(node, 2000)
    upserts.commit(3000)
    is_done = threading.Event()

    def send():
        for step in itertools.count():
            upserts.send(30)
            if step % 3 == 0:
                node.flush("t")
            if is_done.is_set():
                return

    with ThreadPoolExecutor() as pool:
        sending = pool.submit(send)
        try:
            for _ in range(4):
                assert compact(node)
        finally:
            is_done.set()
        sending.result()
    assert by_id(node, "live") == upserts.rows
    assert not any(count for name, count in node.metrics().items() if "table_failures" in name)


def test_a_table_is_compacted_unasked(node):
    create(node, columns="id long, p int, v long", key="id", maintenance="true")
    upserts = Upserts(node, 500)
    upserts.commit(*[40] * 20)
    wait_until(lambda: totals(node)[0] < 5, what="small files to be merged")
    assert by_id(node) == upserts.rows


@pytest.mark.slow
def test_a_partition_that_falls_quiet_is_sorted_and_merged_with_no_further_commit(node):
    create(node, columns="id long", sort_by="id", commit_interval="1s", maintenance="true")
    commit(node, [{"id": 3}, {"id": 1}])
    commit(node, [{"id": 2}])
    wait_until(lambda: [stored(file, "id") for file in files(node)] == [[(1,), (2,), (3,)]])


@pytest.mark.slow
def test_more_rows_than_memory_are_sorted(start_node, tmp_path):
    node = start_node("--set", "tarn.maintenance=false", "--set", "worker.memory=256MiB")
    create(node, columns="id long, text string", sort_by="text")
    rows = "SELECT range AS id, repeat(md5(range::VARCHAR), 16) AS text FROM range(400000)"
    duckdb_connection().execute(f"COPY ({rows}) TO '{tmp_path}/rows.parquet'")
    node.run("load", "t", tmp_path / "rows.parquet")
    checksum = "SELECT count(*) AS n, bit_xor(hash(id, text))::VARCHAR AS sum FROM t"
    before = node.sql(checksum)
    compact(node)
    assert node.sql(checksum) == before
    parts = sorted([text[:32] for (text,) in stored(file, "text")] for file in files(node))
    texts = list(itertools.chain(*parts))
    assert texts == sorted(texts)


def test_sql_reads_one_large_file_once(node):
    create(node, columns="id long", key="id", changelog="false")
    commit(node, [{"id": n} for n in range(140000)])
    commit(node, [{"id": 0}])
    compact(node)
    assert totals(node) == (1, 0)
    query = "SELECT count(*) AS rows, min(id) AS first FROM t"
    assert node.sql(query) == [{"rows": 140000, "first": 0}]
    assert node.sql("SELECT count(*) AS rows FROM t") == [{"rows": 140000}]
    node.produce("t", [({"id": 0}, None)])
    assert node.sql(query) == [{"rows": 139999, "first": 1}]
    assert node.sql("FROM t ORDER BY id DESC LIMIT 2") == [{"id": 139999}, {"id": 139998}]
