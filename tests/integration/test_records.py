"""From a record to a row: inference, conversion, rescues, raw values and dead letters."""

import json
import random
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

pytestmark = pytest.mark.unmaintained

OWN = ("_kafka", "_raw", "_rescued")


def send(node, topic, *values):
    """One atomic append, so that no commit can fall between the values."""
    lines = (value if isinstance(value, str) else json.dumps(value) for value in values)
    reply = node.post(f"/api/v1/tables/{topic}/records", data="\n".join(lines).encode())
    assert reply.ok, reply.text


def types(node, topic, warehouse="live"):
    fields = node.table(topic, warehouse).schema().fields
    return {field.name: str(field.field_type) for field in fields if field.name not in OWN}


def rescued(row):
    return row["_rescued"] and json.loads(row["_rescued"], parse_float=Decimal)


def user_columns(row):
    return {name: value for name, value in row.items() if name not in OWN}


def test_a_new_column_takes_the_type_that_fits_all_values(node):
    cases = {
        "integers": (["1", "-9223372036854775808"], "long", [1, -(2**63)]),
        "fractions": (["2", "2.5"], "double", [2.0, 2.5]),
        "written_as_fraction": (["10.0", "1e2"], "double", [10.0, 100.0]),
        "past_long": (["1", str(2**64)], "decimal(38, 0)", [Decimal(1), Decimal(2**64)]),
        "past_double": ([str(2**53 + 1), "0.5"], "string", [str(2**53 + 1), "0.5"]),
        "past_decimal": (["1", "9" * 40], "string", ["1", "9" * 40]),
        "number_and_text": (["1.50", '"n/a"'], "string", ["1.50", "n/a"]),
        "truth_and_number": (["true", "2"], "string", ["true", "2"]),
        "digits": (['"02134"', '"42"'], "string", ["02134", "42"]),
        "late": (["null", "false"], "boolean", [None, False]),
        "days": (['"2024-02-29"', '"0001-01-01"'], "date", [date(2024, 2, 29), date(1, 1, 1)]),
        "day_and_time": (
            ['"2024-01-02"', '"2024-01-02 03:04"'],
            "timestamp",
            [datetime(2024, 1, 2), datetime(2024, 1, 2, 3, 4)],
        ),
        "day_and_text": (['"2024-01-02"', '"2023-02-29"'], "string", ["2024-01-02", "2023-02-29"]),
        "zones_differ": (
            ['"2024-01-02T03:04:05Z"', '"2024-01-02T03:04:05"'],
            "string",
            ["2024-01-02T03:04:05Z", "2024-01-02T03:04:05"],
        ),
    }
    send(node, "t", *("{" + ",".join(f'"{n}":{c[0][i]}' for n, c in cases.items()) + "}" for i in (0, 1)))
    for warehouse in ("live", "lake"):
        assert types(node, "t", warehouse) == {name: case[1] for name, case in cases.items()}
        rows = node.rows("t", warehouse)
        assert {name: [row[name] for row in rows] for name in cases} == {n: c[2] for n, c in cases.items()}
        assert [row["_rescued"] for row in rows] == [None, None]
        node.flush("t")


def test_only_a_commit_fixes_a_type(node):
    node.create("t", {"tarn.commit-interval": "1h"})
    send(node, "t", {"id": 0})
    node.flush("t")
    for value, expected in [(1, "long"), (1.5, "double"), ("x", "string")]:
        send(node, "t", {"v": value})
        assert types(node, "t")["v"] == expected
    assert types(node, "t", "lake") == {"id": "long"}
    node.restart()
    node.flush("t")
    assert [row["v"] for row in node.rows("t", "lake")] == [None, "1", "1.5", "x"]

    send(node, "t", {"id": 0.5})
    assert rescued(node.rows("t")[-1]) == {"id": Decimal("0.5")}


