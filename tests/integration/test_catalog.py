"""The Iceberg REST catalog, in both warehouses."""

import json

import pyarrow as pa
import pytest
from pyiceberg.catalog import load_catalog
from pyiceberg.exceptions import ForbiddenError, NoSuchNamespaceError, NoSuchTableError

from harness.files import path

pytestmark = pytest.mark.unmaintained

WAREHOUSES = ["lake", "live"]
EVENTS = "namespaces/default/tables/events"


def commit(node, *rows):
    node.produce("events", rows)
    node.flush("events")


def pages(node, path, member, size):
    token = ""
    while token is not None:
        page = node.get(path, params={"pageToken": token, "pageSize": size}).json()
        yield page[member]
        token = page["next-page-token"]


def test_config_names_the_warehouse_and_its_endpoints(node):
    for asked, prefix in [(None, "lake"), ("", "lake"), ("lake", "lake"), ("live", "live")]:
        config = node.get("/v1/config", params={"warehouse": asked}).json()
        assert config["overrides"] == {"prefix": prefix}
    assert "HEAD /v1/{prefix}/namespaces/{namespace}/tables/{table}" in config["endpoints"]
    node.create("events")
    for endpoint in config["endpoints"]:
        method, pattern = endpoint.split()
        path = pattern.format(prefix="live", namespace="default", table="events", view="v")
        expected = {403, 404} if "{view}" in pattern else {200, 204, 403}
        if pattern.endswith("/sign"):
            expected = {400, 403}
        assert node.request(method, path).status_code in expected, endpoint


@pytest.mark.parametrize("path", ["/v1/config?warehouse=pond", "/v1/pond/namespaces"])
def test_an_unknown_warehouse_names_the_real_ones(node, path):
    error = node.get(path).json()["error"]
    assert (error["code"], error["type"]) == (404, "NoSuchWarehouseException")
    assert all(f'"{name}"' in error["message"] for name in ["pond", *WAREHOUSES])


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_topics_are_tables_in_namespaces(node, warehouse):
    catalog = node.catalog(warehouse)
    assert catalog.list_namespaces() == [("default",)]
    assert catalog.list_tables("default") == []
    for topic in ["plain", "web.clicks", "web.Ad-views.v2"]:
        node.create(topic)

    assert catalog.list_namespaces() == [("default",), ("web",)]
    assert catalog.list_namespaces("web") == []
    assert catalog.list_tables("web") == [("web", "Ad-views_v2"), ("web", "clicks")]
    assert catalog.list_views("web") == []
    assert catalog.load_namespace_properties("web") == {}
    assert catalog.namespace_exists("web") and not catalog.namespace_exists("shop")
    assert catalog.table_exists("default.plain") and not catalog.table_exists("web.plain")
    for ask in [catalog.list_tables, catalog.list_namespaces, catalog.load_namespace_properties]:
        with pytest.raises(NoSuchNamespaceError):
            ask(("web", "clicks"))
    with pytest.raises(NoSuchTableError):
        catalog.load_table("shop.clicks")


def test_a_path_is_split_before_it_is_decoded(node):
    node.create("events")
    assert node.get("/v1/lake/namespaces/default%2Ftables%2Fevents").json()["error"] == {
        "code": 404,
        "type": "NoSuchNamespaceException",
        "message": "Namespace does not exist: default/tables/events",
    }


def test_lists_come_in_pages_only_when_asked(node):
    for topic in ["a.t", "b.t1", "b.t2", "b.t3", "b.t4"]:
        node.create(topic)
    tables = "/v1/lake/namespaces/b/tables"
    names = [[table["name"] for table in page] for page in pages(node, tables, "identifiers", 2)]
    assert names == [["t1", "t2"], ["t3", "t4"]]
    assert list(pages(node, "/v1/lake/namespaces", "namespaces", 2)) == [[["a"], ["b"]], [["default"]]]
    assert len(node.get(tables, params={"pageSize": 1}).json()["identifiers"]) == 4
    assert node.get(tables, params={"pageToken": "", "pageSize": 0}).status_code == 400


