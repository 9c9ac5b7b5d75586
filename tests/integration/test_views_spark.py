"""Views between tarn and Spark, in both directions."""

import json
import random

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unmaintained, pytest.mark.timeout(900)]

COLUMNS = """id long, country string, page string, ms int, price decimal(10,2), at timestamptz,
             geo struct<lat: double>"""
PORTABLE = [
    "SELECT * FROM web.clicks WHERE country = 'DE'",
    """SELECT *, ms * 2 AS twice, geo.lat AS lat FROM "web.clicks" WHERE "at" > '2024-06-01 12:00:00+00'""",
    """SELECT date_trunc('hour', "at") AS h, country, count(*), count(DISTINCT page) AS pages, sum(ms) AS ms,
       round(avg(price), 6) AS mean, max(page) FILTER (WHERE ms > 50) AS slow FROM web.clicks GROUP BY ALL""",
    "SELECT id, ms FROM web.clicks ORDER BY ms, id LIMIT 7",
    r"SELECT id, page || '\''${x}' AS p FROM web.clicks WHERE page LIKE '%\%' OR page NOT ILIKE '/A%'",
    "SELECT id, ms / 7 AS q, ms % 7 AS r, -ms AS n, price / 3 AS third, price * 1.5 AS more FROM web.clicks",
    """SELECT id, "at" + INTERVAL 90 MINUTE AS later, "at"::DATE AS d, extract(hour FROM "at") AS h,
       "at" - INTERVAL '1 day' AS before, year("at") AS y, true AS yes FROM WEB.Clicks""",
    """WITH slow AS (SELECT * FROM web.clicks WHERE ms BETWEEN 20 AND 80)
       SELECT s.id, coalesce(name, 'other') AS name FROM slow s LEFT JOIN countries USING (country)""",
    """SELECT id, CASE WHEN ms IS NULL THEN 0 WHEN ms IN (1, 2, 3) THEN 1 ELSE 2 END AS kind FROM web.clicks c
       WHERE EXISTS (SELECT 1 FROM countries k WHERE k.country = c.country) AND id NOT IN (SELECT 3)""",
    """SELECT id, row_number() OVER (PARTITION BY country ORDER BY ms DESC, id) AS place,
       count(*) OVER (PARTITION BY country) AS n FROM web.clicks""",
    "SELECT country FROM countries UNION SELECT DISTINCT upper(country) FROM web.clicks",
    "SELECT country, net(sum(price)) AS net FROM views.v0 GROUP BY 1 HAVING count(*) > 1",
    "SELECT c.id, k.name FROM web.clicks c FULL JOIN countries k ON c.country = k.country AND ms > 50",
]


@pytest.fixture
def clicks(node):
    chance = random.Random(1)
    node.create("web.clicks", {"tarn.columns": COLUMNS})
    rows = [
        {
            "id": id,
            "country": chance.choice(["DE", "FR", "us", None]),
            "page": chance.choice(["/a", "/b", "/a\\b", "/a%"]),
            "ms": chance.choice([None, chance.randrange(100)]),
            "price": f"{chance.randrange(10000) / 100:.2f}",
            "at": f"2024-06-01T{chance.randrange(10, 15)}:{chance.randrange(60):02}:00Z",
            "geo": {"lat": chance.randrange(90)},
        }
        for id in range(60)
    ]
    node.produce("web.clicks", rows)
    node.produce("countries", [{"country": "DE", "name": "Germany"}, {"country": "IT", "name": "Italy"}])
    return node


def assert_same(node, spark, catalog, view):
    """Compares through a table with the types that the view declares."""
    node.run("sql", f"FROM {view}", "--into", f"expected.{view.split('.')[1]}")
    actual = spark.session.table(f"{catalog}.{view}")
    expected = spark.session.table(f"{catalog}.expected.{view.split('.')[1]}")
    expected = expected.select(*(f"`{name}`" for name in actual.columns))
    assert actual.dtypes == expected.dtypes, view
    rows = sorted(map(repr, actual.collect()))
    assert rows and rows == sorted(map(repr, expected.collect())), view


def test_spark_reads_tarns_views(clicks, spark):
    catalog = spark.catalog(clicks)
    clicks.run("macro", "--sql", "CREATE MACRO net(price) AS price / 1.25")
    for number, sql in enumerate(PORTABLE):
        answer = json.loads(clicks.run("view", f"views.v{number}", "--sql", sql, "--json"))
        assert answer["spark_obstacle"] is None, sql
    clicks.produce("web.clicks", [{"id": 60, "country": "DE", "agent": "a column that came later"}])
    for number in range(len(PORTABLE)):
        assert_same(clicks, spark, catalog, f"views.v{number}")

    sql = "SELECT id, concat(country, page) AS label FROM web.clicks"
    assert "because of this use of concat()" in clicks.run("view", "views.labels", "--sql", sql)
    for columns in ("*", "count(*)"):
        with pytest.raises(Exception, match="--spark-sql"):
            spark.sql(f"SELECT {columns} FROM {catalog}.views.labels")
    sparks = "SELECT id, concat_ws('', country, page) FROM web.clicks"
    clicks.run("view", "views.labels", "--sql", sql, "--spark-sql", sparks, "--replace")
    assert_same(clicks, spark, catalog, "views.labels")


def test_tarn_reads_sparks_views(clicks, spark):
    catalog = spark.catalog(clicks, "lake")
    for topic in ("web.clicks", "countries"):
        clicks.flush(topic)
    spark.sql(f"USE {catalog}.web")
    table = f"{catalog}.default.countries"
    try:
        spark.sql('CREATE VIEW everything AS SELECT * FROM clicks WHERE country = "DE"')
        spark.sql("CREATE VIEW firsts (n, t) AS SELECT `id`, ms FROM everything ORDER BY ms, id LIMIT 9")
        spark.sql(f"CREATE VIEW names (c, n) AS SELECT * FROM (SELECT country, name FROM {table})")
        for query in (
            "id, page, _kafka.offset AS o FROM web.everything",
            "* FROM web.firsts",
            "* FROM web.names",
        ):
            query = f"SELECT {query} ORDER BY 1"
            assert clicks.sql(query) == spark.sql(query) != []
    finally:
        spark.sql("USE spark_catalog.default")
