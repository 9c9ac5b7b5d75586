"""What PostgreSQL's log leaves out of a row, and the tables whose rows lie elsewhere."""

from contextlib import nullcontext

import pytest

from harness import wait_until
from harness.postgres import ADMIN
from harness.postgres_follower import PostgresFollower

pytestmark = pytest.mark.database
slow = pytest.mark.slow


def long_text(seed):
    """Too long for a row, even compressed."""
    return f"(SELECT string_agg(md5({seed} || '.' || n), '') FROM generate_series(1, 200) n)"


def test_unchanged_long_values_are_kept_under_each_replica_identity(node, postgres):
    identities = {"by_key": "DEFAULT", "by_index": "USING INDEX by_index_code_key", "whole": "FULL"}
    for table, identity in identities.items():
        postgres.sql(f"""
            CREATE TABLE {table} (id int PRIMARY KEY, code int NOT NULL UNIQUE, n int, a text, b text);
            ALTER TABLE {table} REPLICA IDENTITY {identity};
            INSERT INTO {table} SELECT i, i, 0, {long_text("i")}, {long_text("-i")}
                FROM generate_series(1, 5) i
        """)
    # A key that is itself stored outside its row.
    postgres.sql("""
        CREATE TABLE long_key (id text PRIMARY KEY, n int);
        ALTER TABLE long_key ALTER id SET STORAGE EXTERNAL;
        INSERT INTO long_key VALUES (repeat('a', 2200), 0), (repeat('b', 2200), 0)
    """)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality(*identities, "long_key")
    for table in identities:
        postgres.sql(f"""
            UPDATE {table} SET n = 1;
            UPDATE {table} SET id = 20, code = 20 WHERE id = 2;
            UPDATE {table} SET id = 21, code = 2 WHERE id = 20;
            UPDATE {table} SET a = NULL WHERE id = 3;
            DELETE FROM {table} WHERE id = 4;
            INSERT INTO {table} VALUES (6, 6, 0, {long_text(6)}, {long_text(7)});
            UPDATE {table} SET id = 4, code = 4 WHERE id = 6
        """)
    postgres.sql("UPDATE long_key SET n = 1; DELETE FROM long_key WHERE id LIKE 'b%'")
    follower.wait_for_equality(*identities, "long_key")
    assert node.table("shop.by_index").schema().identifier_field_names() == {"code"}


@slow
def test_a_long_value_follows_a_key_that_changes_during_the_copy(node, postgres):
    postgres.sql(f"""
        CREATE TABLE t (id int PRIMARY KEY, body text);
        INSERT INTO t SELECT i, {long_text("i")} FROM generate_series(1, 300) i
    """)
    follower = PostgresFollower(node, postgres, "--chunk-rows", "1")
    wait_until(lambda: follower.status("t").get("copied_rows"))
    with follower.paused():
        assert postgres.value("SELECT max(id) FROM t") not in {
            row["id"] for row in follower.read("t", "lake")
        }
        postgres.sql("UPDATE t SET id = -id WHERE id = 300")
    follower.wait_for_equality("t", timeout=90)


PARTITIONED = """
    CREATE TABLE t (id int, day int, body text, PRIMARY KEY (id, day)) PARTITION BY RANGE (day);
    CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (1) TO (2);
    CREATE TABLE t2 (body text, gone int, day int NOT NULL, id int NOT NULL);
    ALTER TABLE t2 DROP gone;
    ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (2) TO (3);
    CREATE TABLE t3 PARTITION OF t FOR VALUES FROM (3) TO (4) PARTITION BY HASH (id);
    CREATE TABLE t3a PARTITION OF t3 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE t3b PARTITION OF t3 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
    INSERT INTO t SELECT i, 1 + i % 3, 'first' FROM generate_series(1, 12) i
"""
NEW_PARTITION = (
    "CREATE TABLE t4 PARTITION OF t FOR VALUES FROM (4) TO (5); INSERT INTO t VALUES (40, 4, 'new')"
)


def test_a_partitioned_table_is_one_table(node, postgres):
    postgres.sql(PARTITIONED)
    follower = PostgresFollower(node, postgres, "--chunk-rows", "5")
    follower.wait_for_equality("t")
    postgres.sql(f"""
        UPDATE t SET body = {long_text("id")} WHERE id < 7;
        UPDATE t SET day = 1 + day % 3 WHERE id < 4;
        UPDATE t SET id = id + 100 WHERE id BETWEEN 4 AND 6;
        DELETE FROM t2 WHERE id > 6;
        {NEW_PARTITION}
    """)
    follower.wait_for_equality("t")
    follower.wait_for_state("t", "following")
    assert [entry["source"] for entry in follower.job()["details"]["tables"]] == ["public.t"]
    postgres.sql("TRUNCATE t; INSERT INTO t VALUES (1, 2, 'after')")
    follower.wait_for_equality("t")


