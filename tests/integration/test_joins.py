"""Pipelines that join keyed tables."""

import itertools
import json
import random
from collections import Counter

import pytest

from harness import wait_until
from harness.flows import catch_up, job, kill_workers, wait_for_words

ORDERS = "id long, customer_id long, code string, amount double, customer struct<id: long, name: string>"
CUSTOMERS = "id long, name string, country string, region string, referrer long"
REGIONS = "country string, code string, currency string"


def create_shop(node, orders_key=None):
    node.create("shop.orders", {"tarn.columns": ORDERS} | ({"tarn.key": orders_key} if orders_key else {}))
    node.create("shop.customers", {"tarn.columns": CUSTOMERS, "tarn.key": "id"})
    node.create(
        "shop.regions", {"tarn.columns": REGIONS, "tarn.key": "country, code", "tarn.changelog": "false"}
    )


def send(node, topic, rows):
    reply = node.post(f"/api/v1/tables/{topic}/records", data="".join(json.dumps(row) + "\n" for row in rows))
    assert reply.ok, reply.text


def query(node, sql):
    """The rows, in an order of their own."""
    reply = node.post("/api/v1/sql", json={"query": sql})
    assert reply.ok, reply.text
    return sorted(reply.json()["rows"], key=json.dumps)


def define(node, name, sql, source="shop.orders", **members):
    return node.request(
        "PUT", f"/api/v1/pipelines/{name}", json={"from": source, "into": name, "sql": sql, **members}
    )


def start(node, name, sql, source="shop.orders"):
    reply = define(node, name, sql, source)
    assert reply.ok, reply.text


def fill_shop(node):
    send(
        node,
        "shop.regions",
        [
            {"country": country, "code": code, "currency": country + code}
            for country in ("de", "us")
            for code in "AB"
        ],
    )
    send(
        node,
        "shop.customers",
        [
            {
                "id": number,
                "name": f"c'{number}",
                "country": ["de", "us", "fr", None][number % 4],
                "region": "abc"[number % 3],
                "referrer": number // 2,
            }
            for number in range(1, 20)
        ],
    )
    send(
        node,
        "shop.orders",
        [
            {
                "id": number,
                "customer_id": number % 25 or None,
                "code": f"{number % 23:03}",
                "amount": number / 2,
                "customer": {"id": number % 7, "name": "old"},
            }
            for number in range(60)
        ],
    )


JOINS = {
    "methods": """SELECT o.id, c.name.upper() AS name, country.length() AS size
        FROM shop.orders o JOIN shop.customers c ON c.id = o.customer_id""",
    "chained": """
        SELECT o.id, c.name, r.currency, f.name AS referrer FROM shop.orders o
        JOIN shop.customers c ON c.id = o.customer_id
        LEFT JOIN shop.regions r ON r.country = c.country AND upper(c.region) = r.code
        LEFT JOIN shop.customers f ON f.id = c.referrer AND f.country <> 'us'
        WHERE o.amount > 1e0 AND (r.currency IS NULL OR c.name > 'c''12')""",
    "nested": """
        WITH large AS (FROM shop.orders WHERE amount > 3),
            named AS (SELECT large.id, code, c.* EXCLUDE (id) FROM Shop.Customers c JOIN large ON c.id = code)
        SELECT n.id, n.name, shop.regions.currency, to_json(regions)::VARCHAR AS region
        FROM (SELECT * REPLACE ('A' AS code) FROM named) n LEFT JOIN shop.regions USING (country, code)""",
    "shadowed": """
        SELECT o.id, customer.name FROM shop.orders o
        JOIN shop.customers customer ON customer.id = o.customer.id + 1
        SEMI JOIN shop.customers s ON s.id = o.amount::DECIMAL(9, 1)
        ANTI JOIN shop.regions r ON r.country = customer.country AND r.code = 'B'
        WHERE customer.name <> 'old'""",
    "unnested": """
        SELECT o.id, near, c.name FROM shop.orders o
        CROSS JOIN unnest([o.customer_id, o.customer_id + 1]) t(near)
        LEFT JOIN shop.customers c ON c.id = near""",
}


