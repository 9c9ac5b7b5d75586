"""Namespaces and views; and renaming, dropping, placing and registering tables."""

import contextlib
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from kafka import KafkaProducer
from kafka.errors import UnknownTopicOrPartitionError
from pyiceberg.exceptions import (
    BadRequestError,
    ForbiddenError,
    NamespaceAlreadyExistsError,
    NamespaceNotEmptyError,
    NoSuchNamespaceError,
    NoSuchViewError,
    TableAlreadyExistsError,
    ViewAlreadyExistsError,
)
from pyiceberg.view.metadata import ViewVersion

from harness import foreign, wait_until
from harness.files import is_gone, path, under, uri

pytestmark = pytest.mark.unmaintained

SCHEMA = pa.schema([pa.field("id", pa.int64(), nullable=False), ("name", pa.string())])


@pytest.fixture
def outside(tmp_path, on_s3, outer_root):
    """The node's only storage root. A local one has its data folder in there too."""
    return outer_root if on_s3 else tmp_path


@pytest.fixture
def node(start_node, outside):
    return start_node("--set", f"storage.roots={outside}")


@pytest.fixture
def lake(node):
    return node.catalog("lake")


def arrow(*pairs):
    return pa.Table.from_pylist([{"id": number, "name": name} for number, name in pairs], SCHEMA)


def pairs(node, topic):
    return sorted((row["id"], row["name"]) for row in node.rows(topic))


def topics(node):
    return [table["name"] for table in node.get("/api/v1/tables").json()["tables"]]


def test_namespaces_nest_and_last(node, lake):
    lake.create_namespace(("sales", "eu"), {"owner": "ann", "tier": "gold"})
    summary = lake.update_namespace_properties(("sales", "eu"), {"tier", "none"}, {"tarn.ttl": "7d"})
    assert (summary.updated, summary.removed, summary.missing) == (["tarn.ttl"], ["tier"], ["none"])
    node.restart()
    assert lake.list_namespaces() == [("default",), ("sales",)]
    assert lake.list_namespaces("sales") == [("sales", "eu")]
    assert lake.load_namespace_properties("sales.eu") == {"owner": "ann", "tarn.ttl": "7d"}

    for name in ["sales", "Sales.us", "sales.EU"]:
        with pytest.raises(NamespaceAlreadyExistsError):
            lake.create_namespace(name)
    for properties in [{"tarn.ttl": "soon"}, {"tarn.key": "id"}]:
        with pytest.raises(BadRequestError, match=next(iter(properties))):
            lake.update_namespace_properties("sales", updates=properties)
    with pytest.raises(NamespaceNotEmptyError):
        lake.drop_namespace("sales")
    with pytest.raises(NoSuchNamespaceError):
        lake.create_table("shop.t", SCHEMA)
    lake.drop_namespace("sales.eu")
    assert lake.list_namespaces() == [("default",)]


def test_any_identifier_has_a_topic(node, lake):
    names = {
        ("sales", "eu", "orders"): "sales.eu.orders",
        ("default", "a.b"): "a_2eb",
        ("my shop", "é+/%"): "my_20shop._c3_a9_2b_2f_25",
        ("../up", "../t"): "_2e_2e_2fup._2e_2e_2ft",
    }
    for identifier, topic in names.items():
        lake.create_namespace_if_not_exists(identifier[:-1])
        table = lake.create_table(identifier, SCHEMA)
        assert path(table.location()).resolve().parents[1] == node.store / "tables"
        assert topic in topics(node)
    node.restart()
    for identifier, topic in names.items():
        node.produce(topic, [{"id": 1, "name": topic}])
        assert node.catalog().load_table(identifier).scan().to_arrow()["name"].to_pylist() == [topic]
        assert node.sql(f"SELECT name FROM {topic}") == [{"name": topic}]
    assert len(node.sql("SHOW TABLES")) == len(names)
    for clash in [("sales", "eu_orders"), ("sales", "eu", "ORDERS")]:
        with pytest.raises(TableAlreadyExistsError):
            lake.create_table(clash, SCHEMA)
    for name in ["t__changelog", "n" * 250, "..", "a\tb"]:
        with pytest.raises(BadRequestError):
            lake.create_table(("default", name), SCHEMA)


