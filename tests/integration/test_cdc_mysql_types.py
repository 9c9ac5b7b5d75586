"""Every type of MySQL's and MariaDB's. Each row arrives twice: once copied, and once through the binlog."""

import json
import random
import struct
from datetime import UTC, date, datetime, time
from decimal import Decimal
from uuid import UUID

import pytest

from harness.mysql_follower import MySqlFollower

pytestmark = pytest.mark.database


class Rescued(str):
    """The column is null, and `_rescued` has this text."""


def numbers(*values):
    return [(str(value), value) for value in values]


def texts(*values):
    return [(f"'{value}'", value) for value in values]


def decimals(*values):
    return [(value, Decimal(value)) for value in values]


def rescued(*values):
    return [(f"'{value}'", Rescued(value)) for value in values]


def binaries(*values):
    return [(f"X'{value.hex()}'", value) for value in values]


def single(value):
    return struct.unpack("f", struct.pack("f", value))[0]


MANY = [f"m{number}" for number in range(300)]
POINT = struct.pack("<IBIdd", 0, 1, 1, 1.5, -2)
ID = "123e4567-e89b-12d3-a456-426655440000"

# The source's type, Iceberg's, and pairs of a literal and its value.
COLUMNS = [
    ("year", "int", numbers(0, 1901, 2155)),
    ("tinyint", "int", numbers(-128, 127)),
    ("tinyint unsigned", "int", numbers(0, 255)),
    ("bool", "int", numbers(0, 1, 2)),
    ("smallint", "int", numbers(-32768, 32767)),
    ("smallint unsigned", "int", numbers(65535)),
    ("mediumint", "int", numbers(-(2**23), 2**23 - 1, -1)),
    ("mediumint unsigned", "int", numbers(2**24 - 1)),
    ("int", "int", numbers(-(2**31), 2**31 - 1)),
    ("int(12) zerofill", "long", numbers(0, 7, 2**32 - 1)),
    ("bigint", "long", numbers(-(2**63), 2**63 - 1)),
    ("bigint unsigned", "decimal(20, 0)", numbers(0, 2**63, 2**64 - 1)),
    ("bit(1)", "boolean", [("0", False), ("1", True)]),
    ("bit(9)", "long", numbers(1, 256, 511)),
    ("bit(63)", "long", numbers(2**63 - 1)),
    ("bit(64)", "decimal(20, 0)", numbers(0, 2**64 - 1)),
    ("float", "float", [(str(x), single(x)) for x in (0.1, 1.2345678, 16777215.0, -3.4e38, 1e-45)]),
    ("float", "float", [("-1e-60", 0)]),  # --verify tells -0 from 0.
    ("float(7,2)", "float", [("12345.67", single(12345.67))]),
    ("double", "double", numbers(0.1, 1.7976931348623157e308, 5e-324, -1 / 3)),
    ("decimal(1,0)", "decimal(1, 0)", decimals("0", "9", "-9")),
    ("decimal(9,9)", "decimal(9, 9)", decimals("0.000000001", "-0.999999999")),
    ("decimal(12,2) zerofill", "decimal(12, 2)", decimals("0.00", "1.50")),
    ("decimal(38,10)", "decimal(38, 10)", decimals("9" * 28 + "." + "9" * 10, "-1000000000.0000000001")),
    ("decimal(65,30)", "string", texts("-" + "9" * 35 + "." + "9" * 30, "0." + "0" * 29 + "1")),
    ("decimal(40,0) zerofill", "string", texts("0", "1000000000")),
    (
        "date",
        "date",
        [("'0001-01-01'", date.min), ("'9999-12-31'", date.max), ("'1969-12-31'", date(1969, 12, 31))],
    ),
    ("date", "date", rescued("0000-00-00", "2024-00-00", "2023-02-31", "0000-01-01")),
    ("time", "time", [("'00:00:00'", time()), *rescued("24:00:00", "-838:59:59", "838:59:59")]),
    ("time(1)", "time", [("'01:02:03.4'", time(1, 2, 3, 400000)), *rescued("-00:00:00.1", "-01:00:00.0")]),
    ("time(4)", "time", [("'23:59:59.9999'", time(23, 59, 59, 999900)), *rescued("-00:00:01.0001")]),
    ("time(6)", "time", [("'23:59:59.999999'", time.max), *rescued("-100:00:00.000001")]),
    ("datetime", "timestamp", [("'0001-01-01'", datetime.min), *rescued("0000-00-00 00:00:00")]),
    ("datetime(3)", "timestamp", [("'1969-12-31 23:59:59.999'", datetime(1969, 12, 31, 23, 59, 59, 999000))]),
    (
        "datetime(6)",
        "timestamp",
        [("'9999-12-31 23:59:59.999999'", datetime.max), *rescued("2024-01-00 10:00:00.000001")],
    ),
    (
        "timestamp",
        "timestamptz",
        [("'1970-01-01 02:00:01'", datetime.fromtimestamp(1, UTC)), *rescued("0000-00-00 00:00:00")],
    ),
    (
        "timestamp(5)",
        "timestamptz",
        [
            ("'2038-01-19 05:14:07.99999'", datetime(2038, 1, 19, 3, 14, 7, 999990, UTC)),
            *rescued("0000-00-00 00:00:00.00000"),
        ],
    ),
    ("char(3)", "string", [*texts("", " a", "😀😀😀"), ("'a  '", "a")]),
    ("char(255)", "string", texts("😀" * 255)),
    ("char(2) charset utf16", "string", [("'😀 '", "😀")]),
    ("varchar(63)", "string", [*texts("", "a  ", "😀" * 63), ("'\\0\\''", "\0'")]),
    ("varchar(64)", "string", texts("😀" * 64)),
    ("varchar(9) charset latin1", "string", texts("plain", "€é")),
    ("tinytext", "string", texts("x" * 255)),
    ("point", "binary", [("POINT(1.5, -2)", POINT)]),
    ("text charset gbk", "string", texts("数据库")),
    ("longtext", "string", [("REPEAT('é', 70000)", "é" * 70000)]),
    ("binary(4)", "binary", [*binaries(b"\0\0\0\0", b"\0a \0"), ("'a'", b"a\0\0\0")]),
    ("binary(16)", "binary", binaries(UUID(ID).bytes)),
    ("varbinary(300)", "binary", binaries(b"", b"\xff\0", bytes(range(256)))),
    ("mediumblob", "binary", binaries(b"", b"\xfb" * 300)),
    ("enum('a','é,','it''s') charset latin1", "string", [*texts("a", "é,"), ("3", "it's"), ("'no'", "")]),
    (f"enum({str(MANY)[1:-1]})", "string", texts("m0", "m299")),
    ("set('a','ü','c') charset ucs2", "string", [*texts("", "ü"), ("7", "a,ü,c")]),
    (f"set({str(MANY[:64])[1:-1]})", "string", texts("m0,m63")),
    ("json", "string", texts('{"a": [1, null]}', "null")),
    ("int /*!80023 INVISIBLE */ /*M! INVISIBLE */", "int", numbers(-1)),
]
MARIADB_COLUMNS = [
    (
        "uuid",
        "uuid",
        [(f"'{text}'", UUID(text)) for text in (ID, str(UUID(int=0)), ID.replace("-12", "-42"))],
    ),
    ("inet4", "string", texts("0.0.0.0", "10.1.0.0")),
    (
        "inet6",
        "string",
        texts("::", "::1", "1::", "::ffff:1.2.3.4", "::1.2.3.4", "1:0:0:2::3", "1::2:3:4:5:6:7"),
    ),
    ("varchar(255) compressed charset latin1", "string", texts("", "é", "é" * 255)),
    ("blob compressed", "binary", binaries(b"", b"\0", b"ab" * 500)),
    ("text unique", "string", []),
]


