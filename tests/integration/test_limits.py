"""Each row of docs/limits.md: what is within it works, and what is past it is refused by name."""

import http.client
import json
import select
import socket
import struct
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import KafkaError, KafkaException

from harness import wait_until
from harness.security import add_user, secure
from integration.kafka_wire import ZSTD, Wire, batch, fetch_fields, frame, produce_fields

pytestmark = pytest.mark.unmaintained

MIB = 1 << 20
TABLES = "/api/v1/tables"
RECORDS = f"{TABLES}/t/records"


def with_settings(start_node, *settings):
    return start_node(*(word for setting in settings for word in ("--set", setting)))


def connect(node, receive_buffer=None):
    host, port = node.http.split(":")
    connection = socket.socket()
    if receive_buffer:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, receive_buffer)
    connection.settimeout(30)
    connection.connect((host, int(port)))
    return connection


def head(node, method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {node.http}", *headers, "", ""]).encode()


def read_answer(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read().decode()


def ask(node, connection, path=TABLES):
    connection.sendall(head(node, "GET", path))
    return read_answer(connection)


def refusal(reply, status):
    assert reply.status_code == status, reply.text
    return reply.text


def trickle(*connections):
    """Sends each a byte at a time, never pausing for long, until the node has answered or closed it."""
    going = set(connections)

    def is_over():
        going.difference_update(select.select(going, [], [], 0)[0])
        for connection in going:
            try:
                connection.send(b"x")
            except ConnectionError:
                continue  # The next look finds it closed.
        return not going

    wait_until(is_over)


# Sizes


def test_a_kafka_request(node):
    with closing(Wire(node)) as wire:
        wire.socket.sendall(struct.pack(">i", 16 * MIB + 1))
        assert wire.next_frame() is None
    assert f"outside 8 to {16 * MIB}" in node.log()


def test_http_bodies_and_headers(node, start_node):
    assert "16 MiB" in refusal(node.post(RECORDS, data=b" " * (16 * MIB + 1)), 413)
    assert node.post(RECORDS, data=b" " * (16 * MIB - 1) + b"1").ok
    assert node.get(TABLES, headers={"Padding": "x" * 30_000}).ok
    with connect(node) as connection:
        connection.sendall(head(node, "GET", TABLES, "Padding: " + "x" * 66_000))
        assert read_answer(connection)[0] == 431
    padded = '{"name": "u"}'.ljust(MIB + 1)
    assert "http.max-body-bytes" in refusal(node.post(TABLES, data=padded), 413)
    assert with_settings(start_node, "http.max-body-bytes=2MiB").post(TABLES, data=padded).status_code == 201


def test_a_batch_as_sent_and_decompressed(node):
    node.create("t")
    node.create("large", {"max.message.bytes": "2MiB"})
    large = batch(b"x" * (MIB + 100))
    with closing(Wire(node)) as wire:
        assert wire.produce("large", large).error_code == 0
        sent = wire.produce("t", large)
        inflated = wire.produce("t", batch(b"x" * (64 * MIB), codec=ZSTD))
    assert sent.error_code == inflated.error_code == KafkaError.MSG_SIZE_TOO_LARGE
    assert "max.message.bytes" in sent.error_message
    assert f"decompress to more than {64 * MIB}" in inflated.error_message


def test_nesting_and_columns(node):
    def nested(name, depth):
        return f'{{"{name}":' * depth + "1" + "}" * depth

    records = [nested("a", 32), nested("b", 33), nested("c", 1024), nested("d", 1025)]
    assert node.post(RECORDS, data="\n".join(records)).ok
    table = node.get(f"{TABLES}/t").json()
    assert sum(table["rescued"].values()) == 2
    assert node.sql("SELECT count(a" + ".a" * 31 + ") AS n FROM t") == [{"n": 1}]
    assert table["raw_rows"] == 1

    assert node.post(f"{TABLES}/wide/records", json={f"c{n}": n for n in range(1001)}).ok
    assert node.get(f"{TABLES}/wide").json()["rescued"] == {"*": 1}
    columns = {"tarn.columns": ", ".join(f"c{n} int" for n in range(1001))}
    reply = node.post(TABLES, json={"name": "declared", "settings": columns})
    assert not reply.ok and "1000" in reply.text


def test_topics_and_partitions(start_node):
    node = with_settings(start_node, "topics.max=2", "partitions.max=10005")
    assert "10000" in refusal(node.post(TABLES, json={"name": "a", "partitions": 10001}), 400)
    assert node.post(TABLES, json={"name": "a", "partitions": 10000, "settings": {"tarn.key": "id"}}).ok
    assert "partitions.max" in refusal(node.post(TABLES, json={"name": "b", "partitions": 6}), 413)
    node.create("b", partitions=5)
    assert "topics.max" in refusal(node.post(RECORDS, data="1"), 413)
    with pytest.raises(KafkaException, match=r"topics\.max"):
        node.create("c")


# Connections


def test_connections(start_node):
    node = with_settings(start_node, "kafka.max-connections=2", "http.max-connections=2")
    with ExitStack() as stack:
        first, second, third = (stack.enter_context(closing(Wire(node))) for _ in range(3))
        assert third.next_frame() is None
        assert "kafka.max-connections" in node.log()
        assert first.call("ApiVersions", 0).error_code == second.call("ApiVersions", 0).error_code == 0

        wait_until(lambda: node.metrics()["tarn_http_connections"] == 1)
        held = [stack.enter_context(connect(node)) for _ in range(2)]
        assert [ask(node, connection)[0] for connection in held] == [200, 200]
        assert "http.max-connections" in refusal(node.get(TABLES), 503)
        assert node.get("/healthz").ok
        held.pop().close()
        wait_until(lambda: node.get(TABLES).ok)


def test_idle_clients_are_closed_and_those_that_wait_are_not(start_node):
    node = with_settings(start_node, "kafka.idle-time=1s", "http.idle-time=1s", "client.transfer-time=1s")
    node.create("t")
    with ExitStack() as stack:
        fetcher, idle_wire = (stack.enter_context(closing(Wire(node))) for _ in range(2))
        fetcher.send("Fetch", 12, **fetch_fields("t", max_wait_ms=60_000))
        poller = stack.enter_context(connect(node))
        poller.sendall(head(node, "GET", f"{RECORDS}?offsets=0&wait_ms=60000"))
        idle, endless_headers = (stack.enter_context(connect(node)) for _ in range(2))
        endless_headers.sendall(b"GET / HTTP/1.1\r\nPadding: ")
        trickle(endless_headers)
        assert idle.recv(1) == b"" and idle_wire.next_frame() is None
        assert node.post(RECORDS, data="1").ok
        assert fetcher.fetched()[0].high_watermark == 1
        assert json.loads(read_answer(poller)[1])["next"] == [1]


def test_slow_senders_and_readers(start_node):
    node = with_settings(start_node, "client.transfer-time=1s")
    node.create("t", {"tarn.table": "false"})
    assert node.post(RECORDS, data=b"x" * (12 * MIB)).ok
    with ExitStack() as stack:
        deaf_wire = stack.enter_context(closing(Wire(node, receive_buffer=4096)))
        deaf_wire.send("Fetch", 12, **fetch_fields("t"))
        deaf = stack.enter_context(connect(node, receive_buffer=4096))
        deaf.sendall(head(node, "GET", f"{RECORDS}?offsets=0"))
        slow_wire = stack.enter_context(closing(Wire(node)))
        slow_wire.socket.sendall(struct.pack(">i", 4000))
        slow = stack.enter_context(connect(node))
        slow.sendall(head(node, "POST", RECORDS, "Content-Length: 100000"))
        trickle(slow_wire.socket, slow)
        status, text = read_answer(slow)
        assert status == 408 and "client.transfer-time" in json.loads(text)["error"]["hint"]
        wait_until(lambda: node.metrics()["tarn_http_slow_connections_total"] == 2)
        wait_until(lambda: "client.transfer-time to read a response" in node.log())
        assert "client.transfer-time to send a request" in node.log()
        held = ("tarn_http_buffered_bytes", "tarn_kafka_response_memory_bytes", "tarn_kafka_connections")
        wait_until(lambda: not any(node.metrics()[name] for name in held))
    assert node.get(f"{TABLES}/t").json()["records"] == 1


# Queries. test_workers.py has the queue, and what else becomes of a worker.


def test_a_querys_time_and_memory(start_node):
    hurried = with_settings(start_node, "worker.time-limit=100ms")
    assert (
        "worker.time-limit"
        in hurried.cli("sql", "SELECT sum(range) FROM range(1e15::BIGINT)", status=1).stderr
    )
    small = with_settings(start_node, "worker.memory=128MiB")
    assert "worker.memory" in small.cli("sql", "SELECT list(range) FROM range(1e9::BIGINT)", status=1).stderr


# Rates. Each debt is many seconds, so that no pause of the machine can pay it.


def is_muted(node, wire):
    """By the order of answers, and not by time: another client is served twice before this one."""
    wire.send("ApiVersions", 0)
    with closing(Wire(node)) as other:
        for _ in range(2):
            other.socket.sendall(frame("ApiVersions", 0).replace(b"wire", b"else"))
            assert other.receive("ApiVersions", 0).error_code == 0
    return not select.select([wire.socket], [], [], 0)[0]


def test_a_kafka_client_past_a_rate_is_told_and_muted(start_node):
    node = with_settings(start_node, "client.write-rate=10000", "client.read-rate=15000")
    node.create("t")
    produce = frame("Produce", 9, **produce_fields("t", batch(b"x" * 200_000)))
    with closing(Wire(node)) as producer, closing(Wire(node)) as consumer, closing(Wire(node)) as other:
        assert not is_muted(node, other)
        producer.socket.sendall(produce)
        answer = producer.receive("Produce", 9)
        assert answer.responses[0].partition_responses[0].error_code == 0
        assert answer.throttle_time_ms == pytest.approx(19_000, abs=100)
        assert is_muted(node, producer)
        assert "client.write-rate" in node.log()

        answer = consumer.call("Fetch", 12, **fetch_fields("t"))
        assert answer.responses[0].partitions[0].high_watermark == 1
        assert answer.throttle_time_ms == pytest.approx(12_333, abs=100)
        assert is_muted(node, consumer)

        other.receive("ApiVersions", 0)
        other.socket.sendall(
            frame("Produce", 9, **produce_fields("t", batch(b"x"))).replace(b"wire", b"else")
        )
        assert other.receive("Produce", 9).throttle_time_ms == 0


def test_a_muted_client_is_served_in_the_end(start_node):
    node = with_settings(start_node, "client.request-rate=100")
    with closing(Wire(node)) as wire:
        wire.socket.sendall(frame("ApiVersions", 1) * 150)
        waits = [wire.receive("ApiVersions", 1).throttle_time_ms for _ in range(150)]
    assert not any(waits[:100]) and any(waits[100:])
    assert "client.request-rate" in node.log()


@pytest.mark.parametrize("setting", ["client.write-rate", "client.read-rate"])
def test_an_http_client_past_a_rate_gets_429(start_node, setting):
    node = with_settings(start_node, f"{setting}=10000")
    assert node.post(RECORDS, data=b"x" * 200_000).ok
    node.get(f"{RECORDS}?offsets=0")
    reply = node.post(RECORDS, data=b"refused")
    assert setting in refusal(reply, 429) and 0 < int(reply.headers["Retry-After"]) <= 20
    assert node.metrics()["tarn_stream_records_total"] == 1


def test_a_command_waits_for_its_rate(start_node):
    node = with_settings(start_node, "client.request-rate=1")
    wait_until(lambda: node.get(TABLES).status_code == 429)
    node.run("create", "t")
    assert node.metrics()["tarn_tables"] == 1


def test_a_user_has_one_rate_on_both_ports_and_workers_have_none(start_node):
    node = secure(with_settings(start_node, "client.write-rate=10000"))
    ada, bob = (add_user(node, name, "read,write *") for name in ("ada", "bob"))
    ada.produce("t", [{"text": "x" * 200_000}])
    assert "client.write-rate" in refusal(ada.get(TABLES), 429)
    assert bob.get(TABLES).ok
    node.run("pipeline", "p", "--from", "t", "--into", "u", "--sql", "SELECT text FROM t")
    wait_until(lambda: node.get(f"{TABLES}/u").json()["rows"] == 1)
    assert node.metrics()['tarn_http_requests_total{code="429"}'] == 1
