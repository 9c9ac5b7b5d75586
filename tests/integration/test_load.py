"""`tarn load`: files as people save them give the rows of a clean file, or a message."""

import csv
import gzip
import io
import json
import math
import os
import pty
import random
import subprocess
import uuid
from datetime import UTC, date, datetime, time
from decimal import Decimal
from itertools import count

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.environment import TARN


class Loader:
    """Loads each text into a table of its own, unless one is named."""

    def __init__(self, node, folder):
        self.node, self.folder, self.numbers = node, folder, count()
        self.topic, self.report = "", {}

    def file(self, content, name=None):
        path = self.folder / (name or f"file{next(self.numbers)}")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def start(self, columns):
        self.topic = f"t{next(self.numbers)}"
        if columns:
            self.node.run("create", self.topic, "--columns", columns)

    def send(self, content, *flags, columns=None):
        self.start(columns)
        self.report = json.loads(self.node.run("load", self.topic, self.file(content), *flags, "--json"))

    def __call__(self, content, *flags, columns=None):
        self.send(content, *flags, columns=columns)
        return self.rows()

    def rows(self):
        """Without tarn's own columns where they are null."""
        return [
            {
                name: value
                for name, value in row.items()
                if name != "_kafka" and (value is not None or name not in ("_raw", "_rescued"))
            }
            for row in self.node.rows(self.topic)
        ]

    def values(self, content, *flags, columns=None):
        return [row["v"] for row in self(content, *flags, columns=columns)]

    def sent(self):
        return [message.value() for message in self.node.consume(self.topic)]

    def notes(self):
        return "\n".join(self.report["notes"])

    def refusal(self, content, *flags, columns=None):
        """The message, after checking that not even a good file before it was sent."""
        self.start(columns)
        files = [self.file("a\n1\n"), self.file(content)]
        message = self.node.cli("load", self.topic, *files, *flags, status=1).stderr
        assert "nothing was loaded" in message and files[1].name in message
        assert self.node.get(f"/api/v1/tables/{self.topic}").json().get("rows", 0) == 0
        return message


@pytest.fixture
def load(node, tmp_path):
    return Loader(node, tmp_path)


def column(*cells, separator=","):
    """A CSV text with these cells in column v."""
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([("k", "v"), *(("key", cell) for cell in cells)])
    return text.getvalue()


def declared(load):
    return load.node.get(f"/api/v1/tables/{load.topic}").json()["settings"]["tarn.columns"]["value"]


def json_lines(*values):
    return "".join(json.dumps({"v": value}) + "\n" for value in values)


# CSV

CLEAN = """id,name,zip,price,paid,day
1,Zoë,02134,10,true,2024-12-31
2,"Say ""hi"", Ann",12345,1234.5,false,2024-01-02
3,,99501,-0.25,true,
"""
NAMES = ["id", "name", "zip", "price", "paid", "day"]
ROWS = [
    dict(zip(NAMES, cells, strict=True))
    for cells in [
        (1, "Zoë", "02134", 10.0, True, date(2024, 12, 31)),
        (2, 'Say "hi", Ann', "12345", 1234.5, False, date(2024, 1, 2)),
        (3, None, "99501", -0.25, True, None),
    ]
]


