"""A `tarn cdc` job, and the comparison of its tables with their sources. Each database has a subclass."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError, ServiceUnavailableError

from harness.node import TIMEOUT_SECONDS, Node, Row, wait_until

NAME = "shop"  # of the job, and so of its tables' namespace


def digest(value: Any) -> int:
    return hash(tuple(value) if isinstance(value, list) else value)


class Follower(ABC):
    def __init__(self, node: Node, url: str, *flags: str) -> None:
        self.node = node
        node.run("cdc", NAME, url, *flags)

    @abstractmethod
    def is_connected(self) -> bool:
        """Whether the server still has a connection of the job's worker."""

    def job(self) -> Any:
        return json.loads(self.node.run("jobs", "show", NAME, "--json"))

    def status(self, table: str) -> Row:
        """Its entry in `jobs show`, or nothing."""
        entries = (self.job().get("details") or {}).get("tables", [])
        return next((entry for entry in entries if entry["table"] == f"{NAME}.{table}"), {})

    def counts(self) -> dict[str, int]:
        """Its tables by state; nothing until a new worker has reported."""
        return self.job()["details"]["counts"] or {}

    def wait_for_state(self, table: str, state: str) -> Row:
        wait_until(lambda: self.status(table).get("state") == state, what=f'"{table}" to be {state}')
        return self.status(table)

    def wait_for_error(self, words: str) -> None:
        try:
            wait_until(lambda: words in json.dumps(self.job(), ensure_ascii=False))
        except TimeoutError:
            raise AssertionError(f'no "{words}" in {self.job()}') from None

    @contextmanager
    def paused(self) -> Iterator[None]:
        """What happens meanwhile is read late, by a new worker."""
        self.node.run("jobs", "pause", NAME)
        wait_until(lambda: not self.is_connected(), what="the worker to end")
        yield
        self.node.run("jobs", "resume", NAME)

    @abstractmethod
    def source_rows(self, table: str) -> list[Row]:
        """As PyIceberg should give them."""

    def read(self, table: str, warehouse: str = "live") -> list[Row] | None:
        """All its columns; or None while it is not there or not whole."""
        with suppress(NoSuchNamespaceError, NoSuchTableError, ServiceUnavailableError):
            rows: list[Row] = self.node.table(f"{NAME}.{table}", warehouse).scan().to_arrow().to_pylist()
            return rows
        return None

    def offsets(self, table: str) -> dict[Any, int]:
        """By id: a row keeps its offset until it is changed or copied again."""
        return {row["id"]: row["_kafka"]["offset"] for row in self.read(table) or []}

    def wait_for_ids(self, table: str, ids: set[int]) -> None:
        with suppress(TimeoutError):
            wait_until(lambda: self.offsets(table).keys() == ids)
        assert self.offsets(table).keys() == ids, self.job()

    def wait_for_rows(
        self, table: str, expected: list[Row], timeout: float = TIMEOUT_SECONDS, warehouse: str = "live"
    ) -> None:
        """`_rescued` is compared too, where it has something."""

        def ordered(rows: list[Row]) -> list[Row]:
            return sorted(rows, key=lambda row: [digest(row[name]) for name in sorted(row)])

        def own_rows() -> list[Row] | None:
            rows = self.read(table, warehouse)
            for row in rows or []:
                row.pop("_kafka", None)
                for name in ("_raw", "_rescued"):
                    if row.get(name) is None:
                        row.pop(name, None)
            return None if rows is None else ordered(rows)

        expected = ordered(expected)
        try:
            wait_until(lambda: own_rows() == expected, timeout)
        except TimeoutError:
            assert own_rows() == expected, self.job()

    def wait_for_equality(self, *tables: str, timeout: float = TIMEOUT_SECONDS) -> None:
        for table in tables:
            self.wait_for_rows(table, self.source_rows(table), timeout)
