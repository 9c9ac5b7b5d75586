"""Whatever happens to a node, a keyed table, its look-ups and its changelog equal a plain dictionary.

What happens is records, crashes, compactions, killed workers, expiry, rollbacks and other engines' writes.
A seed fixes the table's settings, the records and the steps. Where a kill lands is up to the clock.
"""

import json
import os
import random
import shutil
import signal
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pyarrow as pa
import pytest
import requests
from pyiceberg.expressions import In

from harness.keyed_model import Model, Rules, without_nulls
from harness.rewrites import Rewrite, rows_with_lineage

pytestmark = pytest.mark.filterwarnings(
    "ignore:Delete operation did not match", "ignore:Parquet writer option"
)

TOPIC = "shop.orders"
CHANGELOG = f"{TOPIC}__changelog"
COLUMNS = (
    "id long, shop string, version long, region string, at timestamptz, amount decimal(12,2), note string, "
    "tags list<string>, address struct<city: string, zip: int>, paid_at timestamptz, stocked int, "
    "views long, spent decimal(12,2), low int, high timestamptz, opener string, closer string"
)
TIMES = ("at", "paid_at", "high")
DECIMALS = ("amount", "spent")
OUTSIDE_COLUMNS = ("version", "region", "stocked", "views", "opener")
HOLD_MS = 600_000

GROUPS = {"paid_at": ("amount", "tags"), "stocked": ("region", "address")}
AGGREGATES = {
    "views": "sum",
    "spent": "sum",
    "low": "min",
    "high": "max",
    "opener": "first",
    "closer": "last",
}
# An odd number of these, so that each meets both format versions. Only Debezium's deletes have a sequence.
KINDS = {
    "replace": ("json", Rules()),
    "sequence": ("json", Rules(sequence="version")),
    "debezium": ("debezium", Rules(sequence="version")),
    "first": ("json", Rules("first")),
    "partial": ("json", Rules("partial")),
    "stitched": ("json", Rules("partial", None, GROUPS, AGGREGATES)),
    "stitched-sequence": ("json", Rules("partial", "version", GROUPS, AGGREGATES)),
}


@dataclass
class Plan:
    seed: int

    def __post_init__(self):
        chance = random.Random(f"plan {self.seed}")
        self.kind = list(KINDS)[self.seed % len(KINDS)]
        self.format, self.rules = KINDS[self.kind]
        self.format_version = 2 + self.seed % 2
        self.spills = self.seed % 3 == 0
        self.has_changelog = self.seed % 5 != 4
        self.keys = 3000 if self.spills else chance.choice([5, 40, 400])
        self.key_columns = chance.choice([("id",), ("shop", "id")])
        self.partitions = chance.choice([1, 3])
        self.flags = ("--set", "memory=16MiB") if self.spills else ()
        settings = {
            "tarn.format": self.format,
            "tarn.columns": COLUMNS,
            "tarn.key": ", ".join(self.key_columns),
            "tarn.partition-by": chance.choice([None, "region", "day(at)", "bucket(3, id), region"]),
            "tarn.commit-interval": "1h" if self.spills else chance.choice(["100ms", "1h"]),
            "tarn.changelog": str(self.has_changelog).lower(),
            "format-version": str(self.format_version),
            "write.parquet.row-group-size-bytes": "262144" if self.spills else None,
            "write.parquet.bloom-filter-enabled.column.id": chance.choice([None, "true"]),
            "tarn.sort-by": chance.choice([None, "views desc", "zorder(id, low)"]),
            "tarn.maintenance": chance.choice(["true", "false"]),
            "tarn.max-snapshots": chance.choice([None, "3"]),
        }
        self.settings = {name: value for name, value in settings.items() if value} | self.rules.settings()

    def __str__(self):
        return f"seed{self.seed}-{self.kind}-v{self.format_version}{'-spills' * self.spills}"


def canonical(row):
    """A row from any reader, as the model holds it."""
    if row is None:
        return None
    row = without_nulls({name: value for name, value in row.items() if name != "_kafka"})
    for name in row.keys() & TIMES:
        row[name] = datetime.fromisoformat(str(row[name])).astimezone(UTC)
    for name in row.keys() & DECIMALS:
        row[name] = Decimal(str(row[name]))
    return row


