"""Makes an archive: data folders with every stored format that TARN_BINARY writes, and what a reader
must find in them. docs/formats.md says when. It needs PostgreSQL."""

import hashlib
import json
import socket
import tarfile
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Any
from unittest import mock

from harness import environment, files, flows, mirroring, publishing, readiness, recovery, schemas
from harness.node import TIMEOUT_SECONDS, Node, wait_until
from harness.postgres import Postgres
from harness.recovery import fill_keyed, put
from harness.rest_mock import RestMock
from upgrade import formats, later
from upgrade.place import ARCHIVES, NEUTRAL, place, rows, snapshots

FLOWS = ["double", "totals", "split", "positive"]
TABLES = ["events", "two", "three", "expired", "typed", "adopted", "far", "published", "timed", "doubled"]
TABLES += ["totals", "side.odd", "shop.items", "two__changelog", "two__dead_letters"]
TOPICS = ["events", "two", "bulk", "typed", "far", "low"]


def offload(node: Node) -> None:
    node.create("bulk", {"tarn.table": "false"})
    while node.metrics()["tarn_offload_objects"] == 0:
        node.produce("bulk", [b"x" * 30_000] * 3, {"batch.size": 40_000})


def make_tables(node: Node) -> None:
    fill_keyed(node, "two")
    fill_keyed(node, "three", version=3)
    node.produce("two", [b"not JSON"])
    node.create("events", {"tarn.columns": "id long, was long"}, partitions=2)
    for number in range(3):
        node.produce("events", [{"id": number, "was": number}], partition=number % 2)
        node.flush("events")
    node.run("alter", "events", "--rename", "was", "v")
    node.run("compact", "events")

    fill_keyed(node, "expired")
    put(node, "expired", [1], 12)
    node.run("tag", "expired", "early", "--drop")
    node.run("alter", "expired", "--set", "tarn.max-snapshots=1")
    node.run("compact", "expired")

    node.produce("typed", [schemas.avro_writer(node, schemas.record(id="long"))({"id": 1})])
    put(node, "timed", [1], 1)
    readiness.mark(node, "2024-06-01T10:00:00", tables=["timed"])
    node.run("macro", "--sql", "CREATE MACRO twice(x) AS 2 * x")
    node.run("view", "low", "--sql", "SELECT * FROM events WHERE id < 2")


def make_jobs(node: Node) -> None:
    node.run(
        "pipeline",
        "double",
        "--from",
        "events",
        "--into",
        "doubled",
        "--sql",
        "SELECT twice(id) AS id FROM events",
    )
    node.run("view", "totals", "--materialized", "--sql", "SELECT v, count(*) AS n FROM two GROUP BY v")
    node.run("route", "split", "--from", "two", "--to", "if(id % 2 = 1, 'side.odd', 'side.even')")
    node.run("check", "positive", "--on", "events", "--sql", "FROM events WHERE id < 0")
    flows.catch_up(node, *FLOWS)


def seen_from_here(uri: str, root: Path) -> Path:
    return root / files.path(uri).relative_to(NEUTRAL)


def reach_outside(node: Node, apart: Node, root: Path) -> None:
    """Those systems are gone when the archive is read, so their jobs are paused."""
    for topic in ("far", "given"):
        put(apart, topic, range(3), 1)
        apart.flush(topic)
    given = apart.get("/v1/lake/namespaces/default/tables/given").json()["metadata-location"]
    node.run("adopt", "adopted", given, "--key", "id")
    put(node, "adopted", [1], 2)
    node.run("mirror", "old", apart.kafka, "--topics", "far")
    mirroring.wait_level(node, apart, "far")
    with RestMock() as catalog, mock.patch("harness.rest_mock.path", lambda uri: seen_from_here(uri, root)):
        node.create("published", {"tarn.columns": "id long", "tarn.publish": catalog.url})
        publishing.publish(node, "published", {"id": 1})
    with Postgres() as server:
        database = server.database()
        database.sql(
            "CREATE TABLE items (id int PRIMARY KEY, v int); INSERT INTO items VALUES (1, 1), (2, 1)"
        )
        node.run("cdc", "shop", database.url())
        wait_until(lambda: node.cli("sql", "FROM shop.items", status=None).returncode == 0)
        database.sql("UPDATE items SET v = 2 WHERE id = 2")
        wait_until(lambda: {"id": 2, "v": 2} in rows(node, "shop.items"))
        for job in ("shop", "old", "publish:published"):
            node.run("jobs", "pause", job)


