"""`tarn sql` and POST /api/v1/sql: names, values, formats and the sandbox."""

import csv
import fcntl
import io
import json
import os
import pty
import select
import shutil
import struct
import termios
from decimal import Decimal

import pytest

from harness import Node
from harness.environment import TARN
from harness.node import wait_until

pytestmark = pytest.mark.unmaintained


def error_of(node, query):
    return node.cli("sql", query, status=1).stderr


def names(node, query):
    reply = node.post("/api/v1/sql", json={"query": query})
    assert reply.ok, reply.text
    return [column["name"] for column in reply.json()["columns"]]


def test_the_answer_is_one_json_document(node):
    node.produce("web.clicks", [{"id": 1, "page": "/"}])
    node.flush("web.clicks")
    node.produce("web.clicks", [{"id": 2}])

    reply = node.post("/api/v1/sql", json={"query": "SELECT * FROM web.clicks ORDER BY id; -- all"})
    assert reply.json() == {
        "columns": [{"name": "id", "type": "BIGINT"}, {"name": "page", "type": "VARCHAR"}],
        "rows": [[1, "/"], [2, None]],
        "row_count": 2,
        "time_zone": "UTC",
    }
    for body, status in [
        ({}, 400),
        ({"query": 1}, 400),
        ({"query": " ; "}, 400),
        ({"query": "SELECT 1; SELECT 2"}, 400),
        ({"query": "SELECT ?"}, 400),
        ({"query": "SET TimeZone = upper('utc')"}, 400),
        ({"query": "SELECT 1", "time_zone": "Nowhere'; --"}, 400),
        ({"query": "SELECT " + "(" * 100_000}, 400),
        ({"query": "FROM nothing"}, 404),
        ({"query": "DROP TABLE web.clicks"}, 403),
    ]:
        reply = node.post("/api/v1/sql", json=body)
        assert (reply.status_code, reply.json()["error"]["code"]) == (status, status), reply.text


def test_topics_are_tables(node):
    topics = ["Mixed-Case", "a.b.c", "main.t", "quakes", "system.logs", "temp.readings", "web.clicks"]
    for topic in topics:
        node.produce(topic, [{"topic": topic}])

    for name, topic in [
        ("quakes", "quakes"),
        ('"default".QUAKES', "quakes"),
        ('"mixed-case"', "Mixed-Case"),
        ("Web.Clicks", "web.clicks"),
        ('"web.clicks"', "web.clicks"),
        ("a.b_c", "a.b.c"),
        ("a.b.c", "a.b.c"),
        ("main.t", "main.t"),
        ("system.logs", "system.logs"),
        ("temp.readings", "temp.readings"),
        ("query_table('quakes')", "quakes"),
    ]:
        assert node.sql(f"FROM {name}") == [{"topic": topic}], name
    listed = [row["name"] for row in node.sql("SHOW TABLES")]
    assert listed == ["Mixed-Case", "a.b_c", *topics[2:]]
    assert [row["column_name"] for row in node.sql("DESCRIBE web.clicks")] == ["topic"]
    assert len(node.sql("SHOW ALL TABLES")) == len(topics)
    listed = node.sql("FROM information_schema.columns WHERE table_schema = 'web' ORDER BY ordinal_position")
    assert [row["column_name"] for row in listed] == ["topic", "_kafka", "_raw", "_rescued"]
    assert node.sql("PIVOT quakes ON topic") == [{"quakes": 1}]
    assert node.sql("SUMMARIZE quakes")[0]["max"] == "quakes"

    shadowed = "WITH quakes AS (FROM web.clicks) SELECT 'main.t' FROM quakes, web.clicks"
    assert [row.get("table") for row in node.sql(shadowed, "--explain")] == ["web.clicks", None]


