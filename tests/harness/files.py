"""A table's files on disk, and those that its metadata names."""

import os
import time
from contextlib import suppress
from pathlib import Path

from pyiceberg.table import Table

OLD_SECONDS = 4 * 86_400


def path(uri: str) -> Path:
    return Path(uri.removeprefix("file://"))


def named_files(table: Table) -> set[Path]:
    uris = {table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        uris.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            uris.add(manifest.manifest_path)
            uris |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
    return set(map(path, uris))


def stored_files(table: Table) -> set[Path]:
    return {Path(folder, name) for folder, _, names in os.walk(path(table.location())) for name in names}


def make_old(*paths: Path) -> None:
    """Older than the default tarn.orphan-age."""
    then = time.time() - OLD_SECONDS
    for each in paths:
        with suppress(FileNotFoundError):
            os.utime(each, (then, then), follow_symlinks=False)
