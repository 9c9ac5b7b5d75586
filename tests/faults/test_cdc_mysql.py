"""sysbench and bank transfers on MySQL and MariaDB, with schema changes, and kill -9 of every party."""

import os
import random
import time
from contextlib import suppress

import pymysql
import pytest

from harness import wait_until
from harness.mysql import FLAVORS, MySqlServer
from harness.mysql_follower import MySqlFollower
from harness.turmoil import KILLS, audit, keep_running, running

pytestmark = [pytest.mark.database, pytest.mark.slow, pytest.mark.timeout(900)]

SEED = int(os.environ.get("SEED", 1))
ACCOUNTS = 2000
TOTAL = 100 * ACCOUNTS
SYSBENCH = ["oltp_write_only", "--tables=2", "--table-size=20000", "--db-ps-mode=disable"]
TABLES = ["accounts", "sbtest1", "sbtest2"]

# What each leaves is there for the next, and sysbench's own statements still work.
SCHEMA_CHANGES = [
    "ALTER TABLE sbtest1 ADD extra int",
    "ALTER TABLE sbtest2 ADD filled varchar(9) NOT NULL DEFAULT 'x'",
    "ALTER TABLE sbtest1 MODIFY k bigint NOT NULL DEFAULT 0",
    "UPDATE sbtest1 SET extra = id WHERE id % 100 = 0",
    "ALTER TABLE sbtest1 RENAME COLUMN extra TO renamed",
    "ALTER TABLE accounts ADD note varchar(9) DEFAULT 'open'",
    "CREATE TABLE _sbtest2_gho LIKE sbtest2; ALTER TABLE _sbtest2_gho CHANGE filled moved text;"
    "LOCK TABLES sbtest2 WRITE, _sbtest2_gho WRITE; INSERT INTO _sbtest2_gho SELECT * FROM sbtest2;"
    "ALTER TABLE sbtest2 RENAME _sbtest2_del; ALTER TABLE _sbtest2_gho RENAME sbtest2",
    "ALTER TABLE sbtest2 DROP moved",
]


def transfer(database, rng, done):
    """Moves money, or a whole account to a new id. Some of it is undone."""
    while not done.is_set():
        with suppress(pymysql.MySQLError, OSError), database.connect() as session:
            while not done.wait(0.01):
                payer, payee = rng.sample(range(ACCOUNTS), 2)
                amount = rng.randrange(50)
                session.sql(f"""
                    BEGIN;
                    UPDATE accounts SET balance = balance - {amount} WHERE owner = {payer};
                    SAVEPOINT halfway;
                    UPDATE accounts SET balance = 0 WHERE owner = {payee};
                    ROLLBACK TO halfway;
                    UPDATE accounts SET balance = balance + {amount}, id = -id WHERE owner = {payee};
                    {rng.choice(["COMMIT"] * 9 + ["ROLLBACK"])}
                """)
        done.wait(0.1)


@pytest.mark.parametrize("flavor", FLAVORS)
def test_tables_end_equal_and_every_live_read_balances(start_node, tmp_path, flavor):
    rng = random.Random(SEED)
    node = start_node("--set", "tarn.commit-interval=2s")
    settings = {"sync-binlog": "1", "innodb-flush-log-at-trx-commit": "1", "max-binlog-size": "1M"}
    with MySqlServer(flavor, tmp_path / "server", settings) as server:
        database = server.database()
        database.sysbench(*SYSBENCH, "prepare")
        rows = ", ".join(f"({owner + 1}, {owner}, 100)" for owner in range(ACCOUNTS))
        database.sql("CREATE TABLE accounts (id int PRIMARY KEY, owner int UNIQUE, balance int)")
        database.sql(f"INSERT INTO accounts VALUES {rows}")
        follower = MySqlFollower(node, database, "--chunk-rows", "50")
        changes = iter(SCHEMA_CHANGES)
        sums = []
        load = database.sysbench_command(*SYSBENCH, "--threads=2", "--rate=60", "--time=600", "run")

        def copied():
            return sum(follower.status(table).get("copied_rows", 0) for table in TABLES)

        def wait_for_a_new_sum():
            before = follower.read("accounts")
            wait_until(lambda: follower.read("accounts") not in (None, before), 120, "a transfer")

        with running(
            (transfer, database, random.Random(SEED)), (keep_running, load), (audit, follower, sums)
        ):
            for kill in rng.sample(KILLS, 3):
                before = copied()
                wait_until(lambda before=before: copied() not in (0, before), 120, "a chunk")
                database.sql(next(changes))
                kill(node, server)
            node.run("cdc", "shop", database.url(), "--replace")
            wait_until(
                lambda: {follower.status(table).get("state") for table in TABLES} == {"following"}, 300
            )
            for change, kill in zip(changes, rng.sample(KILLS, 3) * 2, strict=False):
                wait_for_a_new_sum()
                database.sql(change)
                time.sleep(rng.random())
                kill(node, server)
            wait_for_a_new_sum()

        assert len(sums) > 20 and set(sums) == {(ACCOUNTS, TOTAL)}
        follower.wait_for_equality(*TABLES, timeout=200)
        node.run("wait", "--job", "shop", "--until", "now", "--timeout", "100s")
        for table in TABLES:
            follower.wait_for_rows(table, follower.source_rows(table), warehouse="lake")