def transact(node: Node) -> Any:
    """One that commits, one that aborts, and one that stays open for as long as its producer lives."""
    producer = node.producer({"transactional.id": "steady"})
    producer.init_transactions(TIMEOUT_SECONDS)
    for number, end in [(10, producer.commit_transaction), (-1, producer.abort_transaction), (-2, None)]:
        producer.begin_transaction()
        producer.produce("events", json.dumps({"id": number, "v": 0}), partition=0)
        producer.flush(TIMEOUT_SECONDS)
        if end:
            end(TIMEOUT_SECONDS)
    return producer


def join_group(node: Node) -> None:
    with closing(node.consumer("members")) as consumer:
        consumer.subscribe(["two"])
        wait_until(lambda: consumer.poll(0.1))
    recovery.commit_offset(node, "readers", "two", 7)


def in_records(node: Node) -> set[formats.Version]:
    (letter,) = node.consume("two__dead_letters")
    return {
        ("changelog", json.loads(node.consume("two__changelog")[0].value())["source"]["version"]),
        ("dead-letter", int(dict(letter.headers())["tarn.version"])),
        ("cdc-record", node.consume("shop.items")[0].value()[0]),
    }


def describe(node: Node) -> dict[str, Any]:
    return {
        "names": recovery.names(node),
        "rows": {table: rows(node, table) for table in TABLES},
        "history": {
            table: {each: rows(node, table, "--at", each) for each in snapshots(node, table)}
            for table in ("events", "two", "three")
        },
        "records": {topic: recovery.records(node, topic) for topic in TOPICS},
        "jobs": sorted(
            job["name"] for job in node.get("/api/v1/jobs").json()["jobs"] if job["kind"] != "maintenance"
        ),
    }


def fill(node: Node, apart: Node, root: Path) -> dict[str, Any]:
    commands = node.run("--help").split()
    offload(node)
    node.stop()
    place(node, root, "tarn", "journal.segment-bytes=64KiB", "live.lease=10s")
    node.start()
    make_tables(node)
    make_jobs(node)
    reach_outside(node, apart, root)
    join_group(node)
    if "erase" in commands:
        later.erase_and_drop(node)
    producer = transact(node)
    # After the last checkpoint, and in no commit.
    node.run("hold", "three", "--for", "1h")
    put(node, "three", [50], 12)
    flows.catch_up(node, "totals", "split")
    expected = describe(node) | {
        "has_backup": "backup" in commands,
        "has_users": "user" in commands,
        "has_erased": "erase" in commands,
    }
    versions = in_records(node)
    if expected["has_backup"]:
        recovery.back_up(node, root / "backup")
    if expected["has_users"]:
        later.add_users(node)
    node.kill()
    del producer
    apart.stop()
    return expected | {"formats": formats.by_key(versions | formats.in_folder(root))}


def pack(root: Path, archive: Path) -> None:
    private = [str(path).encode() for path in (root.parent, environment.ROOT)]
    private.append(f'"{socket.gethostname()}"'.encode())

    def keep(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        if Path(member.name).name in ("scratch", "staging", "live"):
            return None
        content = (root / member.name).read_bytes() if member.isfile() else b""
        assert not any(text in content for text in private), f"{member.name} names this machine"
        member.uid = member.gid = 0
        member.uname = member.gname = ""
        member.mtime = int(member.mtime)
        return member

    with tarfile.open(archive, "w:xz") as tar:
        for path in sorted(root.iterdir()):
            tar.add(path, path.name, filter=keep)


def main() -> None:
    environment.isolate()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary) / NEUTRAL.name
        root.mkdir()
        with closing(Node(root.parent / "a")) as node, closing(Node(root.parent / "b")) as apart:
            place(node, root, "tarn", "journal.hot-bytes=1MiB").start()
            place(apart, root, "apart").start()
            expected = fill(node, apart, root)
        (root / "expected.json").write_text(json.dumps(expected))
        digest = hashlib.sha256(json.dumps(expected["formats"]).encode()).hexdigest()[:8]
        archive = ARCHIVES / f"{len(expected['formats'])}-formats-{digest}.tar.xz"
        pack(root, archive)
    found = {(key, number) for key, numbers in expected["formats"].items() for number in numbers}
    print(f"{archive.relative_to(environment.ROOT)}: {archive.stat().st_size} bytes")
    print("it lacks:", formats.by_key(formats.in_docs() - found - formats.FLEETING) or "nothing")


if __name__ == "__main__":
    main()
