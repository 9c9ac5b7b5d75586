"""`tarn cdc NAME --verify` finds what differs, blames nothing that is only changing, and repairs."""

import json
import random

import pytest

from harness.mysql_follower import MySqlFollower
from harness.postgres_follower import PostgresFollower
from harness.turmoil import running

pytestmark = pytest.mark.database
slow = pytest.mark.slow

VERDICTS = ["missing", "extra", "different", "shared"]
DAMAGE = (
    "INSERT INTO t VALUES (100, 0, ''); DELETE FROM t WHERE id IN (2, 3); UPDATE t SET n = NULL WHERE id = 4"
)


def make(database, table="t", count=6):
    rows = ", ".join(f"({id}, {id}, 'row {id}')" for id in range(1, count + 1))
    database.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, n int, name varchar(20))")
    database.sql(f"INSERT INTO {table} VALUES {rows}")


def do_unlogged(follower, statements):
    """No other transaction sees the publication narrowed."""
    publish = f"ALTER PUBLICATION {follower.slot()['slot_name']} SET (publish = '{{}}')"
    restore = publish.format("insert, update, delete, truncate")
    follower.database.sql(f"{publish.format('')}; {statements}; {restore}")


def verify(node, *flags, status=0):
    answer = json.loads(node.cli("cdc", "shop", "--verify", "--json", *flags, status=status).stdout)
    return {table["table"]: table for table in answer["tables"]}


def counts(report):
    return [report[verdict] for verdict in VERDICTS]


def check_finding_and_repair(node, follower):
    tables = verify(node, status=1)
    assert (tables["shop.t"]["result"], tables["shop.other"]["result"]) == ("different", "equal")
    assert counts(tables["shop.t"]) == [1, 2, 1, 0]
    assert (tables["shop.t"]["source_rows"], tables["shop.t"]["table_rows"]) == (5, 6)
    examples = {
        json.loads(example["key"])["id"]: example["verdict"] for example in tables["shop.t"]["examples"]
    }
    assert examples == {100: "missing", 2: "extra", 3: "extra", 4: "different"}
    assert list(verify(node, "--tables", "o*")) == ["shop.other"]

    assert "repairing" in node.run("cdc", "shop", "--verify", "--repair")
    follower.wait_for_equality("t")
    follower.wait_for_state("t", "following")
    assert verify(node)["shop.t"]["result"] == "equal"


def test_differences_are_found_and_repaired(node, postgres):
    make(postgres)
    make(postgres, "other")
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t", "other")
    do_unlogged(follower, DAMAGE)
    check_finding_and_repair(node, follower)


@slow
def test_the_same_on_mysql(node, mysql):
    make(mysql)
    make(mysql, "other")
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t", "other")
    mysql.sql(f"SET sql_log_bin = 0; {DAMAGE}")
    check_finding_and_repair(node, follower)


def churn(database, done):
    """Changes rows and changes them back, and makes some that last a moment."""
    rng = random.Random(1)
    with database.connect() as connection:
        while not done.wait(0.002):
            id = rng.randrange(1000, 1100)
            connection.execute(f"UPDATE t SET n = -n WHERE id = {id}")
            connection.execute(f"UPDATE t SET id = -id WHERE id IN ({id + 100}, {-id - 100})")
            connection.execute(
                f"DELETE FROM t WHERE id > 1e6; INSERT INTO t VALUES ({rng.randrange(2**20, 2**30)})"
            )


@slow
def test_rows_that_change_meanwhile_are_not_blamed(node, postgres):
    make(postgres, count=60_000)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_state("t", "following")
    with running((churn, postgres)):
        reports = [verify(node)["shop.t"] for _ in range(3)]
        assert sum(report["changing"] for report in reports) > 0
        do_unlogged(follower, "UPDATE t SET n = 7 - n WHERE id IN (3, 4)")  # They trade their values.
        assert counts(verify(node, status=1)["shop.t"]) == [0, 0, 2, 0]


@slow
def test_too_many_extra_rows_are_repaired_by_a_load(node, postgres):
    make(postgres, count=60_000)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_state("t", "following")
    do_unlogged(follower, "DELETE FROM t WHERE id > 3")
    report = verify(node, "--repair")["shop.t"]
    assert (report["result"], report["extra"], len(report["examples"])) == ("reloading", 59_997, 10)
    follower.wait_for_equality("t")


@slow
def test_a_repair_outlasts_a_crash(node, postgres):
    make(postgres)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    do_unlogged(follower, DAMAGE)
    verify(node, "--repair")
    node.restart()
    follower.wait_for_equality("t")


@slow
@pytest.mark.parametrize(("flags", "shared"), [([], 2), (["--shard-column", "shard"], 0)])
def test_shards_are_compared_as_one_table(node, postgres, flags, shared):
    make(postgres, "t_1", 2)
    make(postgres, "t_2", 5)
    postgres.sql("ALTER TABLE t_2 ALTER n TYPE bigint, ADD more int DEFAULT 1")
    follower = PostgresFollower(node, postgres, "--merge", "t_*=t", "--omit", "*.name", *flags)
    follower.wait_for_state("t", "following")
    assert counts(verify(node, status=1 if shared else 0)["shop.t"]) == [0, 0, 0, shared]


@slow
def test_what_cannot_be_checked_is_a_failure(node, postgres):
    assert 'no job "shop"' in node.cli("cdc", "shop", "--verify", status=1).stderr
    make(postgres)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("t")
    assert "no such table" in node.cli("cdc", "shop", "--verify", "--tables", "u", status=1).stderr
    for misuse in (["--repair"], ["--verify", postgres.url()], ["--verify", "--dry-run"]):
        assert "--verify" in node.cli("cdc", "shop", *misuse, status=2).stderr
    with follower.paused():
        assert "jobs resume shop" in node.cli("cdc", "shop", "--verify", status=1).stderr
    postgres.sql("ALTER TABLE t ALTER n TYPE date USING NULL")
    follower.wait_for_state("t", "paused")
    assert "not checked: it is paused" in node.cli("cdc", "shop", "--verify", status=1).stdout
