"""Publishing to a REST catalog, with a mock for one. test_publishing_real.py has real catalogs."""

import pyarrow as pa
import pytest
from pyiceberg.catalog.rest import RestCatalog

from harness import files
from harness.node import wait_until
from harness.outside import make_certificate
from harness.proxy import Fault, Proxy
from harness.publishing import await_state, commit, jobs, publish, retry, settle
from harness.rest_mock import RestMock

pytestmark = pytest.mark.unmaintained


@pytest.fixture
def mock():
    with RestMock() as mock:
        yield mock


@pytest.fixture
def way(mock):
    with Proxy(mock.url) as proxy:
        yield proxy


def load(mock, name="web.t"):
    return RestCatalog("outside", uri=mock.url, **files.S3_PROPERTIES).load_table(name)


def ids(mock, name="web.t"):
    return sorted(load(mock, name).scan().to_arrow()["id"].to_pylist())


def create(node, target, *flags):
    node.run("create", "web.t", "--set", f"tarn.publish={target}", *flags)
    publish(node, "web.t", {"id": 1})


def test_commits_tags_rollbacks_and_the_last_commit_of_a_stop_arrive(node, mock, way):
    create(node, f"{way.url}?warehouse=a%20b", "--key", "id", "--columns", "id long")
    node.run("tag", "web.t", "first")
    publish(node, "web.t", {"id": 1, "v": "new"}, {"id": 2})
    assert load(mock).scan(selected_fields=("id", "v")).to_arrow().sort_by("id").to_pylist() == [
        {"id": 1, "v": "new"},
        {"id": 2, "v": None},
    ]
    node.run("rollback", "web.t", "--to", "first")
    settle(node)
    there, here = load(mock), node.table("web.t", "lake")
    assert there.refs() == here.refs() and there.snapshots() == here.snapshots() and ids(mock) == [1]
    assert there.properties["gc.enabled"] == "false" and "gc.enabled" not in here.properties
    assert "Publishing" in node.run("describe", "web.t")
    node.cli("jobs", "drop", "publish:web.t", status=1)

    node.run("hold", "web.t", "--for", "1h")
    node.produce("web.t", [{"id": 3}])
    node.stop()
    assert ids(mock) == [1, 3]
    assert set(mock.warehouses) == {"a b"}
    assert not [request for request in way.requests if request.method == "DELETE"]


def test_a_table_takes_the_setting_from_its_namespace_or_the_node(start_node, mock):
    node = start_node("--set", "tarn.publish=team", "--set", f"catalog.team.uri={mock.url}")
    node.catalog("lake").create_namespace("private", {"tarn.publish": "none"})
    for topic in "web.t", "private.t":
        node.run("create", topic)
    node.run("create", "private.shown", "--set", "tarn.publish=team", "--set", "tarn.publish-as=a.b c.d?e/f")
    settle(node)
    assert set(mock.tables) == {("web", "t"), ("a\x1fb c", "d?e/f")}
    node.catalog("lake").update_namespace_properties("private", removals={"tarn.publish"})
    settle(node)
    assert ("private", "t") in mock.tables


def test_rename_unset_and_drop_withdraw_the_table_even_across_a_crash(node, mock, way):
    create(node, way.url)
    way.go_down()
    node.catalog("lake").rename_table("web.t", "web.u")
    node.restart()
    way.recover()
    retry(node, "web.u")
    assert set(mock.tables) == {("web", "u")}

    node.run("alter", "web.u", "--set", f"tarn.publish={mock.url}")  # the same catalog, spelt anew
    settle(node)
    assert ids(mock, "web.u") == [1]
    node.run("alter", "web.u", "--set", "tarn.publish=none")
    settle(node)
    assert not mock.tables and len(node.rows("web.u")) == 1

    node.run("alter", "web.u", "--set", f"tarn.publish={way.url}")
    settle(node)
    node.run("drop", "web.u")
    settle(node)
    assert not mock.tables and not jobs(node)


def test_a_withdrawal_from_a_dead_catalog_can_be_given_up(node, way):
    create(node, way.url)
    way.go_down()
    node.run("alter", "web.t", "--set", "tarn.publish=none")
    await_state(node, "unpublish:web.t", "failing")
    node.run("jobs", "drop", "unpublish:web.t")
    assert not jobs(node)


