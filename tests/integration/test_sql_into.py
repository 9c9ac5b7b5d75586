"""`tarn sql --into`: backfills, merges and overwrites, each in one commit."""

import datetime
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor, wait
from decimal import Decimal

import pytest

from harness import wait_until
from harness.environment import TARN
from harness.files import under
from harness.traffic import Traffic, check_keyed, filled

HELD = {"tarn.commit-interval": "1h"}


@pytest.fixture
def node(start_node):
    return start_node("--set", "tarn.maintenance=false")


def into(node, topic, query, *flags):
    return json.loads(node.run("sql", query, "--into", topic, "--json", *flags))


def rows(node, topic, warehouse="lake"):
    return sorted(map(filled, node.rows(topic, warehouse)), key=lambda row: row["id"])


def held_ms(node, topic):
    return node.get(f"/api/v1/tables/{topic}").json()["held_ms"]


def test_a_new_table_gets_the_types_of_the_result_in_one_commit(node):
    query = """SELECT 1 AS id, sum(2) AS total, 1.50 AS price, 0.5::FLOAT AS ratio, 'é' AS "it's", true AS ok,
        DATE '2024-02-29' AS day, TIMESTAMPTZ '2024-06-01 10:00:00+02' AS seen, 'ab'::BLOB AS bytes,
        [[1], NULL] AS nest, {'x': 1, 'y z': ['a']} AS geo, MAP {'k': {'n': 2}} AS props,
        INTERVAL 1 DAY AS span"""
    assert into(node, "web.all", query, "--dry-run")["rows"] == 1
    assert node.get("/api/v1/tables/web.all").status_code == 404
    assert "wrote 1 row to a new table" in node.run("sql", query, "--into", "web.all")

    table = node.table("web.all", "lake")
    assert len(table.snapshots()) == 1
    assert [str(field.field_type) for field in table.schema().fields[:9]] == [
        *("int", "long", "decimal(3, 2)", "float", "string", "boolean", "date", "timestamptz", "binary")
    ]
    assert rows(node, "web.all") == [
        {
            **{"id": 1, "total": 2, "price": Decimal("1.50"), "ratio": 0.5, "it's": "é", "ok": True},
            "day": datetime.date(2024, 2, 29),
            "seen": datetime.datetime(2024, 6, 1, 8, tzinfo=datetime.UTC),
            **{"bytes": b"ab", "nest": [[1], None], "geo": {"x": 1, "y z": ["a"]}},
            **{"props": [("k", {"n": 2})], "span": "1 day"},
        }
    ]
    node.produce("web.all", [{"id": 2}])
    assert [row["id"] for row in rows(node, "web.all", "live")] == [1, 2]


def test_columns_match_by_name_and_new_ones_need_evolve(node):
    node.create("events", HELD | {"tarn.partition-by": "day"})
    node.produce("events", [{"id": 1, "geo": {"x": 1}, "note": "a"}])
    query = "SELECT {'y': 3, 'X': 2} AS geo, '2' AS ID, DATE '2024-01-02' AS day, NULL AS note"
    assert into(node, "events", query)["added_columns"] == ["geo.y", "day"]
    assert rows(node, "events") == [
        {"id": 1, "geo": {"x": 1, "y": None}, "note": "a"},
        {"id": 2, "geo": {"x": 2, "y": 3}, "day": datetime.date(2024, 1, 2)},
    ]
    assert [field.name for field in node.table("events", "lake").spec().fields] == ["day"]
    assert len(node.consume("events")) == 1

    node.run("alter", "events", "--columns", "day date", "--set", "tarn.evolve=false")
    assert '"note"' in node.cli("sql", "SELECT 'x' AS notes", "--into", "events", status=1).stderr
    into(node, "copy", "SELECT id, _kafka FROM events")
    node.produce("copy", [{"id": 3}])
    assert node.sql("SELECT _kafka.offset AS o FROM copy ORDER BY id") == [{"o": 0}, {"o": None}, {"o": 0}]


COLUMNS = """id long, small int, price decimal(5,2), ratio float, real double, day date, at timestamp,
    text string, code fixed[2], tags list<int>, geo struct<x: int>, props map<string, int>"""
EXACT = [
    ("small", "10.0", 10),
    ("small", "'42'", 42),
    ("price", "0.1::DOUBLE", Decimal("0.10")),
    ("real", "10", 10.0),
    ("day", "TIMESTAMP '2024-01-02'", datetime.date(2024, 1, 2)),
    ("at", "'2024-01-02T03:04:05'", datetime.datetime(2024, 1, 2, 3, 4, 5)),
    ("text", "7", "7"),
    ("code", "'ab'", b"ab"),
    ("tags", "[1.0, NULL]", [1, None]),
    ("props", "MAP {1: 2.0}", [("1", 2)]),
]
LOSSY = [
    ("small", "10.5"),
    ("small", "'1.5'"),
    ("small", "2147483648"),
    ("small", "DATE '2024-01-01'"),
    ("price", "1.234"),
    ("price", "'1.234'"),
    ("price", "1000"),
    ("ratio", "0.1::DOUBLE"),
    ("real", "9007199254740993"),
    ("day", "'2024-01-02 03:00'"),
    ("day", "'infinity'::DATE"),
    ("at", "TIMESTAMP_NS '2024-01-01 00:00:00.000000001'"),
    ("text", "'\\xff'::BLOB"),
    ("text", "[1]"),
    ("code", "'abc'"),
    ("tags", "[1.5]"),
    ("geo", "{'x': 'a'}"),
    ("geo", "1"),
    ("props", "MAP {'a': 0.5}"),
]


