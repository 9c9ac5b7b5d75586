"""What tests of publishing ask of a node."""

import json
from typing import Any

from harness.node import Node, wait_until

Job = dict[str, Any]


def jobs(node: Node) -> dict[str, Job]:
    """Those that publish or withdraw a table, by name."""
    return {job["name"]: job for job in node.get("/api/v1/jobs").json()["jobs"] if job["kind"] == "publish"}


def settle(node: Node, timeout: float = 30) -> None:
    """Waits until every commit so far is published, and every withdrawal done."""
    try:
        wait_until(
            lambda: all(
                job["state"] == "idle" and not job["name"].startswith("un") for job in jobs(node).values()
            ),
            timeout,
        )
    except TimeoutError:
        raise AssertionError(f"publishing is not done: {jobs(node)}") from None


def commit(node: Node, topic: str, *records: Any) -> None:
    lines = "".join(f"{json.dumps(record)}\n" for record in records)
    reply = node.post(
        f"/api/v1/tables/{topic}/records", data=lines, headers={"Content-Type": "application/x-ndjson"}
    )
    assert reply.ok, reply.text
    node.flush(topic)


def publish(node: Node, topic: str, *records: Any) -> None:
    commit(node, topic, *records)
    settle(node)


def await_state(node: Node, name: str, state: str) -> Job:
    def in_state() -> Job | None:
        job = jobs(node).get(name)
        return job if job and job["state"] == state else None

    job = wait_until(in_state, what=f"{name} to be {state}")
    assert job
    return job


def retry(node: Node, topic: str) -> None:
    """Ends the back-off, and waits for success."""
    node.run("jobs", "rerun", f"publish:{topic}")
    settle(node)
