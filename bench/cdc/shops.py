"""A table of orders on a real server, and the statements that change it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from harness import mysql, postgres

FILL_ROWS = 100_000  # in one statement
CHANGE_ROWS = 10  # in one transaction
STRIDE = 7919  # A prime: its multiples visit the table in a scattered order.
TOTALS = "SELECT count(*) AS n, sum(quantity) AS quantity FROM {}"

Execute = Callable[[str], list[dict[str, Any]]]


class Shop(ABC):
    """About 150 bytes a row. The server makes the rows, so that the benchmark is not the bottleneck."""

    url: str
    pid: int
    connector: dict[str, Any]  # Debezium's settings for it
    kafka_topic: str
    _time_type: str

    def __init__(self) -> None:
        self.last_id = 0
        self._steps = 0

    @abstractmethod
    def session(self) -> AbstractContextManager[Execute]: ...

    @abstractmethod
    def _numbers(self, first: int, count: int) -> str:
        """A FROM clause whose column `n` counts from `first`."""

    def create(self) -> None:
        with self.session() as execute:
            execute(
                "CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint, status varchar(16), "
                "quantity int, price decimal(12, 2), region varchar(2), token varchar(32), "
                f"note varchar(80), created {self._time_type}, updated {self._time_type})"
            )

    def insertion(self, count: int) -> str:
        numbers = self._numbers(self.last_id + 1, count)
        self.last_id += count
        return (
            "INSERT INTO orders SELECT n, n * 7919 % 1000003, 'placed', n % 9 + 1, n * 31 % 99991 / 100.0, "
            "concat(n % 40, ''), md5(concat(n, '')), "
            "concat('Leave the parcel at door ', n % 997, ' of building ', n % 89), now(), now() "
            f"FROM {numbers}"
        )

    def fill(self, rows: int) -> None:
        with self.session() as execute:
            for done in range(0, rows, FILL_ROWS):
                execute(self.insertion(min(FILL_ROWS, rows - done)))

    def update(self, among: int) -> str:
        """Of CHANGE_ROWS scattered rows among the first ones."""
        self._steps += CHANGE_ROWS
        ids = ", ".join(str((self._steps + at) * STRIDE % among + 1) for at in range(CHANGE_ROWS))
        changes = "status = 'paid', quantity = quantity + 1, updated = now()"
        return f"UPDATE orders SET {changes} WHERE id IN ({ids})"

    def change(self, changes: int) -> int:
        """Transactions of ten rows: four update for each that inserts. Gives the rows changed."""
        among, rounds = self.last_id, changes // (5 * CHANGE_ROWS)
        with self.session() as execute:
            for _ in range(rounds):
                for _ in range(4):
                    execute(self.update(among))
                execute(self.insertion(CHANGE_ROWS))
        return rounds * 5 * CHANGE_ROWS

    def totals(self) -> tuple[int, int]:
        with self.session() as execute:
            (row,) = execute(TOTALS.format("orders"))
        return int(row["n"]), int(row["quantity"])


def connection_settings(port: int, user: str, password: str) -> dict[str, Any]:
    place = {"hostname": "127.0.0.1", "port": port, "user": user, "password": password}
    return {f"database.{name}": value for name, value in place.items()}


class PostgresShop(Shop):
    kafka_topic = "shop.public.orders"
    _time_type = "timestamptz"

    def __init__(self, server: postgres.Postgres) -> None:
        super().__init__()
        self._database = server.database()
        self.url = self._database.url()
        self.pid = int((server.data / "postmaster.pid").read_text().split()[0])
        self.connector = connection_settings(server.port, postgres.USER, postgres.PASSWORD) | {
            "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
            "database.dbname": self._database.name,
            "database.sslmode": "disable",
            "plugin.name": "pgoutput",
            "publication.autocreate.mode": "filtered",
            "table.include.list": "public.orders",
        }

    @contextmanager
    def session(self) -> Iterator[Execute]:
        with self._database.connect() as connection:

            def execute(statement: str) -> list[dict[str, Any]]:
                cursor = connection.execute(statement.encode())
                return cursor.fetchall() if cursor.description else []

            yield execute

    def _numbers(self, first: int, count: int) -> str:
        return f"generate_series({first}::bigint, {first + count - 1}) AS n"


class MySqlShop(Shop):
    _time_type = "datetime(6)"

    def __init__(self, server: mysql.MySqlServer) -> None:
        super().__init__()
        self._database = server.database()
        self.url = f"{self._database.url()}?sslmode=disable"
        self.pid = server.pid
        self.kafka_topic = f"shop.{self._database.name}.orders"
        server.sql(f"GRANT RELOAD, SHOW DATABASES, LOCK TABLES ON *.* TO {mysql.USER}")
        server.sql("CREATE DATABASE aid; CREATE TABLE aid.numbers (i bigint PRIMARY KEY)")
        server.sql(f"INSERT INTO aid.numbers VALUES {', '.join(f'({i})' for i in range(FILL_ROWS))}")
        self.connector = connection_settings(server.port, mysql.USER, mysql.PASSWORD) | {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.server.id": 77,
            "database.ssl.mode": "disabled",
            "driver.allowPublicKeyRetrieval": "true",
            "table.include.list": f"{self._database.name}.orders",
            "include.schema.changes": "false",
        }

    @contextmanager
    def session(self) -> Iterator[Execute]:
        with self._database.connect() as session:
            yield session.sql

    def _numbers(self, first: int, count: int) -> str:
        width = min(count, FILL_ROWS)
        return (
            f"(SELECT {first} + high.i * {width} + low.i AS n FROM aid.numbers high STRAIGHT_JOIN "
            f"aid.numbers low WHERE high.i < {count // width} AND low.i < {width}) AS numbers"
        )


@contextmanager
def open_shop(kind: str, folder: Path) -> Iterator[Shop]:
    """With an empty table."""
    shop: Shop
    if kind == "postgres":
        with postgres.Postgres({"shared_buffers": "512MB", "max_wal_size": "2GB"}) as server:
            shop = PostgresShop(server)
            shop.create()
            yield shop
    else:
        memory = {"innodb-buffer-pool-size": "512M", "loose-innodb-redo-log-capacity": "512M"}
        with mysql.MySqlServer(kind, folder, memory) as other:
            shop = MySqlShop(other)
            shop.create()
            yield shop
