"""Engines on a keyed table on S3, each set up by the lines on its own page."""

import os
import re

import fsspec
import pytest

from harness.environment import ROOT
from harness.manual import blocks
from harness.s3 import READER
from harness.trino import Trino

QUERY = "SELECT id, item FROM tarn.shop.orders ORDER BY id"


def snippet(node, page, words):
    [code] = [block.code for block in blocks(f"docs/clients/{page}.md", node) if words in block.code]
    return code


class Orders:
    """Has replaced and deleted rows, both in its commits and in its live tail."""

    def __init__(self, node):
        self.node, self.items = node, {}
        settings = {"tarn.columns": "id long, item string", "tarn.partition-by": "bucket(2, id)"}
        node.create("shop.orders", settings | {"tarn.key": "id", "tarn.commit-interval": "1h"})
        for changes in [dict.fromkeys(range(8), "tea"), {1: "rice", 2: None}]:
            self.change(changes)
            node.flush("shop.orders")
        node.run("hold", "shop.orders", "--for", "10m")
        self.change({3: "salt", 4: None, 8: "oil"})

    def change(self, items):
        records = [({"id": key}, item and {"id": key, "item": item}) for key, item in items.items()]
        self.node.produce("shop.orders", records)
        self.items |= items

    def check(self, read):
        """`read` gives the sorted rows. It must see each change at once, and cause no commit."""
        committed = self.node.table("shop.orders", "lake").metadata_location
        for changes in [{}, {8: "milk", 5: None}]:
            self.change(changes)
            assert read() == [[key, item] for key, item in sorted(self.items.items()) if item]
        assert self.node.table("shop.orders", "lake").metadata_location == committed


@pytest.fixture
def node(start_s3_node):
    """It has no keys to give."""
    return start_s3_node(environment={"TARN_S3_READER_KEY_ID": "", "TARN_S3_READER_SECRET": ""})


def test_pyiceberg_reads_live(node, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {})  # Undoes the snippet's change afterwards.

    def read():
        printed = []
        exec(snippet(node, "pyiceberg", 'remote-signing"}'), {"print": printed.append})
        return sorted([row["id"], row["item"]] for row in printed[0].to_pylist())

    Orders(node).check(read)


@pytest.mark.slow
def test_spark_reads_live(node, spark):
    settings = dict(line.split() for line in snippet(node, "spark", "# Spark").splitlines()[1:])
    installed = re.findall(r"^org\S+", (ROOT / "scripts/deps/maven-spark.txt").read_text(), re.MULTILINE)
    assert settings.pop("spark.jars.packages").split(",") == installed
    for name, value in settings.items():
        spark.session.conf.set(name, value)
    Orders(node).check(lambda: [[row["id"], row["item"]] for row in spark.sql(QUERY)])


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_trino_reads_live(node, s3, tmp_path):
    environment = os.environ | s3.environment(keys=READER)
    with Trino(tmp_path / "trino", snippet(node, "trino", "# Trino"), environment) as trino:
        Orders(node).check(lambda: trino.sql(snippet(node, "trino", "SELECT")))


@pytest.mark.slow
def test_spark_writes_and_cleans_up_by_signatures(node, s3, spark):
    catalog = spark.catalog(node, "lake")
    table = f"{catalog}.default.t"
    # Random text, so that the file is uploaded in parts.
    spark.session.conf.set(f"spark.sql.catalog.{catalog}.s3.multipart.part-size-bytes", 5 << 20)
    rows = "SELECT id, concat(uuid(), uuid()) AS text, 'a b+&é' AS p FROM range(0, 300000, 1, 1)"
    spark.sql(f"CREATE TABLE {table} USING iceberg PARTITIONED BY (p) AS {rows}")
    assert max(s3.objects().values()) > 8 << 20 and not s3.uploads()
    spark.sql(f"DELETE FROM {table} WHERE id >= 3")
    spark.sql(f"ALTER TABLE {table} SET TBLPROPERTIES ('tarn.key' = 'id,p')")
    node.produce("t", [{"id": 1, "text": "produced", "p": "a b+&é"}])
    node.run("hold", "t", "--for", "10m")
    spark.sql(f"UPDATE {table} SET text = 'updated' WHERE id <> 1")
    assert [row["text"] for row in node.sql("FROM t ORDER BY id")] == ["updated", "produced", "updated"]

    folder = node.table("t", "lake").location().removeprefix(f"{s3.url}/")
    s3.put(f"{folder}/data/stray", b"x")
    actions = spark.session._jvm.org.apache.iceberg.spark
    loaded = actions.Spark3Util.loadIcebergTable(spark.session._jsparkSession, table)
    sweep = actions.actions.SparkActions.get().deleteOrphanFiles(loaded)
    sweep.usePrefixListing(True).olderThan(1 << 62).execute()
    assert f"{folder}/data/stray" not in s3.objects() and len(node.sql("FROM t")) == 3

    spark.sql(f"DROP TABLE {table} PURGE")
    assert not s3.objects(f"{folder}/data/")
