"""A node with its tables on S3, or in a folder apart from its data."""

import random
import shutil
import ssl
import subprocess
import tempfile
import time
from calendar import timegm
from email.utils import formatdate
from pathlib import Path

import pyarrow as pa
import pytest
from pyiceberg.table import StaticTable

from harness.environment import TARN
from harness.mocks import Answer, Mock, forward
from harness.node import wait_until
from harness.proxy import Fault
from harness.s3 import READER, WRITER

SMALL_PARTS = ("--set", "s3.part-bytes=5MiB", "--set", "tarn.commit-interval=1h")
LARGE_ROWS = 24


def ids(node, s3, topic="t"):
    """As PyIceberg reads them from the store, with no help from the node but the file's name."""
    location = node.get(f"/v1/lake/namespaces/default/tables/{topic}").json()["metadata-location"]
    assert location.startswith(f"{s3.url}/tables/")
    table = StaticTable.from_metadata(location, s3.properties())
    return sorted(table.scan().to_arrow()["id"].to_pylist())


def test_a_table_is_committed_to_s3(s3, start_s3_node):
    node = start_s3_node()
    node.produce("t", [{"id": n} for n in range(100)])
    node.flush("t")
    assert ids(node, s3) == list(range(100))
    assert not list(node.data.rglob("*.parquet"))
    node.restart()
    node.produce("t", [{"id": 100}])
    node.flush("t")
    assert ids(node, s3) == list(range(101))
    node.run("drop", "t", "--purge")
    node.stop()
    assert list(s3.objects()) == ["tarn-owner.json"]


def commit(node, number=1):
    assert node.post("/api/v1/tables/t/records", json={"id": number}).ok
    node.flush("t")


def refusal(code, status=400, more=""):
    return Answer(status, f"<Error><Code>{code}</Code><Message>No.</Message>{more}</Error>")


# Where the tables are


def test_a_node_stays_with_its_tables(s3, start_s3_node, tmp_path):
    node = start_s3_node()
    commit(node, 1)
    for flags in ([], ["--storage", s3.url.replace("s3://", "s3a://") + "/"]):
        node.stop()
        node.flags = flags
        node.start()
        commit(node, 2)
    assert ids(node, s3) == [1, 2, 2]
    node.stop()
    for other in (f"{s3.url}/other", str(tmp_path / "other")):
        node.flags = ["--storage", other]
        with pytest.raises(RuntimeError, match=r"(?s)tables are in .*tarn move"):
            node.start()
    assert not (tmp_path / "other").exists()


def test_a_second_node_is_kept_off_the_prefix(s3, start_s3_node, tmp_path):
    node = start_s3_node()
    commit(node)
    node.stop()
    before = s3.objects()
    with pytest.raises(RuntimeError, match="belongs to another node"):
        start_s3_node()
    node.data = shutil.copytree(node.data, tmp_path / "copy")
    with pytest.raises(RuntimeError, match="moved or copied"):
        node.start()
    s3.delete("tarn-owner.json")
    with pytest.raises(RuntimeError, match="files that are not this node's"):
        start_s3_node()
    node.start()
    assert s3.objects().keys() == before.keys()
    assert ids(node, s3) == [1]


@pytest.mark.unmaintained
def test_a_copy_that_starts_without_the_store_never_writes_to_it(s3, proxy, start_s3_node, tmp_path):
    node = start_s3_node(via=proxy)
    commit(node, 1)
    commit(node, 2)
    location = node.table("t", "lake").location().replace("s3://", f"{s3.endpoint}/")
    node.stop()
    node.data = shutil.copytree(node.data, tmp_path / "copy")
    proxy.go_down()
    node.start()
    proxy.requests.clear()
    proxy.recover()
    wait_until(lambda: node.metrics()["tarn_storage_answering"])
    compaction = node.cli("compact", "t", status=1)
    assert proxy.counts().keys() <= {"GET", "HEAD"}
    assert "moved or copied" in compaction.stderr
    for method, is_signed in [("GET", True), ("DELETE", False)]:
        request = {"method": method, "uri": f"{location}/data/a.parquet", "headers": {}}
        assert node.post("/v1/lake/namespaces/default/tables/t/sign", json=request).ok == is_signed


