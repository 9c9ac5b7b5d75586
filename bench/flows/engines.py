"""tarn, and Flink on Kafka, as systems that run one query over the clicks."""

import signal
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

import stack
from flows.queries import PAGE_COLUMNS, PAGES, TARGET, Query, json_lines, pages
from harness import flink
from harness.kafka import JAVA_FLAGS
from harness.node import KafkaClients
from systems import TABLE_PROPERTIES, System, Tarn
from workload import TOPIC

COMMIT_SECONDS = 10
POLL_SECONDS = 0.25
STALL_SECONDS = 600
JOB = "results"

FLINK = {
    "execution.checkpointing.interval": f"{COMMIT_SECONDS}s",
    "heartbeat.timeout": f"{STALL_SECONDS}s",  # It is stopped while the backlog arrives.
    "pekko.ask.timeout": f"{STALL_SECONDS}s",
    "parallelism.default": "1",
    "pipeline.object-reuse": "true",
    "table.local-time-zone": "UTC",
    "table.optimizer.agg-phase-strategy": "TWO_PHASE",
}
FLINK_SOURCE = {
    "scan.startup.mode": "earliest-offset",
    "properties.group.id": JOB,
    "properties.receive.buffer.bytes": "-1",
    "properties.register.consumer.metrics": "false",
    "properties.max.poll.records": "5000",
}
FLINK_SINK = {
    "sink.delivery-guarantee": "exactly-once",
    "sink.transactional-id-prefix": JOB,
    "properties.transaction.timeout.ms": str(STALL_SECONDS * 1000),
    "properties.batch.size": str(512 << 10),
    "properties.linger.ms": "100",
    "properties.register.producer.metrics": "false",
}


def has_committed(consumer: Consumer, partition: TopicPartition, offset: int) -> bool:
    try:
        return max(consumer.committed([partition])[0].offset, 0) == offset
    except KafkaException as error:
        if error.args[0].code() in (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_LOAD_IN_PROGRESS):
            return False  # A new broker is still making its topic of offsets.
        raise


class Engine(System):
    @property
    @abstractmethod
    def clients(self) -> KafkaClients: ...

    @abstractmethod
    def start_job(self, query: Query) -> None:
        """Returns once the job has its dimension."""

    @abstractmethod
    def job_paused(self) -> AbstractContextManager[None]: ...

    @abstractmethod
    def store_events(self) -> None:
        """Finishes whatever the system does with events when no job reads them."""

    @abstractmethod
    def finish_job(self) -> None:
        """Returns once the results of all events are committed."""

    @abstractmethod
    def results(self) -> bytes:
        """As JSON lines."""

    def wait_until(self, condition: Callable[[], bool], poll_seconds: float = POLL_SECONDS) -> None:
        deadline = time.monotonic() + STALL_SECONDS
        while self.processes() and not condition():
            if time.monotonic() > deadline:
                raise RuntimeError(f"{self.name} is stuck")
            time.sleep(poll_seconds)


class TarnEngine(Engine, Tarn):
    # For the tables that jobs make.
    flags = tuple(word for name, value in TABLE_PROPERTIES.items() for word in ("--set", f"{name}={value}"))

    def __init__(self) -> None:
        super().__init__(COMMIT_SECONDS)

    @property
    def clients(self) -> KafkaClients:
        return self.node

    def post(self, path: str, **body: Any) -> bytes:
        reply = self.node.post(f"/api/v1/{path}", timeout=STALL_SECONDS, **(body or {"json": {}}))
        if not reply.ok:
            raise RuntimeError(f"{path} failed: {reply.text}")
        return reply.content

    def add_records(self, topic: str, lines: bytes) -> None:
        self.post(f"tables/{topic}/records", data=lines, headers={"Content-Type": "application/x-ndjson"})

    def create_pages(self) -> None:
        self.node.create(PAGES, {"tarn.columns": PAGE_COLUMNS, "tarn.key": "page"})
        self.node.run("load", PAGES, "-", stdin=json_lines(pages()))
        for topic in (PAGES, f"{PAGES}__changelog"):
            self.post(f"tables/{topic}/flush")

    def start_job(self, query: Query) -> None:
        if query.has_dimension:
            self.create_pages()
            self.node.run("pipeline", JOB, "--from", TOPIC, "--into", TARGET, "--sql", query.sql)
        else:
            self.node.run("view", TARGET, "--materialized", "--sql", query.sql)
        self._job = JOB if query.has_dimension else TARGET

    @contextmanager
    def job_paused(self) -> Iterator[None]:
        self.node.run("jobs", "pause", self._job)
        yield
        self.node.run("jobs", "resume", self._job)

    def store_events(self) -> None:
        self.post(f"tables/{TOPIC}/flush")

    def _has_caught_up(self, name: str) -> bool:
        job = self.node.get(f"/api/v1/jobs/{name}").json()
        if job.get("last_error"):
            raise RuntimeError(f"job {name} has failed: {job['last_error']}")
        return bool(job["details"]["lag_records"] == 0)

    def await_job(self, name: str, poll_seconds: float = POLL_SECONDS) -> None:
        self.wait_until(lambda: self._has_caught_up(name), poll_seconds)

    def commit_tables(self) -> None:
        for table in self.node.get("/api/v1/tables").json()["tables"]:
            self.post(f"tables/{table['name']}/flush")

    def finish_job(self) -> None:
        self.await_job(self._job)
        self.commit_tables()

    def results(self) -> bytes:
        return self.node.run("sql", f"FROM {TARGET}", "--output", "json").encode()


