"""What grants keep from a user beyond a route's guard: in lists, SQL, commits, jobs and signatures."""

import json

import pyarrow as pa
import pytest
from pyiceberg.exceptions import ForbiddenError

from harness import files, flows
from harness.node import wait_until
from harness.s3 import READER
from harness.schemas import record, register
from harness.security import add_user, grant, revoke, secure

LAKE = "/v1/lake/namespaces"
SECRET = "a-secret-value"
SCHEMA = pa.schema([("id", pa.int64()), ("note", pa.string())])
COLUMNS = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


def fill(node, topic, note):
    assert node.post(f"/api/v1/tables/{topic}/records", json={"id": 1, "note": note}).ok
    node.flush(topic)


@pytest.fixture
def node(start_node, outer_root):
    """It has web.clicks, and hr.pay, which is to stay hidden."""
    node = secure(start_node("--set", f"storage.roots={files.uri(outer_root)}", "--set", "worker.count=1"))
    fill(node, "web.clicks", "open")
    fill(node, "hr.pay", SECRET)
    return node


def data_file(node, topic):
    return next(iter(node.table(topic, "lake").scan().plan_files())).file


def refused(reply, words):
    assert reply.status_code == 403 and words in reply.text, reply.text


def query(user, sql, **more):
    return user.post("/api/v1/sql", json={"query": sql, **more})


def test_lists_and_hints_name_only_what_the_user_may_see(node):
    fill(node, "web.click", "hidden")
    node.run("view", "hr.rich", "--sql", "FROM hr.pay")
    hidden, shown = (
        register(node, "AVRO", record(name), f"{topic}-value")
        for name, topic in [("A", "hr.pay"), ("B", "web.clicks")]
    )
    ana = add_user(node, "ana", "read WEB.Clicks", "read hr.pa")
    assert [table["name"] for table in ana.get("/api/v1/tables").json()["tables"]] == ["web.clicks"]
    assert ana.catalog().list_namespaces() == [("hr",), ("web",)]
    assert ana.catalog().list_tables("web") + ana.catalog().list_tables("hr") == [("web", "clicks")]
    assert ana.catalog().list_views("hr") == ana.get("/api/v1/views").json()["views"] == []
    assert [job["name"] for job in ana.get("/api/v1/jobs").json()["jobs"]] == ["maintenance:web.clicks"]
    assert ana.get("/registry/subjects").json() == ["web.clicks-value"]
    assert [schema["id"] for schema in ana.get("/registry/schemas").json()] == [shown]
    assert [ana.get(f"/registry/schemas/ids/{id}").status_code for id in (hidden, shown)] == [404, 200]
    assert "hr.pay" in node.get("/api/v1/tables/hr.pa").text
    for reply in [ana.get("/api/v1/tables/hr.pa"), ana.get("/api/v1/jobs/hr.pa"), query(ana, "FROM hr.pa")]:
        assert reply.status_code == 404 and "hr.pay" not in reply.text
    assert ana.get("/api/v1/tables/hr.pay").text == ana.get("/api/v1/tables/hr.pax").text.replace(
        "pax", "pay"
    )
    for companion, status in [("web.clicks__dead_letters", 404), ("web.click__dead_letters", 403)]:
        assert ana.get(f"/api/v1/tables/{companion}").status_code == status


