"""What describe measures, and that following its advice ends it."""

import random
import re
import shlex

import pyarrow

from harness.evolving import TOPIC, commit, describe

QUIET = {"tarn.maintenance": "false"}


def kinds(node):
    return [advice["kind"] for advice in describe(node)["advice"]]


def follow(node, kind):
    """Runs the command that the advice gives, and returns it."""
    [command] = [advice["command"] for advice in describe(node)["advice"] if advice["kind"] == kind]
    assert command in node.run("describe", TOPIC)
    node.run(*shlex.split(command)[1:])
    assert kind not in kinds(node)
    return command


def test_sizes_and_the_delete_ratio_are_those_of_the_files(node):
    node.create(TOPIC, {"tarn.key": "id", **QUIET})
    empty = describe(node)
    assert (empty["file_bytes"], empty["partition_sizes"], empty["advice"]) == (None, None, [])
    for count in (1000, 500, 100):
        commit(node, *({"id": n, "round": count} for n in range(1000 - count, 1000, 1 if count > 500 else 2)))
    commit(node, *(({"id": n}, None) for n in range(200)))

    files = [task.file for task in node.table(TOPIC, "lake").scan().plan_files()]
    sizes = sorted(file.file_size_in_bytes for file in files)
    table = describe(node)
    assert table["file_bytes"] == dict(zip(("min", "median", "max"), sizes, strict=True))
    assert table["delete_ratio"] == 500 / 1300
    assert re.search(r"Delete ratio +38\.5%", node.run("describe", TOPIC))
    assert follow(node, "deleted_rows") == "tarn compact events"
    assert describe(node)["delete_ratio"] == 0


def test_a_growing_id_is_better_truncated(node):
    node.create(TOPIC, {"tarn.partition-by": "bucket(4, id)"})
    for start in range(0, 500, 100):
        commit(node, *({"id": n} for n in range(start, start + 100)))
    node.run("compact", TOPIC)
    node.run("alter", TOPIC, "--set", "tarn.maintenance=false")
    assert follow(node, "growing_bucket") == "tarn alter events --partition-by 'truncate(1000000, id)'"
    follow(node, "old_partitioning")
    assert (kinds(node), describe(node)["partition_sizes"]["count"]) == ([], 1)


def test_a_random_id_suits_its_buckets(node):
    node.create(TOPIC, {"tarn.partition-by": "bucket(4, id)"})
    numbers = random.Random(1)
    for _ in range(6):
        commit(node, *({"id": numbers.randrange(10**9)} for _ in range(100)))
    assert kinds(node) == []


def test_skew_is_measured_and_split(node):
    node.create(TOPIC, {"tarn.partition-by": "country", **QUIET})
    rows = {"US": 2000, "NO": 10, "IS": 20, "FI": 40, "DK": 50}
    commit(node, *({"country": country} for country, count in rows.items() for _ in range(count)))
    sizes = describe(node)["partition_sizes"]
    assert (sizes["count"], sizes["largest"], sizes["skew"]) == (5, "country=US", 50)
    assert sizes["rows"] == {"min": 10, "median": 40, "max": 2000}
    assert re.search(r"Skew +the largest, country=US, has 50\.0 times", node.run("describe", TOPIC))
    follow(node, "skewed_partition")
    follow(node, "old_partitioning")
    assert kinds(node) == [] and describe(node)["partition_sizes"]["rows"]["max"] < 400


def test_tiny_partitions_are_coarsened(node):
    node.create(TOPIC, {"tarn.columns": "at timestamptz", "tarn.partition-by": "hour(at)", **QUIET})
    commit(node, *({"at": 1_717_200_000 + 3600 * hour} for hour in range(100)))
    assert follow(node, "tiny_partitions") == "tarn alter events --partition-by 'day(at)'"


def test_a_column_that_refuses_many_values_is_named(node):
    node.create(TOPIC, {"tarn.columns": "n int, code long"})
    commit(node, *({"n": 2**40} for _ in range(10)), {"code": "rare"})
    assert follow(node, "rescued_column") == "tarn alter events --retype n long"
    commit(node, *({"code": "A1"} for _ in range(10)))
    assert follow(node, "rescued_column") == "tarn alter events --retype code string"
    assert describe(node)["rescued"] == {}


def test_retention_is_no_ttl(node):
    node.create(TOPIC, {"retention.ms": str(3 * 86_400_000)})
    assert follow(node, "retention_without_ttl") == "tarn alter events --set tarn.ttl=3d"


def test_rows_are_counted_after_another_engine_has_written(node):
    node.create(TOPIC, {"tarn.key": "id", **QUIET})
    commit(node, *({"id": n} for n in range(9)))
    commit(node, *(({"id": n}, None) for n in range(3)))
    outside = node.table(TOPIC, "lake")
    outside.append(pyarrow.Table.from_pylist([{"id": 20}], outside.schema().as_arrow()))
    table = describe(node)
    assert (table["rows"], table["rows_estimated"], table["delete_ratio"]) == (7, False, 0.3)


def test_settings_that_name_no_column_are_pointed_out(node):
    node.run("create", TOPIC, "--partition-by", "day(att)", "--sort-by", "id, nmae", "--event-time", "ta")
    assert kinds(node) == []
    commit(node, {"id": 1, "name": "tea", "at": "2024-06-01"})
    assert [(advice["kind"], advice["message"].split(",")[0]) for advice in describe(node)["advice"]] == [
        ("missing_column", "tarn.partition-by names att"),
        ("missing_column", "tarn.sort-by names nmae"),
        ("missing_column", "tarn.event-time names ta"),
    ]
    node.run("alter", TOPIC, "--partition-by", "day(at)", "--sort-by", "id, NAME", "--event-time", "at")
    assert "missing_column" not in kinds(node)


def test_a_namespaces_policy_is_among_the_settings(node):
    node.create("web.clicks", {"tarn.orphan-age": "2d"})
    policies = {"tarn.ttl": "90d", "tarn.orphan-age": "5d"}
    node.catalog("lake").update_namespace_properties("web", updates=policies)
    settings = describe(node, "web.clicks")["settings"]
    assert settings["tarn.ttl"] == {"value": "90d", "source": "namespace"}
    assert settings["tarn.orphan-age"] == {"value": "2d", "source": "topic"}
    assert re.search(r"tarn.ttl +90d +\(from its namespace\)", node.run("describe", "web.clicks"))