def test_every_type(node, mysql):
    columns = COLUMNS + MARIADB_COLUMNS * (mysql.server.flavor == "mariadb")
    names = [f"c{number}" for number in range(len(columns))]
    count = max(len(values) for _, _, values in columns) + 1
    cells = [[*values, *[("NULL", None)] * (count - len(values))] for _, _, values in columns]
    declared = ", ".join(f"{name} {kind} NULL" for name, (kind, _, _) in zip(names, columns, strict=True))
    mysql.sql(f"CREATE TABLE t (id int PRIMARY KEY, {declared}, twice int AS (id * 2) VIRTUAL)")

    def insert(first):
        rows = (f"({first + at}, {', '.join(column[at][0] for column in cells)})" for at in range(count))
        mysql.sql(
            "SET sql_mode = 'ALLOW_INVALID_DATES', time_zone = '+02:00';"
            f"INSERT INTO t (id, {', '.join(names)}) VALUES {', '.join(rows)}"
        )

    def check(*firsts):
        ids = {first + at for first in firsts for at in range(count)}
        follower.wait_for_ids("t", ids)
        for row in follower.read("t"):
            kept = json.loads(row["_rescued"] or "{}")
            assert row["twice"] == 2 * row["id"]
            for name, column, (kind, _, _) in zip(names, cells, columns, strict=True):
                value = column[row["id"] % 100][1]
                expected = (None, value) if isinstance(value, Rescued) else (value, None)
                assert (row[name], kept.get(name)) == expected, f"{kind[:40]} in row {row['id']}"

    insert(0)
    follower = MySqlFollower(node, mysql)
    check(0)
    copied = follower.offsets("t")
    insert(100)
    check(0, 100)
    mysql.sql("SET sql_mode = 'ALLOW_INVALID_DATES'; UPDATE t SET id = id + 100 WHERE id >= 100")
    check(0, 200)
    mysql.sql("DELETE FROM t WHERE id >= 200")
    check(0)
    assert follower.offsets("t") == copied
    insert(300)
    check(0, 300)
    assert "equal" in node.run("cdc", "shop", "--verify")
    schema = node.table("shop.t").schema()
    assert [str(schema.find_type(name)) for name in names] == [kind for _, kind, _ in columns]