@pytest.mark.local_only("DuckDB is given paths")
def test_sql_reads_no_table_or_file_that_its_user_may_not(node):
    node.run("tag", "hr.pay", "then")
    node.run("view", "web.through", "--sql", "FROM hr.pay")
    node.run("macro", "--sql", "CREATE MACRO peek() AS TABLE FROM hr.pay")
    ana = add_user(node, "ana", "read,write web.*")
    theirs, own = (files.path(data_file(node, topic).file_path) for topic in ("hr.pay", "web.clicks"))
    assert SECRET in query(node, "FROM hr.pay").text  # in the one worker, which now serves ana
    assert query(ana, "SELECT note FROM web.clicks").json()["rows"] == [["open"]]

    for sql in [
        "FROM hr.pay",
        'FROM "HR"."PAY"',
        "FROM web.through",
        "FROM peek()",
        "DESCRIBE hr.pay",
        "EXPLAIN FROM hr.pay",
    ]:
        refused(query(ana, sql), "lacks the grant read on hr.pay")
    refused(query(ana, "FROM hr.pay", tag="then"), "hr.pay")
    refused(ana.post("/api/v1/tables/web.copy/into", json={"query": "FROM hr.pay"}), "hr.pay")
    refused(ana.request("PUT", "/api/v1/views/web.mine", json={"sql": "FROM hr.pay"}), "hr.pay")
    climbing = f"{own.parent}/../../../hr/{theirs.parents[1].name}/data/{theirs.name}"
    for source in [
        "query_table('hr.pay')",
        "query('FROM hr' || '.pay')",
        f"'{theirs}'",
        f"read_parquet('{theirs}')",
        f"read_parquet('{climbing}')",
        f"read_parquet('{own.parent}/../../../*/*/data/*')",
        f"parquet_metadata('{theirs}')",
        f"read_blob('{node.data}/metastore.db')",
        f"glob('{node.data}/**')",
    ]:
        reply = query(ana, f"FROM web.clicks, {source}")
        assert not reply.ok and SECRET not in reply.text, source
    for sql in ["SHOW TABLES", "FROM information_schema.tables", "FROM duckdb_columns()"]:
        assert "pay" in query(node, sql).text
        listed = query(ana, sql)
        assert "clicks" in listed.text and "pay" not in listed.text


def test_a_materialized_view_answers_only_for_its_readers(node):
    sql = "SELECT note, count(*) AS n FROM web.clicks GROUP BY note"
    node.run("view", "hr.counts", "--sql", sql, "--materialized")
    flows.catch_up(node, "hr.counts")
    ana = add_user(node, "ana", "read web.*")
    assert "hr.counts" not in query(ana, sql, explain=True).json()["plan"]
    assert query(ana, sql).json()["rows"] == [["open", 1]]
    grant(node, "ana", "read hr.counts")
    assert "Answered from the materialized view hr.counts" in query(ana, sql, explain=True).json()["plan"]


def test_the_catalog_checks_every_table_and_place_that_a_body_names(node, outer_root):
    ana = add_user(node, "ana", "admin web.*", "read hr.*")
    ben = add_user(node, "ben", "read,write web.*")
    clicks, pay = {"namespace": ["web"], "name": "clicks"}, {"namespace": ["hr"], "name": "pay"}

    def setting(name, **more):
        return {
            "requirements": [],
            "updates": [{"action": "set-properties", "updates": {name: "none"}}],
            **more,
        }

    both = [setting("a", identifier=clicks), setting("a", identifier=pay)]
    refused(ana.post("/v1/lake/transactions/commit", json={"table-changes": both}), "admin on hr.pay")
    assert "a" not in node.table("web.clicks", "lake").properties
    assert ana.post("/v1/lake/transactions/commit", json={"table-changes": both[:1]}).ok
    refused(ben.post(f"{LAKE}/web/tables/clicks", json=setting("b")), "admin on web.clicks")
    replacing = {"name": "web.clicks", "settings": {"tarn.ttl": "1h"}, "replace": True}
    refused(ben.post("/api/v1/tables", json=replacing), "admin on web.clicks")
    for source, destination in [(clicks, pay | {"name": "new"}), (pay, clicks | {"name": "new"})]:
        refused(
            ana.post("/v1/lake/tables/rename", json={"source": source, "destination": destination}), "on hr."
        )

    refused(ana.post(f"{LAKE}/web/tables/clicks", json=setting("tarn.publish")), "admin on everything")
    refused(ana.post(f"{LAKE}/web/properties", json={"updates": {"tarn.publish": "none"}}), "tarn.publish")
    outer = f"{files.uri(outer_root)}/t"
    refused(
        ana.post(f"{LAKE}/web/tables", json={"name": "t", "schema": COLUMNS, "location": outer}), "location"
    )
    refused(ana.post(f"{LAKE}/web/views", json={"name": "v", "location": outer}), "location")
    moving = {"requirements": [], "updates": [{"action": "set-location", "location": outer}]}
    refused(ana.post(f"{LAKE}/web/tables/clicks", json=moving), "location")
    filtering = {"name": "v", "view-version": {"summary": {"tarn.filters": "hr.pay"}}}
    refused(ben.post(f"{LAKE}/web/views", json=filtering), "read on hr.pay")

    staged = node.catalog("lake").create_table_transaction("hr.next", SCHEMA).table_metadata.location
    taking = ben.catalog("lake").create_table_transaction("web.next", SCHEMA)
    own, taking._table.metadata = taking.table_metadata.location, taking.table_metadata
    updates = [json.loads(update.model_dump_json().replace(own, staged)) for update in taking._updates]
    creating = {"requirements": [{"type": "assert-create"}], "updates": updates}
    refused(ben.post(f"{LAKE}/web/tables/next", json=creating), "location")
    taking.append(pa.table({"id": [1], "note": ["mine"]}))
    taking.commit_transaction()
    assert ben.rows("web.next") == [{"id": 1, "note": "mine"}]