def test_each_form_of_join_gives_what_sql_gives(node):
    create_shop(node)
    for name, sql in JOINS.items():
        start(node, name, sql)
    fill_shop(node)
    for name, sql in JOINS.items():
        catch_up(node, name)
        expected = query(node, sql)
        assert len(expected) > 5 and query(node, f"FROM {name}") == expected, name
    refusal = node.cli("drop", "shop.regions", status=1).stderr
    assert "chained" in refusal or "nested" in refusal or "shadowed" in refusal


MIXING = {
    "outer": """SELECT * EXCLUDE (r.code) FROM shop.orders o
        LEFT JOIN shop.regions r ON r.country = 'de' AND r.code = chr(65 + o.id::INT % 3)""",
    "layered": """WITH named AS (
            SELECT o.id, c.name FROM shop.customers c JOIN shop.orders o ON c.id = o.customer_id)
        SELECT n.*, word FROM (FROM named WHERE id > 1) n
        LEFT JOIN (VALUES (3, 'three')) v(k, word) ON k = id % 5""",
    "correlated": """SELECT id, to_json(o)::VARCHAR AS whole,
            (SELECT max(n) FROM range(9) t(n) WHERE n < customer_id) AS below
        FROM shop.orders o WHERE id % 7 IN (SELECT * FROM range(5))""",
}


def test_rows_keep_their_order_through_joins_and_subqueries(node):
    create_shop(node)
    for name, sql in MIXING.items():
        start(node, name, sql)
    fill_shop(node)
    send(node, "shop.orders", [{"id": number, "customer_id": number * 7 % 25} for number in range(60, 5000)])
    for name, sql in MIXING.items():
        catch_up(node, name)
        ids = [json.loads(message.value())["id"] for message in node.consume(name)]
        assert len(ids) > 3000 and ids == sorted(ids), name
        assert query(node, f'FROM "{name}"') == query(node, sql), name
    reply = define(node, "last", "SELECT id, COLUMNS('^curr') " + MIXING["outer"].partition(")")[2], key="id")
    assert "loses the order" in reply.json()["error"]["message"]


REFUSED = [
    ("JOIN shop.notes n ON n.id = o.id", "has no key", "--key"),
    ("JOIN shop.compacted n ON n._raw = o.code", "Kafka's partition and key", "--key"),
    ("JOIN shop.empty n ON n.id = o.id", "no columns for its key yet", "tarn.columns"),
    ("JOIN shop.named c ON c.id = o.id", "is a view", "its table"),
    ("JOIN shop.custmers c ON c.id = o.id", "shop.custmers", "shop.customers"),
    ("JOIN shop.customers c ON c.id = o.customer_di", "customer_di", "does not have a column"),
    ("JOIN shop.customers c ON c.name = o.code", "whole key", "c.id = "),
    ("JOIN shop.customers c ON c.id > o.id", "whole key", "c.id = "),
    ("JOIN shop.customers c ON c.id + 1 = o.id", "whole key", "alone on its side"),
    ("JOIN shop.customers c ON c.id = o.id OR c.id = 1", "whole key", "--materialized"),
    ("JOIN shop.customers c ON c.id = c.referrer", "whole key", "c.id = "),
    ("JOIN shop.customers customer ON customer.id = customer.id", "whole key", "customer.id = "),
    ("JOIN shop.regions r ON r.country = o.code", 'column "code"', "r.code = "),
    ("RIGHT JOIN shop.customers c ON c.id = o.id", "RIGHT JOIN", "LEFT JOIN"),
    ("FULL JOIN shop.customers c ON c.id = o.id", "FULL JOIN", "--materialized"),
    ("ASOF JOIN shop.customers c ON o.id >= c.id", "ASOF", "by its key"),
    (", shop.customers c WHERE c.id = o.id", "no condition", "JOIN shop.customers ON"),
    ("JOIN shop.customers c(name, id) ON c.id = o.code", "list of columns", "alias"),
    ("JOIN shop.customers c ON c.id = o.amount", "several keys", "AS BIGINT"),
    ("JOIN shop.regions r ON r.country = o.id AND r.code = 'A'", "several keys", "AS VARCHAR"),
    (
        "JOIN shop.regions r ON r.country = o.code COLLATE NOCASE AND r.code = 'A'",
        "COLLATE",
        "follow the join",
    ),
    ("JOIN shop.customers c ON c.id = (random() * 9)::BIGINT", "random", "follow the join"),
    ("WHERE customer_id IN (SELECT id FROM shop.customers)", "shop.customers", "JOIN"),
    ("JOIN (FROM shop.customers) c ON c.id = o.id", "shop.customers", "JOIN"),
    (
        " ".join(f"JOIN shop.customers c{n} ON c{n}.id = o.id" for n in range(17)),
        "over 16",
        "second pipeline",
    ),
]
REFUSED_WHOLE = [
    ("FROM shop.customers c LEFT JOIN shop.orders o ON c.id = o.id", "all of", "FROM shop.orders"),
    (
        "FROM shop.customers c JOIN shop.regions USING (country) JOIN shop.orders o ON c.id = o.id",
        "joined before",
        "first",
    ),
    (
        "FROM (FROM shop.orders WHERE random() < 0.5) o JOIN shop.customers c ON c.id = o.id",
        "random",
        "follow the join",
    ),
]


