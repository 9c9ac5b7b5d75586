"""The jobs that follow tables: their definitions, their targets, and what depends on what."""

import json
import struct
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from confluent_kafka import KafkaError, KafkaException
from pyiceberg.exceptions import CommitFailedException, RESTError

from harness import wait_until
from harness.flows import Traffic, assert_equals_query, catch_up, job, wait_for_words
from harness.node import TIMEOUT_SECONDS

QUERY = "SELECT id, quantity FROM raw"


def define(node, name, source, target, query, *flags, status=0):
    words = ["pipeline", name, "--from", source, "--into", target, "--sql", query, "--json", *flags]
    done = node.cli(*words, status=status)
    return json.loads(done.stderr)["error"] if status else json.loads(done.stdout)


def tables(node):
    return sorted(table["name"] for table in node.get("/api/v1/tables").json()["tables"])


def columns(node, topic):
    fields = node.table(topic).schema().fields
    return {field.name: str(field.field_type) for field in fields if field.name[0] != "_"}


def test_a_definition_is_safe_to_repeat_and_a_replacement_keeps_the_position(node, tmp_path):
    traffic = Traffic(node, "raw", 1)
    traffic.send(20)
    trial = define(node, "p", "raw", "out", QUERY, "--dry-run")
    assert [(t["result"], t["columns"]) for t in trial["targets"]] == [("created", "id long, quantity int")]
    assert tables(node) == ["raw"] and node.get("/api/v1/jobs/p").status_code == 404

    (script := tmp_path / "query.sql").write_text("\ufeff" + QUERY)
    assert define(node, "p", "raw", "out", f"@{script}", "--set", "tarn.ttl=30d")["result"] == "created"
    node.restart()
    assert define(node, "p", "raw", "out", QUERY, "--set", "tarn.ttl=30d")["result"] == "unchanged"
    assert node.table("out").properties["tarn.ttl"] == "30d"
    catch_up(node, "p")

    wider = "SELECT id, quantity::BIGINT AS quantity, 'new' AS version FROM raw"
    assert "--replace" in define(node, "p", "raw", "out", wider, status=1)["hint"]
    assert define(node, "p", "raw", "out", wider, "--dry-run")["targets"][0]["added"] == ["version"]
    assert columns(node, "out") == {"id": "long", "quantity": "int"}
    assert define(node, "p", "raw", "out", wider, "--replace")["result"] == "replaced"
    assert columns(node, "out") == {"id": "long", "quantity": "long", "version": "string"}
    traffic.send(5)
    catch_up(node, "p")
    assert_equals_query(node, "out", "SELECT id, quantity, if(id < 20, NULL, 'new') AS version FROM raw")

    node.create("other", {"tarn.columns": "id long"})
    assert "position" in define(node, "p", "other", "out", "FROM other", "--replace", status=1)["message"]
    shown = " ".join(node.run("jobs", "show", "p").split())
    assert "Kind pipeline" in shown and "Inputs raw Outputs out" in shown


def test_a_bad_definition_is_refused_and_leaves_nothing(node):
    Traffic(node, "raw", 2)
    node.create("typed", {"tarn.columns": "id date"})
    node.create("keyed", {"tarn.columns": "quantity int", "tarn.key": "quantity"})
    node.create("bytes", {"tarn.format": "raw"})
    node.create("plain", {"tarn.table": "false"})
    before = tables(node)
    good = {"from": "raw", "into": "out", "sql": QUERY}
    for changes, words in [
        ({"sql": "SELECT idd FROM raw"}, "idd"),
        ({"sql": ""}, 'needs "sql"'),
        ({"sql": 7}, "must be a string"),
        ({"form": "raw"}, 'Did you mean "from"'),
        ({"from": "rav"}, "rav"),
        ({"into": "a b"}, "a b"),
        ({"into": "raw"}, "would read what it writes"),
        ({"into": "default.raw"}, "would read what it writes"),
        ({"into": "typed"}, "has type date, and the job gives it long"),
        ({"into": "keyed", "key": "id"}, "has the key quantity"),
        ({"into": "keyed__changelog"}, "keyed__changelog"),
        ({"into": "bytes"}, "as JSON"),
        ({"into": "plain"}, "plain stream"),
        ({"settings": {"tarn.key": "id"}}, "--key"),
        ({"settings": {"tarn.tll": "1d"}}, "tarn.ttl"),
        ({"replace": "yes"}, "true or false"),
    ]:
        error = node.request("PUT", "/api/v1/pipelines/p", json=good | changes).json()["error"]
        assert words in error["message"] + error.get("hint", "") and error["code"] < 500, (changes, error)
    assert tables(node) == before and node.get("/api/v1/jobs/p").status_code == 404
    assert "--sql" in node.cli("pipeline", "p", "--from", "raw", "--into", "out", status=2).stderr
    assert "cannot name a job" in define(node, "a/b", "raw", "out", QUERY, status=2)["message"]
    assert "cannot open" in define(node, "p", "raw", "out", "@/no/such.sql", status=1)["message"]
    assert "goes with rerun" in node.cli("jobs", "show", "raw", "--dry-run", status=2).stderr
    assert "rolls no table back" in node.cli("jobs", "rerun", "raw", "--since", "2024-01-01", status=1).stderr


