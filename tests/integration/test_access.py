"""What the catalog gives engines for tables on S3: settings, signatures, and the readers' keys."""

import base64
import hashlib
from urllib.parse import quote

import fsspec
import pyarrow as pa
import pytest
import requests
from pyiceberg.catalog import load_catalog

from harness.s3 import READER, WRITER

HEADER = "X-Iceberg-Access-Delegation"
TABLES = "/v1/{}/namespaces/default/tables"
NO_READERS = {"TARN_S3_READER_KEY_ID": "", "TARN_S3_READER_SECRET": ""}
SCHEMA = pa.schema([("id", pa.int64()), ("city", pa.string())])
COLUMNS = {"type": "struct", "fields": [{"id": 1, "name": "id", "type": "long", "required": False}]}


@pytest.fixture
def node(start_s3_node, s3):
    node = start_s3_node("--set", f"storage.roots=s3://{s3.bucket}")
    node.create("t", {"tarn.key": "id", "tarn.commit-interval": "1h", "tarn.changelog": "false"})
    return node


def load(node, warehouse="lake", delegation=None, table="t"):
    reply = node.get(f"{TABLES.format(warehouse)}/{table}", headers={HEADER: delegation})
    assert reply.ok and WRITER.secret not in reply.text
    return reply.json()


def key_of(uri):
    return uri.split("/", 3)[3]


class Signer:
    """Asks for signatures under one table's name."""

    def __init__(self, node, s3, table="t", warehouse="lake"):
        self.node, self.path = node, f"{TABLES.format(warehouse)}/{table}/sign"
        self.bucket_url = f"{s3.endpoint}/{s3.bucket}"

    def ask(self, method, target, headers=None, **more):
        url = target if "://" in target else self.bucket_url + target
        lists = {name: [value] for name, value in (headers or {}).items()}
        body = {"method": method, "uri": url, "region": "us-east-1", "headers": lists, **more}
        reply = self.node.post(self.path, json=body)
        assert WRITER.secret not in reply.text
        return reply

    def status(self, *request, **more):
        return self.ask(*request, **more).status_code

    def send(self, method, target, headers=None, data=None, **more):
        """The S3 server's answer to the signed request."""
        reply = self.ask(method, target, headers, **more)
        assert reply.ok, reply.text
        added = {name: value for name, [value] in reply.json()["headers"].items()}
        return requests.request(method, reply.json()["uri"], headers=(headers or {}) | added, data=data)


def deletion(*keys):
    return "<Delete>" + "".join(f"<Object><Key>{key}</Key></Object>" for key in keys) + "</Delete>"


def test_the_header_chooses_what_a_client_is_given(node, s3):
    route = {"s3.endpoint": s3.endpoint, "client.region": "us-east-1", "s3.path-style-access": "true"}
    keys = {"s3.access-key-id": READER.id, "s3.secret-access-key": READER.secret}
    for delegation in (None, "remote-signing", "vended-credentials, remote-signing"):
        answer = load(node, "live", delegation)
        assert answer["config"].items() >= (route | {"s3.remote-signing-enabled": "true"}).items()
        assert READER.secret not in str(answer)
    answer = load(node, "live", "vended-credentials")
    assert answer["config"].items() >= (route | keys).items() and "s3.signer" not in answer["config"]
    assert answer["storage-credentials"] == [{"prefix": f"s3://{s3.bucket}/", "config": answer["config"]}]
    assert load(node, "live", "none")["config"] == {}

    defaults = node.get("/v1/config").json()["defaults"]
    assert defaults.items() >= route.items() and READER.secret not in str(defaults)
    path = f"{TABLES.format('lake')}/t"
    known = {"If-None-Match": node.get(path).headers["ETag"]}
    assert node.get(path, headers=known).status_code == 304
    assert node.get(path, headers=known | {HEADER: "vended-credentials"}).status_code == 200
    assert READER.secret not in node.log() + node.get("/api/v1/tables/t").text


def test_readers_keys_serve_pyiceberg_and_do_not_displace_a_writers_own(node, s3):
    node.produce("t", [{"id": 1, "city": "a"}])
    node.flush("t")
    for warehouse in ("live", "lake"):
        table = load_catalog("tarn", uri=node.url, warehouse=warehouse).load_table("default.t")
        assert table.scan().to_arrow()["id"].to_pylist() == [1]
        with pytest.raises(OSError, match="ACCESS_DENIED"):
            table.io.delete(table.metadata_location)
    writer = load_catalog("tarn", uri=node.url, **s3.properties(WRITER))
    writer.create_table("default.u", SCHEMA).append(pa.table({"id": [1], "city": ["a"]}))
    writer.load_table("default.u").append(pa.table({"id": [2], "city": ["b"]}))
    assert len(node.rows("u")) == 2


