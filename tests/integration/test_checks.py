"""`tarn check`: warnings, webhooks, and readiness that is held back."""

import json
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import wait_until
from harness.flows import job, kill_workers
from harness.readiness import await_ready, is_ready, mark, ms, readiness, send, states

pytestmark = pytest.mark.unmaintained

NEGATIVE = "SELECT id, v FROM t WHERE v < 0"
SECRET = "s3cr3t"


class Receiver(ThreadingHTTPServer):
    """Answers with `statuses` in turn, and then with `status`. None stands for no answer at all."""

    daemon_threads = True

    def __init__(self):
        self.statuses, self.status = [], 204
        self.attempts, self.taken = [], []
        self.is_over = threading.Event()
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://me:{SECRET}@127.0.0.1:{self.server_port}/hook/{SECRET}?token={SECRET}"

    def heard(self, count):
        wait_until(lambda: len(self.taken) >= count, what=f"{count} messages")
        return [(message["status"], message["partition"]) for message in self.taken]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = server.statuses.pop(0) if server.statuses else server.status
        server.attempts.append((self.path, self.headers["Content-Type"], message))
        if status is None:
            server.is_over.wait()
            return
        if status < 300:
            server.taken.append(message)
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver():
    with Receiver() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        yield server
        server.is_over.set()
        server.shutdown()


def create(node, *flags, seen="timestamptz", by="day(seen)"):
    node.run("create", "t", "--columns", f"id long, v long, seen {seen}", "--partition-by", by, *flags)
    mark(node, "2024-12-01")


def row(id, v, day):
    return {"id": id, "v": v, "seen": f"2024-12-{day}T12:00Z"}


def check(node, *flags, sql=NEGATIVE, status=0):
    return node.cli("check", "c", "--on", "t", "--sql", sql, *flags, status=status)


def found(node):
    return job(node, "c")["details"]["check"]


def metric(node, name):
    return node.metrics()[f'tarn_check_{name}{{name="c",topic="t"}}']


def test_a_warning_shows_in_jobs_metrics_and_the_webhook_and_holds_nothing(node, receiver):
    create(node)
    receiver.statuses = [307]
    check(node, "--webhook", receiver.url)
    send(node, "t", row(1, 1, 24), row(2, -2, 24), row(3, -3, 24))
    mark(node, "2024-12-25")
    await_ready(node, "t", "2024-12-25")
    assert receiver.heard(1) == [("failed", None)]
    [message] = receiver.taken
    assert receiver.attempts == [(f"/hook/{SECRET}?token={SECRET}", "application/json", message)] * 2
    assert (message["check"], message["table"], message["rows"], message["holds"]) == ("c", "t", 2, False)
    assert message["sample"] == [{"id": 2, "v": -2}, {"id": 3, "v": -3}]

    wait_until(lambda: 'found 2 bad rows in "t"' in node.run("jobs"))
    shown = node.run("jobs", "show", "c")
    assert '{"id": 2, "v": -2}' in shown and f"127.0.0.1:{receiver.server_port}/..." in shown
    assert [metric(node, name) for name in ("failures_total", "bad_rows_total", "holding")] == [1, 2, 0]
    again = check(node, "--webhook", receiver.url + "2", status=1).stderr
    for text in (shown, again, node.get("/api/v1/jobs").text, str(job(node, "c")), node.log()):
        assert SECRET not in text
    node.run("check", "c", "--release")
    wait_until(lambda: job(node, "c")["state"] != "failing")


@pytest.mark.parametrize("each", [pytest.param("batch", marks=pytest.mark.slow), "partition"])
def test_a_failure_holds_every_layer_until_the_data_is_mended(node, receiver, each):
    create(node, "--key", "id")
    check(node, "--hold", "--each", each, "--webhook", receiver.url)
    node.run("pipeline", "p", "--from", "t", "--into", "u", "--sql", "FROM t")
    send(node, "t", row(1, 1, 23))
    mark(node, "2024-12-24")
    await_ready(node, "u", "2024-12-24")
    send(node, "t", row(2, -1, 24), row(3, 1, 25))
    mark(node, "2024-12-26")
    partition = "2024-12-24" if each == "partition" else None
    assert receiver.heard(1) == [("failed", partition)]
    wait_until(lambda: metric(node, "messages_waiting") == 0)
    node.restart()
    assert not is_ready(node, "u", "2024-12-25", 500)
    node.flush("t")
    assert states(node) == {"2024-12-23": "ready", "2024-12-24": "held", "2024-12-25": "held"}
    assert "2024-12-24 to 2024-12-25, by the check c" in node.run("describe", "t")
    late = node.cli("wait", "t", "--until", "2024-12-25", "--timeout", "50ms", status=1)
    assert 'held back by the check "c"' in late.stderr
    properties = node.table("t", "lake").properties
    assert (properties["tarn.ready-partition"], metric(node, "holding")) == ("2024-12-23", 1)

    send(node, "t", row(2, 1, 24))
    await_ready(node, "u", "2024-12-26")
    assert [item["v"] for item in node.rows("u", "lake")] == [1, 1, 1]
    assert receiver.heard(2)[1:] == [("passed", partition)]


