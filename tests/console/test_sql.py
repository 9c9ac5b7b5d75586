"""The SQL page."""

import csv
import io
import re

import pytest
from playwright.sync_api import expect

PIXELS_OF_MAIN_COLOR = """canvas => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    const counts = new Map();
    for (const pixel of new Uint32Array(data.buffer)) counts.set(pixel, (counts.get(pixel) ?? 0) + 1);
    const opaque = [...counts].filter(([pixel]) => pixel >>> 24 === 255).map(([, count]) => count);
    return Math.max(...opaque);
}"""


def download(console, label):
    with console.page.expect_download() as waiting:
        console.button(label).click()
    return waiting.value.path().read_bytes().decode()


def test_names_are_completed_and_the_result_is_a_grid_or_a_chart(console):
    node, page = console.node, console.page
    node.produce("sql.page-views", [{"country": "DE", "unit price": 1}, {"country": "JP", "unit price": 3}])
    console.open("sql")
    console.write_query("FROM ")
    for typed, offered in [("sql.pa", "sql.page-views"), (" SELECT country, unit", "unit price")]:
        page.keyboard.type(typed)
        page.get_by_role("option", name=offered).click()
    expect(console.field("Query")).to_have_text('FROM sql."page-views" SELECT country, "unit price"')
    page.keyboard.press("Control+Enter")
    expect(console.card("Result").locator("tbody tr")).to_have_text(["1DE1", "2JP3"])

    console.button("Chart").click()
    chart = page.get_by_role("img", name="unit price by country")
    box = chart.locator(".u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 0.75, box["y"] + box["height"] / 2)
    expect(page.locator(".legend")).to_have_text("JPunit price 3")
    painted = chart.locator("canvas").evaluate(PIXELS_OF_MAIN_COLOR)
    assert 0.2 < painted / (box["width"] * box["height"]) < 0.6


def test_time_travel_reads_a_tag(console):
    node = console.node
    node.produce("sql.past", [{"n": 1}])
    node.run("tag", "sql.past", "first")
    node.produce("sql.past", [{"n": 2}])
    console.open("sql")
    console.query("SELECT sum(n) FROM sql.past")
    expect(console.card("Result").locator("td.number")).to_have_text("3")
    console.field("Read").select_option("tag")
    console.field("Tag").fill("first")
    console.button("Run").click()
    expect(console.card("Result").locator("td.number")).to_have_text("1")
    console.field("Read").select_option("live")


def test_csv_is_exact_and_safe_in_a_spreadsheet(console):
    numbers = ["9223372036854775807", "-9007199254740993", "12345678901234567890.120"]
    texts = """'=1+1' AS "@sum", ' -2', 'a;=b', 'say "hé",' || chr(10), '', NULL, [9007199254740993]"""
    console.open("sql")
    console.query(f"SELECT {', '.join(numbers)}, {texts}")
    expect(console.card("Result").locator("td.number")).to_contain_text(numbers)
    header, rest = download(console, "Download CSV").split("\r\n", 1)
    assert header.startswith("\ufeff9223372036854775807,") and ",'@sum," in header
    assert rest == ",".join(numbers) + """,'=1+1,' -2,"a;=b","say ""hé"",\n","",,[9007199254740993]\r\n"""


def test_a_long_result_is_cut_in_the_grid_and_whole_in_the_download(console):
    console.open("sql")
    console.query("FROM range(10001)")
    expect(console.card("Result")).to_contain_text("The first 10,000 rows")
    rows = list(csv.reader(io.StringIO(download(console, "Download all as CSV"))))
    assert rows[1:] == [[str(n)] for n in range(10001)]


@pytest.mark.slow
def test_a_query_that_fails_late_saves_nothing_and_an_endless_one_is_cancelled(console):
    console.open("sql")
    console.query("SELECT CASE WHEN range < 300000 THEN range ELSE error('too far') END FROM range(1000000)")
    console.button("Download all as CSV").click()
    expect(console.page.get_by_role("alert")).to_contain_text(re.compile("too far|cut short"))

    console.query("SELECT sum(hash(range)) FROM range(1000000000000)")
    with console.page.expect_event("requestfailed"):
        console.button("Cancel").click()
    console.query("SELECT 42")
    expect(console.card("Result").locator("td.number")).to_have_text("42")
