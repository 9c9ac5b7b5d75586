"""`tarn sql` answers from a materialized view only if that gives what the source would."""

import random

import pytest

from harness import flows

pytestmark = pytest.mark.unmaintained

COLUMNS = "id long, shop string, kind int, amount decimal(10,2), n long, weight double, ts timestamptz"
HOURLY = """SELECT date_trunc('hour', ts) AS hour, shop, kind, count(*) AS rows, count(amount) AS paid,
    sum(amount) AS amount, count(n) AS ns, sum(n) AS n, min(n) AS low, max(amount) AS high,
    count(DISTINCT n) AS kinds, sum(weight) AS weight, count(weight) AS weighed
    FROM sales WHERE kind <> 9 GROUP BY ALL"""
GROUPS = [
    "shop",
    "kind",
    "upper(shop)",
    "kind % 2",
    "date_trunc('hour', ts)",
    "date_trunc('day', ts)",
    "date_trunc('week', ts)",
    "date_trunc('month', ts)",
    "time_bucket(INTERVAL 6 HOUR, ts)",
    "time_bucket(INTERVAL '2 months', ts)",
    "ts::DATE",
    "hour(ts)",
    "extract(year FROM ts)",
]
AGGREGATES = [
    "count(*)",
    "count(amount)",
    "sum(amount)",
    "sum(n) * 2",
    "sum(n) / count(*)",
    "avg(n)",
    "avg(amount)",
    "avg(weight)",
    "min(n)",
    "max(amount)",
    "max(shop)",
    "count(DISTINCT shop)",
    "sum(amount) FILTER (WHERE shop = 'a')",
    "count(*) FILTER (WHERE kind > 1)",
]
FILTERS = [
    "shop = 'a'",
    "shop IS NULL",
    "shop = 'none'",
    "(kind IN (1, 2) OR shop > 'a')",
    "ts >= '2024-06-01'",
    "TIMESTAMPTZ '2024-06-02 03:00:00+00' > ts",
    "day(ts) = 1",
]
# Each with what --explain must say of it.
MISSES = [
    ("SELECT count(*) FROM sales", "a condition that the query lacks"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 OR shop = 'a'", "a condition that the query lacks"),
    ("SELECT shop FROM sales WHERE kind <> 9", "the query wants rows"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 AND n > 3", "do not decide"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 AND ts >= '2024-06-01 00:30:00'", "do not decide"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 AND ts > '2024-06-01'", "do not decide"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 AND ts <= '2024-06-01'", "do not decide"),
    ("SELECT minute(ts), count(*) FROM sales WHERE kind <> 9 GROUP BY 1", "do not decide"),
    ("SELECT time_bucket(INTERVAL 90 MINUTE, ts), count(*) FROM sales WHERE kind <> 9 GROUP BY 1", "decide"),
    ("SELECT id, count(*) FROM sales WHERE kind <> 9 GROUP BY 1", "do not decide"),
    ("SELECT count(DISTINCT n) FROM sales WHERE kind <> 9", "count DISTINCT"),
    ("SELECT max(n) FROM sales WHERE kind <> 9", "nothing to add up to max"),
    ("SELECT sum(kind) FROM sales WHERE kind <> 9", "nothing to add up to sum"),
    ("SELECT count(shop) FROM sales WHERE kind <> 9", "nothing to add up to count"),
    ("SELECT max(ts) FROM sales WHERE kind <> 9", "nothing to add up to max"),
    ("SELECT sum(n) FILTER (WHERE n > 2) FROM sales WHERE kind <> 9", "with that FILTER"),
    ("SELECT median(n) FROM sales WHERE kind <> 9", "needs a whole group"),
    ("SELECT count(*) FROM sales WHERE kind <> 9 AND ts < now()", "which changes"),
    ("SELECT shop, count(*) FROM sales WHERE kind <> 9 GROUP BY ROLLUP (shop)", "grouping sets"),
    ("SET TimeZone = 'Asia/Kolkata'; SELECT ts::DATE FROM sales WHERE kind <> 9 GROUP BY 1", "time zone"),
]
TOTAL = "SELECT shop, count(*) AS rows, sum(n) AS n FROM sales GROUP BY shop"


def sale(draw, id):
    def maybe(value):
        return None if draw.random() < 0.15 else value

    day = draw.choice(["2023-12-31", "2024-05-31", "2024-06-01", "2024-06-02", "2024-06-03"])
    return {
        "id": id,
        "shop": maybe(draw.choice("abA")),
        "kind": maybe(draw.choice([0, 1, 2, 9])),
        "amount": maybe(f"{draw.randint(-999, 99999) / 100:.2f}"),
        "n": maybe(draw.choice([draw.randint(0, 9), draw.randrange(2**55)])),
        "weight": maybe(draw.randrange(64) / 4),
        "ts": maybe(f"{day}T{draw.choice([0, 2, 3, 23]):02}:{draw.choice([0, 29, 59]):02}:00Z"),
    }


def sell(node, draw, ids):
    node.produce("sales", [({"id": id}, sale(draw, id)) for id in ids])


def materialize(node, name, sql, *flags):
    node.run("view", name, "--materialized", "--sql", sql, *flags)
    flows.catch_up(node, name)


def ask(node, query, **more):
    reply = node.post("/api/v1/sql", json={"query": query, **more})
    assert reply.ok, f"{query}\n{reply.text}"
    return reply.json(parse_float=str)


def check(node, query, table, why=""):
    """No view serves a subquery, so that gives the source's own answer."""
    explained = ask(node, query, explain=True)
    assert [row[0] for row in explained["rows"]] == [table] and why in explained["plan"], (query, explained)
    found, expected = ask(node, query), ask(node, query.replace("FROM sales", "FROM (FROM sales) sales"))
    if "ORDER BY" not in query:
        for answer in (found, expected):
            answer["rows"].sort(key=repr)
    assert found == expected, query


def random_query(draw):
    groups = draw.sample(GROUPS, draw.randint(0, 2))
    outputs = groups + draw.sample(AGGREGATES, draw.randint(0 if groups else 1, 3))
    conditions = ["kind <> 9", *draw.sample(FILTERS, draw.randint(0, 2))]
    draw.shuffle(conditions)
    named = [f"{output} AS c{i}" if draw.random() < 0.5 else output for i, output in enumerate(outputs)]
    query = f"SELECT {', '.join(named)} FROM sales WHERE {' AND '.join(conditions)}"
    if groups:
        query += f" GROUP BY {draw.choice(['ALL', ', '.join(groups)])}"
    if draw.random() < 0.3:
        query += " HAVING count(*) > 2"
    if draw.random() < 0.3:
        query += f" ORDER BY {', '.join(f'{i + 1} DESC' for i in range(len(outputs)))} LIMIT 3"
    return query


@pytest.fixture
def sales(node):
    node.create("sales", {"tarn.columns": COLUMNS}, partitions=2)
    sell(node, random.Random(0), range(200))
    return node


@pytest.mark.parametrize(
    ("seed", "key", "count"),
    [
        (1, "id", 8),
        pytest.param(2, "", 150, marks=pytest.mark.slow),
        pytest.param(3, "id", 60, marks=pytest.mark.slow),
    ],
)
@pytest.mark.timeout(600)
def test_roll_ups_equal_the_source(node, seed, key, count):
    draw = random.Random(seed)
    node.create("sales", {"tarn.columns": COLUMNS} | ({"tarn.key": key} if key else {}), partitions=2)
    sell(node, draw, range(300))
    materialize(node, "hourly", HOURLY)
    sell(node, draw, range(200, 400))
    if key:
        node.produce("sales", [({"id": id}, None) for id in range(0, 400, 7)])
    flows.catch_up(node, "hourly")
    check(node, HOURLY, "hourly", "has the query's rows")
    for _ in range(count):
        check(node, random_query(draw), "hourly")


@pytest.mark.slow
def test_what_a_view_cannot_answer_comes_from_the_source(sales):
    materialize(sales, "hourly", HOURLY)
    for query, why in MISSES:
        check(sales, query, "sales", why)


@pytest.mark.slow
def test_each_kind_of_view_answers_what_it_can(sales):
    busy = "SELECT kind, round(avg(amount), 1) AS mean FROM sales GROUP BY kind HAVING count(*) > 40"
    materialize(sales, "busy", busy)
    check(sales, f"{busy} ORDER BY mean", "busy")
    check(sales, busy.replace("40", "30"), "sales", "its HAVING has left groups out")

    materialize(sales, "first", "SELECT id, n + 1 AS next, shop FROM sales WHERE kind = 1")
    check(sales, "SELECT id, (n + 1) * 2 FROM sales WHERE shop = 'a' AND kind = 1 ORDER BY id", "first")
    check(sales, "SELECT shop, avg(n + 1), count(*) FROM sales WHERE kind = 1 GROUP BY 1", "first")
    check(sales, "SELECT n FROM sales WHERE kind = 1", "sales", "lacks a column")

    weeks = "SELECT date_trunc('week', ts) AS week, sum(weight) FROM sales GROUP BY 1"
    materialize(sales, "weeks", weeks)
    check(sales, weeks.replace("'week'", "'month'"), "sales", "do not decide")
    materialize(sales, "whole", "SELECT sum(weight) AS weight, count(*) AS rows FROM sales")
    check(sales, "SELECT sum(weight) FROM sales", "whole")
    check(sales, "SELECT count(*) FROM sales WHERE 1 = 2", "whole")

    materialize(sales, "nothing", "SELECT count(*) AS rows FROM sales WHERE kind = 7")
    check(sales, "SELECT max(1), count(*) FROM sales WHERE kind = 7", "sales", "nothing to add up to max")

    sales.run("macro", "--sql", "CREATE MACRO heft(w) AS sum(w) * 2")
    check(sales, "SELECT heft(weight) FROM sales", "whole")
    sales.run("view", "middle", "--materialized", "--sql", "SELECT median(n) AS n FROM sales")
    check(sales, "SELECT max(n) FROM sales", "sales", "middle: it is kept by refresh")


def test_the_mean_of_no_values_is_null(sales):
    sales.produce("sales", [{"shop": "empty", "kind": 1}])
    materialize(sales, "hourly", HOURLY)
    means = "avg(n), avg(amount), avg(weight), avg(n) FILTER (WHERE shop = 'a')"
    check(sales, f"SELECT shop, {means} FROM sales WHERE kind <> 9 GROUP BY shop", "hourly")


@pytest.mark.slow
def test_order_by_all_is_kept_and_answered(sales):
    materialize(sales, "totals", f"{TOTAL} ORDER BY ALL")
    for order in ["ALL", "ALL DESC NULLS FIRST LIMIT 2"]:
        check(sales, f"SELECT 7, count(*) % 2, shop FROM sales GROUP BY ALL ORDER BY {order}", "totals")


@pytest.mark.slow
def test_a_column_that_a_view_uses_without_naming_it_may_change(node):
    node.create("sales", {"tarn.columns": "id long, n long, geo struct<x: long, y: long>"})
    node.produce("sales", [{"id": 1, "n": 5, "geo": {"x": 1, "y": 2}}])
    whole = "SELECT max(geo::VARCHAR) FROM sales"
    part = "SELECT sum(Geo.Y) FROM sales"
    materialize(node, "star", "SELECT * EXCLUDE (geo) FROM sales WHERE id > 0")
    materialize(node, "whole", whole)
    materialize(node, "part", part)
    check(node, "SELECT n FROM sales WHERE id > 0", "star")
    check(node, whole, "whole")

    node.run("alter", "sales", "--rename", "n", "m", "--drop", "geo.x")
    node.produce("sales", [{"id": 2, "m": 6}])
    flows.catch_up(node, "star", "whole", "part")
    check(node, "SELECT m FROM sales WHERE id > 0", "sales", "star: rows or columns")
    check(node, whole, "sales", "whole: rows or columns")
    check(node, part, "part")


def test_a_view_that_is_behind_is_passed_over(sales):
    draw = random.Random(4)
    materialize(sales, "totals", TOTAL)
    sales.run("jobs", "pause", "totals")
    check(sales, TOTAL, "totals", "which is current")
    sell(sales, draw, range(200, 203))
    check(sales, TOTAL, "sales", "behind by 3 records")
    sales.run("jobs", "resume", "totals")
    flows.catch_up(sales, "totals")
    check(sales, TOTAL, "totals")

    # The table has the records that follow an open transaction, and a consumer does not yet.
    producer = sales.producer({"transactional.id": "open"})
    producer.init_transactions(30)
    producer.begin_transaction()
    for partition in range(2):
        producer.produce("sales", b"{}", partition=partition)
    producer.flush()
    sell(sales, draw, [203])
    check(sales, TOTAL, "sales", "behind by")
    producer.abort_transaction()

    for count in range(205, 215):
        sell(sales, draw, [count])
        assert ask(sales, "SELECT count(*) FROM sales")["rows"] == [[count]]


@pytest.mark.slow
@pytest.mark.parametrize("key", ["", "id"])
@pytest.mark.timeout(600)
def test_every_acknowledged_record_counts_under_traffic(node, key):
    """The table is large enough for a query to wait for its view."""
    node.create("sales", {"tarn.columns": COLUMNS} | ({"tarn.key": key} if key else {}))
    node.run("sql", "SELECT range AS id, 'a' AS shop FROM range(1000000)", "--into", "sales")
    materialize(node, "totals", TOTAL)
    tables = set()
    for count in range(1_000_001, 1_000_031):
        node.produce("sales", [{"id": count}])
        tables.add(ask(node, "SELECT count(*) FROM sales", explain=True)["rows"][0][0])
        node.produce("sales", [{"id": -count}])
        assert ask(node, "SELECT count(*) FROM sales")["rows"] == [[2 * count - 1_000_000]]
    assert "totals" in tables


@pytest.mark.slow
@pytest.mark.local_only("it damages a file")
def test_a_broken_view_is_passed_over(sales):
    materialize(sales, "totals", TOTAL)
    sales.flush("sales")
    sales.run("tag", "sales", "before")
    assert "an earlier version" in ask(sales, TOTAL, explain=True, tag="before")["plan"]

    def rerun():
        sales.run("jobs", "rerun", "totals")
        flows.catch_up(sales, "totals")
        check(sales, TOTAL, "totals")

    sales.run("sql", "SELECT 'z' AS shop", "--into", "sales")
    check(sales, TOTAL, "sales", "needs a rerun")
    rerun()

    for old, new in [("n", "x"), ("id", "n"), ("x", "id")]:
        sales.run("alter", "sales", "--rename", old, new)
    check(sales, TOTAL, "sales", "needs a rerun")
    sales.run("alter", "sales", "--ttl", "3650d")
    check(sales, TOTAL, "sales", "tarn.ttl")
    sales.run("alter", "sales", "--ttl", "none")
    rerun()

    sales.flush("totals")
    for task in sales.table("totals").scan().plan_files():
        with open(task.file.file_path.removeprefix("file://"), "wb") as file:
            file.write(b"damage")
    check(sales, TOTAL, "sales", "reading a view has failed")
