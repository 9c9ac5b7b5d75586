"""`tarn adopt`: another owner's table becomes a topic, and none of its files changes."""

import gzip
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.schema import Schema
from pyiceberg.types import LongType, NestedField, StringType

from harness import clients, files, foreign
from harness.environment import TARN
from harness.node import wait_until

SCHEMA = Schema(NestedField(1, "id", LongType()), NestedField(2, "name", StringType()))


@pytest.fixture
def lake(outer_root):
    return outer_root


@pytest.fixture
def node(start_node, lake):
    return start_node("--set", f"storage.roots={lake}", "--set", "live.lease=1s")


def contents(folder):
    return {path: path.read_bytes() for path in files.under(folder)}


def pairs(node, topic="shop.t", **scan):
    return sorted((row["id"], row["name"]) for row in node.rows(topic, **scan))


def begin(node, lake, *rows, schema=SCHEMA, spell=files.uri, **properties):
    """The node serves as the former owner's catalog, until `leave`."""
    properties = {"tarn.maintenance": "false", **properties}
    table = node.catalog("lake").create_table("default.old", schema, spell(lake / "t"), properties=properties)
    records = [{"id": number, "name": name} for number, name in rows]
    table.append(pa.Table.from_pylist(records, table.schema().as_arrow()))
    return table


def leave(table, lake, **changes):
    """Leaves it as a Hadoop table with compressed metadata and a stale hint."""
    table.refresh().catalog.drop_table("default.old")
    metadata = json.loads(files.path(table.metadata_location).read_text()) | {"properties": {}} | changes
    (lake / "t/metadata/v9.metadata.json").write_text("{}")
    (lake / "t/metadata/version-hint.text").write_text("9")
    (lake / "t/metadata/v10.gz.metadata.json").write_bytes(gzip.compress(json.dumps(metadata).encode()))
    return lake / "t"


def upserted(node, lake):
    """As Flink leaves one. Its rows are 1c, 3d, 3e and 4x."""
    table = begin(node, lake, (1, "a"), (2, "b"), (3, "d"), (4, "x"))
    table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "first").commit()
    deletes = foreign.equality_deletes(table, ["id"], [{"id": 1}, {"id": 2}])
    foreign.commit(table, deletes, foreign.data(table, [{"id": 1, "name": "c"}, {"id": 3, "name": "e"}]))
    return table


def adopt(node, source, *flags, status=0):
    done = node.cli("adopt", "shop.t", source, "--json", *flags, status=status)
    return json.loads(done.stdout or done.stderr)


def topics(node):
    return [table["name"] for table in node.get("/api/v1/tables").json()["tables"]]


@pytest.mark.parametrize("version", [2, 3])
def test_a_keyed_table_loses_equality_deletes_and_duplicates(node, lake, version):
    upgrade = {"format-version": 3, "next-row-id": 0} if version == 3 else {}
    source = leave(upserted(node, lake), lake, **upgrade)
    before = contents(lake)
    plan = adopt(node, source, "--key", "id", "--dry-run")
    assert (plan["result"], plan["equality_delete_files"], plan["duplicate_rows"]) == ("valid", 1, 1)
    assert topics(node) == []
    assert "1 row to delete" in node.run("adopt", "shop.t", source, "--key", "id")
    assert pairs(node) == [(1, "c"), (3, "e"), (4, "x")]
    node.produce("shop.t", [{"id": 3, "name": "f"}, {"id": 5, "name": "g"}])
    node.restart()
    node.run("compact", "shop.t")
    assert pairs(node) == [(1, "c"), (3, "f"), (4, "x"), (5, "g")]
    first = node.table("shop.t", "lake").refs()["first"].snapshot_id
    assert pairs(node, warehouse="lake", snapshot_id=first) == [(1, "a"), (2, "b"), (3, "d"), (4, "x")]
    assert adopt(node, source, "--key", "id")["result"] == "unchanged"
    assert "other settings" in adopt(node, source, status=1)["error"]["message"]
    node.run("drop", "shop.t")
    assert contents(lake) == before


