"""`tarn jobs rerun`: layers are rolled back and computed again."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
import requests

from harness import wait_until
from harness.flows import Traffic, assert_equals_query, catch_up, job, kill_workers

LAYERS = ("detail", "big")


def detail(version):
    return f"SELECT id, quantity, {version} AS version FROM raw WHERE quantity > 0"


def big(version):
    return f"SELECT id, version FROM ({detail(version)}) WHERE quantity > 3"


def deploy(node, version, *flags):
    node.run(
        "pipeline",
        "detail",
        "--from",
        "raw",
        "--into",
        "detail",
        "--sql",
        detail(version),
        "--replace",
        *flags,
    )
    query = "SELECT id, version FROM detail WHERE quantity > 3"
    node.run("pipeline", "big", "--from", "detail", "--into", "big", "--sql", query)


def commit_layers(node):
    """Gives the snapshot of `detail`."""
    catch_up(node, *LAYERS)
    node.flush("big")
    node.flush("detail")
    return str(node.table("detail", "lake").current_snapshot().snapshot_id)


def rerun(node, name, *flags):
    return json.loads(node.run("jobs", "rerun", name, "--json", *flags))["layers"]


def assert_layers(node, version):
    catch_up(node, *LAYERS)
    assert assert_equals_query(node, "detail", detail(version)) > 0
    assert assert_equals_query(node, "big", big(version)) > 0


def test_a_rerun_since_a_snapshot_restates_only_what_came_after_it(node):
    traffic = Traffic(node, "raw", 1)
    deploy(node, 1)
    snapshots = []
    for _ in range(3):
        traffic.send(50)
        snapshots.append(commit_layers(node))
    deploy(node, 2)
    node.stop()
    node.start()

    trial = rerun(node, "detail", "--since", snapshots[1], "--dry-run")
    assert [(layer["job"], layer["tables"]) for layer in trial] == [(name, [name]) for name in LAYERS]
    assert trial[0]["snapshot"]["id"] == snapshots[1] and trial[1]["snapshot"]
    assert_layers(node, 1)

    consumed = len(node.consume("detail"))
    assert rerun(node, "detail", "--since", snapshots[1]) == trial
    traffic.send(50)
    assert_layers(node, "if(id < 100, 1, 2)")
    [restated] = node.sql("SELECT count(*) AS n FROM detail WHERE id >= 100")
    assert len(node.consume("detail")) == consumed + restated["n"]

    # Alone, the last layer must not read the records that its source has rolled back.
    assert rerun(node, "big", "--since", str(trial[1]["snapshot"]["id"])) == trial[1:]
    assert_layers(node, "if(id < 100, 1, 2)")
    assert "went back to" in node.run("jobs", "rerun", "detail", "--since", "2020-01-01").lower()
    assert_layers(node, 2)
    assert "--since" in node.cli("jobs", "rerun", "detail", "--since", "12345", status=1).stderr


@pytest.mark.slow
def test_a_keyed_layer_is_restated_and_its_changelog_follows(node):
    traffic = Traffic(node, "raw", 2, keys=60)
    deploy(node, 1)
    traffic.send(200)
    first = commit_layers(node)
    traffic.send(40)
    commit_layers(node)
    assert rerun(node, "detail", "--since", first)[0]["snapshot"]["id"] == first
    assert_layers(node, 1)
    deploy(node, 2)
    assert [layer["snapshot"] for layer in rerun(node, "detail")] == [None, None]
    traffic.send(40)
    assert_layers(node, 2)

    rows = {}
    for message in node.consume("big__changelog"):
        rows[message.key()] = json.loads(message.value())["after"]
    assert sorted(filter(None, rows.values()), key=lambda row: row["id"]) == node.sql("FROM big ORDER BY id")


@pytest.mark.slow
def test_a_rerun_takes_in_all_who_write_a_table_and_never_loses_rows_unasked(node):
    Traffic(node, "raw", 3).send(20)
    node.run("sql", "SELECT -1::BIGINT AS id", "--into", "both")
    for name, rest in (("even", 0), ("odd", 1)):
        node.run(
            "pipeline",
            name,
            "--from",
            "raw",
            "--into",
            "both",
            "--sql",
            f"SELECT id FROM raw WHERE id % 2 = {rest}",
        )
    catch_up(node, "even", "odd")
    assert "did not write" in node.cli("jobs", "rerun", "odd", "--since", "2020-01-01", status=1).stderr
    assert "did not write" in node.run("jobs", "rerun", "odd", "--dry-run")
    assert node.sql('SELECT count(*) AS n FROM "both"') == [{"n": 21}]

    node.run("pipeline", "old", "--from", "raw", "--into", "both", "--sql", "SELECT id FROM raw", "--batch")
    wait_until(lambda: job(node, "old")["state"] == "done")
    assert "tarn jobs drop old" in node.cli("jobs", "rerun", "odd", status=1).stderr
    node.run("jobs", "drop", "old")
    assert sorted(layer["job"] for layer in rerun(node, "odd")) == ["even", "odd"]
    catch_up(node, "even", "odd")
    assert assert_equals_query(node, '"both"', "SELECT id FROM raw") == 20


@pytest.mark.slow
def test_a_snapshot_from_before_a_retype_is_not_restored(node):
    Traffic(node, "raw", 6).send(30)
    deploy(node, 1)
    first = commit_layers(node)
    deploy(node, "1.5::DOUBLE")
    assert "did not write" in node.cli("jobs", "rerun", "detail", "--since", first, status=1).stderr
    rerun(node, "detail")
    assert_layers(node, "1.5::DOUBLE")


@pytest.mark.slow
def test_a_rerun_of_a_dimension_restates_the_rows_that_joined_it(node):
    node.create("names", {"tarn.key": "quantity", "tarn.columns": "quantity int, name string"})
    node.produce("names", [{"quantity": number, "name": f"n{number}"} for number in range(10)])
    traffic = Traffic(node, "raw", 7)
    joined = "SELECT id, name FROM raw LEFT JOIN dim USING (quantity)"

    def define_dimension(name):
        query = f"SELECT quantity, {name} AS name FROM names"
        node.run("pipeline", "dim", "--from", "names", "--into", "dim", "--sql", query, "--replace")

    define_dimension("name")
    catch_up(node, "dim")
    node.run("pipeline", "wide", "--from", "raw", "--into", "wide", "--sql", joined)
    traffic.send(100)
    catch_up(node, "wide")
    define_dimension("upper(name)")
    assert [layer["job"] for layer in rerun(node, "dim")] == ["dim", "wide"]
    traffic.send(100)
    catch_up(node, "dim", "wide")
    assert assert_equals_query(node, "wide", joined) == 200
    assert node.sql("SELECT count(*) AS n FROM wide WHERE name LIKE 'N_'") == [{"n": 200}]


@pytest.mark.slow
def test_a_materialized_view_is_a_layer_and_its_tables_are_its_own(node):
    traffic = Traffic(node, "raw", 8)
    deploy(node, 1)
    totals = "SELECT version, count(*) AS n, count(DISTINCT id % 7) AS kinds FROM big GROUP BY ALL"
    node.run("view", "totals", "--sql", totals, "--materialized")
    traffic.send(80)
    first = commit_layers(node)
    traffic.send(80)
    catch_up(node, *LAYERS, "totals")
    deploy(node, 2)
    assert [bool(layer["snapshot"]) for layer in rerun(node, "detail", "--since", first)] == [
        True,
        True,
        False,
    ]
    catch_up(node, *LAYERS, "totals")
    assert assert_equals_query(node, "totals", totals) == 2

    assert "only the job" in node.post("/api/v1/tables/totals/records", data='{"n": 1}').text
    other = "SELECT id % 3 AS rest, max(id) AS top FROM big GROUP BY ALL"
    node.run("view", "totals", "--sql", other, "--materialized", "--replace")
    node.restart()
    catch_up(node, "totals")
    assert assert_equals_query(node, "totals", other) == 3

    node.run("tag", "totals", "early")
    traffic.send(80)
    catch_up(node, *LAYERS, "totals")
    node.flush("totals")
    node.run("rollback", "totals", "--to", "early")
    assert job(node, "totals")["details"]["restated_table"] == "totals"
    rerun(node, "totals")
    catch_up(node, "totals")
    assert assert_equals_query(node, "totals", other) == 3 and job(node, "totals")["details"]["is_current"]


@pytest.mark.slow
def test_a_rerun_of_a_route_empties_the_tables_of_its_former_rule(node):
    Traffic(node, "raw", 9).send(30)
    for parts in (3, 2):
        node.run("route", "split", "--from", "raw", "--to", f"'part.t' || (id % {parts})", "--replace")
        catch_up(node, "split")
    rerun(node, "split")
    catch_up(node, "split")
    for rest in range(3):
        assert_equals_query(node, f"part.t{rest}", f"FROM raw WHERE id % 2 = {rest}")


def test_a_layer_waits_for_the_one_before_it(node):
    Traffic(node, "raw", 4).send(50)
    deploy(node, 1)
    catch_up(node, *LAYERS)
    node.run("jobs", "pause", "detail")
    rerun(node, "detail")
    node.restart()
    assert [job(node, name)["state"] for name in LAYERS] == ["paused", "waiting"]
    assert node.sql("SELECT (SELECT count(*) FROM detail) + count(*) AS n FROM big") == [{"n": 0}]
    node.run("jobs", "resume", "detail")
    assert_layers(node, 1)


@pytest.mark.slow
@pytest.mark.parametrize("keys", [0, 150], ids=["append", "keyed"])
def test_a_rerun_that_is_killed_midway_leaves_each_layer_right(node, keys):
    traffic = Traffic(node, "raw", 5, keys=keys)
    draw = random.Random(keys)
    deploy(node, 1)
    snapshots = []

    def ask(body):
        with suppress(requests.ConnectionError):
            assert node.post("/api/v1/jobs/detail/rerun", json=body).ok

    for turn in range(6):
        traffic.send(60)
        snapshots.append(commit_layers(node))
        traffic.step()
        node.stop()  # A crash may forget the newest checkpoints, and these are to be used.
        node.start()
        with ThreadPoolExecutor() as pool:
            asking = pool.submit(ask, {"since": draw.choice(snapshots[-3:])} if turn % 3 else {})
            time.sleep(draw.uniform(0.05, 0.7))  # Any moment must do.
            if turn % 4 == 3:
                asking.result()
                kill_workers(node)
            else:
                node.kill()
                asking.result()
                node.start()
        traffic.step()
        assert_layers(node, 1)


@pytest.mark.slow
def test_a_rerun_does_not_take_back_the_rows_of_a_job_that_was_dropped(node):
    traffic = Traffic(node, "raw", 4)
    traffic.send(20)
    deploy(node, 1, "--since", "now")
    traffic.send(20)
    first = commit_layers(node)
    backfill = f"{detail(1)} AND id < 20"
    node.run("pipeline", "old", "--from", "raw", "--into", "detail", "--sql", backfill, "--batch")
    wait_until(lambda: job(node, "old")["state"] == "done")
    node.run("jobs", "drop", "old")
    assert "did not write" in node.cli("jobs", "rerun", "detail", "--since", first, status=1).stderr
    traffic.send(20)
    second = commit_layers(node)
    assert rerun(node, "detail", "--since", second)[0]["snapshot"]["id"] == second
    assert_layers(node, 1)


@pytest.mark.slow
def test_a_rerun_goes_past_a_point_whose_changes_have_left_retention(node):
    traffic = Traffic(node, "raw", 5, keys=30)
    traffic.send(50)
    deploy(node, 1)
    first = commit_layers(node)
    traffic.send(50)
    commit_layers(node)
    node.flush("raw")
    node.run("alter", "raw__changelog", "--set", "retention.ms=1")
    wait_until(
        lambda: (ends := node.get("/api/v1/tables/raw__changelog/ends").json())["start"] == ends["end"]
    )
    deploy(node, 2)
    assert rerun(node, "detail", "--since", first)[0]["snapshot"] is None
    assert_layers(node, 2)
