"""Nodes that see a temporary folder as /srv, so that their files name no path of this machine."""

from pathlib import Path
from typing import Any

from harness import recovery
from harness.node import Node

NEUTRAL = Path("/srv")
ARCHIVES = Path(__file__).parent / "archives"
# However old an archive is, nothing in it expires while it is read.
LASTING = ("retention.ms=-1", "delete.retention.ms=3650d", "tarn.maintenance=false")


def launcher(root: Path) -> list[str]:
    return ["unshare", "-rm", "sh", "-c", f'mount --bind "$0" {NEUTRAL} && exec "$@"', str(root)]


def place(node: Node, root: Path, name: str, *settings: str) -> Node:
    """`tarn` has the usual layout. `apart` has a storage of its own, and `tarn` mirrors it."""
    node.launcher = launcher(root)
    node.environment.pop("TARN_STORAGE", None)
    node.data = NEUTRAL / name
    where = f"storage={NEUTRAL}/lake" if name == "apart" else f"storage.roots={NEUTRAL}/lake"
    node.flags = [word for setting in (where, *LASTING, *settings) for word in ("--set", setting)]
    return node


def rows(node: Node, table: str, *flags: str) -> list[Any]:
    return recovery.plain(node.sql(f"FROM {table}", *flags))


def snapshots(node: Node, table: str) -> list[str]:
    metadata = node.get(f"/v1/lake/namespaces/default/tables/{table}").json()["metadata"]
    return [str(each["snapshot-id"]) for each in metadata["snapshots"]]
