"""The tabs of a table."""

import json
import os
import re
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from harness.clients import run_command
from harness.environment import TARN
from harness.node import reserve_port
from harness.security import password_of, secure

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def append(node, topic, *records):
    lines = "\n".join(record if isinstance(record, str) else json.dumps(record) for record in records)
    assert node.post(f"/api/v1/tables/{topic}/records", data=lines.encode()).ok


def alter(node, topic, **changes):
    reply = node.request("PATCH", f"/api/v1/tables/{topic}", json=changes)
    assert reply.ok, reply.text


def describe(node, topic):
    return node.get(f"/api/v1/tables/{topic}").json()


def test_the_tail_starts_at_the_newest_records_and_follows(console):
    node = console.node
    append(node, "tail.events", *({"n": n} for n in range(150)))
    console.open("tables", "tail.events")
    records = console.card("Newest records").get_by_role("listitem")
    expect(records).to_have_count(100)
    expect(records.first).to_contain_text('{"n": 149}')

    append(node, "tail.events", '{"n": 9007199254740993, "price": 0.10}')
    records.filter(has_text="9007199254740993").get_by_role("button").click()
    expect(records.first.locator("pre")).to_have_text('{\n  "n": 9007199254740993,\n  "price": 0.10\n}')
    expect(console.button("Resume")).to_be_visible()
    console.field("Filter these records").fill("149")
    expect(records).to_have_count(1)
    records.get_by_role("button").click()
    console.button("Show as a row").click()
    expect(console.card("Result").get_by_role("cell", name="149")).to_be_visible()


def test_the_schema_has_its_history(console):
    node = console.node
    node.create("schema.orders", {"tarn.columns": "id int, note string, old string"})
    alter(node, "schema.orders", rename={"note": "remark"}, drop=["old"], retype={"id": "long"})
    console.open("tables", "schema.orders", "schema")
    expect(console.row("remark", console.card("Columns"))).to_contain_text("string")
    expect(console.card("History").get_by_role("listitem").first.locator("p")).to_have_text(
        ["Droppedold string", "Retypedid int → long", "Renamednote → remark string"]
    )


def test_partitions_show_their_readiness_and_files_can_be_compacted(console):
    node, topic = console.node, "parts.visits"
    settings = {"tarn.event-time": "at", "tarn.partition-by": "day(at)", "tarn.max-leap": "365d"}
    node.create(topic, settings | {"tarn.maintenance": "false"})
    for day in (1, 1, 1, 1, 1, 2):
        append(node, topic, {"at": f"2024-06-0{day}T10:00:00Z"})
        node.flush(topic)
    console.open("tables", topic, "partitions")
    expect(console.row("2024-06-01", console.card("Readiness"))).to_contain_text("Ready5")
    expect(console.row("2024-06-02", console.card("Readiness"))).to_contain_text("Arrived1")
    expect(console.card("Iceberg partitions")).to_contain_text("at_day=2024-06-01")

    console.open("tables", topic, "files")
    expect(console.stat("Data files")).to_have_text("6")
    console.button("Compact…").click()
    expect(console.card("Dry run")).to_contain_text("Compaction")
    assert describe(node, topic)["files"] == 6
    console.confirm("Compact")
    expect(console.stat("Data files")).to_have_text("2")


def test_a_snapshot_is_tagged_queried_and_rolled_back_to(console):
    node, topic = console.node, "snap.ledger"
    for n in range(3):
        append(node, topic, {"n": n})
        node.flush(topic)
    first = node.get(f"/api/v1/tables/{topic}/history").json()["snapshots"][-1]["id"]
    console.open("tables", topic, "snapshots")
    oldest = console.row(str(first), console.card("Snapshots"))
    console.button("Tag…", oldest).click()
    console.field("Name").fill("good")
    console.confirm("Tag")
    expect(oldest).to_contain_text("good")

    console.button("Query", oldest).click()
    expect(console.card("Result")).to_contain_text(re.compile(f"1 row in .* As of {first}"))
    console.page.go_back()
    console.button("Roll back…", oldest).click()
    expect(console.card("Dry run").locator("td.number")).to_have_text(["3", "1"])
    assert describe(node, topic)["rows"] == 3
    console.confirm("Roll back")
    expect(oldest).to_contain_text("Current")
    assert describe(node, topic)["snapshot"]["id"] == first

    console.button("Remove…").click()
    console.confirm("Remove")
    assert node.get(f"/api/v1/tables/{topic}/history").json()["refs"] == []


def test_dead_letters_are_found_from_the_overview_and_driven_again(console):
    node, topic = console.node, "letters.payments"
    node.create(topic, {"tarn.format": "debezium"})
    append(node, topic, {"id": 1}, {"id": 2}, "{broken")
    assert sum(describe(node, topic)["dead_letters"].values()) == 3
    console.open()
    console.card("Needs attention").get_by_role("link", name=f"{topic} 3 dead letters").click()
    letters = console.card("Dead letters").get_by_role("listitem")
    expect(letters.first).to_contain_text("Invalid JSON{broken")

    alter(node, topic, settings={"tarn.format": "json"})
    console.button("Re-drive…").click()
    expect(console.stat("Become rows")).to_have_text("2")
    expect(console.stat("Fail again")).to_have_text("1")
    assert describe(node, topic)["rows"] == 0
    console.confirm("Re-drive")
    expect(console.stat("Rows")).to_have_text("2")


