"""`tarn pipeline`: its target equals its query over the whole source."""

import json
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import TopicPartition

from harness.flows import (
    Traffic,
    assert_equals_query,
    catch_up,
    churn,
    frozen_workers,
    job,
    kill_workers,
    wait_for_words,
)
from harness.node import wait_until
from harness.schemas import avro_writer

ALL_TYPES = (
    "id long, b boolean, i int, l long, f float, d double, d4 decimal(4,1), d9 decimal(9,2),"
    " d18 decimal(18,4), d38 decimal(38,10), day date, t time, ts timestamp, tz timestamptz, s string,"
    " u uuid, x fixed[3], y binary, li list<list<int>>, m map<date, string>,"
    ' st struct<a: long, "b c": list<struct<z: string>>>'
)
ALL_VALUES = [
    """{"id": 1, "b": true, "i": -2147483648, "l": 9223372036854775807, "f": 0.1, "d": 5e-324, "d4": -999.9,
        "d9": 1234567.89, "d18": -99999999999999.9999, "d38": 9999999999999999999999999999.9999999999,
        "day": "0001-01-01", "t": "23:59:59.999999", "ts": "9999-12-31T23:59:59.999999",
        "tz": "1969-12-31T23:59:59.000001Z", "s": "a \\"long\\" text\\n with \\u0000 and 😀",
        "u": "f0000000-0000-4000-8000-0000000000ff", "x": "AP8B", "y": "AAECAwQFBgcICQoLDA0O/w==",
        "li": [[1, null], [], null], "m": {"2024-02-29": "leap", "1970-01-01": null},
        "st": {"a": 1, "b c": [{"z": "x"}, null, {"z": null}]}}""",
    """{"id": 2, "b": false, "f": "NaN", "d": -0.0, "s": "", "y": "", "li": [], "m": {}, "st": {"a": null},
        "u": "00000000-0000-4000-8000-000000000001"}""",
    '{"id": 3}',
    '{"id": 4, "f": 3.4028235e38, "d": "-Infinity", "s": "twelve bytes"}',
]


def pipeline(node, name, source, sql, *flags, status=0):
    """Its target has its name."""
    return node.cli("pipeline", name, "--from", source, "--into", name, "--sql", sql, *flags, status=status)


def ids(node, table):
    return [row["id"] for row in node.sql(f"SELECT id FROM {table} ORDER BY id")]


def numbered(*numbers):
    return [{"id": number} for number in numbers]


def written(node, topic):
    """Its committed records, some of which a keyed table would hide."""
    consumer = node.consumer(settings={"enable.partition.eof": True})
    consumer.assign([TopicPartition(topic, 0, 0)])
    count = 0
    while not (batch := consumer.consume(50_000, 0.1)) or not batch[-1].error():
        count += len(batch)
    consumer.close()
    return count + len(batch) - 1


def pause(node, name):
    node.run("jobs", "pause", name)
    kill_workers(node)


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(2, 4))])
def test_layers_equal_their_queries_through_transactions_and_kills(node, seed):
    events = Traffic(node, "shop.events", seed)
    orders = Traffic(node, "shop.orders", seed, keys=200)
    queries = {
        "tagged": (
            "shop.events",
            "SELECT id, amount * quantity AS total, unnest(tags) AS tag FROM shop.events",
        ),
        "gifts": ("tagged", "FROM tagged WHERE tag = 'gift'"),
        "big": (
            "shop.orders",
            "SELECT upper(shop) AS shop, id AS n, amount FROM shop.orders WHERE quantity > 3",
        ),
        "dear": ("big", "WITH b AS (FROM big WHERE amount > 100) SELECT * RENAME (n AS m) FROM b"),
    }
    events.send(500)
    orders.send(500)
    events.transact(50, commits=True, meanwhile=lambda: node.flush("shop.events"))
    node.flush("shop.orders")
    orders.send(100)
    for name, (source, sql) in queries.items():
        pipeline(node, name, source, sql)
    churn(node, [events, orders], seed, rounds=4 if seed == 1 else 12)
    catch_up(node, *queries)
    for name, (_, sql) in queries.items():
        assert assert_equals_query(node, name, sql) > 20


