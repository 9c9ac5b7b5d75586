"""Runs librdkafka's integration tests against tarn and Apache Kafka: `make test-librdkafka`.

Prints a row for each test, and fails if tarn fails one that Kafka passes and that is not in UNCLAIMED.
It runs in a network namespace of its own, because some of the tests dial fixed ports.
"""

import argparse
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import CACHE, isolate, jars
from harness.kafka import Kafka
from harness.node import Node

SOURCE = CACHE / "source" / "librdkafka"
TEST_SECONDS = 400
PASSED, FAILED, NOT_APPLICABLE = "passed", "failed", "not applicable"

# What these need, tarn does not claim.
UNCLAIMED = {
    "0052_msg_timestamps": "message formats 0 and 1",
    "0077_compaction": "segment.bytes under 1 MiB",
    "0081_admin/AlterConfigs": "changing a broker's configs",
    "0081_admin/CreateTopics": "refusing unknown configs, which tarn keeps as table properties",
    "0081_admin/CreateAcls": "ACLs",
    "0081_admin/DescribeAcls": "ACLs",
    "0081_admin/DeleteAcls": "ACLs",
    "0109_auto_create_topics": "ACLs",
    "0115_producer_auth": "ACLs",
    "0119_consumer_auth": "ACLs",
}


class Case(NamedTuple):
    test: str
    part: str
    scenario: str

    def __str__(self) -> str:
        return f"{self.test}/{self.part}" if self.part else self.test


def build() -> None:
    if (SOURCE / "tests" / "test-runner").exists():
        return
    print("building librdkafka's tests", file=sys.stderr)
    make = f"make -j{os.cpu_count()}"
    script = f"./configure --disable-gssapi --disable-curl --disable-optimization && {make} libs"
    run_command(["sh", "-c", f'cd "$0" && {script} && {make} -C tests build', str(SOURCE)], timeout=1800)


def cases() -> list[Case]:
    """Those that need a broker. The admin test is run in parts, so that one failure hides no other."""
    found = []
    table = (
        (SOURCE / "tests" / "test.c").read_text().partition("struct test tests[]")[2].partition("{NULL}")[0]
    )
    for entry in table.split("_TEST(")[1:]:
        if "TEST_F_LOCAL" in entry or "TEST_F_MANUAL" in entry:
            continue
        name = entry.partition(",")[0].strip()
        admin = (SOURCE / "tests" / "0081-admin.c").read_text() if name == "0081_admin" else ""
        parts = dict.fromkeys(re.findall(r"^\s+do_test_(?!apis|acls_count)(\w+)\(", admin, re.MULTILINE)) or [
            ""
        ]
        found += [
            Case(name, part, "noautocreate" if "noautocreate" in entry else "default") for part in parts
        ]
    return found


@contextmanager
def broker(name: str, scenario: str, folder: Path):
    settings = {"num.partitions": 4, "auto.create.topics.enable": str(scenario == "default").lower()}
    if name == "kafka":
        with Kafka(folder, settings | {"log.cleaner.backoff.ms": 1000}, heap_mib=1024) as kafka:
            yield kafka.kafka
        return
    node = Node(folder, *(word for pair in settings.items() for word in ("--set", "{}={}".format(*pair))))
    node.start()
    try:
        yield node.kafka
    finally:
        node.close()


def prepare(folder: Path, address: str) -> dict[str, str]:
    """The variables by which the tests find the broker, and Kafka's tool for topics."""
    (folder / "test.conf").write_text(f"bootstrap.servers={address}\ntest.timeout.multiplier=3\n")
    tool = folder / "bin" / "kafka-topics.sh"
    tool.parent.mkdir()
    java = [
        "java",
        *JAVA_QUICK_START,
        "-cp",
        f"{jars('kafka-tools')}/*",
        "org.apache.kafka.tools.TopicCommand",
    ]
    tool.write_text(f'#!/bin/sh\nexec {shlex.join(java)} "$@"\n')
    tool.chmod(0o755)
    return {
        "RDKAFKA_TEST_CONF": str(folder / "test.conf"),
        "KAFKA_PATH": str(folder),
        "BROKERS": address,
        "TEST_KAFKA_VERSION": "3.4.0",
        "LD_LIBRARY_PATH": f"{SOURCE}/src:{SOURCE}/src-cpp",
    }


def run(case: Case, folder: Path, variables: dict[str, str]) -> str:
    choice = {"TESTS": case.test[:4]} | ({"SUBTESTS": f"do_test_{case.part}:"} if case.part else {})
    log = folder / f"{case.test}{case.part}.log"
    with log.open("w") as out:
        command = [
            "timeout",
            str(TEST_SECONDS),
            SOURCE / "tests" / "test-runner",
            "-Q",
            "-L",
            "-s",
            case.scenario,
        ]
        environment = os.environ | variables | choice
        subprocess.run(command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=out, stderr=out)
    text = re.sub(r"\x1b\[[0-9;]*m", "", log.read_text(errors="replace"))
    verdicts = re.findall(rf"\| {case.test} +\| +(\w+) \|", text)[-1:]
    if verdicts == ["SKIPPED"] or (verdicts == ["PASSED"] and case.part and ": PASS" not in text):
        return NOT_APPLICABLE
    return PASSED if verdicts == ["PASSED"] else FAILED


def run_all(name: str, chosen: list[Case], folder: Path, parallel: int) -> dict[Case, str]:
    results = {}
    for scenario in sorted({case.scenario for case in chosen}):
        place = folder / f"{name}-{scenario}"
        with broker(name, scenario, place) as address, ThreadPoolExecutor(parallel) as pool:
            variables = prepare(place, address)
            tasks = {
                case: pool.submit(run, case, place, variables) for case in chosen if case.scenario == scenario
            }
            results |= {case: task.result() for case, task in tasks.items()}
    return results


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", default="", help="a pattern that their names must match")
    parser.add_argument("--parallel", type=int, default=8, help="tests at a time on each broker")
    options = parser.parse_args()
    isolate()
    build()
    chosen = [case for case in cases() if re.search(options.tests, str(case))]
    folder = Path(tempfile.mkdtemp(prefix="librdkafka-"))
    with ThreadPoolExecutor() as pool:
        tarn, kafka = pool.map(
            lambda name: run_all(name, chosen, folder, options.parallel), ("tarn", "kafka")
        )

    print("| test | tarn | Apache Kafka | needs |\n|---|---|---|---|")
    for case in chosen:
        print(f"| {case} | {tarn[case]} | {kafka[case]} | {UNCLAIMED.get(str(case), '')} |")
    for name, results in (("tarn", tarn), ("Apache Kafka", kafka)):
        print(f"{name}: {dict(Counter(results.values()))}")
    print(f"The logs are in {folder}.")
    faults = [str(case) for case in chosen if tarn[case] == FAILED and kafka[case] == PASSED]
    return int(PASSED not in tarn.values() or any(name not in UNCLAIMED for name in faults))


if __name__ == "__main__":
    sys.exit(main())
