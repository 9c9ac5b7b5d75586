"""What every page has in common: its files, the login, the keyboard, themes and failures."""

import re

import pytest
from playwright.sync_api import expect

from harness.security import add_user, password_of, secure


def test_the_files_are_served_under_a_strict_policy(console):
    node = console.node
    page = node.get("/")
    policy = dict(part.split(" ", 1) for part in page.headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert {*policy.values()} == {"'none'", "'self'", "'script'"}
    assert node.get("/", headers={"If-None-Match": page.headers["ETag"]}).status_code == 304
    assert node.get("/console/app.js", headers={"If-None-Match": page.headers["ETag"]}).status_code == 200
    assert node.get("/console/nothing.js").status_code == 404

    notices = node.get("/console/notices.txt").text
    packages = re.findall(r"^---- (.*) ----$", notices, re.MULTILINE)
    assert {"uplot", "preact", "@codemirror/view", "@lezer/common"} <= {*packages}
    assert notices.count("Permission is hereby granted") == len(packages)

    # The browser holds the page to it: no text becomes markup.
    with pytest.raises(Exception, match="TrustedHTML"):
        console.page.evaluate("document.body.innerHTML = '<b></b>'")
    console.faults.clear()


def test_the_keyboard_reaches_pages_tables_and_dialogs(console):
    page, keyboard = console.page, console.page.keyboard
    console.node.create("keys.needle")
    expect(page.get_by_text("There is no such page")).to_be_visible()
    keyboard.type("gj")
    expect(page).to_have_title("Jobs · tarn")
    keyboard.type("/")
    console.field("Page or table").press_sequentially("needl")
    expect(page.get_by_role("option")).to_have_text([re.compile("keys.needle")])
    keyboard.press("Enter")
    expect(console.button("Commit now")).to_be_visible()

    for _ in range(8):
        keyboard.press("Tab")
    expect(page.get_by_role("link", name="Snapshots")).to_be_focused()
    keyboard.press("Enter")
    console.button("Tag now…").press("Enter")
    expect(console.field("Name")).to_be_focused()
    keyboard.press("Escape")
    expect(console.button("Tag now…")).to_be_focused()


def test_the_theme_follows_the_system_until_it_is_switched(console):
    body = console.page.locator("body")
    light, dark = "rgb(246, 248, 249)", "rgb(12, 17, 20)"
    expect(body).to_have_css("background-color", light)
    console.page.emulate_media(color_scheme="dark")
    expect(body).to_have_css("background-color", dark)
    console.button("Switch theme").click()
    console.page.reload()
    expect(console.button("Switch theme")).to_be_visible()
    expect(body).to_have_css("background-color", light)
    console.button("Switch theme").click()
    console.page.emulate_media(color_scheme="light")


@pytest.mark.slow
def test_a_new_node_shows_first_steps_and_a_page_outlasts_its_restart(node, open_console):
    console = open_console(node)
    page = console.page
    console.open()
    expect(console.card("No tables yet")).to_contain_text(f"kcat -P -b {node.kafka}")
    console.open("tables", "absent")
    expect(page.get_by_role("alert")).to_contain_text('There is no topic "absent"')

    node.produce("web.open", [{"n": 1}])
    console.open("tables", "web.open")
    expect(console.stat("Rows")).to_have_text("1")
    node.kill()
    expect(page.get_by_text("The node does not answer").first).to_be_visible()
    expect(console.stat("Rows")).to_have_text("1")
    node.start()
    node.produce("web.open", [{"n": "after"}])
    expect(console.card("Newest records")).to_contain_text("after")


def test_a_secured_node_asks_for_a_login_and_shows_what_is_granted(node, open_console):
    node.produce("web.open", [{"n": 1}, {"n": 2}])
    node.create("hr.closed")
    add_user(secure(node), "ada", "read web.*", has_password=True)
    console = open_console(node)
    page = console.page
    console.open("tables", "web.open")
    console.sign_in("ada", "wrong")
    expect(page.get_by_role("alert")).to_contain_text("password")
    console.sign_in("ada", password_of("ada"))
    expect(console.stat("Rows")).to_have_text("2")
    console.button("Commit now").click()
    expect(page.get_by_role("alert")).to_contain_text("ada")

    console.open("tables")
    expect(page.locator("tbody tr")).to_have_text([re.compile("web.open")])
    console.open("tables", "hr.closed")
    expect(page.get_by_text("Not yours to see")).to_be_visible()
    console.open()
    expect(page.get_by_text("It needs the right to read everything")).to_be_visible()

    token = page.evaluate("sessionStorage['tarn.token']")
    console.button("Sign out").click()
    expect(page).to_have_title("Sign in · tarn")
    assert node.get("/api/v1/me", headers={"Authorization": f"Bearer {token}"}).status_code == 401

    console.sign_in("ada", password_of("ada"))
    expect(console.button("Sign out")).to_be_visible()
    assert node.request("DELETE", "/api/v1/users/ada").ok
    console.open("tables")
    expect(page.get_by_text("Your session has ended")).to_be_visible()


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_thousands_of_tables_are_asked_about_a_page_at_a_time(node, open_console):
    for number in range(4000):
        assert node.post("/api/v1/tables", json={"name": f"ns{number % 40}.t{number:04}"}).ok
    node.produce("ns39.t3999", [{"needle": 7}])
    console = open_console(node)
    console.open()
    expect(console.card("Recently written")).to_contain_text("ns39.t3999")
    console.open("tables")
    expect(console.page.get_by_text("1–25 of 4,000")).to_be_visible()
    console.button("Next").click()
    expect(console.page.get_by_text("Healthy")).to_have_count(25)
    console.field("Filter tables").fill("3999")
    expect(console.page.locator("tbody td").nth(2)).to_have_text("1")
    console.open("jobs")
    expect(console.page.get_by_text("No jobs yet")).to_be_visible()
    console.open("sql")
    console.field("Query").press_sequentially("FROM ns39.t3999")
    expect(console.page.get_by_role("listbox")).to_contain_text("ns39.t3999")
    assert not {"/api/v1/tables", "/api/v1/jobs"} & {*console.paths}