@slow
@pytest.mark.parametrize("is_late", [False, True])
def test_rows_come_and_go_with_their_partitions(node, postgres, is_late):
    postgres.sql(PARTITIONED)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    for statements in [
        ["TRUNCATE t3a"],
        ["ALTER TABLE t DETACH PARTITION t2"],
        ["UPDATE t2 SET body = 'outside'", "ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (2) TO (3)"],
        ["DROP TABLE t1"],
        [NEW_PARTITION, "DROP TABLE t4"],
        [
            "CREATE TABLE t5 (LIKE t); INSERT INTO t5 VALUES (50, 5, 'filled');"
            "ALTER TABLE t ATTACH PARTITION t5 FOR VALUES FROM (5) TO (6)"
        ],
        ["ALTER TABLE t ADD n int DEFAULT 7; ALTER TABLE t ALTER n DROP DEFAULT"],
    ]:
        with follower.paused() if is_late else nullcontext():
            for statement in [*statements, "UPDATE t3b SET body = body || '.'"]:
                postgres.sql(statement)
        follower.wait_for_equality("t")


@slow
def test_a_new_partition_costs_no_copy(node, postgres):
    postgres.sql(PARTITIONED)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    count = follower.record_count("t")
    postgres.sql("CREATE TABLE t4 PARTITION OF t FOR VALUES FROM (4) TO (5)")
    postgres.sql("INSERT INTO t VALUES (40, 4, 'new')")
    follower.wait_for_survey()
    assert follower.record_count("t") == count + 1


@slow
def test_a_business_key_needs_whole_old_rows_of_every_partition(node, postgres):
    postgres.sql(PARTITIONED + "; UPDATE t SET body = id; ALTER TABLE t REPLICA IDENTITY FULL")
    follower = PostgresFollower(node, postgres, "--key", "t=body")
    assert "each of its partitions" in follower.wait_for_state("t", "skipped")["hint"]
    postgres.sql("".join(f"ALTER TABLE {name} REPLICA IDENTITY FULL;" for name in ["t1", "t2", "t3a", "t3b"]))
    follower.wait_for_equality("t")
    postgres.sql("UPDATE t SET body = body || '!' WHERE id > 3; DELETE FROM t WHERE id > 8")
    follower.wait_for_equality("t")


@slow
def test_an_heir_and_a_generated_column_are_apart(node, postgres):
    postgres.sql("""
        CREATE TABLE parent (twice int GENERATED ALWAYS AS (2 * id) STORED, id int PRIMARY KEY);
        CREATE TABLE heir () INHERITS (parent);
        INSERT INTO parent (id) VALUES (1); INSERT INTO heir (id) VALUES (2)
    """)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_rows("parent", [{"id": 1}])
    postgres.sql("UPDATE parent SET id = id + 10")  # Were the heir published, it would refuse this.
    follower.wait_for_rows("parent", [{"id": 11}])
    postgres.sql("ALTER TABLE parent ALTER twice DROP EXPRESSION")
    follower.wait_for_rows("parent", [{"id": 11, "twice": 22}])


@slow
def test_a_copy_waits_for_a_writer_from_before_the_publication(node, postgres):
    postgres.sql("CREATE TABLE first (id int PRIMARY KEY)")
    follower = PostgresFollower(node, postgres)
    follower.wait_for_state("first", "following")
    with postgres.connect() as writer:
        with follower.paused():
            postgres.sql("CREATE TABLE t (id int PRIMARY KEY)")
            writer.execute("BEGIN; INSERT INTO t VALUES (1)")
        follower.wait_for_error("a transaction that wrote the table is still open")
        postgres.sql("INSERT INTO first VALUES (1); INSERT INTO t VALUES (2)")
        follower.wait_for_equality("first")
        writer.execute("INSERT INTO t VALUES (3); COMMIT")
    follower.wait_for_ids("t", {1, 2, 3})
    postgres.sql("INSERT INTO t VALUES (4)")
    follower.wait_for_ids("t", {1, 2, 3, 4})


@slow
def test_a_table_that_left_the_publication_is_loaded_again(node, postgres):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1)")
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    with follower.paused():
        postgres.sql(f"ALTER PUBLICATION {follower.slot()['slot_name']} DROP TABLE t", ADMIN)
        postgres.sql("UPDATE t SET id = 2")
    follower.wait_for_equality("t")
    postgres.sql("UPDATE t SET id = 3")
    follower.wait_for_equality("t")
