"""`tarn mirror`, with a second node as the source. test_mirror_kafka.py has Apache Kafka."""

import json
import os
import signal
import struct
import threading
from pathlib import Path

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from harness import wait_until
from harness.mirroring import (
    assert_same,
    bounds,
    commit,
    delete_before,
    job,
    position,
    produce_awkward,
    records,
    wait_level,
    wait_trouble,
)
from harness.mocks import Answer, Mock, forward
from harness.schemas import avro_body, frame, record, register

pytestmark = pytest.mark.unmaintained

PROMOTE = ("mirror", "old", "--promote", "--quiet-for", "0")


@pytest.fixture
def source(start_node):
    return start_node()


def send(node, topic, *numbers):
    return node.post(f"/api/v1/tables/{topic}/records", data="\n".join(json.dumps({"n": n}) for n in numbers))


def setting(node, topic, name):
    admin = node.admin()
    [found] = admin.describe_configs([ConfigResource("topic", topic)]).values()
    return found.result(30)[name].value


def test_records_keep_their_offsets_and_all_their_parts(source, node):
    source.create("shop.orders", {"retention.ms": "-1"}, partitions=3)
    source.create("shop.stamped", {"message.timestamp.type": "LogAppendTime"})
    source.produce("shop.orders", [b"gone"] * 5, partition=0)
    produce_awkward(source, "shop.orders")
    delete_before(source, "shop.orders", 5)
    source.produce("shop.orders", [os.urandom(900_000)] * 6, partition=2)
    for n in range(3):
        source.produce("shop.stamped", [{"n": n}] * 2)
    for other in ["shop.secret", "web.clicks"]:
        send(source, other, 1)

    define = ("mirror", "old", source.kafka, "--topics", "shop.*", "--exclude", "*.secret")
    plan = json.loads(node.run(*define, "--dry-run", "--json"))
    assert {topic["name"]: topic["lag_records"] for topic in plan["topics"]} == {
        "shop.orders": 106,
        "shop.stamped": 6,
    }
    assert node.get("/api/v1/jobs").json() == {"jobs": []}

    assert node.run(*define) == "old: created\n"
    assert_same(node, source, "shop.orders", "shop.stamped")
    assert bounds(node, "shop.orders") == [(5, 105), (0, 0), (0, 6)]
    assert sorted(node.get("/api/v1/mirrors/old/topics").json()) == ["shop.orders", "shop.stamped"]
    assert setting(node, "shop.orders", "retention.ms") == "-1"
    places = [(row["_kafka"]["partition"], row["_kafka"]["offset"]) for row in node.rows("shop.orders")]
    assert places == [found[:2] for found in records(source, "shop.orders")]
    assert "librdkafka" not in Path(f"/proc/{node.pid}/maps").read_text()

    wait_until(lambda: job(node)["details"]["lag_records"] == 0)
    assert (job(node)["state"], job(node)["lag_ms"]) == ("running", 0)
    assert "2 topics, 0 offsets behind" in node.run("jobs")
    assert node.metrics()['tarn_mirror_lag_records{name="old"}'] == 0
    assert node.run(*define) == "old: unchanged\n"
    assert "--replace" in node.cli(*define[:5], status=1).stderr
    assert node.run(*define[:5], "--replace") == "old: replaced\n"
    assert_same(node, source, "shop.secret", "shop.orders")


def test_it_follows_new_topics_partitions_and_configs(source, node):
    send(source, "a", 1)
    node.run("create", "b", "--key", "n")
    node.run("mirror", "old", source.kafka, "--set", "retention.bytes=1000000")
    wait_level(node, source, "a")
    send(source, "b", 1, 1, 2)
    admin = source.admin()
    admin.create_partitions([NewPartitions("a", 2)])["a"].result(30)
    times = ("retention.ms", "min.compaction.lag.ms", "max.compaction.lag.ms")
    changes = [
        ConfigEntry(name, "7200000", incremental_operation=AlterConfigOpType.SET)
        for name in (*times, "retention.bytes")
    ]
    [done] = admin.incremental_alter_configs(
        [ConfigResource("topic", "a", incremental_configs=changes)]
    ).values()
    done.result(30)
    source.produce("a", [{"n": 2}], partition=1)
    assert_same(node, source, "a", "b")
    wait_until(lambda: all(setting(node, "a", name) == "7200000" for name in times))
    assert setting(node, "a", "retention.bytes") == "1000000"
    assert [row["n"] for row in node.rows("b")] == [1, 2]


