"""A view that filters one table is also a read-only topic."""

import json
import random

import pytest
from confluent_kafka import KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from harness import wait_until
from harness.clients import java_tool, kcat
from harness.replay import create, expire
from integration.kafka_wire import Wire, batch, fetch_fields
from integration.transacting import Transactor, committed_records, keyed_batch

pytestmark = pytest.mark.unmaintained

COLUMNS = {"tarn.columns": "n long, region string"}
EU = "SELECT * FROM web.clicks WHERE region = 'eu'"
INVALID_TOPIC, STORAGE_ERROR = 17, 56


def define(node, name="eu", sql=EU, *flags):
    return node.run("view", name, "--sql", sql, *flags)


def click(n, region="eu"):
    return {"n": n, "region": region}


def whole(messages):
    return [(m.partition(), m.offset(), m.timestamp(), m.key(), m.headers(), m.value()) for m in messages]


def in_eu(messages):
    return [m for m in messages if (m.value() or b"").startswith(b"{") and b'"eu"' in m.value()]


def numbers(messages):
    return [json.loads(message.value())["n"] for message in messages]


def poll(consumer, count):
    messages = []
    while len(messages) < count:
        message = consumer.poll(30)
        assert message is not None and message.error() is None, message and message.error()
        messages.append(message)
    return messages


@pytest.mark.parametrize("stamps", ["CreateTime", pytest.param("LogAppendTime", marks=pytest.mark.slow)])
def test_it_has_the_matching_records_byte_for_byte(node, stamps):
    rng = random.Random(stamps)
    node.create("web.clicks", COLUMNS | {"message.timestamp.type": stamps}, partitions=3)
    define(node)
    for codec, share in [("none", 0.5), ("zstd", 0.02), ("gzip", 1), ("lz4", 0), ("snappy", 0.3)]:
        producer = node.producer({"compression.type": codec, "batch.num.messages": 70})
        for n in range(400):
            region = "eu" if rng.random() < share else "us"
            value = b'{"region":  "%s", "n": %d, "pad": "%s"}' % (region.encode(), n, b"x" * (n % 90))
            producer.produce(
                "web.clicks",
                rng.choice([value] * 20 + [None, b"\xff"]),
                rng.choice([None, b"", b"k%d" % n]),
                partition=rng.choice([0, 0, 0, 1, 2]),
                timestamp=rng.randrange(1, 10**12),
                headers=rng.choice([None, [("a", b"1"), ("a", None)]]),
            )
        assert producer.flush(30) == 0
        if codec == "gzip":
            node.flush("web.clicks")
    expected = whole(in_eu(node.consume("web.clicks")))
    assert len(expected) > 500
    assert whole(node.consume("eu")) == expected
    assert whole(node.consume("eu", {"max.partition.fetch.bytes": 1500})) == expected


def test_a_consumer_follows_through_commits_beside_another_topic(node):
    """Partitions grow at very different rates, and each round's files are then passed over."""
    rng = random.Random(7)
    node.create("web.clicks", COLUMNS, partitions=3)
    node.create("other")
    define(node)
    wire, consumer = Wire(node), node.consumer(settings={"fetch.wait.max.ms": 20000})
    consumer.assign([TopicPartition("other", 0, 0), *(TopicPartition("eu", p, 0) for p in range(3))])
    for step in range(10):
        expected = [-step]
        for partition, count in enumerate([rng.randrange(1, 200), rng.randrange(3), step % 5 == 4]):
            clicks = [click(step * 1000 + n, rng.choice(["eu", "us"])) for n in range(count)]
            expected += [each["n"] for each in clicks if each["region"] == "eu"]
            if clicks:
                wire.produce("web.clicks", keyed_batch(clicks), partition=partition)
        wire.produce("other", batch(b'{"n": %d}' % -step))
        if rng.random() < 0.6:
            node.flush("web.clicks")
        assert sorted(numbers(poll(consumer, len(expected)))) == sorted(expected)
    consumer.close()
    assert whole(node.consume("eu")) == whole(in_eu(node.consume("web.clicks")))


def test_a_long_poll_sits_out_records_that_do_not_match(node):
    node.create("web.clicks", COLUMNS)
    define(node)
    wire = Wire(node)
    wire.send("Fetch", 12, **fetch_fields("eu", max_wait_ms=25000))
    node.produce("web.clicks", [click(n, "us") for n in range(50)])
    wait_until(lambda: node.metrics()["tarn_view_topic_cache_bytes"], what="a decision")
    node.produce("web.clicks", [click(50), click(51, "us")])
    records, position = committed_records(wire.fetched()[0])
    assert [record.offset for record in records] == [50]
    wait_until(lambda: committed_records(wire.fetch("eu", 51)) == ([], 52), what="a move past the rest")
    assert position in (51, 52)
    assert wire.fetch("eu", 53).error_code == KafkaError.OFFSET_OUT_OF_RANGE


