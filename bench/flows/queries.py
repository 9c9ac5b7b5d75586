"""The two jobs in each system's SQL, their dimension, and what they must give."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness import duckdb_connection
from harness.node import Row
from workload import TOPIC, Contents, Load, generated

SEED = 7
PAGES = "bench.pages"
PAGE_COLUMNS = "page string, department string, brand string, title string, stock long"
DEPARTMENTS = "shoes audio books kitchen garden toys bikes beauty cameras tools pets tea"
TARGET = "bench.results"

# Flink gives a window only when a later time has come in every partition. Neither result counts this event.
CLOSING_YEAR = 2027
CLOSING_EVENT = {"at": f"{CLOSING_YEAR}-01-01T00:00:00.000Z", "action": "view", "country": "US"}


@dataclass(frozen=True)
class Query:
    title: str
    sql: str  # For tarn, and for DuckDB from scratch.
    columns: Mapping[str, str]  # Of the result, in DuckDB's types.
    has_dimension: bool
    # Flink reads only the fields that it is told of.
    flink_source: str
    flink_target: str
    flink_sql: str


JOIN = Query(
    title="a filter with a dimension join",
    sql=f"""
        SELECT c.event_id, c.at, c.user_id, c.action, c.price, p.department, p.brand
        FROM {TOPIC} c JOIN {PAGES} p ON p.page = c.page
        WHERE c.action IN ('click', 'add_to_cart', 'buy')""",
    columns={
        "event_id": "varchar",
        "at": "timestamptz",
        "user_id": "bigint",
        "action": "varchar",
        "price": "double",
        "department": "varchar",
        "brand": "varchar",
    },
    has_dimension=True,
    flink_source="""event_id STRING, `at` TIMESTAMP_LTZ(3), user_id BIGINT, action STRING, page STRING,
        price DOUBLE, processed AS PROCTIME()""",
    flink_target="""event_id STRING, `at` TIMESTAMP_LTZ(3), user_id BIGINT, action STRING, price DOUBLE,
        department STRING, brand STRING""",
    flink_sql="""
        SELECT c.event_id, c.`at`, c.user_id, c.action, c.price, p.department, p.brand
        FROM (SELECT * FROM clicks WHERE action IN ('click', 'add_to_cart', 'buy')) c,
            LATERAL TABLE(current_pages(c.processed)) p
        WHERE p.page = c.page""",
)

WINDOW = Query(
    title="a windowed count",
    sql=f"""
        SELECT time_bucket(INTERVAL 10 SECOND, "at") AS "at", country, action, count(*) AS events
        FROM {TOPIC} GROUP BY 1, 2, 3""",
    columns={"at": "timestamptz", "country": "varchar", "action": "varchar", "events": "bigint"},
    has_dimension=False,
    flink_source="""`at` TIMESTAMP_LTZ(3), action STRING, country STRING,
        WATERMARK FOR `at` AS `at` - INTERVAL '1' SECOND""",
    flink_target="`at` TIMESTAMP(3), country STRING, action STRING, events BIGINT",
    flink_sql="""
        SELECT window_start, country, action, count(*)
        FROM TUMBLE(TABLE clicks, DESCRIPTOR(`at`), INTERVAL '10' SECONDS)
        GROUP BY window_start, window_end, country, action""",
)


@cache
def pages() -> list[Row]:
    """The pages of events.c's products, but for one in a hundred, whose clicks an inner join drops."""
    departments = DEPARTMENTS.split()
    return [
        {
            "page": f"/{departments[product % 12]}/{100_000 + product}",
            "department": departments[product % 12],
            "brand": f"brand {product * 7919 % 3000}",
            "title": f"Product {product} of the {departments[product % 12]} department",
            "stock": product * 31 % 500,
        }
        for product in range(200_000)
        if product % 100 != 99
    ]


def json_lines(rows: Iterable[Row]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _contents(query: Query, source: str, *preparations: str) -> Contents:
    names = ", ".join(f'"{name}"' for name in query.columns)
    with duckdb_connection() as duckdb:
        for statement in ("SET enable_progress_bar = false", "SET TimeZone = 'UTC'", *preparations):
            duckdb.execute(statement)
        [row] = duckdb.execute(
            f'SELECT count(*), sum(hash({names})) FROM {source} WHERE year("at") < {CLOSING_YEAR}'
        ).fetchall()
    return Contents(*row)


def found(query: Query, path: Path) -> Contents:
    """Of a result that is JSON lines."""
    return _contents(query, f"read_json('{path}', format = 'newline_delimited', columns = {query.columns})")


def expected(query: Query, records: int, folder: Path) -> Contents:
    """Of the query, run by DuckDB on that many events at once."""
    (folder / "pages.json").write_bytes(json_lines(pages()))
    with generated(Load(records, SEED)) as events:
        return _contents(
            query,
            f"({query.sql.replace(TOPIC, events)})",
            "CREATE SCHEMA bench",
            f"CREATE TABLE {PAGES} AS FROM read_json('{folder}/pages.json')",
        )