def test_a_late_change_reaches_rows_that_have_left_memory(start_node):
    node = start_node("--set", "memory=32MiB")
    node.create("t", {"tarn.commit-interval": "1h"})
    send(node, "t", {"id": -1})
    node.flush("t")
    count, padding = 40_000, "x" * 300
    for first in range(0, 3 * count, count):
        send(node, "t", *({"id": i, "n": i, "padding": padding} for i in range(first, first + count)))
    send(node, "t", {"id": 3 * count, "n": 0.5})
    table = node.table("t").scan(selected_fields=("id", "n", "_rescued")).to_arrow().sort_by("id")
    assert table["n"].to_pylist() == [None, *map(float, range(3 * count)), 0.5]
    assert table["_rescued"].null_count == len(table)
    assert len(node.table("t", "lake").snapshots()) == 1

    # This many rows are committed, rather than read again, for the sake of one new column.
    send(node, "t", {"id": 3 * count + 1}, {"id": 3 * count + 2, "extra": True})
    table = node.table("t").scan(selected_fields=("id", "extra")).to_arrow().sort_by("id")
    assert table["id"].to_pylist() == list(range(-1, 3 * count + 3))
    assert table["extra"].drop_null().to_pylist() == [True]
    assert node.table("t", "lake").scan().count() == 3 * count + 2


ANY_UUID = uuid.UUID("f79c3e09-677c-4bbd-a479-3f349cb785e7")
JUNE = datetime(2024, 6, 1, tzinfo=UTC)
RESCUED = object()
CONVERSIONS = {
    "boolean": [("true", True), ('"FALSE"', False), ("1", True), ("2", RESCUED), ('"yes"', RESCUED)],
    "int": [
        ("2147483647", 2**31 - 1),
        ("2147483648", RESCUED),
        ('"-7"', -7),
        ("1e3", 1000),
        ("true", RESCUED),
    ],
    "long": [
        ('"42"', 42),
        ("-0", 0),
        ("1200e-2", 12),
        ("0e999999999999", 0),
        ("9223372036854775807", 2**63 - 1),
        ("9223372036854775808", RESCUED),
        ("1.0000000000000000000000000000000000000000001", RESCUED),
        ('"02134"', RESCUED),
        ('" 1"', RESCUED),
        ('""', RESCUED),
        ("[1]", RESCUED),
    ],
    "float": [("0.5", 0.5), ("16777216", 16777216.0), ("16777217", RESCUED), ("1e39", RESCUED)],
    "double": [
        ("10", 10.0),
        ("0.30000000000000004", 0.30000000000000004),
        ("5e-324", 5e-324),
        (str(2**80), float(2**80)),
        (str(2**80 + 1), RESCUED),
        ("1e999", RESCUED),
        ("1e-999", RESCUED),
        ('"-Infinity"', float("-inf")),
    ],
    "decimal(20,2)": [
        ("123456789012345678.91", Decimal("123456789012345678.91")),
        ('"-0.100"', Decimal("-0.10")),
        ("15e-1", Decimal("1.50")),
        ("1.125", RESCUED),
        ("1e18", RESCUED),
    ],
    "date": [
        ('"1969-12-31"', date(1969, 12, 31)),
        ("19875", date(2024, 6, 1)),
        ('"2024-06-01T00:00:00"', date(2024, 6, 1)),
        ('"2024-06-01T00:00:01"', RESCUED),
        ('"1900-02-29"', RESCUED),
        ("1717200000", RESCUED),
    ],
    "time": [
        ('"23:59:59.9999999"', time(23, 59, 59, 999999)),
        ('"07:30"', time(7, 30)),
        ('"24:00"', RESCUED),
    ],
    "timestamp": [
        ('"1969-12-31 23:59:59.5"', datetime(1969, 12, 31, 23, 59, 59, 500000)),
        ('"2024-06-01T00:00:00+02:00"', RESCUED),
        ('"2016-12-31T23:59:60"', RESCUED),
    ],
    "timestamptz": [
        ('"2024-06-01t05:45:00+0545"', JUNE),
        ('"2024-05-31 19:00:00 -05"', JUNE),
        ('"2024-06-01 00:00:00"', JUNE),
        ("1717200000.25", JUNE.replace(microsecond=250000)),
        ('"1717200000001"', JUNE.replace(microsecond=1000)),
        ("1717200000000001999", JUNE.replace(microsecond=1)),
        ("20240601", RESCUED),
        ('"0001-01-01T00:00:00+01:00"', RESCUED),
    ],
    "string": [
        ("7", "7"),
        ("1.50", "1.50"),
        (r'"\u00e9\ud83c\udf0a\n\u0000"', "é🌊\n\0"),
        ('{"a": [1]}', '{"a": [1]}'),
        (r'"\ud83c"', RESCUED),
    ],
    "uuid": [(f'"{str(ANY_UUID).upper()}"', ANY_UUID), (f'"{ANY_UUID.hex}"', ANY_UUID), ('"f79c"', RESCUED)],
    "binary": [('"AP8="', b"\x00\xff"), ('""', b""), ('"hello"', RESCUED), ("1234", RESCUED)],
    "fixed[2]": [('"AP8="', b"\x00\xff"), ('"AP//"', RESCUED)],
    "list<int>": [("[1, null]", [1, None]), ("[]", []), ("1", RESCUED)],
    "map<int, long>": [('{"1": 2, "3": null, "1": 4}', [(1, 4), (3, None)]), ('{"one": 1}', RESCUED)],
    "struct<x: long>": [("{}", {"x": None}), ("[]", RESCUED)],
}


