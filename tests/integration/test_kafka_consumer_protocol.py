"""Groups with group.protocol=consumer, and adding partitions, through librdkafka."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import ConsumerGroupState, ConsumerGroupType, KafkaError, KafkaException
from confluent_kafka.admin import NewPartitions

from harness.clients import java_tool
from harness.node import wait_until

CHANGES = [("classic", "consumer"), ("consumer", "classic")]
QUICK = {"classic": {"heartbeat_interval_ms": 200}, "consumer": {}}


class Members:
    """Consumers of one group that are polled together."""

    def __init__(self, node):
        self.node = node
        self.all = []
        self.values = []

    def add(self, topics, **settings):
        settings = {"group.protocol": "consumer"} | {k.replace("_", "."): v for k, v in settings.items()}
        consumer = self.node.consumer("g", settings | {"topic.metadata.refresh.interval.ms": 500})
        consumer.subscribe(topics)
        self.all.append(consumer)
        return consumer

    def close(self, consumer):
        self.all.remove(consumer)
        consumer.close()

    def poll(self):
        for consumer in self.all:
            for message in consumer.consume(1000, 0.02):
                if message.error():
                    raise KafkaException(message.error())
                self.values.append(message.value())
        held = [(each.topic, each.partition) for consumer in self.all for each in consumer.assignment()]
        assert len(held) == len(set(held))
        return [len(consumer.assignment()) for consumer in self.all]

    def await_shares(self, *counts):
        wait_until(lambda: self.poll() == list(counts), what=f"shares of {counts}")


@pytest.fixture
def members(node):
    node.create("t", partitions=6)
    members = Members(node)
    yield members
    for consumer in list(members.all):
        members.close(consumer)


def test_members_share_partitions_and_carry_on_after_a_crash(node, members):
    first = members.add(["t"])
    members.await_shares(6)
    second = members.add(["t"])
    members.await_shares(3, 3)
    node.produce("t", [f"a{n}" for n in range(100)], {"sticky.partitioning.linger.ms": 0})
    wait_until(lambda: members.poll() and len(members.values) == 100)
    for consumer in (first, second):
        consumer.commit(offsets=consumer.position(consumer.assignment()), asynchronous=False)

    admin = node.admin()
    [listed] = admin.list_consumer_groups().result().valid
    assert (listed.type, listed.state) == (ConsumerGroupType.CONSUMER, ConsumerGroupState.STABLE)
    described = admin.describe_consumer_groups(["g"])["g"].result()
    assert described.partition_assignor == "uniform"
    assert [len(member.assignment.topic_partitions) for member in described.members] == [3, 3]
    with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
        admin.delete_consumer_groups(["g"])["g"].result()

    members.close(second)
    members.await_shares(6)
    node.kill()
    node.start()
    wait_until(lambda: members.poll() and node.metrics()["tarn_kafka_groups"] == 1)
    node.produce("t", ["last"])
    wait_until(lambda: members.poll() and b"last" in members.values)
    assert len(members.values) == len(set(members.values)) == 101


def test_a_pattern_follows_new_topics_and_partitions(node, members):
    members.add([r"^t\d*"], group_remote_assignor="range")
    members.await_shares(6)
    node.create("t2")
    node.create("other")
    members.await_shares(7)
    admin = node.admin()
    admin.create_partitions([NewPartitions("t2", 3)])["t2"].result()
    members.await_shares(9)
    admin.delete_topics(["t"])["t"].result()
    members.await_shares(3)


def test_a_static_member_gets_its_partitions_back(members):
    members.add(["t"], group_instance_id="a")
    second = members.add(["t"], group_instance_id="b")
    members.await_shares(3, 3)
    before = second.assignment()
    members.close(second)
    second = members.add(["t"], group_instance_id="b")
    members.await_shares(3, 3)
    assert second.assignment() == before
    members.add(["t"], group_instance_id="b")
    with pytest.raises(KafkaException, match="instance"):
        members.await_shares(2, 2, 2)


@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_rolling_change_of_protocol_gives_each_record_once(node, members, old, new):
    producer = node.producer()
    sent = []

    def send():
        for partition in range(6):
            sent.append(b"%d" % len(sent))
            producer.produce("t", sent[-1], partition=partition)

    def await_shares_under_load(*counts):
        wait_until(lambda: send() or members.poll() == list(counts), what=f"shares of {counts}")
        send()
        wait_until(lambda: members.poll() and len(members.values) >= len(sent))
        send()  # These are unread when the next member leaves.

    def add(protocol):
        return members.add(["t"], group_protocol=protocol, **QUICK[protocol])

    first, second = add(old), add(old)
    await_shares_under_load(3, 3)
    members.close(first)
    add(new)
    wait_until(lambda: members.poll() and "another group.protocol" in node.log())
    await_shares_under_load(6, 0)
    members.close(second)
    add(new)
    await_shares_under_load(3, 3)
    wait_until(lambda: members.poll() and len(members.values) >= len(sent))
    assert sorted(members.values) == sorted(sent)
    assert node.log().count("another group.protocol") == 1


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), CHANGES)
def test_a_java_consumer_waits_for_the_other_protocol_and_carries_on(node, members, old, new):
    leaving = members.add(["t"], group_protocol=old)
    node.produce("t", ["a", "b"], partition=0)
    wait_until(lambda: members.poll() and len(members.values) == 2)
    words = f"--topic t --group g --from-beginning --max-messages 2 --command-property group.protocol={new}"
    with ThreadPoolExecutor() as pool:
        printed = pool.submit(java_tool, "console-consumer", node.kafka, *words.split())
        wait_until(lambda: "another group.protocol" in node.log())
        node.produce("t", ["c", "d"], partition=0)
        members.close(leaving)
        assert printed.result() == "c\nd\n"


@pytest.mark.parametrize("protocol", QUICK)
def test_a_member_follows_a_topic_that_is_made_again_with_fewer_partitions(node, members, protocol):
    consumer = members.add(["t"], group_protocol=protocol, **QUICK[protocol])
    node.produce("t", ["old"] * 5, partition=0)
    wait_until(lambda: members.poll() and len(members.values) == 5)
    admin = node.admin()
    admin.delete_topics(["t"])["t"].result()
    node.create("t", partitions=2)
    node.produce("t", ["new"], partition=0)

    def has_new() -> bool:
        members.values += [each.value() for each in consumer.consume(10, 0.02) if not each.error()]
        return b"new" in members.values and len(consumer.assignment()) == 2

    wait_until(has_new)
    assert members.values == [b"old"] * 5 + [b"new"]


def test_added_partitions_take_records_and_outlast_a_crash(node):
    node.create("t", {"tarn.key": "id"})
    admin = node.admin()
    admin.create_partitions([NewPartitions("t", 9)], validate_only=True)["t"].result()
    admin.create_partitions([NewPartitions("t", 3)])["t"].result()
    for name, count, code in [
        ("t", 3, KafkaError.INVALID_PARTITIONS),
        ("t", 10001, KafkaError.INVALID_PARTITIONS),
        ("none", 2, KafkaError.UNKNOWN_TOPIC_OR_PART),
        ("t__changelog", 2, KafkaError.POLICY_VIOLATION),
    ]:
        with pytest.raises(KafkaException) as caught:
            admin.create_partitions([NewPartitions(name, count)])[name].result()
        assert caught.value.args[0].code() == code
    producer = node.producer()
    producer.produce("t", b'{"id": 1}', partition=2)
    assert producer.flush(30) == 0
    node.kill()
    node.start()
    assert len(node.admin().list_topics("t").topics["t"].partitions) == 3
    assert [row["_kafka"]["partition"] for row in node.rows("t")] == [2]
