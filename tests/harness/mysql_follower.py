"""A `tarn cdc` job on a MySQL or MariaDB database."""

from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from harness.follower import Follower
from harness.mysql import USER, Database
from harness.node import Node, Row

REALS = ("float", "double")


def quote(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def as_in_iceberg(kind: str, value: Any) -> Any:
    """What PyIceberg should give for what PyMySQL gave."""
    if value is None:
        return None
    if kind.startswith("bit"):
        return int.from_bytes(value)
    if kind.startswith("timestamp"):
        return value.replace(tzinfo=UTC)
    if isinstance(value, timedelta):
        return (datetime.min + value).time()
    if isinstance(value, Decimal) and int(kind.split("(")[1].split(",")[0]) > 38:
        return f"{value:f}"
    return UUID(value) if kind == "uuid" else value


class MySqlFollower(Follower):
    def __init__(self, node: Node, database: Database, *flags: str, url: str | None = None) -> None:
        self.database = database
        super().__init__(node, url or database.url(), *flags)

    def is_connected(self) -> bool:
        """The server notices late that the binlog's reader has gone, so that one does not count."""
        sessions = self.database.sql("SHOW PROCESSLIST")
        return any(row["User"] == USER and row["Command"] != "Binlog Dump" for row in sessions)

    def source_rows(self, table: str) -> list[Row]:
        kinds = {row["Field"]: row["Type"] for row in self.database.sql(f"SHOW COLUMNS FROM {quote(table)}")}
        cells = ", ".join(
            f"{quote(name)}{' * 1e0' * kind.startswith(REALS)} AS {quote(name)}"
            for name, kind in kinds.items()
        )
        rows = self.database.sql(f"SELECT {cells} FROM {quote(table)}")
        return [{name: as_in_iceberg(kinds[name], value) for name, value in row.items()} for row in rows]
