"""Adding, renaming, dropping and widening columns, and changing the layout."""

import json

import pytest
from confluent_kafka.admin import ConfigResource

from harness.evolving import TOPIC, alter, commit, describe, read, refusal, type_of
from harness.traffic import Traffic

KINDS = pytest.mark.parametrize("keying", [{}, {"tarn.key": "id"}], ids=["plain", "keyed"])


def setting(node, name):
    return describe(node)["settings"][name]["value"]


def look_up(node, *keys):
    return node.post(f"/api/v1/tables/{TOPIC}/lookup", json=keys).json()


@KINDS
def test_columns_change_at_any_depth_and_survive_a_kill(node, keying):
    columns = (
        "id int, cost decimal(5,2), junk string, geo struct<lat: float, x: int>, items list<struct<n: int>>"
    )
    node.create(TOPIC, {"tarn.columns": columns, **keying})
    first = {"id": 1, "cost": 1.25, "junk": "a", "geo": {"lat": 0.5, "x": 1}, "items": [{"n": 1}]}
    commit(node, first)
    node.produce(TOPIC, [first | {"id": 2}])
    files = set(node.table(TOPIC, "lake").inspect.files()["file_path"].to_pylist())

    alter(node, "--drop", "junk", "--drop", "geo.x", "--rename", "cost", "price")
    alter(
        node, "--rename", "geo.lat", "north", "--add", "geo.alt double, items.element.sku string, ok boolean"
    )
    widened = {"id": "long", "price": "decimal(12, 2)", "geo.north": "double", "items.element.n": "long"}
    answer = alter(node, *(word for pair in widened.items() for word in ("--retype", *pair)))
    assert answer["retype"]["files"] == 0
    wide = {
        "id": 2**40,
        "price": 1e9,
        "geo": {"north": 0.1, "alt": 3.5},
        "items": [{"n": 2**41, "sku": "s"}],
        "ok": True,
    }
    node.produce(TOPIC, [wide])
    node.restart()

    kept = {"price": 1.25, "geo": {"north": 0.5}, "items": [{"n": 1}]}
    assert read(node) == [{"id": 1, **kept}, {"id": 2, **kept}, wide]
    assert {path: type_of(node, path) for path in widened} == widened
    assert files < set(node.table(TOPIC, "lake").inspect.files()["file_path"].to_pylist())
    assert node.sql(f"SELECT id FROM {TOPIC} WHERE price < 2 AND id > 1") == [{"id": 2}]


def test_records_may_go_on_using_a_former_name(node):
    commit(node, {"id": 1, "cost": 5, "geo": {"lat": 1}})
    alter(node, "--rename", "cost", "price", "--rename", "geo", "place", "--rename", "geo.lat", "north")
    node.produce(
        TOPIC, [{"id": 2, "COST": 6, "geo": {"lat": 2}}, {"id": 3, "price": 7, "place": {"north": 3}}]
    )
    assert read(node) == [{"id": n, "price": n + 4, "place": {"north": n}} for n in (1, 2, 3)]

    alter(node, "--add", "cost string")
    node.produce(TOPIC, [{"id": 4, "cost": "high"}])
    assert read(node)[3] == {"id": 4, "cost": "high"}


@pytest.mark.filterwarnings("ignore:alter_configs")
def test_former_names_outlast_a_replacement_of_the_settings(node):
    commit(node, {"id": 1, "cost": 5})
    alter(node, "--rename", "cost", "price")
    assert node.run("create", TOPIC) == "events: unchanged\n"
    admin = node.admin()
    for future in admin.alter_configs([ConfigResource("topic", TOPIC, {"owner": "me"})]).values():
        future.result(30)
    node.produce(TOPIC, [{"id": 2, "cost": 6}])
    assert read(node) == [{"id": 1, "price": 5}, {"id": 2, "price": 6}]


def test_two_columns_can_swap_their_names(node):
    commit(node, {"id": 1, "a": 1, "b": "x"})
    alter(node, "--rename", "a", "b", "--rename", "b", "a")
    node.produce(TOPIC, [{"id": 2, "b": 2, "a": "y"}])
    assert read(node) == [{"id": 1, "b": 1, "a": "x"}, {"id": 2, "b": 2, "a": "y"}]


