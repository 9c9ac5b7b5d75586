"""`tarn demo`, and the lines that it prints."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import Node, wait_until
from harness.clients import run_command
from harness.environment import ROOT, TARN


@pytest.fixture
def node(tmp_path):
    """Not started: the demo takes its addresses."""
    node = Node(tmp_path)
    yield node
    node.close()


@contextmanager
def demo(node, *flags):
    """Gives what the demo prints first, then stops it with Ctrl-C."""
    command = [str(TARN), "demo", "--kafka", node.kafka, "--http", node.http, *flags]
    output = node.data.parent / "output"
    with output.open("w") as out, node.log_path.open("w") as log:
        process = subprocess.Popen(command, cwd=node.data.parent, stdout=out, stderr=log)
    try:
        wait_until(lambda: output.read_text().endswith(("stops it.\n", "}\n")) or process.poll() is not None)
        assert process.poll() is None, node.log()
        yield output.read_text()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
        assert not re.search("Z (warn|error) ", node.log()), node.log()
    finally:
        process.kill()
        process.wait()


def paste(lines):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return run_command(["sh", "-ec", lines], environment=os.environ | {"PATH": path}).stdout


def test_the_printed_lines_work(node):
    with demo(node) as welcome:
        lines = re.findall(r"^# .*\n((?:.+\n)+)", welcome, re.MULTILINE)
        kcat, sql, summary, purchases, route, hello, pyiceberg, spark = lines
        clicks = [json.loads(line) for line in paste(kcat).splitlines()]
        assert len(clicks) >= 5 and all(click["page"].startswith("/") for click in clicks)
        assert re.search(r"country.*clicks.*sales(.|\n)*US", paste(sql))
        wait_until(lambda: re.search(r"visitors.*sales(.|\n)*clothing", paste(summary)), what="the summary")
        assert [json.loads(line)["event"] for line in paste(purchases).splitlines()] == ["purchase"] * 3
        wait_until(lambda: "clicks.us" in paste(route), what="a country's table")
        assert node.sql("@" + str(ROOT / "examples/clickstream/unknown_products.sql")) == []
        assert re.search(r"Ada\b.*\b42", paste(hello))
        assert int(paste(pyiceberg).split()[0]) >= 3000

    assert f"uri={node.url} " in spark and "cache-enabled=false" in spark
    tested_runtime = (ROOT / "scripts/deps/maven-spark.txt").read_text().split()[-1]
    assert f"--packages {tested_runtime} " in spark


def test_clicks_flow_into_day_partitions_and_outlast_a_restart(node, monkeypatch):
    def count():
        return node.get("/api/v1/tables/web.clicks").json()["rows"]

    monkeypatch.setenv("TARN_DATA", str(node.data))
    with demo(node, "--json") as welcome:
        assert json.loads(welcome)["kafka"] == node.kafka
        first = count()
        wait_until(lambda: count() > first)
        node.run("alter", "web.clicks", "--commit-interval", "1m")
    assert (node.data.parent / "tarn-demo/metastore.db").exists() and not node.data.exists()

    with demo(node):
        rows = node.rows("web.clicks", "lake")
        days = {task.file.partition[0] for task in node.table("web.clicks", "lake").scan().plan_files()}
    assert first < len(rows) < 6000, "the history is made only once"
    assert len(days) >= 3
    assert not any(row["_rescued"] or row["_raw"] for row in rows)
    assert {row["event"] for row in rows if row["amount"]} == {"purchase"}
