"""A copy takes every row, whatever its key is like and however slowly its server answers."""

import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress

import pytest

from harness.mysql_follower import MySqlFollower
from harness.postgres_follower import PostgresFollower

pytestmark = pytest.mark.database


def check_null_keys(node, database, follower_class, prepare=""):
    """Neither table has an index, and each null lies beyond the first chunk by either order."""
    rows = ", ".join(f"({a}, {b})" for a in range(3) for b in range(3))
    for table, row in {"first": "(NULL, 1)", "second": "(1, NULL)"}.items():
        database.sql(f"CREATE TABLE {table} (a int, b int); INSERT INTO {table} VALUES {rows}, {row}")
        if prepare:
            database.sql(prepare.format(table))
    follower = follower_class(node, database, "--key", "*=a,b", "--chunk-rows", "2")
    assert '"a"' in follower.wait_for_state("first", "paused")["message"]
    assert '"b"' in follower.wait_for_state("second", "paused")["message"]
    database.sql("UPDATE first SET a = 7 WHERE a IS NULL; UPDATE second SET b = 7 WHERE b IS NULL")
    node.run("jobs", "rerun", "shop")
    follower.wait_for_equality("first", "second")


def test_a_null_in_a_postgres_key_pauses_its_table(node, postgres):
    check_null_keys(node, postgres, PostgresFollower, "ALTER TABLE {} REPLICA IDENTITY FULL")


@pytest.mark.slow
def test_a_null_in_a_mysql_key_pauses_its_table(node, mysql):
    check_null_keys(node, mysql, MySqlFollower)


def test_keys_that_the_server_sorts_badly(node, mysql):
    """A sort goes by the first kilobyte, finds "a" equal to "A", and has little room for whole rows."""
    long_keys = ", ".join(f"(CONCAT(REPEAT('k', 1500), {n}))" for n in (5, 9, 1, 7, 3, 8, 2, 6, 4))
    mysql.sql(f"""
        CREATE TABLE long_text (k text CHARSET latin1); INSERT INTO long_text VALUES {long_keys};
        CREATE TABLE prefix (k blob, PRIMARY KEY (k(2000))) ENGINE = InnoDB;
        INSERT INTO prefix VALUES {long_keys};
        CREATE TABLE alike (k varchar(9) COLLATE utf8mb4_general_ci);
        INSERT INTO alike VALUES ('a'), ('A'), ('á'), ('a '), ('b'), ('B'), ('b ');
        CREATE TABLE document (k json);
        INSERT INTO document VALUES ('[3]'), ('[1]'), ('"a"'), ('{{}}'), ('2');
        CREATE TABLE place (k point); INSERT INTO place VALUES (POINT(2, 1)), (POINT(1, 1)), (POINT(0, 3));
        CREATE TABLE wide (k int, doc json);
        INSERT INTO wide VALUES (3, JSON_ARRAY(REPEAT('a', 900000))), (1, '1'), (2, '2')
    """)
    follower = MySqlFollower(node, mysql, "--key", "*=k", "--chunk-rows", "2")
    follower.wait_for_equality("long_text", "prefix", "alike", "document", "place", "wide")


@pytest.mark.slow
def test_a_table_that_the_server_cannot_read_holds_up_no_other(node, mysql):
    mysql.sql("""
        CREATE TABLE broken (id int PRIMARY KEY); ALTER TABLE broken DISCARD TABLESPACE;
        CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)
    """)
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    follower.wait_for_error("ablespace")
    assert follower.job()["state"] == "running" and follower.status("broken")["state"] == "loading"
    mysql.sql("DROP TABLE broken; CREATE TABLE broken (id int PRIMARY KEY); INSERT INTO broken VALUES (3)")
    follower.wait_for_equality("broken")


@contextmanager
def far_away(port):
    """Gives a port that leads to `port`, and takes 0.1 seconds over each request."""

    def pass_on(source, sink, delay):
        with suppress(OSError):
            while data := source.recv(1 << 20):
                time.sleep(delay)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection(("127.0.0.1", port)) as server:
                threading.Thread(target=pass_on, args=(self.request, server, 0.1), daemon=True).start()
                pass_on(server, self.request, 0)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        try:
            yield relay.server_address[1]
        finally:
            relay.shutdown()


@pytest.mark.slow
def test_chunks_grow_though_every_query_is_slow(node, postgres):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t SELECT generate_series(1, 40000)")
    with far_away(postgres.server.port) as port:
        url = postgres.url().replace(f":{postgres.server.port}/", f":{port}/")
        PostgresFollower(node, postgres, url=url).wait_for_equality("t", timeout=60)
