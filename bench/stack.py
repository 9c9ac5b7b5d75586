"""The stack that tarn replaces: one Kafka broker, and one Connect worker with the Iceberg sink.

docs/benchmarks.md has the trials behind these settings.
"""

import json
import subprocess
from abc import abstractmethod
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table import StaticTable, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from harness.environment import jars
from harness.kafka import Kafka, java, running, write_properties
from harness.node import reserve_port
from systems import TABLE_PROPERTIES, System
from workload import TOPIC, columns

BROKER_HEAP_MIB = 64
CONNECT_HEAP_MIB = 192

WORKER = {
    "plugin.discovery": "service_load",
    "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
    "value.converter": "org.apache.kafka.connect.json.JsonConverter",
    "value.converter.schemas.enable": "false",
    # An idle task hears of a commit only when this wakes it; the default is a minute.
    "offset.flush.interval.ms": 500,
    "consumer.receive.buffer.bytes": -1,
}
SINK = {
    "name": "clicks",
    "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
    "tasks.max": 1,
    "topics": TOPIC,
    "iceberg.tables": TOPIC,
    "iceberg.catalog.type": "hadoop",
    "iceberg.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",  # No checksum files.
}
SINK_TABLE = {
    "write.parquet.row-group-size-bytes": str(32 << 20),
    **{
        f"write.parquet.dict-encoding-enabled.column.{name}": "false"
        for name in ("event_id", "user_id", "session_id", "page", "ip", "duration_ms", "price")
    },
}


class KafkaStack(System):
    """A broker, and a sink that writes to a table in a Hadoop catalog."""

    warehouses = ("lake",)

    def __init__(self, commit_seconds: int, broker_heap_mib: int) -> None:
        super().__init__(commit_seconds)
        self._broker_heap_mib = broker_heap_mib

    def _start(self, folder: Path, cleanup: ExitStack) -> None:
        self._folder = folder
        self._cleanup = cleanup
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        self._metadata_folder = folder.joinpath("warehouse", *self.topic.split("."), "metadata")
        self._start_broker()
        self._create_topics()
        self._start_sink()

    def _address(self) -> str:
        return f"127.0.0.1:{self._cleanup.enter_context(reserve_port()).getsockname()[1]}"

    def _spawn(self, name: str, command: list[str]) -> None:
        self._processes[name] = self._cleanup.enter_context(running(command, self._folder / f"{name}.log"))

    def _start_broker(self) -> None:
        self._kafka = self._cleanup.enter_context(Kafka(self._folder, heap_mib=self._broker_heap_mib))
        self.broker = self._kafka.kafka
        self._processes["broker"] = self._kafka.process

    def _create_topics(self) -> None:
        self._kafka.create(self.topic, partitions=self.partitions)
        self._kafka.create("control-iceberg")

    def _create_table(self, types: Mapping[str, str], properties: Mapping[str, str]) -> None:
        fields = [
            {"id": number, "name": name, "type": kind, "required": False}
            for number, (name, kind) in enumerate(types.items(), 1)
        ]
        metadata = new_table_metadata(
            Schema.model_validate({"fields": fields}),
            UNPARTITIONED_PARTITION_SPEC,
            UNSORTED_SORT_ORDER,
            f"file://{self._metadata_folder.parent}",
            {**TABLE_PROPERTIES, **properties},
        )
        self._metadata_folder.mkdir(parents=True)
        (self._metadata_folder / "v1.metadata.json").write_text(metadata.model_dump_json())
        (self._metadata_folder / "version-hint.text").write_text("1")

    @abstractmethod
    def _start_sink(self) -> None: ...

    def _log(self, name: str) -> str:
        return (self._folder / f"{name}.log").read_text()[-4000:]

    def processes(self) -> dict[str, int]:
        for name, process in self._processes.items():
            # The worker outlives a task that fails.
            if process.poll() is not None or "unrecoverable exception" in self._log(name):
                raise RuntimeError(f"{name} has failed:\n{self._log(name)}")
        return {name: process.pid for name, process in self._processes.items()}

    def _metadata_file(self) -> Path:
        versions = self._metadata_folder.glob("v*.metadata.json")
        return max(versions, key=lambda path: int(path.name[1:].partition(".")[0]))

    def metadata(self, warehouse: str) -> dict[str, Any]:
        return dict(json.loads(self._metadata_file().read_text()))

    def table(self) -> Table:
        return StaticTable.from_metadata(f"file://{self._metadata_file()}")


class KafkaConnect(KafkaStack):
    name = "Kafka + Connect"

    def __init__(self, commit_seconds: int, broker_heap_mib: int, connect_heap_mib: int) -> None:
        super().__init__(commit_seconds, broker_heap_mib)
        self._connect_heap_mib = connect_heap_mib

    def _start_sink(self) -> None:
        self._create_table(columns(), SINK_TABLE)
        plugins = self._folder / "plugins"
        plugins.mkdir()
        (plugins / "iceberg").symlink_to(jars("bench-sink"))
        worker = WORKER | {
            "bootstrap.servers": self.broker,
            "listeners": f"http://{self._address()}",
            "plugin.path": plugins,
            "offset.storage.file.filename": self._folder / "offsets",
        }
        sink = SINK | {
            "iceberg.kafka.bootstrap.servers": self.broker,
            "iceberg.catalog.warehouse": f"file://{self._folder}/warehouse",
            "iceberg.control.commit.interval-ms": self.commit_seconds * 1000,
        }
        configs = [
            write_properties(self._folder / "worker.properties", worker),
            write_properties(self._folder / "sink.properties", sink),
        ]
        main = "org.apache.kafka.connect.cli.ConnectStandalone"
        self._spawn("Connect", java(self._connect_heap_mib, main, *configs))
