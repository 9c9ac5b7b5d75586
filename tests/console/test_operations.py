"""The overview, jobs and consumer groups."""

import re

from playwright.sync_api import expect

from harness import wait_until


def test_the_overview_has_history_at_once_and_stays_live(console):
    node = console.node
    node.produce("live.numbers", [{"n": n} for n in range(5000)])
    node.commit_offsets("live-reader", "live.numbers", [0])
    console.open()
    expect(console.card("Recently written")).to_contain_text("live.numbersAppend5,000")
    expect(console.card("Consumer lag").locator("p")).to_have_text(re.compile(r"^5,\d\d\d records"))
    expect(console.card("Memory").locator("p")).to_have_text(re.compile(r"[\d.]+ MiB resident"))
    expect(console.page.locator(".gauge canvas")).to_have_count(6)
    assert any(path.endswith("/vitals?after_ms=0") for path in console.paths)
    node.commit_offsets("live-reader", "live.numbers", [5000])


def test_jobs_are_a_graph_with_their_errors_and_can_be_steered(console):
    node, page = console.node, console.page
    node.produce("flow.raw", [{"n": 1}])
    query = "SELECT CASE WHEN n > 0 THEN n ELSE error('n is negative') END AS n FROM flow.raw"
    node.run("pipeline", "cleaner", "--from", "flow.raw", "--into", "flow.clean", "--sql", query)
    console.open("jobs")
    console.field("Filter by job or table").fill("flow.")
    boxes = console.card("Lineage").get_by_role("link")
    expect(boxes).to_have_text([re.compile(f"^{name}") for name in ("flow.raw", "cleaner", "flow.clean")])
    lefts = [box.bounding_box()["x"] for box in boxes.all()]
    assert lefts == sorted({*lefts})

    boxes.nth(1).click()
    console.button("Pause").click()
    expect(console.button("Resume")).to_be_visible()
    node.produce("flow.raw", [{"n": 2}, {"n": -1}])
    expect(console.stat("Lag")).to_have_text(re.compile("[23] records"))
    console.button("Rerun…").click()
    expect(console.row("cleaner", console.card("Dry run"))).to_contain_text("flow.clean")
    page.keyboard.press("Escape")
    console.button("Resume").click()
    expect(page.get_by_role("alert")).to_contain_text("n is negative")
    console.open("jobs")
    expect(boxes.filter(has_text="cleaner")).to_contain_text("n is negative")
    console.open()
    expect(console.card("Needs attention").get_by_role("link").first).to_contain_text("cleaner")
    node.run("jobs", "drop", "cleaner")


def test_a_group_shows_its_lag_and_is_reset_once_its_members_have_left(console):
    node, page, group = console.node, console.page, "billing/eu west"
    node.produce("groups.orders", [{"n": n} for n in range(10)])
    node.commit_offsets(group, "groups.orders", [4])
    consumer = node.consumer(group, {"client.id": "till-7", "enable.auto.commit": False})
    consumer.subscribe(["groups.orders"])
    wait_until(lambda: consumer.poll(0.05))
    console.open("groups")
    expect(console.row(group)).to_contain_text("Stable1groups.orders6")
    page.get_by_role("link", name=group).click()
    expect(console.card("Members")).to_contain_text("till-7")
    console.button("Reset offsets…").click()
    expect(page.get_by_role("alert")).to_contain_text("Stop its consumers first")
    expect(console.button("Reset")).to_be_disabled()

    consumer.close()
    console.field("Move to").select_option("place")
    console.field("Time or offset").fill("7")
    expect(console.card("Dry run").locator("tbody td")).to_have_text(["groups.orders", "0", "4", "7", "3"])
    console.confirm("Reset")
    expect(console.stat("Lag")).to_have_text("3")
    assert node.committed_offsets(group, "groups.orders", 1) == [7]
