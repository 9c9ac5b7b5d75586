"""tarn and Debezium as followers of one table. docs/benchmarks.md has the settings' reasons."""

import time
from abc import ABC, abstractmethod
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import requests
from confluent_kafka import KafkaException, TopicPartition

import usage
from cdc.shops import TOTALS, Shop
from harness import Node, wait_until
from harness.environment import jars
from harness.kafka import START_SECONDS, Kafka, java, running, write_properties
from harness.node import reserve_port

TIMEOUT_SECONDS = 3600
CONNECT_HEAP_MIB = 1024
TABLE = "shop.orders"

WORKER = {
    "plugin.discovery": "service_load",
    "key.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "key.converter.schemas.enable": "false",
    "value.converter.schemas.enable": "false",
    "producer.batch.size": 512 << 10,
    "producer.linger.ms": 50,
}
CONNECTOR = {
    "topic.prefix": "shop",
    "max.batch.size": 8192,
    "max.queue.size": 32768,
    "poll.interval.ms": 50,
    "extended.headers.enabled": "false",
    "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
    "schema.history.internal.file.filename": "history",
}


class Follower(ABC):
    """Its servers run from when it is made until `cleanup` ends."""

    name: str

    @abstractmethod
    def follow(self) -> None:
        """Starts the full load, and returns at once."""

    @abstractmethod
    def pause(self) -> None:
        """Returns once it has let go of the log."""

    @abstractmethod
    def resume(self) -> None: ...

    @abstractmethod
    def wait(self, changes: int) -> None:
        """Until it has stored all that the database has now: that many rows and changes in all."""

    @abstractmethod
    def check(self, changes: int) -> None:
        """Raises RuntimeError unless it has just what the database has."""

    @property
    @abstractmethod
    def pid(self) -> int:
        """The process that is measured, with its children."""


class Tarn(Follower):
    name = "tarn"

    def __init__(self, shop: Shop, folder: Path, cleanup: ExitStack, *flags: str) -> None:
        self._shop = shop
        self._flags = flags
        self.node = cleanup.enter_context(closing(Node(folder, "--set", "tarn.maintenance=false")))
        self.node.start()

    @property
    def pid(self) -> int:
        return self.node.pid

    def follow(self) -> None:
        self.node.run("cdc", "shop", self._shop.url, *self._flags)

    def pause(self) -> None:
        self.node.run("jobs", "pause", "shop")

    def resume(self) -> None:
        self.node.run("jobs", "resume", "shop")

    def wait(self, changes: int) -> None:
        now = time.time()
        until = f"{time.strftime('%FT%T', time.gmtime(now))}.{int(now % 1 * 1000):03}Z"
        body = {"job": "shop", "until": until, "wait_ms": 10_000}

        def is_reached() -> bool:
            if error := self.node.get("/api/v1/jobs/shop").json()["last_error"]:
                raise RuntimeError(f"tarn's job has failed: {error}")
            return bool(self.node.post("/api/v1/wait", json=body).json()["reached"])

        wait_until(is_reached, TIMEOUT_SECONDS, "tarn's watermark")
        # That leaves the changelog's table to be committed.
        self.node.post(f"/api/v1/tables/{TABLE}/flush", json={}, timeout=TIMEOUT_SECONDS).raise_for_status()

    def check(self, changes: int) -> None:
        (row,) = self.node.sql(TOTALS.format(TABLE))
        if (found := (int(row["n"]), int(row["quantity"]))) != (expected := self._shop.totals()):
            raise RuntimeError(f"tarn's table has the totals {found}, and the database {expected}")

    def worker_peak_bytes(self) -> int:
        return max(usage.peak_bytes(worker) for worker in self.node.workers())


class Debezium(Follower):
    """Only Connect is measured: neither the broker, nor any sink that would make a table."""

    name = "Debezium"

    def __init__(self, shop: Shop, folder: Path, cleanup: ExitStack) -> None:
        self._shop = shop
        kafka = cleanup.enter_context(Kafka(folder))
        kafka.create(shop.kafka_topic)
        self._consumer = cleanup.enter_context(closing(kafka.consumer()))
        self._url = f"http://127.0.0.1:{cleanup.enter_context(reserve_port()).getsockname()[1]}"
        (folder / "plugins").mkdir()
        (folder / "plugins" / "debezium").symlink_to(jars("debezium"))
        places = {
            "bootstrap.servers": kafka.kafka,
            "listeners": self._url,
            "plugin.path": folder / "plugins",
            "offset.storage.file.filename": folder / "offsets",
        }
        config = write_properties(folder / "worker.properties", WORKER | places)
        self._log = folder / "connect.log"
        command = java(CONNECT_HEAP_MIB, "org.apache.kafka.connect.cli.ConnectStandalone", config)
        self._process = cleanup.enter_context(running(command, self._log))
        wait_until(self._is_ready, START_SECONDS, "Connect to start")

    def _check_running(self) -> None:
        if self._process.poll() is not None or "unrecoverable exception" in self._log.read_text():
            raise RuntimeError(f"Connect has failed:\n{self._log.read_text()[-4000:]}")

    def _is_ready(self) -> bool:
        self._check_running()
        try:
            return requests.get(f"{self._url}/health", timeout=5).ok
        except requests.RequestException:
            return False

    def _call(self, method: str, path: str, body: Any = None) -> requests.Response:
        reply = requests.request(method, f"{self._url}/connectors/shop/{path}", json=body, timeout=120)
        if not reply.ok:
            raise RuntimeError(f"Connect refuses {path}: {reply.text}")
        return reply

    @property
    def pid(self) -> int:
        return self._process.pid

    def follow(self) -> None:
        self._call("PUT", "config", CONNECTOR | self._shop.connector)

    def pause(self) -> None:
        self._call("PUT", "stop")
        wait_until(lambda: not self._call("GET", "status").json()["tasks"], 120, "Debezium to stop")

    def resume(self) -> None:
        self._call("PUT", "resume")

    def stored(self) -> int:
        self._check_running()
        time.sleep(0.1)
        try:
            return self._consumer.get_watermark_offsets(TopicPartition(self._shop.kafka_topic, 0), 10)[1]
        except KafkaException:
            return 0

    def wait(self, changes: int) -> None:
        wait_until(lambda: self.stored() >= changes, TIMEOUT_SECONDS, "Debezium's records")

    def check(self, changes: int) -> None:
        time.sleep(2)
        if (stored := self.stored()) != changes:
            raise RuntimeError(f"Debezium has sent {stored:,} records for {changes:,} changes")
