"""Watermarks, the tags that they make, and `tarn wait`."""

import itertools
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest
import requests

from harness import wait_until
from harness.proxy import Fault
from harness.readiness import await_ready, failing_commits, mark, ms, send, watermark

pytestmark = pytest.mark.unmaintained

HOUR = 3_600_000
DAY = 24 * HOUR


def tags(node, topic="t"):
    """Each tag's rows, as PyIceberg reads them."""
    node.flush(topic)
    table = node.table(topic, "lake")
    snapshots = {name: ref.snapshot_id for name, ref in table.refs().items() if name != "main"}
    read = {id: table.scan(snapshot_id=id).to_arrow().to_pylist() for id in set(snapshots.values())}
    return {name: sorted((row["id"], row.get("v")) for row in read[id]) for name, id in snapshots.items()}


def create(node, *flags, topic="t"):
    node.run("create", topic, "--columns", "id long, v long", *flags)


@pytest.mark.parametrize(
    "flags", [[], ["--key", "id"], ["--key", "id", "--set", "format-version=3"]], ids=["append", "v2", "v3"]
)
def test_each_day_is_tagged_exactly_at_its_end_even_with_no_rows_or_no_change(node, flags):
    create(node, "--tag-every", "1d", *flags)
    assert mark(node, "2024-12-22T12:00")["next_boundary_ms"] == ms("2024-12-23")
    mark(node, "2024-12-23T09:00")
    send(node, "t", {"id": 1, "v": 1})
    mark(node, "2024-12-23T23:59:59.999")
    send(node, "t", {"id": 2, "v": 1})
    mark(node, "2024-12-26", "2024-12-23T23:59:59.999")
    send(node, "t", {"id": 3, "v": 1})

    both = [(1, 1), (2, 1)]
    assert tags(node) == {"2024-12-22": [], "2024-12-23": both, "2024-12-24": both, "2024-12-25": both}
    assert node.sql("select count(*) n from t", "--tag", "2024-12-24") == [{"n": 2}]
    assert node.sql("select count(*) n from t", "--tag", "2024-12-22") == [{"n": 0}]
    assert node.table("t", "lake").properties["tarn.watermark"] == "2024-12-26T00:00:00.000Z"
    assert node.metrics()["tarn_index_rebuilds_total"] == 0


