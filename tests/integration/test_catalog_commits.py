"""What other engines commit through the catalog, and what becomes of it in tarn."""

import collections
import datetime

import pyarrow as pa
import pytest
import requests
from confluent_kafka.admin import ConfigResource
from pyiceberg.exceptions import BadRequestError, CommitFailedException, NoSuchTableError
from pyiceberg.table.metadata import TableMetadataUtil
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.types import LongType, StringType

from harness import wait_until
from harness.files import folders_in

pytestmark = pytest.mark.unmaintained

SCHEMA = pa.schema([("id", pa.int64()), ("name", pa.string())])
TABLES = "/v1/lake/namespaces/default/tables"
QUIET = {"tarn.commit-interval": "1h"}


@pytest.fixture
def lake(node):
    return node.catalog("lake")


def rows(*ids):
    return pa.Table.from_pylist([{"id": number, "name": f"n{number}"} for number in ids], SCHEMA)


def ids(node, topic="t", warehouse="live"):
    return sorted(row["id"] for row in node.rows(topic, warehouse))


def setting(node, name):
    return node.get("/api/v1/tables/t").json()["settings"][name]["value"]


def load(node, name="t"):
    return node.get(f"{TABLES}/{name}").json()


def commit(node, *updates, requirements=()):
    return node.post(f"{TABLES}/t", json={"requirements": list(requirements), "updates": list(updates)})


@pytest.mark.parametrize("version", ["1", "2"])
def test_an_engine_and_a_producer_write_one_table(node, lake, version):
    table = lake.create_table("default.t", SCHEMA, properties=QUIET | {"format-version": version})
    table.append(rows(1, 2, 3))
    assert table.format_version == int(version)
    node.produce("t", [{"id": 4, "name": "n4"}])
    node.flush("t")
    table.refresh().delete("id = 2")
    assert ids(node) == [1, 3, 4]

    node.produce("t", [{"id": 5}])
    table.overwrite(rows(7))
    node.restart()
    assert ids(node) == [5, 7]
    assert node.sql("SELECT id, name FROM t ORDER BY id") == [
        {"id": 5, "name": None},
        {"id": 7, "name": "n7"},
    ]
    assert len(node.consume("t")) == 2


def test_a_stale_commit_is_a_conflict_and_changes_nothing(node, lake):
    table = lake.create_table("default.t", SCHEMA, properties={"commit.retry.num-retries": "0"})
    table.append(rows(1))
    node.produce("t", [{"id": 2}])
    node.flush("t")
    with pytest.raises(CommitFailedException, match=r"branch main has changed.*tarn hold"):
        table.overwrite(rows(3))
    assert ids(node, warehouse="lake") == [1, 2]


def test_every_requirement_is_checked(node, lake):
    table = lake.create_table("default.t", SCHEMA)
    table.append(rows(1))
    head = table.current_snapshot().snapshot_id
    cases = [
        ("table-uuid", "uuid", str(table.metadata.table_uuid), "00000000-0000-4000-8000-000000000000"),
        ("ref-snapshot-id", "snapshot-id", head, head ^ 1),
        ("ref-snapshot-id", "snapshot-id", head, None),
        ("last-assigned-field-id", "last-assigned-field-id", 2, 3),
        ("current-schema-id", "current-schema-id", 0, 1),
        ("last-assigned-partition-id", "last-assigned-partition-id", 999, 1000),
        ("default-spec-id", "default-spec-id", 0, 1),
        ("default-sort-order-id", "default-sort-order-id", 0, 1),
    ]
    for number, (kind, member, right, wrong) in enumerate(cases):
        update = {"action": "set-properties", "updates": {"step": str(number)}}
        for value, status in [(wrong, 409), (right, 200)]:
            requirement = {"type": f"assert-{kind}", "ref": "main", member: value}
            assert commit(node, update, requirements=[requirement]).status_code == status, requirement
            assert (load(node)["metadata"]["properties"].get("step") == str(number)) == (status == 200)
    assert commit(node, requirements=[{"type": "assert-create"}]).status_code == 409
    assert commit(node, requirements=[{"type": "assert-luck"}]).status_code == 400


