"""SQL over tables whose nested fields were renamed, dropped and promoted.

PyIceberg writes the tables, and the test stands in for the node: it serves their metadata, and speaks
the protocol of src/workers/channel.h to a real worker.
"""

import json
import os
import socket
import struct
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import load_file_io
from pyiceberg.partitioning import UNPARTITIONED_PARTITION_SPEC
from pyiceberg.schema import Schema
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.table.update import update_table_metadata
from pyiceberg.types import (
    DoubleType,
    FloatType,
    IntegerType,
    ListType,
    LongType,
    MapType,
    NestedField,
    StringType,
    StructType,
)

from harness.environment import TARN

HEADER = struct.Struct("<cI")
CHANNEL_DESCRIPTOR = 3


class Uncommitted(NoopCatalog):
    """Keeps a table's metadata only in its handle."""

    def commit_table(self, table, requirements, updates):
        metadata = update_table_metadata(table.metadata, updates)
        return CommitTableResponse(metadata=metadata, metadata_location=table.metadata_location)


class Lake:
    """One table, `t`, and a worker that can read it."""

    def __init__(self, folder):
        self.folder = folder
        lake = self

        class Catalog(BaseHTTPRequestHandler):
            def do_GET(self):
                assert self.path == "/v1/live/namespaces/default/tables/t?flat"
                self.send_response(200)
                self.end_headers()
                metadata = json.loads(lake.table.metadata.model_dump_json())
                answer = {"metadata": metadata, "metadata-location": lake.table.metadata_location}
                self.wfile.write(json.dumps(answer).encode())

        self.server = HTTPServer(("127.0.0.1", 0), Catalog)
        threading.Thread(target=self.server.serve_forever, args=[0.01]).start()
        ours, theirs = socket.socketpair()
        with ours, theirs:
            options = [f"--server=127.0.0.1:{self.server.server_port}", f"--store={folder}"]
            options += [f"--scratch={folder}/scratch", f"--memory={1 << 30}"]
            self.worker = os.posix_spawn(
                TARN,
                [TARN, "worker", *options],
                os.environ,
                file_actions=[(os.POSIX_SPAWN_DUP2, theirs.fileno(), CHANNEL_DESCRIPTOR)],
            )
            self.channel = ours.makefile("rwb")

    def close(self):
        self.server.shutdown()
        self.server.server_close()
        self.channel.close()
        assert os.waitpid(self.worker, 0)[1] == 0

    def create(self, *fields):
        location = f"file://{self.folder}/t"
        schema = Schema(*fields)
        metadata = new_table_metadata(schema, UNPARTITIONED_PARTITION_SPEC, UNSORTED_SORT_ORDER, location)
        file = f"{location}/metadata/unwritten.json"
        self.table = Table(("default", "t"), metadata, file, load_file_io(), Uncommitted("test"))

    def append(self, *rows):
        self.table.append(pa.Table.from_pylist(list(rows), self.table.schema().as_arrow()))

    def sql(self, query):
        work = b"sql\0\0" + json.dumps({"query": query}).encode()
        self.channel.write(HEADER.pack(b"W", len(work)) + work)
        self.channel.flush()
        answer = b""
        while (header := HEADER.unpack(self.channel.read(HEADER.size)))[0] == b"O":
            answer += self.channel.read(header[1])
        assert self.channel.read(header[1]) == b"\0\0"
        return json.loads(answer)["rows"]


@pytest.fixture
def lake(tmp_path):
    lake = Lake(tmp_path)
    yield lake
    lake.close()


def pair(first_id):
    return StructType(NestedField(first_id, "a", IntegerType()), NestedField(first_id + 1, "b", StringType()))


