"""Stock clients and the node's own workers, on a node that has users."""

import json
import shutil

import fsspec
import pyarrow as pa
import pytest
from confluent_kafka.schema_registry import Schema, SchemaRegistryClient, SchemaRegistryError
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.exceptions import ForbiddenError, OAuthError, UnauthorizedError

from harness import files, flows, mirroring, replay
from harness.node import wait_until
from harness.postgres_follower import PostgresFollower
from harness.schemas import avro_writer, record
from harness.security import add_user, password_of, secure

ROWS = pa.table({"id": [1, 2]})


def load(node, topic, rows):
    node.run("load", topic, "-", stdin="\n".join(map(json.dumps, rows)))


def catalog_of(node, properties):
    return RestCatalog(
        "tarn", uri=node.url, **{"oauth2-server-uri": f"{node.url}/v1/oauth/tokens"}, **properties
    )


def test_pyiceberg_logs_in_with_a_credential_or_a_token(node):
    secure(node)
    add_user(node, "ana", "admin web.*", has_password=True)
    ben = add_user(node, "ben", "read web.t")

    def catalog(**login):
        return catalog_of(node, {"s3.region": "us-east-1"} | files.S3_PROPERTIES | login)

    anas = catalog(credential=f"ana:{password_of('ana')}")
    anas.create_namespace("web")
    anas.create_table("web.t", ROWS.schema).append(ROWS)
    for login in ({"token": ben.token}, {"credential": ben.token}):
        table = catalog(**login).load_table("web.t")
        assert table.scan().to_arrow()["id"].to_pylist() == [1, 2]
        with pytest.raises(ForbiddenError, match="tarn user grant ben read,write"):
            table.append(ROWS)
    with pytest.raises(OAuthError, match="invalid_client"):
        catalog(credential="ana:a wrong one")
    with pytest.raises(UnauthorizedError):
        catalog()


@pytest.mark.slow
def test_pyiceberg_signs_its_requests_to_s3_as_its_user(start_s3_node, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"skip_instance_cache": True})
    node = secure(start_s3_node())
    add_user(node, "ana", "read,write default.*", has_password=True)
    signing = {"header.X-Iceberg-Access-Delegation": "remote-signing"}
    catalog = catalog_of(node, {"credential": f"ana:{password_of('ana')}"} | signing)
    catalog.create_table("default.t", ROWS.schema).append(ROWS)
    assert catalog.load_table("default.t").scan().to_arrow()["id"].to_pylist() == [1, 2]


def test_confluents_registry_client_sends_a_password(node):
    add_user(secure(node), "ana", "write orders", has_password=True)
    ben = add_user(node, "ben", "read orders")
    schema = Schema(json.dumps(record(id="long")), "AVRO")

    def client(user_info):
        return SchemaRegistryClient({"url": f"{node.url}/registry", "basic.auth.user.info": user_info})

    anas, bens = client(f"ana:{password_of('ana')}"), client(f"ben:{ben.token}")
    schema_id = anas.register_schema("orders-value", schema)
    assert json.loads(bens.get_schema(schema_id).schema_str) == record(id="long")
    for caller, subject, status in [
        (anas, "other-value", 403),
        (bens, "orders-key", 403),
        (client("ana:no"), "orders-key", 401),
    ]:
        with pytest.raises(SchemaRegistryError) as raised:
            caller.register_schema(subject, schema)
        assert raised.value.http_status_code == status


@pytest.mark.slow
def test_a_user_of_one_namespace_runs_every_kind_of_job_there(node):
    ana = add_user(secure(node), "ana", "read raw.*", "read,write shop.*")
    node.run("create", "raw.orders", "--key", "id", "--columns", "id long, city string")
    load(node, "raw.orders", [{"id": n, "city": "ab"[n % 2]} for n in range(6)])
    totals = "SELECT city, count(*) AS n FROM raw.orders GROUP BY city"
    ana.run(
        "pipeline", "ids", "--from", "raw.orders", "--into", "shop.ids", "--sql", "SELECT id FROM raw.orders"
    )
    ana.run("view", "shop.totals", "--sql", totals, "--materialized")
    ana.run("view", "shop.plain", "--sql", totals)
    ana.run("route", "shop.split", "--from", "raw.orders", "--to", "'shop.in_' || city")
    ana.run("sql", totals, "--into", "shop.copy")
    ana.run("sql", "SELECT 1 AS more", "--into", "shop.copy")
    ana.run("check", "small", "--on", "raw.orders", "--sql", "SELECT id FROM raw.orders WHERE id > 4")
    joined = "SELECT count(*) AS n FROM raw.orders a JOIN raw.orders b USING (city)"
    ana.run("view", "shop.pairs", "--sql", joined, "--materialized")
    flows.catch_up(ana, "ids", "shop.totals", "shop.split", "small")
    wait_until(lambda: ana.sql("FROM shop.pairs") == [{"n": 18}])
    assert (
        ana.sql("FROM shop.totals ORDER BY city")
        == ana.sql("FROM shop.plain ORDER BY city")
        == [
            {"city": "a", "n": 3},
            {"city": "b", "n": 3},
        ]
    )
    assert [len(ana.rows(f"shop.{table}")) for table in ("ids", "in_a", "copy")] == [6, 3, 3]
    ana.run("jobs", "rerun", "ids")
    wait_until(lambda: len(ana.rows("shop.ids")) == 6)


