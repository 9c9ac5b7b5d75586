"""Seeded transactions under kills, pauses, dropped responses and a failing disk show no anomaly."""

import contextlib
import copy
import itertools
import json
import os
import random
import resource
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from pyiceberg.exceptions import RESTError

from harness import wait_until
from harness.anomalies import APPENDED, KEYED, Checker, Fate, History, Poll, Send, Unit, View
from harness.node import TIMEOUT_SECONDS
from integration.kafka_wire import Wire, batch
from integration.transacting import Transactor, committed_records, stored_offset

PARTITIONS, KEYS = 2, 40
LANES = list(itertools.product((APPENDED, KEYED), range(PARTITIONS)))
SETTINGS = {"tarn.commit-interval": "300ms", "tarn.columns": "id long, v long"}
RETRIABLE = {6, 7, 15, 56, 88}
TIMEOUT_MS = 1500


class PatientWire(Wire):
    """Repeats a request until it gets its answer, and loses some answers on purpose."""

    def __init__(self, node, chance):
        self.node, self.chance, self.is_open = node, chance, False
        self.request = None

    def send(self, api, version, **fields):
        self.request = (api, version, fields)

    def receive(self, api, version):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while True:
            try:
                if not self.is_open:
                    Wire.__init__(self, self.node)
                    self.is_open = True
                Wire.send(self, api, version, **self.request[2])
                answer = Wire.receive(self, api, version)
                if self.chance.random() > 0.03:
                    return answer
            except OSError:
                assert time.monotonic() < deadline, "the node does not come back"
                time.sleep(0.02)
            self.socket.close()
            self.is_open = False


def insist(call, code_of=lambda code: code):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while (code := code_of(answer := call())) in RETRIABLE:
        assert time.monotonic() < deadline, f"error {code} does not pass"
        time.sleep(0.02)
    return answer


