"""create, alter, drop, tables, describe, flush and tail."""

import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import wait_until
from harness.environment import TARN
from harness.files import under
from harness.node import reserve_port

pytestmark = pytest.mark.unmaintained

COMMANDS = ["create", "alter", "drop", "tables", "describe", "flush", "tail", "demo"]


def describe(node, topic="events"):
    return json.loads(node.run("describe", topic, "--json"))


def own_settings(node):
    return {name: s["value"] for name, s in describe(node)["settings"].items() if s["source"] == "topic"}


def columns(node):
    return [(column["name"], column["type"]) for column in describe(node)["columns"]]


def tail(node, *flags):
    return node.run("tail", "events", "--no-follow", *flags).splitlines()


def test_each_command_has_help_with_an_example(node):
    for command in COMMANDS:
        assert f"Example:\n  tarn {command}" in node.run(command, "--help")


def test_a_missing_node_is_named(node):
    with reserve_port() as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        stderr = node.cli("tables", "--server", url, status=1).stderr
    assert f"no node answers at {url}" in stderr and "tarn serve" in stderr
    assert "HTTP port" in node.cli("tables", "--server", node.kafka, status=1).stderr
    assert "not the URL of a node" in node.cli("tables", "--server", "file:///tmp", status=2).stderr


def test_a_local_node_is_reached_without_the_proxy(node, monkeypatch):
    with reserve_port() as silent:
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{silent.getsockname()[1]}")
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY")
        assert "No tables yet" in node.run("tables")


def test_an_unknown_topic_is_answered_with_the_nearest(node):
    node.create("events")
    for command in [["describe"], ["flush"], ["drop"], ["tail"], ["alter", "--format", "json"]]:
        stderr = node.cli(*command, "evnets", status=1).stderr
        assert '"evnets"' in stderr and '"events"' in stderr
    for name in ["", "..", "events/flush", "events?x", "events#"]:
        assert json.loads(node.cli("drop", name, "--json", status=1).stderr)["error"]["type"] == "not_found"
    assert describe(node)["name"] == "events"


def test_create_has_a_flag_for_each_setting(node):
    flags = {
        "columns": "seen timestamptz, price decimal(9,2)",
        "partition-by": "day(seen)",
        "format": "json",
        "evolve": "false",
        "epoch-unit": "ms",
        "decimal-encoding": "base64",
        "commit-interval": "5s",
        "time-zone": "Europe/Oslo",
    }
    words = [f"--{name}={value}" for name, value in flags.items()]
    assert (
        node.run("create", "events", "--partitions", "3", *words, "--set", "owner=é=1") == "events: created\n"
    )
    table = describe(node)
    assert own_settings(node) == {f"tarn.{name}": value for name, value in flags.items()} | {"owner": "é=1"}
    assert {name for name in table["settings"] if name.startswith("tarn.")} >= {
        f"tarn.{name}" for name in flags
    }
    assert (table["partitions"], table["partition_by"]) == (3, "day(seen)")
    assert [field.name for field in node.table("events", "lake").schema().fields] == ["seen", "price"]


def test_creating_again_is_safe(node):
    create = ["create", "events", "--columns", "n long"]
    node.run(*create, "--partitions", "2", "--set", "retention.ms=600000")
    node.produce("events", [{"n": 1}])
    assert node.run(*create, "--set", "retention.ms=600000", "--format", "auto") == "events: unchanged\n"

    stderr = node.cli(*create, "--evolve", "false", status=1).stderr
    assert all(word in stderr for word in ["tarn.evolve", "retention.ms", "--replace"])
    assert "2 partitions, not 3" in node.cli(*create, "--partitions", "3", "--replace", status=1).stderr
    assert own_settings(node) == {"tarn.columns": "n long", "retention.ms": "600000"}

    assert node.run(*create, "--evolve", "false", "--replace") == "events: replaced\n"
    assert own_settings(node) == {"tarn.columns": "n long", "tarn.evolve": "false"}
    assert [row["n"] for row in node.rows("events")] == [1]


