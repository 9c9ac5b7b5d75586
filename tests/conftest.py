"""Fixtures for every Python test. A client that is missing fails its test; nothing is skipped."""

import pytest

pytest.register_assert_rewrite("harness")

from harness import Node, environment, files  # noqa: E402
from harness.bi import PgPort  # noqa: E402
from harness.mysql import FLAVORS, MySqlServer  # noqa: E402
from harness.postgres import Postgres  # noqa: E402
from harness.proxy import Proxy  # noqa: E402
from harness.s3 import S3Server  # noqa: E402

environment.isolate()

NODES = pytest.StashKey[list[Node]]()
LEFT_OUT = pytest.StashKey[list[str]]()
LOG_TAIL_CHARACTERS = 20_000


def pytest_addoption(parser):
    parser.addoption("--on-s3", action="store_true", help="keep every node's tables on a real S3 server")


@pytest.fixture(autouse=True)
def no_region_look_up(monkeypatch):
    """PyIceberg asks AWS itself about a bucket unless it is given `s3.region`."""
    monkeypatch.setattr("pyarrow.fs.resolve_s3_region", lambda bucket: pytest.fail(f"no region for {bucket}"))


@pytest.fixture(scope="session", autouse=True)
def on_s3(request):
    """Whether this run has --on-s3."""
    if not request.config.getoption("on_s3"):
        return False
    server = request.getfixturevalue("s3_server")
    Node.storage_variables = lambda: server.place().node_environment()
    return True


@pytest.fixture
def outer_root(request, on_s3, tmp_path):
    """An empty folder for `storage.roots`, on the same kind of storage as the nodes' tables."""
    return files.path(request.getfixturevalue("s3").url) if on_s3 else tmp_path / "outer"


@pytest.fixture
def start_node(request, tmp_path):
    """Starts a node with extra flags: start_node("--set", "memory=64MiB")."""
    nodes = request.node.stash.setdefault(NODES, [])
    first = ["--set", "tarn.maintenance=false"] if request.node.get_closest_marker("unmaintained") else []

    def start(*flags, environment=None):
        node = Node(tmp_path / f"node{len(nodes)}", *first, *flags, environment=environment)
        nodes.append(node)
        node.start()
        return node

    yield start
    for node in nodes:
        node.close()


@pytest.fixture
def node(start_node):
    """A running node with default settings and an empty folder."""
    return start_node()


@pytest.fixture
def pg_port():
    port = PgPort()
    yield port
    port.close()


@pytest.fixture
def pg(start_node, pg_port):
    """The PostgreSQL port of a running node."""
    pg_port.node = start_node(pg_port.flag)
    return pg_port


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    """One for each process of the run, started by the first test that needs it."""
    with S3Server(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def s3(s3_server):
    """An empty prefix in a bucket of a real S3 server."""
    place = s3_server.place()
    yield place
    place.clear()


@pytest.fixture
def proxy(s3):
    """In front of the S3 server. It passes everything on until it is told otherwise."""
    with Proxy(s3.endpoint) as proxy:
        yield proxy


@pytest.fixture
def start_s3_node(s3, start_node):
    """Like `start_node`, with the tables in `s3`: start_s3_node(via=proxy)."""

    def start(*flags, via=None, environment=None):
        variables = s3.node_environment(via.url if via else None) | (environment or {})
        return start_node("--storage", s3.url, *flags, environment=variables)

    return start


@pytest.fixture(scope="session")
def postgres_server():
    """One for each process of the run. A test that stops or reconfigures a server starts its own."""
    with Postgres() as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """An empty database."""
    return postgres_server.database()


@pytest.fixture(scope="session", params=FLAVORS)
def mysql_server(request, tmp_path_factory):
    """MySQL and then MariaDB, shared as `postgres_server` is."""
    with MySqlServer(request.param, tmp_path_factory.mktemp(request.param)) as server:
        yield server


@pytest.fixture
def mysql(mysql_server):
    """An empty database, on each of the two."""
    return mysql_server.database()


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    """For tests marked slow: `make test` does not install pyspark."""
    from harness.spark import Spark

    spark = Spark(tmp_path_factory.mktemp("spark"))
    yield spark
    spark.session.stop()


def pytest_itemcollected(item):
    if "s3_server" in item.fixturenames:
        item.add_marker("s3")
    if "browser" in item.fixturenames:
        item.add_marker("console")


def pytest_collection_modifyitems(config, items):
    """--on-s3 leaves out the tests that choose their own storage, and lists those that need a folder."""
    if not config.getoption("on_s3"):
        return
    local = {item: marker.args[0] for item in items if (marker := item.get_closest_marker("local_only"))}
    config.stash[LEFT_OUT] = sorted({f"{item.originalname}: {reason}" for item, reason in local.items()})
    left_out = [item for item in items if item in local or item.get_closest_marker("s3")]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_report_collectionfinish(config):
    return [f"not on S3: {line}" for line in config.stash.get(LEFT_OUT, [])]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """A test whose own checks pass still fails if a node died or a sanitizer spoke."""
    result = yield
    for node in item.stash.get(NODES, []):
        if problem := node.problem():
            pytest.fail(problem, pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for node in item.stash.get(NODES, []):
            title = f"{node.log_path} ({node.problem() or 'no crash'})"
            report.sections.append((title, node.log()[-LOG_TAIL_CHARACTERS:]))
    return report
