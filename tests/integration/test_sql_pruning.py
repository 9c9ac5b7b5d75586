"""Pruning skips files, and never changes an answer."""

import json
import random
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pytest

from harness import foreign
from harness.clients import duckdb_connection

pytestmark = pytest.mark.unmaintained

COLUMNS = (
    "id long, i int, l long, f float, d double, m decimal(9,2), big decimal(30,4), s string, b boolean, "
    "dt date, tm time, ts timestamp, tz timestamptz, u uuid, geo struct<n: long, deep: struct<s: string>>"
)
MOMENTS = [
    "1969-12-31 23:59:59.999999",
    "1970-01-01 00:00:00",
    "2023-12-31 23:59:59.999999",
    "2024-01-01 00:00:00",
    "2024-01-01 09:30:00",
    "2024-01-01 23:00:00",
    "2024-01-02 00:00:00",
    "2024-02-29 12:00:00",
    "2024-03-10 02:30:00",
]
REALS = ["-Infinity", -2.5, -0.0, 0.0, 0.1, 1.5, 16777216.0, "Infinity", "NaN"]
WORDS = [
    "",
    "A",
    "Ab",
    "a",
    "a%",
    "ab",
    "abc",
    "abcdefghijklmnopqr1",
    "abcdefghijklmnopqr2",
    "b'",
    "é",
    "日本語",
]
# Each in ascending order, so that a slice gives a file narrow bounds.
VALUES = {
    "i": [-(2**31), -11, -10, -1, 0, 9, 10, 11, 2**31 - 1],
    "l": [-(2**63), -(2**40), -1, 0, 1, 99, 100, 2**53 + 1, 2**63 - 1],
    "f": REALS,
    "d": REALS,
    "m": ["-10.01", "-10.00", "-0.01", "0.00", "0.49", "0.50", "1.00", "9999999.99"],
    "big": ["-99999999999999999999.5", "-1", "0", "0.0001", "18446744073709551616"],
    "s": WORDS,
    "b": [False, True],
    "dt": sorted({moment[:10] for moment in MOMENTS}),
    "tm": sorted({moment[11:] for moment in MOMENTS}),
    "ts": MOMENTS,
    "tz": [f"{moment}+00:00" for moment in MOMENTS],
    "u": [
        f"{start}-0000-4000-8000-00000000000f" for start in ("00000000", "7fffffff", "80000000", "ffffffff")
    ],
    "geo.n": [-5, 0, 5, 10],
    "geo.deep.s": WORDS,
}
SPECS = [
    "",
    "day(tz), bucket(3, s)",
    "truncate(10, i), month(ts), b",
    "truncate(2, s), year(dt), bucket(2, u)",
    "hour(tz), truncate(50, m), bucket(4, geo.n)",
    "d, truncate(100, l), bucket(2, dt)",
]
OPERATORS = ["=", "=", "<>", "<", "<=", ">", ">="]


def query(node, text, **members):
    reply = node.post("/api/v1/sql", json={"query": text, **members})
    assert reply.ok, f"{text}\n{reply.text}"
    return reply.json()["rows"]


def append(node, topic, rows):
    reply = node.post(f"/api/v1/tables/{topic}/records", data="\n".join(map(json.dumps, rows)))
    assert reply.ok, reply.text


def make_batch(rng, first_id):
    choices = {}
    for name, values in VALUES.items():
        start = rng.randrange(len(values))
        choices[name] = rng.choice([[], [], [], [None]]) + values[start : start + rng.choice([0, 1, 2, 2, 3])]
    rows = []
    for number in range(first_id, first_id + 5):
        row = {name: rng.choice(values or [None]) for name, values in choices.items()}
        geo = {"n": row.pop("geo.n"), "deep": {"s": row.pop("geo.deep.s")}}
        rows.append({"id": number, "geo": geo if rng.random() < 0.9 else None, **row})
    return rows


def quote(value):
    return "'" + str(value).replace("'", "''") + "'"


def make_test(rng, table):
    name = rng.choice(list(VALUES))
    column = f"{table}.{name}"
    operator = rng.choice(OPERATORS)
    negation = rng.choice(["", "", "NOT "])
    one, two, *more = (quote(rng.choice(VALUES[name])) for _ in range(rng.choice([2, 3, 8])))
    moment = quote(rng.choice(MOMENTS))
    time = f"{table}.{rng.choice(['dt', 'ts', 'tz'])}"
    prefix = quote(rng.choice(WORDS)[: rng.choice([1, 2, 3, 18])] + "%")
    number = f"{table}.{rng.choice(['i', 'l', 'f', 'd', 'm', 'big'])}"
    return rng.choice(
        [
            f"{column} {operator} {one}",
            f"{column} {operator} {one}",
            f"{one} {operator} {column}",
            f"{column} {negation}IN ({', '.join([one, two, *more, *rng.choice([[], [], ['NULL']])])})",
            f"{column} {negation}BETWEEN {one} AND {two}",
            f"{column} IS {negation}NULL",
            f"{column} IS {negation}DISTINCT FROM {one}",
            f"{table}.{rng.choice(['s', 'geo.deep.s'])} {negation}{rng.choice(['LIKE', 'ILIKE'])} {prefix}",
            f"{table}.s COLLATE NOCASE {operator} {quote(rng.choice(WORDS))}",
            f"{table}.l::VARCHAR {operator} '1'",
            f"{table}.m::DECIMAL(9,1) {operator} 0.5",
            f"{number} {operator} {rng.choice(['0', '10', '0.1', '0.495', '-1e1', '9 + 1'])}",
            f"{time}::DATE {operator} {moment}::DATE",
            f"{time} {operator} {moment}::{rng.choice(['TIMESTAMP', 'TIMESTAMPTZ'])} - INTERVAL 1 HOUR",
            f"{negation}{table}.b",
            f"{table}.geo IS {negation}NULL",
        ]
    )