def test_only_an_administrator_of_the_node_hands_a_table_to_a_job_that_copies(node):
    ana = add_user(node, "ana", "admin web.*")
    for name in ("tarn.cdc", "tarn.mirror"):
        refused(ana.post("/api/v1/tables", json={"name": "web.new", "settings": {name: "job"}}), name)


def test_a_writers_commit_moves_a_branch_only_forward_and_no_tag(node):
    fill(node, "web.clicks", "more")
    first, second = (snapshot.snapshot_id for snapshot in node.table("web.clicks", "lake").snapshots())
    ana, ben = add_user(node, "ana", "admin web.*"), add_user(node, "ben", "read,write web.*")

    def point(user, name, snapshot, kind="branch", more=None):
        update = {"action": "set-snapshot-ref", "ref-name": name, "type": kind, "snapshot-id": snapshot}
        change = {"requirements": [], "updates": [update | (more or {})]}
        return user.post(f"{LAKE}/web/tables/clicks", json=change)

    for allowed in [("side", first), ("side", second), ("kept", first, "tag")]:
        assert point(ben, *allowed).ok
    expiring = "main", second, "branch", {"max-snapshot-age-ms": 1}
    for change in [("main", first), ("side", first), ("kept", second, "tag"), ("kept", second), expiring]:
        refused(point(ben, *change), "takes the grant admin")
    moving = {"name": "kept", "replace": True}
    refused(ben.post("/api/v1/tables/web.clicks/tags", json=moving), "admin on web.clicks")
    assert ana.post("/api/v1/tables/web.clicks/tags", json=moving).ok
    assert point(ana, "main", first).ok
    ben.table("web.clicks", "lake").append(node.table("web.clicks", "lake").scan().to_arrow())
    assert len(ben.rows("web.clicks")) == 2


def test_a_table_cannot_borrow_the_files_of_another(node, outer_root):
    ben = add_user(node, "ben", "read,write web.*")
    table = ben.catalog("lake").create_table("web.bait", SCHEMA)
    theirs = data_file(node, "hr.pay")

    def add(to, file):
        with to.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)
        return files.path(to.current_snapshot().manifests(to.io)[0].manifest_path)

    with pytest.raises(ForbiddenError, match="not its table's"):
        add(table, theirs)
    outside = node.catalog("lake").create_table("hr.outside", SCHEMA, location=f"{files.uri(outer_root)}/t")
    outside.append(pa.table({"id": [1], "note": [SECRET]}))
    with pytest.raises(ForbiddenError, match="not in the table's folder"):
        add(table, data_file(node, "hr.outside"))

    # An engine can replace a manifest after its commit has been checked.
    table.append(pa.table({"id": [2], "note": ["mine"]}))
    manifest = files.path(table.current_snapshot().manifests(table.io)[0].manifest_path)
    manifest.write_bytes(
        files.path(
            node.table("hr.pay", "lake").current_snapshot().manifests(table.io)[0].manifest_path
        ).read_bytes()
    )
    node.forget_copies()
    reply = query(ben, "FROM web.bait")
    assert "not its table's" in reply.text and SECRET not in reply.text


