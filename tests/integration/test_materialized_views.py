"""Materialized views equal their queries, and say how they are kept."""

import json
from decimal import Decimal

import pytest

from harness import wait_until
from harness.flows import assert_equals_query, catch_up, wait_for_words
from harness.materialized import Warehouse, random_row, tally

pytestmark = pytest.mark.unmaintained

EVERY_AGGREGATE = """
    count(*) AS n, count(tags) AS tagged, sum(size) AS sizes, sum(amount) AS amounts, avg(amount) AS mean,
    sum(weight) AS weights, avg(size) AS mean_size, sum(score) AS scores, min(kind) AS first_kind,
    max(happened) AS latest, min(amount) AS least, max(score) AS best, count(DISTINCT size) AS different,
    sum(DISTINCT size) AS once, count(*) FILTER (WHERE ok) AS good, bool_and(ok) AS all_good"""

INCREMENTAL = {
    "whole": f"SELECT {EVERY_AGGREGATE} FROM {{}}",
    "hourly": f"SELECT date_trunc('hour', happened) AS hour, ok, {EVERY_AGGREGATE} FROM {{}} GROUP BY ALL",
    "by_real": "SELECT score, kind, count(*) AS n, avg(DISTINCT geo.x) AS x FROM {} GROUP BY 1, 2",
    "unselected": "SELECT max(size) - min(size) AS spread FROM {} WHERE ok GROUP BY kind",
    "popular": "SELECT upper(t.kind) AS u, sum(size) AS size FROM {} t GROUP BY u HAVING size > 100",
    "own_key": "SELECT count(*) AS n, kind, 'x' AS label FROM {} WHERE kind IS NOT NULL GROUP BY 3, 2",
    "kinds": "SELECT DISTINCT kind, size // 250 AS band FROM {} ORDER BY 1",
    "aliased": "SELECT size % 3 AS r, r * 2e0 AS twice, count(1) + r AS n FROM {} WHERE r <> 1 GROUP BY r",
    "narrow": "SELECT (size % 5)::TINYINT t, sum(id::HUGEINT) s, min(happened::DATE) d FROM {} GROUP BY t",
    "rare": "SELECT count(*) AS n FROM {} WHERE size > 490 HAVING count(*) % 2 = 0",
    "filtered": "SELECT * EXCLUDE (score) REPLACE (-size AS size) FROM {} WHERE size > 0",
    "keyless": "SELECT kind, list_transform(tags, lambda t: t || kind) AS tags FROM {} WHERE ok",
}

REFRESHED = {
    "SELECT e.kind, count(*) AS n FROM e JOIN k USING (id) GROUP BY 1": "it has a join",
    "SELECT kind, rank() OVER (ORDER BY kind) AS place FROM k": "it has a window function",
    "SELECT kind FROM k UNION ALL SELECT kind FROM e": "it has a UNION",
    "SELECT id FROM k WHERE size > (SELECT avg(size) FROM k)": "it has a subquery",
    "SELECT median(size) AS m FROM k": "it uses median()",
    "SELECT weighted_avg(size, 2) AS m FROM k": "it uses weighted_avg()",
    "SELECT id, size FROM k ORDER BY id LIMIT 5": "it has a LIMIT",
    "SELECT tags, count(*) AS n FROM k GROUP BY tags": "it groups by a value of type list",
    "SELECT kind, ok, count(*) AS n FROM k GROUP BY ROLLUP (kind, ok)": "it has grouping sets",
    "SELECT id, unnest(tags) AS tag FROM k": "it uses unnest()",
    "SELECT count(*) AS n FROM k WHERE happened < now()": "it uses now()",
    "SELECT count(*) AS n FROM k WHERE happened < current_date": "it uses current_date",
}


def details(node, name):
    return node.get(f"/api/v1/jobs/{name}").json()["details"]


def await_detail(node, name, member, least):
    return wait_until(lambda: (found := details(node, name)).get(member, -1) >= least and found)


def exercise(warehouse):
    warehouse.check()
    for count, deleted_share in [(900, 0.1), (3, 0.3), (600, 0.8)]:
        warehouse.change(count, deleted_share)
        warehouse.check()
    warehouse.upsert((key, None) for key in list(warehouse.keyed))
    warehouse.check()


def test_groups_follow_updates_and_deletes_and_leave_no_state(node):
    warehouse = Warehouse(node, seed=1)
    warehouse.change(200)
    assert warehouse.define("hourly", INCREMENTAL["hourly"].format("k")).startswith("incrementally")
    warehouse.define("above", "SELECT ok, sum(n) AS n, max(latest) AS latest FROM hourly GROUP BY ok")
    exercise(warehouse)
    assert node.rows("hourly__state") == []


