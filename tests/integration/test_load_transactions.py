"""`tarn load` as one transaction, and the routes behind it."""

import contextlib
import json
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from harness.environment import TARN
from harness.node import TIMEOUT_SECONDS

LOADS = "/api/v1/tables/t/loads"


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def numbers(node):
    return [row["n"] for row in node.rows("t")]


def begin(node, **body):
    return node.post(LOADS, json=body).json()["load"]


def add(node, load, *rows):
    headers = {"Content-Type": "application/x-ndjson"}
    return node.post("/api/v1/tables/t/records", params={"load": load}, data=lines(*rows), headers=headers)


@pytest.fixture
def big_file(tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_text(lines({"n": 0, "text": "x" * 1000}) * 12000)
    return path


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_load_leaves_nothing_and_keeps_its_id_free(node, big_file, how):
    class SignalsAfterTheFirstRows(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            answer = node.request(self.command, self.path, data=body)
            if "/records" in self.path and not signalled.is_set():
                signalled.set()
                loader.send_signal(how)
            with contextlib.suppress(ConnectionError):
                self.send_response(answer.status_code)
                self.end_headers()
                self.wfile.write(answer.content)

        do_GET = do_POST = do_DELETE = relay

    signalled = threading.Event()
    with HTTPServer(("127.0.0.1", 0), SignalsAfterTheFirstRows) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        loader = subprocess.Popen([TARN, "load", "t", big_file, "--id", "a", "--server", url])
        assert loader.wait(TIMEOUT_SECONDS) == (1 if how == signal.SIGINT else -how)
        server.shutdown()
    assert node.metrics()["tarn_stream_records_total"] > 0
    assert node.metrics()["tarn_transactions_open"] == (how == signal.SIGKILL)
    node.run("load", "t", "-", "--id", "a", stdin=lines({"n": 1}))
    node.flush("t")
    assert (numbers(node), len(node.consume("t"))) == ([1], 1)


def test_a_load_may_be_larger_than_the_journal(start_node, big_file):
    node = start_node("--set", "journal.hot-bytes=8MiB")
    node.run("load", "t", big_file, "--strict")
    assert len(numbers(node)) == 12000


def test_a_repeated_id_does_nothing(node):
    def load(number, *flags):
        return json.loads(node.run("load", "t", "-", "--json", *flags, stdin=lines({"n": number})))

    assert (load(1, "--id", "é/1")["repeated"], load(2, "--id", "é/1")["rows"]) == (False, 0)
    node.kill()
    node.start()
    assert load(3, "--id", "é/1")["repeated"]
    node.restart()
    assert "already there" in node.run("load", "t", "missing.csv", "--id", "é/1")
    load(4, "--id", "other")
    load(5)
    load(5)
    assert numbers(node) == [1, 4, 5, 5]
    assert node.request("DELETE", "/api/v1/tables/t").ok
    assert not load(6, "--id", "é/1")["repeated"]
    for bad in ("", "x" * 257, "\udcff"):
        assert "id" in node.cli("load", "t", "-", "--id", bad, stdin="{}", status=1).stderr


@pytest.mark.parametrize(
    ("settings", "bad", "words"),
    [
        ({}, '{"n": "many"}', "1 rescued value in n"),
        ({}, "{oops", "1 row kept whole in _raw"),
        ({"tarn.format": "json"}, "{oops", "1 dead letter for invalid_json"),
        ({"tarn.key": "n"}, '{"m": 1}', "1 dead letter for"),
        ({"tarn.evolve": "false"}, '{"n": 3, "m": 1}', "1 rescued value in *"),
    ],
)
def test_a_strict_load_refuses_whatever_would_be_set_aside(node, settings, bad, words):
    node.create("t", {"tarn.columns": "n long", **settings})
    good = lines({"n": 1}, {"n": 2})
    message = node.cli("load", "t", "-", "--strict", "--id", "a", stdin=f"{good}{bad}\n", status=1).stderr
    assert "nothing was loaded" in message
    assert words in message
    node.run("load", "t", "-", "--strict", "--id", "a", stdin=good)
    assert numbers(node) == [1, 2]
    assert node.get("/api/v1/tables/t__dead_letters").status_code == 404


def test_a_strict_load_judges_new_columns_by_all_their_values(node):
    load = begin(node)
    assert add(node, load, {"n": 1}, {"n": 2.5}).ok
    assert node.post(f"{LOADS}/{load}/commit", json={"strict": True}).ok
    assert numbers(node) == [1, 2.5]


def test_the_routes_of_a_load(node):
    first = begin(node, id="a")
    assert add(node, first, {"n": 1}).ok
    second = begin(node, id="a")
    assert add(node, first, {"n": 2}).status_code == 409
    assert node.post(f"{LOADS}/{first}/commit", json={}).status_code == 409
    assert add(node, second, {"n": 3}).ok
    node.restart()
    assert numbers(node) == []
    for _ in range(2):
        assert node.post(f"{LOADS}/{second}/commit", json={"strict": True}).json() == {"committed": True}
    assert add(node, second, {"n": 4}).status_code == 409
    assert node.request("DELETE", f"{LOADS}/{second}").status_code == 409
    assert [add(node, name, {"n": 5}).status_code for name in ("99-0", "x", "1-")] == [404, 400, 400]
    assert node.post(f"/api/v1/tables/u/loads/{second}/commit", json={}).status_code == 404
    assert numbers(node) == [3]

    third = begin(node)
    assert add(node, third, {"n": 6}).ok
    assert node.request("DELETE", "/api/v1/tables/t").ok
    node.create("t")
    assert "dropped" in add(node, third, {"n": 7}).text
    assert node.post(f"{LOADS}/{third}/commit", json={}).status_code == 409
