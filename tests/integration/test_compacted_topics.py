"""When a topic with cleanup.policy=compact loses its old records, and the warning if it never does."""

import pytest

from harness.replay import create, expire, offsets

COMPACT = {"cleanup.policy": "compact"}
RECORDS = [("a", "1"), ("b", "2"), ("a", "3")]


def values(node, topic):
    return [message.value() for message in node.consume(topic)]


def test_the_lags_bound_when_old_values_go(start_node):
    node = start_node("--set", "tarn.table=false")
    soon = {"retention.ms": "-1", "max.compaction.lag.ms": "1"}
    kept = {
        "least": COMPACT | {"min.compaction.lag.ms": "1h"},
        "tombstones": COMPACT | soon | {"delete.retention.ms": "1h"},
        "uncompacted": soon | {"tarn.table": "true"},
    }
    both = {"cleanup.policy": "compact,delete", "tarn.table": "true"}
    compacted = {
        "most": COMPACT | soon,
        "both": both | soon,
        "expired": both | {"min.compaction.lag.ms": "1h"},
    }
    for topic, configs in (kept | compacted).items():
        create(node, topic, configs)
        node.produce(topic, RECORDS)
        node.flush(topic)
    expire(node, *compacted)
    for topic in compacted:
        assert values(node, topic) == [b"2", b"3"], topic
    assert offsets(node, "uncompacted")[0].get("exact_start", 0) == 0
    for topic in kept:
        assert values(node, topic) == [b"1", b"2", b"3"], topic
    assert "not compacted" not in node.log()


@pytest.mark.parametrize(
    ("setting", "cause", "remedy"),
    [
        ("tarn.table=false", "plain stream", "cleanup.policy=compact,delete"),
        ("tarn.key=id", "keyed by columns", "cleanup.policy=delete"),
        ("tarn.replay=false", "tarn.replay=false", "tarn.replay=true"),
        ("retention.ms=-1", "no setting limits", "max.compaction.lag.ms=7d"),
    ],
)
def test_a_topic_that_will_never_be_compacted_gets_a_warning(node, setting, cause, remedy):
    assert cause in node.cli("create", "t", "--set", "cleanup.policy=compact", "--set", setting).stderr
    assert cause in node.cli("alter", "t", "--set", "max.message.bytes=1000").stderr
    assert cause in node.run("describe", "t").partition("Warning")[2]
    assert cause in node.run("tables")
    assert node.log().count('topic "t" is not compacted') == 1
    assert node.cli("alter", "t", "--set", remedy).stderr == ""
    assert "Warning" not in node.run("describe", "t")


def test_a_topic_with_rows_cannot_become_compacted(node):
    node.produce("t", RECORDS)
    refusal = node.cli("alter", "t", "--set", "cleanup.policy=compact", status=1).stderr
    assert "cannot become compacted" in refusal
