"""A table's files, in a folder or on S3, and those that its metadata names."""

import os
import tempfile
import time
import uuid
from collections.abc import Mapping
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path
from typing import Any, cast

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.table import StaticTable, Table

OLD_SECONDS = 4 * 86_400

# An Iceberg client's properties for this process's S3 server, while that runs.
S3_PROPERTIES: dict[str, str] = {}


def path(uri: str) -> Path:
    """For a URI on S3, an object with the same methods, which no other library can open: see `local`."""
    if not uri.startswith("s3://"):
        return Path(uri.removeprefix("file://"))
    from upath import UPath  # Slow to import.

    options = {
        "endpoint_url": S3_PROPERTIES["s3.endpoint"],
        "key": S3_PROPERTIES["s3.access-key-id"],
        "secret": S3_PROPERTIES["s3.secret-access-key"],
    }
    return cast(Path, UPath(uri, use_listings_cache=False, **options))


def uri(file: Path) -> str:
    return f"file://{file}" if isinstance(file, Path) else str(file)


@cache
def _copies() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="tarn-copies-")


def local(location: str) -> str:
    """The path of the file with this URI, or of a copy that lasts as long as the process."""
    if isinstance(file := path(location), Path):
        return str(file)
    copy = Path(_copies().name, f"{uuid.uuid4()}{file.suffix}")
    copy.write_bytes(file.read_bytes())
    return str(copy)


def under(folder: Path, pattern: str = "*") -> set[Path]:
    """The files at any depth whose names match."""
    if isinstance(folder, Path):
        found = {Path(parent, name) for parent, _, names in os.walk(folder) for name in names}
    else:
        found = {path(f"s3://{name}") for name in folder.fs.find(f"{folder.path}/")} - {folder}
    return {file for file in found if fnmatch(file.name, pattern)}


def folders_in(folder: Path) -> set[str]:
    """Their names. On S3 a folder is there while it holds an object, whatever the server lists."""
    if isinstance(folder, Path):
        return {each.name for each in folder.glob("*") if each.is_dir()}
    return {file.relative_to(folder).parts[0] for file in under(folder) if file.parent != folder}


def is_gone(folder: Path) -> bool:
    return folder.name not in folders_in(folder.parent)


def write_parquet(rows: pa.Table, file: Path, options: Mapping[str, Any] | None = None) -> int:
    """`options` are pyarrow's. Returns the size."""
    content = pa.BufferOutputStream()
    pq.write_table(rows, content, **(options or {}))
    if isinstance(file, Path):
        file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(data := content.getvalue().to_pybytes())
    return len(data)


def static_table(metadata_uri: str) -> Table:
    """As an engine reads it with no catalog."""
    return StaticTable.from_metadata(metadata_uri, S3_PROPERTIES)


def named_files(table: Table) -> set[Path]:
    uris = {table.metadata_location, *(entry.metadata_file for entry in table.metadata.metadata_log)}
    for snapshot in table.snapshots():
        uris.add(snapshot.manifest_list)
        for manifest in snapshot.manifests(table.io):
            uris.add(manifest.manifest_path)
            uris |= {entry.data_file.file_path for entry in manifest.fetch_manifest_entry(table.io)}
    return set(map(path, uris))


def stored_files(table: Table) -> set[Path]:
    return under(path(table.location()))


def make_old(*paths: Path) -> None:
    """Older than the default tarn.orphan-age. Objects on S3 keep their time."""
    then = time.time() - OLD_SECONDS
    for each in (each for each in paths if isinstance(each, Path)):
        with suppress(FileNotFoundError):
            os.utime(each, (then, then), follow_symlinks=False)