def test_updates_that_pyiceberg_never_sends(node, lake):
    table = lake.create_table("default.t", SCHEMA)
    table.append(rows(1))
    head = {"snapshot-id": table.current_snapshot().snapshot_id}
    file = head | {"statistics-path": "file:///s", "file-size-in-bytes": 9}
    puffin = file | {"file-footer-size-in-bytes": 4, "blob-metadata": []}
    key = {"key-id": "k", "encrypted-key-metadata": "a2V5"}
    spec = {"fields": [{"name": "id", "transform": "identity", "source-id": 1}]}
    schema = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}
    added = commit(
        node,
        {"action": "upgrade-format-version", "format-version": 3},
        {"action": "set-statistics", "statistics": puffin},
        {"action": "set-partition-statistics", "partition-statistics": file},
        {"action": "add-encryption-key", "encryption-key": key},
        {"action": "add-spec", "spec": spec},
        {"action": "add-schema", "schema": schema},
    ).json()["metadata"]
    lists = ["statistics", "partition-statistics", "encryption-keys", "partition-specs", "schemas"]
    assert [added[name] for name in lists[:3]] == [[puffin], [file], [key]]
    assert [len(added[name]) for name in lists[3:]] == [2, 2]
    removed = commit(
        node,
        {"action": "remove-statistics", **head},
        {"action": "remove-partition-statistics", **head},
        {"action": "remove-encryption-key", "key-id": "k"},
        {"action": "remove-partition-specs", "spec-ids": [1]},
        {"action": "remove-schemas", "schema-ids": [1]},
    ).json()["metadata"]
    assert [len(removed[name]) for name in lists] == [0, 0, 0, 1, 1]
    node.produce("t", [{"id": 2}])
    node.flush("t")
    assert node.sql("SELECT sum(id)::int AS n FROM t") == [{"n": 3}]
    assert load(node)["metadata"]["next-row-id"] == 2


def test_a_bad_update_undoes_the_whole_commit(node, lake):
    table = lake.create_table("default.t", SCHEMA)
    table.append(rows(1))
    before = load(node)
    snapshot = before["metadata"]["snapshots"][0] | {"snapshot-id": 5, "sequence-number": 2}
    main = {"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 5}
    retyped = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "string", "required": False}]}

    def moving_to(manifest_list):
        return [{"action": "add-snapshot", "snapshot": snapshot | {"manifest-list": manifest_list}}, main]

    cases = [
        ([{"action": "levitate"}], 400, "levitate"),
        ([7], 400, ""),
        ([main], 400, "no snapshot 5"),
        (moving_to(f"{table.location()}/metadata/none.avro"), 400, "manifest list"),
        (moving_to(f"file://{node.log_path}"), 403, "storage.roots"),
        ([{"action": "set-location", "location": f"file://{node.data}/journal"}], 403, "storage.roots"),
        ([{"action": "upgrade-format-version", "format-version": 1}], 400, "cannot go back"),
        ([{"action": "set-current-schema", "schema-id": -1}], 400, "no schema"),
        ([{"action": "set-properties", "updates": {"tarn.evolv": "true"}}], 400, "tarn.evolve"),
        ([{"action": "set-properties", "updates": {"retention.ms": "soon"}}], 400, "retention.ms"),
        (
            [{"action": "remove-snapshots", "snapshot-ids": [table.current_snapshot().snapshot_id]}],
            409,
            "main",
        ),
        (
            [{"action": "add-schema", "schema": retyped}, {"action": "set-current-schema", "schema-id": -1}],
            400,
            "--retype",
        ),
    ]
    for updates, status, words in cases:
        answer = commit(node, {"action": "set-properties", "updates": {"a": "b"}}, *updates)
        assert answer.status_code == status and words in answer.json()["error"]["message"], answer.text
        assert load(node) == before


def test_records_follow_an_engines_schema(node, lake):
    table = lake.create_table("default.t", pa.schema([("id", pa.int32()), ("name", pa.string())]))
    node.produce("t", [{"id": 1, "name": "a"}])
    node.flush("t")
    with table.refresh().update_schema() as update:
        update.rename_column("name", "label").add_column("code", StringType()).update_column("id", LongType())
    node.produce("t", [{"id": 2**40, "label": "b", "code": 7}])
    node.flush("t")
    assert [(row["id"], row["label"], row["code"]) for row in node.rows("t")] == [
        (1, "a", None),
        (2**40, "b", "7"),
    ]
    with pytest.raises(BadRequestError, match="tarn's own"), table.refresh().update_schema() as update:
        update.delete_column("_raw")