@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_every_type_arrives_exactly_from_files_and_from_records(node, key):
    node.run("create", "typed", "--columns", ALL_TYPES, *key)
    node.produce("typed", ALL_VALUES)
    node.flush("typed")
    pipeline(node, "copy", "typed", "FROM typed")
    catch_up(node, "copy")
    node.produce("typed", [text.replace('"id": ', '"id": 1') for text in ALL_VALUES])
    catch_up(node, "copy")
    assert assert_equals_query(node, "copy", "FROM typed") == 8
    assert node.sql("SELECT count(_rescued) AS n FROM typed") == [{"n": 0}]
    assert node.sql("DESCRIBE copy") == node.sql("DESCRIBE typed")


def test_updates_and_deletes_reach_consumers_as_records_and_tombstones(node):
    node.run("create", "orders", "--key", "shop,id", "--columns", "shop string, id int, state string")
    pipeline(node, "paid", "orders", "SELECT id AS n, state, o.shop FROM orders o WHERE state = 'paid'")
    steps = [(1, "new"), (1, "paid"), (2, "paid"), (1, "void"), (2, None)]
    for number, state in steps:
        key = {"shop": "a", "id": number}
        node.produce("orders", [(key, state and key | {"state": state})])
        catch_up(node, "paid")
    seen = [(json.loads(m.key()), m.value() and json.loads(m.value())) for m in node.consume("paid")]
    one, two = ({"n": number, "shop": "a"} for number in (1, 2))
    assert seen == [(one, one | {"state": "paid"}), (two, two | {"state": "paid"}), (one, None), (two, None)]
    assert node.sql("FROM paid") == []


@pytest.mark.slow
def test_a_changed_key_and_an_engines_write_carry_through(node):
    node.run("create", "users", "--key", "id", "--format", "debezium", "--columns", "id long, name string")
    pipeline(node, "names", "users", "FROM users")
    old, new = {"id": 1, "name": "a"}, {"id": 2, "name": "a"}
    node.produce("users", [{"op": "c", "after": old}])
    catch_up(node, "names")
    node.produce("users", [{"op": "u", "before": old, "after": new}])
    node.run("sql", "SELECT 3 AS id, 'b' AS name", "--into", "users")
    catch_up(node, "names")
    assert ids(node, "names") == [2, 3]


def test_the_beginning_is_the_table_and_not_the_topic(node):
    node.produce("raw", numbered(1, 2))
    node.flush("raw")
    node.run("tag", "raw", "good")
    node.produce("raw", numbered(3))
    node.flush("raw")
    node.run("rollback", "raw", "--to", "good")
    node.run("sql", "SELECT 4 AS id", "--into", "raw")
    node.produce("raw", numbered(5))
    pipeline(node, "copy", "raw", "FROM raw")
    catch_up(node, "copy")
    node.produce("raw", numbered(6))
    catch_up(node, "copy")
    assert ids(node, "copy") == [1, 2, 4, 5, 6]


@pytest.mark.slow
@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_since_a_snapshot_a_time_or_now(node, key):
    node.run("create", "raw", *key)
    node.produce("raw", numbered(1))
    node.run("tag", "raw", "first")
    node.produce("raw", numbered(2))
    node.flush("raw")
    moment_ms = int(time.time() * 1000) + 1
    wait_until(lambda: time.time() * 1000 > moment_ms + 1)
    node.produce("raw", numbered(3))
    snapshot = node.table("raw", "lake").refs()["first"].snapshot_id
    moment = datetime.fromtimestamp(moment_ms / 1000, UTC).isoformat()
    starts = {"by_id": str(snapshot), "by_time": moment, "by_now": "now"}
    for name, since in starts.items():
        pipeline(node, name, "raw", "FROM raw", "--since", since)
    node.produce("raw", numbered(4))
    catch_up(node, *starts)
    assert [ids(node, name) for name in starts] == [[2, 3, 4], [3, 4], [4]]
    for since, words in {"yesterday": "--since takes", "2999-01-01": "yet to come"}.items():
        assert words in pipeline(node, "bad", "raw", "FROM raw", "--since", since, status=1).stderr


