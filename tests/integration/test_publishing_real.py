"""Publishing to Apache Iceberg's own REST server and to Hive Metastores, read by Spark."""

import itertools

import pytest
from pyiceberg.catalog.rest import RestCatalog

from harness import files
from harness import s3 as s3_keys
from harness.outside import hive_metastore, iceberg_rest_server, make_certificate, thrift_relay
from harness.proxy import Fault, Proxy
from harness.publishing import await_state, commit, jobs, publish, retry, settle

pytestmark = [
    pytest.mark.slow,
    pytest.mark.timeout(600),
    pytest.mark.unmaintained,
    pytest.mark.local_only("the outside catalogs have no S3 client"),
]

SERIAL = itertools.count()


@pytest.fixture(scope="module")
def rest(tmp_path_factory):
    with iceberg_rest_server(tmp_path_factory.mktemp("rest")) as uri:
        yield {"uri": uri}


@pytest.fixture(scope="module")
def hive2(tmp_path_factory):
    with hive_metastore(tmp_path_factory.mktemp("hive2"), 2) as uri:
        yield {"uri": uri, "user": "lake", "locks": "true"}


@pytest.fixture(scope="module")
def hive4(tmp_path_factory):
    with hive_metastore(tmp_path_factory.mktemp("hive4"), 4) as uri:
        yield {"uri": uri}  # It keeps no locks, which the node has to find out.