@pytest.mark.slow
def test_a_target_follows_a_long_that_becomes_a_double(node):
    node.produce("raw", [{"price": 10, "box": {"weight": 1}}])
    node.flush("raw")
    define(node, "p", "raw", "out", "FROM raw")
    catch_up(node, "p")
    node.flush("out")
    before = str(node.table("out", "lake").current_snapshot().snapshot_id)
    node.produce("raw", [{"price": 10.5, "box": {"weight": 1.5}}])
    catch_up(node, "p")
    node.run("compact", "raw")
    node.produce("raw", [{"price": 0.25, "box": {"weight": 0.75}}])
    catch_up(node, "p")
    assert node.sql("SELECT price, box.weight FROM out WHERE price < 1") == [{"price": 0.25, "weight": 0.75}]
    assert job(node, "p")["details"]["needs_rerun"]
    node.run("jobs", "rerun", "p")
    catch_up(node, "p")
    assert assert_equals_query(node, "out", "SELECT price, box FROM raw") == 3
    assert (
        json.loads(node.run("jobs", "rerun", "p", "--since", before, "--json"))["layers"][0]["snapshot"]
        is None
    )


def test_a_cycle_is_refused_and_no_door_drops_or_renames_what_a_job_needs(node):
    Traffic(node, "raw", 3, keys=10).send(10)
    define(node, "first", "raw", "web.mid", QUERY)
    define(node, "second", "web.mid", "end", "FROM web.mid")
    assert 'cycle through "second"' in define(node, "back", "end", "raw", 'FROM "end"', status=1)["message"]
    node.restart()

    catalog, admin = node.catalog("lake"), node.admin()
    for topic, words in [
        ("raw", '"first" follows'),
        ("raw__changelog", '"first" follows'),
        ("end", '"second" writes'),
    ]:
        assert words in node.cli("drop", topic, "--dry-run", status=1).stderr
        assert "tarn jobs drop" in node.cli("drop", topic, status=1).stderr
        with pytest.raises(KafkaException) as refusal:
            admin.delete_topics([topic])[topic].result(TIMEOUT_SECONDS)
        assert refusal.value.args[0].code() == KafkaError.POLICY_VIOLATION
    for depart in (catalog.drop_table, catalog.purge_table):
        with pytest.raises(RESTError, match="tarn jobs drop"):
            depart("web.mid")
    rename = {
        "source": {"namespace": ["web"], "name": "mid"},
        "destination": {"namespace": ["web"], "name": "x"},
    }
    assert "the job" in node.post("/v1/lake/tables/rename", json=rename).json()["error"]["message"]
    assert "changelog must stay" in node.cli("alter", "raw", "--changelog", "false", status=1).stderr
    with pytest.raises(CommitFailedException, match="changelog must stay"):
        node.table("raw", "lake").transaction().set_properties(
            {"tarn.changelog": "false"}
        ).commit_transaction()
    node.run("alter", "end", "--changelog", "false")
    catch_up(node, "first", "second")
    assert assert_equals_query(node, '"end"', QUERY) > 0

    node.run("jobs", "drop", "second")
    node.restart()
    node.run("drop", "end")
    assert node.get("/api/v1/jobs/second").status_code == 404