def test_workers_reach_a_renamed_table_outside(node, lake, outside):
    identifier, topic = ("my shop", "e.u", "a/b"), "my_20shop.e_2eu.a_2fb"
    lake.create_namespace(identifier[:-1])
    lake.create_table(
        "default.t",
        SCHEMA,
        location=f"{uri(outside)}/t".replace("file://", "file:"),
        properties={"tarn.key": "id"},
    )
    table = lake.rename_table("default.t", identifier)
    table.append(arrow((1, "a"), (2, "b")))
    node.produce(topic, [{"id": 2, "name": "c"}])
    node.flush(topic)
    before = under(outside / "t")
    node.run("compact", topic)
    assert len(table.refresh().scan().plan_files()) == 1 and under(outside / "t") > before
    node.stop()
    shutil.rmtree(node.data / "index")
    node.start()
    assert node.post(f"/api/v1/tables/{topic}/lookup", json=[2]).json() == [{"id": 2, "name": "c"}]
    assert node.sql(f'SELECT name FROM "{topic}" ORDER BY id') == [{"name": "a"}, {"name": "c"}]


def test_a_rename_under_traffic_loses_no_record(start_node):
    node = start_node("--set", "auto.create.topics.enable=false")
    lake = node.catalog("lake")
    node.create("shop.old", {"tarn.key": "id", "tarn.format": "json", "tarn.commit-interval": "100ms"})
    node.produce("shop.old", ["not JSON"])
    node.flush("shop.old")
    acknowledged = []

    def produce_until_refused():
        producer = KafkaProducer(bootstrap_servers=node.kafka, acks=-1, retries=0, enable_idempotence=False)
        with contextlib.closing(producer), pytest.raises(UnknownTopicOrPartitionError):
            for number in range(100_000):
                producer.send("shop.old", json.dumps({"id": number}).encode()).get(30)
                acknowledged.append(number)

    with ThreadPoolExecutor() as pool:
        producing = pool.submit(produce_until_refused)
        wait_until(lambda: len(acknowledged) > 20)
        lake.rename_table("shop.old", "default.new")
        producing.result()
    node.produce("new", [{"id": -1}])
    node.restart()
    assert topics(node) == ["new", "new__changelog", "new__dead_letters"]
    assert lake.list_tables("shop") == []
    stored = [json.loads(message.value())["id"] for message in node.consume("new")[1:]]
    assert stored == [*acknowledged, -1]
    assert sorted(row["id"] for row in node.rows("new")) == sorted(stored)
    changes = [json.loads(message.value()) for message in node.consume("new__changelog")]
    assert [change["after"]["id"] for change in changes] == stored
    with pytest.raises(BadRequestError, match="Rename that table"):
        lake.rename_table("default.new__changelog", "default.log")


def test_a_dropped_table_keeps_its_records_until_it_is_purged(node, lake):
    node.create("t", {"tarn.key": "id", "tarn.sequence": "v", "tarn.commit-interval": "1h"})
    node.produce("t", [{"id": 1, "name": "a", "v": 5}, {"id": 2, "name": "b", "v": 5}])
    node.flush("t")
    node.produce("t", [{"id": 3, "name": "c", "v": 5}, ({"id": 2}, None)])
    table = node.table("t", "lake")
    folder = path(table.location())
    with pytest.raises(ForbiddenError, match="share a folder"):
        lake.register_table("default.twin", table.metadata_location)
    lake.drop_table("default.t")
    node.restart()
    assert topics(node) == []

    newest = max(folder.glob("metadata/*.metadata.json"))
    assert lake.register_table("default.back", uri(newest)).metadata_location == uri(newest)
    node.produce("back", [{"id": number, "name": "new", "v": v} for number, v in [(1, 6), (2, 4), (3, 4)]])
    node.flush("back")
    assert pairs(node, "back") == [(1, "new"), (3, "c")]
    assert len(node.consume("back__changelog")) == 1
    lake.purge_table("default.back")
    node.run("drop", "back", "--dropped")
    wait_until(lambda: is_gone(folder))


