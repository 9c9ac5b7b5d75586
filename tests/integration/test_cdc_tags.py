"""Followed databases: tags at the source's own commit times, and watermarks from its heartbeats."""

import os
import signal
import time
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from harness import wait_until
from harness.postgres import Postgres
from harness.readiness import await_ready, failing_commits

pytestmark = [pytest.mark.database, pytest.mark.unmaintained]

TABLES = """
CREATE TABLE steps (id int PRIMARY KEY, step int);
CREATE TABLE idle (id int PRIMARY KEY);
INSERT INTO steps VALUES ({0}, 0)
"""


class Shard:
    """Each transaction adds a row, and sets the shard's first row to its own number."""

    def __init__(self, database, first_id):
        self.database = database
        self.first_id = first_id
        self.commits = []  # for each, a time before it and a time after it
        database.sql(TABLES.format(first_id))

    def commit(self):
        step, before = len(self.commits) + 1, time.time()
        self.database.sql(
            f"BEGIN; INSERT INTO steps VALUES ({self.first_id + step}, {step}); "
            f"UPDATE steps SET step = {step} WHERE id = {self.first_id}; COMMIT"
        )
        self.commits.append((before, time.time()))

    def check(self, rows, end):
        own = {
            row["id"] - self.first_id: row["step"] for row in rows if 0 <= row["id"] - self.first_id < 1000
        }
        count = own.pop(0)
        assert own == {step: step for step in range(1, count + 1)}
        assert sum(after < end for _, after in self.commits) <= count
        assert count <= sum(before < end for before, _ in self.commits)


def write_for(shards, seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        for shard in shards:
            shard.commit()
        time.sleep(0.05)


def catch_up(node):
    node.run("wait", "--job", "shop", "--until", "now", "--timeout", "25s")


def follow(node, shards):
    """Gives the first second whose start must be tagged."""
    node.run("cdc", "shop", *(shard.database.url() for shard in shards), "--set", "tarn.tag-every=1s")
    catch_up(node)
    return int(time.time()) + 1


def check_tags(node, shards, first_end):
    last_end = int(time.time())
    catch_up(node)
    steps, idle = node.table("shop.steps", "lake"), node.table("shop.idle", "lake")
    assert last_end > first_end
    for end in range(first_end, last_end + 1):
        name = f"{datetime.fromtimestamp(end - 1, UTC):%FT%T}"
        assert name in idle.refs()
        rows = steps.scan(snapshot_id=steps.refs()[name].snapshot_id).to_arrow().to_pylist()
        for shard in shards:
            shard.check(rows, end)
    assert node.sql("SELECT count(*) n FROM shop.steps", "--tag", name) == [{"n": len(rows)}]


def check_late_changes(node, databases):
    shards = [Shard(database, 1000 * number) for number, database in enumerate(databases)]
    first_end = follow(node, shards)
    node.run("jobs", "pause", "shop")
    write_for(shards, 2.1)
    node.run("jobs", "resume", "shop")
    check_tags(node, shards, first_end)


def test_postgres_shards_are_cut_at_each_boundary_however_late_they_are_read(node, postgres):
    check_late_changes(node, [postgres, postgres.server.database()])


@pytest.mark.slow
def test_mysql_shards_are_cut_at_each_boundary_however_late_they_are_read(node, mysql):
    check_late_changes(node, [mysql, mysql.server.database()])


@pytest.mark.slow
def test_tags_stay_exact_when_the_worker_and_the_node_are_killed(node, postgres):
    shards = [Shard(postgres, 0), Shard(postgres.server.database(), 1000)]
    first_end = follow(node, shards)
    for round in range(8):
        write_for(shards, 0.7 + round / 10)
        if round % 2:
            node.restart()
        for worker in node.workers():
            with suppress(ProcessLookupError):
                os.kill(worker, signal.SIGKILL)
    check_tags(node, shards, first_end)


@pytest.mark.slow
def test_a_watermark_stands_still_while_the_database_is_away_and_ends_with_its_job(node):
    def watermark():
        return node.get("/api/v1/tables/shop.idle").json()["watermark"]

    with Postgres() as server:
        shards = [Shard(server.database(), 0)]
        first_end = follow(node, shards)
        server.kill()
        killed = time.time()
        late = node.cli("wait", "shop.idle", "--until", "now", "--timeout", "3s", status=1)
        assert "from shop" in late.stderr
        assert watermark()["ms"] <= killed * 1000
        server.start()
        check_tags(node, shards, first_end)

        node.run("jobs", "drop", "shop")
        wait_until(lambda: watermark()["sources"] == {})
        assert "nothing moves" in node.cli("wait", "shop.idle", "--until", "now", status=1).stderr


@pytest.mark.slow
@pytest.mark.local_only("puts a file in a folder's place")
def test_a_stuck_table_does_not_stop_its_job_after_a_restart(node, postgres):
    shards = [Shard(postgres, 0)]
    first_end = follow(node, shards)
    with failing_commits(node, "shop.steps"):
        shards[0].commit()
        wait_until(lambda: node.metrics()['tarn_table_failing{topic="shop.steps"}'])
        node.restart()
        for id in (1, 2):
            postgres.sql(f"INSERT INTO idle VALUES ({id})")
            shards[0].commit()
            await_ready(node, "shop.idle", "now")
            assert len(node.rows("shop.idle", "lake")) == id
    write_for(shards, 1.1)
    check_tags(node, shards, first_end)