def test_pyiceberg_with_no_keys_writes_and_reads_by_signatures(start_s3_node, monkeypatch):
    monkeypatch.setitem(fsspec.config.conf, "s3", {"skip_instance_cache": True})
    node = start_s3_node(environment=NO_READERS)
    lake, live = (
        load_catalog("tarn", uri=node.url, warehouse=warehouse, **{f"header.{HEADER}": "remote-signing"})
        for warehouse in ("lake", "live")
    )
    name = ("my shop", "e+u", "ä/%20")
    cities = ["a b+c", "../é%2F", "?#&="]
    lake.create_namespace(name[:-1])
    with lake.create_table_transaction(name, SCHEMA) as staged:
        staged.update_spec().add_identity("city").commit()
        staged.append(pa.table({"id": [0, 1, 2], "city": cities}))
    [topic] = [table["name"] for table in node.get("/api/v1/tables").json()["tables"]]
    node.produce(topic, [{"id": 3, "city": "d"}])
    assert live.load_table(name).scan().to_arrow().sort_by("id")["city"].to_pylist() == [*cities, "d"]


def test_pyiceberg_keeps_each_tables_signer_apart(node):
    node.create("u")
    catalog = load_catalog("tarn", uri=node.url, **{f"header.{HEADER}": "remote-signing"})
    tables = [catalog.load_table(f"default.{name}") for name in "tu"]
    for table in tables * 2:
        with table.io.new_input(table.metadata_location).open() as file:
            assert str(table.metadata.table_uuid).encode() in file.read()


def test_signed_requests_work_at_the_store(node, s3):
    signer, folder = Signer(node, s3), key_of(load(node)["metadata"]["location"])
    name = "data/a b+c&é%2F"
    target = f"/{folder}/{quote(name)}"
    assert signer.send("PUT", target, {"x-amz-meta-by": "me"}, b"hello").ok
    assert signer.send("GET", target, {"Range": "bytes=1-2"}).content == b"el"
    assert signer.ask("GET", target).headers["Cache-Control"] == "private"
    assert signer.ask("PUT", target).headers["Cache-Control"] == "no-cache"

    upload = signer.send("POST", f"/{folder}/data/large?uploads").text.split("UploadId>")[1][:-2]
    part = signer.send("PUT", f"/{folder}/data/large?partNumber=1&uploadId={upload}", data=b"part")
    parts = f"<Part><PartNumber>1</PartNumber><ETag>{part.headers['ETag']}</ETag></Part>"
    whole = f"<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"
    assert signer.send("POST", f"/{folder}/data/large?uploadId={upload}", data=whole).ok
    assert signer.send("GET", f"/{folder}/data/large").content == b"part"

    s3.client.put_object(Bucket=s3.bucket, Key=f"{folder}0/neighbour", Body=b"")
    listing = signer.send("GET", f"?list-type=2&prefix={folder}").text
    assert "data/large" in listing and "neighbour" not in listing

    body = deletion(f"{folder}/{name.replace('&', '&amp;')}")
    digest = {"Content-MD5": base64.b64encode(hashlib.md5(body.encode()).digest()).decode()}
    signed = signer.ask("POST", "?delete", body=body).json()["headers"]
    assert signed["x-amz-content-sha256"] == [hashlib.sha256(body.encode()).hexdigest()]
    assert signer.send("POST", "?delete", digest, body.encode(), body=body).ok
    assert signer.send("DELETE", f"/{folder}/data/large").ok
    assert not [key for key in s3.objects() if "/data/" in key]


def test_nothing_beyond_a_tables_files_is_signed(node, s3):
    node.create("other")
    signer = Signer(node, s3)
    folder, other = (key_of(load(node, table=table)["metadata"]["location"]) for table in ("t", "other"))
    file, host = f"/{folder}/data/f", s3.endpoint.removeprefix("http://")
    sibling = other.rpartition("/")[2]
    assert signer.status("GET", file) == 200
    targets = [
        *(f"/{key}" for key in (f"{other}/f", f"{folder}0/f", folder, f"{s3.prefix}/tarn-owner.json")),
        *(f"/{folder}/{up}{sibling}/f" for up in ("../", "%2e%2E/", "..%2F", "..%5C", "./", "/")),
        *(f"{file}?{query}" for query in ("acl", "tagging", "versionId=1", "X-Amz-Signature=0")),
        *("", "/", "?versions", "?policy", "?uploads", "?list-type=2", "?prefix=", f"?prefix={other}/"),
        *(f"?prefix={folder[:-1]}", f"?prefix={folder}/../", f"?prefix={folder}/&versions"),
        f"{s3.endpoint}/{s3.bucket}2{file}",
        f"https://{host}/{s3.bucket}{file}",
        f"{node.url}/{s3.bucket}{file}",
        f"http://{s3.bucket}.{host}{file}",
    ]
    for target in targets:
        for method in ("GET", "PUT", "DELETE", "POST"):
            assert signer.status(method, target) == 403, (method, target)
    for method in ("POST", "PATCH", "get"):
        assert signer.status(method, file) == 403
    for header in ("X-Amz-Copy-Source", "x-amz-acl", "x-amz-grant-read", "x-amz-object-lock-mode", "Host"):
        assert signer.status("PUT", file, {header: "public-read"}) == 403, header

    own = deletion(f"{folder}/f")
    assert signer.status("POST", "?delete", body=own) == 200
    assert signer.status("POST", "?delete") == 403
    assert signer.status("POST", "?delete", {"x-amz-content-sha256": "UNSIGNED-PAYLOAD"}, body=own) == 403
    for key in (f"{other}/f", f"{folder}/../{sibling}/f"):
        assert signer.status("POST", "?delete", body=deletion(f"{folder}/f", key)) == 403
    for body in [
        deletion(),
        deletion(f"{folder}/&#46;&#46;/f"),
        deletion(f"{folder}/<![CDATA[..]]>/f"),
        deletion(f"{folder}/f</Key><Key>{other}/f"),
        deletion(*[f"{folder}/f"] * 1001),
        own + deletion(f"{other}/f"),
        own[:-12],
    ]:
        assert signer.status("POST", "?delete", body=body) == 400, body

    malformed = [f"{file}#a", f"{file}%00", file + "f" * 9000, f"?prefix={folder}/&prefix=", "ftp://a/b"]
    for target in [*malformed, f"http://{host}@{node.http}/{s3.bucket}{file}"]:
        assert signer.status("GET", target) == 400, target
    assert signer.status("PUT", file, {"x-amz-meta-a": "b\nhost:c"}) == 400
    assert signer.status("GET", file, provider="gs") == 400
    assert node.post(signer.path, json={"method": "GET"}).status_code == 400
    assert Signer(node, s3, "missing").status("GET", file) == 404


