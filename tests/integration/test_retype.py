"""Rewriting a column under another type: when asked, and for an inferred long that meets a fraction."""

import json
import subprocess

import pyarrow
import pytest

from harness import wait_until
from harness.environment import TARN
from harness.evolving import TOPIC, alter, commit, describe, read, refusal, type_of
from harness.files import under
from harness.traffic import Traffic, changes

QUIET = {"tarn.maintenance": "false"}
KINDS = pytest.mark.parametrize(
    "kind",
    [{}, {"tarn.key": "id"}, pytest.param({"tarn.key": "id", "format-version": "3"}, marks=pytest.mark.slow)],
    ids=["plain", "keyed", "keyed-3"],
)


def counts(answer):
    return [(c["column"], c["recovered"], c["displaced"], c["rescued"]) for c in answer["retype"]["columns"]]


def await_double(node, path, topic=TOPIC):
    wait_until(lambda: type_of(node, path, topic) == "double", what=f"{path} to be a double")


def check_changelog(node):
    """Each event starts from the row that the one before left, and the last leaves the table's."""
    rows = {}
    for event in changes(node, TOPIC):
        key = (event["after"] or event["before"])["id"]
        assert event["before"] == rows.pop(key, None), event
        if event["after"]:
            rows[key] = event["after"]
    assert list(rows.values()) == node.post(f"/api/v1/tables/{TOPIC}/lookup", json=list(rows)).json()
    assert sorted(rows) == [row["id"] for row in read(node)]


@KINDS
def test_values_come_back_and_misfits_go(node, kind):
    node.create(TOPIC, {"tarn.columns": "id long, v long, w long", **QUIET, **kind})
    commit(
        node,
        {"id": 1, "v": 10},
        {"id": 2, "v": 10.25, "w": "x"},
        {"id": 3, "v": "n/a"},
        {"id": 4, "v": 10**6},
    )
    commit(node, {"id": 5})
    before = node.table(TOPIC, "lake").current_snapshot().snapshot_id
    trial = alter(node, "--retype", "v", "decimal(6,2)", "--dry-run")
    assert type_of(node, "v") == "long"

    assert counts(alter(node, "--retype", "v", "decimal(6,2)")) == counts(trial) == [("v", 1, 1, 2)]
    node.restart()
    assert type_of(node, "v") == "decimal(6, 2)"
    assert read(node) == [
        {"id": 1, "v": 10},
        {"id": 2, "v": 10.25, "_rescued": {"w": "x"}},
        {"id": 3, "_rescued": {"v": "n/a"}},
        {"id": 4, "_rescued": {"v": 10**6}},
        {"id": 5},
    ]
    assert describe(node)["rescued"] == {"v": 2, "w": 1}
    earlier = node.sql(f"SELECT v FROM {TOPIC} ORDER BY id", "--at", str(before))
    assert [row["v"] for row in earlier] == [10, None, None, 10**6, None]

    assert "back from _rescued" in node.run("alter", TOPIC, "--retype", "v", "string")
    assert [row.get("v") for row in read(node)] == ["10.00", "10.25", "n/a", "1000000", None]
    assert describe(node)["rescued"] == {"w": 1}
    if kind:
        commit(node, {"id": 2, "v": "new"}, ({"id": 3}, None))
        check_changelog(node)


def test_nested_values_come_back_to_their_places(node):
    columns = (
        "id long, items list<struct<price: long, n: long>>, rates map<string, long>, geo struct<x: long>"
    )
    node.create(TOPIC, {"tarn.columns": columns, **QUIET})
    row = {
        "id": 1,
        "items": [{"price": 1, "n": 1}, None, {"price": 2.5, "n": 2}],
        "rates": {"a.b": 0.5, "c[0]": 1, "d": 1.5},
        "geo": {"x": 0.25},
    }
    commit(node, row)
    alter(node, "--rename", "items", "lines", "--rename", "items.element.price", "cost")
    paths = ["lines.element.cost", "rates.value", "geo.x"]
    answer = alter(node, *(word for path in paths for word in ("--retype", path, "double")))
    assert counts(answer) == [(paths[0], 1, 0, 0), (paths[1], 2, 0, 0), (paths[2], 1, 0, 0)]
    del row["items"]
    assert read(node) == [row | {"lines": [{"cost": 1, "n": 1}, None, {"cost": 2.5, "n": 2}]}]
    assert describe(node)["rescued"] == {}


