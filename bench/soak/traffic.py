"""The soak's tables and jobs, and the Kafka clients that write and read them."""

import subprocess
import threading
import time
from dataclasses import dataclass

from harness.node import Node
from workload import PROGRAMS

PARTITIONS = 4
KEYS = 200_000
TTL = "tarn.ttl=4m"
# Short enough that everything is being removed as fast as it is made after about seven minutes.
NODE_SETTINGS = [
    "journal.hot-bytes=1GiB",
    "retention.ms=3m",
    "history.expire.max-snapshot-age-ms=2m",
    "live.lease=1m",
    "write.metadata.previous-versions-max=20",
    "write.target-file-size-bytes=64MiB",
    "tarn.commit-interval=10s",
]
CLICKS, PAYMENTS, ORDERS = "soak.clicks", "soak.payments", "soak.orders"
PIPED, VIEW = "soak.piped", "soak.by_country"


@dataclass(frozen=True)
class Share:
    percent: int
    keys: int = 0
    transacts: bool = False


SHARES = {CLICKS: Share(84), PAYMENTS: Share(6, transacts=True), ORDERS: Share(10, keys=KEYS)}


def define(node: Node) -> None:
    common = ["--partitions", str(PARTITIONS), "--set"]
    for topic in (CLICKS, PAYMENTS):
        node.run("create", topic, *common, "tarn.columns=seq long, country string", "--set", TTL)
    node.run("create", ORDERS, *common, "tarn.columns=id long, seq long", "--key", "id")
    query = f"SELECT seq, lower(country) AS country FROM {PAYMENTS}"
    node.run("pipeline", "pipe", "--from", PAYMENTS, "--into", PIPED, "--sql", query, "--set", TTL)
    query = f"SELECT country, count(*) AS n FROM {PAYMENTS} WHERE country IS NOT NULL GROUP BY ALL"
    node.run("view", VIEW, "--materialized", "--sql", query)


def limit_changelogs(node: Node) -> None:
    for table in node.get("/api/v1/tables").json()["tables"]:
        if table["changelog"]:
            node.run("alter", table["changelog"], "--set", TTL)


class Sender:
    """Every record of `topic` whose number is below `acknowledged` has been acknowledged."""

    def __init__(self, node: Node, topic: str, total_rate: int, seconds: int) -> None:
        share = SHARES[topic]
        self.rate = total_rate * share.percent // 100
        self.records = self.rate * seconds
        self.acknowledged = 0
        self.most_behind_seconds = 0.0
        numbers = (PARTITIONS, self.records, self.rate, share.keys, int(share.transacts))
        command = [str(word) for word in (PROGRAMS / "soak/paced", node.kafka, topic, *numbers)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self.process.stdout
        start = None
        for line in self.process.stdout:
            start = start or time.monotonic()
            behind = time.monotonic() - start - self.acknowledged / self.rate
            self.most_behind_seconds = max(self.most_behind_seconds, behind)
            self.acknowledged = int(line)


def start_group(node: Node, topic: str, records: int) -> subprocess.Popen[str]:
    command = (PROGRAMS / "soak/members", node.kafka, topic, PARTITIONS, records)
    return subprocess.Popen([str(word) for word in command], text=True)
