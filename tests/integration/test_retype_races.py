"""Writes and rollbacks that cross a column's rewrite must not turn its values to nulls."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.exceptions import BadRequestError, CommitFailedException
from pyiceberg.io.pyarrow import _dataframe_to_data_files

from harness.evolving import TOPIC, alter, commit, read, type_of
from harness.files import path, under

pytestmark = pytest.mark.unmaintained


def lake(node):
    return node.table(TOPIC, "lake")


def write_files(node, *rows):
    table = lake(node)
    frame = pa.Table.from_pylist(list(rows), table.schema().as_arrow())
    return list(_dataframe_to_data_files(table.metadata, frame, table.io))


def append_files(node, files):
    """As an engine's retry does it: the same files, on the newest version of the table."""
    with lake(node).transaction() as transaction, transaction.update_snapshot().fast_append() as append:
        for file in files:
            append.append_data_file(file)


@pytest.mark.parametrize("kind", [{}, {"tarn.key": "id"}], ids=["plain", "keyed"])
def test_files_written_before_a_retype_are_a_conflict(node, kind):
    node.create(
        TOPIC, {"tarn.columns": "id long, v long, gone long", "commit.retry.num-retries": "0", **kind}
    )
    commit(node, {"id": 1, "v": 10})
    stale = write_files(node, {"id": 2, "v": 20})
    harmless = write_files(node, {"id": 3, "gone": 1})
    alter(node, "--retype", "v", "double", "--drop", "gone")

    with pytest.raises(CommitFailedException, match='before column "v" was retyped'):
        append_files(node, stale)
    append_files(node, harmless)
    append_files(node, write_files(node, {"id": 2, "v": 20.5}))
    assert read(node) == [{"id": 1, "v": 10}, {"id": 2, "v": 20.5}, {"id": 3}]


def test_only_tarn_rolls_back_past_a_retype(node):
    node.create(TOPIC, {"tarn.columns": "id long, v long"})
    commit(node, {"id": 1, "v": 10})
    before = lake(node).current_snapshot().snapshot_id
    alter(node, "--retype", "v", "double")
    after = lake(node).current_snapshot().snapshot_id
    commit(node, {"id": 2, "v": 0.5})

    with pytest.raises(BadRequestError, match='before column "v" was retyped'):
        lake(node).manage_snapshots().rollback_to_snapshot(before).commit()
    lake(node).manage_snapshots().rollback_to_snapshot(after).commit()
    assert read(node) == [{"id": 1, "v": 10}]
    node.run("rollback", TOPIC, "--to", str(before))
    assert (type_of(node, "v"), read(node)) == ("long", [{"id": 1, "v": 10}])


def test_a_column_that_comes_back_during_a_retype_keeps_its_values(node):
    node.create(TOPIC, {"tarn.columns": "id long, v long, w long", "tarn.partition-by": "id"})
    count = 40
    rows = [{"id": number, "v": 1, "w": 2} for number in range(count)]
    commit(node, *rows)
    whole = lake(node).current_snapshot().snapshot_id
    alter(node, "--drop", "w")
    data = path(lake(node).location()) / "data"
    with ThreadPoolExecutor() as pool:
        retype = pool.submit(alter, node, "--retype", "v", "double")
        while len(under(data, "*.parquet")) == count and not retype.done():
            pass
        stopped = node.workers()
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        try:
            node.run("rollback", TOPIC, "--to", str(whole))
        finally:
            for pid in stopped:
                os.kill(pid, signal.SIGCONT)
        retype.result()
    assert read(node) == rows
