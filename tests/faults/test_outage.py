"""A node whose store is slow, flaky or gone. Every request goes through the proxy to a real S3 server."""

import contextlib
import json
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import requests
from confluent_kafka import KafkaError, TopicPartition

from harness import wait_until
from harness.proxy import FLAKY, Fault
from harness.traffic import Traffic, check_keyed

RARELY = {"tarn.commit-interval": "1h"}
KEYED = {"tarn.key": "id"}
KEYS = 37
RECOVERY_SECONDS = 120
# The node gives up on a silent request only after this, so a test that waits for one cannot pass.
PATIENT = ("--set", "s3.timeout=10m")


@pytest.fixture
def start(start_s3_node, proxy):
    """Companions and new topics commit often."""
    return lambda *flags: start_s3_node("--set", "tarn.commit-interval=200ms", *flags, via=proxy)


def event(number):
    return {"id": number, "note": f"event {number}"}


def order(number):
    return {"id": number % KEYS, "version": number}


def send(node, first, end):
    node.produce("events", map(event, range(first, end)))
    node.produce("orders", map(order, range(first, end)))


def create_both(node, settings):
    node.create("events", settings)
    node.create("orders", settings | KEYED)


def status(node, topic):
    return node.get(f"/api/v1/tables/{topic}", params={"wait_ms": 0}).json()


def load_table(node, topic, warehouse="live"):
    return node.get(f"/v1/{warehouse}/namespaces/default/tables/{topic}")


def is_answering(node):
    return node.metrics()["tarn_storage_answering"] == 1


def wait_for_outage(node):
    wait_until(lambda: not is_answering(node), what="the node to notice the outage")


def wait_for_commits(node):
    """Without asking for any."""

    def are_done():
        troubles = ("tarn_table_commit_lag_seconds", "tarn_table_failing")
        return not any(value for name, value in node.metrics().items() if name.startswith(troubles))

    wait_until(are_done, timeout=RECOVERY_SECONDS, what="commits to catch up")


def check_both(node, s3, events, orders):
    wait_until(lambda: is_answering(node), timeout=RECOVERY_SECONDS)
    for warehouse in ("live", "lake"):
        assert [row["id"] for row in node.rows("events", warehouse)] == list(range(events))
        check_keyed(node, "orders", [order(number) for number in range(max(orders - KEYS, 0), orders)])
        node.flush("events")
    assert len(node.consume("orders__changelog")) == orders
    assert not any("dead_letters" in table["name"] for table in node.get("/api/v1/tables").json()["tables"])
    wait_until(lambda: not s3.uploads(), timeout=RECOVERY_SECONDS, what="multipart uploads to be aborted")


def check_all_but_the_store_works(node, new_topic):
    node.produce(new_topic, [event(0)])
    assert len(node.consume(new_topic)) == 1
    consumer = node.consumer(new_topic)
    consumer.commit(offsets=[TopicPartition(new_topic, 0, 1)], asynchronous=False)
    consumer.close()
    assert node.post(f"/api/v1/tables/{new_topic}/records", data=b'{"id": 1}\n').ok
    assert node.post("/v1/lake/namespaces", json={"namespace": [new_topic]}).ok
    assert node.get("/healthz").ok


def test_an_outage_stops_only_commits_and_they_catch_up(start, s3, proxy):
    node = start()
    create_both(node, {})
    send(node, 0, 100)
    wait_for_commits(node)

    proxy.go_down()
    send(node, 100, 200)
    wait_for_outage(node)
    send(node, 200, 300)
    check_all_but_the_store_works(node, "fresh")
    assert node.post("/api/v1/tables/orders/lookup", json=[299 % KEYS]).json()[0]["version"] == 299
    wait_until(lambda: len(node.consume("orders__changelog")) == 300, what="the changelog to go on")

    for topic in ("events", "orders", "fresh"):
        table = status(node, topic)
        assert table["commit_lag_ms"] > 0 and s3.url in table["error"]["message"]
        assert node.metrics()[f'tarn_table_commit_lag_seconds{{topic="{topic}"}}'] > 0
        assert node.metrics()[f'tarn_table_failing{{topic="{topic}"}}'] == 1
        for refused in (load_table(node, topic), node.post(f"/api/v1/tables/{topic}/flush", json={})):
            assert refused.status_code == 503 and s3.url in refused.text
    assert s3.url in node.run("tables") and "Commit lag" in node.run("describe", "events")

    proxy.recover()
    wait_for_commits(node)
    assert [row["id"] for row in node.rows("fresh", "lake")] == [0, 1]
    check_both(node, s3, 300, 300)


