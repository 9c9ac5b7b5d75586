"""kcat, confluent-kafka and kafka-python, on their default settings unless a test is about one."""

import json

import kafka
import pytest
from confluent_kafka import Consumer, ConsumerGroupTopicPartitions, KafkaError, KafkaException, Producer
from confluent_kafka import TopicPartition as Partition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from harness import wait_until
from harness.clients import kcat
from integration.kafka_wire import Wire

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
LINES = [json.dumps({"number": number, "text": "é" * 40}) for number in range(2000)]


def failure(future):
    with pytest.raises(KafkaException) as caught:
        future.result(30)
    return caught.value.args[0]


@pytest.mark.parametrize("codec", CODECS)
def test_kcat_with_each_codec(node, codec):
    text = "".join(f"{line}\n" for line in LINES)
    kcat(node.kafka, "-P", "-t", "t", "-z", codec, stdin=text)
    assert kcat(node.kafka, "-C", "-t", "t", "-e") == text
    stored = Wire(node).fetch("t", len(LINES) // 2).records
    assert stored[22] & 7 == CODECS.index(codec), "the client chose not to compress"


def test_kcat_lists_queries_and_joins(node):
    for timestamp in (1000, 3000, 2000):
        node.produce("t", [f"at {timestamp}"], timestamp=timestamp)
    assert [topic["topic"] for topic in json.loads(kcat(node.kafka, "-L", "-J"))["topics"]] == ["t"]
    assert kcat(node.kafka, "-Q", "-t", "t:0:1500").strip() == "t [0] offset 1"
    in_group = ("-G", "g", "-X", "auto.offset.reset=earliest", "-e", "t")
    assert kcat(node.kafka, *in_group) == "at 1000\nat 3000\nat 2000\n"
    node.produce("t", ["later"])
    assert kcat(node.kafka, *in_group) == "later\n"


@pytest.mark.parametrize("acks", ["0", "1", "all"])
def test_confluent_keeps_null_empty_and_headers_apart(node, acks):
    headers = [("a", b"1"), ("a", None), ("", b"")]
    sent = [(None, b"", None), (b"", None, headers), (b"\0\xff", b"\xff\0", headers[:1])]
    producer = Producer({"bootstrap.servers": node.kafka, "acks": acks})
    for key, value, each in sent:
        producer.produce("t", value, key, headers=each)
    assert producer.flush(30) == 0
    wait_until(lambda: Wire(node).offset_at("t", -1).offset == len(sent))
    assert [(m.key(), m.value(), m.headers()) for m in node.consume("t")] == sent


def test_a_topic_may_take_larger_records(node):
    node.create("t", {"max.message.bytes": str(15 << 20)})
    value = bytes(range(256)) * (14 << 12)
    node.produce("t", [value, b"next"], {"message.max.bytes": 15 << 20})
    assert [message.value() for message in node.consume("t")] == [value, b"next"]


def test_topics_are_made_with_the_nodes_partition_count(start_node):
    node = start_node("--set", "num.partitions=4")
    node.produce("t", [(str(number), "v") for number in range(100)])
    assert {message.partition() for message in node.consume("t")} == {0, 1, 2, 3}


@pytest.mark.parametrize("codec", [None, "gzip", "zstd"])
def test_kafka_python_produces_and_consumes_in_a_group(node, codec):
    producer = kafka.KafkaProducer(bootstrap_servers=node.kafka, compression_type=codec)
    sends = [producer.send("t", line.encode(), headers=[("h", b"v")]) for line in LINES[:200]]
    assert [send.get(30).offset for send in sends] == list(range(200))
    producer.close()
    for expected in (LINES[:120], LINES[120:200]):
        consumer = kafka.KafkaConsumer(
            "t", bootstrap_servers=node.kafka, group_id="g", auto_offset_reset="earliest"
        )
        messages = [next(consumer) for _ in expected]
        consumer.close()
        assert [(m.value.decode(), m.headers) for m in messages] == [
            (line, [("h", b"v")]) for line in expected
        ]


def test_kafka_python_administers(node):
    admin = kafka.KafkaAdminClient(bootstrap_servers=node.kafka)
    admin.create_topics([kafka.admin.NewTopic("t", 2, 1)])
    assert admin.list_topics() == ["t"]
    assert len(admin.describe_topics(["t"])[0]["partitions"]) == 2
    admin.delete_topics(["t"])
    assert admin.list_topics() == []
    admin.close()


# Groups


class Member:
    def __init__(self, node, **settings):
        base = {"bootstrap.servers": node.kafka, "group.id": "g", "auto.offset.reset": "earliest"}
        quick = {"heartbeat.interval.ms": 100, "reconnect.backoff.max.ms": 200, "log_level": 0}
        self.consumer = Consumer(base | quick | settings)
        self.values = []
        self.assignments = 0
        self.consumer.subscribe(["t"], on_assign=self.on_assign)

    def on_assign(self, *_):
        self.assignments += 1

    def partitions(self):
        """Polls, and gives the partitions that it holds."""
        for message in self.consumer.consume(1000, 0.02):
            assert message.error() is None
            self.values.append(int(message.value()))
        return {each.partition for each in self.consumer.assignment()}


def settle(members, record_count):
    def settled():
        shares = [member.partitions() for member in members]
        even = all(len(share) == 4 // len(members) for share in shares)
        return even and len(set().union(*shares)) == 4 and sum(len(m.values) for m in members) >= record_count

    wait_until(settled)


def produce_numbers(node, numbers):
    node.produce("t", [(str(number), str(number)) for number in numbers])


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_rebalances_hand_over_each_record_once(node, strategy):
    node.create("t", partitions=4)
    produce_numbers(node, range(100))
    first = Member(node, **{"partition.assignment.strategy": strategy})
    settle([first], 100)
    first.consumer.commit(asynchronous=False)
    second = Member(node, **{"partition.assignment.strategy": strategy})
    settle([first, second], 100)
    produce_numbers(node, range(100, 200))
    settle([first, second], 200)
    first.consumer.close()
    produce_numbers(node, range(200, 300))
    settle([second], 300 - len(first.values))
    second.consumer.close()
    assert sorted(first.values + second.values) == list(range(300))


def test_offsets_and_consumers_outlive_a_crash(node):
    node.create("t", partitions=4)
    produce_numbers(node, range(100))
    member = Member(node)
    settle([member], 100)
    member.consumer.commit(asynchronous=False)
    node.restart()
    produce_numbers(node, range(100, 200))
    settle([member], 200)
    assert member.assignments == 1
    member.consumer.close()
    assert sorted(member.values) == list(range(200))
    node.restart()
    admin = node.admin()
    stored = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions("g")])["g"].result(30)
    assert sum(each.offset for each in stored.topic_partitions) == 200


