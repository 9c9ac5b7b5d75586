"""Plain views: `tarn view`, and reading, listing and dropping them."""

import json

import pytest

pytestmark = pytest.mark.unmaintained

CLICKS = [
    {"id": 1, "country": "DE", "page": "/", "ms": 10},
    {"id": 2, "country": "FR", "page": "/a", "ms": 20},
    {"id": 3, "country": "DE", "page": "/a", "ms": None},
]
GERMAN = "SELECT * FROM web.clicks WHERE country = 'DE'"


@pytest.fixture
def clicks(node):
    node.produce("web.clicks", CLICKS)
    return node


def define(node, name, sql, *flags):
    return json.loads(node.run("view", name, "--sql", sql, "--json", *flags))


def refusal(node, *arguments):
    return node.cli(*arguments, status=1).stderr


def ids(node, view, *flags):
    return [row["id"] for row in node.sql(f"SELECT id FROM {view} ORDER BY id", *flags)]


def store_foreign(node, name, sql, dialect="spark", columns=("id",)):
    fields = [{"id": n + 1, "name": c, "type": "long", "required": False} for n, c in enumerate(columns)]
    version = {
        "version-id": 1,
        "timestamp-ms": 1,
        "schema-id": 0,
        "summary": {},
        "default-namespace": ["web"],
    }
    view = {
        "name": name,
        "schema": {"type": "struct", "schema-id": 0, "fields": fields},
        "view-version": version | {"representations": [{"type": "sql", "sql": sql, "dialect": dialect}]},
    }
    reply = node.post("/v1/lake/namespaces/web/views", json=view)
    assert reply.ok, reply.text


def test_a_view_is_live_and_keeps_its_columns(clicks, tmp_path):
    (tmp_path / "v.sql").write_bytes(b"\xef\xbb\xbf" + GERMAN.encode() + b" -- all of them\r\n;\r\n")
    assert define(clicks, "reports.german", f"@{tmp_path}/v.sql")["reads"] == ["web.clicks"]
    clicks.flush("web.clicks")
    clicks.run("tag", "web.clicks", "before")
    clicks.produce("web.clicks", [{"id": 4, "country": "DE", "agent": "curl"}])
    clicks.restart()

    assert clicks.sql("FROM reports.german ORDER BY id")[:2] == [CLICKS[0], CLICKS[2]]
    for spelling in ("reports.german", '"reports.german"', "REPORTS.German"):
        assert ids(clicks, spelling) == [1, 3, 4]
    assert ids(clicks, "reports.german", "--tag", "before") == [1, 3]
    assert define(clicks, "reports.german", f"@{tmp_path}/v.sql")["result"] == "unchanged"
    assert define(clicks, "reports.german", f"@{tmp_path}/v.sql", "--replace")["result"] == "replaced"
    assert clicks.sql("SELECT agent FROM reports.german WHERE id = 4") == [{"agent": "curl"}]
    clicks.run("sql", "FROM reports.german", "--into", "copy")
    assert ids(clicks, "copy") == [1, 3, 4]


def test_defining_again_is_safe(clicks):
    assert (
        define(clicks, "v", GERMAN, "--dry-run")["columns"] == "id long, country string, page string, ms long"
    )
    assert "does not exist" in refusal(clicks, "sql", "FROM v")
    assert [define(clicks, "v", GERMAN)["result"] for _ in range(2)] == ["created", "unchanged"]
    other = "SELECT id FROM web.clicks"
    assert "--replace" in refusal(clicks, "view", "v", "--sql", other)
    assert "would be replaced" in clicks.run("view", "v", "--sql", other, "--replace", "--dry-run")
    assert ids(clicks, "v") == [1, 3]
    assert [define(clicks, "V", other, "--replace")["result"] for _ in range(2)] == ["replaced", "unchanged"]
    assert clicks.sql("FROM v ORDER BY id") == [{"id": 1}, {"id": 2}, {"id": 3}]
    assert clicks.catalog("lake").list_views("default") == [("default", "v")]


def test_bad_definitions_are_refused(clicks):
    for name, sql, cause in [
        ("v", "FROM web.click", 'nearest is "web.clicks"'),
        ("v", "SELECT nope FROM web.clicks", "nope"),
        ("v", "SELECT id, id FROM web.clicks", "two columns"),
        ("v", "DROP TABLE web.clicks", "not a query"),
        ("v", "SELECT 1; SELECT 2", "one query"),
        ("v", "FROM read_csv('x.csv')", "read_csv() is not available"),
        ("v", "PIVOT web.clicks ON country", "IN (...)"),
        ("v", "FROM information_schema.tables", "is neither"),
        ("v", "SET TimeZone = 'Asia/Tokyo'; SELECT 1", "AT TIME ZONE"),
        ("v", "FROM v", "would read itself"),
        ("web.clicks", "SELECT 1", "already exists"),
        ("a b", "SELECT 1", "cannot have that name"),
    ]:
        assert cause in refusal(clicks, "view", name, "--sql", sql), sql
    assert clicks.request("PUT", "/api/v1/views/v", json={"sql": 1}).status_code == 400
    assert clicks.get("/api/v1/views").json() == {"views": []}


def test_a_view_means_the_same_wherever_it_is_read(clicks):
    clicks.produce("clicks", [{"id": 7}])
    define(clicks, "web.plain", "SELECT id, 1e3 AS d, _kafka.offset AS o FROM clicks")
    query = "WITH clicks AS (SELECT 0 AS id) SELECT p.*, typeof(d) AS t FROM web.plain p, web.clicks LIMIT 1"
    assert clicks.sql(query) == [{"id": 7, "d": 1000, "o": 0, "t": "DOUBLE"}]
    assert clicks.sql("SELECT c.* FROM clicks c, web.plain") == [{"id": 7}]
    define(clicks, "temp.one", "SELECT 1 AS id")
    assert ids(clicks, "temp.one") == [1]
    define(clicks, "german", GERMAN)
    assert clicks.sql("PIVOT (SELECT page FROM german) ON page") == [{"/": 1, "/a": 1}]


