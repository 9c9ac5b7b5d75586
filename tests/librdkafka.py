"""Runs librdkafka's integration tests against tarn and Apache Kafka: `make test-librdkafka`.

Prints a row for each test, and fails if tarn fails one that Kafka passes and that is not in UNCLAIMED.
It runs in a network namespace of its own, because some of the tests dial fixed ports.
"""

import argparse
import itertools
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from harness.clients import JAVA_QUICK_START, run_command
from harness.environment import CACHE, isolate, jars
from harness.kafka import Kafka
from harness.node import Node

SOURCE = CACHE / "source" / "librdkafka"
TEST_SECONDS = 900
BROKERS = ("tarn", "kafka")
LONGEST = {"0045", "0052", "0077", "0098", "0113"}
# Quick mode would leave nothing of these, and still report most as passed.
NEVER_QUICK = {"0018", "0019", "0022", "0026", "0045", "0055", "0061", "0082", "0102", "0122", "0132", "0137"}
ADMIN = "0081_admin"
PASSED, RETRIED, FAILED, NOT_APPLICABLE = "passed", "passed at the second try", "failed", "not applicable"
TOOLS = {
    # Kafka 4's tool refuses segments under 1 MiB before it asks the broker.
    "kafka-topics.sh": 'org.apache.kafka.tools.TopicCommand "${@/#segment.bytes=*/segment.bytes=1048576}"',
    "kafka-acls.sh": 'org.apache.kafka.tools.AclCommand "$@"',
    "kafka-run-class.sh": '"$@"',
}
EDITS = [
    # A single Kafka broker refuses the three replicas that some tests ask for.
    (
        "tests/test.c",
        "_new(topicname, partition_cnt, replication_factor,",
        "_new(topicname, partition_cnt, 1,",
    ),
    # A barrier in a partition's own queue keeps it alive once it is deleted, and rd_kafka_destroy hangs.
    (
        "src/rdkafka_partition.c",
        "rko_rktp         = rd_kafka_toppar_keep(rktp);",
        "rko_rktp = rktp->rktp_fetchq->rkq_fwdq ? rd_kafka_toppar_keep(rktp) : NULL;",
    ),
]
KAFKA_SETTINGS = {
    "log.cleaner.backoff.ms": 1000,
    "group.initial.rebalance.delay.ms": 3000,  # its default, on which 0113 counts
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found": "true",
}

