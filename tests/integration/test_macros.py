"""`tarn macro`, and macros in queries and views."""

import json

import duckdb
import pytest

from harness import flows
from harness.node import wait_until

pytestmark = pytest.mark.unmaintained

TABLE = "SELECT * FROM (VALUES (1, 10, [1, 2]), (2, 20, [3]), (3, NULL, [])) t(id, x, l)"
MACROS = """
CREATE MACRO net(price, tax := 0.25) AS price / (1 + tax);
CREATE MACRO twice(a) AS a + a; -- the argument stays whole
CREATE MACRO net_twice(a) AS twice(net(a, tax := 1e0));
CREATE FUNCTION total(a) AS sum(a) + 1;
CREATE MACRO shift(items, n) AS list_transform(items, lambda x: x + n);
CREATE MACRO x_of(wanted) AS (SELECT max(x) FROM t WHERE id = wanted);
CREATE MACRO share(a) AS sum(a) / (SELECT sum(x) FROM t);
CREATE MACRO is_known(a) AS a IN (SELECT id FROM t WHERE id < a + 1);
CREATE MACRO part(s) AS s.inner_part;
CREATE MACRO label() AS 'a;b';
CREATE MACRO above(low, n := 9) AS TABLE SELECT id FROM t WHERE id > low ORDER BY id LIMIT n;
"""
QUERIES = [
    "SELECT net(x), NET(x, tax := 1) AS other, x.net() AS chained FROM t ORDER BY id",
    "SELECT twice(id - 1) * 3 AS a, net_twice(x) AS b, typeof(net_twice(1.5)) AS c FROM t ORDER BY id",
    "SELECT twice(id % 2), total(x) FROM t GROUP BY twice(id % 2) ORDER BY 1",
    "SELECT shift(l, x) AS shifted FROM t ORDER BY id",
    "SELECT x_of(o.id + 1) AS next FROM t o ORDER BY id",
    "SELECT id, share(x) AS s FROM t GROUP BY id ORDER BY id",
    "SELECT is_known(o.id + 1) AS k, part({'inner_part': id}) AS p, label() FROM t o ORDER BY id",
    "SELECT id FROM above(1, n := 1)",
    "SELECT a.i FROM above(twice(1)) a(i)",
]


def define(node, sql, *flags):
    return [
        json.loads(line)["result"] for line in node.run("macro", "--sql", sql, "--json", *flags).splitlines()
    ]


def refusal(node, *arguments):
    return node.cli(*arguments, status=1).stderr


def test_macros_mean_what_they_do_in_duckdb(node):
    node.run("sql", TABLE, "--into", "t")
    assert define(node, MACROS) == ["created"] * 11
    node.restart()
    peer = duckdb.connect(config={"autoinstall_known_extensions": False})
    peer.execute(f"CREATE TABLE t AS {TABLE}; {MACROS}")
    for query in QUERIES:
        expected = peer.sql(query).to_arrow_table().to_pylist()
        assert node.sql(query) == expected, query
    # Neither a column nor a WITH of the caller's is taken for one of the macro's.
    assert node.sql("WITH t AS (SELECT 1 AS id) SELECT x_of(id + 1) AS x FROM t") == [{"x": 20}]


def test_list_replace_and_drop(node):
    first, second = "CREATE MACRO f(a) AS a + 1", "CREATE MACRO F(a) AS a + 2"
    assert define(node, first, "--dry-run") == ["created"]
    assert "No macros" in node.run("macro")
    assert define(node, f"{first}; {first}; CREATE MACRO g() AS f(1)") == ["created", "unchanged", "created"]
    node.run("view", "v", "--sql", "SELECT g() AS n")
    assert "--replace" in refusal(node, "macro", "--sql", second)
    assert define(node, second, "--replace") == ["replaced"]
    assert node.sql("SELECT g() AS g, n FROM v") == [{"g": 3, "n": 2}]
    node.run("view", "v", "--sql", "SELECT g() AS n", "--replace")
    assert node.sql("FROM v") == [{"n": 3}]
    assert node.run("macro") == f"{second};\nCREATE MACRO g() AS f(1);\n"

    assert "call itself" in refusal(node, "macro", "--sql", "CREATE OR REPLACE MACRO f(a) AS g()")
    assert '"g" would no longer work' in refusal(
        node, "macro", "--sql", "CREATE OR REPLACE MACRO f(a, b) AS a"
    )
    assert '"g" calls "f"' in refusal(node, "macro", "--drop", "f")
    for name in ("g", "F"):
        node.run("macro", "--drop", name)
    node.restart()
    assert "does not exist" in refusal(node, "macro", "--drop", "f")
    assert "does not exist" in refusal(node, "sql", "SELECT f(1)")
    assert node.sql("FROM v") == [{"n": 3}]