def test_a_static_member_restarts_without_disturbing_the_others(node):
    node.create("t", partitions=4)
    stays, goes = (Member(node, **{"group.instance.id": name}) for name in "ab")
    settle([stays, goes], 0)
    held, assignments = goes.partitions(), stays.assignments
    goes.consumer.close()
    back = Member(node, **{"group.instance.id": "b"})
    settle([stays, back], 0)
    assert (back.partitions(), stays.assignments) == (held, assignments)
    stays.consumer.close()
    back.consumer.close()


def test_a_topic_made_again_starts_afresh(node):
    node.produce("t", ["old"])
    consumer, admin = node.consumer("g"), node.admin()
    consumer.commit(offsets=[Partition("t", 0, 1)], asynchronous=False)
    admin.delete_topics(["t"])["t"].result(30)
    node.produce("t", ["new"])
    assert consumer.committed([Partition("t", 0)], 30)[0].offset < 0
    assert [(message.offset(), message.value()) for message in node.consume("t")] == [(0, b"new")]
    consumer.close()


# Administration


def test_only_tarn_writes_to_a_companion(node):
    node.create("t", {"tarn.format": "json"})
    node.produce("t", ["bad"])
    node.flush("t")
    errors = []
    producer = node.producer()
    producer.produce("t__dead_letters", b"forged", on_delivery=lambda error, _: errors.append(error))
    producer.flush(30)
    assert [error and error.code() for error in errors] == [KafkaError.TOPIC_EXCEPTION]
    assert [message.value() for message in node.consume("t__dead_letters")] == [b"bad"]


