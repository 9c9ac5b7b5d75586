"""What the tests of backup, restore, verify and rebuild share."""

import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from confluent_kafka import TopicPartition
from pyiceberg.manifest import clear_manifest_cache

from harness import clients
from harness.environment import TARN
from harness.node import SANITIZER_REPORT, TIMEOUT_SECONDS, Node, Row

KEYED = {"tarn.key": "id", "tarn.sequence": "v", "tarn.columns": "id long, v long"}


def tarn(*arguments: str | Path, status: int = 0, environment: Mapping[str, str] | None = None) -> Any:
    """A command that needs no node. Gives its report, or its error."""
    command = [str(word) for word in (TARN, *arguments, "--json")]
    done = clients.run_command(
        command, status=status, timeout=200, environment=os.environ | dict(environment or {})
    )
    assert not SANITIZER_REPORT.search(done.stderr), done.stderr
    return json.loads(done.stdout or done.stderr.splitlines()[-1])


def refusal(*arguments: str | Path, environment: Mapping[str, str] | None = None) -> str:
    error = tarn(*arguments, status=1, environment=environment)["error"]
    return f"{error['message']} {error.get('hint', '')}"


def back_up(node: Node, folder: Path) -> Any:
    return tarn("backup", folder, "--server", node.url)


def fingerprint(folder: Path) -> dict[str, str]:
    """Every name under it, with a hash of each file."""
    return {
        str(path.relative_to(folder)): hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
        for path in folder.rglob("*")
    }


def flip(file: Path, at: int | None = None) -> None:
    """One byte, in the middle unless told otherwise."""
    content = bytearray(file.read_bytes())
    content[len(content) // 2 if at is None else at] ^= 0x55
    file.write_bytes(content)


def put(node: Node, topic: str, ids: range | list[int], v: int) -> None:
    node.produce(topic, [{"id": number, "v": v} for number in ids])


def fill_keyed(node: Node, topic: str, version: int = 2) -> None:
    """With deletes, a tag, and a tombstone for key 0 at v=10."""
    node.create(topic, KEYED | {"format-version": str(version)})
    put(node, topic, range(20), 10)
    node.flush(topic)
    node.run("tag", topic, "early")
    node.produce(topic, [({"id": 0}, None), *({"id": number, "v": 11} for number in range(3, 9))])
    node.flush(topic)


def plain(rows: list[Row]) -> list[Row]:
    """Without tarn's own columns, in a fixed order."""
    return sorted(({name: value for name, value in row.items() if name[0] != "_"} for row in rows), key=repr)


def history(node: Node, topic: str) -> Any:
    """The rows of each snapshot as PyIceberg reads them, and the tags."""
    clear_manifest_cache()
    table = node.table(topic, "lake")
    rows = {
        str(each.snapshot_id): plain(table.scan(snapshot_id=each.snapshot_id).to_arrow().to_pylist())
        for each in table.snapshots()
    }
    return {"rows": rows, "refs": {name: ref.snapshot_id for name, ref in table.refs().items()}}


def records(node: Node, topic: str) -> list[list[Any]]:
    return [
        [each.partition(), each.offset(), (each.value() or b"").decode("latin-1")]
        for each in node.consume(topic, {"isolation.level": "read_committed"})
    ]


def commit_offset(node: Node, group: str, topic: str, offset: int) -> None:
    consumer = node.consumer(group)
    consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
    consumer.close()


def committed_offset(node: Node, group: str, topic: str) -> int:
    consumer = node.consumer(group)
    try:
        return consumer.committed([TopicPartition(topic, 0)], TIMEOUT_SECONDS)[0].offset
    finally:
        consumer.close()


def names(node: Node) -> list[str]:
    return sorted(table["name"] for table in node.get("/api/v1/tables").json()["tables"])