@pytest.mark.slow
@pytest.mark.parametrize("source", ["k", "e"])
def test_every_incremental_form_equals_its_query(node, source):
    warehouse = Warehouse(node, seed=2)
    for name, sql in INCREMENTAL.items():
        assert warehouse.define(name, sql.format(source)).startswith("incrementally"), name
    exercise(warehouse)


@pytest.mark.slow
def test_other_queries_are_refreshed_and_say_why(node):
    warehouse = Warehouse(node, seed=3)
    for number, (sql, why) in enumerate(REFRESHED.items()):
        mode = warehouse.define(f"v{number}", sql, refresh_interval="1s")
        assert mode.startswith("by refresh") and f"1s, because {why}" in mode
    exercise(warehouse)


def test_a_refresh_writes_only_what_differs_and_later_layers_follow(node):
    warehouse = Warehouse(node, seed=4)
    warehouse.change(50)
    warehouse.define("joined", "SELECT k.kind, e.ok FROM k JOIN e USING (id)")
    assert warehouse.define("counted", "SELECT kind, count(*) AS n FROM joined GROUP BY 1").startswith("incr")
    warehouse.check()
    written = len(node.consume("joined"))
    key = next(iter(warehouse.keyed))
    warehouse.upsert([(key, None)])
    warehouse.check()
    matches = sum(event["id"] == key for event in warehouse.events)
    assert len(node.consume("joined")) == written + matches
    for output in (node.run("jobs", "show", "joined"), node.run("describe", "joined")):
        assert "by refresh" in output and "it has a join" in output


def test_the_table_has_the_querys_columns_and_a_key_of_its_own_only_if_it_needs_one(node):
    warehouse = Warehouse(node, seed=5)
    warehouse.upsert([(1, random_row(warehouse.chance, 1) | {"kind": "a", "amount": Decimal("1.25")})])
    sql = "SELECT kind, count(*) AS n, sum(amount) AS total FROM k {} GROUP BY kind"
    warehouse.define("nullable", sql.format(""))
    warehouse.define("plain", sql.format("WHERE kind IS NOT NULL"))
    warehouse.check()
    columns = [("kind", "string"), ("n", "long"), ("total", "decimal(38, 2)")]
    for name, key, more in [("nullable", "_view_key", [("_view_key", "string")]), ("plain", "kind", [])]:
        schema = node.table(name).schema()
        assert [(field.name, str(field.field_type)) for field in schema.fields][:-3] == columns + more
        assert schema.identifier_field_names() == {key}
        assert node.sql(f"SELECT * FROM {name}") == [{"kind": "a", "n": 1, "total": 1.25}]
    [record] = node.consume("nullable")
    assert json.loads(record.key()) == {"_view_key": '["a"]'}


def test_a_deleted_double_leaves_no_trace_in_a_sum(node):
    node.create("t", {"tarn.key": "id", "tarn.columns": "id long, x double"})
    node.run("view", "v", "--materialized", "--sql", "SELECT count(*) AS n, sum(x) AS x FROM t")
    node.produce("t", [{"id": key, "x": x} for key, x in enumerate([0.1, 1e300, "NaN", "Infinity"])])
    wait_until(lambda: [row["n"] for row in node.rows("v")] == [4])
    node.produce("t", [(str(key), None) for key in (1, 2, 3)])
    wait_until(lambda: [(row["n"], row["x"]) for row in node.rows("v")] == [(1, 0.1)])


