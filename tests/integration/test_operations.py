"""The log, the metrics, and the dashboard and alert rules that are shipped."""

import json
import re
import subprocess
from contextlib import closing

import pytest
import requests
from confluent_kafka import TopicPartition

from harness import Node, wait_until
from harness.environment import ROOT
from harness.node import reserve_port
from integration.kafka_wire import Wire, frame

RULES = ROOT / "packaging/monitoring/tarn-alerts.yml"
DASHBOARD = ROOT / "packaging/monitoring/tarn-dashboard.json"
MANUAL = ROOT / "docs/operations.md"
ALERTS = re.findall(r"alert: (\w+)", RULES.read_text())


def events(node):
    return [json.loads(line) for line in node.log_path.read_bytes().splitlines()]


def commit_offset(node, group, topic, partition, offset):
    with closing(node.consumer(group)) as consumer:
        consumer.commit(offsets=[TopicPartition(topic, partition, offset)], asynchronous=False)


def test_a_json_log_has_an_object_for_each_event(start_node):
    node = start_node("--set", "log.format=json")
    with closing(Wire(node)) as wire:
        wire.socket.sendall(b"GET / HTTP/1.1\r\n")
        assert wire.next_frame() is None
    ready, dropped = events(node)
    assert ready["level"] == "info" and ready["pid"] == node.pid and ready["message"].endswith(str(node.data))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", ready["time"])
    assert dropped["level"] == "error" and dropped["event"] == "Kafka client %s: %s"
    assert "a request states" in dropped["error"] and "HTTP" in dropped["hint"]


def test_the_level_filters_and_users_text_stays_text(tmp_path):
    with closing(Node(tmp_path, "--set", "log.format=json", "--set", "log.level=error")) as node:
        node.start()
        node.stop()
        assert events(node) == []
        node.environment = {}  # The name is refused only for a folder that is to hold the tables.
        node.data = node.data.with_name('a"\\\n{"level":"info"}\x1b é')
        with pytest.raises(RuntimeError):
            node.start()
    (event,) = events(node)
    assert event["level"] == "error" and event["message"] == "exiting" and node.data.name in event["error"]


def test_a_groups_lag_is_the_sum_over_its_partitions(node):
    node.create("t", partitions=2)
    node.produce("t", range(10), partition=0)
    node.produce("t", range(5), partition=1)
    commit_offset(node, 'a "b"\n', "t", 0, 3)
    commit_offset(node, 'a "b"\n', "t", 1, 4)
    partitions = [{"partition_index": 0, "committed_offset": 1}]
    request = frame("OffsetCommit", 2, group_id="not text?", topics=[{"name": "t", "partitions": partitions}])
    with closing(Wire(node)) as wire:
        wire.socket.sendall(request.replace(b"text?", b"text\xff"))
        assert wire.receive("OffsetCommit", 2).topics[0].partitions[0].error_code == 0
    metrics = node.metrics()
    assert metrics['tarn_group_lag_records{group="a \\"b\\"\\n",topic="t"}'] == 7 + 1
    assert metrics["tarn_group_lags_omitted"] == 1
    assert metrics['tarn_topic_offsets_total{topic="t"}'] == 15


def test_threads_and_background_workers_are_measured(node):
    assert node.post("/api/v1/tables/t/records", json={"a": 1}).ok
    node.run("pipeline", "p", "--from", "t", "--into", "u", "--sql", "SELECT a FROM t")
    wait_until(lambda: node.metrics()['tarn_background_memory_bytes{pool="jobs"}'] > 1 << 20)
    wait_until(lambda: node.metrics()['tarn_background_workers{pool="jobs"}'] >= 1)
    metrics = node.metrics()
    assert metrics['tarn_background_workers{pool="replay"}'] == 0
    for executor in ("loop", "journal", "blocking"):
        assert metrics[f'tarn_executor_busy_seconds_total{{executor="{executor}"}}'] > 0
        wait_until(lambda name=executor: node.metrics()[f'tarn_executor_queue{{executor="{name}"}}'] == 0)


def test_every_metric_that_is_named_exists_and_every_alert_has_a_remedy(node):
    served = set(re.findall(r"^# TYPE (\w+)", node.get("/metrics").text, re.MULTILINE))
    for path in (RULES, DASHBOARD, MANUAL):
        named = set(re.findall(r"\b(?:tarn|process)_[a-z0-9_]+", path.read_text()))
        assert named and named - served <= {"tarn_tls_certificate_expiry_seconds"}, path
    assert re.findall(r"^\| `(Tarn\w+)`", MANUAL.read_text(), re.MULTILINE) == ALERTS


def promtool(*arguments, stdin=None):
    done = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


