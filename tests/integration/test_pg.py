"""The PostgreSQL port: values, parameters, sessions and limits, through psycopg and raw messages."""

import datetime as dt
import json
import math
import random
import struct
import threading
import uuid
from decimal import Decimal

import psycopg
import pytest
from psycopg import errors

from harness.bi import Wire
from harness.node import wait_until

ENDLESS = "SELECT count(*) FROM range(1000000000000)"
VALUES = {
    "true": True,
    "-5::TINYINT": -5,
    "7": 7,
    "-9223372036854775807": -(2**63) + 1,
    "18446744073709551615::UBIGINT": Decimal(2**64 - 1),
    "1.5::FLOAT": 1.5,
    "'-inf'::DOUBLE": -math.inf,
    "0.1::DOUBLE": 0.1,
    "-0.050::DECIMAL(3,3)": Decimal("-0.050"),
    "'it''s é'": "it's é",
    r"'\x00\xFF'::BLOB": b"\0\xff",
    "DATE '1969-07-20'": dt.date(1969, 7, 20),
    "TIME '23:59:58.5'": dt.time(23, 59, 58, 500000),
    "TIMESTAMP '1999-12-31 23:59:59.000001'": dt.datetime(1999, 12, 31, 23, 59, 59, 1),
    "TIMESTAMP_NS '2024-06-01 12:00:00.123456'": dt.datetime(2024, 6, 1, 12, 0, 0, 123456),
    "TIMESTAMPTZ '2024-06-01 12:00:00+02'": dt.datetime(2024, 6, 1, 10, tzinfo=dt.UTC),
    "INTERVAL '-3 days 04:05:06.5'": dt.timedelta(days=-3, seconds=14706.5),
    "'00ff0000-0000-4000-8000-0000000000a1'::UUID": uuid.UUID("00ff0000-0000-4000-8000-0000000000a1"),
    "[1, NULL, 3]": [1, None, 3],
    "[]::BIGINT[]": [],
    r"""['', 'a b', 'q"\', 'NULL', NULL, '{,}']""": ["", "a b", 'q"\\', "NULL", None, "{,}"],
    r"['\x01'::BLOB]": [b"\1"],
    "[TIMESTAMP '2024-06-01 12:00:00']": [dt.datetime(2024, 6, 1, 12)],
    "{a: 1, b: ['x']}": {"a": 1, "b": ["x"]},
    "[[1], [2, 3]]": [[1], [2, 3]],
    "MAP {'k': 2}": {"k": 2},
    "NULL::DATE": None,
}
PARAMETERS = [
    *(value for value in VALUES.values() if not isinstance(value, dict) and value not in ([], [[1], [2, 3]])),
    "'); SELECT 2; -- $1 \\",
    Decimal(5),
]


@pytest.mark.parametrize("binary", [False, True])
def test_every_type_arrives_in_both_formats(pg, binary):
    with pg.connect() as connection:
        row = connection.execute(f"SELECT {', '.join(VALUES)}", binary=binary).fetchone()
    assert dict(zip(VALUES, row, strict=True)) == VALUES


@pytest.mark.parametrize("mark", ["%t", "%b"])
def test_every_parameter_comes_back_as_it_went(pg, mark):
    # psycopg gives a list of text no type, and PostgreSQL too could not guess one here.
    marks = [mark + ("::text[]" if isinstance(v, list) and v[0] == "" else "") for v in PARAMETERS]
    with pg.connect() as connection:
        assert list(connection.execute(f"SELECT {', '.join(marks)}", PARAMETERS).fetchone()) == PARAMETERS
        with pytest.raises(psycopg.Error, match="has a NUL"):
            connection.execute("SELECT %b", ["a\0"])


def test_decimals_keep_every_digit_in_binary(pg):
    chance = random.Random(7)
    values = [Decimal(0), Decimal("0.00000000"), Decimal(10**20)]
    for _ in range(200):
        digits = chance.randrange(10 ** chance.randrange(1, 20)) * 10 ** chance.randrange(8)
        values.append(Decimal(f"{chance.choice('+-')}{digits or 1}e-{chance.randrange(12)}"))
    with pg.connect() as connection:
        row = connection.execute(f"SELECT {', '.join(['%b'] * len(values))}", values, binary=True).fetchone()
    assert [f"{value:f}" for value in row] == [f"{value:f}" for value in values]


def test_a_prepared_statement_sees_each_acknowledged_record_and_prunes_by_its_parameter(pg):
    pg.node.create("web.clicks", {"tarn.columns": "id long, day date", "tarn.partition-by": "day"})
    with pg.connect() as connection:
        for number in range(1, 4):
            pg.node.produce("web.clicks", [{"id": number, "day": f"2024-06-0{number}"}])
            query = "SELECT count(*) FROM web.clicks WHERE id = ANY(%s) AND day >= %s"
            assert connection.execute(query, [[1, 2, 3], "2024-01-01"], prepare=True).fetchone() == (number,)
        pg.node.flush("web.clicks")
        plan = connection.execute("EXPLAIN ANALYZE FROM web.clicks WHERE day = %s", [dt.date(2024, 6, 2)])
        assert plan.description[0].name == "QUERY PLAN"
        assert "Total Files Read: 1 " in "".join(line for (line,) in plan)


