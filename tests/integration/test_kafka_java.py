"""Apache Kafka's own console tools, on their default settings."""

import json
import re
from contextlib import closing

import pytest

from harness.clients import java_tool
from harness.node import TIMEOUT_SECONDS


@pytest.fixture
def tool(node):
    return lambda name, words, **options: java_tool(name, node.kafka, *words.split(), **options)


@pytest.mark.slow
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


@pytest.mark.slow
def test_deleted_records_stay_deleted_and_keep_their_rows(node, tool, tmp_path):
    node.create("t", partitions=2)
    for partition in (0, 1):
        node.produce("t", [{"n": n} for n in range(5)], partition=partition)
    cuts = [{"topic": "t", "partition": 0, "offset": 3}, {"topic": "t", "partition": 1, "offset": -1}]
    (tmp_path / "cuts.json").write_text(json.dumps({"version": 1, "partitions": cuts}))
    printed = tool("delete-records", f"--offset-json-file {tmp_path}/cuts.json")
    assert sorted(re.findall(r"t-(\d)\s+low_watermark: (\d)", printed)) == [("0", "3"), ("1", "5")]
    node.restart()
    assert tool("get-offsets", "--topic t --time earliest") == "t:0:3\nt:1:5\n"
    assert [(message.partition(), message.offset()) for message in node.consume("t")] == [(0, 3), (0, 4)]
    assert len(node.rows("t")) == 10


@pytest.mark.slow
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_running_group_is_described_and_only_a_stopped_one_is_reset(node, tool, protocol):
    def group(words):
        return tool("consumer-groups", f"--group g {words}")

    def reset(words):
        return re.findall(r"g\s+t\s+0\s+(\d+)", group(f"--reset-offsets --topic t {words}"))

    for second in range(5):
        node.produce("t", ["x"], timestamp=1_700_000_000_000 + second * 1000)
    settings = {"group.protocol": protocol, "client.id": "reader", "enable.auto.commit": False}
    with closing(node.consumer("g", settings)) as consumer:
        consumer.subscribe(["t"])
        consumer.commit(consumer.poll(TIMEOUT_SECONDS), asynchronous=False)
        assert re.search(r"g\s+t\s+0\s+1\s+5\s+4\s+\S+\s+/127.0.0.1\s+reader", group("--describe"))
        assert re.search(r"reader\s+1\s.*t:0", group("--describe --members --verbose"))
        assert re.search(r"Stable\s+1", group("--describe --state"))
        assert reset("--to-latest --execute") == []
    assert reset("--shift-by 2 --dry-run") == ["3"]
    assert reset("--to-datetime 2023-11-14T22:13:21.500Z --execute") == ["2"]
    assert re.search(r"g\s+t\s+0\s+2\s+5\s+3\s", group("--describe"))
    assert "Successful" in group("--delete-offsets --topic t")
    assert tool("consumer-groups", "--list") == ""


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


@pytest.mark.slow
def test_perf_tools(tool):
    sent = tool("producer-perf-test", "--topic t --num-records 20000 --record-size 100 --throughput -1")
    assert "20000 records sent" in sent
    assert (
        tool("consumer-perf-test", "--topic t --num-records 20000").splitlines()[-1].split(", ")[4] == "20000"
    )
