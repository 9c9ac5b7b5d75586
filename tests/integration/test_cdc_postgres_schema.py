"""PostgreSQL logs no schema change. These are followed from its rows' definitions and its catalogue."""

import os
import random
from contextlib import nullcontext

import pytest

from harness.postgres_follower import PostgresFollower

pytestmark = [pytest.mark.database, pytest.mark.slow]

TABLE = """
    CREATE TABLE {0} (id int PRIMARY KEY, a int, b text);
    INSERT INTO {0} SELECT i, i, 'b' || i FROM generate_series(1, 5) i;
"""


def field_ids(node, table):
    return {field.name: field.field_id for field in node.table(f"shop.{table}").schema().fields}


def test_columns_keep_their_fields_and_need_no_copy(node, postgres):
    postgres.sql(TABLE.format("t"))
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    before, count = field_ids(node, "t"), follower.record_count("t")
    changes = [
        "ALTER TABLE t ADD c date",
        "ALTER TABLE t RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b",
        "ALTER TABLE t RENAME id TO number; ALTER TABLE t ALTER a TYPE varchar",
        "ALTER TABLE t DROP c",
    ]
    for number, change in enumerate(changes):
        postgres.sql(f"{change}; INSERT INTO t VALUES ({10 + number}, 1, 'new')")
        follower.wait_for_equality("t")
    after = field_ids(node, "t")
    assert [after[name] for name in ("number", "b", "a")] == [before[name] for name in ("id", "a", "b")]
    postgres.sql("VACUUM FULL t")
    follower.wait_for_survey()
    assert follower.record_count("t") == count + len(changes)


# Each is for a table of its own, and is followed by no write unless it says so.
UNLOGGED_CHANGES = {
    "filled": ["ALTER TABLE filled ADD c int DEFAULT 7; ALTER TABLE filled ALTER c DROP DEFAULT"],
    "rewritten": [
        "ALTER TABLE rewritten ADD c uuid DEFAULT gen_random_uuid()",
        "ALTER TABLE rewritten ALTER c DROP DEFAULT",
    ],
    "vacuumed": [
        "ALTER TABLE vacuumed ADD c int DEFAULT 7",
        "ALTER TABLE vacuumed ALTER c DROP DEFAULT",
        "VACUUM FULL vacuumed",
    ],
    "numbered": ["ALTER TABLE numbered ADD c serial"],
    "converted": ["ALTER TABLE converted ALTER a TYPE int USING a * 100"],
    "rekeyed": ["ALTER TABLE rekeyed ALTER id TYPE int USING id * 100"],
    "widened": ["ALTER TABLE widened ALTER id TYPE bigint", "UPDATE widened SET id = 1e12 WHERE id = 1"],
    "readded": ["UPDATE readded SET b = 'old'", "ALTER TABLE readded DROP b, ADD b text"],
    "refilled": [
        "UPDATE refilled SET b = 'old'; ALTER TABLE refilled DROP b, ADD b text;"
        "UPDATE refilled SET b = 'new' WHERE id = 1"
    ],
    "relabelled": ["ALTER TYPE mood RENAME VALUE 'fine' TO 'well'"],
    "by_label": [],
    "swapped": [
        "CREATE TABLE pgosc_copy (id int PRIMARY KEY, b text, c int)",
        "INSERT INTO pgosc_copy SELECT id, b, 9 FROM swapped WHERE id > 2",
        "ALTER TABLE swapped RENAME TO pgosc_old; ALTER TABLE pgosc_copy RENAME TO swapped",
        "UPDATE swapped SET c = 10 WHERE id = 3",
    ],
    "remade": ["UPDATE remade SET a = 0", "DROP TABLE remade; CREATE TABLE remade (id int PRIMARY KEY)"],
    "returned": [
        "ALTER TABLE returned RENAME TO away; DELETE FROM away WHERE id = 1;"
        "ALTER TABLE away RENAME TO returned"
    ],
}


