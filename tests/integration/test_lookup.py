"""Rows by key, over HTTP and with `tarn get`, and what the commands say of a keyed table."""

import json
from decimal import Decimal

import pytest

pytestmark = pytest.mark.unmaintained

# For each type of key: a value, and its neighbour.
KEYS = {
    "boolean": (True, False),
    "int": (-7, 7),
    "long": (2**63 - 1, 2**63 - 2),
    "decimal(38,2)": ("123456789012345678901234567890.12", "123456789012345678901234567890.13"),
    "date": ("2024-02-29", "2024-03-01"),
    "time": ("23:59:59.000001", "23:59:59.000002"),
    "timestamp": ("2024-06-01T10:00:00", "2024-06-01T10:00:01"),
    "timestamptz": ("2024-06-01T10:00:00Z", "2024-06-01T10:00:00+01:00"),
    "string": ('a,b=c "é"', "A"),
    "uuid": ("f79c3e09-677c-4bbd-a479-3f349cb785e7", "079c3e09-677c-4bbd-a479-3f349cb785e7"),
    "fixed[2]": ("AAE=", "AAI="),
    "binary": ("/w==", "/wA="),
}


def look_up(node, keys, topic="t"):
    reply = node.post(f"/api/v1/tables/{topic}/lookup", json=keys)
    assert reply.status_code == 200, reply.text
    return reply.json()


def get(node, *keys):
    return [json.loads(line, parse_float=Decimal) for line in node.run("get", "t", *keys).splitlines()]


def test_a_key_of_every_type_matches_only_as_a_whole(node):
    names = [f"k{index}" for index in range(len(KEYS))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, KEYS, strict=True))
    node.run("create", "t", "--key", ",".join(names), "--columns", columns)
    key = {name: value for name, (value, _) in zip(names, KEYS.values(), strict=True)}
    others = [key | {name: other} for name, (_, other) in zip(names, KEYS.values(), strict=True)]
    node.produce("t", [key | {"v": 1}])
    pairs = [f"{name}={value}" for name, value in key.items()]
    for _ in ("buffered", "in the index"):
        found, *missing = look_up(node, [key, *others])
        assert found["v"] == 1 and missing == [None] * len(KEYS)
        first, second, third = get(node, json.dumps(key), ",".join(pairs), *reversed(pairs))
        assert first == second == third and first["k3"] == Decimal(key["k3"])
        node.flush("t")


def test_a_lookup_sees_every_acknowledged_write(node):
    node.run("create", "t", "--key", "id", "--commit-interval", "100ms")
    assert look_up(node, [{"id": 1}]) == [None]
    for value in range(100):
        assert node.post("/api/v1/tables/t/records", data=json.dumps({"id": 1, "v": value})).ok
        row = {"id": 1, "v": value}
        assert look_up(node, [{"id": 1}, {"id": 2}, 1]) == [row, None, row]
    node.produce("t", [({"id": 1}, None)])
    assert look_up(node, [1]) == [None]
    assert look_up(node, []) == []


def test_get_takes_bare_values_and_names_what_is_missing(node):
    node.run("create", "t", "--key", "id", "--columns", "id string")
    keys = ["007", "a=b", "{x", "\x1b[2J\x9b"]
    node.produce("t", [{"id": key} for key in keys])
    assert get(node, "007", "a=b", "id={x", f"ID={keys[3]}") == [{"id": key} for key in keys]
    assert node.run("get", "t", keys[3]).strip().isprintable()
    done = node.cli("get", "t", "7", "007", status=1)
    assert (done.stdout, done.stderr) == ('{"id":"007"}\n', 'tarn: "t" has no row with the key "7"\n')
    done = node.cli("get", "t", "7", "007", "--json", status=1)
    assert json.loads(done.stdout) == [None, {"id": "007"}]
    assert json.loads(done.stderr)["error"]["type"] == "not_found"
    for bad in ("{x", '{"id":"007"},{"id":"007"}', '{"id":"}'):
        assert "is not a JSON object" in node.cli("get", "t", bad, status=2).stderr


@pytest.mark.parametrize(
    ("topic", "body", "status", "words"),
    [
        ("t", "", 400, "not a JSON array"),
        ("t", '{"a": 1, "b": 2}', 400, "not a JSON array"),
        ("t", '[{"a": 1, "b": 2}', 400, "not a JSON array"),
        ("t", '[{"a": 1, "b": 2}, {"a": 1}]', 400, 'key 2: a key lacks column "b"'),
        ("t", "[1]", 400, "has 2 columns"),
        ("t", json.dumps([{"a": 1, "b": 2}] * 10_001), 413, "over 10000 keys"),
        ("t", json.dumps(["x" * (1 << 20)]), 413, "larger than 1 MiB"),
        ("plain", "[1]", 400, "has no key"),
        ("nothing", "[1]", 404, "nothing"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_lookup_says_why(node, topic, body, status, words):
    node.create("plain")
    node.create("t", {"tarn.key": "a,b"})
    node.produce("t", [{"a": 1, "b": 2}])
    reply = node.post(f"/api/v1/tables/{topic}/lookup", data=body)
    assert reply.status_code == status and words in reply.json()["error"]["message"]
    assert look_up(node, [{"a": 1, "b": 2}] * 10_000) == [{"a": 1, "b": 2}] * 10_000


def test_create_has_a_flag_for_each_keyed_setting(node):
    flags = {"key": "id", "sequence": "v", "merge": "partial", "aggregate": "n sum", "changelog": "false"}
    node.run("create", "t", *(f"--{name}={value}" for name, value in flags.items()))
    table = json.loads(node.run("describe", "t", "--json"))
    assert {name: table["settings"][f"tarn.{name}"]["value"] for name in flags} == flags
    assert (table["key"], table["changelog"]) == (["id"], None)


def test_describe_and_tables_count_rows_and_not_changes(node):
    def listed():
        return next(t for t in json.loads(node.run("tables", "--json"))["tables"] if t["name"] == "t")

    node.run("create", "t", "--key", "id")
    node.produce("t", [{"id": key, "v": 0} for key in range(10)])
    node.flush("t")
    node.produce(
        "t", [{"id": 1, "v": 1}, {"id": 1, "v": 2}, ({"id": 2}, None), ({"id": 3}, None), {"id": 10}]
    )
    assert json.loads(node.run("describe", "t", "--json"))["rows"] == listed()["rows"] == 9
    node.flush("t")
    assert [listed()[name] for name in ("rows", "committed_rows", "files", "delete_files")] == [9, 9, 2, 1]
    lines = [" ".join(line.split()) for line in node.run("describe", "t").splitlines()]
    assert {"Key id", "Changelog t__changelog", "Rows 9"} <= set(lines)
    assert any(line.startswith("Committed 9 rows in 2 files and 1 delete file") for line in lines)
    header, row, _ = (line.split() for line in node.run("tables").splitlines())
    assert (header[-1], row[2], row[-1]) == ("KEY", "9", "id")
