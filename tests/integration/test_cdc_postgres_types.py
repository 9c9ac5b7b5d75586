"""Every type of PostgreSQL, with its edge values, through a copy and through the log."""

import json
from datetime import UTC, date, datetime, time
from decimal import Decimal
from math import inf, nan
from typing import NamedTuple
from uuid import UUID

import pytest

from harness.postgres_follower import PostgresFollower

pytestmark = pytest.mark.database


class Rescued(NamedTuple):
    text: str


AWKWARD = 'tab\t line\n\r \\N \\ "q" {a,b} \b\f\v é 🙂'
ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
NOON = datetime(2024, 2, 29, 12, tzinfo=UTC)

# The type there, the type here, and for each text that goes in, what must come out.
TYPES = [
    ("boolean", "boolean", {"t": True, "f": False}),
    ("smallint", "int", {"-32768": -32768, "32767": 32767}),
    ("integer", "int", {"-2147483648": -(2**31), "2147483647": 2**31 - 1}),
    ("bigint", "long", {str(-(2**63)): -(2**63), str(2**63 - 1): 2**63 - 1}),
    ("oid", "long", {"4294967295": 2**32 - 1}),
    ("real", "float", {"1e-45": 2.0**-149, "16777215": 16777215.0, "-0": -0.0, "NaN": nan, "-inf": -inf}),
    ("float8", "double", {"5e-324": 5e-324, "0.30000000000000004": 0.1 + 0.2, "NaN": nan, "inf": inf}),
    ("numeric(5,2)", "decimal(5, 2)", {"-999.99": Decimal("-999.99"), "NaN": Rescued("NaN")}),
    ("numeric(38)", "decimal(38, 0)", {"-" + "9" * 38: Decimal("-" + "9" * 38), "0": Decimal(0)}),
    ("numeric(38,38)", "decimal(38, 38)", {"1e-38": Decimal("1e-38")}),
    ("numeric(40,1)", "string", {"9" * 39: "9" * 39 + ".0"}),
    ("numeric", "string", {"1.500": "1.500", "1e40": "1" + "0" * 40, "-inf": "-Infinity"}),
    ("money", "decimal(19, 2)", {"-92233720368547758.08": Decimal("-92233720368547758.08")}),
    ("text", "string", {"": "", AWKWARD: AWKWARD, "\\N": "\\N"}),
    ("char(3)", "string", {"a": "a  "}),
    ("varchar(3)", "string", {"a ": "a "}),
    ("citext", "string", {"MiXed": "MiXed"}),
    ("bytea", "binary", {"": b"", "\\x" + bytes(range(256)).hex(): bytes(range(256))}),
    ("uuid", "uuid", {str(ID): ID}),
    (
        "date",
        "date",
        {
            "0001-01-01": date.min,
            "9999-12-31": date.max,
            "infinity": Rescued("infinity"),
            "0044-03-15 BC": Rescued("0044-03-15 BC"),
            "10000-01-01": Rescued("10000-01-01"),
        },
    ),
    ("time", "time", {"00:00": time.min, "23:59:59.999999": time.max, "24:00": Rescued("24:00:00")}),
    ("timetz", "string", {"10:00+05:45": "10:00:00+05:45"}),
    (
        "timestamp",
        "timestamp",
        {
            "0001-01-01": datetime.min,
            "9999-12-31 23:59:59.999999": datetime.max,
            "1969-12-31 23:59:59.5": datetime(1969, 12, 31, 23, 59, 59, 500000),
            "-infinity": Rescued("-infinity"),
        },
    ),
    (
        "timestamptz",
        "timestamptz",
        {
            "2024-02-29 17:45+05:45": NOON,
            "1800-01-01 00:00+00": datetime(1800, 1, 1, tzinfo=UTC),
            "0044-03-15 12:00+00 BC": Rescued("0044-03-15 12:00:00+00 BC"),
        },
    ),
    ("interval", "string", {"1 year 2 mons -3 days 04:05:06.7": "P1Y2M-3DT4H5M6.7S"}),
    ("bit(3)", "string", {"001": "001"}),
    ("varbit", "string", {"": "", "1" * 70: "1" * 70}),
    ("json", "string", {'{"b":1,  "b": 1e400}': '{"b":1,  "b": 1e400}', "null": "null"}),
    ("jsonb", "string", {'{"b":1.50,"a":["\\n"]}': '{"a": ["\\n"], "b": 1.50}'}),
    ("xml", "string", {"<a>é</a>": "<a>é</a>"}),
    ("inet", "string", {"::1": "::1", "10.1.2.3/8": "10.1.2.3/8"}),
    ("macaddr", "string", {"08002b010203": "08:00:2b:01:02:03"}),
    ("point", "string", {"0.1, 2": "(0.1,2)"}),
    ("int4range", "string", {"[1,5]": "[1,6)", "empty": "empty"}),
    ("tsvector", "string", {"b a": "'a' 'b'"}),
    ("hstore", "string", {"a=>NULL": '"a"=>NULL'}),
    ("int2vector", "string", {"1 2": "1 2"}),
    ("mood", "string", {"so so": "so so"}),
    ("pair", "string", {"(1,)": "(1,)"}),
    ("cheap", "decimal(6, 3)", {"1.5": Decimal("1.500")}),
    ("cheap[]", "list<decimal(6, 3)>", {"{1.5}": [Decimal("1.500")], "{1,NaN}": Rescued("{1.000,NaN}")}),
    ("numbers", "list<long>", {"{1,2}": [1, 2]}),
    (
        "int[]",
        "list<int>",
        {
            "{}": [],
            "{NULL}": [None],
            "{1,NULL,-3}": [1, None, -3],
            "{{1},{2}}": Rescued("{{1},{2}}"),
            "[0:0]={1}": Rescued("[0:0]={1}"),
        },
    ),
    ("text[]", "list<string>", {'{"",NULL,"NULL","a,\\"b\\\\\t}",é}': ["", None, "NULL", 'a,"b\\\t}', "é"]}),
    ("numeric(4,1)[]", "list<decimal(4, 1)>", {"{-0.5}": [Decimal("-0.5")]}),
    ("boolean[]", "list<boolean>", {"{t,f}": [True, False]}),
    ("float8[]", "list<double>", {"{0.1,NaN}": [0.1, nan]}),
    ("bytea[]", "list<binary>", {'{"\\\\x00ff",""}': [b"\0\xff", b""]}),
    ("uuid[]", "list<uuid>", {f"{{{ID}}}": [ID]}),
    ("timestamptz[]", "list<timestamptz>", {'{"2024-02-29 12:00Z"}': [NOON]}),
    ("mood[]", "list<string>", {'{"so so",fine}': ["so so", "fine"]}),
    ("pair[]", "list<string>", {'{"(1,a)"}': ["(1,a)"]}),
    ("box[]", "list<string>", {"{(1,1),(0,0);(2,2),(0,0)}": ["(1,1),(0,0)", "(2,2),(0,0)"]}),
]
ROWS = 1 + max(len(values) for _, _, values in TYPES)  # the last is all null