def make_condition(rng, table, depth=2):
    if depth == 0 or rng.random() < 0.5:
        return make_test(rng, table)
    left, right = (make_condition(rng, table, depth - 1) for _ in range(2))
    return f"{rng.choice(['', '', 'NOT '])}(({left}) {rng.choice(['AND', 'OR'])} ({right}))"


def make_query(rng):
    x, y = make_condition(rng, "x"), make_condition(rng, "y", depth=1)
    join = rng.choice(["JOIN", "LEFT JOIN", "FULL JOIN"])
    simple = f"SELECT x.id FROM t x WHERE {x}"
    return rng.choice(
        [
            *[simple] * 8,
            f"SELECT x.id, y.id FROM t x {join} t y ON x.i = y.i AND ({y}) WHERE {x}",
            f"SELECT x.id, y.id FROM t x {join} t y ON x.id = y.id + 7 WHERE ({y}) OR ({x})",
            f"{simple} UNION ALL SELECT y.id FROM t y WHERE {y}",
            f"SELECT x.id FROM t x WHERE ({x}) AND x.l NOT IN (SELECT y.l FROM t y WHERE {y})",
            f"SELECT x.id, (SELECT count(*) FROM t y WHERE y.s = x.s) FROM t x WHERE {x}",
            f"SELECT x.id, x.n FROM (SELECT *, row_number() OVER (ORDER BY id) n FROM t) x WHERE {x}",
            f"SELECT x.id FROM (SELECT * REPLACE (dt + 1 AS dt, upper(s) AS s, f AS d) FROM t) x WHERE {x}",
            f"SELECT x.id FROM (FROM t ORDER BY id LIMIT 20) x WHERE {x}",
            f"WITH c AS MATERIALIZED (FROM t) SELECT x.id FROM c x WHERE {x} "
            f"EXCEPT SELECT y.id FROM c y WHERE {y}",
        ]
    )


@pytest.mark.parametrize("seed", range(len(SPECS)))
def test_pruned_answers_equal_those_of_a_full_scan(node, seed):
    rng = random.Random(seed)
    node.create("t", {"tarn.columns": COLUMNS, "tarn.partition-by": SPECS[seed]})
    for batch in range(8):
        append(node, "t", make_batch(rng, batch * 5))
        if batch < 7:
            node.flush("t")

    scan = node.table("t").scan().to_arrow()
    assert scan.num_rows == 40
    assert scan["_rescued"].null_count == 40, scan["_rescued"]
    reference = duckdb_connection()
    reference.register("scan", scan)
    reference.execute("CREATE TABLE t AS FROM scan; PRAGMA disable_optimizer")

    skipped = 0
    for round_number in range(60):
        text = f"FROM ({make_query(rng)}) ORDER BY ALL"
        zone = rng.choice(["UTC", "UTC", "America/New_York", "Pacific/Kiritimati"])
        reference.execute(f"SET TimeZone = '{zone}'")
        expected = [list(row) for row in reference.execute(text).fetchall()]
        assert query(node, text, time_zone=zone) == expected, f"{zone}: {text}"
        if round_number % 4 == 0:
            skipped += query(node, text, time_zone=zone, explain=True)[0][4]
    assert skipped > 0