@KINDS
def test_a_dropped_column_comes_back_empty(node, keying):
    node.create(TOPIC, keying)
    commit(node, {"id": 1, "v": "old"})
    alter(node, "--drop", "v")
    node.produce(TOPIC, [{"id": 2, "v": 7}])
    assert read(node) == [{"id": 1}, {"id": 2, "v": 7}]


def test_settings_follow_a_rename(node):
    settings = {
        "tarn.columns": "id int, version long, views long, day date",
        "tarn.key": "id",
        "tarn.sequence": "version",
        "tarn.merge": "partial",
        "tarn.aggregate": "views sum",
        "tarn.partition-by": "month(day), bucket(2, id)",
        "tarn.sort-by": "views desc",
    }
    node.create(TOPIC, settings)
    commit(node, *({"id": n, "version": 5, "views": 1, "day": "2024-06-01"} for n in (1, 2, 3)))
    names = {"id": "user", "version": "v", "views": "seen", "day": "on"}
    alter(node, *(word for pair in names.items() for word in ("--rename", *pair)))
    alter(node, "--retype", "user", "long")
    assert [setting(node, f"tarn.{name}") for name in ("key", "sequence", "aggregate", "sort-by")] == [
        "user",
        "v",
        "seen sum",
        "seen desc",
    ]
    late = {"id": 1, "version": 4, "views": 100}
    node.produce(TOPIC, [late, {"id": 1, "version": 6, "views": 2}, {"user": 2, "v": 6, "seen": 3}])
    node.produce(TOPIC, [({"id": 3}, None)])
    node.restart()
    assert read(node, "user") == [
        {"user": 1, "v": 6, "seen": 3, "on": "2024-06-01"},
        {"user": 2, "v": 6, "seen": 4, "on": "2024-06-01"},
    ]
    assert [row and row["seen"] for row in look_up(node, {"user": 1}, {"user": 3})] == [3, None]


def test_a_dropped_value_is_no_change_for_the_changelog(node):
    node.create(TOPIC, {"tarn.key": "id"})
    commit(node, {"id": 1, "a": 1, "b": 1})
    alter(node, "--drop", "b", "--rename", "a", "c")
    commit(node, {"id": 1, "c": 1}, {"id": 1, "c": 2})
    events = [json.loads(message.value()) for message in node.consume(f"{TOPIC}__changelog")]
    assert [(event["before"], event["after"]) for event in events[1:]] == [
        ({"id": 1, "c": 1}, {"id": 1, "c": 2})
    ]


@KINDS
def test_a_new_layout_is_for_new_files_until_a_compaction(node, keying):
    node.create(TOPIC, {"tarn.partition-by": "a", "tarn.maintenance": "false", **keying})
    rows = [{"id": n, "a": n % 2, "b": n % 3} for n in range(12)]
    commit(node, *rows[:6])
    alter(node, "--partition-by", "b", "--sort-by", "id desc", "--drop", "a")
    commit(node, *({"id": row["id"], "b": row["b"]} for row in rows[4 if keying else 6 :]))

    table = node.table(TOPIC, "lake")
    assert [field.source_id for field in table.spec().fields] == [table.schema().find_field("b").field_id]
    assert [str(field.direction) for field in table.sort_order().fields] == ["DESC"]
    assert read(node) == [{"id": row["id"], "b": row["b"]} for row in rows]
    assert describe(node)["old_spec_files"] == 2

    node.run("compact", TOPIC)
    assert describe(node)["old_spec_files"] == 0
    assert node.table(TOPIC, "lake").scan(row_filter="b = 1").to_arrow()["id"].to_pylist() == [10, 7, 4, 1]
    alter(node, "--unset", "tarn.sort-by")
    assert node.table(TOPIC, "lake").sort_order().is_unsorted


