"""Users, passwords, tokens and logins."""

import os
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import clients
from harness.environment import TARN
from harness.node import wait_until
from harness.security import acting, add_user, grant, password_of, revoke, secure

ME = "/api/v1/me"
OAUTH = "/v1/oauth/tokens"
EXCHANGE = "urn:ietf:params:oauth:grant-type:token-exchange"


def command(node, *arguments, stdin="", status=0, **variables):
    environment = os.environ | {"TARN_SERVER": node.url} | variables
    return clients.run_command(
        [str(TARN), *map(str, arguments)], stdin, status=status, environment=environment
    )


def log_in(node, name, password=None):
    return acting(node).post("/api/v1/login", json={"user": name, "password": password or password_of(name)})


def status_with(node, token):
    return acting(node, token=token).get(ME).status_code


def test_the_command_line_secures_a_node_and_keeps_its_users(node, tmp_path):
    assert node.get(ME).json() == {"user": "anonymous", "auth": False, "admin": True, "grants": []}
    assert node.get(ME, auth=("any", "thing")).ok
    assert "8 to 1024 bytes" in command(node, "user", "add", "root", stdin="short\n", status=1).stderr
    assert "needs a password" in command(node, "user", "add", "root", "--no-password", status=1).stderr
    assert "administrator" in command(node, "user", "add", "root", stdin="pä ss:word\n").stdout
    assert "TARN_TOKEN" in command(node, "tables", status=1).stderr
    assert "is wrong" in command(node, "tables", status=1, TARN_USER="root", TARN_PASSWORD="no").stderr

    (tmp_path / "root").write_text("pä ss:word\r\n")
    root = {"TARN_USER": "root", "TARN_PASSWORD_FILE": str(tmp_path / "root")}
    command(node, "user", "add", "ana", stdin="the first one", **root)
    command(node, "user", "grant", "ana", "read,write", "Web.*", **root)
    command(node, "user", "revoke", "ana", "write", "web.*", **root)
    for arguments, status, words in [
        (["add", "ana", "--no-password"], 1, "exists"),
        (["add", "a:b", "--no-password"], 1, "cannot be a user's name"),
        (["add", "ben", "a password"], 2, "takes NAME"),
        (["drop", "ana", "--revoke"], 2, "does not go with"),
        (["grant", "ana", "look", "t"], 1, "no right"),
        (["grant", "ana", "read", "web.c*"], 1, "cannot be on"),
        (["grant", "ana", "read", "t__changelog"], 1, "follow their table"),
        (["grant", "ghost", "read", "t"], 1, "no user"),
        (["revoke", "ana", "read", "web.t"], 1, "no such grant"),
        (["drop", "root"], 1, "last administrator"),
        (["revoke", "root", "admin", "*"], 1, "last administrator"),
    ]:
        assert words in command(node, "user", *arguments, status=status, **root).stderr

    ana = {"TARN_USER": "ana", "TARN_PASSWORD": "the first one"}
    token = command(node, "user", "token", "ana", "nightly", **ana).stdout.strip()
    assert (
        "a token cannot"
        in command(node, "user", "password", "ana", stdin="x" * 8, status=1, TARN_TOKEN=token).stderr
    )
    command(node, "user", "password", "ana", stdin="the second one", **ana)
    node.restart()
    assert "is wrong" in command(node, "tables", status=1, **ana).stderr
    assert command(node, "user", "list", "ana", TARN_TOKEN=token).stdout.split("\n")[1:3] == [
        "  grants: read web.*",
        "  tokens: nightly",
    ]
    assert "would be dropped" in command(node, "user", "drop", "ana", "--dry-run", **root).stdout
    assert [line.split()[0] for line in command(node, "user", **root).stdout.splitlines()] == [
        "NAME",
        "ana",
        "root",
    ]
    login = log_in(node, "ana", "the second one").json()["token"]
    kept = node.log().encode() + b"".join(path.read_bytes() for path in node.data.glob("metastore.db*"))
    assert [
        text for text in ("ss:word", "first one", "second one", token[5:], login[5:]) if text.encode() in kept
    ] == []
    command(node, "user", "token", "ana", "nightly", "--revoke", **root)
    assert "revoked" in command(node, "tables", status=1, TARN_TOKEN=token).stderr


def test_a_start_makes_the_first_user_and_a_stopped_node_resets_a_password(start_node, tmp_path):
    (tmp_path / "password").write_text("from the file\n")
    node = start_node("--set", f"admin.password-file={tmp_path}/password", "--set", "admin.user=root")
    assert node.get(ME).status_code == 401
    login = log_in(node, "root", "from the file").json()["token"]
    wait_until(lambda: not node.data.stat().st_mode & stat.S_IRWXO)
    assert stat.S_IMODE((node.data / "journal").stat().st_mode) == 0o700

    reset = ["user", "password", "root", "--data", node.data]
    assert "Stop the node" in command(node, *reset, stdin="a new one", status=1).stderr
    node.stop()
    command(node, *reset, stdin="a new one")
    assert (
        "not a data folder" in command(node, *reset[:-1], tmp_path / "no", stdin="a new one", status=1).stderr
    )
    node.start()
    assert (status_with(node, login), log_in(node, "root", "from the file").status_code) == (401, 401)
    assert log_in(node, "root", "a new one").ok

    assert log_in(start_node(environment={"TARN_ADMIN_PASSWORD": "from outside"}), "admin", "from outside").ok
    with pytest.raises(RuntimeError, match="TARN_ADMIN_PASSWORD: a password is"):
        start_node(environment={"TARN_ADMIN_PASSWORD": ""})


