"""What goes on around a job that follows a database in a fault test: traffic, an audit and kill -9."""

import os
import signal
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, Protocol

import requests

from harness.follower import Follower
from harness.node import Node, wait_until


class Server(Protocol):
    def kill(self) -> None: ...
    def start(self) -> None: ...


@contextmanager
def running(*tasks: tuple[Any, ...]) -> Iterator[None]:
    """A task is a function and its arguments, to which this adds an event that tells it to end."""
    done = threading.Event()
    with ThreadPoolExecutor(len(tasks)) as pool:
        futures = [pool.submit(task[0], *task[1:], done) for task in tasks]
        try:
            yield
        finally:
            done.set()
    for future in futures:
        future.result()


def keep_running(command: list[str], done: threading.Event) -> None:
    """Starts it again whenever it has lost its server."""
    while not done.wait(0.2):
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            while process.poll() is None and not done.wait(0.1):
                pass
            process.kill()


def audit(follower: Follower, sums: list[tuple[int, int]], done: threading.Event) -> None:
    """Adds the count and the total of "accounts" in each live read that succeeds."""
    while not done.wait(0.1):
        with suppress(requests.RequestException):
            if (rows := follower.read("accounts")) is not None:
                sums.append((len(rows), sum(row["balance"] for row in rows)))


def kill_worker(node: Node, server: Server) -> None:
    for pid in wait_until(node.workers, 120, "a worker"):
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def kill_node(node: Node, server: Server) -> None:
    node.restart()


def kill_server(node: Node, server: Server) -> None:
    server.kill()
    server.start()


KILLS = [kill_worker, kill_node, kill_server]
