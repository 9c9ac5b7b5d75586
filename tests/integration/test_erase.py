"""After `tarn erase` no stored byte has the person, and everything else is as it was."""

import json
import random

import pyarrow as pa
import pytest
from kafka import KafkaConsumer, TopicPartition
from pyiceberg.types import StringType

from harness import files, replay
from harness.node import wait_until
from harness.remains import holders
from harness.security import add_user, secure
from harness.traffic import BUSY_TABLE, Traffic, check_keyed

# As the greatest value it is in column bounds, which are cut to 16 characters.
MARKER = "zzqx7person"
WHERE = f"email = '{MARKER}'"
QUICK = ("--set", "live.lease=200ms")
CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]


def person(number, email=None, **more):
    return {"id": number, "email": email or f"user{number}", "note": f"note {number} " * 3, **more}


def records(node, topic):
    return [
        (m.partition(), m.offset(), m.timestamp(), m.key(), m.value(), m.headers())
        for m in node.consume(topic)
    ]


def without_marker(items):
    return [item for item in items if MARKER not in repr(item)]


def history(node, topic):
    """The rows of each snapshot, as PyIceberg reads them."""
    table = node.table(topic, "lake")
    return {
        each.snapshot_id: sorted(table.scan(snapshot_id=each.snapshot_id).to_arrow().to_pylist(), key=repr)
        for each in table.snapshots()
    }


def start_erasing(node, topic, where=WHERE):
    return json.loads(node.run("erase", topic, "--where", where, "--no-wait", "--json"))["job"]


def await_job(node, name):
    def finished():
        job = node.get(f"/api/v1/jobs/{name}").json()
        assert job["state"] != "failing", job["last_error"]
        return job["details"] if job["state"] == "done" else None

    return wait_until(finished, timeout=300)


def erase(node, topic, where=WHERE):
    return await_job(node, start_erasing(node, topic, where))


def count(node, topic, where=WHERE):
    reply = node.post(f"/api/v1/tables/{topic}/erase", json={"where": where, "dry_run": True}, timeout=300)
    assert reply.ok, reply.text
    return reply.json()


