"""Shards on two servers change their rows and columns, while the worker and the node are killed."""

import random
import time

import pytest

from harness.follower import NAME
from harness.postgres_follower import PostgresFollower
from harness.turmoil import audit, kill_node, kill_worker, running

pytestmark = [pytest.mark.database, pytest.mark.slow]

TABLES = ("accounts_1", "accounts_2")
ACCOUNTS = 500  # in each shard, with 100 each


def transfer(database, seed, done):
    """Within a shard or between two. Some accounts get a new number as they go."""
    chance = random.Random(seed)
    with database.connect() as connection:
        while not done.wait(0.005):
            with connection.transaction():
                for table, amount in zip(sorted(chance.choices(TABLES, k=2)), (7, -7), strict=True):
                    sign = chance.choice((1, 1, -1))
                    number = chance.randint(1, ACCOUNTS)
                    connection.execute(
                        f"UPDATE {table} SET balance = balance + {amount}, id = id * {sign}"
                        f" WHERE id IN ({number}, -{number})"
                    )


def next_change(chance, extras, step):
    """Updates `extras`, the columns beside the key and the balance."""
    column = chance.choice(sorted(extras)) if extras else None
    kind = chance.choice(("add", "default", "rename", "drop", "widen")) if column else "default"
    if kind in ("rename", "drop"):
        extras.remove(column)
    if kind in ("add", "default", "rename"):
        extras.add(f"c{step}")
    return {
        "add": f"ADD c{step} int",
        "default": f"ADD c{step} int DEFAULT {step}",
        "rename": f"RENAME {column} TO c{step}",
        "drop": f"DROP {column}",
        "widen": f"ALTER {column} TYPE bigint",
    }[kind]


@pytest.mark.parametrize("seed", [1, 2])
def test_every_live_read_balances_and_the_table_ends_equal(node, postgres_server, seed):
    chance = random.Random(seed)
    databases = [postgres_server.database() for _ in range(2)]
    shards = [(number, database, table) for number, database in enumerate(databases, 1) for table in TABLES]
    for _, database, table in shards:
        database.sql(f"CREATE TABLE {table} (id int PRIMARY KEY, balance int)")
        database.sql(f"INSERT INTO {table} SELECT generate_series(1, {ACCOUNTS}), 100")
    flags = ["--merge", "accounts_*=accounts", "--shard-column", "shard", "--chunk-rows", "40"]
    follower = PostgresFollower(node, databases[0], databases[1].url(), *flags)
    sums = []
    extras = set()
    with running((audit, follower, sums), *((transfer, database, seed) for database in databases)):
        for step in range(12):
            change = next_change(chance, extras, step)
            for _, database, table in chance.sample(shards, len(shards)):
                database.sql(f"ALTER TABLE {table} {change}")
                time.sleep(chance.uniform(0, 0.5))
            chance.choice((kill_worker, kill_worker, kill_node))(node, postgres_server)
            if step % 4 == 3:
                node.run("wait", "--job", NAME, "--until", "now", "--timeout", "2m")
    expected = [
        row | {"shard": f"{number}:public.{table}"}
        for number, database, table in shards
        for row in database.sql(f"SELECT * FROM {table}")
    ]
    follower.wait_for_rows("accounts", expected, timeout=120)
    assert set(sums) == {(4 * ACCOUNTS, 400 * ACCOUNTS)}