@pytest.mark.slow
def test_a_table_that_cannot_commit_stops_only_its_own_topic(source, start_node):
    node = start_node("--set", "journal.hot-bytes=8MiB", "--set", "journal.backlog-bytes=1MiB")
    for topic in ("stuck", "other"):
        send(source, topic, 0)
    node.run("mirror", "old", source.kafka, "--set", "tarn.commit-interval=100ms")
    wait_level(node, source, "stuck", "other")
    node.run("hold", "stuck", "--for", "10m")
    source.produce("stuck", [{"n": n, "text": os.urandom(5000).hex()} for n in range(3000)])
    assert "stuck" in wait_trouble(node, "failing", "journal.backlog-bytes")["message"]

    send(source, "other", 1, 2)
    assert_same(node, source, "other")
    assert bounds(node, "stuck") < bounds(source, "stuck")
    node.run("flush", "stuck")
    assert_same(node, source, "stuck")


def test_each_record_comes_once_across_kills(source, node):
    source.create("t", partitions=3)
    node.run("mirror", "old", source.kafka)
    is_done = threading.Event()

    def write():
        while not is_done.wait(0.01):
            send(source, "t", *range(20))

    def copy_some():
        before = node.metrics()["tarn_stream_records_total"]
        wait_until(lambda: node.metrics()["tarn_stream_records_total"] > before + 100)

    writer = threading.Thread(target=write)
    writer.start()
    try:
        for _ in range(2):
            copy_some()
            os.kill(node.workers()[0], signal.SIGKILL)
            copy_some()
            node.restart()
    finally:
        is_done.set()
        writer.join()
    source.restart()
    send(source, "t", -1)
    assert_same(node, source, "t")
    assert len(node.rows("t")) == len(records(source, "t"))
    node.stop()


def test_producers_are_refused_until_it_is_promoted(source, node, tmp_path):
    source.create("t", partitions=2)
    source.produce("t", range(10), partition=0)
    source.produce("t", range(10), partition=1)
    node.run("mirror", "old", source.kafka)
    wait_level(node, source, "t")
    node.run("create", "t", "--replace")
    (tmp_path / "rows.json").write_text('{"n": 1}')
    assert 'only the mirror "old"' in node.cli("load", "t", tmp_path / "rows.json", status=1).stderr
    assert "--promote" in send(node, "t", 1).json()["error"]["hint"]
    with pytest.raises(AssertionError, match="Invalid topic"):
        node.produce("t", [1])
    early = node.producer({"transactional.id": "early"})
    early.init_transactions(30)
    early.begin_transaction()
    early.produce("t", b"early", partition=0)
    with pytest.raises(KafkaException):
        early.commit_transaction(30)
    admin = node.admin()
    assert "mirror" in str(admin.create_partitions([NewPartitions("t", 3)])["t"].exception(30))

    writer = source.producer({"transactional.id": "w"})
    writer.init_transactions(30)
    writer.begin_transaction()
    writer.produce("t", b"late", partition=0)
    writer.flush(30)
    assert 'open transaction in "t", from offset 10' in node.cli(*PROMOTE, status=1).stderr
    writer.commit_transaction(30)

    is_done = threading.Event()
    busy = threading.Thread(
        target=lambda: [send(source, "t", 0) for _ in iter(lambda: is_done.wait(0.05), True)]
    )
    busy.start()
    refusal = node.cli(*PROMOTE, status=None)
    rehearsal = node.cli(*PROMOTE[:-1], "300ms", "--dry-run", status=None)
    is_done.set()
    busy.join()
    assert (refusal.returncode, rehearsal.returncode) == (1, 1)
    assert "still being written to" in refusal.stderr
    assert "still being written to" in rehearsal.stdout
    assert send(node, "t", 1).status_code == 403

    commit(source, "billing", "t", {0: 4, 1: 4}, "kept")
    commit(node, "billing", "t", {1: 7})
    node.run("jobs", "pause", "old")
    send(source, "t", 1, 2, 3)
    assert "1 topic drained, and the positions of 1 group" in node.run(*PROMOTE)
    node.restart()
    assert records(node, "t") == records(source, "t")
    assert [position(node, "billing", "t", n) for n in (0, 1)] == [(4, "kept"), (7, "")]
    node.produce("t", [b"own"], partition=0)
    assert (
        records(node, "t")[len([r for r in records(source, "t") if r[0] == 0])][1]
        == bounds(source, "t")[0][1]
    )
    assert node.run(*PROMOTE) == "old: unchanged\n"
    assert node.run("mirror", "old", source.kafka) == "old: unchanged\n"
    assert (
        "has been promoted"
        in node.cli("mirror", "old", source.kafka, "--replace", "--skip-lost", status=1).stderr
    )
    assert job(node)["details"]["phase"] == "promoted"
    node.run("jobs", "drop", "old")


