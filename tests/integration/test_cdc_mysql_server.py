"""Settings, grants and TLS of MySQL and MariaDB, and what can befall a binlog."""

import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.mysql import FLAVORS, PASSWORD, MySqlServer
from harness.mysql_follower import MySqlFollower

TABLE = "CREATE TABLE t (id int PRIMARY KEY, note longtext); INSERT INTO t VALUES (1, 'one')"

pytestmark = pytest.mark.database


def plan(node, url):
    done = node.cli("cdc", "shop", url, "--dry-run", "--json", status=None)
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def test_each_finding_comes_with_the_statement_that_fixes_it(node, mysql):
    mysql.sql(f"{TABLE}; CREATE USER `a'b` IDENTIFIED BY '{PASSWORD}'")
    wrong = {"binlog_format": "MIXED", "binlog_row_image": "NOBLOB", "binlog_row_metadata": "MINIMAL"}
    if mysql.server.flavor == "mysql":
        wrong["binlog_row_value_options"] = "PARTIAL_JSON"
    for name, value in wrong.items():
        mysql.sql(f"SET GLOBAL {name} = {value}")
    findings = plan(node, mysql.url("a%27b"))["obstacles"]
    for finding in findings:
        mysql.sql(finding["hint"])
    assert len(findings) == len(wrong) + 3
    assert not plan(node, mysql.url("a%27b"))["obstacles"]
    MySqlFollower(node, mysql, url=mysql.url("a%27b")).wait_for_equality("t")


@pytest.mark.slow
def test_tables_that_cannot_be_followed_are_named(node, mysql):
    mysql.sql("""
        CREATE TABLE parent (a int NULL UNIQUE, id int NOT NULL UNIQUE);
        CREATE TABLE child (id int PRIMARY KEY, parent int,
            CONSTRAINT owned FOREIGN KEY (parent) REFERENCES parent (id) ON DELETE CASCADE);
        CREATE TABLE keyless (id int UNIQUE);
        CREATE TABLE outside (id int PRIMARY KEY) ENGINE = MRG_MyISAM;
        CREATE VIEW a_view AS SELECT 1
    """)
    words = {"keyless": "ADD PRIMARY KEY", "outside": "ENGINE = InnoDB", "child": "owned", "parent": '["id"]'}
    if mysql.server.flavor == "mariadb":
        mysql.sql("CREATE TABLE versioned (id int PRIMARY KEY) WITH SYSTEM VERSIONING")
        mysql.sql("CREATE TABLE short_year (id int PRIMARY KEY, born year(2))")
        words |= {"versioned": "system-versioned", "short_year": "MODIFY `born` YEAR"}
    tables = {table["source"].split(".")[1]: table for table in plan(node, mysql.url())["tables"]}
    assert tables.keys() == words.keys()
    for name, table in tables.items():
        assert words[name] in json.dumps(table)


def test_a_wrong_password(node, mysql):
    said = node.cli("cdc", "shop", mysql.url(password="not-this-one"), status=1).stderr
    assert "Access denied" in said and "not-this-one" not in said + node.log()


@pytest.fixture(params=FLAVORS)
def start_server(request, tmp_path):
    """A server of the test's own, with its database."""
    servers = []

    def start(**settings):
        server = MySqlServer(request.param, tmp_path / f"server{len(servers)}", settings)
        servers.append(server.__enter__())
        return server, server.database()

    yield start
    for server in servers:
        server.__exit__()


def make_certificate(path, address):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=db -days 2"
    names = ["-addext", f"subjectAltName=IP:{address}", "-keyout", f"{path}.key", "-out", path]
    subprocess.run([*command.split(), *names], check=True, capture_output=True)
    return path


