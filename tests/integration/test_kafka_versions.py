"""Every advertised version of every API, through an outside encoder."""

import struct

from integration.kafka_wire import Wire, batch, message_class, records_of

VERSIONS = {
    "Produce": (0, 9),
    "Fetch": (4, 12),
    "ListOffsets": (1, 7),
    "Metadata": (0, 12),
    "OffsetCommit": (1, 9),
    "OffsetFetch": (1, 9),
    "FindCoordinator": (0, 4),
    "JoinGroup": (0, 9),
    "Heartbeat": (0, 4),
    "LeaveGroup": (0, 5),
    "SyncGroup": (0, 5),
    "DescribeGroups": (0, 5),
    "ListGroups": (0, 5),
    "ApiVersions": (0, 4),
    "CreateTopics": (0, 7),
    "DeleteTopics": (0, 6),
    "DeleteRecords": (0, 2),
    "InitProducerId": (0, 4),
    "OffsetForLeaderEpoch": (2, 4),
    "DescribeConfigs": (1, 4),
    "AlterConfigs": (0, 2),
    "DeleteGroups": (0, 2),
    "IncrementalAlterConfigs": (0, 1),
    "OffsetDelete": (0, 0),
    "AddPartitionsToTxn": (0, 3),
    "AddOffsetsToTxn": (0, 3),
    "EndTxn": (0, 3),
    "TxnOffsetCommit": (0, 3),
    "DescribeProducers": (0, 0),
    "DescribeTransactions": (0, 0),
    "ListTransactions": (0, 1),
    "CreatePartitions": (0, 3),
    "ListPartitionReassignments": (0, 0),
    "DescribeCluster": (0, 2),
    "SaslHandshake": (0, 1),
    "SaslAuthenticate": (0, 2),
}
# The encoder lacks the two of the newer consumer protocol, which stock clients test.
OTHER_VERSIONS = {68: (0, 1), 69: (0, 1)}


def versions(api):
    return range(VERSIONS[api][0], VERSIONS[api][1] + 1)


def nearest(api, version):
    return min(max(version, VERSIONS[api][0]), VERSIONS[api][1])


def test_api_versions(node):
    wire = Wire(node)
    expected = {
        message_class(f"{api}Request").API_KEY: span for api, span in VERSIONS.items()
    } | OTHER_VERSIONS
    wire.socket.sendall(struct.pack(">ihhih", 13, 18, 99, 7, -1) + b"new")
    too_new = wire.receive("ApiVersions", 0)
    assert (too_new.error_code, len(too_new.api_keys)) == (35, len(expected))
    for version in versions("ApiVersions"):
        response = wire.call("ApiVersions", version, client_software_name="a", client_software_version="1")
        assert {api.api_key: (api.min_version, api.max_version) for api in response.api_keys} == expected


def test_metadata_and_coordinators(node):
    wire = Wire(node)
    for version in versions("Metadata"):
        asked = [{"name": f"t{version}"}, {"name": "no spaces"}]
        response = wire.call("Metadata", version, topics=asked, allow_auto_topic_creation=True)
        [broker], [made, refused] = response.brokers, response.topics
        assert f"{broker.host}:{broker.port}" == node.kafka
        assert (made.error_code, made.name, refused.error_code) == (0, f"t{version}", 17)
        assert [(p.leader_id, p.isr_nodes) for p in made.partitions] == [(broker.node_id, [broker.node_id])]
        assert len(wire.call("Metadata", version, topics=None if version else []).topics) == version + 1
    asked = [{"name": "absent"}, {"name": None, "topic_id": made.topic_id}]
    topics = wire.call("Metadata", 12, topics=asked, allow_auto_topic_creation=False).topics
    assert [(topic.error_code, topic.name) for topic in topics] == [(3, "absent"), (0, "t12")]

    for version in versions("DescribeCluster"):
        cluster = wire.call("DescribeCluster", version)
        assert (cluster.cluster_id, cluster.brokers[0].port) == (response.cluster_id, broker.port)

    for version in versions("FindCoordinator"):
        response = wire.call("FindCoordinator", version, key="g", coordinator_keys=["g"])
        found = response.coordinators[0] if version >= 4 else response
        assert (found.error_code, found.node_id, found.port) == (0, broker.node_id, broker.port)


