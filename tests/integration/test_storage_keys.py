"""Where a node's S3 keys come from. The store is real; whatever issues keys is a loopback mock."""

import json
import shutil

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from harness.mocks import Answer, Issuer, Mock
from harness.node import wait_until
from harness.s3 import READER, REGION, WRITER, Keys

ROLE = "arn:aws:iam::123456789012:role/lake"
BASE = Keys("base-key-id", "base-secret-77aa10")
PRINTED = {"Version": 1, "AccessKeyId": WRITER.id, "SecretAccessKey": WRITER.secret}


@pytest.fixture
def issuer():
    with Issuer() as issuer:
        yield issuer


@pytest.fixture
def start(start_s3_node, issuer, tmp_path):
    """Starts a node with no keys in its variables, and with every credential service at `issuer`."""

    def start(config="", credentials="", via=None, **variables):
        (tmp_path / "config").write_text(config)
        (tmp_path / "credentials").write_text(credentials)
        environment = {
            "AWS_ACCESS_KEY_ID": "",
            "AWS_SECRET_ACCESS_KEY": "",
            "AWS_CONFIG_FILE": str(tmp_path / "config"),
            "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
            "AWS_ENDPOINT_URL_STS": issuer.url,
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": issuer.url,
        }
        return start_s3_node(via=via, environment=environment | variables)

    return start


def static(name, keys):
    return f"[{name}]\naws_access_key_id = {keys.id}\r\naws_secret_access_key={keys.secret}\n"


def commit(node):
    assert node.post("/api/v1/tables/t/records", data=b'{"id": 1}').ok
    node.flush("t")
    assert WRITER.secret not in node.log()


def test_a_profile_gives_keys(start):
    credentials = static("default", READER) + static("lake", WRITER)
    commit(start(static("profile lake", BASE), credentials, AWS_PROFILE="lake"))


def test_variables_come_before_every_other_source(start, issuer):
    variables = {"AWS_ACCESS_KEY_ID": WRITER.id, "AWS_SECRET_ACCESS_KEY": WRITER.secret}
    commit(start("", static("default", READER), AWS_EC2_METADATA_DISABLED="false", **variables))
    assert not issuer.calls


def test_a_process_gives_keys(start, tmp_path):
    (tmp_path / "my keys").write_text(json.dumps(PRINTED | {"Expiration": "2099-01-01T08:00:00.5+08:00"}))
    commit(start(f'[default]\ncredential_process = cat "{tmp_path}/my keys"'))


def test_a_process_that_hangs_holds_up_neither_start_nor_stop(start):
    node = start("[default]\ncredential_process = sleep 50")
    assert "credential_process: it took too long" in node.log()
    node.stop()


def check_signature(call, url, keys, service):
    """Against botocore's, over the headers that the call says it has signed."""
    names = call.headers["Authorization"].partition("SignedHeaders=")[2].partition(",")[0].split(";")
    assert "x-amz-security-token" in names
    headers = {name: call.headers[name] for name in names}
    request = AWSRequest(call.method, url, headers=headers, data=call.body)
    request.context["timestamp"] = call.headers["X-Amz-Date"]
    auth = SigV4Auth(Credentials(*keys), service, REGION)
    expected = auth.signature(auth.string_to_sign(request, auth.canonical_request(request)), request)
    assert call.headers["Authorization"].endswith(f"Signature={expected}")