@pytest.mark.slow
@KINDS
def test_alters_under_traffic_lose_nothing(node, keying):
    node.create(TOPIC, {"tarn.columns": "id int, n int", "tarn.commit-interval": "100ms", **keying})

    def record(number):
        return {"id": number % 30 if keying else number, "n": number, "text": f"t{number}"}

    with Traffic(node, TOPIC, record) as traffic:
        for words in [
            ["--add", "spare string"],
            ["--rename", "n", "count"],
            ["--partition-by", "bucket(2, id)", "--sort-by", "text"],
            ["--retype", "id", "long", "--retype", "count", "long"],
            ["--drop", "spare", "--rename", "text", "words"],
        ]:
            alter(node, *words)
            traffic.advance()
    latest = {record(number)["id"]: number for number in range(traffic.count)}
    assert read(node) == [{"id": key, "count": n, "words": f"t{n}"} for key, n in sorted(latest.items())]


def test_a_bad_change_is_explained_and_changes_nothing(node):
    columns = "id long, v long, day date, price long, geo struct<lat: double>, tags map<string, long>"
    node.create(
        TOPIC,
        {"tarn.columns": columns, "tarn.key": "id", "tarn.sequence": "v", "tarn.partition-by": "month(day)"},
    )
    commit(node, {"id": 1, "v": 1})
    before = node.table(TOPIC, "lake").metadata
    for words, expected in [
        (["--drop", "prise"], 'Did you mean "price"?'),
        (["--drop", "id"], "tarn.key"),
        (["--drop", "v"], "tarn.sequence"),
        (["--drop", "day"], "tarn.partition-by"),
        (["--drop", "_kafka.offset"], "tarn's own"),
        (["--drop", "geo.lat"], "Drop the whole struct"),
        (["--drop", "tags.value"], "fixed part"),
        (["--rename", "price", "DAY"], "already a column"),
        (["--rename", "price", "_raw"], "_raw"),
        (["--rename", "price", "geo.price"], "no dot"),
        (["--rename", "price", ""], "new name"),
        (["--add", "price string"], "--retype"),
        (["--add", "price.net long"], "not a struct"),
        (["--add", "x lnog"], "lnog"),
        (["--retype", "id", "string"], "tarn.key"),
        (["--retype", "v", "double"], "tarn.sequence"),
        (["--retype", "day", "boolean"], "tarn.partition-by"),
        (["--retype", "price", "long, x long"], "more than a type"),
        (["--retype", "tags.key", "long"], "map's key"),
        (["--retype", "geo", "string", "--retype", "geo.lat", "string"], "two types"),
        (["--sort-by", "geo"], "tarn.sort-by"),
        (["--rename", "price", "cost", "--retype", "cost", "dubble"], "dubble"),
    ]:
        assert expected in refusal(node, *words), words
    for words, expected in [
        (["--rename", "price"], "OLD NEW"),
        (["--retype", "price", "--dry-run"], "COLUMN TYPE"),
        (["--rename", "a", "b", "--rename", "a", "c"], "given twice"),
        (["--drop", "\udcff"], "not UTF-8"),
    ]:
        assert expected in node.cli("alter", TOPIC, *words, status=2).stderr, words
    for body in [
        {"drop": "price"},
        {"drop": [1]},
        {"rename": ["a"]},
        {"retype": {"price": None}},
        {"add": 1},
    ]:
        reply = node.request("PATCH", f"/api/v1/tables/{TOPIC}", json=body)
        assert reply.status_code == 400 and "must be" in reply.text, body
    assert alter(node, "--drop", "price", "--dry-run")["result"] == "valid"
    assert node.table(TOPIC, "lake").metadata == before


def test_the_columns_of_dead_letters_stay(node):
    node.create(TOPIC, {"tarn.format": "json"})
    commit(node, "broken")
    refused = node.cli("alter", f"{TOPIC}__dead_letters", "--rename", "reason", "why", status=1)
    assert "tarn's own" in refused.stderr


def test_names_are_only_text(node):
    odd = 'it\'s "odd", <a>: %s'
    node.create(TOPIC, {"tarn.columns": "id long, n long", "tarn.partition-by": "n", "tarn.sort-by": "n"})
    commit(node, {"id": 1, "n": 2})
    alter(node, "--rename", "n", odd)
    alter(node, "--retype", odd, "string")
    node.produce(TOPIC, [{"id": 2, odd: "x"}])
    assert read(node) == [{"id": 1, odd: "2"}, {"id": 2, odd: "x"}]