def test_a_silent_store_starves_no_thread(start, proxy):
    """More tables and requests wait for it than the node has threads, spare ones included."""
    node = start(*PATIENT, "--set", "threads=1", "--set", "tarn.maintenance=false")
    proxy.black_hole()
    topics = [f"t{number}" for number in range(80)]
    view = {
        "schema": {"type": "struct", "fields": []},
        "view-version": {
            "version-id": 1,
            "schema-id": 0,
            "timestamp-ms": 1,
            "summary": {},
            "default-namespace": ["default"],
            "representations": [{"type": "sql", "sql": "select 1", "dialect": "spark"}],
        },
    }
    node.create(topics[0])
    with ThreadPoolExecutor(10) as pool:
        creations = [
            pool.submit(node.post, f"/v1/lake/namespaces/default/{kind}", json=view | {"name": f"{kind}{i}"})
            for kind in ("tables", "views")
            for i in range(5)
        ]
        wait_until(lambda: len(proxy.requests) > 0)
        producer = node.producer()
        for topic in topics:
            producer.produce(topic, b'{"id": 0}')
        assert producer.flush(30) == 0
        check_all_but_the_store_works(node, "fresh")
        wait_for_outage(node)
        wait_until(lambda: "unanswered" in status(node, topics[-1])["error"]["message"])
        proxy.recover()
        assert {creation.result().status_code for creation in creations} <= {200, 503}
    wait_for_commits(node)
    assert {table["committed_rows"] for table in node.get("/api/v1/tables").json()["tables"]} - {0} == {1, 2}


@pytest.mark.slow
def test_a_commit_that_hangs_gives_its_table_back(start, s3, proxy):
    node = start(*PATIENT)
    create_both(node, RARELY)
    send(node, 0, 50)
    node.flush("orders")
    send(node, 50, 60)
    proxy.black_hole()
    assert node.post("/api/v1/tables/orders/flush", json={}, timeout=RECOVERY_SECONDS).status_code == 503
    assert load_table(node, "orders").status_code == 503
    proxy.recover()
    check_both(node, s3, 60, 60)


@pytest.mark.parametrize("outage", ["go_down", pytest.param("black_hole", marks=pytest.mark.slow)])
def test_a_node_stops_and_starts_in_an_outage(start, s3, proxy, outage):
    node = start(*PATIENT)
    create_both(node, {})
    node.create("doomed")
    send(node, 0, 50)
    node.flush("doomed")
    wait_for_commits(node)

    getattr(proxy, outage)()
    send(node, 50, 100)
    os.kill(node.pid, signal.SIGTERM)
    assert node.wait() == 1 and "Nothing is lost" in node.log()
    node.start()
    send(node, 100, 150)
    wait_for_outage(node)
    node.run("drop", "doomed", "--purge")
    node.restart()
    send(node, 150, 200)

    assert s3.objects("tables/default/doomed")
    proxy.recover()
    check_both(node, s3, 200, 200)
    wait_until(lambda: not s3.objects("tables/default/doomed"), what="the dropped table's files to go")


def test_producers_are_held_back_at_the_budget_and_then_go_on(start, proxy):
    node = start("--set", "journal.hot-bytes=2MiB")
    node.create("events", {"retention.ms": "100"})
    proxy.go_down()
    failures = []
    producer = node.producer({"enable.idempotence": False, "retries": 0, "linger.ms": 0})
    count = 0
    while not failures:
        value = b'{"id": %d, "note": "%s"}' % (count, b"x" * 100_000)
        producer.produce("events", value, on_delivery=lambda error, _: error and failures.append(error))
        assert producer.flush(30) == 0
        count += not failures
    assert count > 15 and failures[0].code() == KafkaError.KAFKA_STORAGE_ERROR

    with ThreadPoolExecutor(1) as pool:
        retrying = pool.submit(node.produce, "events", [{"id": count, "note": "x" * 100_000}])
        proxy.recover()
        retrying.result()
    assert [row["id"] for row in node.rows("events")] == list(range(count + 1))


def data_writes(proxy):
    return [r for r in proxy.requests if r.method == "PUT" and "/data/" in r.target]


@pytest.mark.unmaintained
def test_a_commit_that_keeps_failing_does_not_grow(start, proxy):
    node = start()
    node.create("events", RARELY)
    proxy.rule = lambda request: Fault.ERROR_AFTER if "/data/" in request.target else None
    for first in (0, 1000):
        node.produce("events", map(event, range(first, first + 1000)))
        assert node.post("/api/v1/tables/events/flush", json={}).status_code == 503
    wait_until(lambda: len({request.target for request in data_writes(proxy)}) >= 2)
    assert len({request.headers["content-length"] for request in data_writes(proxy)}) == 1
    proxy.rule = None
    wait_until(lambda: node.post("/api/v1/tables/events/flush", json={}).ok)
    assert [row["id"] for row in node.rows("events", "lake")] == list(range(2000))