def to_json(value):
    return json.dumps(value, default=lambda v: v.isoformat() if isinstance(v, datetime) else float(v))


def literal(value):
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return "NULL" if value is None else str(value)


class Changes:
    """Random records. Values come from small sets, so that ties and changes that alter nothing are common."""

    def __init__(self, plan, chance):
        self.plan = plan
        self.chance = chance
        self.clock = 0  # Sequences and guards scatter around this.
        self.new_columns = []
        self.recent = []

    def key(self, number):
        return (number,) if len(self.plan.key_columns) == 1 else (["", "a", "é\"'"][number % 3], number // 3)

    def _time(self, hours):
        return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=hours, microseconds=hours)

    def _order(self):
        return self.clock + self.chance.randint(-4, 4)

    def _values(self):
        pick, between = self.chance.choice, self.chance.randint
        return {
            "region": pick(["north", "south", "a/b"]),
            "at": self._time(between(0, 5) * 12),
            "amount": Decimal(between(-3, 3) * 105) / 100,
            "note": pick(["", "x", "line\nend", self.chance.randbytes(150).hex()]),
            "tags": [pick("abc") for _ in range(between(0, 2))],
            "address": {"city": pick(["Oslo", "Lima"]), "zip": pick([None, 7])},
            "paid_at": self._time(self._order()),
            "stocked": self._order(),
            "views": between(-1, 2),
            "spent": Decimal(between(0, 2) * 10) / 100,
            "low": between(-50, 50),
            "high": self._time(between(0, 50)),
            "opener": pick("pq"),
            "closer": pick("pq"),
            **{name: pick(values) for name, values in self.new_columns},
        }

    def add_column(self):
        values = self.chance.choice([(1, 2), ("u", "v"), (True, False), (0.5, 1.5), ({"n": 1}, {"n": 2})])
        self.new_columns.append((f"new_{len(self.new_columns)}", values))

    def _fresh(self):
        chance = self.chance
        number = chance.randrange(
            chance.choice([self.plan.keys, min(self.plan.keys, 5)] + [self.plan.keys] * 3)
        )
        share = chance.choice([0.1, 0.5, 1])
        values = {name: value for name, value in self._values().items() if chance.random() < share}
        if chance.random() < 0.85:
            values["version"] = self._order()
        fields = {name: None if chance.random() < 0.1 else value for name, value in values.items()}
        return number, fields, chance.random() < 0.15

    def outside_rows(self):
        """Rows for another engine to write, by key. Each has only what an SQL literal can give."""
        rows = {}
        for _ in range(self.chance.choice([1, 5, 30])):
            number, fields, _ = self._fresh()
            key = self.key(number)
            row = {name: fields.get(name) for name in OUTSIDE_COLUMNS}
            rows[key] = row | dict(zip(self.plan.key_columns, key, strict=True))
        return rows

    def next(self):
        """A key's number, the other fields, and whether it is a delete. Some repeat an earlier one."""
        if self.recent and self.chance.random() < 0.15:
            return self.recent[-self.chance.randint(1, self.chance.choice([1, len(self.recent)]))]
        self.recent.append(self._fresh())
        return self.recent[-1]