@pytest.mark.slow
def test_since_a_snapshot_takes_a_transaction_that_was_open_then(node):
    traffic = Traffic(node, "raw", seed=1)
    traffic.transact(30, commits=True, meanwhile=lambda: (traffic.send(30), node.run("tag", "raw", "mid")))
    pipeline(node, "later", "raw", "FROM raw", "--since", "mid")
    catch_up(node, "later")
    assert ids(node, "later") == list(range(30))


@pytest.mark.slow
def test_records_that_leave_retention_during_a_pause_come_from_the_table(node):
    node.create("raw", {"tarn.columns": "id long", "tarn.replay": "false"})
    pipeline(node, "copy", "raw", "FROM raw")
    node.produce("raw", numbered(1))
    catch_up(node, "copy")
    pause(node, "copy")
    node.produce("raw", numbered(2, 3))
    node.flush("raw")
    node.run("alter", "raw", "--set", "retention.ms=1")
    wait_until(lambda: node.get("/api/v1/tables/raw/ends").json()["start"] == [3])
    node.run("alter", "raw", "--set", "retention.ms=1h")
    node.produce("raw", numbered(4))
    node.run("jobs", "resume", "copy")
    catch_up(node, "copy")
    assert ids(node, "copy") == [1, 2, 3, 4]


@pytest.mark.slow
def test_changes_that_leave_retention_stop_the_job_until_a_rerun(node):
    node.run("create", "raw", "--key", "id", "--columns", "id long")
    pipeline(node, "copy", "raw", "FROM raw")
    node.produce("raw", numbered(1))
    catch_up(node, "copy")
    pause(node, "copy")
    node.produce("raw", [*numbered(2), ({"id": 1}, None)])
    node.flush("raw")
    node.run("alter", "raw__changelog", "--set", "retention.ms=1")
    wait_until(lambda: node.get("/api/v1/tables/raw__changelog/ends").json()["start"] == [3])
    node.run("jobs", "resume", "copy")
    assert "tarn jobs rerun copy" in wait_for_words(node, "copy", "no longer has the changes")
    node.run("jobs", "rerun", "copy")
    catch_up(node, "copy")
    assert ids(node, "copy") == [2]


@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_a_source_may_have_no_columns_yet_and_gain_more(node, key):
    node.run("create", "raw", *key)
    pipeline(node, "copy", "raw", "FROM raw")
    pipeline(node, "again", "copy", "FROM copy")
    for record in [
        {"id": 1},
        {"id": 2, "geo": {"lat": 1.5}, "items": [{"a": 1}]},
        {"id": 3, "geo": {"lon": 2.5}, "items": [{"b c": [2]}], "n": 7},
    ]:
        node.produce("raw", [record])
        catch_up(node, "copy", "again")
    assert assert_equals_query(node, "again", "FROM raw") == 3


@pytest.mark.slow
def test_rows_are_the_tables_whatever_became_of_their_records(node):
    node.run("create", "raw", "--format", "json", "--columns", "id long, again long")
    sql = "SELECT id, again, _rescued AS rescued, _kafka.offset AS place FROM raw"
    pipeline(node, "copy", "raw", sql)
    node.produce("raw", [{"id": "1"}, {"id": "x"}, "not JSON"])
    catch_up(node, "copy")
    pause(node, "copy")
    node.produce("raw", [{"id": 2, "again": 1}])
    node.run("alter", "raw", "--drop", "again")
    node.run("alter", "raw", "--add", "again long")
    node.run("jobs", "resume", "copy")
    catch_up(node, "copy")
    node.produce("raw", [{"id": 3, "again": 2}])
    catch_up(node, "copy")
    assert assert_equals_query(node, "copy", sql) == 4


