"""A watermark for each Kafka partition, time partitions that arrive and become ready, and late rows."""

import json
import random
import time
from collections import Counter
from datetime import UTC, datetime

import pytest
from confluent_kafka.admin import NewPartitions

from harness import wait_until
from harness.readiness import await_ready, is_ready, mark, ms, readiness, send, states, watermark

pytestmark = pytest.mark.unmaintained

HOUR = 3_600_000


def create(node, *flags, inputs=1, columns="id long, at timestamptz", by="day(at)"):
    layout = ["--partitions", str(inputs), "--columns", columns, "--partition-by", by]
    node.run("create", "t", *layout, "--event-time", "at", "--lateness", "0", *flags)


def produce(node, partition, *times):
    node.produce("t", [{"id": 1, "at": at} for at in times], partition=partition)


def post(node, *times):
    send(node, "t", *({"id": 1, "at": at} for at in times))


def iso(unix_ms):
    return datetime.fromtimestamp(unix_ms / 1000, UTC).isoformat()


def properties(node):
    names = ["ready-before", "arrived-partition", "ready-partition"]
    return [node.table("t", "lake").properties.get(f"tarn.{name}") for name in names]


def test_a_partition_is_ready_once_every_input_has_passed_its_end(node):
    create(node, "--commit-interval", "1h", inputs=2)
    produce(node, 0, "2024-12-24T10:00Z", "2024-12-25T01:00Z")
    assert watermark(node)["ms"] is None
    assert "from Kafka partition 1, which has no rows" in node.run("describe", "t")
    produce(node, 1, "2024-12-24T23:00Z")
    node.restart()
    assert watermark(node)["ms"] == ms("2024-12-24T23:00")
    node.flush("t")
    assert states(node) == {"2024-12-24": "arrived", "2024-12-25": "arrived"}
    assert properties(node) == ["2024-12-24T23:00:00.000Z", "2024-12-25", None]
    late = node.cli("wait", "t", "--until", "2024-12-25", "--timeout", "100ms", status=1)
    assert "23:00:00.000 UTC, from Kafka partition 1" in late.stderr

    node.restart()
    produce(node, 1, "2024-12-25T00:00Z")
    wait_until(lambda: properties(node) == ["2024-12-25T00:00:00.000Z", "2024-12-25", "2024-12-24"])
    assert states(node) == {"2024-12-24": "ready", "2024-12-25": "arrived"}
    described = " ".join(node.run("describe", "t").split())
    assert "Ready 2024-12-24 and all before Arrived 2024-12-25" in described
    assert node.metrics()['tarn_table_ready_seconds{topic="t"}'] == ms("2024-12-25") / 1000


def test_a_new_kafka_partition_is_an_input(node):
    create(node)
    produce(node, 0, "2024-12-24T10:00Z", "2024-12-24T11:00Z")
    assert watermark(node)["ms"] == ms("2024-12-24T11:00")
    admin = node.admin()
    admin.create_partitions([NewPartitions("t", 2)])["t"].result()
    produce(node, 0, "2024-12-24T13:00Z")
    assert watermark(node)["ms"] == ms("2024-12-24T11:00")
    produce(node, 1, "2024-12-24T12:00Z")
    assert watermark(node)["ms"] == ms("2024-12-24T12:00")


def test_late_rows_land_in_their_partition_and_are_counted_once(node):
    create(node)
    post(node, "2024-12-24T10:00Z", "2024-12-25T01:00Z")
    await_ready(node, "t", "2024-12-25")
    post(node, "2024-12-24T11:00Z", "2024-12-23T11:00Z", "2024-12-25T01:00Z")
    send(node, "t", {"at": "2024-12-24T12:00Z", "new": 1})
    for _ in range(2):
        found = readiness(node)
        counts = {item["name"]: (item["rows"], item["late_rows"]) for item in found["partitions"]}
        assert counts == {"2024-12-23": (1, 1), "2024-12-24": (3, 2), "2024-12-25": (2, 0)}
        assert found["late_rows"] == node.metrics()['tarn_table_late_rows_total{topic="t"}'] == 3
        node.restart()
    assert "Late 3 rows" in " ".join(node.run("describe", "t").split())
    node.flush("t")
    files = node.table("t", "lake").inspect.partitions().to_pylist()
    assert sorted((item["partition"]["at_day"].day, item["record_count"]) for item in files) == [
        (23, 1),
        (24, 3),
        (25, 2),
    ]