# A database's own settings must not change what tarn reads.
HABITS = {
    "DateStyle": "German",
    "TimeZone": "Asia/Kathmandu",
    "IntervalStyle": "sql_standard",
    "extra_float_digits": "-5",
    "bytea_output": "escape",
    "standard_conforming_strings": "off",
    "default_transaction_isolation": "serializable",
}


def insert_rows(database, first_id):
    with database.connect() as connection:
        for row in range(ROWS):
            texts = [[*values, *[None] * ROWS][row] for _, _, values in TYPES]
            connection.execute(f"INSERT INTO t VALUES (%s{', %s' * len(TYPES)})", [first_id + row, *texts])


def spelled(value):
    """Tells NaN, -0.0 and a decimal's scale."""
    if isinstance(value, list):
        return [spelled(element) for element in value]
    return value.astimezone(UTC).isoformat() if getattr(value, "tzinfo", None) else repr(value)


def test_every_type_is_exact(node, postgres):
    postgres.sql(f"""
        CREATE EXTENSION citext; CREATE EXTENSION hstore;
        CREATE TYPE mood AS ENUM ('fine', 'so so'); CREATE TYPE pair AS (a int, b text);
        CREATE DOMAIN price AS numeric(6, 3); CREATE DOMAIN cheap AS price; CREATE DOMAIN numbers AS int8[];
        CREATE TABLE t (id int PRIMARY KEY, {", ".join(f'"{name}" {name}' for name, _, _ in TYPES)});
        {"".join(f"ALTER DATABASE {postgres.name} SET {name} = '{to}';" for name, to in HABITS.items())}
    """)
    insert_rows(postgres, 0)
    follower = PostgresFollower(node, postgres)
    follower.wait_for_state("t", "following")
    insert_rows(postgres, ROWS)
    follower.wait_for_ids("t", set(range(2 * ROWS)))

    fields = {field.name: str(field.field_type) for field in node.table("shop.t").schema().fields}
    assert {name: fields[name] for name, _, _ in TYPES} == {name: here for name, here, _ in TYPES}
    node.flush("shop.t")
    for row in follower.read("t") + follower.read("t", "lake"):
        expected = {name: [*values.values(), *[None] * ROWS][row["id"] % ROWS] for name, _, values in TYPES}
        rescued = {name: value.text for name, value in expected.items() if isinstance(value, Rescued)}
        assert json.loads(row["_rescued"] or "{}") == rescued
        for name, value in expected.items():
            assert spelled(row[name]) == spelled(None if name in rescued else value), (name, row["id"])
    assert "equal" in node.run("cdc", "shop", "--verify")