def test_records(node):
    node.create("t")
    wire = Wire(node)
    sent = []
    for version in versions("Produce"):
        result = wire.produce("t", batch(b"%d" % version, timestamps=[version * 10]), version)
        assert (result.error_code, result.base_offset) == (0, len(sent))
        sent.append(b"%d" % version)
    for version in versions("Fetch"):
        result = wire.fetch("t", 2, version)
        assert (result.high_watermark, result.last_stable_offset) == (10, 10)
        assert [record.value for record in records_of(result.records)] == sent[2:]
    for version in versions("ListOffsets"):
        found = [wire.offset_at("t", time, version) for time in (-2, -1, 35, 91)]
        assert [(each.offset, each.timestamp) for each in found] == [(0, -1), (10, -1), (4, 40), (-1, -1)]
    assert wire.offset_at("t", -3).offset == 9

    epoch = wire.offset_at("t", -1).leader_epoch
    for version in versions("OffsetForLeaderEpoch"):
        topics = [{"topic": "t", "partitions": [{"partition": 0, "leader_epoch": epoch + n} for n in (0, 1)]}]
        ends = wire.call("OffsetForLeaderEpoch", version, topics=topics).topics[0].partitions
        assert [(end.leader_epoch, end.end_offset) for end in ends] == [(epoch, 10), (-1, -1)]
    for version in versions("DeleteRecords"):
        partitions = [{"partition_index": 0, "offset": offset} for offset in (version + 1, 11)]
        response = wire.call("DeleteRecords", version, topics=[{"name": "t", "partitions": partitions}])
        results = [(each.low_watermark, each.error_code) for each in response.topics[0].partitions]
        assert results == [(version + 1, 0), (-1, 1)]
    assert wire.fetch("t", 2).error_code == 1

    ids = {
        wire.call("InitProducerId", v, transactional_id=None).producer_id for v in versions("InitProducerId")
    }
    assert len(ids) == 5 and min(ids) >= 0


def test_membership(node):
    wire = Wire(node)
    for step in versions("JoinGroup"):

        def call(api, step=step, **fields):
            return wire.call(api, nearest(api, step), **fields)

        join = {
            "group_id": "g",
            "session_timeout_ms": 10_000,
            "rebalance_timeout_ms": 10_000,
            "protocol_type": "mine",
            "protocols": [{"name": "p", "metadata": b"wish"}],
        }
        joined = call("JoinGroup", **join)
        if step >= 4:
            assert joined.error_code == 79
            joined = call("JoinGroup", member_id=joined.member_id, **join)
        me = joined.member_id
        assert (joined.error_code, joined.protocol_name, joined.leader) == (0, "p", me)
        assert [(member.member_id, member.metadata) for member in joined.members] == [(me, b"wish")]

        caller = {"group_id": "g", "generation_id": joined.generation_id, "member_id": me}
        synced = call("SyncGroup", assignments=[{"member_id": me, "assignment": b"share"}], **caller)
        assert (synced.error_code, synced.assignment) == (0, b"share")
        assert call("Heartbeat", **caller).error_code == 0
        group, absent = call("DescribeGroups", groups=["g", "absent"]).groups
        assert (group.group_state, group.protocol_data, absent.group_state) == ("Stable", "p", "Dead")
        assert [(m.client_id, m.member_assignment) for m in group.members] == [("wire", b"share")]
        listed = call("ListGroups", states_filter=["stable"], types_filter=["Classic"]).groups
        assert [(each.group_id, each.protocol_type) for each in listed] == [("g", "mine")]
        assert wire.call("ListGroups", 5, states_filter=["Empty"]).groups == []
        assert call("DeleteGroups", groups_names=["g"]).results[0].error_code == 68
        assert call("LeaveGroup", group_id="g", member_id=me, members=[{"member_id": me}]).error_code == 0
        assert call("Heartbeat", **caller).error_code == 25


