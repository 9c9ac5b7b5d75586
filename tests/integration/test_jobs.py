"""The scheduler, as `tarn jobs`, `tarn compact` and the metrics show it."""

import json
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until
from harness.environment import TARN

AGE = "history.expire.max-snapshot-age-ms"
BRISK = ("--set", "jobs.cpu-percent=200")


def job(node, name="t"):
    return node.get(f"/api/v1/jobs/{name}").json()


def commit(node, count, topic="t"):
    for number in range(count):
        assert node.post(f"/api/v1/tables/{topic}/records", data=json.dumps({"id": number})).ok
        node.flush(topic)


def snapshot_count(node, topic="t"):
    return node.get(f"/api/v1/tables/{topic}").json()["snapshots"]


def steps(node, labels=""):
    samples = node.metrics().items()
    return sum(value for name, value in samples if name.startswith("tarn_job_steps_total") and labels in name)


def test_each_table_has_a_job_that_follows_its_name(node):
    assert "No jobs yet" in node.run("jobs")
    node.create("web.a", {"tarn.maintenance": "false"})
    node.create("web.b")
    node.run("jobs", "pause", "web.b")
    node.catalog("lake").rename_table("web.b", "web.c")
    listed = json.loads(node.run("jobs", "--json"))["jobs"]
    assert [(j["name"], j["state"]) for j in listed] == [
        ("maintenance:web.a", "off"),
        ("maintenance:web.c", "paused"),
    ]
    assert "paused" in node.run("jobs", "show", "maintenance:web.c")
    assert node.run("jobs").split()[:3] == ["NAME", "KIND", "STATE"]

    assert 'Did you mean "maintenance:web.a"' in node.cli("jobs", "show", "wev.a", status=1).stderr
    assert "tarn.maintenance=false" in node.cli("jobs", "drop", "web.a", status=1).stderr
    assert "pause" in node.cli("jobs", "puase", "web.a", status=2).stderr
    assert "name of a job" in node.cli("jobs", "pause", status=2).stderr
    assert "web.a" in node.cli("compact", "web.z", status=1).stderr
    assert node.post("/api/v1/tables/web.a/compact", json={"dry_run": True}).status_code == 400
    assert node.post("/api/v1/tables/web.a/compact?dryrun=true").status_code == 400
    assert node.post("/api/v1/tables/web.a/tidyings", json={}).status_code == 400
    assert node.run("compact", "web.a") == "web.a: committed; already in shape\n"

    node.run("drop", "web.c")
    node.create("web.c")
    node.restart()
    assert not job(node, "web.c")["paused"]
    assert node.metrics()["tarn_jobs"] == 2


def test_a_pause_outlasts_a_crash_and_a_hold_stops_the_job(start_node):
    node = start_node(*BRISK)
    node.create("t", {AGE: "0"})
    node.run("jobs", "pause", "t")
    commit(node, 3)
    node.restart()
    wait_until(lambda: job(node)["lag_ms"] > 300)
    assert (job(node)["state"], snapshot_count(node), steps(node)) == ("paused", 3, 0)

    assert node.post("/api/v1/tables/t/hold", json={"duration_ms": 600_000}).ok
    assert json.loads(node.run("jobs", "resume", "t", "--json"))["state"] == "held"
    node.flush("t")
    wait_until(lambda: job(node)["last_work"] and snapshot_count(node) == 1)
    assert node.metrics()['tarn_job_cpu_seconds_total{task="expiry"}'] > 0


def test_an_idle_table_is_not_looked_at_again_after_a_restart(start_node):
    node = start_node(*BRISK)
    commit(node, 1)
    assert "expiry" not in node.run("compact", "t")
    node.stop()
    node.start()
    # A later table's first look shows that the scheduler has had its chance.
    node.create("later")
    wait_until(lambda: steps(node) > 0 and job(node, "later")["state"] == "idle")
    assert (steps(node), job(node)["state"]) == (1, "idle")
    node.run("jobs", "rerun", "t")
    wait_until(lambda: steps(node, "orphans") == 1)