def test_a_refresh_follows_the_change_and_not_the_table_or_the_group(node):
    rows = 20_000
    node.create("t", {"tarn.key": "id", "tarn.columns": "id long, g long, x long"})
    lines = (json.dumps({"id": key, "g": max(key, rows // 2), "x": key}) for key in range(rows))
    node.run("load", "t", "-", stdin="\n".join(lines))
    sql = "SELECT g, min(x) AS least, count(DISTINCT x) AS n FROM t GROUP BY g"
    node.run("view", "v", "--materialized", "--sql", sql)

    def large_group():
        return node.sql(f"SELECT least, n FROM v WHERE g = {rows // 2}")

    wait_until(lambda: details(node, "v")["is_current"])
    assert large_group() == [{"least": 0, "n": rows // 2 + 1}]
    node.restart()
    node.produce("t", [("0", None)])
    counts = await_detail(node, "v", "state_written", 1)
    assert large_group() == [{"least": 1, "n": rows // 2}]
    assert counts["rows_read"] == 1
    assert counts["state_read"] <= 4 and counts["state_written"] <= 2 and counts["records_written"] <= 3


@pytest.mark.slow
def test_state_may_exceed_the_workers_memory(start_node):
    node = start_node("--set", "worker.memory=256MiB")
    groups = 700_000
    node.create("t", {"tarn.columns": "g long, x double"})
    node.run("view", "v", "--materialized", "--sql", "SELECT g, count(*) AS n, sum(x) AS x FROM t GROUP BY g")
    for _ in range(2):
        node.run("load", "t", "-", stdin="\n".join(f'{{"g":{g},"x":0.5}}' for g in range(groups)))
    counts = wait_until(lambda: (found := details(node, "v")).get("rows_read") == 2 * groups and found, 180)
    wait_until(lambda: details(node, "v")["is_current"])
    assert node.sql("SELECT n, x, count(*) AS groups FROM v GROUP BY ALL") == [
        {"n": 2, "x": 1, "groups": groups}
    ]
    assert counts["state_read"] > groups // 2 and counts["state_held_bytes"] < 64 << 20


@pytest.mark.slow
def test_replacing_a_view_computes_it_anew(node):
    warehouse = Warehouse(node, seed=6)
    warehouse.change(100)
    warehouse.define("v", "SELECT kind, count(*) AS n FROM k GROUP BY kind")
    warehouse.check()
    for sql in [
        "SELECT kind, max(size)::BIGINT AS n FROM k WHERE ok GROUP BY kind",
        "SELECT ok, median(size) AS n FROM k GROUP BY ok",
    ]:
        warehouse.define("v", sql, replace=True)
        warehouse.check()
    assert node.get("/api/v1/tables/v__state").status_code == 404


def test_a_drop_takes_the_job_and_the_state_unless_something_reads_the_view(node):
    node.create("t", {"tarn.columns": "x long"})
    node.run("view", "v", "--materialized", "--sql", "SELECT x, count(*) AS n FROM t GROUP BY x")
    node.run("view", "above", "--materialized", "--sql", "SELECT max(n) AS n FROM v")
    assert 'the job "above" follows "v"' in node.cli("drop", "v", status=1).stderr
    assert 'the job "v" writes' in node.cli("drop", "v__state", status=1).stderr
    assert "above__state: would drop" in node.run("drop", "above", "--dry-run")
    node.run("jobs", "drop", "above")
    node.run("drop", "above")
    assert "v: dropped the materialized view's job" in node.run("drop", "v")
    node.restart()
    assert [table["name"] for table in node.get("/api/v1/tables").json()["tables"]] == ["t"]
    assert node.get("/api/v1/jobs/v").status_code == 404


@pytest.mark.slow
def test_views_follow_their_sources_columns(node):
    node.produce("t", [{"g": "a", "x": 1}, {"g": "b", "x": 2}])
    node.flush("t")
    queries = {
        "sums": "SELECT g, sum(x) AS x FROM t GROUP BY g",
        "above": "SELECT max(x) AS x FROM sums",
        "everything": "SELECT * FROM t WHERE x > 0",
        "ranked": "SELECT *, rank() OVER (ORDER BY x) AS place FROM t",
    }
    for name, sql in queries.items():
        node.run("view", name, "--materialized", "--refresh-interval", "100ms", "--sql", sql)

    def await_rows(name, *rows):
        wait_until(lambda: tally(node.sql(f"FROM {name}")) == tally(rows), what=name)

    await_rows("above", {"x": 2})
    node.produce("t", [{"g": "a", "x": 3, "more": True}])
    await_rows("above", {"x": 4})
    await_rows("everything WHERE more", {"g": "a", "x": 3, "more": True})
    await_rows("ranked WHERE more", {"g": "a", "x": 3, "place": 3, "more": True})

    node.produce("t", [{"g": "a", "x": 0.5}])
    node.run("compact", "t")
    node.produce("t", [{"g": "b", "x": 0.75}])
    wait_for_words(node, "sums", "has changed its type")
    await_rows("ranked WHERE place = 1", {"g": "a", "x": 0.5, "place": 1, "more": None})
    node.run("jobs", "rerun", "sums")
    await_rows("above", {"x": 4.5})


@pytest.mark.slow
def test_each_type_is_grouped_and_ordered_as_in_sql(node):
    values = {
        "uuid": [f"{first}0000000-0000-4000-8000-000000000001" for first in "07f8"],
        "binary": ["", "AA==", "/w==", "gAE="],
        "date": ["0001-01-01", "1969-12-31", "1970-01-01", "9999-12-31"],
        "time": ["00:00:00", "00:00:00.000001", "12:00:00", "23:59:59.999999"],
        "timestamp": ["1500-02-28T01:00:00", "1969-12-31T23:59:59.5", "2024-02-29T00:00:00", None],
        "float": [0.1, -3e38, "NaN", 1e-45],
        "long": [-(2**63), -1, 256, 2**63 - 1],
        "decimal(38,10)": ["-" + "9" * 28, "0.0000000001", "0", "9" * 28 + ".5"],
        "string": ["x" * 200_000 + last for last in "abcd"],
    }
    columns = ", ".join(f"c{number} {name}" for number, name in enumerate(values))
    names = [f"c{number}" for number in range(len(values))]
    node.create("t", {"tarn.key": "id", "tarn.columns": f"id long, {columns}"})
    queries = {
        "grouped": f"SELECT {', '.join(names)}, count(*) AS n FROM {{}} GROUP BY ALL",
        "ends": "SELECT " + ", ".join(f"min({c}) AS l{c}, max({c}) AS g{c}" for c in names) + " FROM {}",
        "counts": "SELECT " + ", ".join(f"count(DISTINCT {c}) AS {c}" for c in names) + " FROM {}",
    }
    for name, sql in queries.items():
        assert "incrementally" in node.run("view", name, "--materialized", "--sql", sql.format("t"))
    rows = [dict(zip(names, row, strict=True)) for row in zip(*values.values(), strict=True)]
    upserts = [{"id": key} | rows[key % 4] for key in range(6)]
    for records in [upserts, [("0", None), ("3", None)], [("4", None)]]:
        node.produce("t", records)
        catch_up(node, *queries)
        for name, sql in queries.items():
            assert assert_equals_query(node, name, sql.format("(FROM t LIMIT 100)")) > 0
        node.restart()


@pytest.mark.slow
def test_the_interval_holds_across_restarts_and_a_volatile_query_needs_no_change(node):
    node.produce("t", [{"x": 1}])
    median = "SELECT median(x) AS x FROM t"
    for name, interval, sql in [
        ("slow", "1h", median),
        ("fast", "100ms", median),
        ("clock", "100ms", "SELECT now() t"),
    ]:
        node.run("view", name, "--materialized", "--refresh-interval", interval, "--sql", sql)
    wait_until(lambda: node.sql("FROM slow") == [{"x": 1}])
    first = wait_until(lambda: node.sql("FROM clock"))
    wait_until(lambda: node.sql("FROM clock") != first)
    node.produce("t", [{"x": 3}])
    node.restart()
    wait_until(lambda: node.sql("FROM fast") == [{"x": 2}])
    assert "refreshes" not in await_detail(node, "slow", "refreshed_ms", 0)
    assert node.sql("FROM slow") == [{"x": 1}]
    node.run("sql", "SELECT 5 AS x", "--into", "t")
    wait_until(lambda: node.sql("FROM fast") == [{"x": 3}])


def test_a_bad_definition_makes_nothing(node):
    node.create("t", {"tarn.columns": "x long"})
    for sql, members, message in [
        ("SELECT missing FROM t", {}, '"missing" not found'),
        ("SELECT x, x FROM t", {}, 'two columns named "x"'),
        ("SELECT x FROM nowhere", {}, "nowhere"),
        ("SELECT median(x) FROM t", {"refresh_interval": "soon"}, "the refresh interval"),
        ("SELECT median(x) FROM t", {"refresh_interval": "1ms"}, "at least 100ms"),
    ]:
        reply = node.request("PUT", "/api/v1/views/v", json={"sql": sql, "materialized": True, **members})
        assert 400 <= reply.status_code < 500 and message in reply.json()["error"]["message"]
        assert node.get("/api/v1/tables/v").status_code == 404


@pytest.mark.slow
def test_a_view_by_refresh_follows_a_plain_view_that_is_replaced(node):
    def await_total(total):
        wait_until(lambda: node.sql("FROM total") == [{"n": total}])

    node.produce("a", [{"n": 1}, {"n": 2}])
    node.produce("b", [{"n": 10}])
    node.run("view", "plain", "--sql", "SELECT n FROM a")
    define = ["view", "total", "--materialized", "--refresh-interval", "100ms"]
    define += ["--sql", "SELECT sum(n) AS n FROM plain"]
    node.run(*define)
    await_total(3)
    node.run("view", "plain", "--replace", "--sql", "SELECT n FROM a WHERE n > 1")
    await_total(2)

    node.run("view", "plain", "--replace", "--sql", "SELECT n FROM b")
    wait_for_words(node, "total", "now has it read")
    node.run(*define, "--replace")
    await_total(10)
    node.produce("b", [{"n": 20}])
    await_total(30)


def test_nobody_else_changes_what_a_views_rows_mean(node):
    node.produce("a", [{"k": 1}])
    define = ["view", "v", "--materialized", "--sql", "SELECT k, count(*) AS n FROM a GROUP BY k"]
    assert "takes no tarn.merge" in node.cli(*define, "--set", "tarn.merge=first", status=1).stderr
    node.run(*define)
    for change in [["v", "--drop", "n"], ["v", "--rename", "n", "m"], ["v__state", "--merge", "first"]]:
        assert 'the view "v" decides' in node.cli("alter", *change, status=1).stderr
    catch_up(node, "v")
    node.flush("v")
    with pytest.raises(Exception, match='"v"'), node.table("v", "lake").update_schema() as update:
        update.delete_column("n")
    node.run("alter", "v", "--sort-by", "n")