@pytest.mark.parametrize("each", ["batch", pytest.param("partition", marks=pytest.mark.slow)])
def test_a_release_accepts_only_what_has_come_and_an_overwrite_mends(node, each):
    create(node)
    check(node, "--hold", "--each", each)
    send(node, "t", row(1, -1, 23))
    mark(node, "2024-12-24")
    wait_until(lambda: found(node)["holding"])
    assert "released all before 2024-12-24 00:00" in node.run("check", "c", "--release")
    await_ready(node, "t", "2024-12-24")
    wait_until(lambda: not found(node)["holding"])

    send(node, "t", row(2, -2, 24), row(3, 3, 24))
    mark(node, "2024-12-25")
    wait_until(lambda: found(node)["holding"])
    assert not is_ready(node, "t", "2024-12-25", 700)
    assert found(node)["holding"][0]["sample"] == [{"id": 2, "v": -2}]
    node.run("sql", "FROM t WHERE id = 3", "--into", "t", "--overwrite", "partitions")
    await_ready(node, "t", "2024-12-25")
    assert not job(node, "c")["details"]["needs_rerun"]


@pytest.mark.slow
@pytest.mark.parametrize("each", ["batch", "partition"])
def test_a_check_that_has_not_run_or_is_broken_holds(node, each):
    create(node)
    broken = "FROM t WHERE CASE WHEN v = 7 THEN error('unlucky') ELSE false END"
    check(node, "--hold", "--each", each, sql=broken)
    node.kill()
    node.start()
    node.run("jobs", "pause", "c")
    send(node, "t", row(1, 7, 23))
    mark(node, "2024-12-24")
    assert not is_ready(node, "t", "2024-12-24")
    node.run("jobs", "resume", "c")
    wait_until(lambda: "unlucky" in node.run("jobs", "show", "c"))
    assert not is_ready(node, "t", "2024-12-24")
    check(node, "--hold", "--each", each, "--replace")
    await_ready(node, "t", "2024-12-24")

    node.run("jobs", "pause", "c")
    send(node, "t", row(2, 1, 24))
    mark(node, "2024-12-25")
    node.run("check", "c", "--release")
    await_ready(node, "t", "2024-12-25")
    send(node, "t", row(3, 1, 25))
    mark(node, "2024-12-26")
    assert not is_ready(node, "t", "2024-12-26")
    node.run("jobs", "drop", "c")
    await_ready(node, "t", "2024-12-26")
    assert readiness(node)["checks"] == {}


@pytest.mark.slow
def test_an_expectation_meets_empty_partitions_and_may_read_other_tables(node, receiver):
    create(node)
    send(node, "goal", {"fewest": 1})
    send(node, "t", {"id": 0, "seen": "1970-01-01T00:00Z"}, row(1, 1, 23), row(2, 1, 25), row(3, 1, 26))
    sql = "SELECT count(*) n FROM t HAVING n < (SELECT fewest FROM goal)"
    check(node, "--each", "partition", "--webhook", receiver.url, sql=sql)
    assert "the job" in node.cli("drop", "goal", status=1).stderr
    mark(node, "2024-12-26T23:59")
    wait_until(lambda: found(node)["checked_ms"] == ms("2024-12-26"))
    assert receiver.heard(2)[0] == ("failed", "1970-01-02")
    wait_until(lambda: receiver.taken[-1]["partition"] == "2024-12-24")
    assert receiver.taken[-1]["sample"] == [{"n": 0}]
    assert found(node)["runs"] < 30


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seen", "by", "values", "name"),
    [
        ("date", "seen", ["2024-12-23", "2024-12-24", "2024-12-25"], "2024-12-24"),
        (
            "timestamp",
            "hour(seen)",
            [f"2024-12-24T{at}" for at in ("09:59", "10:00", "11:00")],
            "2024-12-24T10",
        ),
        (
            "timestamptz",
            "month(seen)",
            [f"2024-{at}Z" for at in ("10-31T23:59", "11-01T00:00", "12-01T00:00")],
            "2024-11",
        ),
    ],
)
def test_a_check_sees_exactly_its_partition(node, seen, by, values, name):
    node.run(
        "create",
        "web.t",
        "--columns",
        f"id long, e struct<seen: {seen}>",
        "--time-zone",
        "-05:00",
        "--partition-by",
        by.replace("seen", "e.seen"),
    )
    send(node, "web.t", *({"id": id, "e": {"seen": value}} for id, value in enumerate(values)))
    mark(node, "2024-12-26", tables=["web.t"])
    sql = "SELECT list(id) ids FROM web.t HAVING 1 IN ids"
    node.run("check", "c", "--on", "web.t", "--each", "partition", "--sql", sql)
    failure = wait_until(lambda: found(node)["last_failure"])
    assert (failure["partition"], failure["sample"]) == (name, [{"ids": [1]}])


