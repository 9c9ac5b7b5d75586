"""Spark writes to tables while a producer does. It is right, or gets an ordinary conflict."""

import contextlib

import pytest

from harness import wait_until
from harness.traffic import BUSY_TABLE, Traffic, changes, check_keyed, filled

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

# Rows below FIRST_BUSY_ID change only through Spark, though they share files with the producer's.
FIRST_BUSY_ID = 1000
BUSY_KEYS = 40
CONFLICTS = ("ValidationException", "CommitFailedException")
SERIALS = iter(range(1000))


class Orders:
    """A table under traffic, and a model of the rows that the producer leaves alone."""

    def __init__(self, node, spark, is_keyed, settings=None):
        self.node, self.spark, self.is_keyed = node, spark, is_keyed
        self.name = f"{spark.catalog(node, 'lake')}.shop.orders"
        shape = {"tarn.columns": "id long, part int, v long, note string", "tarn.partition-by": "part"}
        key = {"tarn.key": "id"} if is_keyed else {}
        node.create("shop.orders", {**BUSY_TABLE, **shape, **key, **(settings or {})})
        self.quiet = {id: {"id": id, "part": id % 3, "v": 0} for id in range(12)}
        node.produce("shop.orders", [*self.quiet.values(), self.record(0) | {"id": 12}])
        self.quiet[12] = self.record(0) | {"id": 12}
        node.flush("shop.orders")
        self.traffic = Traffic(node, "shop.orders", self.record, pause=0.05)
        self.first_kept = 0  # the producer's first record that no overwrite has removed

    def record(self, number):
        id = FIRST_BUSY_ID + (number % BUSY_KEYS if self.is_keyed else number)
        return {"id": id, "part": id % 2, "v": number}

    def sql(self, statement):
        return self.spark.sql(statement.format(t=self.name))

    def attempt(self, statement):
        """Whether it succeeded. Any failure must be a conflict."""
        try:
            self.sql(statement)
        except Exception as error:
            if not any(conflict in str(error) for conflict in CONFLICTS):
                raise
            return False
        return True

    @contextlib.contextmanager
    def held(self):
        self.node.run("hold", "shop.orders", "--for", "5m")
        self.traffic.advance()
        yield
        self.node.flush("shop.orders")

    def run(self, statement, is_held):
        with self.held() if is_held else contextlib.nullcontext():
            succeeded = self.attempt(statement)
        assert succeeded or not is_held, "a conflict under a hold"
        return succeeded

    def check(self):
        busy = map(self.record, range(self.first_kept, self.traffic.count))
        expected = {row["id"]: row for row in (*self.quiet.values(), *busy)}
        in_order = [filled(expected[id]) for id in sorted(expected)]
        self.node.flush("shop.orders")
        assert [filled(row) for row in self.sql("SELECT * FROM {t} ORDER BY id")] == in_order
        assert [filled(row) for row in self.node.sql("FROM shop.orders ORDER BY id")] == in_order
        if not self.is_keyed:
            return
        check_keyed(self.node, "shop.orders", in_order, tuple(set(range(100)) - set(expected)))
        for event in changes(self.node, "shop.orders"):
            if event["op"] == "u" and event["after"]["id"] >= FIRST_BUSY_ID:
                assert event["after"]["v"] > event["before"]["v"], "an old row came back"


both_kinds = pytest.mark.parametrize("is_keyed", [False, True], ids=["append", "keyed"])


@both_kinds
def test_insert_and_overwrite(node, spark, is_keyed):
    orders = Orders(node, spark, is_keyed)
    with orders.traffic:
        orders.sql("INSERT INTO {t} (id, part, v) VALUES (50, 0, 1), (51, 2, 1)")
        orders.quiet |= {50: {"id": 50, "part": 0, "v": 1}, 51: {"id": 51, "part": 2, "v": 1}}
        if is_keyed:
            orders.sql("INSERT INTO {t} (id, part, v) VALUES (1, 0, 7)")
            orders.quiet[1] = {"id": 1, "part": 0, "v": 7}
        for id, is_held in ((60, False), (61, True)):
            if orders.run(f"INSERT OVERWRITE {{t}} PARTITION (part = 2) (id, v) VALUES ({id}, 2)", is_held):
                orders.quiet = {id: row for id, row in orders.quiet.items() if row["part"] != 2}
                orders.quiet[id] = {"id": id, "part": 2, "v": 2}
    orders.check()


@both_kinds
def test_an_overwrite_of_everything_leaves_the_records_that_came_during_the_hold(node, spark, is_keyed):
    orders = Orders(node, spark, is_keyed)
    with orders.traffic, orders.held():
        orders.first_kept = orders.sql("SELECT max(v) + 1 AS v FROM {t}")[0]["v"]
        orders.sql("INSERT OVERWRITE {t} (id, part, v) VALUES (3, 0, 5), (70, 1, 5)")
        orders.quiet = {3: {"id": 3, "part": 0, "v": 5}, 70: {"id": 70, "part": 1, "v": 5}}
    orders.check()


