"""Apache Kafka's own console tools, on their default settings."""

import re

import pytest

from harness.clients import java_tool


@pytest.fixture
def tool(node):
    return lambda name, words, **options: java_tool(name, node.kafka, *words.split(), **options)


def test_topics_and_configs(tool):
    assert "Created topic t." in tool(
        "topics", "--create --topic t --partitions 2 --config retention.ms=9000"
    )
    tool("configs", "--alter --topic t --add-config tarn.evolve=false --delete-config retention.ms")
    assert "tarn.evolve=false" in tool("configs", "--describe --topic t")
    tool("topics", "--alter --topic t --partitions 3")
    assert re.search(r"PartitionCount: 3\s.*Configs: tarn.evolve=false\n", tool("topics", "--describe"))
    assert "num.partitions=1" in tool("configs", "--describe --entity-type brokers --all")
    tool("topics", "--delete --topic t")
    assert tool("topics", "--list").strip() == ""


def test_console_clients_and_groups(node, tool):
    tool("console-producer", "--topic t", stdin="one\ntwo\nthree\n")
    assert tool("console-consumer", "--topic t --group g --from-beginning --max-messages 2") == "one\ntwo\n"
    node.restart()
    assert re.search(r"g\s+t\s+0\s+2\s+3\s+1\s", tool("consumer-groups", "--describe --group g"))
    assert tool("get-offsets", "--topic t") == "t:0:3\n"
    tool("consumer-groups", "--reset-offsets --group g --topic t --to-offset 1 --execute")
    assert (
        tool(
            "console-consumer",
            "--topic t --group g --max-messages 1 --command-property group.protocol=consumer",
        )
        == "two\n"
    )
    assert tool("consumer-groups", "--list") == "g\n"
    assert "successful" in tool("consumer-groups", "--delete --group g")


def test_each_codec_both_ways(node, tool):
    """Java frames snappy, and states no sizes for lz4 and zstd, unlike librdkafka."""
    lines = [f"line {number} {'x' * 100}" for number in range(500)]
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        tool("console-producer", f"--topic t --compression-codec {codec}", stdin="\n".join(lines))
        node.produce("t", lines, {"compression.type": codec})
    expected = lines * 2 * len(codecs)
    assert [message.value().decode() for message in node.consume("t")] == expected
    printed = tool("console-consumer", f"--topic t --from-beginning --max-messages {len(expected)}")
    assert printed.splitlines() == expected


def test_perf_tools(tool):
    sent = tool("producer-perf-test", "--topic t --num-records 20000 --record-size 100 --throughput -1")
    assert "20000 records sent" in sent
    assert (
        tool("consumer-perf-test", "--topic t --num-records 20000").splitlines()[-1].split(", ")[4] == "20000"
    )
