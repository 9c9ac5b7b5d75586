"""Watching a node's mirror, which tests call "old", and comparing its topics with their source."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import kafka
from confluent_kafka import TopicPartition

from harness.node import TIMEOUT_SECONDS, KafkaClients, Node, Row, wait_until


def job(node: Node) -> Row:
    return dict(node.get("/api/v1/jobs/old").json())


def records(broker: KafkaClients, topic: str) -> list[tuple[Any, ...]]:
    """All that a consumer can tell of each committed record."""
    return [
        (m.partition(), m.offset(), m.timestamp(), m.key(), m.value(), m.headers())
        for m in broker.consume(topic)
    ]


def bounds(broker: KafkaClients, topic: str) -> list[tuple[int, int]]:
    """Each partition's first offset, and the end of its committed records."""
    consumer = broker.consumer()
    try:
        numbers = sorted(consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions)
        return [consumer.get_watermark_offsets(TopicPartition(topic, n), TIMEOUT_SECONDS) for n in numbers]
    finally:
        consumer.close()


def wait_level(node: Node, source: KafkaClients, *topics: str) -> None:
    """Until the node's partitions end where the source's do now."""

    def ends(topic: str) -> list[int]:
        partitions = node.get(f"/api/v1/mirrors/old/topics/{topic}").json().get("partitions", [])
        return [partition.get("copied") for partition in partitions]

    wanted = {topic: [end for _, end in bounds(source, topic)] for topic in topics}
    wait_until(lambda: {topic: ends(topic) for topic in topics} == wanted, what=f"the ends {wanted}")


def assert_same(node: Node, source: KafkaClients, *topics: str) -> None:
    wait_level(node, source, *topics)
    for topic in topics:
        assert records(node, topic) == records(source, topic)


def wait_trouble(node: Node, state: str, text: str) -> Row:
    """Gives the job's last error, once the job is in that state with that text in it."""

    def trouble() -> Row:
        now = job(node)
        return now["last_error"] if now["state"] == state and text in now["last_error"]["message"] else {}

    return wait_until(trouble, what=f"{state}: {text}")


def commit(
    broker: KafkaClients, group: str, topic: str, offsets: Mapping[int, int], metadata: str = ""
) -> None:
    consumer = broker.consumer(group)
    places = [TopicPartition(topic, number, offset, metadata) for number, offset in offsets.items()]
    consumer.commit(offsets=places, asynchronous=False)
    consumer.close()


def position(broker: KafkaClients, group: str, topic: str, partition: int = 0) -> tuple[int, str]:
    """Through kafka-python, since confluent-kafka ends metadata with a NUL, and reads on until one."""
    with closing(kafka.KafkaConsumer(bootstrap_servers=broker.kafka, group_id=group)) as consumer:
        found = consumer.committed(kafka.TopicPartition(topic, partition), metadata=True)
    return (found.offset, (found.metadata or "").rstrip("\0")) if found else (-1, "")


def produce_awkward(broker: KafkaClients, topic: str) -> None:
    """To partition 0: every kind of null and empty, each codec, and transactions that end both ways."""
    headers: Any = [("b", b"1"), ("a", None), ("b", b""), ("", b"\0")]
    broker.produce(topic, [(b"", b""), (None, None), (b"k", None), (None, b"")], partition=0, headers=headers)
    for at, codec in enumerate(["gzip", "snappy", "lz4", "zstd"]):
        values = [{"n": n, "text": "x" * 100} for n in range(20)]
        broker.produce(topic, values, {"compression.type": codec}, partition=0, timestamp=1000 - at)
    producer = broker.producer({"transactional.id": f"writer-{topic}"})
    producer.init_transactions(TIMEOUT_SECONDS)
    for end in ["commit", "abort", "commit", "abort"]:
        producer.begin_transaction()
        for _ in range(3):
            producer.produce(topic, f'{{"end": "{end}"}}'.encode(), partition=0)
        producer.flush(TIMEOUT_SECONDS)
        getattr(producer, f"{end}_transaction")(TIMEOUT_SECONDS)


def delete_before(broker: KafkaClients, topic: str, offset: int) -> None:
    admin = broker.admin()
    for done in admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        done.result(TIMEOUT_SECONDS)