def test_live_signs_only_reads_and_only_of_its_own_tail(node, s3):
    node.create("other", {"tarn.commit-interval": "1h"})
    for topic in ("t", "other"):
        node.run("hold", topic, "--for", "1m")
        node.produce(topic, [{"id": 1}])
    own, other = (
        f"/{key_of(load(node, 'live', table=name)['metadata-location'])}" for name in ("t", "other")
    )
    live, lake = Signer(node, s3, warehouse="live"), Signer(node, s3)
    folder = key_of(load(node)["metadata"]["location"])
    assert "/live/" in own and live.send("GET", own).json()["location"].endswith(folder)
    assert live.status("GET", other) == live.status("GET", f"?prefix={s3.prefix}/live/") == 403
    for method in ("PUT", "DELETE"):
        assert live.status(method, own) == lake.status(method, own) == 403
        assert live.status(method, f"/{folder}/f") == 403
    assert live.status("POST", "?delete", body=deletion(f"{folder}/f")) == 403
    node.restart()
    assert live.send("GET", own).ok


def test_a_name_keeps_its_folder_through_a_rename_but_not_a_purge(node, s3):
    file = f"/{key_of(load(node)['metadata-location'])}"
    lake = node.catalog("lake")
    lake.rename_table("default.t", "default.u")
    assert Signer(node, s3).status("GET", file) == Signer(node, s3, "u").status("GET", file) == 200
    lake.purge_table("default.u")
    assert Signer(node, s3, "u").status("GET", file) == 404


def test_a_table_around_the_nodes_root_gives_no_way_in(start_node, s3):
    flags = ["--storage", f"{s3.url}/around/own", "--set", f"storage.roots={s3.url}"]
    node = start_node(*flags, environment=s3.environment())
    for name, statuses in [("beside", {200}), ("around", {403, 404})]:
        staged = {"name": name, "schema": COLUMNS, "location": f"{s3.url}/{name}", "stage-create": True}
        node.post(TABLES.format("lake"), json=staged)
        assert Signer(node, s3, name).status("PUT", f"/{s3.prefix}/{name}/own/f") in statuses


def test_clients_can_have_an_endpoint_of_their_own(start_s3_node, s3, proxy):
    node = start_s3_node(via=proxy)
    node.create("t")
    answer = load(node)
    file = f"/{key_of(answer['metadata-location'])}"
    assert answer["config"]["s3.endpoint"] == s3.endpoint and Signer(node, s3).send("GET", file).ok
    assert Signer(node, s3).status("GET", f"{proxy.url}/{s3.bucket}{file}") == 403


def test_signing_can_be_turned_off(start_s3_node, s3):
    node = start_s3_node("--set", "s3.remote-signing=false")
    node.create("t")
    answer = load(node, delegation="remote-signing")
    assert "s3.signer" not in answer["config"] and answer["config"]["s3.endpoint"] == s3.endpoint
    assert "s3.remote-signing" in Signer(node, s3).ask("GET", f"/{key_of(answer['metadata-location'])}").text
    assert READER.id in load(node, delegation="remote-signing,vended-credentials")["config"].values()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"TARN_S3_READER_KEY_ID": WRITER.id, "TARN_S3_READER_SECRET": WRITER.secret}, "the node's own"),
        ({"TARN_S3_READER_KEY_ID": ""}, "Set both"),
        ({"TARN_S3_CLIENT_ENDPOINT": f"http://me:{READER.secret}@localhost"}, "s3.client-endpoint"),
    ],
)
def test_bad_settings_stop_the_node(start_s3_node, variables, message):
    with pytest.raises(RuntimeError, match=message) as raised:
        start_s3_node(environment=variables)
    assert WRITER.secret not in str(raised.value) and READER.secret not in str(raised.value)
