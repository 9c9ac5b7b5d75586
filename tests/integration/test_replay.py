"""Past retention, consumers get their records from the table."""

import io
import json
import os
import random
import signal
import time

import fastavro
import pytest
from confluent_kafka import KafkaError, TopicPartition
from confluent_kafka.admin import OffsetSpec
from kafka import KafkaConsumer
from kafka import TopicPartition as Partition

from harness import wait_until
from harness.clients import java_tool
from harness.replay import create, expire, forget, offsets
from harness.schemas import Proto, avro_writer
from integration.random_tables import Field, Generator, declare, to_json
from integration.test_avro import random_record
from integration.test_protobuf import fill, random_file
from integration.transacting import Transactor

pytestmark = pytest.mark.unmaintained


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return [without_nulls(each) for each in value] if isinstance(value, list) else value


def data_of(value):
    """An object as data, and any other value as it is."""
    try:
        parsed = json.loads(value)
    except (TypeError, ValueError):
        return value
    return without_nulls(parsed) if isinstance(parsed, dict) else value


def read(node, topic="t", settings=None):
    return [
        (m.partition(), m.offset(), m.timestamp(), m.key(), m.headers(), data_of(m.value()))
        for m in node.consume(topic, settings)
    ]


def numbers(node, topic="t"):
    return [(message.offset(), json.loads(message.value())["n"]) for message in node.consume(topic)]


def pass_retention(node, *topics):
    for topic in topics:
        node.run("alter", topic, "--set", "retention.ms=1")
    expire(node, *topics)


