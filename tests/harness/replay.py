"""Gets a topic's records past their retention, so that consumers are served from its table."""

from collections.abc import Mapping
from typing import Any

from harness.node import Node, wait_until


def create(node: Node, topic: str, configs: Mapping[str, str] | None = None, partitions: int = 1) -> None:
    node.create(topic, {"retention.ms": "1", "delete.retention.ms": "1", **(configs or {})}, partitions)


def offsets(node: Node, topic: str) -> list[dict[str, Any]]:
    found: list[dict[str, Any]] = node.get(f"/api/v1/tables/{topic}").json()["offsets"]
    return found


def expire(node: Node, *topics: str) -> None:
    """Returns once no record of these topics has its exact bytes."""
    for topic in topics:
        node.flush(topic)

    def are_gone() -> bool:
        ends = (each for topic in topics for each in offsets(node, topic))
        return all(each.get("exact_start", each["start"]) == each["end"] for each in ends)

    wait_until(are_gone, what="retention to pass")


def forget(node: Node) -> None:
    """Empties the cache of rebuilt batches."""
    node.stop()
    node.start()
