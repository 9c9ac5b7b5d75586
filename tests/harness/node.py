"""A `tarn serve` process on loopback, with the calls that tests make to it."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import requests
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.table import Table

from harness import clients, files
from harness.environment import TARN

Row = dict[str, Any]
T = TypeVar("T")

TIMEOUT_SECONDS = 30
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING): \w+Sanitizer|:\d+: runtime error: ")


def wait_until(condition: Callable[[], T], timeout: float = TIMEOUT_SECONDS, what: str = "") -> T:
    """Polls until `condition` gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout} s for {what or condition}")
        time.sleep(0.02)
    return result


def encode(value: Any) -> bytes | None:
    """Bytes and None stay as they are, text becomes UTF-8, and anything else JSON."""
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)).encode()


def reserve_port() -> socket.socket:
    """A socket that is bound but not listening: the node can share its port, and nobody else gets it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder


class KafkaClients:
    """Stock clients of the broker at `kafka`."""

    kafka: str

    def _client_settings(self, *layers: Mapping[str, Any] | None) -> dict[str, Any]:
        settings = {"bootstrap.servers": self.kafka, "log_level": 3}
        for layer in layers:
            settings.update(layer or {})
        return settings

    def admin(self, settings: Mapping[str, Any] | None = None) -> AdminClient:
        """Keep the result in a variable: its futures die with it."""
        return AdminClient(self._client_settings(settings))

    def producer(self, settings: Mapping[str, Any] | None = None) -> Producer:
        defaults = {"enable.idempotence": True, "queue.buffering.max.messages": 0}
        return Producer(self._client_settings(defaults, settings))

    def consumer(self, group: str = "test", settings: Mapping[str, Any] | None = None) -> Consumer:
        defaults = {"group.id": group, "auto.offset.reset": "earliest"}
        return Consumer(self._client_settings(defaults, settings))

    def create(self, topic: str, configs: Mapping[str, str] | None = None, partitions: int = 1) -> None:
        admin = self.admin()
        new = NewTopic(topic, num_partitions=partitions, replication_factor=1, config=dict(configs or {}))
        admin.create_topics([new])[topic].result(TIMEOUT_SECONDS)

    def produce(
        self, topic: str, records: Iterable[Any], settings: Mapping[str, Any] | None = None, **fields: Any
    ) -> None:
        """Returns once all are acknowledged. A record is a value or a (key, value) tuple: see `encode`.

        `fields` (partition, timestamp, headers) apply to every record.
        """
        failures: list[KafkaError] = []

        def on_delivery(error: KafkaError | None, _: Message) -> None:
            if error:
                failures.append(error)

        producer = self.producer(settings)
        # Otherwise librdkafka may wait a second before it asks for a producer id again.
        producer.list_topics(timeout=TIMEOUT_SECONDS)
        for record in records:
            key, value = record if isinstance(record, tuple) else (None, record)
            producer.produce(topic, key=encode(key), value=encode(value), on_delivery=on_delivery, **fields)
        unsent = producer.flush(TIMEOUT_SECONDS)
        assert not unsent and not failures, f"{unsent} records unanswered; failures: {failures[:3]}"

    def commit_offsets(self, group: str, topic: str, offsets: Iterable[int]) -> None:
        """One for each partition from 0, as a group with no members."""
        places = [TopicPartition(topic, *place) for place in enumerate(offsets)]
        with closing(self.consumer(group)) as consumer:
            consumer.commit(offsets=places, asynchronous=False)

    def committed_offsets(self, group: str, topic: str, partitions: int) -> list[int]:
        places = [TopicPartition(topic, number) for number in range(partitions)]
        with closing(self.consumer(group)) as consumer:
            return [place.offset for place in consumer.committed(places, TIMEOUT_SECONDS)]

    def consume(self, topic: str, settings: Mapping[str, Any] | None = None) -> list[Message]:
        """Everything that the topic holds now, by partition and offset. Joins no group."""
        defaults = {"enable.partition.eof": True, "enable.auto.commit": False, "fetch.wait.max.ms": 10}
        consumer = self.consumer(settings={**defaults, "check.crcs": True, **(settings or {})})
        try:
            unfinished = set(consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic].partitions)
            assert unfinished, f'there is no topic "{topic}"'
            consumer.assign([TopicPartition(topic, number, OFFSET_BEGINNING) for number in unfinished])
            messages = []
            while unfinished:
                message = consumer.poll(TIMEOUT_SECONDS)
                assert message is not None, f"partitions {unfinished} did not reach their end"
                if (error := message.error()) is None:
                    messages.append(message)
                else:
                    assert error.code() == KafkaError._PARTITION_EOF, error
                    unfinished -= {message.partition()}
            return sorted(messages, key=lambda message: message.partition() or 0)
        finally:
            consumer.close()


class Node(KafkaClients):
    """Keeps its folder and addresses across restarts. Tests get one from `node` or `start_node`."""

    # Set by `pytest --on-s3`: gives each node the variables that put its tables there.
    storage_variables: ClassVar[Callable[[], dict[str, str]]] = dict

    def __init__(self, folder: Path, *flags: str, environment: Mapping[str, str] | None = None) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.flags = list(flags)
        self.environment = Node.storage_variables() | dict(environment or {})
        self.launcher: list[str] = []  # a command that executes the node in its own process
        self.user = self.token = ""  # as whom it calls: see security.py
        self.data = folder / "data"
        self.log_path = folder / "log"
        self.log_path.touch()
        self._ports = [reserve_port(), reserve_port()]
        self.kafka, self.http = (f"127.0.0.1:{port.getsockname()[1]}" for port in self._ports)
        self.url = f"http://{self.http}"
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def store(self) -> Path:
        """The folder that holds its tables, as `files.path` gives it."""
        return files.path(self.environment.get("TARN_STORAGE", f"{self.data}/store"))

    def begin_again(self, name: str) -> None:
        """Restarts it empty, with `name` in the path of its data folder and of its tables."""
        self.stop()
        self.data = self.data.with_name(name)
        if "TARN_STORAGE" in self.environment:
            self.environment["TARN_STORAGE"] += f"-again/{name}"
        self.start()

    def forget_copies(self) -> None:
        """Empties its cache of files on S3, so that it sees what a test has done to them."""
        shutil.rmtree(self.data / "cache", ignore_errors=True)

    def _client_settings(self, *layers: Mapping[str, Any] | None) -> dict[str, Any]:
        login = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "PLAIN"}
        login |= {"sasl.username": self.user, "sasl.password": self.token}
        return super()._client_settings(login if self.token else None, *layers)

    # The process

    def serve_arguments(self) -> list[str]:
        return ["serve", "--data", str(self.data), "--kafka", self.kafka, "--http", self.http, *self.flags]

    def start(self) -> None:
        """Returns once /healthz answers 200; raises RuntimeError, with the log, if the node exits first."""
        assert self._process is None, "the node is already running"
        with self.log_path.open("ab") as log:
            self._process = process = subprocess.Popen(
                [*self.launcher, TARN, *self.serve_arguments()],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | self.environment,
            )
        wait_until(lambda: process.poll() is not None or self._is_ready(), what="the node to start")
        if process.returncode is not None:
            self._process = None
            raise RuntimeError(f"the node exited with {process.returncode}:\n{self.log()[-2000:]}")

    def _is_ready(self) -> bool:
        try:
            return requests.get(f"{self.url}/healthz", timeout=2).status_code == 200
        except requests.RequestException:
            return False

    @property
    def pid(self) -> int:
        assert self._process, "the node is not running"
        return self._process.pid

    def workers(self) -> list[int]:
        """The ids of its child processes."""
        return [int(pid) for pid in Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()]

    def wait(self) -> int:
        """Waits for a node that is meant to exit, and returns its status."""
        assert self._process, "the node is not running"
        status = self._process.wait(TIMEOUT_SECONDS)
        self._process = None
        return status

    def _end(self, how: signal.Signals, expected: int) -> None:
        assert self._process, "the node is not running"
        self._process.send_signal(how)
        status = self.wait()
        assert status == expected, f"the node's status after {how.name} is {status}, not {expected}"

    def kill(self) -> None:
        """kill -9."""
        self._end(signal.SIGKILL, -signal.SIGKILL)

    def stop(self) -> None:
        """SIGTERM, after which the node must commit and exit 0."""
        self._end(signal.SIGTERM, 0)

    def restart(self) -> None:
        """kill -9 and start again. For a clean restart, call `stop` and `start`."""
        self.kill()
        self.start()

    def log(self) -> str:
        return self.log_path.read_text(errors="replace")

    def problem(self) -> str | None:
        """Why no test of this node may pass, if there is a reason."""
        if self._process and self._process.poll() is not None:
            return f"the node died with status {self._process.returncode}"
        if SANITIZER_REPORT.search(self.log()):
            return "a sanitizer reported an error in the node"
        return None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self.wait()
        for port in self._ports:
            port.close()

    # The command line

    def cli(
        self, *arguments: str | Path, stdin: str | bytes = b"", status: int | None = 0
    ) -> subprocess.CompletedProcess[str]:
        """Runs `tarn ARGUMENTS` against this node, and checks its exit status (None accepts any)."""
        environment = os.environ | {"TARN_SERVER": self.url, "TARN_TOKEN": self.token}
        command = [str(word) for word in (TARN, *arguments)]
        done = clients.run_command(command, stdin, status=status, environment=environment)
        assert not SANITIZER_REPORT.search(done.stderr), done.stderr
        return done

    def run(self, *arguments: str | Path, stdin: str | bytes = b"") -> str:
        """What a successful command printed."""
        return self.cli(*arguments, stdin=stdin).stdout

    def move(self, to: str | Path, *flags: str, status: int = 0) -> Any:
        """`tarn move` on the stopped node, which then follows its tables. Gives the report or error."""
        command = [str(word) for word in (TARN, "move", to, "--data", self.data, "--json", *flags)]
        done = clients.run_command(command, status=status, environment=os.environ | self.environment)
        answer = json.loads(done.stdout or done.stderr)
        if answer.get("result") == "moved" and "TARN_STORAGE" in self.environment:
            self.environment["TARN_STORAGE"] = answer["to"]
        return answer

    def sql(self, query: str, *flags: str) -> list[Row]:
        output = self.run("sql", query, "--output", "json", *flags)
        return [json.loads(line) for line in output.split("\n") if line]

    # HTTP

    def request(self, method: str, path: str, **options: Any) -> requests.Response:
        """Any status is returned, not raised. `options` are those of requests: json, data, params..."""
        if self.token:
            options["headers"] = {"Authorization": f"Bearer {self.token}", **options.get("headers", {})}
        return requests.request(method, self.url + path, **{"timeout": TIMEOUT_SECONDS, **options})

    def get(self, path: str, **options: Any) -> requests.Response:
        return self.request("GET", path, **options)

    def post(self, path: str, **options: Any) -> requests.Response:
        return self.request("POST", path, **options)

    def flush(self, topic: str) -> None:
        reply = self.post(f"/api/v1/tables/{topic}/flush", json={})
        assert reply.ok, reply.text

    def metrics(self) -> dict[str, float]:
        """Samples by name, labels included as they are printed."""
        lines = (line for line in self.get("/metrics").text.splitlines() if line and line[0] != "#")
        return {name: float(value) for name, value in (line.rsplit(" ", 1) for line in lines)}

    # Iceberg

    def catalog(self, warehouse: str = "live") -> RestCatalog:
        # With a region and an endpoint given, PyIceberg never asks AWS for them.
        offline = {"s3.region": "us-east-1", "s3.endpoint": self.url} | files.S3_PROPERTIES
        login = {"token": self.token} if self.token else {}
        return RestCatalog("tarn", uri=self.url, warehouse=warehouse, **offline, **login)

    def table(self, topic: str, warehouse: str = "live") -> Table:
        namespace, name = topic.split(".", 1) if "." in topic else ("default", topic)
        table: Table = self.catalog(warehouse).load_table((namespace, name.replace(".", "_")))
        return table

    def rows(self, topic: str, warehouse: str = "live", **scan: Any) -> list[Row]:
        """A PyIceberg scan, by partition and offset where the rows have `_kafka`."""
        rows: list[Row] = self.table(topic, warehouse).scan(**scan).to_arrow().to_pylist()
        if all(row.get("_kafka") for row in rows):
            rows.sort(key=lambda row: (row["_kafka"].get("partition"), row["_kafka"].get("offset")))
        return rows