def test_no_row_of_a_transaction_is_late_for_another_of_it(node):
    create(node)
    producer = node.producer({"transactional.id": "load"})
    producer.init_transactions()
    producer.begin_transaction()
    for hour in (12, 13, 11, 10):
        producer.produce("t", json.dumps({"at": f"2024-12-24T{hour}:00Z"}))
        producer.flush()
    producer.commit_transaction()
    assert (watermark(node)["ms"], readiness(node)["late_rows"]) == (ms("2024-12-24T13:00"), 0)


@pytest.mark.parametrize("absurd", ["now", "2024-12-26T00:00Z"])
def test_one_absurd_time_moves_nothing_in_a_backfill(node, absurd):
    absurd = iso(time.time() * 1000) if absurd == "now" else absurd
    create(node)
    post(node, absurd)
    assert watermark(node)["ms"] is None
    post(node, "2024-12-24T10:00Z", absurd, "2024-12-24T11:00Z", absurd)
    node.restart()
    assert watermark(node)["ms"] == ms("2024-12-24T11:00")
    post(node, "2024-12-24T12:00Z")
    assert (watermark(node)["ms"], readiness(node)["late_rows"]) == (ms("2024-12-24T12:00"), 0)


def test_a_gap_in_the_data_is_believed_at_its_second_row(node):
    create(node, "--max-leap", "1h")
    post(node, "2024-12-24T10:00Z", "2024-12-24T11:00Z", "2024-12-24T13:00Z")
    assert "no second row bears out 2024-12-24 13:00" in node.run("describe", "t")
    node.flush("t")
    node.restart()
    post(node, "2024-12-24T13:01Z")
    assert watermark(node)["ms"] == ms("2024-12-24T13:01")
    node.run("alter", "t", "--max-leap", "none")
    post(node, "2025-06-01T00:00Z")
    assert watermark(node)["ms"] == ms("2025-06-01")


def test_an_idle_input_is_left_out_until_it_speaks_again(node):
    create(node, "--idle-after", "300ms", inputs=3)
    produce(node, 1, "2024-12-24T09:00Z")
    producer = node.producer()

    def keep_sending():
        producer.produce("t", json.dumps({"at": "2024-12-25T01:00Z"}), partition=0)
        producer.flush()
        return is_ready(node, "t", "2024-12-25T01:00Z", 20)

    wait_until(keep_sending)
    assert [item["idle"] for item in readiness(node)["inputs"]][1:] == [True, True]
    node.run("alter", "t", "--idle-after", "1h")
    node.restart()
    produce(node, 0, "2024-12-25T03:00Z")
    produce(node, 1, "2024-12-25T04:00Z")
    produce(node, 0, "2024-12-25T05:00Z")
    assert watermark(node)["ms"] == ms("2024-12-25T04:00")


def test_a_silent_table_goes_on_at_the_clocks_pace_but_not_to_the_present(node):
    create(node, "--idle-after", "200ms", inputs=2)
    produce(node, 0, "2024-12-24T23:59:58Z", "2024-12-24T23:59:59.700Z", iso(time.time() * 1000))
    wait_until(lambda: properties(node)[2] == "2024-12-24")
    await_ready(node, "t", "2024-12-25T00:00:00.300Z")
    assert watermark(node)["ms"] < ms("2024-12-25T00:02")
    assert "by the clock" in node.run("describe", "t")


def test_idleness_moves_nothing_for_a_source_or_an_open_transaction(node):
    node.run("create", "u", "--event-time", "at", "--lateness", "0", "--idle-after", "100ms")
    mark(node, "2024-12-24T10:00", tables=["u"])
    send(node, "u", *[{"at": "2024-12-24T12:00Z"}] * 2)
    create(node, "--idle-after", "100ms", inputs=2)
    producer = node.producer({"transactional.id": "slow"})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("t", json.dumps({"at": "2024-12-24T09:00Z"}), partition=1)
    producer.flush()
    produce(node, 0, "2024-12-24T12:00Z", "2024-12-24T12:00Z")
    assert not is_ready(node, "t", "2024-12-24T09:30Z", 600)
    assert watermark(node, "u")["ms"] == ms("2024-12-24T10:00")
    producer.commit_transaction()
    await_ready(node, "t", "2024-12-24T12:00Z")
    assert readiness(node)["late_rows"] == 0


