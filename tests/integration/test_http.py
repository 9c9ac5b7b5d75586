"""The HTTP port: its guards and limits, and /api/v1."""

import base64
import http.client
import json
import random
import re
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from harness import wait_until
from harness.environment import ROOT

pytestmark = pytest.mark.unmaintained

MIB = 1 << 20
TABLES = "/api/v1/tables"
EVENTS = f"{TABLES}/events"
RECORDS = f"{EVENTS}/records"


def connect(node):
    host, port = node.http.split(":")
    return socket.create_connection((host, int(port)), timeout=30)


def head(node, method, path, *headers):
    return "\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {node.http}", *headers, "", ""]).encode()


def read_answer(connection):
    answer = http.client.HTTPResponse(connection)
    answer.begin()
    return answer.status, answer.read()


def send_raw(node, request):
    with connect(node) as connection:
        connection.sendall(request)
        return read_answer(connection)


def error_of(reply, status):
    error = reply.json()["error"]
    assert (reply.status_code, error["code"]) == (status, status), error
    assert error["type"]
    return f"{error['message']} {error.get('hint', '')}"


def wait_for_requests(node, count):
    """Until `count` others are under way."""
    wait_until(lambda: node.metrics()["tarn_http_open_requests"] == count + 1)


def values(node):
    return [message.value() for message in node.consume("events")]


# The server


def test_pages_about_the_node(node):
    node.produce("events", [{"n": 1}])
    assert node.get("/healthz").text == "ok\n"
    assert node.request("HEAD", "/healthz").status_code == 200
    links = re.findall(r'(?:href|src)="/?([^#"]+)"', node.get("/").text)
    assert {link: node.get(f"/{link}").status_code for link in links} == dict.fromkeys(links, 200)
    assert any(link.endswith(".js") for link in links)

    node.get("/missing")
    metrics = node.metrics()
    assert metrics['tarn_http_requests_total{code="404"}'] == 1
    assert metrics["process_resident_memory_bytes"] > MIB
    assert {"kafka", "journal", "table", "http"} <= {name.split("_")[1] for name in metrics}


def test_openapi_describes_exactly_the_routes(node):
    routes = re.findall(r'\{"(\w+)", "/api/v1(/.*?)"', (ROOT / "src/http/routes.c").read_text())
    document = node.get("/api/v1/openapi.json").json()
    paths = document["paths"]
    described = [(method.upper(), path) for path in paths for method in paths[path] if method != "parameters"]
    assert sorted(described) == sorted(routes)
    for kind, name in re.findall(r'"#/components/(\w+)/(\w+)"', json.dumps(document)):
        assert name in document["components"][kind]

    node.create("events")
    schemas = document["components"]["schemas"]
    members = {*schemas["Table"]["properties"], *schemas["Description"]["allOf"][1]["properties"]}
    node.create("queue", {"tarn.table": "false"})
    assert {*node.get(EVENTS).json(), *node.get(f"{TABLES}/queue").json()} == members


def test_each_wrong_request_gets_its_own_status(node):
    assert "/nowhere" in error_of(node.get("/nowhere"), 404)
    assert "nothing is served" in error_of(node.get("/a" * 100), 404)
    wrong_method = node.request("PUT", TABLES)
    assert "GET, POST" in error_of(wrong_method, 405)
    assert wrong_method.headers["Allow"] == "GET, POST"
    assert "text/csv" in error_of(node.post(RECORDS, data="a,b", headers={"Content-Type": "text/csv"}), 415)
    assert "gzip" in error_of(node.post(RECORDS, data="x", headers={"Content-Encoding": "gzip"}), 415)
    for path in ["/api/v1/tables/a%00b", "/api/v1/tables/a%zz", "/v1/config?warehouse=%"]:
        assert send_raw(node, head(node, "GET", path))[0] == 400
    assert send_raw(node, head(node, "GET", "/", "X-Padding: " + "x" * 65500))[0] == 431
    assert node.get(TABLES).json() == {"tables": []}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("{", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not a JSON object"),
        ("", '"name" must be'),
        ('{"name": "a", "partition": 2}', 'unknown member "partition"'),
        ('{"name": "a", "partitions": 0}', "from 1 to"),
        ('{"name": "a", "settings": {"tarn.format": []}}', "must be a string"),
        ('{"name": "a", "replace": "yes"}', "true or false"),
    ],
    ids=range(8),
)
def test_a_wrong_body_is_explained(node, body, words):
    assert words in error_of(node.post(TABLES, data=body), 400)


