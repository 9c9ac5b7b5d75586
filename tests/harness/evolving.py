"""What the tests of alters, retypes and advice share."""

import json
from decimal import Decimal
from typing import Any

from harness.node import Node, Row

TOPIC = "events"


def alter(node: Node, *words: str) -> Row:
    answer: Row = json.loads(node.run("alter", TOPIC, *words, "--json"))
    return answer


def refusal(node: Node, *words: str) -> str:
    return node.cli("alter", TOPIC, *words, status=1).stderr


def describe(node: Node, topic: str = TOPIC) -> Row:
    table: Row = json.loads(node.run("describe", topic, "--json"))
    return table


def commit(node: Node, *records: Any) -> None:
    node.produce(TOPIC, records)
    node.flush(TOPIC)


def type_of(node: Node, path: str, topic: str = TOPIC) -> str:
    return str(node.table(topic, "lake").schema().find_field(path).field_type)


def _plain(value: Any) -> Any:
    """As both readers can give it: no nulls in structs, and numbers, dates and maps in one form."""
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    if isinstance(value, list):
        is_map = bool(value) and isinstance(value[0], tuple)
        return _plain(dict(value)) if is_map else [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return float(value)
    return value.isoformat() if hasattr(value, "isoformat") else value


def _tidy(rows: list[Row], key: str) -> list[Row]:
    for row in rows:
        row.pop("_kafka", None)
        row["_rescued"] = json.loads(row.get("_rescued") or "null")
    return sorted(map(_plain, rows), key=lambda row: row[key])


def read(node: Node, key: str = "id") -> list[Row]:
    """The live rows in the order of `key`, on which PyIceberg and tarn sql must agree."""
    rows = _tidy(node.rows(TOPIC), key)
    assert _tidy(node.sql(f"SELECT * FROM {TOPIC}"), key) == rows
    return rows