@pytest.mark.parametrize(
    ("is_keyed", "mode", "version"),
    [
        (False, "copy-on-write", 2),
        (True, "copy-on-write", 2),
        (True, "merge-on-read", 2),
        (True, "merge-on-read", 3),
    ],
)
def test_merge_and_delete(node, spark, is_keyed, mode, version):
    modes = {f"write.{command}.mode": mode for command in ("merge", "delete")}
    orders = Orders(node, spark, is_keyed, {"format-version": str(version), **modes})
    with orders.traffic:
        for step, is_held in enumerate((False, True)):
            updated, removed, added, deleted = step, 2 + step, 80 + step, 6 + step
            merge = f"""MERGE INTO {{t}} t
                USING (SELECT explode(array({updated}, {removed}, {added})) AS id) s
                ON t.id = s.id
                WHEN MATCHED AND s.id = {removed} THEN DELETE
                WHEN MATCHED THEN UPDATE SET v = t.v + 1, note = 'merged'
                WHEN NOT MATCHED THEN INSERT (id, part, v) VALUES (s.id, 1, 9)"""
            if orders.run(merge, is_held):
                orders.quiet[updated] |= {"v": 1, "note": "merged"}
                orders.quiet[added] = {"id": added, "part": 1, "v": 9}
                del orders.quiet[removed]
            if orders.run(f"DELETE FROM {{t}} WHERE id = {deleted}", is_held):
                del orders.quiet[deleted]
        orders.traffic.advance()
    orders.check()


@both_kinds
def test_rewrite_data_files(node, spark, is_keyed):
    orders = Orders(node, spark, is_keyed, {"tarn.maintenance": "false"})
    catalog = orders.name.split(".")[0]
    call = f"CALL {catalog}.system.rewrite_data_files('shop.orders', options => map('rewrite-all', 'true'))"
    with orders.traffic:
        assert orders.run(call, is_held=False) or is_keyed, "appends conflict with no rewrite"
        orders.run(call, is_held=True)
        orders.traffic.advance()
    orders.check()
    assert "replace" in {row["operation"] for row in orders.sql("SELECT operation FROM {t}.snapshots")}


@both_kinds
def test_time_travel_and_rollback(node, spark, is_keyed):
    orders = Orders(node, spark, is_keyed)
    node.run("tag", "shop.orders", "before")
    snapshot = node.table("shop.orders", "lake").current_snapshot()
    before = sorted(orders.quiet.values(), key=lambda row: row["id"])
    with orders.traffic:
        orders.run("DELETE FROM {t} WHERE id < 5", is_held=True)
        moment = f"timestamp_millis({snapshot.timestamp_ms})"
        for version in (
            f"VERSION AS OF {snapshot.snapshot_id}",
            "VERSION AS OF 'before'",
            f"TIMESTAMP AS OF {moment}",
        ):
            assert [filled(row) for row in orders.sql(f"SELECT * FROM {{t}} {version} ORDER BY id")] == before
        with orders.held():
            orders.first_kept = orders.sql("SELECT max(v) + 1 AS v FROM {t}")[0]["v"]
            catalog = orders.name.split(".")[0]
            orders.sql(f"CALL {catalog}.system.rollback_to_snapshot('shop.orders', {snapshot.snapshot_id})")
    orders.check()


@both_kinds
def test_a_streaming_read_from_a_snapshot(node, spark, tmp_path, is_keyed):
    """A keyed table streams through its changelog. Compactions meanwhile add nothing."""
    orders = Orders(node, spark, is_keyed)
    suffix, column = ("__changelog", "after.v") if is_keyed else ("", "v")
    node.flush(f"shop.orders{suffix}")
    start_ms = node.table(f"shop.orders{suffix}", "lake").current_snapshot().timestamp_ms + 1
    sink = f"streamed_{next(SERIALS)}"
    with orders.traffic:
        reader = spark.session.readStream.format("iceberg").option("stream-from-timestamp", start_ms)
        writer = reader.load(orders.name + suffix).selectExpr(f"{column} AS v").writeStream.format("memory")
        writer = writer.queryName(sink).option("checkpointLocation", str(tmp_path / "checkpoints"))
        query = writer.trigger(processingTime="500 milliseconds").start()
        try:
            wait_until(lambda: query.exception() or spark.sql(f"SELECT v FROM {sink} LIMIT 1"), 120)
            node.run("compact", f"shop.orders{suffix}")
            orders.traffic.advance()
        except BaseException:
            query.stop()
            raise
    try:
        node.flush("shop.orders")
        node.flush(f"shop.orders{suffix}")
        query.processAllAvailable()
    finally:
        query.stop()
    assert sorted(row["v"] for row in spark.sql(f"SELECT v FROM {sink}")) == list(range(orders.traffic.count))


def test_a_table_that_spark_creates_is_a_topic(node, spark):
    lake = spark.catalog(node, "lake")
    spark.sql(f"CREATE NAMESPACE {lake}.web")
    spark.sql(f"""CREATE TABLE {lake}.web.visits
        (id BIGINT NOT NULL, seen TIMESTAMP, geo STRUCT<x: INT NOT NULL>)
        USING iceberg PARTITIONED BY (days(seen))""")
    spark.sql(f"INSERT INTO {lake}.web.visits (id) VALUES (1)")
    good = {"id": 2, "seen": "2024-05-06T07:08:09Z", "geo": {"x": 3}, "page": "/"}
    node.produce("web.visits", [good, {"page": "/"}, {"id": 4, "geo": {}}])
    node.flush("web.visits")
    spark.sql(f"CREATE TABLE {lake}.web.copy USING iceberg AS SELECT * FROM {lake}.web.visits")
    node.produce("web.copy", [{"id": 5}])

    copy = spark.sql(
        f"SELECT id, day(seen) AS day, geo.x, page FROM {spark.catalog(node)}.web.copy ORDER BY id"
    )
    assert list(map(filled, copy)) == [{"id": 1}, {"id": 2, "day": 6, "x": 3, "page": "/"}, {"id": 5}]
    assert [row["reason"] for row in node.rows("web.visits__dead_letters")] == ["missing_value"] * 2
    assert len(node.consume("web.visits")) == 3
