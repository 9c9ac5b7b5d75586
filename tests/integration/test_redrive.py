"""Dead letters become rows after a fix, once, and never at the cost of a newer row."""

import json
import threading

import pytest

from harness import replay
from harness.node import wait_until
from harness.traffic import Traffic

pytestmark = pytest.mark.unmaintained


def redrive(node, topic, *flags):
    answer = json.loads(node.run("redrive", topic, "--json", *flags))
    return [answer[name] for name in ("letters", "rows", "superseded", "failed")]


def letters(node, topic):
    return node.get(f"/api/v1/tables/{topic}").json()["dead_letters"]


def make_strict(node, topic, properties=None):
    """A table that refuses the records which lack `must`, until `relax`."""
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": "tarn.key" in (properties or {})},
        {"id": 2, "name": "must", "type": "long", "required": True},
        {"id": 3, "name": "state", "type": "string", "required": False},
        {"id": 4, "name": "v", "type": "long", "required": False},
    ]
    node.catalog("lake").create_namespace_if_not_exists("default")
    body = {"name": topic, "schema": {"type": "struct", "fields": fields}}
    body["properties"] = {"tarn.format": "json"} | (properties or {})
    reply = node.post("/v1/lake/namespaces/default/tables", json=body)
    assert reply.ok, reply.text


def relax(node, topic):
    node.flush(topic)
    node.table(topic, "lake").update_schema().make_column_optional("must").commit()


def states(node, topic):
    return {row["id"]: row["state"] for row in node.rows(topic)}


def test_letters_become_rows_once_and_the_counts_follow(node):
    node.create("t", {"tarn.format": "avro"}, partitions=2)
    node.produce("t", [("k", {"n": 1}), "not JSON"], partition=1, headers={"h": b"v"}, timestamp=1234)
    node.produce("t", [{"n": 2}], partition=0)
    assert redrive(node, "t") == [3, 0, 0, 3]
    node.run("alter", "t", "--set", "tarn.format=json")

    assert redrive(node, "t", "--reason", "missing_key") == [0, 0, 0, 0]
    assert redrive(node, "t", "--dry-run") == [3, 2, 0, 1]
    assert letters(node, "t") == {"invalid_avro": 3} and node.rows("t") == []
    printed = node.run("redrive", "t", "--reason", "invalid_avro")
    assert "2 became rows, and 1 failed again" in printed and "invalid_json" in printed
    node.restart()
    assert redrive(node, "t") == [1, 0, 0, 1]

    assert letters(node, "t") == {"invalid_avro": 1}
    assert [row["n"] for row in node.rows("t")] == [2, 1]
    again = node.consume("t")[-1]
    assert (again.partition(), again.key(), again.value(), again.timestamp()[1]) == (
        1,
        b"k",
        b'{"n": 1}',
        1234,
    )
    assert again.headers() == [("h", b"v"), ("tarn.redriven", b"1:0")]
    assert len(node.consume("t")) == 5


@pytest.mark.parametrize("is_past_retention", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_an_old_letter_does_not_overwrite_a_newer_row(node, is_past_retention):
    make_strict(node, "k", {"tarn.key": "id"} | ({"retention.ms": "1"} if is_past_retention else {}))
    node.produce("k", [{"id": 1, "must": 1, "state": "older"}])
    node.produce("k", [{"id": n, "state": "letter"} for n in (1, 2, 3, 4)] + [{"id": 4, "state": "second"}])
    node.produce("k", [{"id": 2, "must": 1, "state": "newer"}])
    expected = {1: "letter", 2: "newer", 3: "letter", 4: "second"}
    if is_past_retention:
        replay.expire(node, "k")
    else:
        node.produce("k", [("3", None)])
        del expected[3]
    relax(node, "k")
    assert redrive(node, "k") == [5, len(expected), 5 - len(expected), 0]
    assert states(node, "k") == expected
    assert letters(node, "k") == {}


def test_with_a_sequence_the_higher_value_wins_and_a_tie_goes_to_the_newer(node):
    make_strict(node, "k", {"tarn.key": "id", "tarn.sequence": "v"})
    node.produce("k", [{"id": n, "v": 5, "state": "letter"} for n in (4, 5, 6)])
    node.produce("k", [{"id": n, "v": n, "must": 1, "state": "later"} for n in (4, 5, 6)])
    relax(node, "k")
    redrive(node, "k")
    assert states(node, "k") == {4: "letter", 5: "later", 6: "later"}


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_records_that_race_with_it_win(node):
    make_strict(node, "k", {"tarn.key": "id"})
    node.produce("k", [{"id": n, "state": "letter"} for n in range(20000)])
    relax(node, "k")
    with Traffic(node, "k", lambda n: {"id": n, "state": "newer"}, pause=0.01) as traffic:
        reply = node.post("/api/v1/tables/k/redrive", json={}, timeout=300)
    assert reply.json()["rows"] + reply.json()["superseded"] == 20000
    assert states(node, "k") == {n: "newer" if n < traffic.count else "letter" for n in range(20000)}


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_kill_in_the_middle_repeats_and_loses_nothing(start_node):
    node = start_node("--set", "worker.memory=256MiB")
    make_strict(node, "t")
    total = 60000
    node.produce("t", [{"id": n, "state": "x" * 1000} for n in range(total)], {"compression.type": "zstd"})
    relax(node, "t")

    def end():
        return node.get("/api/v1/tables/t").json()["offsets"][0]["end"]

    for sent in (1, total * 2 // 3):
        goal = end() + sent
        run = threading.Thread(target=node.cli, args=("redrive", "t"), kwargs={"status": None})
        run.start()
        wait_until(lambda goal=goal, run=run: end() >= goal or not run.is_alive(), timeout=300)
        node.kill()
        run.join()
        node.start()
    assert node.post("/api/v1/tables/t/redrive", json={}, timeout=300).ok
    assert node.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM t") == [{"n": total, "ids": total}]
    assert letters(node, "t") == {}