def test_a_value_converts_when_nothing_is_lost_and_is_rescued_otherwise(node):
    columns = {f"c{i}": kind for i, kind in enumerate(CONVERSIONS)}
    node.create("t", {"tarn.columns": ", ".join(f"{name} {kind}" for name, kind in columns.items())})
    cases = [(name, *case) for name, kind in columns.items() for case in CONVERSIONS[kind]]
    send(node, "t", *(f'{{"{name}": {text}}}' for name, text, _ in cases))
    for row, (name, text, expected) in zip(node.rows("t"), cases, strict=True):
        wanted = (None, f'{{"{name}":{text}}}') if expected is RESCUED else (expected, None)
        assert (row[name], row["_rescued"]) == wanted, f"{text} as {columns[name]}"


def test_settings_decide_units_zones_and_decimals(node):
    settings = {"tarn.epoch-unit": "ms", "tarn.time-zone": "Europe/Berlin", "tarn.decimal-encoding": "base64"}
    node.create("t", {"tarn.columns": "at timestamptz, amount decimal(4,2)", **settings})
    send(
        node,
        "t",
        {"at": -1, "amount": "+y4="},
        {"at": "2024-06-01 02:00", "amount": 1.5},
        {"at": "2024-03-31 02:30", "amount": "J0A="},
    )
    assert [(row["at"], row["amount"], rescued(row)) for row in node.rows("t")] == [
        (datetime(1969, 12, 31, 23, 59, 59, 999000, UTC), Decimal("-12.34"), None),
        (JUNE, Decimal("1.50"), None),
        (None, None, {"at": "2024-03-31 02:30", "amount": "J0A="}),
    ]


def test_names_match_whatever_their_case_and_the_last_stands(node):
    send(node, "t", {"Größe": 1, "box": {"w": 1, "h": 1}, "tags": [1]})
    node.flush("t")
    send(
        node,
        "t",
        '{"GRÖSSE": 2, "gr\\u00f6\\u00dfe": 3, "BOX": {"W": "bad", "h": 2}, "box": {"w": 4}}',
        '{"größe": 4, "Größe": null, "tags": [1, 2], "tags": [3], "new": {"x": 1}, "new": 5}',
        '{"größe": 5, "größe": "bad"}',
    )
    assert [(user_columns(row), rescued(row)) for row in node.rows("t")[1:]] == [
        ({"Größe": 3, "box": {"w": 4, "h": None}, "tags": None, "new": None}, None),
        ({"Größe": None, "box": None, "tags": [3], "new": 5}, None),
        ({"Größe": None, "box": None, "tags": None, "new": None}, {"Größe": "bad"}),
    ]


def test_a_rescue_names_its_path_and_is_counted(node):
    columns = "a struct<b: long>, items list<struct<n: long>>, m map<string, long>"
    node.create("t", {"tarn.columns": columns, "tarn.evolve": "false"})
    record = {
        "a": {"b": "x", "c": 1},
        "items": [{"n": 1}, {"n": []}],
        "m": {"K": "y"},
        "a.b": 2,
        "none": None,
    }
    send(node, "t", record)
    node.flush("t")
    send(node, "t", record)
    node.restart()
    for row in node.rows("t"):
        assert user_columns(row) == {"a": {"b": None}, "items": [{"n": 1}, {"n": None}], "m": [("K", None)]}
        assert rescued(row) == {"a.b": "x", "a.c": 1, "items[1].n": [], "m.K": "y", '"a.b"': 2}
    counts = {name: count for name, count in node.metrics().items() if "rescued_total" in name}
    assert counts == {
        f'tarn_table_rescued_total{{topic="t",column="{column}"}}': 2
        for column in ("a.b", "a.*", "items.element.n", "m.value", "*")
    }