def test_a_job_has_the_rights_of_its_owner_and_loses_them_with_it(node):
    ana = add_user(node, "ana", "read web.clicks", "write out.*")
    ben = add_user(node, "ben", "read web.clicks", "write out.*")

    def define(user, **more):
        body = {"from": "web.clicks", "into": "out.copy", "sql": "SELECT id FROM web.clicks", **more}
        return user.request("PUT", "/api/v1/pipelines/copy", json=body)

    def append_and_count(count):
        assert node.post("/api/v1/tables/web.clicks/records", json={"id": count}).ok
        wait_until(lambda: len(node.rows("out.copy")) == count)

    joined = {"sql": "SELECT p.note FROM web.clicks JOIN hr.pay p USING (id)", "materialized": True}
    refused(ana.request("PUT", "/api/v1/views/web.joined", json=joined), "web.joined")
    grant(node, "ana", "read,write mine.*")
    refused(ana.request("PUT", "/api/v1/views/mine.joined", json=joined), "read on hr.pay")
    refused(define(ana, sql="SELECT p.note FROM web.clicks JOIN hr.pay p USING (id)"), "read on hr.pay")
    refused(define(ana, into="hr.pay"), "write on hr.pay")
    fill(node, "out.there", "x")
    refused(define(ana, into="out.there", settings={"tarn.ttl": "1s"}), "admin on out.there")
    hooked = {"on": "web.clicks", "sql": "FROM web.clicks", "webhook": node.url}
    refused(ana.request("PUT", "/api/v1/checks/c", json=hooked), "webhook")
    holding = {"on": "web.clicks", "sql": "FROM web.clicks", "hold": True}
    refused(ana.request("PUT", "/api/v1/checks/c", json=holding), "write on web.clicks")
    assert define(ana).json()["result"] == "created"
    append_and_count(2)
    assert ben.get("/api/v1/jobs/copy").ok
    refused(ben.post("/api/v1/jobs/copy/pause"), "steer")
    refused(define(ben, replace=True), "another user's")
    refused(add_user(node, "cy", "admin out.*").get("/api/v1/jobs/copy"), "see")

    revoke(node, "ana", "write out.*")
    assert node.post("/api/v1/tables/web.clicks/records", json={"id": 3}).ok
    flows.wait_for_words(node, "copy", "lacks the grant write on out.copy")
    refused(ana.post("/api/v1/jobs/copy/rerun"), "write on out.copy")
    assert node.request("DELETE", "/api/v1/users/ana").ok
    flows.wait_for_words(node, "copy", "was dropped")
    assert len(node.rows("out.copy")) == 2
    grant(node, "ben", "admin out.copy")
    assert define(ben, replace=True).json()["result"] == "replaced"
    node.restart()
    append_and_count(4)
    assert ben.post("/api/v1/jobs/copy/pause").ok


def test_a_reader_gets_signatures_only_to_read_its_table_and_no_keys(start_s3_node, s3):
    node = secure(start_s3_node())
    fill(node, "web.clicks", "open")
    fill(node, "hr.pay", SECRET)
    reader = add_user(node, "reader", "read web.*")
    keeper = add_user(node, "keeper", "admin web.*")
    own, theirs = (node.get(f"{LAKE}/{path}").json() for path in ("web/tables/clicks", "hr/tables/pay"))

    def status(user, method, uri, table="clicks"):
        body = {"method": method, "uri": uri.replace("s3://", f"{s3.endpoint}/"), "headers": {}}
        return user.post(f"{LAKE}/web/tables/{table}/sign", json=body).status_code

    file = own["metadata"]["location"] + "/data/new.parquet"
    assert [status(reader, method, file) for method in ("GET", "HEAD", "PUT", "DELETE")] == [
        200,
        200,
        403,
        403,
    ]
    assert [status(keeper, method, file) for method in ("GET", "PUT", "DELETE")] == [200, 200, 200]
    assert [status(user, "GET", theirs["metadata-location"]) for user in (reader, keeper)] == [403, 403]
    assert [status(keeper, method, own["metadata-location"]) for method in ("GET", "PUT")] == [200, 403]

    asking = {"X-Iceberg-Access-Delegation": "vended-credentials"}
    for user, has_keys in [(keeper, False), (add_user(node, "watcher", "read *"), True)]:
        for path in ("/v1/config", "/v1/live/namespaces/web/tables/clicks"):
            assert (READER.secret in user.get(path, headers=asking).text) == has_keys

    names = {
        "source": {"namespace": ["web"], "name": "clicks"},
        "destination": {"namespace": ["hr"], "name": "c"},
    }
    assert node.post("/v1/lake/tables/rename", json=names).ok
    assert status(keeper, "GET", file) == 404