class Workload:
    def __init__(self, node, seed):
        self.node, self.seed = node, seed
        self.history = History()
        self.clock = itertools.count(1)  # also gives the values
        self.stopping = threading.Event()

    def new_unit(self, producer):
        unit = Unit(producer)
        self.history.units.append(unit)
        return unit

    def new_sends(self, unit, chance):
        topic, partition = lane = chance.choice(LANES)
        keys = [chance.randrange(partition, KEYS, PARTITIONS) for _ in range(chance.randint(1, 4))]
        sends = [Send(lane, key, next(self.clock)) for key in keys]
        unit.sends += sends
        return topic, partition, sends, [{"id": send.key, "v": send.value} for send in sends]

    def acknowledge(self, unit):
        unit.fate, unit.ended = Fate.COMMITTED, next(self.clock)

    def write(self, producer, unit, chance):
        topic, partition, sends, rows = self.new_sends(unit, chance)
        if insist(lambda: producer.add(topic, partition)[0]):
            return False
        if insist(lambda: producer.produce(topic, rows, partition)):
            return False
        for offset, send in enumerate(sends, producer.offset):
            send.offset = offset
        return True

    def read(self, wire, unit, positions, chance):
        topic, partition = lane = chance.choice(LANES)
        start = positions.get(lane, 0)
        answer = wire.fetch(topic, start, partitions=[partition], isolation_level=1, limit=4000)
        records, position = committed_records(answer)
        found = [(record.offset, json.loads(record.value)["v"]) for record in records]
        self.history.polls.append(Poll(lane, start, found))
        unit.reads += [value for _, value in found]
        positions[lane] = position or start

    def fill(self, producer, unit, positions, chance):
        for _ in range(chance.randint(1, 4)):
            if not self.write(producer, unit, chance):
                return False
            self.read(producer.wire, unit, positions, chance)
            time.sleep(chance.random() * 0.01)
        unit.position = next(self.clock)
        group = producer.name
        return not (
            insist(lambda: producer.add_offsets(group))
            or insist(lambda: producer.stage(group, APPENDED, unit.position))
        )

    def transact(self, name):
        chance = random.Random(f"{self.seed} {name}")
        wire, positions = PatientWire(self.node, chance), {}

        def start():
            producer = Transactor(self.node, name, TIMEOUT_MS, wire=wire)
            assert insist(producer.init) == 0
            return producer

        producer = start()
        while not self.stopping.is_set():
            unit = self.new_unit(name)
            is_filled = self.fill(producer, unit, positions, chance)
            [ending] = chance.choices(["commit", "abort", "zombie", "vanish", "stall"], [75, 14, 5, 5, 1])
            successor = start() if ending == "zombie" else None
            if ending == "zombie":
                self.write(producer, unit, chance)
            if ending == "stall":
                self.stopping.wait(TIMEOUT_MS / 1000 + 0.2)
            if ending == "vanish" and is_filled:
                # Its commit races with its successor, on another connection.
                unit.fate = Fate.UNKNOWN
                with contextlib.suppress(OSError), contextlib.closing(Wire(self.node)) as last:
                    last.send("EndTxn", 3, committed=True, **producer.identity())
                producer = start()
            else:
                commits = is_filled and ending != "abort"
                code = insist(lambda: producer.end(commits))  # noqa: B023
                if commits and code == 0:
                    self.acknowledge(unit)
                if code or not is_filled:
                    producer = successor or start()
            _, unit.position_after = insist(lambda: stored_offset(wire, name, APPENDED), lambda x: x[0])

    def produce_plainly(self):
        chance = random.Random(f"{self.seed} plain")
        wire, sequences = PatientWire(self.node, chance), dict.fromkeys(LANES, 0)
        answer = insist(lambda: wire.call("InitProducerId", 4, transactional_id=None), lambda x: x.error_code)
        while not self.stopping.wait(0.03):
            unit = self.new_unit("plain")
            topic, partition, sends, rows = self.new_sends(unit, chance)
            values = [json.dumps(row).encode() for row in rows]
            data = batch(
                *values, producer_id=answer.producer_id, epoch=0, sequence=sequences[topic, partition]
            )
            stored = insist(lambda: wire.produce(topic, data, partition=partition), lambda x: x.error_code)  # noqa: B023
            assert stored.error_code == 0
            sequences[topic, partition] += len(sends)
            for offset, send in enumerate(sends, stored.base_offset):
                send.offset = offset
            self.acknowledge(unit)

    def consume(self):
        """librdkafka, as it comes."""
        quick = {"reconnect.backoff.ms": 10, "reconnect.backoff.max.ms": 50, "fetch.error.backoff.ms": 10}
        consumer = self.node.consumer(settings={**quick, "enable.auto.commit": False, "log_level": 0})
        consumer.assign([TopicPartition(*lane, OFFSET_BEGINNING) for lane in LANES])
        polls = {lane: Poll(lane, 0, []) for lane in LANES}
        self.history.polls += polls.values()
        while not self.stopping.is_set():
            for message in consumer.consume(1000, 0.1):
                if not message.error():
                    record = (message.offset(), json.loads(message.value())["v"])
                    polls[message.topic(), message.partition()].records.append(record)
        consumer.close()

    def look(self):
        chance = random.Random(f"{self.seed} look")
        rows, offsets = {}, "0"
        while not self.stopping.wait(0.15):
            now = next(self.clock)
            with contextlib.suppress(requests.RequestException, RESTError):
                found = self.node.post(f"/api/v1/tables/{KEYED}/lookup", json=list(range(KEYS)))
                found.raise_for_status()
                self.history.views.append(View("look-up", KEYED, [r["v"] for r in found.json() if r], now))

                page = self.node.get(f"/api/v1/tables/{KEYED}__changelog/records?offsets={offsets}")
                page.raise_for_status()
                page = page.json()
                for record in page["records"]:
                    after = json.loads(record["value"])["after"]
                    rows[after["id"]] = after["v"]
                offsets = page["next"][0]
                if page["next"] == page["end"]:
                    self.history.views.append(View("changelog", KEYED, list(rows.values()), now))

                topic, warehouse = chance.choice([APPENDED, KEYED]), chance.choice(["live", "lake"])
                values = [row["v"] for row in self.node.rows(topic, warehouse, selected_fields=("v",))]
                self.history.views.append(
                    View(warehouse, topic, values, now if warehouse == "live" else None)
                )

    def disturb(self, fault, chance):
        node = self.node
        if fault == "kill":
            node.kill()
            node.start()
        elif fault == "pause":
            os.kill(node.pid, signal.SIGSTOP)
            time.sleep(chance.choice([0.2, 0.2, TIMEOUT_MS / 1000]))
            os.kill(node.pid, signal.SIGCONT)
        else:
            self.stop_files_growing()

    def stop_files_growing(self):
        """A node that cannot even undo a failed write exits, and is started again."""
        node = self.node
        size = max((node.data / "journal").glob("*.log")).stat().st_size
        limits = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (size + 4096, limits[1]))
        time.sleep(0.3)
        resource.prlimit(node.pid, resource.RLIMIT_FSIZE, limits)
        try:
            wire = Wire(node)
            insist(lambda: wire.call("InitProducerId", 4, transactional_id=None).error_code)
        except OSError:
            assert node.wait() == 1
            node.start()

    def drain(self):
        node, history = self.node, self.history
        wait_until(lambda: node.metrics()["tarn_transactions_open"] == 0)
        history.tables = {"live": {}, "lake": {}}
        for logs, level in ((history.committed, "read_committed"), (history.uncommitted, "read_uncommitted")):
            logs.update({lane: {} for lane in LANES})
            for topic in (APPENDED, KEYED):
                for message in node.consume(topic, {"isolation.level": level}):
                    logs[topic, message.partition()][message.offset()] = json.loads(message.value())["v"]
        for warehouse, table in history.tables.items():
            for topic in (APPENDED, KEYED):
                rows = node.rows(topic, warehouse)
                history.views.append(View(warehouse, topic, [row["v"] for row in rows], next(self.clock)))
                for row in rows:
                    table.setdefault((topic, row["_kafka"]["partition"]), {})[row["_kafka"]["offset"]] = row[
                        "v"
                    ]
                node.flush(topic)

    def run(self, rounds):
        self.node.create(APPENDED, SETTINGS, PARTITIONS)
        self.node.create(KEYED, {**SETTINGS, "tarn.key": "id"}, PARTITIONS)
        chance = random.Random(self.seed)
        faults = [fault for _ in range(rounds) for fault in chance.sample(["kill", "pause", "disk"], 3)]
        with ThreadPoolExecutor(8) as pool:
            clients = [pool.submit(self.transact, name) for name in "abc"]
            clients += [pool.submit(work) for work in (self.produce_plainly, self.consume, self.look)]

            def progress():
                for client in clients:
                    if client.done():
                        client.result()  # raises what ended it
                units = self.history.units
                return sum(unit.fate is Fate.COMMITTED and unit.producer != "plain" for unit in units)

            try:
                for fault in [*faults, None]:
                    goal = progress() + chance.randint(5, 15)
                    wait_until(lambda: progress() >= goal and self.history.views)  # noqa: B023
                    if fault:
                        self.disturb(fault, chance)
            finally:
                self.stopping.set()
            for client in clients:
                client.result()
        self.drain()
        return self.history


