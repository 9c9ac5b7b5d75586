"""The README, the quick start, the clients' pages and the recipes, run as they are printed."""

import json
import re
import shutil
from pathlib import Path

import pytest

from harness import Node, flink, wait_until
from harness.clients import JAVA_QUICK_START
from harness.environment import ROOT, conda, jars
from harness.manual import Reader

pytestmark = pytest.mark.local_only("the pages give their clients no settings for S3")

# test_s3_engines.py runs Trino's, and nothing can run StarRocks's.
CLIENTS = {"README", "bi", "duckdb", "flink", "go", "java", "pyiceberg", "python", "shell", "spark"}
PAGES = [ROOT / "README.md", *(ROOT / "docs").rglob("*.md"), *(ROOT / "examples").rglob("*.md")]


@pytest.fixture
def reader(pg, tmp_path):
    return Reader(pg.node, tmp_path, pg.port)


@pytest.fixture
def shopper(reader):
    """Has the orders of the quick start."""
    orders = re.findall(r'^\{"id".*', (ROOT / "docs/quickstart.md").read_text(), re.MULTILINE)
    reader.node.produce("shop.orders", orders)
    return reader


def java(reader, *folders):
    def run(code):
        (reader.folder / "Main.java").write_text(code)
        path = ":".join(f"{jars(folder)}/*" for folder in folders)
        return reader.run("java", *JAVA_QUICK_START, "-cp", path, "Main.java")

    return run


def statements(code):
    return [statement.strip() for statement in code.split(";") if statement.strip()]


def test_every_client_page_has_a_test():
    assert {page.stem for page in (ROOT / "docs/clients").iterdir()} == CLIENTS | {"trino", "starrocks"}


def test_every_link_leads_somewhere_and_every_page_is_listed():
    def anchors(page):
        text = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
        titles = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}

    broken, listed = [], set()
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
            target = (page.parent / path).resolve() if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.relative_to(ROOT)}: {path}#{anchor}")
            if page.name == "README.md":
                listed.add(target)
    assert broken == []
    assert set((ROOT / "docs").rglob("*.md")) - listed == set()


def test_readme(reader):
    node = reader.node
    node.stop()
    node.serve_arguments = lambda: ["demo", *Node.serve_arguments(node)[1:]]
    node.start()
    wait_until(lambda: "Ctrl-C stops it" in node.log(), what="the sample traffic")
    reader.follow("README.md")
    assert node.sql("SELECT name, item FROM shop.customers, shop.orders") == [{"name": "Ada", "item": "tea"}]
    wait_until(lambda: node.sql("FROM web.sales WHERE category = 'camping' AND sales > 0"), what="the view")


def test_quick_start(reader):
    reader.follow("docs/quickstart.md")


@pytest.mark.parametrize(
    "page", ["shell", "duckdb", *(pytest.param(p, marks=pytest.mark.slow) for p in ("python", "pyiceberg"))]
)
def test_client(shopper, page):
    shopper.follow(f"docs/clients/{page}.md")


@pytest.mark.slow
@pytest.mark.parametrize(("page", "folder"), [("java", "kafka-tools"), ("bi", "jdbc")])
def test_client_with_java(shopper, page, folder):
    shopper.follow(f"docs/clients/{page}.md", java=java(shopper, folder))


@pytest.mark.slow
def test_go(shopper):
    def go(code):
        shutil.copytree(Path(flink.__file__).with_name("franz"), shopper.folder / "go")
        (shopper.folder / "go/main.go").write_text(code)
        return shopper.run(str(conda("go") / "bin/go"), "run", "-C", "go", "-buildvcs=false", ".")

    shopper.follow("docs/clients/go.md", go=go)


@pytest.mark.slow
def test_flink(shopper):
    def sql(code):
        return json.dumps(flink.sql(shopper.folder, *statements(code)))

    shopper.follow("docs/clients/flink.md", sql=sql)


@pytest.mark.slow
def test_spark(shopper, spark):
    # Spark keeps a catalog for good, so other tests must not meet these.
    session = spark.session.newSession()

    def properties(code):
        for name, value in (line.split() for line in code.splitlines()[2:]):
            session.conf.set(name, value)
        return ""

    def sql(code):
        return " ".join(
            str(value) for each in statements(code) for row in session.sql(each).collect() for value in row
        )

    shopper.follow("docs/clients/spark.md", properties=properties, sql=sql)


@pytest.mark.parametrize("recipe", ["Logs", "Backfill and correction"])
def test_recipe(reader, recipe):
    reader.follow("docs/recipes.md", recipe)


@pytest.mark.database
def test_recipe_for_a_database(reader, postgres):
    postgres.sql("CREATE TABLE accounts (id int PRIMARY KEY); INSERT INTO accounts VALUES (1), (2)")
    reader.variables["DATABASE"] = postgres.url()
    reader.follow("docs/recipes.md", "A database in the lake")


@pytest.mark.slow
def test_recipe_for_moving(reader, start_node):
    old = start_node()
    old.produce("billing.invoices", [{"id": 1}, {"id": 2}])
    reader.variables["BROKERS"] = old.kafka
    reader.follow("docs/recipes.md", "Moving from Kafka")
