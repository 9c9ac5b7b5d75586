"""A transactional producer that makes one request at a time, so that tests choose their order."""

import json
from collections import Counter

from kafka.record.default_records import DefaultRecordBatchBuilder
from kafka.record.memory_records import MemoryRecords

from integration.kafka_wire import Wire


def encode(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def keyed_batch(records, producer_id=-1, epoch=-1, sequence=-1):
    """A record is a value or a (key, value) tuple. With a producer id the batch is transactional."""
    builder = DefaultRecordBatchBuilder(2, 0, producer_id >= 0, producer_id, epoch, sequence, 1 << 30)
    for offset, record in enumerate(records):
        key, value = record if isinstance(record, tuple) else (None, record)
        builder.append(offset, 1000, encode(key), encode(value), [])
    return bytes(builder.build())


def committed_records(partition):
    """What a read_committed consumer takes from one partition of a fetch, and where it goes on."""
    starts = sorted((each.first_offset, each.producer_id) for each in partition.aborted_transactions or [])
    aborting, records, position = set(), [], None
    batches = MemoryRecords(bytes(partition.records))
    while batches.has_next():
        batch = batches.next_batch()
        assert batch.validate_crc()
        while starts and starts[0][0] <= batch.last_offset:
            aborting.add(starts.pop(0)[1])
        if batch.is_control_batch:
            aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            records += batch
        position = batch.last_offset + 1
    return records, position


class Transactor:
    """Methods return Kafka's error code."""

    def __init__(self, node, name, timeout_ms=60000, version=3, wire=None):
        """Calls `init`, unless it is given a wire."""
        self.wire, self.name, self.timeout_ms, self.version = wire or Wire(node), name, timeout_ms, version
        self.id = self.epoch = -1
        self.sequences = Counter()
        self.offset = None  # of the last batch
        assert wire or self.init() == 0

    def init(self, version=4):
        answer = self.wire.call(
            "InitProducerId", version, transaction_timeout_ms=self.timeout_ms, **self.identity()
        )
        if answer.error_code == 0:
            self.id, self.epoch, self.sequences = answer.producer_id, answer.producer_epoch, Counter()
        return answer.error_code

    def identity(self, prefix=""):
        fields = {"transactional_id": self.name, "producer_id": self.id, "producer_epoch": self.epoch}
        return {prefix + name: value for name, value in fields.items()}

    def add(self, topic, *partitions):
        """Gives the code of each partition."""
        topics = [{"name": topic, "partitions": list(partitions)}]
        fields = self.identity("v3_and_below_")
        answer = self.wire.call("AddPartitionsToTxn", self.version, v3_and_below_topics=topics, **fields)
        results = answer.results_by_topic_v3_and_below[0].results_by_partition
        return [result.partition_error_code for result in results]

    def produce(self, topic, records, partition=0):
        data = keyed_batch(records, self.id, self.epoch, self.sequences[topic, partition])
        answer = self.wire.produce(topic, data, partition=partition)
        if answer.error_code == 0:
            self.sequences[topic, partition] += len(records)
            self.offset = answer.base_offset
        return answer.error_code

    def send(self, topic, records, partition=0):
        assert (self.add(topic, partition), self.produce(topic, records, partition)) == ([0], 0)

    def add_offsets(self, group):
        return self.wire.call("AddOffsetsToTxn", self.version, group_id=group, **self.identity()).error_code

    def stage(self, group, topic, offset, **member):
        topics = [{"name": topic, "partitions": [{"partition_index": 0, "committed_offset": offset}]}]
        fields = self.identity() | member
        answer = self.wire.call("TxnOffsetCommit", self.version, group_id=group, topics=topics, **fields)
        return answer.topics[0].partitions[0].error_code

    def end(self, committed):
        return self.wire.call("EndTxn", self.version, committed=committed, **self.identity()).error_code

    def commit(self):
        assert self.end(True) == 0

    def abort(self):
        assert self.end(False) == 0


def stored_offset(wire, group, topic, require_stable=True):
    """The error code and the offset."""
    topics = [{"name": topic, "partition_indexes": [0]}]
    answer = wire.call("OffsetFetch", 7, group_id=group, topics=topics, require_stable=require_stable)
    partition = answer.topics[0].partitions[0]
    return partition.error_code, partition.committed_offset