def test_nested_views_prune(node):
    node.create("many", {"tarn.columns": "p int, v long", "tarn.partition-by": "p"})
    node.produce("many", [{"p": n % 20, "v": n} for n in range(100)])
    node.flush("many")
    define(node, "low", "SELECT p AS part, v FROM many WHERE p < 10")
    define(node, "sums", "SELECT part, sum(v) AS total FROM low GROUP BY part")
    for query, files in [
        ("FROM sums", 10),
        ("FROM sums WHERE part = 3", 1),
        ("FROM sums WHERE part = 15", 0),
    ]:
        assert node.sql(query, "--explain")[0]["files_read"] == files
    assert node.sql("FROM sums WHERE part = 3") == [{"part": 3, "total": 215}]


def test_nothing_goes_while_a_view_reads_it(clicks):
    define(clicks, "a", GERMAN)
    define(clicks, "b", "SELECT page FROM a")
    define(clicks, "c", "FROM b")
    assert "would read itself" in refusal(clicks, "view", "a", "--replace", "--sql", "FROM c")
    assert 'lose "page"' in refusal(clicks, "view", "a", "--replace", "--sql", "SELECT id FROM web.clicks")
    clicks.restart()

    assert 'view "a" reads' in refusal(clicks, "drop", "web.clicks")
    assert 'view "b" reads' in refusal(clicks, "drop", "a", "--dry-run")
    for path in ("web/tables/clicks", "default/views/a"):
        assert clicks.request("DELETE", f"/v1/lake/namespaces/{path}").status_code == 409
    for kind, namespace, name in [("tables", "web", "clicks"), ("views", "default", "a")]:
        names = {"source": {"namespace": [namespace], "name": name}}
        names["destination"] = {"namespace": [namespace], "name": "other"}
        assert clicks.post(f"/v1/lake/{kind}/rename", json=names).status_code == 409
    admin = clicks.admin()
    assert "POLICY_VIOLATION" in str(admin.delete_topics(["web.clicks"])["web.clicks"].exception())

    define(clicks, "b", "SELECT '/' AS page", "--replace")
    assert "would drop the view" in clicks.run("drop", "a", "--dry-run")
    for name in ("a", "web.clicks", "c", "b"):
        clicks.run("drop", name)
    assert clicks.get("/api/v1/tables").json() == {"tables": []}


def test_views_are_listed_and_described(clicks):
    define(clicks, "web.german", GERMAN)
    define(clicks, "pages", "SELECT page, list(id) AS ids FROM web.german GROUP BY ALL")
    assert [line.split() for line in clicks.run("tables").splitlines()[-2:]] == [
        ["pages", "web.german"],
        ["web.german", "web.clicks"],
    ]
    described = clicks.run("describe", "web.german")
    assert GERMAN in described and "Read by  pages" in described
    assert "cannot read it, because of this use of list()" in clicks.run("describe", "pages")
    assert [row["name"] for row in clicks.sql("SHOW TABLES")] == ["pages", "web.clicks", "web.german"]
    assert [row["column_type"] for row in clicks.sql("DESCRIBE pages")] == ["VARCHAR", "BIGINT[]"]
    listed = {row["name"]: row["column_names"] for row in clicks.sql("SHOW ALL TABLES")}
    assert listed["pages"] == ["page", "ids"]
    assert 'nearest is "pages"' in refusal(clicks, "sql", "FROM page")


def test_a_view_whose_table_changed_says_so(clicks):
    define(clicks, "v", "SELECT page FROM web.clicks")
    clicks.run("alter", "web.clicks", "--rename", "page", "path")
    assert 'view "v"' in (error := refusal(clicks, "sql", "FROM v")) and "--replace" in error


def test_other_engines_views_run_unless_they_would_mean_something_else(clicks):
    store_foreign(clicks, "quoted", "SELECT `id` FROM clicks WHERE country = \"DE\" AND page <> 'it\\'s'")
    store_foreign(clicks, "first", "SELECT id FROM lake.web.clicks ORDER BY ms LIMIT 1")
    store_foreign(clicks, "trino", 'SELECT "id" FROM quoted WHERE id > 1', "trino")
    assert [ids(clicks, f"web.{name}") for name in ("quoted", "first", "trino")] == [[1, 3], [3], [3]]

    store_foreign(clicks, "ping", "SELECT id FROM pong")
    store_foreign(clicks, "pong", "SELECT id FROM ping")
    assert "would read itself" in refusal(clicks, "sql", "FROM web.ping")
    for number, (sql, dialect, cause) in enumerate(
        [
            ("SELECT id / 2 FROM clicks", "trino", "/ means something else"),
            ("SELECT CAST(ms / 3 AS BIGINT) FROM clicks", "spark", "a cast to an integer"),
            ("SELECT id FROM clicks LATERAL VIEW explode(array(1)) t AS x", "spark", "its SQL is for spark"),
            ("SELECT 1 FROM read_csv('x.csv')", "duckdb", "read_csv() is not available"),
            ("SELECT id FROM gone", "spark", '"web.gone" does not exist'),
        ]
    ):
        store_foreign(clicks, f"bad{number}", sql, dialect)
        assert cause in refusal(clicks, "sql", f"FROM web.bad{number}")
    define(clicks, "web.bad0", "SELECT id // 2 AS id FROM web.clicks", "--replace")
    assert ids(clicks, "web.bad0") == [0, 1, 1]