def test_columns_follow_their_ids(lake):
    lake.create(
        NestedField(1, "x", IntegerType()), NestedField(2, "y", FloatType()), NestedField(3, "z", LongType())
    )
    lake.append({"x": 1, "y": 0.5, "z": 7})
    with lake.table.update_schema() as update:
        update.update_column("x", LongType()).update_column("y", DoubleType()).delete_column("z")
    lake.table.update_schema().rename_column("x", "id").commit()
    lake.table.update_schema().add_column("z", LongType()).add_column("x", StringType()).commit()
    lake.append({"id": 2**40, "y": 0.1, "z": 8, "x": "new"})

    assert lake.sql("FROM t ORDER BY id") == [[1, 0.5, None, None], [2**40, 0.1, 8, "new"]]
    assert lake.sql("SELECT id FROM t WHERE id < 5 AND y = 0.5 AND z IS NULL") == [[1]]
    assert lake.sql("EXPLAIN FROM t WHERE id > 5")[0][3:5] == [1, 1]


def test_nested_fields_follow_their_ids(lake):
    lake.create(
        NestedField(1, "id", LongType()),
        NestedField(2, "s", pair(10)),
        NestedField(3, "l", ListType(20, pair(21), element_required=False)),
        NestedField(4, "m", MapType(30, StringType(), 31, pair(32), value_required=False)),
    )
    old = {"a": 1, "b": "old"}
    lake.append({"id": 1, "s": old, "l": [old, None], "m": {"k": old}}, {"id": 2, "l": [], "m": {}})
    for parent in ("s", "l.element", "m.value"):
        lake.table.update_schema().delete_column(f"{parent}.b").commit()
        lake.table.update_schema().rename_column(f"{parent}.a", "b").commit()
        lake.table.update_schema().add_column((*parent.split("."), "a"), StringType()).commit()
    new = {"b": 3, "a": "new"}
    lake.append({"id": 3, "s": new, "l": [new], "m": {"k": new}})

    moved = {"b": 1, "a": None}
    assert lake.sql("FROM t ORDER BY id") == [
        [1, moved, [moved, None], {"k": moved}],
        [2, None, [], {}],
        [3, new, [new], {"k": new}],
    ]
    assert lake.sql("SELECT id FROM t WHERE s.b = 1") == [[1]]


def test_a_struct_outlives_all_of_its_first_fields(lake):
    lake.create(NestedField(1, "id", LongType()), NestedField(2, "s", pair(10)))
    lake.append({"id": 1, "s": {"a": 1, "b": "x"}}, {"id": 2})
    lake.table.update_schema().add_column(("s", "c"), LongType()).commit()
    lake.table.update_schema().delete_column("s.a").delete_column("s.b").commit()

    assert lake.sql("FROM t ORDER BY id") == [[1, {"c": None}], [2, None]]


def test_a_worker_refuses_to_run_without_a_node(tmp_path):
    options = [f"--store={tmp_path}", f"--scratch={tmp_path}", "--memory=1000"]
    done = subprocess.run([TARN, "worker", *options], capture_output=True, text=True)
    assert done.returncode == 1
    assert "tarn serve" in done.stderr


def test_files_that_are_read_by_name_give_true_statistics(node):
    """DuckDB plans with the bounds of all files together, and takes some aggregates from them."""
    long = "z" * 100
    for rows in (
        [{"id": 5, "text": long + "a", "user": 1}],
        [{"id": -(2**40), "text": long, "late": 7}],
        [{"id": 2**40}],
    ):
        node.produce("t", rows)
        node.flush("t")
    node.run("alter", "t", "--add", "current_date long")
    query = (
        "SELECT min(id), max(id), min(text), max(text), count(late), max(late), count(t.current_date) FROM t"
    )
    for flags in ([], ["--at", str(node.table("t").snapshots()[-1].snapshot_id)]):
        columns = query.replace(", count(t.current_date)", "") if flags else query
        [row] = node.sql(columns, *flags)
        assert list(row.values()) == [-(2**40), 2**40, long, long + "a", 1, 7, 0][: 6 if flags else 7]
        assert len(node.sql("SELECT id FROM t WHERE late IS NULL GROUP BY id", *flags)) == 2