def test_fields_that_cannot_be_columns_are_rescued(node):
    send(node, "t", {"a": {"b": 1}, "x.y": 1})
    unfit = {
        "a.b": 2,
        "_raw": "r",
        "_KAFKA": {"offset": 9},
        "_kafka.key": 1,
        "": 3,
        "nul\0": 4,
        "n" * 1025: 5,
    }
    send(node, "t", {**unfit, "x": {"y": 6, "z": 7}})
    row = node.rows("t")[1]
    assert user_columns(row) == {"a": None, "x.y": None, "x": {"z": 7}}
    assert rescued(row) == {**unfit, "x.y": 6}
    assert (row["_raw"], row["_kafka"]["offset"]) == (None, 1)


def test_past_1000_columns_new_fields_are_rescued(node):
    send(node, "t", {f"f{i}": i for i in range(5000)})
    (row,) = node.rows("t")
    assert user_columns(row) == {f"f{i}": i for i in range(1000)}
    assert rescued(row) == {f"f{i}": i for i in range(1000, 5000)}


def test_text_past_the_limits_is_kept(node):
    deep = '{"id": 1, "d": ' + '{"d": ' * 100 + "1" + "}" * 101
    too_deep = '{"id": 2, "d": ' + "[" * 500_000 + "]" * 500_000 + "}"
    many_rescues = '{"id": 3, "tags": [1' + ',"x"' * 500_000 + "]}"
    send(node, "t", {"tags": [1], "wide": [{f"f{i}": 1 for i in range(900)}]})
    node.flush("t")
    too_wide = '{"id": 4, "wide": [' + "{}," * 300_000 + '{"f1": 1}]}'
    send(node, "t", deep, too_deep, many_rescues, too_wide, {"id": 5, "text": "é" * 2_000_000})
    rows = node.rows("t", selected_fields=("id", "text", *OWN))[1:]
    assert [row["id"] for row in rows] == [1, None, 3, None, 5]
    assert rescued(rows[0]) == {"d": json.loads(deep)["d"]}
    assert [row["_raw"] for row in rows[1:4]] == [
        text.encode() for text in (too_deep, many_rescues, too_wide)
    ]
    assert rows[4]["text"] == "é" * 2_000_000


BAD_VALUES = [
    (b"plain words", "invalid_json"),
    (b"", "invalid_json"),
    (b"[1]", "invalid_json"),
    (b'{"id": 1,}', "invalid_json"),
    (b'{"id": 01}', "invalid_json"),
    (b'{"id": 1} {"id": 2}', "invalid_json"),
    (b'{"id": 1, "half": {"way": 1}', "invalid_json"),
    (b'{"id": 1, "v": "\xff"}', "invalid_utf8"),
    (b'{"v": ' + b"[" * 2000 + b"]" * 2000 + b"}", "too_deep"),
    (None, "null_value"),
]


def test_auto_keeps_any_other_value_whole(node):
    node.produce("t", [{"id": 0}, *((b"key", value) for value, _ in BAD_VALUES)])
    rows = node.rows("t")[1:]
    assert [row["_raw"] for row in rows] == [value for value, _ in BAD_VALUES]
    assert all(user_columns(row) == {"id": None} for row in rows)


def test_raw_decodes_nothing(node):
    node.create("t", {"tarn.format": "raw"})
    node.produce("t", [{"id": 0}])
    assert [(user_columns(row), row["_raw"]) for row in node.rows("t")] == [({}, b'{"id": 0}')]


def test_kafka_column_holds_the_records_envelope(node):
    node.create("t", partitions=2)
    headers = [("a", b"1"), ("a", None), ("b", b"")]
    node.produce(
        "t", [(b"", {"id": 1}), (None, {"id": 2})], partition=1, timestamp=1717200000123, headers=headers
    )
    assert [row["_kafka"] for row in node.rows("t")] == [
        {
            "partition": 1,
            "offset": offset,
            "timestamp": JUNE.replace(microsecond=123000),
            "key": key,
            "headers": [{"key": name, "value": value} for name, value in headers],
            "schema_id": None,
        }
        for offset, key in enumerate([b"", None])
    ]