def test_a_login_ends_with_what_began_it(node):
    assert "no users" in log_in(node, "ana").text
    ana = add_user(secure(node), "ana", "read t", has_password=True)
    anonymous = acting(node)

    def issued(**form):
        reply = anonymous.post(OAUTH, data=form)
        assert reply.headers["Cache-Control"] == "no-store" and reply.json()["expires_in"] == 3600
        return reply.json()["access_token"]

    first = issued(grant_type="client_credentials", client_id="ana", client_secret=password_of("ana"))
    renewed = issued(grant_type=EXCHANGE, subject_token=first)
    of_script = issued(
        grant_type=EXCHANGE, subject_token=issued(grant_type="client_credentials", client_secret=ana.token)
    )
    assert acting(node, token=first).post("/api/v1/logout").ok
    node.restart()
    assert [status_with(node, token) for token in (first, renewed, of_script)] == [401, 200, 200]
    assert acting(node, token=renewed).get(ME).json()["grants"] == [{"right": "read", "on": "default.t"}]
    late = {"grant_type": EXCHANGE, "subject_token": first}
    assert anonymous.post(OAUTH, data=late, auth=("ana", password_of("ana"))).ok
    for form, status, code in [
        (late, 401, "invalid_client"),
        (
            {"grant_type": "client_credentials", "client_id": "admin", "client_secret": ana.token},
            401,
            "invalid_client",
        ),
        ({"grant_type": "password"}, 400, "unsupported_grant_type"),
        ({}, 400, "invalid_request"),
    ]:
        reply = anonymous.post(OAUTH, data=form)
        assert (reply.status_code, reply.json()["error"]) == (status, code)

    assert node.request("PUT", "/api/v1/users/ana/password", json={"password": "another one"}).ok
    assert [status_with(node, token) for token in (renewed, of_script)] == [401, 200]
    assert anonymous.get(ME, auth=("ana", ana.token)).ok
    assert node.request("DELETE", "/api/v1/users/ana/tokens/tests").ok
    assert [status_with(node, token) for token in (of_script, ana.token)] == [401, 401]


def test_tokens_expire(start_node):
    node = secure(start_node("--set", "login.lifetime=1s"))
    script = node.post("/api/v1/users/admin/tokens/brief", json={"expires_in": "1s"}).json()["token"]
    for token in (log_in(node, "admin").json()["token"], script):
        wait_until(lambda token=token: status_with(node, token) == 401)
    assert node.get(ME).ok


def test_guessing_is_slowed_for_known_and_unknown_names_alike(node):
    ana = add_user(secure(node), "ana", has_password=True)
    anonymous = acting(node)
    with ThreadPoolExecutor(12) as pool:
        right = pool.map(lambda _: anonymous.get(ME, auth=("ana", password_of("ana"))).status_code, range(12))
        assert set(right) == {200}
        answers = []
        for name in ("ana", "ghost"):
            replies = list(
                pool.map(lambda n, name=name: anonymous.get(ME, auth=(name, f"guess {n}")), range(24))
            )
            statuses = [reply.status_code for reply in replies]
            assert set(statuses) == {401, 429} and 5 <= statuses.count(401) <= 10
            answers.append({reply.json()["error"]["message"] for reply in replies})
    assert answers[0] == answers[1]
    assert ana.get(ME).ok and log_in(node, "admin").ok
    wait_until(lambda: log_in(node, "ana").ok, timeout=90)


def test_a_revoked_grant_or_a_dropped_user_ends_a_request_that_waits(node):
    secure(node).run("create", "t")
    ana = add_user(node, "ana")
    drop = lambda: node.request("DELETE", "/api/v1/users/ana")  # noqa: E731
    for end, status in [(lambda: revoke(node, "ana", "read t"), 403), (drop, 401)]:
        grant(node, "ana", "read t")
        with ThreadPoolExecutor(1) as pool:
            waiting = pool.submit(ana.get, "/api/v1/tables/t/records?wait_ms=60000")
            wait_until(lambda: node.metrics()["tarn_http_open_requests"] == 2)
            end()
            assert waiting.result().status_code == status
    assert add_user(node, "ana", "read t").get(ME).ok and ana.get(ME).status_code == 401


def test_a_page_from_elsewhere_cannot_drive_a_node(node):
    for headers in [{"Origin": "http://other.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "cross-site"}]:
        assert (
            node.request("PUT", "/api/v1/users/x", json={"password": "12345678"}, headers=headers).status_code
            == 403
        )
        assert node.get("/api/v1/tables", headers=headers).status_code == 403
    linked = node.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert linked.ok and linked.headers["X-Frame-Options"] == "DENY"
    assert node.get(ME, headers={"Origin": node.url, "Sec-Fetch-Site": "same-origin"}).json()["auth"] is False
    assert acting(secure(node)).get(ME).headers["WWW-Authenticate"].startswith("Bearer")
