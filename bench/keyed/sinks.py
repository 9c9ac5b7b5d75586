"""tarn and Kafka with Flink as keyed tables, and the measurement that both get."""

import time
from abc import abstractmethod
from dataclasses import dataclass, replace
from pathlib import Path

import measure
import stack
import usage
from figures import Figures
from harness import flink
from harness.kafka import JAVA_FLAGS
from keyed.orders import TOPIC, Changes, columns
from systems import System, Tarn

FLINK_HEAP_MIB = 2048
FLINK_PARALLELISM = 1
COMMIT_TIMEOUT_SECONDS = 1800

FLINK = {
    "pipeline.object-reuse": "true",
    # The job keeps no state but its offsets.
    "taskmanager.memory.managed.size": "1m",
    "taskmanager.memory.network.min": "16m",
    "taskmanager.memory.network.max": "16m",
}
FLINK_TABLE = {
    "flink.max-continuous-empty-commits": "1",  # So that every checkpoint shows in the table.
    "write.parquet.row-group-size-bytes": str(32 << 20),
    **{
        f"write.parquet.dict-encoding-enabled.column.{name}": "false"
        for name in columns()
        if name not in ("status", "quantity", "country")
    },
}


@dataclass
class Cost:
    """From the first change sent until the last is committed. CPU and memory are by process."""

    changes: int
    wall_seconds: float
    cpu_seconds: dict[str, float]
    peak_bytes: dict[str, int]

    @property
    def per_cpu_second(self) -> float:
        return self.changes / sum(self.cpu_seconds.values())

    @property
    def per_second(self) -> float:
        return self.changes / self.wall_seconds

    @property
    def peak_mib(self) -> float:
        return sum(self.peak_bytes.values()) / 2**20


def cost_figures(what: str, cost: Cost) -> Figures:
    return {
        f"{what} a CPU second": cost.per_cpu_second,
        f"{what} a second": cost.per_second,
        f"peak memory during {what}, MiB": cost.peak_mib,
    }


class KeyedSystem(System):
    topic = TOPIC
    sent: Changes | None = None  # All that the table has had.

    @abstractmethod
    def _commit(self, records: int) -> None:
        """Returns once the committed table has that many records, which are all acknowledged."""

    def apply(self, changes: Changes) -> Cost:
        measure.say(f"{self.name}: sending {len(changes):,} changes")
        self.sent = replace(changes, first=self.sent.first) if self.sent else changes
        for pid in self.processes().values():
            usage.reset_peak(pid)
        before = self.cpu_seconds()
        start = time.monotonic()
        changes.send(self.broker)
        self._commit(len(self.sent))
        wall_seconds = time.monotonic() - start
        cpu_seconds = {name: used - before[name] for name, used in self.settled_cpu_seconds().items()}
        peaks = {name: usage.peak_bytes(pid) for name, pid in self.processes().items()}
        return Cost(len(changes), wall_seconds, cpu_seconds, peaks)


class KeyedTarn(KeyedSystem, Tarn):
    def __init__(self, commit_seconds: int, memory_mib: int, changelog: bool) -> None:
        super().__init__(commit_seconds)
        self.name = "tarn + changelog" if changelog else "tarn"
        self.flags = ("--set", f"memory={memory_mib}MiB")
        self._changelog = changelog

    def _table_settings(self) -> dict[str, str]:
        return {
            "tarn.columns": ", ".join(f"{name} {kind}" for name, kind in columns().items()),
            "tarn.key": "id",
            "tarn.changelog": str(self._changelog).lower(),
        }

    def post(self, action: str, body: bytes, topic: str = TOPIC) -> bytes:
        path, headers = f"/api/v1/tables/{topic}/{action}", {"Content-Type": "application/json"}
        reply = self.node.post(path, data=body, headers=headers, timeout=COMMIT_TIMEOUT_SECONDS, stream=True)
        if not reply.ok:
            raise RuntimeError(f"{path} failed: {reply.text}")
        return reply.raw.read()  # `content` would take it 10 KB at a time.

    def _commit(self, records: int) -> None:
        self.post("flush", b"{}")
        if self._changelog:
            self.post("flush", b"{}", f"{TOPIC}__changelog")


class KafkaFlink(KeyedSystem, stack.KafkaStack):
    name = "Kafka + Flink"

    def __init__(self, commit_seconds: int, heap_mib: int, parallelism: int) -> None:
        super().__init__(commit_seconds, stack.BROKER_HEAP_MIB)
        self._heap_mib = heap_mib
        self._parallelism = parallelism

    def _start_sink(self) -> None:
        self._create_table(columns(), FLINK_TABLE)
        config = FLINK | {
            "execution.checkpointing.interval": f"{self.commit_seconds}s",
            "execution.checkpointing.dir": f"file://{self._folder}/checkpoints",
            "parallelism.default": str(self._parallelism),
        }
        job = flink.prepare(
            Path(__file__).with_name("UpsertJob.java"), self._folder, config, ["flink-iceberg"]
        )
        # The writer holds each key until the next checkpoint, so copying survivors again is wasted.
        heap = [f"-Xms{self._heap_mib}m", f"-Xmx{self._heap_mib}m", "-XX:MaxTenuringThreshold=1"]
        table = str(self._metadata_folder.parent)
        self._spawn("Flink", ["java", *heap, *JAVA_FLAGS, *job, self.broker, TOPIC, table])

    def _commit(self, records: int) -> None:
        requests, answer = self._processes["Flink"].stdin, self._folder / "committed"
        assert requests
        requests.write(f"{records}\n".encode())
        requests.flush()
        deadline = time.monotonic() + COMMIT_TIMEOUT_SECONDS
        for now in measure.ticks():
            self.processes()
            if answer.exists() and answer.read_text() == str(records):
                return
            if now > deadline:
                raise RuntimeError(f"Flink is stuck:\n{self._log('Flink')}")