def test_a_promotion_that_a_crash_cuts_short_goes_on(source, node):
    topics = [f"t{n}" for n in range(12)]
    for topic in topics:
        send(source, topic, 1)
    node.run("mirror", "old", source.kafka)
    promoter = threading.Thread(target=lambda: node.cli(*PROMOTE, status=None))
    promoter.start()
    wait_until(lambda: job(node)["task"] == "open" or job(node)["state"] == "promoted")
    source.kill()
    node.restart()
    promoter.join()
    wait_until(lambda: job(node)["state"] == "promoted")
    assert [send(node, topic, 2).json()["first_offset"] for topic in topics] == [1] * len(topics)


def test_a_source_that_lost_or_changed_its_log_is_reported(source, node):
    changed = ["short", "regrown", "expired", "gone"]
    for topic in [*changed, "fine"]:
        send(source, topic, 1, 2, 3)
    send(source, "taken", 1)
    send(node, "taken", 9)
    node.run("mirror", "old", source.kafka)
    wait_level(node, source, *changed)
    node.run("jobs", "pause", "old")
    for topic in ["short", "regrown", "gone"]:
        source.run("drop", topic)
    send(source, "short", 7)
    for topic in ["regrown", "expired", "fine"]:
        send(source, topic, 4, 5, 6, 7)
    delete_before(source, "expired", 5)
    node.run("jobs", "resume", "old")

    assert_same(node, source, "fine")
    stopped = {item["topic"]: item["message"] for item in wait_until(lambda: job(node)["details"]["stopped"])}
    assert "ends at offset 1 in the source, and 3 were copied" in stopped.pop("short")
    assert "offset 2 of partition 0 no longer holds the record" in stopped.pop("regrown")
    assert "deleted offsets 3 to 4 of partition 0" in stopped.pop("expired")
    assert "no longer has it" in stopped.pop("gone")
    assert "records that the mirror did not copy" in stopped.pop("taken")
    assert (stopped, job(node)["state"]) == ({}, "blocked")
    assert node.metrics()['tarn_mirror_stopped_topics{name="old"}'] == 5
    assert "cannot drain" in node.cli(*PROMOTE, status=1).stderr
    assert [bounds(node, topic) for topic in changed] == [[(0, 3)]] * 4

    node.run("drop", "regrown")
    node.run("alter", "gone", "--unset", "tarn.mirror")
    node.run("alter", "short", "--unset", "tarn.mirror")
    node.run("mirror", "old", source.kafka, "--replace", "--skip-lost", "--exclude", "short,taken")
    assert_same(node, source, "regrown")
    wait_level(node, source, "expired")
    assert [found[1] for found in records(node, "expired")] == [0, 1, 2, 5, 6]
    assert "skipping them" in node.log()
    wait_until(lambda: job(node)["state"] == "running" and job(node)["details"]["stopped"] == [])

    source.kill()
    assert "source is left out" in node.run("mirror", "old", "--promote", "--force")
    assert send(node, "fine", 8).json()["first_offset"] == 7


def test_a_source_that_is_replaced_behind_a_running_mirror_is_reported(source, node):
    send(source, "t", 1)
    node.run("mirror", "old", source.kafka)
    wait_level(node, source, "t")
    [worker] = node.workers()
    os.kill(worker, signal.SIGSTOP)
    source.begin_again("other")
    send(source, "t", 5, 6, 7)
    os.kill(worker, signal.SIGCONT)
    wait_trouble(node, "blocked", "no longer holds the record")
    assert [row["n"] for row in node.rows("t")] == [1]


def test_schemas_come_with_their_ids_before_their_records(source, node, tmp_path):
    def checked(call):
        allowed = call.headers["Authorization"] == "Basic dXNlcjpzZXNhbWU="
        return forward(call, source.url) if allowed else Answer(401)

    place = record("Place", city="string")
    register(source, "AVRO", record("Unused", a="int"), "a%2Fb")
    source.request("DELETE", "/registry/subjects/a%2Fb")
    register(source, "AVRO", place, "z-place")
    references = [{"name": "Place", "subject": "z-place", "version": 1}]
    first = register(source, "AVRO", record(at="Place"), "t-value", references)
    source.request("PUT", "/registry/config/t-value", json={"compatibility": "NONE"})
    source.produce("t", [frame(first, avro_body(record(at=place), {"at": {"city": "Oslo"}}))])
    config = tmp_path / "secrets"
    config.write_text("basic.auth.user.info=user:wrong")

    with Mock(checked) as registry:
        node.run("mirror", "old", source.kafka, "--registry", f"{registry.url}/registry", "--config", config)
        assert "basic.auth.user.info" in wait_trouble(node, "failing", "401")["hint"]
        config.write_text("# For the registry\nbasic.auth.user.info = user:sesame\n")
        wait_level(node, source, "t")
        later = register(source, "AVRO", record(n="long"), "t-value")
        source.produce("t", [frame(later, avro_body(record(n="long"), {"n": 7})), frame(999, b"")])
        wait_level(node, source, "t")
        assert [(row["at"], row["n"]) for row in node.rows("t")][:2] == [({"city": "Oslo"}, None), (None, 7)]
        assert node.get("/registry/mode").json() == {"mode": "IMPORT"}
        assert "4 versions of 3 subjects" in node.run(*PROMOTE)
    for path in ["schemas?deleted=true", "subjects", "config/t-value", "mode"]:
        assert node.get(f"/registry/{path}").json() == source.get(f"/registry/{path}").json()
    assert register(node, "AVRO", record("New"), "new") == later + 1
    assert "sesame" not in node.log() + json.dumps(job(node))