@pytest.mark.slow
def test_tls(node, start_server, tmp_path):
    own = make_certificate(tmp_path / "own.pem", "127.0.0.1")
    other = make_certificate(tmp_path / "other.pem", "127.0.0.1")
    server, database = start_server(ssl_cert=str(own), ssl_key=f"{own}.key", ssl_ca=str(other))
    database.sql(f"{TABLE}; ALTER USER tarn REQUIRE SSL")

    def connects(query, host="127.0.0.1"):
        url = database.url().replace("127.0.0.1", host)
        return node.cli("cdc", "shop", f"{url}?{query}", "--dry-run", status=None).returncode == 0

    assert connects("sslmode=prefer") and connects("sslmode=require") and not connects("sslmode=disable")
    for mode in ("verify-ca", "verify-full"):
        assert connects(f"sslmode={mode}&sslrootcert={own}")
        assert not connects(f"sslmode={mode}&sslrootcert={other}")
        assert not connects(f"sslmode={mode}")
    assert connects(f"sslmode=verify-ca&sslrootcert={own}", "localhost")
    assert not connects(f"sslmode=verify-full&sslrootcert={own}", "localhost")

    server.sql("ALTER USER tarn REQUIRE X509")
    assert not connects("sslmode=require")
    query = f"sslmode=verify-full&sslrootcert={own}&sslcert={other}&sslkey={other}.key"
    follower = MySqlFollower(node, database, url=f"{database.url()}?{query}")
    follower.wait_for_equality("t")
    database.sql("INSERT INTO t VALUES (2, REPEAT('x', 100000))")
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_a_server_with_no_binlog_and_no_tls(node, start_server):
    _, database = start_server(**{"log-bin": None, "skip-log-bin": "", "tls-version=": ""})
    assert [finding["message"] for finding in plan(node, database.url())["obstacles"]] == [
        "log_bin is OFF, so the server keeps no binlog"
    ]
    said = node.cli("cdc", "shop", f"{database.url()}?sslmode=require", status=1).stderr
    assert "does not offer TLS" in said


@pytest.mark.slow
@pytest.mark.parametrize("start_server", ["mariadb"], indirect=True)  # MySQL must be made so from the start.
def test_names_on_a_server_that_folds_them(node, start_server):
    _, database = start_server(lower_case_table_names="1")
    database.sql(TABLE)
    follower = MySqlFollower(node, database)
    follower.wait_for_equality("t")
    database.sql(f"TRUNCATE {database.name.upper()}.T; INSERT INTO T VALUES (2, 'two')")
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_a_replica_whose_binlog_leaves_changes_out(node, start_server):
    server, database = start_server(log_slave_updates="OFF", binlog_ignore_db="shop0", read_only="ON")
    source = "REPLICATION SOURCE TO SOURCE" if server.flavor == "mysql" else "MASTER TO MASTER"
    port = f"{source.split()[-1]}_PORT = {server.port}"
    database.sql(f"{TABLE}; CHANGE {source}_HOST = '127.0.0.1', {port}")  # It is never started.
    found = plan(node, database.url())
    assert [finding["message"] for finding in found["obstacles"]] == [
        "this replica's binlog lacks the changes that it replicates"
    ]
    server.stop()
    server.settings |= {"log_slave_updates": "ON", "skip-slave-start": "ON"}
    server.start()
    assert "binlog_ignore_db" in plan(node, database.url())["tables"][0]["hint"]


def purge(server, database):
    database.sql("INSERT INTO t VALUES (3, 'unseen'); FLUSH BINARY LOGS")

    def is_purged():  # The server keeps a file until it notices that its reader has gone.
        server.sql(f"PURGE BINARY LOGS TO '{server.log_end()[0]}'")
        return len(server.sql("SHOW BINARY LOGS")) == 1

    wait_until(is_purged)


def reset_and_grow_again(server, database):
    name, size = server.log_end()
    time.sleep(1)  # Files are told apart by the second in which they began.
    server.stop()
    for path in server.data.glob("binlog.*"):
        path.unlink()
    server.start()
    database.sql(f"INSERT INTO t VALUES (3, REPEAT('x', {size}))")
    assert server.log_end()[0] == name


def lose_what_was_not_synced(server, database):
    name, size = server.log_end()
    server.stop()
    os.truncate(server.data / name, size - 1)
    server.start()


def become_another_server(server, database):
    server.stop()
    (server.data / "auto.cnf").unlink(missing_ok=True)
    server.settings["server-id"] = "2"
    server.start()