def test_a_body_past_the_limit_is_refused_however_it_is_sent(node):
    too_much = b"1" * (16 * MIB + 1)
    assert "16 MiB" in error_of(node.post(RECORDS, data=too_much), 413)
    assert "16 MiB" in error_of(node.post(RECORDS, data=iter([too_much[:MIB], too_much[MIB:]])), 413)
    assert "1 MiB" in error_of(node.post(TABLES, data=too_much[: MIB + 1]), 413)
    asking = head(node, "POST", RECORDS, f"Content-Length: {len(too_much)}", "Expect: 100-continue")
    assert send_raw(node, asking)[0] == 413
    assert node.get(TABLES).json() == {"tables": []}

    assert "lines" in error_of(node.post(RECORDS, data=b"1\n" * (2 * MIB + 1)), 413)
    assert values(node) == []


def test_unfinished_uploads_hold_bounded_memory(node):
    with ExitStack() as stack:
        for _ in range(4):
            upload = stack.enter_context(connect(node))
            upload.sendall(head(node, "POST", RECORDS, f"Content-Length: {16 * MIB}") + b" " * (16 * MIB - 1))
        wait_until(lambda: node.metrics()["tarn_http_buffered_bytes"] == 4 * (16 * MIB - 1))
        refused = node.post(RECORDS, data=b" " * MIB)
        assert "Try again" in error_of(refused, 503)
        assert refused.headers["Retry-After"] == "1"
        assert node.post(RECORDS, data=b"small").ok
    wait_until(lambda: node.metrics()["tarn_http_buffered_bytes"] == 0)
    assert node.post(RECORDS, data=b" " * MIB).ok
    assert values(node) == [b"small"]


def test_a_page_from_another_origin_cannot_drive_the_node(node):
    port = node.http.split(":")[1]
    for origin in ["https://pages.example", "null", "http://127.0.0.1:1", f"{node.url}.example"]:
        assert origin in error_of(node.post(RECORDS, data="1", headers={"Origin": origin}), 403)
    for host in ["pages.example", "localhost.example", "127.0.0.1.example"]:
        rebound = {"Host": f"{host}:{port}", "Origin": f"http://{host}:{port}"}
        assert host in error_of(node.post(RECORDS, data="1", headers=rebound), 403)
    assert node.get(TABLES).json() == {"tables": []}

    for host in ["127.0.0.1", "LocalHost", "[::1]"]:
        own = {"Host": f"{host}:{port}", "Origin": f"http://{host}:{port}"}
        assert node.get(TABLES, headers=own).ok


# Appending


def test_each_line_is_a_record(node):
    body = b'\xef\xbb\xbf{"n": 1}\r\n\r\n \t\n{"n": 2}\nnot \xff JSON\n{"n": 3}'
    assert node.post(RECORDS, data=body).json() == {
        "records": 4,
        "partition": 0,
        "first_offset": 0,
        "last_offset": 3,
    }
    assert node.post(RECORDS, data="\n").json() == {"records": 0, "partition": 0}
    node.restart()
    assert values(node) == [b'{"n": 1}', b'{"n": 2}', b"not \xff JSON", b'{"n": 3}']
    rows = [(row["n"], row["_raw"]) for row in node.rows("events")]
    assert rows == [(1, None), (2, None), (None, b"not \xff JSON"), (3, None)]


def test_a_full_body_is_cut_into_batches_that_consumers_can_fetch(node):
    lines = [json.dumps({"n": n, "pad": "x" * 990}).encode().ljust(1023) for n in range(16 * 1024)]
    assert node.post(RECORDS, data=b"\n".join([*lines, b""])).json()["last_offset"] == len(lines) - 1
    strict = {"fetch.max.bytes": MIB, "receive.message.max.bytes": MIB + 1024}
    assert [message.value() for message in node.consume("events", strict)] == lines


def test_a_line_as_long_as_the_body_limit_is_kept(node):
    text = "x" * (16 * MIB - len('{"text": ""}'))
    assert node.post(RECORDS, data=json.dumps({"text": text})).json()["records"] == 1
    assert [row["text"] == text for row in node.rows("events")] == [True]