@pytest.fixture(params=["rest", "hive2", "hive4"])
def outside(request):
    """The options of a node for that catalog."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def space():
    return f"space{next(SERIAL)}"


def flags(outside):
    return [f"--set=catalog.team.{name}={value}" for name, value in outside.items()]


def attach(spark, outside, **more):
    """The name of a new catalog in Spark."""
    kind = "hive" if outside["uri"].startswith("thrift") else "rest"
    options = {"type": kind, "uri": outside["uri"], "cache-enabled": "false", **more}
    return spark.register(
        options | {"hadoop.iceberg.engine.hive.lock-enabled": outside.get("locks", "false")}
    )


def assert_same(spark, node, topic, there, rows="*"):
    """What Spark reads in `there`, with the node stopped, is what it reads from the node."""
    queries = [
        f"SELECT {rows} FROM {{}} ORDER BY id",
        "SELECT snapshot_id, parent_id, manifest_list FROM {}.snapshots ORDER BY 1",
        "SELECT * FROM {}.refs ORDER BY 1",
        "DESCRIBE {}",
    ]
    here = f"{spark.catalog(node, 'lake')}.{topic}"
    expected = [spark.sql(query.format(here)) for query in queries]
    node.stop()
    assert [spark.sql(query.format(there)) for query in queries] == expected
    node.start()
    return expected[0]


@pytest.mark.parametrize("outside, version", [("rest", 3), ("hive2", 3), ("hive4", 2)], indirect=["outside"])
def test_spark_reads_a_keyed_table_through_all_its_changes(start_node, spark, outside, space, version):
    node, topic = start_node(*flags(outside)), f"{space}.orders"
    columns = "id long, price decimal(9,2), n int, shop string, spare string, tags list<string>"
    settings = ["--set", "tarn.publish=team", "--set", f"format-version={version}"]
    node.run("create", topic, "--key", "id", "--columns", columns, *settings)
    settle(node)
    publish(node, topic, *({"id": i, "price": "1.50", "n": i, "shop": "a", "tags": ["x"]} for i in range(9)))
    node.run("tag", topic, "first")
    node.produce(topic, [(1, None), {"id": 2, "shop": "b", "odd name": {"a-b": 1}}])
    publish(node, topic, {"id": 9})

    # Much happens between two publications.
    node.run("jobs", "pause", f"publish:{topic}")
    node.run("alter", topic, "--partition-by", "shop", "--sort-by", "n desc")
    commit(node, topic, {"id": 3, "shop": "c", "n": 7})
    node.run("alter", topic, "--rename", "price", "cost", "--drop", "spare", "--retype", "n", "long")
    commit(node, topic, {"id": 10, "shop": "d", "late": True})
    node.run("compact", topic)
    node.run("jobs", "resume", f"publish:{topic}")
    settle(node)
    there = f"{attach(spark, outside)}.{topic}"
    rows = assert_same(spark, node, topic, there)
    assert [row["id"] for row in rows] == [0, *range(2, 11)]
    assert len(spark.sql(f"SELECT price FROM {there} VERSION AS OF 'first'")) == 9

    node.run("rollback", topic, "--to", "first")
    settle(node)
    node.run("tag", topic, "first", "--drop")
    node.run("alter", topic, "--set", "history.expire.max-snapshot-age-ms=0")
    publish(node, topic, {"id": 20, "shop": "e"})
    node.run("compact", topic)
    settle(node)
    assert len(assert_same(spark, node, topic, there)) == 10
    assert len(spark.sql(f"SELECT * FROM {there}.snapshots")) == 1
    assert "failed" not in node.log()


def test_sparks_commit_is_reported_and_its_clean_up_refused(start_node, spark, outside, space):
    node, topic = start_node(*flags(outside)), f"{space}.t"
    node.run("create", topic, "--set", "tarn.publish=team")
    publish(node, topic, {"id": 1})
    catalog = attach(spark, outside)
    there = f"{catalog}.{topic}"
    for statement in [
        f"CALL {catalog}.system.expire_snapshots('{topic}')",
        f"CALL {catalog}.system.remove_orphan_files('{topic}')",
        f"DROP TABLE {there} PURGE",
    ]:
        with pytest.raises(Exception, match="GC is disabled"):
            spark.sql(statement)

    spark.sql(f"INSERT INTO {there} (id) VALUES (99)")
    commit(node, topic, {"id": 2})
    assert "foreign commit" in await_state(node, f"publish:{topic}", "blocked")["last_error"]["message"]
    assert spark.sql(f"SELECT id FROM {there} ORDER BY id") == [{"id": 1}, {"id": 99}]

    spark.sql(f"DROP TABLE {there}")
    retry(node, topic)
    assert spark.sql(f"SELECT id FROM {there} ORDER BY id") == [{"id": 1}, {"id": 2}]

    spark.sql(f"CREATE TABLE {catalog}.{space}.theirs (id long)")
    node.run("create", f"{space}.theirs", "--set", "tarn.publish=team")
    assert "foreign table" in await_state(node, f"publish:{space}.theirs", "blocked")["last_error"]["message"]
    node.run("drop", f"{space}.theirs")

    def names():
        return {row["tableName"] for row in spark.sql(f"SHOW TABLES IN {catalog}.{space}")}

    node.catalog("lake").rename_table(topic, f"{space}.u")
    settle(node)
    assert names() == {"theirs", "u"} and len(node.rows(f"{space}.u")) == 2
    node.run("drop", f"{space}.u")
    settle(node)
    assert names() == {"theirs"}


@pytest.mark.parametrize("outside", ["rest", "hive2"], indirect=True)
def test_an_adopted_table_is_taken_over_in_its_catalog(start_node, spark, outside, space, tmp_path):
    catalog, topic, folder = attach(spark, outside), f"{space}.t", tmp_path / "theirs"
    there = f"{catalog}.{topic}"
    spark.sql(f"CREATE NAMESPACE {catalog}.{space} LOCATION 'file://{folder}'")
    spark.sql(
        f"CREATE TABLE {there} (id long) LOCATION 'file://{folder}/t' TBLPROPERTIES ('format-version'='1')"
    )
    spark.sql(f"INSERT INTO {there} VALUES (1)")
    node = start_node(*flags(outside), "--set", f"storage.roots={folder}")
    node.run("adopt", topic, "team", "--set", "tarn.publish=team")
    publish(node, topic, {"id": 2})
    assert len(assert_same(spark, node, topic, there)) == 2
    node.run("alter", topic, "--set", "tarn.publish=none")
    settle(node)
    assert len(spark.sql(f"SELECT id FROM {there}")) == 2


@pytest.mark.parametrize("outside", ["rest", "hive2"], indirect=True)
def test_a_published_table_follows_a_move(start_node, spark, outside, space, tmp_path):
    topic = f"{space}.t"
    there = f"{attach(spark, outside)}.{topic}"
    node = start_node(*flags(outside))
    node.run("create", topic, "--key", "id", "--changelog", "false", "--set", "tarn.publish=team")
    publish(node, topic, {"id": 1, "v": 1}, {"id": 2, "v": 1})
    for v, more in [(2, []), (3, ["--delete-old"])]:
        publish(node, topic, {"id": 1, "v": v})
        node.stop()
        node.move(tmp_path / f"place{v}", *more)
        node.start()
        settle(node)
        assert all(
            f"/place{v}/" in row["file_path"] for row in spark.sql(f"SELECT file_path FROM {there}.files")
        )
        assert spark.sql(f"SELECT v FROM {there} ORDER BY id") == [{"v": v}, {"v": 1}]
    node.run("compact", topic)
    publish(node, topic, {"id": 3, "v": 1})
    assert len(assert_same(spark, node, topic, there)) == 3


def test_rest_commits_never_drop_the_table_unless_no_commit_can_say_the_change(node, rest, space):
    topic = f"{space}.t"
    with Proxy(rest["uri"]) as way:
        node.run("create", topic, "--columns", "id long, at date", "--set", f"tarn.publish={way.url}")
        publish(node, topic, {"id": 1})
        way.chances = dict.fromkeys([Fault.CUT_AFTER, Fault.ERROR_AFTER], 0.1)

        # The schemas between two publications expire unseen, and a partition's column comes and goes.
        node.run("jobs", "pause", f"publish:{topic}")
        node.run("alter", topic, "--set", "tarn.max-snapshots=1")
        for name in "abc":
            commit(node, topic, {"id": 2, name: 1})
        node.run("alter", topic, "--partition-by", "a")
        node.run("alter", topic, "--partition-by", "month(at)")
        node.run("compact", topic)
        node.run("alter", topic, "--drop", "a")
        node.run("jobs", "resume", f"publish:{topic}")
        publish(node, topic, {"id": 3, "at": "2026-01-01"})
        assert not [request for request in way.requests if request.method == "DELETE"]
        assert len([request for request in way.requests if request.target.endswith("/register")]) == 1

        def assert_published(count):
            there, here = RestCatalog("outside", uri=rest["uri"]).load_table(topic), node.table(topic, "lake")
            assert there.schema().fields == here.schema().fields and there.specs() == here.specs()
            assert there.schemas()[there.current_snapshot().schema_id].fields == there.schema().fields
            assert len(there.scan().to_arrow()) == count

        assert_published(5)
        publish(node, topic, {"id": 4, "at_month": "takes the partition field's name"})
        assert_published(6)
        assert jobs(node)[f"publish:{topic}"]["state"] == "idle" and "foreign" not in node.log()


def test_hive_over_tls_survives_lost_answers_and_its_own_stale_lock(
    start_node, spark, hive2, space, tmp_path
):
    pem, topic = make_certificate(tmp_path / "relay.pem"), f"{space}.Page-Views"
    cuts = [(b"create_table", True)]
    with thrift_relay(hive2["uri"], pem, cuts) as uri:
        node = start_node(*flags({"uri": uri, "locks": "true", "tls": "true", "ca-file": pem}))
        node.run("create", topic, "--set", "tarn.publish=team")
        settle(node)
        for number, cut in enumerate([(b"alter_table", True), (b"lock", True), (b"unlock", False)]):
            cuts.append(cut)
            publish(node, topic, {"id": number})
        publish(node, topic, {"id": 3})
        assert not cuts and "foreign" not in node.log() and "holds" not in node.log()
        node.stop()
    assert len(spark.sql(f"SELECT id FROM {attach(spark, hive2)}.{space}.page_views")) == 4


@pytest.mark.parametrize("outside", ["rest", "hive2"], indirect=True)
def test_statistics_and_an_upgrade_to_format_3_arrive(start_node, spark, outside, space):
    node, topic = start_node(*flags(outside)), f"{space}.t"
    node.run("create", topic, "--set", "tarn.publish=team")
    publish(node, topic, *({"id": number, "v": 1} for number in range(4)))
    here, there = spark.catalog(node, "lake"), f"{attach(spark, outside)}.{topic}"
    spark.sql(f"CALL {here}.system.compute_table_stats('{topic}')")
    settle(node)

    def published():
        [last] = spark.sql(f"SELECT file FROM {there}.metadata_log_entries ORDER BY timestamp DESC LIMIT 1")
        return files.static_table(last["file"]).metadata

    assert published().statistics == node.table(topic, "lake").metadata.statistics != []

    # One publication has snapshots of both formats.
    node.run("jobs", "pause", f"publish:{topic}")
    commit(node, topic, {"id": 4, "v": 2})
    spark.sql(f"ALTER TABLE {here}.{topic} SET TBLPROPERTIES ('format-version' = '3')")
    commit(node, topic, {"id": 5, "v": 3})
    node.run("jobs", "resume", f"publish:{topic}")
    settle(node)
    publish(node, topic, {"id": 6, "v": 4})
    rows = assert_same(spark, node, topic, there, "id, v, _row_id")
    assert [row["v"] for row in rows] == [1, 1, 1, 1, 2, 3, 4]
    assert published().next_row_id == node.table(topic, "lake").metadata.next_row_id

    node.run("alter", topic, "--set", "tarn.max-snapshots=1")
    node.run("compact", topic)
    settle(node)
    assert published().statistics == [] and "failed" not in node.log()


def test_spark_reads_keyed_tables_on_s3(start_s3_node, s3, spark, hive2, space, tmp_path):
    io = {"io-impl": "org.apache.iceberg.aws.s3.S3FileIO", "client.region": s3_keys.REGION}
    with iceberg_rest_server(tmp_path / "rest", io | s3.properties(s3_keys.WRITER)) as uri:
        node = start_s3_node()
        catalogs = {"a": {"uri": uri}, "b": hive2}
        for name, outside in catalogs.items():
            topic = f"{space}.{name}"
            node.run("create", topic, "--key", "id", "--set", f"tarn.publish={outside['uri']}")
            publish(node, topic, {"id": 1, "v": "old"}, {"id": 2, "v": "old"})
            publish(node, topic, {"id": 1, "v": "new"})
        node.stop()
        for name, outside in catalogs.items():
            there = f"{attach(spark, outside, **io, **s3.properties())}.{space}.{name}"
            assert spark.sql(f"SELECT v FROM {there} ORDER BY id") == [{"v": "new"}, {"v": "old"}]


def test_hive_2_takes_changes_without_locks(start_node, hive2, space):
    node, topic = start_node(*flags(hive2 | {"locks": "false"})), f"{space}.t"
    node.run("create", topic, "--set", "tarn.publish=team")
    for number in range(2):
        publish(node, topic, {"id": number})
    head = node.table(topic, "lake").current_snapshot().snapshot_id
    assert str(head) in jobs(node)[f"publish:{topic}"]["last_work"]["summary"] and "failed" not in node.log()