@pytest.mark.parametrize("flags", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_a_table_with_no_columns_is_tagged_and_takes_rows_later(node, flags):
    node.run("create", "t", "--tag-every", "1d", *flags)
    mark(node, "2024-12-24", "2024-12-23")
    node.restart()
    send(node, "t", {"id": 1, "v": 1})
    mark(node, "2024-12-25")
    assert tags(node) == {"2024-12-23": [], "2024-12-24": [(1, 1)]}


def test_a_period_that_cannot_be_exact_gets_no_tag(node):
    create(node, "--tag-every", "1d")
    mark(node, "2024-12-20T12:00")
    send(node, "t", {"id": 1})
    mark(node, "2024-12-22", since="2024-12-21")
    assert set(tags(node)) == {"2024-12-21"}

    mark(node, None, tables=[], loading=["t"])
    assert watermark(node) == {"ms": None, "committed_ms": None, "sources": {"shop": None}}
    assert "tarn.watermark" not in node.table("t", "lake").properties
    assert "none yet, while shop loads" in node.run("describe", "t")
    mark(node, "2024-12-24T12:00")
    mark(node, "2024-12-25")
    assert set(tags(node)) == {"2024-12-21", "2024-12-24"}


@pytest.mark.parametrize(
    ("zone", "every", "start", "periods"),
    [
        ("Europe/Berlin", "1d", "2024-03-30T12:00Z", {"2024-03-30": "03-30T23", "2024-03-31": "03-31T22"}),
        (
            "Europe/Berlin",
            "1h",
            "2024-03-31T00:30Z",
            {"2024-03-31T01": "03-31T01", "2024-03-31T03": "03-31T02"},
        ),
        (
            "Europe/Berlin",
            "1h",
            "2024-10-27T00:30Z",
            {"2024-10-27T02": "10-27T02", "2024-10-27T03": "10-27T03"},
        ),
        ("Europe/Berlin", "30m", "2024-10-27T01:10Z", {"2024-10-27T02:30": "10-27T02"}),
        ("America/Havana", "1d", "2024-03-09T12:00Z", {"2024-03-09": "03-10T05", "2024-03-10": "03-11T04"}),
        ("+05:45", "1h", "2024-06-01T00:00Z", {"2024-06-01T05": "06-01T00:15"}),
        ("UTC", "10s", "2024-06-01T00:00:10Z", {"2024-06-01T00:00:10": "06-01T00:00:20"}),
    ],
)
def test_periods_follow_the_zones_clocks(node, zone, every, start, periods):
    create(node, "--tag-every", every, "--time-zone", zone)
    answer = mark(node, start)
    for end in periods.values():
        assert answer["next_boundary_ms"] == ms(f"2024-{end}")
        answer = mark(node, f"2024-{end}")
    assert set(tags(node)) == set(periods)


def test_sources_of_one_table_wait_for_each_other(node):
    create(node, "--tag-every", "1d")
    for source in "ab":
        mark(node, "2024-12-23T12:00", source=source)
    send(node, "t", {"id": 1})
    assert mark(node, "2024-12-25T01:00", source="a")["waiting_for"] == {"b": "t"}
    node.restart()
    assert mark(node, "2024-12-25T01:00", source="a")["waiting_for"] == {"b": "t"}
    assert "2024-12-23 12:00:00.000 UTC, from b" in node.run("describe", "t")
    send(node, "t", {"id": 2})
    assert mark(node, "2024-12-24T03:00", source="b")["waiting_for"] == {}
    assert mark(node, "2024-12-25T01:00", source="a")["waiting_for"] == {"b": "t"}
    send(node, "t", {"id": 3})
    assert node.request("DELETE", "/api/v1/watermarks/b").status_code == 204
    assert mark(node, "2024-12-25T01:00", source="a")["waiting_for"] == {}
    rows = [(1, None), (2, None), (3, None)]
    assert tags(node) == {"2024-12-23": rows[:2], "2024-12-24": rows}


def test_a_source_that_joins_late_tags_nothing_that_another_has_passed(node):
    create(node, "--tag-every", "1d")
    mark(node, None, source="b", tables=[], loading=["t"])
    mark(node, "2024-12-22T12:00", source="a")
    assert mark(node, "2024-12-23T12:00", source="a")["waiting_for"] == {}
    mark(node, "2024-12-22T12:00", source="b")
    mark(node, "2024-12-24", source="b")
    mark(node, "2024-12-24", source="a")
    assert set(tags(node)) == {"2024-12-23"}


def test_heartbeats_cost_an_idle_table_nothing_until_somebody_waits(node):
    create(node, "--commit-interval", "100ms")
    start = ms("2024-12-24")
    mark(node, start)
    before = node.table("t", "lake").metadata_location
    for second in range(1, 6):
        mark(node, start + second * 1000)
    node.flush("t")
    assert node.table("t", "lake").metadata_location == before
    assert watermark(node) == {"ms": start + 5000, "committed_ms": start, "sources": {"shop": start + 5000}}

    said = node.run("wait", "--job", "shop", "--until", "2024-12-24T00:00:05Z", "--timeout", "20s")
    assert said == "t: complete before 2024-12-24 00:00:05.000 UTC\n"
    late = node.cli("wait", "t", "--until", "2024-12-24T00:00:05.001Z", "--timeout", "100ms", status=1)
    assert 'timed out: "t" has the watermark 2024-12-24 00:00:05.000 UTC, from shop' in late.stderr
    assert node.table("t", "lake").snapshots() == []
    mark(node, start)
    node.restart()
    assert watermark(node)["committed_ms"] == start + 5000


def test_wait_returns_with_the_rows_in_lake_outlasts_a_restart_and_respects_a_hold(node):
    create(node, "--commit-interval", "1h", "--time-zone", "+02:00")
    mark(node, "2024-12-24T12:00")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(node.run, "wait", "t", "--until", "2024-12-25", "--timeout", "30s")
        time.sleep(0.5)
        node.restart()
        node.run("hold", "t", "--for", "1h")
        send(node, "t", {"id": 1})
        mark(node, "2024-12-24T22:00")
        held = node.cli("wait", "t", "--until", "2024-12-25", "--timeout", "300ms", status=1)
        assert "has yet to commit" in held.stderr and not waiting.done()
        node.run("hold", "t", "--for", "0")
        waiting.result()
    assert len(node.rows("t", "lake")) == 1


@pytest.mark.parametrize("key", [[], ["--key", "id"]], ids=["append", "keyed"])
def test_event_times_move_the_watermark_but_no_absurd_or_late_one(node, key):
    node.run("create", "t", "--event-time", "at", "--lateness", "10m", "--tag-every", "1d", *key)
    send(node, "t", {"id": 1, "at": "2024-12-24T10:00Z"}, {"id": 2, "at": "2124-01-01T00:00Z"}, {"id": 3})
    send(node, "t", {"id": 4, "at": "2024-12-25T00:09Z"})
    assert watermark(node)["ms"] == ms("2024-12-24T23:59")
    assert tags(node) == {}
    send(node, "t", {"id": 5, "at": "2024-12-25T00:10Z", "new": True})
    node.restart()
    node.run("wait", "t", "--until", "2024-12-25", "--timeout", "20s")
    send(node, "t", {"id": 6, "at": "2024-12-01T00:00Z"})
    assert tags(node) == {"2024-12-24": [(id, None) for id in range(1, 6)]}
    assert watermark(node) == {"ms": ms("2024-12-25"), "committed_ms": ms("2024-12-25"), "sources": {}}


@pytest.mark.parametrize(
    ("value", "expected"), [("2024-12-24", "2024-12-23T23:00"), ("2024-12-24T10:00", "2024-12-24T09:00")]
)
def test_an_event_time_without_a_zone_is_in_the_tables(node, value, expected):
    node.run("create", "t", "--event-time", "e.at", "--lateness", "0", "--time-zone", "Europe/Berlin")
    send(node, "t", *[{"e": {"at": value}}] * 2)
    assert watermark(node)["ms"] == ms(expected)


def test_a_fast_clock_does_not_take_the_watermark_past_the_nodes(node):
    node.run("create", "t", "--event-time", "at", "--lateness", "0")
    before = time.time() * 1000
    send(node, "t", *[{"at": datetime.fromtimestamp(time.time() + 600, UTC).isoformat()}] * 2)
    assert before - 1 <= watermark(node)["ms"] <= time.time() * 1000


def test_a_tag_is_kept_from_when_it_is_made_and_a_users_tag_stays(node):
    create(node, "--tag-every", "1d", "--tag-retention", "2d")
    send(node, "t", {"id": 1})
    node.run("tag", "t", "2024-12-24")
    send(node, "t", {"id": 2})
    node.flush("t")
    made = time.time() * 1000
    mark(node, "2024-12-25", "2024-01-01")
    assert tags(node) == {"2024-12-23": [(1, None), (2, None)], "2024-12-24": [(1, None)]}
    table = node.table("t", "lake")
    expiry = table.current_snapshot().timestamp_ms + table.refs()["2024-12-23"].max_ref_age_ms
    assert made - 1 <= expiry - 2 * DAY <= time.time() * 1000


def test_the_property_is_the_writers_alone_and_hinders_no_other_work(node):
    create(node, "--tag-every", "1d")
    send(node, "t", {"id": 1, "v": 1})
    mark(node, "2024-12-25", "2024-12-24")
    catalog = node.catalog("lake")
    table = catalog.load_table("default.t")
    table.transaction().set_properties({"tarn.watermark": "2030-01-01", "owner": "x"}).commit_transaction()
    node.run("alter", "t", "--retype", "v", "string")
    node.run("sql", "select 2 id, 'x' v", "--into", "t")
    node.run("compact", "t")
    table = catalog.load_table("default.t")
    assert table.properties["tarn.watermark"] == "2024-12-25T00:00:00.000Z"
    assert tags(node) == {"2024-12-24": [(1, 1)]}
    assert (
        "tarn.watermark"
        not in catalog.create_table("default.u", table.schema(), properties=table.properties).properties
    )


@pytest.mark.local_only("puts a file in a folder's place")
def test_a_stuck_table_stops_none_of_its_sources_others_after_a_restart(node):
    both = ["t", "u"]
    for topic in both:
        create(node, "--tag-every", "1d", topic=topic)
        send(node, topic, {"id": 1})
    mark(node, "2024-12-23T12:00", tables=both)
    with failing_commits(node):
        send(node, "t", {"id": 2})
        mark(node, "2024-12-24", tables=both)
        node.restart()
        for day in (25, 26):
            mark(node, f"2024-12-{day}", tables=both)
            await_ready(node, "u", f"2024-12-{day}")
        assert node.table("t", "lake").properties["tarn.watermark"] == "2024-12-23T12:00:00.000Z"
    await_ready(node, "t", "2024-12-26")
    assert tags(node) == {key: [(1, None), (2, None)] for key in ["2024-12-23", "2024-12-24", "2024-12-25"]}


@pytest.mark.slow
@pytest.mark.local_only("puts a file in a folder's place")
def test_the_sources_of_a_stuck_table_wait_for_each_other_and_not_for_it(node):
    create(node, "--tag-every", "1d")
    send(node, "t", {"id": 1})
    for source in "ab":
        mark(node, "2024-12-23T12:00", source=source)
    node.flush("t")
    with failing_commits(node):
        for day in (24, 25):
            send(node, "t", {"id": day})
            assert mark(node, f"2024-12-{day}", source="a")["waiting_for"] == {"b": "t"}
            assert mark(node, f"2024-12-{day}", source="b")["waiting_for"] == {}
            assert mark(node, f"2024-12-{day}T01:00", source="a")["waiting_for"] == {}
    assert {name: len(rows) for name, rows in tags(node).items()} == {
        "2024-12-23": 2,
        "2024-12-24": 3,
    }


@pytest.mark.slow
def test_a_table_whose_commit_hangs_stops_none_of_its_sources_others(start_s3_node, proxy):
    node = start_s3_node(via=proxy)
    both = ["hung", "u"]
    for topic in both:
        create(node, "--tag-every", "1d", topic=topic)
    mark(node, "2024-12-23T12:00", tables=both)
    proxy.rule = lambda request: Fault.HANG if request.method == "PUT" and "/hung" in request.target else None
    mark(node, "2024-12-24", tables=both)
    node.restart()
    for day in (25, 26):
        mark(node, f"2024-12-{day}", tables=both)
        await_ready(node, "u", f"2024-12-{day}")
    assert node.metrics()['tarn_table_watermark_seconds{topic="hung"}'] == ms("2024-12-23T12:00") / 1000


def test_mistakes_are_named(node):
    create(node)
    node.run("create", "plain", "--set", "tarn.table=false")
    for arguments, status, expected in [
        (["wait", "t", "--until", "2024-12-24"], 1, "--event-time COLUMN"),
        (["wait", "plain", "--until", "now"], 1, "plain"),
        (["wait", "u", "--until", "now"], 1, '"u"'),
        (["wait", "--job", "nothing", "--until", "now"], 1, '"nothing"'),
        (["wait", "--job", "maintenance:t", "--until", "now"], 1, "moves no watermark"),
        (["wait", "--until", "now"], 2, "tables, or --job"),
        (["wait", "t", "--until", "noon"], 2, "such as 2026-12-25"),
        (["alter", "t", "--tag-every", "7h"], 1, "divide a day"),
    ]:
        assert expected in node.cli(*arguments, status=status).stderr, arguments
    at = ms("2024-12-24")
    for body, status in [
        ({"tables": ["t"]}, 400),
        ({"tables": ["t"], "watermark_ms": at * 1000}, 400),
        ({"tables": ["t"], "watermark_ms": at, "since_ms": at + 1}, 400),
        ({"tables": ["t"], "watermark_ms": "now"}, 400),
        ({"tables": "t", "watermark_ms": at}, 400),
        ({"tables": ["t", 1], "watermark_ms": at}, 400),
        ({"tables": ["t", "u"], "watermark_ms": at}, 404),
    ]:
        assert node.post("/api/v1/watermarks/shop", json=body).status_code == status, body
    assert watermark(node) is None


@pytest.mark.parametrize(("seed", "kills"), [(1, 4), pytest.param(2, 40, marks=pytest.mark.slow)])
def test_tags_are_exact_whenever_the_node_is_killed(node, seed, kills):
    """A source repeats whatever got no answer. Meanwhile the node is killed at random moments."""
    chance = random.Random(seed)
    create(node, "--key", "id", "--tag-every", "1h", "--set", f"format-version={2 + seed % 2}")
    expected = {}
    is_over = threading.Event()

    def insist(action, *arguments):
        def attempt():
            try:
                return action(node, *arguments) or True
            except requests.RequestException:
                return None

        return wait_until(attempt, what="an answer")

    def follow():
        now, rows = ms("2024-12-24T00:30"), {}
        boundary = insist(mark, now)["next_boundary_ms"]
        for step in itertools.takewhile(lambda _: not is_over.is_set(), itertools.count()):
            since, now = now, now + chance.choice([1, HOUR // 4, HOUR // 4, 2 * HOUR])
            for end in range(boundary, now + 1, HOUR):
                expected[f"{datetime.fromtimestamp((end - HOUR) / 1000, UTC):%FT%H}"] = sorted(rows.items())
            if now >= boundary or chance.random() < 0.3:
                boundary = insist(mark, now, since)["next_boundary_ms"]
            row = {"id": chance.randrange(10), "v": step, f"new{step // 8}": 1}
            insist(send, "t", row)
            rows[row["id"]] = step

    pauses = random.Random(seed)
    with ThreadPoolExecutor() as pool:
        following = pool.submit(follow)
        try:
            for _ in range(kills):
                goal = len(expected) + 2
                wait_until(lambda goal=goal: len(expected) >= goal or following.done())
                time.sleep(pauses.uniform(0, 0.03))
                node.restart()
        finally:
            is_over.set()
        following.result()
    assert len(expected) >= 2 * kills
    assert tags(node) == expected
