"""pgbench and bank transfers on PostgreSQL, with schema changes, and kill -9 of every party."""

import os
import random
import time
from contextlib import suppress

import psycopg
import pytest

from harness import wait_until
from harness.postgres import Postgres
from harness.postgres_follower import PostgresFollower
from harness.turmoil import KILLS, audit, keep_running, running

pytestmark = [pytest.mark.database, pytest.mark.slow, pytest.mark.timeout(900)]

SEED = int(os.environ.get("SEED", 1))
ACCOUNTS = 2000
TOTAL = 100 * ACCOUNTS
TABLES = ["accounts", "pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"]

# What each leaves is there for the next, and pgbench's own statements still work.
SCHEMA_CHANGES = [
    "ALTER TABLE pgbench_accounts ADD extra int",
    "ALTER TABLE pgbench_tellers ADD filled varchar(9) NOT NULL DEFAULT 'x'",
    "ALTER TABLE pgbench_accounts ALTER abalance TYPE bigint",
    "UPDATE pgbench_accounts SET extra = aid WHERE aid % 100 = 0",
    "ALTER TABLE pgbench_accounts RENAME extra TO renamed; TRUNCATE pgbench_history",
    "ALTER TABLE accounts ADD note varchar(9) DEFAULT 'open'",
    "LOCK pgbench_tellers; CREATE TABLE copy (LIKE pgbench_tellers INCLUDING ALL);"
    "INSERT INTO copy SELECT * FROM pgbench_tellers;"
    "DROP TABLE pgbench_tellers; ALTER TABLE copy RENAME TO pgbench_tellers",
    "ALTER TABLE pgbench_history DROP filler, ADD filler int",
    "ALTER TABLE pgbench_tellers DROP filled",
]


def transfer(database, rng, done):
    """Moves money, and an account to a new id. Some of it is undone, and some is flushed late."""
    while not done.wait(0.1):
        with suppress(psycopg.OperationalError), database.connect() as connection:
            while not done.wait(0.01):
                payer, payee = rng.sample(range(ACCOUNTS), 2)
                amount = rng.randrange(50)
                connection.execute(f"""
                    BEGIN; SET LOCAL synchronous_commit = {rng.choice(["on", "off"])};
                    UPDATE accounts SET balance = balance - {amount} WHERE owner = {payer};
                    SAVEPOINT halfway; DELETE FROM accounts WHERE owner = {payee}; ROLLBACK TO halfway;
                    UPDATE accounts SET balance = balance + {amount}, id = -id WHERE owner = {payee};
                    {rng.choice(["COMMIT"] * 9 + ["ROLLBACK"])}
                """)


def alter(database, statements):
    """pgbench takes its locks in another order."""

    def attempt():
        with suppress(psycopg.errors.DeadlockDetected):
            return not database.sql(statements)

    wait_until(attempt)


def test_tables_end_equal_and_every_live_read_balances(start_node):
    rng = random.Random(SEED)
    node = start_node("--set", "tarn.commit-interval=2s")
    with Postgres({"wal_sender_timeout": "20s"}) as server:
        database = server.database()
        database.pgbench("--initialize", "--quiet", "--partitions=3")
        database.sql(f"""
            ALTER TABLE pgbench_history ADD id bigserial PRIMARY KEY;
            CREATE TABLE accounts (id int PRIMARY KEY, owner int UNIQUE, balance int);
            INSERT INTO accounts SELECT i + 1, i, 100 FROM generate_series(0, {ACCOUNTS - 1}) i
        """)
        follower = PostgresFollower(node, database, "--chunk-rows", "100")
        pgbench = database.pgbench_command("--no-vacuum", "--client=2", "--rate=60", "--time=600")
        changes = iter(SCHEMA_CHANGES)
        sums = []

        def copied():
            return follower.status("pgbench_accounts").get("copied_rows", 0)

        def wait_for_a_new_sum():
            before = follower.read("accounts")
            wait_until(lambda: follower.read("accounts") not in (None, before), 120, "a transfer")

        transfers = (transfer, database, random.Random(SEED))
        with running(transfers, (keep_running, pgbench), (audit, follower, sums)):
            for kill in rng.sample(KILLS, 3):
                before = copied()
                wait_until(lambda before=before: copied() not in (0, before), 120, "a chunk")
                alter(database, next(changes))
                kill(node, server)
            node.run("cdc", "shop", database.url(), "--replace")
            for table in TABLES:
                wait_until(lambda table=table: follower.status(table).get("state") == "following", 300)
            for change, kill in zip(changes, rng.sample(KILLS, 3) * 2, strict=True):
                wait_for_a_new_sum()
                alter(database, change)
                time.sleep(rng.random())
                kill(node, server)
            wait_for_a_new_sum()

        assert len(sums) > 20 and set(sums) == {(ACCOUNTS, TOTAL)}
        follower.wait_for_equality(*TABLES, timeout=200)
        follower.wait_for_survey()
        node.run("cdc", "shop", "--verify")
        for table in TABLES:
            node.flush(f"shop.{table}")
            follower.wait_for_rows(table, follower.source_rows(table), warehouse="lake")