@pytest.mark.slow
@pytest.mark.parametrize(
    "mishap, words",
    [
        (purge, "has been purged"),
        (reset_and_grow_again, "has been reset"),
        (lose_what_was_not_synced, "sync_binlog"),
        (become_another_server, "another server"),
    ],
)
def test_a_lost_position_is_reported_and_rerun_reloads(node, start_server, mishap, words):
    server, database = start_server()
    database.sql(TABLE)
    follower = MySqlFollower(node, database)
    database.sql("INSERT INTO t VALUES (2, 'two')")
    follower.wait_for_equality("t")
    with follower.paused():
        mishap(server, database)
    follower.wait_for_error(words)
    follower.wait_for_error("tarn jobs rerun shop")
    database.sql("DELETE FROM t WHERE id = 1")
    node.run("jobs", "rerun", "shop")
    follower.wait_for_equality("t")


@pytest.mark.slow
@pytest.mark.parametrize("cut", ["between events", "inside an event"])
def test_a_crash_that_leaves_half_a_transaction_in_the_binlog(node, start_server, cut):
    server, database = start_server()
    database.sql(TABLE)
    follower = MySqlFollower(node, database)
    follower.wait_for_equality("t")
    offset = follower.offsets("t")[1]
    with follower.paused():
        name, start = server.log_end()
        database.sql(
            "INSERT INTO t VALUES (2, 'never committed'); SET sql_log_bin = 0; DELETE FROM t WHERE id = 2"
        )
        commit = server.sql(f"SHOW BINLOG EVENTS IN '{name}' FROM {start}")[-1]
        assert commit["Event_type"] == "Xid"
        server.kill()
        os.truncate(server.data / name, commit["Pos"] - 5 * (cut == "inside an event"))
        server.start()
        database.sql("INSERT INTO t VALUES (3, 'three')")
    follower.wait_for_ids("t", {1, 3})
    assert follower.offsets("t")[1] == offset


@pytest.mark.slow
@pytest.mark.parametrize("gtids", ["OFF", "ON"])
def test_a_chunk_waits_for_a_commit_that_is_logged_but_not_visible(node, start_server, gtids):
    """A semi-synchronous server with no replica holds each commit between the two."""
    server, database = start_server(**{"loose-gtid-mode": gtids, "loose-enforce-gtid-consistency": "ON"})
    if server.flavor == "mysql":
        server.sql("INSTALL PLUGIN rpl_semi_sync_source SONAME 'semisync_source.so'")
    prefix = {"mysql": "GLOBAL rpl_semi_sync_source", "mariadb": "GLOBAL rpl_semi_sync_master"}[server.flavor]
    database.sql(f"{TABLE}; CREATE TABLE first (id int PRIMARY KEY)")
    follower = MySqlFollower(node, database, "--tables", "first")
    follower.wait_for_equality("first")
    server.sql(f"SET {prefix}_wait_point = AFTER_SYNC, {prefix}_timeout = 600000, {prefix}_enabled = ON")
    with ThreadPoolExecutor() as pool:
        try:
            commit = pool.submit(
                database.sql, "BEGIN; UPDATE t SET note = 'new'; INSERT INTO first VALUES (1); COMMIT"
            )
            follower.wait_for_ids("first", {1})
            assert database.value("SELECT note FROM t") == "one"
            node.run("cdc", "shop", database.url(), "--replace")
            follower.wait_for_error("not yet visible")
        finally:
            server.sql(f"SET {prefix}_enabled = OFF")
        commit.result()
    follower.wait_for_rows("t", [{"id": 1, "note": "new"}])


@pytest.mark.slow
def test_commit_times_are_the_servers(node, start_server):
    server, database = start_server(**{"loose-gtid-mode": "ON", "loose-enforce-gtid-consistency": "ON"})
    database.sql(TABLE)
    follower = MySqlFollower(node, database)
    follower.wait_for_equality("t")
    tag = "SET gtid_next = 'AUTOMATIC:tagged';" * (server.flavor == "mysql")
    with follower.paused():
        before = time.time()
        database.sql(f"INSERT INTO t VALUES (2, ''); {tag} INSERT INTO t VALUES (3, '')")
        after = time.time()
        database.sql("SET timestamp = 2147483000; INSERT INTO t VALUES (4, '')")
        time.sleep(1)
    follower.wait_for_equality("t")
    times = {row["id"]: row["_kafka"]["timestamp"].timestamp() for row in follower.read("t")}
    earliest = before - 0.001 if server.flavor == "mysql" else int(before)
    assert earliest <= times[2] <= times[3] <= after
    assert times[3] <= times[4] <= time.time()
