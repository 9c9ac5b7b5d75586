"""Required columns, which only other engines make, never get a null from a record or a query."""

import json

import pytest
from pyiceberg.exceptions import BadRequestError
from pyiceberg.schema import Schema
from pyiceberg.types import IntegerType, ListType, LongType, MapType, NestedField, StringType, StructType

from harness.traffic import check_keyed, filled

SCHEMA = Schema(
    NestedField(1, "id", LongType(), required=True),
    NestedField(2, "n", LongType(), required=True),
    NestedField(3, "geo", StructType(NestedField(6, "x", IntegerType(), required=True))),
    NestedField(4, "tags", ListType(7, StringType(), element_required=True)),
    NestedField(5, "counts", MapType(8, StringType(), 9, IntegerType(), value_required=True)),
)
GOOD = [{"id": 1, "n": 1}, {"id": 2, "n": 2, "geo": {"x": 1}, "tags": ["a"]}, {"id": 3, "n": 3, "tags": []}]
BAD = [
    ({"id": 1, "unseen": 1}, "n"),
    ({"id": 1, "n": None}, "n"),
    ({"id": 1, "n": "many"}, "n"),
    ({"id": 1, "n": 9, "geo": {}}, "geo.x"),
    ({"id": 1, "n": 9, "tags": ["a", None]}, "tags.element"),
    ({"id": 1, "n": 9, "counts": {"a": 1, "b": None}}, "counts.value"),
]


def create(node, settings, schema=SCHEMA):
    node.catalog("lake").create_table("default.events", schema, properties=settings)


def refusals(node):
    return [(row["reason"], row["message"].split()[-1]) for row in node.rows("events__dead_letters")]


@pytest.mark.parametrize("settings", [{}, {"tarn.key": "id"}, {"tarn.key": "id", "tarn.merge": "partial"}])
def test_a_record_without_a_required_value_is_a_dead_letter(node, settings):
    create(node, settings)
    node.produce("events", [*GOOD[:2], *(record for record, _ in BAD), GOOD[2]])
    assert list(map(filled, node.rows("events"))) == GOOD
    node.restart()
    node.flush("events")
    assert list(map(filled, node.rows("events", "lake"))) == GOOD
    assert refusals(node) == [("missing_value", column) for _, column in BAD]
    assert "unseen" not in node.table("events").schema().column_names

    assert "required" in node.cli("sql", "SELECT 7 AS id, NULL AS n", "--into", "events", status=1).stderr
    node.run("alter", "events", "--columns", "note string")
    assert node.table("events", "lake").schema().find_field("n").required
    with node.table("events", "lake").update_schema() as update:
        update.make_column_optional("n")
    node.produce("events", [{"id": 4}, ({"id": 1}, None)] if settings else [{"id": 4}])
    assert filled(node.rows("events")[-1]) == {"id": 4}


@pytest.mark.parametrize("settings", [{}, {"tarn.format": "raw"}, {"cleanup.policy": "compact"}])
def test_a_value_that_is_kept_raw_has_no_required_values(node, settings):
    create(node, settings)
    node.produce("events", [("k", "plain text")])
    node.flush("events")
    assert node.rows("events") == []
    assert refusals(node) == [("missing_value", "id")]


@pytest.mark.parametrize("sequence", [{}, {"tarn.sequence": "n"}])
def test_a_delete_needs_only_its_key(node, sequence):
    create(node, {"tarn.key": "id"} | sequence)
    node.produce("events", GOOD[:2])
    node.flush("events")
    node.produce("events", [({"id": 1}, None), {"id": 5, "n": 5}, ({"id": 6}, None), GOOD[2]])
    check_keyed(node, "events", [*GOOD[1:], {"id": 5, "n": 5}], absent=(1, 6))
    assert not json.loads(node.run("describe", "events", "--json"))["dead_letters"]


def test_the_live_table_is_readable_after_a_delete_whatever_is_required(node):
    kinds = [
        StringType(),
        StructType(NestedField(6, "x", IntegerType(), required=True)),
        ListType(7, LongType()),
    ]
    fields = [NestedField(2 + at, f"c{at}", kind, required=True) for at, kind in enumerate(kinds)]
    create(node, {"tarn.key": "id"}, Schema(SCHEMA.fields[0], *fields))
    rows = [{"id": id, "c0": "a", "c1": {"x": id}, "c2": [id]} for id in range(3)]
    node.produce("events", [*rows[:2], ({"id": 0}, None), rows[2], ({"id": 7}, None)])
    assert list(map(filled, node.rows("events"))) == rows[1:]


def test_a_sequence_group_cannot_guard_a_required_column(node):
    with pytest.raises(BadRequestError, match="required"):
        create(node, {"tarn.key": "id", "tarn.merge": "partial", "tarn.sequence-group.version": "n"})