def test_pyiceberg_needs_only_uri_and_warehouse(node):
    commit(node, {"n": 1})
    node.produce("events", [{"n": 2}])

    def scan(warehouse):
        table = load_catalog("tarn", uri=node.url, warehouse=warehouse).load_table("default.events")
        return sorted(table.scan().to_arrow()["n"].to_pylist())

    assert scan("live") == [1, 2]
    node.flush("events")
    assert scan("lake") == [1, 2]


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_a_load_gives_the_file_that_it_names(node, warehouse):
    commit(node, {"n": 1})
    node.produce("events", [{"n": 2}])
    loaded = node.get(f"/v1/{warehouse}/{EVENTS}").json()
    assert json.loads(path(loaded["metadata-location"]).read_text()) == loaded["metadata"]


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_an_etag_holds_until_the_table_changes(node, warehouse):
    path = f"/v1/{warehouse}/{EVENTS}"
    commit(node, {"n": 1})
    known = {"If-None-Match": node.get(path).headers["ETag"]}

    again = node.get(path, headers=known)
    assert (again.status_code, again.content, again.headers["ETag"]) == (304, b"", known["If-None-Match"])
    assert node.get(path, headers=known, params={"snapshots": "refs"}).status_code == 200
    commit(node, {"n": 2})
    assert node.get(path, headers=known).status_code == 200


@pytest.mark.parametrize("warehouse", WAREHOUSES)
def test_refs_leaves_out_the_history(node, warehouse):
    path = f"/v1/{warehouse}/{EVENTS}"
    for n in range(3):
        commit(node, {"n": n})
    whole, short = (
        node.get(path, params={"snapshots": which}).json()["metadata"] for which in ["all", "refs"]
    )
    assert len(whole["snapshots"]) == 3
    assert short == whole | {"snapshots": whole["snapshots"][-1:]}
    assert node.get(path, params={"snapshots": "some"}).status_code == 400


def test_a_lost_metadata_file_is_not_a_missing_table(node):
    node.create("events")
    file = path(node.table("events", "lake").metadata_location)
    file.unlink()
    node.forget_copies()
    for headers in [{}, {"If-None-Match": "*"}]:
        error = node.get(f"/v1/lake/{EVENTS}", headers=headers).json()["error"]
        assert error["type"] == "NotFoundException" and file.name in error["message"]
    [listed] = node.get("/api/v1/tables").json()["tables"]
    assert file.name in listed["error"]["message"]


def test_metrics_reports_are_accepted(node):
    node.create("events")
    assert node.post(f"/v1/live/{EVENTS}/metrics", json={"report-type": "scan-report"}).status_code == 204


def test_live_refuses_writes_and_names_lake(node):
    commit(node, {"n": 1})
    catalog = node.catalog("live")
    writes = [
        lambda: catalog.create_namespace("shop"),
        lambda: catalog.create_table("default.other", pa.schema([("n", pa.int64())])),
        lambda: catalog.rename_table("default.events", "default.other"),
        lambda: catalog.drop_table("default.events"),
        lambda: catalog.load_table("default.events").transaction().set_properties(a="b").commit_transaction(),
    ]
    for write in writes:
        with pytest.raises(ForbiddenError, match='"lake"'):
            write()
    assert [row["n"] for row in node.rows("events")] == [1]


@pytest.mark.slow
def test_spark_reads_both_warehouses(node, spark):
    commit(node, {"n": 1})
    node.produce("events", [{"n": 2}])
    live, lake = spark.catalog(node, "live"), spark.catalog(node, "lake")
    assert spark.sql(f"SELECT n FROM {live}.default.events ORDER BY n") == [{"n": 1}, {"n": 2}]
    node.flush("events")
    assert spark.sql(f"SELECT sum(n) AS n FROM {lake}.default.events") == [{"n": 3}]
    assert spark.sql(f"SELECT count(*) AS n FROM {lake}.default.events.snapshots") == [{"n": 2}]
    assert spark.sql(f"SHOW NAMESPACES IN {lake}") == [{"namespace": "default"}]
    assert [row["tableName"] for row in spark.sql(f"SHOW TABLES IN {lake}.default")] == ["events"]
    with pytest.raises(Exception, match='view of warehouse "lake"'):
        spark.sql(f"ALTER TABLE {live}.default.events SET TBLPROPERTIES ('a' = 'b')")