@pytest.mark.slow
def test_a_change_that_the_topic_does_not_show_marks_the_jobs_downstream(node):
    traffic = Traffic(node, "raw", 4)
    Traffic(node, "keyed", 4, keys=5).send(10)
    for _ in range(2):
        traffic.send(10)
        node.flush("raw")
    define(node, "first", "raw", "mid", QUERY)
    define(node, "second", "mid", "last", "FROM mid")
    define(node, "of-keyed", "keyed", "copy", "SELECT id, quantity FROM keyed")

    def marked():
        return [name for name in ("first", "second", "of-keyed") if job(node, name)["details"]["needs_rerun"]]

    def append_from_outside():
        node.table("raw", "lake").append(pa.table({"id": [2000]}))

    catch_up(node, "first", "second", "of-keyed")
    node.run("tag", "raw", "early")
    node.run("compact", "raw")
    node.run("sql", "SELECT 77::BIGINT AS id", "--into", "keyed")
    assert marked() == []
    node.run("sql", "SELECT 1000::BIGINT AS id", "--into", "raw")
    node.restart()
    assert "tarn jobs rerun first" in node.run("jobs", "show", "second")
    assert node.metrics()['tarn_flow_needs_rerun{name="second"}'] == 1
    for change in (None, append_from_outside, lambda: node.run("rollback", "raw", "--to", "early")):
        if change:
            change()
        traffic.send(5)
        node.flush("raw")
        assert marked() == ["first", "second"] and not job(node, "first")["details"]["is_current"]
        node.run("jobs", "rerun", "first")
        catch_up(node, "first", "second")
        assert marked() == []
        assert_equals_query(node, "last", QUERY)


def test_a_job_tells_its_lag_and_its_error_and_a_stopped_worker_is_fenced(node):
    traffic = Traffic(node, "raw", 5)
    define(node, "p", "raw", "out", QUERY)
    catch_up(node, "p")
    node.run("jobs", "pause", "p")
    traffic.send(7)
    wait_until(lambda: job(node, "p")["lag_ms"] > 0)
    assert node.metrics()['tarn_flow_lag_records{name="p"}'] == 7
    earlier = node.post("/api/v1/flows/p/sessions").json()
    node.run("jobs", "resume", "p")
    catch_up(node, "p")
    wait_until(lambda: job(node, "p")["lag_ms"] == 0)
    wait_for_words(node, "p", "7 read, 7 written")
    query = {"producer": earlier["producer"], "epoch": earlier["epoch"], "commit": "true"}
    assert node.post("/api/v1/flows/p/shipments", params=query, data=bytes(4)).status_code == 409

    node.run("alter", "raw", "--rename", "quantity", "pieces")
    node.produce("raw", [{"id": 100, "pieces": 3}])
    assert "quantity" in wait_for_words(node, "p", '"state": "failing"')
    mended = "SELECT id, pieces AS quantity FROM raw"
    define(node, "p", "raw", "out", mended, "--replace")
    catch_up(node, "p")
    assert assert_equals_query(node, "out", mended) == 8


def test_waiting_for_a_job_waits_for_its_table(node):
    timed = {"tarn.event-time": "at", "tarn.lateness": "0s"}
    node.create("raw", {"tarn.columns": "at timestamptz", **timed})
    define(node, "p", "raw", "out", "FROM raw", *(f"--set={name}={value}" for name, value in timed.items()))
    node.produce("raw", [{"at": "2024-06-01T10:00:00Z"}, {"at": "2024-06-01T12:00:00Z"}])
    node.run("wait", "--job", "p", "--until", "2024-06-01T11:00Z", "--timeout", f"{TIMEOUT_SECONDS:.0f}s")
    assert len(node.rows("out", "lake")) == 2
    late = node.cli("wait", "--job", "p", "--until", "2024-06-01T13:00Z", "--timeout", "100ms", status=1)
    assert "out" in late.stderr


def test_ends_and_batches_show_only_what_is_committed(node):
    traffic = Traffic(node, "raw", 6)
    path = "/api/v1/tables/raw"
    traffic.transact(30, commits=False)
    ends = node.get(f"{path}/ends").json()
    assert ends["start"] == [0, 0, 0] and ends["end"] == ends["high"] and sum(ends["end"]) == 33
    pairs = [number for end in ends["end"] for number in (end, end)]
    assert node.get(f"{path}/batches", params={"offsets": "0"}).content[8:] == struct.pack("<I6q", 3, *pairs)

    query = {"offsets": ",".join(map(str, ends["end"])), "wait_ms": 60000}
    with ThreadPoolExecutor() as pool:
        polls = [pool.submit(node.get, f"{path}/{what}", params=query) for what in ("ends", "batches")]
        node.produce("raw", [{"id": 12345}], partition=1)
        assert sum(polls[0].result().json()["end"]) == 34
        assert b'{"id":12345}' in polls[1].result().content.replace(b" ", b"")
    for offsets in ("1,2,3,4", "x", "1,,2"):
        assert node.get(f"{path}/ends", params={"offsets": offsets}).status_code == 400


