"""Classic groups' members outlast a restart of the node, and those that were replaced stay so."""

import resource
from contextlib import contextmanager

import pytest
from confluent_kafka import Consumer

from harness import wait_until
from integration.kafka_wire import Wire
from integration.transacting import Transactor, stored_offset

NOT_AVAILABLE, ILLEGAL_GENERATION, UNKNOWN_MEMBER, REBALANCING, FENCED = 15, 22, 25, 27, 82


class Reader:
    """A librdkafka consumer that notes its callbacks."""

    def __init__(self, node, settings):
        base = {"bootstrap.servers": node.kafka, "group.id": "g", "auto.offset.reset": "earliest"}
        quick = {"heartbeat.interval.ms": 100, "reconnect.backoff.max.ms": 200, "log_level": 0}
        self.consumer = Consumer(base | quick | {"enable.auto.commit": False} | settings)
        self.events, self.values = [], []
        callbacks = {
            name: lambda *_, name=name: self.events.append(name)
            for name in ("on_assign", "on_revoke", "on_lost")
        }
        self.consumer.subscribe(["t"], **callbacks)

    def poll(self):
        self.values += [int(message.value()) for message in self.consumer.consume(100, 0.02)]
        return len(self.consumer.assignment())


@pytest.mark.parametrize(
    ("strategy", "is_static"),
    [("cooperative-sticky", False), pytest.param("range", True, marks=pytest.mark.slow)],
)
def test_consumers_do_not_notice_a_restart(node, strategy, is_static):
    node.create("t", partitions=2)
    settings = {"partition.assignment.strategy": strategy}
    readers = [Reader(node, settings | ({"group.instance.id": name} if is_static else {})) for name in "ab"]
    wait_until(lambda: [reader.poll() for reader in readers] == [1, 1])
    events = [list(reader.events) for reader in readers]

    # From the journal; from the checkpoint of a clean stop; and from that checkpoint after a crash.
    for count, end in enumerate([node.kill, node.stop, node.kill], 1):
        end()
        node.start()
        for partition in range(2):
            node.produce("t", [str(count)], partition=partition)
        wait_until(lambda count=count: all(reader.poll() and count in reader.values for reader in readers))
        for reader in readers:
            committed = reader.consumer.commit(asynchronous=False)
            assert [(each.error, each.offset) for each in committed] == [(None, count)]
        assert node.metrics()["tarn_kafka_rebalances_total"] == 0
    assert [reader.events for reader in readers] == events
    assert [reader.values for reader in readers] == [[1, 2, 3]] * 2
    for reader in readers:
        reader.consumer.close()