def follow_twice(node, mysql, declared, *rows):
    """The server's own answer to a SELECT is what both ways must give."""

    def insert(first):
        values = ", ".join(f"({first + at}, {row})" for at, row in enumerate(rows))
        mysql.sql(f"SET sql_mode = ''; INSERT INTO t VALUES {values}")

    mysql.sql(f"CREATE TABLE t (id int PRIMARY KEY, {declared})")
    insert(0)
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    copied = follower.offsets("t")
    insert(len(rows))
    follower.wait_for_equality("t")
    assert copied.items() <= follower.offsets("t").items()


@pytest.mark.slow
def test_every_character_set(node, mysql):
    charsets = [row["Charset"] for row in mysql.sql("SHOW CHARACTER SET")]
    assert len(charsets) >= 40
    text = "".join(map(chr, [*range(1, 0x180), *range(0x390, 0x450)])) + "€‾ก─ｱｶﾞあア漢字数據丂한글①😀"
    follow_twice(
        node,
        mysql,
        ", ".join(f"`in {name}` text CHARSET `{name}`" for name in charsets),
        ", ".join([f"_utf8mb4 X'{text.encode().hex()}'"] * len(charsets)),
        ", ".join([r"'a[\\]~'"] * len(charsets)),
    )


def random_json(rng, depth=0):
    match rng.randrange(7 if depth < 4 else 5):
        case 0:
            return rng.choice([None, True, False])
        case 1:
            return rng.choice([1, -1]) * (2 ** rng.choice([0, 15, 16, 31, 32, 63, 64]) - rng.randrange(2))
        case 2:
            return float(f"{round(rng.uniform(-9, 9), rng.randrange(18))}e{rng.randrange(-18, 19)}")
        case 3:
            return rng.uniform(-1, 1) * 10.0 ** rng.randrange(-320, 308)
        case 4:
            return "".join(rng.choices('a"\\/\b\f\n\r\t\x00\x1f\x7fé😀', k=rng.choice([0, 3, 200])))
        case 5:
            return [random_json(rng, depth + 1) for _ in range(rng.randrange(6))]
    return {'ké"\n'[: rng.randrange(5)]: random_json(rng, depth + 1) for _ in range(rng.randrange(6))}


