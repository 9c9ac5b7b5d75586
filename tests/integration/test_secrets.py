"""Secrets that a node stores or is given: where they must never show."""

import json
import secrets
import sqlite3
import stat
from contextlib import closing
from pathlib import Path

import pytest

from harness import wait_until
from harness.flows import job
from harness.postgres import PASSWORD
from harness.postgres_follower import PostgresFollower
from harness.security import secure
from integration.test_checks import SECRET, check, create, receiver, row  # noqa: F401

pytestmark = pytest.mark.local_only("they search the node's folder")


def holders(node, secret=SECRET):
    """The files and command lines that have it."""
    paths = [node.log_path, *(path for path in node.data.rglob("*") if path.is_file())]
    paths += [Path(f"/proc/{pid}/cmdline") for pid in (node.pid, *node.workers())]
    found = []
    for path in paths:
        try:
            found += [path.name] * (secret.encode() in path.read_bytes())
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def trip(node, receiver):  # noqa: F811
    """Fails the check, and waits for the webhook to be called with its secret."""
    count = len(receiver.taken)
    assert node.post("/api/v1/tables/t/records", json=row(count, -1, 24)).ok
    receiver.heard(count + 1)
    assert SECRET in receiver.attempts[-1][0]


@pytest.fixture
def hook(receiver):  # noqa: F811
    return receiver


def test_a_webhook_and_the_settings_show_nowhere(start_node, hook):
    given = ["registry.token", "catalog.c.credential", "s3.reader-secret"]
    settings = [f"{name}={SECRET}" for name in given] + [
        "catalog.c.uri=http://c.invalid",
        "s3.reader-key-id=i",
    ]
    node = secure(start_node(*(word for setting in settings for word in ("--set", setting))))
    create(node)
    assert not (node.data / "secrets.key").exists()
    check(node, "--webhook", hook.url)
    assert stat.S_IMODE((node.data / "secrets.key").stat().st_mode) == 0o600
    node.restart()
    trip(node, hook)
    assert "unchanged" in check(node, "--webhook", hook.url, "--json").stdout
    answers = [node.get(f"/{path}").text for path in ("api/v1/jobs/c", "api/v1/tables/t", "metrics")]
    assert SECRET not in str([answers, node.sql("FROM _tarn.audit")])
    assert holders(node) == []
    # A worker that is just being started still has the node's command line.
    assert set(holders(node, "c.invalid")) == {"cmdline"}


def test_a_secret_that_was_stored_in_clear_is_sealed_and_scrubbed(node, hook):
    create(node)
    check(node, "--webhook", hook.url)
    node.stop()
    with closing(sqlite3.connect(node.data / "metastore.db")) as database, database:
        database.execute("PRAGMA secure_delete = OFF")
        database.execute(
            "UPDATE jobs SET definition = json_set(definition, '$.definition.webhook', ?) "
            "WHERE kind = 'flow'",
            [hook.url],
        )
        database.execute("INSERT INTO facts VALUES ('dropped job', 'x', ?)", [json.dumps([hook.url] * 2000)])
        database.execute("DELETE FROM facts WHERE kind IN ('dropped job', 'secrets')")
    (node.data / "secrets.key").unlink()
    assert (node.data / "metastore.db").read_bytes().count(SECRET.encode()) > 1000
    node.start()
    assert holders(node) == []
    node.restart()
    trip(node, hook)


def test_a_key_outside_the_folder_is_lost_found_and_changed(start_node, tmp_path, hook):
    key = tmp_path / "key"
    node = start_node("--set", f"secrets.key-file={key}")
    create(node)
    check(node, "--webhook", hook.url)
    assert not (node.data / "secrets.key").exists()
    old, new = key.read_text(), f"1:{secrets.token_hex(32)}\n"

    def restart_with(text):
        node.stop()
        key.write_text(text) if text else key.unlink()
        node.start()

    for text in ("", new):
        restart_with(text)
        wait_until(lambda: job(node, "c")["state"] == "failing")
        assert f'key that is not in "{key}"' in job(node, "c")["last_error"]["message"]
    restart_with(new + old)
    restart_with(new)
    trip(node, hook)

    restart_with("")
    check(node, "--webhook", hook.url, "--replace")
    trip(node, hook)
    assert holders(node) == []

    node.stop()
    key.write_text(new[:-2])
    assert "keys, one a line" in node.cli(*node.serve_arguments(), status=1).stderr
    elsewhere = ["--set", f"secrets.key-file={tmp_path}/missing/key"]
    assert "cannot be made" in node.cli(*node.serve_arguments(), *elsewhere, status=1).stderr


@pytest.mark.database
def test_a_databases_password_shows_nowhere(node, postgres):
    postgres.sql("CREATE TABLE t (id int PRIMARY KEY)")
    follower = PostgresFollower(node, postgres)
    follower.wait_for_state("t", "following")
    node.restart()
    postgres.sql("INSERT INTO t VALUES (1)")
    wait_until(lambda: follower.record_count("t") == 1)
    assert (node.data / "secrets.key").exists()
    assert holders(node, PASSWORD) == [] and PASSWORD not in node.get("/api/v1/jobs").text
