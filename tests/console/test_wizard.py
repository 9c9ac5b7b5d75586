"""Following a real database from the console."""

from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect

from harness.postgres import PASSWORD, USER

TABLES = """
CREATE TABLE people (id bigserial PRIMARY KEY, "<i>name</i>" text, secret text, joined date);
CREATE TABLE "odd[1]" (code text NOT NULL, price numeric(8, 2));
ALTER TABLE "odd[1]" REPLICA IDENTITY FULL;
CREATE TABLE "left*" (id int PRIMARY KEY);
CREATE TABLE leftovers (id int PRIMARY KEY);
INSERT INTO people VALUES (1, 'Ada', 's', '2024-06-01');
INSERT INTO "odd[1]" VALUES ('a', 1.5);
"""


def test_the_wizard_connects_picks_maps_and_watches_the_load(console, postgres):
    node, page = console.node, console.page
    postgres.sql(TABLES)
    console.open("follow")
    answers = {"Host": "127.0.0.1", "Port": str(postgres.server.port), "Database": postgres.name}
    for label, text in (answers | {"User": USER, "Password": "p@ss/w:rd?", "Name": "crm"}).items():
        console.field(label).fill(text)
    console.button("Connect").click()
    expect(page.get_by_role("alert")).to_contain_text("password authentication failed")
    console.field("Password").fill(PASSWORD)
    console.button("Connect").click()

    expect(console.row("odd[1]")).to_contain_text("It has no primary key")
    console.field("public.odd[1]").check()
    console.field("public.left*").uncheck()
    console.button("Map columns").click()
    expect(page.get_by_text("1 table to mend or leave out")).to_be_visible()
    console.button("public.odd[1]").click()
    expect(console.row("price")).to_contain_text("numeric(8,2)decimal(8, 2)")
    console.field("Key by code").check()

    console.button("public.people").click()
    expect(console.row("<i>name</i>")).to_contain_text("textstring")
    console.field("Copy secret").uncheck()
    console.field("Partition by").fill("month(joned)")
    expect(page.get_by_role("alert")).to_contain_text("names a column that it lacks")
    expect(console.button("Start following")).to_be_disabled()
    console.button("month(joined)").click()
    console.button("Start following").click()

    expect(console.card("Tables").get_by_text("Loaded", exact=True)).to_have_count(3)
    expect(console.row("leftovers")).to_be_visible()
    assert node.get("/api/v1/tables/crm.people").json()["partition_by"] == "month(joined)"
    assert node.sql("FROM crm.people") == [{"id": 1, "<i>name</i>": "Ada", "joined": "2024-06-01"}]
    assert PASSWORD not in page.content() + page.url + page.evaluate(
        "JSON.stringify([sessionStorage, localStorage])"
    )

    console.row("public.odd[1]").get_by_role("link").click()
    expect(console.stat("Key")).to_have_text("code")
    postgres.sql("""UPDATE "odd[1]" SET price = 2.25""")
    console.card("Newest changes").locator("li button").click()
    expect(console.card("Newest changes").locator("pre")).to_contain_text("2.25")
    console.open("jobs")
    console.field("Filter by job or table").fill("crm")
    expect(console.card("Lineage").get_by_role("link")).to_have_count(4)
    node.run("jobs", "drop", "crm")


@pytest.mark.slow
def test_the_wizard_follows_just_the_picked_tables_of_mysql(node, open_console, mysql):
    mysql.sql("CREATE TABLE orders (id int PRIMARY KEY, total decimal(8, 2))")
    mysql.sql("CREATE TABLE drafts (id int PRIMARY KEY)")
    mysql.sql("INSERT INTO orders VALUES (1, 2.5)")
    url = urlsplit(mysql.url())
    console = open_console(node)
    console.open("follow")
    console.button("MySQL or MariaDB").click()
    answers = {"Host": url.hostname, "Port": str(url.port), "Database": mysql.name, "Name": "shop"}
    for label, text in (answers | {"User": url.username, "Password": unquote(url.password)}).items():
        console.field(label).fill(text)
    console.button("Connect").click()
    console.field(f"{mysql.name}.drafts").uncheck()
    console.field("Also follow tables that are made later").uncheck()
    console.button("Map columns").click()
    console.button("bucket(16, id)").click()
    console.button("Start following").click()
    expect(console.card("Tables").locator("tbody tr")).to_contain_text(["shop.ordersFollowingLoaded"])
    tables = node.get("/api/v1/tables?names=shop.orders,shop.drafts").json()["tables"]
    assert [(table["name"], table["rows"]) for table in tables] == [("shop.orders", 1)]
