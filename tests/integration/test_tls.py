"""TLS on both ports, with a certificate that does not name 127.0.0.1."""

import json
import random
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from harness import wait_until
from harness.mirroring import wait_level
from harness.security import add_user, password_of, secure
from harness.tls import Authority, TlsNode, key_text
from integration.kafka_wire import Wire, batch, frame, produce_fields
from integration.test_demo import demo, paste


@pytest.fixture
def idle(tmp_path, monkeypatch):
    """Not started."""
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # They would override a session's own.
        monkeypatch.delenv(name, raising=False)
    node = TlsNode(tmp_path / "node")
    yield node
    problem = node.problem()
    node.close()
    assert not problem, node.log()


@pytest.fixture
def node(idle):
    idle.start()
    return idle


def connect(node, address, version=None):
    context = ssl.create_default_context(cafile=node.ca)
    if version:
        context.set_ciphers("ALL:@SECLEVEL=0")
        context.minimum_version = context.maximum_version = version
    with socket.create_connection(address.split(":"), 30) as plain:
        return context.wrap_socket(plain, server_hostname="localhost")


def test_clients_commands_and_workers_pass_through_tls(node):
    node.produce("clicks", [{"n": n} for n in range(100)])
    assert len(node.consume("clicks")) == len(node.rows("clicks")) == 100
    node.run(
        "pipeline", "big", "--from", "clicks", "--into", "big", "--sql", "SELECT n FROM clicks WHERE n > 89"
    )
    wait_until(lambda: node.sql("SELECT count(*) AS n FROM big") == [{"n": 10}], what="the pipeline")
    node.run("compact", "clicks")
    node.stop()
    assert not re.search("Z (warn|error) ", node.log()), node.log()


def test_a_mirror_copies_records_and_schemas_between_secured_nodes(node, tmp_path):
    source = TlsNode(tmp_path / "source")
    try:
        source.start()
        add_user(secure(source), "copier", "read *", has_password=True)
        assert source.post("/registry/subjects/t-value/versions", json={"schema": '"string"'}).ok
        source.produce("t", [{"n": 1}])
        config = tmp_path / "source.properties"
        config.write_text(
            f"security.protocol=SASL_SSL\nssl.ca.location={source.ca}\nsasl.mechanism=SCRAM-SHA-256\n"
            f"sasl.username=copier\nsasl.password={password_of('copier')}\n"
            f"schema.registry.ssl.ca.location={source.ca}\n"
            f"basic.auth.user.info=copier:{password_of('copier')}\n"
        )
        secure(node).run(
            "mirror", "old", source.broker, "--registry", f"{source.url}/registry", "--config", config
        )
        wait_level(node, source, "t")
        assert node.sql("SELECT n FROM t") == [{"n": 1}]
        wait_until(lambda: node.get("/registry/subjects").json() == ["t-value"])
    finally:
        source.close()


def test_large_transfers_arrive_whole(node):
    values = [random.Random(n).randbytes(900_000) for n in range(12)]
    node.create("blobs", {"tarn.table": "false"})
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: node.produce("blobs", values[n::3]), range(3)))
    assert sorted(message.value() for message in node.consume("blobs")) == sorted(values)

    lines = "".join(json.dumps({"n": n, "text": "x" * 1000}) + "\n" for n in range(8000))
    assert node.post("/api/v1/tables/lines/records", data=lines).ok
    assert [row["n"] for row in node.sql("SELECT n, text FROM lines ORDER BY n")] == list(range(8000))


def test_requests_that_share_a_record_or_span_many_are_all_answered(node):
    node.create("t", {"tarn.table": "false"})
    wire = Wire(node, ca=node.ca)
    sizes = [1, 70_000, 1, 16_300, 300_000] + [1] * 200
    wire.socket.sendall(b"".join(frame("Produce", 9, **produce_fields("t", batch(b"x" * n))) for n in sizes))
    assert [wire.produced().base_offset for _ in sizes] == list(range(len(sizes)))
    wire.close()


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1")
def test_only_tls_1_2_and_later(node):
    for address in (node.kafka, node.http):
        for version in (ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3):
            with connect(node, address, version) as connection:
                assert connection.version() == version.name.replace("_", ".")
        with pytest.raises(ssl.SSLError, match="ALERT_PROTOCOL_VERSION"):
            connect(node, address, ssl.TLSVersion.TLSv1_1)


