"""`tarn tail` gives a keyed table's changes, alone or after its rows."""

import itertools
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.node import wait_until


def tail(node, *flags):
    return [json.loads(line) for line in node.run("tail", "t", *flags).splitlines()]


def replay(changes):
    """Each change must start from the row that the last left, so a gap or an overlap fails."""
    rows = {}
    for change in changes:
        key = (change["after"] or change["before"])["id"]
        assert rows.pop(key, None) == change["before"]
        if change["after"]:
            rows[key] = change["after"]
    return rows


@pytest.mark.parametrize("version", ["2", "3"])
def test_rows_and_changes_meet_exactly_under_concurrent_writes(node, version):
    settings = {"tarn.key": "id", "tarn.columns": "id long, v long", "tarn.commit-interval": "300ms"}
    node.create("t", settings | {"format-version": version})
    node.produce("t", [{"id": key, "v": -1} for key in range(3000)])
    generator = random.Random(3)
    stop = threading.Event()

    def write():
        producer = node.producer()
        for value in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            key = generator.randrange(3000)
            producer.produce(
                "t", key=str(key), value=json.dumps({"id": key, "v": value}) if value % 4 else None
            )
            if value % 20 == 0:
                producer.flush()
        producer.flush()

    def tail_that_meets_a_change():
        records = tail(node, "--snapshot", "--no-follow", "--json")
        return records[-1]["offset"] is not None and records

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            followed = [wait_until(tail_that_meets_a_change) for _ in range(2)]
        finally:
            stop.set()
        writer.result()
    changelog = tail(node, "--changes", "--no-follow", "--json")
    final = {row["id"]: row for row in node.sql("FROM t")}
    for records in followed:
        values = [json.loads(record["value"]) for record in records + changelog[records[-1]["offset"] + 1 :]]
        assert values[0]["op"] == "r" and replay(values) == final


def test_a_row_has_the_shape_of_the_change_that_made_it(node):
    node.run("create", "t", "--key", "id", "--columns", "price decimal(30,2), seen timestamptz, blob binary")
    row = {
        "id": 1,
        "price": "1e20",
        "seen": "2024-06-01T10:00:00+02:00",
        "blob": "/w==",
        "tags": [{"a": "\n"}],
    }
    node.produce("t", [row])
    (read,) = tail(node, "--snapshot", "--no-follow", "--json")
    (made,) = tail(node, "--changes", "--no-follow", "--json")
    assert read["key"] == made["key"] == '{"id":1}' and read.keys() == made.keys()
    assert read["value"].split(',"op":"r"')[0] == made["value"].split(',"op":"c"')[0]
    assert json.loads(read["value"])["source"].keys() == json.loads(made["value"])["source"].keys()


def test_limit_counts_rows_and_changes_together(node):
    node.run("create", "t", "--key", "id")
    assert tail(node, "--snapshot", "--no-follow") == []
    node.produce("t", [{"id": key} for key in range(5)])
    assert [change["op"] for change in tail(node, "--snapshot", "--limit", "2")] == ["r", "r"]
    with ThreadPoolExecutor() as pool:
        following = pool.submit(tail, node, "--snapshot", "--limit", "6")
        node.produce("t", [{"id": 5}])
        assert replay(following.result()) == {key: {"id": key} for key in range(6)}


def test_a_changelog_that_is_yet_to_come(node):
    node.create("t")
    for flag in ("--changes", "--snapshot"):
        assert '"t" has no changelog\n' in node.cli("tail", "t", flag, status=1).stderr
    assert '"t" has no changelog\n' in node.cli("describe", "t__changelog", status=1).stderr
    assert node.get("/api/v1/tables/t/snapshot").status_code == 400
    node.cli("tail", "t", "--snapshot", "--since", "1h", status=2)

    node.run("alter", "t", "--key", "id")
    for command in ("describe", "tail"):
        assert "has no changelog yet" in node.cli(command, "t__changelog", status=1).stderr
    assert tail(node, "--changes", "--no-follow") == tail(node, "--snapshot", "--no-follow") == []
    misses = 'tarn_http_requests_total{code="404"}'
    before = node.metrics()[misses]
    with ThreadPoolExecutor() as pool:
        following = pool.submit(tail, node, "--changes", "--limit", "1")
        wait_until(lambda: node.metrics()[misses] > before)
        node.produce("t", [{"id": 1}])
        assert replay(following.result()) == {1: {"id": 1}}