@pytest.mark.parametrize("protocol", [pytest.param("classic", marks=pytest.mark.slow), "consumer"])
def test_a_group_keeps_its_own_offsets_and_ends_with_no_lag(node, protocol):
    node.create("web.clicks", COLUMNS)
    define(node)
    node.produce("web.clicks", [click(0), *(click(n, "us") for n in range(1, 5000))])
    settings = {"group.protocol": protocol, "auto.commit.interval.ms": 20, "fetch.wait.max.ms": 20}
    consumer = node.consumer("team", settings)
    consumer.subscribe(["eu"])
    assert numbers(poll(consumer, 1)) == [0]

    def committed(topic):
        assert consumer.poll(0.02) is None
        return consumer.committed([TopicPartition(topic, 0)], 30)[0].offset

    wait_until(lambda: committed("eu") == 5000, what="the group to pass the stretch with no match")
    assert committed("web.clicks") < 0
    consumer.close()

    node.restart()
    node.produce("web.clicks", [click(5000)])
    admin = node.admin()
    admin.create_partitions([NewPartitions("web.clicks", 2)])["web.clicks"].result(30)
    node.produce("web.clicks", [click(5001, "us"), click(5002)], partition=1)
    consumer = node.consumer("team", settings)
    consumer.subscribe(["^e."])
    assert sorted(numbers(poll(consumer, 2))) == [5000, 5002]
    consumer.close()


def test_only_committed_records_are_served(node):
    node.create("web.clicks", COLUMNS)
    define(node)
    first, second = Transactor(node, "first"), Transactor(node, "second")
    first.send("web.clicks", [click(0)])
    first.abort()
    assert node.consume("eu") == []
    node.produce("web.clicks", [click(2)])
    first.send("web.clicks", [click(3), click(4, "us")])
    second.send("web.clicks", [click(5)])
    second.abort()
    node.produce("web.clicks", [click(7)])
    node.flush("web.clicks")
    assert numbers(node.consume("eu")) == [2]
    first.commit()
    for level in ["read_committed", "read_uncommitted"]:
        messages = node.consume("eu", {"isolation.level": level})
        assert numbers(messages) == [m.offset() for m in messages] == [2, 3, 7]


@pytest.mark.slow
def test_offsets_are_the_sources_and_replay_goes_on_past_retention(node):
    create(node, "web.clicks", COLUMNS)
    define(node)
    wire = Wire(node)
    for n in range(10):
        value = json.dumps(click(n, ["us", "eu"][n % 3 == 0])).encode()
        wire.produce("web.clicks", batch(value, timestamps=[1000 + n]))
    expire(node, "web.clicks")
    assert numbers(node.consume("eu")) == [0, 3, 6, 9]
    assert [wire.offset_at("eu", time).offset for time in (-2, -1, 1004)] == [0, 10, 4]
    assert kcat(node.kafka, "-C", "-t", "eu", "-e", "-q", "-o", "s@1004", "-f", "%o ") == "6 9 "


def test_nothing_changes_it_through_kafka(node):
    node.create("web.clicks", COLUMNS)
    define(node)
    node.produce("web.clicks", [click(0)])
    refusal = Wire(node).produce("eu", batch(b"{}"))
    assert refusal.error_code == INVALID_TOPIC
    assert '"eu" is a view, whose topic is read-only' in refusal.error_message
    assert Transactor(node, "t").add("eu", 0) == [INVALID_TOPIC]
    admin = node.admin()
    assert "eu" in admin.list_topics(timeout=30).topics
    (described,) = admin.describe_configs([ConfigResource("topic", "eu")]).values()
    assert "retention.ms" in described.result(30)
    entry = ConfigEntry("retention.ms", "1", incremental_operation=AlterConfigOpType.SET)
    for futures in [
        admin.delete_topics(["eu"]),
        admin.create_partitions([NewPartitions("eu", 2)]),
        admin.incremental_alter_configs([ConfigResource("topic", "eu", incremental_configs=[entry])]),
        admin.delete_records([TopicPartition("eu", 0, 1)]),
    ]:
        with pytest.raises(KafkaException, match="POLICY_VIOLATION"):
            next(iter(futures.values())).result(30)
    assert numbers(node.consume("eu")) == numbers(node.consume("web.clicks")) == [0]


