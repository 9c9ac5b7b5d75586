"""`tarn sql --at` and `--tag`."""

import datetime
from zoneinfo import ZoneInfo

import pytest


def commit(node, topic, *records):
    node.produce(topic, records)
    node.flush(topic)
    return node.table(topic, "lake").current_snapshot()


def at(unix_ms, zone=datetime.UTC):
    moment = datetime.datetime.fromtimestamp(0, datetime.UTC) + datetime.timedelta(milliseconds=unix_ms)
    return moment.astimezone(zone)


def failure(node, *flags, status=1):
    return node.cli("sql", "FROM t", *flags, status=status).stderr


def test_a_query_sees_the_rows_and_columns_of_its_time(node):
    node.create("t", {"tarn.key": "id", "tarn.commit-interval": "1h"})
    first = commit(node, "t", {"id": 1, "v": "a"}, {"id": 2, "v": "b"})
    second = commit(node, "t", {"id": 1, "v": "c", "more": 7}, ({"id": 2}, None))
    table = node.table("t", "lake")
    table.manage_snapshots().create_tag(first.snapshot_id, "before").commit()
    table.update_schema().rename_column("v", "w").commit()
    node.produce("t", [{"id": 3}])
    then = [{"id": 1, "v": "a"}, {"id": 2, "v": "b"}]
    later = [{"id": 1, "v": "c", "more": 7}]

    query = "FROM t ORDER BY id"
    assert node.sql(query, "--at", str(first.snapshot_id)) == then
    assert node.sql(query, "--tag", "before") == then
    assert node.sql(query, "--at", at(second.timestamp_ms - 1).isoformat()) == then
    assert node.sql(query, "--at", at(second.timestamp_ms).isoformat()) == later
    assert [row["column_name"] for row in node.sql("DESCRIBE t", "--tag", "before")] == ["id", "v"]
    assert node.sql("SELECT id, w FROM t ORDER BY id") == [{"id": 1, "w": "c"}, {"id": 3, "w": None}]
    assert node.post("/api/v1/sql", json={"query": query, "tag": "before"}).json()["rows"] == [
        [1, "a"],
        [2, "b"],
    ]


def test_a_time_without_a_zone_is_in_each_tables_own(start_node):
    node = start_node("--set", "tarn.time-zone=Asia/Tokyo")
    node.create("own", {"tarn.time-zone": "-03:00"})
    for topic, zone in [("inherits", ZoneInfo("Asia/Tokyo")), ("own", ZoneInfo("Etc/GMT+3"))]:
        first = commit(node, topic, {"id": 1})
        commit(node, topic, {"id": 2})
        local = at(first.timestamp_ms, zone).replace(tzinfo=None).isoformat()
        assert node.sql(f"FROM {topic}", "--at", local) == [{"id": 1}]


def test_points_that_are_not_there(node):
    node.create("t", {"tarn.time-zone": "Europe/Paris"})
    assert "nothing had been committed" in failure(node, "--at", "2024-06-01")
    first = commit(node, "t", {"id": 1})
    second = commit(node, "t", {"id": 2})
    table = node.table("t", "lake")
    table.manage_snapshots().create_tag(second.snapshot_id, "release").commit()
    table.maintenance.expire_snapshots().by_id(first.snapshot_id).commit()

    assert f'table "t": there is no snapshot {first.snapshot_id}' in failure(
        node, "--at", str(first.snapshot_id)
    )
    start = at(second.timestamp_ms).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    assert f"history starts at {start}" in failure(node, "--at", at(first.timestamp_ms).isoformat())
    assert 'The nearest is "release"' in failure(node, "--tag", "relaese")
    assert "--tag" in failure(node, "--at", "release")
    assert "show it twice" in failure(node, "--at", "2024-10-27 02:30")
    assert "--at" in failure(node, "--at", "1", "--tag", "release", status=2)


@pytest.mark.parametrize(
    ("more", "status"), [({"at": "1"}, 404), ({"at": "1", "tag": "x"}, 400), ({"tag": 1}, 400)]
)
def test_statuses(node, more, status):
    commit(node, "t", {"id": 1})
    assert node.post("/api/v1/sql", json={"query": "FROM t", **more}).status_code == status