def test_a_table_may_be_named_as_sql_names_it(node):
    node.produce("raw", [{"id": 1}])
    node.produce("a.b.c", [{"id": 2}])
    define(node, "p", "default.raw", "out", "FROM default.raw")
    define(node, "q", "a.b_c", "default.out", "FROM a.b_c")
    catch_up(node, "p", "q")
    assert node.sql("FROM out ORDER BY id") == [{"id": 1}, {"id": 2}]
    assert define(node, "p", "raw", "out", "FROM default.raw")["result"] == "unchanged"


def test_two_jobs_do_not_share_the_keys_of_one_source(node):
    for topic in ("raw", "other"):
        node.run("create", topic, "--key", "id", "--columns", "id long, quantity int")
    few, many = f"{QUERY} WHERE quantity < 2", f"{QUERY} WHERE quantity > 7"
    assert "OR and CASE" in define(node, "p", "raw", "out", f"{few} UNION ALL {many}", status=1)["hint"]
    define(node, "p", "raw", "out", few)
    assert "delete the other's rows" in define(node, "q", "raw", "out", many, status=1)["message"]
    define(node, "p", "raw", "out", many, "--replace")
    define(node, "q", "other", "out", "FROM other")


def test_a_definition_says_what_it_leaves_of_earlier_rows(node):
    Traffic(node, "raw", 1).send(3)
    words = ["pipeline", "p", "--from", "raw", "--into", "out", "--sql"]
    assert len(node.run(*words, QUERY).splitlines()) == 2
    catch_up(node, "p")
    assert "tarn jobs rerun p" in node.run(*words, f"{QUERY} WHERE id > 0", "--replace")
    node.run("jobs", "drop", "p")
    assert "out has rows already" in node.run(*words, QUERY)


@pytest.mark.slow
def test_a_source_that_gains_a_key_needs_a_rerun_once_it_has_given_rows(node):
    for topic in ("raw", "early"):
        node.run("create", topic, "--columns", "id long, n long")
        define(node, topic, topic, f"{topic}_copy", f"FROM {topic}", "--key", "id")
    node.produce("raw", [{"id": number % 3, "n": 0} for number in range(6)])
    catch_up(node, "raw", "early")
    node.flush("raw")
    node.run("alter", "early", "--set", "tarn.key=id")
    with node.table("raw", "lake").transaction() as change:
        change.set_properties({"tarn.key": "id"})
    for topic in ("raw", "early"):
        node.produce(topic, [{"id": 1, "n": 1}, *({"id": 2, "n": n} for n in range(9))])
    wait_for_words(node, "raw", "has gained a key")
    details = job(node, "raw")["details"]
    assert details["needs_rerun"] and not details["is_current"]
    node.run("jobs", "rerun", "raw")
    catch_up(node, "raw", "early")
    assert assert_equals_query(node, "raw_copy", "FROM raw") == 3
    assert assert_equals_query(node, "early_copy", "FROM early") == 2
    assert not job(node, "raw")["details"]["needs_rerun"]


def test_a_pipeline_after_a_materialized_view_is_told_to_carry_its_hidden_key(node):
    Traffic(node, "raw", 1).send(20)
    node.run("view", "shops", "--materialized", "--sql", "SELECT shop, count(*) AS n FROM raw GROUP BY shop")
    assert "SELECT *, _view_key" in define(node, "p", "shops", "out", "FROM shops", status=1)["hint"]
    define(node, "p", "shops", "out", "SELECT *, _view_key FROM shops")
    catch_up(node, "shops", "p")
    assert assert_equals_query(node, "out", "FROM shops") > 1


def wait(node, name, timeout=f"{TIMEOUT_SECONDS:.0f}s", status=0):
    return node.cli("wait", "--job", name, "--timeout", timeout, status=status).stderr


