"""A job that follows a database: its mapping, states and commands. PostgreSQL stands for any source."""

import json
import socket
import subprocess
from pathlib import Path

import pytest

from harness.environment import TARN
from harness.follower import NAME
from harness.node import wait_until
from harness.postgres import PASSWORD
from harness.postgres_follower import PostgresFollower

pytestmark = pytest.mark.database


def columns(node, table):
    return [field.name for field in node.table(f"{NAME}.{table}").schema().fields if field.name[0] != "_"]


def test_a_plan_shows_the_mapping_and_the_job_keeps_to_it(node, postgres):
    postgres.sql(
        """CREATE TABLE orders (id bigserial PRIMARY KEY, total numeric(9, 2), secret text);
        CREATE TABLE people (id int PRIMARY KEY, mail text NOT NULL);
        ALTER TABLE people REPLICA IDENTITY FULL;
        CREATE TABLE notes (line text); CREATE TABLE tmp_1 (id int PRIMARY KEY);
        CREATE SCHEMA old; CREATE TABLE old.orders (id int PRIMARY KEY);
        CREATE TABLE old_orders (id int PRIMARY KEY);
        INSERT INTO orders (total, secret) VALUES (1.5, 'a'), (2, 'b');
        INSERT INTO people VALUES (1, 'a@x');"""
    )
    flags = ["--exclude", "tmp_*", "--omit", "orders.sec*", "--key", "people=mail"]
    plan = json.loads(node.run("cdc", NAME, postgres.url(), *flags, "--dry-run", "--json"))
    tables = {table["source"]: table for table in plan["tables"]}
    assert tables["public.orders"]["partition_by"] == "truncate(1000000, id)"
    assert [column["type"] for column in tables["public.orders"]["columns"]] == [
        "long",
        "decimal(9, 2)",
        None,
    ]
    assert tables["public.people"]["key"] == ["mail"]
    assert "--key" in tables["public.notes"]["hint"]
    assert sum("--merge" in table.get("hint", "") for table in tables.values()) == 1
    assert "public.tmp_1" not in tables
    shaped = node.run("cdc", NAME, postgres.url(), *flags, "--partition", "orders=bucket(4, id)", "--dry-run")
    assert "bucket(4, id)" in shaped and "truncate" not in shaped
    assert "left out" in node.run("cdc", NAME, postgres.url(), *flags, "--dry-run")
    assert node.get("/api/v1/jobs").json() == {"jobs": []}
    assert not postgres.sql("SELECT 1 FROM pg_replication_slots WHERE database = current_database()")

    follower = PostgresFollower(node, postgres, *flags)
    node.run("wait", "--job", NAME, "--until", "now", "--timeout", "60s")
    postgres.sql("UPDATE people SET mail = 'b@x'; UPDATE orders SET id = 7 WHERE id = 1")
    postgres.sql("DELETE FROM orders WHERE id = 2")
    follower.wait_for_equality("people")
    follower.wait_for_rows("orders", postgres.sql("SELECT id, total FROM orders"))
    assert json.loads(node.run("get", "shop.people", "b@x", "--json"))
    follower.wait_for_state("notes", "skipped")
    assert follower.job()["state"] == "running"
    assert "no primary key" in node.run("jobs", "show", NAME)
    assert "tarn.ttl" not in node.run("describe", "shop.orders")
    assert node.metrics()['tarn_cdc_tables{name="shop",state="skipped"}'] == 2
    assert node.post("/api/v1/tables/shop.orders/records", data="{}").status_code == 403
    changes = node.run("tail", "shop.orders", "--no-follow").splitlines()
    assert [json.loads(line)["op"] for line in changes] == ["d", "c", "d"]

    postgres.sql("ALTER TABLE notes ADD PRIMARY KEY (line); INSERT INTO notes VALUES ('x')")
    follower.wait_for_equality("notes")
    assert "unchanged" in node.run("cdc", NAME, postgres.url(), *flags)
    assert "--replace" in node.cli("cdc", NAME, postgres.url(), status=1).stderr
    node.run(
        "cdc", NAME, postgres.url(), "--key", "people=mail", "--set", "tarn.commit-interval=1s", "--replace"
    )
    follower.wait_for_equality("orders", "tmp_1")
    postgres.sql("DROP TABLE tmp_1; ALTER TABLE notes ADD n int DEFAULT 3")
    node.run("wait", "--job", NAME, "--until", "now", "--timeout", "60s")
    assert [row["n"] for row in node.rows("shop.notes", "lake")] == [3]
    assert "watermark" in node.cli("wait", "shop.tmp_1", "--until", "now", status=1).stderr
    assert node.get("/api/v1/tables/shop.people").json()["settings"]["tarn.commit-interval"]["value"] == "1s"


