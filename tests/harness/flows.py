"""Seeded traffic for pipelines, views, routes and checks, and the calls that their tests share."""

import json
import os
import random
import signal
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.node import TIMEOUT_SECONDS, Node, Row, encode, wait_until

PARTITION_COUNT = 3
COLUMNS = "id long, shop string, amount decimal(9,2), quantity int, at timestamptz, tags list<string>"
SHOPS = ["north", "south", "east", "a shop with a long name", "", None]


def job(node: Node, name: str) -> Any:
    reply = node.get(f"/api/v1/jobs/{name}")
    assert reply.ok, reply.text
    return reply.json()


def catch_up(node: Node, *names: str) -> None:
    """Waits until each job, in turn, has committed all that its inputs have acknowledged."""
    for name in names:
        for topic in job(node, name)["details"]["inputs"] or []:
            node.get(f"/api/v1/tables/{topic}", params={"wait_ms": TIMEOUT_SECONDS * 1000})
        try:
            wait_until(lambda name=name: job(node, name)["details"]["lag_records"] == 0)  # type: ignore[misc]
        except TimeoutError:
            raise AssertionError(f"it does not catch up: {job(node, name)}") from None


def wait_for_words(node: Node, name: str, words: str) -> str:
    """Waits until the job's description has the words, as in an error, and gives it as text."""
    with suppress(TimeoutError):
        wait_until(lambda: words in json.dumps(job(node, name), ensure_ascii=False))
    text = json.dumps(job(node, name), ensure_ascii=False)
    assert words in text
    return text


def bag(node: Node, query: str) -> Counter[str]:
    """A query's rows in no order, with every digit of their numbers."""
    return Counter(node.run("sql", query, "--output", "json").split("\n")[:-1])


def assert_equals_query(node: Node, table: str, query: str) -> int:
    """Checks a table against its query run from scratch, and gives the number of rows."""
    found, expected = bag(node, f"FROM {table}"), bag(node, query)
    assert not found - expected and not expected - found, (
        f"surplus: {list((found - expected).items())[:5]}, missing: {list((expected - found).items())[:5]}"
    )
    return found.total()


def _signal_workers(node: Node, how: signal.Signals) -> None:
    for pid in node.workers():
        with suppress(ProcessLookupError):
            os.kill(pid, how)


def kill_workers(node: Node) -> None:
    """kill -9 for all of the node's child processes."""
    _signal_workers(node, signal.SIGKILL)


@contextmanager
def frozen_workers(node: Node) -> Iterator[None]:
    """They see what happens meanwhile late, and all at once."""
    _signal_workers(node, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal_workers(node, signal.SIGCONT)


class Traffic:
    """Writes rows with COLUMNS to a new table of several partitions. With `keys` the table is keyed by
    `id`, and so many ids are inserted, updated and deleted."""

    def __init__(self, node: Node, topic: str, seed: int, keys: int = 0, **settings: str) -> None:
        self.node = node
        self.topic = topic
        self.keys = keys
        self.random = random.Random(seed)
        self._count = 0
        key = {"tarn.key": "id"} if keys else {}
        node.create(topic, {"tarn.columns": COLUMNS, **key, **settings}, PARTITION_COUNT)

    def row(self, number: int) -> Row:
        draw = self.random
        return {
            "id": number,
            "shop": draw.choice(SHOPS),
            "amount": draw.choice([None, *(f"{draw.randint(-5000, 50000) / 100:.2f}" for _ in range(9))]),
            "quantity": draw.randint(0, 9),
            "at": f"2024-06-01T{draw.randint(0, 3):02}:{draw.randint(0, 59):02}:{draw.randint(0, 59):02}Z",
            "tags": draw.sample(["new", "gift", "bulk"], draw.randint(0, 3)),
        }

    def records(self, count: int) -> list[tuple[Row, Row | None]]:
        """Keys and values. A fifth of a keyed table's are deletes."""
        numbers = range(self._count, self._count + count)
        self._count += count
        if not self.keys:
            return [({"id": number}, self.row(number)) for number in numbers]
        chosen = [self.random.randrange(self.keys) for _ in numbers]
        return [({"id": key}, None if self.random.random() < 0.2 else self.row(key)) for key in chosen]

    def send(self, count: int) -> None:
        self.node.produce(self.topic, self.records(count))

    def transact(self, count: int, commits: bool, meanwhile: Callable[[], Any] = lambda: None) -> None:
        """One transaction, which is open and has its records in the topic during `meanwhile`."""
        producer = self.node.producer({"transactional.id": f"traffic-{self.topic}"})
        producer.list_topics(timeout=TIMEOUT_SECONDS)
        producer.init_transactions(TIMEOUT_SECONDS)
        producer.begin_transaction()
        for key, value in self.records(count):
            producer.produce(self.topic, key=encode(key), value=encode(value))
        assert producer.flush(TIMEOUT_SECONDS) == 0
        meanwhile()
        (producer.commit_transaction if commits else producer.abort_transaction)(TIMEOUT_SECONDS)

    def step(self) -> None:
        """Some records, alone or around a transaction that commits or aborts; or a commit of the table."""
        draw = self.random.random()
        count = self.random.randint(1, 300)
        if draw < 0.55:
            self.send(count)
        elif draw < 0.9:
            self.transact(count, commits=draw < 0.75, meanwhile=lambda: self.send(count // 2))
        else:
            self.node.flush(self.topic)


def churn(node: Node, traffics: Iterable[Traffic], seed: int, rounds: int) -> None:
    """Steps of each traffic, with kill -9 of the workers in some rounds and of the node in others."""
    draw = random.Random(seed)
    blows = [kill_workers, Node.restart, *draw.choices([None, None, kill_workers], k=rounds - 2)]
    draw.shuffle(blows)
    traffics = list(traffics)
    for blow in blows:
        for traffic in traffics:
            traffic.step()
        if blow:
            blow(node)