@pytest.mark.slow
def test_a_running_job_follows_alters_that_no_record_shows(node):
    node.run("create", "raw", "--columns", "a long, b long")
    pipeline(node, "copy", "raw", "SELECT a AS id FROM raw")
    node.produce("raw", [{"a": 1, "b": 1}])
    catch_up(node, "copy")
    with frozen_workers(node):
        node.produce("raw", [{"a": 2, "b": 2, "brief": 2}])
        node.run("alter", "raw", "--drop", "brief")
    catch_up(node, "copy")
    node.run("alter", "raw", "--drop", "a")
    node.run("alter", "raw", "--rename", "b", "a")
    node.produce("raw", [{"b": 3}])
    catch_up(node, "copy")
    assert ids(node, "copy") == [1, 2, 3]


@pytest.mark.slow
def test_avro_dead_letters_and_a_changelog_are_sources_too(node):
    write = avro_writer(node, {"type": "record", "name": "R", "fields": [{"name": "id", "type": "int"}]})
    node.run("create", "raw", "--format", "avro")
    node.run("create", "keyed", "--key", "id")

    def send(number):
        node.produce("raw", [write({"id": number}), f"bad {number}"])
        node.produce("keyed", [{"id": 1, "n": number}])
        node.get("/api/v1/tables/raw"), node.get("/api/v1/tables/keyed")

    queries = {
        "raw": "FROM raw",
        "raw__dead_letters": "SELECT reason, _raw AS bytes FROM raw__dead_letters",
        "keyed__changelog": "SELECT op, before.n AS was, after.n FROM keyed__changelog",
    }
    send(1)
    for number, (source, sql) in enumerate(queries.items()):
        pipeline(node, f"p{number}", source, sql)
    catch_up(node, "p0", "p1", "p2")
    send(2)
    catch_up(node, "p0", "p1", "p2")
    assert [assert_equals_query(node, f"p{n}", sql) for n, sql in enumerate(queries.values())] == [2, 2, 2]


def test_a_job_keeps_its_macros_until_it_is_replaced(node):
    def define(body):
        node.run("macro", "--sql", f"CREATE MACRO scaled(x) AS {body}", "--replace")

    def replace(status=0):
        done = pipeline(
            node, "out", "raw", "SELECT scaled(id) AS id FROM raw", "--replace", "--json", status=status
        )
        return done.stderr if status else json.loads(done.stdout)["result"]

    node.run("create", "raw", "--columns", "id long")
    define("x * 10")
    assert [replace(), replace()] == ["created", "unchanged"]
    define("x * 100")
    kill_workers(node)
    node.produce("raw", numbered(1))
    catch_up(node, "out")
    assert replace() == "replaced"
    node.produce("raw", numbered(2))
    catch_up(node, "out")
    assert ids(node, "out") == [10, 200]
    define("sum(x)")
    assert "the aggregate sum()" in replace(status=1)


def test_a_failed_cast_stops_the_job_and_loses_nothing(node):
    node.run("create", "raw", "--columns", "id string")
    pipeline(node, "numbers", "raw", "SELECT id::BIGINT AS id FROM raw")
    node.produce("raw", numbered("1"))
    catch_up(node, "numbers")
    node.produce("raw", numbered("2", "three", "4"))
    assert "TRY_CAST" in wait_for_words(node, "numbers", "Could not convert string 'three'")
    assert ids(node, "numbers") == [1]
    pipeline(node, "numbers", "raw", "SELECT TRY_CAST(id AS BIGINT) AS id FROM raw", "--replace")
    catch_up(node, "numbers")
    assert ids(node, "numbers") == [1, 2, 4, None]


@pytest.mark.slow
def test_a_value_that_no_record_can_hold_stops_the_job(node):
    node.produce("raw", numbered(3_000_000))
    pipeline(node, "days", "raw", "SELECT DATE '1970-01-01' + id::INT AS day FROM raw")
    assert "year 1 to 9999" in wait_for_words(node, "days", "cannot hold 10183-")


