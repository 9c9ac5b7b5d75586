"""The changes to a table of orders, and the check that a table holds what they leave."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import measure
from harness.spark import Spark
from systems import System
from workload import PROGRAMS, Contents

CHANGES = PROGRAMS / "keyed" / "changes"
TOPIC = "bench.orders"
SPARK_HEAP = "8g"  # Equality deletes are read into sets.
SHORT_SCAN_SECONDS = 10


@dataclass(frozen=True)
class Changes:
    """Those numbered from `first` to before `end`. orders.h says what each does."""

    keys: int
    first: int
    end: int
    distribution: str = "uniform"

    def __len__(self) -> int:
        return self.end - self.first

    def then(self, count: int) -> "Changes":
        return replace(self, first=self.end, end=self.end + count)

    def _command(self, *arguments: str | int) -> list[str]:
        return [
            str(word) for word in (CHANGES, self.keys, self.distribution, self.first, self.end, *arguments)
        ]

    def _run(self, *arguments: str) -> str:
        done = subprocess.run(self._command(*arguments), capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(done.stderr.strip())
        return done.stdout

    def send(self, broker: str) -> None:
        self._run(broker, TOPIC)

    def send_in_steps(self, broker: str, step: int) -> Iterator[None]:
        """Yields each time that `step` more are acknowledged, and sends nothing meanwhile."""
        command = self._command(broker, TOPIC, step)
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as producer:
            assert producer.stdin and producer.stdout
            while producer.stdout.readline():
                yield
                producer.stdin.write(b"\n")
        if producer.returncode:
            raise RuntimeError("the producer has failed")

    def contents(self) -> Contents:
        return Contents(**json.loads(self._run()))


@cache
def columns() -> dict[str, str]:
    """Iceberg's name for the type of each field."""
    text = subprocess.check_output([CHANGES, "--columns"], text=True)
    return dict(column.split() for column in text.split(", "))


@dataclass
class Scan:
    rows: int
    seconds: float


class Reader:
    """Spark, since PyIceberg cannot apply equality deletes."""

    def __init__(self, spark: Spark) -> None:
        self.spark = spark
        self._is_warm = False

    def spark_pid(self) -> int:
        return int(self.spark.session.sparkContext._jvm.java.lang.ProcessHandle.current().pid())

    def scan(self, location: str, expected: Contents) -> float:
        """Checks every declared column, and returns the seconds that it took."""
        start = time.monotonic()
        table = self.spark.session.read.format("iceberg").load(location)
        [row] = table.selectExpr("count(*)", f"bit_xor(xxhash64({', '.join(columns())}))").collect()
        seconds = time.monotonic() - start
        if (found := Contents(*row)) != expected:
            raise RuntimeError(f"the table is wrong: it has {found}, but the changes leave {expected}")
        return seconds

    def check(self, system: System, sent: Changes) -> Scan:
        """Reads every declared column of the committed table."""
        measure.say(f"{system.name}: checking the table in Spark")
        location, expected = system.table().metadata_location, sent.contents()
        seconds = self.scan(location, expected)
        # Much of a short scan, or of the session's first, is Spark compiling its code.
        if seconds < SHORT_SCAN_SECONDS or not self._is_warm:
            seconds = min(seconds, self.scan(location, expected))
        self._is_warm = True
        return Scan(expected.rows, seconds)


@contextmanager
def reader() -> Iterator[Reader]:
    with TemporaryDirectory(prefix="bench-spark-") as folder:
        spark = Spark(Path(folder), SPARK_HEAP)
        spark.session.sparkContext.setLogLevel("ERROR")
        try:
            yield Reader(spark)
        finally:
            spark.session.stop()