@pytest.mark.unmaintained
def test_an_append_table_loses_the_rows_everywhere_and_keeps_all_else(start_node):
    node = start_node(*QUICK)
    node.create("t", {"tarn.format": "json"}, partitions=2)
    node.produce("other", [person(1)])
    for round, codec in enumerate(CODECS):
        people = [person(100 * round + n, MARKER if n in (0, 7, 29) else None) for n in range(30)]
        settings = {"compression.type": codec, "linger.ms": 100}
        node.produce("t", people, settings, partition=round % 2, headers={"h": b"v"})
        if round % 2:
            node.run("tag", "t", f"tag{round}")
    node.produce("t", [person(900, MARKER)], partition=0)  # a whole batch, and the last
    node.produce("t", [f'{{"email": "{MARKER}", broken', '{"email": "user1", broken'], partition=1)
    node.rows("t")  # a live tail
    topics = ("t", "t__dead_letters", "other")
    before = [records(node, topic) for topic in topics]
    rows, snapshots = node.rows("t"), history(node, "t")
    expected = {"rows": 16, "records": 17, "dead_letters": 1}
    assert count(node, "t")["found"].items() >= expected.items()
    assert {"journal", "store"} == {name.split("/")[0] for name in holders(node, MARKER)}

    printed = node.run("erase", "t", "--where", WHERE)

    assert "the last copy within reach was gone" in printed and "16 rows" in printed and "Backups" in printed
    assert holders(node, MARKER) == []
    for _ in range(2):
        assert [records(node, topic) for topic in topics] == [without_marker(each) for each in before]
        assert node.rows("t") == without_marker(rows)
        node.restart()
    after = history(node, "t")
    assert all(after[number] == without_marker(old) for number, old in snapshots.items())
    assert node.sql("SELECT count(*) AS n FROM t", "--tag", "tag1") == [{"n": 54}]
    assert node.get("/api/v1/tables/t").json()["rows"] == len(rows) - 16
    assert "16 rows" in node.run("jobs", "show", "erase:t:1")

    node.produce("t", [person(901)], partition=0)
    consumer = KafkaConsumer(bootstrap_servers=node.kafka)
    consumer.assign([TopicPartition("t", 0)])
    consumer.seek(TopicPartition("t", 0), 60)  # It has zstd, but not snappy.
    offsets = []
    wait_until(
        lambda: offsets.extend(m.offset for got in consumer.poll(100).values() for m in got) or 91 in offsets
    )
    consumer.close()
    assert offsets == [n for n in range(60, 92) if n % 30 not in (0, 7, 29) or n == 91]


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "3"])
def test_a_keyed_table_loses_every_version_of_the_keys(start_node, version):
    node = start_node(*QUICK)
    settings = {
        "tarn.key": "id",
        "tarn.sequence": "v",
        "format-version": version,
        "tarn.maintenance": "false",
    }
    node.create("k", settings)
    node.produce("k", [person(n, v=1) for n in range(20)] + [person(20, "before" + MARKER, v=1)])
    node.flush("k")
    # 20 has another address at first, 21 is deleted, and 22 passes to somebody else.
    node.produce("k", [person(n, MARKER, v=2) for n in (20, 21, 22)] + [person(n, v=2) for n in (3, 23, 24)])
    node.run("tag", "k", "early")
    node.produce("k", [("21", None), person(22, v=3), person(23, v=3), ("5", None)])
    node.run("compact", "k")
    node.produce("k", [person(25, MARKER, v=1), ("25", None), person(24, v=4)])  # 25 never reaches a file
    node.produce("k", [{"email": MARKER}, ("20", "not JSON, of " + MARKER[::-1])])
    rows = [row for row in node.sql("FROM k ORDER BY id") if row["id"] != 20]
    early = without_marker(node.sql("FROM k ORDER BY id", "--tag", "early"))
    assert "index" in {name.split("/")[0] for name in holders(node, MARKER)}

    found = erase(node, "k")["found"]

    assert found.items() >= {"rows": 1, "kept_keys": 1, "dead_letters": 2}.items()
    assert holders(node, MARKER) == [] and holders(node, MARKER[::-1]) == []
    assert node.sql("FROM k ORDER BY id") == rows
    assert node.sql("FROM k ORDER BY id", "--tag", "early") == early
    assert not {m.key() for m in node.consume("k")} & {b"20", b"21", b"25"}
    # The index and the other keys' tombstones still work.
    node.produce("k", [person(5, v=0), person(23, "new", v=9), person(20, "again", v=0)])
    node.run("compact", "k")
    emails = {row["id"]: row["email"] for row in rows} | {23: "new", 20: "again"}
    assert {row["id"]: row["email"] for row in node.rows("k")} == emails


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "3"])
def test_a_key_that_names_a_partition_leaves_no_folder_or_tombstone(start_node, version):
    node = start_node(*QUICK)
    settings = {
        "tarn.key": "email",
        "tarn.sequence": "id",
        "tarn.partition-by": "email",
        "format-version": version,
    }
    node.create("k", settings)
    for round in range(2):
        node.produce("k", [person(round, email) for email in ("ann", MARKER, "bob")])
        node.flush("k")
    node.produce("k", [(MARKER, None), ("bob", None)])
    node.flush("k")
    assert any(name.endswith(".tombstones") for name in holders(node, MARKER))
    erase(node, "k")
    assert holders(node, MARKER) == []
    node.produce("k", [person(0, "bob")])
    assert [(row["id"], row["email"]) for row in node.rows("k")] == [(1, "ann")]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize("remote", [False, True])
