"""psql, SQLAlchemy, asyncpg and the JDBC driver list tables and columns, and query live data."""

import asyncio
import csv
import datetime as dt
import json
from decimal import Decimal
from pathlib import Path

import asyncpg
import pytest
import sqlalchemy

from harness import clients, environment

COLUMNS = {
    "id": "bigint",
    "amount": "numeric(12,2)",
    "at": "timestamp with time zone",
    "tags": "text[]",
    "geo": "json",
    "late": "text",
}
NOON = dt.datetime(2024, 6, 1, 12, tzinfo=dt.UTC)


@pytest.fixture
def shop(pg):
    """A keyed table whose last row and column are not committed, another table, and a view."""
    declared = "id long, amount decimal(12,2), at timestamptz, tags list<string>, geo struct<lat: double>"
    pg.node.create("shop.orders", {"tarn.columns": declared, "tarn.key": "id", "tarn.changelog": "false"})
    order = {"id": 1, "amount": 3.5, "at": NOON.isoformat(), "tags": ["a b"], "geo": {"lat": 1.5}}
    pg.node.produce("shop.orders", [order])
    pg.node.produce("quakes", [{"mag": 4.5}])
    pg.node.run("view", "shop.big", "--sql", "SELECT id FROM shop.orders WHERE amount > 10")
    pg.node.run("hold", "shop.orders", "--for", "10m")
    pg.node.produce("shop.orders", [order | {"id": 2, "amount": 20, "late": "yes"}])
    return pg


def test_psql(shop):
    def rows(command):
        return list(csv.reader(shop.psql("--csv", "--tuples-only", "-c", command).stdout.splitlines()))

    assert [row[:3] for row in rows(r"\d")] == [
        ["default", "quakes", "table"],
        ["shop", "big", "view"],
        ["shop", "orders", "table"],
    ]
    assert [row[1] for row in rows(r"\dt+ shop.*")] == ["orders"]
    assert [row[0] for row in rows(r"\dn")] == ["default", "shop"]
    assert [row[0] for row in rows(r"\l")] == ["tarn"]
    assert {row[0]: row[1] for row in rows(r"\d shop.orders")} == COLUMNS
    assert [row[:2] for row in rows(r"\d+ big")] == [["id", "bigint"]]
    assert '"orders_pkey" PRIMARY KEY, btree (id)' in shop.psql("-c", r"\d+ orders").stdout
    assert rows(r"\df") == [] and len(rows(r"\du")) == 2
    assert rows("SELECT id, tags, geo FROM orders ORDER BY id")[1] == ["2", '{"a b"}', '{"lat":1.5}']
    fetched = shop.psql("-At", "--set=FETCH_COUNT=2", "-c", "SELECT * FROM range(5)")
    assert fetched.stdout.split() == list("01234")
    assert 'HINT:  The nearest is "quakes"' in shop.psql("-c", "FROM quake", status=1).stderr


@pytest.mark.slow
def test_sqlalchemy(shop):
    engine = sqlalchemy.create_engine(f"postgresql+psycopg://ann@127.0.0.1:{shop.port}/tarn")
    inspector = sqlalchemy.inspect(engine)
    assert inspector.get_schema_names() == ["default", "information_schema", "shop"]
    assert inspector.get_table_names("shop") == ["orders"] and inspector.get_view_names("shop") == ["big"]
    assert inspector.has_table("quakes") and not inspector.has_table("nothing")
    orders = sqlalchemy.Table("orders", sqlalchemy.MetaData(), schema="shop", autoload_with=engine)
    types = {column.name: column.type.compile(engine.dialect) for column in orders.columns}
    assert {name: text.lower().replace(", ", ",") for name, text in types.items()} == COLUMNS
    assert [column.name for column in orders.primary_key] == ["id"]
    with engine.connect() as connection:
        query = orders.select().where(orders.c.at >= NOON, orders.c.late.in_(["yes", "no"])).limit(5)
        assert connection.execute(query).all() == [(2, Decimal("20.00"), NOON, ["a b"], {"lat": 1.5}, "yes")]
    engine.dispose()


def test_asyncpg_which_asks_for_the_types_of_parameters(shop):
    async def run():
        connection = await asyncpg.connect(host="127.0.0.1", port=shop.port, user="ann")
        query = 'SELECT id, amount, tags, [id] FROM orders WHERE "at" = $1 AND amount > $2 AND late = $3'
        rows = await connection.fetch(query, NOON, Decimal("3.50"), "yes")
        async with connection.transaction():
            numbers = [row[0] async for row in connection.cursor("FROM range(7)", prefetch=3)]
        await connection.close()
        return [tuple(row) for row in rows], numbers

    assert asyncio.run(run()) == ([(2, Decimal(20), ["a b"], [2])], list(range(7)))


def test_information_schema(shop):
    with shop.connect() as connection:
        query = """SELECT column_name, data_type, numeric_scale, is_nullable FROM information_schema.columns
            WHERE table_schema = %s AND table_name = %s ORDER BY ordinal_position LIMIT 2"""
        assert connection.execute(query, ["shop", "orders"]).fetchall() == [
            ("id", "bigint", 0, "NO"),
            ("amount", "numeric", 2, "YES"),
        ]
        query = "SELECT attname FROM pg_attribute WHERE attrelid = 'shop.orders'::regclass ORDER BY attnum"
        assert [name for (name,) in connection.execute(query)] == list(COLUMNS)
        query = """SELECT nspname FROM pg_namespace WHERE nspname !~* '^PG_' AND nspname IN (
            SELECT s[i] FROM generate_series(2, 3) AS i, string_to_array('default,shop,pg_catalog', ',') s)"""
        assert connection.execute(query).fetchall() == [("shop",)]


def test_every_object_of_the_catalog_can_be_read(shop):
    source = (environment.ROOT / "src/sql/postgres/catalog.sql").read_text().splitlines()
    names = [line.split()[1] for line in source if line.startswith(("VIEW ", "TABLE "))]
    assert "pg_class" in names
    with shop.connect() as connection:
        counts = ", ".join(f"(SELECT count(to_json(r)) FROM {name} r)" for name in names)
        found = dict(zip(names, connection.execute(f"SELECT {counts}").fetchone(), strict=True))
    assert (found["pg_class"], found["pg_index"], found["information_schema.key_column_usage"]) == (4, 1, 1)


@pytest.mark.slow
def test_jdbc(shop):
    program = Path(clients.__file__).with_name("JdbcClient.java")
    url = f"jdbc:postgresql://127.0.0.1:{shop.port}/tarn?user=ann"
    done = clients.run_command(["java", "-cp", f"{environment.jars('jdbc')}/*", str(program), url])
    assert json.loads(done.stdout) == {
        "schemas": ["default", "information_schema", "pg_catalog", "shop"],
        "tables": ["orders TABLE", "big VIEW"],
        "columns": ["id int8", "amount numeric", "at timestamptz", "tags _text", "geo json", "late text"],
        "keys": ["id"],
        "indexes": ["orders_pkey"],
        "imported": [],
        "rows": ["2 20.00 2024-06-01T12:00Z a b"] * 8,
        "fetched": ["0", "1", "2", "3", "4"],
        "cancelled": ["57014"],
    }
