"""Starting, configuring and stopping a node, and the command line's own behaviour."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import sqlite3
import subprocess
from contextlib import closing

import pytest
import requests

from harness import wait_until
from harness.clients import run_command
from harness.environment import TARN
from harness.files import folders_in, path

FREE_PORTS = ["--kafka", "127.0.0.1:0", "--http", "127.0.0.1:0"]


def tarn(*arguments, status=0, environment=None):
    command = [str(word) for word in (TARN, *arguments)]
    return run_command(command, status=status, environment=os.environ | (environment or {}), timeout=20)


def refused_start(folder, *flags, status=1, environment=None):
    """What a node that must not start says."""
    return tarn("serve", "--data", folder, *FREE_PORTS, *flags, status=status, environment=environment).stderr


def partition_count(node, topic):
    admin = node.admin()
    return len(admin.list_topics(topic, 10).topics[topic].partitions)


def test_every_command_has_help_with_an_example():
    commands = re.findall(r"^  (\w+) ", tarn("--help").stdout, re.MULTILINE)
    assert "serve" in commands
    for command in commands:
        text = tarn(command, "--help").stdout
        assert f"tarn {command}" in text.split("Example:")[1]
        assert "--server URL" in text and "--json" in text
        assert tarn("help", command).stdout == text
    assert re.fullmatch(r"tarn \d+\.\d+\.\d+\n", tarn("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ([], "Usage: tarn COMMAND"),
        (["sevre"], 'Did you mean "serve"?'),
        (["serve", "--dta", "x"], "Did you mean --data?"),
        (["serve", "-data", "x"], "Did you mean --data?"),
        (["serve", "--data"], "--data needs a value"),
        (["serve", "--data", "--json"], "--data needs a value"),
        (["serve", "--data=a", "--data", "b"], "--data is given twice"),
        (["serve", "--json=yes"], "--json takes no value"),
        (["serve", "extra"], 'unexpected argument "extra"'),
        (["describe"], "describe needs"),
        (["tables", "--server", ""], "--server is empty"),
        (["\x1b[2J"], "\\x1b[2J"),
    ],
)
def test_misuse_exits_2_and_names_the_cause(arguments, words):
    done = tarn(*arguments, status=2)
    assert words in done.stderr
    assert done.stdout == ""


def test_errors_are_json_on_request():
    error = json.loads(tarn("serve", "--dta", "--json", status=2).stderr)["error"]
    assert error == {"message": 'unknown option "--dta"', "hint": "Did you mean --data?", "type": "invalid"}


def test_server_may_come_first_and_lack_its_scheme(node):
    node.create("seen")
    assert "seen" in tarn("--server", f"{node.http}/", "tables").stdout


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--set", "memroy=1GiB"], '"memory"'),
        (["--set", "memory=lots"], "is not a size"),
        (["--set", "memory=1MiB"], "The lowest value is 16MiB"),
        (["--set", "memory"], "NAME=VALUE"),
        (["--set", "tarn.comit-interval=1s"], '"tarn.commit-interval"'),
        (["--set", "write.data.path=/x"], "this version does not"),
        (["--set", "http=8181"], "HOST:PORT"),
        (["--storage", "ftp://user:secret@127.0.0.1/prefix"], "this version cannot reach"),
        (["--metadata", "postgres://user:secret@127.0.0.1/db"], "this version does not"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_is_made(tmp_path, flags, words):
    message = refused_start(tmp_path / "data", *flags, status=2)
    assert words in message
    assert "secret" not in message
    assert not (tmp_path / "data").exists()


def test_an_error_names_its_line_or_variable(tmp_path):
    config = tmp_path / "tarn.conf"
    config.write_text("# sizes\n\nmemory = big\n")
    assert f'"{config}", line 3: memory' in refused_start(tmp_path, "--config", config, status=2)
    assert "TARN_LIVE_LEASE" in refused_start(tmp_path, status=2, environment={"TARN_LIVE_LEASE": "5"})
    assert "missing.conf" in refused_start(tmp_path, "--config", tmp_path / "missing.conf", status=2)


@pytest.mark.parametrize(
    ("environment", "flags", "expected"),
    [
        ({}, [], 2),
        ({"TARN_NUM_PARTITIONS": "3"}, [], 3),
        ({"TARN_NUM_PARTITIONS": "3", "TARN_SET": "threads=1; num.partitions=4"}, [], 4),
        ({"TARN_SET": "num.partitions=4"}, ["--set=num.partitions=5"], 5),
    ],
)
def test_flags_override_variables_and_variables_the_file(start_node, tmp_path, environment, flags, expected):
    config = tmp_path / "tarn.conf"
    config.write_bytes(b"\xef\xbb\xbf# saved on Windows\r\nnum.partitions = 2\r\n")
    node = start_node(*flags, environment={"TARN_CONFIG": str(config), **environment})
    node.produce("made", [{"n": 1}])
    assert partition_count(node, "made") == expected


def test_topics_need_not_be_made_by_producing(start_node):
    node = start_node("--set", "auto.create.topics.enable=false")
    producer = node.producer()
    assert producer.list_topics("unmade", 10).topics["unmade"].error.name() == "UNKNOWN_TOPIC_OR_PART"
    assert "unmade" not in node.run("tables")


def test_the_ready_line_names_ports_that_the_system_chose(tmp_path):
    log = tmp_path / "log"
    with log.open("wb") as out:
        process = subprocess.Popen([TARN, "serve", *FREE_PORTS], cwd=tmp_path, stderr=out)
    try:
        ready = wait_until(lambda: re.search(r"ready: kafka (\S+), http (\S+), data (.+)", log.read_text()))
        assert requests.get(f"{ready[2]}/healthz", timeout=10).status_code == 200
        assert ready[3] == str(tmp_path.resolve() / "tarn-data")
        assert '"one":1' in tarn(
            "sql", "SELECT 1 AS one", "--output=json", "--server", ready[2]
        ).stdout.replace(" ", "")
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        assert "authentication" not in log.read_text()
    finally:
        process.kill()
        process.wait()


def test_sigterm_commits_every_table(start_node):
    node = start_node("--set", "tarn.commit-interval=1h")
    for topic in ("a", "b"):
        node.produce(topic, [{"n": 0}])
        node.flush(topic)
        node.produce(topic, [{"n": 1}, {"n": 2}])
    node.stop()
    with closing(sqlite3.connect(node.data / "metastore.db")) as metastore:
        locations = [row[0] for row in metastore.execute("SELECT metadata_location FROM topics")]
    assert len(locations) == 2
    for location in locations:
        with path(location).open() as file:
            assert json.load(file)["snapshots"][-1]["summary"]["total-records"] == "3"
    node.start()
    assert [row["n"] for row in node.rows("a", "lake")] == [0, 1, 2]


def test_sigterm_under_load_commits_all_that_was_acknowledged(node):
    node.create("t", partitions=3)
    acknowledged = set()
    producer = node.producer({"log_level": 0, "linger.ms": 1})
    consumer = node.consumer(settings={"log_level": 0})
    consumer.subscribe(["t"])

    def on_delivery(error, message):
        if not error:
            acknowledged.add(json.loads(message.value())["n"])

    numbers = itertools.count()

    def send_some():
        for n in itertools.islice(numbers, 2000):
            producer.produce("t", json.dumps({"n": n}), on_delivery=on_delivery)
        producer.poll(0)

    wait_until(lambda: send_some() or consumer.poll(0))
    send_some()
    node.stop()
    producer.purge()
    producer.flush(10)
    node.start()
    consumer.close()
    stored = [row["n"] for row in node.rows("t", "lake")]
    assert acknowledged and acknowledged <= set(stored)
    assert len(stored) == len(set(stored))


def test_a_stop_that_cannot_commit_exits_1_and_loses_nothing(node):
    node.create("t")
    staging = node.data / "staging"
    staging.rmdir()
    staging.touch()
    node.produce("t", [{"n": 1}])
    os.kill(node.pid, signal.SIGTERM)
    assert node.wait() == 1
    assert "not every table was committed" in node.log()
    staging.unlink()
    node.start()
    assert [row["n"] for row in node.rows("t")] == [1]


def test_the_smallest_budget_takes_the_largest_record(start_node):
    node = start_node("--set", "memory=16MiB", "--set", "max.message.bytes=15MiB")
    text = "x" * ((15 << 20) - 200)
    node.produce("t", [{"text": text}], {"message.max.bytes": 20 << 20})
    assert [row["text"] == text for row in node.rows("t")] == [True]


def test_the_cluster_id_lasts_and_topic_folders_are_never_reused(node):
    admin = node.admin()
    cluster_id = admin.list_topics(timeout=10).cluster_id
    node.produce("t", [{"old": 1}])
    node.run("drop", "t", "--purge")
    node.restart()
    node.produce("t", [{"new": 1}])
    admin = node.admin()
    assert admin.list_topics(timeout=10).cluster_id == cluster_id
    wait_until(lambda: folders_in(node.store / "tables/default") == {"t-2"})
    assert [message.value() for message in node.consume("t")] == [b'{"new": 1}']


def test_a_second_node_on_the_folder_is_refused(node):
    message = tarn(*node.serve_arguments(), status=1).stderr
    assert f'another node is using the data folder "{node.data.resolve()}"' in message
    node.produce("still", [{"n": 1}])


@pytest.mark.parametrize("name", ["kafka", "http"])
def test_a_port_in_use_is_named(tmp_path, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        message = refused_start(tmp_path, "--set", f"{name}={address}")
    assert f"cannot listen on {address}: Address already in use" in message
    assert f"--{name}" in message


@pytest.mark.local_only("only local tables are tied to the data folder's path")
def test_a_moved_folder_is_explained_and_a_link_mends_it(node, tmp_path):
    node.produce("t", [{"n": 1}])
    node.stop()
    original = node.data.resolve()
    node.data = original.rename(tmp_path / "moved")
    assert f'was moved or copied from "{original}"' in refused_start(node.data)
    original.symlink_to(node.data)
    node.start()
    node.produce("t", [{"n": 2}])
    assert [row["n"] for row in node.rows("t")] == [1, 2]
    assert node.sql("SELECT sum(n)::BIGINT AS total FROM t") == [{"total": 3}]


def test_files_without_a_metastore_are_left_alone(tmp_path):
    mine = tmp_path / "staging" / "thesis.txt"
    mine.parent.mkdir()
    mine.write_text("keep")
    assert "metastore.db is missing" in refused_start(tmp_path)
    assert mine.read_text() == "keep"


def test_a_newer_or_damaged_metastore_is_refused(node, tmp_path):
    node.stop()
    with closing(sqlite3.connect(node.data / "metastore.db")) as metastore:
        metastore.execute("PRAGMA user_version = 99")
    assert "format version 99" in refused_start(node.data)
    shutil.rmtree(node.data)
    node.data.mkdir()
    (node.data / "metastore.db").write_bytes(b"not a database" * 1000)
    assert "not a database" in refused_start(node.data)