class Run:
    def __init__(self, plan, start_node, spark=None):
        self.plan = plan
        self.spark = spark
        self.chance = random.Random(plan.seed)
        self.changes = Changes(plan, self.chance)
        self.model = Model(plan.rules)
        self.history = []  # Of (key, what happened); the key is None for a step.
        self.has_lost_index = False
        self.node = start_node(*plan.flags)
        self.node.create(TOPIC, plan.settings, plan.partitions)
        patient = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50, "retry.backoff.ms": 10}
        self.producer = self.node.producer({**patient, "batch.num.messages": 100, "log_level": 0})
        self.producer.list_topics(timeout=30)
        self.failures = []
        self.savepoints = {}  # The model's state at some snapshots, by their ids.
        self.rewrites = []  # Made, and not yet handed in.
        self.row_ids = {}  # In format 3: each key's, and the number of its versions when it had that.

    # Sending

    def _key_object(self, key):
        return dict(zip(self.plan.key_columns, key, strict=True))

    def _queue_change(self):
        number, fields, deletes = self.changes.next()
        key = self.changes.key(number)
        record = self._key_object(key) | fields
        if deletes and self.plan.format == "debezium":
            # Under a sequence a tombstone does nothing, or it would make a late delete win.
            value = self.chance.choice([{"op": "d", "before": record, "after": None}] * 3 + [None])
            if value:
                self.model.delete(key, fields.get("version"))
        elif deletes:
            self.model.delete(key)
            value = None
        else:
            self.model.upsert(key, record)
            value = {"op": "u", "before": None, "after": record} if self.plan.format == "debezium" else record
        text = value and to_json(value)
        self.history.append((key, text))
        is_bare = len(key) == 1 and self.chance.random() < 0.5
        key_text = to_json(key[0] if is_bare else self._key_object(key))
        self.producer.produce(TOPIC, text, key_text, number % self.plan.partitions, self._on_delivery)

    def _on_delivery(self, error, _):
        if error:
            self.failures.append(error)

    def _queue_changes(self):
        self.changes.clock += 1
        for _ in range(self.chance.choice([1, 10, 200, 2500 if self.plan.spills else 50])):
            self._queue_change()

    def _await_answers(self):
        assert self.producer.flush(60) == 0
        assert self.failures == []

    # Steps

    def send(self):
        self._queue_changes()
        self._await_answers()

    def add_column(self):
        self.changes.add_column()
        self.send()

    def flush(self):
        self.node.flush(TOPIC)
        self.check_rows("lake", self.node.rows(TOPIC, "lake"))
        self._note_commit()

    def kill(self):
        self.node.restart()

    def kill_under_load(self):
        self._queue_changes()
        self._queue_changes()
        time.sleep(self.chance.choice([0, 0.005, 0.02, 0.1]))
        self.node.restart()
        self._await_answers()

    def _stop_node(self):
        if self.has_lost_index:  # A node cannot commit, and says so, until it has the index again.
            assert self.node.get(f"/api/v1/tables/{TOPIC}", params={"wait_ms": 25_000}).json()["caught_up"]
        self.node.stop()

    def stop(self):
        self._stop_node()
        self.node.start()
        self.check_rows("lake", self.node.rows(TOPIC, "lake"))

    def delete_index(self):
        self.chance.choice([self.node.kill, self._stop_node])()
        shutil.rmtree(self.node.data / "index", ignore_errors=True)
        self.has_lost_index = True
        self.node.start()

    # Maintenance

    def _post(self, route, **body):
        return self.node.post(f"/api/v1/tables/{TOPIC}/{route}", json=body)

    def _lake(self):
        return self.node.table(TOPIC, "lake")

    def start_rewrite(self):
        def choose(inputs):
            inputs.sort(key=lambda each: len(each.rows))
            return self.chance.sample(inputs, self.chance.randint(1, len(inputs)))

        self.flush()
        if self.model.rows:
            self.rewrites.append(Rewrite(self.node, TOPIC, choose, self.chance.choice([None, self.chance])))

    def finish_rewrite(self):
        if not self.rewrites:
            self.start_rewrite()
            self.send()
        if self.rewrites:
            reply = self.rewrites.pop(self.chance.randrange(len(self.rewrites))).send()
            self.history.append((None, reply.text.strip()))
            assert reply.status_code in (200, 409), reply.text

    def _compact_during(self, step):
        """The answer, or None if the node went away first."""
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(self._post, "compact")
            time.sleep(self.chance.choice([0, 0.01, 0.03, 0.1]))
            step()
            with suppress(requests.ConnectionError):
                return answer.result()
        return None

    def compact(self):
        reply = self._compact_during(self.send)
        assert reply.ok, reply.text

    def compact_and_kill(self):
        self._compact_during(self.kill_under_load)

    def _kill_workers(self):
        for pid in self.node.workers():
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def compact_and_kill_workers(self):
        self._queue_changes()
        reply = self._compact_during(self._kill_workers)
        assert reply.ok or "signal 9" in reply.text, reply.text
        self._await_answers()

    def expire(self):
        self.flush()
        table = self._lake()
        old = [each.snapshot_id for each in table.snapshots() if each != table.current_snapshot()]
        if old:
            table.maintenance.expire_snapshots().by_ids(old[: self.chance.randint(1, len(old))]).commit()

    # Edits. Each starts a hold, so that the model knows which records are committed.

    def _hold(self, may_send=True):
        """Gives the committed state."""
        assert self._post("hold", duration_ms=HOLD_MS).ok
        state = self._note_commit()
        if may_send and self.chance.random() < 0.6:
            self.send()
        return state

    def _end_edit(self, state):
        self.model.edit(state)
        self.row_ids.clear()
        self.check_rows("lake", self.node.rows(TOPIC, "lake"), state.rows)
        if self.chance.random() < 0.2:
            self._take(self.chance.choice([self.kill, self.delete_index]))
        assert self._post("hold", duration_ms=0).ok

    def roll_back(self):
        self._hold()
        table = self._lake()
        known = [id for id in self.savepoints if table.snapshot_by_id(id)]
        if known:
            target = self.chance.choice(known)
            if self.chance.random() < 0.5:
                self.node.run("rollback", TOPIC, "--to", str(target))
            else:
                table.manage_snapshots().set_current_snapshot(snapshot_id=target).commit()
            self._end_edit(self.savepoints[target])

    def _write_by_pyiceberg(self, rows, dropped):
        table = self._lake()
        if not rows:
            table.delete(In("id", dropped))
            return
        arrow = pa.Table.from_pylist(rows, table.schema().as_arrow())
        if dropped:
            table.overwrite(arrow, In("id", dropped))
        else:
            table.append(arrow)

    def _write_by_spark(self, rows, dropped):
        name = f"{self.spark.catalog(self.node, 'lake')}.{TOPIC}"
        is_dropped = f"id IN ({', '.join(map(str, dropped))})"
        if not rows:
            self.spark.sql(f"DELETE FROM {name} WHERE {is_dropped}")
            return
        schema = self.spark.session.table(name).schema
        self.spark.session.createDataFrame(rows, schema).writeTo(name).append()

    def _write_by_sql(self, rows, dropped):
        """PyIceberg cannot write format 3."""
        if dropped:
            query = f"SELECT * FROM {TOPIC} WHERE id NOT IN ({', '.join(map(str, dropped))})"
            self.node.run("sql", query, "--into", TOPIC, "--overwrite", "all")
            return
        values = ", ".join(f"({', '.join(map(literal, row.values()))})" for row in rows)
        self.node.run("sql", f"FROM (VALUES {values}) AS given ({', '.join(rows[0])})", "--into", TOPIC)

    def write_from_outside(self):
        by_sql = not self.spark and self.plan.format_version == 3
        by_pyiceberg = not self.spark and not by_sql
        state = self._hold(may_send=not by_sql).copy()
        how = self.chance.choice(["append", "delete"] + ["overwrite"] * by_pyiceberg)
        added = {} if how == "delete" else self.changes.outside_rows()
        dropped = set() if how == "append" else {key[-1] for key in self.changes.outside_rows()}
        self.history.append((None, f"{how} of {added}, without the ids {dropped}"))
        write = self._write_by_sql if by_sql else self._write_by_pyiceberg
        (self._write_by_spark if self.spark else write)(list(added.values()), dropped)

        state.rows = {key: row for key, row in state.rows.items() if key[-1] not in dropped}
        kept = state.rows if by_sql and self.plan.rules.merge == "partial" else {}
        state.rows |= {key: without_nulls(kept.get(key, {}) | row) for key, row in added.items()}
        self._end_edit(state)

    # Readers

    def read_live(self):
        self.check_rows("live", self.node.rows(TOPIC))

    def read_sql(self):
        self.check_rows("tarn sql", self.node.sql(f"SELECT * FROM {TOPIC}"))

    def read_spark(self):
        self.check_rows("Spark", self.spark.sql(f"SELECT * FROM {self.spark.catalog(self.node)}.{TOPIC}"))

    def look_up(self):
        keys = [self.changes.key(number) for number in range(self.plan.keys + 2)]
        reply = self.node.post(f"/api/v1/tables/{TOPIC}/lookup", json=[self._key_object(key) for key in keys])
        assert reply.ok, reply.text
        found = {key: canonical(row) for key, row in zip(keys, reply.json(), strict=True) if row is not None}
        self.compare("the look-up", found, self.model.rows)
        assert self.has_lost_index or self.node.metrics()["tarn_index_rebuilds_total"] == 0

    def replay_changelog(self):
        if not self.plan.has_changelog:
            assert CHANGELOG not in self.producer.list_topics(timeout=30).topics
            return
        self.node.flush(TOPIC)
        messages = self.node.consume(CHANGELOG)
        versions = defaultdict(list)
        for message in messages:
            key, change = self._key_of(json.loads(message.key())), json.loads(message.value())
            before, after = canonical(change["before"]), canonical(change["after"])
            self.compare("a change's before", {key: before}, {key: (versions[key] or [None])[-1]})
            assert change["op"] == ("c" if before is None else "d" if after is None else "u")
            versions[key].append(after)
        self.compare("the changelog", versions, self.model.versions)
        assert self.node.table(CHANGELOG).scan().count() == len(messages)

    # Checking

    def _key_of(self, row):
        return tuple(row[name] for name in self.plan.key_columns)

    def _note_commit(self):
        """For when every record is committed."""
        state, table = self.model.commit(), self._lake()
        if head := table.current_snapshot():
            self.savepoints[head.snapshot_id] = state
        if self.plan.format_version == 3:
            self.check_row_ids({self._key_of(row): row["_row_id"] for row in rows_with_lineage(table)})
        return state

    def check_row_ids(self, found):
        """A row keeps its id until it is deleted, and shares it with none."""
        versions = self.model.versions
        kept = {key: id for key, (id, count) in self.row_ids.items() if None not in versions[key][count:]}
        self.compare("a row id", {key: found.get(key) for key in kept}, kept)
        assert len(set(found.values())) == len(found)
        self.row_ids = {key: (id, len(versions[key])) for key, id in found.items()}

    def check_rows(self, reader, rows, expected=None):
        expected = self.model.rows if expected is None else expected
        found = defaultdict(list)
        for row in rows:
            found[self._key_of(row)].append(canonical(row))
        self.compare(reader, found, {key: [row] for key, row in expected.items()})

    def compare(self, reader, found, expected):
        """Fails with the story of the wrong key that has the shortest."""
        wrong = {key for key in found.keys() | expected.keys() if found.get(key) != expected.get(key)}
        if wrong:
            key = min(wrong, key=lambda key: (len(self.model.versions.get(key, ())), key))
            story = "\n".join(f"  {what}" for whose, what in self.history if whose in (key, None))
            pytest.fail(
                f"{reader} is wrong for {len(wrong)} keys, among them {key}\nsettings: {self.plan.settings}\n"
                f"{story}\nfound:    {found.get(key)}\nexpected: {expected.get(key)}"
            )

    def _take(self, step):
        self.history.append((None, step.__name__))
        step()

    def play(self, steps):
        readers = [self.read_live, self.read_sql, self.look_up] + [self.read_spark] * bool(self.spark)
        faults = [self.kill, self.kill_under_load, self.stop, self.delete_index]
        faults += [self.compact_and_kill, self.compact_and_kill_workers]
        upkeep = [self.start_rewrite, self.finish_rewrite, self.finish_rewrite, self.compact, self.expire]
        edits = [self.roll_back, self.write_from_outside] * 2
        choices = [self.send] * 8 + [self.flush] * 2 + [self.add_column, self.replay_changelog]
        self._take(self.send)
        for _ in range(steps):
            self._take(self.chance.choice(choices + readers + faults + upkeep + edits))
        for step in [self.send, *readers, self.flush, *readers, self.replay_changelog]:
            self._take(step)


@pytest.mark.parametrize("plan", [Plan(seed) for seed in range(len(KINDS))], ids=str)
def test_table_equals_model(start_node, plan):
    Run(plan, start_node).play(18)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("plan", [Plan(seed) for seed in range(100, 100 + 2 * len(KINDS))], ids=str)
def test_table_equals_model_for_longer(start_node, plan):
    Run(plan, start_node).play(50)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("plan", [Plan(seed) for seed in range(200, 200 + len(KINDS))], ids=str)
def test_table_equals_model_in_spark(start_node, spark, plan):
    Run(plan, start_node, spark).play(25)