def test_values_convert_only_without_loss(node):
    node.create("typed", {"tarn.columns": COLUMNS})
    for column, value in LOSSY:
        reply = node.post("/api/v1/tables/typed/into", json={"query": f'SELECT {value} AS "{column}"'})
        assert reply.status_code == 400, (column, value, reply.text)
        assert reply.json()["error"]["message"].startswith(f'column "{column}'), (value, reply.text)
    assert not node.table("typed", "lake").snapshots()
    for id, (column, value, _) in enumerate(EXACT):
        into(node, "typed", f'SELECT {id} AS id, {value} AS "{column}"')
    assert rows(node, "typed") == [{"id": id, column: value} for id, (column, _, value) in enumerate(EXACT)]


def test_a_failure_leaves_nothing(node, tmp_path):
    (tmp_path / "note").write_text("a file of the host")
    node.create("orders", {"tarn.key": "id", "tarn.columns": "id long, v int", "format-version": "3"})
    late_null = "SELECT nullif(range, 9000) AS id, 1 AS extra FROM range(10000)"
    for topic, query, complaint in [
        ("orders", late_null, "table's key"),
        ("orders", "SELECT 1 AS v", "table's key"),
        ("orders", "SELECT 1 AS id, 2 AS ID", "two columns"),
        ("orders", "SELECT 1 AS id, (1, 2) AS pair", "no names"),
        ("orders", "SELECT 1 AS id, 2 AS _row_id", "_row_id"),
        ("orders", "SELECT 1 AS id; SELECT 2 AS id", "one query"),
        ("orders", "CREATE TABLE t AS SELECT 1 AS id", ""),
        ("orders", f"FROM read_text('{tmp_path}/note') SELECT 1 AS id", "read_text"),
        ("fresh", "SELECT CASE WHEN range = 9000 THEN error('late') END AS id FROM range(10000)", "late"),
        ("bad name", "SELECT 1 AS id", "name"),
    ]:
        assert complaint in node.cli("sql", query, "--into", topic, status=1).stderr, query
    flags = ("--into", "orders", "--overwrite")
    assert "no partitions" in node.cli("sql", "SELECT 1 AS id", *flags, "partitions", status=1).stderr
    node.cli("sql", "SELECT 1 AS id", *flags, "everything", status=2)
    node.cli("sql", "SELECT 1 AS id", "--dry-run", status=2)

    table = node.table("orders", "lake")
    assert not table.snapshots() and table.schema().column_names == ["id", "v"]
    assert not under(node.store, "*.parquet")
    assert node.get("/api/v1/tables/fresh").status_code == 404
    assert held_ms(node, "orders") == 0
    node.produce("orders", [{"id": 1}])
    node.flush("orders")
    node.cli("sql", "SELECT 1 AS op", "--into", "orders__changelog", status=1)


@pytest.mark.parametrize("merge", ["replace", "partial"])
def test_a_keyed_table_merges(node, merge):
    node.create("orders", HELD | {"tarn.key": "id", "tarn.merge": merge})
    into(node, "orders", "SELECT 1::BIGINT AS id, 'a' AS note, 1 AS v")
    node.produce("orders", [{"id": 2, "note": "b", "v": 1}, {"id": 3, "note": "c", "v": 1}])
    assert into(node, "orders", "FROM (VALUES (2, 5), (4, 4), (4, 5)) t(id, v)")["mode"] == "merge"
    kept = {"note": "b"} if merge == "partial" else {}
    expected = [{"id": 1, "note": "a", "v": 1}, {"id": 2, "v": 5} | kept, {"id": 3, "note": "c", "v": 1}]
    check_keyed(node, "orders", [*expected, {"id": 4, "v": 5}])


