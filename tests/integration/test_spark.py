"""Spark, through Iceberg's Java library, reads what tarn writes."""

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.unmaintained, pytest.mark.timeout(300)]

# Only a flush commits, so each test decides what is in `lake` and what only in `live`.
HELD = {"tarn.commit-interval": "1h"}


def ids(spark, query):
    return sorted(row["id"] for row in spark.sql(query))


def test_live_has_every_acknowledged_record_and_lake_the_committed(node, spark):
    node.create("web.clicks", HELD, partitions=2)
    lake, live = (f"SELECT id FROM {spark.catalog(node, name)}.web.clicks" for name in ("lake", "live"))
    node.produce("web.clicks", [{"id": number} for number in range(100)])
    node.flush("web.clicks")

    for end in (200, 300, 400):
        node.produce("web.clicks", [{"id": number} for number in range(end - 100, end)])
        assert ids(spark, live) == list(range(end))
    assert ids(spark, lake) == list(range(100))

    node.flush("web.clicks")
    assert ids(spark, lake) == ids(spark, live) == list(range(400))


def test_a_field_that_only_the_tail_has_is_a_column_in_live(node, spark):
    node.create("web.clicks", HELD)
    node.produce("web.clicks", [{"id": 1}])
    node.flush("web.clicks")
    node.produce("web.clicks", [{"id": 2, "page": {"path": "/"}}])

    assert spark.sql(f"SELECT id, page FROM {spark.catalog(node)}.web.clicks ORDER BY id") == [
        {"id": 1, "page": None},
        {"id": 2, "page": {"path": "/"}},
    ]


def test_kafka_column(node, spark):
    node.create("web.clicks", partitions=2)
    records = [("a", {"id": 1}), (None, {"id": 2})]
    node.produce("web.clicks", records, partition=1, timestamp=1_700_000_000_123)

    columns = "_kafka.partition, _kafka.offset, unix_millis(_kafka.timestamp) ms, string(_kafka.key) key"
    assert spark.sql(f"SELECT {columns} FROM {spark.catalog(node)}.web.clicks ORDER BY id") == [
        {"partition": 1, "offset": 0, "ms": 1_700_000_000_123, "key": "a"},
        {"partition": 1, "offset": 1, "ms": 1_700_000_000_123, "key": None},
    ]


# Iceberg's type, a JSON value, and the same value in Spark's SQL. Spark cannot read Iceberg's `time`.
PRIMITIVES = [
    ("boolean", True, "true"),
    ("int", -(2**31), "-2147483648"),
    ("long", 2**63 - 1, "9223372036854775807"),
    ("float", 1.5, "1.5F"),
    ("double", 0.1, "0.1D"),
    ("decimal(9,2)", "-1234567.89", "-1234567.89"),
    ("decimal(18,4)", "12345678901234.5678", "12345678901234.5678"),
    ("decimal(38,1)", f"-{'9' * 37}.9", f"-{'9' * 37}.9"),
    ("date", "1969-12-31", "DATE '1969-12-31'"),
    ("timestamp", "2026-03-04T05:06:07.123456", "TIMESTAMP_NTZ '2026-03-04 05:06:07.123456'"),
    ("timestamptz", "2026-03-04T05:06:07+02:00", "TIMESTAMP '2026-03-04 03:06:07'"),
    ("string", "żółw 🐢, and longer than a bound", "'żółw 🐢, and longer than a bound'"),
    ("uuid", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "'f79c3e09-677c-4bbd-a479-3f349cb785e7'"),
    ("fixed[3]", "AAH/", "X'0001FF'"),
    ("binary", "3q2+7w==", "X'DEADBEEF'"),
]