def committed_unit(history, topic):
    """The last that wrote to the topic more than once."""
    return next(
        unit
        for unit in reversed(history.units)
        if unit.fate is Fate.COMMITTED
        and unit.position
        and len([send for send in unit.sends if send.lane[0] == topic]) > 1
    )


def spoil(history, kind):
    """Makes the history show that anomaly."""
    unit = committed_unit(history, APPENDED)
    first, second = [send for send in unit.sends if send.lane[0] == APPENDED][:2]
    log = sorted(history.committed[first.lane].items())
    failed = next(s for u in history.units if u.fate is Fate.FAILED for s in u.sends if s.offset is not None)
    final = next(view for view in reversed(history.views) if view.topic == APPENDED)
    other = next(u for u in history.units if u.fate is Fate.COMMITTED and u is not unit)
    match kind:
        case "lost" | "torn transaction":
            del history.committed[first.lane][first.offset]
        case "duplicate":
            history.uncommitted[first.lane][10**9] = first.value
        case "conflict":
            history.polls.append(Poll(first.lane, first.offset, [(first.offset, second.value)]))
        case "send went back":
            unit.sends.append(first)
        case "poll went back":
            history.polls.append(Poll(first.lane, 0, [log[1], log[0]]))
        case "poll skipped":
            history.polls.append(Poll(first.lane, 0, [log[0], log[2]]))
        case "aborted read":
            history.polls.append(Poll(failed.lane, failed.offset, [(failed.offset, failed.value)]))
        case "torn offsets":
            unit.position_after = -1
        case "cycle":
            unit.reads.append(other.sends[0].value)
            other.reads.append(first.value)
        case "table differs":
            history.tables["lake"][KEYED, 0].popitem()
        case "table shows uncommitted":
            final.values.append(failed.value)
        case "table repeats":
            final.values.append(first.value)
        case "table shows a part":
            final.values.remove(first.value)
        case "table is stale":
            final.values.clear()


KINDS = [
    *["lost", "duplicate", "conflict", "send went back", "poll went back", "poll skipped", "aborted read"],
    *["torn transaction", "torn offsets", "cycle", "table differs", "table shows uncommitted"],
    *["table repeats", "table shows a part", "table is stale"],
]


def test_a_short_workload_shows_no_anomaly_and_the_checker_would_see_each(node):
    history = Workload(node, 1).run(rounds=2)
    assert Checker(history).anomalies() == []
    for kind in KINDS:
        spoilt = copy.deepcopy(history)
        spoil(spoilt, kind)
        assert kind in {found for found, _ in Checker(spoilt).anomalies()}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [2, 3, 4])
def test_a_long_workload_shows_no_anomaly(start_node, seed):
    node = start_node("--set", "journal.segment-bytes=64KiB")
    history = Workload(node, seed).run(rounds=10)
    assert Checker(history).anomalies() == []
    assert {unit.fate for unit in history.units} == set(Fate)
    assert {view.source for view in history.views} == {"live", "lake", "look-up", "changelog"}