@pytest.mark.unmaintained
def test_files_go_out_together_and_are_not_read_back(start, s3, proxy):
    node = start()
    create_both(node, RARELY)
    send(node, 0, 50)
    node.flush("events")
    node.flush("orders")
    proxy.requests.clear()
    proxy.delay = 0.2
    for first in (50, 60):
        send(node, first, first + 10)
        for topic in ("events", "orders"):
            earlier = len(proxy.requests)
            assert load_table(node, topic).ok
            writes = [r for r in proxy.requests[earlier:] if r.method == "PUT" and "/live/" in r.target]
            assert len(writes) >= 4 and len({write.answers_before for write in writes}) == 1
    proxy.delay = 0
    node.flush("events")
    node.flush("orders")
    assert not [request.target for request in proxy.requests if request.method == "GET"]
    check_both(node, s3, 70, 70)


@pytest.mark.parametrize("version", ["2", "3"])
@pytest.mark.unmaintained
def test_a_failed_live_read_leaves_no_hole_in_the_next(start, s3, proxy, version):
    node = start()
    create_both(node, RARELY | {"format-version": version})
    send(node, 0, 50)
    node.flush("events")
    node.flush("orders")
    send(node, 50, 60)
    assert load_table(node, "events").ok and load_table(node, "orders").ok
    send(node, 60, 63)
    proxy.rule = lambda request: Fault.DENIED if request.target.endswith((".parquet", ".puffin")) else None
    assert load_table(node, "events").status_code == load_table(node, "orders").status_code == 503
    proxy.rule = None
    check_both(node, s3, 63, 63)


@contextlib.contextmanager
def stuck_commit(node, proxy, pool, fault=None):
    """Within the block, a flush of "events" waits for the store. Its data then meets `fault`."""
    has_begun, may_end = threading.Event(), threading.Event()

    def hold(request):
        if "/data/" not in request.target or "/events-" not in request.target:
            return None
        has_begun.set()
        may_end.wait()
        return fault

    proxy.rule = hold
    flush = pool.submit(node.post, "/api/v1/tables/events/flush", json={})
    try:
        assert has_begun.wait(RECOVERY_SECONDS)
        yield
    finally:
        may_end.set()
    assert flush.result().ok == (fault is None)
    proxy.rule = None


def ids(node, warehouse="live"):
    return sorted(row["id"] for row in node.rows("events", warehouse))


def begin_with_a_tail(start, settings):
    """Of 30 events, ten are committed, ten in a live tail and ten in neither."""
    node = start(*PATIENT)
    node.create("events", RARELY | settings)
    node.produce("events", map(event, range(10)))
    node.flush("events")
    node.produce("events", map(event, range(10, 20)))
    assert load_table(node, "events").ok
    node.produce("events", map(event, range(20, 30)))
    return node


@pytest.mark.parametrize("fault", [None, Fault.DENIED])
@pytest.mark.unmaintained
def test_live_reads_do_not_wait_for_a_commit_s_upload(start, proxy, fault):
    node = begin_with_a_tail(start, {"tarn.partition-by": "bucket(3, id)"})
    with ThreadPoolExecutor() as pool, stuck_commit(node, proxy, pool, fault):
        assert ids(node) == list(range(30))
        for end in (40, 50):
            node.produce("events", map(event, range(end - 10, end)))
            assert ids(node) == list(range(end))
        producer = node.producer({"transactional.id": "writer"})
        producer.init_transactions()
        for number, finish in [(99, producer.abort_transaction), (50, producer.commit_transaction)]:
            producer.begin_transaction()
            producer.produce("events", json.dumps(event(number)))
            producer.flush()
            assert ids(node) == list(range(50))
            finish()
        assert ids(node) == list(range(51))
        assert ids(node, "lake") == list(range(10))
        early = node.table("events")
    assert len(early.scan().to_arrow()) == 51
    assert ids(node) == list(range(51))
    node.flush("events")
    assert ids(node, "lake") == list(range(51))


@pytest.mark.parametrize("odd", [event(30) | {"more": 1}, b"{no json"])
@pytest.mark.unmaintained
def test_a_live_read_that_needs_the_writer_waits_for_its_commit(start, proxy, odd):
    node = begin_with_a_tail(start, {"tarn.format": "json"})
    with ThreadPoolExecutor() as pool:
        with stuck_commit(node, proxy, pool):
            node.produce("events", [odd, event(31)])
            rows = pool.submit(node.rows, "events")
            assert not wait([rows], timeout=0.3).done
        is_row = isinstance(odd, dict)
        assert len(rows.result()) == 31 + is_row and ("more" in rows.result()[0]) == is_row