def test_partitioning_and_order_are_settings_too(node, lake):
    table = lake.create_table("default.t", SCHEMA.append(pa.field("at", pa.timestamp("us", "UTC"))))
    with table.update_spec() as update:
        update.add_field("at", DayTransform()).add_field("id", BucketTransform(4))
    with table.update_sort_order() as update:
        update.asc("name", IdentityTransform())
    assert setting(node, "tarn.partition-by") == "day(at), bucket(4, id)"
    assert setting(node, "tarn.sort-by").startswith("name")
    node.produce("t", [{"id": 34, "at": "2024-06-01T10:00:00Z"}])
    node.flush("t")
    [partition] = table.refresh().inspect.partitions()["partition"].to_pylist()
    assert list(partition.values()) == [datetime.date(2024, 6, 1), 3]

    table.transaction().set_properties({"tarn.partition-by": "name"}).commit_transaction()
    assert [(field.source_id, str(field.transform)) for field in table.spec().fields] == [(2, "identity")]


def test_properties_are_topic_configs_and_the_reverse(node, lake):
    table = lake.create_table("default.t", SCHEMA, properties={"retention.ms": "1d", "owner": "ann"})
    admin = node.admin()
    [described] = admin.describe_configs([ConfigResource("topic", "t")]).values()
    assert described.result()["retention.ms"].value == table.properties["retention.ms"] == "86400000"

    node.run("alter", "t", "--set", "tarn.evolve=false")
    assert table.refresh().properties.items() >= {"tarn.evolve": "false", "owner": "ann"}.items()
    foreign = {"write.parquet.compression-codec": "brotli"}
    table.transaction().remove_properties("tarn.evolve").set_properties(foreign).commit_transaction()
    node.restart()
    assert (setting(node, "tarn.evolve"), setting(node, *foreign)) == ("true", "zstd")
    node.produce("t", [{"id": 1}])
    node.flush("t")
    assert table.refresh().properties.items() >= foreign.items()


def test_a_table_made_with_a_key_upserts(node, lake):
    lake.create_table("default.t", SCHEMA, properties={"tarn.key": "id"})
    node.produce("t", [{"id": 1, "name": "a"}, {"id": 1, "name": "b"}])
    assert [row["name"] for row in node.rows("t")] == ["b"]
    assert len(node.consume("t__changelog")) == 2


@pytest.mark.parametrize(("properties", "expected"), [({}, [1, 1, 2, 2]), ({"tarn.key": "id"}, [1, 2])])
def test_a_staged_table_appears_with_its_rows(node, lake, properties, expected):
    with lake.create_table_transaction("default.t", SCHEMA, properties=properties) as staged:
        staged.append(rows(1, 1, 2))
        assert not lake.table_exists("default.t")
    node.produce("t", [{"id": 2}])
    assert ids(node) == expected


def test_a_staged_table_can_lose_its_name_or_its_node(node, lake):
    late, abandoned = (lake.create_table_transaction(name, SCHEMA) for name in ["default.t", "default.u"])
    late.append(rows(1))
    abandoned.append(rows(2))
    node.produce("t", [{"id": 3}])
    with pytest.raises(CommitFailedException, match="already exists"):
        late.commit_transaction()
    node.restart()
    with pytest.raises(Exception, match="restart"):
        abandoned.commit_transaction()
    with pytest.raises(NoSuchTableError):
        lake.load_table("default.u")
    assert ids(node) == [3]
    wait_until(lambda: len(folders_in(node.store / "tables/default")) == 1)


def test_a_transaction_changes_all_its_tables_or_none(node, lake):
    heads = {}
    for name in "tu":
        table = lake.create_table(("default", name), SCHEMA)
        table.append(rows(1))
        heads[name] = table.current_snapshot().snapshot_id
        table.append(rows(2))

    def roll_back(name, schema_id=0):
        main = {"ref-name": "main", "type": "branch", "snapshot-id": heads.get(name, 1)}
        return {
            "identifier": {"namespace": ["default"], "name": name},
            "requirements": [{"type": "assert-current-schema-id", "current-schema-id": schema_id}],
            "updates": [{"action": "set-snapshot-ref", **main}],
        }

    for other, status in [
        (roll_back("u", 1), 409),
        (roll_back("v"), 404),
        (roll_back("t"), 400),
        (roll_back("u"), 204),
    ]:
        assert ids(node, "t") == ids(node, "u") == [1, 2]
        answer = node.post("/v1/lake/transactions/commit", json={"table-changes": [roll_back("t"), other]})
        assert answer.status_code == status, answer.text
    node.restart()
    assert ids(node, "t") == ids(node, "u") == [1]


