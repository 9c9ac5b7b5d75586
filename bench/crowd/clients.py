"""Thousands of clients in one thread. They speak the protocols directly, since a stock client has threads."""

import asyncio
import json
import random
import struct
import subprocess
import time
from collections import Counter
from collections.abc import Sequence

from kafka.record.default_records import DefaultRecordBatchBuilder

from harness.node import Node
from workload import PROGRAMS

BATCH_RECORDS = 20
BATCH_EVERY_SECONDS = 2
BATCHES = 1000
PRODUCE, FETCH = (0, 3), (1, 4)  # the API's key, and a version

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]


def _make_batches() -> list[bytes]:
    command = [str(PROGRAMS / "generate"), str(BATCHES * BATCH_RECORDS), "1"]
    events = iter(subprocess.run(command, check=True, capture_output=True).stdout.splitlines())
    batches = []
    for _ in range(BATCHES):
        builder = DefaultRecordBatchBuilder(2, 0, False, -1, -1, -1, 1 << 20)
        for offset in range(BATCH_RECORDS):
            builder.append(offset, int(time.time() * 1000), None, next(events), [])
        batches.append(bytes(builder.build()))
    return batches


async def _connect(address: str) -> Connection:
    host, port = address.split(":")
    return await asyncio.open_connection(host, int(port))


async def _call(connection: Connection, api: tuple[int, int], head: bytes, topic: str, tail: bytes) -> int:
    """Asks about partition 0 of one topic, and gives the offset in the answer."""
    name = struct.pack(">ih", 1, len(topic)) + topic.encode() + struct.pack(">ii", 1, 0)
    request = struct.pack(">hhih", *api, 0, 0) + head + name + tail
    connection[1].write(struct.pack(">i", len(request)) + request)
    answer = await connection[0].readexactly(int.from_bytes(await connection[0].readexactly(4), "big"))
    code, offset = struct.unpack_from(">hq", answer, answer.index(name) + len(name))
    if code:
        raise RuntimeError(f"{topic}: Kafka error {code}")
    return int(offset)


class Crowd:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._batches = _make_batches()
        self._random = random.Random(1)
        self.sent: Counter[str] = Counter()
        self.acknowledged: Counter[str] = Counter()
        self.latencies: list[float] = []

    async def _produce(self, connection: Connection, topic: str) -> None:
        batch = self._random.choice(self._batches)
        self.sent[topic] += BATCH_RECORDS
        start = time.monotonic()
        head = struct.pack(">hhi", -1, -1, 30_000)
        await _call(connection, PRODUCE, head, topic, struct.pack(">i", len(batch)) + batch)
        self.latencies.append(time.monotonic() - start)
        self.acknowledged[topic] += BATCH_RECORDS

    async def fill(self, topics: Sequence[str]) -> None:
        """One batch for each."""
        connection = await _connect(self._node.kafka)
        for topic in topics:
            await self._produce(connection, topic)
        connection[1].close()

    async def producer(self, topic: str) -> None:
        connection = await _connect(self._node.kafka)
        due = time.monotonic() + self._random.random() * BATCH_EVERY_SECONDS
        while True:
            await asyncio.sleep(due - time.monotonic())
            await self._produce(connection, topic)
            due += BATCH_EVERY_SECONDS

    async def consumer(self, topic: str) -> None:
        connection, offset = await _connect(self._node.kafka), 0
        head = struct.pack(">iiiib", -1, 5000, 1, 1 << 20, 0)
        while True:
            offset = await _call(connection, FETCH, head, topic, struct.pack(">qi", offset, 1 << 20))

    async def watcher(self, topic: str) -> None:
        """Follows the topic's newest record by long polls over HTTP."""
        reader, writer = await _connect(self._node.http)
        offset = 0
        while True:
            path = f"/api/v1/tables/{topic}/records?offsets={offset}&limit=1&wait_ms=30000"
            writer.write(f"GET {path} HTTP/1.1\r\nHost: {self._node.http}\r\n\r\n".encode())
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            body = await reader.readexactly(int(headers.split(b"content-length:")[1].split()[0]))
            if not headers.startswith(b"http/1.1 200"):
                raise RuntimeError(f"{path}: {body!r}")
            offset = json.loads(body)["end"][0]
