"""A `tarn cdc` job on a PostgreSQL database."""

import uuid

from harness.follower import NAME, Follower
from harness.node import Node, Row, wait_until
from harness.postgres import ADMIN, Database


class PostgresFollower(Follower):
    def __init__(self, node: Node, database: Database, *flags: str, url: str | None = None) -> None:
        self.database = database
        super().__init__(node, url or database.url(), *flags)

    def is_connected(self) -> bool:
        mine = "datname = current_database() AND application_name LIKE 'tarn%'"
        return bool(self.database.sql(f"SELECT 1 FROM pg_stat_activity WHERE {mine}"))

    def source_rows(self, table: str) -> list[Row]:
        return self.database.sql('SELECT * FROM "{}"'.format(table.replace('"', '""')), ADMIN)

    def slot(self) -> Row:
        (slot,) = self.database.sql("SELECT * FROM pg_replication_slots WHERE database = current_database()")
        return slot

    def record_count(self, table: str) -> int:
        """Changes and copied rows."""
        return len(self.node.get(f"/api/v1/tables/{NAME}.{table}/records?since=earliest").json()["records"])

    def wait_for_survey(self) -> None:
        """Until the job has read the catalogue anew, and done every copy that this called for."""
        name = f"sign_{uuid.uuid4().hex}"
        self.database.sql(f"CREATE TABLE {name} (id int PRIMARY KEY)")
        self.wait_for_state(name, "following")
        wait_until(lambda: self.counts().items() >= {"loading": 0, "refreshing": 0}.items())