REFUSALS = {
    "SELECT count(*) AS n FROM raw": "the aggregate count()",
    "SELECT n FROM (SELECT geomean(id) AS n FROM raw) WHERE n > 0": "the aggregate geomean()",
    "SELECT (SELECT sum(id)) AS n FROM raw": "the aggregate sum()",
    "SELECT (SELECT sum(raw.id) FROM range(1)) AS n FROM raw": "outer query's columns",
    "SELECT (SELECT sum(id) FROM range(1)) AS n FROM raw ORDER BY 1": "outer query's columns",
    "WITH r AS (SELECT 1 IN (SELECT max(id) FROM range(1)) AS n FROM raw ORDER BY 1) FROM r": "outer query's",
    "SELECT id FROM raw GROUP BY ALL": "GROUP BY",
    "WITH r AS (SELECT DISTINCT id FROM raw) FROM r": "DISTINCT",
    "SELECT id FROM raw QUALIFY row_number() OVER (PARTITION BY id) = 1": "a window function",
    "FROM raw LIMIT 5": "LIMIT",
    "FROM raw USING SAMPLE 5": "a sample",
    "SELECT a.id FROM raw a JOIN raw b USING (id)": "reading the source twice",
    "WITH r AS (FROM raw) FROM r WHERE id > (SELECT avg(id) FROM r)": "reading the source twice",
    "SELECT (SELECT max(id) FROM raw) AS id": "a subquery over the source",
    "FROM range(9) r(id) WHERE id IN (SELECT id FROM raw)": "a subquery over the source",
    "SELECT id FROM raw UNION ALL SELECT 1": "UNION",
    "SELECT id FROM range(9) r(id) LEFT JOIN raw USING (id)": "rows the source lacks",
    "PIVOT raw ON id": "PIVOT",
    "FROM raw WHERE id IN (SELECT id FROM orders)": "orders",
    "SELECT 1 AS id": "does not read its source",
    "FROM raw, read_csv('x.csv')": "read_csv() is not available",
    "FROM raw; FROM raw": "one query",
    "SELECT id, _kafka FROM raw": "another name",
    "SELECT nothing FROM raw": "nothing",
    "SELECT tags FROM orders": 'does not carry "id"',
    "SELECT id + 0 AS id FROM orders": 'does not carry "id"',
    "SELECT * REPLACE (1 AS id) FROM orders": 'does not carry "id"',
    "SELECT id, unnest(tags) AS tag FROM orders": "several rows of one",
    "SELECT id, _kafka.offset AS place FROM orders": "orders__changelog",
}


def test_queries_that_would_be_wrong_batch_by_batch_are_refused(node):
    node.run("create", "raw", "--columns", "id long, tags list<long>")
    node.run("create", "orders", "--columns", "id long, tags list<long>", "--key", "id")
    for sql, words in REFUSALS.items():
        body = {"from": "raw" if "raw" in sql or "orders" not in sql else "orders", "into": "out", "sql": sql}
        reply = node.request("PUT", "/api/v1/pipelines/p", json=body)
        assert reply.status_code in (400, 403) and words in json.dumps(reply.json()).replace("\\", ""), sql
    assert node.get("/api/v1/tables/out").status_code == 404


@pytest.mark.slow
def test_whatever_sees_one_row_at_a_time_is_allowed(node):
    sql = """SELECT id, (SELECT sum(n) FROM unnest(tags) t(n))::BIGINT AS total, list_max(tags) AS top, word
             FROM raw LEFT JOIN (VALUES (1, 'one')) names(id, word) USING (id)
             WHERE id IN (SELECT max(i) FROM range(4) r(i) GROUP BY i) ORDER BY id;"""
    node.produce("raw", [{"id": number, "tags": [number, 10]} for number in range(6)])
    pipeline(node, "sums", "raw", sql)
    catch_up(node, "sums")
    assert assert_equals_query(node, "sums", sql) == 4


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT name.upper() AS a FROM raw",
        "SELECT to_json(r)::VARCHAR AS a FROM raw r",
        "SELECT b FROM raw r(a, b)",
        "SELECT #2 AS a FROM raw",
        "SELECT 1 AS a FROM raw NATURAL JOIN (SELECT 7 AS id)",
        "SELECT 1 AS a FROM raw JOIN (SELECT 7 AS id) USING (id)",
        "SELECT 1 AS a FROM raw",
    ],
)
@pytest.mark.slow
def test_history_has_every_column_that_a_query_needs_however_it_says_so(node, sql):
    node.produce("raw", [{"id": 7, "name": "x"}])
    node.flush("raw")
    pipeline(node, "out", "raw", sql)
    catch_up(node, "out")
    assert assert_equals_query(node, "out", sql) == 1