def test_appends_spread_over_partitions_unless_one_is_named(node):
    node.create("events", partitions=3)
    assert [node.post(RECORDS, data="1\n2").json()["partition"] for _ in range(4)] == [0, 1, 2, 0]
    assert node.post(RECORDS, data="3", params={"partition": 2}).json()["first_offset"] == 2
    assert "no partition 3" in error_of(node.post(RECORDS, data="4", params={"partition": 3}), 400)
    assert "partitoin" in error_of(node.post(RECORDS, data="4", params={"partitoin": 1}), 400)
    assert len(values(node)) == 9


def test_many_first_appends_create_one_topic(node):
    with ThreadPoolExecutor(8) as pool:
        offsets = pool.map(lambda n: node.post(RECORDS, data=str(n)).json()["first_offset"], range(16))
        assert sorted(offsets) == list(range(16))


@pytest.mark.parametrize("name", ["a%20b", "a%2Fb", "%FF", "x" * 300], ids=range(4))
def test_an_append_to_a_bad_name_is_refused(node, name):
    error_of(node.post(f"{TABLES}/{name}/records", data="1"), 400)


def test_an_append_to_a_full_journal_gets_the_remedy(start_node):
    node = start_node("--set", "journal.reserve-bytes=1000TiB")
    reply = node.post(RECORDS, data="1")
    error_of(reply, 507)
    assert reply.json()["error"]["hint"]
    assert values(node) == []


# Reading


def test_records_come_back_with_all_their_bytes(node):
    binary = [bytes(range(256 - size, 256)) for size in (1, 2, 3, 200)]
    node.produce(
        "events", [("k", "a\0é"), (None, None), *binary], timestamp=1234, headers=[("h", b"1"), ("h", None)]
    )
    answer = node.get(RECORDS, params={"since": "earliest"}).json()
    assert answer["records"][0] == {
        "partition": 0,
        "offset": 0,
        "timestamp_ms": 1234,
        "key": "k",
        "value": "a\0é",
        "headers": [{"key": "h", "value": "1"}, {"key": "h", "value": None}],
    }
    expected = [None, *({"base64": base64.b64encode(value).decode()} for value in binary)]
    assert [record["value"] for record in answer["records"][1:]] == expected
    assert (answer["next"], answer["end"]) == ([6], [6])


def test_following_next_gives_every_record_once(node):
    node.create("events", partitions=3)
    for partition in range(3):
        node.produce("events", range(10), {"compression.type": "zstd"}, partition=partition)
    found = []
    start = {"since": "earliest"}
    while (answer := node.get(RECORDS, params={**start, "limit": 4}).json())["records"]:
        assert len(answer["records"]) <= 4
        found += [(record["partition"], int(record["value"])) for record in answer["records"]]
        start = {"offsets": ",".join(map(str, answer["next"]))}
    assert sorted(found, key=lambda pair: pair[0]) == [(p, n) for p in range(3) for n in range(10)]
    for offsets in ["1,2", "1,2,3,4", "1,-2,3", "1,2,11", ""]:
        error_of(node.get(RECORDS, params={"offsets": offsets}), 400)


def test_a_long_poll_ends_with_a_record_a_timeout_or_a_drop(node):
    node.create("events")
    assert node.get(RECORDS, params={"wait_ms": 20}).json() == {"records": [], "next": [0], "end": [0]}
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(node.get, RECORDS, params={"wait_ms": 60000})
        wait_for_requests(node, 1)
        node.post(RECORDS, data="new")
        assert [record["value"] for record in poll.result().json()["records"]] == ["new"]

        poll = pool.submit(node.get, RECORDS, params={"wait_ms": 60000})
        wait_for_requests(node, 1)
        node.request("DELETE", EVENTS)
        assert "dropped" in error_of(poll.result(), 404)


def test_a_long_poll_outlasts_neither_its_client_nor_the_node(node):
    node.create("events")
    poll = head(node, "GET", f"{RECORDS}?wait_ms=60000")
    with connect(node) as leaving:
        leaving.sendall(poll)
        wait_for_requests(node, 1)
    wait_for_requests(node, 0)

    with connect(node) as staying, connect(node) as unfinished:
        staying.sendall(poll)
        unfinished.sendall(head(node, "POST", RECORDS, "Content-Length: 10") + b"half")
        wait_for_requests(node, 2)
        node.stop()
        assert read_answer(staying)[0] == 200


