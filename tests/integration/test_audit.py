"""The audit table."""

import json
import uuid

import psycopg
import pytest

from harness import wait_until
from harness.security import acting, add_user, password_of, secure
from integration.kafka_wire import Wire, batch
from integration.test_kafka_access import TOPIC, authenticate, calls, codes, log_in

AUDIT = "_tarn.audit"
CATALOG = "/v1/lake/namespaces"


@pytest.fixture
def admin(node):
    return secure(node)


def events(node):
    """All so far: they are stored in order, so one more marks their end."""
    mark = uuid.uuid4().hex
    node.request("DELETE", f"/api/v1/tables/{mark}")

    def read():
        reply = node.get(f"/api/v1/tables/{AUDIT}/records?since=earliest&limit=10000")
        rows = [record["value"] for record in reply.json().get("records", [])]
        rows = [json.loads(row) if isinstance(row, str) else row for row in rows]
        return rows[:-1] if rows and rows[-1].get("object") == mark else None

    return wait_until(read, what="the audit")


def test_it_has_who_did_what_through_which_door(admin):
    ada = add_user(admin, "ada", "read,write web.*")
    ada.produce("web.auto", [{"n": 1}])
    ada.post("/api/v1/tables/web.posted/records", data="{}")
    ada.run("create", "web.made")
    ada.cli("drop", "web.made", status=1)
    ada.post("/registry/subjects/web.made-value/versions", json={"schema": '"string"'})
    ada.get(f"{CATALOG}/other/tables/t")
    assert TOPIC in codes(log_in(ada).call("DeleteTopics", 5, topic_names=["web.auto"]))
    log_in(admin).call("AlterConfigs", 2, **calls("web.auto")[TOPIC]["AlterConfigs"])
    log_in(admin).call("DeleteTopics", 5, topic_names=["web.auto", "web.missing"])
    admin.request("DELETE", f"{CATALOG}/web/tables/made")
    ada.post("/api/v1/tables/web.posted/records", data="{}")
    ada.sql("FROM web.posted")
    assert acting(admin).post("/api/v1/tables", headers={"Content-Type": "image/png"}).status_code == 415
    events(admin)
    admin.restart()

    columns = "user_name, door, action, object, outcome, allowed"
    lately = "happened_at > now() - INTERVAL 1 HOUR AND address = '127.0.0.1'"
    rows = admin.sql(f"SELECT {columns} FROM {AUDIT} WHERE {lately} ORDER BY _kafka.offset")
    catalog = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"
    assert [tuple(row.values()) for row in rows][:-1] == [
        ("anonymous", "api", "PUT /api/v1/users/{user}", "admin", "done", True),
        ("admin", "api", "POST /api/v1/users/{user}/tokens/{label}", "admin tests", "done", True),
        ("admin", "api", "PUT /api/v1/users/{user}", "ada", "done", True),
        (
            "admin",
            "api",
            "PUT /api/v1/users/{user}/grants/{right}/{on}",
            "ada read,write web.*",
            "done",
            True,
        ),
        ("admin", "api", "POST /api/v1/users/{user}/tokens/{label}", "ada tests", "done", True),
        ("ada", "kafka", "Metadata", "web.auto", "done", True),
        ("ada", "api", "POST /api/v1/tables/{topic}/records", "web.posted", "done", True),
        ("ada", "api", "POST /api/v1/tables", "web.made", "done", True),
        ("ada", "api", "DELETE /api/v1/tables/{topic}", "web.made", "denied", False),
        ("ada", "registry", "POST /registry/subjects/{subject}/versions", "web.made-value", "done", True),
        ("ada", "catalog", f"GET {catalog}", "other.t", "denied", False),
        ("ada", "kafka", "DeleteTopics", "web.auto", "denied", False),
        ("admin", "kafka", "AlterConfigs", "web.auto", "done", True),
        ("admin", "kafka", "DeleteTopics", "web.auto", "done", True),
        ("admin", "kafka", "DeleteTopics", "web.missing", "failed", True),
        ("admin", "catalog", f"DELETE {catalog}", "web.made", "done", True),
    ]