def test_a_compacted_topic_can_be_registered_again(node, lake):
    node.create("t", {"cleanup.policy": "compact"})
    node.produce("t", [("k", "old"), ("other", "stays")])
    node.flush("t")
    file = node.table("t", "lake").metadata_location
    lake.drop_table("default.t")
    lake.register_table("default.t", file)
    node.produce("t", [("k", "new")])
    assert sorted(row["_raw"] for row in node.rows("t")) == [b"new", b"stays"]


def test_a_table_outside_is_written_but_never_deleted(node, lake, outside):
    table = lake.create_table(
        "default.t", SCHEMA, location=f"{uri(outside)}/t/", properties={"tarn.key": "id"}
    )
    table.append(arrow((1, "a"), (2, "b")))
    node.produce("t", [{"id": 2, "name": "c"}])
    node.flush("t")
    node.restart()
    assert node.sql("SELECT name FROM t ORDER BY id") == [{"name": "a"}, {"name": "c"}]
    assert all(
        task.file.file_path.startswith(f"{uri(outside)}/t/") for task in table.refresh().scan().plan_files()
    )
    before = under(outside / "t")
    lake.purge_table("default.t")
    node.run("drop", "t", "--dropped")
    node.restart()
    assert under(outside / "t") == before


def test_a_table_without_a_key_can_move(node, lake, outside):
    home = path(lake.create_table("default.t", SCHEMA).location())
    node.create("keyed", {"tarn.key": "id"})
    move = {"requirements": [], "updates": [{"action": "set-location", "location": f"{uri(outside)}/t"}]}
    for name, status in [("t", 200), ("keyed", 400)]:
        node.produce(name, [{"id": 1, "name": "a"}])
        node.flush(name)
        assert node.post(f"/v1/lake/namespaces/default/tables/{name}", json=move).status_code == status
    node.produce("t", [{"id": 2, "name": "b"}])
    node.flush("t")
    node.restart()
    assert node.post("/api/v1/tables/t/records", json={"id": 1, "name": "c"}).ok
    assert pairs(node, "t") == [(1, "a"), (1, "c"), (2, "b")]
    assert list(outside.glob("t/data/*.parquet"))
    node.run("drop", "t", "--purge")
    wait_until(lambda: is_gone(home))
    assert list(outside.glob("t/data/*.parquet"))


def test_other_locations_are_refused(node, lake, outside):
    other = lake.create_table("default.other", SCHEMA).location()
    places = [
        other,
        f"{other}/data",
        node.data,
        node.data / "staging/t",
        node.data.parent,
        node.store,
        f"{outside}/../t",
        f"{outside}2/t",
        "t",
    ]
    for location in places:
        with pytest.raises(ForbiddenError, match=r"storage\.roots"):
            lake.create_table("default.t", SCHEMA, location=str(location))
    with pytest.raises(ForbiddenError, match=r"storage\.roots"):
        lake.register_table("default.t", str(node.data / "metastore.db"))
    (outside / "notes").write_text("not JSON")
    for file in [outside / "none.json", outside / "notes"]:
        with pytest.raises(BadRequestError, match=r"\.metadata\.json"):
            lake.register_table("default.t", str(file))
    assert topics(node) == ["other"]


def test_a_bad_root_stops_the_node(start_node):
    with pytest.raises(RuntimeError, match=r"storage\.roots.*full path"):
        start_node("--set", "storage.roots=lake")


def foreign_file(lake, outside, properties):
    """The metadata of a table such as Flink leaves, which no catalog has. Its rows are 1c, 3d and 3e."""
    table = lake.create_table("default.maker", SCHEMA, location=f"{uri(outside)}/foreign")
    table.append(arrow((1, "a"), (2, "b"), (3, "d")))
    deletes = foreign.equality_deletes(table, ["id"], [{"id": 1}, {"id": 2}])
    foreign.commit(table, deletes, foreign.data(table, [{"id": 1, "name": "c"}, {"id": 3, "name": "e"}]))
    lake.drop_table("default.maker")
    metadata = json.loads(path(table.metadata_location).read_text())
    file = outside / "foreign/metadata/v9.metadata.json"
    file.write_text(json.dumps(metadata | {"properties": properties}))
    return str(file)


