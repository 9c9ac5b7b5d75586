"""One set of table settings behind three doors: Kafka's configs, Iceberg's properties and the commands."""

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ConfigSource


def configs(node, topic):
    """Each config's value and source, as Kafka describes them."""
    admin = node.admin()
    resource = ConfigResource("topic", topic)
    entries = admin.describe_configs([resource])[resource].result(10)
    return {name: (entry.value, ConfigSource(entry.source)) for name, entry in entries.items()}


def alter(node, topic, name, value):
    operation = AlterConfigOpType.DELETE if value is None else AlterConfigOpType.SET
    entry = ConfigEntry(name, value, incremental_operation=operation)
    resource = ConfigResource("topic", topic, incremental_configs=[entry])
    admin = node.admin()
    admin.incremental_alter_configs([resource])[resource].result(10)


def test_a_setting_from_one_door_shows_in_the_others(node):
    node.create("t", {"write.target-file-size-bytes": "64MiB", "team": "maps", "segment.ms": "1000"})
    node.run("alter", "t", "--set", "retention.ms=1d")
    alter(node, "t", "tarn.evolve", "FALSE")
    alter(node, "t", "segment.ms", None)
    node.restart()
    expected = {
        "write.target-file-size-bytes": "67108864",
        "team": "maps",
        "retention.ms": "86400000",
        "tarn.evolve": "false",
    }
    described = configs(node, "t")
    own = {
        name: value for name, (value, source) in described.items() if source.name == "DYNAMIC_TOPIC_CONFIG"
    }
    assert own == expected
    assert described["segment.ms"] == ("604800000", ConfigSource.DEFAULT_CONFIG)
    assert node.table("t", "lake").properties.items() >= expected.items()
    assert "segment.ms" not in node.table("t", "lake").properties


def test_creating_the_same_definition_again_does_nothing(node):
    for _ in range(2):
        node.run("create", "t", "--set", "retention.ms=1d", "--set", "tarn.evolve=TRUE")
    assert configs(node, "t")["retention.ms"][0] == "86400000"


def test_node_defaults_follow_the_node_but_never_reshape_a_table(start_node):
    node = start_node("--set", "retention.ms=1h", "--set", "tarn.columns=id int")
    node.create("t")
    assert configs(node, "t")["retention.ms"] == ("3600000", ConfigSource.STATIC_BROKER_CONFIG)
    node.stop()
    node.flags = ["--set", "retention.ms=2h", "--set", "tarn.columns=id string"]
    node.start()
    described = configs(node, "t")
    assert (described["retention.ms"][0], described["tarn.columns"][0]) == ("7200000", "id int")
    node.produce("t", [{"id": "7"}])
    assert [row["id"] for row in node.rows("t")] == [7]


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("tarn.comit-interval", "1s", '"tarn.commit-interval"'),
        ("tarn.format", "jsn", '"json"'),
        ("tarn.time-zone", "America/New York", '"America/New_York"'),
        ("retention.ms", "-5", "-1"),
        ("write.data.path", "/x", "this version does not"),
        ("tarn.sequence", "version", "tarn.key"),
    ],
)
def test_every_door_refuses_a_bad_setting_with_the_remedy(node, name, value, words):
    node.create("there")
    before = configs(node, "there")
    for attempt in (lambda: node.create("new", {name: value}), lambda: alter(node, "there", name, value)):
        with pytest.raises(KafkaException) as caught:
            attempt()
        assert caught.value.args[0].name() == "INVALID_CONFIG"
        assert words in caught.value.args[0].str()
    for command in (("create", "new"), ("alter", "there")):
        done = node.cli(*command, "--set", f"{name}={value}", status=None)
        assert done.returncode != 0
        assert words in done.stderr
    assert configs(node, "there") == before
    assert node.catalog("lake").list_tables("default") == [("default", "there")]


def test_topic_names_become_table_names(node):
    longest = "n" * 249
    for topic in ("web.Page-views.v2", longest):
        node.produce(topic, [{"n": 1}])
        assert [row["n"] for row in node.rows(topic)] == [1]
    assert node.catalog("lake").list_tables("web") == [("web", "Page-views_v2")]
    for topic in ("web.page-views_V2", "WEB.other", ".hidden", "t__dead_letters", longest + "n"):
        with pytest.raises(KafkaException):
            node.create(topic)