def test_keys_headers_times_and_odd_values_come_back(node):
    node.create("t", partitions=2)
    node.create("strict", {"tarn.format": "json"}, partitions=2)
    node.create("stamped", {"message.timestamp.type": "LogAppendTime"}, partitions=2)
    values = [
        b'{"n": 1, "s": ""}',
        None,
        b"",
        b"{}",
        b'{"n": null}',
        b"\0\xff",
        b"[1]",
        b'{"n": 2',
        b'{"n": 3}',
    ]
    headers = [None, [("a", b"1"), ("a", None), ("", b"")], [("tarn.reason", b"mine")]]
    producer = node.producer()
    topics = ["t", "strict", "stamped"]
    for topic in topics:
        for n in range(90):
            producer.produce(
                topic,
                values[n % 9],
                [None, b"", b"k\0", b"%d" % n][n % 4],
                partition=n % 5 % 2,
                timestamp=1000 + n * 7919 % 100,
                headers=headers[n // 9 % 3],
            )
            if n % 30 == 0:
                producer.flush(30)
    assert producer.flush(30) == 0
    before = [read(node, topic) for topic in topics]
    pass_retention(node, *topics)
    assert [read(node, topic) for topic in topics] == before
    assert node.metrics()["tarn_replay_jobs_total"] >= 3

    node.run("alter", "t", "--set", "retention.ms=-1")
    node.produce("t", [b'{ "n" : 4 }'], partition=1)
    node.restart()
    assert read(node)[:-1] == before[0]
    assert node.consume("t")[-1].value() == b'{ "n" : 4 }'


def random_value(rng, name, depth=0):
    """Mostly of the kind that its name suggests, and so sometimes rescued."""
    kind = name[0] if rng.random() < 0.85 else rng.choice("isbol")
    if kind == "o" and depth < 3:
        names = rng.sample(["i1", "i2", "s1", "b1", "o1", "l1", "s é", "s[0]"], rng.randint(0, 4))
        return {"b0": True} | {each: random_value(rng, each, depth + 1) for each in names}
    if kind == "l" and depth < 3:
        return [random_value(rng, "io"[depth % 2], depth + 1) for _ in range(rng.randint(1, 3))]
    if name[0] == "s" or kind == "s":  # A string column would take a number, and give it back as text.
        return rng.choice(["", 'x"\n\\', "é\U0001f600", "x" * 50])
    if name[0] == "b" or kind == "b":
        return name[0] == "b" or "no"
    return rng.choice([None, 2, -(2**63), 2**70, 2.5, rng.randrange(2, 1000)])


def test_rescued_values_go_back_to_their_places(node):
    leaves = "b0 boolean, i1 long, s1 string"
    columns = f"{leaves}, l1 list<struct<{leaves}>>, o1 struct<{leaves}, l1 list<long>, o1 map<string, long>>"
    sent = {}
    for seed in range(4):
        rng = random.Random(seed)
        create(
            node, f"t{seed}", {"tarn.columns": columns.replace("s1 string", "i2 int"), "tarn.evolve": "false"}
        )
        values = [random_value(rng, "o") for _ in range(300)]
        sent[f"t{seed}"] = [value for value in values if isinstance(value, dict)]
        node.produce(f"t{seed}", sent[f"t{seed}"])
    create(node, "renamed", {"tarn.columns": "a struct<b long, c long>"})
    node.produce("renamed", [{"a": {"b": "x", "c": 1}, "a.c": 2, "_raw": 3, "": 4}])
    node.run("alter", "renamed", "--rename", "a.b", "d")
    node.run("alter", "renamed", "--rename", "a", "z")
    node.produce("renamed", [{"a": {"b": 5}}])
    expire(node, "renamed", *sent)
    for topic, values in sent.items():
        assert [record[-1] for record in read(node, topic)] == without_nulls(values), topic
    assert [record[-1] for record in read(node, "renamed")] == [
        {"z": {"d": "x", "c": 1}, "z.c": 2, "_raw": 3, "": 4},
        {"z": {"d": 5}},
    ]


def test_replayed_values_of_every_type_make_the_same_rows(node):
    declared = {}
    for seed in range(4):
        generator = Generator(seed)
        fields = generator.schema()
        root = Field("", "struct", fields)
        declared[f"t{seed}"] = {"tarn.columns": declare(fields), "tarn.format": "json"}
        create(node, f"t{seed}", declared[f"t{seed}"])
        node.produce(f"t{seed}", [to_json(root, row) for row in generator.rows(fields, 50)])
    expire(node, *declared)
    for topic, settings in declared.items():
        node.create(f"{topic}_again", settings)
        node.produce(f"{topic}_again", [message.value() for message in node.consume(topic)])
        rows = [node.run("sql", f"FROM {name}", "--output", "json") for name in (topic, f"{topic}_again")]
        assert rows[0] == rows[1] and rows[0].count("\n") == 50, topic


def test_framed_values_are_encoded_with_their_writers_schemas(node):
    readers, sent = {}, {}
    for seed in range(3):
        rng = random.Random(seed)
        schema, make = random_record(rng, iter(range(10**6)), 3, width=14)
        write, proto = avro_writer(node, schema), Proto(node, random_file(rng))
        sent[f"avro{seed}"] = [write(make()[0]) for _ in range(12)]
        sent[f"proto{seed}"] = [proto.frame(fill(rng, proto.M0()).SerializeToString()) for _ in range(12)]
        readers[f"avro{seed}"] = lambda body, of=schema: fastavro.schemaless_reader(io.BytesIO(body), of)
        readers[f"proto{seed}"] = lambda body, of=proto: of.M0.FromString(body[1:])
    for topic, values in sent.items():
        create(node, topic, {"format-version": "3"})
        node.produce(topic, values)
    expire(node, *sent)
    for topic, values in sent.items():
        found = [message.value() for message in node.consume(topic)]
        decoded = [[(value[:5], readers[topic](value[5:])) for value in side] for side in (found, values)]
        assert decoded[0] == decoded[1], topic
        assert node.sql(f"SELECT count(_raw) AS whole FROM {topic}")[0]["whole"] < len(values)


@pytest.mark.parametrize("store", ["local", pytest.param("s3", marks=pytest.mark.slow)])
def test_every_record_once_and_in_order_whatever_the_layout(request, store):
    start = request.getfixturevalue("start_node" if store == "local" else "start_s3_node")
    node = start("--set", "replay.cache-bytes=4MiB")
    create(node, "t", partitions=3)
    sent = [[], [], []]
    for commit in range(3):
        for partition, count in enumerate([9000, 2000, 3]):
            values = [
                {"n": n, "k": n * 7919 % 1009, "p": partition}
                for n in range(commit * count, (commit + 1) * count)
            ]
            node.produce("t", values, partition=partition)
            sent[partition] += values
        node.flush("t")
    expire(node, "t")
    expected = [(value["p"], value["n"], value) for values in sent for value in values]
    for change in [
        [],
        ["--sort-by", "k desc"],
        ["--partition-by", "bucket(4, k)"],
        ["--retype", "p", "double"],
    ]:
        if change:
            node.run("alter", "t", *change)
            node.run("compact", "t")
            forget(node)
        assert [(m.partition(), m.offset(), json.loads(m.value())) for m in node.consume("t")] == expected, (
            change
        )
        metrics = node.metrics()
        assert metrics["tarn_replay_jobs_total"] > 2 and metrics["tarn_replay_cache_bytes"] <= 4 << 20


def test_a_partition_that_joins_a_job_gets_no_holes(node):
    """Both are in the file for "shared". Whichever leads the job, the other has a file that it skips."""
    create(node, "t", {"tarn.partition-by": "k"}, partitions=2)
    for partition in (0, 1):
        values = [{"n": n, "k": f"own{partition}" if n % 2 else "shared"} for n in range(5)]
        node.produce("t", values, partition=partition)
    expire(node, "t")
    printed = node.run("tail", "t", "--since", "earliest", "--no-follow", "--json")
    found = sorted(
        (record["partition"], record["offset"]) for record in map(json.loads, printed.splitlines())
    )
    assert found == [(partition, offset) for partition in (0, 1) for offset in range(5)]


def test_one_job_serves_partitions_whose_records_came_in_turns(node):
    create(node, "t", partitions=4)
    for turn in range(8):
        node.produce("t", [{"n": n} for n in range(turn * 10, turn * 10 + 10)], partition=turn % 4)
        node.flush("t")
    expire(node, "t")
    printed = node.run("tail", "t", "--since", "earliest", "--no-follow")
    assert sorted(json.loads(line)["n"] for line in printed.splitlines()) == list(range(80))
    assert node.metrics()["tarn_replay_jobs_total"] == 1


@pytest.mark.slow
def test_a_long_file_is_sorted_into_runs_with_offsets_of_their_own(node):
    count = 4_300_000
    create(node, "t")
    node.run("load", "t", "-", "--format", "csv", stdin="n\n" + "\n".join(map(str, range(count))))
    node.run("compact", "t")
    node.run("alter", "t", "--sort-by", "n desc")
    node.run("compact", "t")
    runs = {}
    for file in node.table("t", "lake").inspect.files().to_pylist():
        bounds = file["readable_metrics"]["n"]
        run = file["file_path"].removesuffix(".parquet")[:-5]
        runs.setdefault(run, []).extend([bounds["lower_bound"], bounds["upper_bound"]])
    first, second = sorted((min(each), max(each)) for each in runs.values())
    assert first[0] == 0 and first[1] + 1 == second[0] and second[1] == count - 1
    assert abs(second[0] - count // 2) < 10_000
    assert node.sql("SELECT count(*) AS rows, sum(n) AS total FROM t") == [
        {"rows": count, "total": count * (count - 1) // 2}
    ]


def test_rows_from_queries_and_engines_are_never_served(node):
    create(node, "t")
    for first in (0, 3):
        node.produce("t", [{"n": n} for n in range(first, first + 3)])
        node.flush("t")
    node.run("sql", "SELECT n + 100 AS n, _kafka FROM t", "--into", "t")
    node.run("sql", "SELECT 200 AS n", "--into", "t")
    table = node.table("t", "lake")
    rows = table.scan(row_filter="n < 3").to_arrow()
    table.overwrite(rows.set_column(0, rows.field(0), [[300, 301, 302]]), "n < 3")
    expire(node, "t")
    assert numbers(node) == [(3, 3), (4, 4), (5, 5)]

    for change in [["--sort-by", "n desc"], ["--retype", "n", "double"]]:
        node.run("alter", "t", *change)
        node.run("compact", "t")
        forget(node)
        assert numbers(node) == [(3, 3), (4, 4), (5, 5)]
    assert node.sql("SELECT count(*) AS rows FROM t") == [{"rows": 13}]


def test_rows_of_an_earlier_topic_are_never_served(node):
    create(node, "t")
    node.produce("t", [{"n": n} for n in (100, 101, 102)])
    node.flush("t")
    lake = node.catalog("lake")
    location = lake.load_table("default.t").metadata_location
    lake.drop_table("default.t")
    with lake.register_table("default.t", location).transaction() as transaction:
        transaction.set_properties(owner="ann")
    node.produce("t", [{"n": 0}, {"n": 1}])
    node.run("compact", "t")
    expire(node, "t")
    assert numbers(node) == [(0, 0), (1, 1)]
    assert len(node.rows("t")) == 5


def make_gaps(node):
    """Leaves the offsets 2, 3 and 7 of 0 to 10: ttl, an abort and a rollback have taken the rest."""
    create(node, "t")
    node.produce("t", [{"n": 0}, {"n": 1}], timestamp=1000)
    node.produce("t", [{"n": 2}, {"n": 3}])
    aborted = Transactor(node, "aborted")
    aborted.send("t", [{"n": 4}, {"n": 5}])
    aborted.abort()
    producer = node.producer({"transactional.id": "committed"})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce("t", b'{"n": 7}')
    producer.commit_transaction(30)
    node.run("alter", "t", "--set", "tarn.ttl=1d")
    node.run("compact", "t")
    node.run("tag", "t", "good")
    node.produce("t", [{"n": 9}, {"n": 10}])
    node.flush("t")
    node.run("rollback", "t", "--to", "good")
    create(node, "void")
    aborted.send("void", [{"n": 0}])
    aborted.abort()
    expire(node, "t", "void")
    return [2, 3, 7]


def test_no_consumer_is_stuck_in_a_gap(node):
    kept = make_gaps(node)
    for level in ("read_committed", "read_uncommitted"):
        assert [record[1] for record in read(node, settings={"isolation.level": level})] == kept
        assert node.consume("void", {"isolation.level": level}) == []
    printed = node.run("tail", "t", "--since", "earliest", "--no-follow")
    assert [json.loads(line)["n"] for line in printed.splitlines()] == kept
    assert node.run("tail", "void", "--since", "earliest", "--no-follow") == ""

    consumer = KafkaConsumer(bootstrap_servers=node.kafka, fetch_max_wait_ms=10)
    for topic, start, end in [("t", 0, 11), ("t", 4, 11), ("t", 9, 11), ("void", 0, 2)]:
        partition, seen = Partition(topic, 0), []
        consumer.assign([partition])
        consumer.seek(partition, start)
        deadline = time.monotonic() + 30
        while consumer.position(partition) < end:
            assert time.monotonic() < deadline, f"stuck at {consumer.position(partition)} of {topic}"
            seen += [record.offset for record in consumer.poll(20).get(partition, [])]
        assert seen == [offset for offset in kept if topic == "t" and offset >= start]
    consumer.close()


@pytest.mark.slow
def test_java_reads_through_gaps_to_the_exact_bytes(node):
    kept = make_gaps(node)
    for topic, expected in [("t", [*kept, 11]), ("void", [11])]:
        node.run("alter", topic, "--set", "retention.ms=-1")
        node.produce(topic, [{"n": 11}])
        words = f"--topic {topic} --from-beginning --isolation-level read_committed"
        printed = java_tool(
            "console-consumer", node.kafka, *words.split(), "--max-messages", str(len(expected))
        )
        assert [json.loads(line)["n"] for line in printed.splitlines()] == expected


@pytest.mark.slow
def test_java_reads_many_rebuilt_batches_with_gaps_in_and_between_them(start_node):
    node = start_node("--set", "replay.cache-bytes=4MiB")
    create(node, "t", partitions=2)
    producer, now_ms, expected = node.producer(), int(time.time() * 1000), [[], []]
    for offset in range(12_000):
        is_kept = offset % 7 > 0 and offset // 3000 != 1 and offset < 11_990
        for partition in (0, 1):
            time_ms, value = now_ms - offset if is_kept else 1000, f'{{"n":{offset},"s":"{"x" * 40}"}}'
            producer.produce("t", value, f"k{offset}", partition, timestamp=time_ms, headers={"h": "1"})
            if is_kept:
                place = f"CreateTime:{time_ms}\tPartition:{partition}\tOffset:{offset}"
                expected[partition].append(f"{place}\th:1\tk{offset}\t{value}")
    assert producer.flush(30) == 0
    node.run("alter", "t", "--set", "tarn.ttl=1d", "--sort-by", "n desc")
    node.run("compact", "t")
    expire(node, "t")
    shown = [
        f"--formatter-property print.{part}=true"
        for part in ("timestamp", "partition", "offset", "headers", "key")
    ]
    words = f"--topic t --from-beginning --max-messages {2 * len(expected[0])} {' '.join(shown)}"
    lines = java_tool("console-consumer", node.kafka, *words.split()).splitlines()
    assert [[line for line in lines if f"Partition:{partition}" in line] for partition in (0, 1)] == expected
    assert node.metrics()["tarn_replay_jobs_total"] > 2


def test_offsets_by_time_and_deleted_records(node):
    create(node, "t", {"tarn.format": "json"})
    for n, time_ms in enumerate([500, 100, 900, 300, 1200, 700]):
        node.produce("t", [b"broken" if time_ms == 900 else {"n": n}], timestamp=time_ms)
        node.flush("t")
    expire(node, "t")
    node.run("alter", "t", "--set", "retention.ms=-1")
    node.produce("t", [{"n": 6}], timestamp=1000)
    admin = node.admin()

    def find(spec):
        [future] = admin.list_offsets({TopicPartition("t", 0): spec}).values()
        return future.result(30).offset

    def search():
        times = [OffsetSpec.for_timestamp(time_ms) for time_ms in (0, 501, 901, 1201)]
        return [find(spec) for spec in (OffsetSpec.earliest(), OffsetSpec.max_timestamp(), *times)]

    def delete_before(offset):
        [future] = admin.delete_records([TopicPartition("t", 0, offset)]).values()
        assert future.result(30).low_watermark == offset

    assert search() == [0, 4, 0, 2, 4, -1]
    delete_before(5)
    assert search() == [5, 6, 5, 5, 6, -1]
    for restart in (node.restart, lambda: forget(node)):
        restart()
        assert numbers(node) == [(5, 5), (6, 6)]
    assert len(node.rows("t")) == 6


def test_which_topics_replay(node):
    create(node, "off", {"tarn.replay": "false"})
    create(node, "keyed", {"tarn.key": "n"})
    create(node, "compacted", {"cleanup.policy": "compact"})
    for topic in ("off", "keyed"):
        node.produce(topic, [{"n": 0}, {"n": 1, "s": None}])
    node.produce(
        "compacted", [("a", b'{ "v": 1 }'), ("b", "2"), ("c", "3"), ("a", b'{ "v": 4 }'), ("c", None)]
    )
    changes = [json.loads(message.value()) for message in node.consume("keyed__changelog")]
    expire(node, "off", "keyed", "compacted")
    latest = [(message.offset(), message.key(), message.value()) for message in node.consume("compacted")]
    assert latest == [(1, b"b", b"2"), (3, b"a", b'{ "v": 4 }')]
    for topic in ("off", "keyed"):
        consumer = node.consumer(settings={"auto.offset.reset": "error"})
        consumer.assign([TopicPartition(topic, 0, 0)])
        error = consumer.poll(30).error()
        consumer.close()
        assert error.code() == KafkaError._AUTO_OFFSET_RESET and "out of range" in error.str()
    node.run("alter", "off", "--set", "tarn.replay=true")
    assert numbers(node, "off") == [(0, 0), (1, 1)]
    pass_retention(node, "keyed__changelog")
    assert [json.loads(message.value()) for message in node.consume("keyed__changelog")] == changes


def test_exact_bytes_stay_until_the_table_has_them(node):
    create(node, "t")
    create(node, "other")
    node.run("hold", "t", "--for", "10m")
    node.produce("t", [b'{ "n": 0 }'])
    node.produce("other", [{"n": 0}])
    expire(node, "other")
    assert "exact_start" not in offsets(node, "t")[0]
    assert [message.value() for message in node.consume("t")] == [b'{ "n": 0 }']


@pytest.mark.local_only("it moves a file away")
def test_a_failed_rebuild_is_retried_and_holds_up_no_other_topic(node):
    create(node, "t")
    node.produce("t", [{"n": n} for n in range(3)])
    expire(node, "t")
    node.produce("hot", [{"n": 9}])
    [file] = node.store.glob("tables/default/t-*/data/*.parquet")
    hidden = file.rename(file.with_suffix(".hidden"))
    consumer = node.consumer(settings={"fetch.wait.max.ms": 10, "fetch.error.backoff.ms": 10})
    consumer.assign([TopicPartition("t", 0, 0), TopicPartition("hot", 0, 0)])
    assert consumer.poll(30).topic() == "hot"
    wait_until(lambda: node.metrics()["tarn_replay_failures_total"] > 0, what="a rebuild to fail")
    reply = node.get("/api/v1/tables/t/records?since=earliest")
    assert reply.status_code == 503 and "cannot replay" in reply.text
    for pid in node.workers():
        os.kill(pid, signal.SIGKILL)
    hidden.rename(file)
    assert [consumer.poll(30).offset() for _ in range(3)] == [0, 1, 2]
    consumer.close()