@pytest.mark.parametrize("settings", [{}, {"tarn.key": "id"}, {"tarn.key": "id", "format-version": "3"}])
def test_overwriting_partitions_is_exact_across_specs(node, settings):
    node.create("events", HELD | settings | {"tarn.columns": "id long, day int, v int"})
    for first, layout in ((0, "bucket(2, id)"), (10, "day"), (20, None)):
        node.produce("events", [{"id": first + n, "day": n % 3, "v": 0} for n in range(6)])
        if layout:
            node.run("alter", "events", "--partition-by", layout)
    node.flush("events")
    if settings:
        node.produce("events", [({"id": id}, None) for id in (0, 1, 20, 21)])
    before = rows(node, "events", "live")

    arguments = ("FROM (VALUES (2, 1, 9), (99, 1, 9)) t(id, day, v)", "--overwrite", "partitions")
    replaced = sum(row["day"] == 1 for row in before)
    assert into(node, "events", *arguments, "--dry-run")["replaced_rows"] == replaced
    assert rows(node, "events", "live") == before
    answer = into(node, "events", *arguments)
    assert (answer["replaced_rows"], answer["replaced_partitions"]) == (replaced, 1)

    expected = [row for row in before if row["day"] != 1 and not (settings and row["id"] == 2)]
    expected += [{"id": id, "day": 1, "v": 9} for id in (2, 99)]
    assert sorted(map(str, rows(node, "events"))) == sorted(map(str, expected))
    if settings:
        check_keyed(node, "events", expected, absent=(0, 1, 4))
    node.run("rollback", "events", "--to", str(answer["previous_id"]))
    assert rows(node, "events") == before
    into(node, "events", "FROM events LIMIT 0", "--overwrite", "all")
    assert rows(node, "events") == []


@pytest.mark.parametrize("key", [{}, {"tarn.key": "id"}], ids=["append", "keyed"])
def test_rewriting_a_table_from_itself_under_traffic_loses_and_doubles_nothing(node, key):
    def record(number):
        return {"id": 10 + (number % 50 if key else number), "v": number}

    node.create("events", key | {"tarn.commit-interval": "100ms"})
    node.produce("events", [{"id": 1, "v": 0}])
    bump = "SELECT * REPLACE (v + (id = 1)::INT AS v) FROM events"
    with Traffic(node, "events", record, pause=0.002) as traffic:
        with ThreadPoolExecutor(3) as pool:
            list(pool.map(lambda _: into(node, "events", bump, "--overwrite", "all"), range(3)))
        into(node, "events", "SELECT *, nullif(id = 1, false) AS is_first FROM events", "--overwrite", "all")
        into(node, "events", "SELECT 2 AS id, 'new' AS note")
    assert held_ms(node, "events") == 0

    sent = {row["id"]: row for row in map(record, range(traffic.count))}
    expected = [{"id": 1, "v": 3, "is_first": True}, {"id": 2, "note": "new"}]
    expected += [sent[id] for id in sorted(sent)]
    assert rows(node, "events", "live") == expected
    if key:
        check_keyed(node, "events", expected)


def slowly(query):
    return f"{query} WHERE sleep_ms(500) IS NULL"


@pytest.mark.parametrize("key", [{}, {"tarn.key": "id"}], ids=["append", "keyed"])
def test_a_commit_that_slips_in_is_not_undone(node, key):
    node.create("events", HELD | key)
    node.produce("events", [{"id": 1, "v": 1}])
    arguments = (node, "events", slowly("SELECT id, v * 10 AS v FROM events"), "--overwrite", "all")
    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(into, *arguments)
        wait_until(lambda: writing.done() or held_ms(node, "events"))
        wait([writing], 0.3)
        node.produce("events", [{"id": 1, "v": 2}])
        node.flush("events")
        writing.result()
    values = sorted(row["v"] for row in node.rows("events"))
    assert values in ([[20], [2]] if key else [[2, 10], [10, 20]])


def test_holds_end_with_the_command_and_a_users_hold_goes_on(node):
    node.produce("events", [{"id": 1}])
    query = "SELECT max(range * range % 7) AS id FROM range(3000000000)"
    command = [TARN, "sql", query, "--into", "events", "--overwrite", "all", "--server", node.url]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: held_ms(node, "events"))
        finally:
            process.kill()
    wait_until(lambda: held_ms(node, "events") == 0)

    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        wait_until(lambda: held_ms(node, "events"))
        node.stop()
    assert process.returncode == 1
    node.start()

    node.run("hold", "events", "--for", "10m")
    into(node, "events", "SELECT 2 AS id")
    assert 500_000 < held_ms(node, "events") <= 600_000
    assert rows(node, "events") == [{"id": 1}, {"id": 2}]


def test_rows_come_back_from_a_tag(node):
    node.create("orders", {"tarn.key": "id"})
    node.produce("orders", [{"id": 1, "v": 1}, {"id": 2, "v": 1}])
    node.run("tag", "orders", "good")
    node.produce("orders", [{"id": 1, "v": 0}, {"id": 2, "v": 2}])
    into(node, "orders", "FROM orders WHERE id = 1", "--tag", "good")
    check_keyed(node, "orders", [{"id": 1, "v": 1}, {"id": 2, "v": 2}])

    before_its_deletes = node.table("orders", "lake").current_snapshot().parent_snapshot_id
    node.run("rollback", "orders", "--to", str(before_its_deletes))
    check_keyed(node, "orders", [{"id": 1, "v": 1}, {"id": 2, "v": 2}])