def test_a_foreign_table_is_registered_as_it_is(node, lake, outside):
    file = foreign_file(lake, outside, {"owner": "ann", "retention.ms": "1d"})
    assert lake.register_table("default.t", file).metadata_location == file
    with pytest.raises(TableAlreadyExistsError, match="drop that one first"):
        lake.register_table("default.t", file, overwrite=True)
    node.produce("t", [{"id": 2, "name": "f"}])
    node.flush("t")
    assert [row["name"] for row in node.sql("SELECT name FROM t ORDER BY name")] == list("cdef")
    assert node.get("/api/v1/tables/t").json()["settings"]["retention.ms"]["value"] == "86400000"


def test_a_foreign_table_with_a_key_loses_its_equality_deletes(node, lake, outside):
    lake.register_table("default.t", foreign_file(lake, outside, {"tarn.key": "id"}))
    assert pairs(node, "t") == [(1, "c"), (3, "e")]  # PyIceberg reads no equality deletes.
    node.produce("t", [{"id": 3, "name": "f"}])
    node.restart()
    assert pairs(node, "t") == [(1, "c"), (3, "f")]
    assert len(node.consume("t__changelog")) == 3


def test_a_foreign_table_that_cannot_be_keyed_is_refused_and_kept(node, lake, outside):
    file = foreign_file(lake, outside, {"tarn.key": "id"})
    for data in outside.glob("foreign/data/foreign-*"):
        data.write_bytes(b"damaged")
    before = under(outside / "foreign")
    with pytest.raises(BadRequestError, match="cannot index"):
        lake.register_table("default.t", file)
    assert topics(node) == [] and under(outside / "foreign") >= before


def version(sql):
    return {
        "version-id": 1,
        "schema-id": 0,
        "timestamp-ms": 1,
        "summary": {},
        "representations": [{"type": "sql", "sql": sql, "dialect": "spark"}],
        "default-namespace": ["default"],
    }


def test_views_share_names_with_tables(node, lake):
    first = ViewVersion.model_validate(version("SELECT 1"))
    view = lake.create_view("default.v", SCHEMA, first)
    node.create("t")
    with pytest.raises(TableAlreadyExistsError, match="View with same name"):
        lake.create_table("default.v", SCHEMA)
    with pytest.raises(ViewAlreadyExistsError, match="Table with same name"):
        lake.create_view("default.t", SCHEMA, first)
    assert "view" in node.cli("create", "v", status=1).stderr

    updates = [
        {"action": "add-view-version", "view-version": version("SELECT 2")},
        {"action": "set-current-view-version", "view-version-id": -1},
    ]
    for uuid, status in [("other", 409), (str(view.metadata.view_uuid), 200)]:
        body = {"requirements": [{"type": "assert-view-uuid", "uuid": uuid}], "updates": updates}
        assert node.post("/v1/lake/namespaces/default/views/v", json=body).status_code == status
    names = {
        role: {"namespace": ["default"], "name": name}
        for role, name in [("source", "v"), ("destination", "w")]
    }
    assert node.post("/v1/lake/views/rename", json=names).status_code == 204
    node.restart()
    assert lake.list_views("default") == [("default", "w")] and topics(node) == ["t"]
    loaded = node.get("/v1/live/namespaces/default/views/w").json()["metadata"]
    assert loaded["current-version-id"] == 2
    assert [each["representations"][0]["sql"] for each in loaded["versions"]] == ["SELECT 1", "SELECT 2"]

    lake.drop_view("default.w")
    wait_until(lambda: is_gone(path(loaded["location"])))
    with pytest.raises(NoSuchViewError):
        lake.load_view("default.w")
