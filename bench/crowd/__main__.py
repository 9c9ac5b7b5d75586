"""Measures a node with 4,000 tables and 2,000 connections, then kills it. See docs/benchmarks.md."""

import argparse
import asyncio
import resource
import statistics
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import measure
import usage
from crowd.clients import Crowd
from figures import Figures, print_figures
from harness.node import Node, wait_until

KEYED_ONE_IN = 5  # of the active tables
MEMORY_MIB_MAX = 1024
READY_SECONDS_MAX = 5
IDLE_SECONDS = 20
REST_SECONDS = 65  # A table gives up its buffers a minute after its last commit.
PATIENCE_SECONDS = 600
PAGES = {
    "the API's list of tables": "/api/v1/tables",
    "the list of jobs": "/api/v1/jobs",
    "the catalog's list": "/v1/lake/namespaces/crowd/tables",
    "metrics": "/metrics",
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench-crowd", description=__doc__)
    parser.add_argument("--tables", type=int, default=4000, help="(default 4000)")
    parser.add_argument("--active", type=int, default=500, help="each has four connections (default 500)")
    parser.add_argument("--seconds", type=int, default=180, help="of traffic (default 180)")
    options = parser.parse_args()
    if not 0 < options.active <= options.tables or options.seconds < 5:
        parser.error("--active must be from 1 to --tables, and --seconds at least 5")
    return options


def create(node: Node, topics: Sequence[str], keyed: Sequence[str]) -> None:
    def create_one(topic: str) -> None:
        settings = {"tarn.key": "event_id"} if topic in keyed else {}
        node.post("/api/v1/tables", json={"name": topic, "settings": settings}).raise_for_status()

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create_one, topics))


def total(node: Node, metric: str) -> float:
    return sum(value for name, value in node.metrics().items() if name.partition("{")[0] == metric)


def wait_for_zero(node: Node, *metrics: str) -> None:
    def is_zero() -> bool:
        time.sleep(0.25)
        return not any(total(node, metric) for metric in metrics)

    wait_until(is_zero, PATIENCE_SECONDS, " and ".join(metrics))


def time_page(node: Node, path: str) -> float:
    start = time.monotonic()
    node.get(path).raise_for_status()
    return (time.monotonic() - start) * 1000


def time_pages(node: Node) -> Figures:
    figures = {
        f"{name}, ms": statistics.median(time_page(node, path) for _ in range(5))
        for name, path in PAGES.items()
    }
    admin, start = node.admin(), time.monotonic()
    admin.list_topics(timeout=PATIENCE_SECONDS)
    return figures | {"Kafka's list of topics, ms": (time.monotonic() - start) * 1000}


def watch(node: Node, seconds: int) -> Figures:
    """The node's memory is the kernel's high-water mark; that of its workers is sampled."""
    Path(f"/proc/{node.pid}/clear_refs").write_text("5")
    start, cpu, own_cpu = (
        time.monotonic(),
        usage.cpu_seconds(node.pid),
        total(node, "process_cpu_seconds_total"),
    )
    workers_kib, slowest = 0, 0.0
    while time.monotonic() - start < seconds:
        workers_kib = max(workers_kib, sum(usage.status(pid, "VmRSS") for pid in node.workers()))
        slowest = max(slowest, time_page(node, "/healthz"))
        time.sleep(0.5)
    cpu, took = usage.cpu_seconds(node.pid) - cpu, time.monotonic() - start
    metrics = node.metrics()
    own_cpu = metrics["process_cpu_seconds_total"] - own_cpu
    return {
        "connections": metrics["tarn_kafka_connections"] + metrics["tarn_http_connections"],
        "node's peak memory, MiB": usage.status(node.pid, "VmHWM") / 1024,
        "workers' peak memory, MiB": workers_kib / 1024,
        "node, % of a core": own_cpu / took * 100,
        "workers, % of a core": max(0, cpu - own_cpu) / took * 100,
        "slowest health check, ms": slowest,
        "file handles": usage.handles(node.pid),
        "oldest record not in lake, s": max(v for name, v in metrics.items() if "commit_lag_seconds" in name),
        "longest wait of a job, s": max([0, *(v for name, v in metrics.items() if "job_lag" in name)]),
    } | time_pages(node)


