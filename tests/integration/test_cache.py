"""What queries and jobs ask of S3, counted at a proxy, and that the cache never changes an answer."""

import random
import shutil
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pytest
from pyiceberg.io.pyarrow import schema_to_pyarrow

from harness import foreign
from harness.files import path, write_parquet
from harness.proxy import FLAKY, Fault

pytestmark = pytest.mark.unmaintained

KIB, MIB = 1 << 10, 1 << 20
COLUMNS = "abcd"
GROUP_ROWS, GROUPS = 16_384, 8
FILE_ROWS = GROUP_ROWS * GROUPS
CHUNK_BYTES = 8 * GROUP_ROWS  # random numbers do not compress
LAYOUT = {
    "row_group_size": GROUP_ROWS,
    "use_dictionary": False,
    "compression": "none",
    "data_page_size": 16 * KIB,
}


class Lake:
    """A node on S3, and tables in it that another engine wrote, so that the cache has none of them."""

    def __init__(self, node, s3, proxy):
        self.node, self.s3, self.proxy = node, s3, proxy
        self.folder = node.data / "cache"
        self.rows = {}
        self.keys = {}

    def add(self, name, files, rows=FILE_ROWS, size_error=0, folder=""):
        self.node.create(name, {"tarn.columns": ", ".join(f"{column} long" for column in ("id", *COLUMNS))})
        table = self.node.table(name, "lake")
        schema = schema_to_pyarrow(table.schema().select("id", *COLUMNS))
        parts, described = [], []
        for number in range(files):
            noise = random.Random(number).randbytes
            buffers = [[None, pa.py_buffer(noise(8 * rows))] for _ in COLUMNS]
            ids = range(number * rows, (number + 1) * rows)
            parts.append(
                pa.table(
                    [ids, *(pa.Array.from_buffers(pa.int64(), rows, each) for each in buffers)], schema=schema
                )
            )
            uri = f"{table.location()}/data/{folder}{number}.parquet"
            size = write_parquet(parts[-1], path(uri), LAYOUT)
            lower, upper = ({1: ids[at].to_bytes(8, "little")} for at in (0, -1))
            facts = {"file_size_in_bytes": size + size_error, "lower_bounds": lower, "upper_bounds": upper}
            described.append(foreign.describe(table, uri, rows, **facts))
        foreign.commit(table, *described)
        self.rows[name] = pa.concat_tables(parts)
        self.keys[name] = [file.file_path.removeprefix(f"{self.s3.url}/") for file in described]

    def requests(self, query):
        """The answer, and the requests for objects that it took."""
        self.proxy.requests.clear()
        answer = self.node.sql(query)
        return answer, [request for request in self.proxy.requests if request.method in ("GET", "HEAD")]

    def check(self, name, columns=COLUMNS, first=0, count=None):
        """Sums a range of rows, checks the answer, and returns the requests for data files."""
        rows = self.rows[name].slice(first, count)
        sums = ", ".join(f"sum({column}) AS {column}" for column in columns)
        where = f"WHERE id BETWEEN {first} AND {first + count - 1}" if count else ""
        answer, requests = self.requests(f"SELECT {sums} FROM {name} {where}")
        assert answer == [{column: sum(rows[column].to_pylist()) for column in columns}]
        return [request for request in requests if ".parquet" in request.target]

    def empty(self):
        shutil.rmtree(self.folder, ignore_errors=True)

    def disk_bytes(self):
        return sum(entry.stat().st_blocks * 512 for entry in self.folder.iterdir())


@pytest.fixture
def start_lake(start_s3_node, s3, proxy):
    return lambda *flags: Lake(start_s3_node(*flags, via=proxy), s3, proxy)


def received(requests):
    return sum(request.received_bytes for request in requests)