def test_a_plain_client_is_told_to_use_tls(node):
    reply = requests.post(f"http://{node.http}/api/v1/tables/t/records", data=b"{}\n" * 100_000, timeout=30)
    assert (reply.status_code, reply.json()["error"]["hint"]) == (400, f"Use {node.url}.")
    assert f"Use {node.url}." in node.cli("tables", "--server", node.http, status=1).stderr

    wire = Wire(node)
    wire.send("ApiVersions", 0)
    assert wire.input.read(3) == b"\x15\x03\x03"
    wire.close()
    wait_until(lambda: re.search("takes only TLS.*security.protocol", node.log(), re.DOTALL))
    assert node.get("/api/v1/tables").json()["tables"] == []


def test_commands_verify_the_chain_and_the_name(node, tmp_path):
    by_address = ["tables", "--server", f"https://{node.http}"]
    assert re.search("127.0.0.1(.|\n)*TARN_TLS_NAME", node.cli(*by_address, status=1).stderr)
    node.client_variables["TARN_TLS_NAME"] = "localhost"
    node.run(*by_address)
    node.client_variables["TARN_TLS_NAME"] = "other.invalid"
    assert "is not accepted" in node.cli(*by_address, status=1).stderr
    node.client_variables = {"TARN_CA_FILE": str(Authority(tmp_path / "other").path)}
    assert "TARN_CA_FILE" in node.cli("tables", status=1).stderr
    node.client_variables = {"TARN_CA_FILE": str(tmp_path / "missing")}
    assert "cannot read a certificate" in node.cli("tables", status=1).stderr


def test_sighup_takes_a_new_certificate_and_keeps_the_old_for_a_bad_one(node):
    def names():
        found = set()
        for address in (node.kafka, node.http):
            with connect(node, address) as connection:
                found.add(tuple(name for _, name in connection.getpeercert()["subjectAltName"]))
        return found

    wire = Wire(node, ca=node.ca)
    expiry = node.metrics()["tarn_tls_certificate_expiry_seconds"]
    node.install(*node.authority.issue("localhost", "second.invalid", days=(-1, 30)))
    node.reload()
    assert names() == {("localhost", "second.invalid")}
    assert node.metrics()["tarn_tls_certificate_expiry_seconds"] > expiry + 27 * 86400
    assert wire.call("ApiVersions", 0).error_code == 0
    wire.close()

    node.cert.write_bytes(node.authority.issue("localhost")[0])
    node.reload()
    assert "keeping the old certificate" in node.log()
    assert names() == {("localhost", "second.invalid")}

    # The new name is in no resolver, so workers cannot be depending on it.
    node.install(*node.authority.issue("tarn.invalid"))
    node.reload()
    node.client_variables["TARN_TLS_NAME"] = "tarn.invalid"
    node.run("load", "t", "-", stdin='{"n": 7}\n')
    assert node.sql("SELECT n FROM t") == [{"n": 7}]


def test_a_node_refuses_to_start_with_bad_files(idle):
    issue = idle.authority.issue
    cert, key = issue("localhost")
    locked = ec.generate_private_key(ec.SECP256R1())
    cases = {
        "does not belong": (cert, issue("localhost")[1]),
        "certificate 1 is missing or damaged": (key, key),
        "certificate 2 is missing or damaged": (cert + cert[:200], key),
        "holds no private key": (cert, cert),
        "has a passphrase": (issue("localhost", key=locked)[0], key_text(locked, b"word")),
        "expired at": issue("localhost", days=(-3, -1)),
        "is not valid before": issue("localhost", days=(1, 2)),
        "at least 2,048 bits": issue("localhost", key=rsa.generate_private_key(65537, 1024)),
    }
    for message, texts in cases.items():
        idle.install(*texts)
        assert message in idle.cli(*idle.serve_arguments(), status=1).stderr
    idle.cert.unlink()
    assert re.search("tls.cert.*cert.pem", idle.cli(*idle.serve_arguments(), status=1).stderr)
    assert "tls.key is not set" in idle.cli(*idle.serve_arguments()[:-2], status=2).stderr
    assert not idle.data.exists()


@pytest.mark.slow
@pytest.mark.parametrize("has_users", [False, True])
def test_the_demos_lines_work(idle, monkeypatch, has_users):
    if has_users:
        monkeypatch.setenv("TARN_ADMIN_PASSWORD", "a long password")
    idle.cert.write_bytes(idle.cert.read_bytes() + idle.authority.path.read_bytes())
    with demo(idle, *idle.tls_flags) as welcome:
        kcat, sql, *_, hello, pyiceberg, _ = re.findall(r"^# .*\n((?:.+\n)+)", welcome, re.MULTILINE)
        assert "127.0.0.1" not in welcome
        if has_users:
            monkeypatch.setenv("TARN_USER", "admin")
            monkeypatch.setenv("TARN_PASSWORD", "a long password")
        assert '"page"' in paste(kcat) and "US" in paste(sql) and "Ada" in paste(hello)
        assert int(paste(pyiceberg).split()[0]) >= 3000
