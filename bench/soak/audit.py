"""The soak's readers. Each checks what it reads against what was acknowledged, and raises if they differ."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from harness.node import Node, wait_until
from soak.traffic import CLICKS, KEYS, ORDERS, PAYMENTS, PIPED, VIEW, Sender

# Rows are audited at this age: after their commit and first compactions, and before their ttl.
AUDIT_AGE_SECONDS = 60
SOURCES = {CLICKS: CLICKS, PAYMENTS: PAYMENTS, PIPED: PAYMENTS}
PATIENCE_SECONDS = 120


def key_of(number: int) -> int:
    """As `scatter` in paced.c."""
    bits = number * 0x9E3779B97F4A7C15 % 2**64
    return ((bits ^ bits >> 29) * 0xBF58476D1CE4E5B9 % 2**64 >> 32) % KEYS


def expect(what: str, found: object, expected: object) -> None:
    if found != expected:
        raise RuntimeError(f"{what}: found {found}, expected {expected}")


class Auditor:
    def __init__(self, node: Node, senders: Mapping[str, Sender]) -> None:
        self._node, self._senders = node, senders
        self._marks: deque[tuple[float, dict[str, int]]] = deque()
        self.audited = dict.fromkeys(SOURCES, 0)

    def _call(self, method: str, path: str, body: object = None) -> Any:
        reply = self._node.request(method, path, json=body, timeout=PATIENCE_SECONDS)
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {reply.text}")
        return reply.json()

    def _query(self, query: str) -> Any:
        return self._call("POST", "/api/v1/sql", {"query": query})["rows"]

    def _expect_once(self, table: str, first: int, end: int) -> None:
        """An aborted record's number is negative, so it would count too."""
        rows = f"{table} WHERE seq >= {first} AND seq < {end} OR seq < 0"
        counts = self._query(f"SELECT count(*), count(DISTINCT seq), count(*) FILTER (seq < 0) FROM {rows}")
        what = f"rows, distinct rows and aborted rows of {table} from {first} to {end}"
        expect(what, counts, [[end - first, end - first, 0]])

    def load_live(self) -> None:
        for topic in self._senders:
            self._call("GET", "/v1/live/namespaces/{}/tables/{}".format(*topic.split(".")))

    def query_newest(self) -> None:
        for topic in (CLICKS, PAYMENTS):
            if end := self._senders[topic].acknowledged:
                self._expect_once(topic, max(0, end - 10_000), end)

    def look_up(self) -> None:
        """Of the keys that are never deleted, those changed last must show that change or a later one."""
        end = self._senders[ORDERS].acknowledged
        numbers = [number for number in range(max(0, end - 100), end) if key_of(number) % 10]
        rows = self._call("POST", f"/api/v1/tables/{ORDERS}/lookup", [key_of(number) for number in numbers])
        for number, row in zip(numbers, rows, strict=True):
            if not row or row["seq"] < number or key_of(row["seq"]) != key_of(number):
                raise RuntimeError(f"a look-up after change {number} gave {row}")

    def _audit_to(self, ends: Mapping[str, int]) -> None:
        for table, source in SOURCES.items():
            if ends[source] > self.audited[table]:
                self._expect_once(table, self.audited[table], ends[source])
                self.audited[table] = ends[source]

    def _acknowledged(self) -> dict[str, int]:
        return {topic: sender.acknowledged for topic, sender in self._senders.items()}

    def audit_aged(self) -> None:
        self._marks.append((time.monotonic(), self._acknowledged()))
        while self._marks[0][0] < time.monotonic() - AUDIT_AGE_SECONDS:
            self._audit_to(self._marks.popleft()[1])

    def _audit_orders(self, changes: int) -> None:
        last: dict[int, int] = {}
        for number in reversed(range(changes)):
            last.setdefault(key_of(number), number)
            if len(last) == KEYS:
                break
        expected = sorted([key, number] for key, number in last.items() if key % 10 or number % 2)
        if self._query(f"SELECT id, seq FROM {ORDERS} ORDER BY id") != expected:
            raise RuntimeError(f"{ORDERS} does not hold each key's last change")
        ends = self._call("GET", f"/api/v1/tables/{ORDERS}")["offsets"]
        expect(f"records of {ORDERS}", sum(partition["end"] for partition in ends), changes)

    def finish(self) -> None:
        """Call once the senders have ended."""
        ends = self._acknowledged()
        progress = f"SELECT (SELECT max(seq) + 1 FROM {PIPED}), (SELECT sum(n)::BIGINT FROM {VIEW})"
        wait_until(lambda: min(self._query(progress)[0]) >= ends[PAYMENTS], PATIENCE_SECONDS, "the jobs")
        expect("the pipeline's end and the view's count", self._query(progress), [[ends[PAYMENTS]] * 2])
        self._audit_to(ends)
        self._audit_orders(ends[ORDERS])
