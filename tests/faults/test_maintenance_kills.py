"""Every task at once under traffic, while workers and the node are killed."""

import json
import os
import random
import signal
import time
from contextlib import suppress

import pytest

from harness import wait_until
from harness.files import make_old, named_files, stored_files

SETTINGS = {
    "tarn.key": "id",
    "tarn.sequence": "v",
    "tarn.columns": "id long, v long, at date",
    "tarn.partition-by": "bucket(3, id)",
    "tarn.event-time": "at",
    "tarn.ttl": "1s",
    "tarn.max-snapshots": "4",
    "tarn.commit-interval": "100ms",
}
OLD, YOUNG = "2000-01-01", "2999-01-01"
ROUNDS = 100


def versions(rows):
    return sorted((row["id"], row["v"]) for row in rows)


@pytest.mark.slow
@pytest.mark.parametrize("version", ["2", "3"])
def test_no_row_and_no_needed_file_is_lost(start_node, version):
    node = start_node("--set", "live.lease=2s", "--set", "jobs.cpu-percent=200")
    node.create("t", SETTINGS | {"format-version": version})
    chance = random.Random(version)
    model = {}
    for number in range(ROUNDS):
        rows = [
            {"id": key, "v": number, "at": OLD if chance.random() < 0.2 else YOUNG}
            for key in chance.sample(range(300), 20)
        ]
        assert node.post("/api/v1/tables/t/records", data="\n".join(map(json.dumps, rows))).ok
        node.flush("t")
        model |= {row["id"]: row for row in rows}
        time.sleep(0.05)
        if number == ROUNDS // 5:
            table = node.table("t", "lake")
            tagged = versions(row for row in model.values() if row["at"] == YOUNG)
            table.manage_snapshots().create_tag(table.current_snapshot().snapshot_id, "early").commit()
        if number % 40 == 39:
            node.restart()
        if chance.random() < 0.3 and node.get("/api/v1/jobs/t").json()["state"] == "running":
            for pid in node.workers():
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def is_settled():
        make_old(*stored_files(node.table("t", "lake")))
        node.run("compact", "t")
        table = node.table("t", "lake")
        return {file for file in stored_files(table) if file.suffix != ".tombstones"} == named_files(table)

    node.run("jobs", "pause", "t")
    wait_until(is_settled)
    expected = versions(row for row in model.values() if row["at"] == YOUNG)
    assert versions(node.sql("SELECT id, v FROM t")) == expected
    assert (
        versions(filter(None, node.post("/api/v1/tables/t/lookup", json=list(range(300))).json())) == expected
    )
    assert versions(node.sql(f"SELECT id, v FROM t WHERE \"at\" = '{YOUNG}'", "--tag", "early")) == tagged
    assert len(node.table("t", "lake").snapshots()) <= 5
    replayed = {}
    for message in node.consume("t__changelog"):
        change = json.loads(message.value())
        replayed[(change["after"] or change["before"])["id"]] = change["after"]
    assert versions(filter(None, replayed.values())) == expected
    assert [line for line in node.log().splitlines() if "failed at" in line and "worker" not in line] == []