# For each alert: a series, its values by the minute when sound and in trouble, and steady series beside it.
TROUBLES = {
    "TarnDown": ("up", "1x90", "0x90"),
    "TarnRestarting": ("process_start_time_seconds", "1x80 2x10", "1+1x90"),
    "TarnProducersRefused": ("tarn_stream_refusals_total", "5x90", "0+1x90"),
    "TarnDiskLow": ("tarn_journal_free_bytes", "9e10-1e6x90", "9e10-5e8x90"),
    "TarnStoreDown": ("tarn_storage_answering", "1x88 0x2", "0x90"),
    "TarnOffloadFailing": ("tarn_offload_failing", "0x90", "1x90"),
    "TarnTableFailing": ("tarn_table_failing", "0x88 1x2", "1x90"),
    "TarnTableStale": ("tarn_table_commit_lag_seconds", "30x90", "0+60x90"),
    "TarnWriterBehind": ("tarn_table_lag_seconds", "1x90", "61x90"),
    "TarnDeadLetters": ("tarn_table_dead_letters_total", "7x90", "_x85 1x5", ("tarn_tables", 1)),
    "TarnJobFailing": ("tarn_job_failing", "_x88 1x2", "1x90"),
    "TarnJobBehind": ("tarn_job_lag_seconds", "10x90", "0+60x90"),
    "TarnCheckHolding": ("tarn_check_holding", "0x90", "1x90"),
    "TarnGroupBehind": ("tarn_group_lag_records", "1e6-1000x90", "0+1000x90"),
    "TarnWorkersDying": ('tarn_worker_exits_total{reason="memory"}', "0x85 1x5", "0+1x90"),
    "TarnQueriesWaiting": ("tarn_worker_queue", "0x85 3x5", "3x90"),
    "TarnThreadsBusy": (
        'tarn_executor_busy_seconds_total{executor="compute"}',
        "0+60x90",
        "0+115x90",
        ('tarn_executor_threads{executor="compute"}', 2),
    ),
    "TarnLiveBudgetLow": ("tarn_live_bytes", "70x90", "90x90", ("tarn_live_budget_bytes", 100)),
    "TarnConnectionsHigh": ("tarn_http_connections", "70x90", "90x90", ("tarn_http_max_connections", 100)),
    "TarnFileHandlesHigh": ("process_open_fds", "70x90", "90x90", ("process_max_fds", 100)),
    "TarnClientsThrottled": ("tarn_kafka_throttled_total", "9x90", "0+1x90"),
    "TarnCertificateExpiring": ("tarn_tls_certificate_expiry_seconds", "9e6x90", "9e5x90"),
}


@pytest.mark.slow
def test_each_alert_fires_for_its_trouble_and_not_without(tmp_path):
    def series(selector, values):
        name, _, labels = selector.rstrip("}").partition("{")
        return {"series": f'{name}{{job="tarn",instance="n",{labels}}}', "values": values}

    def case(alert, selector, values, steady, count):
        firing = f'count(ALERTS{{alertname="{alert}",alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [series(selector, values), *(series(name, f"{n}x90") for name, n in steady)],
            "promql_expr_test": [{"expr": firing, "eval_time": "90m", "exp_samples": [{"value": count}]}],
        }

    cases = []
    for alert in ALERTS:
        selector, sound, troubled, *steady = TROUBLES[alert]
        cases += [case(alert, selector, sound, steady, 0), case(alert, selector, troubled, steady, 1)]
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"rule_files": [str(RULES)], "evaluation_interval": "2m", "tests": cases}))
    promtool("check", "rules", RULES)
    promtool("test", "rules", path)


@pytest.fixture
def prometheus(node, tmp_path):
    """Calls the API of a Prometheus that scrapes the node, and evaluates the rules, every second."""
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(RULES)],
        "scrape_configs": [{"job_name": "tarn", "static_configs": [{"targets": [node.http]}]}],
    }
    (tmp_path / "prometheus.json").write_text(json.dumps(config))

    def call(path, **parameters):
        try:
            reply = requests.get(f"http://{address}/api/v1/{path}", params=parameters, timeout=30)
        except requests.ConnectionError:
            return None
        assert reply.status_code in (200, 503), reply.text
        return reply.json()["data"] if reply.ok else None

    with reserve_port() as port:
        address = f"127.0.0.1:{port.getsockname()[1]}"
        flags = [
            "--config.file=prometheus.json",
            "--storage.tsdb.path=samples",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen(["prometheus", *flags], cwd=tmp_path) as process:
            try:
                wait_until(lambda: call("rules"))
                yield call
            finally:
                process.kill()


@pytest.mark.slow
def test_prometheus_has_data_for_every_panel_and_sees_the_node_go(node, prometheus):
    node.run("create", "t", "--set", "tarn.format=json", "--set", "tarn.columns=n long, at timestamptz")
    node.run("alter", "t", "--event-time", "at")
    node.run("pipeline", "p", "--from", "t", "--into", "u", "--sql", "SELECT n FROM t")
    node.run("jobs", "pause", "t")
    node.produce("t", [{"n": 1, "at": "2026-01-01T00:00:00Z"}] * 2 + [{"n": "many"}, "not JSON"])
    commit_offset(node, "g", "t", 0, 1)
    node.run("compact", "t")
    node.produce("t", [{"n": 2}])
    promtool("check", "metrics", stdin=node.get("/metrics").text)

    panels = json.loads(DASHBOARD.read_text())["panels"]
    for query in (target["expr"] for panel in panels for target in panel.get("targets", [])):
        filled = query.replace("$instance", node.http).replace("$__rate_interval", "5m")
        node.produce("t", [{"n": 3}])
        wait_until(lambda query=filled: prometheus("query", query=query)["result"], what=filled)

    def alerts():
        return {alert["labels"]["alertname"] for alert in prometheus("alerts")["alerts"]}

    assert {rule["health"] for rule in prometheus("rules")["groups"][0]["rules"]} == {"ok"}
    assert not {"TarnDown", "TarnTableFailing", "TarnProducersRefused"} & alerts()
    node.kill()
    wait_until(lambda: "TarnDown" in alerts())
