"""The examples, run by the lines of their READMEs."""

import os
import re
import sys
from pathlib import Path

import pytest

from harness import wait_until
from harness.clients import run_command
from harness.environment import ROOT, TARN
from harness.postgres import program

EXAMPLES = ROOT / "examples"


def blocks(example):
    return re.findall(r"```sh\n(.*?)```", (EXAMPLES / example / "README.md").read_text(), re.DOTALL)


def paste(node, example, lines, **variables):
    """Only the node's addresses differ from what a user types."""
    lines = re.sub(r"(python3 (?!read_arrow)\S+)", rf"\1 --kafka {node.kafka}", lines)
    folders = [Path(TARN).parent, Path(sys.executable).parent, variables.pop("tools", ""), os.environ["PATH"]]
    variables |= {"PATH": os.pathsep.join(str(each) for each in folders if each), "TARN_SERVER": node.url}
    script = f"cd '{EXAMPLES / example}'\n" + lines.replace("127.0.0.1:9092", node.kafka)
    return run_command(["sh", "-ec", script], environment=os.environ | variables).stdout


def unordered(rows):
    return sorted(map(repr, rows))


@pytest.mark.database
def test_clickstream(node, postgres):
    def run(lines):
        tools = Path(program("psql")).parent
        return paste(node, "clickstream", lines, DATABASE=postgres.url(), tools=tools)

    def is_right():
        detail, summary = (
            (EXAMPLES / "clickstream" / name).read_text() for name in ["detail.sql", "summary.sql"]
        )
        expected = node.sql(summary.replace("web.detail", f"({detail})"))
        return len(expected) > 100 and unordered(node.sql("FROM web.summary")) == unordered(expected)

    _, start, read, purchases, restate = blocks("clickstream")
    run(start)
    assert re.search(r"camping\b.*\d", run(read))
    wait_until(is_right, what="the summary")
    assert "incrementally" in node.run("jobs", "show", "web.summary")
    assert run(purchases).count('"purchase"') == 3
    assert not re.search("created|replaced", run('./setup.sh "$DATABASE"'))
    run(restate)
    wait_until(is_right, what="the restated summary")
    assert node.sql("FROM web.summary WHERE category = 'cooking'")


@pytest.mark.slow
@pytest.mark.local_only("PyIceberg runs with no settings for S3")
def test_training_samples(node):
    start, unlabelled, tag = blocks("training")
    stream, arrow = paste(node, "training", start).splitlines()[-2:]
    (clicks,) = node.sql("SELECT count(*) AS n FROM ml.labels WHERE outcome = 'click'")
    assert stream == arrow == f"4500 samples, {clicks['n']} positive"
    wait_until(lambda: re.search(r"\b500\b", paste(node, "training", unlabelled)))
    differing = "FROM ml.samples s JOIN ml.features f USING (request_id) WHERE s.features != f.features"
    assert node.sql(differing) == []
    paste(node, "training", tag)

    first, second = node.sql("SELECT request_id FROM ml.samples WHERE label = 0 LIMIT 2")
    late = first | {"labelled_at": "2000-01-01T00:00:00Z", "outcome": "click"}
    correction = second | {"labelled_at": "2200-01-01T00:00:00Z", "outcome": "click"}
    node.produce("ml.labels", [late, correction], partition=0)
    positive = "SELECT request_id FROM ml.samples WHERE label = 1"
    wait_until(lambda: second in node.sql(positive), what="the correction")
    assert first not in node.sql(positive)
    assert len(node.sql(positive, "--tag", "model-1")) == clicks["n"]
    assert not re.search("created|replaced", paste(node, "training", "./setup.sh"))