def test_another_spelling_is_the_same_definition(node):
    create = ["create", "events", "--columns", "n long, p decimal(9,2)", "--partition-by", "bucket(4,n)"]
    node.run(*create)
    respelt = ["--columns", "n BIGINT,\n  p decimal(9, 2)", "--partition-by", " bucket( 4, n )"]
    assert node.run("create", "events", *respelt, "--commit-interval", "30000ms") == "events: unchanged\n"

    other = [
        "--columns",
        "n long, p decimal(9,3)",
        "--partition-by",
        "bucket(5,n)",
        "--commit-interval",
        "1m",
    ]
    stderr = node.cli("create", "events", *other, status=1).stderr
    assert all(name in stderr for name in ["tarn.columns", "tarn.partition-by", "tarn.commit-interval"])


@pytest.mark.parametrize(
    ("words", "status", "expected"),
    [
        (["create"], 2, "needs TOPIC"),
        (["create", "t", "--partitions", "0"], 2, "--partitions"),
        (["create", "t", "--format", "json", "--set", "tarn.format=raw"], 2, "given twice"),
        (["create", "t", "--columns", "\udcff long"], 2, "not UTF-8"),
        (["create", "t", "--set", "tarn.fromat=json"], 1, "tarn.format"),
        (["create", "t", "--columns", "n lnog"], 1, "lnog"),
        (["create", "no spaces"], 1, "no spaces"),
        (["alter", "t"], 2, "needs a change"),
        (["tail", "t", "--since", "noon"], 2, "not a time"),
    ],
    ids=range(9),
)
def test_mistakes_are_explained(node, words, status, expected):
    assert expected in node.cli(*words, status=status).stderr
    assert json.loads(node.run("tables", "--json")) == {"tables": []}


def test_alter_sets_and_unsets(node):
    node.run("create", "events", "--columns", "n long", "--set", "retention.ms=600000")
    change = ["alter", "events", "--partition-by", "bucket(4, n)", "--unset", "retention.ms"]
    assert "nothing was changed" in node.run(*change, "--dry-run")
    assert describe(node)["partition_by"] == ""
    assert node.run(*change) == "events: altered\n"
    assert node.run(*change) == "events: unchanged\n"
    assert own_settings(node) == {"tarn.columns": "n long", "tarn.partition-by": "bucket(4, n)"}
    assert str(node.table("events", "lake").spec().fields[0].transform) == "bucket[4]"


def test_alter_adds_declared_columns(node):
    node.create("events")
    node.run("alter", "events", "--columns", "n long,")
    node.run("alter", "events", "--columns", 'N long, "unit price" decimal(9,2), tags list<string>')
    assert node.run("alter", "events", "--columns", "tags list<string>") == "events: unchanged\n"
    assert "already declared as long" in node.cli("alter", "events", "--columns", "n string", status=1).stderr
    assert columns(node) == [("n", "long"), ("unit price", "decimal(9, 2)"), ("tags", "list<string>")]


def test_simultaneous_alters_each_add_their_columns(node):
    node.create("events")
    declarations = [f"c{i} string" for i in range(8)]
    with ThreadPoolExecutor(len(declarations)) as pool:
        replies = pool.map(
            lambda text: node.request("PATCH", "/api/v1/tables/events", json={"add_columns": text}),
            declarations,
        )
    assert [reply.json()["result"] for reply in replies] == ["altered"] * len(declarations)
    assert sorted(own_settings(node)["tarn.columns"].split(", ")) == declarations


def test_drop_shows_what_goes(node):
    node.create("events", {"tarn.format": "json"})
    node.produce("events", [{"n": 1}, {"n": 2}, "broken"])
    assert re.fullmatch(r"events: committed; 2 rows in 1 file, [\d.]+ (Ki)?B\n", node.run("flush", "events"))
    assert len(node.rows("events", "lake")) == 2

    planned = node.run("drop", "events", "--dry-run")
    assert [line.split(" and ")[0] for line in planned.splitlines()] == [
        "events: would drop 2 rows",
        "events__dead_letters: would drop 1 row",
    ]
    assert node.run("drop", "events", "--purge") == planned.replace("would drop", "dropped")
    assert "No tables yet" in node.run("tables")
    wait_until(lambda: not under(node.store, "*.parquet"))


def test_dropping_the_dead_letters_clears_them(node):
    node.create("events", {"tarn.format": "json"})
    for value in ["first", "second"]:
        node.produce("events", [value])
        node.flush("events")
        assert node.run("drop", "events__dead_letters").startswith("events__dead_letters: dropped 1 row ")