def test_a_column_changes_between_text_and_a_struct(node):
    node.create(TOPIC, QUIET)
    commit(node, {"id": 1, "v": {"a": 1}}, {"id": 2, "v": "plain"}, {"id": 3, "v": [1]})
    alter(node, "--retype", "v", "string")
    assert [row["v"] for row in read(node)] == ['{"a":1}', "plain", "[1]"]
    alter(node, "--retype", "v", "struct<a: double>")
    assert read(node) == [
        {"id": 1, "v": {"a": 1}},
        {"id": 2, "_rescued": {"v": "plain"}},
        {"id": 3, "_rescued": {"v": "[1]"}},
    ]


@pytest.mark.slow
@KINDS
def test_a_promotion_rewrites_only_files_with_rescues(node, kind):
    node.create(TOPIC, {"tarn.columns": "id long, n int", **QUIET, **kind})
    commit(node, {"id": 1, "n": 1}, {"id": 4, "n": 4})
    commit(node, {"id": 2, "n": 2**40}, {"id": 3, "n": 3})
    if kind:
        commit(node, ({"id": 3}, None), ({"id": 4}, None))
    answer = alter(node, "--retype", "n", "long")
    assert (answer["retype"]["files"], counts(answer)) == (1, [("n", 1, 0, 0)])
    assert [row["n"] for row in read(node)] == [1, 2**40, 3, 4][: 2 if kind else 4]


def test_a_new_column_takes_its_values_from_rescued(node):
    node.create(TOPIC, {"tarn.columns": "id long", "tarn.evolve": "false", **QUIET})
    commit(node, {"id": 1, "city": "Oslo", "other": 1})
    alter(node, "--add", "city string")
    assert counts(alter(node, "--retype", "city", "string")) == [("city", 1, 0, 0)]
    assert read(node) == [{"id": 1, "city": "Oslo", "_rescued": {"other": 1}}]


@pytest.mark.slow
@KINDS
def test_rows_move_to_the_partitions_of_their_new_values(node, kind):
    node.create(TOPIC, {"tarn.columns": "id long, code long", "tarn.partition-by": "code", **QUIET, **kind})
    codes = [7, "007", "x", 7, None]
    commit(node, *({"id": n, "code": code} for n, code in enumerate(codes)))
    alter(node, "--retype", "code", "string")
    commit(node, {"id": 5, "code": "x"})
    table = node.table(TOPIC, "lake")
    for condition, ids in [("= '7'", [0, 3]), ("= '007'", [1]), ("= 'x'", [2, 5]), ("IS NULL", [4])]:
        assert sorted(table.scan(row_filter=f"code {condition}").to_arrow()["id"].to_pylist()) == ids
        assert [
            row["id"] for row in node.sql(f"SELECT id FROM {TOPIC} WHERE code {condition} ORDER BY id")
        ] == ids
    assert describe(node)["old_spec_files"] == 0


def test_a_table_with_no_rows_is_retyped_at_once(node):
    node.create(TOPIC, {"tarn.columns": "id long, v long", "tarn.key": "id"})
    assert "double" in refusal(node, "--retype", "id", "double")
    alter(node, "--retype", "id", "string", "--retype", "v", "date")
    commit(node, {"id": "a", "v": "2024-06-01"})
    assert read(node) == [{"id": "a", "v": "2024-06-01"}]


