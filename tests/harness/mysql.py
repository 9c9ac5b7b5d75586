"""A real MySQL or MariaDB server of a test's own, on loopback. MYSQLD chooses another MySQL."""

import fcntl
import hashlib
import itertools
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import pymysql
from pymysql.constants import CLIENT
from pymysql.cursors import DictCursor

from harness.clients import run_command
from harness.environment import CACHE, conda
from harness.node import Row, reserve_port, wait_until

FLAVORS = ["mysql", "mariadb"]
ADMIN = "root"  # needs no password
USER = "tarn"  # has the grants that following needs, and no more
PASSWORD = "pw-7d20-of-tarn"
GRANTS = "SELECT, REPLICATION SLAVE, REPLICATION CLIENT"

# Tests kill processes, not the machine, so nothing is synced unless they ask.
SETTINGS = {
    "bind-address": "127.0.0.1",
    "socket": "socket",  # in the data folder
    "server-id": "1",
    "log-bin": "binlog",
    "binlog-format": "ROW",
    "binlog-row-metadata": "FULL",
    "loose-gtid-mode": "OFF",
    "loose-enforce-gtid-consistency": "OFF",
    "sync-binlog": "0",
    "innodb-flush-log-at-trx-commit": "2",
    "innodb-use-native-aio": "OFF",
    "performance-schema": "OFF",
    "character-set-server": "utf8mb4",
    "max-allowed-packet": "256M",
}
OWN_SETTINGS = {
    "mysql": {
        "mysqlx": "OFF",
        "innodb-flush-method": "nosync",
        "innodb-doublewrite": "OFF",
        "loose-innodb-redo-log-capacity": "32M",
    },
    "mariadb": {"innodb-flush-method": "nosync", "innodb-log-file-size": "32M"},
}
AS_ROOT = ["--user=root"] if os.geteuid() == 0 else []


def program(flavor: str) -> Path:
    if flavor == "mysql":
        return Path(os.environ.get("MYSQLD") or conda("mysql") / "bin" / "mysqld")
    if not (found := shutil.which("mariadbd", path=f"{os.environ['PATH']}:/usr/sbin")):
        raise FileNotFoundError("mariadbd is missing: run scripts/install-deps apt-mariadb")
    return Path(found)


def flags(settings: Mapping[str, str | None]) -> list[str]:
    return [
        f"--{name}={value}" if value else f"--{name}" for name, value in settings.items() if value is not None
    ]


def empty_data(flavor: str) -> Path:
    """A new server's data folder, to be copied. Making one takes seconds, so it is kept."""
    server = program(flavor)
    version = hashlib.sha256(f"{server} {server.stat().st_mtime} {OWN_SETTINGS}".encode()).hexdigest()[:12]
    folder = CACHE / "databases" / f"{flavor}-{version}"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            partial = folder.with_suffix(".partial")
            shutil.rmtree(partial, ignore_errors=True)
            command = {
                "mysql": [str(server), "--no-defaults", "--initialize-insecure"],
                "mariadb": [
                    "mariadb-install-db",
                    "--no-defaults",
                    "--auth-root-authentication-method=normal",
                    "--skip-test-db",
                    "--skip-name-resolve",
                ],
            }[flavor]
            run_command(
                [*command, *AS_ROOT, f"--datadir={partial}", *flags(OWN_SETTINGS[flavor])], timeout=600
            )
            (partial / "auto.cnf").unlink(missing_ok=True)  # Each copy gets a server_uuid of its own.
            partial.rename(folder)
    return folder


class MySqlServer:
    """Keeps its folder and port across restarts. A setting of None takes the harness's own away."""

    def __init__(self, flavor: str, folder: Path, settings: Mapping[str, str | None] | None = None) -> None:
        self.flavor = flavor
        self.folder = folder
        self.data = folder / "data"
        self._holder = reserve_port()
        self.port: int = self._holder.getsockname()[1]
        places = {"port": str(self.port), "datadir": str(self.data), "tmpdir": str(folder)}
        self.settings = {**SETTINGS, **OWN_SETTINGS[flavor], **places, **(settings or {})}
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        try:
            shutil.copytree(empty_data(self.flavor), self.data)
            self.start()
            self.sql(f"CREATE USER {USER} IDENTIFIED BY '{PASSWORD}'; GRANT {GRANTS} ON *.* TO {USER}")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self.kill()
        self._holder.close()
        shutil.rmtree(self.data, ignore_errors=True)

    @property
    def pid(self) -> int:
        assert self._process, "the server is not running"
        return self._process.pid

    def start(self) -> None:
        assert self._process is None, "the server is already running"
        command = [str(program(self.flavor)), "--no-defaults", *AS_ROOT, *flags(self.settings)]
        with (self.folder / "log").open("ab") as log:
            self._process = process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_until(lambda: process.poll() is not None or self._is_ready(), 120, f"{self.flavor} to start")
        assert process.returncode is None, self.log()[-2000:]

    def _is_ready(self) -> bool:
        with suppress(pymysql.OperationalError), self.connect():
            return True
        return False

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        assert self._process, "the server is not running"
        self._process.send_signal(how)
        self._process.wait(120)
        self._process = None

    def kill(self) -> None:
        """kill -9."""
        self.stop(signal.SIGKILL)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def connect(self, database: str | None = None) -> "Session":
        return Session(self.port, database)

    def sql(self, statements: str, database: str | None = None) -> list[Row]:
        with self.connect(database) as session:
            return session.sql(statements)

    def log_end(self) -> tuple[str, int]:
        """The present binlog file, and its size."""
        last = self.sql("SHOW BINARY LOGS")[-1]
        return last["Log_name"], last["File_size"]

    def database(self) -> "Database":
        name = f"shop{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name}")
        return Database(self, name)


class Session:
    """A connection of the administrator's, in UTC, that commits each statement unless told to begin."""

    def __init__(self, port: int, database: str | None) -> None:
        self._connection = pymysql.connect(
            host="127.0.0.1",
            port=port,
            user=ADMIN,
            database=database,
            autocommit=True,
            ssl_disabled=True,
            client_flag=CLIENT.MULTI_STATEMENTS,
            cursorclass=DictCursor,
            init_command="SET time_zone = '+00:00'",
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()

    def sql(self, statements: str | bytes) -> list[Row]:
        """Gives the rows of the last statement."""
        with self._connection.cursor() as cursor:
            cursor.execute(statements)
            rows = list(cursor.fetchall())
            while cursor.nextset():
                rows = list(cursor.fetchall())
            return rows


class Database:
    """One of a server's databases."""

    def __init__(self, server: MySqlServer, name: str) -> None:
        self.server = server
        self.name = name

    def url(self, user: str = USER, password: str | None = PASSWORD) -> str:
        secret = f":{password}" if password else ""
        return f"mysql://{user}{secret}@127.0.0.1:{self.server.port}/{self.name}"

    def connect(self) -> Session:
        return self.server.connect(self.name)

    def sql(self, statements: str) -> list[Row]:
        return self.server.sql(statements, self.name)

    def value(self, query: str) -> Any:
        (row,) = self.sql(query)
        (value,) = row.values()
        return value

    def sysbench_command(self, *words: str) -> list[str]:
        place = ["--mysql-host=127.0.0.1", f"--mysql-port={self.server.port}", f"--mysql-db={self.name}"]
        return ["sysbench", "--db-driver=mysql", *place, f"--mysql-user={ADMIN}", *words]

    def sysbench(self, *words: str) -> None:
        """sysbench("oltp_write_only", "--table-size=1000", "prepare")"""
        run_command(self.sysbench_command(*words), timeout=3600)