@pytest.mark.parametrize("change", ["rows", "property", "property during a commit"])
def test_a_foreign_commit_is_reported_and_stays(node, mock, change):
    create(node, mock.url)

    def interfere():
        table = load(mock)
        if change == "rows":
            table.append(pa.Table.from_pylist([{"id": 99}], table.schema().as_arrow()))
        else:
            table.transaction().set_properties(owner="somebody").commit_transaction()

    if change == "property during a commit":
        mock.before_commit = interfere
    else:
        interfere()
    commit(node, "web.t", {"id": 2})
    job = await_state(node, "publish:web.t", "blocked")
    assert "foreign commit" in job["last_error"]["message"] and "foreign commit" in node.log()
    assert node.metrics()['tarn_job_blocked{name="publish:web.t"}'] == 1

    theirs = load(mock)
    node.restart()
    await_state(node, "publish:web.t", "blocked")
    files.make_old(*files.stored_files(theirs))
    node.run("compact", "web.t")
    assert load(mock).metadata_location == theirs.metadata_location
    assert ids(mock) == [1, 99] if change == "rows" else theirs.properties["owner"] == "somebody"

    RestCatalog("outside", uri=mock.url, **files.S3_PROPERTIES).drop_table("web.t")
    retry(node, "web.t")
    assert ids(mock) == [1, 2]


def test_a_foreign_table_is_neither_replaced_nor_withdrawn(start_node, mock):
    first, second = start_node(), start_node()
    create(first, mock.url)
    second.run("create", "web.t", "--set", f"tarn.publish={mock.url}")
    assert "foreign table" in await_state(second, "publish:web.t", "blocked")["last_error"]["message"]
    second.run("alter", "web.t", "--set", f"tarn.publish={second.url}")
    assert second.url in await_state(second, "publish:web.t", "blocked")["last_error"]["message"]
    second.run("drop", "web.t")
    settle(second)
    assert ids(mock) == [1]


def test_properties_that_the_catalog_adds_are_no_foreign_commit(node, mock):
    mock.added_properties = lambda: {"catalog.commit": str(mock.tables)}
    create(node, mock.url)
    publish(node, "web.t", {"id": 2})
    publish(node, "web.t", {"id": 3})
    assert ids(mock) == [1, 2, 3]


def test_unknown_outcomes_are_resolved(node, mock, way):
    faults = [Fault.CUT_AFTER]
    way.rule = lambda request: (
        faults.pop() if faults and request.method == "POST" and "/web/" in request.target else None
    )
    create(node, way.url)
    for number, fault in enumerate([Fault.ERROR_AFTER, Fault.CUT_IN_ANSWER, Fault.CUT_BEFORE], 2):
        faults.append(fault)
        publish(node, "web.t", {"id": number})
    killed = []
    mock.before_commit = lambda: killed.append(node.kill())
    node.produce("web.t", [{"id": 5}])
    node.cli("flush", "web.t", status=None)
    wait_until(lambda: killed and len(ids(mock)) == 5)
    node.start()
    publish(node, "web.t", {"id": 6})
    assert ids(mock) == [1, 2, 3, 4, 5, 6] and not faults and "foreign" not in node.log()


def test_a_catalog_that_hangs_delays_only_its_own_tables(start_node, mock, way):
    node = start_node("--set", "jobs.count=1")
    create(node, way.url)
    way.black_hole()
    commit(node, "web.t", {"id": 2})
    await_state(node, "publish:web.t", "running")
    node.run("compact", "web.t")
    node.run("create", "web.other", "--set", f"tarn.publish={mock.url}")
    await_state(node, "publish:web.other", "idle")
    assert jobs(node)["publish:web.t"]["state"] == "running"

    way.go_down()
    job = await_state(node, "publish:web.t", "failing")
    assert job["lag_ms"] > 0 and f"no answer from {way.url}" in job["last_error"]["message"]
    assert node.metrics()['tarn_job_lag_seconds{name="publish:web.t"}'] > 0
    way.recover()
    retry(node, "web.t")
    assert ids(mock) == [1, 2]


@pytest.mark.parametrize("hindrance", ["pause", "outage"])
def test_clean_up_spares_the_published_version_until_it_is_replaced(start_node, mock, way, hindrance):
    node = start_node("--set", "live.lease=100ms")
    create(node, way.url, "--set", "tarn.max-snapshots=1", "--set", "write.metadata.previous-versions-max=6")
    publish(node, "web.t", {"id": 2})
    old = load(mock)
    needed = files.named_files(old)
    old_lists = [files.path(snapshot.manifest_list) for snapshot in old.snapshots()]
    if hindrance == "pause":
        node.run("jobs", "pause", "publish:web.t")
    else:
        way.go_down()
    commit(node, "web.t", {"id": 3})
    assert "expired" in node.run("compact", "web.t")
    files.make_old(*files.stored_files(old) - set(files.path(old.location()).glob("expired/*")))
    for _ in range(4):
        node.run("compact", "web.t")
    assert needed <= files.stored_files(old) and ids(mock) == [1, 2]

    way.recover()
    node.run("jobs", "resume", "publish:web.t")
    retry(node, "web.t")
    wait_until(lambda: node.run("compact", "web.t") and not any(each.exists() for each in old_lists))
    assert ids(mock) == [1, 2, 3] and len(load(mock).snapshots()) == 1

    for number in range(8):
        publish(node, "web.t", {"id": number})
    now = load(mock)
    log = {now.metadata_location, *(entry.metadata_file for entry in now.metadata.metadata_log)}
    assert set(files.path(now.properties["write.metadata.path"]).iterdir()) == set(map(files.path, log))


