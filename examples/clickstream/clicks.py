"""Sends invented clicks of the last two days to web.clicks, in the order of their times."""

import argparse
import json
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from confluent_kafka import KafkaError, KafkaException, Message, Producer

PRICES = {
    "rain-jacket": "129.00",
    "wool-socks": "14.50",
    "head-torch": "39.90",
    "trail-map": "9.99",
    "stove": "64.00",
    "two-person-tent": "289.00",
}
SPAN = timedelta(days=2)


def invent(count: int) -> Iterator[dict[str, Any]]:
    start = datetime.now(UTC) - SPAN
    for number in range(count):
        (event,) = random.choices(["search", "view", "add_to_cart", "purchase"], [4, 12, 3, 1])
        click: dict[str, Any] = {
            "event_time": (start + SPAN * number / count).isoformat(),
            "event": event,
            "user_id": random.randrange(2000),
            "country": random.choice(["BR", "DE", "IN", "JP", "US"]),
            "device": {"type": random.choices(["phone", "desktop", "bot"], [6, 3, 1])[0]},
        }
        if event != "search":
            click["product"] = random.choice(list(PRICES))
        if event == "purchase":
            click["amount"] = PRICES[click["product"]]
        yield click


def raise_failure(error: KafkaError | None, _: Message) -> None:
    if error:
        raise KafkaException(error)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kafka", default="127.0.0.1:9092")
    parser.add_argument("--count", type=int, default=20_000)
    options = parser.parse_args()
    producer = Producer({"bootstrap.servers": options.kafka, "queue.buffering.max.messages": 0})
    for click in invent(options.count):
        producer.produce("web.clicks", json.dumps(click), str(click["user_id"]), on_delivery=raise_failure)
    producer.flush()
    print(f"sent {options.count} clicks")


if __name__ == "__main__":
    main()