def test_tables_is_aligned(node):
    node.create("web.clicks", partitions=12)
    node.create("events", {"tarn.columns": "n long"})
    node.produce("events", [{"n": n} for n in range(1233)] + [{"n": "many"}])
    node.flush("events")
    header, events, clicks = node.run("tables").splitlines()
    assert header.split() == ["NAME", "PARTITIONS", "ROWS", "UNCOMMITTED", "FILES", "SIZE"]
    assert re.fullmatch(r"events +1 +1,234 +0 +1 +[\d.]+ KiB  1 rescued value", events)
    assert clicks.split() == ["web.clicks", "12", "0", "0", "0", "0", "B"]
    assert len(header) == len(clicks) == events.index("KiB") + 3


def test_describe_is_safe_for_a_terminal(node):
    node.create("events", {"tarn.format": "json", "tarn.columns": "n long", "remark": "a\nb"})
    node.produce("events", [{"n": "many", "\x1b[2Jcleared\x9b": True, "都市": "札幌"}, "broken"])
    text = node.run("describe", "events")
    assert all(character == "\n" or character.isprintable() for character in text)
    for line in [
        r"Rows +1",
        r"  \\u001b\[2Jcleared\\u009b  boolean.*",
        r"  都市 {20}string.*",
        r"  remark +a\\nb",
        r"Rescued values.*\n  n  1",
        r"Dead letters.*events__dead_letters.*\n  \w+  1",
    ]:
        assert re.search(f"^{line}$", text, re.MULTILINE), f"{line} is not in\n{text}"


def test_partitioning_that_cannot_apply_is_pointed_out(node):
    node.run("create", "events", "--partition-by", "bucket(4, seen)")
    assert "bucket(4, seen), once its columns are committed" in node.run("describe", "events")
    node.produce("events", [{"seen": True}])
    node.flush("events")
    assert re.search(r"Partitioning +none\n(.*\n)*Warning .*seen", node.run("describe", "events"))
    assert re.search(r"warning: .*seen", node.run("tables"))


def test_describe_points_out_retention(node):
    node.create("events")
    assert "expires no rows" not in node.run("describe", "events")
    node.run("alter", "events", "--set", "retention.ms=3600000")
    assert "expires no rows" in node.run("describe", "events")


def test_tail_prints_one_record_a_line(node):
    pretty = {"a": [1, "\x9b"]}
    node.produce(
        "events", [("k", json.dumps(pretty, indent=1, ensure_ascii=False)), "x\ny\x1b", None, b"\xff"]
    )
    first, *rest = tail(node)
    assert first.isascii() and json.loads(first) == pretty
    assert rest == [r"x\ny\u001b", "null", '{"base64": "/w=="}']
    records = [json.loads(line) for line in tail(node, "--json", "--limit", "2")]
    assert [(record["offset"], record["key"]) for record in records] == [(0, "k"), (1, None)]
    assert records[1]["value"] == "x\ny\x1b"


def test_tail_reads_all_partitions_to_their_ends(node):
    node.create("events", partitions=3)
    assert tail(node) == []
    sent = [f"{n:05} {'x' * 300}" for n in range(12_000)]
    node.produce("events", [(value[:5], value) for value in sent])
    assert sorted(tail(node)) == sent


def test_tail_starts_at_a_time(node):
    node.create("events", {"tarn.time-zone": "Europe/Oslo", "retention.ms": "-1"}, partitions=2)
    ten_utc_ms = 1717236000_000  # 2024-06-01
    node.produce("events", ["before"], timestamp=ten_utc_ms - 1, partition=0)
    node.produce("events", ["at"], timestamp=ten_utc_ms, partition=1)
    node.produce("events", ["now"], partition=1)
    assert tail(node, "--since", "2024-06-01T10:00Z") == ["at", "now"]
    assert tail(node, "--since", "2024-06-01 12:00") == ["at", "now"]
    assert tail(node, "--since", "2024-06-01") == ["before", "at", "now"]
    assert tail(node, "--since", "1h") == ["now"]


def test_tail_follows_new_records(node):
    node.create("events", partitions=2)
    node.produce("events", ["old"])
    command = [str(TARN), "tail", "events", "--limit", "2", "--server", node.url]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as follower:
        try:
            assert follower.stdout
            wait_until(lambda: node.metrics()["tarn_http_open_requests"] == 2)
            for partition in (1, 0):
                node.produce("events", [f"new {partition}"], partition=partition)
                assert follower.stdout.readline() == f"new {partition}\n"
            assert follower.wait(30) == 0
        finally:
            follower.kill()