def test_under_traffic_with_offloaded_records_and_a_kill_in_every_stage(request, keyed, remote):
    s3 = request.getfixturevalue("s3") if remote else None
    start = request.getfixturevalue("start_s3_node" if remote else "start_node")
    node = start(*QUICK, "--set", "journal.hot-bytes=2MiB")
    node.create("t", BUSY_TABLE | ({"tarn.key": "id"} if keyed else {}))
    noise = random.Random(1)
    for first in range(0, 1500, 100):
        people = (person(n, MARKER if n % 97 == 0 else None) for n in range(first, first + 100))
        node.produce(
            "t", [each | {"note": noise.randbytes(1000).hex()} for each in people], {"batch.size": 30000}
        )
    wait_until(lambda: any("offloaded/" in name for name in holders(node, MARKER, s3)), timeout=120)
    before = records(node, "t")

    with Traffic(node, "t", lambda n: person(1 + n % 90 if keyed else 2000 + n, note=str(n)), 0.1) as traffic:
        name = start_erasing(node, "t")
        killed = set()

        def is_done():
            details = node.get(f"/api/v1/jobs/{name}").json()["details"]
            if details["stage"] not in killed:
                killed.add(details["stage"])
                node.restart()
            return details["done"]

        wait_until(is_done, timeout=600)

    assert {"table", "leases"} <= killed
    assert holders(node, MARKER, s3) == []
    after = records(node, "t")
    assert after[: len(after) - traffic.count] == without_marker(before)
    sent = [json.loads(record[4]) for record in after]
    if keyed:
        check_keyed(node, "t", list({row["id"]: row for row in sent}.values()), absent=(0, 97))
    else:
        assert [row["id"] for row in node.rows("t")] == [row["id"] for row in sent]


@pytest.mark.slow
def test_replayed_batches_torn_tails_and_aborted_records_go_too(start_node):
    node = start_node(*QUICK)
    replay.create(node, "old")
    node.produce("old", [person(1), person(2, MARKER), person(3)])
    replay.expire(node, "old")
    node.create("t")
    producer = node.producer({"transactional.id": "x"})
    producer.init_transactions()
    for number, end in enumerate([producer.abort_transaction, producer.commit_transaction]):
        producer.begin_transaction()
        for email in (MARKER, None):
            producer.produce("t", json.dumps(person(number, email)).encode())
        producer.flush()
        end()
    node.kill()
    with max((node.data / "journal").glob("*.log")).open("ab") as segment:
        segment.write(json.dumps(person(9, MARKER)).encode())
    node.start()
    assert len(node.consume("old")) == 3
    assert any(name.endswith(".torn") for name in holders(node, MARKER))

    for name in [start_erasing(node, topic) for topic in ("old", "t")]:
        await_job(node, name)

    assert holders(node, MARKER) == []
    assert [m.offset() for m in node.consume("old")] == [0, 2]
    assert [m.offset() for m in node.consume("t", {"isolation.level": "read_uncommitted"})] == [1, 4]
    assert [m.offset() for m in node.consume("t")] == [4]


@pytest.mark.slow
@pytest.mark.unmaintained
def test_other_engines_files_branches_and_old_columns(start_node):
    node = start_node(*QUICK)
    node.produce(
        "t", [{"id": n, "mail": MARKER if n == 1 else "x", "phone": n, "old": f"o{n}"} for n in range(3)]
    )
    node.flush("t")
    node.run("alter", "t", "--rename", "mail", "email", "--drop", "old")
    table = node.table("t", "lake")
    schema = table.schema().as_arrow()
    table.append(pa.Table.from_pylist([{"id": 3, "email": MARKER}, {"id": 4, "email": "y"}], schema))
    table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "side").commit()
    table.append(pa.Table.from_pylist([{"id": 5, "email": MARKER}, {"id": 6}], schema), branch="side")
    table.delete("id = 4")
    node.run("alter", "t", "--retype", "email", "binary")
    stale = node.table("t", "lake")
    snapshots = history(node, "t")

    erase(node, "t")

    assert holders(node, MARKER) == []
    after = history(node, "t")
    assert all(after[number] == without_marker(old) for number, old in snapshots.items())
    assert files.stored_files(node.table("t", "lake")) <= files.named_files(node.table("t", "lake"))
    assert stale.current_snapshot().snapshot_id != node.table("t", "lake").current_snapshot().snapshot_id


