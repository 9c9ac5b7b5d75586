"""What tables make of transactions."""

import json

import pytest

from harness.schemas import avro_writer, record
from integration.kafka_wire import Wire
from integration.transacting import Transactor, keyed_batch


def column(node, topic, name, warehouse="live"):
    return sorted(row[name] for row in node.rows(topic, warehouse))


def look_up(node, *keys):
    rows = node.post("/api/v1/tables/t/lookup", json=list(keys)).json()
    return [row and {name: value for name, value in row.items() if name != "id"} for row in rows]


def plainly(node, records, partition=0):
    assert Wire(node).produce("t", keyed_batch(records), partition=partition).error_code == 0


def test_a_transaction_spans_flushes_alters_rewrites_and_kills(node):
    node.create("t", {"retention.ms": "1"}, partitions=2)
    kept, dropped = Transactor(node, "kept"), Transactor(node, "dropped")
    kept.send("t", [{"n": 1}])
    dropped.send("t", [{"n": -1, "never": True}])
    for number in (2, 3):
        plainly(node, [{"n": number}])
        node.flush("t")
    assert "tarn.open-since" in node.table("t", "lake").current_snapshot().summary.additional_properties
    assert node.run("describe", "t").count("a transaction is open from 0") == 1
    node.run("alter", "t", "--rename", "n", "m")
    node.run("compact", "t")
    kept.send("t", [{"n": 4, "new": "x"}], 1)
    dropped.abort()
    node.kill()
    node.start()
    assert column(node, "t", "m") == column(node, "t", "m", "lake") == [2, 3]

    kept.wire = Wire(node)
    kept.commit()
    assert column(node, "t", "m") == [1, 2, 3, 4]
    node.flush("t")
    lake = node.table("t", "lake")
    assert "tarn.open-since" not in lake.current_snapshot().summary.additional_properties
    assert [field.name for field in lake.schema().fields if field.name[0] != "_"] == ["m", "new"]


def test_dead_letters_come_only_from_committed_transactions(node):
    node.create("t", {"tarn.format": "json"})
    producer = Transactor(node, "x")
    producer.send("t", ["aborted"])
    producer.abort()
    producer.send("t", ["committed", {"n": 1}])
    producer.commit()
    node.flush("t")
    assert [message.value() for message in node.consume("t__dead_letters")] == [b'"committed"']


def test_the_higher_offset_wins(node):
    node.create("t", {"tarn.key": "id"}, partitions=2)
    plainly(node, [{"id": key, "v": "first"} for key in range(6)])
    slow, quick, aborted = (Transactor(node, name) for name in ("slow", "quick", "aborted"))
    quick.send("t", [{"id": 6, "v": "quick"}])
    slow.send("t", [*({"id": key, "v": "slow"} for key in (0, 1, 2, 3, 4, 6)), (5, None)])
    plainly(node, [{"id": 0, "v": "plain"}, (1, None), {"id": 5, "v": "plain"}])
    plainly(node, [{"id": 4, "v": "elsewhere"}], 1)
    quick.send("t", [{"id": 2, "v": "quick"}])
    aborted.send("t", [{"id": 3, "v": "aborted"}])
    quick.commit()
    aborted.abort()
    node.flush("t")
    node.restart()
    seen = len(node.consume("t__changelog"))

    slow.wire = Wire(node)
    slow.commit()
    expected = ["plain", None, "quick", "slow", "slow", "plain", "slow"]
    assert look_up(node, *range(7)) == [value and {"v": value} for value in expected]
    changes = [json.loads(message.value())["after"] for message in node.consume("t__changelog")[seen:]]
    assert changes == [{"id": key, "v": "slow"} for key in (3, 4, 6)]


def test_the_higher_offset_wins_among_avro_records(node):
    node.create("t", {"tarn.key": "id"})
    write = avro_writer(node, record(id="long", v="string"))
    producer = Transactor(node, "x")
    producer.send("t", [write({"id": key, "v": "early"}) for key in (0, 1)])
    plainly(node, [write({"id": 0, "v": "late"})])
    producer.commit()
    assert look_up(node, 0, 1) == [{"v": "late"}, {"v": "early"}]


@pytest.mark.parametrize(
    ("settings", "early", "late", "expected"),
    [
        ({"tarn.sequence": "s"}, {"s": 2, "a": 1}, {"s": 1, "a": 2}, {"s": 2, "a": 1}),
        ({"tarn.sequence": "s"}, {"s": 1, "a": 1}, {"s": 1, "a": 2}, {"s": 1, "a": 2}),
        ({"tarn.merge": "partial"}, {"a": 1, "b": 1}, {"a": 2}, {"a": 2, "b": 1}),
        (
            {"tarn.merge": "partial", "tarn.aggregate": "a sum, b last"},
            {"a": 1, "b": 1},
            {"a": 2, "b": 2},
            {"a": 3, "b": 2},
        ),
        (
            {"tarn.merge": "partial", "tarn.sequence-group.s": "a", "tarn.sequence-group.z": "b"},
            {"s": 2, "a": 1, "z": 1, "b": 1},
            {"s": 1, "a": 2, "z": 1, "b": 2},
            {"s": 2, "a": 1, "z": 1, "b": 2},
        ),
    ],
)
def test_merge_rules_give_what_offset_order_would(node, settings, early, late, expected):
    node.create("t", {"tarn.key": "id", **settings})
    producer = Transactor(node, "x")
    producer.send("t", [{"id": 1, **early}])
    plainly(node, [{"id": 1, **late}])
    assert look_up(node, 1) == [late]
    producer.commit()
    assert look_up(node, 1) == [expected]


def test_a_transaction_larger_than_memory_and_its_files_is_one_snapshot(start_node):
    node = start_node("--set", "memory=16MiB")
    node.create("t", {"tarn.key": "id", "write.target-file-size-bytes": str(1 << 20)}, partitions=2)
    count, step = 60000, 3000
    producer = Transactor(node, "x")
    for first in range(0, count, step):
        rows = [{"id": key, "v": f"{hash((key,)):x}" * 12} for key in range(first, first + step)]
        producer.send("t", rows, first // step % 2)
        plainly(node, [{"id": key, "v": "later"} for key in range(first, first + step, 2)], first // step % 2)
    node.flush("t")
    producer.commit()
    node.flush("t")
    totals = {int(snapshot.summary["tarn.rows"]) for snapshot in node.table("t", "lake").snapshots()}
    assert {total for total in totals if total > count // 2} == {count}
    assert node.sql("select count(*) n from t where (v = 'later') = (id % 2 = 0)") == [{"n": count}]
    changes = node.table("t__changelog", "lake").snapshots()
    totals = {int(snapshot.summary["total-records"]) for snapshot in changes}
    assert {total for total in totals if total > count // 2} == {count}