@pytest.mark.slow
def test_a_copy_goes_on_from_any_key(node, postgres):
    """Each chunk is one row, so each key is quoted and compared as its index sorts it."""
    keys = {
        "citext": ["a", "B", "c", "D"],
        "mood": ["so so", "fine"],
        "own_mood": ["so so", "fine"],
        "text": ["", "'", "\\", "a'); --", "%s", "\n"],
        "bytea": [b"", b"\0", b"\0\0", b"'"],
        "char(3)": ["a", "a b", "b"],
        "numeric(9,2)": ["-10", "-9.5", "9.5", "10"],
        "timestamptz": ["1969-12-31 23:59:59.999999Z", "1970-01-01Z"],
        "uuid": [UUID(int=0), ID],
    }
    postgres.sql("CREATE EXTENSION citext; CREATE TYPE mood AS ENUM ('so so', 'fine')")
    postgres.sql("CREATE DOMAIN own_mood AS mood")
    with postgres.connect() as connection:
        for number, (name, values) in enumerate(keys.items()):
            connection.execute(f'CREATE TABLE t{number} (a int, "k""ey" {name}, b int)')
            connection.execute(f'ALTER TABLE t{number} ADD PRIMARY KEY (b, "k""ey", a)')
            for value in values:
                rows = f"SELECT a, %s::{name}, b FROM generate_series(1, 2) a, generate_series(1, 2) b"
                connection.execute(f"INSERT INTO t{number} {rows}", [value])
    follower = PostgresFollower(node, postgres, "--chunk-rows", "1")
    follower.wait_for_equality(*(f"t{number}" for number in range(len(keys))))


@pytest.mark.slow
@pytest.mark.parametrize("encoding", ["WIN1251", "EUC_JP", "SQL_ASCII"])
def test_another_encoding_becomes_utf8(node, postgres_server, encoding):
    database = postgres_server.database(f"ENCODING {encoding} TEMPLATE template0")
    database.sql("CREATE TABLE t (id text PRIMARY KEY, имя text[]); INSERT INTO t VALUES ('я', '{ю}')")
    follower = PostgresFollower(node, database, "--chunk-rows", "1")
    follower.wait_for_state("t", "following")
    database.sql("INSERT INTO t VALUES ('ж', '{щ}')")
    follower.wait_for_rows("t", [{"id": "я", "имя": ["ю"]}, {"id": "ж", "имя": ["щ"]}])


@pytest.mark.slow
def test_bytes_of_no_encoding_are_rescued(node, postgres_server):
    database = postgres_server.database("ENCODING SQL_ASCII TEMPLATE template0")
    database.sql(r"CREATE TABLE t (id int PRIMARY KEY, name text); INSERT INTO t VALUES (1, E'\xff')")
    follower = PostgresFollower(node, database)
    follower.wait_for_state("t", "following")
    database.sql(r"INSERT INTO t VALUES (2, E'\xff')")
    follower.wait_for_rows("t", [{"id": id, "name": None, "_rescued": '{"name":"/w=="}'} for id in (1, 2)])
    assert "equal" in node.run("cdc", "shop", "--verify")