def test_a_plan_names_what_will_not_be_as_the_user_expects(node, postgres):
    postgres.sql(
        """CREATE TABLE users (id int PRIMARY KEY, secret text, same int GENERATED ALWAYS AS (id) STORED);
        CREATE TABLE made (n int, id int GENERATED ALWAYS AS (2 * n) STORED PRIMARY KEY);
        CREATE TABLE late (id int PRIMARY KEY DEFERRABLE)"""
    )
    right = [("tables", "*"), ("omit", "users.SEC*"), ("key", "users=id"), ("merge", "public.u*=people")]
    wrong = [("tables", "usres"), ("merge", "x_*=x"), ("key", "user=id"), ("omit", "users.secert")]
    flags = [word for option, rule in right + wrong for word in (f"--{option}", rule)]
    lines = node.run("cdc", NAME, postgres.url(), *flags, "--dry-run").splitlines()
    assert [line.split(None, 1)[1] for line in lines if "matches nothing" in line] == [
        f"--{option} '{rule}' matches nothing yet" for option, rule in wrong
    ]
    for words in (
        'left out: "same"',
        "made: its primary key has a generated",
        "late: its primary key is def",
    ):
        assert any(words in line for line in lines)


def test_live_refuses_a_table_until_it_is_whole_and_a_copy_repeats_no_chunk(node, postgres):
    postgres.sql("CREATE TABLE items (id int PRIMARY KEY); INSERT INTO items SELECT generate_series(1, 600)")
    follower = PostgresFollower(node, postgres, "--chunk-rows", "3")
    wait_until(lambda: follower.status("items").get("copied_rows"))
    node.run("jobs", "pause", NAME)
    node.restart()
    node.flush("shop.items")
    assert 0 < len(follower.read("items", "lake")) < 600
    assert follower.read("items") is None
    assert "still being loaded" in node.cli("sql", "select * from shop.items", status=1).stderr
    assert "items" in node.run("sql", "show tables")
    assert node.post("/api/v1/tables/shop.items/lookup", json=[1]).status_code == 503
    node.run("cdc", NAME, postgres.url(), "--replace")
    node.run("jobs", "resume", NAME)
    node.run("wait", "--job", NAME, "--until", "now", "--timeout", "60s")
    assert [row["id"] for row in node.rows("shop.items", "lake")] == list(range(1, 601))
    assert follower.record_count("items") == 601  # With the truncate that starts a load.


def test_shards_of_two_servers_fill_one_table(node, postgres, postgres_server):
    other = postgres_server.database()
    for database in (postgres, other):
        database.sql("CREATE TABLE part_1 (id int PRIMARY KEY, n int); INSERT INTO part_1 VALUES (1, 1)")
    follower = PostgresFollower(
        node, postgres, other.url(), "--merge", "part_*=parts", "--shard-column", "shard"
    )

    def expect(*rows):
        follower.wait_for_rows("parts", [dict(zip(names, row, strict=True)) for row in rows])

    names = ["shard", "id", "n"]
    expect(("1:public.part_1", 1, 1), ("2:public.part_1", 1, 1))
    postgres.sql(
        "ALTER TABLE part_1 RENAME n TO m; ALTER TABLE part_1 ADD extra text; UPDATE part_1 SET extra = 'e'"
    )
    names = ["shard", "id", "m", "extra"]
    expect(("1:public.part_1", 1, 1, "e"), ("2:public.part_1", 1, 1, None))
    other.sql("UPDATE part_1 SET n = 2; CREATE TABLE part_2 (id int PRIMARY KEY, n bigint)")
    other.sql("INSERT INTO part_2 VALUES (5, 1e10)")
    postgres.sql("TRUNCATE part_1")

    def rows():
        found = follower.read("parts") or []
        return sorted((row["shard"], row["id"], row.get("n") or row.get("m")) for row in found)

    wait_until(lambda: rows() == [("2:public.part_1", 1, 2), ("2:public.part_2", 5, 10**10)])
    wait_until(lambda: follower.counts().get("following") == 3)


