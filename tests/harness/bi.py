"""A node's PostgreSQL port, and the stock clients of it."""

import os
import socket
import struct
import subprocess
from typing import Any

import psycopg

from harness import clients
from harness.node import TIMEOUT_SECONDS, Node, reserve_port


class PgPort:
    """Give `flag` to the node."""

    def __init__(self) -> None:
        self._holder = reserve_port()
        self.port: int = self._holder.getsockname()[1]
        self.flag = f"--pg=127.0.0.1:{self.port}"
        self.node: Node

    def settings(self, **more: Any) -> dict[str, Any]:
        return {"host": "127.0.0.1", "port": self.port, "user": "ann", "dbname": "tarn", **more}

    def connect(self, autocommit: bool = True, **more: Any) -> psycopg.Connection[Any]:
        return psycopg.connect(autocommit=autocommit, **self.settings(**more))

    def psql(self, *arguments: str, status: int = 0, **more: Any) -> subprocess.CompletedProcess[str]:
        target = psycopg.conninfo.make_conninfo(**self.settings(**more))
        command = ["psql", "--no-psqlrc", "--no-password", "--set=ON_ERROR_STOP=1", target, *arguments]
        return clients.run_command(command, status=status, environment=os.environ | {"LC_ALL": "C.UTF-8"})

    def close(self) -> None:
        self._holder.close()


class Wire:
    """A client that sends whatever it is told to."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self._input = self.socket.makefile("rb")

    def send(self, kind: bytes, body: bytes = b"") -> None:
        self.socket.sendall(kind + struct.pack(">i", len(body) + 4) + body)

    def start(self, version: int = 3 << 16) -> list[tuple[bytes, bytes]]:
        self.send(b"", struct.pack(">i", version) + b"user\0ann\0\0")
        return self.read()

    def read(self) -> list[tuple[bytes, bytes]]:
        """The messages up to ReadyForQuery, a challenge or the end."""
        messages = []
        while header := self._input.read(5):
            kind, body = header[:1], self._input.read(struct.unpack(">i", header[1:])[0] - 4)
            messages.append((kind, body))
            if kind == b"Z" or (kind == b"R" and body != bytes(4)):
                break
        return messages

    def close(self) -> None:
        self._input.close()
        self.socket.close()