def test_a_setting_is_checked_changed_and_returned_to_its_default(console):
    node, topic = console.node, "set.logs"
    node.create(topic)
    console.open("tables", topic, "settings")
    console.button("Change tarn.lateness").click()
    console.field("Value").fill("soon")
    expect(console.page.get_by_role("alert")).to_contain_text("soon")
    expect(console.button("Change")).to_be_disabled()
    console.field("Value").fill("9m")
    console.confirm("Change")
    assert describe(node, topic)["settings"]["tarn.lateness"] == {"value": "9m", "source": "topic"}
    expect(console.row("tarn.lateness")).to_contain_text("This table")
    console.button("Change tarn.lateness").click()
    console.field("Return to the default instead").check()
    console.confirm("Change")
    assert describe(node, topic)["settings"]["tarn.lateness"]["source"] == "default"


def test_a_plain_stream_and_a_view_have_pages_of_their_own(console):
    node = console.node
    node.create("other.queue", {"tarn.table": "false"})
    node.create("other.base", {"tarn.columns": "n long"})
    node.run("view", "other.large", "--sql", "SELECT n FROM other.base WHERE n > 5")
    console.open("tables")
    console.field("Filter tables").fill("other.")
    expect(console.page.locator("tbody td:nth-child(2)")).to_have_text(["Append", "View", "Plain stream"])
    console.page.get_by_role("link", name="other.queue").click()
    expect(console.card("Newest records")).to_contain_text("Waiting for records")
    expect(console.page.get_by_role("link", name="Snapshots")).to_have_count(0)
    console.open("tables", "other.large")
    expect(console.card("Query")).to_contain_text("WHERE n > 5")


def test_a_dropped_table_is_brought_back(console):
    append(console.node, "gone.notes", {"n": 1})
    console.node.run("drop", "gone.notes")
    console.open("tables")
    console.button("Bring back…", console.row("gone.notes")).click()
    console.field("Name").fill("gone.found")
    console.confirm("Bring back")
    expect(console.page).to_have_title("gone.found · tarn")
    expect(console.stat("Rows")).to_have_text("1")


def paste(console, topic, clients, variables=None):
    """Runs each block that the clients show, and gives what it printed, by client and title."""
    environment = os.environ | {"PATH": f"{Path(TARN).parent}:{os.environ['PATH']}"} | (variables or {})
    console.open("tables", topic, "connect")
    printed = {}
    for client in clients:
        console.button(client).click()
        expect(console.button(client)).to_have_attribute("aria-pressed", "true")
        titles, blocks = (
            console.card("Lines to paste").locator(tag).all_text_contents() for tag in ("h3", "pre")
        )
        program = sys.executable if client.startswith("Py") else "sh"
        for title, block in zip(titles, blocks, strict=True):
            if title.startswith("URL"):
                continue
            block = block.replace("rows.csv", "-") + (" --no-follow" if title == "Follow" else "")
            done = run_command([program, "-c", block], "hello\nworld\n", environment=environment)
            printed[client, title] = done.stdout
    return printed


def test_the_lines_to_paste_run(console):
    append(console.node, "paste.select", {"hello": "first"})
    printed = paste(console, "paste.select", ["kcat", "curl"])
    assert "first" in printed["kcat", "Consume the last five"]
    assert '["world"]' in printed["curl", "Query"]
    assert describe(console.node, "paste.select")["rows"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("is_secured", [False, True])
def test_the_lines_of_every_client_without_a_jvm_run(start_node, open_console, is_secured):
    with reserve_port() as holder:
        node = start_node("--pg", f"127.0.0.1:{holder.getsockname()[1]}")
    append(node, "page-views", {"hello": "first"})
    console = open_console(secure(node) if is_secured else node)
    console.open()
    if is_secured:
        console.sign_in("admin", password_of("admin"))
    clients = ["tarn", "kcat", "Python", "curl", "psql", "PyIceberg"]
    printed = paste(
        console, "page-views", clients, {"TARN_PASSWORD": password_of("admin")} if is_secured else {}
    )
    writes = ("Produce", "Append", "Load a file")
    assert [place for place, text in printed.items() if "first" not in text and place[1] not in writes] == []
    assert describe(node, "page-views")["rows"] == 5


def test_markup_in_names_and_values_stays_text(console):
    node, topic, page = console.node, "markup.things", console.page
    node.create(topic, {"tarn.format": "json"})
    node.produce(topic, [(MARKUP, {MARKUP: MARKUP}), MARKUP], headers={MARKUP: MARKUP})
    assert node.post(f"/api/v1/tables/{topic}/tags", json={"name": MARKUP}).ok
    node.commit_offsets(MARKUP, topic, [1])

    def shows_text(within):
        expect(within).to_contain_text(MARKUP)
        expect(page.locator("main img, main b")).to_have_count(0)

    for tab, title in [("schema", "History"), ("snapshots", "Snapshots"), ("dead-letters", "Dead letters")]:
        console.open("tables", topic, tab)
        shows_text(console.card(title))
    console.open("tables", topic, "tail")
    console.card("Newest records").locator("li button").last.click()
    shows_text(page.locator(".record-detail dt").last)
    console.button("Query").click()
    shows_text(console.card("Result").locator("thead"))
    shows_text(console.card("Result").locator("tbody"))
    console.query(f"SELECT '{MARKUP}' AS label, 1 AS \"{MARKUP}\"")
    console.button("Chart").click()
    shows_text(page.locator(".legend"))
    console.query(f"SELECT error('{MARKUP}')")
    shows_text(page.get_by_role("alert"))
    console.open("groups")
    page.get_by_role("link", name=MARKUP).click()
    console.button("Reset offsets…").click()
    shows_text(page.get_by_role("dialog"))
    console.open("tables", MARKUP)
    shows_text(page.get_by_role("alert"))