class FlinkEngine(Engine, stack.KafkaStack):
    name = "Kafka + Flink"

    def __init__(self, heap_mib: int) -> None:
        super().__init__(COMMIT_SECONDS, 256)
        self._heap_mib = heap_mib

    @property
    def clients(self) -> KafkaClients:
        return self._kafka

    def _start_sink(self) -> None:
        self._kafka.create(PAGES)
        self._kafka.create(TARGET)

    def _declare(self, name: str, columns: str, topic: str, options: dict[str, str]) -> str:
        options = options | {
            "connector": "kafka",
            "topic": topic,
            "properties.bootstrap.servers": self.broker,
            "format": "json",
            "json.timestamp-format.standard": "ISO-8601",
        }
        pairs = ", ".join(f"'{option}' = '{value}'" for option, value in options.items())
        return f"CREATE TABLE {name} ({columns}) WITH ({pairs})"

    def start_job(self, query: Query) -> None:
        statements = [
            self._declare("clicks", query.flink_source, TOPIC, FLINK_SOURCE),
            self._declare("results", query.flink_target, TARGET, FLINK_SINK),
        ]
        if query.has_dimension:
            self._kafka.produce(PAGES, pages())
            columns = "page STRING, department STRING, brand STRING, processed AS PROCTIME()"
            statements.append(self._declare("pages", columns, PAGES, FLINK_SOURCE))
        config = FLINK | {"execution.checkpointing.dir": f"file://{self._folder}/checkpoints"}
        job = flink.prepare(Path(__file__).with_name("SqlJob.java"), self._folder, config)
        heap = [f"-Xms{self._heap_mib}m", f"-Xmx{self._heap_mib}m"]
        insert = f"INSERT INTO results {query.flink_sql}"
        self._spawn("Flink", ["java", *heap, *JAVA_FLAGS, *job, *statements, insert])
        self._await_checkpoint(PAGES, 1 if query.has_dimension else 0)

    @contextmanager
    def job_paused(self) -> Iterator[None]:
        """A restart would lose the code that the JVM has compiled."""
        self._processes["Flink"].send_signal(signal.SIGSTOP)
        yield
        self._processes["Flink"].send_signal(signal.SIGCONT)

    def store_events(self) -> None:
        pass

    def _await_checkpoint(self, topic: str, partition_count: int) -> None:
        """Until one has all of the topic. A source commits its offsets when a checkpoint is complete."""
        with closing(self._kafka.consumer(JOB)) as consumer:
            for number in range(partition_count):
                partition = TopicPartition(topic, number)
                _, end = consumer.get_watermark_offsets(partition, STALL_SECONDS)
                self.wait_until(partial(has_committed, consumer, partition, end))

    def finish_job(self) -> None:
        self._await_checkpoint(TOPIC, self.partitions)

    def results(self) -> bytes:
        # A watermark can trail its records by a checkpoint, and a window's rows then come with the next.
        time.sleep(COMMIT_SECONDS + 1)
        messages = self._kafka.consume(TARGET, {"isolation.level": "read_committed"})
        return b"".join((message.value() or b"") + b"\n" for message in messages)