def test_a_name_with_no_namespace_follows_the_search_path(pg):
    for topic in ("a.both", "b.both", "a.one", "mine", "b.mine"):
        pg.node.produce(topic, [{"topic": topic}])
    with pg.connect() as connection:

        def read(name):
            return connection.execute(f"SELECT topic FROM {name}").fetchone()[0]

        assert [read("one"), read("mine"), read('tarn.b."both"')] == ["a.one", "mine", "b.both"]
        with pytest.raises(psycopg.Error, match='several namespaces have a table "both"'):
            read('"both"')
        connection.execute("SET search_path TO b, public")
        assert [read('"both"'), read("mine")] == ["b.both", "b.mine"]
        with pytest.raises(errors.UndefinedTable):
            read("one")


def test_settings_follow_their_transaction(pg):
    with pg.connect(options="-c TimeZone=Asia/Tokyo") as connection:

        def hour():
            return connection.execute("SELECT hour(TIMESTAMPTZ '2024-06-01 00:00:00Z')").fetchone()[0]

        assert hour() == 9
        connection.execute("BEGIN; SET TIME ZONE 'Europe/Paris'; COMMIT")
        connection.execute("BEGIN; SET LOCAL timezone = 'UTC'")
        assert hour() == 0
        connection.execute("COMMIT; BEGIN; SET timezone TO 'UTC'; ROLLBACK")
        assert (hour(), connection.info.parameter_status("TimeZone")) == (2, "Europe/Paris")
        connection.execute("DISCARD ALL")
        assert connection.execute("SHOW TimeZone").fetchone() == ("Asia/Tokyo",)
        for wrong in ("SET timezone = 'Mars'", "SET client_encoding = LATIN1", "SET ROLE admin"):
            with pytest.raises(psycopg.Error):
                connection.execute(wrong)


def test_quotes_in_a_setting_must_end_and_do_not_fix_its_names_case(pg):
    with pg.connect() as connection:
        for wrong in ("SET search_path = 'é", "SET statement_timeout = '1--é", "SET a = 'b''", 'CLOSE "é'):
            with pytest.raises(errors.SyntaxError, match="has no end"):
                connection.execute(wrong)
        connection.execute("""SET "TimeZone" = 'Asia/Tokyo'; SET application_name = 'it''s "é' -- it's""")
        assert connection.execute("SELECT hour(TIMESTAMPTZ '2024-06-01 00:00:00Z')").fetchone() == (9,)
        assert connection.execute('SHOW "Application_Name"').fetchone() == ("it's \"é",)


def test_an_array_is_refused_as_soon_as_its_text_passes_the_limit(pg):
    wide = struct.pack(">ihhhh", 8, 0, 249, 0, 1000)  # 2,000 digits
    array = struct.pack(">5i", 1, 0, 1700, 80_000, 1) + wide * 80_000
    wire = Wire(pg.port)
    wire.start()
    wire.send(b"P", b"\0SELECT $1\0" + struct.pack(">hi", 1, 1231))
    wire.send(b"B", b"\0\0" + struct.pack(">hhhi", 1, 1, 1, len(array)) + array + bytes(2))
    wire.send(b"S")
    assert b"the array is longer than 2 MiB" in dict(wire.read())[b"E"]
    wire.close()


def test_it_only_reads_and_an_error_ends_the_transaction(pg, tmp_path):
    pg.node.produce("t", [{"a": 1}])
    (tmp_path / "secret.csv").write_text("a\n1\n")
    with pg.connect(autocommit=False) as connection:
        for statement, kind in {
            "INSERT INTO t VALUES (2)": errors.ReadOnlySqlTransaction,
            f"COPY t TO '{tmp_path}/out.csv'": errors.InsufficientPrivilege,
            f"FROM read_csv('{tmp_path}/secret.csv')": errors.InsufficientPrivilege,
            "FROM missing": errors.UndefinedTable,
            "SELEC 1": psycopg.ProgrammingError,
        }.items():
            with pytest.raises(kind):
                connection.execute(statement)
            with pytest.raises(errors.InFailedSqlTransaction):
                connection.execute("FROM t")
            connection.rollback()
        assert connection.execute("FROM t").fetchall() == [(1,)]
    assert not (tmp_path / "out.csv").exists()


