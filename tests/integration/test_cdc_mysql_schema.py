"""Schema changes in MySQL and MariaDB, met as they happen and long after."""

from contextlib import nullcontext

import pytest

from harness.mysql_follower import MySqlFollower

pytestmark = pytest.mark.database

TABLE = """
CREATE TABLE t (id int PRIMARY KEY, a int, b varchar(10), c decimal(6,2), seen datetime(3));
INSERT INTO t VALUES (1, 10, 'one', 1.25, '2024-01-01 10:00:00.750'), (2, 20, 'two', 2.5, NULL)
"""


@pytest.fixture
def follower(node, mysql):
    mysql.sql(TABLE)
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    return follower


def field_ids(node):
    return {field.name: field.field_id for field in node.table("shop.t").schema().fields}


@pytest.mark.parametrize(
    "is_late", [pytest.param(False, marks=pytest.mark.slow), True], ids=["at once", "late"]
)
def test_columns_keep_their_ids_with_no_copy(node, mysql, follower, is_late):
    ids, offsets = field_ids(node), follower.offsets("t")
    with follower.paused() if is_late else nullcontext():
        # MariaDB can log an ALTER twice: when it begins, and when it ends.
        mysql.sql("""
            SET @any = 0 /*M!, binlog_alter_two_phase = ON */;
            ALTER TABLE t ADD note text FIRST, RENAME COLUMN A TO b, CHANGE b a varchar(40);
            INSERT INTO t (id, note, a, b) VALUES (3, 'new', 'three', 30);
            ALTER TABLE t MODIFY b bigint, DROP seen, ADD INDEX (c);
            INSERT INTO t (id, b) VALUES (4, 1 << 40)
        """)
        with mysql.connect() as session:
            session.sql("SET NAMES latin1, sql_mode = 'ANSI_QUOTES'")
            session.sql('ALTER TABLE t /*! RENAME COLUMN "c" TO "prix €" */'.encode("cp1252"))
    follower.wait_for_equality("t")
    now = field_ids(node)
    assert (now["a"], now["b"], now["prix €"]) == (ids["b"], ids["a"], ids["c"])
    assert offsets.items() <= follower.offsets("t").items()


@pytest.mark.slow
def test_values_that_change_with_no_row_event(mysql, follower):
    for statements in [
        "ALTER TABLE t ADD filled int NOT NULL DEFAULT 7",
        "ALTER TABLE t MODIFY seen datetime",
        "ALTER TABLE t DROP a; ALTER TABLE t ADD a int",
        "SET sql_mode = ''; ALTER TABLE t MODIFY b varchar(1)",
    ]:
        mysql.sql(statements)
        follower.wait_for_equality("t")


@pytest.mark.slow
@pytest.mark.parametrize("mysql_server", ["mariadb"], indirect=True)
def test_a_column_that_is_added_if_it_does_not_exist_keeps_its_values(mysql, follower):
    with follower.paused():
        mysql.sql("ALTER TABLE t ADD filled int DEFAULT 7; ALTER TABLE t ADD IF NOT EXISTS filled int")
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_rows_that_come_and_go_with_no_row_event(mysql, follower):
    for statements in [
        "TRUNCATE t; INSERT INTO t (id) VALUES (5), (15), (25)",
        "ALTER TABLE t PARTITION BY RANGE (id) (PARTITION p VALUES LESS THAN (10),"
        " PARTITION q VALUES LESS THAN (20), PARTITION r VALUES LESS THAN MAXVALUE);"
        "ALTER TABLE t DROP PARTITION p",
        "CREATE TABLE u (PRIMARY KEY (id)) SELECT * FROM t WHERE id = 25; UPDATE u SET id = 26;"
        "ALTER TABLE t EXCHANGE PARTITION r WITH TABLE u",
        "RENAME TABLE t TO x, u TO t, x TO u",
        "CREATE TABLE _t_new LIKE t; INSERT INTO _t_new (id) VALUES (7);"
        "RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE _t_old",
        f"DROP DATABASE {mysql.name}; CREATE DATABASE {mysql.name}; USE {mysql.name}; {TABLE}",
    ]:
        mysql.sql(statements)
        follower.wait_for_equality(*(name for row in mysql.sql("SHOW TABLES") for name in row.values()))