def test_another_engines_table_gains_a_place_for_misfits(node):
    schema = pyarrow.schema(
        [("id", pyarrow.int64()), ("v", pyarrow.string()), ("must", pyarrow.string(), False)]
    )
    rows = [{"id": 1, "v": "12", "must": "1"}, {"id": 2, "v": "x", "must": "y"}]
    node.catalog("lake").create_table(("default", TOPIC), schema).append(
        pyarrow.Table.from_pylist(rows, schema)
    )
    assert "required" in refusal(node, "--retype", "must", "long")
    assert counts(alter(node, "--retype", "v", "long")) == [("v", 0, 1, 1)]
    commit(node, {"id": 3, "v": 4, "must": "z"})
    assert read(node) == [
        {"id": 1, "v": 12, "must": "1"},
        {"id": 2, "must": "y", "_rescued": {"v": "x"}},
        {"id": 3, "v": 4, "must": "z"},
    ]


def priced(number, is_keyed):
    return {"id": number % 40 if is_keyed else number, "price": number + 0.5 if number % 7 == 6 else number}


def latest_prices(count, is_keyed):
    rows = {row["id"]: row for row in (priced(number, is_keyed) for number in range(count))}
    return [rows[key] for key in sorted(rows)]


@pytest.mark.slow
@KINDS
def test_a_retype_under_traffic_loses_nothing(node, kind):
    node.create(TOPIC, {"tarn.columns": "id long, price long", "tarn.commit-interval": "100ms", **kind})
    with Traffic(node, TOPIC, lambda number: priced(number, kind), pause=0.005) as traffic:
        wait_until(lambda: describe(node)["snapshots"] >= 3)
        alter(node, "--retype", "price", "decimal(12,1)")
        traffic.advance()
        alter(node, "--retype", "price", "double")
        traffic.advance()
    assert read(node) == latest_prices(traffic.count, kind)
    assert (describe(node)["rescued"], describe(node)["held_ms"]) == ({}, 0)
    if kind:
        check_changelog(node)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "3"])
def test_rows_that_are_replaced_during_a_long_retype_stay_replaced(node, version):
    settings = {"tarn.columns": "id long, price long", "tarn.key": "id", "tarn.commit-interval": "100ms"}
    node.create(TOPIC, {**settings, "tarn.partition-by": "bucket(4, id)", "format-version": version})
    prices = {number: number + 0.5 * (number % 2) for number in range(50_000)}
    commit(node, *({"id": key, "price": price} for key, price in prices.items()))

    def update(number):
        return {"id": number * 7919 % len(prices), "price": -number - 0.25}

    with Traffic(node, TOPIC, update, pause=0.002) as traffic:
        alter(node, "--retype", "price", "double")
        traffic.advance()
    prices |= {row["id"]: row["price"] for row in map(update, range(traffic.count))}
    assert read(node) == [{"id": key, "price": price} for key, price in prices.items()]


@pytest.mark.slow
@KINDS
def test_a_kill_leaves_a_retype_whole_or_undone(node, kind):
    def written():
        return {file for file in under(node.store) if file.name.endswith((".parquet", ".metadata.json"))}

    node.create(TOPIC, {"tarn.columns": "id long, price long", "tarn.partition-by": "bucket(8, id)", **kind})
    rows = [{"id": number, "price": number + 0.5 * (number % 2)} for number in range(20_000)]
    commit(node, *rows)
    as_longs = [{"id": r["id"], "_rescued": {"price": r["price"]}} if r["id"] % 2 else r for r in rows]
    for new_files in (1, 8, 9):
        files = written()
        wanted = "double" if type_of(node, "price") == "long" else "long"
        words = [TARN, "alter", TOPIC, "--retype", "price", wanted, "--server", node.url]
        with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as command:
            wait_until(
                lambda files=files, count=new_files, command=command: (
                    command.poll() is not None or len(written() - files) > count
                )
            )
            node.restart()
        assert read(node) == (as_longs if type_of(node, "price") == "long" else rows)
    alter(node, "--retype", "price", "double")
    assert read(node) == rows
    if kind:
        commit(node, {"id": 1, "price": 0.25})
        assert read(node) == [rows[0], {"id": 1, "price": 0.25}, *rows[2:]]


