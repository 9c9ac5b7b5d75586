"""Position deletes, deletion vectors and row lineage, as PyIceberg and Spark see them."""

import math
import random
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from pyiceberg.manifest import DataFileContent
from pyiceberg.table.puffin import PuffinFile

from harness.files import local

pytestmark = pytest.mark.unmaintained

FORMATS = pytest.mark.parametrize("version", [2, 3])
LAYOUTS = pytest.mark.parametrize("partition_by", ["", "zone"], ids=["unpartitioned", "partitioned"])
ZONES = ["north", "south/east", None]


class Stock:
    """A keyed table that only a flush commits, and the rows that it should have."""

    def __init__(self, node, version, partition_by=""):
        self.node = node
        self.random = random.Random(version)
        self.rows = {"live": {}, "lake": {}}
        settings = {
            "tarn.columns": "id long, zone string, count long",
            "tarn.key": "id",
            "tarn.changelog": "false",
            "tarn.commit-interval": "1h",
            "format-version": str(version),
        }
        node.create("stock", settings | ({"tarn.partition-by": partition_by} if partition_by else {}))

    def put(self, ids, zones=ZONES):
        rows = [
            {"id": n, "zone": self.random.choice(zones), "count": self.random.getrandbits(40)} for n in ids
        ]
        self.node.produce("stock", rows)
        self.rows["live"].update((row["id"], row) for row in rows)

    def delete(self, ids):
        self.node.produce("stock", [({"id": n}, None) for n in ids])
        for n in ids:
            self.rows["live"].pop(n, None)

    def churn(self, keys=300):
        self.put(self.random.choices(range(keys), k=keys // 5))
        self.delete(self.random.choices(range(keys), k=keys // 30))

    def commit(self):
        self.node.flush("stock")
        self.rows["lake"] = dict(self.rows["live"])

    def check(self, read, warehouses=("lake", "live")):
        for warehouse in warehouses:
            expected = [row for _, row in sorted(self.rows[warehouse].items())]
            assert sorted(read(warehouse), key=lambda row: row["id"]) == expected, warehouse

    def pyiceberg(self, warehouse):
        return self.node.rows("stock", warehouse, selected_fields=("id", "zone", "count"))

    def snapshot(self, warehouse="lake"):
        return Snapshot(self.node.table("stock", warehouse))


class Snapshot:
    def __init__(self, table):
        head = table.current_snapshot()
        self.operation = head.summary.operation.value
        self.counts = Counter(
            {k: int(v) for k, v in head.summary.additional_properties.items() if v.isdigit()}
        )
        self.manifests = head.manifests(table.io)
        files = [entry.data_file for each in self.manifests for entry in each.fetch_manifest_entry(table.io)]
        self.data = [file for file in files if file.content == DataFileContent.DATA]
        self.deletes = [file for file in files if file.content != DataFileContent.DATA]

    def totals(self):
        return {
            "data-files": len(self.data),
            "records": sum(file.record_count for file in self.data),
            "delete-files": len(self.deletes),
            "position-deletes": sum(file.record_count for file in self.deletes),
        }


@pytest.mark.slow
@FORMATS
@LAYOUTS
def test_constant_updates_leave_few_files_and_true_summaries(node, version, partition_by):
    stock = Stock(node, version, partition_by)
    stock.put(range(300))
    stock.commit()
    before = stock.snapshot()
    assert before.operation == "append"

    for commit in range(12):
        for _ in range(3 if commit in (0, 6) else 0):
            stock.churn()
            stock.check(stock.pyiceberg, ["live"])
        stock.churn()
        if commit == 8:
            node.restart()
        stock.commit()

        after = stock.snapshot()
        assert after.operation == "overwrite"
        for name, total in after.totals().items():
            lost = after.counts[f"deleted-{name}"] + after.counts[f"removed-{name}"]
            assert after.counts[f"total-{name}"] == total
            assert before.totals()[name] + after.counts[f"added-{name}"] - lost == total
        assert after.totals()["records"] - after.totals()["position-deletes"] == len(stock.rows["lake"])
        assert len(after.deletes) <= len(after.data)
        assert len(after.manifests) <= 2 * (1 + math.log2(len(after.data)))
        before = after
    stock.check(stock.pyiceberg)


@FORMATS
def test_a_file_with_no_rows_left_goes_with_its_deletes(node, version):
    stock = Stock(node, version)
    for ids in (range(10), range(10, 20), [3]):
        stock.put(ids)
        stock.commit()
    assert stock.snapshot().totals() == {
        "data-files": 3,
        "records": 21,
        "delete-files": 1,
        "position-deletes": 1,
    }

    stock.delete(range(10))
    stock.check(stock.pyiceberg)
    stock.commit()
    after = stock.snapshot()
    assert after.operation == "delete"
    assert after.totals() == {"data-files": 1, "records": 10, "delete-files": 0, "position-deletes": 0}
    stock.check(stock.pyiceberg)

    table = node.table("stock", "lake")
    assert table.scan(snapshot_id=table.snapshots()[-2].snapshot_id).to_arrow().num_rows == 20


def test_a_position_delete_file_is_sorted_and_absorbs_the_last(node):
    stock = Stock(node, 2)
    stock.put(range(10))
    for ids in ([], [7, 2], [5]):
        stock.delete(ids)
        stock.commit()

    (data,), (deletes,) = stock.snapshot().data, stock.snapshot().deletes
    rows = pq.read_table(local(deletes.file_path), page_checksum_verification=True)
    assert rows.to_pylist() == [{"file_path": data.file_path, "pos": pos} for pos in (2, 5, 7)]
    assert [field.metadata[b"PARQUET:field_id"] for field in rows.schema] == [b"2147483546", b"2147483545"]
    assert deletes.lower_bounds[2147483546] == deletes.upper_bounds[2147483546] == data.file_path.encode()


def test_a_commits_vectors_share_one_puffin_file(node):
    stock = Stock(node, 3)
    for ids in (range(10), range(10, 20), [2], [7, 11]):
        stock.put(ids)
        stock.commit()

    (path,) = {file.file_path for file in stock.snapshot().deletes}
    blobs = PuffinFile(Path(local(path)).read_bytes()).footer.blobs
    assert sorted((blob.type, blob.properties["cardinality"]) for blob in blobs) == [
        ("deletion-vector-v1", "1"),
        ("deletion-vector-v1", "2"),
    ]


def touch_many_files(node):
    """More data files than get a delete file each, in few partitions."""
    stock = Stock(node, 2, "zone")
    zones = [f"z{n}" for n in range(40)]
    for first in range(0, 4000, 400):
        stock.put(range(first, first + 400), zones)
        stock.commit()
    for _ in range(2):
        stock.delete(stock.random.sample(range(4000), 1000))
        stock.commit()
        assert 256 < stock.snapshot().counts["added-delete-files"] <= 256 + len(zones)
    return stock


def test_lightly_touched_files_share_a_delete_file(node):
    stock = touch_many_files(node)
    stock.check(stock.pyiceberg, ["lake"])


def check_truncate(node, version, read_ids):
    settings = {"tarn.format": "debezium", "tarn.key": "id", "tarn.commit-interval": "1h"}
    node.create("mirror", settings | {"format-version": str(version)})

    def put(*ids):
        node.produce("mirror", [({"id": n}, {"op": "c", "after": {"id": n, "batch": len(ids)}}) for n in ids])

    for ids in ((1, 2, 3), (2,)):
        put(*ids)
        node.flush("mirror")
    node.produce("mirror", [{"op": "t"}])
    assert (read_ids("lake"), read_ids("live")) == ([1, 2, 3], [])
    put(3)
    assert read_ids("live") == [3]
    node.flush("mirror")
    assert read_ids("lake") == [3]
    after = Snapshot(node.table("mirror", "lake"))
    assert (after.operation, after.counts["deleted-data-files"], after.deletes) == ("overwrite", 2, [])


@FORMATS
def test_a_truncate_removes_every_file(node, version):
    check_truncate(
        node, version, lambda warehouse: sorted(row["id"] for row in node.rows("mirror", warehouse))
    )


def test_an_append_table_in_format_3_numbers_its_rows(node):
    node.create("log", {"format-version": "3", "tarn.commit-interval": "1h"})
    for first in range(0, 50, 10):
        node.flush("log")
        node.produce("log", [{"id": n} for n in range(first, first + 10)])

    for warehouse, count in (("lake", 40), ("live", 50)):
        table = node.table("log", warehouse)
        assert (table.format_version, table.metadata.next_row_id) == (3, count)
        assert [(s.first_row_id, s.added_rows) for s in table.snapshots()] == [
            (n, 10) for n in range(0, count, 10)
        ]
        assert [row["id"] for row in node.rows("log", warehouse)] == list(range(count))


@pytest.mark.slow
@pytest.mark.timeout(600)
class TestSpark:
    @staticmethod
    def reader(node, spark, columns="id, zone, count", table="stock"):
        catalogs = {name: spark.catalog(node, name) for name in ("lake", "live")}
        return lambda warehouse: spark.sql(f"SELECT {columns} FROM {catalogs[warehouse]}.default.{table}")

    @FORMATS
    @LAYOUTS
    def test_rows_are_right(self, node, spark, version, partition_by):
        stock = Stock(node, version, partition_by)
        read = self.reader(node, spark)
        stock.put(range(300))
        for _ in range(4):
            stock.commit()
            stock.churn()
        for _ in range(2):
            stock.check(read)
            stock.churn()
        stock.delete(range(1, 300))
        stock.commit()
        stock.check(read)

    @FORMATS
    def test_a_truncate_reads(self, node, spark, version):
        read = self.reader(node, spark, "id", "mirror")
        check_truncate(node, version, lambda warehouse: sorted(row["id"] for row in read(warehouse)))

    def test_shared_delete_files_read(self, node, spark):
        touch_many_files(node).check(self.reader(node, spark), ["lake"])

    @LAYOUTS
    def test_an_updated_row_keeps_its_id(self, node, spark, partition_by):
        stock = Stock(node, 3, partition_by)
        read = self.reader(node, spark, "id, _row_id, _last_updated_sequence_number AS sequence")
        stock.put(range(20))
        stock.commit()
        first_ids = {row["id"]: row["_row_id"] for row in read("lake")}
        assert sorted(first_ids.values()) == list(range(20))

        stock.put([1, 2, 20])
        stock.delete([3])
        stock.commit()
        stock.put([2, 3, 4])
        for warehouse in ("live", "lake"):
            rows = {row["id"]: row for row in read(warehouse)}
            sequences = dict.fromkeys(range(21), 1) | {1: 2, 20: 2, 2: 3, 3: 3, 4: 3}
            assert {n: row["sequence"] for n, row in rows.items()} == sequences
            assert {n for n, row in rows.items() if row["_row_id"] != first_ids.get(n)} == {3, 20}
            assert len({row["_row_id"] for row in rows.values()}) == len(rows)
            stock.commit()

    def test_an_append_tables_row_ids_outlast_manifest_merges(self, node, spark):
        node.create("log", {"format-version": "3", "tarn.commit-interval": "1h"})
        for first in range(0, 60, 10):
            node.flush("log")
            node.produce("log", [{"id": n} for n in range(first, first + 10)])
        read = self.reader(node, spark, "id, _row_id", "log")
        for warehouse, count in (("lake", 50), ("live", 60)):
            assert sorted((row["id"], row["_row_id"]) for row in read(warehouse)) == [
                (n, n) for n in range(count)
            ]
