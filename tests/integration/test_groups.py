"""Consumer groups over HTTP and in `tarn groups`."""

import json

import pytest

from harness import wait_until
from harness.security import add_user, secure

JUNE_MS = 1717236000000  # 2024-06-01T10:00Z


def groups(node, *words):
    return json.loads(node.run("groups", *words, "--json"))


def test_a_reset_moves_offsets_durably_and_a_dry_run_does_not(node):
    node.create("orders", {"retention.ms": "-1"}, partitions=2)
    for minute in range(4):
        node.produce("orders", ["a"], partition=0, timestamp=JUNE_MS + minute * 60_000)
    node.produce("orders", ["b"], partition=1, timestamp=JUNE_MS)
    assert "No consumer group" in node.run("groups")
    node.commit_offsets("a/b", "orders", [3])
    assert node.run("groups").splitlines()[1].split() == ["a/b", "empty", "0", "1", "orders"]
    assert node.run("groups", "show", "a/b").splitlines()[-1].split()[:5] == ["orders", "0", "3", "4", "1"]

    def reset(*flags):
        return [(move["from"], move["to"]) for move in groups(node, "reset", "a/b", *flags)["moves"]]

    assert reset("--to", "earliest", "--dry-run") == [(3, 0), (None, 0)]
    assert reset("--to", "latest", "--dry-run") == [(3, 4), (None, 1)]
    assert reset("--to", "2024-06-01T12:01:30+02:00") == [(3, 2), (None, 1)]
    assert reset("--to", "0", "--topic", "orders", "--partition", "1") == [(1, 0)]
    node.restart()
    assert node.committed_offsets("a/b", "orders", 2) == [2, 0]

    for flags, status, words in [
        (["a/b", "--to", "3"], 1, 'partition 1 of "orders" has offsets 0 to 1'),
        (["a/b", "--to", "soon"], 1, "is no place in a topic"),
        (["a/b", "--to", "0", "--topic", "other"], 1, 'no offsets in "other"'),
        (["a/b", "--to", "0", "--partition", "0"], 1, "needs its topic"),
        (["a/c", "--to", "0"], 1, "there is no consumer group"),
        (["a/b"], 2, "needs a place"),
    ]:
        assert words in node.cli("groups", "reset", *flags, status=status).stderr
    assert groups(node)["groups"][0]["lag"] == 3


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_group_with_members_is_not_reset(node, protocol):
    node.produce("orders", ["a", "b"])
    consumer = node.consumer(
        "busy", {"group.protocol": protocol, "client.id": "till", "enable.auto.commit": False}
    )
    consumer.subscribe(["orders"])
    message = wait_until(lambda: consumer.poll(0.05))
    assert [group["member_count"] for group in groups(node)["groups"]] == [1]
    consumer.commit(message=message, asynchronous=False)
    shown = groups(node, "show", "busy")
    assert (shown["lag"], [member["client_id"] for member in shown["members"]]) == (1, ["till"])
    assert "has 1 member" in node.cli("groups", "reset", "busy", "--to", "earliest", status=1).stderr
    consumer.close()


def test_a_user_sees_and_resets_only_the_offsets_of_readable_topics(node):
    for topic in ("web.clicks", "hr.pay"):
        node.produce(topic, ["a", "b"])
        node.commit_offsets("both", topic, [1])
    node.commit_offsets("payroll", "hr.pay", [1])
    node.run("view", "web.paid", "--sql", "SELECT * FROM hr.pay WHERE _raw IS NOT NULL")
    node.commit_offsets("payroll", "web.paid", [1])
    ada = add_user(secure(node), "ada", "read web.*", "write hr.*")
    assert [(group["name"], group["topics"], group["lag"]) for group in groups(ada)["groups"]] == [
        ("both", ["web.clicks"], 1)
    ]
    for words in (["show", "payroll"], ["reset", "payroll", "--to", "latest"]):
        assert "there is no consumer group" in ada.cli("groups", *words, status=1).stderr
    groups(ada, "reset", "both", "--to", "latest")
    assert {at["topic"]: at["offset"] for at in groups(node, "show", "both")["offsets"]} == {
        "web.clicks": 2,
        "hr.pay": 1,
    }


def test_another_users_group_is_left_to_its_owner_and_administrators(node):
    node.produce("web.clicks", ["a", "b"])
    secure(node)
    ada, bob = (add_user(node, name, "read web.*") for name in ("ada", "bob"))
    watcher = add_user(node, "watcher", "read *")
    ada.commit_offsets("hers", "web.clicks", [1])
    assert [len(groups(user)["groups"]) for user in (ada, bob, watcher, node)] == [1, 0, 1, 1]
    replies = [
        user.post("/api/v1/groups/hers/reset", json={"to": "earliest"}) for user in (ada, bob, watcher, node)
    ]
    assert [reply.status_code for reply in replies] == [200, 404, 403, 200]


def test_a_reader_cannot_reset_the_group_in_which_a_mirror_keeps_its_place(node):
    node.produce("web.clicks", ["a", "b"])
    node.commit_offsets("tarn-mirror.old", "web.clicks", [1])
    secure(node)
    users = add_user(node, "ada", "admin web.*"), add_user(node, "watcher", "read *"), node
    replies = [user.post("/api/v1/groups/tarn-mirror.old/reset", json={"to": "latest"}) for user in users]
    assert [reply.status_code for reply in replies] == [404, 403, 200]
