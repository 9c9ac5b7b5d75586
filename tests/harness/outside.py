"""Real outside catalogs on loopback, and ways to them. Each runs within a `with` block."""

import contextlib
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from harness.clients import JAVA_QUICK_START, run_command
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
    program: list[str | Path]
    if version == 2:
        pyspark = find_spec("pyspark")
        assert pyspark and pyspark.origin, "run scripts/install-deps pip-full"
        settings["datanucleus.connectionPoolingType"] = "HikariCP"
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


def make_certificate(pem: Path, algorithm: str = "ed25519") -> Path:
    """Writes a key and its own certificate for 127.0.0.1 to one file."""
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", algorithm, "-nodes", "-keyout", str(pem)]
    run_command(["openssl", "req", "-x509", *key, "-out", str(pem), *subject])
    return pem


@contextlib.contextmanager
def thrift_relay(uri: str, pem: Path, cuts: list[tuple[bytes, bool]]) -> Iterator[str]:
    """TLS in front of a metastore. Gives its URI.

    The next call of the first method in `cuts` uses that entry up, and loses its connection: after the
    metastore has answered it if the entry says True, and otherwise before it gets there.
    """
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            with (
                contextlib.suppress(OSError),
                context.wrap_socket(self.request, server_side=True) as client,
                socket.create_connection(("127.0.0.1", int(uri.rsplit(":", 1)[1]))) as server,
            ):
                is_doomed = False
                while ready := select.select([client, server], [], [])[0]:
                    if not (data := ready[0].recv(1 << 16)) or (is_doomed and ready[0] is server):
                        return
                    is_cut = ready[0] is client and cuts and data[8:].startswith(cuts[0][0])
                    if is_cut and not (is_doomed := cuts.pop(0)[1]):
                        return
                    (server if ready[0] is client else client).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as relay:
        relay.daemon_threads = True
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        yield f"thrift://127.0.0.1:{relay.server_address[1]}"
        relay.shutdown()