def test_the_nodes_own_work_goes_on_once_it_has_users(node):
    node.run("create", "t", "--key", "id")
    load(node, "t", [{"id": 1, "n": 1}])
    node.run("pipeline", "copy", "--from", "t", "--into", "u", "--sql", "SELECT id, n FROM t")
    replay.create(node, "old")
    ana = add_user(secure(node), "ana", "read,write t", "read old")
    for n in range(2, 5):
        load(ana, "t", [{"id": n, "n": n}])
        ana.flush("t")
    assert ana.post("/api/v1/tables/t/compact").json()["steps"]
    assert ana.get("/api/v1/tables/t").json()["files"] == 1
    flows.catch_up(node, "copy")
    assert len(node.rows("u")) == 4

    load(node, "old", [{"n": 1}, {"n": 2}])
    replay.expire(node, "old")
    node.stop()
    shutil.rmtree(node.data / "index")
    node.start()
    assert ana.post("/api/v1/tables/t/lookup", json=[{"id": 3}]).json()[0]["n"] == 3
    sasl = {
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "ana",
        "sasl.password": ana.token,
    }
    assert [json.loads(message.value()) for message in ana.consume("old", sasl)] == [{"n": 1}, {"n": 2}]


@pytest.mark.slow
def test_a_secured_node_mirrors_topics_with_their_schemas(node, start_node):
    source = start_node()
    source.produce("t", [avro_writer(source, record(n="long"))({"n": 7})])
    secure(node).run("mirror", "old", source.kafka, "--registry", f"{source.url}/registry")
    mirroring.assert_same(node, source, "t")
    node.run("mirror", "old", "--promote", "--force")
    ana = add_user(node, "ana", "read t", "read,write copy")
    ana.run("pipeline", "copy", "--from", "t", "--into", "copy", "--sql", "SELECT n FROM t")
    wait_until(lambda: ana.sql("FROM copy") == [{"n": 7}])


@pytest.mark.slow
@pytest.mark.database
def test_a_secured_node_follows_a_database(node, postgres):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY, n int); INSERT INTO t VALUES (1, 1)")
    follower = PostgresFollower(secure(node), postgres)
    follower.wait_for_equality("t")
    postgres.sql("INSERT INTO t VALUES (2, 2); DELETE FROM t WHERE id = 1")
    follower.wait_for_equality("t")
    node.run("cdc", "shop", "--verify")


@pytest.mark.slow
@pytest.mark.timeout(300)
def test_spark_logs_in_and_renews_its_token(start_node, spark):
    node = secure(start_node("--set", "login.lifetime=10s"))
    load(node, "hr.pay", [{"id": 1}])
    add_user(node, "ana", "admin web.*", has_password=True)
    lake = spark.register({"type": "rest", "uri": node.url, "credential": f"ana:{password_of('ana')}"})

    def run(statement):
        """On a busy machine the renewal can come a moment after the token's end."""

        def attempt():
            try:
                return [spark.sql(statement)]
            except Exception as error:
                if "unknown, revoked or expired" not in str(error):
                    raise
                return None

        return wait_until(attempt)[0]

    run(f"CREATE NAMESPACE {lake}.web")
    first = node.post("/api/v1/login", json={"user": "ana", "password": password_of("ana")}).json()["token"]
    run(f"CREATE TABLE {lake}.web.t AS SELECT 1 AS id")
    # Spark's own first token is older than this one.
    wait_until(
        lambda: node.get("/api/v1/me", headers={"Authorization": f"Bearer {first}"}).status_code == 401
    )
    run(f"INSERT INTO {lake}.web.t VALUES (2)")
    run(f"CREATE VIEW {lake}.web.v AS SELECT id FROM {lake}.web.t")
    assert run(f"SELECT id FROM {lake}.web.v ORDER BY id") == [{"id": 1}, {"id": 2}]
    with pytest.raises(Exception, match=r"lacks the grant read on hr\.pay"):
        run(f"SELECT * FROM {lake}.hr.pay")