def test_a_key_keeps_each_keys_last_row(node):
    node.produce("raw", [{"id": number % 2, "n": number} for number in range(5)])
    pipeline(node, "latest", "raw", "FROM raw", "--key", "id")
    catch_up(node, "latest")
    assert node.sql("FROM latest ORDER BY id") == [{"id": 0, "n": 4}, {"id": 1, "n": 3}]


def test_a_table_that_exists_must_get_its_key_in_any_order(node):
    node.run("create", "raw", "--columns", "a long, b long", "--key", "a,b")
    node.run("create", "log", "--columns", "a long, b long")
    node.run("create", "out", "--columns", "b long, a long", "--key", "b,a")
    assert 'its key has "b"' in pipeline(node, "out", "log", "SELECT a FROM log", status=1).stderr
    pipeline(node, "out", "raw", "FROM raw")
    node.produce("raw", [{"a": 1, "b": 2}, {"a": 2, "b": 1}])
    catch_up(node, "out")
    node.produce("raw", [({"a": 1, "b": 2}, None)])
    catch_up(node, "out")
    assert node.sql("FROM out") == [{"b": 1, "a": 2}]


def test_batch_runs_any_query_once(node):
    Traffic(node, "orders", seed=1, keys=50).send(200)
    node.produce("orders", [{"id": 99, "quantity": "many"}])
    queries = {"totals": "SELECT shop, sum(quantity) AS n FROM orders GROUP BY ALL", "copy": "FROM orders"}
    for name, sql in queries.items():
        pipeline(node, name, "orders", sql, "--batch")
        wait_for_words(node, name, "wrote ")
    node.restart()
    assert assert_equals_query(node, "totals", queries["totals"]) == 6
    assert assert_equals_query(node, "copy", "SELECT * EXCLUDE (_rescued) FROM orders") > 30
    assert node.get("/api/v1/tables/copy").json()["key"] == ["id"]
    assert (
        "WHERE" in pipeline(node, "x", "orders", "FROM orders", "--batch", "--since", "now", status=1).stderr
    )


@pytest.mark.slow
def test_a_batch_fans_out_past_the_workers_memory(start_node):
    node = start_node("--set", "worker.memory=192MiB")
    node.produce("raw", numbered(*range(300)))
    pipeline(node, "many", "raw", "SELECT id, repeat('x', 1000) || unnest(range(1000)) AS text FROM raw")
    catch_up(node, "many")
    assert node.sql("SELECT count(*) AS n FROM many") == [{"n": 300_000}]


@pytest.mark.slow
@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_reading_history_goes_on_where_a_kill_stopped_it(node, key):
    count = 300_000
    node.run("create", "raw", "--columns", "id long", "--partition-by", "bucket(2, id)", *key)
    node.run("sql", f"FROM range({count}) r(id)", "--into", "raw")
    node.produce("raw", numbered(-1))
    slowly = "SELECT id, sha256(repeat(id::VARCHAR, 100))[:4] AS digest FROM raw"
    pipeline(node, "copy", "raw", slowly)
    wait_until(lambda: node.get("/api/v1/tables/copy/ends").json()["end"] != [0])
    node.restart()
    assert job(node, "copy")["details"]["lag_records"] is None
    node.produce("raw", numbered(-2))
    catch_up(node, "copy")
    assert node.sql("SELECT count(*) AS n, count(DISTINCT id) AS ids FROM copy") == [
        {"n": count + 2, "ids": count + 2}
    ]
    if key:
        assert written(node, "copy") == count + 2
