"""The PostgreSQL port of a node that has users, rates or a certificate."""

import psycopg
import pytest
from psycopg import errors

from harness import security, wait_until
from harness.bi import Wire
from harness.security import password_of
from harness.tls import TlsNode


def test_a_session_has_its_users_rights_for_as_long_as_the_user_does(pg):
    for topic in ("web.clicks", "web.inbox", "hr.pay"):
        pg.node.produce(topic, [{topic: 1}])
    before_users = Wire(pg.port)
    before_users.start()
    node = security.secure(pg.node)
    assert b"no longer hold" in dict(before_users.read())[b"E"]
    before_users.close()
    security.add_user(node, "ann", "read web.clicks", "write web.inbox", has_password=True)

    for wrong in ({"password": "a wrong guess"}, {"user": "nobody", "password": password_of("ann")}, {}):
        with pytest.raises(psycopg.OperationalError, match="password"):
            pg.connect(**wrong)
    hasty = Wire(pg.port)
    hasty.start()
    hasty.send(b"Q", b"FROM hr.pay\0")
    assert [kind for kind, _ in hasty.read()] == [b"E"]
    hasty.close()

    # The administrator goes first, so that the worker has seen every table.
    columns = "SELECT column_name FROM information_schema.columns WHERE table_schema <> '_tarn' ORDER BY 1"
    with pg.connect(user="admin", password=password_of("admin")) as connection:
        assert len(connection.execute(columns).fetchall()) == 3
    connection = pg.connect(password=password_of("ann"))
    assert connection.execute(columns).fetchall() == [("web.clicks",)]
    assert connection.execute("SELECT tablename FROM pg_tables ORDER BY 1").fetchall() == [
        ("clicks",),
        ("inbox",),
    ]
    assert connection.execute("FROM clicks").fetchall() == [(1,)]
    for table in ("hr.pay", "inbox"):
        with pytest.raises(errors.InsufficientPrivilege):
            connection.execute(f"FROM {table}")
    with pytest.raises(errors.InsufficientPrivilege) as unknown:
        connection.execute("FROM pay")
    assert "hr" not in str(unknown.value)
    node.run("user", "drop", "ann")
    with pytest.raises(psycopg.Error):
        connection.execute("FROM clicks")
    connection.close()


def test_with_a_certificate_the_port_takes_only_tls(pg_port, tmp_path):
    node = TlsNode(tmp_path / "node", pg_port.flag)
    try:
        node.start()
        security.secure(node)
        login = {"user": "admin", "password": password_of("admin")}
        with pytest.raises(psycopg.OperationalError, match="takes only TLS"):
            pg_port.connect(sslmode="disable", **login)
        verified = {
            "host": "localhost",
            "hostaddr": "127.0.0.1",
            "sslmode": "verify-full",
            "sslrootcert": node.ca,
        }
        with pg_port.connect(**login, **verified) as connection:
            assert connection.execute("FROM range(%s)", [50_000]).fetchall() == [(n,) for n in range(50_000)]
    finally:
        node.close()


def test_a_client_past_its_rate_waits(start_node, pg_port):
    node = start_node(pg_port.flag, "--set", "client.read-rate=1KiB")
    wire = Wire(pg_port.port)
    wire.start()
    wire.send(b"Q", b"FROM range(1000000)\0")
    wait_until(lambda: node.metrics()["tarn_pg_sent_bytes_total"] > 10_000)
    # With no limit, the socket alone would take more than this meanwhile.
    assert max(node.metrics()["tarn_pg_sent_bytes_total"] for _ in range(20)) < 200_000
    wire.close()
