"""Flink's `debezium-json` format reads a changelog, and ends with the table's rows."""

import random
from operator import itemgetter

import pytest

from harness import flink

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

# Each column's type in Iceberg and in Flink, and pairs of a value as sent and as Flink casts it to text.
COLUMNS = {
    "note": ("string", "STRING", [('é "q"\n', 'é "q"\n'), ("", "")]),
    "paid": ("boolean", "BOOLEAN", [(True, "TRUE"), (False, "FALSE")]),
    "weight": ("double", "DOUBLE", [(0.1, "0.1"), (-2e300, "-2.0E300")]),
    "total": ("decimal(20,2)", "DECIMAL(20,2)", [("123456789012345678.91",) * 2, (-0.5, "-0.50")]),
    "due": ("date", "DATE", [("2026-02-28",) * 2, ("1969-12-31",) * 2]),
    "opens": ("time", "TIME", [("08:30", "08:30:00"), ("23:59:59",) * 2]),
    "packed": ("timestamp", "TIMESTAMP(6)", [("2026-01-01T00:00:00", "2026-01-01 00:00:00.000000")]),
    "at": (
        "timestamptz",
        "TIMESTAMP_LTZ(6)",
        [("2026-01-01T01:02:03.000004+01:00", "2026-01-01 00:02:03.000004")],
    ),
    "code": ("binary", "BYTES", [("YWJj", "abc")]),
    "tags": ("list<string>", "ARRAY<STRING>", [(["a", "b"], "[a, b]"), ([], "[]")]),
    "sizes": ("map<string, int>", "MAP<STRING, INT>", [({"s": 1}, "{s=1}")]),
    "address": ("struct<city: string>", "ROW<city STRING>", [({"city": "Oslo"}, "(Oslo)")]),
}


def send_changes(node, chance, expected):
    records = []
    for _ in range(300):
        key = chance.randrange(40)
        if chance.random() < 0.2:
            records.append(({"id": key}, None))
            expected.pop(key, None)
        else:
            pairs = {name: chance.choice([*values, (None, None)]) for name, (*_, values) in COLUMNS.items()}
            records.append(({"id": key}, {"id": key} | {name: sent for name, (sent, _) in pairs.items()}))
            expected[key] = {"id": key} | {name: text for name, (_, text) in pairs.items()}
    node.produce("orders", records)


def test_flink_ends_with_the_rows_of_the_table(node, tmp_path):
    declared = ", ".join(f"{name} {kind}" for name, (kind, *_) in COLUMNS.items())
    node.create("orders", {"tarn.key": "id", "tarn.columns": f"id long, {declared}"}, partitions=3)
    chance, expected = random.Random(1), {}
    send_changes(node, chance, expected)
    node.restart()
    send_changes(node, chance, expected)
    node.flush("orders")

    columns = ", ".join(f"`{name}` {kind}" for name, (_, kind, _) in COLUMNS.items())
    texts = ", ".join(f"'{name}' VALUE CAST(`{name}` AS STRING)" for name in COLUMNS)
    rows = flink.sql(
        tmp_path,
        f"""CREATE TABLE orders (id BIGINT, {columns}) WITH (
            'connector' = 'kafka',
            'topic' = 'orders__changelog',
            'properties.bootstrap.servers' = '{node.kafka}',
            'scan.startup.mode' = 'earliest-offset',
            'scan.bounded.mode' = 'latest-offset',
            'format' = 'debezium-json',
            'debezium-json.timestamp-format.standard' = 'ISO-8601')""",
        f"SELECT JSON_OBJECT('id' VALUE id, {texts}) FROM orders",
    )

    assert sorted(rows, key=itemgetter("id")) == [expected[key] for key in sorted(expected)]
    telling = itemgetter("id", "note", "total")
    in_table = node.sql("SELECT id, note, total::varchar AS total FROM orders")
    assert sorted(map(telling, in_table)) == sorted(map(telling, rows))
