"""POST sql as an Arrow stream, read by pyarrow and compared with DuckDB's own."""

import duckdb
import pyarrow as pa
import pytest
import requests

ARROW = "application/vnd.apache.arrow.stream"
EVERY_TYPE = """SELECT i, i % 3 = 0 AS yes, nullif(i % 7, 0)::TINYINT AS tiny, i::USMALLINT AS small,
    i::FLOAT AS f, i / 3 AS d, (i / 100)::DECIMAL(9, 2) AS price, nullif(repeat('é', i % 9), 'é') AS text,
    encode(i::VARCHAR) AS b, DATE '1969-12-01' + i::INTEGER AS day, TIME '01:02:03.4' AS clock,
    make_timestamp(i) AS wall, make_timestamp_ns(i) AS nanos, to_days(i::INTEGER) AS span,
    CASE WHEN i % 5 > 0 THEN range(i % 4) END AS list, MAP {'k': i, 'n': NULL} AS map,
    CASE WHEN i % 2 = 0 THEN {a: i, b: [{c: 'x'}, NULL]} END AS nested
    FROM range(5000) AS t(i)"""


def ask(node, query, **more):
    return node.post("/api/v1/sql", json={"query": query, **more}, headers={"Accept": ARROW})


def read(reply):
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, ARROW), reply.text
    table = pa.ipc.open_stream(reply.content).read_all()
    table.validate(full=True)
    return table


def test_every_type_is_as_duckdb_gives_it(node):
    offline = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    expected = pa.table(duckdb.connect(config=offline).sql(EVERY_TYPE))
    table = read(ask(node, EVERY_TYPE))
    assert table.schema == expected.schema and table.equals(expected)
    assert read(ask(node, EVERY_TYPE + " WHERE false")).schema == expected.schema
    # Arrow has no room for their extremes.
    assert (
        read(ask(node, "SELECT * EXCLUDE (hugeint, uhugeint, time, time_ns) FROM test_all_types()")).num_rows
        == 3
    )


def test_live_rows_come_with_their_zone_and_plain_types(node):
    node.produce("t", [{"n": 2**62, "at": "2024-06-01T12:00:00Z"}] * 4)
    query = (
        """SELECT sum(n) AS n, max("at") AS n, '00000000-0000-4000-8000-000000000001'::UUID AS id FROM t"""
    )
    table = read(ask(node, query, time_zone="Asia/Tokyo"))
    assert table.schema.names == ["n", "n", "id"]
    assert table.schema.types == [pa.decimal128(38), pa.timestamp("us", "Asia/Tokyo"), pa.string()]
    assert (table[0][0].as_py(), table[1][0].as_py().hour) == (2**64, 21)


def test_a_failure_never_passes_for_an_answer(node):
    assert ask(node, "FROM missing").json()["error"]["code"] == 404
    assert "Ask for JSON" in ask(node, "EXPLAIN SELECT 1").json()["error"]["hint"]
    with pytest.raises(requests.exceptions.ChunkedEncodingError):
        ask(node, "SELECT CASE WHEN i < 3000000 THEN i ELSE error('late') END FROM range(4000000) t(i)")
