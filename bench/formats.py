"""Compares the ingest of the same events as JSON, Avro and Protobuf. See docs/benchmarks.md."""

import argparse
import json
import subprocess
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import usage
from harness import Node
from harness.environment import ROOT
from harness.schemas import Proto, avro_writer, logical, record

# Name, Avro's type and Protobuf's. Those that can be null are optional in both.
FIELDS = [
    ("event_id", "string", "string"),
    ("at", logical("long", "timestamp-micros"), "google.protobuf.Timestamp"),
    ("user_id", ["null", "long"], "optional int64"),
    ("session_id", "string", "string"),
    ("action", "string", "string"),
    ("page", "string", "string"),
    ("referrer", ["null", "string"], "optional string"),
    ("country", "string", "string"),
    ("browser", "string", "string"),
    ("ip", "string", "string"),
    ("duration_ms", "int", "int32"),
    ("price", ["null", "double"], "optional double"),
    ("mobile", "boolean", "bool"),
]
PRODUCER = {"linger.ms": 20, "queue.buffering.max.messages": 10**7}


def encode_events(node: Node, count: int) -> dict[str, list[bytes]]:
    lines = subprocess.check_output([ROOT / "build/bench/generate", str(count), "1"]).splitlines()
    events = [json.loads(line) for line in lines]
    for event in events:
        event["at"] = datetime.fromisoformat(event["at"])
    write = avro_writer(node, record(**{name: avro for name, avro, _ in FIELDS}))
    fields = "".join(f"{kind} {name} = {number};" for number, (name, _, kind) in enumerate(FIELDS, 1))
    proto = Proto(
        node, f'syntax = "proto3"; import "google/protobuf/timestamp.proto"; message M {{{fields}}}'
    )
    message = proto.M
    return {
        "json": lines,
        "avro": [write(event) for event in events],
        "protobuf": [proto.frame(message(**event)) for event in events],
    }


def ingest(node: Node, topic: str, settings: dict[str, str], values: list[bytes]) -> float:
    """The node's CPU seconds from the first record to the commit, once the columns are there."""
    node.create(topic, settings)
    node.produce(topic, values[:1000])
    node.flush(topic)
    before = usage.cpu_seconds(node.pid)
    node.produce(topic, values[1000:], PRODUCER)
    node.flush(topic)
    seconds = usage.cpu_seconds(node.pid) - before
    found = node.sql(f"select count(country) as filled, count(_raw) + count(_rescued) as odd from {topic}")
    if found != [{"filled": len(values), "odd": 0}]:
        raise RuntimeError(f"{topic} has {found}")
    node.run("drop", topic, "--purge")
    return seconds


def compare(
    node: Node, kind: str, settings: dict[str, str], values: dict[str, list[bytes]], rounds: int
) -> None:
    seconds = dict.fromkeys(values, 0.0)
    for number in range(rounds):
        for name in values:
            seconds[name] += ingest(node, f"{kind}_{name}_{number}", settings, values[name])
    for name, encoded in values.items():
        rate = rounds * (len(encoded) - 1000) / seconds[name]
        size = sum(map(len, encoded)) / len(encoded)
        ratio = seconds["json"] / seconds[name]
        print(f"{kind:6} {name:8} {size:4.0f} bytes {rate:10,.0f} a CPU second, {ratio:.2f} times JSON's")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=500_000, help="in each round")
    parser.add_argument("--rounds", type=int, default=4, help="the formats take turns")
    options = parser.parse_args()
    with TemporaryDirectory(prefix="bench-", dir=ROOT / "build") as folder:
        node = Node(Path(folder), "--set", "tarn.maintenance=false")
        try:
            node.start()
            values = encode_events(node, options.records)
            compare(node, "append", {}, values, options.rounds)
            compare(
                node, "keyed", {"tarn.key": "event_id", "tarn.changelog": "false"}, values, options.rounds
            )
        finally:
            node.close()


if __name__ == "__main__":
    main()
