"""Flink's Iceberg connector reads and writes tables while a producer does.

Each stream is opened before Flink writes, so it can get those rows only by following later commits.
"""

import pytest

from harness import flink
from harness.traffic import BUSY_TABLE, Traffic, check_keyed, filled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

TABLE = BUSY_TABLE | {"tarn.columns": "id long, v long, note string"}
STREAM = """/*+ OPTIONS('streaming' = 'true', 'monitor-interval' = '500ms',
    'starting-strategy' = 'TABLE_SCAN_THEN_INCREMENTAL') */"""
# Slow enough to span several checkpoints, and so several commits.
NUMBERS = """CREATE TABLE numbers (n BIGINT) WITH ('connector' = 'datagen', 'rows-per-second' = '50',
    'fields.n.kind' = 'sequence', 'fields.n.start' = '0', 'fields.n.end' = '149')"""


def run(node, folder, *statements, row_count):
    catalog = f"""CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'rest',
        'uri' = '{node.url}', 'warehouse' = 'lake', 'cache-enabled' = 'false')"""
    return flink.sql(folder, catalog, NUMBERS, *statements, row_count=row_count)


def test_flink_appends_to_a_table_and_streams_it(node, tmp_path):
    node.create("shop.events", TABLE)
    node.produce("shop.events", [{"id": -1}])
    node.flush("shop.events")
    wanted = [*range(-1, 150), *range(1000, 1600)]
    with Traffic(node, "shop.events", lambda number: {"id": 1000 + number}, pause=0.1) as traffic:
        streamed = run(
            node,
            tmp_path,
            f"SELECT JSON_OBJECT('id' VALUE id) FROM lake.shop.events {STREAM} WHERE id < 1600",
            "INSERT INTO lake.shop.events (id, note) SELECT n, 'flink' FROM numbers",
            row_count=len(wanted),
        )
    assert sorted(row["id"] for row in streamed) == wanted
    expected = [*range(-1, 150), *range(1000, 1000 + traffic.count)]
    assert sorted(row["id"] for row in node.rows("shop.events")) == expected


def test_flink_upserts_with_equality_deletes_into_a_keyed_table_and_into_its_own(node, tmp_path):
    def record(number):
        return {"id": 1000 + number % 30, "v": number}

    node.create("shop.orders", TABLE | {"tarn.key": "id"})
    first = [{"id": id, "v": -1} for id in range(10, 40)]
    node.produce("shop.orders", first)
    node.flush("shop.orders")
    with Traffic(node, "shop.orders", record, pause=0.1) as traffic:
        streamed = run(
            node,
            tmp_path,
            f"""SELECT JSON_OBJECT('id' VALUE c.`after`.id) FROM lake.shop.orders__changelog {STREAM} AS c
                WHERE c.`after`.note = 'flink' AND c.`after`.v >= 130""",
            """CREATE TABLE lake.shop.stock (id BIGINT, v BIGINT, PRIMARY KEY (id) NOT ENFORCED)
                WITH ('write.upsert.enabled' = 'true', 'tarn.key' = 'id')""",
            """EXECUTE STATEMENT SET BEGIN
                INSERT INTO lake.shop.orders /*+ OPTIONS('upsert-enabled' = 'true') */ (id, v, note)
                    SELECT MOD(n, 20), n, 'flink' FROM numbers;
                INSERT INTO lake.shop.stock SELECT MOD(n, 3), n FROM numbers;
            END""",
            row_count=20,
        )
    assert sorted(row["id"] for row in streamed) == list(range(20))
    node.produce("shop.orders", [{"id": 0, "v": 1000}])
    upserts = [{"id": number % 20, "v": number, "note": "flink"} for number in range(150)]
    rows = [*first, *upserts, *map(record, range(traffic.count)), {"id": 0, "v": 1000}]
    check_keyed(node, "shop.orders", list({row["id"]: row for row in rows}.values()))

    node.produce("shop.stock", [{"id": 2, "v": 3}, ({"id": 0}, None)])
    expected = [{"id": 1, "v": 148}, {"id": 2, "v": 3}]
    check_keyed(node, "shop.stock", expected, absent=(0,))
    assert [filled(row) for row in node.sql("FROM shop.stock ORDER BY id")] == expected
