"""What only later builds have: each is put into an archive, and then looked for."""

from harness import flows, security
from harness.node import Node, wait_until
from harness.recovery import put
from upgrade.place import rows


def add_users(node: Node) -> None:
    security.secure(node)
    reader = security.add_user(node, "reader", "read two", has_password=True)
    consumer = reader.consumer("owned")
    consumer.subscribe(["two"])
    assert consumer.poll(60)
    consumer.close()


def check_users(node: Node) -> None:
    """Leaves `node` acting as the administrator."""

    def log_in(name: str) -> Node:
        reply = node.post("/api/v1/login", json={"user": name, "password": security.password_of(name)})
        return security.acting(node, name, reply.json()["token"])

    assert node.get("/api/v1/tables").status_code == 401
    reader = log_in("reader")
    assert rows(reader, "two") and reader.cli("sql", "FROM three", status=1)
    node.user, node.token = "admin", log_in("admin").token


def erase_and_drop(node: Node) -> None:
    for topic in ("gone", "people"):
        put(node, topic, range(3), 1)
        node.flush(topic)
    node.run("drop", "gone")
    node.run("erase", "people", "--where", "id = 1", "--no-wait")
    wait_until(lambda: flows.job(node, "erase:people:1")["state"] == "done", 300)
    node.create("mended", {"tarn.format": "avro"})
    put(node, "mended", [1], 1)
    node.flush("mended")
    node.run("alter", "mended", "--set", "tarn.format=json")
    node.run("redrive", "mended")


def check_erased_and_dropped(node: Node) -> None:
    node.run("redrive", "mended")
    assert rows(node, "mended") == [{"id": 1, "v": 1}]
    node.run("undrop", "gone")
    assert len(rows(node, "gone")) == 3
    assert [row["id"] for row in rows(node, "people")] == [0, 2]
    assert [each.offset() for each in node.consume("people")] == [0, 2]
