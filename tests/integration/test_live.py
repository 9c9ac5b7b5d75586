"""The `live` warehouse, and when a table commits."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.files import static_table, stored_files, under
from harness.readiness import failing_commits

pytestmark = pytest.mark.unmaintained

LIVE = "/v1/live/namespaces/default/tables/t"


def uncommitted_table(node, **settings):
    """Past its first commit, so that nothing more is committed unless a test asks."""
    node.create("t", {"tarn.commit-interval": "1h", **settings})
    append(node, [-1])
    node.flush("t")


def append(node, ids, padding=0):
    body = "\n".join(json.dumps({"id": i, "padding": "x" * padding}) for i in ids)
    assert node.post("/api/v1/tables/t/records", data=body).ok


def ids(table):
    return sorted(table.scan(selected_fields=("id",)).to_arrow()["id"].to_pylist())


def test_polling_sees_every_record_and_changes_nothing(node):
    uncommitted_table(node)
    lake = node.table("t", "lake")
    before = stored_files(lake)
    for i in range(100):
        append(node, [i])
        live = node.table("t")
        assert ids(live) == list(range(-1, i + 1))
    assert len(live.scan().plan_files()) <= 1 + 7
    assert live.current_snapshot().parent_snapshot_id == lake.current_snapshot().snapshot_id
    assert node.table("t").metadata_location == live.metadata_location
    assert node.table("t", "lake").metadata_location == lake.metadata_location
    assert stored_files(lake) == before

    node.flush("t")
    lake = node.table("t", "lake")
    assert (len(lake.snapshots()), len(lake.scan().plan_files())) == (2, 2)
    assert ids(node.table("t")) == ids(lake) == list(range(-1, 100))


@pytest.mark.parametrize("partition_by", ["", "bucket(2, id)", "bucket(50, id)"])
def test_the_tail_holds_rows_that_have_left_memory(start_node, partition_by):
    node = start_node("--set", "memory=32MiB")
    uncommitted_table(node, **{"tarn.partition-by": partition_by})
    end = 0
    for count in [1, 3000, 20_000, 7, 2500, 2500, 2500, 25_000, 1]:
        append(node, range(end, end + count), padding=500)
        end += count
        assert ids(node.table("t")) == list(range(-1, end))
    assert node.table("t").scan(row_filter="id == 30000").count() == 1
    assert len(node.table("t", "lake").snapshots()) == 1
    node.flush("t")
    assert ids(node.table("t", "lake")) == list(range(-1, end))


def test_polling_does_not_copy_a_long_tail_again_and_again(start_node):
    node = start_node("--set", "memory=16MiB")
    uncommitted_table(node, **{"write.parquet.row-group-size-bytes": "262144"})
    append(node, range(200_000))
    tails = []
    for number in range(3):
        append(node, range(200_000 + 5_001 * number, 205_001 + 5_001 * number))
        tails.append(
            {task.file.file_path: task.file.record_count for task in node.table("t").scan().plan_files()}
        )
    largest = max(tails[0], key=tails[0].get)
    assert tails[0][largest] > 190_000 and largest in tails[-1]


def test_concurrent_readers_each_see_their_own_writes(node):
    uncommitted_table(node)

    def write_and_read(i):
        append(node, [i])
        return i in ids(node.table("t"))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(write_and_read, range(80)))


def test_a_tail_outlasts_commits_and_restarts_until_its_lease_ends(start_node):
    node = start_node()
    uncommitted_table(node)
    append(node, [0])
    location = node.table("t").metadata_location
    append(node, [1])
    node.flush("t")
    node.restart()
    assert ids(static_table(location)) == [-1, 0]

    node.stop()
    node.flags += ["--set", "live.lease=1s"]
    node.start()
    append(node, [2])
    assert ids(node.table("t")) == [-1, 0, 1, 2]
    node.flush("t")
    wait_until(lambda: not under(node.store / "live"), what="the tails to go")


def test_past_its_budget_live_refuses_rather_than_answer_stale(start_node):
    node = start_node("--set", "live.budget=1MiB", "--set", "live.lease=5s")
    uncommitted_table(node)
    for i in range(1000):
        append(node, [i])
        if (reply := node.get(LIVE)).status_code != 200:
            break
    assert reply.status_code == 503
    assert "live.budget" in reply.json()["error"]["message"]
    assert ids(node.table("t", "lake")) == [-1]
    wait_until(lambda: node.get(LIVE).ok, what="leases to end")
    assert ids(node.table("t")) == list(range(-1, i + 1))


def test_the_first_records_after_a_quiet_spell_commit_soon(node):
    node.create("t", {"tarn.commit-interval": "1h"})
    append(node, [0])
    wait_until(lambda: node.table("t", "lake").snapshots(), what="the first commit")


def test_a_table_commits_at_its_interval(node):
    uncommitted_table(node, **{"tarn.commit-interval": "2s"})
    append(node, [0])
    wait_until(lambda: ids(node.table("t", "lake")) == [-1, 0], what="the commit")


def test_a_table_commits_at_its_target_file_size(node):
    uncommitted_table(node, **{"write.target-file-size-bytes": str(1 << 20)})
    for first in range(0, 600_000, 100_000):
        append(node, range(first, first + 100_000))
    assert len(ids(node.table("t"))) == 600_001
    sizes = sorted(task.file.file_size_in_bytes for task in node.table("t", "lake").scan().plan_files())[1:]
    assert sizes and all(1 << 19 < size < 2 << 20 for size in sizes)


def test_many_tables_share_the_memory_budget_without_committing(start_node):
    node = start_node("--set", "memory=32MiB", "--set", "tarn.commit-interval=1h")
    names = [f"t{i}" for i in range(24)]
    body = "\n".join(json.dumps({"id": i, "padding": "x" * 500}) for i in range(4000))
    for name in names:
        assert node.post(f"/api/v1/tables/{name}/records", data='{"id": -1}').ok
        node.flush(name)
        assert node.post(f"/api/v1/tables/{name}/records", data=body).ok
    for name in names:
        assert ids(node.table(name)) == list(range(-1, 4000))
        assert len(node.table(name, "lake").snapshots()) == 1
    assert node.metrics()["tarn_tables_memory_bytes"] < 32 << 20


@pytest.mark.local_only("puts a file in a folder's place")
def test_undoing_an_alter_that_is_still_pending_is_not_called_unchanged(node):
    uncommitted_table(node)
    with failing_commits(node):
        append(node, [0])
        assert "change is recorded" in node.cli("alter", "t", "--format", "raw", status=1).stderr
        assert "behind its topic" in node.cli("alter", "t", "--unset", "tarn.format", status=1).stderr
        replace = ["create", "t", "--commit-interval", "1h", "--replace"]
        assert "behind its topic" in node.cli(*replace, status=1).stderr
    assert node.run("alter", "t", "--unset", "tarn.format") == "t: altered\n"
    append(node, [1])
    assert ids(node.table("t")) == [-1, 0, 1]


@pytest.mark.local_only("puts a file in a folder's place")
def test_a_table_that_cannot_commit_says_why_and_stops_no_other(node):
    uncommitted_table(node)
    with failing_commits(node):
        append(node, [0])
        reply = node.post("/api/v1/tables/t/flush", json={})
        assert reply.status_code == 503
        assert "Not a directory" in reply.json()["error"]["message"]
        assert node.metrics()['tarn_table_failing{topic="t"}'] == 1
        node.produce("other", [{"id": 1}])
        node.flush("other")
    wait_until(lambda: ids(node.table("t", "lake")) == [-1, 0], what="the retry")
    wait_until(lambda: node.metrics()['tarn_table_failing{topic="t"}'] == 0)


def test_an_alter_commits_earlier_records_and_applies_to_later_ones(node):
    uncommitted_table(node)
    node.produce("t", [{"id": 0, "before": 1}])
    node.run("alter", "t", "--set", "tarn.evolve=false", "--set", "tarn.columns=price decimal(5,2)")
    lake = node.table("t", "lake")
    assert ids(lake) == [-1, 0]
    assert lake.properties["tarn.evolve"] == "false"
    node.produce("t", [{"id": 1, "after": 1, "price": 1.5}])
    node.restart()
    row = node.rows("t")[-1]
    assert (str(row["price"]), row["_rescued"]) == ("1.50", '{"after":1}')


def test_an_alter_that_does_not_suit_the_table_changes_nothing(node):
    uncommitted_table(node)
    node.produce("t", [{"id": 0, "new": 1.5}])
    before = node.table("t", "lake").metadata_location
    for setting, cause in [
        ("tarn.columns=new string", "has type double"),
        ("tarn.partition-by=day(id)", "long"),
    ]:
        assert cause in node.cli("alter", "t", "--set", setting, status=1).stderr
    assert node.table("t", "lake").metadata_location == before


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/live/namespaces/web/tables/a_b__dead_letters"),
        ("HEAD", "/v1/live/namespaces/web/tables/a_b__dead_letters"),
        ("GET", "/api/v1/tables/web.a.b__dead_letters"),
        ("GET", "/api/v1/tables/web.a.b__dead_letters/records"),
        ("POST", "/api/v1/tables/web.a.b__dead_letters/flush"),
    ],
    ids=["load", "check", "describe", "read", "flush"],
)
def test_dead_letters_exist_once_the_first_bad_record_is_acknowledged(node, method, path):
    node.create("web.a.b", {"tarn.format": "json"})
    assert node.request(method, path).status_code == 404
    # The writer has much to read before it meets the bad record.
    assert node.post("/api/v1/tables/web.a.b/records", data='{"n":1}\n' * 500_000 + "bad").ok
    assert node.request(method, path).ok