def test_a_place_of_the_same_name_without_the_tables_is_refused(s3, start_s3_node):
    node = start_s3_node()
    commit(node)
    node.stop()
    empty, missing = Answer(200, "<ListBucketResult/>"), Answer(404, "<Error><Code>NoSuchKey</Code></Error>")
    with Mock(lambda call: empty if "list-type" in call.path else missing) as other:
        node.environment |= {"AWS_ENDPOINT_URL": other.url}
        with pytest.raises(RuntimeError, match=r"(?s)none of this node's tables.*endpoint"):
            node.start()
    assert {call.method for call in other.calls} == {"GET"}


def test_keys_that_worked_before_and_are_refused_do_not_stop_the_start(s3, proxy, start_s3_node):
    node = start_s3_node(via=proxy)
    commit(node, 1)
    node.stop()
    proxy.rule = lambda _: Fault.DENIED
    node.start()
    node.produce("t", [{"id": 2}])
    assert "AccessDenied" in node.log() and "AccessDenied" in node.cli("flush", "t", status=1).stderr
    proxy.rule = None
    node.flush("t")
    assert ids(node, s3) == [1, 2]


def test_workers_write_new_tables_and_retype(s3, start_s3_node):
    node = start_s3_node()
    node.produce("t", [{"id": n} for n in range(3)])
    node.run("sql", "SELECT id + 10 AS id FROM t", "--into", "copy")
    node.forget_copies()
    node.run("alter", "copy", "--retype", "id", "string")
    assert ids(node, s3, "copy") == ["10", "11", "12"]