def test_a_view_says_why_it_is_no_topic(node):
    node.create("web.clicks", COLUMNS)
    node.create("users", {"tarn.key": "n", **COLUMNS})
    assert "eu, read-only" in define(node)
    cases = [
        ("SELECT n FROM web.clicks", "chooses or computes columns"),
        ("SELECT * EXCLUDE (n) FROM web.clicks", "chooses or computes columns"),
        ("FROM web.clicks JOIN users USING (n, region)", "just one table"),
        ("FROM web.clicks LIMIT 3", "limits"),
        ("FROM web.clicks QUALIFY row_number() OVER (PARTITION BY n) = 1", "compares or groups"),
        ("FROM web.clicks WHERE n IN (SELECT n FROM users)", "subquery"),
        ("FROM web.clicks WHERE n > year(current_date)", "current_date"),
        ("FROM web.clicks WHERE random() < 0.1", "random()"),
        ("FROM eu WHERE n > 1", "another view"),
        ("FROM users WHERE n > 1", "changelog"),
    ]
    for number, (sql, words) in enumerate(cases):
        answer = json.loads(define(node, f"v{number}", sql, "--json"))
        assert answer["topic"] is None and words in answer["topic_obstacle"], sql
    assert 'none: "users" is keyed' in node.run("describe", "v9")
    assert Wire(node).fetch("v9").error_code == KafkaError.UNKNOWN_TOPIC_OR_PART
    topics = node.admin().list_topics(timeout=30).topics
    assert {name for name in topics if "__" not in name} == {"web.clicks", "users", "eu"}


def test_the_topic_follows_its_view_and_a_failing_condition_loses_nothing(node):
    def commit(offset):
        consumer = node.consumer("team")
        if offset:
            consumer.commit(offsets=[TopicPartition("eu", 0, offset)], asynchronous=False)
        (stored,) = consumer.committed([TopicPartition("eu", 0)], 30)
        consumer.close()
        return stored.offset

    node.create("web.clicks", COLUMNS)
    node.create("users", {"tarn.key": "n", **COLUMNS})
    for topic in ["web.clicks", "users"]:
        node.produce(topic, [click(0), click(1, "us"), click(0, "us")])
    define(node, "eu", "FROM web.clicks c WHERE c.region::INTEGER = 1")
    wire = Wire(node)
    assert wire.fetch("eu", max_wait_ms=25000).error_code == STORAGE_ERROR
    assert 'cannot filter records for the view "eu": Conversion' in node.log()
    assert commit(1) == 1

    node.run("macro", "--sql", "CREATE MACRO in_eu(r) AS upper(r) = 'EU'")
    define(node, "eu", "FROM web.clicks WHERE in_eu(region) OR _kafka.offset = 2", "--replace")
    assert [message.offset() for message in node.consume("eu")] == [0, 2]
    assert commit(None) == 1

    node.flush("users")
    define(node, "eu", "FROM users__changelog WHERE after.region = 'us'", "--replace")
    assert [json.loads(message.value())["op"] for message in node.consume("eu")] == ["c", "u"]
    assert commit(None) < 0

    wire.send("Fetch", 12, **fetch_fields("eu", 3, max_wait_ms=300))
    node.run("drop", "eu")
    assert not wire.fetched()[0].records
    assert wire.fetch("eu").error_code == KafkaError.UNKNOWN_TOPIC_OR_PART
    node.restart()
    assert "eu" not in node.admin().list_topics(timeout=30).topics


@pytest.mark.slow
def test_java_reads_across_more_offsets_than_one_job_decides(node):
    node.create("web.clicks", COLUMNS)
    define(node)
    wire = Wire(node)
    filler = batch(*[b"{}"] * 100000, codec=4)
    for n in range(3):
        wire.produce("web.clicks", batch(json.dumps(click(n)).encode()))
        for _ in range([170, 1, 1][n]):
            assert wire.produce("web.clicks", filler).error_code == 0
    assert numbers(node.consume("eu")) == [0, 1, 2]
    for protocol in ["classic", "consumer"]:
        words = (
            f"--topic eu --from-beginning --max-messages 3 --group {protocol} "
            f"--isolation-level read_committed --command-property group.protocol={protocol}"
        )
        printed = java_tool("console-consumer", node.kafka, *words.split())
        assert [json.loads(line)["n"] for line in printed.splitlines()] == [0, 1, 2]