def rewritten(change=lambda row: row, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(change(row) for row in csv.reader(io.StringIO(CLEAN)))
    return text.getvalue()


def saved_forms(text):
    yield from (text.replace("\n", end) for end in ("\n", "\r\n", "\r", "\n\n", "\n  \n"))
    yield from (text.encode(name) for name in ("utf-8-sig", "utf-16", "utf-32", "utf-16-le", "cp1252"))
    yield from (text.rstrip("\n"), ("\ufeff" + text).encode("utf-16-be"), f"```\n{text}```\n")
    yield gzip.compress(text[:40].encode()) + gzip.compress(text[40:].encode())


def test_csv_as_people_save_it(load):
    forms = [
        *saved_forms(CLEAN),
        *(rewritten(delimiter=separator) for separator in ";\t|"),
        rewritten(quoting=csv.QUOTE_ALL),
        rewritten(quoting=csv.QUOTE_ALL, quotechar="'"),
        rewritten(lambda row: [*row, "", ""]) + ",,,,,,,\r\n",
        rewritten(lambda row: [cell.replace(".", ",") for cell in row], delimiter=";"),
        "sep=~\n" + rewritten(delimiter="~"),
        "Orders, by day\n\n" + CLEAN,
        "Orders,,,,,\n,,,,,\n" + CLEAN,
        "Exported by,Ann\nRows,3\n" + CLEAN,
        CLEAN.replace("id,name,", "id , name ,").replace(",Zoë,02134,10,", ", Zoë , 02134 , 10 ,"),
        CLEAN.replace("true", "TRUE").replace("false", "False"),
        CLEAN.replace("1234.5", '"1,234.5"').replace("-0.25", "(0.25)"),
        CLEAN.replace("\n3,", "\n" + ",".join(NAMES) + "\n3,"),
        CLEAN + "\x1a",
    ]
    for form in forms:
        assert load(form) == ROWS, form


def test_names_match_the_tables_in_any_case(load):
    columns = "id long, name string, zip string, price double, paid boolean, day date"
    assert load(CLEAN.replace(",".join(NAMES), ",".join(NAMES).upper()), columns=columns) == ROWS


def test_what_was_assumed_is_said(load):
    load.send(("Orders\n" + CLEAN).encode("cp1252"))
    assert "line 3 is not UTF-8, so the file was read as windows-1252" in load.notes()
    assert 'line 2 is the header, and what is above it ("Orders") was left out' in load.notes()
    for text, note in [
        (column(1, 2, "about 3"), 'column "v" is text, because line 4 has "about 3"'),
        (column("$1.50", "$2"), 'column "v" is text, because line 2 has "$1.50"'),
        (column(1, "n/a"), '"n/a" (line 3) was read as null'),
        ("k,v\na,1\nTotal,1\n", "line 3 looks like totals"),
        ("k,day\na,45657\n", "--day-numbers excel"),
        ("k,v\n", "it has no rows"),
        ("", "it has no rows"),
    ]:
        load.send(text)
        assert note in load.notes()


def test_an_encoding_that_cannot_be_told_must_be_named(load):
    for encoding, word in [("windows-1251", "Москва"), ("shift_jis", "東京都港区"), ("gbk", "北京市")]:
        content = column("plain", word).encode(encoding)
        message = load.refusal(content)
        assert "line 3 is not UTF-8" in message and "--encoding" in message
        assert load.values(content, "--encoding", encoding) == ["plain", word]
    assert "line 4 is not UTF-8" in load.refusal(column("é", "è").encode() + b"key,\xe9\n")


def test_csv_round_trips_across_read_blocks(load):
    chance = random.Random(1)
    cells = [
        "x" + "".join(chance.choices('ab,;" \n\té€😀\\', k=chance.randrange(60))) + "x" for _ in range(30_000)
    ]
    for encoding in ("utf-8", "utf-16"):
        assert load.values(column(*cells).encode(encoding)) == cells


def test_types_come_from_the_whole_of_every_file(load):
    load.send(column(*[10] * 3000, 10.5))
    assert load.sent()[::3000] == [b'{"k":"key","v":10.0}', b'{"k":"key","v":10.5}']
    load.send(column(12345), load.file(column("02134")))
    assert load.sent() == [b'{"k":"key","v":"12345"}', b'{"k":"key","v":"02134"}']
    load.send(column("2024-06-01", "2024-06-01 10:00"))
    assert load.sent()[0] == b'{"k":"key","v":"2024-06-01T00:00:00"}'
    assert load.values(column("2024-06-01", "soon")) == ["2024-06-01", "soon"]
    assert declared(load) == '"v" string'


def test_numbers(load):
    for cells, separator, values in [
        (["1.234", "2"], ",", [1.234, 2.0]),
        (["1.234", "2,5"], ";", [1234.0, 2.5]),
        (["1.234", "2.5"], ";", [1.234, 2.5]),
        (["1,234", "1,234,567"], ",", [1234, 1234567]),
        (["1\u00a0234,5", "1 234,5", "1'234,5"], ";", [1234.5] * 3),
        (["\u22121.5", "1.5-", "+2", ".5", "1.5E+03"], ",", [-1.5, -1.5, 2.0, 0.5, 1500.0]),
        (["1", "NULL", "-inf"], ",", [1.0, None, -math.inf]),
        ([2**63 - 1, 1], ",", [2**63 - 1, 1]),
        ([1, 10**30 + 1], ",", [Decimal(1), Decimal(10**30 + 1)]),
    ]:
        got = load.values(column(*cells, separator=separator))
        assert [(type(value), value) for value in got] == [(type(value), value) for value in values]


def test_codes_stay_as_written(load):
    for cells in [
        ["12345", "02134"],
        ["+4930123456", "+4930654321"],
        ["555 123 456"],
        ["192.168.100.200"],
        ["12E3", "45E6"],
        ["1.2.24", "1.3.24"],
        ["2:10", "3:15"],
        ["NA", "DE"],
        ["0.5", str(2**63 - 1)],
        ["31/02/2024"],
    ]:
        assert load.values(column(*cells)) == cells


def test_ambiguous_numbers_need_an_option(load):
    text = column("7", "1.234", separator=";")
    message = load.refusal(text)
    assert 'line 3, column "v": "1.234" is ambiguous' in message and "--decimal" in message
    assert load.values(text, "--decimal", "comma") == [7, 1234]
    assert load.values(text, "--decimal", "point") == [7.0, 1.234]
    assert load.values(text, "--text", "V") == ["7", "1.234"]
    assert '"1,234" is ambiguous' in load.refusal(column("1,234"))
    assert 'line 2 has "1.5" and line 3 has "1,5"' in load.refusal(column("1.5", "1,5"))
    assert load.values("k;v\n2,5;1.234\n") == [1234] and "decimal comma" in load.notes()


def test_the_tables_types_win(load):
    assert load.values(column("1.50", "01/02/2024"), columns="v string") == ["1.50", "01/02/2024"]
    assert load.values(column("1,234.50"), columns="v decimal(9,2)") == [Decimal("1234.50")]
    assert load.values(column("yes", "F", "1"), columns="v boolean") == [True, False, True]
    assert load.values(column("1:05 pm", "9:30"), columns="v time") == [time(13, 5), time(9, 30)]
    assert load.values(column("[1,\n2]"), columns="v list<long>") == [[1, 2]]
    rows = load(column("7", "many"), columns="v long")
    assert [row["v"] for row in rows] == [7, None] and json.loads(rows[1]["_rescued"]) == {"v": "many"}
    assert load.report["rescued"] == {"v": 1} and 'line 3, column "v": "many"' in load.notes()


def test_odd_headers_and_ragged_rows_lose_nothing(load):
    assert load(',a,A,"b\nc"\n0,1,2,3,4\n5,6\n') == [
        {"column1": 0, "a": 1, "A_2": 2, "b c": 3, "column5": 4},
        {"column1": 5, "a": 6, "A_2": None, "b c": None, "column5": None},
    ]
    assert load("land,2020,2021\nPeru,1,2\n") == [{"land": "Peru", "2020": 1, "2021": 2}]
    assert load.values('k,v\na,5" pipe\nb,6" pipe\n') == ['5" pipe', '6" pipe']
    assert load.values("v\nDoe\nv\nRoe, Ann\nPoe\n") == ["Doe", "v", "Roe, Ann", "Poe"]


def test_commas_in_a_title_and_in_numbers_are_not_the_separator(load):
    assert load.values("Prices, net\nBerlin, May\nk;v\na;1,5\nb;2,5\nc;\n") == [1.5, 2.5, None]


def test_a_file_without_a_header(load):
    rows = [{"k": "a", "v": 1}, {"k": "b", "v": 2}]
    assert load("a,1\nb,2\n")[0] == {"column1": "a", "column2": 1}
    assert load("a,1\nb,2\n", "--names", "k,v") == rows
    assert load("a,1\nb,2\n", columns="k string, v long") == rows
    assert "--header" in load.refusal("a,1\n2,3\n")
    assert "--separator none" in load.refusal("v\n1,5\n2,5\n")
    assert load.values("v\n1,5\n2,5\n", "--separator", "none") == [1.5, 2.5]


def test_the_dialect_can_be_given(load):
    flags = ["--skip", "1", "--separator", ":", "--quote", "none", "--header", "no", "--null", "?"]
    assert load('x:y\n"a:?\nb:c\n', *flags, "--names", "k,v") == [
        {"k": '"a', "v": None},
        {"k": "b", "v": "c"},
    ]


def test_an_open_quote_swallows_no_rows(load):
    for rest in ("b,2\n", 'b,"two"\n'):
        assert "line 2 has a quote that is never closed" in load.refusal('k,v\na,"one\n' + rest)


# Dates, in both formats


@pytest.mark.parametrize("write", [column, json_lines])
def test_dates_in_other_spellings(load, write):
    moments = [datetime(2024, 1, 2, 0, 5), datetime(2024, 12, 31, 12, 30)]
    spellings = ["%d/%m/%Y", "%-m/%-d/%Y", "%Y/%m/%d", "%d.%m.%Y", "%d-%b-%Y", "%b %d, %Y", "%m/%d/%y"]
    for spelling in [*spellings, "%A, %-d %B %Y"]:
        assert load.values(write(*(at.strftime(spelling) for at in moments))) == [at.date() for at in moments]
    for spelling in ["%m/%d/%Y %-I:%M:%S %p", "%d.%m.%Y, %H:%M", "%Y-%m-%d %I:%M%P"]:
        text = write(*(at.strftime(spelling) for at in moments))
        assert load.values(text) == load.values(text, columns="v timestamp") == moments
    zoned = write("Tue, 31 Dec 2024 12:30:00 GMT", "31/12/2024 13:30 +0100")
    assert load.values(zoned) == [moments[1].replace(tzinfo=UTC)] * 2


@pytest.mark.parametrize("write", [column, json_lines])
def test_ambiguous_dates_need_an_option(load, write):
    text = write("03/03/2024", "01/02/2024")
    for columns in (None, "v date"):
        message = load.refusal(text, columns=columns)
        assert f'line {len(text.splitlines())}, column "v": "01/02/2024"' in message
        assert "--date-order" in message
    assert load.values(text, "--date-order", "dmy")[1] == date(2024, 2, 1)
    assert load.values(text, "--date-order", "mdy")[1] == date(2024, 1, 2)
    assert load.values(text, "--text", "v")[1] == load.values(text, columns="v string")[1] == "01/02/2024"
    assert load.values(write("24/12/31"), "--date-order", "ymd") == [date(2024, 12, 31)]
    assert "mixes day-first and month-first" in load.refusal(write("31/12/2024", "12/31/2024"))
    assert "--day-numbers" in load.refusal(write(45657), columns="v date")
    assert load.values(write(45657), "--day-numbers", "excel", columns="v date") == [date(2024, 12, 31)]
    assert load.values(write(45657), "--day-numbers", "unix", columns="v date") == [date(2095, 1, 2)]
    noon = load.values(write(45657.5), "--day-numbers", "excel", columns="v timestamp")
    assert noon == [datetime(2024, 12, 31, 12)]


# JSON

RECORDS = [
    {"id": 1, "name": 'Zoë "}" \\', "at": {"tags": ["a", "]"]}},
    {"id": 2, "name": "{", "at": {"tags": []}},
]


def test_json_as_people_save_it(load):
    lines = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
    forms = [
        *saved_forms("\n".join(lines) + "\n"),
        *saved_forms(json.dumps(RECORDS, indent=2, ensure_ascii=False) + "\n"),
        *(joint.join(lines) for joint in ("", " ", ",\n", "\n\x1e", "\n\ufeff")),
        "\n".join(json.dumps(record, indent=indent) for record, indent in zip(RECORDS, (0, 4), strict=True)),
        f"// export\n[{lines[0]},]\n[{lines[1]}]",
    ]
    for form in forms:
        assert load(form) == RECORDS, form


def test_json_goes_as_written_but_for_its_dates(load):
    line = '{"a": 1.10,"b":1E400, "c":123456789012345678901234567890,"d":"\\u00e9","e":[{"on":"%s"}]}'
    for text in (line, f"[{line}]"):
        load.send(text % "31\\/12\\/2024")
        assert load.sent() == [(line % "2024-12-31").encode()]


def test_a_late_fraction_in_json_finds_a_double(load):
    assert load.values(json_lines(*[10] * 200, 10.5))[199:] == [10.0, 10.5]
    assert load.sent()[0] == b'{"v": 10}' and declared(load) == '"v" double'


def test_a_malformed_line_is_kept_and_harms_no_other(load):
    bad = [b'{"v": "cut', b'{"v": 1,', b'{"v":', b"words", b'{"v": 1} more', b"[1, 2]", b'{"v": "\xff"}']
    lines = [line for pair in zip(bad, ['{"v": "é"}'.encode()] * len(bad), strict=True) for line in pair]
    for end in (b"\n", b"\r"):
        load.send(end.join(lines))
        assert load.sent() == lines
        assert load.report["raw_rows"] == len(bad) and "the record on line 1 " in load.notes()
    assert load("{v: 1, w: 2}") == [{"_raw": b"{v: 1, w: 2}"}]
    load.send("[1, 2]\n[3]\n")
    assert load.sent() == [b"[1, 2]", b"[3]"]
    load.send('{\n  "v": "cut,\n  "w": {\n  }\n}\n{\n  "v": 1\n}\n')
    assert load.sent() == [b'{ "v": "cut, "w": { } }', b'{ "v": 1 }']
    assert "line 3: a JSON value is never closed" in load.refusal('[\n{"v": 1},\n{"v": ')


def test_rows_inside_one_object(load):
    rows = [{"v": number} for number in range(200)]
    text = json.dumps({"meta": {"items": [{"v": -1}]}, "data": {"items": rows, "count": 200}}, indent=1)
    assert "--records 'data.items'" in load.refusal(text)
    assert load(text + text, "--records", "data.items") == rows + rows
    assert len(load(text, "--records", ".")) == 1
    assert len(load(json.dumps({"items": rows[:2]}))) == 1 and "--records 'items'" in load.notes()
    assert (
        'no array "rows"' in load.node.cli("load", "t", load.file(text), "--records", "rows", status=1).stderr
    )


def test_a_large_array_arrives_whole_and_in_order(load):
    rows = [{"v": number, "text": 'é"\\' * (number % 40)} for number in range(40_000)]
    assert load(gzip.compress(json.dumps(rows).encode(), 1)) == rows


def test_text_past_the_limits_is_kept(load):
    deep = '{"v":' + "[" * 200_000 + "]" * 200_000 + "}"
    long = "é" * (1 << 20)
    assert load(json_lines(long) + deep) == [{"v": long}, {"v": None, "_raw": deep.encode()}]
    assert "nested too deeply" in load.notes()
    assert load.values(f'k,v\na,"{long}"\n') == [long]
    load.send('{"v":[\n' * 200_000)
    assert load.report["rows"] == load.report["raw_rows"] == 200_000
    huge = json_lines("x" * (17 << 20))
    assert b"".join(row["_raw"] for row in load(huge)) == huge.strip().encode()
    assert "1 record over 16 MiB went in pieces" in load.notes()


# Parquet


def parquet(table):
    out = io.BytesIO()
    pq.write_table(table, out)
    return out.getvalue()


def test_parquet_keeps_its_types(load):
    nested = pa.struct([("b b", pa.list_(pa.list_(pa.binary()))), ("m", pa.map_(pa.int32(), pa.binary()))])
    columns = {
        "flag": (pa.bool_(), "boolean", True),
        "small": (pa.int16(), "int", -5),
        "big": (pa.int64(), "long", 2**63 - 1),
        "unsigned": (pa.uint64(), "decimal(20, 0)", 2**64 - 1),
        "float": (pa.float32(), "float", 0.10000000149011612),
        "double": (pa.float64(), "double", -math.inf),
        "money": (
            pa.decimal128(38, 10),
            "decimal(38, 10)",
            Decimal("1234567890123456789012345678.0123456789"),
        ),
        "day": (pa.date32(), "date", date(1, 1, 1)),
        "clock": (pa.time64("us"), "time", time(1, 2, 3, 4)),
        "local": (pa.timestamp("ns"), "timestamp", datetime(2024, 6, 1, 1, 2, 3, 4)),
        "zoned": (pa.timestamp("ms", "Asia/Tokyo"), "timestamptz", datetime(2024, 6, 1, tzinfo=UTC)),
        'it\'s "text"': (pa.string(), "string", "2024-06-01"),
        "id": (pa.uuid(), "uuid", uuid.UUID(int=2**127 + 5)),
        "item": (pa.binary(), "binary", b"\x00\xff\\"),
        "nested": (
            nested,
            'struct<"b b": list<list<binary>>, m: map<int, binary>>',
            {"b b": [[b"\xfe", None], None], "m": [(1, b"\xfd")]},
        ),
    }
    content = parquet(
        pa.table({name: pa.array([value, None], kind) for name, (kind, _, value) in columns.items()})
    )
    for form in (content, gzip.compress(content)):
        assert load(form) == [
            {name: value for name, (_, _, value) in columns.items()},
            dict.fromkeys(columns),
        ]
        described = load.node.get(f"/api/v1/tables/{load.topic}").json()["columns"]
        assert [one["type"] for one in described[: len(columns)]] == [kind for _, kind, _ in columns.values()]


def test_parquet_into_a_table_that_exists(load):
    content = parquet(pa.table({"v": [math.nan], "new": [b"\xff"]}))
    load.start("v double")
    load.node.run("load", load.topic, load.file(content, "k=1 [a]*'.parquet"), "-", stdin=content)
    assert [(math.isnan(row["v"]), row["new"]) for row in load.rows()] == [(True, b"\xff")] * 2
    load.refusal(content[:-20])


# The command


def test_the_report_counts_only_this_load(node, load):
    node.run("create", "t", "--columns", "v long", "--format", "json")
    for _ in range(2):
        assert node.run("load", "t", "-", stdin=json_lines(1, "x") + "oops\n").splitlines() == [
            "t: loaded 3 rows from standard input",
            "1 rescued value, kept in _rescued:",
            "  v  1",
            "1 dead letter, kept in t__dead_letters:",
            "  invalid_json  1",
            'Note: standard input: the record on line 3 is not a valid JSON object, at "oops"',
        ]
    load.send(json_lines(1), load.file(column(2, 3)))
    assert [(file["format"], file["rows"]) for file in load.report["files"]] == [("json", 1), ("csv", 2)]


def test_what_cannot_be_read_stops_the_load(node, load, tmp_path):
    assert "cut short" in load.refusal(gzip.compress(CLEAN.encode())[:-9])
    assert "workbook" in load.refusal(b"PK\3\4rest")
    good = load.file(CLEAN)
    for arguments, message in [
        ([tmp_path / "missing"], "No such file"),
        ([tmp_path], "folder"),
        (["--encoding", "klingon"], 'no encoding "klingon"'),
        (["--text", "prize"], 'column "prize"'),
        (["--format", "parquet"], "not Parquet"),
    ]:
        assert message in node.cli("load", "t", good, *arguments, status=1).stderr
    assert node.get("/api/v1/tables/t").status_code == 404


def test_progress_shows_on_a_terminal(node, load):
    ours, theirs = pty.openpty()
    path = load.file(json_lines("x" * 1000) * 5000, "big.jsonl")
    subprocess.run([TARN, "load", "t", path, "--server", node.url], stderr=theirs, check=True)
    assert b"\rbig.jsonl: " in os.read(ours, 1000)
    os.close(ours)
    os.close(theirs)
