"""What a binlog can hold beside plain committed rows."""

import pytest

from harness.mysql_follower import MySqlFollower

pytestmark = pytest.mark.database


@pytest.fixture
def follower(node, mysql):
    mysql.sql(
        "CREATE TABLE t (id int PRIMARY KEY, a int DEFAULT 5, note longtext); INSERT INTO t (id) VALUES (0)"
    )
    follower = MySqlFollower(node, mysql, "--exclude", "other")
    follower.wait_for_equality("t")
    return follower


@pytest.fixture
def from_the_log_alone(follower):
    """Fails a test that was passed by loading the table again."""
    offset = follower.offsets("t")[0]
    yield
    assert follower.offsets("t")[0] == offset


def test_compression_and_checksums(mysql, follower, from_the_log_alone):
    if mysql.server.flavor == "mysql":
        on, off, kind = (
            "binlog_transaction_compression = ON",
            "binlog_transaction_compression = OFF",
            "payload",
        )
    else:
        on, off, kind = (
            "log_bin_compress = ON, GLOBAL log_bin_compress_min_len = 10",
            "log_bin_compress = OFF",
            "compressed",
        )
    mysql.sql(f"SET GLOBAL binlog_checksum = NONE, GLOBAL {on}")
    try:
        mysql.sql("""
            BEGIN;
            INSERT INTO t VALUES (1, 1, REPEAT('a', 9 << 20)), (2, 2, REPEAT('b', 999)),
                (3, 3, REPEAT('c', 999));
            UPDATE t SET a = -a WHERE id > 0; -- Both images together need two packets.
            DELETE FROM t WHERE id = 3;
            COMMIT;
            ALTER TABLE t RENAME COLUMN a TO renamed_by_a_statement_that_is_long_enough_to_compress
        """)
        events = mysql.sql(f"SHOW BINLOG EVENTS IN '{mysql.server.log_end()[0]}'")
        assert any(kind in event["Event_type"] for event in events)
    finally:
        mysql.sql(f"SET GLOBAL binlog_checksum = CRC32, GLOBAL {off}")
    mysql.sql("UPDATE t SET note = 'short' WHERE id = 1")
    follower.wait_for_equality("t")


def test_savepoints_and_rollbacks(mysql, follower, from_the_log_alone):
    """A change to a table that cannot roll back makes the server log what is then undone."""
    mysql.sql("""
        CREATE TABLE other (id int) ENGINE = MyISAM;
        BEGIN;
        INSERT INTO t (id) VALUES (1);
        SAVEPOINT `a b`;
        INSERT INTO other VALUES (1);
        INSERT INTO t (id) VALUES (2);
        ROLLBACK TO `A B`;
        INSERT INTO t (id) VALUES (3);
        COMMIT;
        BEGIN;
        INSERT INTO t (id) VALUES (4);
        CREATE TEMPORARY TABLE scratch (id int);
        INSERT INTO other VALUES (2);
        ROLLBACK;
        INSERT INTO t (id) VALUES (5)
    """)
    follower.wait_for_ids("t", {0, 1, 3, 5})


def prepare(mysql, number):
    xid = f"'x{number}', 'é', {number}"
    mysql.sql(f"XA START {xid}; INSERT INTO t (id) VALUES ({number}); XA END {xid}; XA PREPARE {xid}")
    return xid


def test_xa_transactions_appear_at_their_commit(mysql, follower, from_the_log_alone):
    first, second, third = (prepare(mysql, number) for number in (1, 2, 3))
    mysql.sql("XA START 'one'; INSERT INTO t (id) VALUES (4); XA END 'one'; XA COMMIT 'one' ONE PHASE")
    follower.wait_for_ids("t", {0, 4})
    mysql.sql(f"XA ROLLBACK {first}; XA COMMIT {second}; FLUSH BINARY LOGS; FLUSH BINARY LOGS")
    mysql.sql("INSERT INTO t (id) VALUES (5)")
    follower.wait_for_ids("t", {0, 2, 4, 5})
    offsets = follower.offsets("t")
    with follower.paused():  # The next worker has to look two files back.
        mysql.sql(f"INSERT INTO t (id) VALUES (6); XA COMMIT {third}")
    follower.wait_for_ids("t", {0, 2, 3, 4, 5, 6})
    assert offsets.items() <= follower.offsets("t").items()


@pytest.mark.slow
def test_a_session_that_keeps_rows_out_of_the_log(node, mysql, follower):
    for statements in [
        "SET binlog_row_image = MINIMAL; INSERT INTO t (id) VALUES (1), (2)",
        "SET binlog_format = STATEMENT; UPDATE t SET id = id + 10 WHERE id > 0",
    ]:
        mysql.sql(statements)
        follower.wait_for_equality("t")
    assert node.log().count('.t" must be loaded again') == 2


@pytest.mark.slow
def test_a_setting_that_changes_under_the_job(mysql, follower):
    mysql.sql("SET GLOBAL binlog_row_metadata = MINIMAL")
    try:
        mysql.sql("INSERT INTO t (id) VALUES (1)")
        follower.wait_for_error("binlog_row_metadata is MINIMAL")
    finally:
        mysql.sql("SET GLOBAL binlog_row_metadata = FULL")
    follower.node.run("jobs", "resume", "shop")
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_the_watermark_moves_while_the_server_is_idle(node, mysql, follower):
    mysql.sql("INSERT INTO t (id) VALUES (1)")
    node.run("wait", "--job", "shop", "--until", "now", "--timeout", "30s")
    assert {row["id"] for row in follower.read("t", "lake")} == {0, 1}


@pytest.mark.slow
@pytest.mark.parametrize("mysql_server", ["mysql"], indirect=True)
def test_a_session_that_logs_parts_of_json_values(node, mysql):
    mysql.sql(
        "CREATE TABLE t (id int PRIMARY KEY, doc json); INSERT INTO t VALUES (1, JSON_ARRAY(1, SPACE(99)))"
    )
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    mysql.sql("SET binlog_row_value_options = PARTIAL_JSON; UPDATE t SET doc = JSON_SET(doc, '$[0]', 2)")
    follower.wait_for_equality("t")
    assert "must be loaded again" in node.log()
