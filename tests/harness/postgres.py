"""A real PostgreSQL server of a test's own, on loopback. POSTGRES_BIN chooses another version."""

import itertools
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg.rows import dict_row

from harness.clients import run_command
from harness.node import TIMEOUT_SECONDS, Row, reserve_port, wait_until

ADMIN = "admin"  # a superuser, who needs no password
USER = "tarn"  # may replicate, and owns each database
PASSWORD = "pw-5e1c-of-tarn"

ACCESS = f"""
host all {ADMIN} 127.0.0.1/32 trust
host all all 127.0.0.1/32 scram-sha-256
"""
SETTINGS = {
    "listen_addresses": "127.0.0.1",
    "unix_socket_directories": "",
    "wal_level": "logical",
    "max_replication_slots": "40",
    "max_wal_senders": "40",
    "shared_buffers": "32MB",
    "dynamic_shared_memory_type": "mmap",  # in the data folder, so that kill -9 leaves nothing behind
    "fsync": "off",  # tests kill processes, not the machine
    "jit": "off",
}


def program(name: str) -> str:
    if chosen := os.environ.get("POSTGRES_BIN"):
        return f"{chosen}/{name}"
    found = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"))
    if not found:
        raise FileNotFoundError(f"{name} is missing: run scripts/install-deps apt-postgres")
    return str(found[-1])


class Postgres:
    """Keeps its folder and port across restarts. With `pem`, a key and its certificate, it speaks TLS."""

    def __init__(self, settings: Mapping[str, str] | None = None, pem: Path | None = None) -> None:
        # The server refuses to run as root, and another user cannot enter pytest's folders.
        self.folder = Path(tempfile.mkdtemp(prefix="tarn-postgres-"))
        self._identity: dict[str, Any] = {}
        if os.geteuid() == 0:
            nobody = pwd.getpwnam("nobody")
            self._identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        self._give(self.folder)
        self.data = self.folder / "data"
        self._holder = reserve_port()
        self.port: int = self._holder.getsockname()[1]
        self.settings = SETTINGS | {"port": str(self.port)} | dict(settings or {})
        if pem:
            own = self._give(Path(shutil.copy(pem, self.folder)))
            self.settings |= {"ssl": "on", "ssl_cert_file": str(own), "ssl_key_file": str(own)}
        self._process: subprocess.Popen[bytes] | None = None
        self._numbers = itertools.count()

    def _give(self, path: Path) -> Path:
        path.chmod(0o700 if path.is_dir() else 0o600)
        if self._identity:
            os.chown(path, self._identity["user"], self._identity["group"])
        return path

    def _spawn(self, name: str, *arguments: str) -> subprocess.Popen[bytes]:
        with (self.folder / "log").open("ab") as log:
            command = [program(name), "-D", str(self.data), *arguments]
            return subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, cwd=self.folder, **self._identity
            )

    def __enter__(self) -> Self:
        try:
            made = self._spawn("initdb", "--no-sync", "--no-locale", "--encoding=UTF8", f"--username={ADMIN}")
            assert made.wait() == 0, self.log()
            (self.data / "pg_hba.conf").write_text(ACCESS)
            self.start()
            self.sql(f"CREATE ROLE {USER} LOGIN REPLICATION PASSWORD '{PASSWORD}'")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._process:
            self.stop(signal.SIGQUIT)
        self._holder.close()
        shutil.rmtree(self.folder)

    def start(self) -> None:
        assert self._process is None, "the server is already running"
        flags = [f"--{name}={value}" for name, value in self.settings.items()]
        self._process = process = self._spawn("postgres", *flags)
        wait_until(lambda: process.poll() is not None or self._is_ready(), 120, "PostgreSQL to start")
        assert process.returncode is None, self.log()[-2000:]

    def _is_ready(self) -> bool:
        with suppress(psycopg.OperationalError), self.connect():
            return True
        return False

    def stop(self, how: signal.Signals = signal.SIGINT) -> None:
        """By default a clean shutdown, which waits for every slot's reader."""
        assert self._process, "the server is not running"
        self._process.send_signal(how)
        self._process.wait(TIMEOUT_SECONDS)
        self._process = None

    def kill(self) -> None:
        """kill -9 of all its processes."""
        assert self._process, "the server is not running"
        pid = self._process.pid
        self._process.send_signal(signal.SIGSTOP)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        for child in children:
            os.kill(int(child), signal.SIGKILL)
        # A new server refuses to start while one of them holds the shared memory.
        wait_until(lambda: all(") Z " in Path(f"/proc/{child}/stat").read_text() for child in children))
        self.stop(signal.SIGKILL)

    def log(self) -> str:
        return (self.folder / "log").read_text(errors="replace")

    def connect(self, database: str = "postgres", user: str = ADMIN) -> psycopg.Connection[Row]:
        return psycopg.connect(
            host="127.0.0.1",
            port=self.port,
            dbname=database,
            user=user,
            password=PASSWORD,
            sslmode="disable",
            gssencmode="disable",
            client_encoding="UTF8",
            autocommit=True,
            row_factory=dict_row,
        )

    def sql(self, statements: str, database: str = "postgres", user: str = ADMIN) -> list[Row]:
        """Several statements are one transaction. Gives the rows of the first."""
        with self.connect(database, user) as connection:
            cursor = connection.execute(statements.encode())
            return cursor.fetchall() if cursor.description else []

    def database(self, options: str = "") -> "Database":
        name = f"shop{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {USER} {options}")
        return Database(self, name)


class Database:
    """One of a server's databases, as its owner sees it."""

    def __init__(self, server: Postgres, name: str) -> None:
        self.server = server
        self.name = name

    def url(self, user: str = USER, password: str | None = PASSWORD) -> str:
        secret = f":{password}" if password else ""
        return f"postgres://{user}{secret}@127.0.0.1:{self.server.port}/{self.name}"

    def connect(self) -> psycopg.Connection[Row]:
        return self.server.connect(self.name, USER)

    def sql(self, statements: str, user: str = USER) -> list[Row]:
        return self.server.sql(statements, self.name, user)

    def value(self, query: str) -> Any:
        (row,) = self.sql(query)
        (value,) = row.values()
        return value

    def pgbench_command(self, *flags: str) -> list[str]:
        return [program("pgbench"), *flags, self.url()]

    def pgbench(self, *flags: str) -> None:
        run_command(self.pgbench_command(*flags), timeout=600)