@pytest.mark.parametrize("is_late", [False, True])
def test_what_changes_rows_unlogged_is_found(node, postgres, is_late):
    postgres.sql("".join(TABLE.format(table) for table in UNLOGGED_CHANGES))
    postgres.sql("CREATE TYPE mood AS ENUM ('fine'); ALTER TABLE relabelled ADD c mood DEFAULT 'fine'")
    postgres.sql("ALTER TABLE by_label ADD c mood DEFAULT 'fine', DROP id, ADD PRIMARY KEY (a, c)")
    follower = PostgresFollower(node, postgres, "--exclude", "away")
    follower.wait_for_equality(*UNLOGGED_CHANGES)
    with follower.paused() if is_late else nullcontext():
        for statements in UNLOGGED_CHANGES.values():
            for statement in statements:
                postgres.sql(statement)
    follower.wait_for_equality(*UNLOGGED_CHANGES)
    follower.wait_for_survey()
    follower.wait_for_equality(*UNLOGGED_CHANGES)


def test_a_type_that_reads_the_same_bytes_otherwise(node, postgres):
    postgres.sql("""
        CREATE TABLE by_value (id int PRIMARY KEY, n int); INSERT INTO by_value VALUES (1, -1);
        CREATE TABLE by_key (id cidr PRIMARY KEY); INSERT INTO by_key VALUES ('10.0.0.1/32')
    """)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_rows("by_value", [{"id": 1, "n": -1}])
    follower.wait_for_rows("by_key", [{"id": "10.0.0.1/32"}])
    postgres.sql("ALTER TABLE by_value ALTER n TYPE oid; ALTER TABLE by_key ALTER id TYPE inet")
    follower.wait_for_rows("by_value", [{"id": 1, "n": 2**32 - 1}])
    follower.wait_for_rows("by_key", [{"id": "10.0.0.1"}])


def test_a_type_that_cannot_be_followed_pauses_its_table_alone(node, postgres):
    postgres.sql(TABLE.format("t") + TABLE.format("other"))
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t", "other")
    postgres.sql(
        "ALTER TABLE t ALTER a TYPE boolean USING a > 2; UPDATE t SET b = ''; UPDATE other SET a = 0"
    )
    assert "jobs rerun shop" in follower.wait_for_state("t", "paused")["hint"]
    follower.wait_for_equality("other")
    node.run("jobs", "rerun", "shop")
    follower.wait_for_equality("t", "other")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("seed", [int(os.environ.get("SEED", 1)) + offset for offset in range(3)])
def test_any_history_of_columns_ends_equal(node, postgres, seed):
    """Few names, so that they are often used again, and a job that reads late."""
    rng = random.Random(seed)
    tables = {f"t{number}": ["a", "b"] for number in range(4)}
    for table in tables:
        postgres.sql(f"CREATE TABLE {table} AS SELECT i id, i a, -i b FROM generate_series(1, 8) i")
        postgres.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
    follower = PostgresFollower(node, postgres, "--chunk-rows", "3")

    def change(table, names):
        name, free = rng.choice("abc"), rng.choice(sorted(set("abcd") - set(names)) or ["e"])
        if name not in names:
            names.append(name)
            return f"ALTER TABLE {table} ADD {name} int DEFAULT {rng.choice(['NULL', rng.randrange(99)])}"
        kind = rng.choice(["update"] * 3 + ["drop", "rename"])
        if kind == "update":
            return f"UPDATE {table} SET {name} = {rng.randrange(99)} WHERE id % 3 = {rng.randrange(3)}"
        names.remove(name)
        if kind == "drop" or free in names:
            return f"ALTER TABLE {table} DROP {name}"
        names.append(free)
        return f"ALTER TABLE {table} RENAME {name} TO {free}"

    for _ in range(6):
        follower.wait_for_equality(*tables)
        with follower.paused() if rng.random() < 0.5 else nullcontext():
            for table, names in list(tables.items()) * 5:
                postgres.sql("; ".join(change(table, names) for _ in range(rng.randint(1, 3))))
    follower.wait_for_survey()
    follower.wait_for_equality(*tables)