def test_a_join_that_would_be_wrong_is_refused_with_a_remedy(node):
    create_shop(node)
    node.create("shop.notes", {"tarn.columns": "id long"})
    node.create("shop.compacted", {"cleanup.policy": "compact"})
    node.create("shop.empty", {"tarn.key": "id"})
    node.run("view", "shop.named", "--sql", "FROM shop.customers WHERE name <> ''")
    cases = [(f"FROM shop.orders o {rest}", *words) for rest, *words in REFUSED] + REFUSED_WHOLE
    for rest, cause, remedy in cases:
        reply = define(node, "wrong", f"SELECT o.id {rest}")
        assert 400 <= reply.status_code < 500, rest
        error = reply.json()["error"]
        assert cause in error["message"] and remedy in error["message"] + error.get("hint", ""), (rest, error)
        assert "tarn_dimension" not in error["message"] and "LINE" not in error["message"]
    assert node.get("/api/v1/jobs/wrong").status_code == 404


KEY_VALUES = {
    "boolean": [True, False],
    "int": [-(2**31), 0],
    "long": [2**63 - 1, 2**63 - 2],
    "decimal(30, 2)": ["1234567890123456789012345678.90", "-0.01"],
    "date": ["0001-01-01", "2024-02-29"],
    "time": ["00:00:00", "23:59:59.999999"],
    "timestamp": ["1969-12-31T23:59:59.5", "9999-12-31T00:00:00"],
    "timestamptz": ["2024-06-01T12:00:00.000001+02:00", "1900-01-01T00:00:00Z"],
    "string": ["", ' "\\\n\u0000é{}'],
    "uuid": ["ffffffff-0000-4000-8000-000000000001", "00000000-0000-0000-0000-000000000000"],
    "fixed[2]": ["AAA=", "//8="],
    "binary": ["", "AP8="],
}