def test_a_retype_keeps_a_users_hold(node):
    node.create(TOPIC, {"tarn.columns": "id long, v long"})
    commit(node, {"id": 1, "v": 0.5})
    node.post(f"/api/v1/tables/{TOPIC}/hold", json={"duration_ms": 600_000}).raise_for_status()
    alter(node, "--retype", "v", "double")
    assert read(node) == [{"id": 1, "v": 0.5}]
    assert describe(node)["held_ms"] > 0


def test_a_lull_has_limits_and_ends_by_itself(node):
    commit(node, {"id": 1})
    path = f"/api/v1/tables/{TOPIC}/lull"
    for body in [{}, {"duration_ms": -1}, {"duration_ms": 60_001}, {"duration_ms": "1"}]:
        assert node.post(path, json=body).status_code == 400
    assert node.post(path, json={"duration_ms": 200}).json() == {"held": False}
    commit(node, {"id": 2})
    assert len(node.rows(TOPIC, "lake")) == 2


# Unasked


@KINDS
def test_a_long_that_meets_a_fraction_becomes_a_double(node, kind):
    node.create(TOPIC, kind)
    rows = [
        {"id": 1, "price": 10, "at": {"x": 1}, "marks": [1, 2], "items": [{"w": 1}], "text": 1, "n": 1},
        {
            "id": 2,
            "price": 10.5,
            "at": {"x": 2.25},
            "marks": [3, 1e-3],
            "items": [{"w": -0.5}],
            "text": "1.5",
        },
    ]
    commit(node, rows[0])
    commit(node, rows[1] | {"n": 2.0})
    for path in ["price", "at.x", "marks.element", "items.element.w", "text"]:
        await_double(node, path)
    assert read(node) == [rows[0], rows[1] | {"text": 1.5, "n": 2}]
    assert (type_of(node, "id"), type_of(node, "n")) == ("long", "long")
    assert (describe(node)["rescued"], describe(node)["advice"]) == ({}, [])
    if kind:
        check_changelog(node)


def test_the_changelogs_table_follows(node):
    node.create(TOPIC, {"tarn.key": "id"})
    commit(node, {"id": 1, "price": 10})
    commit(node, {"id": 2, "price": 10.5})
    await_double(node, "price")
    commit(node, {"id": 2, "price": 11.5})
    for side in ("before", "after"):
        await_double(node, f"{side}.price", f"{TOPIC}__changelog")
    last = node.rows(f"{TOPIC}__changelog")[-1]
    assert (last["before"]["price"], last["after"]["price"], last["_rescued"]) == (10.5, 11.5, None)


def test_a_fraction_is_remembered_across_a_kill(node):
    node.create(TOPIC, QUIET)
    commit(node, {"id": 1, "price": 10})
    commit(node, {"id": 2, "price": 10.5})
    alter(node, "--rename", "price", "cost")
    node.restart()
    assert [advice["command"] for advice in describe(node)["advice"]] == [
        "tarn alter events --retype cost double"
    ]
    node.run("compact", TOPIC)
    assert read(node) == [{"id": 1, "cost": 10}, {"id": 2, "cost": 10.5}]


@pytest.mark.slow
@KINDS
def test_a_double_comes_unasked_under_traffic(node, kind):
    node.create(TOPIC, {"tarn.commit-interval": "100ms", **kind})
    commit(node, priced(0, kind))
    with Traffic(node, TOPIC, lambda number: priced(number + 1, kind), pause=0.005) as traffic:
        await_double(node, "price")
        traffic.advance()
    assert read(node) == latest_prices(traffic.count + 1, kind)


def test_a_change_format_without_a_schema_gets_doubles_too(node):
    node.create(TOPIC, {"tarn.format": "debezium", "tarn.key": "id"})
    for number, weight in [(1, 3), (2, 0.75)]:
        commit(node, {"op": "c", "before": None, "after": {"id": number, "weight": weight}})
    node.run("compact", TOPIC)
    assert read(node) == [{"id": 1, "weight": 3}, {"id": 2, "weight": 0.75}]


