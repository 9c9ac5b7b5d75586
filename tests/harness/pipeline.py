"""Feeds numbered orders to an application that copies them, and kills the node under it."""

import json
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from confluent_kafka import IsolationLevel, TopicPartition
from confluent_kafka.admin import OffsetSpec  # type: ignore[attr-defined]

from harness.kafka import running
from harness.node import TIMEOUT_SECONDS, Node, Row, encode, wait_until

PARTITION_COUNT = 3
PATIENCE_SECONDS = 240
LOG_TAIL_CHARACTERS = 10_000


class Pipeline:
    """From the topic "orders" to "results", in transactions. A subclass may have other ends."""

    def __init__(self, node: Node, folder: Path) -> None:
        self.node = node
        self.folder = folder
        self.orders: list[Row] = []
        for topic in ("orders", "results"):
            node.create(topic, partitions=PARTITION_COUNT)
        self._producer = node.producer({"log_level": 0, "reconnect.backoff.max.ms": 200})
        self._admin = node.admin({"log_level": 0})

    def start_node(self) -> None:
        self.node.start()
        self._admin = self.node.admin({"log_level": 0})  # The old one would fail its next call.

    def restart_node(self) -> None:
        self.node.kill()
        self.start_node()

    # The two ends

    def send(self, orders: Sequence[Row]) -> None:
        """Does not wait, so some are in flight at a kill too."""
        for order in orders:
            self._producer.produce("orders", key=str(order["id"]), value=encode(order))

    def decode(self, value: bytes) -> Row:
        result: Row = json.loads(value)
        return result

    def results(self, isolation: str = "read_committed") -> list[Row]:
        messages = self.node.consume("results", {"isolation.level": isolation})
        return [self.decode(message.value() or b"") for message in messages]

    def _end(self, isolation: IsolationLevel) -> int:
        latest = OffsetSpec.latest()  # type: ignore[no-untyped-call]
        asked = {TopicPartition("results", number): latest for number in range(PARTITION_COUNT)}
        ends = self._admin.list_offsets(asked, isolation_level=isolation)
        return sum(end.result(TIMEOUT_SECONDS).offset for end in ends.values())

    def is_at_work(self) -> bool:
        """Whether some results are written and not yet committed."""
        return self._end(IsolationLevel.READ_UNCOMMITTED) > self._end(IsolationLevel.READ_COMMITTED)

    # The application

    @contextmanager
    def run(self, command: list[str]) -> Iterator[None]:
        """Ends with a kill -9 of the application."""
        log_path = self.folder / "application.log"
        with running(command, log_path) as self._process:
            try:
                yield
            except BaseException:
                print(log_path.read_text(errors="replace")[-LOG_TAIL_CHARACTERS:])
                raise

    def wait(self, condition: Callable[[], object], what: str, pause_seconds: float = 0.5) -> None:
        def holds() -> bool:
            time.sleep(pause_seconds)
            assert self._process.poll() is None, "the application has exited"
            return bool(condition())

        wait_until(holds, PATIENCE_SECONDS, what)

    def feed(self, count: int) -> None:
        first = len(self.orders)
        orders = [{"id": number, "user": f"user{number % 7}"} for number in range(first, first + count)]
        self.orders += orders
        self.send(orders)

    def catch_up(self) -> None:
        """Feeds more, and waits for a result of every order."""
        self.feed(200)
        self.wait(lambda: len({result["id"] for result in self.results()}) >= len(self.orders), "the results")

    def freeze_at_work(self) -> None:
        """Stops the application at a moment when it has unfinished work."""

        def is_caught() -> bool:
            self.feed(10)
            if not self.is_at_work():
                return False
            self._process.send_signal(signal.SIGSTOP)
            time.sleep(0.05)  # for what it has already sent
            if not (is_still := self.is_at_work()):
                self._process.send_signal(signal.SIGCONT)
            return is_still

        self.wait(is_caught, "unfinished work", pause_seconds=0)

    def survive_a_kill(self) -> None:
        """The node dies while the application has unfinished work, which it must then finish or redo."""
        self.freeze_at_work()
        self.feed(100)
        self.node.kill()
        self._process.send_signal(signal.SIGCONT)
        self.feed(100)
        self.start_node()
        self.catch_up()

    # Verdicts

    def check(self) -> list[Row]:
        """Every order has one result. Returns them in the order in which they were written."""
        results = self.results()
        copies = sorted((result["id"], result["user"]) for result in results)
        assert copies == [(order["id"], order["user"]) for order in self.orders]
        return results

    def check_tables(self) -> None:
        """Both warehouses have just the committed results, and no topic has a dead letter."""
        results = self.results()
        for warehouse in ("live", "lake"):
            rows = self.node.rows("results", warehouse)
            assert [{name: row[name] for name in results[0]} for row in rows] == results, warehouse
            self.node.flush("results")
        topics = self._admin.list_topics(timeout=TIMEOUT_SECONDS).topics
        assert not [topic for topic in topics if "__" in topic]