def test_failed_logins_are_kept_at_a_bounded_rate_and_with_no_secret(admin):
    stranger = acting(admin)
    stranger.post("/api/v1/login", json={"user": "admin", "password": "hunter2-one"})
    stranger.get("/api/v1/tables", auth=("hunter2-two", "admin"))
    authenticate(Wire(admin), "PLAIN", "\0admin\0hunter2-three")
    for _ in range(200):
        acting(admin, token="tarn_hunter2").get("/api/v1/tables")
    admin.stop()
    admin.start()

    rows = events(admin)
    failed = [row for row in rows if row["outcome"] == "unauthenticated"]
    firsts = [(row.get("user_name"), row["door"]) for row in failed[:3]]
    assert firsts == [("admin", "api"), (None, "api"), ("admin", "kafka")]
    left_out = [int(row["detail"]) for row in failed if row["action"] == "left out"]
    assert left_out and len(failed) - len(left_out) + sum(left_out) == 203
    assert [row["action"] for row in rows[-3:]] == ["stop", "left out", "start"]
    for secret in ("hunter2", password_of("admin"), admin.token):
        assert secret not in str(rows) + admin.log()


def test_a_failed_login_on_the_postgresql_port(pg):
    admin = secure(pg.node)
    with pytest.raises(psycopg.OperationalError):
        pg.connect(user="admin", password="a wrong password")
    last = events(admin)[-1]
    assert (last["user_name"], last["door"], last["outcome"]) == ("admin", "pg", "unauthenticated")


def test_only_administrators_read_it_and_nobody_changes_it(admin):
    user = add_user(admin, "ada", "read,write *")
    admin.run("load", "t", "-", stdin='{"n": 1}\n')
    before = events(admin)
    assert AUDIT not in user.run("tables") and log_in(user).fetch(AUDIT).error_code == TOPIC
    user.cli("sql", f"FROM {AUDIT}", status=1)

    wire = log_in(admin)
    assert (
        wire.produce(AUDIT, batch(b"{}")).error_code
        == wire.produce("_TARN.x", batch(b"{}")).error_code
        == TOPIC
    )
    for api in ("DeleteTopics", "DeleteRecords", "AlterConfigs", "CreatePartitions"):
        assert TOPIC in codes(wire.call(api, 2, **calls(AUDIT)[TOPIC][api]))
    for command in (
        ["drop", AUDIT],
        ["alter", AUDIT, "--set", "tarn.ttl=1s"],
        ["hold", AUDIT, "--for", "1m"],
        ["load", AUDIT, "-"],
        ["sql", "SELECT 'x' AS action", "--into", AUDIT],
        ["pipeline", "p", "--from", "t", "--into", AUDIT, "--sql", "SELECT 'x' AS action FROM t"],
        ["cdc", "c", f"postgres://me@{admin.http}/d", "--namespace", "_tarn"],
    ):
        assert "only the node changes" in admin.cli(*command, stdin="{}\n", status=1).stderr, command
    own, other = {"namespace": ["_tarn"], "name": "audit"}, {"namespace": ["default"], "name": "u"}
    for method, path, body in (
        ("DELETE", f"{CATALOG}/_tarn/tables/audit", None),
        ("POST", f"{CATALOG}/_tarn/tables/audit", {"requirements": [], "updates": []}),
        ("POST", f"{CATALOG}/_tarn/properties", {"updates": {"tarn.ttl": "1s"}}),
        ("POST", f"{CATALOG}/_tarn/register", {"name": "audit", "metadata-location": "x", "overwrite": True}),
        ("POST", "/v1/lake/tables/rename", {"source": own, "destination": other}),
        ("POST", f"/api/v1/tables/{AUDIT}/adopt", {}),
    ):
        assert admin.request(method, path, json=body).status_code == 403, path
    assert events(admin)[: len(before)] == before


def test_an_open_node_audits_only_when_told_and_its_defaults_do_not_apply(start_node):
    node = start_node("--set", "tarn.ttl=1s", "--set", "tarn.table=false")
    node.run("create", "t")
    assert AUDIT not in node.run("tables")
    for ttl, stored in (("none", "none"), ("30d", "2592000000ms")):
        node.stop()
        node.flags += ["--set", "audit.always=true", "--set", f"audit.ttl={ttl}"]
        node.start()
        events(node)
        assert node.table(AUDIT).properties["tarn.ttl"] == stored
    assert [row["action"] for row in node.rows(AUDIT) if row["door"] == "node"] == ["start", "stop", "start"]
    node.cli("drop", AUDIT, status=1)
    assert Wire(node).produce(AUDIT, batch(b"{}")).error_code == TOPIC


def test_a_row_has_the_source_of_a_rename_but_not_that_of_an_adoption(admin):
    admin.post("/api/v1/tables/web.t/adopt", json={"source": "nowhere://ann:hunter2@lake/t"})
    source, destination = ({"namespace": ["web"], "name": name} for name in ("old", "new"))
    admin.post("/v1/lake/tables/rename", json={"source": source, "destination": destination})
    adoption, rename = (json.loads(row["detail"]) for row in events(admin)[-2:])
    assert "source" in adoption["with"] and "hunter2" not in str(adoption)
    assert rename["source"] == source