def test_aggregates_take_in_their_fractions(node):
    terms = "total sum, low min, high max, latest last, earliest first"
    node.create(TOPIC, {"tarn.key": "id", "tarn.merge": "partial", "tarn.aggregate": terms, **QUIET})
    names = [term.split()[0] for term in terms.split(", ")]
    commit(node, *({"id": key} | dict.fromkeys(names, 10) for key in (1, 2)))
    for batch in [(1, 0.1), (1, 20.5), (2, 0.5)], [(1, 5), (1, 7.25), (2, 0.5), (2, 3)]:
        commit(node, *({"id": key} | dict.fromkeys(names, value) for key, value in batch))
    node.run("compact", TOPIC)
    assert read(node) == [
        {"id": 1, "total": 42.85, "low": 0.1, "high": 20.5, "latest": 7.25, "earliest": 10},
        {"id": 2, "total": 14, "low": 0.5, "high": 10, "latest": 3, "earliest": 10},
    ]
    assert describe(node)["rescued"] == {}


def test_what_stays_a_long(node):
    node.create(TOPIC, {"tarn.columns": "declared long", "tarn.partition-by": "bucket(2, cut)"})
    names = ["declared", "cut", "large", "worded"]
    commit(node, *({"id": n} | dict.fromkeys(names, 1) | {"large": 2**60 + 1 + n} for n in range(3)))
    commit(node, {"id": 3} | dict.fromkeys(names, 0.5) | {"worded": "many"})
    node.run("compact", TOPIC)
    assert [type_of(node, name) for name in names] == ["long"] * len(names)
    rows = read(node)
    assert [row.get("large") for row in rows] == [2**60 + 1, 2**60 + 2, 2**60 + 3, None]
    assert rows[3]["_rescued"] == dict.fromkeys(names, 0.5) | {"worded": "many"}
    [advice] = describe(node)["advice"]
    assert "cut" in advice["message"] and "tarn.partition-by" in advice["message"]


def test_a_large_table_gets_advice_instead(node):
    node.create(TOPIC, {"tarn.auto-retype-bytes": "100"})
    commit(node, {"id": 1, "unit price": 10})
    commit(node, {"id": 2, "unit price": 10.5})
    node.run("compact", TOPIC)
    assert json.loads(node.rows(TOPIC)[1]["_rescued"]) == {"unit price": 10.5}
    text = node.run("describe", TOPIC)
    assert "tarn.auto-retype-bytes" in text and "tarn alter events --retype 'unit price' double" in text

    alter(node, "--unset", "tarn.auto-retype-bytes")
    await_double(node, "unit price")


@pytest.mark.slow
@pytest.mark.parametrize("kind", [{}, {"tarn.key": "id"}], ids=["plain", "keyed"])
def test_spark_reads_and_writes_a_table_whose_partition_columns_have_gone(node, spark, kind):
    node.create(TOPIC, {"tarn.partition-by": "code, zone", "tarn.sort-by": "price", **QUIET, **kind})
    commit(node, {"id": 1, "code": 7, "zone": "a", "price": 10}, {"id": 2, "code": 7, "zone": "a"})
    commit(node, {"id": 3, "code": "x", "zone": "b", "price": 10.5})
    alter(node, "--retype", "code", "string", "--retype", "price", "double")
    alter(node, "--partition-by", "code", "--drop", "zone", "--rename", "price", "cost")
    commit(node, {"id": 4, "code": "x", "cost": 0.25})

    table = f"{spark.catalog(node, 'lake')}.default.{TOPIC}"
    query = f"SELECT id, code, cost FROM {table} WHERE code <> 'y' ORDER BY id"
    rows = [(1, "7", 10.0), (2, "7", None), (3, "x", 10.5), (4, "x", 0.25)]
    assert [tuple(row.values()) for row in spark.sql(query)] == rows
    spark.sql(f"DELETE FROM {table} WHERE id = 2")
    assert [row["id"] for row in read(node)] == [1, 3, 4]