async def fill(crowd: Crowd, topics: Sequence[str]) -> None:
    await asyncio.gather(*(crowd.fill(topics[start::20]) for start in range(20)))


async def work_until_killed(node: Node, crowd: Crowd, active: Sequence[str], seconds: int) -> Figures:
    kinds = (crowd.producer, crowd.producer, crowd.consumer, crowd.watcher)
    clients = [asyncio.create_task(kind(topic)) for topic in active for kind in kinds]
    crowd.latencies.clear()
    figures = await asyncio.to_thread(watch, node, seconds)
    for client in clients:
        if client.done():
            client.result()
    node.kill()
    await asyncio.gather(*clients, return_exceptions=True)
    p50, p99 = measure.percentiles_ms(crowd.latencies)
    return figures | {"acknowledgement p50, ms": p50, "acknowledgement p99, ms": p99}


def recover(node: Node, crowd: Crowd, keyed: Sequence[str]) -> Figures:
    start = time.monotonic()
    node.start()
    ready = time.monotonic() - start
    asyncio.run(crowd.fill(keyed[:1]))
    produced = time.monotonic() - start
    wait_for_zero(node, "tarn_table_commit_lag_seconds")
    committed = time.monotonic() - start
    peak_kib = usage.status(node.pid, "VmHWM")
    rows = {table["name"]: table["committed_rows"] for table in node.get("/api/v1/tables").json()["tables"]}
    for topic, acknowledged in crowd.acknowledged.items():
        count = (
            node.get(f"/api/v1/tables/{topic}").json()["offsets"][0]["end"] if topic in keyed else rows[topic]
        )
        if not acknowledged <= count <= crowd.sent[topic]:
            raise RuntimeError(f"{topic} has {count} records, and {acknowledged} were acknowledged")
    return {
        "node's peak memory, MiB": peak_kib / 1024,
        "ready, s": ready,
        "first acknowledgement, s": produced,
        "every table committed, s": committed,
    }


def run(node: Node, options: argparse.Namespace) -> None:
    topics = [f"crowd.t{number}" for number in range(options.tables)]
    active = topics[: options.active]
    keyed = active[::KEYED_ONE_IN]
    crowd = Crowd(node)
    measure.say(f"node {node.pid}: making {len(topics):,} tables, with a commit each")
    create(node, topics, keyed)
    asyncio.run(fill(crowd, topics))
    wait_for_zero(node, "tarn_table_commit_lag_seconds", "tarn_job_lag_seconds")
    time.sleep(REST_SECONDS)
    measure.say("idle")
    idle = watch(node, IDLE_SECONDS)
    measure.say("busy")
    busy = asyncio.run(work_until_killed(node, crowd, active, options.seconds))
    recovery = recover(node, crowd, keyed)
    heading = f"{len(topics):,} tables, {len(active):,} of them active, on {measure.machine()}"
    print_figures(heading, {"idle": idle, "busy": busy, "after kill -9": recovery}, peer="")
    if busy["node's peak memory, MiB"] + busy["workers' peak memory, MiB"] > MEMORY_MIB_MAX:
        raise RuntimeError(f"the node and its workers took over {MEMORY_MIB_MAX:,} MiB")
    if recovery["ready, s"] > READY_SECONDS_MAX:
        raise RuntimeError(f"the node took over {READY_SECONDS_MAX} s to be ready")


def main() -> None:
    options = parse_options()
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with measure.program(), tempfile.TemporaryDirectory(prefix="tarn-crowd-") as folder:
        node = Node(Path(folder))
        try:
            node.start()
            run(node, options)
        finally:
            node.close()


if __name__ == "__main__":
    main()
