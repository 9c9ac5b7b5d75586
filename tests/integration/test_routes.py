"""`tarn route` splits one table into many."""

import json
import random

import pytest

from harness import Node, wait_until
from harness.flows import catch_up, job, kill_workers
from integration.kafka_wire import Wire
from integration.transacting import keyed_batch

EVENTS = {"tarn.columns": "n long, dest string"}


def route(node, *flags, to="dest", status=0):
    return node.cli("route", "r", "--from", "src", "--to", to, *flags, status=status)


def details(node):
    return job(node, "r")["details"]


def send(node, topic, *rows):
    reply = node.post(f"/api/v1/tables/{topic}/records", data="\n".join(map(json.dumps, rows)))
    assert reply.ok, reply.text


def contents(node, columns="n"):
    """Every row of the route's tables, after its table's name."""
    catch_up(node, "r")
    tables = set(details(node)["outputs"]) - {"r__places"}
    selects = (f"""SELECT '{t}' AS t, {columns} FROM "{t.replace(".", '"."', 1)}" """ for t in tables)
    return sorted(tuple(row.values()) for row in node.sql(" UNION ALL ".join(selects)))


def test_rows_keep_their_types_and_tables_follow_the_sources_columns(node):
    columns = "n long, dest string, at timestamptz, price decimal(9,2), id uuid, tags list<string>"
    node.create("src", {"tarn.columns": columns})
    row = {"at": "2026-01-02T03:04:05.000006Z", "price": "1.10", "id": "0" * 8 + "-0000" * 3 + "-" + "1" * 12}
    send(node, "src", *({"n": n, "dest": "AB"[n % 2], "tags": ['"', None]} | row for n in range(4)))
    assert "r__unrouted" in route(node, "--dry-run").stdout
    assert node.get("/api/v1/tables/r__unrouted").status_code == 404
    route(node, "--set", "tarn.partition-by=day(at)", to="'out.' || lower(dest) -- by letter")
    assert contents(node) == [("out.a", 0), ("out.a", 2), ("out.b", 1), ("out.b", 3)]
    assert node.sql("FROM out.a ORDER BY n") == node.sql("FROM src WHERE dest = 'A' ORDER BY n")
    assert len(node.table("out.b").spec().fields) == 1

    send(node, "src", {"n": 4, "dest": "A", "extra": {"deep": 1}})
    catch_up(node, "r")
    assert node.sql("SELECT extra FROM out.a WHERE n = 4") == [{"extra": {"deep": 1}}]


def test_a_row_with_no_table_is_kept_and_counted(node):
    node.create("src", EVENTS)
    node.create("queue", {"tarn.table": "false"})
    node.create("misfit", {"tarn.columns": "n date"})
    node.create("shaped", {"tarn.columns": "n long"})
    send(node, "theirs", {"n": -1})
    node.run("view", "seen", "--sql", "SELECT 1 AS one")
    names = {
        None: ["a", "default.a", "shaped"],
        "null": [None],
        "invalid": ["", "a b", "a\0", "x" * 300, "a__changelog", "'; DROP TABLE src"],
        "forbidden": ["src", "theirs", "queue", "misfit", "seen", "A", "r__unrouted", "default.r__places"],
    }
    sent = [(name, reason) for reason, each in names.items() for name in each]
    sent += [("b", None), ("c", "cap"), ("a", None)]
    send(node, "src", *({"n": n, "dest": name} for n, (name, _) in enumerate(sent)))
    route(node, "--max-tables", "3")
    tables = [name.removeprefix("default.") if not reason else "r__unrouted" for name, reason in sent]
    assert contents(node) == sorted(zip(tables, range(len(sent)), strict=True))
    unrouted = node.sql("SELECT _route, _route_reason FROM r__unrouted ORDER BY n")
    assert [tuple(row.values()) for row in unrouted] == [each for each in sent if each[1]]
    assert node.sql("FROM theirs") == [{"n": -1}]

    node.restart()
    send(node, "src", {"n": 100, "dest": "d"}, {"n": 101, "dest": "b"})
    counts = {"null": 1, "invalid": 6, "forbidden": 8, "cap": 2}
    wait_until(lambda: details(node).get("unrouted") == counts, what="the counts")
    assert node.metrics()['tarn_route_unrouted_rows_total{name="r",reason="cap"}'] == 2
    assert "2 cap" in node.run("jobs", "show", "r")

    route(node, "--replace", "--tables", "[b-t]*")
    send(node, "src", *({"n": 200 + n, "dest": name} for n, name in enumerate(["a", "d", "theirs", "src"])))
    latest = [each for each in contents(node) if each[1] >= 200]
    assert latest == [("d", 201), ("r__unrouted", 200), ("r__unrouted", 203), ("theirs", 202)]


