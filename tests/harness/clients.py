"""Stock clients that are not Python libraries, and DuckDB as an outside reader."""

import subprocess
from collections.abc import Mapping, Sequence

import duckdb

from harness.environment import jars

JAVA_TOOLS = {
    "broker-api-versions": "BrokerApiVersionsCommand",
    "cluster": "ClusterTool",
    "configs": "ConfigCommand",
    "console-consumer": "consumer.ConsoleConsumer",
    "console-producer": "ConsoleProducer",
    "consumer-groups": "consumer.group.ConsumerGroupCommand",
    "consumer-perf-test": "ConsumerPerformance",
    "delete-records": "DeleteRecordsCommand",
    "get-offsets": "GetOffsetShell",
    "producer-perf-test": "ProducerPerformance",
    "topics": "TopicCommand",
    "transactions": "TransactionsCommand",
}

# The tools live for a second or two, so start-up is all that counts.
JAVA_QUICK_START = ["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]


def run_command(
    command: Sequence[str],
    stdin: str | bytes = b"",
    *,
    status: int | None = 0,
    environment: Mapping[str, str] | None = None,
    timeout: float = 60,
) -> subprocess.CompletedProcess[str]:
    """Runs to the end, and fails unless the exit status is `status` (None accepts any)."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    done = subprocess.run(command, input=data, env=environment, capture_output=True, timeout=timeout)
    out, err = (stream.decode(errors="surrogateescape") for stream in (done.stdout, done.stderr))
    if status is not None and done.returncode != status:
        raise AssertionError(f"{list(command)} exited with {done.returncode}, not {status}:\n{out}{err}")
    return subprocess.CompletedProcess(command, done.returncode, out, err)


def kcat(broker: str, *arguments: str, stdin: str | bytes = b"") -> str:
    """Returns what kcat printed."""
    return run_command(["kcat", "-b", broker, *arguments], stdin).stdout


def java_tool(tool: str, broker: str, *arguments: str, stdin: str | bytes = b"", status: int = 0) -> str:
    """Runs what Kafka ships as bin/kafka-TOOL.sh, and returns what it printed."""
    java = ["java", *JAVA_QUICK_START, "-cp", f"{jars('kafka-tools')}/*"]
    command = [*java, f"org.apache.kafka.tools.{JAVA_TOOLS[tool]}", "--bootstrap-server", broker, *arguments]
    return run_command(command, stdin, status=status).stdout


def duckdb_connection() -> duckdb.DuckDBPyConnection:
    """An in-memory DuckDB in UTC that never downloads an extension."""
    connection = duckdb.connect(
        config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    )
    connection.execute("SET TimeZone = 'UTC'")
    return connection
