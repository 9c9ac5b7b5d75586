"""Materialized views, and views of them, while their workers and the node are killed."""

import os
import signal
import time
from contextlib import suppress

import pytest

from harness.materialized import Warehouse

VIEWS = {
    "groups": """SELECT kind, ok, count(*) AS n, sum(amount) AS total, avg(weight) AS mean,
        min(happened) AS first, max(size) AS most, count(DISTINCT size) AS sizes
        FROM k GROUP BY ALL HAVING n > 1""",
    "above": "SELECT ok, sum(n) AS n, min(total) AS least FROM groups GROUP BY ok",
    "large": "SELECT kind, total FROM groups WHERE n > 3",
    "minutes": """SELECT time_bucket(INTERVAL 20 MINUTE, happened) AS start, count(*) AS n,
        count(DISTINCT id) AS ids FROM e GROUP BY start""",
    "kept": "SELECT id, size FROM e WHERE ok",
    "joined": "SELECT k.kind, count(*) AS n FROM k JOIN kept USING (id) GROUP BY 1",
}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_every_view_equals_its_query(node, seed):
    warehouse = Warehouse(node, seed, keys=2000)
    chance = warehouse.chance
    warehouse.change(2000)
    for name, sql in VIEWS.items():
        warehouse.define(name, sql)
    for number in range(30):
        warehouse.change(chance.choice([5, 200, 1000]), deleted_share=chance.random())
        time.sleep(chance.random() * 0.2)  # so that kills land at every stage of a batch
        if number % 10 == 4:
            node.restart()
        elif number % 2 == 0 and (workers := node.workers()):
            for pid in chance.sample(workers, (len(workers) + 1) // 2):
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        elif number % 4 == 3:
            warehouse.check(timeout=120)
    warehouse.check(timeout=120)