@pytest.mark.slow
def test_a_rerun_routes_all_rows_by_the_present_rules(node):
    node.create("src", EVENTS)
    send(node, "src", *({"n": n, "dest": "abc"[n]} for n in range(3)))
    route(node, "--max-tables", "1")
    assert contents(node) == [("a", 0), ("r__unrouted", 1), ("r__unrouted", 2)]
    route(node, "--replace", to="nullif(dest, 'a')")
    node.run("jobs", "rerun", "r")
    assert contents(node) == [("b", 1), ("c", 2), ("r__unrouted", 0)]
    wait_until(lambda: details(node).get("unrouted") == {"null": 1, "invalid": 0, "forbidden": 0, "cap": 0})


def test_rows_keep_their_order_whichever_rule_they_meet(node):
    node.create("src", EVENTS)
    node.create("rules", {"tarn.columns": "dest string, goal string", "tarn.key": "dest"})
    send(node, "rules", {"dest": "known", "goal": "t"})
    route(node, "--join", "rules USING (dest)", to="coalesce(goal, 't')")
    send(node, "src", *({"n": n, "dest": ["other", "known"][n % 2]} for n in range(5000)))
    catch_up(node, "r")
    assert [json.loads(message.value())["n"] for message in node.consume("t")] == list(range(5000))


def test_a_definition_that_could_lose_rows_is_refused(node):
    node.create("src", EVENTS)
    node.create("rules", {"tarn.columns": "n long, goal string", "tarn.key": "n"})
    for to, flags, words in [
        ("max(dest)", [], "one name for each row"),
        ("unnest([dest])", [], "one name for each row"),
        ("dest) AS VARCHAR), CAST((dest", [], "not one expression"),
        ("dest, ,", [], "syntax error"),
        ("dset", [], '"dest"'),
        ("shop.orders", [], "single quotes"),
        ("goal", ["--join", "rules USING (n) WHERE n > 1"], "drop no rows"),
        ("goal", ["--join", "rules ON goal = dest"], "key"),
    ]:
        refusal = route(node, *flags, to=to, status=1).stderr
        assert words in refusal and "_route" not in refusal
    node.run("view", "few", "--sql", "FROM src WHERE n < 3")
    assert "is a plain view" in node.cli("route", "r", "--from", "few", "--to", "dest", status=1).stderr
    assert route(node, "--max-tables", "999", status=2)
    too_many = {"from": "src", "to": "dest", "max_tables": 999}
    assert node.request("PUT", "/api/v1/routes/r", json=too_many).status_code == 400
    assert node.get("/api/v1/jobs/r").status_code == 404