# Tables


def test_a_description_counts_what_is_not_yet_committed(node):
    settings = {"tarn.format": "json", "tarn.columns": "n long", "retention.ms": 60000}
    assert node.post(TABLES, json={"name": "events", "settings": settings}).status_code == 201
    node.post(RECORDS, data='{"n": 1}')
    flushed = node.post(f"{EVENTS}/flush").json()
    assert (flushed["committed_rows"], flushed["files"], flushed["snapshots"]) == (1, 1, 1)
    assert flushed["bytes"] == sum(
        task.file.file_size_in_bytes for task in node.table("events").scan().plan_files()
    )
    node.post(RECORDS, data='{"n": "many", "tags": ["a"]}\n{"n": ')

    table = node.get(EVENTS).json()
    assert (table["rows"], table["caught_up"], table["error"]) == (2, True, None)
    assert table["rescued"] == {"n": 1}
    assert sum(table["dead_letters"].values()) == 1
    assert table["offsets"] == [{"partition": 0, "start": 0, "end": 3}]
    assert table["settings"]["retention.ms"] == {"value": "60000", "source": "topic"}
    types = {column["name"]: column["type"] for column in table["columns"]}
    assert (types["n"], types["tags"]) == ("long", "list<string>")
    assert "only tarn writes" in error_of(node.post(f"{EVENTS}__dead_letters/records", data="1"), 403)


@pytest.mark.local_only("puts a file in a folder's place")
def test_a_table_that_cannot_commit_still_describes(node):
    node.create("events")
    folder = node.data / node.get(EVENTS).json()["location"].split(f"{node.data}/")[1] / "data"
    if folder.exists():
        folder.rmdir()
    folder.write_text("a file, where the data folder should be")
    node.post(RECORDS, data='{"n": 1}')
    error = wait_until(lambda: node.get(EVENTS, params={"wait_ms": 100}).json()["error"])
    assert str(folder) in error["message"]
    assert str(folder) in node.run("tables")
    folder.unlink()
    wait_until(lambda: node.post(f"{EVENTS}/flush").ok)
    assert node.get(EVENTS).json()["committed_rows"] == 1


def test_a_mistyped_dry_run_changes_nothing(node):
    node.create("events")
    assert "dry_run" in error_of(node.request("DELETE", EVENTS, params={"dry-run": "true"}), 400)
    error_of(node.request("DELETE", EVENTS, params={"dry_run": "1"}), 400)
    error_of(node.request("PATCH", EVENTS, params={"dry_run": "true"}, json={"add_columns": "n long"}), 400)
    assert node.get(EVENTS).json()["columns"] == []


def test_requests_survive_drops_and_clients_that_leave(node):
    table = "namespaces/default/tables/events"
    calls = [
        ("POST", RECORDS, b'{"n": 1}\nbroken'),
        ("POST", TABLES, b'{"name": "events", "replace": true, "settings": {"tarn.format": "json"}}'),
        ("PATCH", EVENTS, b'{"add_columns": "m long"}'),
        ("POST", f"{EVENTS}/flush", b""),
        ("DELETE", EVENTS, b""),
        ("GET", TABLES, b""),
        ("GET", f"{EVENTS}?wait_ms=1", b""),
        ("GET", f"{RECORDS}?since=0&wait_ms=5", b""),
        ("GET", f"/v1/live/{table}?snapshots=refs", b""),
        ("GET", f"/v1/lake/{table}", b""),
    ]

    def act(seed):
        chance = random.Random(seed)
        for method, path, body in chance.choices(calls, k=100):
            with connect(node) as connection:
                connection.sendall(head(node, method, path, f"Content-Length: {len(body)}") + body)
                if chance.random() < 0.7:
                    status, answer = read_answer(connection)
                    assert status in (200, 201, 404), (method, path, answer)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(act, range(6)))
    wait_for_requests(node, 0)
    assert node.metrics()["tarn_http_buffered_bytes"] == 0
    node.stop()
