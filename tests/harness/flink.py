"""Flink as one local process on loopback. Only slow tests and the benchmark import this."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import jars
from harness.node import Row

HOST_OPTIONS = (
    "jobmanager.bind-host",
    "jobmanager.rpc.address",
    "rest.address",
    "rest.bind-address",
    "taskmanager.bind-host",
    "taskmanager.host",
)
OPENED_PACKAGES = ("java.lang", "java.nio", "java.time", "java.util", "java.util.concurrent.atomic")


def prepare(
    source: Path, folder: Path, config: Mapping[str, object], more_jars: Sequence[str] = ()
) -> list[str]:
    """Compiles a job into `folder`, beside its config.yaml. Returns the words that run it after `java`."""
    places = {"rest.bind-port": 0, "io.tmp.dirs": folder, "web.tmpdir": folder}
    options = {
        **dict.fromkeys(HOST_OPTIONS, "127.0.0.1"),
        **places,
        "restart-strategy.type": "none",
        **config,
    }
    (folder / "config.yaml").write_text("".join(f"{name}: {value}\n" for name, value in options.items()))
    path = ":".join([str(folder), *(f"{jars(name)}/*" for name in ("flink", *more_jars))])
    run_command(["javac", "-proc:none", "-cp", path, "-d", str(folder), str(source)])
    opens = [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED_PACKAGES]
    return [*opens, f"-Djava.io.tmpdir={folder}", "-cp", path, source.stem]


def sql(folder: Path, *statements: str, row_count: int = -1) -> list[Row]:
    """Runs the statements. One selects a column of JSON text, and its final rows are returned.

    A stream with no end needs `row_count`. Then there are checkpoints too, at which Iceberg's sink commits.
    """
    config = {"parallelism.default": 1, "table.local-time-zone": "UTC"}
    if row_count >= 0:
        config["execution.checkpointing.interval"] = "500ms"
    job = prepare(Path(__file__).with_name("FlinkSql.java"), folder, config, ["flink-iceberg"])
    command = ["java", *JAVA_QUICK_START, "-Xmx1g", *job, str(folder), str(row_count), *statements]
    run_command(command, timeout=240)
    return [json.loads(line) for line in (folder / "rows").read_text().split("\n") if line]