@pytest.mark.parametrize(
    "copy, old", [("_t_gho", "_t_del"), pytest.param("_t_new", "_t_old", marks=pytest.mark.slow)]
)
def test_the_swap_of_a_migration_tool(node, mysql, follower, copy, old):
    ids = field_ids(node)
    mysql.sql(f"""
        CREATE /* tool */ TABLE {copy} LIKE t;
        ALTER /* tool */ TABLE {copy} CHANGE a amount bigint, ADD added int NOT NULL DEFAULT 3;
        CREATE TRIGGER pt_osc_t_ins AFTER INSERT ON t FOR EACH ROW
            REPLACE INTO {copy} (id, amount) VALUES (NEW.id, NEW.a);
        INSERT INTO t (id, a) VALUES (3, 30);
        INSERT IGNORE INTO {copy} (id, amount, b, c, seen) SELECT * FROM t;
        RENAME /* tool */ TABLE t TO {old}, {copy} TO t;
        UPDATE t SET amount = 1 << 40 WHERE id = 2
    """)
    follower.wait_for_equality("t")
    assert field_ids(node)["amount"] == ids["a"]
    assert node.catalog().list_tables("shop") == [("shop", "t"), ("shop", "t__changelog")]

    # The copy's new key refuses a row.
    mysql.sql(f"""
        DROP TABLE {old};
        CREATE TABLE {copy} LIKE t;
        ALTER TABLE {copy} ADD UNIQUE (added);
        CREATE TRIGGER pt_osc_t_del AFTER DELETE ON t FOR EACH ROW DELETE FROM {copy} WHERE id = OLD.id;
        INSERT IGNORE INTO {copy} SELECT * FROM t;
        RENAME TABLE t TO {old}, {copy} TO t
    """)
    assert mysql.value("SELECT COUNT(*) FROM t") == 1
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_a_change_that_cannot_be_followed_pauses_only_its_table(node, mysql, follower):
    mysql.sql(
        "ALTER TABLE t MODIFY a varchar(9); CREATE TABLE u (id int PRIMARY KEY); INSERT INTO u VALUES (1)"
    )
    assert "tarn jobs rerun shop" in follower.wait_for_state("t", "paused")["hint"]
    follower.wait_for_equality("u")
    node.run("jobs", "rerun", "shop")
    follower.wait_for_equality("t")


@pytest.mark.slow
def test_a_database_that_was_made_again_while_the_job_stood_still(mysql, follower):
    with follower.paused():
        mysql.sql(f"""
            DROP DATABASE {mysql.name}; CREATE DATABASE {mysql.name}; USE {mysql.name};
            {TABLE.split(";")[0]}; INSERT INTO t (id) VALUES (3)
        """)
    follower.wait_for_equality("t")


@pytest.mark.slow
@pytest.mark.parametrize("mysql_server", ["mariadb"], indirect=True)
def test_types_that_are_logged_as_binary_and_that_the_catalogue_has_forgotten(node, mysql):
    mysql.sql("CREATE TABLE t (id int PRIMARY KEY, a uuid, b binary(16), c inet6, d uuid)")
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    with follower.paused():
        mysql.sql("""
            INSERT INTO t VALUES (1, UUID(), 'bytes', '::1', UUID());
            ALTER TABLE t DROP a, RENAME COLUMN b TO e, RENAME COLUMN c TO f, RENAME COLUMN d TO g
        """)
    follower.wait_for_equality("t")


@pytest.mark.slow
@pytest.mark.parametrize("mysql_server", ["mysql"], indirect=True)
def test_a_key_that_the_server_made_up(node, mysql):
    mysql.sql("SET sql_generate_invisible_primary_key = ON; CREATE TABLE t (a int); INSERT INTO t VALUES (1)")
    follower = MySqlFollower(node, mysql)
    follower.wait_for_equality("t")
    mysql.sql("INSERT INTO t VALUES (1), (1); DELETE FROM t LIMIT 1")
    follower.wait_for_equality("t")
