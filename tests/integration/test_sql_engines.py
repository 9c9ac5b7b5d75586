"""SQL gives the rows that Spark and Flink see in the tables that they wrote."""

import json

import pytest

from harness import flink

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]


def spark_rows(spark, query):
    rows = spark.sql(f"SELECT to_json(struct(*), map('ignoreNullFields', 'false')) AS text FROM ({query})")
    return sorted((json.loads(row["text"]) for row in rows), key=lambda row: row["id"])


@pytest.mark.parametrize("version", [1, 2, 3])
def test_every_snapshot_that_spark_wrote(start_node, spark, version):
    node = start_node("--set", "tarn.maintenance=false")
    catalog = spark.catalog(node, "lake")
    table = f"{catalog}.db.t"
    mode = "copy-on-write" if version == 1 else "merge-on-read"
    modes = ", ".join(f"'write.{verb}.mode' = '{mode}'" for verb in ("delete", "update", "merge"))
    steps = [
        f"CREATE NAMESPACE {catalog}.db",
        f"""CREATE TABLE {table} (id int, p string, f float, n decimal(9,2), d date,
                s struct<a: int, b: string>, l array<struct<x: int>>, m map<string, int>)
            USING iceberg PARTITIONED BY (p, bucket(2, id))
            TBLPROPERTIES ('format-version' = '{version}', {modes})""",
        f"""INSERT INTO {table} SELECT id, nullif('p' || id % 3, 'p0'), id / 4, id / 4,
                date_from_unix_date(id), named_struct('a', id, 'b', 'b' || id),
                array(named_struct('x', id)), map('k', id) FROM range(60)""",
        f"DELETE FROM {table} WHERE id % 7 = 0",
        f"ALTER TABLE {table} ALTER COLUMN id TYPE bigint",
        f"ALTER TABLE {table} ALTER COLUMN f TYPE double",
        f"ALTER TABLE {table} ALTER COLUMN n TYPE decimal(20,2)",
        f"ALTER TABLE {table} RENAME COLUMN l.element.x TO y",
        f"ALTER TABLE {table} DROP COLUMN s.b",
        f"ALTER TABLE {table} ADD COLUMN s.b int",
        f"ALTER TABLE {table} DROP PARTITION FIELD bucket(2, id)",
        f"UPDATE {table} SET s.b = 1, f = -1 WHERE id % 5 = 0",
        f"DELETE FROM {table} WHERE id % 11 = 0",
        f"CALL {catalog}.system.rewrite_manifests('db.t')",
    ]
    for step in steps:
        spark.sql(step)

    assert node.sql("FROM db.t ORDER BY id") == spark_rows(spark, f"SELECT * FROM {table}")
    selective = "WHERE p = 'p1' AND id > 30"
    assert node.sql(f"FROM db.t {selective} ORDER BY id") == spark_rows(
        spark, f"SELECT * FROM {table} {selective}"
    )
    snapshots = [row["snapshot_id"] for row in spark.sql(f"SELECT snapshot_id FROM {table}.snapshots")]
    assert len(snapshots) >= 4
    for snapshot in snapshots:
        expected = spark_rows(spark, f"SELECT * FROM {table} VERSION AS OF {snapshot}")
        assert node.sql("FROM db.t ORDER BY id", "--at", str(snapshot)) == expected


@pytest.mark.local_only("Spark writes the folder with Hadoop's file system")
def test_a_hive_folder_that_spark_added(start_node, spark, tmp_path):
    folder = tmp_path / "hive"
    node = start_node("--set", f"storage.roots={folder}")
    catalog = spark.catalog(node, "lake")
    rows = """SELECT id, timestamp_seconds(id * 3600) AS at, array(id, NULL) AS l,
                  array(named_struct('x', id)) AS ls, map('k', id) AS m,
                  cast(id / 4 AS decimal(9,2)) AS n, 'p' || id % 2 AS p FROM range(4)"""
    writer = spark.session.sql(rows).write.partitionBy("p")
    spark.session.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    writer.mode("overwrite").parquet(str(folder))
    spark.session.conf.unset("spark.sql.parquet.writeLegacyFormat")
    spark.sql(f"CREATE NAMESPACE {catalog}.db")
    spark.sql(f"CREATE TABLE {catalog}.db.t USING iceberg PARTITIONED BY (p) AS {rows} LIMIT 0")
    spark.sql(f"CALL {catalog}.system.add_files('db.t', '`parquet`.`{folder}`')")

    assert node.sql("SET TimeZone = 'Asia/Tokyo'; FROM db.t ORDER BY id") == [
        {"id": n, "at": f"1970-01-01T{9 + n:02}:00:00+09:00", "l": [n, None], "ls": [{"x": n}], "m": {"k": n}}
        | {"n": n / 4, "p": f"p{n % 2}"}
        for n in range(4)
    ]


def test_flinks_upserts(start_node, tmp_path):
    node = start_node("--set", "tarn.maintenance=false")
    options = f"'type' = 'iceberg', 'catalog-type' = 'rest', 'uri' = '{node.url}', 'cache-enabled' = 'false'"
    numbers = "'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '99'"
    flink.sql(
        tmp_path,
        f"CREATE CATALOG lake WITH ({options})",
        "CREATE DATABASE lake.db",
        f"CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', {numbers})",
        """CREATE TABLE lake.db.t (id BIGINT, p STRING, v BIGINT, PRIMARY KEY (id, p) NOT ENFORCED)
            PARTITIONED BY (p) WITH ('write.upsert.enabled' = 'true')""",
        "INSERT INTO lake.db.t SELECT MOD(n, 30), 'p' || CAST(MOD(n, 2) AS STRING), n FROM numbers",
        "INSERT INTO lake.db.t VALUES (1, 'p1', -1), (2, 'p1', -2), (4, 'p0', -4)",
        "SELECT '{}'",
    )
    assert int(node.table("db.t", "lake").current_snapshot().summary["total-equality-deletes"]) > 0
    expected = {(n % 30, f"p{n % 2}"): n for n in range(100)} | {(1, "p1"): -1, (2, "p1"): -2, (4, "p0"): -4}
    assert {(row["id"], row["p"]): row["v"] for row in node.sql("FROM db.t")} == expected
    assert node.sql("SELECT count(*) AS n FROM db.t") == [{"n": len(expected)}]