@pytest.mark.slow
def test_a_table_with_a_merged_tables_name_is_no_shard_of_it(node, postgres):
    postgres.sql("CREATE TABLE part_1 (id int PRIMARY KEY); INSERT INTO part_1 VALUES (1)")
    follower = PostgresFollower(node, postgres, "--merge", "part_*=parts", "--shard-column", "shard")
    follower.wait_for_rows("parts", [{"shard": "1:public.part_1", "id": 1}])
    postgres.sql("CREATE TABLE parts (id int PRIMARY KEY); INSERT INTO parts VALUES (2)")
    wait_until(lambda: "its name here is that of public.part_1" in str(follower.job()["details"]["tables"]))
    postgres.sql("INSERT INTO part_1 VALUES (3)")
    follower.wait_for_rows("parts", [{"shard": "1:public.part_1", "id": id} for id in (1, 3)])


@pytest.mark.slow
def test_a_drop_removes_the_slots_that_it_can_reach(node, postgres, postgres_server):
    other = postgres_server.database()
    for database in (postgres, other):
        database.sql("CREATE TABLE a (id int PRIMARY KEY); INSERT INTO a VALUES (1)")
    follower = PostgresFollower(node, postgres, other.url(), "--shard-column", "shard")
    wait_until(lambda: len(follower.read("a") or []) == 2)
    slots = "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()"
    stranded = postgres.sql(slots)[0]["slot_name"]
    assert other.sql(slots)
    other.sql(f"ALTER DATABASE {postgres.name} ALLOW_CONNECTIONS false")

    node.run("jobs", "drop", NAME)
    wait_until(lambda: f"named {stranded} are still there" in node.log())
    assert not other.sql(slots)
    other.sql(f"ALTER DATABASE {postgres.name} ALLOW_CONNECTIONS true")


@pytest.mark.slow
def test_a_table_that_pauses_inside_a_transaction_has_none_of_it(node, postgres):
    postgres.sql(
        """CREATE TABLE a (id int PRIMARY KEY, n int); CREATE TABLE b (id int PRIMARY KEY, n numeric(5, 1));
        INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1)"""
    )
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("a", "b")
    with follower.paused():
        postgres.sql(
            """BEGIN; UPDATE a SET n = 2; ALTER TABLE a ALTER n TYPE text; INSERT INTO a VALUES (2, 'x');
            ALTER TABLE b ALTER n TYPE numeric(9, 3); INSERT INTO b VALUES (2, 0.125); COMMIT"""
        )
    assert "tarn jobs rerun shop" in follower.wait_for_state("a", "paused")["hint"]
    follower.wait_for_equality("b")
    node.stop()  # The progress is then in a checkpoint.
    node.start()
    wait_until(lambda: follower.job()["state"] == "blocked")
    assert [(row["id"], row["n"]) for row in follower.read("a")] == [(1, 1)]
    offsets = follower.offsets("b")
    node.run("jobs", "rerun", NAME)
    follower.wait_for_equality("a")
    assert follower.offsets("b") == offsets

    postgres.sql("ALTER TABLE a DROP CONSTRAINT a_pkey, ADD PRIMARY KEY (n)")
    assert "tarn drop shop.a" in follower.wait_for_state("a", "paused")["hint"]
    node.run("drop", "shop.a")
    follower.wait_for_equality("a")
    assert node.get("/api/v1/tables/shop.a").json()["key"] == ["n"]


