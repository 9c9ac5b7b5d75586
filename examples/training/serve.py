"""Stands for a recommender: logs each request's features, and for most an outcome, in any order."""

import argparse
import json
import random
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer


def invent_request(has_outcome: bool) -> Iterator[tuple[str, dict[str, Any]]]:
    request = {"request_id": uuid.uuid4().hex}
    served_at = datetime.now(UTC)
    features = [round(random.gauss(0, 1), 3) for _ in range(4)]
    ids = {"user_id": random.randrange(1000), "item_id": random.randrange(100)}
    yield "ml.features", request | ids | {"served_at": served_at.isoformat(), "features": features}
    if has_outcome:
        outcome = "click" if features[0] - features[1] + random.gauss(0, 0.5) > 1 else "skip"
        labelled_at = served_at + timedelta(seconds=random.random())
        yield "ml.labels", request | {"labelled_at": labelled_at.isoformat(), "outcome": outcome}


def raise_failure(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--count", type=int, default=5000, help="requests; one in ten gets no outcome")
    options = parser.parse_args()
    records = [record for number in range(options.count) for record in invent_request(number % 10 > 0)]
    random.shuffle(records)
    producer = Producer({"bootstrap.servers": options.kafka, "queue.buffering.max.messages": 0})
    for topic, value in records:
        producer.produce(topic, json.dumps(value), value["request_id"], on_delivery=raise_failure)
    producer.flush()
    print(f"served {options.count} requests, and {len(records) - options.count} have an outcome")


if __name__ == "__main__":
    main()