def stored_offsets(wire, version, partitions):
    topics = partitions and [{"name": "t", "partition_indexes": partitions}]
    asked = {"group_id": "g", "topics": topics}
    response = wire.call("OffsetFetch", version, **({"groups": [asked]} if version >= 8 else asked))
    topics = (response.groups[0] if version >= 8 else response).topics
    return [(p.partition_index, p.committed_offset, p.metadata) for t in topics for p in t.partitions]


def test_stored_offsets(node):
    node.create("t", partitions=2)
    wire = Wire(node)

    def commit(version, offset):
        partitions = [
            {"partition_index": index, "committed_offset": offset, "committed_metadata": note}
            for index, note in [(1, "note"), (2, ""), (0, "x" * 4097)]
        ]
        topics = [{"name": "t", "partitions": partitions}]
        response = wire.call("OffsetCommit", version, group_id="g", topics=topics)
        assert [each.error_code for each in response.topics[0].partitions] == [0, 3, 12]

    for version in versions("OffsetCommit"):
        commit(version, version)
        assert stored_offsets(wire, version, [0, 1]) == [(0, -1, ""), (1, version, "note")]
        assert stored_offsets(wire, max(version, 2), None) == [(1, version, "note")]
    for version in versions("DeleteGroups"):
        results = wire.call("DeleteGroups", version, groups_names=["g", "g"]).results
        assert [result.error_code for result in results] == [0, 69]
        commit(8, 5)
    topics = [{"name": "t", "partitions": [{"partition_index": 1}]}]
    assert wire.call("OffsetDelete", 0, group_id="g", topics=topics).topics[0].partitions[0].error_code == 0
    assert stored_offsets(wire, 8, None) == []


def test_topics(node):
    wire = Wire(node)
    for version in versions("CreateTopics"):
        configs = [{"name": "retention.ms", "value": "5000"}]
        topic = {"name": "t", "num_partitions": 3, "replication_factor": 3, "configs": configs}
        assert wire.call("CreateTopics", version, topics=[topic]).topics[0].error_code == 0
        assert wire.call("CreateTopics", version, topics=[topic]).topics[0].error_code == 36
        [described] = wire.call("Metadata", 12, topics=[{"name": "t"}]).topics
        assert len(described.partitions) == 3
        by_id = [{"name": None, "topic_id": described.topic_id}] * 2
        response = wire.call(
            "DeleteTopics", nearest("DeleteTopics", version), topic_names=["t"] * 2, topics=by_id
        )
        assert [each.error_code for each in response.responses] == [0, 100 if version >= 6 else 3]


def test_partitions(node):
    node.create("t")
    wire = Wire(node)
    for version in versions("CreatePartitions"):
        topics = [
            {"name": "t", "count": version + 2, "assignments": [{"broker_ids": [broker]}]}
            for broker in (7, 1, 1)
        ]
        results = wire.call("CreatePartitions", version, topics=topics).results
        assert [result.error_code for result in results] == [39, 0, 37]
    assert wire.produce("t", batch(b"x"), partition=4).error_code == 0
    asked = [{"name": "t", "partition_indexes": [0, 1]}]
    assert wire.call("ListPartitionReassignments", 0, topics=asked).topics == []


def test_configs(node):
    node.create("t")
    wire = Wire(node)
    resource = {"resource_type": 2, "resource_name": "t"}
    changes = [
        (api, version) for api in ("AlterConfigs", "IncrementalAlterConfigs") for version in versions(api)
    ]
    for number, (api, version) in enumerate(changes, 1):
        configs = [{"name": "retention.ms", "value": f"{number}000000"}]
        assert (
            wire.call(api, version, resources=[{**resource, "configs": configs}]).responses[0].error_code == 0
        )
        for describing in versions("DescribeConfigs"):
            asked = [{**resource, "configuration_keys": ["retention.ms"]}]
            response = wire.call("DescribeConfigs", describing, resources=asked, include_synonyms=True)
            [config] = response.results[0].configs
            assert (config.value, config.config_source) == (f"{number}000000", 1)
            assert [synonym.source for synonym in config.synonyms] == [1, 5]
