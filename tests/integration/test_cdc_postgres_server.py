"""What a job asks of a PostgreSQL server, and what it does to one: grants, TLS and its slot."""

import json
import os
import re
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.outside import make_certificate
from harness.postgres import ADMIN, PASSWORD, Postgres
from harness.postgres_follower import PostgresFollower

pytestmark = pytest.mark.database
slow = pytest.mark.slow

TABLE = "CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)"


def plan(node, url, *flags):
    return json.loads(node.cli("cdc", "shop", url, "--dry-run", "--json", *flags, status=None).stdout)


def log_end(database):
    return database.value("SELECT pg_current_wal_flush_lsn()")


def has_confirmed(follower, lsn):
    return follower.database.value(f"SELECT '{follower.slot()['confirmed_flush_lsn']}'::pg_lsn >= '{lsn}'")


def test_each_remedy_mends_what_it_names(node, postgres):
    user = f"Reader {uuid.uuid4().hex}"
    postgres.sql(f"""CREATE ROLE "{user}" LOGIN PASSWORD '{PASSWORD}'""", ADMIN)
    postgres.sql("""
        CREATE SCHEMA "o'dd";
        CREATE TABLE "o'dd"."a ""b"" %s" (id int PRIMARY KEY);
        CREATE UNLOGGED TABLE fleeting (id int PRIMARY KEY);
        CREATE TABLE by_index (id int NOT NULL UNIQUE);
        CREATE TABLE nothing (id int PRIMARY KEY); ALTER TABLE nothing REPLICA IDENTITY NOTHING;
        CREATE TABLE guarded (id int PRIMARY KEY);
        ALTER TABLE guarded ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE TABLE unread (id int PRIMARY KEY); REVOKE SELECT ON unread FROM tarn
    """)
    for row in postgres.sql("SELECT oid::regprocedure FROM pg_proc WHERE proname ~ '^pg_logical_emit'"):
        postgres.sql(f"REVOKE EXECUTE ON FUNCTION {row['oid']} FROM PUBLIC", ADMIN)
    url = postgres.url(user.replace(" ", "%20"))
    said = ""
    for _ in range(4):
        answer = plan(node, url)
        troubles = answer["obstacles"] + [table for table in answer["tables"] if "message" in table]
        for trouble in troubles:
            said += trouble["message"] + "\n"
            postgres.sql(trouble["hint"], ADMIN)
    assert not troubles
    for words in [
        "may not replicate",
        "may not create a publication",
        "may not write heartbeats",
        "only its owner",
        "public.fleeting is unlogged",
        "public.by_index has no replica identity",
        "public.nothing has no replica identity",
        "row-level security",
        "may not read it",
    ]:
        assert words in said
    assert not postgres.sql("SELECT 1 FROM pg_publication")
    follower = PostgresFollower(node, postgres, url=url)
    wait_until(lambda: follower.counts().get("following") == 6)


def test_the_slot_moves_while_its_tables_are_idle_and_goes_with_the_job(node, postgres):
    postgres.sql(f"""{TABLE}; CREATE TABLE keyless (n int);
        CREATE TABLE deferred (id int PRIMARY KEY DEFERRABLE);
        CREATE TABLE computed (id int PRIMARY KEY, twice int GENERATED ALWAYS AS (2 * id) STORED);
        ALTER TABLE computed REPLICA IDENTITY FULL""")
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    # The server would refuse these if the tables were published.
    postgres.sql("INSERT INTO keyless VALUES (1); UPDATE keyless SET n = 2; DELETE FROM deferred")
    wait_until(lambda: follower.status("computed").get("state") in ("following", "skipped"))
    postgres.sql("DELETE FROM computed")  # from version 18 on
    postgres.server.database().sql(TABLE)
    end = log_end(postgres)
    wait_until(lambda: has_confirmed(follower, end))

    node.run("jobs", "drop", "shop")
    slots = "SELECT 1 FROM pg_replication_slots WHERE database = current_database()"
    wait_until(lambda: not postgres.sql(f"{slots} UNION SELECT 1 FROM pg_publication"))


@slow
def test_a_superuser_may_publish_a_table_that_the_job_does_not_own(node, postgres):
    postgres.sql(f"{TABLE}; GRANT SELECT ON t TO tarn", ADMIN)
    follower = PostgresFollower(node, postgres)
    publication = follower.wait_for_state("t", "skipped")["message"].split()[-1]
    postgres.sql(f"ALTER PUBLICATION {publication} ADD TABLE t", ADMIN)
    follower.wait_for_equality("t")
    postgres.sql("UPDATE t SET id = 2", ADMIN)
    follower.wait_for_equality("t")


@slow
def test_the_slot_stays_behind_what_the_node_has_not_stored(node, postgres):
    postgres.sql(TABLE)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    os.kill(node.pid, signal.SIGSTOP)
    postgres.sql("INSERT INTO t VALUES (2)")
    end = log_end(postgres)
    pid = follower.slot()["active_pid"]
    replies = set()

    def has_replied_thrice_since_it_was_sent():
        query = f"SELECT reply_time FROM pg_stat_replication WHERE pid = {pid} AND sent_lsn >= '{end}'"
        replies.update(row["reply_time"] for row in postgres.sql(query, ADMIN))
        return len(replies) > 3

    wait_until(has_replied_thrice_since_it_was_sent)
    assert not has_confirmed(follower, end)
    node.restart()
    follower.wait_for_equality("t")
    wait_until(lambda: has_confirmed(follower, end))


