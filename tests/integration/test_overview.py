"""The routes that show a whole node at once. tests/console covers what the console makes of them."""

from harness import wait_until
from harness.security import add_user, secure


def get(node, path):
    reply = node.get(f"/api/v1/{path}")
    assert reply.ok, reply.text
    return reply.json()


def test_vitals_account_for_the_records_that_came(node):
    first = wait_until(lambda: get(node, "vitals")["at_ms"])[-1]
    node.produce("events", [{"n": n} for n in range(1000)])
    node.commit_offsets("reader", "events", [400])
    vitals = wait_until(
        lambda: (v := get(node, f"vitals?after_ms={first}"))["consumer_lag"][-1:] == [600] and v
    )
    spans = [
        (end - start) / 1000 for start, end in zip([first, *vitals["at_ms"]], vitals["at_ms"], strict=False)
    ]
    assert 990 < sum(rate * span for rate, span in zip(vitals["records_per_s"], spans, strict=True)) < 1030
    assert vitals["journal_bytes"][-1] > 0 and vitals["memory_bytes"][-1] > 1 << 20


def test_lists_show_a_user_only_what_is_granted(node):
    for space in ("web", "hr"):
        node.create(f"{space}.raw", {"tarn.columns": "n long"})
        node.run("view", f"{space}.seen", "--sql", f"SELECT n FROM {space}.raw")
        flags = ["--from", f"{space}.raw", "--into", f"{space}.clean", "--sql", f"SELECT n FROM {space}.raw"]
        node.run("pipeline", f"{space}-job", *flags)
    ada = add_user(secure(node), "ada", "read web.*")

    assert {entry["name"] for entry in get(ada, "directory")["entries"]} == {
        "web.raw",
        "web.clean",
        "web.seen",
    }
    assert [table["name"] for table in get(ada, "tables?names=hr.raw,web.raw,absent")["tables"]] == [
        "web.raw"
    ]
    assert ada.get("/api/v1/tables?names=" + "a," * 101).status_code == 413
    lineage = get(ada, "lineage")
    flows = [
        (job["name"], job["reads"], job["writes"]) for job in lineage["jobs"] if job["kind"] != "maintenance"
    ]
    assert flows == [("web-job", ["web.raw"], ["web.clean"])]
    assert lineage["views"] == [{"name": "web.seen", "reads": ["web.raw"]}]
    for path in ("overview", "vitals", "tables/hr.raw/schemas"):
        assert ada.get(f"/api/v1/{path}").status_code == 403


def test_schema_history_follows_nested_columns(node):
    node.create("places", {"tarn.columns": "geo struct<lat: float, lon: float>"})
    changes = {"rename": {"geo.lon": "lng"}, "retype": {"geo.lat": "double"}}
    assert node.request("PATCH", "/api/v1/tables/places", json=changes).ok
    history = get(node, "tables/places/schemas")
    assert history["schemas"][0]["id"] == history["current_id"]
    assert history["schemas"][0]["changes"] == [
        {"change": "retyped", "column": "geo.lat", "type": "double", "was": "float"},
        {"change": "renamed", "column": "geo.lng", "type": "float", "was": "lon"},
    ]