def test_a_route_refuses_a_subquerys_aggregate_of_its_rows(node):
    node.run("create", "raw", "--columns", "id long, dest string")
    to = "(SELECT max(dest) FROM range(1))"
    assert "outer query's" in node.cli("route", "r", "--from", "raw", "--to", to, status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize("keys", [0, 50])
def test_a_wait_with_no_time_ends_once_the_job_has_caught_up(node, keys):
    traffic = Traffic(node, "raw", 1, keys)
    define(node, "p", "raw", "out", QUERY)
    wait(node, "p")
    node.run("jobs", "pause", "p")
    traffic.send(200)
    assert "behind, and paused" in wait(node, "p", "300ms", status=1)
    node.run("jobs", "resume", "p")
    traffic.transact(20, commits=False)
    wait(node, "p")
    assert assert_equals_query(node, "out", QUERY) > 0

    middle = "SELECT median(quantity) AS m FROM raw"
    node.run("view", "v", "--materialized", "--refresh-interval", "100ms", "--sql", middle)
    wait(node, "v")
    node.produce("raw", [({"id": n}, {"id": n, "quantity": 99}) for n in range(500)])
    wait(node, "v")
    assert node.sql("FROM v") == [{"m": 99}]
    define(node, "once", "raw", "copy", QUERY, "--batch")
    wait(node, "once")
    assert assert_equals_query(node, "copy", QUERY) >= 500
    assert "follows no table" in wait(node, "maintenance:raw", status=1)


@pytest.mark.slow
def test_a_blocked_job_fails_a_wait_and_shows_no_error_once_mended(node):
    node.run("create", "raw", "--columns", "id long, quantity long")
    define(node, "p", "raw", "out", QUERY)
    node.run("jobs", "pause", "p")
    node.run("alter", "out", "--retype", "quantity", "boolean")
    node.produce("raw", [{"id": 1, "quantity": 2}])
    node.run("jobs", "resume", "p")
    assert "is blocked" in wait(node, "p", status=1)
    assert "Last error" in node.run("jobs", "show", "p")
    define(node, "p", "raw", "out", "SELECT id FROM raw", "--replace")
    wait(node, "p")
    wait_until(lambda: job(node, "p")["state"] == "running")
    shown = node.run("jobs", "show", "p")
    assert "Last error" not in shown and "running\n" in shown


@pytest.mark.slow
def test_a_view_needs_a_rerun_once_a_column_that_it_took_in_unnamed_changes(node):
    node.create("raw", {"tarn.columns": "id long, n int, geo struct<x: long, y: long>"})
    queries = {"star": "SELECT * EXCLUDE (geo) FROM raw", "whole": "SELECT geo FROM raw"}
    for name, query in (queries | {"part": "SELECT geo.y FROM raw"}).items():
        node.run("view", name, "--materialized", "--sql", query)
    node.run("alter", "raw", "--add", "extra long")
    node.produce("raw", [{"id": 1, "n": 5, "geo": {"x": 1, "y": 2}, "extra": 3}])
    for name in queries:
        wait(node, name)

    node.run("alter", "raw", "--rename", "extra", "more", "--drop", "geo.x")
    node.produce("raw", [{"id": 2, "more": 6}])
    wait(node, "part")
    for name in queries:
        assert f"tarn jobs rerun {name}" in wait(node, name, status=1)
        assert "needs a rerun" in node.run("jobs", "show", name)
        node.run("jobs", "rerun", name)
        wait(node, name)
    assert node.sql("SELECT more FROM star ORDER BY id") == [{"more": 3}, {"more": 6}]


def test_a_plain_view_cannot_come_to_read_what_is_computed_from_it(node):
    node.run("create", "raw", "--columns", "id long")
    node.run("view", "plain", "--sql", "SELECT id FROM raw")
    node.run("view", "web.kept", "--materialized", "--sql", "SELECT id FROM plain")
    node.run("view", "later", "--materialized", "--sql", "SELECT max(id) AS id FROM web.kept")
    node.run("view", "above", "--sql", "SELECT id FROM later")
    for source in ["web.kept", "above"]:
        refused = node.cli("view", "plain", "--replace", "--sql", f"SELECT id FROM {source}", status=1)
        assert "in a cycle" in refused.stderr
    node.run("view", "above", "--replace", "--sql", "SELECT id FROM web.kept")