def test_explain_counts_manifests_and_files(node):
    columns = "id long, at timestamptz, seen timestamp, page string, note string, geo struct<n: long>"
    settings = {"tarn.partition-by": "day(at), bucket(2, id)", "commit.manifest-merge.enabled": "false"}
    node.create("web.clicks", {"tarn.columns": columns, **settings})
    now = datetime.now(UTC)
    times = ["2020-06-01T10:00:00", "2020-06-02T00:00:00", now.strftime("%Y-%m-%dT%H:%M:%S")]
    for day, time in enumerate(times):
        common = {"at": f"{time}Z", "seen": time, "page": f"/{'abc'[day]}/x", "geo": {"n": day}}
        # Ids 1 and 3 fall in different buckets.
        append(
            node, "web.clicks", [{"id": 1, "note": "n" if day == 0 else None, **common}, {"id": 3, **common}]
        )
        node.flush("web.clicks")
    assert len(node.table("web.clicks").current_snapshot().manifests(node.table("web.clicks").io)) == 3

    an_hour_ahead = (now + timedelta(hours=1)).isoformat()
    for condition, manifests_read, files_read in [
        ("true", 3, 6),
        ("false", 0, 0),
        ("\"at\" < '2020-06-02'", 1, 2),
        ("\"at\"::DATE = '2020-06-02'", 1, 2),
        ('"at" > now() - INTERVAL 1 HOUR', 1, 2),
        ("seen > now() - INTERVAL 1 HOUR", 3, 2),
        (f"\"at\" BETWEEN '2020-06-02' AND '{an_hour_ahead}' AND id = 1", 2, 2),
        ("id IN (3, 100, 101, 102, 103, 104, 105, 106)", 3, 3),
        ("page LIKE '/b%'", 3, 2),
        ("page = '/a/x' OR geo.n >= 2", 3, 4),
        ("note IS NOT NULL", 3, 1),
        ("note IS NULL", 3, 5),
        ("_kafka.offset = 5", 3, 1),
        ("upper(page) = '/B/X'", 3, 6),
    ]:
        counts, plan = node.sql(f"SELECT * FROM web.clicks WHERE {condition}", "--explain")
        assert counts.pop("bytes") >= files_read * 100
        assert counts == {
            "table": "web.clicks",
            "manifests_read": manifests_read,
            "manifests_skipped": 3 - manifests_read,
            "files_read": files_read,
            "files_skipped": 6 - files_read,
            "row_groups_skipped": 0,
            "rows": files_read,
        }, condition
        assert ("READ_PARQUET" if files_read else "EMPTY_RESULT") in plan["plan"]

    both = "FROM web.clicks a JOIN web.clicks b USING (id) WHERE a.geo.n = 0 AND b.geo.n = 1"
    assert node.sql(both, "--explain")[0]["files_read"] == 4
    lateral = "SELECT key FROM web.clicks, json_each(to_json(geo)) WHERE geo.n = 0"
    assert node.sql(lateral, "--explain")[0]["files_read"] == 2
    assert "files_skipped" in node.run("sql", f"EXPLAIN ANALYZE {both}")


def test_explain_leaves_out_the_row_groups_that_bounds_rule_out(node):
    node.create(
        "t", {"tarn.columns": "l list<long>, s struct<n: int>, w string, m decimal(9,2), z timestamptz"}
    )
    table = node.table("t", "lake")
    start = datetime(2024, 6, 1, tzinfo=UTC)
    rows = [
        {"l": [n], "s": {"n": n}, "w": f"w{n:02}" if n < 70 else None, "m": Decimal(n) / 4}
        | {"z": start + timedelta(hours=n)}
        for n in range(100)
    ]
    foreign.commit(table, foreign.data(table, rows, options={"row_group_size": 10}))
    for condition, groups in [
        ("true", 10),
        ("s.n BETWEEN 19 AND 20", 2),
        ("w LIKE 'w3%'", 1),
        ("w IS NULL", 3),
        ("m < 2.5", 1),
        ("z >= '2024-06-05 09:00:00'", 1),
        ("s.n > 100", 0),
    ]:
        counts, _ = node.sql(f"SET TimeZone = 'Asia/Tokyo'; FROM t WHERE {condition}", "--explain")
        assert (counts["row_groups_skipped"], counts["rows"]) == (10 - groups, 10 * groups), condition


def bytes_read_by_workers(node):
    pids = Path(f"/proc/{node.pid}/task/{node.pid}/children").read_text().split()
    return {pid: int(Path(f"/proc/{pid}/io").read_text().split()[1]) for pid in pids}


@pytest.mark.slow
def test_a_hundredth_of_the_sort_key_reads_under_three_hundredths_of_the_bytes(start_node):
    node = start_node("--set", "tarn.maintenance=false", "--set", "worker.count=1")
    node.create("t", {"tarn.columns": "k long, text string", "tarn.sort-by": "k"})
    count, generator = 600_000, random.Random(1)
    keys = generator.sample(range(count), count)
    table = node.table("t", "lake")
    columns = {"k": keys, "text": [generator.randbytes(32).hex() for _ in keys]}
    table.append(pa.table(columns))
    node.run("compact", "t")
    whole = node.sql("FROM t", "--explain")[0]["bytes"]
    for low in (0, 123_456, 297_000):
        query = f"SELECT count(text) AS n, max(text) FROM t WHERE k >= {low} AND k < {low + count // 100}"
        assert node.sql(query, "--explain")[0]["bytes"] < 0.03 * whole
        before = bytes_read_by_workers(node)
        assert node.sql(query)[0]["n"] == count // 100
        read = sum(size - before.get(pid, 0) for pid, size in bytes_read_by_workers(node).items())
        assert 0.005 * whole < read < 0.03 * whole