def test_errors_are_clear(node):
    assert "no tables yet" in error_of(node, "FROM quakes")
    node.produce("quakes", [{"mag": 1}])
    node.produce("web.clicks", [{"id": 1}])

    assert 'table "quaks" does not exist\nhint: The nearest is "quakes"' in error_of(node, "FROM quaks")
    assert '"web.clicks"' in error_of(node, "FROM clicks")
    assert '"web.clicks"' in error_of(node, "FROM quakes, wbe.clicks")
    assert 'Candidate bindings: "mag"' in error_of(node, "SELECT mga FROM quakes")
    assert "LINE 1: SELEC 1\n        ^" in error_of(node, "SELEC 1")
    assert "Could not convert string 'x1'" in error_of(node, "SELECT ('x' || mag)::INT FROM quakes")


def test_empty_tables(node):
    node.create("declared", {"tarn.columns": "id long, geo struct<x: double>"})
    node.create("inferred")
    assert names(node, "FROM declared") == ["id", "geo"]
    assert node.sql("SELECT max(geo.x) AS x FROM declared WHERE id > 1") == [{"x": None}]
    assert node.sql("SELECT count(*) AS n FROM inferred") == [{"n": 0}]
    assert node.sql("FROM inferred") == []
    node.produce("inferred", [(b"key", None)])
    assert node.sql("SELECT count(*) AS n FROM inferred") == [{"n": 1}]


def test_star_hides_tarns_own_columns_until_they_hold_something(node):
    node.produce("t", [{"id": 1}, {"id": 1}])
    node.flush("t")
    assert names(node, "FROM t") == ["id"]
    assert names(node, "SELECT _raw, _rescued, _kafka, * FROM t") == ["_raw", "_rescued", "_kafka", "id"]
    assert names(node, "SELECT * EXCLUDE (_kafka) FROM t") == ["id"]
    assert names(node, "SELECT b.*, a._raw FROM t a JOIN t b USING (id)") == ["id", "_raw"]
    assert names(node, "FROM t a, t b WHERE a._kafka.offset < b._kafka.offset") == ["id", "id"]
    assert names(node, "WITH t AS (SELECT *, _kafka FROM t) FROM t") == ["id", "_kafka"]
    assert node.sql("SELECT DISTINCT * FROM t WHERE _kafka.partition = 0") == [{"id": 1}]
    assert node.sql("SELECT *, typeof(1e3) AS t FROM t WHERE _kafka.offset = 1") == [{"id": 1, "t": "DOUBLE"}]

    node.produce("t", [{"id": "many"}])
    assert names(node, "FROM t WHERE id = 1") == ["id", "_rescued"]
    node.flush("t")
    node.produce("t", [b"not json"])
    assert names(node, "FROM t") == ["id", "_raw", "_rescued"]
    assert node.sql("SELECT _raw FROM t WHERE _raw NOTNULL") == [{"_raw": "not json"}]