@pytest.mark.parametrize("mysql_server", ["mysql"], indirect=True)
def test_binary_json_is_the_text_that_select_gives(node, mysql):
    rng = random.Random(7)
    documents = [random_json(rng) for _ in range(300)]
    documents += [
        documents[:],
        {"big": "x" * 70000, "rest": documents[:]},
        [0.0, -0.0, 1e14, 1e15, 1e-15, 1e-16],
    ]
    opaque = [
        "1.50",
        "-0.000000000000000000001",
        "DATE '2024-02-29'",
        "TIME '-838:59:58.5'",
        "TIMESTAMP '9999-12-31 23:59:59.000001'",
        "CAST(7 AS UNSIGNED)",
        "CAST(2024 AS YEAR)",
        "b'101'",
        "CAST('ab' AS BINARY)",
        "CAST(REPEAT('ab', 57) AS BINARY)",
    ]
    follow_twice(
        node,
        mysql,
        "doc json",
        *(f"_utf8mb4 X'{json.dumps(document).encode().hex()}'" for document in documents),
        *(f"JSON_ARRAY({value})" for value in opaque),
        f"'{'[' * 100}{']' * 100}'",
    )


@pytest.mark.slow
def test_chunks_go_by_keys_of_every_kind(node, mysql):
    keys = {
        "bigint unsigned": [0, 2**53 + 1, 2**53 + 2, 2**64 - 2, 2**64 - 1],
        "decimal(50,2)": ["-1", "0.5", "1" * 40, "1" * 40 + ".01", "1" * 40 + ".02"],
        "varchar(9) COLLATE utf8mb4_general_ci": ["''", "'a'", "'B'", "'c''\\\\'", "'É'", "'z'"],
        "varchar(9) CHARSET latin1 COLLATE latin1_swedish_ci": ["'a'", "'Z'", "'å'", "'Ä'", "'€'"],
        "char(9) CHARSET utf16": ["'a'", "'B'", "'c'", "'😀'"],
        "varbinary(9)": ["''", "X'00'", "X'0000'", "X'27'", "X'ff'"],
        "enum('z','m','a')": ["'z'", "'m'", "'a'"],
        "bit(16)": [0, 48, 255, 256],
        "year": [0, 1901, 2000],
        "datetime(6)": ["'1000-01-01'", "'2024-01-01 00:00:00.000001'", "'2024-01-01 00:00:00.000002'"],
        "timestamp": ["'2001-01-01'", "'2001-01-01 00:00:01'", "'2001-01-01 01:00:00'"],
    }
    if mysql.server.flavor == "mariadb":
        keys["uuid"] = [f"'{UUID(int=random.Random(seed).getrandbits(128), version=1)}'" for seed in range(5)]
    tables = [f"t{number}" for number in range(len(keys))]
    for table, (kind, values) in zip(tables, keys.items(), strict=True):
        rows = ", ".join(f"({value}, {n})" for value in values for n in (-1, 1))
        mysql.sql(f"CREATE TABLE {table} (`k``` {kind}, n int, PRIMARY KEY (`k```, n))")
        mysql.sql(f"INSERT INTO {table} VALUES {rows}")
    follower = MySqlFollower(node, mysql, "--chunk-rows", "3")
    follower.wait_for_equality(*tables)