LOSSES = {
    "is gone": "SELECT pg_drop_replication_slot('{0}')",
    "has moved on": "SELECT pg_replication_slot_advance('{0}', pg_current_wal_flush_lsn())",
    "publication tarn": "DROP PUBLICATION {0}",
    "leave changes out": "ALTER PUBLICATION {0} SET (publish = 'delete')",
}


@slow
@pytest.mark.parametrize("words", LOSSES)
def test_a_lost_slot_is_reported_and_a_rerun_reloads(node, postgres, words):
    postgres.sql(TABLE)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    with follower.paused():
        postgres.sql("UPDATE t SET id = 2")
        postgres.sql(LOSSES[words].format(follower.slot()["slot_name"]))
        postgres.sql("INSERT INTO t VALUES (3)")
    follower.wait_for_error(words)
    follower.wait_for_error("tarn jobs rerun shop")
    follower.wait_for_ids("t", {1})
    said = node.cli("cdc", "shop", "--verify", status=1).stderr
    assert "the job is blocked" in said or "publication tarn" in said
    node.run("jobs", "rerun", "shop")
    follower.wait_for_ids("t", {2, 3})


@slow
def test_a_slot_that_the_server_gave_up_is_reported(node):
    with Postgres({"max_slot_wal_keep_size": "1MB"}) as server:
        database = server.database()
        database.sql(TABLE)
        follower = PostgresFollower(node, database)
        follower.wait_for_equality("t")
        with follower.paused():
            for _ in range(3):
                database.sql("UPDATE t SET id = id + 1; SELECT pg_switch_wal(); CHECKPOINT", ADMIN)
        follower.wait_for_error("max_slot_wal_keep_size")
        node.run("jobs", "rerun", "shop")
        follower.wait_for_ids("t", {4})


@slow
def test_another_server_at_the_address_is_not_taken_for_the_first(node):
    with Postgres() as first, Postgres() as second:
        database = first.database()
        database.sql(TABLE)
        follower = PostgresFollower(node, database)
        follower.wait_for_equality("t")
        second.database().sql(TABLE)
        first.stop()  # which waits until the job has let go
        second.stop()
        first.data = second.data
        first.start()
        follower.wait_for_error("system identifier")


@slow
def test_each_missing_setting_is_named(node):
    with Postgres({"wal_level": "replica", "max_replication_slots": "0", "max_wal_senders": "0"}) as server:
        database = server.database()
        database.sql(TABLE)
        refusal = node.cli("cdc", "shop", database.url(), status=1).stdout
        statements = re.findall(r"ALTER SYSTEM .*", refusal)
        assert len(statements) == 3
        for statement in statements:
            database.sql(statement, ADMIN)
            del server.settings[statement.split()[3]]
        server.stop()
        server.start()
        PostgresFollower(node, database).wait_for_equality("t")


@slow
def test_tls(node, postgres, tmp_path):
    # SCRAM binds to the certificate through its digest, which Ed25519 lacks.
    pem, other = (make_certificate(tmp_path / name, "rsa:2048") for name in ("own.pem", "other.pem"))

    def refusal(url):
        return node.cli("cdc", "shop", url, status=1).stderr

    assert "SSL" in refusal(postgres.url() + "?sslmode=require")
    with Postgres(pem=pem) as server:
        database = server.database()
        database.sql(TABLE)
        assert "certificate" in refusal(f"{database.url()}?sslmode=verify-ca&sslrootcert={other}")
        url = f"{database.url()}?sslmode=verify-full&sslrootcert={pem}"
        assert "host name" in refusal(url.replace("127.0.0.1", "localhost"))
        wrong = refusal(url.replace(PASSWORD, "a-wrong-guess"))
        assert "password authentication failed" in wrong and "a-wrong-guess" not in wrong
        PostgresFollower(node, database, url=url).wait_for_equality("t")
        links = (
            "SELECT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name ~ '^tarn'"
        )
        assert database.sql(links) == [{"ssl": True}] * 2


@slow
def test_a_copy_waits_for_a_commit_that_only_the_log_has(node):
    """A commit that waits for a standby is logged, but not yet seen."""
    with Postgres({"synchronous_standby_names": "absent", "synchronous_commit": "local"}) as server:
        database = server.database()
        database.sql("CREATE TABLE t AS SELECT i id, 0 n FROM generate_series(1, 200) i")
        database.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
        follower = PostgresFollower(node, database, "--chunk-rows", "1")
        wait_until(lambda: follower.status("t").get("copied_rows"))
        with ThreadPoolExecutor() as pool:
            pool.submit(database.sql, "SET synchronous_commit = on; UPDATE t SET n = 1")
            try:
                follower.wait_for_error("queries do not yet see a commit")
            finally:
                database.sql(
                    "SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
                )
        follower.wait_for_rows("t", [{"id": id, "n": 1} for id in range(1, 201)], timeout=90)


@slow
def test_an_idle_server_gets_no_writes_and_still_moves_the_watermark(node):
    with Postgres({"autovacuum": "off"}) as server:
        database = server.database()
        database.sql(TABLE)
        PostgresFollower(node, database).wait_for_equality("t")

        def is_untouched_by_a_wait():
            before = database.value("SELECT pg_current_wal_insert_lsn()")
            for _ in range(2):
                node.run("wait", "--job", "shop", "--until", "now", "--timeout", "30s")
            return before == database.value("SELECT pg_current_wal_insert_lsn()")

        wait_until(is_untouched_by_a_wait)