def test_every_type_is_exact(node):
    cases = [
        ("boolean", True, True),
        ("int", -(2**31), -(2**31)),
        ("long", 2**63 - 1, 2**63 - 1),
        ("float", 0.1, Decimal("0.1")),
        ("double", 0.1 + 0.2, Decimal("0.30000000000000004")),
        ("double", "NaN", "NaN"),
        (
            "decimal(38,10)",
            "1234567890123456789012345678.0123456789",
            Decimal("1234567890123456789012345678.0123456789"),
        ),
        ("decimal(2,2)", "-0.05", Decimal("-0.05")),
        ("date", "1969-12-31", "1969-12-31"),
        ("time", "23:59:59.000001", "23:59:59.000001"),
        ("timestamp", "2024-06-01 12:00:00.5", "2024-06-01T12:00:00.5"),
        ("timestamptz", "2024-06-01T12:00:00+02:00", "2024-06-01T10:00:00+00:00"),
        ("string", 'a"\\\0\n],🦆', 'a"\\\0\n],🦆'),
        ("uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "f79c3e09-677c-4bbd-a479-3f349cb785e7"),
        ("fixed[3]", "AP9h", "\\x00\\xFFa"),
        ("binary", "AP9h", "\\x00\\xFFa"),
        ("list<long>", [2**53 + 1, None], [2**53 + 1, None]),
        ("map<string, list<date>>", {"k": ["2024-01-01"], "e": []}, {"k": ["2024-01-01"], "e": []}),
        ("struct<a: decimal(3,1), b: struct<c: int>>", {"a": "1.5"}, {"a": Decimal("1.5"), "b": None}),
    ]
    node.create("t", {"tarn.columns": ", ".join(f"c{i} {case[0]}" for i, case in enumerate(cases))})
    node.produce("t", [{f"c{i}": case[1] for i, case in enumerate(cases)}, {}])

    lines = node.run("sql", "FROM t ORDER BY _kafka.offset", "--json").split("\n")[:-1]
    full, empty = (json.loads(line, parse_float=Decimal) for line in lines)
    assert full == {f"c{i}": case[2] for i, case in enumerate(cases)}
    assert empty == dict.fromkeys(full)

    assert len(node.sql("FROM test_all_types()")) == 3
    computed = """SELECT (1, 'a') AS tuple, '{"a b":\n [1]}'::JSON AS j, '[NaN]'::JSON AS loose,
        MAP {1: 2} AS m, NULL AS n, 1 AS n, 2 AS n_1"""
    assert node.sql(computed) == [
        {"tuple": [1, "a"], "j": {"a b": [1]}, "loose": "[NaN]", "m": {"1": 2}, "n": None, "n_2": 1, "n_1": 2}
    ]


def test_odd_names_and_fields_that_older_files_lack(tmp_path):
    node = Node(tmp_path / "it's [a]*b/day=1")
    node.start()
    try:
        odd = [
            'a"b',
            "it's",
            "x); DROP TABLE t; --",
            "select",
            "filename",
            "file_row_number",
            "日本 語",
            "a.b",
            "day",
        ]
        node.create("t", {"tarn.partition-by": "day"})
        old = dict.fromkeys(odd, "a/*") | {"s": dict.fromkeys(odd, 1), "l": [{"x": 1}]}
        node.produce("t", [old])
        node.flush("t")
        node.produce("t", [{"new": 2, "s": {"new": 2}, "l": [{"new": 2}]}])

        first, second = node.sql("FROM t ORDER BY new NULLS FIRST")
        assert first == old | {"new": None, "s": old["s"] | {"new": None}, "l": [{"x": 1, "new": None}]}
        assert second["s"] == dict.fromkeys(odd) | {"new": 2}
        assert node.sql("SELECT new FROM t WHERE s.new = 2") == [{"new": 2}]
        assert node.sql('SELECT filename FROM t WHERE s."a""b" = 1 AND s.new IS NULL') == [
            {"filename": "a/*"}
        ]
    finally:
        node.close()


def test_time_zone(start_node):
    node = start_node(environment={"TZ": "America/Chicago"})
    moment = "SELECT TIMESTAMPTZ '2024-01-01 00:00:00Z' AS t;"
    script = f"{moment} SET TimeZone = 'Asia/Kolkata'; {moment} {moment} RESET TimeZone; {moment}"
    utc, india = {"t": "2024-01-01T00:00:00+00:00"}, {"t": "2024-01-01T05:30:00+05:30"}
    assert node.sql(script) == [utc, india, india, utc]
    reply = node.post("/api/v1/sql", json={"query": f"SET TIME ZONE 'Asia/Kolkata'; {moment}"})
    assert reply.json()["rows"] == [[india["t"]]]
    assert node.sql(moment) == [utc]


def test_csv(node):
    query = """FROM (VALUES (-1, 'a,"b"' || chr(10), [1, 2]), (NULL, '', NULL), (3, '=1+1', []),
        (4, '-1.5', [])) t(n, "s s", l)"""
    done = node.cli("sql", query, "--output", "csv")
    assert done.stdout == 'n,s s,l\r\n-1,"a,""b""\n","[1,2]"\r\n,"",\r\n3,\'=1+1,[]\r\n4,-1.5,[]\r\n'
    assert "--verbatim" in done.stderr
    rows = csv.reader(io.StringIO(node.run("sql", query, "--output", "csv", "--verbatim")))
    assert [row[1] for row in rows] == ["s s", 'a,"b"\n', "", "=1+1", "-1.5"]


def test_table(node):
    query = "FROM (VALUES ('日本', 1), (chr(27) || '[0m', 1000), (NULL, NULL)) t(word, n)"
    assert node.run("sql", query).split("\n") == [
        "word          n",
        "─────────  ────",
        "日本          1",
        "\\u001b[0m  1000",
        "NULL       NULL",
        "(3 rows)",
        "",
    ]
    assert node.run("sql", "FROM range(2500)").endswith(" 2499\n(2,500 rows)\n")


def test_scripts(node, tmp_path):
    script = "\ufeffSELECT ';' AS a; /* ; /* ; */ ; */ SELECT $x$;$x$ AS \";\"; -- ;\nSELECT e'\\';' AS c"
    (tmp_path / "q.sql").write_text(script)
    expected = '{"a":";"}\n{";":";"}\n{"c":"\';"}\n'
    assert node.run("sql", "--json", f"@{tmp_path}/q.sql") == expected
    assert node.run("sql", "--json", stdin=script) == expected

    done = node.cli("sql", "--json", "SELECT 1 AS a; SELECT nope; SELECT 3", status=1)
    assert done.stdout == '{"a":1}\n'
    assert "cannot open" in error_of(node, f"@{tmp_path}/missing.sql")
    assert "UTF-8" in node.cli("sql", stdin="SELECT 1".encode("utf-16"), status=1).stderr
    assert "UTF-8" in node.cli("sql", stdin=b"SELECT '\xe9'", status=1).stderr
    node.cli("sql", stdin="", status=2)
    node.cli("sql", "SELECT 1", "--output", "xml", status=2)


@pytest.mark.filterwarnings("ignore:.*forkpty:DeprecationWarning")
def test_prompt(node, tmp_path):
    child, terminal = pty.fork()
    if child == 0:
        environment = {"TARN_SERVER": node.url, "XDG_STATE_HOME": str(tmp_path), "TERM": "dumb"}
        os.execve(TARN, [TARN, "sql"], environment)
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 60, 0, 0))

    def type_until(keys, *texts):
        os.write(terminal, keys.encode())
        seen = b""
        for text in texts:
            while text.encode() not in seen:
                assert select.select([terminal], [], [], 30)[0], seen
                seen += os.read(terminal, 4096)
            seen = seen.split(text.encode(), 1)[1]
        # Keys that come before the editor has taken the terminal back would be lost.
        if texts[-1].endswith("> "):
            wait_until(lambda: not termios.tcgetattr(terminal)[3] & termios.ICANON)

    try:
        type_until("", "tarn> ")
        type_until("SELECT 6 *\n", "...> ")
        type_until("7;\n", "42", "tarn> ")
        type_until("SELECT 'half typed\n", "...> ")
        type_until("\x03", "tarn> ")
        type_until("SELECT nope;\n", "Binder Error", "tarn> ")
        type_until("SELECT repeat('x', 99) AS a, 1 AS b;\n", "x…  1", "tarn> ")
        type_until("SELECT repeat('x', 20) AS a, a AS b, a AS c, a AS d;\n", "\nd  xxx", "tarn> ")
        type_until("SELECT sum(range) FROM range(1e15::BIGINT);\n", "\n")
        wait_until(lambda: node.metrics()['tarn_workers{state="busy"}'] == 1)
        type_until("\x03", "cancelled", "tarn> ")
        wait_until(lambda: node.metrics()['tarn_worker_exits_total{reason="cancelled"}'] == 1)
        os.write(terminal, b"\x04")
        assert os.waitpid(child, 0)[1] == 0
    finally:
        os.close(terminal)
    assert "nope" in (tmp_path / "tarn" / "sql_history").read_text()