def test_a_failing_task_is_shown_and_starves_no_other(start_node):
    node = start_node(*BRISK)
    node.create("t", {"tarn.event-time": "id", "tarn.ttl": "1s", AGE: "0"})
    commit(node, 3)
    wait_until(lambda: job(node)["state"] == "failing" and snapshot_count(node) == 1)
    assert job(node)["last_error"]["task"] == "ttl"
    assert '"id", which is no date or timestamp' in node.run("jobs")
    assert "--retype" in node.run("jobs", "show", "t")
    assert node.metrics()['tarn_job_failing{name="maintenance:t"}'] == 1
    assert "ttl: tarn.event-time" in node.cli("compact", "t", status=1).stderr
    node.run("alter", "t", "--set", "tarn.ttl=none")
    wait_until(lambda: job(node)["state"] == "idle")
    assert len(node.rows("t")) == 3


def test_a_misspelt_event_time_removes_no_row(node):
    node.run("create", "t", "--event-time", "att", "--ttl", "1d")
    node.produce("t", [{"at": "2999-01-01"}], timestamp=1_000_000_000_000)
    assert '"att", and there is no such column' in node.cli("compact", "t", status=1).stderr
    node.run("alter", "t", "--event-time", "at")
    node.run("compact", "t")
    assert len(node.rows("t")) == 1


def test_steps_keep_to_the_budget_but_for_a_command(start_node):
    node = start_node("--set", "jobs.cpu-percent=1", "--set", "jobs.count=1")
    node.create("t", {"tarn.event-time": "at", "tarn.ttl": "1d", "tarn.maintenance": "false"})
    rows = [{"at": "2000-01-01"}, {"at": "2999-01-01"}] * 100_000
    assert node.post("/api/v1/tables/t/records", data="\n".join(map(json.dumps, rows))).ok
    node.run("alter", "t", "--set", "tarn.maintenance=true")
    wait_until(lambda: steps(node, "ttl") == 1)
    metrics = node.metrics()
    assert (
        metrics["tarn_job_budget_seconds"] <= 0.1 - metrics['tarn_job_cpu_seconds_total{task="ttl"}'] + 0.01
    )
    count = steps(node)
    wait_until(lambda: job(node)["lag_ms"] > 1000)
    assert node.metrics()["tarn_job_budget_seconds"] > 0 or steps(node) == count
    node.run("compact", "t")
    assert steps(node, "orphans") >= 1


def test_killed_workers_harm_nothing(start_node):
    node = start_node(*BRISK, "--set", "live.lease=100ms")
    node.create("t", {AGE: "0"})
    commit(node, 5)
    node.run("compact", "t")
    with ThreadPoolExecutor() as pool:
        node.run("jobs", "pause", "t")
        stopped = node.workers()
        for pid in stopped:
            os.kill(pid, signal.SIGSTOP)
        asked = pool.submit(node.cli, "compact", "t", status=1)
        wait_until(lambda: job(node)["state"] == "running")
        commit(node, 5)
        for pid in stopped:
            os.kill(pid, signal.SIGKILL)
        assert "worker" in asked.result().stderr
    node.run("jobs", "resume", "t")
    wait_until(lambda: snapshot_count(node) == 1 and job(node)["state"] == "idle")
    assert sorted(row["id"] for row in node.rows("t", "lake")) == sorted([*range(5)] * 2)


def test_a_terminal_sees_the_task_and_an_interrupt_ends_it(node):
    node.create("t", {"tarn.maintenance": "false"})
    node.run("compact", "t")
    (worker,) = node.workers()
    os.kill(worker, signal.SIGSTOP)
    screen, terminal = os.openpty()
    # A shell's background jobs ignore interrupts, and this suite may be one.
    words = ["env", "--default-signal=INT", TARN, "compact", "t", "--server", node.url]
    with subprocess.Popen(words, stderr=terminal) as command:
        shown = b""
        while b"compaction, " not in shown:
            shown += os.read(screen, 100)
        command.send_signal(signal.SIGINT)
    os.close(screen)
    os.close(terminal)
    wait_until(lambda: job(node)["state"] == "off" and worker not in node.workers())
