"""What the benchmark needs from a system that turns a topic into a table, and tarn as one."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pyiceberg.table import Table

import usage
from harness import Node
from harness.environment import ROOT
from workload import PARTITIONS, TOPIC, columns

TABLE_PROPERTIES = {"write.parquet.compression-codec": "zstd", "write.parquet.compression-level": "1"}
IDLE_CORES = 0.1
SETTLE_SECONDS_MAX = 60


class System(ABC):
    name: str
    warehouses: tuple[str, ...]  # Where a reader can look. "lake" is the committed table.
    broker: str
    folder: Path
    topic = TOPIC
    partitions = PARTITIONS

    def __init__(self, commit_seconds: int) -> None:
        self.commit_seconds = commit_seconds

    @contextmanager
    def running(self, parent: Path = ROOT / "build") -> Iterator[None]:
        """With an empty table, in a folder that is deleted afterwards."""
        with ExitStack() as cleanup:
            # By default not in /tmp, which may be memory, where a sync costs nothing.
            folder = cleanup.enter_context(TemporaryDirectory(prefix="bench-", dir=parent))
            self.folder = Path(folder)
            self._start(self.folder, cleanup)
            yield

    @abstractmethod
    def _start(self, folder: Path, cleanup: ExitStack) -> None: ...

    @abstractmethod
    def processes(self) -> dict[str, int]:
        """The id of each server process, by name. Raises RuntimeError if one has died."""

    @abstractmethod
    def metadata(self, warehouse: str) -> dict[str, Any]:
        """The table's newest metadata."""

    @abstractmethod
    def table(self) -> Table:
        """The committed table."""

    def cpu_seconds(self) -> dict[str, float]:
        return {name: usage.cpu_seconds(pid) for name, pid in self.processes().items()}

    def settled_cpu_seconds(self) -> dict[str, float]:
        """Waits out the work that a system has put off, such as merging an index."""
        deadline = time.monotonic() + SETTLE_SECONDS_MAX
        used = self.cpu_seconds()
        while time.monotonic() < deadline:
            time.sleep(0.5)
            before, used = used, self.cpu_seconds()
            if sum(used.values()) - sum(before.values()) < IDLE_CORES * 0.5:
                break
        return used

    def row_count(self, warehouse: str = "lake") -> int:
        metadata = self.metadata(warehouse)
        for snapshot in metadata.get("snapshots", []):
            if snapshot["snapshot-id"] == metadata["current-snapshot-id"]:
                return int(snapshot["summary"]["total-records"])
        return 0

    def table_files(self) -> list[Path]:
        """Data and metadata, old versions included."""
        folder = Path(self.metadata("lake")["location"].removeprefix("file://"))
        return sorted(path for path in folder.rglob("*") if path.is_file())

    def table_bytes(self) -> int:
        total = 0
        for path in self.table_files():
            with suppress(FileNotFoundError):  # A commit may still be renaming a file.
                total += path.stat().st_size
        return total


class Tarn(System):
    """Default settings, but for the table's own, and with no maintenance, since no peer does any."""

    name = "tarn"
    warehouses = ("lake", "live")
    flags: tuple[str, ...] = ()
    environment: Mapping[str, str] | None = None

    def _start(self, folder: Path, cleanup: ExitStack) -> None:
        self.node = Node(folder, "--set", "tarn.maintenance=false", *self.flags, environment=self.environment)
        cleanup.callback(self.node.close)
        self.node.start()
        self.broker = self.node.kafka
        settings = {"tarn.format": "json", "tarn.commit-interval": f"{self.commit_seconds}s"}
        self.node.create(self.topic, settings | self._table_settings() | TABLE_PROPERTIES, self.partitions)
        self._paths = {warehouse: self._table_path(warehouse) for warehouse in self.warehouses}

    def _table_settings(self) -> dict[str, str]:
        return {"tarn.columns": ", ".join(f"{name} {kind}" for name, kind in columns().items())}

    def _table_path(self, warehouse: str) -> str:
        prefix = self.node.get("/v1/config", params={"warehouse": warehouse}).json()["overrides"]["prefix"]
        namespace, table = self.topic.split(".")
        return f"/v1/{prefix}/namespaces/{namespace}/tables/{table}"

    def processes(self) -> dict[str, int]:
        if problem := self.node.problem():
            raise RuntimeError(f"{problem}:\n{self.node.log()[-4000:]}")
        return {"node": self.node.pid}

    def metadata(self, warehouse: str) -> dict[str, Any]:
        reply = self.node.get(self._paths[warehouse])
        if not reply.ok:
            raise RuntimeError(f"loadTable on {warehouse} failed: {reply.text}")
        return dict(reply.json()["metadata"])

    def table(self) -> Table:
        return self.node.table(self.topic, "lake")