def weather(start, s3, proxy, seed, rounds):
    """Records, live reads, flushes, compactions and crashes, while requests fail in every way."""
    chance = random.Random(seed)
    node = start("--set", "live.lease=5s")
    create_both(node, {"format-version": str(2 + seed % 2), "history.expire.max-snapshot-age-ms": "1000"})
    proxy.chances = flaky = dict.fromkeys(FLAKY, 0.02)
    proxy.delay, proxy.bytes_per_second = 0.005, 5e6
    count = 0
    for _ in range(rounds):
        send(node, count, count + 20)
        count += 20
        topic = chance.choice(["events", "orders"])
        step = chance.choice(["live", "live", "flush", "compact", "crash", "refusals"])
        if step == "crash":
            time.sleep(chance.random() * 0.3)
            node.kill()
            proxy.chances = flaky  # A new node does not start with keys that are refused.
            node.start()
        elif step == "refusals":  # These get past the retries of single requests.
            proxy.chances = flaky | {Fault.DENIED: 0.1}
        elif step == "live" and load_table(node, topic).ok:
            proxy.chances, chances = {}, proxy.chances
            wait_until(lambda: load_table(node, topic).ok)  # noqa: B023
            assert len(node.rows(topic)) == (count if topic == "events" else min(count, KEYS))
            proxy.chances = chances
        elif step != "live":
            node.post(f"/api/v1/tables/{topic}/{step}", json={}, timeout=RECOVERY_SECONDS)
    assert len({request.fault for request in proxy.requests}) > 3
    proxy.chances = {}
    node.restart()
    check_both(node, s3, count, count)


def test_flaky_requests_and_crashes_lose_and_double_nothing(start, s3, proxy):
    weather(start, s3, proxy, seed=1, rounds=8)


@pytest.mark.slow
@pytest.mark.timeout(300)
@pytest.mark.parametrize("seed", [2, 3])
def test_long_bad_weather(start, s3, proxy, seed):
    weather(start, s3, proxy, seed, rounds=40)


@pytest.mark.slow
@pytest.mark.unmaintained
@pytest.mark.parametrize("end", ["kill", "outage", "lost answer"])
def test_a_commit_that_ends_inside_a_multipart_upload_leaves_none(start, s3, proxy, end):
    node = start("--set", "s3.part-bytes=5MiB")
    node.create("events", RARELY)
    node.produce("events", [event(0)])
    node.flush("events")
    chance = random.Random(0)
    node.produce("events", ({"id": n, "note": chance.randbytes(50_000).hex()} for n in range(1, 300)))

    def is_completion(request):
        return request.method == "POST" and "uploadId" in request.target

    if end == "lost answer":
        proxy.rule = lambda request: Fault.CUT_AFTER if is_completion(request) else None
    else:
        proxy.rule = lambda request: Fault.HANG if "partNumber=2" in request.target else None
    with pytest.raises(requests.Timeout):
        node.post("/api/v1/tables/events/flush", json={}, timeout=0.001)
    wait_until(lambda: any(request.fault for request in proxy.requests))
    proxy.rule = None
    if end != "lost answer":
        assert s3.uploads()
        proxy.go_down()
        node.restart() if end == "kill" else wait_for_outage(node)
        proxy.recover()
    wait_until(lambda: node.post("/api/v1/tables/events/flush", json={}).ok, timeout=RECOVERY_SECONDS)
    assert [row["id"] for row in node.rows("events", "lake")] == list(range(300))
    wait_until(lambda: not s3.uploads(), timeout=RECOVERY_SECONDS, what="the upload to be aborted")


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_ten_minutes_without_the_store(start, s3, proxy):
    """It is silent for the first half, and refuses connections for the second."""
    node = start()
    create_both(node, {"tarn.commit-interval": "1s"})
    with Traffic(node, "events", event, 0.25) as events, Traffic(node, "orders", order, 0.25) as orders:
        node.flush("events")
        node.flush("orders")
        events.advance()
        for minute in range(10):
            proxy.black_hole() if minute < 5 else proxy.go_down()
            time.sleep(60)
            events.advance()
            orders.advance()
            check_all_but_the_store_works(node, f"minute{minute}")
            assert not is_answering(node)
            assert node.metrics()['tarn_table_commit_lag_seconds{topic="events"}'] > 60 * minute + 50
        proxy.recover()
    wait_for_commits(node)
    check_both(node, s3, events.count, orders.count)
    for minute in range(10):
        assert [row["id"] for row in node.rows(f"minute{minute}", "lake")] == [0, 1]