def test_a_key_and_a_row_may_have_any_type(node):
    names = [f'"k {number}"' for number in range(len(KEY_VALUES))]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names, KEY_VALUES, strict=True))
    nested = "score double, tags list<struct<a: string>>, props map<string, long>"
    node.create("kinds", {"tarn.columns": f"{columns}, {nested}", "tarn.key": ", ".join(names)})
    node.create("probes", {"tarn.columns": columns})
    keys = [
        {name.strip('"'): values[turn] for name, values in zip(names, KEY_VALUES.values(), strict=True)}
        for turn in (0, 1)
    ]
    send(
        node, "kinds", [keys[0] | {"score": 0.1, "tags": [{"a": "x" * 40}, None], "props": {"p": 1}}, keys[1]]
    )
    send(node, "probes", [*keys, keys[0] | {"k 2": 2**63 - 2}, keys[0] | {"k 8": None}])
    sql = "SELECT kinds.* FROM probes NATURAL JOIN kinds"
    start(node, "joined", sql, "probes")
    catch_up(node, "joined")
    assert len(before := query(node, sql)) == 2 and query(node, "FROM joined") == before

    # The changelog must name these keys as the cache does.
    send(node, "kinds", [key | {"score": 2} for key in keys])
    send(node, "probes", keys)
    catch_up(node, "joined")
    after = query(node, f"SELECT DISTINCT * FROM ({sql})")
    assert after != before and query(node, "FROM joined") == sorted(before + after, key=json.dumps)


@pytest.mark.unmaintained
def test_only_keys_that_are_needed_and_may_have_changed_are_looked_up(start_node):
    node = start_node("--set", "tarn.commit-interval=1h")
    create_shop(node)
    send(node, "shop.customers", [{"id": number, "name": "first"} for number in range(2, 1000)])
    node.flush("shop.customers")
    first_snapshot = node.table("shop.customers", "lake").current_snapshot().snapshot_id
    sql = """SELECT o.id, c.name FROM shop.orders o LEFT JOIN shop.customers c ON c.id = o.customer_id
        WHERE o.amount > 0"""
    start(node, "detail", sql)
    catch_up(node, "detail")
    turns = itertools.count()

    def join_three():
        turn = next(turns)
        orders = [{"id": turn, "customer_id": n % 3 + 1, "amount": 1} for n in range(6)]
        send(node, "shop.orders", [*orders, {"id": turn, "customer_id": 9, "amount": 0}])
        catch_up(node, "detail")
        return Counter(name for [name] in query(node, f"SELECT name FROM detail WHERE id = {turn}"))

    def rename(name):
        send(node, "shop.customers", [{"id": 1, "name": name}])

    assert join_three() == join_three() == {None: 2, "first": 4}
    wait_until(lambda: job(node, "detail")["details"].get("rows_read") == 14)
    assert job(node, "detail")["details"]["keys_looked_up"] == 3
    rename("new")
    assert join_three() == {"new": 2, "first": 4}

    node.run("alter", "shop.customers", "--set", "tarn.changelog=false")
    rename("unlogged")
    node.run("alter", "shop.customers", "--set", "tarn.changelog=true")
    assert join_three() == {"unlogged": 2, "first": 4}
    send(node, "shop.customers", [{"id": number, "name": "many"} for number in range(999, 2, -1)])
    assert join_three() == {"unlogged": 2, "first": 2, "many": 2}
    node.flush("shop.customers")
    node.run("rollback", "shop.customers", "--to", str(first_snapshot))
    assert join_three() == {None: 2, "first": 4}


def test_a_keyed_sources_row_goes_whatever_has_become_of_its_dimension(node):
    create_shop(node, orders_key="id")
    send(node, "shop.customers", [{"id": number, "name": "old", "country": "de"} for number in range(5)])
    send(node, "shop.orders", [{"id": number, "customer_id": number} for number in range(5)])
    sql = """SELECT o.id, c.name, earlier.customer_id AS earlier FROM shop.orders o
        JOIN shop.customers c ON c.id = o.customer_id LEFT JOIN shop.orders earlier ON earlier.id = o.id - 1
        WHERE c.country = 'de'"""
    start(node, "detail", sql)
    catch_up(node, "detail")
    moved = [{"id": number, "name": "new", "country": "us"} for number in (2, 3, 4)]
    node.produce("shop.customers", [({"id": 0}, None), ({"id": 1}, None), *moved])
    updates = [{"id": number, "customer_id": number, "amount": 1} for number in (1, 3)]
    node.produce("shop.orders", [({"id": 0}, None), ({"id": 2}, None), *updates])
    catch_up(node, "detail")
    assert query(node, "FROM detail") == [[4, "old", 3]]

    send(node, "shop.customers", [{"id": 3, "name": "back", "country": "de"}])
    node.run("jobs", "rerun", "detail")
    catch_up(node, "detail")
    assert query(node, "FROM detail") == [[3, "back", None]]
    node.run("pipeline", "once", "--from", "shop.orders", "--into", "once", "--sql", sql, "--batch")
    wait_for_words(node, "once", "wrote 1 rows")
    assert node.post("/api/v1/tables/once/lookup", json=[3]).json()[0]["name"] == "back"