@pytest.mark.parametrize("warehouse", ["live", "lake"])
def test_every_primitive_type(node, spark, warehouse):
    columns = ", ".join(f"c{number} {kind}" for number, (kind, *_) in enumerate(PRIMITIVES))
    node.create("test.types", HELD | {"tarn.columns": f"id long, {columns}"})
    full = {f"c{number}": value for number, (_, value, *_) in enumerate(PRIMITIVES)}
    # Enough repeats for dictionary pages, with nulls between them.
    node.produce("test.types", [{"id": number} | (full if number % 2 else {}) for number in range(1000)])
    if warehouse == "lake":
        node.flush("test.types")

    table = f"{spark.catalog(node, warehouse)}.test.types"
    even, odd = (list(range(first, 1000, 2)) for first in (0, 1))
    for number, (kind, _, literal) in enumerate(PRIMITIVES):
        # The filter also reads the bounds, in the manifest and in the file.
        assert ids(spark, f"SELECT id FROM {table} WHERE c{number} = {literal}") == odd, kind
        assert ids(spark, f"SELECT id FROM {table} WHERE c{number} IS NULL") == even, kind


@pytest.mark.parametrize("warehouse", ["live", "lake"])
def test_nested_types(node, spark, warehouse):
    item = "struct<sku: string, extras: map<string, double>>"
    columns = (
        "id long, tags list<string>, grid list<list<int>>, counts map<string, long>, "
        f"cart struct<owner: struct<name: string>, items: list<{item}>>"
    )
    rows = [
        {
            "id": 1,
            "tags": ["a", None, ""],
            "grid": [[1, 2], [], None, [None, 3]],
            "counts": {"x": 1, "y": None},
            "cart": {"owner": {"name": "Ada"}, "items": [{"sku": "tea", "extras": {"gift": 0.5}}, None]},
        },
        {"id": 2, "tags": [], "grid": [[]], "counts": {}, "cart": {"owner": None, "items": []}},
        {"id": 3, "tags": None, "grid": None, "counts": None, "cart": None},
        {
            "id": 4,
            "tags": [None],
            "grid": [None],
            "counts": {"": 0},
            "cart": {"owner": {"name": None}, "items": [{"sku": None, "extras": None}]},
        },
    ]
    node.create("shop.carts", HELD | {"tarn.columns": columns})
    node.produce("shop.carts", rows)
    if warehouse == "lake":
        node.flush("shop.carts")

    table = f"{spark.catalog(node, warehouse)}.shop.carts"
    assert spark.sql(f"SELECT {', '.join(rows[0])} FROM {table} ORDER BY id") == rows


def test_partitioned_table_with_an_unpartitioned_tail(node, spark):
    def visits(numbers):
        return [
            {"id": n, "at": f"2026-01-0{1 + n % 3}T12:00:00Z", "country": ["de", None, "a/b=c", "us"][n % 4]}
            for n in numbers
        ]

    settings = {
        "tarn.columns": "id long, at timestamptz, country string",
        "tarn.partition-by": "day(at), bucket(2, id), country",
    }
    node.create("web.visits", HELD | settings)
    node.produce("web.visits", visits(range(240)))
    node.flush("web.visits")
    node.produce("web.visits", visits(range(240, 300)))
    lake, live = (f"{spark.catalog(node, name)}.web.visits" for name in ("lake", "live"))

    assert spark.sql(f"SELECT count(*) files, sum(record_count) rows FROM {lake}.files") == [
        {"files": 3 * 2 * 4, "rows": 240}
    ]
    filters = {
        "true": lambda n: True,
        "at >= '2026-01-02' AND at < '2026-01-03'": lambda n: n % 3 == 1,
        "country = 'a/b=c'": lambda n: n % 4 == 2,
        "country IS NULL": lambda n: n % 4 == 1,
        "id IN (7, 8, 9, 10, 277)": lambda n: n in (7, 8, 9, 10, 277),
    }
    for condition, holds in filters.items():
        assert ids(spark, f"SELECT id FROM {lake} WHERE {condition}") == list(filter(holds, range(240)))
        assert ids(spark, f"SELECT id FROM {live} WHERE {condition}") == list(filter(holds, range(300)))


@pytest.mark.local_only("Spark reads a path with Hadoop's file system")
def test_a_table_is_readable_from_its_metadata_file_with_tarn_stopped(node, spark):
    node.produce("web.clicks", [{"id": number, "page": f"/{number}"} for number in range(50)])
    node.flush("web.clicks")
    location = node.table("web.clicks", "lake").metadata_location
    node.stop()

    rows = spark.session.read.format("iceberg").load(location).select("id", "page").collect()
    assert sorted(map(tuple, rows)) == [(number, f"/{number}") for number in range(50)]