class Member:
    """Makes one request at a time, each on a new connection. Methods return Kafka's error code."""

    def __init__(self, node, instance=None, session_ms=60_000):
        self.node, self.instance, self.session_ms = node, instance, session_ms
        self.id, self.generation, self.assignment = "", -1, None

    def identity(self):
        return {"member_id": self.id, "group_instance_id": self.instance, "generation_id": self.generation}

    def call(self, api, version, **fields):
        return Wire(self.node).call(api, version, group_id="g", **self.identity(), **fields)

    def begin_join(self):
        self.wire, self.version = Wire(self.node), 5 if self.instance else 3
        self.wire.send(
            "JoinGroup",
            self.version,
            group_id="g",
            member_id=self.id,
            group_instance_id=self.instance,
            session_timeout_ms=self.session_ms,
            rebalance_timeout_ms=60_000,
            protocol_type="consumer",
            protocols=[{"name": "range", "metadata": b"wish"}],
        )

    def end_join(self):
        answer = self.wire.receive("JoinGroup", self.version)
        if answer.error_code == 0:
            self.id, self.generation = answer.member_id, answer.generation_id
        return answer.error_code

    def join(self):
        self.begin_join()
        return self.end_join()

    def sync(self, *members):
        shares = [{"member_id": each.id, "assignment": each.id.encode()} for each in members]
        answer = self.call("SyncGroup", 3, assignments=shares)
        self.assignment = answer.assignment
        return answer.error_code

    def heartbeat(self):
        return self.call("Heartbeat", 3).error_code

    def leave(self):
        return Wire(self.node).call("LeaveGroup", 1, group_id="g", member_id=self.id).error_code

    def commit(self, offset):
        topics = [{"name": "t", "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
        who = {"member_id": self.id, "group_instance_id": self.instance}
        answer = Wire(self.node).call(
            "OffsetCommit",
            7,
            group_id="g",
            generation_id_or_member_epoch=self.generation,
            topics=topics,
            **who,
        )
        return answer.topics[0].partitions[0].error_code

    def commits(self, offset):
        """The codes of a plain commit, and of one in a transaction."""
        producer = Transactor(self.node, "x")
        assert producer.add_offsets("g") == 0
        codes = self.commit(offset), producer.stage("g", "t", offset, **self.identity())
        producer.commit()
        return codes


def found_group(node, **options):
    node.create("t")
    leader = Member(node, **options)
    assert (leader.join(), leader.sync(leader)) == (0, 0)
    return leader


def admit(leader, newcomer):
    """Up to the new generation, which has no assignment yet."""
    newcomer.begin_join()
    wait_until(lambda: leader.heartbeat() == REBALANCING)
    assert (leader.join(), newcomer.end_join()) == (0, 0)


def describe(node):
    return Wire(node).call("DescribeGroups", 4, groups=["g"]).groups[0]


@contextmanager
def full_disk(node):
    limits = resource.prlimit(node.pid, resource.RLIMIT_FSIZE)
    size = max((node.data / "journal").glob("*.log")).stat().st_size
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, (size, limits[1]))
    wire = Wire(node)  # Fills the journal's last block with the smallest of entries.
    wait_until(lambda: wire.call("InitProducerId", 4, transactional_id=None).error_code)
    yield
    resource.prlimit(node.pid, resource.RLIMIT_FSIZE, limits)


def test_a_group_comes_back_as_it_was(node):
    leader, other = found_group(node), Member(node, "static")
    admit(leader, other)
    assert leader.sync(leader, other) == 0
    before = describe(node)
    node.restart()
    assert (describe(node), before.group_state, len(before.members)) == (before, "Stable", 2)
    assert (other.sync(), other.assignment, other.commits(1)) == (0, other.id.encode(), (0, 0))
    assert (other.join(), other.generation, leader.heartbeat()) == (0, 2, 0)
    assert Member(node).commit(2) == UNKNOWN_MEMBER


def test_a_crash_before_the_assignment_keeps_the_new_generation(node):
    leader, other = found_group(node), Member(node)
    admit(leader, other)
    node.restart()
    leader.generation = 1
    assert leader.commits(1) == (ILLEGAL_GENERATION, ILLEGAL_GENERATION)
    assert (other.heartbeat(), other.sync()) == (REBALANCING, REBALANCING)
    other.begin_join()
    assert (leader.join(), other.end_join(), other.generation) == (0, 0, 3)
    assert (leader.sync(leader, other), other.sync(), other.assignment) == (0, 0, other.id.encode())


def test_a_static_member_that_was_replaced_stays_fenced(node):
    old, new = found_group(node, instance="a"), Member(node, "a")
    assert (new.join(), new.generation) == (0, old.generation)
    node.restart()
    assert (new.sync(), new.assignment, new.commits(1)) == (0, old.assignment, (0, 0))
    assert old.commits(2) == (FENCED, FENCED)
    assert stored_offset(Wire(node), "g", "t") == (0, 1)


def test_members_that_left_stay_gone(node):
    leader, other = found_group(node), Member(node)
    admit(leader, other)
    assert (leader.sync(leader, other), leader.leave()) == (0, 0)
    node.restart()
    assert leader.commits(1) == (UNKNOWN_MEMBER, UNKNOWN_MEMBER)
    assert (other.heartbeat(), other.join(), other.sync(other), other.leave()) == (REBALANCING, 0, 0, 0)
    node.restart()
    assert other.commits(1) == (UNKNOWN_MEMBER, UNKNOWN_MEMBER)
    assert describe(node).group_state == "Dead"


@pytest.mark.slow
def test_a_member_that_died_meanwhile_is_expired(node):
    dead = found_group(node, session_ms=6000)
    node.restart()
    assert [member.member_id for member in describe(node).members] == [dead.id]
    reader = Reader(node, {})
    wait_until(reader.poll)
    node.restart()
    assert dead.commits(1) == (UNKNOWN_MEMBER, UNKNOWN_MEMBER)
    reader.consumer.close()


def test_nobody_takes_a_place_that_could_not_be_stored(node):
    old, new = found_group(node, instance="a"), Member(node, "a")
    with full_disk(node):
        assert new.join() == NOT_AVAILABLE
    assert new.join() == 0
    node.restart()
    assert (old.commits(1), new.commits(1)) == ((FENCED, FENCED), (0, 0))


def test_a_commit_from_outside_is_not_stored_without_the_last_members_leaving(node):
    member = found_group(node)
    with full_disk(node):
        assert member.leave() == 0
    assert Member(node).commit(1) == 0
    node.restart()
    assert member.commits(2) == (UNKNOWN_MEMBER, UNKNOWN_MEMBER)


def test_a_new_group_forms_on_a_full_disk_and_is_stored_later(node):
    node.create("t")
    node.produce("t", ["so that the journal has a file"])
    member = Member(node)
    with full_disk(node):
        assert (member.join(), member.sync(member), member.commit(1)) == (0, 0, NOT_AVAILABLE)
    assert member.sync() == 0
    node.restart()
    assert member.commits(1) == (0, 0)