def test_a_clash_of_schema_ids_is_refused(source, node):
    register(node, "AVRO", record("Ours"), "ours")
    source.produce("t", [frame(register(source, "AVRO", record("Theirs"), "t-value"), b"")])
    define = ("mirror", "old", source.kafka, "--registry", f"{source.url}/registry")
    assert "the id 1 belongs to another schema" in node.cli(*define, "--dry-run", status=1).stdout
    assert node.get("/registry/mode").json() == {"mode": "READWRITE"}
    node.run(*define)
    wait_trouble(node, "blocked", 'version 1 of subject "t-value": the id 1 belongs to another schema')
    assert node.get("/api/v1/tables/t").status_code == 404


def test_bad_definitions_are_refused_without_showing_secrets(node, tmp_path):
    for arguments, status, text in [
        (["a b", node.kafka], 2, "cannot name a job"),
        (["old"], 2, "brokers, or --promote"),
        (["old", node.kafka, "--force"], 2, "needs --promote"),
        (["old", "--promote", "--topics", "a"], 2, "does not go with"),
        (["old", "--promote"], 1, 'no mirror "old"'),
        (["old", f"user:sesame@{node.kafka}"], 1, "HOST:PORT"),
        (["old", node.kafka, "--registry", f"http://user:sesame@{node.http}"], 1, "basic.auth.user.info"),
        (["old", node.kafka, "--topics", "^a.+"], 1, "globs"),
        (["old", node.kafka, "--set", "tarn.tll=1d"], 1, "tarn.ttl"),
        (["old", node.kafka, "--dry-run"], 1, "this very node"),
        (["old", node.kafka, "--dry-run", "--config", tmp_path], 1, "there is no file"),
        (["old", node.kafka, "--config", "missing.properties"], 2, "there is no file"),
    ]:
        said = node.cli("mirror", *arguments, status=status).stderr
        assert text in said and "sesame" not in said
    for line, text in [
        ("sesame", "line 2"),
        ("debug=sesame", "line 2"),
        ("security.protocol=sesame", "security.protocol"),
    ]:
        (tmp_path / "config").write_text(f"client.id=x\n{line}\n")
        said = node.cli(
            "mirror", "old", node.kafka, "--dry-run", "--config", tmp_path / "config", status=1
        ).stderr
        assert text in said and "sesame" not in said


def test_the_node_takes_a_shipment_only_whole_and_at_its_place(node):
    def ship(start, end, batches=b""):
        part = struct.pack("<QiqqBII", topic_id, 0, start, end, 0, 0, len(batches)) + batches
        return node.post("/api/v1/mirrors/old/shipments", data=part).status_code

    node.run("create", "t", "--set", "tarn.mirror=old")
    topic_id = node.get("/api/v1/mirrors/old/topics").json()["t"]
    far = 2**40
    assert [ship(0, far), ship(0, far), ship(far, 3), ship(far, far + 1, b"x" * 100)] == [204, 409, 400, 400]
    node.run("alter", "t", "--unset", "tarn.mirror")
    assert ship(far, far + 1) == 409
    node.restart()
    assert send(node, "t", 1).json()["first_offset"] == far
    assert [found[1] for found in records(node, "t")] == [far]
    assert [
        found["offset"] for found in node.get("/api/v1/tables/t/records?since=earliest").json()["records"]
    ] == [far]


def test_a_table_replays_a_copy_with_its_gaps(source, node):
    source.produce("t", [{"n": 0}] * 5)
    produce_awkward(source, "t")
    delete_before(source, "t", 5)
    node.run("mirror", "old", source.kafka, "--set", "retention.ms=1")
    wait_level(node, source, "t")
    node.flush("t")
    wait_until(lambda: records(node, "t") and node.metrics()["tarn_replay_bytes_total"])
    assert bounds(node, "t") == bounds(source, "t")
    assert [found[:4] for found in records(node, "t")] == [found[:4] for found in records(source, "t")]