@pytest.mark.local_only("aims at the folder of a table's file")
def test_sql_reaches_no_other_file_and_writes_none(node, tmp_path):
    node.produce("t", [{"id": 1}])
    node.flush("t")
    (own,) = (node.data / "store" / "tables").rglob("*.parquet")
    outside = tmp_path / "outside.csv"
    outside.write_text("secret\nhunter2\n")
    climbing = f"{own.parent}/{os.path.relpath(outside, own.parent)}"
    before = {
        path: path.is_file() and path.read_bytes() for path in (node.data / "store" / "tables").rglob("*")
    }

    log = f"enable_logging(storage := 'file', storage_path := '{own.parent}/log')"
    for query in [
        f"FROM t, read_csv('{outside}')",
        f"FROM t, '{outside}'",
        f"FROM t, '{climbing}'",
        f"FROM t, query_table('{outside}')",
        f"FROM glob('{tmp_path}/*')",
        f"FROM '{node.url}/outside.csv'",
        f"PIVOT (FROM t, read_csv('{outside}')) ON secret",
        f"COPY t TO '{own}'",
        f"COPY (PIVOT t ON id) TO '{own}'",
        f"COPY (SELECT id AS \"pivot\" FROM t) TO '{own}' (USE_TMP_FILE false)",
        f"EXPLAIN ANALYZE COPY t TO '{own}'",
        f"EXPLAIN EXPLAIN ANALYZE COPY (SELECT id AS \"pivot\" FROM t) TO '{own}'",
        f"EXPORT DATABASE '{own.parent}/export' -- pivot t",
        f"ATTACH '{own.parent}/new.db' -- pivot t",
        f"FROM t, {log}",
        f"FROM t, system.main.ENABLE_PROFILING(save_location := '{own}')",
        f"FROM t, query($$FROM {log}$$)",
        f"PIVOT (FROM t, {log.replace('(', ' /* */ (', 1)}) ON id",
        f"SELECT json_serialize_plan($$EXPORT DATABASE '{own.parent}/export'$$) FROM t",
        f"PIVOT t ON id || e'a'\n'\\''; EXPORT DATABASE '{own.parent}/export'",
        "SET enable_external_access = true",
        "SET memory_limit = '1TB' -- pivot",
        "LOAD 'missing'",
        "INSERT INTO t VALUES (2)",
        "CREATE TABLE u AS FROM t",
    ]:
        reply = node.post("/api/v1/sql", json={"query": query})
        assert reply.status_code in (400, 403, 404), f"{query}\n{reply.text}"
        assert "hunter2" not in reply.text
    assert "only reads tables" in error_of(node, "DELETE FROM t")
    assert {
        path: path.is_file() and path.read_bytes() for path in (node.data / "store" / "tables").rglob("*")
    } == before
    settings = ["enable_external_access", "autoload_known_extensions", "autoinstall_known_extensions"]
    assert node.sql(f"SELECT DISTINCT value FROM duckdb_settings() WHERE name IN {settings}") == [
        {"value": "false"}
    ]


