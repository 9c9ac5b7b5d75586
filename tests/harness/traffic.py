"""A producer that goes on writing while a test does something else, and checks of a keyed table."""

import json
import threading
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError, Message

from harness.node import TIMEOUT_SECONDS, Node, Row, encode, wait_until

BATCH_RECORDS = 5
# Commits often. An engine's commit that one of those overtakes tries again, however slow the machine.
BUSY_TABLE = {
    "tarn.commit-interval": "1s",
    "commit.retry.num-retries": "100",
    "commit.retry.max-wait-ms": "300",
}


class Traffic:
    """Produces `record(0)`, `record(1)`... from entry to exit. `count` of them are acknowledged."""

    def __init__(self, node: Node, topic: str, record: Callable[[int], Any], pause: float = 0.02) -> None:
        self.count = 0
        self._topic, self._record, self._pause = topic, record, pause
        self._producer = node.producer({"linger.ms": 0})
        self._failures: list[KafkaError | str] = []
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def _on_delivery(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._failures.append(error)

    def _run(self) -> None:
        self._producer.list_topics(timeout=TIMEOUT_SECONDS)
        while not self._failures and not self._stopping.wait(self._pause):
            for number in range(self.count, self.count + BATCH_RECORDS):
                value = encode(self._record(number))
                self._producer.produce(self._topic, value, on_delivery=self._on_delivery)
            if self._producer.flush(TIMEOUT_SECONDS):
                self._failures.append("no answer")
            self.count += BATCH_RECORDS

    def advance(self) -> None:
        """Waits until records that were sent after this call are acknowledged."""
        goal = self.count + 2 * BATCH_RECORDS
        wait_until(lambda: self._failures or self.count >= goal, what="more traffic")

    def __enter__(self) -> "Traffic":
        self._thread.start()
        self.advance()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()
        assert not self._failures, self._failures[:3]


def changes(node: Node, topic: str) -> list[Row]:
    """The changelog's events, once it has them all."""
    node.flush(topic)
    return [json.loads(message.value() or b"") for message in node.consume(f"{topic}__changelog")]


def filled(row: Row | None) -> Row:
    """Without nulls and tarn's own columns, which readers show in different ways."""
    return {name: value for name, value in (row or {}).items() if value is not None and name[0] != "_"}


def check_keyed(node: Node, topic: str, expected: list[Row], absent: tuple[int, ...] = ()) -> None:
    """A scan, look-ups and the changelog of a table keyed by `id` must all end with these rows."""
    wanted = {row["id"]: filled(row) for row in expected}
    scanned = node.rows(topic)
    assert {row["id"]: filled(row) for row in scanned} == wanted
    assert len(scanned) == len(wanted)

    keys = [*wanted, *absent]
    found = node.post(f"/api/v1/tables/{topic}/lookup", json=[{"id": key} for key in keys]).json()
    assert [filled(row) for row in found] == [wanted.get(key, {}) for key in keys]

    replayed: dict[int, Row] = {}
    for event in changes(node, topic):
        key = (event["after"] or event["before"])["id"]
        assert (key in replayed) == (event["before"] is not None), event
        before = filled(event["before"])
        assert before.items() <= replayed.pop(key, {}).items(), event
        if event["after"]:
            replayed[key] = filled(event["after"])
    assert replayed == wanted
