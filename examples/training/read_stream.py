"""Reads samples as they become whole, as an online learner would."""

import argparse
import json

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, TopicPartition

TOPIC = "ml.samples"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--count", type=int, default=4500, help="the samples to wait for")
    options = parser.parse_args()
    consumer = Consumer(
        {"bootstrap.servers": options.kafka, "group.id": "learner", "isolation.level": "read_committed"}
    )
    consumer.assign([TopicPartition(TOPIC, 0, OFFSET_BEGINNING)])
    labels: dict[str, int] = {}
    while len(labels) < options.count:
        if (message := consumer.poll(1)) is None:
            continue
        if error := message.error():
            raise KafkaException(error)
        if value := message.value():  # A record with no value deletes its sample.
            sample = json.loads(value)
            labels[sample["request_id"]] = sample["label"]  # A corrected label comes again.
    consumer.close()
    print(f"{len(labels)} samples, {sum(labels.values())} positive")


if __name__ == "__main__":
    main()