def test_a_pipeline_follows_its_dimensions_columns(node):
    node.create("a.b.users", {"tarn.key": "id"})
    node.run("hold", "a.b.users", "--for", "10m")  # A commit would fix the score as a long.
    node.create("clicks")
    start(
        node,
        "detail",
        "SELECT n, u.* EXCLUDE (score) FROM clicks JOIN a.b_users u ON u.id = user_id AND score > n",
        "clicks",
    )
    send(node, "clicks", [{"n": -1, "user_id": 2}])
    wait_for_words(node, "detail", "no columns for its key yet")
    for number, more in enumerate([{"score": 1}, {"score": 1.5}, {"score": 3, "city": "Oslo"}]):
        send(node, "a.b.users", [{"id": 1, "age": number} | more])
        send(node, "clicks", [{"n": number, "user_id": 1}])
        catch_up(node, "detail")
    assert query(node, "SELECT n, age, city FROM detail") == [[0, 0, None], [1, 1, None], [2, 2, "Oslo"]]


class Shop:
    """Random changes, and every state that the dimensions have had."""

    SQL = """
        SELECT o.id, o.amount, c.name, r.currency FROM shop.orders o
        JOIN shop.customers c ON c.id = o.customer_id
        LEFT JOIN shop.regions r ON r.country = c.country AND r.code = upper(c.region)
        WHERE c.region <> 'x'"""

    def __init__(self, node, seed, is_keyed):
        self.node, self.random, self.is_keyed = node, random.Random(seed), is_keyed
        self.states = [({}, {})]
        self.orders = {}  # By id: the order, and the first and last state that it may have seen.
        self.count = 0

    def _change(self, topic, table, key, row):
        """Is acknowledged alone, so each state is known."""
        state = tuple(dict(rows) for rows in self.states[-1])
        state[table][tuple(key.values())] = row
        self.states.append(state)
        self.producer.produce(topic, json.dumps(key | row) if row else None, json.dumps(key))
        assert self.producer.flush(60) == 0

    def change_dimension(self):
        pick, version = self.random.choice, f"v{len(self.states)}"
        is_kept = self.random.random() < 0.8
        if self.random.random() < 0.6:
            row = {"name": version, "country": pick(["de", "us"]), "region": pick("aabbx")}
            self._change("shop.customers", 0, {"id": pick(range(8))}, row if is_kept else None)
        else:
            key = {"country": pick(["de", "us"]), "code": pick("AB")}
            self._change("shop.regions", 1, key, {"currency": version} if is_kept else None)

    def change_orders(self):
        for _ in range(self.random.randrange(1, 12)):
            self.count += 1
            key = {"id": self.random.randrange(40) if self.is_keyed else self.count}
            order = key | {"customer_id": self.random.randrange(9), "amount": self.count}
            if self.is_keyed and self.random.random() < 0.25:
                order = None
            self.orders[key["id"]] = [order, len(self.states) - 1, None]
            self.producer.produce("shop.orders", order and json.dumps(order), json.dumps(key))
        assert self.producer.flush(60) == 0

    def _allowed(self, order, first, last):
        states = self.states[first : last + 1]
        for at, (customers, _) in enumerate(states):
            customer = order and customers.get((order["customer_id"],))
            if not customer or customer["region"] == "x":
                yield None
                continue
            for _, regions in states[at:]:
                region = regions.get((customer["country"], customer["region"].upper()))
                yield [order["id"], order["amount"], customer["name"], region and region["currency"]]

    def check(self):
        catch_up(self.node, "detail")
        rows = query(self.node, "FROM detail")
        found = {row[0]: row for row in rows}
        assert len(found) == len(rows) and found.keys() <= self.orders.keys()
        for number, span in self.orders.items():
            span[2] = len(self.states) - 1 if span[2] is None else span[2]
            assert found.get(number) in list(self._allowed(*span)), span
        return len(rows)


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "is_keyed"), [(1, False), (2, True), (3, True)])
def test_each_row_joins_a_dimension_no_older_than_itself_despite_kills(node, seed, is_keyed):
    create_shop(node, "id" if is_keyed else None)
    start(node, "detail", Shop.SQL)
    shop = Shop(node, seed, is_keyed)
    shop.producer = node.producer({"linger.ms": 0, "reconnect.backoff.max.ms": 100})
    counts = []
    for turn in range(9):
        for step in range(24):
            shop.random.choice([shop.change_dimension, shop.change_dimension, shop.change_orders])()
            if step == 15 and turn % 3 == 1:
                kill_workers(node)
            elif step == 15 and turn % 3 == 2:
                node.kill()
                node.start()
        shop.change_orders()  # These can have seen only one state.
        counts.append(shop.check())
    assert max(counts) > 10


