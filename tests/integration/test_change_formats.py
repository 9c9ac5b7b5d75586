"""Debezium's, Canal's and Maxwell's messages, and compacted topics, as keyed tables."""

import base64
import json
import shutil
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

OWN = ("_kafka", "_raw", "_rescued")
CONNECT = "org.apache.kafka.connect.data."
PLACEHOLDER = "__debezium_unavailable_value"


def types(node, topic="t"):
    return {f.name: str(f.field_type) for f in node.table(topic).schema().fields if f.name not in OWN}


def key_of(node):
    schema = node.table("t").schema()
    fields = [schema.find_field(field_id) for field_id in schema.identifier_field_ids]
    assert all(field.required for field in fields)
    return [field.name for field in fields]


def table(node, *names):
    """The rows in order, as tuples, which `live` and then `lake` must both give."""

    def read(warehouse):
        return sorted(
            (tuple(row[name] for name in names) for row in node.rows("t", warehouse)), key=lambda r: r[0]
        )

    live = read("live")
    node.flush("t")
    assert read("lake") == live
    return live


def reasons(node):
    node.flush("t")
    if ("default", "t__dead_letters") not in node.catalog().list_tables("default"):
        return []
    return [row["reason"] for row in node.rows("t__dead_letters")]


def b64(data):
    return base64.b64encode(data).decode()


