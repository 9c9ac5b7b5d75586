"""Commits files that a test has written itself, as an engine that writes deletes would."""

import uuid
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import (
    DataFile,
    DataFileContent,
    FileFormat,
    ManifestContent,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    ManifestWriterV2,
    write_manifest_list,
)
from pyiceberg.table import Table
from pyiceberg.table.refs import SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot, Summary
from pyiceberg.table.update import AddSnapshotUpdate, SetSnapshotRefUpdate
from pyiceberg.typedef import Record

from harness.files import path, write_parquet
from harness.node import Row


class _DeleteWriter(ManifestWriterV2):
    def content(self) -> ManifestContent:
        return ManifestContent.DELETES

    @property
    def _meta(self) -> dict[str, str]:
        return {**super()._meta, "content": "deletes"}


def store(
    table: Table,
    rows: pa.Table,
    partition: Sequence[Any] = (),
    options: Mapping[str, Any] | None = None,
    **described: Any,
) -> DataFile:
    """Writes a file in the table's folder. `options` are pyarrow's, and `described` a DataFile's."""
    uri = f"{table.location()}/data/foreign-{uuid.uuid4()}.parquet"
    size = write_parquet(rows, path(uri), options)
    return describe(table, uri, rows.num_rows, partition, **{"file_size_in_bytes": size} | described)


def describe(
    table: Table, uri: str, row_count: int, partition: Sequence[Any] = (), **described: Any
) -> DataFile:
    spec_id = described.pop("spec_id", table.spec().spec_id)
    facts: dict[str, Any] = {
        "content": DataFileContent.DATA,
        "file_path": uri,
        "file_format": FileFormat.PARQUET,
        "partition": Record(*partition),
        "record_count": row_count,
    }
    file = DataFile.from_args(**facts | described)
    file.spec_id = spec_id
    return file


def data(table: Table, rows: list[Row], partition: Sequence[Any] = (), **described: Any) -> DataFile:
    return store(table, pa.Table.from_pylist(rows, schema_to_pyarrow(table.schema())), partition, **described)


def equality_deletes(
    table: Table, columns: Sequence[str], rows: list[Row], partition: Sequence[Any] = (), **described: Any
) -> DataFile:
    """`columns` are dotted paths."""
    keys = pa.Table.from_pylist(rows, schema_to_pyarrow(table.schema().select(*columns)))
    ids = [table.schema().find_field(column).field_id for column in columns]
    facts: dict[str, Any] = {"content": DataFileContent.EQUALITY_DELETES, "equality_ids": ids}
    return store(table, keys, partition, **facts | described)


def _write_manifest(table: Table, snapshot_id: int, files: list[DataFile]) -> ManifestFile:
    output = table.io.new_output(f"{table.location()}/metadata/{uuid.uuid4()}.avro")
    kind = ManifestWriterV2 if files[0].content == DataFileContent.DATA else _DeleteWriter
    with kind(table.specs()[files[0].spec_id], table.schema(), output, snapshot_id, "deflate") as writer:
        for file in files:
            writer.add(ManifestEntry.from_args(status=ManifestEntryStatus.ADDED, data_file=file))
    return writer.to_manifest_file()


def commit(table: Table, *files: DataFile) -> None:
    """Adds the files in one snapshot of a format 2 table."""
    table.refresh()
    snapshot_id, sequence = table.metadata.new_snapshot_id(), table.metadata.next_sequence_number()
    groups: dict[tuple[int, bool], list[DataFile]] = {}
    for file in files:
        groups.setdefault((file.spec_id, file.content == DataFileContent.DATA), []).append(file)
    manifests = [_write_manifest(table, snapshot_id, group) for group in groups.values()]
    parent = table.current_snapshot()
    parent_id = parent.snapshot_id if parent else None
    uri = f"{table.location()}/metadata/snap-{snapshot_id}.avro"
    with write_manifest_list(
        2, table.io.new_output(uri), snapshot_id, parent_id, sequence, "deflate"
    ) as writer:
        writer.add_manifests(manifests + (parent.manifests(table.io) if parent else []))
    snapshot = Snapshot.model_validate(
        {
            "snapshot-id": snapshot_id,
            "parent-snapshot-id": parent_id,
            "sequence-number": sequence,
            "manifest-list": uri,
            "summary": Summary(Operation.OVERWRITE),
            "schema-id": table.schema().schema_id,
        }
    )
    main = SetSnapshotRefUpdate.model_validate(
        {"ref-name": "main", "type": SnapshotRefType.BRANCH, "snapshot-id": snapshot_id}
    )
    table.catalog.commit_table(table, (), (AddSnapshotUpdate(snapshot=snapshot), main))
    table.refresh()