def test_bad_macros_and_calls_are_refused(node):
    for sql, cause in [
        ("SELECT 1", "not CREATE MACRO"),
        ("CREATE MACRO sum(a) AS a", "DuckDB has a function"),
        ("CREATE MACRO f(a) AS b", '"b" is not one of its parameters'),
        ("CREATE MACRO f(a) AS nope(a)", 'no function or macro "nope"'),
        ("CREATE MACRO f(a, A) AS a", "two parameters"),
        ("CREATE MACRO f(a INTEGER) AS a", "have no types"),
        ("CREATE MACRO f(a) AS a) END FROM t WHERE (CASE WHEN true THEN (a", "brackets"),
        ("CREATE MACRO f(a) AS a +", "syntax error"),
        ("CREATE MACRO web.f(a) AS a", "letters, digits and underscores"),
        ("CREATE MACRO f() AS TABLE FROM read_csv('x.csv')", "read_csv() is not available"),
        ("CREATE MACRO f(q) AS (FROM query(q))", "query() is not available"),
        ("CREATE MACRO f(q) AS json_serialize_plan(q)", "is not available"),
    ]:
        assert cause in refusal(node, "macro", "--sql", sql), sql
    define(node, "CREATE MACRO f(a, b := 1) AS a + a + b; CREATE MACRO rows_of(n) AS TABLE FROM range(n)")
    for sql, cause in [
        ("SELECT f()", 'gives no "a"'),
        ("SELECT f(1, 2, 3)", "too many"),
        ("SELECT f(1, c := 2)", 'no parameter "c"'),
        ("SELECT f(DISTINCT 1)", "DISTINCT"),
        ("FROM f(1)", "gives a value"),
        ("SELECT rows_of(1)", "gives a table"),
        ("SELECT f((FROM read_text('x.txt')))", "read_text() is not available"),
        ("SELECT " + "f(" * 40 + "1" + ")" * 40, "grows too large"),
    ]:
        assert cause in refusal(node, "sql", sql), sql


def test_jobs_use_macros_and_see_through_them(node):
    node.produce("raw", [{"id": 1, "price": 10}])
    node.produce("other", [{"id": 1}])
    define(node, "CREATE MACRO net(p) AS p - 1; CREATE MACRO total(p) AS sum(net(p))")
    define(
        node, "CREATE MACRO highest() AS (SELECT max(id) FROM other); CREATE MACRO rest() AS TABLE FROM other"
    )

    def pipeline(name, sql, *flags, status=0):
        return node.cli(
            "pipeline", name, "--from", "raw", "--into", name, "--sql", sql, *flags, status=status
        )

    for hidden, plain in [
        ("SELECT total(price) AS n FROM raw", "SELECT sum(price) AS n FROM raw"),
        ("SELECT highest() AS n FROM raw", "SELECT (SELECT max(id) FROM other) AS n FROM raw"),
        ("SELECT price FROM raw, rest()", "SELECT price FROM raw, (FROM other) rest"),
    ]:
        assert pipeline("bad", hidden, status=1).stderr == pipeline("bad", plain, status=1).stderr

    sql = "SELECT id, net(price) AS net FROM raw;"
    pipeline("history", sql, "--batch")
    wait_until(lambda: node.sql("SELECT sum(net) AS n FROM history") == [{"n": 9}])

    def materialize():
        return node.run(
            "view", "sums", "--materialized", "--replace", "--sql", "SELECT total(price) AS n FROM raw"
        )

    assert "incrementally" in materialize() and "unchanged" in materialize()
    define(node, "CREATE OR REPLACE MACRO net(p) AS p - 2")
    assert node.sql("SELECT total(price) AS n FROM raw") == [{"n": 8}]
    assert "replaced" in materialize()
    flows.catch_up(node, "sums")
    assert node.sql("FROM sums") == [{"n": 8}]
