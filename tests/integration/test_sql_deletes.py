"""SQL leaves out the rows that position deletes and deletion vectors name."""

import json
import random

import pytest

pytestmark = pytest.mark.unmaintained

FORMATS = pytest.mark.parametrize("version", ["2", "3"])


def create(node, version, **settings):
    base = {"tarn.key": "id", "tarn.commit-interval": "1h", "format-version": version}
    node.create("t", base | {f"tarn.{name.replace('_', '-')}": value for name, value in settings.items()})


def table(node, query="FROM t"):
    return sorted(node.sql(query), key=lambda row: row["id"])


@FORMATS
@pytest.mark.parametrize("partition_by", ["", "p"])
def test_every_state_of_a_changing_table_reads_right(node, version, partition_by):
    create(node, version, columns="id long, p int, v long", partition_by=partition_by)
    generator = random.Random(7)
    model = {}
    for step, size in enumerate([6000, 2500, 3, 40, 1, 700, 5, 5, 3000, 2]):
        records = []
        for _ in range(size):
            key = generator.randrange(5000)
            row = {"id": key, "p": generator.randrange(4), "v": step} if generator.random() < 0.8 else None
            records.append(({"id": key}, row))
            model[key] = row
        node.produce("t", records)
        if step % 3 != 2:
            node.flush("t")
        rows = [row for _, row in sorted(model.items()) if row]
        assert table(node) == rows
        assert node.sql("SELECT count(*) AS n FROM t") == [{"n": len(rows)}]
        assert table(node, "FROM t WHERE p = 1 AND v = 0") == [r for r in rows if (r["p"], r["v"]) == (1, 0)]
        assert node.sql("FROM t ORDER BY id DESC LIMIT 3") == rows[:-4:-1]
        assert json.loads(node.run("describe", "t", "--json"))["rows"] == len(rows)


@FORMATS
def test_a_deleted_row_takes_no_part_in_a_query(node, version):
    create(node, version)
    node.produce("t", [{"id": 1, "n": "5"}, {"id": 2, "n": "6"}, {"id": 9, "n": "not a number"}])
    node.flush("t")
    node.produce("t", [({"id": 9}, None)])
    assert node.sql("SELECT id FROM t WHERE n::INT = 5") == [{"id": 1}]
    assert node.sql("SELECT id FROM t WHERE n::INT = id + 4 ORDER BY id") == [{"id": 1}, {"id": 2}]
    assert node.sql("SELECT max(id) AS id FROM t") == [{"id": 2}]
    assert node.sql("SELECT count(*) AS n FROM t a, t b") == [{"n": 4}]
    assert node.sql("FROM t WHERE id = 9") == []


@FORMATS
def test_pruning_counts_data_files(node, version):
    create(node, version, columns="id long, p int", partition_by="p")
    node.produce("t", [{"id": key, "p": key % 5} for key in range(100)])
    node.flush("t")
    node.produce("t", [({"id": key}, None) for key in range(50)])
    node.flush("t")
    counts, _ = node.sql("FROM t WHERE p = 3", "--explain")
    assert (counts["files_read"], counts["files_skipped"]) == (1, 4)
    assert [row["id"] for row in table(node, "FROM t WHERE p = 3")] == list(range(53, 100, 5))


def test_the_row_id_of_format_3_is_no_column(node):
    create(node, "3")
    for value in (1, 2):
        node.produce("t", [{"id": 1, "v": value}])
        node.flush("t")
    assert node.sql("FROM t") == [{"id": 1, "v": 2}]
    assert [row["column_name"] for row in node.sql("DESCRIBE t")] == ["id", "v"]
