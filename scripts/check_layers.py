"""Checks that a folder under src/ includes only its own headers and those of the rows below it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "src"
ROWS = [
    "cli",
    "node",
    "kafka http pg jobs",
    "flows audit erasure",
    "table sql client mirror cdc slices",
    "stream formats scheduler access",
    "auth",
    "catalog registry workers",
    "journal iceberg index",
    "records avro protobuf parquet outside",
    "storage metastore columns tls",
    "base",
]
DEPTH = {folder: depth for depth, row in enumerate(ROWS) for folder in row.split()}
INCLUDE = re.compile(r'\s*#\s*include\s*["<]([^/">]+)/')


def violations(path: Path) -> Iterator[str]:
    name = path.relative_to(SOURCES.parent)
    folder = name.parts[1]
    if folder not in DEPTH:
        yield f'{name}: "{folder}" is in none of the rows in {Path(__file__).name}'
        return
    for number, line in enumerate(path.read_text().splitlines(), 1):
        included = match[1] if (match := INCLUDE.match(line)) else folder
        if included == "..":
            yield f"{name}:{number}: write the path from src/"
        elif included != folder and included in DEPTH and DEPTH[included] <= DEPTH[folder]:
            yield f'{name}:{number}: "{folder}" may not include "{included}", which is not below it'


def main() -> int:
    paths = sorted(path for path in SOURCES.rglob("*") if path.suffix in {".c", ".cc", ".h"})
    found = [violation for path in paths for violation in violations(path)]
    for violation in found:
        print(violation, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