@pytest.mark.parametrize("version", ["2", "3"])
def test_what_the_node_wrote_is_read_without_a_request(start_lake, version):
    lake = start_lake()
    node = lake.node
    node.create("t", {"tarn.key": "id", "format-version": version})
    for number in range(4):
        node.produce("t", [{"id": id, "v": number} for id in range(number * 50, number * 50 + 100)])
        if number < 3:
            node.flush("t")
    query, expected = "SELECT count(*) AS n, sum(v) AS v FROM t", [{"n": 250, "v": 450}]
    assert lake.requests(query) == (expected, [])
    node.run("compact", "t")
    assert [
        request.target
        for request in lake.proxy.requests
        if request.method == "GET" and ".parquet" in request.target
    ] == []
    assert lake.requests(query) == (expected, [])

    node.restart()
    assert node.metrics()["tarn_cache_bytes"] > 0
    node.produce("t", [{"id": 0, "v": 0}])
    node.flush("t")
    lake.empty()
    before = node.metrics()
    answer, requests = lake.requests(query)
    assert answer == expected and requests
    after = node.metrics()
    assert after["tarn_cache_fetched_bytes_total"] - before["tarn_cache_fetched_bytes_total"] == received(
        requests
    )
    assert after["tarn_cache_misses_total"] > before["tarn_cache_misses_total"]
    lake.proxy.go_down()
    assert node.sql(query) == expected
    assert node.metrics()["tarn_cache_hit_bytes_total"] > after["tarn_cache_hit_bytes_total"]


def test_jobs_read_a_cold_table(start_lake):
    lake = start_lake()
    node = lake.node
    node.create("t", {"tarn.key": "id"})
    for number in range(3):
        node.produce("t", [{"id": id, "v": number} for id in range(number * 10, 100)])
        node.flush("t")
    lake.empty()
    node.run("compact", "t")
    node.stop()
    lake.empty()
    shutil.rmtree(node.data / "index")
    node.start()
    node.produce("t", [{"id": 0, "v": 1000}])
    assert node.sql("SELECT count(*) AS n, sum(v) AS v FROM t") == [{"n": 100, "v": 1170}]
    assert node.metrics()["tarn_index_rebuilds_total"] == 1


def test_a_cold_query_fetches_only_its_files_groups_and_columns(start_lake):
    lake = start_lake()
    lake.add("t", files=3)
    slack = 16 * KIB

    requests = lake.check("t", "b", first=FILE_ROWS + 3 * GROUP_ROWS + 5, count=100)
    assert len({request.target for request in requests}) == 1
    assert len(requests) == 3  # the footer, `id` and `b`
    assert received(requests) < 64 * KIB + 2 * (CHUNK_BYTES + slack)

    lake.empty()
    requests = lake.check("t", "b")
    assert len(requests) <= 3 * (1 + GROUPS)
    assert received(requests) < 3 * (64 * KIB + GROUPS * (CHUNK_BYTES + slack))
    assert lake.check("t", "b") == []
    assert received(lake.check("t", "bd")) < 3 * GROUPS * (CHUNK_BYTES + slack)

    # Requests go out in batches, and neighbours share one.
    lake.empty()
    before = lake.node.metrics()["tarn_cache_misses_total"]
    assert len(lake.check("t")) < 3 * GROUPS * len(COLUMNS) / 2
    assert lake.node.metrics()["tarn_cache_misses_total"] - before < 3 * GROUPS


def test_small_files_come_whole_and_together(start_lake):
    lake = start_lake()
    lake.add("t", files=60, rows=100, folder="a*b[1] 'é'/")
    assert len(lake.check("t")) == 60
    assert lake.node.metrics()["tarn_cache_misses_total"] < 15