@pytest.mark.slow
def test_tables_here_are_taken_only_if_empty_and_their_columns_are_put_back(node, postgres):
    for name in ("shaped", "taken"):
        postgres.sql(f"CREATE TABLE {name} (id int PRIMARY KEY, n int); INSERT INTO {name} VALUES (1, 5)")
    node.run("create", "shop.shaped", "--partition-by", "bucket(4, id)")
    node.run("load", "shop.taken", "-", stdin='{"mine": 1}')
    follower = PostgresFollower(node, postgres)
    follower.wait_for_equality("shaped")
    assert node.get("/api/v1/tables/shop.shaped").json()["partition_by"] == "bucket(4, id)"
    assert "not an empty table" in follower.wait_for_state("taken", "skipped")["message"]
    assert columns(node, "taken") == ["mine"]
    node.run("alter", "shop.shaped", "--drop", "n")
    follower.wait_for_equality("shaped")

    before = follower.offsets("shaped")
    assert node.post("/api/v1/cdc/shop/tables/shop.taken/reload").status_code == 400
    assert node.post("/api/v1/cdc/shop/tables/shop.shaped/reload").ok
    wait_until(lambda: follower.offsets("shaped") not in ({}, before))
    node.run("jobs", "drop", NAME)
    postgres.sql("UPDATE shaped SET id = 2")
    PostgresFollower(node, postgres).wait_for_equality("shaped")
    wait_until(lambda: "dropping" not in node.run("jobs"))
    node.run("jobs", "drop", NAME)
    node.run("alter", "shop.shaped", "--unset", "tarn.cdc")
    node.run("load", "shop.shaped", "-", stdin='{"id": 2, "n": 6}')
    assert [(row["id"], row["n"]) for row in follower.read("shaped")] == [(2, 6)]


@pytest.mark.slow
def test_rows_written_under_a_name_that_is_gone_again_are_not_lost(node, postgres):
    postgres.sql("CREATE TABLE a (id text PRIMARY KEY)")
    follower = PostgresFollower(node, postgres, "--exclude", "hidden")
    follower.wait_for_equality("a")
    for name in ("other", "hidden"):
        with follower.paused():
            postgres.sql(
                f"""ALTER TABLE a RENAME TO {name}; INSERT INTO {name} VALUES ('{name}');
                ALTER TABLE {name} RENAME TO a"""
            )
        follower.wait_for_equality("a")


def test_a_password_is_shown_nowhere(node, postgres, tmp_path):
    postgres.sql("CREATE TABLE a (id int PRIMARY KEY)")
    file = tmp_path / "password"
    file.write_text(PASSWORD + "\n")
    follower = PostgresFollower(node, postgres, "--password-file", str(file), url=postgres.url(password=None))
    follower.wait_for_state("a", "following")
    assert not any(PASSWORD.encode() in path.read_bytes() for path in node.data.glob("metastore.db*"))

    shown = node.run("cdc", NAME, postgres.url(), "--replace", "--json")
    follower.wait_for_state("a", "following")
    shown += node.run("jobs", "--json") + node.run("describe", "shop.a", "--json") + node.log()
    shown += "".join(Path(f"/proc/{pid}/cmdline").read_text() for pid in node.workers())
    assert PASSWORD not in shown
    assert {path.stat().st_mode & 0o077 for path in node.data.glob("metastore.db*")} == {0}


def test_the_command_wipes_a_password_from_its_title():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        silent.settimeout(60)
        command = [TARN, "cdc", NAME, f"mysql://u:hunter2@{address}/d", "--server", address]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process, silent.accept()[0]:
            title = Path(f"/proc/{process.pid}/cmdline").read_text()
            process.kill()
    assert "u:*******@" in title


def test_a_bad_definition_is_refused_and_its_password_not_quoted(node):
    host = node.url.removeprefix("http://")
    for words, *arguments in [
        ("neither mysql:// nor postgres://", f"oracle://u:hunter2@{host}/d"),
        ("port", "mysql://u:hunter2/x@127.0.0.1:0/d"),
        ("hex digits", f"mysql://u:hunter2%@{host}/d"),
        ("an option other than", f"mysql://u@{host}/d?password=hunter2"),
        ("an @ in its options", f"mysql://u:hunter2@{host}/d?sslrootcert=/home/me@{host}/ca.pem"),
        ("no database", f"postgres://u:hunter2@{host}"),
        ("and a file", f"mysql://u:hunter2@{host}/d", "--password-file", node.data / "none"),
        ("password's file", f"mysql://u@{host}/d", "--password-file", node.data / "none"),
        ("orders_*=orders", f"mysql://u@{host}/d", "--merge", "orders"),
        ("namespace", f"mysql://u@{host}/d", "--namespace", "a.b"),
        ("--key", f"mysql://u@{host}/d", "--set", "tarn.key=id"),
    ]:
        error = node.cli("cdc", NAME, *arguments, status=1).stderr
        assert words in error
        assert "hunter2" not in error + node.log()
