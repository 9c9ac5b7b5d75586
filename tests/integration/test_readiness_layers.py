"""Readiness flows through pipelines, routes and materialized views."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import requests

from harness import wait_until
from harness.flows import kill_workers
from harness.readiness import await_ready, is_ready, mark, ms, readiness, send, states, watermark

pytestmark = pytest.mark.unmaintained

COLUMNS = "id long, seen timestamptz"


def pipeline(node, into, source, where="true", *flags):
    sql = f"SELECT id, seen FROM {source} WHERE {where}"
    node.run("pipeline", f"to_{into}", "--from", source, "--into", into, "--sql", sql, *flags)


def ids(node, topic):
    return sorted(row["id"] for row in node.rows(topic, "lake"))


@pytest.mark.slow
def test_a_layer_is_ready_only_with_all_rows_before_and_also_with_none(node):
    node.run("create", "t", "--columns", COLUMNS, "--event-time", "seen", "--lateness", "0")
    pipeline(node, "detail", "t", "id < 100", "--set", "tarn.event-time=seen", "--set", "tarn.lateness=0")
    pipeline(node, "last", "detail", "id > 1", "--set", "tarn.partition-by=day(seen)")
    assert not is_ready(node, "last", "2024-12-24", 0)
    send(node, "t", {"id": 1, "seen": "2024-12-24T10:00Z"}, {"id": 2, "seen": "2024-12-24T11:00Z"})
    await_ready(node, "last", "2024-12-24T11:00Z")
    assert ids(node, "last") == [2]

    node.run("jobs", "pause", "to_detail")
    send(node, "t", {"id": 3, "seen": "2024-12-24T12:00Z"}, {"id": 100, "seen": "2024-12-25T01:00Z"})
    await_ready(node, "t", "2024-12-25")
    node.restart()
    assert not is_ready(node, "last", "2024-12-24T11:01Z", 500)
    assert "11:00:00.000 UTC, from to_detail" in node.run("describe", "detail")
    node.run("jobs", "resume", "to_detail")
    node.run("wait", "--job", "to_last", "--until", "2024-12-25", "--timeout", "25s")
    assert (ids(node, "last"), states(node, "last")) == ([2, 3], {"2024-12-24": "ready"})

    send(node, "t", {"id": 4, "seen": "2024-12-24T13:00Z"}, {"id": 101, "seen": "2024-12-25T02:00Z"})
    await_ready(node, "last", "2024-12-25T02:00Z")
    assert (ids(node, "last"), readiness(node, "last")["late_rows"]) == ([2, 3, 4], 1)
    node.run("jobs", "drop", "to_last")
    assert watermark(node, "last")["sources"] == {}


def test_routes_and_views_pass_readiness_on(node):
    node.run("create", "t", "--columns", COLUMNS, "--key", "id")
    mark(node, "2024-12-24")
    node.run("route", "split", "--from", "t", "--to", "'part_' || id % 2")
    send(node, "t", {"id": 1}, {"id": 3})
    mark(node, "2024-12-25")
    node.run("wait", "--job", "split", "--until", "2024-12-25", "--timeout", "25s")
    assert ids(node, "part_1") == [1, 3]
    node.run("view", "counted", "--materialized", "--sql", "SELECT count(*) id FROM part_1")
    send(node, "t", {"id": 2}, {"id": 5})
    mark(node, "2024-12-26")
    await_ready(node, "counted", "2024-12-26")
    await_ready(node, "part_0", "2024-12-26")
    assert (ids(node, "counted"), ids(node, "part_0")) == ([3], [2])


@pytest.mark.slow
def test_a_refreshed_view_is_ready_as_its_slowest_table_was_before_the_refresh(node):
    for topic in ("t", "u", "plain"):
        send(node, topic, {"id": 1})
    mark(node, "2024-12-24", tables=["t", "u"])
    sql = "SELECT count(*) id FROM t, u, plain"
    node.run("view", "crossed", "--materialized", "--refresh-interval", "1s", "--sql", sql)
    await_ready(node, "crossed", "2024-12-24")
    send(node, "t", {"id": 2})
    mark(node, "2024-12-26")
    assert not is_ready(node, "crossed", "2024-12-25", 1500)
    send(node, "u", {"id": 2})
    mark(node, "2024-12-25", tables=["u"])
    await_ready(node, "crossed", "2024-12-25")
    assert ids(node, "crossed") == [4]
    mark(node, "2024-12-26", tables=["u"])
    await_ready(node, "crossed", "2024-12-26")


@pytest.mark.slow
def test_a_silent_tables_clock_passes_through_layers(node):
    flags = ["--event-time", "seen", "--lateness", "0", "--idle-after", "200ms", "--partitions", "2"]
    node.run("create", "t", "--columns", COLUMNS, *flags)
    pipeline(node, "detail", "t")
    pipeline(node, "last", "detail")
    send(node, "t", {"id": 1, "seen": "2024-12-24T23:59:59Z"})
    await_ready(node, "last", "2024-12-25")
    assert ids(node, "last") == [1]


def test_heartbeats_pass_through_tables_that_have_no_columns_yet(node):
    node.run("create", "t")
    pipeline(node, "detail", "t")
    pipeline(node, "last", "detail")
    assert "nothing moves" in node.cli("wait", "last", "--until", "now", status=1).stderr
    mark(node, "2024-12-24")
    wait_until(lambda: watermark(node, "last"))
    await_ready(node, "last", "2024-12-24")
    send(node, "t", {"id": 1, "seen": "2024-12-24T10:00Z"})
    mark(node, "2024-12-25")
    await_ready(node, "last", "2024-12-25")
    assert ids(node, "last") == [1]


@pytest.mark.slow
def test_rows_that_a_job_could_not_follow_hold_it_until_its_rerun(node):
    node.run("create", "t", "--columns", COLUMNS)
    mark(node, "2024-12-24")
    pipeline(node, "detail", "t")
    pipeline(node, "last", "detail")
    send(node, "t", {"id": 1})
    await_ready(node, "last", "2024-12-24")
    node.run("sql", "SELECT 2::BIGINT id", "--into", "t")
    mark(node, "2024-12-25")
    assert not is_ready(node, "last", "2024-12-25", 500)

    node.run("jobs", "pause", "to_last")
    node.run("jobs", "rerun", "to_detail")
    assert not is_ready(node, "last", "2024-12-24", 0)
    node.run("jobs", "resume", "to_last")
    await_ready(node, "last", "2024-12-25")
    assert ids(node, "last") == [1, 2]


@pytest.mark.slow
def test_two_jobs_into_one_table_wait_for_each_other(node):
    for topic in ("t", "u"):
        node.run("create", topic, "--columns", COLUMNS)
        mark(node, "2024-12-24", tables=[topic], source=topic)
        node.run("pipeline", f"from_{topic}", "--from", topic, "--into", "united", "--sql", f"FROM {topic}")
    mark(node, "2024-12-26", source="t")
    await_ready(node, "united", "2024-12-24")
    assert not is_ready(node, "united", "2024-12-25", 500)
    mark(node, "2024-12-25", tables=["u"], source="u")
    await_ready(node, "united", "2024-12-25")


@pytest.mark.slow
@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_what_is_ready_is_whole_whatever_is_killed(node, key):
    """Row N has the time N, and the source then says that it has come to N + 1."""
    chance = random.Random(len(key))
    start = ms("2024-12-24")
    node.run("create", "t", "--columns", COLUMNS, "--partitions", "2", *key)
    mark(node, start)
    pipeline(node, "detail", "t")
    pipeline(node, "last", "detail")
    is_over = threading.Event()

    def iso(number):
        return datetime.fromtimestamp(start / 1000 + number, UTC).isoformat()

    def insist(action):
        def attempt():
            try:
                return action() or True
            except requests.RequestException:
                return None

        return wait_until(attempt)

    def feed():
        producer = node.producer({"linger.ms": 0, "reconnect.backoff.max.ms": 100})
        number = 0
        while not is_over.wait(0.02):
            producer.produce("t", json.dumps({"id": number, "seen": iso(number)}), partition=number % 2)
            assert producer.flush(30) == 0
            number += 1
            insist(lambda number=number: mark(node, start + number * 1000))

    with ThreadPoolExecutor() as pool:
        feeding = pool.submit(feed)
        try:
            ready = 0
            for _ in range(12):
                await_ready(node, "last", iso(ready + 1))
                table = node.table("last", "lake")
                before, ready = ready, (ms(table.properties["tarn.ready-before"]) - start) // 1000
                assert ready > before
                assert set(range(ready)) <= set(table.scan().to_arrow()["id"].to_pylist())
                chance.choice([node.restart, lambda: kill_workers(node), lambda: None])()
        finally:
            is_over.set()
        feeding.result()