def unscaled(number):
    return b64(number.to_bytes(number.bit_length() // 8 + 1, "big", signed=True))


def base(kind, **more):
    return {"type": kind, "optional": True, **more}


def logical(name, base_name="int64"):
    return base(base_name, name=name if "." in name else "io.debezium.time." + name)


def decimal(scale, precision=None):
    parameters = {"scale": str(scale)} | ({"connect.decimal.precision": str(precision)} if precision else {})
    return base("bytes", name=CONNECT + "Decimal", parameters=parameters)


def struct(fields):
    return base("struct", fields=[{**schema, "field": name} for name, schema in fields.items()])


def event(op, after=None, before=None, fields=None, key=("id",)):
    """A record, in the schema envelope if it has `fields`."""
    value = {"before": before, "after": after, "source": {"connector": "postgresql"}, "op": op, "ts_ms": 1}
    record_key = {name: (after or before)[name] for name in key}
    if fields is None:
        return record_key, value
    schema = struct({"before": struct(fields), "after": struct(fields), "op": base("string")})
    key_schema = struct({name: fields[name] for name in key})
    return {"schema": key_schema, "payload": record_key}, {"schema": schema, "payload": value}


def check_cases(node, cases):
    """Each case ends with a column's type and its value in the table's one row."""
    assert {name: kind for name, kind in types(node).items() if name != "id"} == {
        n: c[-2] for n, c in cases.items()
    }
    (row,) = table(node, *cases, "_rescued")
    assert dict(zip(cases, row, strict=False)) == {name: case[-1] for name, case in cases.items()}
    return json.loads(row[-1] or "{}")


def test_debezium_types_come_from_its_schema(node):
    ticket = uuid.UUID(int=77)
    variable = logical("io.debezium.data.VariableScaleDecimal", "struct")
    cases = {
        "small": (base("int16"), -7, "int", -7),
        "ratio": (base("float"), 0.5, "float", 0.5),
        "whole": (base("double"), 3, "double", 3.0),
        "text": (base("string"), "2031-01-01", "string", "2031-01-01"),
        "unset": (base("boolean", default=True), None, "boolean", None),
        "blob": (base("bytes"), b64(b"\0\xff"), "binary", b"\0\xff"),
        "debt": (decimal(3, 9), unscaled(-5), "decimal(9, 3)", Decimal("-0.005")),
        "widest": (decimal(0), unscaled(1 - 10**38), "decimal(38, 0)", Decimal(1 - 10**38)),
        "hundreds": (decimal(-2, 5), unscaled(128), "decimal(7, 0)", Decimal(12800)),
        "numeric": (decimal(2, 6), 12.5, "decimal(6, 2)", Decimal("12.50")),
        "vast": (decimal(1, 60), unscaled(10**50 + 1), "string", "1" + "0" * 49 + ".1"),
        "loose": (variable, {"scale": 4, "value": unscaled(-(2**64))}, "string", "-1844674407370955.1616"),
        "day": (logical("Date", "int32"), -719162, "date", date(1, 1, 1)),
        "day_connect": (logical(CONNECT + "Date", "int32"), 1, "date", date(1970, 1, 2)),
        "day_iso": (logical("IsoDate", "string"), "2031-03-04Z", "date", date(2031, 3, 4)),
        "time_ms": (logical("Time", "int32"), 1500, "time", time(0, 0, 1, 500000)),
        "time_us": (logical("MicroTime"), 86399999999, "time", time(23, 59, 59, 999999)),
        "time_ns": (logical("NanoTime"), 1999, "time", time(0, 0, 0, 1)),
        "time_connect": (logical(CONNECT + "Time", "int32"), 60000, "time", time(0, 1)),
        "at_ms": (logical("Timestamp"), -1, "timestamp", datetime(1969, 12, 31, 23, 59, 59, 999000)),
        "at_us": (logical("MicroTimestamp"), 10**9, "timestamp", datetime(1970, 1, 1, 0, 16, 40)),
        "at_ns": (logical("NanoTimestamp"), -1, "timestamp", datetime(1969, 12, 31, 23, 59, 59, 999999)),
        "at_connect": (logical(CONNECT + "Timestamp"), 0, "timestamp", datetime(1970, 1, 1)),
        "zoned": (
            logical("ZonedTimestamp", "string"),
            "2031-01-01T01:00:00+03:00",
            "timestamptz",
            datetime(2030, 12, 31, 22, tzinfo=UTC),
        ),
        "far": (logical("Timestamp"), 10**15, "timestamp", None),
        "midnight": (logical("MicroTime"), 86400000000, "time", None),
        "ticket": (logical("io.debezium.data.Uuid", "string"), str(ticket), "uuid", ticket),
        "document": (logical("io.debezium.data.Json", "string"), '{"a": [1]}', "string", '{"a": [1]}'),
        "mood": (logical("io.debezium.data.Enum", "string"), "calm", "string", "calm"),
        "flags": (logical("io.debezium.data.Bits", "bytes"), b64(b"\5\1"), "binary", b"\5\1"),
        "days": (
            base("array", items=logical("Date", "int32")),
            [0, None],
            "list<date>",
            [date(1970, 1, 1), None],
        ),
        "prices": (
            base("map", keys=base("string"), values=decimal(1, 3)),
            {"tea": unscaled(25)},
            "map<string, decimal(3, 1)>",
            [("tea", Decimal("2.5"))],
        ),
    }
    fields = {"id": base("int32")} | {name: case[0] for name, case in cases.items()}
    node.create("t", {"tarn.format": "debezium"})
    node.produce(
        "t", [event("r", {"id": 1} | {name: case[1] for name, case in cases.items()}, fields=fields)]
    )
    assert check_cases(node, cases) == {"far": "1000000000000000 ms", "midnight": "86400000000 us"}
    assert key_of(node) == ["id"]


def test_debezium_schemas_change_after_a_commit(node):
    old = {
        "id": base("int64"),
        "cost": decimal(2, 6),
        "at": logical("Timestamp"),
        "count": logical("Date", "int32"),
    }
    new = old | {
        "cost": decimal(4, 8),
        "at": logical("MicroTimestamp"),
        "spot": struct({"on": logical("Date")}),
    }
    node.create("t", {"tarn.format": "debezium", "tarn.columns": "count long"})
    node.produce("t", [event("c", {"id": 1, "cost": unscaled(150), "at": 2000, "count": 9}, fields=old)])
    node.flush("t")
    node.produce(
        "t",
        [
            event("c", {"id": 2, "cost": unscaled(25000), "at": 2000, "spot": {"on": 2}}, fields=new),
            event("c", {"id": 3, "cost": unscaled(25001)}, fields=new),
            event("c", {"id": 4, "cost": unscaled(1), "at": 1}, fields=old),
        ],
    )
    assert table(node, "id", "cost", "at", "count", "spot", "_rescued") == [
        (1, Decimal("1.50"), datetime(1970, 1, 1, 0, 0, 2), 9, None, None),
        (2, Decimal("2.50"), datetime(1970, 1, 1, 0, 0, 0, 2000), None, {"on": date(1970, 1, 3)}, None),
        (3, None, None, None, None, '{"cost":2.5001}'),
        (4, Decimal("0.01"), datetime(1970, 1, 1, 0, 0, 0, 1000), None, None, None),
    ]


def test_debezium_keys_are_decoded_by_their_own_schema(node):
    fields = {"lot": decimal(1, 4), "id": logical("MicroTimestamp")}
    rows = [{"lot": unscaled(n), "id": n} for n in (1, 2, 3, 4)]
    records = [event("c", row, fields=fields, key=("id", "lot")) for row in rows]
    node.create("t", {"tarn.format": "debezium"})
    node.produce("t", records)
    node.flush("t")
    node.restart()
    no_before = event("d", before=rows[2], fields=fields, key=("id", "lot"))
    no_before[1]["payload"]["before"] = None
    node.produce("t", [(records[0][0], None), (records[1][0], {"schema": None, "payload": None}), no_before])
    assert table(node, "lot", "id") == [(Decimal("0.4"), datetime(1970, 1, 1, 0, 0, 0, 4))]
    assert sorted(key_of(node)) == ["id", "lot"]
    assert reasons(node) == []


@pytest.mark.parametrize(
    ("encoding", "value"), [(None, None), ("text", Decimal(1234)), ("base64", Decimal("-26588.24"))]
)
def test_debezium_without_a_schema_does_not_guess_at_decimals(node, encoding, value):
    chosen = {"tarn.decimal-encoding": encoding} if encoding else {}
    node.create("t", {"tarn.format": "debezium", "tarn.columns": "cost decimal(9,2)"} | chosen)
    node.produce("t", [event("c", {"id": 1, "cost": "1234"}), event("c", {"id": 2, "cost": 1.5})])
    assert table(node, "id", "cost", "_rescued") == [
        (1, value, None if encoding else '{"cost":"1234"}'),
        (2, Decimal("1.5"), None),
    ]


def test_debezium_placeholders_keep_the_old_value(node):
    codes = PLACEHOLDER.encode()
    cases = {
        "string": ("essay", PLACEHOLDER),
        "binary": (b64(b"photo"), b64(codes)),
        "list<string>": (["a"], [PLACEHOLDER]),
        "list<binary>": ([b64(b"a")], [b64(codes)]),
        "list<long>": ([1], list(codes)),
        "list<double>": ([0.5], [float(code) for code in codes]),
        "list<decimal(9,2)>": ([unscaled(1)], [unscaled(code * 100) for code in codes]),
        "map<string, string>": ({"a": "b"}, {PLACEHOLDER: PLACEHOLDER}),
    }
    names = [f"c{i}" for i in range(len(cases))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, cases, strict=True))
    node.create("t", {"tarn.format": "debezium", "tarn.columns": columns, "tarn.decimal-encoding": "base64"})
    stored, unavailable = (
        dict(zip(names, values, strict=True)) for values in zip(*cases.values(), strict=True)
    )
    node.produce("t", [event("c", {"id": 1, "hits": 1, "note": "old"} | stored)])
    ((_, *before),) = table(node, "id", *names)
    assert None not in before
    node.produce("t", [event("u", {"id": 1, "hits": 2} | unavailable)])
    assert table(node, "hits", "note", "_rescued", *names) == [(2, None, None, *before)]


@pytest.mark.parametrize("settings", [{}, {"tarn.sequence": "v", "format-version": "3"}])
@pytest.mark.parametrize("between", ["nothing", "a commit", "a rebuild"])
def test_debezium_placeholders_follow_a_change_of_key(node, settings, between):
    def depart(old, new):
        node.produce("t", [event("d", before={"id": old})], headers={"__debezium.newkey": f'{{"id":{new}}}'})
        node.produce("t", [({"id": old}, None)])

    def arrive(old, new):
        row = {"id": new, "v": 2, "essay": PLACEHOLDER}
        node.produce("t", [event("c", row)], headers={"__debezium.oldkey": f'{{"id":{old}}}'})

    node.create("t", {"tarn.format": "debezium"} | settings)
    node.produce("t", [event("c", {"id": n, "v": 1, "essay": f"of {n}"}) for n in (1, 2, 3)])
    node.flush("t")
    depart(1, 10)
    if between != "nothing":
        node.flush("t")
    if between == "a rebuild":
        node.stop()
        shutil.rmtree(node.data / "index")
        node.start()
    arrive(1, 10)
    node.produce("t", [event("u", {"id": 20, "v": 2, "essay": PLACEHOLDER}, before={"id": 2})])
    arrive(3, 30)  # Before its delete, the old key's row might be another's.
    assert table(node, "id", "essay") == [(3, "of 3"), (10, "of 1"), (20, "of 2"), (30, None)]
    changes = [json.loads(message.value()) for message in node.consume("t__changelog")]
    assert "".join(change["op"] for change in changes) == "cccdcdcc"
    assert changes[4]["after"] == {"id": 10, "v": 2, "essay": "of 1"}


def test_a_postgresql_delete_that_logged_only_its_key_is_never_late(node):
    fields = {
        "id": base("int32"),
        "v": base("int64", default=1),
        "state": base("string", default="new"),
        "at": logical("ZonedTimestamp", "string"),
    }
    row = {"v": 5, "state": "paid", "at": "2031-01-01T00:00:00.000Z"}
    unlogged = {"v": 1, "state": "new", "at": "1970-01-01T00:00:00.000Z"}
    node.create("t", {"tarn.format": "debezium", "tarn.sequence": "v"})
    node.create("timed", {"tarn.format": "debezium", "tarn.sequence": "at"})
    for topic, schema in [("t", fields), ("timed", None)]:
        late = row | {"v": 1, "at": "2030-01-01T00:00:00.000Z"}
        node.produce(topic, [event("c", {"id": n} | row, fields=schema) for n in (1, 2)])
        node.produce(
            topic,
            [event("d", before={"id": n} | old, fields=schema) for n, old in [(1, unlogged), (2, late)]],
        )
        assert [found["id"] for found in node.rows(topic)] == [2]


def test_a_number_of_no_stated_size_is_ordered_and_summed_as_a_number(node):
    number = logical("io.debezium.data.VariableScaleDecimal", "struct")
    fields = {"id": base("int32"), "V": number, "other": number}
    node.create("t", {"tarn.format": "debezium", "tarn.sequence": "v"})
    values = [{"scale": 0, "value": unscaled(n)} for n in (9, 10, 8)]
    node.produce("t", [event("u", {"id": 1, "V": v, "other": v}, fields=fields) for v in values])
    assert table(node, "V", "other") == [(10, "10")]

    stitching = {"tarn.merge": "partial", "tarn.aggregate": "paid sum", "tarn.sequence-group.g": "note"}
    node.create("tidb", {"tarn.format": "canal"} | stitching)
    rows = [{"id": "1", "paid": "0.25", "g": text, "note": text} for text in ("9.5", "10.5")]
    node.produce(
        "tidb", [canal("INSERT", rows, {"id": "int", "paid": "decimal", "g": "decimal", "note": "text"})]
    )
    assert node.sql("SELECT paid, note FROM tidb") == [{"paid": 0.5, "note": "10.5"}]


def test_a_sequence_that_does_not_fit_is_a_dead_letter(node):
    node.create("t", {"tarn.key": "id", "tarn.sequence": "v"})
    node.produce("t", [{"id": n, "v": 10, "n": 1} for n in (1, 2, 3)])
    node.flush("t")
    node.produce("t", [{"id": 1, "v": 10.5}, ({"id": 2, "v": "x"}, None), {"id": 3, "v": "11", "n": "x"}])
    node.produce("t", [{"id": 4, "n": "x"}])
    assert table(node, "id", "v") == [(1, 10), (2, 10), (3, 11), (4, None)]
    assert reasons(node) == ["invalid_sequence"] * 2


def test_a_decimal_key_is_looked_up_by_its_digits(node):
    settings = {"tarn.columns": "id decimal(9,0)", "tarn.decimal-encoding": "base64"}
    node.create("t", {"tarn.format": "debezium"} | settings)
    node.produce("t", [event("c", {"id": key}) for key in (unscaled(1234), "1234")])
    assert json.loads(node.run("get", "t", "1234")) == {"id": 1234}


def test_debezium_order_moves_and_truncates(node):
    node.create("t", {"tarn.format": "debezium", "tarn.sequence": "v"})
    node.produce("t", [event("r", {"id": n, "v": 5}) for n in (1, 2, 3)])
    node.flush("t")
    node.produce(
        "t",
        [
            event("d", before={"id": 1, "v": 4}),
            ({"id": 1}, None),
            event("d", before={"id": 2, "v": 0}),
            event("u", {"id": 30, "v": 7}, before={"id": 3, "v": 5}),
            event("u", {"id": 3, "v": 6}),
        ],
    )
    assert table(node, "id", "v") == [(1, 5), (30, 7)]
    node.produce("t", [event("c", {"id": 8, "v": 1}), {"op": "t"}, event("c", {"id": 30, "v": 1})])
    assert table(node, "id", "v") == [(30, 1)]
    assert reasons(node) == []


def test_debezium_notices_are_neither_rows_nor_errors(node):
    notices = [
        ({"serverName": "mill"}, {"ts_ms": 5}),
        {"schema": struct({"ts_ms": base("int64")}), "payload": {"ts_ms": 5}},
        ({"databaseName": "mill"}, {"source": {}, "ddl": "ALTER TABLE t ADD c int", "tableChanges": []}),
        ({"id": "9:1"}, {"status": "END", "id": "9:1", "event_count": 2, "data_collections": []}),
        {"op": "m", "message": {"prefix": "p", "content": "AA=="}},
    ]
    faults = {
        "invalid_change": ({"id": 2}, {"id": 2, "flat": True}),
        "invalid_json": ({"id": 2}, '{"op":"c","after":{"id":2,"cut":1}'),
        "missing_key": event("c", {"id": 2, "keyless": 1})[1],
        "invalid_key": event("c", {"id": 2, "other": 1}, key=("other",)),
    }
    node.create("t", {"tarn.format": "debezium"})
    node.produce("t", [*notices, event("c", {"id": 1}), *faults.values()])
    assert table(node, "id") == [(1,)]
    assert types(node) == {"id": "long"}
    assert reasons(node) == list(faults)


def canal(kind, data, mysql_types, old=None, key=("id",), **more):
    message = {
        "data": data,
        "isDdl": False,
        "mysqlType": mysql_types,
        "old": old,
        "pkNames": key,
        "type": kind,
    }
    return message | more


def test_canal_types_come_from_mysql(node):
    every_byte = bytes(range(256))
    cases = {
        "tiny": ("tinyint(3) unsigned", "255", "int", 255),
        "serial": ("INT UNSIGNED", "4294967295", "long", 2**32 - 1),
        "padded": ("int(5) unsigned zerofill", "00042", "long", 42),
        "big": ("bigint(20) unsigned", str(2**64 - 1), "decimal(20, 0)", Decimal(2**64 - 1)),
        "price": ("decimal(7, 3)", "-0.250", "decimal(7, 3)", Decimal("-0.25")),
        "bare": ("decimal", "1.2500", "string", "1.2500"),
        "vast": ("decimal(65,2)", "1.25", "string", "1.25"),
        "real": ("double", "1.0E10", "double", 1e10),
        "rounded": ("float", "123456790", "float", 123456792.0),
        "spelled": ("double", "1" + "0" * 23, "double", 1e23),
        "spot": ("point", "\0\x01\xf0", "binary", b"\0\x01\xf0"),
        "flag": ("bit(1)", "1", "boolean", True),
        "mask": ("bit(9)", "257", "long", 257),
        "built": ("year(4)", "0000", "int", 0),
        "code": ("varchar(9)", "0042", "string", "0042"),
        "sign": ("enum('unsigned','int')", "int", "string", "int"),
        "photo": ("mediumblob", every_byte.decode("latin-1"), "binary", every_byte),
        "word": ("varbinary(4)", "abcd", "binary", b"abcd"),
        "day": ("date", "0000-00-00", "date", None),
        "opens": ("time(3)", "08:30:00.250", "time", time(8, 30, 0, 250000)),
        "span": ("time", "-838:59:59", "time", None),
        "wall": ("datetime(6)", "2031-05-06 07:08:09.000001", "timestamp", datetime(2031, 5, 6, 7, 8, 9, 1)),
        "instant": ("timestamp", "2031-05-06 08:00:00", "timestamptz", datetime(2031, 5, 6, tzinfo=UTC)),
    }
    node.create("t", {"tarn.format": "canal", "tarn.time-zone": "+08:00"})
    row, mysql_types = ({name: case[i] for name, case in cases.items()} for i in (1, 0))
    node.produce("t", [canal("INSERT", [row | {"id": "1"}], mysql_types | {"id": "int"})])
    assert check_cases(node, cases) == {"day": "0000-00-00", "span": "-838:59:59"}


def test_a_canal_message_is_taken_whole_or_not_at_all(node):
    mysql_types = {"id": "int", "shop": "char(2)", "n": "int"}

    def message(kind, *rows, **more):
        data = [dict(zip(mysql_types, row.split(), strict=True)) for row in rows]
        return canal(kind, data, mysql_types, key=["shop", "id"], **more)

    node.create("t", {"tarn.format": "canal"})
    node.produce(
        "t",
        [
            message("INSERT", "9 a 0"),
            canal("TRUNCATE", None, None, key=None, isDdl=True, sql="TRUNCATE t"),
            message("INSERT", "1 a 1", "2 a 2", "3 a 3", "4 a 4"),
            canal("ALTER", None, None, key=None, isDdl=True, sql="ALTER TABLE t ADD m int"),
            canal("TIDB_WATERMARK", None, None, key=None, _tidb={"watermarkTs": 1}),
            message("UPDATE", "1 b 1", "2 a 20", old=[{"shop": "a"}, {"id": "2", "shop": "a", "n": "2"}]),
            message("DELETE", "3 a 3", "7 a 7"),
            message("INSERT", "5 a many", "x a 6"),
            message("UPDATE", "4 a 0", _tidb={"onlyHandleKey": True}),
        ],
    )
    assert table(node, "id", "shop", "n") == [(1, "b", 1), (2, "a", 20), (4, "a", 4)]
    assert key_of(node) == ["id", "shop"]
    assert reasons(node) == ["invalid_key", "invalid_change"]


@pytest.mark.parametrize("carrier", ["hash", "array", "columns"])
def test_maxwell_carries_its_key_in_three_ways(node, carrier):
    def message(kind, data, **more):
        value = {"database": "mill", "table": "t", "type": kind, "ts": 1, "data": data} | more
        if carrier == "columns":
            return value | {"primary_key_columns": ["id", "bin"]}
        if carrier == "array":
            return ["mill", "t", [{"id": data["id"]}, {"bin": data["bin"]}]], value
        return {"database": "mill", "table": "t", "pk.id": data["id"], "pk.bin": data["bin"]}, value

    node.create("t", {"tarn.format": "maxwell"})
    node.produce(
        "t",
        [
            {"type": "table-create", "def": {}, "sql": "CREATE TABLE t (id int)"},
            {"type": "bootstrap-start", "data": {}},
            *(message("bootstrap-insert", {"id": n, "bin": "a", "kg": n}) for n in (1, 2, 3, 4)),
            {"type": "bootstrap-complete", "data": {}},
            message("update", {"id": 1, "bin": "a", "kg": 10}, old={"kg": 1}),
            message("update", {"id": 2, "bin": "z", "kg": 2}, old={"bin": "a"}),
            message("delete", {"id": 3, "bin": "a", "kg": 3}),
            ({"database": "mill", "table": "t", "pk.id": 4, "pk.bin": "a"}, None),
            {"type": "upsert", "data": {"id": 5}},
        ],
    )
    assert table(node, "id", "bin", "kg") == [(1, "a", 10), (2, "z", 2)]
    assert key_of(node) == ["id", "bin"]
    assert reasons(node) == ["invalid_change"]


def test_a_minimal_row_image_keeps_its_other_columns_under_a_new_key(node):
    def update(data, old):
        return {"type": "update", "data": data, "old": old}

    node.create("t", {"tarn.format": "maxwell", "tarn.key": "id, bin", "tarn.merge": "partial"})
    node.produce(
        "t", [{"type": "insert", "data": {"id": n, "bin": "a", "kg": n, "note": "n"}} for n in (1, 2)]
    )
    node.produce("t", [update({"id": 1, "bin": "z", "note": None}, {"bin": "a"})])
    assert table(node, "id", "bin", "kg", "note") == [(1, "z", 1, None), (2, "a", 2, "n")]
    # The row that this changes had a null in its key, so it is not the one at (2, "a").
    node.produce("t", [update({"id": 3, "bin": "a"}, {"id": 2, "bin": None})])
    assert table(node, "id", "kg") == [(1, 1), (2, 2), (3, None)]


def test_a_compacted_topic_keeps_the_last_value_of_each_key(node):
    node.create("t", {"cleanup.policy": "compact,delete"}, partitions=2)
    node.produce("t", [("a", "one"), ("b", "gone"), ("a", {"n": 2}), ("b", None)], partition=0)
    node.produce("t", [("a", b"\xff")], partition=1)
    assert table(node, "_raw", "n") == [(b'{"n": 2}', 2), (b"\xff", None)]
    with pytest.raises(AssertionError, match="INVALID_RECORD"):
        node.produce("t", ["keyless"])
    assert node.catalog().list_tables("default") == [("default", "t")]


def test_a_changelog_holds_a_table_at_its_limits(node):
    deep = 1
    for _ in range(31):
        deep = {"d": deep}
    row = {"id": 1, "deep": deep} | {f"c{i}": i for i in range(998)}
    node.create("t", {"tarn.key": "id"})
    node.produce("t", [row, row | {"c997": -1, "extra": 1}])
    node.flush("t")
    last = node.rows("t__changelog")[-1]
    assert last["_rescued"] is None
    assert {name: last["before"][name] for name in row} == row
    assert (last["after"]["c997"], last["after"]["_rescued"]) == (-1, '{"extra":1}')


def test_the_nodes_defaults_key_a_new_table_but_not_its_companions(start_node):
    node = start_node("--set", "tarn.format=debezium", "--set", "tarn.evolve=false")
    node.produce("t", [event("c", {"id": 1, "n": 2}), "words"])
    assert table(node, "id", "_rescued") == [(1, '{"n":2}')]
    assert reasons(node) == ["invalid_json"]
    assert [row["after"]["id"] for row in node.rows("t__changelog")] == [1]


def test_a_changelog_feeds_a_mirror_with_its_types(node):
    node.create("source", {"tarn.key": "id", "tarn.columns": "id int, cost decimal(6,2), seal binary"})
    node.create("t", {"tarn.format": "debezium"})
    node.produce("source", [{"id": 1, "cost": 1.5, "seal": "AQ=="}, {"id": 2}, (2, None)])
    node.flush("source")
    for message in node.consume("source__changelog"):
        node.produce("t", [(message.key(), message.value())], headers=message.headers() or [])
    assert types(node) == types(node, "source")
    assert table(node, "id", "cost", "seal") == [(1, Decimal("1.50"), b"\1")]
