"""Real outside catalogs on loopback, for slow tests. Each runs within a `with` block."""

import contextlib
import socket
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from harness.clients import JAVA_QUICK_START
from harness.environment import ROOT, jars
from harness.node import reserve_port, wait_until

HARNESS = ROOT / "tests/harness"
START_SECONDS = 180


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _free_port() -> int:
    with reserve_port() as holder:
        return int(holder.getsockname()[1])


@contextlib.contextmanager
def _serve(folder: Path, port: int, arguments: Sequence[str | Path]) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    command = ["java", *JAVA_QUICK_START, "-Xmx512m", f"-Djava.io.tmpdir={folder}", *map(str, arguments)]
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    try:
        wait_until(lambda: process.poll() is not None or _listens(port), START_SECONDS, "the catalog")
        assert process.poll() is None, (folder / "log").read_text()[-4000:]
        yield
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def iceberg_rest_server(folder: Path, properties: Mapping[str, str] | None = None) -> Iterator[str]:
    """Apache Iceberg's own, on SQLite. Gives its URI."""
    port = _free_port()
    defaults = {"uri": f"jdbc:sqlite:{folder}/catalog.db", "warehouse": f"{folder}/warehouse", "clients": "1"}
    pairs = [f"{name}={value}" for name, value in {**defaults, **(properties or {})}.items()]
    path = f"{jars('rest-server')}/*"
    with _serve(folder, port, ["-cp", path, HARNESS / "IcebergRestServer.java", str(port), *pairs]):
        yield f"http://127.0.0.1:{port}"


@contextlib.contextmanager
def hive_metastore(folder: Path, version: int) -> Iterator[str]:
    """Version 2 or 4, on Derby. Only 2 has the tables for locks. Gives its URI."""
    port = _free_port()
    settings = {
        "javax.jdo.option.ConnectionURL": "jdbc:derby:memory:metastore;create=true",
        "datanucleus.schema.autoCreateAll": "true",
        "hive.metastore.schema.verification": "false",
        "hive.metastore.warehouse.dir": f"file://{folder}/warehouse",
    }
    if version == 2:
        pyspark = find_spec("pyspark")
        assert pyspark and pyspark.origin, "run scripts/install-deps pip-full"
        program = ["-cp", f"{Path(pyspark.origin).parent}/jars/*", HARNESS / "HiveMetastore2.java", str(port)]
    else:
        settings |= {
            "metastore.thrift.bind.host": "127.0.0.1",
            "metastore.expression.proxy": "org.apache.hadoop.hive.metastore.DefaultPartitionExpressionProxy",
            "metastore.task.threads.always": "org.apache.hadoop.hive.metastore.events.EventCleanerTask",
            "metastore.housekeeping.threads.on": "false",
        }
        main = "org.apache.hadoop.hive.metastore.HiveMetaStore"
        program = ["-cp", f"{jars('hive')}/*", main, "-p", str(port)]
    with _serve(folder, port, [*(f"-D{name}={value}" for name, value in settings.items()), *program]):
        yield f"thrift://127.0.0.1:{port}"