def test_a_topic_that_cannot_be_made_says_why(node):
    node.create("taken")
    admin = node.admin()
    cases = [
        (NewTopic("taken"), KafkaError.TOPIC_ALREADY_EXISTS, "taken"),
        (NewTopic("TAKEN"), KafkaError.TOPIC_EXCEPTION, "taken"),
        (NewTopic("a/b"), KafkaError.TOPIC_EXCEPTION, "a/b"),
        (NewTopic("t", 20_000), KafkaError.INVALID_PARTITIONS, "10000"),
        (NewTopic("t", 1, replica_assignment=[[77]]), KafkaError.INVALID_REPLICA_ASSIGNMENT, "only node"),
        (NewTopic("t", config={"tarn.formt": "json"}), KafkaError.INVALID_CONFIG, "tarn.format"),
        (NewTopic("t", config={"retension.ms": "1"}), KafkaError.INVALID_CONFIG, '"retention.ms"'),
        (NewTopic("t", config={"my.own.note": "1"}), KafkaError.INVALID_CONFIG, "tarn alter"),
    ]
    for validate_only in (True, False):
        for topic, code, words in cases:
            error = failure(admin.create_topics([topic], validate_only=validate_only)[topic.topic])
            assert error.code() == code and words in error.str()
    admin.create_topics([NewTopic("t")], validate_only=True)["t"].result(30)
    assert list(admin.list_topics(timeout=30).topics) == ["taken"]


@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
def test_configs_are_changed_replaced_and_described(node):
    node.create("t", {"retention.ms": "60000", "tarn.evolve": "false"})
    admin = node.admin()

    def explicit():
        [future] = admin.describe_configs([ConfigResource("topic", "t")]).values()
        return {name: entry.value for name, entry in future.result(30).items() if entry.source == 1}

    def change(name, value, operation, **options):
        entry = ConfigEntry(name, value, incremental_operation=AlterConfigOpType[operation])
        resource = ConfigResource("topic", "t", incremental_configs=[entry])
        return admin.incremental_alter_configs([resource], **options)[resource]

    change("tarn.commit-interval", "5s", "SET").result(30)
    change("retention.ms", None, "DELETE").result(30)
    change("cleanup.policy", "delete", "APPEND").result(30)
    change("retention.ms", "1", "SET", validate_only=True).result(30)
    assert "not a list" in failure(change("retention.ms", "1", "APPEND")).str()
    assert failure(change("retention.ms", "soon", "SET")).code() == KafkaError.INVALID_CONFIG
    assert explicit() == {"tarn.evolve": "false", "tarn.commit-interval": "5s", "cleanup.policy": "delete"}
    [future] = admin.alter_configs([ConfigResource("topic", "t", {"retention.ms": "70000"})]).values()
    future.result(30)
    assert explicit() == {"retention.ms": "70000"}

    assert '"cleanup.policy"' in failure(change("cleanup_policy", "compact", "SET")).str()
    node.run("alter", "t", "--set", "my.note=a")
    accepted = {"my.note": "b", "compression.zstd.level": "3", "read.split.target-size": "1000000"}
    for name, value in accepted.items():
        change(name, value, "SET").result(30)
    assert explicit() == {"retention.ms": "70000"} | accepted


@pytest.mark.parametrize("creates", ["true", "false"])
def test_the_broker_says_whether_it_creates_topics(start_node, creates):
    admin = start_node("--set", f"auto.create.topics.enable={creates}").admin()
    broker = ConfigResource("broker", str(admin.list_topics(timeout=30).controller_id))
    assert admin.describe_configs([broker])[broker].result(30)["auto.create.topics.enable"].value == creates