def test_tls_and_tokens_and_no_secret_gets_out(start_node, tmp_path):
    pem, token_file = make_certificate(tmp_path / "server.pem"), tmp_path / "token"
    token_file.write_text("secret-stale\n")
    with RestMock(pem) as mock:
        mock.tokens, mock.credential = {"secret-fixed"}, ("me", "secret&=: +")
        catalogs = {
            "fixed": {"token": "secret-fixed"},
            "oauth": {"credential": "me:secret&=: +"},
            "filed": {"token-file": token_file},
            "wrong": {"credential": "me:secret-wrong"},
        }
        settings = [
            f"--set=catalog.{name}.{option}={value}"
            for name, options in catalogs.items()
            for option, value in {"uri": mock.url, "ca-file": pem, **options}.items()
        ]
        node = start_node(*settings)
        for name in "fixed", "oauth":
            node.run("create", f"web.{name}", "--set", f"tarn.publish={name}")
        settle(node)
        mock.tokens &= {"secret-fixed"}
        publish(node, "web.oauth", {"id": 1})

        causes = {"filed": "401", "wrong": "invalid_client", "missing": "no catalog", mock.url: "certificate"}
        for number, (target, cause) in enumerate(causes.items()):
            node.run("create", f"web.t{number}", "--set", f"tarn.publish={target}")
            assert cause in await_state(node, f"publish:web.t{number}", "failing")["last_error"]["message"]
        token_file.write_text("secret-fixed\n")
        wait_until(lambda: ("web", "t0") in mock.tables)

        told = [node.log(), node.run("jobs"), node.run("describe", "web.oauth", "--json")]
        node.stop()
    assert not any("secret" in text.replace(str(tmp_path), "") for text in told)
    assert not any(b"secret-" in each.read_bytes() for each in node.data.rglob("*") if each.is_file())


def test_bad_settings_are_refused(node):
    for setting, cause in {
        "tarn.publish=https://me:hunter2@127.0.0.1/": "no user or password",
        "tarn.publish=http://127.0.0.1/?token=hunter2": "no parameter",
        "tarn.publish=http://127.0.0.1/?warehouse=w&token=hunter2": "no parameter",
        "tarn.publish=file:///hunter2": "names no catalog",
        "tarn.publish=thrift://127.0.0.1/hunter2": "names no catalog",
        "tarn.publish=false": "or none to stop",
        "tarn.publish-as=a..b": "not a table's name",
    }.items():
        error = node.cli("create", "web.t", "--set", setting, status=None).stderr
        assert cause in error and "hunter2" not in error
    assert not node.get("/api/v1/tables/web.t").ok
    for settings, cause in {
        ("catalog.a.tokn=hunter2",): 'nearest valid one is "token"',
        ("catalog.a.token=hunter2",): "it has no uri",
        ("catalog.a.uri=thrift://127.0.0.1", "catalog.a.token=hunter2"): "not for a Hive Metastore",
        ("catalog.uri=http://127.0.0.1",): "catalog.NAME.OPTION",
    }.items():
        error = node.cli(*node.serve_arguments(), *(f"--set={each}" for each in settings), status=None).stderr
        assert cause in error and "hunter2" not in error


def test_a_table_is_published_again_after_a_move(node, mock, tmp_path):
    create(node, mock.url, "--key", "id", "--changelog", "false")
    for place, more in [("near", []), ("far", ["--delete-old"])]:
        node.stop()
        assert node.move(tmp_path / place, *more)["result"] == "moved"
        node.start()
        settle(node)
        assert f"/{place}/" in load(mock).current_snapshot().manifest_list and ids(mock) == [1]
    publish(node, "web.t", {"id": 2})
    node.run("compact", "web.t")
    settle(node)
    assert ids(mock) == [1, 2]


@pytest.mark.parametrize("overwrites", [True, False])
def test_a_catalog_that_refuses_a_new_place_keeps_the_table(node, mock, way, tmp_path, overwrites):
    mock.overwrites, mock.refused_folder = overwrites, "/barred/"
    create(node, way.url)
    node.stop()
    node.move(tmp_path / "barred")
    node.start()
    assert "not allowed" in await_state(node, "publish:web.t", "failing")["last_error"]["message"]
    node.stop()
    assert ids(mock) == [1]
    assert any(request.method == "DELETE" for request in way.requests) != overwrites
    mock.refused_folder = None
    node.start()
    retry(node, "web.t")
    assert "/barred/" in load(mock).metadata_location and ids(mock) == [1]
