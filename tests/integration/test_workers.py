"""A query that crashes, runs away or loses its client costs one worker, and never the node."""

import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.node import wait_until

pytestmark = pytest.mark.unmaintained

ENDLESS = "SELECT sum(range) FROM range(1e15::BIGINT)"
BUSY = 'tarn_workers{state="busy"}'


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def resident_bytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


def exits(node, reason):
    return node.metrics()[f'tarn_worker_exits_total{{reason="{reason}"}}']


def send(node, query):
    """A connection that has asked, and reads nothing."""
    body = f'{{"query": "{query}"}}'
    host, port = node.http.split(":")
    connection = socket.create_connection((host, int(port)))
    head = f"POST /api/v1/sql HTTP/1.1\r\nHost: {node.http}\r\nContent-Type: application/json\r\n"
    connection.sendall(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
    return connection


def test_a_worker_starts_on_demand_and_stays_warm(node):
    assert node.workers() == []
    node.sql("SELECT 1")
    (worker,) = node.workers()
    node.cli("sql", "SELECT nope", status=1)
    node.sql("SELECT 2")
    assert node.workers() == [worker]


def test_an_idle_worker_ends(start_node):
    node = start_node("--set", "worker.idle=100ms")
    node.sql("SELECT 1")
    wait_until(lambda: not node.workers())
    assert exits(node, "idle") == 1
    assert node.sql("SELECT 2 AS a") == [{"a": 2}]


def test_a_killed_worker_fails_only_its_query(node):
    with ThreadPoolExecutor() as pool:
        for _ in range(3):
            answer = pool.submit(node.cli, "sql", ENDLESS, status=1)
            wait_until(lambda: node.metrics()[BUSY] == 1)
            os.kill(node.workers()[0], signal.SIGKILL)
            assert "the worker was ended by signal 9" in answer.result().stderr
    assert exits(node, "crash") == 3
    assert node.sql("SELECT 1 AS a") == [{"a": 1}]


def test_time_limit(start_node):
    node = start_node("--set", "worker.time-limit=200ms")
    assert "time limit of 0.2 s" in node.cli("sql", ENDLESS, status=1).stderr
    assert node.post("/api/v1/sql", json={"query": ENDLESS}).status_code == 413
    wait_until(lambda: not node.workers())


def test_memory_limit(start_node):
    # A sanitized build would hold on to what DuckDB frees.
    node = start_node("--set", "worker.memory=200MiB", environment={"ASAN_OPTIONS": "quarantine_size_mb=0"})
    counted_by_duckdb = "SELECT len(list(range)) FROM range(1e10::BIGINT)"
    not_counted = "SELECT len(repeat('x', 4000000000 - range)) FROM range(2)"
    for query in (counted_by_duckdb, not_counted):
        error = node.cli("sql", query, status=1).stderr
        assert "memory limit of 200 MiB" in error
        assert "worker.memory" in error

    spills = "SELECT count(*) AS n FROM (SELECT DISTINCT range, repeat('x', 40) FROM range(3000000))"
    assert node.sql(spills) == [{"n": 3000000}]


def test_the_queue_is_bounded_and_a_lost_client_frees_its_place(start_node):
    node = start_node("--set", "worker.count=1", "--set", "worker.queue=1")
    with send(node, ENDLESS) as running, ThreadPoolExecutor() as pool:
        wait_until(lambda: node.metrics()[BUSY] == 1)
        with send(node, ENDLESS):
            wait_until(lambda: node.metrics()["tarn_worker_queue"] == 1)
            assert node.post("/api/v1/sql", json={"query": "SELECT 1"}).status_code == 503
        wait_until(lambda: node.metrics()["tarn_worker_queue"] == 0)

        waiting = pool.submit(node.sql, "SELECT 1 AS a")
        wait_until(lambda: node.metrics()["tarn_worker_queue"] == 1)
        running.close()
        assert waiting.result() == [{"a": 1}]
    assert exits(node, "cancelled") == 1


def test_workers_end_with_the_node(node):
    for end, is_warm in ((node.kill, False), (node.kill, True), (node.stop, True)):
        if is_warm:
            node.sql("SELECT 1")
        with send(node, ENDLESS):
            wait_until(lambda: node.metrics()[BUSY] == 1)
            (worker,) = node.workers()
            end()
            wait_until(lambda pid=worker: not is_running(pid))
        node.start()


def test_a_large_result_streams_through_a_small_node(node):
    node.sql("SELECT 1")
    before = resident_bytes(node.pid)
    with send(node, "SELECT repeat('x', 1000) FROM range(1e12::BIGINT)") as connection:
        received = 0
        while received < 100 << 20:
            received += len(connection.recv(1 << 16))
        # While this client reads nothing, others are served.
        assert node.sql("SELECT 1 AS a") == [{"a": 1}]
        assert resident_bytes(node.pid) - before < 16 << 20
    wait_until(lambda: exits(node, "cancelled") == 1)


def test_a_failure_after_the_first_rows_is_not_taken_for_the_end(node):
    query = "SELECT if(range < 1000000, range, error('too far')) AS n FROM range(2000000)"
    done = node.cli("sql", query, "--output", "csv", status=1)
    assert done.stdout.startswith("n\r\n0\r\n1\r\n")
    assert "the result is incomplete: Invalid Input Error: too far" in done.stderr