# What these need, tarn does not claim.
UNCLAIMED = {
    "0052_msg_timestamps": "message formats 0 and 1",
    "0077_compaction": "compaction before delete.retention.ms",
    "0081_admin/AlterConfigs": "changing a broker's configs",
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
    version: str = "3.4.0"  # of the broker, as the test is told
    is_quick: bool = True

    def __str__(self) -> str:
        return f"{self.test}/{self.part}" if self.part else self.test


def build() -> None:
    sources = sorted((SOURCE / "tests" / "java").glob("*.java"))
    if not all(source.with_suffix(".class").exists() for source in sources):
        run_command(
            ["javac", "-proc:none", "-cp", f"{jars('kafka-tools')}/*", *map(str, sources)], timeout=300
        )
    is_built = (SOURCE / "tests" / "test-runner").exists()
    for name, old, new in EDITS:
        path = SOURCE / name
        if new not in (text := path.read_text()):
            assert old in text, f"{path} is of another version, and lacks: {old}"
            path.write_text(text.replace(old, new))
            is_built = False
    if is_built:
        return
    print("building librdkafka's tests", file=sys.stderr)
    make = f"make -j{os.cpu_count()}"
    script = f"./configure --disable-gssapi --disable-curl --disable-optimization && {make} libs"
    run_command(["sh", "-c", f'cd "$0" && {script} && {make} -C tests build', str(SOURCE)], timeout=1800)


def cases() -> list[Case]:
    """Those that need a broker. Two are run in parts, so that one failure hides no other."""
    found = [Case("0109_auto_create_topics", "NoAcls", "default", version="2.0.0")]
    table = (
        (SOURCE / "tests" / "test.c").read_text().partition("struct test tests[]")[2].partition("{NULL}")[0]
    )
    for entry in table.split("_TEST(")[1:]:
        if "TEST_F_LOCAL" in entry or "TEST_F_MANUAL" in entry:
            continue
        name = entry.partition(",")[0].strip()
        admin = (SOURCE / "tests" / "0081-admin.c").read_text() if name == ADMIN else ""
        parts = dict.fromkeys(re.findall(r"^\s+do_test_(?!apis|acls_count)(\w+)\(", admin, re.MULTILINE)) or [
            ""
        ]
        found += [
            Case(name, part, "noautocreate" if "noautocreate" in entry else "default") for part in parts
        ]
    return sorted(found)


@contextmanager
def broker(name: str, scenario: str, folder: Path):
    settings = {"num.partitions": 4, "auto.create.topics.enable": str(scenario == "default").lower()}
    if name == "kafka":
        with Kafka(folder, settings | KAFKA_SETTINGS, heap_mib=1024) as kafka:
            yield kafka.kafka
        return
    node = Node(folder, *(word for pair in settings.items() for word in ("--set", "{}={}".format(*pair))))
    node.start()
    try:
        yield node.kafka
    finally:
        node.close()


def prepare(folder: Path, address: str) -> dict[str, str]:
    """The variables by which the tests find the broker, and Kafka's tools."""
    (folder / "test.conf").write_text(f"bootstrap.servers={address}\ntest.timeout.multiplier=3\n")
    java = shlex.join(["java", *JAVA_QUICK_START])
    (folder / "bin").mkdir()
    for name, script in TOOLS.items():
        tool = folder / "bin" / name
        tool.write_text(f"#!/bin/bash\nCLASSPATH+=:$JARS exec {java} {script}\n")
        tool.chmod(0o755)
    (folder / "tests").mkdir()
    for needed in ("src", "tests/java"):
        (folder / needed).symlink_to(SOURCE / needed)
    return {
        "RDKAFKA_TEST_CONF": str(folder / "test.conf"),
        "KAFKA_PATH": str(folder),
        "JARS": f"{jars('kafka-tools')}/*",
        "BROKERS": address,
        "LD_LIBRARY_PATH": f"{SOURCE}/src:{SOURCE}/src-cpp",
    }


def run(case: Case, folder: Path, variables: dict[str, str], attempt: int) -> str:
    subtest = {"SUBTESTS": f"do_test_{case.part}:"} if case.test == ADMIN else {}
    choice = {"TESTS": case.test[:4], "TEST_KAFKA_VERSION": case.version} | subtest
    log = folder / f"{case.test}{case.part}-{attempt}.log"
    command = ["timeout", str(TEST_SECONDS), SOURCE / "tests" / "test-runner", "-L", "-s", case.scenario]
    command += ["-Q"] if case.is_quick and case.test[:4] not in NEVER_QUICK else []
    with log.open("w") as out:
        streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
        subprocess.run(command, cwd=folder / "tests", env=os.environ | variables | choice, **streams)
    text = re.sub(r"\x1b\[[0-9;]*m", "", log.read_text(errors="replace"))
    verdicts = re.findall(rf"\| {case.test} +\| +(\w+) \|", text)[-1:]
    if verdicts == ["SKIPPED"] or (verdicts == ["PASSED"] and subtest and ": PASS" not in text):
        return NOT_APPLICABLE
    return PASSED if verdicts == ["PASSED"] else FAILED


def run_twice(case: Case, folder: Path, variables: dict[str, str]) -> str:
    """Many tests have time limits, or expect a broker to be done when it has answered."""
    verdict = run(case, folder, variables, 1)
    return RETRIED if verdict == FAILED and run(case, folder, variables, 2) == PASSED else verdict


def run_all(chosen: list[Case], folder: Path, parallel: int) -> list[dict[Case, str]]:
    """Gives tarn's verdicts and Kafka's. All brokers start first, while the machine is calm."""
    with ExitStack() as stack:
        places = {}
        for name, scenario in itertools.product(BROKERS, {case.scenario for case in chosen}):
            place = folder / f"{name}-{scenario}"
            places[name, scenario] = place, prepare(place, stack.enter_context(broker(name, scenario, place)))
        order = sorted(chosen, key=lambda case: case.test[:4] not in LONGEST)
        tasks = []
        for name in BROKERS:
            pool = stack.enter_context(ThreadPoolExecutor(parallel))
            tasks.append({case: pool.submit(run_twice, case, *places[name, case.scenario]) for case in order})
        return [{case: task.result() for case, task in each.items()} for each in tasks]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", default="", help="a pattern that their names must match")
    parser.add_argument("--parallel", type=int, default=6, help="tests at a time on each broker")
    parser.add_argument("--full", action="store_true", help="also the parts that quick mode leaves out")
    options = parser.parse_args()
    isolate()
    build()
    chosen = [
        case._replace(is_quick=not options.full) for case in cases() if re.search(options.tests, str(case))
    ]
    folder = Path(tempfile.mkdtemp(prefix="librdkafka-"))
    tarn, kafka = run_all(chosen, folder, options.parallel)

    print("| test | tarn | Apache Kafka | needs |\n|---|---|---|---|")
    for case in chosen:
        print(f"| {case} | {tarn[case]} | {kafka[case]} | {UNCLAIMED.get(str(case), '')} |")
    for name, results in (("tarn", tarn), ("Apache Kafka", kafka)):
        print(f"{name}: {dict(Counter(results.values()))}")
    print(f"The logs are in {folder}.")
    faults = [str(case) for case in chosen if tarn[case] == FAILED and kafka[case] != FAILED]
    return int(PASSED not in tarn.values() or any(name not in UNCLAIMED for name in faults))


if __name__ == "__main__":
    sys.exit(main())