@pytest.mark.parametrize("budget", [pytest.param(0, marks=pytest.mark.slow), 2 * MIB])
def test_queries_need_more_than_the_cache_holds(start_lake, budget):
    lake = start_lake("--set", f"cache.bytes={budget}", "--set", "worker.memory=256MiB")
    lake.add("t", files=3)
    requests = lake.check("t")
    assert received(requests) < 1.5 * sum(lake.s3.objects()[key] for key in lake.keys["t"])
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda columns: lake.check("t", columns), ["ab", "bc", "cd"]))
    assert not lake.folder.exists() or lake.disk_bytes() <= budget
    assert bool(lake.node.metrics()["tarn_cache_evicted_bytes_total"]) == bool(budget)


def test_one_scan_does_not_flush_what_is_read_often(start_lake):
    lake = start_lake("--set", "cache.bytes=6MiB")
    lake.add("hot", files=1)
    lake.add("large", files=3)
    assert lake.check("hot", "a")
    assert lake.check("hot", "a") == []
    assert received(lake.check("large")) > 12 * MIB
    assert lake.check("hot", "a") == []


def test_the_folder_may_be_damaged_or_deleted_at_any_time(start_lake):
    lake = start_lake()
    lake.add("t", files=2)
    lake.check("t")
    chance = random.Random(1)
    for entry in lake.folder.iterdir():
        content = bytearray(entry.read_bytes())
        for at in range(0, len(content) - 8 * KIB, 50 * KIB):
            content[at + chance.randrange(100)] ^= 1
        entry.write_bytes(content)
    assert lake.check("t")
    assert lake.node.metrics()["tarn_cache_damaged_reads_total"] >= 2

    for entry in lake.folder.iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert lake.check("t")

    lake.empty()
    lake.proxy.rule = lambda _: lake.empty()
    assert lake.check("t")

    lake.proxy.rule = None
    lake.empty()
    lake.folder.write_text("not a folder")
    assert lake.check("t")


def test_a_failing_store_gives_an_error_or_the_right_answer(start_lake):
    lake = start_lake()
    lake.add("t", files=2)
    lake.proxy.chances = dict.fromkeys(FLAKY, 0.02)
    lake.check("t", "ac")
    lake.proxy.chances = {}

    lake.s3.delete(lake.keys["t"][0])
    error = lake.node.cli("sql", "SELECT sum(b) FROM t", status=1).stderr
    assert lake.keys["t"][0] in error and "/dev/null" not in error
    lake.check("t", "b", first=FILE_ROWS, count=FILE_ROWS)

    lake.empty()
    lake.s3.put(lake.keys["t"][0], b"not Parquet at all")
    error = lake.node.cli("sql", "SELECT sum(b) FROM t", status=1).stderr
    assert f'{lake.keys["t"][0]}" does not end as a Parquet file does' in error


@pytest.mark.slow
def test_an_outage_within_a_query_is_a_503(start_lake):
    lake = start_lake()
    lake.add("t", files=1)
    lake.check("t", "a")
    lake.proxy.rule = lambda request: Fault.SLOW_DOWN if ".parquet" in request.target else None
    reply = lake.node.post("/api/v1/sql", json={"query": "SELECT sum(a), sum(b) FROM t"}, timeout=150)
    assert reply.status_code == 503 and lake.keys["t"][0] in reply.text
    lake.proxy.rule = None
    lake.check("t", "ab")


def test_sql_reaches_no_object_but_through_a_table(start_lake):
    lake = start_lake()
    lake.add("t", files=1, rows=10)
    uri = f"{lake.s3.url}/{lake.keys['t'][0]}"
    for source in (f"'{uri}'", f"read_parquet('{uri}')", f"'{lake.proxy.url}/a.parquet'"):
        lake.proxy.requests.clear()
        lake.node.cli("sql", f"FROM {source}", status=1)
        assert lake.proxy.requests == []


@pytest.mark.parametrize("size_error", [-5, 1000])
def test_a_wrong_size_in_a_manifest_is_no_harm(start_lake, size_error):
    lake = start_lake()
    lake.add("t", files=3, rows=GROUP_ROWS, size_error=size_error)
    lake.check("t")
    assert lake.check("t") == []