@pytest.mark.slow
def test_the_nodes_own_absence_is_not_idleness(node):
    create(node, "--idle-after", "1500ms", inputs=2)
    produce(node, 0, "2024-12-24T10:00Z", "2024-12-24T12:00Z")
    node.kill()
    time.sleep(1.5)
    started = time.monotonic()
    node.start()
    await_ready(node, "t", "2024-12-24T12:00Z")
    assert time.monotonic() - started >= 1.5


@pytest.mark.parametrize(
    ("kind", "by", "flags", "name", "start", "end"),
    [
        ("timestamptz", "hour(at)", [], "2024-02-29T23", "2024-02-29T23:00", "2024-03-01"),
        ("timestamptz", "id, month(at)", [], "2024-02", "2024-02-01", "2024-03-01"),
        ("timestamp", "year(at)", [], "2024", "2023-12-31T22:00", "2024-12-31T22:00"),
        ("date", "at", [], "2024-02-29", "2024-02-28T22:00", "2024-02-29T22:00"),
        ("timestamptz", "id", [], "2024-03-01", "2024-02-29T22:00", "2024-03-01T22:00"),
        ("timestamptz", "id", ["--tag-every", "6h"], "2024-03-01T00", "2024-02-29T22:00", "2024-03-01T04:00"),
    ],
)
def test_time_partitions_are_the_tables_own(node, kind, by, flags, name, start, end):
    create(node, "--time-zone", "+02:00", *flags, columns=f"id long, at {kind}", by=by)
    value = {"timestamptz": "2024-02-29T23:30Z", "timestamp": "2024-02-29T23:30", "date": "2024-02-29"}
    send(node, "t", {"at": value[kind]})
    [found] = readiness(node)["partitions"]
    assert (found["name"], found["start_ms"], found["end_ms"]) == (name, ms(start), ms(end))


def test_a_sources_partitions_are_ready_by_its_watermark_and_only_the_newest_are_listed(node):
    node.run(
        "create", "t", "--key", "id", "--columns", "id long, at timestamptz", "--partition-by", "hour(at)"
    )
    start = ms("2024-12-20")
    mark(node, start)
    send(node, "t", *({"id": hour, "at": iso(start + hour * HOUR)} for hour in range(120)))
    mark(node, "2024-12-24T23:30")
    send(node, "t", *({"id": hour, "at": iso(start + hour * HOUR)} for hour in (0, 118, 119)))
    wait_until(lambda: properties(node)[1:] == ["2024-12-24T23", "2024-12-24T22"])
    assert Counter(states(node).values()) == {"ready": 99, "arrived": 1}
    assert readiness(node)["late_rows"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_watermark_and_late_rows_follow_a_model_through_kills_and_new_columns(node, seed):
    chance = random.Random(seed)
    create(node, inputs=3, by="hour(at)")
    producer = node.producer({"linger.ms": 0, "reconnect.backoff.max.ms": 100})
    clocks = [ms("2024-12-24")] * 3
    for partition in range(3):
        produce(node, partition, iso(clocks[0]))
    late = 0
    for step in range(120):
        partition = chance.randrange(3)
        at = clocks[partition] + chance.randrange(-3 * HOUR, 2 * HOUR)
        late += at < min(clocks)
        clocks[partition] = max(clocks[partition], at)
        producer.produce("t", json.dumps({"at": iso(at), f"c{step // 10}": 1}), partition=partition)
        assert producer.flush(30) == 0
        if step % 25 == 24:
            node.restart()
        elif chance.random() < 0.05:
            node.flush("t")
    assert late > 0
    assert (watermark(node)["ms"], readiness(node)["late_rows"]) == (min(clocks), late)