@pytest.mark.slow
def test_a_rerun_is_checked_again_before_it_is_ready(node):
    node.run("create", "raw", "--columns", "id long, v long, seen timestamptz")
    send(node, "raw", row(1, 1, 23))
    mark(node, "2024-12-24", tables=["raw"])
    define = ["pipeline", "p", "--from", "raw", "--into", "t", "--set", "tarn.partition-by=day(seen)"]
    node.run(*define, "--sql", "FROM raw")
    check(node, "--hold", "--each", "partition")
    await_ready(node, "t", "2024-12-24")
    node.run(*define, "--sql", "SELECT id, -v AS v, seen FROM raw", "--replace")
    node.run("jobs", "rerun", "p")
    wait_until(lambda: found(node)["holding"])
    assert not is_ready(node, "t", "2024-12-24")


@pytest.mark.slow
def test_messages_outlast_kills_and_a_silent_webhook_delays_no_check(node, receiver):
    create(node)
    receiver.status = None
    check(
        node,
        "--each",
        "partition",
        "--since",
        "2024-10-01",
        "--webhook",
        receiver.url,
        sql="SELECT count(*) FROM t HAVING count(*) = 0",
    )
    wait_until(lambda: found(node)["failures"] == 61)
    assert [metric(node, name) for name in ("messages_waiting", "messages_lost_total")] == [50, 11]
    receiver.status = 500
    node.restart()
    wait_until(lambda: "the webhook answered with status 500" in node.run("jobs", "show", "c"))
    receiver.status = 200
    heard = receiver.heard(50)
    assert heard[0] == ("failed", "2024-10-01") and heard == sorted(set(heard))
    assert receiver.attempts[0][2] == receiver.taken[0]


@pytest.mark.slow
@pytest.mark.parametrize("each", ["batch", "partition"])
def test_no_kill_lets_a_bad_partition_be_ready(node, each):
    chance = random.Random(each)
    create(node, "--key", "id", "--commit-interval", "100ms")
    check(node, "--hold", "--each", each)
    for day in range(10, 22):
        send(node, "t", row(day, -1, day))
        mark(node, f"2024-12-{day + 1}")
        for _ in range(2):
            assert not is_ready(node, "t", f"2024-12-{day + 1}", chance.randrange(200))
            chance.choice([node.restart, lambda: kill_workers(node), lambda: None])()
            mark(node, f"2024-12-{day + 1}")  # a crash may lose a heartbeat, so sources repeat them
        send(node, "t", row(day, 1, day))
        await_ready(node, "t", f"2024-12-{day + 1}")


def test_mistakes_are_named(node):
    node.run("create", "t", "--columns", "id long, v long")
    node.run("create", "u", "--columns", "id long")
    for flags, sql, expected in [
        (["--each", "day"], NEGATIVE, "--each batch or --each partition"),
        (["--each", "partition"], NEGATIVE, "--event-time COLUMN"),
        (["--webhook", f"ftp://{SECRET}@127.0.0.1:1/"], NEGATIVE, "http:// or https://"),
        ([], "FROM t WHERE w < 0", '"w" not found'),
        ([], "FROM t ANTI JOIN u USING (id)", "--each partition"),
        ([], "DELETE FROM t", "not a query"),
    ]:
        said = check(node, *flags, sql=sql, status=1).stderr
        assert expected in said and SECRET not in said, said
    assert "does not go with --on" in check(node, "--release", status=2).stderr
    assert '"c"' in node.cli("check", "c", "--release", status=1).stderr


@pytest.mark.parametrize("each", ["partition", pytest.param("batch", marks=pytest.mark.slow)])
def test_a_check_keeps_its_macros_until_it_is_replaced(node, each):
    create(node)
    define = ["--each", each, "--hold"]
    node.run("macro", "--sql", "CREATE MACRO bad(v) AS v < 0")
    check(node, *define, sql="FROM t WHERE bad(v)")
    node.run("macro", "--replace", "--sql", "CREATE MACRO bad(v) AS v < -100")
    send(node, "t", row(1, -1, 24))
    mark(node, "2024-12-25")
    wait_until(lambda: metric(node, "holding") == 1 and job(node, "c")["state"] == "failing")
    assert not is_ready(node, "t", "2024-12-25")
    check(node, *define, "--replace", sql="FROM t WHERE bad(v)")
    await_ready(node, "t", "2024-12-25")
