"""A keyed table in tarn, with the calls that both parts make to it."""

import subprocess
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from harness.environment import TARN
from keyed.orders import TOPIC, Changes, columns
from keyed.sinks import KeyedTarn
from systems import TABLE_PROPERTIES

# Commits come only from flushes. A table counts as quiet after four such intervals.
COMMIT_SECONDS = 5
LEASE_SECONDS = 10
MEMORY_MIB = 1024
HASH = f"count(*) AS rows, bit_xor(hash({', '.join(columns())}))::VARCHAR AS checksum"


class Lake(KeyedTarn):
    def __init__(self, format_version: str) -> None:
        super().__init__(COMMIT_SECONDS, MEMORY_MIB, changelog=False)
        self.flags += ("--set", f"live.lease={LEASE_SECONDS}s")
        self._format_version = format_version

    def _table_settings(self) -> dict[str, str]:
        return super()._table_settings() | {"format-version": self._format_version}

    def set(self, name: str, value: str) -> None:
        self.node.run("alter", TOPIC, "--set", f"{name}={value}")

    def commit_each(self, changes: Changes, step: int) -> Iterator[float]:
        """Sends `step` changes for each commit, and yields the seconds that the commit took."""
        assert self.sent
        self.sent = replace(self.sent, end=changes.end)
        for _ in changes.send_in_steps(self.broker, step):
            start = time.monotonic()
            self.post("flush", b"{}")
            yield time.monotonic() - start

    def summary(self) -> dict[str, str]:
        """Of the current snapshot."""
        metadata = self.metadata("lake")
        [head] = (
            each for each in metadata["snapshots"] if each["snapshot-id"] == metadata["current-snapshot-id"]
        )
        return dict(head["summary"])

    def query(self, text: str) -> tuple[Any, float]:
        """The answer's only row, and the seconds that it took."""
        start = time.monotonic()
        reply = self.node.post("/api/v1/sql", json={"query": text}, timeout=600)
        seconds = time.monotonic() - start
        if not reply.ok or "error" in (answer := reply.json()):
            raise RuntimeError(f"{text} failed: {reply.text}")
        [row] = answer["rows"]
        return row, seconds

    def copy_rows(self, topic: str) -> None:
        """Makes an append table of the rows that the table has now."""
        settings = {name: value for name, value in self._table_settings().items() if name != "tarn.key"}
        self.node.create(topic, settings | TABLE_PROPERTIES | {"tarn.commit-interval": "1h"})
        server = ["--server", self.node.url]
        select = [
            str(TARN),
            "sql",
            f"SELECT {', '.join(columns())} FROM {TOPIC}",
            "--output",
            "json",
            *server,
        ]
        with subprocess.Popen(select, stdout=subprocess.PIPE) as rows:
            load = subprocess.run(
                [str(TARN), "load", topic, "-", *server], stdin=rows.stdout, capture_output=True
            )
        if rows.returncode or load.returncode:
            raise RuntimeError(f"the rows cannot be copied: {load.stderr.decode()}")
        self.post("flush", b"{}", topic)
