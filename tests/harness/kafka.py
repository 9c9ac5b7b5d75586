"""A real Apache Kafka on loopback, and its MirrorMaker 2. Both need scripts/deps/maven-kafka.txt."""

import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Self

from confluent_kafka import KafkaException

from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import jars
from harness.node import KafkaClients, reserve_port, wait_until

CLUSTER_ID = "YmVuY2htYXJrLWNsdXN0ZQ"
START_SECONDS = 120
USER, PASSWORD = "reader", "sesame-0pen"

JAVA_FLAGS = ["-XX:+UseSerialGC", "-XX:+ExitOnOutOfMemoryError", "-Dlog4j2.level=WARN"]

BROKER = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_SSL:SASL_SSL",
    "num.network.threads": 1,
    "num.io.threads": 2,
    "socket.receive.buffer.bytes": -1,
    "socket.send.buffer.bytes": -1,
    "log.cleaner.dedupe.buffer.size": 2 << 20,  # The default takes 128 MiB of the heap.
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
}


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{name}={value}\n" for name, value in properties.items()))
    return path


def java(heap_mib: int, main: str, *arguments: object, flags: Sequence[str] = ()) -> list[str]:
    heap = [f"-Xms{heap_mib}m", f"-Xmx{heap_mib}m"]
    return ["java", *heap, *JAVA_FLAGS, *flags, "-cp", f"{jars('kafka')}/*", main, *map(str, arguments)]


@contextmanager
def running(command: list[str], log_path: Path) -> Iterator[subprocess.Popen[bytes]]:
    """Kills the process when the block ends."""
    with log_path.open("ab") as log:
        process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=log, stderr=log, cwd=log_path.parent
        )
    with process:
        try:
            yield process
        finally:
            process.kill()


class Kafka(KafkaClients):
    """One broker, within a `with` block. It keeps its folder and addresses across restarts.

    With `is_secured` it also listens at `tls`, which needs a client's certificate, and at `sasl`, which
    takes USER by PLAIN or SCRAM-SHA-512 over TLS. `certificate` and `key` serve both ends.
    """

    def __init__(
        self,
        folder: Path,
        settings: Mapping[str, object] | None = None,
        heap_mib: int = 256,
        is_secured: bool = False,
    ) -> None:
        self.folder = folder
        self.log_path = folder / "broker.log"
        self.certificate, self.key = folder / "certificate.pem", folder / "key.pem"
        self._settings = dict(settings or {})
        self._heap_mib = heap_mib
        self._is_secured = is_secured
        self._ports = ExitStack()
        self._running = ExitStack()
        ports = [self._ports.enter_context(reserve_port()).getsockname()[1] for _ in range(4)]
        self.kafka, self._controller, self.tls, self.sasl = (f"127.0.0.1:{port}" for port in ports)

    def _security(self) -> dict[str, object]:
        make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=kafka -addext subjectAltName=IP:127.0.0.1"
        run_command([*make.split(), "-keyout", str(self.key), "-out", str(self.certificate)])
        store = self.folder / "store.pem"
        store.write_text(self.key.read_text() + self.certificate.read_text())
        login = "org.apache.kafka.common.security.{}LoginModule required {};"
        return {
            "listeners": f"{self._listeners()},SSL://{self.tls},SASL_SSL://{self.sasl}",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": store,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": self.certificate,
            "listener.name.ssl.ssl.client.auth": "required",
            "sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
            "listener.name.sasl_ssl.plain.sasl.jaas.config": login.format(
                "plain.Plain", f'user_{USER}="{PASSWORD}"'
            ),
            "listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config": login.format("scram.Scram", ""),
        }

    def _listeners(self) -> str:
        return f"PLAINTEXT://{self.kafka},CONTROLLER://{self._controller}"

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        places = {
            "listeners": self._listeners(),
            "controller.quorum.voters": f"1@{self._controller}",
            "log.dirs": self.folder / "log",
        }
        security = self._security() if self._is_secured else {}
        self._config = write_properties(
            self.folder / "broker.properties", BROKER | places | security | self._settings
        )
        user = ["--add-scram", f"SCRAM-SHA-512=[name={USER},password={PASSWORD}]"] if security else []
        run_command(
            java(128, "kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._config, *user)
        )
        with ExitStack() as on_failure:
            on_failure.callback(self.__exit__)
            self.start()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        self._ports.close()

    def start(self) -> None:
        command = java(self._heap_mib, "kafka.Kafka", self._config)
        self.process = self._running.enter_context(running(command, self.log_path))
        admin = self.admin({"log_level": 0})

        def is_ready() -> bool:
            assert self.process.poll() is None, f"the broker has exited:\n{self.log_path.read_text()[-4000:]}"
            try:
                return bool(admin.list_topics(timeout=1).brokers)
            except KafkaException:
                return False

        wait_until(is_ready, START_SECONDS, "Kafka to start")

    def kill(self) -> None:
        """kill -9."""
        self._running.close()


def mirror_maker(folder: Path, properties: str) -> AbstractContextManager[subprocess.Popen[bytes]]:
    """Runs what Kafka ships as bin/connect-mirror-maker.sh, within a `with` block."""
    config = folder / "mm2.properties"
    config.write_text(properties)
    flags = [*JAVA_QUICK_START, "-Dlog4j2.level=INFO"]
    return running(
        java(256, "org.apache.kafka.connect.mirror.MirrorMaker", config, flags=flags), folder / "mm2.log"
    )
