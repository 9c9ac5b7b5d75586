"""kill -9 under load leaves every acknowledged record once in the stream and once in the table."""

import json
import random
import threading
import time

import pytest

from harness import wait_until

PARTITIONS = 4
BAD_EVERY = 97
UNANSWERED_MAX = 3000
SETTINGS = {
    "tarn.format": "json",
    "tarn.columns": "id long, region string, text string",
    "tarn.partition-by": "region",
    "tarn.commit-interval": "100ms",
}


def value_of(number):
    if number % BAD_EVERY == 0:
        return f"not JSON {number}".encode()
    return json.dumps({"id": number, "region": f"r{number % 5}", "text": "x" * (number % 300)}).encode()


class Load(threading.Thread):
    """An idempotent producer that outlives the node, and so retries whatever a kill left unanswered."""

    def __init__(self, node, first, step, codec):
        super().__init__(daemon=True)
        patient = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": 10}
        batching = {"batch.num.messages": 50, "linger.ms": 1, "compression.type": codec}
        self.producer = node.producer({**patient, **batching, "message.timeout.ms": 0, "log_level": 0})
        self.numbers = range(first, 2**62, step)
        self.sent = 0
        self.acknowledged = {}  # the number at each (partition, offset)
        self.failures = []
        self.stopping = threading.Event()

    def on_delivery(self, error, message):
        if error:
            self.failures.append(error)
        else:
            self.acknowledged[message.partition(), message.offset()] = int(message.key())

    def run(self):
        while not self.stopping.wait(0.004):
            for _ in range(min(40, UNANSWERED_MAX - self.sent + len(self.acknowledged))):
                self.send()
            self.producer.poll(0)

    def send(self):
        number = self.numbers[self.sent]
        self.producer.produce("events", value_of(number), str(number), on_delivery=self.on_delivery)
        self.sent += 1

    def finish(self):
        self.stopping.set()
        self.join()
        assert self.producer.flush(60) == 0
        assert self.failures == []
        assert len(self.acknowledged) == self.sent


def scan(node, topic, warehouse, column):
    """(partition, offset, value of the column) for each row, sorted."""
    table = node.table(topic, warehouse).scan(selected_fields=("_kafka", column)).to_arrow().flatten()
    columns = (table[name].to_pylist() for name in ("_kafka.partition", "_kafka.offset", column))
    return sorted(zip(*columns, strict=True))


def check_everything(node, acknowledged):
    expected = sorted((partition, offset, number) for (partition, offset), number in acknowledged.items())
    streamed = [(m.partition(), m.offset(), m.value()) for m in node.consume("events")]
    assert streamed == [(partition, offset, value_of(number)) for partition, offset, number in expected]

    rows = [row for row in expected if row[2] % BAD_EVERY]
    assert scan(node, "events", "live", "id") == rows
    node.flush("events")
    assert scan(node, "events", "lake", "id") == rows

    letters = sorted(value_of(number) for _, _, number in expected if number % BAD_EVERY == 0)
    assert sorted(m.value() for m in node.consume("events__dead_letters")) == letters
    assert sorted(raw for _, _, raw in scan(node, "events__dead_letters", "lake", "_raw")) == letters


def wait_for_progress(loads):
    before = [len(load.acknowledged) for load in loads]
    wait_until(
        lambda: all(len(load.acknowledged) > count for load, count in zip(loads, before, strict=True)),
        what="every producer to be answered",
    )


@pytest.mark.parametrize("rounds", [5, pytest.param(100, marks=[pytest.mark.slow, pytest.mark.timeout(900)])])
def test_kill_under_load(start_node, rounds):
    # Small segments and a small cache, so that kills also land in rolls, checkpoints and disk reads.
    node = start_node("--set", "journal.segment-bytes=512KiB", "--set", "journal.cache-bytes=1MiB")
    node.create("events", SETTINGS, PARTITIONS)
    loads = [Load(node, first, 2, codec) for first, codec in enumerate(["none", "zstd"])]
    for load in loads:
        load.start()
    chance = random.Random(rounds)
    try:
        for _ in range(rounds):
            wait_for_progress(loads)
            time.sleep(chance.uniform(0, 1.3))
            node.restart()
            if chance.random() < 0.2:  # Once more, while the writers replay.
                node.restart()
    finally:
        for load in loads:
            load.stopping.set()
    for load in loads:
        load.finish()

    acknowledged = loads[0].acknowledged | loads[1].acknowledged
    assert len(acknowledged) == sum(load.sent for load in loads)
    check_everything(node, acknowledged)
    print(f"{len(acknowledged)} records over {rounds} rounds")