def test_tags_branches_and_expiry_outlast_ingest(node, lake):
    table = lake.create_table("default.t", SCHEMA)
    for number in range(3):
        table.append(rows(number))
    first, second, _ = (snapshot.snapshot_id for snapshot in table.snapshots())
    table.manage_snapshots().create_tag(first, "v1").create_branch(first, "audit").commit()
    table.append(rows(8), branch="audit")
    table.maintenance.expire_snapshots().by_id(second).commit()
    node.produce("t", [{"id": 9}])
    node.flush("t")
    table.refresh()
    assert table.snapshot_by_id(second) is None
    for ref, expected in [("v1", [0]), ("audit", [0, 8]), ("main", [0, 1, 2, 9])]:
        assert sorted(table.scan().use_ref(ref).to_arrow()["id"].to_pylist()) == expected


def test_settings_follow_a_renamed_key(node, lake):
    properties = {"tarn.key": "id", "tarn.partition-by": "bucket(2, id)"}
    table = lake.create_table("default.t", SCHEMA, properties=properties)
    node.produce("t", [{"id": 1, "name": "a"}])
    node.flush("t")
    with table.refresh().update_schema() as update:
        update.rename_column("id", "code")
    assert [setting(node, name) for name in properties] == ["code", "bucket(2, code)"]
    node.produce("t", [{"code": 1, "name": "b"}])
    assert [(row["code"], row["name"]) for row in node.rows("t")] == [(1, "b")]
    with pytest.raises(BadRequestError, match="fixed by its first row"):
        table.refresh().transaction().set_properties({"tarn.key": "name"}).commit_transaction()


def test_records_wait_while_tarn_cannot_write_a_column(node):
    fields = [
        {"id": 1, "name": "id", "type": "long", "required": False},
        {"id": 2, "name": "shape", "type": "variant", "required": False},
    ]
    body = {
        "name": "t",
        "schema": {"type": "struct", "fields": fields},
        "properties": {"format-version": "3"},
    }
    assert node.post(TABLES, json=body).ok
    node.produce("t", [{"id": 1}])
    error = wait_until(lambda: node.get("/api/v1/tables/t", params={"wait_ms": 0}).json()["error"])
    assert "variant" in error["message"]
    add = {"action": "add-schema", "schema": {"type": "struct", "fields": fields[:1]}}
    assert commit(node, add, {"action": "set-current-schema", "schema-id": -1}).ok
    node.flush("t")
    assert node.sql("SELECT id FROM t") == [{"id": 1}]


def damaged(value):
    """Each way to take out one part of a JSON value, or to put something else in its place."""
    yield from [None, -2, 2**62, "", [], {}]
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        copy = value.copy()
        del copy[key]
        yield copy
        for part in damaged(value[key]):
            copy = value.copy()
            copy[key] = part
            yield copy


def test_a_damaged_request_is_refused_or_leaves_a_table_that_loads(node):
    tags = {"type": "list", "element-id": 3, "element": "string", "element-required": False}
    schema = {
        "type": "struct",
        "identifier-field-ids": [1],
        "fields": [
            {"id": 1, "name": "id", "type": "long", "required": True},
            {"id": 2, "name": "tags", "type": tags, "required": False},
        ],
    }
    term = {"source-id": 1, "transform": "bucket[2]"}
    request = {
        "schema": schema,
        "partition-spec": {"fields": [term | {"name": "b", "field-id": 1000}]},
        "write-order": {"order-id": 1, "fields": [term | {"direction": "asc", "null-order": "nulls-last"}]},
    }
    statuses = collections.Counter()
    with requests.Session() as session:
        for number, body in enumerate(each for each in damaged(request) if isinstance(each, dict)):
            answer = session.post(node.url + TABLES, json=body | {"name": f"t{number}"})
            statuses[answer.status_code] += 1
            if answer.ok:
                TableMetadataUtil.parse_obj(answer.json()["metadata"])
    assert statuses.keys() == {200, 400}