@pytest.mark.slow
def test_a_dimension_may_be_larger_than_the_workers_memory(start_node):
    node = start_node(
        "--set", "worker.memory=256MiB", "--set", "memory=128MiB", "--set", "tarn.maintenance=false"
    )
    count, size = 3000, 100_000
    node.create(
        "documents", {"tarn.columns": "id long, body string", "tarn.key": "id", "tarn.changelog": "false"}
    )
    node.create("reads", {"tarn.columns": "document long"})
    for first in range(0, count, 100):
        send(
            node,
            "documents",
            [{"id": n, "body": f"{n:010}" * (size // 10)} for n in range(first, first + 100)],
        )
    send(node, "reads", [{"document": number} for number in range(count)])
    sql = """SELECT document, strlen(body) AS size, body[1:10]::BIGINT AS head
        FROM reads JOIN documents ON id = document"""
    start(node, "detail", sql, "reads")
    catch_up(node, "detail")
    assert sorted(query(node, "FROM detail")) == [[number, size, number] for number in range(count)]
    assert not job(node, "detail")["last_error"]


def test_a_value_that_no_key_can_have_joins_nothing(node):
    columns = "day date, at timestamptz, code fixed[2], n int"
    node.create("odd-keys", {"tarn.columns": columns, "tarn.key": "day, at, code, n"})
    node.create("probes", {"tarn.columns": "day string, at string, code string, n long"})
    good = {"day": "2024-06-01", "at": "2024-06-01T00:00:00Z", "code": "ab", "n": 1}
    odd = {
        "day": ["infinity", "-infinity", "5000000-01-01", "0044-03-15 (BC)"],
        "at": ["infinity", "-infinity", "290000-01-01"],
        "code": ["", "abc"],
        "n": [2**40],
    }
    send(node, "odd-keys", [good | {"code": "YWI="}])
    send(node, "probes", [good, *(good | {name: value} for name in odd for value in odd[name])])
    sql = """SELECT p.*, k.n AS found FROM probes p LEFT JOIN "odd-keys" k
        ON k.day = p.day::DATE AND k.at = p.at::TIMESTAMPTZ AND k.code = p.code::BLOB AND k.n = p.n"""
    start(node, "joined", sql, "probes")
    catch_up(node, "joined")
    assert query(node, "SELECT count(*), count(found) FROM joined") == [[11, 1]]