def test_duckdb_is_found_beside_an_installed_tarn(node, tmp_path, monkeypatch):
    assert node.sql("SELECT 1 AS a") == [{"a": 1}]
    with open(f"/proc/{node.pid}/maps") as maps:
        assert "libduckdb" not in maps.read()
    with open(f"/proc/{node.pid}/task/{node.pid}/children") as children:
        worker = children.read().split()[0]
    with open(f"/proc/{worker}/maps") as maps:
        library = next(line.split(maxsplit=5)[5].strip() for line in maps if "libduckdb" in line)

    (tmp_path / "bin").mkdir()
    (tmp_path / "lib" / "tarn").mkdir(parents=True)
    installed = tmp_path / "lib" / "tarn" / "libduckdb.so"
    installed.write_text("damaged")
    node.stop()
    monkeypatch.setattr("harness.node.TARN", shutil.copy(TARN, tmp_path / "bin"))
    node.start()
    assert "hint: Build or install tarn again" in error_of(node, "SELECT 1")
    installed.unlink()
    installed.symlink_to(library)
    assert node.sql("SELECT 1 AS a") == [{"a": 1}]


def test_the_default_namespace_needs_no_quotes(node):
    node.produce("t", [{"id": 1}])
    assert node.sql("SELECT id, 'default.t' AS name FROM Default.t") == [{"id": 1, "name": "default.t"}]