@pytest.mark.unmaintained
def test_a_bad_condition_is_refused_and_leaves_no_trace(node):
    node.produce("t", [person(1)])
    for where, words in [
        (f"emial = '{MARKER}'", "emial"),
        (f"email = '{MARKER}'; DROP TABLE t", "statement"),
        ("id", "true or false"),
        ("true", "name the columns"),
        ("id IN (SELECT 1 FROM read_text('x'))", "one row"),
        ("id = 1 UNION SELECT * FROM t", "one row"),
    ]:
        assert words in node.cli("erase", "t", "--where", where, status=1).stderr, where
    node.cli("erase", "t", status=2)
    assert "erase:" not in node.run("jobs")
    assert holders(node, MARKER) == []


@pytest.mark.slow
def test_it_names_what_it_cannot_reach_and_waits_for_an_open_transaction(start_node):
    node = start_node(*QUICK)
    node.produce("t", [person(0, MARKER)])
    node.run("drop", "t")
    node.produce("t", [person(1, MARKER), person(2)])
    node.run("pipeline", "copy", "--from", "t", "--into", "u", "--sql", "SELECT id, email FROM t")
    wait_until(lambda: len(node.sql("FROM u")) == 2, timeout=120)
    remedies = " ".join(each["remedy"] for each in count(node, "t")["unreached"])
    assert "tarn erase u --where" in remedies and "tarn undrop t" in remedies and MARKER not in remedies

    producer = node.producer({"transactional.id": "x", "transaction.timeout.ms": 600000})
    producer.init_transactions()
    producer.begin_transaction()
    producer.produce("t", json.dumps(person(3, MARKER)).encode())
    producer.flush()
    name = start_erasing(node, "t")
    wait_until(lambda: "an open transaction" in node.run("jobs", "show", name), timeout=120)
    producer.commit_transaction()
    assert await_job(node, name)["found"]["rows"] == 2

    node.run("undrop", "t", "--as", "before")
    wait_until(lambda: node.get("/api/v1/jobs/copy").json()["details"].get("lag_records") == 0, timeout=120)
    for name in [start_erasing(node, topic) for topic in ("u", "before")]:
        await_job(node, name)
    assert holders(node, MARKER) == []


@pytest.mark.slow
@pytest.mark.timeout(400)
def test_a_tables_administrator_recovers_and_erases_and_the_audit_has_no_condition(start_node):
    node = secure(start_node(*QUICK))
    ada = add_user(node, "ada", "read,write,admin web.*")
    ada.create("web.t", {"tarn.format": "avro"})
    ada.produce("web.t", [person(1), person(2, MARKER)])
    ada.flush("web.t")
    ada.run("alter", "web.t", "--set", "tarn.format=json")
    assert "2 became rows" in ada.run("redrive", "web.t")
    ada.run("drop", "web.t")
    ada.run("undrop", "web.t")
    add_user(node, "bob", "read,write web.*").cli("erase", "web.t", "--where", WHERE, status=1)
    ada.cli("erase", "web.t", "--where", f"missing = '{MARKER}'", status=1)

    erase(ada, "web.t")
    assert ada.sql("SELECT id FROM web.t") == [{"id": 1}]
    assert "erase" in str(node.sql("FROM _tarn.audit"))
    assert holders(node, MARKER) == []


@pytest.mark.slow
@pytest.mark.unmaintained
@pytest.mark.parametrize("change", ["format", "columns"])
def test_rows_stay_whose_records_only_seem_to_match_after_a_change(start_node, change):
    node = start_node(*QUICK)
    node.produce("t", [*map(person, range(5)), {"id": 5, "note": MARKER}])
    node.flush("t")
    column = "email"
    if change == "format":
        node.run("alter", "t", "--set", "tarn.format=raw")
    else:
        column = "former_email"
        node.table("t", "lake").update_schema().rename_column("email", column).commit()
        node.table("t", "lake").update_schema().add_column("email", StringType()).commit()
    before = records(node, "t")
    expected = {"rows": 1, "records": 1}.items()
    assert count(node, "t", f"{column} IS NULL")["found"].items() >= expected

    assert erase(node, "t", f"{column} IS NULL")["found"].items() >= expected

    assert [row["id"] for row in node.rows("t")] == list(range(5))
    assert records(node, "t") == before[:5] and holders(node, MARKER) == []
