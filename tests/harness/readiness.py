"""What tests of watermarks, readiness and checks share."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from harness.node import Node, Row


def ms(text: str) -> int:
    at = datetime.fromisoformat(text)
    return round(at.replace(tzinfo=at.tzinfo or UTC).timestamp() * 1000)


def send(node: Node, topic: str, *rows: Row) -> None:
    reply = node.post(f"/api/v1/tables/{topic}/records", data="\n".join(map(json.dumps, rows)))
    assert reply.ok, reply.text


def mark(
    node: Node,
    at: str | int | None,
    since: str | int | None = None,
    *,
    source: str = "shop",
    tables: Any = ("t",),
    loading: Any = (),
) -> Any:
    at, since = (ms(time) if isinstance(time, str) else time for time in (at, since))
    body = {"watermark_ms": at, "since_ms": since, "tables": tables, "loading": loading}
    reply = node.post(f"/api/v1/watermarks/{source}", json=body)
    assert reply.ok, reply.text
    return reply.json()


def watermark(node: Node, topic: str = "t") -> Any:
    return node.get(f"/api/v1/tables/{topic}").json()["watermark"]


def readiness(node: Node, topic: str = "t") -> Any:
    return node.get(f"/api/v1/tables/{topic}").json()["readiness"]


def states(node: Node, topic: str = "t") -> dict[str, str]:
    return {partition["name"]: partition["state"] for partition in readiness(node, topic)["partitions"]}


def is_ready(node: Node, topic: str, until: str, wait_ms: int = 300) -> bool:
    reply = node.post("/api/v1/wait", json={"tables": [topic], "until": until, "wait_ms": wait_ms})
    assert reply.ok, reply.text
    return bool(reply.json()["reached"])


def await_ready(node: Node, topic: str, until: str) -> None:
    node.run("wait", topic, "--until", until, "--timeout", "25s")


@contextmanager
def failing_commits(node: Node, topic: str = "t") -> Iterator[None]:
    """Puts a file in the place of the table's folder of data."""
    folder = Path(node.table(topic, "lake").location().removeprefix("file://")) / "data"
    aside = folder.rename(folder.with_name("aside"))
    folder.touch()
    yield
    folder.unlink()
    aside.rename(folder)
