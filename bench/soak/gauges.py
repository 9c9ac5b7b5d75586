"""What the soak samples, and the rule by which it is level."""

import os
import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path

import usage
from figures import Figures
from harness.node import Node

GROWTH_MAX = 1.10
DISK = "data folder, MB"


def _files(folder: Path) -> Iterator[tuple[tuple[str, ...], int]]:
    for parent, _, names in os.walk(folder):
        for name in names:
            path = Path(parent, name)
            try:
                yield path.relative_to(folder).parts, path.stat().st_size
            except FileNotFoundError:
                continue  # It was deleted meanwhile.


def sample(node: Node) -> Figures:
    files = list(_files(node.data))
    tables = [(parts, size) for parts, size in files if parts[0] == "store" and parts[1] != "offloaded"]
    metadata = [size for parts, size in tables if "metadata" in parts]
    workers = node.workers()
    return {
        "node memory, MB": usage.status(node.pid, "VmRSS") / 1e3,
        "workers' memory, MB": sum(usage.status(pid, "VmRSS") for pid in workers) / 1e3,
        "node file handles": usage.handles(node.pid),
        "workers' file handles": sum(usage.handles(pid) for pid in workers),
        "node threads": usage.status(node.pid, "Threads"),
        "Iceberg metadata, MB": sum(metadata) / 1e6,
        "Iceberg metadata files": len(metadata),
        "data and delete files": len(tables) - len(metadata),
        "all other files": len(files) - len(tables),
        "journal, MB": sum(size for parts, size in files if parts[0] == "journal") / 1e6,
        "metastore, MB": sum(size for parts, size in files if parts[0].startswith("meta")) / 1e6,
        DISK: sum(size for _, size in files) / 1e6,
    }


def thirds(samples: Sequence[Figures]) -> dict[str, Figures]:
    """The first third of a run is its warm-up. Means, since most gauges are saw teeth."""
    count = len(samples) // 3
    middle, last = (
        {title: statistics.mean(one[title] for one in part) for title in samples[0]}
        for part in (samples[-2 * count : -count], samples[-count:])
    )
    return {
        "middle third": middle,
        "last third": last,
        "ratio": {title: last[title] / middle[title] for title in last},
        "peak": {title: max(one[title] for one in samples) for title in last},
    }
