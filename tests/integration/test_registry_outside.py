"""registry.url: tables take their schemas from a second node's registry, through a proxy."""

import base64

import pytest

from harness.node import wait_until
from harness.proxy import Proxy
from harness.schemas import avro_body, avro_writer, frame, reasons, record, register, users


@pytest.fixture
def proxy(node):
    with Proxy(node.url) as proxy:
        yield proxy


def cause(node, topic):
    error = node.get(f"/api/v1/tables/{topic}").json()["error"]
    return error and error["message"]


def test_schemas_and_references_are_fetched_once_and_kept(node, proxy, start_node):
    part = record("Part", n="long")
    register(node, "AVRO", part, "a%2Fpart")
    whole = register(
        node, "AVRO", record(p="Part"), references=[{"name": "Part", "subject": "a/part", "version": 1}]
    )
    text = """syntax = "proto3"; import "google/protobuf/wrappers.proto";
        message M { google.protobuf.Int32Value w = 1; }"""
    message = register(node, "PROTOBUF", text)
    values = [frame(whole, avro_body(record(p=part), {"p": {"n": 7}})), frame(message, b"\0\x0a\x02\x08\x05")]
    rows = [{"p": {"n": 7}, "w": None}, {"p": None, "w": 5}]

    user = start_node("--set", f"registry.url={proxy.url}/registry/", "--set", "registry.user-info=me:s3cret")
    user.create("t", {"tarn.format": "avro"})
    user.produce("t", [frame(99, b"")] * 50)
    assert reasons(user, "t") == ["unknown_schema"] * 50
    user.produce("u", values)
    assert users(user.rows("u")) == rows
    assert len(proxy.requests) == 4
    assert proxy.requests[0].headers["authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    refused = user.post("/registry/subjects/s/versions", json={"schema": '"int"'}).json()
    assert "registry.url" in refused["message"]

    user.kill()
    user.flags = []
    user.start()
    user.produce("v", values)
    assert users(user.rows("v")) == rows
    assert register(user, "AVRO", record(other="int")) > message
    assert "s3cret" not in user.log()


@pytest.mark.parametrize("outage", ["go_down", "black_hole"])
def test_an_outage_holds_up_only_the_table_that_needs_a_schema(node, proxy, start_node, outage):
    user = start_node("--set", f"registry.url={proxy.url}/registry", "--set", "threads=1")
    user.create("t", {"tarn.format": "avro"})
    getattr(proxy, outage)()
    user.produce("t", [avro_writer(node, record(a="int"))({"a": 1})])
    assert proxy.url in wait_until(lambda: cause(user, "t"))
    user.produce("other", [{"b": 2}])
    assert users(user.rows("other")) == [{"b": 2}]
    proxy.recover()
    wait_until(lambda: user.post("/api/v1/tables/t/flush").ok)
    assert users(user.rows("t", "lake")) == [{"a": 1}]


def test_a_wrong_address_costs_no_record(node, start_node):
    user = start_node("--set", f"registry.url={node.url}/elsewhere")
    user.create("t", {"tarn.format": "avro"})
    user.produce("t", [avro_writer(node, record(a="int"))({"a": 1})])
    wait_until(lambda: "answered 404" in (cause(user, "t") or ""))
    user.kill()
    user.flags = ["--set", f"registry.url={node.url}/registry"]
    user.start()
    assert users(user.rows("t")) == [{"a": 1}]
    with pytest.raises(RuntimeError, match=r"registry\.user-info"):
        start_node("--set", "registry.url=http://me:secret@127.0.0.1:1")