def test_a_query_ends_when_cancelled_timed_out_or_left(pg):
    def is_busy():
        return pg.node.metrics()['tarn_workers{state="busy"}'] > 0

    with pg.connect() as connection:
        canceller = threading.Thread(target=lambda: (wait_until(is_busy), connection.cancel()))
        canceller.start()
        with pytest.raises(errors.QueryCanceled, match="user request"):
            connection.execute(ENDLESS)
        canceller.join()
        connection.execute("SET statement_timeout = '50ms'")
        with pytest.raises(errors.QueryCanceled, match="statement timeout"):
            connection.execute(ENDLESS)
        connection.execute("RESET statement_timeout")
        assert connection.execute("SELECT 1").fetchone() == (1,)

    wire, other = Wire(pg.port), Wire(pg.port)
    pid, secret = struct.unpack(">II", dict(wire.start())[b"K"])
    wait_until(lambda: not is_busy())
    wire.send(b"Q", ENDLESS.encode() + b"\0")
    wait_until(is_busy)
    other.send(b"", struct.pack(">III", 80877102, pid, secret ^ 1))
    assert other.read() == [] and is_busy()
    wire.close()
    other.close()
    wait_until(lambda: not is_busy())


def test_a_cursor_streams_at_its_readers_pace(pg):
    with pg.connect(autocommit=False) as connection:
        first, second, third = (connection.cursor(name) for name in "abc")
        for cursor in (first, second):
            cursor.execute("FROM range(%s)", [10**12])
            assert cursor.fetchmany(3) == [(0,), (1,), (2,)]
        first.scroll(50_000)
        assert first.fetchone() == (50_003,)
        assert pg.node.metrics()["tarn_pg_sent_bytes_total"] < 10_000
        with pytest.raises(errors.ProgramLimitExceeded, match="keep a worker each"):
            third.execute("SELECT 1")
        first.close()
        second.close()
        connection.rollback()
        third.execute("FROM range(30000)")
        assert [number for (number,) in third] == list(range(30000))
        third.close()


def test_a_client_that_keeps_old_column_types_is_told(pg):
    pg.node.produce("t", [{"a": 1}])
    wire = Wire(pg.port)
    wire.start()

    def run(*messages):
        for message in (*messages, (b"S",)):
            wire.send(*message)
        return wire.read()

    told = dict(run((b"P", b"s\0FROM t WHERE a >= $1\0\0\0"), (b"D", b"Ss\0")))
    assert told[b"t"] == struct.pack(">hi", 1, 20)
    bound = (b"B", b"\0s\0" + struct.pack(">hhhiqh", 1, 1, 1, 8, 0, 0)), (b"E", bytes(5))
    assert [kind for kind, _ in run(*bound)] == [b"2", b"D", b"C", b"Z"]
    pg.node.produce("t", [{"a": 2, "b": "new"}])
    assert b"C0A000" in dict(run(*bound))[b"E"]
    wire.close()


def test_bad_messages_and_limits_are_refused_with_their_cause(start_node, pg_port):
    start_node(pg_port.flag, "--set", "pg.connections=2")

    def answer(data, logs_in=True):
        wire = Wire(pg_port.port)
        if logs_in:
            wait_until(lambda: wire.start()[-1][0] == b"Z")
        wire.socket.sendall(data)
        messages = dict(wire.read())
        wire.close()
        return messages[b"E"].decode()

    assert "speaks PostgreSQL" in answer(b"GET / HTTP/1.1\r\n\r\n", logs_in=False)
    assert "may have 1048576 bytes" in answer(b"Q\x7f\0\0\0")
    assert "no message of type" in answer(b"F\0\0\0\4")
    assert "not UTF-8" in answer(b"Q\0\0\0\6\xff\0")
    assert "cut short" in answer(b"P\0\0\0\5xS\0\0\0\4")
    newer = Wire(pg_port.port)
    assert newer.start(3 << 16 | 2)[0] == (b"v", struct.pack(">ii", 3 << 16, 0))
    with pg_port.connect(), pytest.raises(psycopg.OperationalError, match=r"pg\.connections"):
        pg_port.connect()
    newer.close()


def test_a_stopping_node_tells_its_clients(pg):
    wire = Wire(pg.port)
    wire.start()
    pg.node.stop()
    assert b"57P01" in dict(wire.read())[b"E"]
    wire.close()


def test_names_and_values_stay_text_in_the_catalog(pg):
    name = "x'); SELECT $1 \"<b>"
    pg.node.produce("t", [json.dumps({name: 1})])
    with pg.connect(user="o'hara", dbname='d"b') as connection:
        query = "SELECT column_name, current_user, table_catalog FROM information_schema.columns"
        assert connection.execute(query).fetchall() == [(name, "o'hara", 'd"b')]


def test_a_backslash_escapes_in_the_patterns_by_which_tools_find_tables(pg):
    for topic in ("web.a_b", "web.axb"):
        pg.node.create(topic)
    query = "SELECT relname FROM pg_class WHERE relname {} ORDER BY 1"
    with pg.connect() as connection:
        for test, values, names in [
            ("LIKE %s", [r"a\_b"], ["a_b"]),
            (r"ILIKE 'A\_B'", None, ["a_b"]),
            ("LIKE 'a!_b' ESCAPE '!'", None, ["a_b"]),
            ("LIKE 'a' || '_b'", None, ["a_b", "axb"]),
        ]:
            assert [name for (name,) in connection.execute(query.format(test), values)] == names