def test_the_highest_sequence_of_a_key_stays(node, lake):
    table = begin(node, lake, (1, "z"), (1, "m"), (2, "a"), (3, "k"), (4, None))
    foreign.commit(table, foreign.data(table, [{"id": 1, "name": "b"}, {"id": 2, "name": "c"}]))
    foreign.commit(table, foreign.data(table, [{"id": 3, "name": None}, {"id": 4, "name": None}]))
    source = leave(table, lake)
    typo = adopt(node, source, "--key", "id", "--sequence", "nmae", status=1)
    assert 'no column "nmae"' in typo["error"]["message"]
    assert adopt(node, source, "--key", "id", "--sequence", "name")["duplicate_rows"] == 5
    node.produce("shop.t", [{"id": 1, "name": "y"}, {"id": 2, "name": "d"}])
    assert pairs(node) == [(1, "z"), (2, "d"), (3, "k"), (4, None)]


def test_a_table_too_large_for_a_query_or_one_batch(start_node, lake):
    """A key's rows meet in the index on disk, and no time limit holds."""
    node = start_node("--set", f"storage.roots={lake}", "--set", "worker.time-limit=100ms")
    table, count = begin(node, lake, (0, "a")), 300_000
    for names in ("b", "c"), ("c", "a"):
        rows = pa.table({"id": range(count), "name": names * (count // 2)}, table.schema().as_arrow())
        table.append(rows)
    answer = adopt(node, leave(table, lake), "--key", "id", "--sequence", "name", "--changelog", "false")
    assert answer["duplicate_rows"] == count + 1
    rows = node.table("shop.t", "lake").scan().to_arrow()
    assert rows["name"].value_counts().to_pylist() == [{"values": "c", "counts": count}]


def test_a_file_that_is_not_the_newest_is_pointed_out(node, lake):
    table = upserted(node, lake)
    old, new = table.metadata.metadata_log[-1].metadata_file, table.metadata_location
    assert new.rsplit("/", 1)[1] in adopt(node, old, "--dry-run")["notes"][0]
    assert "newer" not in str(adopt(node, new, "--dry-run")["notes"])


def test_an_unkeyed_table_loses_only_its_equality_deletes(node, lake):
    adopt(node, leave(upserted(node, lake), lake))
    node.produce("shop.t", [{"id": 1, "name": "f"}])
    assert pairs(node) == [(1, "c"), (1, "f"), (3, "d"), (3, "e"), (4, "x")]


def test_identifier_fields_key_a_table_of_format_1_with_plain_paths(node, lake):
    fields = NestedField(1, "id", LongType(), required=True), SCHEMA.fields[1]
    schema = Schema(*fields, identifier_field_ids=[1])
    table = begin(
        node, lake, (1, "a"), (1, "b"), (2, "c"), schema=schema, spell=str, **{"format-version": "1"}
    )
    source = leave(table, lake)
    assert "identifier fields (id)" in adopt(node, source, "--dry-run")["notes"][0]
    assert adopt(node, source, "--identifier-key")["key"] == ["id"]
    node.produce("shop.t", [{"id": 2, "name": "d"}])
    node.flush("shop.t")
    assert pairs(node) == [(1, "b"), (2, "d")]
    assert "compaction" in node.run("compact", "shop.t")
    assert pairs(node) == [(1, "b"), (2, "d")]


def test_tarns_own_files_expire_and_the_former_owners_stay(node, lake):
    source = leave(begin(node, lake, (1, "a")), lake)
    before = contents(lake)
    adopt(node, source, "--set", "tarn.max-snapshots=1")
    for number in range(2, 5):
        node.produce("shop.t", [{"id": number, "name": "b"}])
        node.flush("shop.t")
    folder = files.path(node.table("shop.t").location())
    wait_until(lambda: node.run("compact", "shop.t") and len(files.under(folder / "data")) == 1)
    assert pairs(node) == [(1, "a"), (2, "b"), (3, "b"), (4, "b")]
    assert contents(lake) == before


def test_history_that_would_expire_is_pointed_out(node, lake):
    source = leave(upserted(node, lake), lake, refs={})
    age = "history.expire.max-snapshot-age-ms=1"
    for flags, count in [([], 0), (["--set", age], 1), (["--set", age, "--set", "gc.enabled=false"], 0)]:
        notes = adopt(node, source, "--dry-run", *flags)["notes"]
        assert sum("expire 1 of" in note for note in notes) == count


def test_a_dry_run_names_each_obstacle_and_nothing_is_adopted(node, lake):
    table = begin(node, lake, (1, "a"))
    rows = [{"id": 2, "name": "b"}]
    orc = foreign.data(table, rows, file_format="ORC")
    foreign.commit(table, orc, foreign.data(table, rows, file_path=f"{files.uri(lake)}2/far.parquet"))
    source = leave(table, lake)
    hints = [obstacle["hint"] for obstacle in adopt(node, source, "--dry-run", status=1)["obstacles"]]
    assert len(hints) == 2 and "rewrite_data_files" in hints[0] and "storage.roots" in hints[1]
    assert "ORC" in adopt(node, source, status=1)["error"]["message"]
    assert topics(node) == []


def test_bad_sources_and_keys_are_refused(node, lake):
    table = begin(node, lake, (None, "a"))
    assert "only its catalog knows" in adopt(node, lake / "t", status=1)["error"]["message"]
    source = leave(table, lake)
    whole = (source / "metadata/v10.gz.metadata.json").read_bytes()
    (lake / "cut.metadata.json").write_bytes(whole[:-20])
    secret = json.loads(gzip.decompress(whole)) | {"properties": {"encryption.key-id": "k"}}
    (lake / "secret.metadata.json").write_text(json.dumps(secret))
    for arguments, words in [
        ([source, "--key", "id"], "no value for the key"),
        ([source, "--key", "nope"], "columns that it has"),
        ([source, "--identifier-key"], "no top-level identifier"),
        ([source, "--partition-by", "id"], "keeps its own"),
        ([lake.parent / "far"], "storage.roots"),
        (["gs://bucket/t"], "neither a full path nor on S3"),
        (["no/such/folder"], "neither a full path nor on S3"),
        ([lake / "cut.metadata.json"], "damaged"),
        ([lake / "secret.metadata.json"], "encrypted"),
        ([lake / "none"], "no table's metadata"),
    ]:
        assert words in adopt(node, *arguments, status=1)["error"]["message"]
    assert node.post("/api/v1/tables/shop.t/adopt", json={"source": 1}).status_code == 400
    assert topics(node) == []


def test_evolved_columns_and_specs_and_files_without_field_ids(node, lake):
    table = begin(node, lake, (1, "a"), (2, "b"))
    files.write_parquet(pa.table({"id": [3], "name": ["c"]}), lake / "plain.parquet")
    table.add_files([files.uri(lake / "plain.parquet")])
    table.update_schema().add_column("zone", StringType()).commit()
    table.update_spec().add_identity("zone").commit()
    table.append(pa.Table.from_pylist([{"id": 2, "name": "d", "zone": "eu"}], table.schema().as_arrow()))
    table.update_schema().rename_column("name", "label").commit()
    mapping = {name: text for name, text in table.properties.items() if "name-mapping" in name}
    assert adopt(node, leave(table, lake, properties=mapping), "--key", "id")["duplicate_rows"] == 1
    assert json.loads(node.run("get", "shop.t", "3", "--json"))[0]["label"] == "c"
    node.produce("shop.t", [{"id": 1, "label": "e", "zone": "us", "more": 7}])
    for _ in range(2):
        rows = sorted((row["id"], row["label"], row["zone"], row["more"]) for row in node.rows("shop.t"))
        assert rows == [(1, "e", "us", 7), (2, "d", "eu", None), (3, "c", None, None)]
        node.run("compact", "shop.t")


def test_a_killed_adoption_leaves_the_whole_table_or_none(node, lake):
    source = leave(upserted(node, lake), lake)
    before = contents(lake)
    tables = node.store / "tables/shop"
    with ThreadPoolExecutor() as pool:
        pool.submit(node.cli, "adopt", "shop.t", source, "--key", "id", status=None)
        wait_until(lambda: files.under(tables))
        node.kill()
    node.start()
    assert adopt(node, source, "--key", "id")["result"] in ("adopted", "unchanged")
    assert pairs(node) == [(1, "c"), (3, "e"), (4, "x")]
    own = files.uri(files.path(node.table("shop.t", "lake").location()))
    wait_until(
        lambda: all(uri.startswith(own) for uri in map(files.uri, files.under(tables)) if "/t-" in uri)
    )
    assert contents(lake) == before


def test_a_rest_catalog_is_asked_and_left_as_it_is(start_node, lake):
    roots = ["--set", f"storage.roots={lake}"]
    former = start_node(*roots)
    file = upserted(former, lake).metadata_location
    node = start_node(*roots, "--set", f"catalog.main.uri={former.url}", "--set", "catalog.main.token=hush")
    assert "--table" in adopt(node, former.url, status=1)["error"]["hint"]
    assert "hush" not in str(adopt(node, former.url.replace("//", "//me:hush@"), status=1))
    assert adopt(node, f"{former.url}?warehouse=lake", "--table", "old", "--dry-run")["result"] == "valid"
    assert adopt(node, "main", "--table", "default.old", "--key", "id")["metadata_location"] == file
    node.produce("shop.t", [{"id": 4, "name": "y"}])
    assert pairs(node) == [(1, "c"), (3, "e"), (4, "y")]
    assert "hush" not in node.get("/v1/lake/namespaces/shop/tables/t").text + node.log()
    assert former.table("old", "lake").metadata_location == file


def test_another_nodes_table_keeps_its_key_but_not_its_publishing(start_node):
    former = start_node()
    former.run("create", "shop.t", "--key", "id", "--sequence", "name", "--set", "tarn.publish=theirs")
    former.produce("shop.t", [{"id": 1, "name": "m"}, {"id": 2, "name": "m"}])
    former.flush("shop.t")
    file = former.table("shop.t", "lake").metadata_location
    former.stop()
    node = start_node("--set", f"storage.roots={former.store}")
    assert adopt(node, file)["key"] == ["id"]
    node.produce("shop.t", [{"id": 1, "name": "a"}, {"id": 2, "name": "z"}])
    assert pairs(node) == [(1, "m"), (2, "z")] and "publish" not in node.run("jobs")


def test_a_table_on_s3(start_node, s3):
    former = start_node("--set", "tarn.maintenance=false")
    table = former.catalog("lake").create_table("default.old", SCHEMA)
    foreign.commit(table, foreign.data(table, [{"id": n, "name": "a"} for n in (1, 2, 3, 3)]))
    foreign.commit(table, foreign.equality_deletes(table, ["id"], [{"id": 1}]))
    former.stop()
    arguments = [TARN, "move", f"{s3.url}/theirs", "--data", former.data]
    clients.run_command(arguments, environment=os.environ | s3.environment())
    file = table.metadata_location.replace(f"file://{former.data}/store", f"{s3.url}/theirs")
    before = s3.objects("theirs/")
    flags = ["--storage", f"{s3.url}/ours", "--set", f"storage.roots={s3.url}"]
    node = start_node(*flags, environment=s3.environment())
    assert adopt(node, file.replace("s3://", "s3a://"), "--key", "id")["duplicate_rows"] == 1
    node.produce("shop.t", [{"id": 2, "name": "b"}])
    for command in ("flush", "compact"):
        node.run(command, "shop.t")
        table = files.static_table(node.table("shop.t", "lake").metadata_location)
        assert sorted((row["id"], row["name"]) for row in table.scan().to_arrow().to_pylist()) == [
            (2, "b"),
            (3, "a"),
        ]
    node.run("drop", "shop.t", "--purge")
    assert s3.objects("theirs/") == before and not s3.objects("ours/tables/")


def commit_equality_deletes(spark, name, ids):
    """Through Iceberg's Java API, as Flink does: Spark's SQL writes none."""
    jvm, gateway = spark.session._jvm, spark.session.sparkContext._gateway
    iceberg = jvm.org.apache.iceberg
    table = iceberg.spark.Spark3Util.loadIcebergTable(spark.session._jsparkSession, name)
    schema = table.schema().select(["id"])
    field_ids = gateway.new_array(jvm.int, 1)
    field_ids[0] = schema.findField("id").fieldId()
    builder = iceberg.data.GenericFileWriterFactory.Builder(table)
    factory = builder.equalityDeleteRowSchema(schema).equalityFieldIds(field_ids).build()
    output = iceberg.io.OutputFileFactory.builderFor(table, 1, 1).build().newOutputFile()
    writer = factory.newEqualityDeleteWriter(output, table.specs()[0], None)
    for number in ids:
        record = iceberg.data.GenericRecord.create(schema)
        record.setField("id", number)
        writer.write(record)
    writer.close()
    table.newRowDelta().addDeletes(writer.toDeleteFile()).commit()
    spark.sql(f"REFRESH TABLE {name}")


@pytest.mark.slow
@pytest.mark.local_only("Hadoop catalogs need a file system")
@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("key", [["--key", "id"], []], ids=["keyed", "unkeyed"])
def test_a_table_that_spark_wrote_with_equality_deletes(node, lake, spark, version, key):
    catalog = f"hadoop_{version}_{len(key)}"
    spark.session.conf.set(f"spark.sql.catalog.{catalog}", "org.apache.iceberg.spark.SparkCatalog")
    spark.session.conf.set(f"spark.sql.catalog.{catalog}.type", "hadoop")
    spark.session.conf.set(f"spark.sql.catalog.{catalog}.warehouse", f"file:{lake}" if key else str(lake))
    name = f"{catalog}.shop.t"
    spark.sql(f"""CREATE TABLE {name} (id int, name string) USING iceberg TBLPROPERTIES (
        'format-version' = '{version}', 'write.delete.mode' = 'merge-on-read',
        'write.metadata.compression-codec' = 'gzip')""")
    spark.sql(f"INSERT INTO {name} SELECT id, 'first' FROM range(100)")
    spark.sql(f"DELETE FROM {name} WHERE id % 10 = 3")
    spark.sql(f"ALTER TABLE {name} ADD PARTITION FIELD bucket(2, id)")
    spark.sql(f"INSERT INTO {name} SELECT id, 'second' FROM range(100, 200)")
    commit_equality_deletes(spark, name, range(0, 200, 4))
    spark.sql(f"INSERT INTO {name} SELECT id, 'again' FROM range(0, 200, 8)")
    spark.sql(f"ALTER TABLE {name} ALTER COLUMN id TYPE bigint")

    def by_spark(table):
        return sorted(tuple(row.values()) for row in spark.sql(f"SELECT id, name FROM {table}"))

    theirs, before = by_spark(name), contents(lake)
    assert len(theirs) == 165
    assert adopt(node, lake / "shop/t", *key)["equality_delete_files"] == 1
    assert pairs(node) == pairs(node, warehouse="lake") == theirs

    news = {1: "new", 4: "new", 8: "new", 101: "new", 500: "new"}
    node.produce("shop.t", [{"id": number, "name": text} for number, text in news.items()])
    expected = sorted((dict(theirs) | news).items() if key else [*theirs, *news.items()])
    assert pairs(node) == by_spark(f"{spark.catalog(node)}.shop.t") == expected
    node.run("compact", "shop.t")
    assert pairs(node, warehouse="lake") == by_spark(f"{spark.catalog(node, 'lake')}.shop.t") == expected
    assert (by_spark(name), contents(lake)) == (theirs, before)