def test_a_declared_format_sends_bad_records_aside_once(node):
    node.create("t", {"tarn.format": "json", "tarn.commit-interval": "1h"})
    node.produce("t", [{"id": -1}])
    node.flush("t")
    node.produce("t", [(b"key", value) for value, _ in BAD_VALUES], headers=[("trace", b"7")])
    node.produce("t", [{"id": 0, "forces_a_rewind": True}])
    for _ in range(2):
        assert [row["id"] for row in node.rows("t")] == [-1, 0]
        letters = node.rows("t__dead_letters")
        assert [(row["_raw"], row["reason"]) for row in letters] == BAD_VALUES
        assert [row["source_offset"] for row in letters] == list(range(1, len(BAD_VALUES) + 1))
        node.restart()
    assert "byte 9" in letters[3]["message"]
    assert len(node.consume("t")) == len(BAD_VALUES) + 2
    first = node.consume("t__dead_letters")[0]
    assert (first.key(), first.value(), first.headers()[0]) == (b"key", b"plain words", ("trace", b"7"))

    node.flush("t")
    assert len(node.rows("t__dead_letters", "lake")) == len(BAD_VALUES)
    assert node.metrics()['tarn_table_dead_letters_total{topic="t",reason="invalid_json"}'] == 7


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_a_flood_of_dead_letters_keeps_its_order(node, codec):
    node.create("t", {"tarn.format": "json"})
    values = [f"bad {i}".encode() if i % 10 else {"id": i} for i in range(30_000)]
    node.produce("t", values, {"compression.type": codec, "linger.ms": 200})
    assert [row["id"] for row in node.rows("t")] == list(range(0, 30_000, 10))
    assert [row["_raw"] for row in node.rows("t__dead_letters")] == [
        v for v in values if isinstance(v, bytes)
    ]


def random_shape(rng, depth):
    if depth < 4 and rng.random() < 0.4:
        if rng.random() < 0.5:
            return [random_shape(rng, depth + 1)]
        return {
            f"f{i}" * rng.choice([1, 1, 20]): random_shape(rng, depth + 1) for i in range(rng.randint(1, 4))
        }
    return rng.choice([int, float, bool, str])


def random_value(rng, shape, full=False):
    if not full and rng.random() < 0.1:
        return None
    if isinstance(shape, list):
        return [random_value(rng, shape[0], full) for _ in range(1 if full else rng.randint(0, 3))]
    if isinstance(shape, dict):
        names = [name for name in shape if full or rng.random() < 0.8]
        if rng.random() < 0.2:
            rng.shuffle(names)
        return {name: random_value(rng, shape[name], full) for name in names}
    return {
        int: lambda: rng.randint(-(10 ** rng.randint(0, 18)), 10 ** rng.randint(0, 18)),
        float: lambda: round(rng.uniform(-1, 1) * 10 ** rng.randint(-5, 20), rng.randint(0, 20)),
        bool: lambda: rng.random() < 0.5,
        str: lambda: "".join(rng.choices('ab {}:,"\\\né🌊', [30] * 7 + [1] * 5, k=rng.randint(0, 70))),
    }[shape]()


def filled(value, shape):
    if value is None or not isinstance(shape, (list, dict)):
        return value
    if isinstance(shape, list):
        return [filled(item, shape[0]) for item in value]
    return {name: filled(value.get(name), inner) for name, inner in shape.items()}


@pytest.mark.parametrize("seed", range(4))
def test_random_records_come_back_as_they_were_sent(node, seed):
    rng = random.Random(seed)
    shape = {f"c{i}": random_shape(rng, 0) for i in range(12)}
    styles = [
        {},
        {"separators": (",", ":")},
        {"ensure_ascii": False},
        {"indent": 1},
        {"separators": (" ,", " : ")},
    ]
    records = [random_value(rng, shape) or {} for _ in range(600)]
    records[299] = random_value(rng, shape, full=True)
    compact = [json.dumps(record, **rng.choice(styles[:3])) for record in records[:300]]
    send(node, "t", *compact)
    node.flush("t")
    node.produce("t", [json.dumps(record, **rng.choice(styles)) for record in records[300:]])
    # PyIceberg would turn a null list of structs into an empty one.
    rows = node.sql('SELECT * FROM t ORDER BY _kafka."offset"')
    assert rows == [filled(record, shape) for record in records]
