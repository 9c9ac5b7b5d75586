"""A compaction made with pyarrow, which a test hands to the node at a moment of its own choosing."""

import random
import struct
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import requests
from pyiceberg.avro.file import AvroFile
from pyiceberg.conversions import to_bytes
from pyiceberg.expressions import AlwaysTrue
from pyiceberg.io.pyarrow import ArrowScan, _read_deletes
from pyiceberg.manifest import DataFile
from pyiceberg.table import FileScanTask, Table
from pyiceberg.types import StructType

from harness.files import local, path, write_parquet
from harness.node import Node, Row

LINEAGE_IDS = {"_row_id": 2147483540, "_last_updated_sequence_number": 2147483539}
DELETED_STATUS = 2


def _named(record: Any, kind: Any) -> Any:
    if not isinstance(kind, StructType) or record is None:
        return record
    return {field.name: _named(record[i], field.field_type) for i, field in enumerate(kind.fields)}


def _read_avro(table: Table, uri: str) -> list[Row]:
    """With format 3's fields, which PyIceberg's own classes leave out."""
    with AvroFile[Any](table.io.new_input(uri)) as file:
        return [_named(record, file.schema.as_struct()) for record in file]


def _inherited_lineage(table: Table) -> dict[str, tuple[int, int]]:
    """Each data file's first row id and sequence number."""
    head = table.current_snapshot()
    found = {}
    for manifest in _read_avro(table, head.manifest_list) if head else []:
        next_id = manifest["first_row_id"]
        for entry in _read_avro(table, manifest["manifest_path"]) if manifest["content"] == 0 else []:
            file = entry["data_file"]
            if entry["status"] == DELETED_STATUS:
                continue
            if file["first_row_id"] is None:
                file["first_row_id"], next_id = next_id, next_id + file["record_count"]
            sequence = entry["sequence_number"] or manifest["sequence_number"]
            found[file["file_path"]] = (file["first_row_id"], sequence)
    return found


def _add_lineage(rows: pa.Table, uri: str, first_id: int, sequence: int) -> pa.Table:
    stored = pq.ParquetFile(local(uri))
    inherited = [range(first_id, first_id + len(rows)), [sequence] * len(rows)]
    for (name, field_id), defaults in zip(LINEAGE_IDS.items(), inherited, strict=True):
        values = pa.chunked_array([pa.array(defaults, pa.int64())])
        if name in stored.schema_arrow.names:
            values = stored.read([name])[name].fill_null(values)
        rows = rows.append_column(
            pa.field(name, pa.int64(), metadata={"PARQUET:field_id": str(field_id)}), values
        )
    return rows


@dataclass
class Input:
    file: DataFile
    rows: pa.Table  # Deleted ones too, and in format 3 with their lineage.
    live: list[int]


def read_inputs(table: Table) -> list[Input]:
    lineage = _inherited_lineage(table) if table.format_version >= 3 else {}
    scan = ArrowScan(table.metadata, table.io, table.schema(), AlwaysTrue())
    inputs = []
    for task in table.scan().plan_files():
        uri = task.file.file_path
        rows = scan.to_table([FileScanTask(task.file)]).cast(table.schema().as_arrow())
        deleted: set[int] = set()
        for file in task.delete_files:
            deleted.update(_read_deletes(table.io, file).get(uri, pa.array([])).to_pylist())
        live = [position for position in range(len(rows)) if position not in deleted]
        inputs.append(Input(task.file, _add_lineage(rows, uri, *lineage[uri]) if lineage else rows, live))
    return inputs


def rows_with_lineage(table: Table) -> list[Row]:
    rows = [(each.rows.to_pylist(), each.live) for each in read_inputs(table)]
    return [all_rows[position] for all_rows, live in rows for position in live]


def _numbers(*numbers: int) -> bytes:
    out = bytearray()
    for number in numbers:
        rest = number << 1 ^ number >> 63
        while rest > 127:
            out.append(rest & 127 | 128)
            rest >>= 7
        out.append(rest)
    return bytes(out)


def _strings(strings: Iterable[bytes | None]) -> bytes:
    return b"".join(_numbers(-1) if each is None else _numbers(len(each)) + each for each in strings)


def _crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    return crc ^ 0xFFFFFFFF


class Rewrite:
    """Merges the chosen files of each partition. With `chance` it shuffles their rows.

    The object that describes it is as src/table/rewrite_format.c specifies.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        choose: Callable[[list[Input]], list[Input]] = list,
        chance: random.Random | None = None,
    ) -> None:
        self._node, self._topic = node, topic
        self._table = table = node.table(topic, "lake")
        self._inputs = choose(read_inputs(table))
        self.outputs: list[str] = []
        self._descriptions = b""
        self._origins: list[int] = []  # Of the outputs' rows, counted through all the inputs.

        partitions = defaultdict(list)
        start = 0
        for each in self._inputs:
            if each.live:
                partitions[each.file.spec_id, each.file.partition].append((each, start))
            start += len(each.rows)
        for members in partitions.values():
            self._write_output(members, chance)
        body = self._describe_files() + self._describe_map(start)
        self.uri = f"{table.location()}/metadata/{uuid.uuid4()}.rewrite"
        path(self.uri).write_bytes(body + struct.pack("<I", _crc32c(body)))

    def _write_output(self, members: list[tuple[Input, int]], chance: random.Random | None) -> None:
        table, first = self._table, members[0][0].file
        rows = pa.concat_tables(each.rows.take(each.live) for each, _ in members)
        origins = [start + position for each, start in members for position in each.live]
        order = chance.sample(range(len(rows)), len(rows)) if chance else list(range(len(rows)))
        self._origins += [origins[row] for row in order]
        self.outputs.append(f"{table.location()}/data/merged-{uuid.uuid4()}.parquet")
        options = {"store_decimal_as_integer": True, "store_schema": False}
        size = write_parquet(rows.take(order), path(self.outputs[-1]), options)

        fields = table.specs()[first.spec_id].partition_type(table.schema()).fields
        values: list[tuple[Any, Any]] = [
            (field.field_type, first.partition[i]) for i, field in enumerate(fields)
        ]
        self._descriptions += _numbers(len(rows), size, -1, first.spec_id)
        self._descriptions += _strings(
            None if value is None else to_bytes(kind, value) for kind, value in values
        )
        self._descriptions += _numbers(0, 0)

    def _describe_files(self) -> bytes:
        metadata = self._table.metadata
        paths = [each.file.file_path for each in self._inputs] + self.outputs
        return b"".join(
            [
                b"TARNRWR1",
                _strings([str(metadata.table_uuid).encode()]),
                _numbers(
                    metadata.current_snapshot_id or -1, metadata.current_schema_id, metadata.last_column_id
                ),
                _numbers(len(self._inputs), len(self.outputs), 0),
                _strings(each.encode() for each in paths),
                _numbers(*(len(each.rows) for each in self._inputs)),
                self._descriptions,
            ]
        )

    def _describe_map(self, input_rows: int) -> bytes:
        kept = sum(1 << origin for origin in self._origins).to_bytes((input_rows + 63) // 64 * 8, "little")
        if self._origins == sorted(self._origins):
            return b"\1" + kept
        order = sorted(range(len(self._origins)), key=self._origins.__getitem__)
        return b"\2" + kept + struct.pack(f"<{len(order)}I", *order)

    def send(self) -> requests.Response:
        return self._node.post(f"/api/v1/tables/{self._topic}/rewrites", json={"uri": self.uri})