@pytest.mark.parametrize("source", ["Environment", "EcsContainer", "Ec2InstanceMetadata"])
def test_a_role_s_session_token_is_signed_into_requests(start, issuer, source):
    """SeaweedFS takes only tokens of its own, so a mock refuses the node's first request."""
    issuer.token = "session/token+1="
    variables = {
        "Environment": {"AWS_ACCESS_KEY_ID": BASE.id, "AWS_SECRET_ACCESS_KEY": BASE.secret},
        "EcsContainer": {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/container"},
        "Ec2InstanceMetadata": {"AWS_EC2_METADATA_DISABLED": "false"},
    }[source]
    config = f"[profile lake]\nrole_arn = {ROLE}\ncredential_source = {source}\n"
    with Mock(lambda _: Answer(403)) as store, pytest.raises(RuntimeError, match="answered 403") as refused:
        start(config, via=store, AWS_PROFILE="lake", **variables)
    assert issuer.calls[-1].form["Action"] == "AssumeRole"
    assert store.calls[0].headers["X-Amz-Security-Token"] == issuer.token not in str(refused.value)
    check_signature(store.calls[0], store.url + store.calls[0].path, WRITER, "s3")


def test_a_role_is_assumed_with_a_request_that_botocore_signs_alike(start, issuer):
    config = f"[default]\nrole_arn = {ROLE}\nsource_profile = base\nexternal_id = a&b=c d\n"
    commit(start(config, static("base", BASE) + "aws_session_token = base/token+1=\n"))
    call = issuer.calls[0]
    assert call.form.items() >= {"Action": "AssumeRole", "RoleArn": ROLE, "ExternalId": "a&b=c d"}.items()
    assert call.headers["X-Amz-Security-Token"] == "base/token+1="
    check_signature(call, issuer.url, BASE, "sts")


def test_a_web_identity_is_renewed_with_the_token_that_its_file_then_holds(start, issuer, tmp_path):
    token = tmp_path / "token"
    token.write_text("first.jwt\n")
    issuer.seconds = 2
    node = start(AWS_WEB_IDENTITY_TOKEN_FILE=str(token), AWS_ROLE_ARN=ROLE)
    assert issuer.calls[0].form["WebIdentityToken"] == "first.jwt"
    assert "Authorization" not in issuer.calls[0].headers
    token.write_text("second.jwt")
    wait_until(lambda: commit(node) or issuer.calls[-1].form["WebIdentityToken"] == "second.jwt")


def test_a_container_gives_keys_to_the_node_and_its_workers(start, issuer, tmp_path):
    (tmp_path / "token").write_text("Bearer pod\n")
    node = start(
        AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{issuer.url}/container",
        AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=str(tmp_path / "token"),
    )
    commit(node)
    commit(node)
    assert issuer.issued == 1
    shutil.rmtree(node.data / "cache")
    assert node.sql("select sum(id)::int as n from t") == [{"n": 2}]
    assert issuer.issued > 1
    assert {call.headers["Authorization"] for call in issuer.calls} == {"Bearer pod"}


def test_keys_of_an_instance_outlast_an_outage_of_its_service(start, issuer):
    issuer.seconds = 8
    node = start(AWS_EC2_METADATA_DISABLED="false")
    issuer.refusal = Answer(503)
    wait_until(lambda: commit(node) or "could not be renewed" in node.log())
    issuer.refusal = None
    wait_until(lambda: commit(node) or issuer.issued > 1)


def test_keys_that_the_store_no_longer_knows_are_replaced_at_once(start, issuer):
    issuer.seconds = 1
    node = start(AWS_CONTAINER_CREDENTIALS_FULL_URI=f"{issuer.url}/container")
    commit(node)
    issuer.keys, issuer.seconds = BASE, 3600

    def is_committed():
        node.post("/api/v1/tables/t/records", data=b'{"id": 1}')
        return node.post("/api/v1/tables/t/flush", json={}).ok

    wait_until(lambda: not is_committed() or "InvalidAccessKeyId" in node.log())
    issuer.keys = WRITER
    wait_until(is_committed)


@pytest.mark.parametrize(
    ("config", "variables", "words"),
    [
        ("", {}, "no keys from any variable.*AWS_EC2_METADATA_DISABLED"),
        ("", {"AWS_ACCESS_KEY_ID": "alone"}, "its secret is missing"),
        ("", {"AWS_ACCESS_KEY_ID": "a\nb", "AWS_SECRET_ACCESS_KEY": BASE.secret}, "a line end"),
        ("", {"AWS_PROFILE": "absent"}, 'no AWS profile "absent"'),
        ("[default]\nsso_session = work", {}, "export-credentials"),
        (f"[default]\nrole_arn = {ROLE}\nsource_profile = default", {}, "At most 8 roles"),
        (f"[default]\ncredential_process = echo {BASE.secret} >&2; exit 3", {}, "status 3"),
        (f"[default]\ncredential_process = echo {BASE.secret}", {}, "not JSON"),
    ],
)
def test_a_source_that_cannot_work_is_named(start, issuer, config, variables, words):
    with pytest.raises(RuntimeError, match=f"(?s){words}") as refused:
        start(config, **variables)
    assert BASE.secret not in str(refused.value)
    assert not issuer.calls


def test_a_refusal_by_sts_is_quoted_without_the_request(start, issuer):
    error = "<Code>AccessDenied</Code><Message>Not trusted.\nx-amz-security-token:hidden</Message>"
    issuer.refusal = Answer(403, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>")
    with pytest.raises(RuntimeError, match=r"(?s)403 AccessDenied: Not trusted.*trust policy") as refused:
        start(f"[default]\nrole_arn = {ROLE}\nsource_profile = default", static("default", BASE))
    assert "hidden" not in str(refused.value)