@pytest.mark.slow
def test_a_keyed_route_from_before_its_sources_columns_to_its_successor(node):
    node.create("src", {"tarn.key": "id"})
    route(node, "--set", "tarn.ttl=30d")
    send(node, "src", {"id": 1, "dest": "a", "n": 1}, {"id": 2, "dest": "b", "n": 2})
    wait_until(lambda: "b" in details(node)["outputs"], what="its tables")
    assert contents(node) == [("a", 1), ("b", 2)]
    node.flush("src")
    node.run("alter", "src", "--retype", "n", "double")
    send(node, "src", {"id": 1, "dest": "b", "n": 1.5})
    assert contents(node) == [("b", 1.5), ("b", 2)]

    route(node, "--replace", to="dest || id")
    node.run("jobs", "rerun", "r")
    assert contents(node) == [("b1", 1.5), ("b2", 2)]
    send(node, "src", {"id": 2, "dest": "c", "n": 3})
    assert contents(node) == [("b1", 1.5), ("c2", 3)]

    assert '"r"' in node.cli("drop", "r__places", status=1).stderr
    node.run("jobs", "drop", "r")
    route(node, to="'again.' || dest")
    catch_up(node, "r")
    send(node, "src", {"id": 2, "dest": "d", "n": 4})
    assert contents(node) == [("again.b", 1.5), ("again.d", 4)]
    assert len(node.sql("FROM c2")) == 1


def kill_something(node, rng):
    rng.choice([kill_workers, kill_workers, Node.restart])(node)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_every_row_arrives_once_through_kills(node, seed):
    rng = random.Random(seed)
    node.create("src", EVENTS, partitions=3)
    expected = []
    for step in range(8):
        rows = [
            {"n": len(expected) + n, "dest": rng.choice([*"abcde"[: step + 1], None])} for n in range(20000)
        ]
        expected += [(row["dest"] or "r__unrouted", row["n"]) for row in rows]
        node.produce("src", rows)
        if step == 1:
            route(node)
        if step > 0 and rng.random() < 0.5:
            wait_until(lambda: details(node)["lag_records"] is not None)
        kill_something(node, rng)
    assert contents(node) == sorted(expected)
    nulls = sum(table == "r__unrouted" for table, _ in expected)
    wait_until(lambda: details(node).get("unrouted", {}).get("null") == nulls, what="the count")


@pytest.mark.parametrize(
    ("seed", "kills"), [(0, False), *(pytest.param(seed, True, marks=pytest.mark.slow) for seed in (1, 2))]
)
def test_a_keyed_row_is_in_the_table_that_the_rules_named_at_its_last_change(node, seed, kills):
    rng = random.Random(seed)
    node.create("src", {"tarn.columns": "shop string, id long, tenant long, n long", "tarn.key": "shop, id"})
    node.create("rules", {"tarn.columns": "tenant long, goal string", "tarn.key": "tenant"})
    rules, model, prefix = {}, {}, "x"

    def define():
        route(node, "--replace", "--join", "rules USING (tenant)", to=f"'{prefix}.' || goal")

    for step in range(8 if kills else 5):
        rules |= {rng.randrange(6): rng.choice(["a", "b", "c", "no good", None]) for _ in range(3)}
        send(node, "rules", *({"tenant": tenant, "goal": goal} for tenant, goal in rules.items()))
        if step == 3:
            prefix = "y"
            define()
        for part in range(3):
            records = []
            for n in range(rng.choice([3, 300, 3000 if kills else 30])):
                key = {"shop": rng.choice(["", '"']), "id": rng.randrange(150)}
                row = key | {"tenant": rng.randrange(7), "n": (step * 3 + part) * 10000 + n}
                model.pop(tuple(key.values()), None)
                if rng.random() < 0.25:
                    records.append((key, None))
                    continue
                goal = rules.get(row["tenant"])
                table = f"{prefix}.{goal}" if goal in ("a", "b", "c") else "r__unrouted"
                model[tuple(key.values())] = (table, *row.values())
                records.append((key, row))
            assert Wire(node).produce("src", keyed_batch(records)).error_code == 0
        if step == 0:
            define()
        if kills and rng.random() < 0.7:
            kill_something(node, rng)
        assert contents(node, "shop, id, tenant, n") == sorted(model.values())
    assert len(node.sql("FROM r__places")) == len(model)