@pytest.fixture
def far_folder():
    """On another file system than the data folder, so that no file can be renamed into it."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.local_only("it chooses a folder for the tables")
def test_tables_can_be_in_a_folder_apart(start_node, far_folder):
    root = far_folder / "new" / "store"
    node = start_node("--storage", str(root))
    commit(node, 1)
    node.stop()
    node.flags = []
    node.start()
    commit(node, 2)
    node.run("compact", "t")
    assert [row["id"] for row in node.rows("t")] == [1, 2]
    assert list(root.rglob("*.parquet"))
    assert not list(node.data.rglob("*.parquet"))
    with pytest.raises(RuntimeError, match="belongs to another node"):
        start_node("--storage", f"file://{root}")
    with pytest.raises(RuntimeError, match="in or above the data folder"):
        start_node("--storage", str(node.data.parent.parent))
    node.stop()
    root.rename(far_folder / "unmounted")
    with pytest.raises(RuntimeError, match="Mount that folder"):
        node.start()
    assert not root.exists()


def test_roots_may_be_folders_and_prefixes_at_once(s3, start_node, tmp_path):
    roots = f"storage.roots={tmp_path}/outside, {s3.url.replace('s3://', 'oss://')}"
    node = start_node("--set", roots, environment=s3.environment())
    catalog = node.catalog("lake")
    catalog.properties.update(s3.properties(WRITER))
    catalog.create_namespace("far")
    rows = pa.table({"id": [1, 2]})
    for name, location in (("a", f"{s3.url}/a"), ("b", f"file://{tmp_path}/outside/b")):
        catalog.create_table(("far", name), rows.schema, location).append(rows)
    assert node.sql("select count(*) as n from far.a join far.b using (id)") == [{"n": 2}]
    node.run("drop", "far.a", "--purge")
    assert any(key.endswith(".parquet") for key in s3.objects("a/"))


def test_a_drop_lists_in_pages_and_deletes_in_batches(s3, proxy, start_s3_node):
    node = start_s3_node(via=proxy)
    commit(node)
    folder = "tables/default/t-1"
    for name in ["a b+c", "100%25", "<&>\"'", "é/日本", "a=b?c#d", "tab\there", *map(str, range(1000))]:
        s3.put(f"{folder}/data/{name}", b"")
    s3.put(f"{folder}0/kept", b"")
    proxy.requests.clear()
    node.run("drop", "t", "--purge")
    wait_until(lambda: not s3.objects(f"{folder}/"))
    assert s3.objects("tables/") == {f"{folder}0/kept": 0}
    assert sum("continuation-token" in request.target for request in proxy.requests) == 1
    assert proxy.counts()["POST"] >= 2
    assert proxy.counts()["DELETE"] < 10


def test_keys_with_escapes_are_the_ones_that_engines_ask_for(s3, start_s3_node):
    s3.prefix += "/my lake+é%41"
    node = start_s3_node("--set", "cache.bytes=0")
    node.run("create", "t", "--set", "tarn.columns=id long, c string", "--partition-by", "c")
    node.produce("t", [{"id": n, "c": c} for n, c in enumerate(["a b", "a+b", "x/y", "100%", "é?#", ".."])])
    node.flush("t")
    assert ids(node, s3) == list(range(6))
    assert node.sql("select count(distinct c) as n from t") == [{"n": 6}]


# Multipart uploads


def produce_large(node):
    """Enough for three parts, however well it compresses."""
    chance = random.Random(1)
    commit(node, -1)
    node.produce("t", [{"id": n, "noise": chance.randbytes(480_000).hex()} for n in range(LARGE_ROWS)])


def step(request):
    if request.method == "POST" and "upload" in request.target:
        return "complete" if "uploadId" in request.target else "create"
    return "part" if "partNumber" in request.target else None


@pytest.mark.parametrize("fault", [Fault.CUT_AFTER, Fault.ERROR_AFTER, Fault.CUT_IN_ANSWER])
def test_an_upload_survives_losing_the_answer_to_each_step(s3, proxy, start_s3_node, fault):
    node = start_s3_node(*SMALL_PARTS, via=proxy)
    unharmed = {"create", "part", "complete"}
    proxy.rule = lambda request: (
        (unharmed.remove(step(request)) or fault) if step(request) in unharmed else None
    )
    produce_large(node)
    node.flush("t")
    assert not unharmed
    assert ids(node, s3) == list(range(-1, LARGE_ROWS))
    assert len([key for key in s3.objects("tables/") if key.endswith(".parquet")]) == 2
    assert s3.uploads() == []
    metrics = node.metrics()
    assert metrics['tarn_s3_retries_total{operation="create_upload"}'] == 1
    assert metrics['tarn_s3_sent_bytes_total{operation="upload_part"}'] > LARGE_ROWS * 480_000


@pytest.mark.parametrize("ending", ["failure", "kill"])
def test_an_unfinished_upload_is_aborted_and_no_other(s3, proxy, start_s3_node, ending):
    node = start_s3_node(*SMALL_PARTS, via=proxy)
    foreign = {"Bucket": s3.bucket, "Key": f"{s3.prefix}/tables/default/t-1/data/of-spark"}
    foreign["UploadId"] = s3.client.create_multipart_upload(**foreign)["UploadId"]
    fault = Fault.HANG if ending == "kill" else Fault.ERROR
    proxy.rule = lambda request: fault if step(request) == "complete" else None
    produce_large(node)
    flush = subprocess.Popen([TARN, "flush", "t", "--server", node.url], stderr=subprocess.DEVNULL)
    wait_until(lambda: any(step(request) == "complete" for request in proxy.requests))
    if ending == "kill":
        node.kill()
        assert len(s3.uploads()) == 2
        proxy.rule = None
        node.start()
    else:
        wait_until(lambda: any("uploadId" in r.target and r.method == "DELETE" for r in proxy.requests))
        proxy.rule = None
    flush.wait()
    wait_until(lambda: node.post("/api/v1/tables/t/flush", json={}).ok)
    wait_until(lambda: not list((node.data / "s3" / "uploads").iterdir()))
    assert s3.uploads() == ["tables/default/t-1/data/of-spark"]
    assert ids(node, s3) == list(range(-1, LARGE_ROWS))
    s3.client.abort_multipart_upload(**foreign)


# What AWS and other stores do, and SeaweedFS does not: a mock in front of it plays that part.


@pytest.fixture
def front(s3):
    """Passes on every request for which its `rule` has no answer."""
    with Mock(lambda call: front.rule(call) or forward(call, s3.endpoint)) as front:
        front.rule = lambda _: None
        yield front


def test_an_error_with_status_200_is_an_error(s3, front, start_s3_node):
    answers = [Answer(200, " \n " + refusal("InternalError").body), Answer(200, "  ")]
    front.rule = lambda call: answers and call.method == "POST" and "uploadId" in call.path and answers.pop()
    node = start_s3_node(*SMALL_PARTS, via=front)
    produce_large(node)
    node.flush("t")
    assert not answers
    assert ids(node, s3) == list(range(-1, LARGE_ROWS))


@pytest.mark.parametrize(
    "answer",
    [
        Answer(301, refusal("PermanentRedirect").body, (("x-amz-bucket-region", "eu-west-1"),)),
        refusal("AuthorizationHeaderMalformed", more="<Region>eu-west-1</Region>"),
    ],
)
def test_the_bucket_s_region_is_learnt_once(front, start_s3_node, answer):
    front.rule = lambda call: "/eu-west-1/s3/" not in call.headers["Authorization"] and answer
    commit(start_s3_node(via=front))
    assert sum(bool(front.rule(call)) for call in front.calls) == 1


def test_requests_are_dated_by_the_store_s_clock(s3, front, start_s3_node):
    def answer(call):
        now = time.time() + 600
        is_skewed = abs(timegm(time.strptime(call.headers["X-Amz-Date"], "%Y%m%dT%H%M%SZ")) - now) > 300
        said = refusal("RequestTimeTooSkewed", 403) if is_skewed else forward(call, s3.endpoint)
        return said._replace(headers=(*said.headers, ("Date", formatdate(now, usegmt=True))))

    front.rule = answer
    node = start_s3_node(via=front)
    commit(node)
    assert node.metrics()['tarn_s3_retries_total{operation="get"}'] == 1


def test_a_store_may_lack_conditions_batches_ranges_and_new_checksums(s3, front, start_s3_node):
    def answer(call):
        names = " ".join(call.headers.keys()).lower()
        if "if-none-match" in names or "checksum" in names or "trailer" in names or "?delete" in call.path:
            return refusal("NotImplemented")
        if call.headers["Range"]:
            return Answer(200, s3.get(call.path.removeprefix(f"/{s3.bucket}/{s3.prefix}/")))
        return None

    front.rule = answer
    node = start_s3_node("--set", "cache.bytes=0", via=front)
    produce_large(node)
    assert node.sql("select sum(id)::int as n from t") == [{"n": sum(range(-1, LARGE_ROWS))}]
    assert any(call.headers["Range"] for call in front.calls)
    node.run("drop", "t", "--purge")
    wait_until(lambda: not s3.objects("tables/"))


def test_encryption_is_asked_for_with_each_write(s3, start_s3_node):
    node = start_s3_node(*SMALL_PARTS, "--set", "s3.encryption=AES256")
    produce_large(node)
    node.flush("t")
    for key in s3.objects("tables/"):
        head = s3.client.head_object(Bucket=s3.bucket, Key=f"{s3.prefix}/{key}")
        assert head["ServerSideEncryption"] == "AES256", key
    assert ids(node, s3) == list(range(-1, LARGE_ROWS))


def test_a_kms_key_is_named_and_signed(front, start_s3_node):
    front.rule = lambda call: call.method == "PUT" and refusal("KMS.NotFoundException")
    with pytest.raises(RuntimeError, match=r"KMS\.NotFoundException"):
        start_s3_node("--set", "s3.kms-key=alias/lake", via=front)
    headers = front.calls[-1].headers
    assert headers["x-amz-server-side-encryption"] == "aws:kms"
    assert headers["x-amz-server-side-encryption-aws-kms-key-id"] == "alias/lake"
    assert "x-amz-server-side-encryption-aws-kms-key-id" in headers["Authorization"]


def test_the_bucket_can_be_in_the_host_name(s3, proxy, start_s3_node):
    endpoint = proxy.url.replace("127.0.0.1", "localhost")
    node = start_s3_node("--set", f"s3.endpoint={endpoint}", "--set", "s3.addressing=virtual")
    commit(node)
    assert ids(node, s3) == [1]
    assert all(request.headers["host"].startswith(f"{s3.bucket}.localhost:") for request in proxy.requests)
    assert proxy.requests[0].target == f"/{s3.prefix}/tarn-owner.json"


def test_a_certificate_must_be_trusted(s3, start_s3_node, tmp_path):
    pem = tmp_path / "own.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=store -addext"
    subprocess.run([*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem], check=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    front = Mock(lambda call: forward(call, s3.endpoint))
    front.server.socket = context.wrap_socket(front.server.socket, server_side=True)
    front.url = front.url.replace("http:", "https:")
    with front:
        with pytest.raises(RuntimeError, match=r"(?s)is not trusted.*AWS_CA_BUNDLE"):
            start_s3_node(via=front)
        commit(start_s3_node(via=front, environment={"AWS_CA_BUNDLE": str(pem)}))


def test_a_request_that_stalls_is_repeated(s3, proxy, start_s3_node):
    node = start_s3_node("--set", "s3.timeout=500ms", via=proxy)
    stalls = [Fault.HANG]
    proxy.rule = lambda request: stalls.pop() if stalls and request.target.endswith(".parquet") else None
    commit(node)
    assert node.metrics()['tarn_s3_retries_total{operation="put"}'] >= 1
    assert ids(node, s3) == [1]


@pytest.mark.parametrize(
    ("flags", "variables", "words"),
    [
        (["--set", "storage=s3://no-such-bucket/x"], {}, "NoSuchBucket.*create it"),
        ([], {"AWS_ACCESS_KEY_ID": "nobody"}, "InvalidAccessKeyId.*came from AWS_ACCESS_KEY_ID"),
        ([], {"AWS_SECRET_ACCESS_KEY": "mistyped"}, "SignatureDoesNotMatch.*secret key"),
        ([], {"AWS_ACCESS_KEY_ID": READER.id, "AWS_SECRET_ACCESS_KEY": READER.secret}, "Allow s3:PutObject"),
        ([], {"AWS_REGION": "eu west"}, "not the name of a region"),
        (["--set", f"storage=s3://id:{WRITER.secret}@lake/x"], {}, "name of a bucket"),
        (["--set", "storage=s3://lake/a/../b"], {}, "cannot be a prefix"),
        (["--set", "s3.endpoint=127.0.0.1:1"], {}, "a scheme, a host"),
        (["--set", "s3.addressing=host"], {}, "auto, path or virtual"),
    ],
)
def test_a_store_that_cannot_work_is_refused_at_the_start(start_s3_node, flags, variables, words):
    with pytest.raises(RuntimeError, match=f"(?s){words}") as refused:
        start_s3_node(*flags, environment=variables)
    assert WRITER.secret not in str(refused.value)


def test_a_server_that_is_no_store_is_refused(front, start_s3_node):
    front.rule = lambda _: Answer(404, "<html>Not found</html>")
    with pytest.raises(RuntimeError, match=r"(?s)answered 404.*names an S3 service"):
        start_s3_node(via=front)
